"""FlexAttention and its gradients. Each walks the blocks that the mask lists."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._attention import HEADS_AND_FEATURES, Heads
from ._inline import Scatter, element, inline
from ._lowering import LOWERINGS, SPECIALISED, Op, require_any_order
from ._operands import Operand
from ._products import dot
from ._sizes import Size, UnsupportedError, is_static
from ._source import Kernel

# The longest tile along the tokens of the grid, and along those of the loop.
_TILE, _STEP = 128, 64


@dataclass
class _Flex:
    op: Op
    heads: Heads
    score_graph: Any
    block_mask: Sequence[Any]
    score_tensors: Sequence[Any]
    mask_tensors: Sequence[Any]

    def __post_init__(self) -> None:
        if not all(map(is_static, self.block_mask[10:12])):
            raise UnsupportedError("its block size is dynamic")

    def open_grid(self, k: Kernel, by_key: bool) -> list[str]:
        q, keys = self.heads.q, self.heads.k
        tile = math.gcd(
            self.block_mask[10 + by_key], _TILE if q.type != self.heads.number else _STEP
        )
        return k.grid(q.shape[:2], [(keys if by_key else q).shape[2]], tile)

    def steps(
        self, k: Kernel, b: str, h: str, own: str, by_key: bool
    ) -> Iterator[tuple[str, str, bool]]:
        """Opens each loop. Gives its axis, the tokens along that, and whether a mask applies."""
        lists = self.block_mask[6:10] if by_key else self.block_mask[2:6]
        mine, other = self.block_mask[10 + by_key], self.block_mask[11 - by_key]
        length: Size = (self.heads.q if by_key else self.heads.k).shape[2]
        if lists[0] is None:
            raise UnsupportedError("its mask lists no blocks of queries")
        step = math.gcd(other, _STEP)
        count = k.let(
            f"cdiv(min({other}, {k.size(length)}), {step})" if other > 4096 else str(other // step)
        )
        for counts, blocks, is_masked in zip(lists[::2], lists[1::2], (True, False)):
            if counts is not None:
                at = [
                    f"{b} % {k.size(counts.shape[0])}",
                    f"{h} % {k.size(counts.shape[1])}",
                    f"{own}.begin / {mine}",
                ]
                n = k.name("n")
                k.line(f"for {n} in {k.load(counts, at)} * {count} {{")
                axis = k.axis(step, "j")
                first = f"i64({k.load(blocks, [*at, f'{n} / {count}'])}) * {other}"
                yield axis, k.let(f"{first} + {n} % {count} * {step} + {axis}"), is_masked
                k.line("}")

    def positions(self, k: Kernel, at: Sequence[str]) -> list[Operand]:
        return [element(k.let(f"i32({own})"), "i32") for own in at]

    def scores(
        self, k: Kernel, products: str, at: Sequence[str], is_masked: bool
    ) -> tuple[str, str, str]:
        """Before and behind `score_mod`, and whether each counts."""
        number, places = self.heads.number, self.positions(k, at)
        raw = k.let(f"{products} * {self.heads.factor(k)}")
        [changed] = inline(
            self.op, k, self.score_graph, [element(raw, number), *places], self.score_tensors
        )
        queries, keys = (k.size(x.shape[2]) for x in (self.heads.q, self.heads.k))
        counts = f"{at[2]} < {queries} and {at[3]} < {keys}"
        if is_masked:
            counts += (
                f" and {inline(self.op, k, self.block_mask[-1], places, self.mask_tensors)[0]}"
            )
        return raw, f"{number}({changed})", k.let(counts)


def _forward(
    op: Op,
    q: Operand,
    keys: Operand,
    v: Operand,
    score_graph: Any,
    block_mask: Any,
    scale: Any,
    options: Any,
    *captured: Any,
) -> None:
    heads = Heads(q, keys, v, scale)
    flex = _Flex(op, heads, score_graph, block_mask, *captured)
    out, lse, largest = op.results
    with op.kernel() as k:
        b, h, i = flex.open_grid(k, by_key=False)
        d, e = k.axis(q.shape[3], "d"), k.axis(v.shape[3], "e")
        query = heads.load(k, q, b, h, i, d)
        for name, axes, start in (
            ("peak", i, "-inf"),
            ("top", i, "-inf"),
            ("total", i, 0),
            ("acc", f"{i}, {e}", 0),
        ):
            k.line(f"var {name} = {heads.number}[{axes}]({start})")
        for j, key, is_masked in flex.steps(k, b, h, i, by_key=False):
            products = dot(
                k,
                [d],
                query,
                k.spread(heads.load(k, keys, b, h, key, d, True), q.type, [j]),
                q.type,
            )
            _, scores, counts = flex.scores(k, products, [b, h, i, key], is_masked)
            scores = k.let(k.spread(f"where({counts}, {scores}, -inf)", heads.number, [i, j]))
            values = k.spread(heads.load(k, v, b, h, key, e, True), q.type, [j])
            k.line(f"attention_step[{j}]({scores}, {values}, peak, total, acc)")
            if op.is_used[2]:
                k.line(f"top = max(top, max[{j}]({scores}))")
        k.store(out, [b, h, i, e], "softmax_finish(acc, total)")
        # PyTorch wants both in base 2.
        for result, is_used, value in zip(
            (lse, largest), op.is_used[1:], ("(peak + log(total))", "top")
        ):
            if is_used:
                k.store(result, [b, h, i], f"{value} * {math.log2(math.e)!r}")


def _backward(
    op: Op,
    q: Operand,
    keys: Operand,
    v: Operand,
    out: Operand,
    lse: Operand,
    d_out: Any,
    d_lse: Any,
    *rest: Any,
) -> None:
    score_graph, joint_graph, block_mask, scale, _, *captured = rest
    require_any_order(q)
    heads = Heads(q, keys, v, scale)
    flex, number = _Flex(op, heads, score_graph, block_mask, *captured), heads.number
    d_q, d_k, d_v, d_captured = op.results
    d_out = d_out or op.fill(op.temp(out.type, out.shape), 0)
    sums = heads.row_sums(op, out, d_out)
    if d_lse:
        sums = op.map(
            op.temp(number, sums.shape),
            lambda _, x, y: f"{x} - {y} * {math.log2(math.e)!r}",
            sums,
            d_lse,
        )
    key_shares, value_shares = heads.shares(op, d_k), heads.shares(op, d_v)
    query_sums = op.fill(op.temp(number, d_q.shape), 0)
    totals = [
        op.fill(op.temp(number, own.shape), 0) if isinstance(own, Operand) else None
        for own in d_captured
    ]
    with op.kernel() as k:
        b, h, j = flex.open_grid(k, by_key=True)
        d, e = k.axis(q.shape[3], "d"), k.axis(v.shape[3], "e")
        key, value = heads.load(k, keys, b, h, j, d), heads.load(k, v, b, h, j, e)
        k.line(f"var d_key = {number}[{j}, {d}](0)")
        k.line(f"var d_value = {number}[{j}, {e}](0)")
        for i, token, is_masked in flex.steps(k, b, h, j, by_key=True):
            query, back = (
                k.let(k.spread(heads.load(k, x, b, h, token, own, True), q.type, [i]))
                for x, own in ((q, d), (d_out, e))
            )
            at = [b, h, token, j]
            raw, scores, counts = flex.scores(k, dot(k, [d], query, key, q.type), at, is_masked)
            peak = f"softmax_shift({k.load(lse, at[:3])} * {math.log(2)!r})"
            weights = k.let(f"where({counts}, exp({scores} - {peak}), 0)")
            k.line(f"d_value += {dot(k, [i], weights, back, q.type)}")
            d_scores = k.let(
                f"{weights} * ({dot(k, [e], back, value, q.type)} - {k.load(sums, at[:3])})"
            )
            given = [element(raw, number), *flex.positions(k, at), element(d_scores, number)]
            d_raw, _, _, _, _, *shares = inline(op, k, joint_graph, given, flex.score_tensors)
            scaled = k.let(f"{q.type}(where({counts}, {d_raw or 0} * {heads.factor(k)}, 0))")
            k.line(f"d_key += {dot(k, [i], scaled, query, q.type)}")
            k.add(query_sums, [*at[:3], d], dot(k, [j], scaled, key, q.type))
            for total, share in zip(totals, shares):
                if total and share:
                    own = share if isinstance(share, Scatter) else Scatter([], share)
                    added = k.spread(f"where({counts}, {own.value}, 0)", number, [i, j])
                    k.add(total, own.indices, added)
        k.store(key_shares, [b, h, j, d], "d_key")
        k.store(value_shares, [b, h, j, e], "d_value")
    for result, total in zip((d_q, *d_captured), (query_sums, *totals)):
        if total:
            op.copy(result, total)
    heads.join(op, d_k, key_shares)
    heads.join(op, d_v, value_shares)


for _op, _lowering in (
    (torch.ops.higher_order.flex_attention, _forward),
    (torch.ops.higher_order.flex_attention_backward, _backward),
):
    LOWERINGS[_op] = _lowering
    SPECIALISED[_op] = dict.fromkeys([0, 1, 2], HEADS_AND_FEATURES)
