"""Maximum and average pooling, fixed and adaptive, and their gradients."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ._lowering import Op, lowers, wide
from ._operands import Operand
from ._reductions import extreme
from ._sizes import Size, ceil_div, exact_quotient, is_static
from ._source import Kernel, every, scaled

# Smaller windows are written out, so that lanes go to results and not to taps.
_MOST_WRITTEN_OUT = 32


@dataclass
class Sliding:
    """The windows along one dimension of `length` inputs and `count` results."""

    length: Size
    count: Size
    taps: Size
    stride: Size
    pad: Size = 0
    dilation: int = 1

    @property
    def span(self) -> Size:
        return (self.taps - 1) * self.dilation + 1

    @property
    def overlap(self) -> Size:
        return ceil_div(self.span, self.stride)

    def place(self, k: Kernel, o: str, tap: str) -> tuple[str, list[str]]:
        """The input that a tap reads, and the conditions under which it counts."""
        i = k.let(
            f"{scaled(o, k.size(self.stride))} + {scaled(tap, self.dilation)} - {k.size(self.pad)}"
        )
        room = self.length - (self.count - 1) * self.stride - self.span
        return i, [] if self.pad == 0 and is_static(room) and room >= 0 else [
            k.within(i, self.length)
        ]

    def size(self, k: Kernel, o: str, counts_padding: bool) -> str:
        pad, length = k.size(self.pad), k.size(self.length)
        start = f"({scaled(o, k.size(self.stride))} - {pad})"
        end = f"min({start} + {k.size(self.taps)}, {length} + {pad if counts_padding else 0})"
        return f"({end} - {start if counts_padding else f'max({start}, 0)'})"

    def reader(self, k: Kernel, i: str, number: str) -> tuple[str, list[str]]:
        """A window that may reach over an input, and the conditions under which it does."""
        shifted, stride = f"({i} + {k.size(self.pad)})", k.size(self.stride)
        o = k.let(f"{shifted} / {stride} - {number}")
        return o, [k.within(o, self.count), f"{shifted} - {o} * {stride} < {k.size(self.span)}"]


@dataclass
class Adaptive:
    length: Size
    count: Size

    @property
    def taps(self) -> Size:
        return ceil_div(self.length, self.count) + 1

    @property
    def overlap(self) -> Size:
        return ceil_div(self.count, self.length) + 1

    def _bounds(self, k: Kernel, o: str) -> tuple[str, str]:
        length, count = k.size(self.length), k.size(self.count)
        return f"({o} * {length} / {count})", f"cdiv(({o} + 1) * {length}, {count})"

    def place(self, k: Kernel, o: str, tap: str) -> tuple[str, list[str]]:
        start, end = self._bounds(k, o)
        i = k.let(f"{start} + {tap}")
        return i, [f"{i} < {end}"]

    def size(self, k: Kernel, o: str, counts_padding: bool) -> str:
        start, end = self._bounds(k, o)
        return f"({end} - {start})"

    def reader(self, k: Kernel, i: str, number: str) -> tuple[str, list[str]]:
        o = k.let(f"{i} * {k.size(self.count)} / {k.size(self.length)} + {number}")
        start, end = self._bounds(k, o)
        return o, [f"{o} < {k.size(self.count)}", f"{start} <= {i} and {i} < {end}"]


Windows = Sequence[Sliding | Adaptive]


def _windows(op: Op, large: Operand, small: Operand, *settings: Sequence[Size]) -> Windows:
    """The settings are the size, stride, padding and dilation; adaptive pooling has none."""
    rank = 3 if "3d" in op.name else 2
    pairs = list(zip(large.shape[-rank:], small.shape[-rank:]))
    if not settings:
        widths = [exact_quotient(*pair) for pair in pairs]
        return [
            Sliding(*pair, n, n) if n is not None else Adaptive(*pair)
            for pair, n in zip(pairs, widths)
        ]
    listed = [[own] if isinstance(own, int) else list(own or settings[0]) for own in settings]
    full = (own * rank if len(own) == 1 else own for own in listed)
    return [Sliding(*pair, *own) for pair, *own in zip(pairs, *full)]


def _terms(
    k: Kernel, lengths: Sequence[Size], term: Callable[[Sequence[str]], Any]
) -> tuple[str, list[Any]]:
    """One term along an axis, or no axis and each term."""
    count = math.prod(lengths)
    if is_static(count) and count <= _MOST_WRITTEN_OUT:
        return "", [term(list(map(str, at))) for at in itertools.product(*map(range, lengths))]
    axis = k.axis(count, "t")
    return axis, [term(k.unflatten(axis, lengths))]


def _fold(k: Kernel, kind: str, axis: str, terms: Sequence[str], type_name: str) -> str:
    if axis:
        return k.let(f"{kind}[{axis}]({k.spread(terms[0], type_name, [axis])})")
    pair = "{} + {}" if kind == "sum" else f"{kind}({{}}, {{}})"
    return functools.reduce(
        lambda x, y: k.let(pair.format(x, y)), (f"{type_name}({x})" for x in terms)
    )


def _window_terms(
    k: Kernel, x: Operand, i: Sequence[str], windows: Windows
) -> tuple[str, list[tuple[str, str, str]]]:
    """For each tap: the element, whether it counts, and its place in the image."""
    outer, inner = i[: -len(windows)], i[-len(windows) :]

    def term(tap: Sequence[str]) -> tuple[str, str, str]:
        places, conditions = zip(*(own.place(k, *at) for own, *at in zip(windows, inner, tap)))
        counts = k.let(every([condition for own in conditions for condition in own]))
        return (
            k.let(k.load(x, [*outer, *places])),
            counts,
            k.flatten(places, x.shape[-len(windows) :]),
        )

    return _terms(k, [own.taps for own in windows], term)


def _maximum(op: Op, x: Operand, windows: Windows) -> None:
    values, places = op.results
    number = wide(x.type)
    least = "-inf" if x.is_float else f"lowest({number})"
    with op.kernel() as k:
        i = _axes_in_memory_order(k, values)
        axis, terms = _window_terms(k, x, i, windows)
        masked = [f"where({counts}, {number}({own}), {least})" for own, counts, _ in terms]
        if axis:
            best = k.let(extreme(k, "max", axis, k.spread(masked[0], number, [axis]), x))
        else:
            best = k.let(_fold(k, "maximum", "", masked, number))
        k.store(values, i, best)
        if op.is_used[1]:
            # The first of the largest, or the last NaN.
            ranks = [
                f"where({counts} and ({own} == {best} or isnan({own})), "
                f"where(isnan({own}), ~{at}, {at}), largest(i64))"
                for own, counts, at in terms
            ]
            first = k.let(_fold(k, "min", axis, ranks, "i64"))
            k.store(places, i, f"max({first}, ~{first})")


def _axes_in_memory_order(k: Kernel, result: Operand) -> list[str]:
    axes = {dim: k.axis(result.shape[dim], "i") for dim in result.order}
    return [axes.get(dim, "0") for dim in range(result.rank)]


def _divisor(
    k: Kernel, o: Sequence[str], windows: Windows, counts_padding: bool, fixed: int | None
) -> str:
    return str(fixed or " * ".join(own.size(k, at, counts_padding) for own, at in zip(windows, o)))


def _average(
    op: Op, x: Operand, windows: Windows, counts_padding: bool = False, divisor: int | None = None
) -> None:
    number = wide(x.type)
    with op.kernel() as k:
        i = _axes_in_memory_order(k, op.result)
        axis, terms = _window_terms(k, x, i, windows)
        total = _fold(
            k, "sum", axis, [f"where({counts}, {own}, 0)" for own, counts, _ in terms], number
        )
        count = f"{number}({_divisor(k, i[-len(windows) :], windows, counts_padding, divisor)})"
        k.store(
            op.result, i, f"{total} / {count}" if x.is_float else f"trunc_divide({total}, {count})"
        )


def _gradient(
    op: Op, windows: Windows, share: Callable[[Kernel, list[str], list[str]], str]
) -> None:
    """`share` takes the indices of an input and of a result, and gives what that passes back."""
    rank = len(windows)
    with op.kernel() as k:
        i = _axes_in_memory_order(k, op.result)

        def term(number: Sequence[str]) -> str:
            o, conditions = zip(
                *(own.reader(k, *at) for own, *at in zip(windows, i[-rank:], number))
            )
            reaches = every([condition for own in conditions for condition in own])
            return k.let(f"where({reaches}, {share(k, i, [*i[:-rank], *o])}, 0)")

        axis, terms = _terms(k, [own.overlap for own in windows], term)
        k.store(op.result, i, _fold(k, "sum", axis, terms, wide(op.result.type)))


def _maximum_gradient(op: Op, gradient: Operand, places: Operand, windows: Windows) -> None:
    rank = len(windows)

    def share(k: Kernel, i: list[str], o: list[str]) -> str:
        place = k.flatten(i[-rank:], op.result.shape[-rank:])
        return f"where({k.load(places, o)} == {place}, {k.load(gradient, o)}, 0)"

    _gradient(op, windows, share)


def _average_gradient(
    op: Op,
    gradient: Operand,
    windows: Windows,
    counts_padding: bool = False,
    divisor: int | None = None,
) -> None:
    def share(k: Kernel, _: list[str], o: list[str]) -> str:
        count = _divisor(k, o[-len(windows) :], windows, counts_padding, divisor)
        return f"{k.load(gradient, o)} / {wide(gradient.type)}({count})"

    _gradient(op, windows, share)


@lowers("max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool(
    op: Op, x: Operand, size: Any, stride: Any = (), pad: Any = 0, dilation: Any = 1, *_: Any
) -> None:
    _maximum(op, x, _windows(op, x, op.result, size, stride, pad, dilation))


@lowers("max_pool2d_with_indices_backward max_pool3d_with_indices_backward")
def _max_pool_gradient(op: Op, gradient: Operand, x: Operand, *rest: Any) -> None:
    _maximum_gradient(op, gradient, rest[-1], _windows(op, x, gradient, *rest[:4]))


@lowers("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(op: Op, x: Operand, _: Any) -> None:
    _maximum(op, x, _windows(op, x, op.result))


@lowers("adaptive_max_pool2d_backward adaptive_max_pool3d_backward")
def _adaptive_max_pool_gradient(op: Op, gradient: Operand, x: Operand, places: Operand) -> None:
    _maximum_gradient(op, gradient, places, _windows(op, x, gradient))


@lowers("avg_pool2d avg_pool3d")
def _average_pool(
    op: Op,
    x: Operand,
    size: Any,
    stride: Any = (),
    pad: Any = 0,
    _: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> None:
    _average(op, x, _windows(op, x, op.result, size, stride, pad), counts_padding, divisor)


@lowers("avg_pool2d_backward avg_pool3d_backward")
def _average_pool_gradient(op: Op, gradient: Operand, x: Operand, *rest: Any) -> None:
    _average_gradient(op, gradient, _windows(op, x, gradient, *rest[:3]), *rest[4:])


@lowers("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_average_pool(op: Op, x: Operand, _: Any) -> None:
    _average(op, x, _windows(op, x, op.result))


@lowers("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward")
def _adaptive_average_pool_gradient(op: Op, gradient: Operand, x: Operand) -> None:
    _average_gradient(op, gradient, _windows(op, x, gradient))
