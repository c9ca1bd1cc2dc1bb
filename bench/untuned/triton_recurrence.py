"""The algorithms of programs/recurrence.tile in plain Triton, since PyTorch has no such kernels."""

from typing import Any

import torch
import triton
import triton.language as tl

CHUNK = tl.constexpr(64)
# Of a head's value columns, those that one program keeps.
COLUMNS = tl.constexpr(64)


@triton.jit
def _solver(lower: tl.tensor, identity: tl.tensor, narrow: tl.constexpr) -> tl.tensor:
    """The inverse of 1 - lower, by repeated squaring."""
    solver = identity + lower
    for _ in tl.static_range(5):
        factor = lower.to(narrow)
        lower = tl.dot(factor, factor)
        solver += tl.dot(solver.to(narrow), lower.to(narrow))
    return solver.to(narrow)


@triton.jit
def _chunks(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    gates: tl.tensor,
    rates: tl.tensor,
    results: tl.tensor,
    length: tl.tensor,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    DV: tl.constexpr,
) -> None:
    narrow: tl.constexpr = queries.dtype.element_ty
    head, request = tl.program_id(0), tl.program_id(1)
    columns = COLUMNS * tl.program_id(2) + tl.arange(0, COLUMNS)
    row, col = tl.arange(0, CHUNK)[:, None], tl.arange(0, CHUNK)[None, :]
    memory = tl.zeros([D, COLUMNS], tl.float32)
    for first in range(0, length, CHUNK):
        tokens = HEADS * (request * length + first + tl.arange(0, CHUNK)) + head
        key_places = D * tokens[:, None] + tl.arange(0, D)
        value_places = DV * tokens[:, None] + columns
        query, key = tl.load(queries + key_places), tl.load(keys + key_places)
        written, gate = tl.load(values + value_places), tl.load(gates + tokens)
        so_far, at_end = tl.cumsum(gate, axis=0), tl.sum(gate)
        kept, before = tl.exp(so_far)[:, None], memory.to(narrow)
        fading = tl.where(col <= row, tl.exp(so_far[:, None] - so_far[None, :]), 0)
        if rates is not None:
            rate = tl.load(rates + tokens)[:, None]
            lower = tl.where(col < row, -rate * tl.dot(key, tl.trans(key)) * fading, 0)
            solver = _solver(lower, (row == col).to(tl.float32), narrow)
            surprise = written - kept * tl.dot(key, before)
            written = tl.dot(solver, (rate * surprise).to(narrow)).to(narrow)
        recalled = tl.dot(query, before) * kept
        weights = tl.dot(query, tl.trans(key)) * fading
        tl.store(results + value_places, recalled + tl.dot(weights.to(narrow), written))
        faded = written * tl.exp(at_end - so_far)[:, None]
        memory = memory * tl.exp(at_end) + tl.dot(tl.trans(key), faded.to(narrow))


def recur(queries: Any, keys: Any, values: Any, gates: Any, rates: Any = None) -> Any:
    """With `rates`, the delta rule. Tokens fill whole chunks, and values whole tiles."""
    requests, length, heads, value_width = values.shape
    results = torch.empty_like(values)
    _chunks[heads, requests, value_width // COLUMNS.value](
        *(queries, keys, values, gates, rates, results, length, heads, keys.shape[-1], value_width),
        num_warps=4,
        num_stages=2,
    )
    return results
