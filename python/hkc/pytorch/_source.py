"""Writes the source of a program that has one kernel, or a few, for each op."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from ._operands import MOST_DIMS, Access, Buffer, Operand, find_access, reachable_view, row_major
from ._sizes import Size, UnsupportedError, hint, is_static, same, spell

_HEADER = "".join(f'import "std/{name}.tile"\n' for name in ("ieee", "random", "softmax"))


@dataclass(frozen=True, eq=False)
class Scalar:
    """A number that each call brings."""

    name: str
    type: str


def literal(value: Any, type_name: str) -> str:
    """Converted as PyTorch converts a number to a tensor's type."""
    if isinstance(value, complex):
        raise UnsupportedError("it has a complex number")
    if type_name == "bool":
        return "true" if value else "false"
    if type_name[0] in "iu" and not isinstance(value, float):
        wrapped = np.array(int(value) % 2**64, "u8").astype(
            f"{type_name[0]}{int(type_name[1:]) // 8}"
        )
        return f"lowest({type_name})" if wrapped == -(2**63) else f"{type_name}({wrapped})"
    if type_name != "f32" and type_name != "f64":
        return f"{type_name}({literal(value, 'f64')})"
    with np.errstate(over="ignore"):
        return f"{type_name}({float(np.float32(value) if type_name == 'f32' else value)!r})"


def scaled(index: str, step: Any, start: Any = 0) -> str:
    """`index * step + start`. Each is text, or a number."""
    if index == "0":
        return str(start)
    if str(step) != "1":
        index = f"{index if re.fullmatch(r'[A-Za-z0-9_]+', index) else f'({index})'} * {step}"
    return index if str(start) == "0" else f"{index} + {start}"


def every(conditions: Sequence[str]) -> str:
    return " and ".join(conditions) or "true"


@dataclass
class Call:
    name: str
    # Its kernel's, behind the name.
    text: str
    arguments: list[str]
    reads: list[Buffer]
    writes: list[Buffer]


class Program:
    def __init__(self) -> None:
        self.buffers: dict[Buffer, None] = {}
        self.scalars: dict[Scalar, None] = {}
        self.symbols: set[Any] = set()
        self.calls: list[Call] = []
        # Tensors of one `bool` that must be true, and what it means if one is not.
        self.checks: dict[Buffer, str] = {}

    def copy(self) -> "Program":
        other = Program()
        vars(other).update({name: own.copy() for name, own in vars(self).items()})
        return other

    def size(self, size: Size) -> str:
        if not is_static(size):
            self.symbols |= size.free_symbols
        return spell(size)

    def sizes(self, sizes: Sequence[Size]) -> str:
        return ", ".join(map(self.size, sizes))

    def temp(self, type_name: str, shape: Sequence[Size]) -> Operand:
        return Operand(Buffer(type_name), tuple(shape), row_major(shape))

    @contextlib.contextmanager
    def kernel(self, name: str) -> Iterator["Kernel"]:
        kernel = Kernel(self)
        yield kernel
        if kernel.writes:
            self.calls.append(
                Call(name, kernel.text(), kernel.arguments, kernel.reads, kernel.writes)
            )

    def pass_view(self, buffer: Buffer, access: Access) -> str:
        assert buffer.shape is not None
        if buffer not in self.buffers:
            buffer.name = f"{'in' if buffer.is_input else 't'}{len(self.buffers)}"
            self.buffers[buffer] = None
            self.sizes(buffer.shape)
        text, order = buffer.name, access.order
        if order is None:
            return text
        if order != sorted(order):
            text = f"permute({text}, {', '.join(map(str, order))})"
        return f"reshape({text}, {self.sizes(access.shape)})"

    def prune(self, outputs: Sequence[Buffer]) -> None:
        """Drops the calls that add nothing to the outputs."""
        needed, kept = set(outputs), []
        for call in reversed(self.calls):
            if needed.intersection(call.writes):
                needed.update(call.reads, call.writes)
                kept.append(call)
        self.calls = kept[::-1]
        self.buffers = dict.fromkeys(buffer for buffer in self.buffers if buffer in needed)

    def text(self, outputs: Sequence[Buffer]) -> str:
        """The parameters are the inputs, the outputs, the scalars, and the symbols by name."""

        def declare(buffer: Buffer) -> str:
            return f"{buffer.name}: {buffer.type}[{self.sizes(buffer.shape or ())}]"

        parameters = [declare(buffer) for buffer in self.buffers if buffer.is_input]
        parameters += [f"out {declare(buffer)}" for buffer in outputs]
        parameters += [f"{scalar.name}: {scalar.type}" for scalar in self.scalars]
        parameters += [f"{own}: i64 = {hint(own)}" for own in sorted(self.symbols, key=str)]
        temps = [f"temp {declare(b)}" for b in self.buffers if not b.is_input and b not in outputs]
        lines = [_HEADER, "program graph(", ",\n".join(f"    {own}" for own in parameters) + ") {"]
        lines += [f"  {line}" for line in temps]
        names: dict[str, str] = {}
        for call in self.calls:
            name = names.setdefault(call.text, f"{call.name.strip('_')}_{len(names)}")
            lines.append(f"  {name}({', '.join(call.arguments)})")
        return "\n".join(
            [*lines, "}", *(f"\nkernel {name}{text}" for text, name in names.items()), ""]
        )


