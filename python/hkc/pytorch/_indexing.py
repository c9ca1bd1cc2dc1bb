"""Ops that move elements: gathers, scatters, joins, padding and searches."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._lowering import (
    Op,
    from_order_key,
    lowers,
    order_key,
    ranked,
    replaced,
    require_any_order,
    wide,
)
from ._operands import Operand, type_of
from ._sizes import Size, UnsupportedError, is_static, size_of
from ._source import Kernel, every

# More inputs than this are copied one by one, and so fuse with no consumer.
_MOST_JOINED = 8
# Gives a tensor's indices from those of the elements that are picked from it.
Picker = Callable[[Kernel, list[str]], list[str]]


def wrapped(k: Kernel, index: str, length: Size) -> str:
    index = k.let(f"i64({index})")
    return k.let(f"where({index} < 0, {index} + {k.size(length)}, {index})")


def _advanced(op: Op, x: Operand, indices: Sequence[Operand | None]) -> tuple[list[Size], Picker]:
    """The shape of `x[indices]`, and how to pick it."""
    given = {dim: index for dim, index in enumerate(indices) if index}
    if any(index.type in ("bool", "u8") for index in given.values()):
        raise UnsupportedError("a mask makes its size depend on data")
    columns = itertools.zip_longest(*(index.shape[::-1] for index in given.values()), fillvalue=1)
    common = [next((n for n in column if n != 1), 1) for column in columns][::-1]
    if "unsafe" not in op.name and 0 not in common:
        for dim, index in given.items():
            op.check(index, -x.shape[dim], x.shape[dim])
    first = min(given) if max(given) - min(given) < len(given) else 0
    rest = [length for dim, length in enumerate(x.shape) if dim not in given]

    def pick(k: Kernel, i: list[str]) -> list[str]:
        last = first + len(common)
        others = iter(i[:first] + i[last:])
        return [
            wrapped(k, k.load(given[dim].expand(common), i[first:last]), length)
            if dim in given
            else next(others)
            for dim, length in enumerate(x.shape)
        ]

    return [*rest[:first], *common, *rest[first:]], pick


def _along(op: Op, x: Operand, dim: int, index: Operand) -> Picker:
    op.check(index, 0, x.shape[dim])
    return lambda k, i: replaced(i, dim, k.let(k.load(index, i)))


@lowers("index.Tensor _unsafe_index")
def _index(op: Op, x: Operand, indices: Sequence[Operand | None]) -> None:
    _pick_into(op, op.result, x, _advanced(op, x, indices)[1])


def _pick_into(op: Op, result: Operand, x: Operand, pick: Picker) -> None:
    with op.kernel() as k:
        i = k.axes(result.shape)
        k.store(result, i, k.load(x, pick(k, i)))


@lowers("gather")
def _gather_along(op: Op, x: Operand, dim: int, index: Operand, **_: Any) -> None:
    _pick_into(op, ranked(op.result), ranked(x), _along(op, ranked(x), dim, ranked(index)))


@lowers("index_select")
def _select(op: Op, x: Operand, dim: int, index: Operand) -> None:
    x, index = ranked(x), ranked(index)
    op.check(index, 0, x.shape[dim])
    _pick_into(
        op, ranked(op.result), x, lambda k, i: replaced(i, dim, k.let(k.load(index, [i[dim]])))
    )


@lowers("embedding")
def _embed(op: Op, table: Operand, index: Operand, *_: Any) -> None:
    op.check(index, 0, table.shape[0])
    _pick_into(op, op.result, table, lambda k, i: [k.let(k.load(index, i[:-1])), i[-1]])


@lowers("flip prims::rev")
def _flip(op: Op, x: Operand, dims: Sequence[int]) -> None:
    flipped = {dim % max(x.rank, 1) for dim in dims}

    def pick(k: Kernel, i: list[str]) -> list[str]:
        return [
            k.let(f"{k.size(x.shape[d] - 1)} - {own}") if d in flipped else own
            for d, own in enumerate(i)
        ]

    _pick_into(op, op.result, x, pick)


def _update(
    op: Op, target: Operand, shape: Sequence[Size], pick: Picker, source: Any, atomic: str = ""
) -> None:
    """Stores, or with `atomic` combines, each element of `source`, which may be a number."""
    if 0 in shape or target.count == 0:
        return
    with op.kernel() as k:
        i = k.walk(shape)
        at = pick(k, i)
        value = k.load(source, i) if isinstance(source, Operand) else k.number(source, target.type)
        if atomic in ("max", "min"):
            value = order_key(k, value, source.type)
        value = k.spread(value, target.type, i)
        if atomic:
            k.line(f"atomic_{atomic}({k.target(target, at)}, {value})")
        else:
            k.line(f"{k.target(target, at, along=i)} = {value}")


def _add_into(op: Op, x: Operand, shape: Sequence[Size], pick: Picker, source: Any) -> None:
    require_any_order(x)
    result, number = (op.result if x.rank == op.result.rank else ranked(op.result)), wide(x.type)
    sums = op.copy(result, x) if number == x.type else op.packed(x, number)
    _update(op, sums, shape, pick, source, "add")
    if sums is not result:
        op.copy(result, sums)


@lowers("index_put _unsafe_index_put")
def _put(
    op: Op, x: Operand, indices: Sequence[Operand | None], values: Operand, accumulate: bool = False
) -> None:
    mask = indices[0]
    if len(indices) == 1 and mask and mask.type == "bool" and values.count == 1:
        mask, value = (
            op.viewed(mask, [*mask.shape, *[1] * (x.rank - mask.rank)]),
            op.viewed(values, []),
        )
        new = f"{x.type}({{0}} + {{2}})" if accumulate else "{2}"
        op.map(
            op.result, lambda _, *own: f"where({{1}}, {new}, {{0}})".format(*own), x, mask, value
        )
        return
    shape, pick = _advanced(op, x, indices)
    values = values.permute(range(max(values.rank - len(shape), 0), values.rank)).expand(shape)
    if accumulate:
        _add_into(op, x, shape, pick, values)
    else:
        _update(op, op.copy(op.result, x), shape, pick, values)


@lowers("scatter scatter_add")
def _scatter(op: Op, x: Operand, dim: int, index: Operand, source: Any, reduce: str = "") -> None:
    if reduce == "multiply":
        raise UnsupportedError("no atomic multiplies")
    x, index = ranked(x), ranked(index)
    pick = _along(op, x, dim, index)
    source = ranked(source) if isinstance(source, Operand) else source
    if reduce or op.name == "scatter_add":
        _add_into(op, x, index.shape, pick, source)
    else:
        _update(op, op.copy(ranked(op.result), x), index.shape, pick, source)


@lowers("scatter_reduce")
def _scatter_reduce(
    op: Op,
    x: Operand,
    dim: int,
    index: Operand,
    source: Operand,
    reduce: str,
    include_self: bool = True,
) -> None:
    if reduce == "prod":
        raise UnsupportedError("no atomic multiplies")
    x, index, source, number = ranked(x), ranked(index), ranked(source), wide(x.type)
    pick, atomic = _along(op, x, dim, index), {"amax": "max", "amin": "min"}.get(reduce, "add")
    counts = op.fill(op.temp("i32", x.shape), int(include_self))
    _update(op, counts, index.shape, pick, 1, "add")
    if atomic == "add":
        require_any_order(x)
        totals = op.packed(x, number) if include_self else op.fill(op.temp(number, x.shape), 0)
    else:
        totals = op.temp("i64" if number.endswith("64") else "i32", x.shape)
        neutral = f"{'lowest' if atomic == 'max' else 'largest'}({totals.type})"
        op.map(totals, lambda k, own: order_key(k, own, x.type) if include_self else neutral, x)
    _update(op, totals, index.shape, pick, source, atomic)

    def finish(k: Kernel, own: str, total: str, count: str = "") -> str:
        value = k.let(total) if atomic == "add" else from_order_key(k.let(total), x.type)
        value = f"{x.type}({value} / {count})" if reduce == "mean" else f"{x.type}({value})"
        return value if include_self else f"where({count} > 0, {value}, {own})"

    op.map(
        ranked(op.result),
        finish,
        x,
        totals,
        *([] if include_self and reduce != "mean" else [counts]),
    )


@lowers("cat prims::cat")
def _join(op: Op, inputs: Sequence[Operand], dim: int = 0) -> None:
    result = op.result
    inputs = [x for x in inputs if x.count != 0]
    starts = list(itertools.accumulate((x.shape[dim] for x in inputs), initial=0))
    if len(inputs) > _MOST_JOINED:
        result.buffer.settle(result.permute(result.order).shape)
        for x, start in zip(inputs, starts):
            op.copy(result.narrow(dim, start, x.shape[dim]), x)
        return
    with op.kernel() as k:
        i, value = k.axes(result.shape), ""
        for x, start, end in reversed(list(zip(inputs, starts, starts[1:]))):
            place = i[dim] if start == 0 else f"({i[dim]} - {k.size(start)})"
            own = f"{result.type}({k.load(x, replaced(i, dim, place))})"
            value = k.let(f"where({i[dim]} < {k.size(end)}, {own}, {value})" if value else own)
        k.store(result, i, value)


@lowers("constant_pad_nd")
def _pad(op: Op, x: Operand, pads: Sequence[Size], value: Any = 0) -> None:
    before = {
        x.rank - 1 - n: pads[2 * n]
        for n in range(len(pads) // 2)
        if any(own != 0 for own in pads[2 * n : 2 * n + 2])
    }
    with op.kernel() as k:
        i = k.axes(op.result.shape)
        at = [
            k.let(f"{own} - {k.size(before[d])}") if d in before else own for d, own in enumerate(i)
        ]
        inside = every([k.within(at[d], x.shape[d]) for d in before])
        k.store(op.result, i, f"where({inside}, {k.load(x, at)}, {k.number(value, x.type)})")


@lowers("slice_scatter")
def _replace_slice(
    op: Op,
    x: Operand,
    source: Operand,
    dim: int = 0,
    start: Any = None,
    _: Any = None,
    step: Size = 1,
) -> None:
    with op.kernel() as k:
        i, length = k.axes(x.shape), k.size(x.shape[dim])
        first = k.size(0 if start is None else start)
        gap = k.let(f"{i[dim]} - where({first} < 0, max({first} + {length}, 0), {first})")
        place = gap if step == 1 else k.let(f"{gap} / {k.size(step)}")
        inside = f"{k.within(place, source.shape[dim])} and {gap} % {k.size(step)} == 0"
        new = f"{x.type}({k.load(source, replaced(i, dim, place))})"
        k.store(op.result, i, f"where({inside}, {new}, {k.load(x, i)})")


@lowers("as_strided_scatter prims::as_strided_scatter")
def _replace_view(
    op: Op, x: Operand, source: Operand, shape: Any, strides: Any, offset: Any = None
) -> None:
    if (
        size_of(op.fakes[0].storage_offset()) != 0
        or not x.is_dense
        or x.strides != op.result.strides
    ):
        raise UnsupportedError("it reaches storage outside its argument")
    op.copy(
        Operand(op.copy(op.result, x).buffer, tuple(shape), tuple(strides), offset or 0), source
    )


@lowers("searchsorted")
def _search(
    op: Op,
    rows: Operand,
    values: Any,
    right: bool = False,
    side: str | None = None,
    sorter: Operand | None = None,
    **_: Any,
) -> None:
    length, common = rows.shape[-1], type_of(torch.result_type(*op.fakes[:2]))
    with op.kernel() as k:
        i = k.axes(op.result.shape)
        value = k.load(values, i) if isinstance(values, Operand) else k.number(values, common)
        value, found, row = k.let(f"{common}({value})"), "0", i[: rows.rank - 1]
        for bit in reversed(range(length.bit_length() if is_static(length) else 40)):
            probe = k.let(f"{found} + {(1 << bit) - 1}")
            place = k.let(k.load(sorter, [*row, probe])) if sorter else probe
            order = ">" if right or side == "right" else ">="
            is_past = f"{common}({k.load(rows, [*row, place])}) {order} {value}"
            found = k.let(f"where({probe} >= {k.size(length)} or {is_past}, {found}, {probe} + 1)")
        k.store(op.result, i, found)
