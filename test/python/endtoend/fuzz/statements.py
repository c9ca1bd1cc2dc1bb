"""Makes a random kernel and its schedule.

No two points of the grid race: a stored tensor has a dimension for each index of the grid, and a
shared one meets only atomics that commute. Every effect has each free axis in scope among its own,
so it happens once for each coordinate, whatever the tile size.
"""

import itertools
import math
from collections.abc import Callable

from ..case import LAYOUTS, is_float
from .program import Line, Program, Tensor, walk, words
from .reals import Reals
from .values import (
    EXACT,
    FLOATS,
    KINDS,
    MOST_ELEMENTS_IN_MEMORY,
    SUMMABLE,
    TILE_SIZES,
    Axes,
    Axis,
    Value,
    filled,
    fits,
    union,
    without,
)

FREE_SIZE = 8
"""What a free axis counts as, when deciding whether a value fits on chip."""
VARIABLE_BOUND = 1024
MOST_LINES = 32


class Statements(Reals):
    covers = True
    """Whether the grid reaches every coordinate below its extents."""

    def tiled_axis(self, prefix: str, beside: Axes) -> tuple[Axis, str]:
        """A new axis that fits beside others, and what follows the bounds in its `tiles(...)`."""
        while True:
            size, free = self.pick(*TILE_SIZES, 16, 32, 64, 64), self.chance(0.4)
            span = self.pick(size, 2 * size, *(self.rng.randint(1, 3 * size + 1) for _ in range(4)))
            span = -(-span // 16) * 16 if size >= 8 and self.chance(0.5) else span
            span = 0 if self.chance(0.01) else span
            extent = str(span) if span and self.chance(0.2) else self.name("N")
            axis = Axis(self.name(prefix), FREE_SIZE if free else size, extent, span, free)
            if fits(union(beside, [axis])):
                break
        if not extent.isdigit():
            self.program.sizes[extent] = span
        if not free and self.chance(0.5):
            return axis, f", size = {size}"
        if not free:
            self.program.tiles[axis.name] = size
        return axis, ""

    def some_axes(self, effect: bool = False) -> Axes:
        """Axes in scope that fit together. Those of an effect include every free one."""
        axes = union([axis for axis in self.scope.axes if axis.free and effect])
        count = self.pick(0, 1, 1, 2, 2, 2, 2, 2, 2, 3)
        for axis in self.shuffled(self.scope.axes):
            if len(axes) < count and fits(union(axes, [axis])):
                axes = union(axes, [axis])
        if len(axes) < count and (fresh := self.extra_axis(axes)):
            axes = union(axes, [fresh])
        return axes

    def destination(self, kind: str, axes: Axes) -> tuple[Tensor, str, list[Axis | None]] | None:
        """A new tensor, with an element for each position and point of the grid."""
        loops = without(self.subset(self.scope.indices), *self.grid)
        order = self.shuffled(union(self.grid, axes, loops))
        order.sort(key=lambda axis: axis in axes and self.chance(0.8))
        if math.prod(max(axis.span, 1) for axis in order) > 4 * MOST_ELEMENTS_IN_MEMORY:
            return None
        indices = [self.own_index(a, axes) if a in self.grid else a.name for a in order]
        for i, axis in enumerate(order):
            if axis not in self.grid and self.chance(0.15):
                indices[i] = self.one_to_one(axis)
        tensor = self.tensor("Out", kind, [axis.extent for axis in order], "inout")
        whole = indices == [axis.name for axis in order] and self.scope.depth == 1
        if whole and self.covers and not self.has_return():
            tensor.role = "out"
        owners = [axis if axis in self.grid else None for axis in order]
        return tensor, f"{tensor.name}[{', '.join(indices)}]", owners

    def has_return(self) -> bool:
        return any("return" in words(line.text) for _, line in walk(self.program.body))

    def one_to_one(self, axis: Axis) -> str:
        forms = ["{a} + 1", "{a} - 8", "{e} - 1 - {a}", "{a} * 2", "{a} ^ 1", "({a} + 3) % {e}"]
        return self.pick(*forms).format(a=axis.name, e=axis.extent)

    def store_value(self, x: Value) -> None:
        axes = union(x.axes, [axis for axis in self.scope.axes if axis.free])
        if not fits(axes) or not (found := self.destination(x.kind, axes)):
            return
        tensor, place, owners = found
        self.emit(Line(f"{place} = {x}"))
        self.owned.append((tensor, owners))

    def store_rounded(self) -> None:
        kind, axes = self.pick("f32", "f32", "f32", "f64", "bf16", "f16"), self.some_axes(True)
        x = self.inexact(kind, axes, self.pick(1, 2, 2, 3, 4))
        if found := self.destination(kind, axes):
            tensor, place, _ = found
            tensor.inexact = True
            bound = f"{place.replace('[', '_e[', 1)} = {x}_e"
            self.emit(Line(f"{place} = {x}", bound=bound))

    def store(self) -> None:
        self.store_value(self.value(self.pick(*KINDS), self.some_axes(True), self.pick(1, 2, 3, 3)))

    def store_again(self) -> None:
        """Writes over a part of what this point of the grid has written."""
        if not self.owned or self.scope.in_free_loop:
            return
        tensor, owners = self.pick(*self.owned)
        axes = union([axis for axis in self.scope.axes if axis in self.grid])
        spare = self.shuffled(without(self.scope.axes, *self.grid))
        indices = []
        for owner in owners:
            if not owner and spare and fits(union(axes, spare[-1:])):
                axes = union(axes, spare[-1:])
                indices.append(self.one_to_one(spare.pop()))
            else:
                indices.append(self.own_index(owner, axes) if owner else self.scalar(0, 3))
        x = self.value(tensor.kind, self.subset(axes), 2)
        self.emit(Line(f"{tensor.name}[{', '.join(indices)}] = {x}"))

    def shared_atomic(self) -> None:
        kind, axes = self.pick("f32", "i32", *SUMMABLE), self.some_axes(True)
        operation = self.pick(
            "add", "add", "max", "min", *["and", "or", "xor"] * (kind not in FLOATS)
        )
        x = self.tamed(kind, axes, 2, 4)
        chosen = self.shuffled(self.subset(axes))[:2]
        indices = [self.pick(a.name, self.coordinate((a,), 1, a.extent)) for a in chosen]
        tensor = self.tensor("Out", kind, [a.extent for a in chosen] or ["3"], "inout")
        at = ", ".join(indices) or self.coordinate((), 0, "")
        self.emit(Line(f"atomic_{operation}({tensor.name}[{at}], {x})"))

    def private_atomic(self) -> None:
        """An atomic on elements that nothing else touches, so the old values are known."""
        kind, axes = self.pick("i32", *SUMMABLE), self.some_axes(True)
        operation = self.pick("add", "max", "xchg", *["cas", "or"] * (kind not in FLOATS))
        values = [
            self.tamed(kind, self.subset(axes), 1, 64) for _ in range(1 + (operation == "cas"))
        ]
        if found := self.destination(kind, axes):
            found[0].role = "inout"
            old = Value(self.name("v"), kind, axes)
            self.emit(
                Line(f"let {old} = atomic_{operation}({found[1]}, {', '.join(map(str, values))})")
            )
            self.scope.values.append(old)
            self.store_value(old)

    def assertion(self) -> None:
        x = self.value("i32", self.some_axes(), 1)
        self.emit(Line(f'assert({x} * ({x} + 1) % 2 == 0, "odd for {{}}", {x})'))

    def declare(self, kind: str, axes: Axes, start: object, bound: float) -> Value:
        bound = bound if is_float(kind) else math.inf
        variable = Value(self.name("x"), kind, axes, bound)
        self.emit(Line(f"var {variable} = {start}", (variable.text,)))
        return variable

    def variable(self) -> Value:
        kind, axes = self.pick("f32", "f32", "bf16", "bool", *SUMMABLE), self.some_axes()
        result = self.declare(kind, axes, self.tamed(kind, axes, 1, VARIABLE_BOUND), VARIABLE_BOUND)
        self.scope.variables.append(result)
        self.scope.values += [result] * 2
        return result

    def assign(self) -> None:
        if not self.scope.variables:
            return
        x = self.pick(*self.scope.variables[-3:])
        twins = [y for y in self.scope.variables if y != x and (y.kind, y.axes) == (x.kind, x.axes)]
        if twins and self.chance(0.5):
            self.emit(Line(f"exchange({x}, {twins[0]})"))
            return
        new = self.tamed(x.kind, x.axes, 2, VARIABLE_BOUND)
        if x.kind in SUMMABLE and self.chance(0.7):
            factor = self.tamed(x.kind, self.subset(x.axes), 1, 64)
            text = self.pick(f"{x} + {new}", f"{x} * {factor} + {new}", f"max({x}, {new})")
            new = self.tame(self.let(text, x.kind, x.axes, new), VARIABLE_BOUND)
        self.emit(Line(f"{x} = {new}"))

    def leave(self) -> None:
        if not self.scope.in_free_loop:
            word = (
                self.pick("break", "continue", "break", "return")
                if self.scope.in_loop
                else "return"
            )
            self.emit(Line(f"if {self.scalar(1, 4)} == 1 {{ {word} }}"))

    def branch(self) -> None:
        line = self.emit(Line(f"if {self.value('bool', (), 1)}", simpler=["if true", "if false"]))
        line.body = []
        for block in [line.body, line.otherwise][: self.pick(1, 2)]:
            with self.inside(block):
                self.assign()
                self.statements(self.pick(0, 1, 1))

    def scalar_loop(self) -> None:
        index = Axis(self.name("i"), 1, "4", 4)
        i, limit = index.name, self.pick("3", "4", self.scalar(1, 5))
        if self.chance(0.3):
            self.emit(Line(f"var {i} = -1", (i,)))
            header = f"while {i} + 1 < {limit} {{ {i} += 1"
        else:
            header = f"for {i} in range({self.pick(0, 0, 1)}, {limit}, {self.pick(1, 1, 2)})"
        body: list[Line] = []
        self.emit(Line(header, body=body))
        with self.inside(body) as scope:
            scope.indices.append(index)
            scope.in_loop = True
            self.statements(self.pick(0, 1, 1))
            self.assign()

    def tile_loop(self) -> None:
        """A loop over tiles, with sums, products and maxima over the whole range."""
        axes = self.some_axes(True)
        sides = self.sides(axes)
        free = union([axis for axis in self.scope.axes if axis.free])
        beside = max(union(free, side) if len(free) > 1 else side for side in sides)
        if not fits(union(beside, [Axis("", 2, "", 2)])):
            return
        axis, option = self.tiled_axis("k", beside)
        if axis.free and not fits(union(free, [axis])):
            return
        operations = ["dot"] * 6 * all(fits(union(side, [axis])) for side in sides)
        operations += ["sum", "sum", "max", "min"] * fits(union(axes, [axis]))
        totals = []
        for operation in self.rng.choices(operations, k=self.pick(1, 1, 2)) if operations else []:
            kind = self.pick(*["f32"] * 8, "i32", "f64" if operation == "dot" else "i64")
            bound = EXACT + 4 if operation in ("dot", "sum") else math.inf
            totals.append((operation, self.declare(kind, axes, filled(kind, axes, 0), bound)))
        low = self.pick("0", "0", "0", "16", self.scalar(1, 9))
        limits = [f"min({a.name}.end, {axis.extent})" for a in self.scope.axes if not a.free]
        high = self.pick(*[axis.extent] * 4, self.scalar(1, f"{axis.extent} + 1"), *limits[:1])
        body: list[Line] = []
        header = f"for {axis.name} in tiles({{}}{option})"
        self.emit(
            Line(header.format(f"{low}, {high}"), simpler=[header.format(axis.extent)], body=body)
        )
        with self.inside(body) as scope:
            scope.axes.append(axis)
            scope.in_loop = True
            if axis.free:
                scope.in_free_loop, scope.variables = True, []
            for operation, total in totals:
                self.accumulate(operation, total, sides, axis)
            self.statements(self.pick(0, 0, 1))
            self.assign()
        for _, total in totals:
            self.scope.values.append(total)
            self.store_value(self.ending(total))
        if self.chance(0.35):
            overlap = self.pick("none", "pingpong", "interleave", "producer")
            setting = self.pick(f"stages = {self.rng.randint(1, 4)}", f"overlap = {overlap}")
            self.program.directives.append(f"loop {axis.name}: {setting}")

    def accumulate(self, operation: str, total: Value, sides: list[Axes], along: Axis) -> None:
        if operation == "dot":
            term = self.product(total.kind, sides, along, 2)
        else:
            x = self.value(total.kind, union(total.axes, [along]), 2)
            term = self.reduce_along([along], operation, x)
        self.scope.values.remove(term)  # it may depend on the tile size
        if operation in ("max", "min"):
            self.emit(Line(f"{total} = {operation}({total}, {term})"))
        elif along.free or self.chance(0.7):
            self.emit(Line(f"{total} += {term}"))
        else:  # rescales as a running softmax does
            keep = self.value("bool", self.subset(total.axes), 2)
            self.emit(Line(f"{total} = {total} * where({keep}, {total.kind}(1), -1) + {term}"))

    def ending(self, total: Value) -> Value:
        if self.chance(0.5):
            x = self.tamed(total.kind, self.subset(total.axes), 1, EXACT)
            total = self.let(f"{total} + {x}", total.kind, total.axes, total)
        return self.convert(total, self.pick(total.kind, total.kind, "bf16", self.pick(*KINDS)))

    def compound(self) -> None:
        """Control flow, with variables that carry values through it."""
        variables = [self.variable() for _ in range(self.pick(0, 1, 1, 2))]
        self.pick(self.branch, self.scalar_loop, self.tile_loop)()
        for variable in variables:
            self.store_value(variable)

    def statements(self, count: int) -> None:
        rules: dict[Callable[[], None], float] = {
            self.store: 8,
            self.store_rounded: 8,
            self.store_again: 4,
            self.assign: 2,
        }
        rules |= {self.shared_atomic: 2, self.private_atomic: 1, self.assertion: 0.3}
        rules[self.leave] = 5 if self.scope.in_loop else 0.5
        if self.scope.depth < 3:
            rules |= {self.compound: 6 / self.scope.depth, self.tile_loop: 6 / self.scope.depth}
        for rule in self.rng.choices(list(rules), list(rules.values()), k=count):
            rule()

    def kernel(self) -> Program:
        ranges = []
        body: list[Line] = []
        with self.inside(body) as scope:
            for tiled in self.shuffled(self.pick([0], [1], [1], [0, 1], [1, 1], [1, 1], [0, 1, 1])):
                if tiled:
                    axis, option = self.tiled_axis("g", union(scope.axes))
                    low = self.pick(*["0"] * 8, "3", "8")
                    self.covers &= low == "0"
                    ranges.append(f"{axis.name} in tiles({low}, {axis.extent}{option})")
                else:
                    axis = Axis(self.name("b"), 1, self.name("N"), self.rng.randint(1, 3))
                    self.program.sizes[axis.extent] = axis.span
                    ranges.append(f"{axis.name} in {axis.extent}")
                (scope.axes if tiled else scope.indices).append(axis)
                self.grid.append(axis)
            self.program.body.append(Line(f"grid {', '.join(ranges)}", body=body))
            self.statements(self.pick(0, 1, 1, 2))
            self.pick(self.store, self.store_rounded, self.tile_loop)()
            while not any(tensor.role for tensor in self.program.tensors):
                self.store()
            self.schedule(scope.axes)
        self.program.prune()
        inputs = [t.name for t in self.program.tensors if not t.role and len(t.dims) < 3]
        if inputs and self.chance(0.05):
            self.program.staged = self.pick(*inputs)
        if self.chance(0.25):
            for tensor in self.program.tensors:
                tensor.layout = self.pick("plain", "plain", "transposed", *LAYOUTS)
            self.program.bundled = self.chance(0.15)
        if self.chance(0.06) and not any(d.startswith("waves") for d in self.program.directives):
            self.program.directives.append("waves = 12")
        return self.program

    def schedule(self, axes: list[Axis]) -> None:
        if axes and self.chance(0.25):
            waves = [f"{axis.name} = {self.pick(1, 2, 2, 4)}" for axis in self.shuffled(axes)[:2]]
            self.program.directives.append(f"waves {', '.join(waves)}")
        if len(self.grid) > 1 and self.chance(0.3):
            chiplet = (
                f"chiplet(window = {self.rng.randint(1, 5)}, chunk = {self.rng.randint(1, 7)})"
            )
            order = self.pick(
                "linear", chiplet, chiplet, f"head_first({self.pick(*self.grid).name})"
            )
            self.program.directives.append(f"grid: order = {order}")


def generate(seed: int) -> Program:
    """Long programs are passed over: they take most of the time, and short ones find as much."""
    attempts = (Statements(seed, attempt).kernel() for attempt in itertools.count())
    return next(program for program in attempts if len(list(walk(program.body))) <= MOST_LINES)


def seeds(text: str) -> list[int]:
    """Reads a list such as "7,100:200", whose ranges leave out their ends."""
    result: list[int] = []
    for part in text.split(","):
        first, _, end = part.partition(":")
        result += range(int(first), int(end or int(first) + 1))
    return result