class Kernel:
    """A formula, to which fusion gives a grid. One with atomics or loops opens its own."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.arguments: list[str] = []
        self.reads: list[Buffer] = []
        self.writes: list[Buffer] = []
        self._axes: set[str] = set()
        self._declarations: list[str] = []
        self._names: dict[Any, str] = {}
        self._lines: list[str] = []
        self._depth = self._count = 0

    def text(self) -> str:
        ends = [f"{'  ' * depth}}}" for depth in range(self._depth, -1, -1)]
        return "\n".join([f"({', '.join(self._declarations)}) {{", *self._lines, *ends])

    def line(self, text: str) -> None:
        self._depth -= text.startswith("}")
        self._lines.append("  " * (self._depth + 1) + text)
        self._depth += text.endswith("{")

    def name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def let(self, value: str, stem: str = "x") -> str:
        if re.fullmatch(r"\w+", value):
            return value
        self.line(f"let {(name := self.name(stem))} = {value}")
        return name

    def _scalar(self, key: Any, type_name: str, argument: str) -> str:
        if key not in self._names:
            self._names[key] = self.name("n")
            # Shapes may use it, so it comes before the tensors.
            self._declarations.append(f"{self._names[key]}: {type_name}")
            self.arguments.append(argument)
        return self._names[key]

    def size(self, size: Size) -> str:
        if is_static(size):
            return str(size)
        return self._scalar(sympy.expand(size), "i64", self.program.size(size))

    def number(self, value: Any, type_name: str) -> str:
        if isinstance(value, Scalar):
            self.program.scalars[value] = None
            return f"{type_name}({self._scalar(value, value.type, value.name)})"
        if isinstance(value, sympy.Basic):
            return f"{type_name}({self.size(value)})"
        return literal(value, type_name)

    def axis(self, length: Size, stem: str = "k") -> str:
        length = self.size(length)
        self.line(f"axis {(name := self.name(stem))} = {length}")
        self._axes.add(name)
        return name

    def axes(self, shape: Sequence[Size], stem: str = "i") -> list[str]:
        return ["0" if length == 1 else self.axis(length, stem) for length in shape]

    def grid(self, outer: Sequence[Size], tiled: Sequence[Size], tile: int = 0) -> list[str]:
        """Opens one, and gives the indices of `outer` and then the axes of `tiled`."""
        indices = ["0" if length == 1 else self.name("g") for length in outer]
        axes = [self.name("i") for _ in tiled]
        self._axes.update(axes)
        fixed = f", size = {tile}" if tile else ""
        ranges = [f"{i} in {self.size(n)}" for i, n in zip(indices, outer) if i != "0"]
        ranges += [f"{i} in tiles({self.size(n)}{fixed})" for i, n in zip(axes, tiled)]
        if ranges:
            self.line(f"grid {', '.join(ranges)} {{")
        return indices + axes

    def walk(self, shape: Sequence[Size], tiled: int = 2) -> list[str]:
        """Opens a grid, whose last ranges go in tiles."""
        long = [length for length in shape if length != 1]
        first = max(len(long) - tiled, 0)
        names = iter(self.grid(long[:first], long[first:]))
        return ["0" if length == 1 else next(names) for length in shape]

    def spread(self, value: str, type_name: str, indices: Sequence[str]) -> str:
        """With all axes among the indices, though it may be the same along some."""
        axes = ", ".join(index for index in indices if index in self._axes)
        return f"{type_name}[{axes}]({value})" if axes else f"{type_name}({value})"

    def flatten(self, indices: Sequence[str], shape: Sequence[Size]) -> str:
        flat = "0"
        for index, length in zip(indices, shape):
            flat = scaled(flat, self.size(length), index)
        return self.let(flat, "at")

    def unflatten(self, flat: str, shape: Sequence[Size]) -> list[str]:
        """The first index is not wrapped."""
        indices = ["0"] * len(shape)
        moving = [dim for dim, length in enumerate(shape) if length != 1]
        for dim in reversed(moving):
            flat, length = self.let(flat, "at"), self.size(shape[dim])
            indices[dim] = flat if dim == moving[0] else self.let(f"{flat} % {length}", "at")
            flat = f"{flat} / {length}"
        return indices

    def _element(
        self, operand: Operand, indices: Sequence[str], role: str, along: Sequence[str] = ()
    ) -> tuple[str, Access]:
        buffer = operand.buffer
        if buffer.shape is None:
            buffer.settle(
                [operand.shape[dim] for dim in operand.order if operand.strides[dim] != 0] or [1]
            )
        access = find_access(operand)
        if access is None or len(access.shape) > MOST_DIMS:
            raise UnsupportedError("a tensor has too many dimensions, or strides that overlap")
        view = self.program.pass_view(buffer, access)
        if view not in self._names:
            shape = ", ".join(map(self.size, access.shape))
            (self.writes if role else self.reads).append(buffer)
            self._names[view] = self.name("Y" if role else "X")
            self._declarations.append(f"{role}{self._names[view]}: {buffer.type}[{shape}]")
            self.arguments.append(view)
        places = [self.size(start) for start in access.starts]
        for own, (dim, step) in access.steps.items():
            places[dim] = scaled(indices[own], self.size(step), places[dim])
        if along:
            places[0] = self.spread(places[0], "i64", along)
        return f"{self._names[view]}[{', '.join(places)}]", access

    def load(self, operand: Operand, indices: Sequence[str], padded: Sequence[int] = ()) -> str:
        """It is 0 where an index of a `padded` dimension is outside. Others may give anything."""
        if operand.count == 0:
            return literal(0, operand.type)
        text, access = self._element(operand, indices, "")
        dims = [dim for dim, _ in access.steps.values()]

        def is_checked(own: int) -> bool:
            dim, step = access.steps.get(own, (0, 0))
            return (
                step == 1 and dims.count(dim) == 1 and same(access.shape[dim], operand.shape[own])
            )

        inside = [self.within(indices[d], operand.shape[d]) for d in padded if not is_checked(d)]
        return f"where({every(inside)}, {text}, {literal(0, operand.type)})" if inside else text

    def within(self, index: str, length: Size) -> str:
        return f"{index} >= 0 and {index} < {self.size(length)}"

    def target(self, operand: Operand, indices: Sequence[str], along: Sequence[str] = ()) -> str:
        """An element to store to or update. What an earlier kernel wrote elsewhere stays."""
        role = "inout " if operand.buffer in self.program.buffers else "out "
        return self._element(operand, indices, role, along)[0]

    def add(self, operand: Operand, indices: Sequence[str], value: str) -> None:
        self.line(f"atomic_add({self.target(operand, indices)}, {value})")

    def store(
        self, operand: Operand, indices: Sequence[str], value: str, spare: Sequence[str] = ()
    ) -> None:
        """A broadcast result is stored once. The value may have `spare` axes, of length 1."""
        if all(n != 0 or stride == 0 for n, stride in zip(operand.shape, operand.strides)):
            units = [index for index, length in zip(indices, operand.shape) if length == 1]
            along = [index for index in (*units, *spare) if index in self._axes]
            self.line(f"{self.target(operand, indices, along)} = {operand.type}({value})")


def regroup(operands: Sequence[Operand], anchors: Sequence[Operand]) -> list[Operand]:
    """Views of operands of one shape, in the shape that a producer of the anchors has, if any."""
    shape = operands[0].shape
    rivals = [
        own.buffer.shape
        for own in sorted(anchors, key=lambda own: not own.buffer.is_anchored)
        if own.buffer.shape
        and not own.buffer.is_input
        and same(math.prod(own.buffer.shape), own.count)
        and all(map(same, own.strides, row_major(shape)))
    ]
    # A short row alone would leave lanes idle.
    if shape and is_static(shape[-1]) and shape[-1] % 64:
        rivals += [(*shape[:first], math.prod(shape[first:])) for first in range(len(shape) - 1)]
    for rival in rivals:
        found = [view for operand in operands if (view := reachable_view(operand, rival))]
        if len(found) == len(operands):
            return found
    return list(operands)
