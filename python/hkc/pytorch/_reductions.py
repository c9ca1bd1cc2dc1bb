"""Ops along dimensions: reductions, softmax, scans and sorts."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ._lowering import Op, lowers, order_key, ranked, replaced, wide
from ._operands import Operand, reachable_view
from ._sizes import Size, hint, is_static
from ._source import Kernel

# Up to this many ranks, a search beats a sort.
_FEW_RANKS = 64
# Several short rows share a workgroup, and a long one does not stay on chip.
_SHORT_ROW, _LONG_ROW = 256, 32768


@dataclass
class Rows:
    """A kernel with axes along the dimensions that it crosses, and an index for each other."""

    k: Kernel
    source: Operand
    targets: list[Operand]
    indices: list[str]
    axes: list[str]

    @property
    def along(self) -> str:
        return ", ".join(self.axes)

    def load(self, type_name: str = "") -> str:
        x = self.k.load(self.source, self.indices)
        return self.k.let(self.k.spread(x, type_name or self.source.type, self.axes))

    def key(self, is_largest_first: bool = True) -> str:
        """NaN wins either way."""
        x = self.load()
        key = order_key(self.k, x, self.source.type)
        if is_largest_first:
            return key
        return self.k.let(
            f"where({x} != {x}, {key}, ~{key})" if self.source.is_float else f"~{key}"
        )

    def store(self, *values: str) -> None:
        for target, value in zip(self.targets, values):
            self.k.store(
                target, self.indices, value, [j for j in self.axes if j not in self.indices]
            )


def _dims(x: Operand, dims: Any) -> set[int]:
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return {dim % x.rank for dim in listed}


def _groups(x: Operand, dims: set[int]) -> list[list[int]]:
    """Dimensions join where the producer has them as one, or where a row would be short."""
    groups: list[list[int]] = []
    for dim in x.order:
        last = groups[-1][-1] if groups else None
        is_short = dim in dims and is_static(x.shape[x.order[-1]]) and x.shape[x.order[-1]] % 64
        if (
            last is not None
            and (last in dims) == (dim in dims)
            and x.strides[last] == x.strides[dim] * x.shape[dim]
            and (is_short if x.buffer.is_input else x.strides[last] not in x.buffer.strides)
        ):
            groups[-1].append(dim)
        else:
            groups.append([dim])
    return groups


@contextlib.contextmanager
def across(
    op: Op, x: Operand, dims: Any, results: Sequence[Operand] = (), has_loops: bool = False
) -> Iterator[Rows]:
    """Each result has the shape of `x`, or one element for each row."""
    x = ranked(x)
    dims = _dims(x, dims)
    kept = [1 if dim in dims else length for dim, length in enumerate(x.shape)]
    results = results or [own for own, is_used in zip(op.results, op.is_used) if is_used]
    whole = [
        own if own.shape == x.shape else op.viewed(own, kept).expand(x.shape) for own in results
    ]
    operands = [own.permute(x.order) for own in (x, *whole)]
    groups = _groups(x, dims)
    shape = [math.prod(x.shape[dim] for dim in group) for group in groups]
    views = [view for own in operands if (view := reachable_view(own, shape))]
    if x.count == 0 or len(views) < len(operands):
        groups, views, shape = [[dim] for dim in x.order], operands, list(operands[0].shape)
    is_crossed = [group[0] in dims for group in groups]
    rows = [length for length, crossed in zip(shape, is_crossed) if not crossed]
    with op.kernel() as k:
        is_short = hint(math.prod(x.shape[dim] for dim in dims)) <= _SHORT_ROW
        outer = iter(k.walk(rows, tiled=int(is_short)) if has_loops else k.axes(rows))
        indices = [k.axis(n) if crossed else next(outer) for n, crossed in zip(shape, is_crossed)]
        axes = [index for index, crossed in zip(indices, is_crossed) if crossed] or [k.axis(1)]
        yield Rows(k, views[0], views[1:], indices, axes)


def _count(x: Operand, dims: Any) -> Size:
    return math.prod(ranked(x).shape[dim] for dim in _dims(ranked(x), dims))


def _converted(rows: Rows, result: Operand) -> str:
    """To the result's type first, as a `dtype` argument asks."""
    return rows.k.let(f"{wide(result.type)}({rows.load(result.type)})")


