"""Convolutions of any rank, and their gradients, as implicit GEMMs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._lowering import SPECIALISED, Op, lowers
from ._operands import Operand, reachable_view
from ._products import allows_tf32, dot
from ._reductions import across
from ._sizes import Size, ceil_div
from ._source import Kernel, scaled


@dataclass
class Side:
    """A spatial dimension. Result `o` and tap `r` read `o * stride - pad + r * dilation`."""

    width: int
    stride: int
    pad: int
    dilation: int

    def place(self, o: str, r: str) -> str:
        return f"{scaled(o, self.stride)} + {scaled(r, self.dilation)} - {self.pad}"

    @property
    def phases(self) -> int:
        """Transposed, the results of one phase all use the same taps."""
        return self.stride if self.dilation == 1 else 1

    @property
    def taps(self) -> int:
        return -(-self.width // self.phases)

    def source(self, k: Kernel, q: str, phase: str, tap: str) -> str:
        """Transposed: what result `q` of a phase reads, or -1."""
        if self.dilation != 1:
            u = k.let(f"{q} + {self.pad} - {tap} * {self.dilation}")
            return k.let(f"where({u} % {self.stride} == 0, {u} / {self.stride}, -1)")
        place = f"{q} + {self.pad // self.stride} - {tap}"
        is_tap = f"{tap} * {self.stride} + {phase} < {self.width}"
        return k.let(f"where({is_tap}, {place}, -1)" if self.width % self.stride else place)


def _sides(weight: Operand, *settings: Sequence[Size]) -> list[Side]:
    full = (list(own) * (weight.rank - 2) if len(own) == 1 else own for own in settings)
    return [Side(*own) for own in zip(weight.shape[2:], *full)]


def _channels_last(x: Operand) -> Operand:
    return x.permute([0, *range(2, x.rank), 1])


def _packed(op: Op, x: Operand, depth: Size) -> Operand:
    """A row-major copy, with zeros up to `depth` along the last dimension."""
    if depth == x.shape[-1]:
        return op.packed(x)
    result = op.temp(x.type, [*x.shape[:-1], depth])
    with op.kernel() as k:
        i = k.axes(result.shape)
        k.store(result, i, k.load(x, i, [x.rank - 1]))
    return result


def _in_vectors(x: Operand, depth: int, groups: int) -> int:
    """A number of channels that is a whole number of vector loads, if padding can give one."""
    vector = max(128 // int(x.type.lstrip("biuf")), 1)
    return depth + -depth % vector if groups == 1 and depth > 1 else depth


def _with_adjacent_channels(op: Op, x: Operand, depth: int, groups: int) -> Operand:
    """[n, places..., channel], copied if that lets a kernel load `depth` channels in vectors."""
    x = _channels_last(x)
    is_ready = x.strides[-1] == 1 and x.shape[-1] == depth * groups
    return x if is_ready or depth % 2 else _packed(op, x, depth * groups)


def _depth_axes(
    k: Kernel, taps: Sequence[int], depth: int, are_apart: bool
) -> tuple[list[str], list[str], str]:
    """The axes over taps and channels, and the tap and the channel at each position."""
    count = math.prod(taps)
    if are_apart and count > 1:
        t, c = k.axis(count, "t"), k.axis(depth)
        return [t, c], k.unflatten(t, taps), c
    j = k.axis(count * depth)
    *tap, channel = k.unflatten(j, [*taps, depth])
    return [j], tap, channel


def _gemm(
    op: Op,
    result: Operand,
    x: Operand,
    filters: Operand,
    bias: Operand | None,
    sides: Sequence[Side],
    is_transposed: bool,
) -> None:
    """`result` is [phase, n, places..., c], and `filters` [phase, group, c, taps..., depth]."""
    phases, batch, *extents, channels = result.shape
    _, groups, width, *taps, depth = filters.shape
    count = math.prod(extents)
    # Images share their tiles where the result's layout allows.
    rows = reachable_view(result, [phases, 1, batch * count, groups, width])
    rows = rows or reachable_view(result, [phases, batch, count, groups, width])
    target = rows or op.temp(result.type, [phases, 1, batch * count, groups, width])
    target.buffer.is_anchored = True
    are_apart = depth % 32 == 0
    split = (
        [math.prod(taps), depth] if are_apart and math.prod(taps) > 1 else [math.prod(taps) * depth]
    )
    filters = op.viewed(filters, [phases, groups, width, *split])
    with op.kernel() as k:
        phase, n, p, g, o = i = k.axes(target.shape)
        axes, tap, c = _depth_axes(k, taps, depth, are_apart)
        image, *places = k.unflatten(p, [batch if target.shape[1] == 1 else 1, *extents])
        if is_transposed:
            own = k.unflatten(phase, [side.phases for side in sides])
            places = [side.source(k, *at) for side, *at in zip(sides, places, own, tap)]
        else:
            places = [k.let(side.place(*at)) for side, *at in zip(sides, places, tap)]
        padded = [dim + 1 for dim, side in enumerate(sides) if side.pad or is_transposed]
        a = k.load(x, [image if n == "0" else n, *places, scaled(g, depth, c)], padded)
        is_tf32 = allows_tf32(op, torch.backends.cudnn.conv) and width > 1
        value = dot(k, axes, a, k.load(filters, [phase, g, o, *axes]), x.type, is_tf32)
        k.store(target, i, f"{value} + {k.load(bias, [scaled(g, width, o)])}" if bias else value)
    if not rows:
        op.copy(result, op.viewed(target, [phases, batch, *extents, channels]))


def _forward(
    op: Op,
    result: Operand,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    sides: Sequence[Side],
    groups: int,
) -> None:
    channels, depth, *widths = weight.shape
    filters, depth = _channels_last(weight), _in_vectors(x, depth, groups)
    if filters.order != sorted(filters.order) or depth != weight.shape[1]:
        filters = _packed(op, filters, depth)
    filters = op.viewed(filters, [1, groups, channels // groups, *widths, depth])
    result = _channels_last(result)
    x = _with_adjacent_channels(op, x, depth, groups)
    _gemm(op, result.expand([1, *result.shape]), x, filters, bias, sides, False)


def _transposed(
    op: Op,
    result: Operand,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    sides: Sequence[Side],
    groups: int,
) -> None:
    depth, width = _in_vectors(x, weight.shape[0] // groups, groups), weight.shape[1]
    counts = [side.phases for side in sides]
    filters = op.temp(
        weight.type, [math.prod(counts), groups, width, *(side.taps for side in sides), depth]
    )
    with op.kernel() as k:
        phase, g, o, *tap, c = i = k.axes(filters.shape)
        r = [k.let(scaled(t, n, own)) for t, n, own in zip(tap, counts, k.unflatten(phase, counts))]
        k.store(
            filters, i, k.load(weight, [scaled(g, depth, c), o, *r], [0, *range(2, weight.rank)])
        )
    x = _with_adjacent_channels(op, x, depth, groups)
    last = _channels_last(result)
    if math.prod(counts) == 1:
        _gemm(op, last.expand([1, *last.shape]), x, filters, bias, sides, True)
        return
    shifts = [side.pad % side.phases for side in sides]
    extents = [
        ceil_div(n + shift, count) for n, shift, count in zip(result.shape[2:], shifts, counts)
    ]
    batch, channels = result.shape[:2]
    if last.strides[-1] == 1:
        parts = op.temp(result.type, [math.prod(counts), batch, *extents, channels])
    else:
        parts = op.temp(result.type, [math.prod(counts), batch, channels, *extents])
        parts = parts.permute([0, 1, *range(3, parts.rank), 2])
    _gemm(op, parts, x, filters, bias, sides, True)
    with op.kernel() as k:
        n, *places, c = i = k.axes(last.shape)
        moved = [k.let(f"{place} + {shift}") for place, shift in zip(places, shifts)]
        phase = k.flatten([f"{u} % {count}" for u, count in zip(moved, counts)], counts)
        places = [k.let(f"{u} / {count}") for u, count in zip(moved, counts)]
        k.store(last, i, k.load(parts, [phase, n, *places, c]))


def _weight_gradient(
    op: Op, result: Operand, small: Operand, large: Operand, sides: Sequence[Side], groups: int
) -> None:
    channels, depth, *widths = result.shape
    batch, _, *extents = small.shape
    width = channels // groups
    small = op.viewed(_channels_last(small), [batch * math.prod(extents), groups, width])
    large = _with_adjacent_channels(op, large, depth, groups)
    sums = op.temp(result.type, [groups, width, math.prod(widths) * depth])
    with op.kernel() as k:
        g, o, j = i = k.axes(sums.shape)
        p = k.axis(small.shape[0])
        *tap, c = k.unflatten(j, [*widths, depth])
        n, *places = k.unflatten(p, [batch, *extents])
        places = [k.let(side.place(*at)) for side, *at in zip(sides, places, tap)]
        padded = range(1, len(sides) + 1)
        b = k.load(large, [n, *places, scaled(g, depth, c)], padded)
        is_tf32 = allows_tf32(op, torch.backends.cudnn.conv) and width > 1
        k.store(sums, i, dot(k, [p], k.load(small, [p, g, o]), b, small.type, is_tf32))
    op.copy(_channels_last(result), op.viewed(sums, [channels, *widths, depth]))


@lowers("convolution")
def _convolution(op: Op, x: Operand, weight: Operand, bias: Operand | None, *settings: Any) -> None:
    stride, padding, dilation, is_transposed, _, groups = settings
    lower = _transposed if is_transposed else _forward
    lower(op, op.result, x, weight, bias, _sides(weight, stride, padding, dilation), groups)


@lowers("convolution_backward")
def _gradients(op: Op, gradient: Operand, x: Operand, weight: Operand, *settings: Any) -> None:
    _, stride, padding, dilation, is_transposed, _, groups, _ = settings
    sides = _sides(weight, stride, padding, dilation)
    of_input, of_weight, of_bias = (
        own if is_used else None for own, is_used in zip(op.results, op.is_used)
    )
    if of_input and of_input.count != 0:
        (_forward if is_transposed else _transposed)(
            op, of_input, gradient, weight, None, sides, groups
        )
    if of_weight:
        small, large = (x, gradient) if is_transposed else (gradient, x)
        _weight_gradient(op, of_weight, small, large, sides, groups)
    if of_bias:
        with across(op, gradient, [0, *range(2, gradient.rank)], [of_bias]) as rows:
            rows.store(f"sum[{rows.along}]({rows.load()})")


# The channels, the weight, and all settings.
SPECIALISED[torch.ops.aten.convolution.default] = {0: slice(1, 2)} | dict.fromkeys(
    [1, 3, 4, 5, 8], slice(None)
)
SPECIALISED[torch.ops.aten.convolution_backward.default] = dict.fromkeys(
    [2, 4, 5, 6, 9], slice(None)
)
