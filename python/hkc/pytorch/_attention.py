"""Scaled dot-product attention and its gradients, as two operators and their lowerings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import size_hint

from ._lowering import SPECIALISED, Op, lowers, wide
from ._operands import Operand
from ._products import dot
from ._reductions import across
from ._sizes import exact_quotient, floor_div, same
from ._source import Kernel, every

# Tensors are [batch, head, token, feature]. With `diagonal`, query i sees the keys to i + diagonal.
_SETTINGS = "Tensor? bias, SymInt? diagonal, float? scale, float dropout, Tensor? seed"
LIBRARY = torch.library.Library("hkc", "FRAGMENT")
LIBRARY.define(f"attention(Tensor q, Tensor k, Tensor v, {_SETTINGS}) -> (Tensor, Tensor)")
LIBRARY.define(
    "attention_backward(Tensor d_out, Tensor q, Tensor k, Tensor v, Tensor out, Tensor lse, "
    f"bool of_bias, {_SETTINGS}) -> (Tensor, Tensor, Tensor, Tensor)"
)


def _like(x: Any, features: Any) -> Any:
    order = sorted(range(3), key=lambda dim: -size_hint(x.stride(dim)))
    return torch.empty_permuted(
        [*x.shape[:3], features], [*order, 3], dtype=x.dtype, device=x.device
    )


@torch.library.register_fake("hkc::attention")
def _forward_shapes(q: Any, k: Any, v: Any, *_: Any) -> tuple[Any, Any]:
    lse = q.new_empty(q.shape[:3], dtype=torch.promote_types(q.dtype, torch.float32))
    return _like(q, v.shape[3]), lse


@torch.library.register_fake("hkc::attention_backward")
def _backward_shapes(
    d_out: Any, q: Any, k: Any, v: Any, out: Any, lse: Any, of_bias: bool, *_: Any
) -> tuple[Any, ...]:
    scores = q.new_empty([*q.shape[:3], k.shape[2]] if of_bias else 0)
    return *(_like(x, x.shape[3]) for x in (q, k, v)), scores


@dataclass
class Heads:
    """The queries, keys and values. Those of a batch or a group of heads may be shared."""

    q: Operand
    k: Operand
    v: Operand
    scale: Any

    @property
    def type(self) -> str:
        return self.q.type

    @property
    def number(self) -> str:
        return wide(self.q.type)

    def load(
        self,
        k: Kernel,
        x: Operand,
        b: str,
        h: str,
        token: str,
        feature: str,
        is_padded: bool = False,
    ) -> str:
        if not same(x.shape[1], self.q.shape[1]):
            h = k.let(f"{h} / {k.size(floor_div(self.q.shape[1], x.shape[1]))}")
        return k.let(
            k.spread(
                k.load(x, [b, h, token, feature], [2] if is_padded else []),
                x.type,
                [token, feature],
            )
        )

    def factor(self, k: Kernel) -> str:
        scale = self.q.shape[3] ** -0.5 if self.scale is None and self.q.shape[3] else self.scale
        return k.number(scale or 0, self.number)

    def row_sums(self, op: Op, out: Operand, d_out: Operand) -> Operand:
        """Each query's sum of its weights times their gradients."""
        sums = op.temp(self.number, out.shape[:3])
        with op.kernel() as k:
            *row, e = i = [*k.axes(out.shape[:3]), k.axis(out.shape[3])]
            product = k.spread(f"{k.load(out, i)} * {k.load(d_out, i)}", self.number, [e])
            k.store(sums, row, f"sum[{e}]({product})")
        return sums

    def shares(self, op: Op, result: Operand) -> Operand:
        """Where each head of each request puts its share of a key's or a value's gradient."""
        shape = (*self.q.shape[:2], *result.shape[2:])
        return result if all(map(same, shape, result.shape)) else op.temp(result.type, shape)

    def join(self, op: Op, result: Operand, shares: Operand) -> None:
        if shares is not result:
            batch, heads, *rest = shares.shape
            group = exact_quotient(heads, result.shape[1]) or floor_div(heads, result.shape[1])
            parts = op.viewed(shares, [batch, result.shape[1], group, *rest])
            with across(
                op, parts, [2] if same(batch, result.shape[0]) else [0, 2], [result]
            ) as rows:
                rows.store(f"sum[{rows.along}]({rows.load()})")


@dataclass
class _Masks:
    heads: Heads
    bias: Operand | None
    diagonal: Any
    dropout: float
    seed: Operand | None

    def scores(self, k: Kernel, products: str, at: Sequence[str]) -> tuple[str, str]:
        """And whether each counts."""
        q, keys = self.heads.q, self.heads.k
        scores, conditions = f"{products} * {self.heads.factor(k)}", []
        if self.bias:
            bias = k.load(self.bias.expand([*q.shape[:3], keys.shape[2]]), at)
            if self.bias.is_float:
                scores += f" + {bias}"
            else:
                conditions.append(bias)
        if self.diagonal is not None:
            conditions.append(f"{at[3]} <= {at[2]} + {k.size(self.diagonal)}")
        return k.let(scores), k.let(every(conditions))

    def drop(self, k: Kernel, x: str, at: Sequence[str]) -> str:
        if not self.seed:
            return x
        row = k.flatten(at[:3], self.heads.q.shape[:3])
        is_kept = f"bernoulli({k.load(self.seed, [])}, {row}, {at[3]}, {1 - self.dropout!r})"
        return k.let(
            f"where({is_kept}, {x} * {1 / (1 - self.dropout) if self.dropout < 1 else 0!r}, 0)"
        )


