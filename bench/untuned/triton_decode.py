"""The algorithm of examples/mla_decode.tile in plain Triton, since PyTorch has no such kernel."""

from typing import Any

import torch
import triton
import triton.language as tl

SPLITS = 4
MOST_HEADS = 64


@triton.jit
def _attend_to_split(
    queries: tl.tensor,
    cache: tl.tensor,
    table: tl.tensor,
    partials: tl.tensor,
    log_masses: tl.tensor,
    slots: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    PAGE: tl.constexpr,
    LATENT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    split, splits, request = tl.program_id(1), tl.num_programs(1), tl.program_id(2)
    heads = (request * tl.num_programs(0) + tl.program_id(0)) * HEADS + tl.arange(0, HEADS)
    latent, rotary = tl.arange(0, LATENT), LATENT + tl.arange(0, WIDTH - LATENT)
    query_rows = queries + WIDTH * heads[:, None]
    latent_query, rotary_query = tl.load(query_rows + latent), tl.load(query_rows + rotary)

    top = tl.full([HEADS], float("-inf"), tl.float32)
    mass = tl.zeros([HEADS], tl.float32)
    sums = tl.zeros([HEADS, LATENT], tl.float32)
    for slot in range(slots * split // splits, slots * (split + 1) // splits):
        page = tl.load(table + request * slots + slot)
        key_rows = cache + WIDTH * (page * PAGE + tl.arange(0, PAGE))[:, None]
        values = tl.load(key_rows + latent)
        logits = tl.dot(latent_query, tl.trans(values))
        logits = scale * tl.dot(rotary_query, tl.trans(tl.load(key_rows + rotary)), logits)
        old_top = top
        top = tl.maximum(old_top, tl.max(logits, axis=1))
        rescale, weights = tl.exp(old_top - top), tl.exp(logits - top[:, None])
        mass = rescale * mass + tl.sum(weights, axis=1)
        sums = tl.dot(weights.to(values.dtype), values, rescale[:, None] * sums)

    places = heads * splits + split
    tl.store(partials + LATENT * places[:, None] + latent, sums / mass[:, None])
    tl.store(log_masses + places, tl.log(mass) + top)


@triton.jit
def _join_splits(
    partials: tl.tensor,
    log_masses: tl.tensor,
    results: tl.tensor,
    COUNT: tl.constexpr,
    LATENT: tl.constexpr,
) -> None:
    head, latent = tl.program_id(0), tl.arange(0, LATENT)
    places = head * COUNT + tl.arange(0, COUNT)
    shares = tl.softmax(tl.load(log_masses + places))
    joined = tl.sum(shares[:, None] * tl.load(partials + LATENT * places[:, None] + latent), axis=0)
    tl.store(results + LATENT * head + latent, joined)


def decode(queries: Any, cache: Any, table: Any, latent: int, scale: float) -> Any:
    """Every page in the table is full, and the heads fill whole tiles."""
    (requests, heads, width), page, slots = queries.shape, cache.shape[1], table.shape[1]
    tile = min(heads, MOST_HEADS)
    log_masses = queries.new_empty(requests, heads, SPLITS, dtype=torch.float32)
    partials = log_masses.new_empty(*log_masses.shape, latent)
    results = queries.new_empty(requests, heads, latent)
    _attend_to_split[heads // tile, SPLITS, requests](
        *(queries, cache, table, partials, log_masses, slots, scale, tile, page, latent, width),
        num_warps=8 if tile == MOST_HEADS else 4,
        num_stages=2,
    )
    _join_splits[(requests * heads,)](partials, log_masses, results, SPLITS, latent)
    return results