def extreme(k: Kernel, kind: str, along: str, x: str, source: Operand) -> str:
    """`max` or `min`, which is NaN if any element is."""
    x = k.let(f"{wide(source.type)}({x})")
    best = f"{kind}[{along}]({x})"
    return f"where(max[{along}](i32({x} != {x})) > 0, nan, {best})" if source.is_float else best


def _as_is(op: Op, x: Operand, dims: Any) -> bool:
    """In prims, no dimensions means none, and not all."""
    return op.is_prim and not dims and bool(op.copy(op.result, x))


@lowers("sum prims::sum mean")
def _sum(op: Op, x: Operand, dim: Any = None, keepdim: bool = False, **_: Any) -> None:
    if _as_is(op, x, dim):
        return
    with across(op, x, dim) as rows:
        total = f"sum[{rows.along}]({_converted(rows, op.result)})"
        count = rows.k.number(_count(x, dim), wide(op.result.type)) if op.name == "mean" else ""
        rows.store(f"{total} / {count}" if count else total)


@lowers("amax amin max.default min.default prims::amax prims::amin")
def _extreme(op: Op, x: Operand, dim: Any = None, keepdim: bool = False, **_: Any) -> None:
    if not _as_is(op, x, dim):
        with across(op, x, dim) as rows:
            rows.store(extreme(rows.k, op.name[-3:], rows.along, rows.load(), x))


@lowers("any")
def _any(op: Op, x: Operand, dim: Any = None, keepdim: bool = False) -> None:
    if dim == []:
        op.map(op.result, lambda _, element: f"bool({element})", x)
        return
    with across(op, x, dim) as rows:
        rows.store(f"max[{rows.along}](i32({rows.load('bool')})) > 0")


@lowers("prod prims::prod")
def _product(op: Op, x: Operand, dim: Any = None, keepdim: bool = False, **_: Any) -> None:
    if _as_is(op, x, dim):
        return
    x = ranked(x)
    dims = sorted(_dims(x, dim))
    kept = [own for own in range(x.rank) if own not in dims]
    x = op.viewed(x.permute(kept + dims), [*(x.shape[own] for own in kept), _count(x, dims)])
    if x.count == 0:
        op.fill(op.result, 1)
        return
    with across(op, x, -1) as rows:
        rows.store(f"prod[{rows.along}]({_converted(rows, op.result)})")


def _moments(rows: Rows, number: str, count: Size) -> tuple[str, str]:
    """The sum of squared distances from the mean, and the mean."""
    k, value = rows.k, rows.load(number)
    mean = k.let(f"sum[{rows.along}]({value}) / {k.number(count, number)}")
    gap = k.let(f"{value} - {mean}")
    return f"sum[{rows.along}]({gap} * {gap})", mean


@lowers("var.correction var_mean.correction prims::var")
def _variance(op: Op, x: Operand, dim: Any = None, correction: Any = None, **_: Any) -> None:
    x, number = ranked(x), wide(op.result.type)
    dims, count = _dims(x, dim), _count(x, dim)
    crossed = [group for group in _groups(x, dims) if group[0] in dims]
    squares, last = None, crossed.pop() if crossed else []
    while crossed and hint(_count(x, last)) < _SHORT_ROW:
        last = crossed.pop() + last
    each = _count(x, last)
    if crossed and hint(count) > _LONG_ROW:
        # The last dimensions take one pass, and the others give the chip more rows.
        shape = [1 if own in last else length for own, length in enumerate(x.shape)]
        squares, means = op.temp(number, shape), op.temp(number, shape)
        with across(op, x, last, [squares, means]) as rows:
            rows.store(*_moments(rows, number, each))
        x = means
    with across(op, x, dims, [*op.results, *([squares] if squares else [])]) as rows:
        k = rows.k
        total, mean = _moments(rows, number, _count(x, list(dims)))
        if squares:
            within = k.load(rows.targets[-1], rows.indices)
            total = f"({total} * {k.number(each, number)} + sum[{rows.along}]({within}))"
        lost = k.number(1 if correction is None else correction, number)
        values = f"{total} / max({k.number(count, number)} - {lost}, 0)", mean
        rows.store(*values[: len(op.results)])