@lowers("hkc::attention")
def _forward(op: Op, q: Operand, keys: Operand, v: Operand, *settings: Any) -> None:
    bias, diagonal, scale, dropout, seed = settings
    heads = Heads(q, keys, v, scale)
    masks = _Masks(heads, bias, diagonal, dropout, seed)
    out, lse = op.results
    with op.kernel() as k:
        # The generator has a loop, so such a kernel is no formula.
        b, h, i = k.walk(q.shape[:3], tiled=int(q.shape[2] != 1)) if seed else k.axes(q.shape[:3])
        e, j, d = k.axis(v.shape[3], "e"), k.axis(keys.shape[2], "j"), k.axis(q.shape[3], "d")
        products = dot(
            k, [d], heads.load(k, q, b, h, i, d), heads.load(k, keys, b, h, j, d), q.type
        )
        scores, counts = masks.scores(k, products, [b, h, i, j])
        scores = k.let(f"where({counts}, {scores}, -inf)")
        peak = k.let(f"softmax_shift(max[{j}]({scores}))")
        weights = k.let(f"exp({scores} - {peak})")
        total = k.let(f"sum[{j}]({weights})")
        kept = masks.drop(k, weights, [b, h, i, j])
        mixed = dot(k, [j], kept, heads.load(k, v, b, h, j, e), q.type)
        k.store(out, [b, h, i, e], f"softmax_finish({mixed}, {total})")
        if op.is_used[1]:
            k.store(lse, [b, h, i], f"{peak} + log({total})")


@lowers("hkc::attention_backward")
def _backward(
    op: Op,
    d_out: Operand,
    q: Operand,
    keys: Operand,
    v: Operand,
    out: Operand,
    lse: Operand,
    of_bias: bool,
    *settings: Any,
) -> None:
    bias, diagonal, scale, dropout, seed = settings
    heads = Heads(q, keys, v, scale)
    masks = _Masks(heads, bias, diagonal, dropout, seed)
    d_q, d_k, d_v, d_bias = op.results
    sums = heads.row_sums(op, out, d_out)
    key_shares, value_shares = heads.shares(op, d_k), heads.shares(op, d_v)

    def differentiate(k: Kernel, b: str, h: str, i: str, j: str, d: str, e: str) -> tuple[str, ...]:
        query, key = heads.load(k, q, b, h, i, d), heads.load(k, keys, b, h, j, d)
        back = heads.load(k, d_out, b, h, i, e)
        scores, counts = masks.scores(k, dot(k, [d], query, key, q.type), [b, h, i, j])
        d_weights = masks.drop(
            k, dot(k, [e], back, heads.load(k, v, b, h, j, e), q.type), [b, h, i, j]
        )
        weights = k.let(
            f"where({counts}, exp({scores} - softmax_shift({k.load(lse, [b, h, i])})), 0)"
        )
        d_scores = k.let(f"{weights} * ({d_weights} - {k.load(sums, [b, h, i])})")
        return query, key, back, masks.drop(k, weights, [b, h, i, j]), d_scores

    in_order = torch.are_deterministic_algorithms_enabled()
    query_sums = d_q if in_order else op.fill(op.temp_like(d_q, heads.number), 0)
    with op.kernel() as k:
        b, h, j = k.grid(q.shape[:2], [keys.shape[2]])
        i, d = k.axis(q.shape[2], "q"), k.axis(q.shape[3], "d")
        e = d if q.shape[3] == v.shape[3] else k.axis(v.shape[3], "e")
        query, key, back, weights, d_scores = differentiate(k, b, h, i, j, d, e)
        k.store(value_shares, [b, h, j, e], dot(k, [i], weights, back, q.type))
        if of_bias:
            k.store(d_bias, [b, h, i, j], d_scores)
        scaled = k.let(f"{q.type}({d_scores} * {heads.factor(k)})")
        k.store(key_shares, [b, h, j, d], dot(k, [i], scaled, query, q.type))
        if not in_order:
            k.add(query_sums, [b, h, i, d], dot(k, [j], scaled, key, q.type))
    if in_order:
        with op.kernel() as k:
            b, h, i = k.grid(q.shape[:2], [q.shape[2]])
            j, d, e = k.axis(keys.shape[2], "j"), k.axis(q.shape[3], "d"), k.axis(v.shape[3], "e")
            _, key, _, _, d_scores = differentiate(k, b, h, i, j, d, e)
            k.store(d_q, [b, h, i, d], dot(k, [j], f"{d_scores} * {heads.factor(k)}", key, q.type))
    else:
        op.copy(d_q, query_sums)
    heads.join(op, d_k, key_shares)
    heads.join(op, d_v, value_shares)


HEADS_AND_FEATURES = slice(1, 4, 2)
SPECIALISED[torch.ops.hkc.attention.default] = dict.fromkeys([0, 1, 2], HEADS_AND_FEATURES)
SPECIALISED[torch.ops.hkc.attention_backward.default] = dict.fromkeys([1, 2, 3], HEADS_AND_FEATURES)
