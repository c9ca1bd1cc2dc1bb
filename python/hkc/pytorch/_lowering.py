"""The table of ops, and what their lowerings share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._operands import Buffer, Operand, reachable_view
from ._sizes import Size, UnsupportedError
from ._source import Kernel, Program, regroup


@dataclass
class Op:
    """One node of a graph, while it is lowered."""

    name: str
    program: Program
    # Its positional arguments, with fake tensors.
    fakes: Sequence[Any]
    # What it must write. A result that is no tensor is None.
    results: list[Any]
    # For each result, whether anything reads it.
    is_used: list[bool]
    is_cuda: bool
    is_prim: bool
    # Gives a tensor with one random number, new in each call.
    seed: Callable[[], Operand]

    @property
    def result(self) -> Operand:
        first: Operand = self.results[0]
        return first

    def kernel(self) -> Any:
        return self.program.kernel(self.name)

    def temp(self, type_name: str, shape: Sequence[Size]) -> Operand:
        return self.program.temp(type_name, shape)

    def temp_like(self, other: Operand, type_name: str) -> Operand:
        """Of a dense tensor."""
        return Operand(Buffer(type_name), other.shape, other.strides)

    def map(self, result: Operand, formula: Callable[..., str], *inputs: Any) -> Operand:
        """`formula` takes the kernel, and for each input its element, or the input if no tensor."""
        if result.count == 0:
            return result
        tensors = [x.expand(result.shape) for x in inputs if isinstance(x, Operand)]
        ordered = [own.permute(result.order) for own in (result, *tensors)]
        target, *sources = regroup(ordered, ordered[1:])
        target.buffer.is_anchored = any(
            own.buffer.is_anchored and own.buffer.shape == target.shape for own in sources
        )
        with self.kernel() as k:
            i = k.axes(target.shape)
            loads = iter([k.load(source, i) for source in sources])
            k.store(
                target,
                i,
                formula(k, *(next(loads) if isinstance(x, Operand) else x for x in inputs)),
            )
        return result

    def copy(self, result: Operand, source: Operand) -> Operand:
        return self.map(result, lambda _, x: x, source)

    def fill(self, result: Operand, value: Any) -> Operand:
        return self.map(result, lambda k: k.number(value, result.type))

    def packed(self, source: Operand, type_name: str = "") -> Operand:
        """A row-major copy."""
        return self.copy(self.temp(type_name or source.type, source.shape), source)

    def check(self, index: Operand, low: Size, high: Size) -> None:
        """Fails the call unless each index is at least `low` and below `high`."""
        index = index.permute([dim for dim in index.order if index.strides[dim] != 0])
        if index.count == 0:
            return
        fine = self.temp("bool", [1])
        with self.kernel() as k:
            i = [k.axis(length) for length in index.shape]
            x = k.let(k.load(index, i))
            inside = f"{x} >= {k.size(low)} and {x} < {k.size(high)}"
            k.store(fine, ["0"], f"min[{', '.join(i)}](i32({inside}))" if i else inside)
        self.program.checks[fine.buffer] = f"{self.name}: an index is out of bounds"

    def viewed(self, source: Operand, shape: Sequence[Size]) -> Operand:
        """In another shape, by way of a copy if need be."""
        view = reachable_view(source, shape) or self.packed(source).view(shape)
        if view is None:
            raise UnsupportedError("its sizes are not known to divide")
        return view


Lowering = Callable[..., None]
LOWERINGS: dict[Any, Lowering] = {}
# By op and argument, the dimensions that decide a kernel's form. Their sizes are never dynamic.
SPECIALISED: dict[Any, dict[int, slice]] = {}


def overloads(names: str) -> list[Any]:
    """Each is `name.overload`, or `name` for all that write no argument, or has `prims::`."""
    found = []
    for name in names.split():
        space, _, rest = name.rpartition("::")
        packet_name, _, overload = rest.partition(".")
        packet = getattr(getattr(torch.ops, space or "aten"), packet_name)
        every = (getattr(packet, each) for each in ([overload] if overload else packet.overloads()))
        found += [own for own in every if not own._schema.is_mutable]
    return found


def lowers(names: str) -> Callable[[Lowering], Lowering]:
    """The function takes the `Op`, and then the arguments as the node has them."""

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(overloads(names), function))
        return function

    return register


def wide(type_name: str) -> str:
    """The type that PyTorch computes in."""
    return {"f16": "f32", "bf16": "f32", "bool": "i32"}.get(type_name, type_name)


def ranked(operand: Operand) -> Operand:
    """Ops along a dimension take a tensor with none as if it had one."""
    return operand if operand.rank else operand.expand([1])


def replaced(items: Sequence[Any], dim: int, item: Any) -> list[Any]:
    copy = list(items)
    copy[dim] = item
    return copy


def order_key(k: Kernel, x: str, type_name: str) -> str:
    """An integer that orders as `x` does. NaN is the largest, and the zeros are equal."""
    number = wide(type_name)
    if number[0] != "f":
        return f"{'i32' if int(number[1:]) < 32 else number}({x})"
    integer, x = f"i{number[1:]}", k.let(f"{number}({x})")
    size = k.let(f"bitcast<{integer}>({x}) & largest({integer})")
    return k.let(f"where({x} != {x}, largest({integer}), where({x} < 0, -{size}, {size}))")


def from_order_key(key: str, type_name: str) -> str:
    number = wide(type_name)
    if number[0] != "f":
        return key
    return f"where({key} < 0, -bitcast<{number}>(-{key}), bitcast<{number}>({key}))"


def require_any_order(*operands: Operand) -> None:
    if torch.are_deterministic_algorithms_enabled() and any(own.is_float for own in operands):
        raise UnsupportedError("it would add with atomics, and PyTorch is set to be deterministic")