@lowers("_softmax _log_softmax _safe_softmax")
def _softmax(op: Op, x: Operand, dim: int, *_: Any) -> None:
    with across(op, x, dim) as rows:
        k, value = rows.k, _converted(rows, op.result)
        if op.name == "_safe_softmax":
            rows.store(f"softmax[{rows.along}]({value})")
            return
        shifted = k.let(f"{value} - softmax_shift(max[{rows.along}]({value}))")
        total = k.let(f"sum[{rows.along}](exp({shifted}))")
        rows.store(
            f"exp({shifted}) * (1 / {total})"
            if op.name == "_softmax"
            else f"{shifted} - log({total})"
        )


@lowers("argmax argmin")
def _place_of_extreme(op: Op, x: Operand, dim: int | None = None, keepdim: bool = False) -> None:
    with across(op, op.viewed(x, [x.count]) if dim is None else x, dim) as rows:
        rows.store(f"argmax[{rows.along}]({rows.key(op.name == 'argmax')})")


@lowers("max.dim min.dim")
def _extreme_and_place(op: Op, x: Operand, dim: int, keepdim: bool = False) -> None:
    with across(op, x, dim) as rows:
        values = [extreme(rows.k, op.name, rows.along, rows.load(), x)] if op.is_used[0] else []
        rows.store(*values, f"argmax[{rows.along}]({rows.key(op.name == 'max')})")


@lowers("cumsum cumprod logcumsumexp")
def _scan(op: Op, x: Operand, dim: int, **_: Any) -> None:
    with across(op, x, dim) as rows:
        value = _converted(rows, op.result)
        if op.name == "logcumsumexp":
            rows.store(f"scan[{rows.along}](logaddexp, {value})")
        else:
            rows.store(f"{op.name}[{rows.along}]({value})")


def _take(op: Op, values: Operand, x: Operand, dim: int, places: Operand) -> None:
    with op.kernel() as k:
        i = k.axes(values.shape)
        k.store(values, i, k.load(x, replaced(i, dim, k.let(k.load(places, i)))))


@lowers("cummax cummin")
def _running_extreme(op: Op, x: Operand, dim: int) -> None:
    values, places = map(ranked, op.results)
    with across(op, x, dim, [places]) as rows:
        j, key = rows.along, rows.key(op.name == "cummax")
        rows.store(f"scan[{j}](max, where({key} == scan[{j}](max, {key}), {j}, 0))")
    _take(op, values, ranked(x), dim, places)


def _sorted_places(op: Op, places: Operand, x: Operand, dim: int, descending: bool) -> Operand:
    with across(op, x, dim, [places], has_loops=True) as rows:
        key = order_key(rows.k, rows.load(), x.type)
        rows.store(f"argsort[{rows.along}]({key}, descending = {str(descending).lower()})")
    return places


@lowers("sort.default sort.stable")
def _sort(op: Op, x: Operand, dim: int = -1, descending: bool = False, **_: Any) -> None:
    values, places = map(ranked, op.results)
    _take(op, values, ranked(x), dim, _sorted_places(op, places, ranked(x), dim, descending))


@lowers("topk")
def _top(op: Op, x: Operand, count: Size, dim: int = -1, largest: bool = True, *_: Any) -> None:
    x, (values, places) = ranked(x), map(ranked, op.results)
    if not is_static(count) or count > _FEW_RANKS:
        every = _sorted_places(op, op.temp("i32", x.shape), x, dim, largest)
        op.copy(places, every.narrow(dim, 0, count))
    else:
        with op.kernel() as k:
            i, j = k.axes(places.shape), k.axis(x.shape[dim])
            key = order_key(k, k.spread(k.load(x, replaced(i, dim, j)), x.type, [j]), x.type)
            k.line(f"let _, place = topk[{j}]({key if largest else f'~{key}'}, {i[dim]})")
            k.store(places, i, "place")
    _take(op, values, x, dim, places)
