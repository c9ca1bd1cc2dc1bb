"""Makes random values of a wanted type and set of axes.

Results must not depend on rounding, on the order of a sum or on a tile size that the compiler
picks. So these floats are whole numbers with a known bound, and only those small enough to stay
exact meet arithmetic; and a *free* axis, whose size is left to the compiler, is never reduced,
scanned or re-indexed within a tile. reals.py makes the floats that are rounded.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..case import DTYPES, is_float
from .program import SMALL, Line, Program, Tensor

T = TypeVar("T")

EXACT = 2**22
FLOATS = ["f32", "f64"]
INTEGERS = ["i32", "i64", "u32", "u64", "i8", "u8", "i16", "u16"]
SUMMABLE = [*FLOATS, *INTEGERS[:4]]
KINDS = ["f32"] * 10 + ["i32"] * 5 + ["bf16"] * 4 + ["f16", "i64", "bool", *DTYPES]
FP8 = ["f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"]
TILE_SIZES = [1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 16, 16, 24, 32, 32, 32, 48, 64, 64, 64, 72, 96, 128]
MOST_ELEMENTS_ON_CHIP = [1, 1024, 8192, 4096, 512]
"""By the number of axes."""
MOST_ELEMENTS_IN_MEMORY = 60_000


@dataclass(frozen=True, order=True)
class Axis:
    name: str
    size: int
    extent: str
    """A size's name or a number, which every live coordinate is below."""
    span: int
    """The value of `extent`."""
    free: bool = False


Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class Value:
    text: str
    kind: str
    axes: Axes
    bound: float = math.inf
    """Where finite, a float is a whole number of at most this magnitude."""

    def __str__(self) -> str:
        return self.text


@dataclass
class Scope:
    block: list[Line]
    axes: list[Axis] = field(default_factory=list)
    indices: list[Axis] = field(default_factory=list)
    """The scalar indices of the grid and of loops."""
    values: list[Value] = field(default_factory=list)
    variables: list[Value] = field(default_factory=list)
    """Those that may be assigned here."""
    in_loop: bool = False
    in_free_loop: bool = False
    depth: int = 0


def union(*groups: Sequence[Axis]) -> Axes:
    return tuple(sorted({axis for group in groups for axis in group}))


def without(axes: Sequence[Axis], *gone: Axis) -> Axes:
    return tuple(axis for axis in axes if axis not in gone)


def fits(axes: Axes) -> bool:
    return (
        len(axes) < len(MOST_ELEMENTS_ON_CHIP)
        and math.prod(axis.size for axis in axes) <= MOST_ELEMENTS_ON_CHIP[len(axes)]
        and math.prod(max(axis.span, 1) for axis in axes) <= MOST_ELEMENTS_IN_MEMORY
    )


def filled(kind: str, axes: Axes, value: object) -> str:
    names = f"[{', '.join(axis.name for axis in axes)}]" if axes else ""
    return f"{kind}{names}({value})"


class Values:
    """Each rule emits the lines that compute a value, or gives None where it does not apply."""

    def __init__(self, seed: int, attempt: int) -> None:
        self.rng = random.Random(seed + (attempt << 64))
        self.program = Program(seed)
        self.scope = Scope(self.program.body)
        self.count = 0
        self.grid: list[Axis] = []
        self.owned: list[tuple[Tensor, list[Axis | None]]] = []
        """Written tensors, with the grid index that each dimension is divided by, if any."""

    # Choices and bookkeeping

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self.rng.sample(items, len(items))

    def name(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def emit(self, line: Line) -> Line:
        self.scope.block.append(line)
        return line

    @contextmanager
    def inside(self, block: list[Line]) -> Iterator[Scope]:
        outer = self.scope
        self.scope = replace(outer, block=block, depth=outer.depth + 1)
        self.scope.axes, self.scope.indices = [*outer.axes], [*outer.indices]
        self.scope.values, self.scope.variables = [*outer.values], [*outer.variables]
        yield self.scope
        self.scope = outer

    def let(
        self, text: str, kind: str, axes: Axes, *inputs: Value, bound: float = math.inf
    ) -> Value:
        value = Value(self.name("v"), kind, axes, max(bound, 1))
        simpler = [filled(kind, axes, 1)]
        simpler += [x.text for x in inputs if (x.kind, x.axes) == (kind, axes) and x.bound <= bound]
        simpler.append(f"{kind}({' + '.join(['1', *(f'{a.name} % 2' for a in axes)])})")
        lines = [f"let {value} = {choice}" for choice in simpler if bound > 2 or "%" not in choice]
        self.emit(Line(f"let {value} = {text}", (value.text,), lines))
        self.scope.values.append(value)
        return value

    def tensor(self, prefix: str, kind: str, dims: list[str], role: str = "") -> Tensor:
        self.program.tensors.append(Tensor(self.name(prefix), kind, dims, role))
        return self.program.tensors[-1]

    def subset(self, axes: Sequence[Axis]) -> Axes:
        return tuple(axis for axis in axes if self.chance(0.6))

    def split(self, axes: Axes) -> list[Axes]:
        """Two sets that together hold every axis."""
        first = axes if self.chance(0.6) else self.subset(axes)
        return self.shuffled([first, union(without(axes, *first), self.subset(axes))])

    def extra_axis(self, axes: Axes, *others: Axes) -> Axis | None:
        """An axis of known size that is not in `axes`, and fits beside them or `others`."""
        size = self.pick(*TILE_SIZES, *[200, 256, 576, 1000] * (not axes))
        fresh = Axis(self.name("a"), size, str(size), size)
        known = [axis for axis in self.shuffled(self.scope.axes) if not axis.free]
        for axis in [*known, fresh] if self.chance(0.7) else [fresh]:
            if axis not in axes and all(fits(union(group, [axis])) for group in others or [axes]):
                if axis is fresh:
                    self.emit(Line(f"axis {axis.name} = {size}", (axis.name,)))
                    self.scope.axes.append(axis)
                return axis
        return None

    # Conversions

    def convert(self, x: Value, kind: str) -> Value:
        if x.kind == kind:
            return x
        bound = (
            x.bound if is_float(x.kind) else {"bool": 1, "i8": 128, "u8": 255}.get(x.kind, math.inf)
        )
        if kind not in FLOATS and bound > SMALL:
            bound *= 1.25
        if kind == "e8m0" or not is_float(kind) or (kind == "f16" and bound > 60000):
            bound = math.inf
        return self.let(f"{kind}({x})", kind, x.axes, bound=bound)

    def tame(self, x: Value, limit: float) -> Value:
        """A value that depends on x and, if it is a float, is within the limit (of 4 or more)."""
        if x.bound <= limit or not is_float(x.kind):
            return x
        return self.let(f"{x.kind}(i32({x}) % 7 - 3)", x.kind, x.axes, bound=3)

    def tamed(self, kind: str, axes: Axes, depth: int, limit: float) -> Value:
        return self.tame(self.value(kind, axes, depth), limit)

    def coordinate(self, axes: Axes, depth: int, extent: str) -> str:
        """An index with these axes, which may be a little outside the extent."""
        if not axes:
            return self.pick("0", "1", self.scalar(depth, 3), *(i.name for i in self.scope.indices))
        if self.chance(0.3):
            return f"{self.value(self.pick('i32', 'i64'), axes, depth)} % ({extent} + 2) - 1"
        a = axes[0].name
        if len(axes) > 1:
            rest = self.coordinate(axes[1:], depth, extent)
            return self.pick(
                f"{a} + ({rest})", f"{a} - ({rest})", f"({rest}) * {axes[0].size} + {a}"
            )
        if self.chance(0.2):
            return f"{a} + {self.scalar(depth, 9)}"
        n = self.pick(1, 2, 3, 8, 16)
        forms = ["{a}", "{a} + {n}", "{a} - {n}", "{a} / {n}", "{a} % {n}", "{a} * 2", "{a} ^ {n}"]
        forms += ["{a} % {e}", "({a} + {n}) % 16", "{a} / 8 * 16 + {a} % 8"]
        return self.pick(*forms, "{e} - 1 - {a}").format(a=a, n=n, e=extent)

    def scalar(self, depth: int, limit: object) -> str:
        """An i64 from 0 up to the limit, not including it."""
        return f"(i64({self.value('i32', (), min(depth, 1))}) % ({limit}))"

    # Rules

    def value(self, kind: str, axes: Axes, depth: int) -> Value:
        alike = [value for value in self.scope.values if value.axes == axes]
        same = [value for value in alike if value.kind == kind]
        if same and self.chance(0.3):
            return self.pick(*same)
        if alike and self.chance(0.12):
            return self.convert(self.pick(*alike), kind)
        rules: dict[Callable[[str, Axes, int], Value | None], float] = {self.load: 6}
        rules |= {self.constant: 1.5, self.load_back: 4}
        if depth > 0:
            rules |= {self.conversion: 6, self.select: 3, self.reindex: 3, self.bitcast: 1}
            rules |= {self.logic: 30, self.integer: 12, self.real: 14, self.dot: 8}
            rules |= {self.reduce: 8, self.search: 2, self.scan: 2, self.narrowed: 6}
        while True:
            rule = self.rng.choices(list(rules), list(rules.values()))[0]
            if result := rule(kind, axes, max(depth - 1, 0)):
                return result

    def constant(self, kind: str, axes: Axes, _depth: int) -> Value:
        if not axes and kind in SUMMABLE and self.chance(0.5):
            name = self.name("s")
            self.program.scalars[name] = (kind, self.rng.randint(0, SMALL))
            return Value(name, kind, axes, SMALL if kind in FLOATS else math.inf)
        terms = [f"{axis.name} * {self.pick(1, 1, 2, 3)}" for axis in axes]
        terms += [index.name for index in self.subset(self.scope.indices)]
        known = [axis for axis in self.scope.axes if not axis.free and self.chance(0.2)]
        terms += [f"{axis.name}.{self.pick('begin', 'end')}" for axis in known]
        bound = SMALL if is_float(kind) and kind != "e8m0" else math.inf
        if not terms or self.chance(0.3):
            number = self.rng.randint(0, 1) if kind == "bool" else self.rng.randint(1, 3)
            return self.let(filled(kind, axes, number), kind, axes, bound=bound)
        total = " + ".join(terms)
        text = total if kind in INTEGERS else f"({total}) % 7 - 3"
        return self.let(f"{kind}({text})", kind, axes, bound=bound)

    def load(self, kind: str, axes: Axes, depth: int, wild: bool = False) -> Value:
        places = [(axis.name, axis.extent) for axis in axes]
        if len(axes) > 1 and self.chance(0.1):
            places[:2] = [(self.coordinate(axes[:2], depth, axes[0].extent), axes[0].extent)]
        elif axes and self.chance(0.35):
            i = self.rng.randrange(len(axes))
            places[i] = (self.coordinate(axes[i : i + 1], depth, axes[i].extent), axes[i].extent)
        places = self.shuffled(places)
        if not axes or (len(axes) < 3 and self.chance(0.25)):
            index = (
                self.coordinate((), depth, "") if self.scope.values and self.chance(0.8) else "0"
            )
            places.insert(self.pick(0, 0, len(places)), (index, "3"))
        indices, dims = map(list, zip(*places, strict=True))
        inputs = [t for t in self.program.tensors if not t.role and t.kind == kind and not t.sparse]
        inputs = [t for t in inputs if len(t.dims) == len(dims) and self.chance(0.3)]
        if not inputs:
            inputs = [self.tensor("In", kind, dims)]
            inputs[0].wild = wild or self.chance(0.1 if is_float(kind) else 0.4)
            inputs[0].spread = self.pick(0, 0.01, 0.01, 0.05, 0.2, 1, 1)
        tensor = self.pick(*inputs)
        bound = SMALL if is_float(kind) and kind != "e8m0" and not tensor.wild else math.inf
        return self.let(f"{tensor.name}[{', '.join(indices)}]", kind, axes, bound=bound)

    def own_index(self, owner: Axis, axes: Axes) -> str:
        """An index into the part of a dimension that belongs to this point of the grid."""
        a = owner.name
        if owner in self.scope.indices or owner.free:
            return a
        return self.pick(a, f"{a}.begin + {a}.end - 1 - {a}") if owner in axes else f"{a}.begin"

    def load_back(self, kind: str, axes: Axes, depth: int) -> Value | None:
        """Reads what this point of the grid may have written."""
        free = {axis for axis in self.grid if axis.free}
        if not self.owned or self.scope.in_free_loop or not free <= set(axes):
            return None
        tensor, owners = self.pick(*self.owned)
        rest = self.shuffled(without(axes, *self.grid))
        if len(rest) > owners.count(None):
            return None
        indices = [
            self.own_index(owner, axes)
            if owner
            else self.coordinate((rest.pop(),) if rest else (), depth, dim)
            for owner, dim in zip(owners, tensor.dims, strict=True)
        ]
        tensor.role = "inout"
        return self.convert(
            self.let(f"{tensor.name}[{', '.join(indices)}]", tensor.kind, axes), kind
        )

    def conversion(self, kind: str, axes: Axes, depth: int) -> Value:
        origin = (
            self.pick(*KINDS) if kind in SUMMABLE else self.pick("f32", "i32", self.pick(*KINDS))
        )
        x = self.value(origin, axes, depth + (kind not in SUMMABLE and origin != kind))
        return self.convert(x, kind)

    def bitcast(self, kind: str, axes: Axes, depth: int) -> Value | None:
        if kind == "u32":  # of a tame magnitude, since NaN and the sign of zero may differ
            x = self.tamed("f32", axes, depth, EXACT)
            return self.let(f"bitcast<u32>(abs({x}))", kind, axes)
        origins = {"f32": "i32", "f64": "u64", "bf16": "u16", "f16": "i16", "f4e2m1": "u4"}
        origins |= {"i32": "u32", "i4": "u4"} | dict.fromkeys([*FP8, "e8m0", "i8"], "u8")
        if kind not in origins:
            return None
        return self.let(f"bitcast<{kind}>({self.value(origins[kind], axes, depth)})", kind, axes)

    def select(self, kind: str, axes: Axes, depth: int) -> Value:
        first, second = self.split(axes)
        condition, a = self.value("bool", first, depth), self.value(kind, second, depth)
        b = self.value(kind, self.subset(axes), 0)
        return self.let(
            f"where({condition}, {a}, {b})", kind, axes, a, b, bound=max(a.bound, b.bound)
        )

    def logic(self, kind: str, axes: Axes, depth: int) -> Value | None:
        if kind != "bool":
            return None
        first, second = self.split(axes)
        comparison = self.pick("<", "<=", ">", ">=", "==", "!=")
        if self.chance(0.3):
            left, right = (self.coordinate(group, 0, "9") for group in (first, second))
            return self.let(f"i64({left}) {comparison} ({right})", kind, axes)
        origin = self.pick("f32", "f32", "i32", "bool", self.pick(*FLOATS, *INTEGERS))
        a, b = self.value(origin, first, depth), self.value(origin, second, depth)
        operator = self.pick("and", "or", "and not") if origin == "bool" else comparison
        return self.let(f"{a} {operator} {b}", kind, axes, a, b)

    def integer(self, kind: str, axes: Axes, depth: int) -> Value | None:
        if kind not in INTEGERS:
            return None
        if self.chance(0.3):
            x = self.value(kind, axes, depth)
            forms = ["~{}", "-{}", "abs({})", "{} / 4", "{} % 8", "{} / 3", "{} % 5", "{} >> 2"]
            return self.let(self.pick(*forms, "{} * 77").format(x), kind, axes, x)
        a, b = (self.value(kind, group, depth) for group in self.split(axes))
        infix = self.pick(*"+++--**/%&|^", "<<", ">>")
        function = self.pick("max", "min", "cdiv", *["blend"] * (kind == "u32"))
        text = f"{function}({a}, {b})" if self.chance(0.2) else f"{a} {infix} {b}"
        return self.let(text, kind, axes, a, b)

    def narrowed(self, kind: str, axes: Axes, _depth: int) -> Value | None:
        """Divides or multiplies integers that the compiler can see to have few bits."""
        if kind not in INTEGERS:
            return None
        width = int(kind[1:])

        def operand(own: Axes) -> str:
            bits = self.pick(
                self.rng.randint(1, width - 1), min(width - 1, self.pick(23, 24, 24, 31, 32))
            )
            if own != axes and self.chance(0.4):
                return str(self.rng.randrange(1, 2**bits))
            x = self.load(kind, own, 0, wild=True)
            shift = width - bits
            return self.pick(
                f"({x} & {2**bits - 1})", f"({x} >> {shift})", f"({x} << {shift} >> {shift})"
            )

        a, b = operand(axes), operand(self.pick(axes, (), self.subset(axes)))
        forms = ["{a} / {b}", "{a} % {b}", "cdiv({a}, {b})", "{a} * {b} + {a} / 3"]
        return self.let(self.pick(*forms).format(a=a, b=b), kind, axes)

    def real(self, kind: str, axes: Axes, depth: int) -> Value | None:
        if kind not in FLOATS:
            return None
        if self.chance(0.2):
            x = self.value(kind, axes, depth)
            form = self.pick(
                "-{}", "abs({})", "floor({} * 0.5)", "floor(sqrt(abs({})))", "max({}, 0)"
            )
            return self.let(form.format(x), kind, axes, x, bound=x.bound)
        a, b = (self.value(kind, group, depth) for group in self.split(axes))
        operator = self.pick(*"++++---*****//%", "max", "max", "min")
        if operator in ("max", "min"):
            return self.let(f"{operator}({a}, {b})", kind, axes, a, b, bound=max(a.bound, b.bound))
        a, b = (self.tame(x, EXACT / 2 if operator in "+-" else 2048) for x in (a, b))
        if operator in "/%":
            text = f"floor({a} {operator} (abs({b}) + 1))"
            return self.let(text, kind, axes, a, bound=a.bound + b.bound)
        bound = a.bound * b.bound if operator == "*" else a.bound + b.bound
        return self.let(f"{a} {operator} {b}", kind, axes, a, b, bound=bound)

    def reduce_along(self, along: Sequence[Axis], operation: str, x: Value) -> Value:
        bound = math.inf  # the maximum of nothing is infinite
        if operation == "sum":
            terms = math.prod(max(axis.size, axis.span) for axis in along)
            x = self.tame(x, EXACT / terms)
            bound = x.bound * terms
        names = ", ".join(axis.name for axis in along)
        return self.let(f"{operation}[{names}]({x})", x.kind, without(x.axes, *along), bound=bound)

    def reduce(self, kind: str, axes: Axes, depth: int) -> Value | None:
        if kind not in [*FLOATS, *INTEGERS, "bf16", "f16", "bool"]:
            return None
        along: Axes = ()
        for _ in range(self.pick(1, 1, 1, 2)):
            axis = self.extra_axis(union(axes, along))
            along += (axis,) if axis else ()
        if not along:
            return None
        operations = ["max", "min", *["sum"] * 3 * (kind in SUMMABLE)]
        operations += ["spread"] * (kind in INTEGERS and len(along) == 1)
        x = self.value(kind, union(axes, along), depth)
        return self.reduce_along(along, self.pick(*operations), x)

    def search(self, kind: str, axes: Axes, depth: int) -> Value | None:
        """argmax, or either result of topk."""
        if kind not in ("i32", "f32"):
            return None
        ranks = tuple(axis for axis in axes if axis.size <= 8 and not axis.free)[:1]
        others = without(axes, *ranks)
        if not (along := self.extra_axis(axes)):
            return None
        origin = self.pick("f32", "bf16", "i32", "u8", "f64") if kind == "i32" else kind
        x = self.value(origin, union(others, [along]), depth)
        if kind == "i32" and not ranks and self.chance(0.7):
            return self.let(f"argmax[{along.name}]({x})", kind, axes)
        rank = f"{ranks[0].name} - {ranks[0].name}.begin" if ranks else self.pick("0", "1", "2")
        name = self.name("v")
        results = f"_, {name}" if kind == "i32" else f"{name}, _"
        self.emit(Line(f"let {results} = topk[{along.name}]({x}, {rank})", (name,)))
        return self.let(name, kind, axes)

    def operand_kinds(self, kind: str) -> list[str]:
        if kind != "f32":
            choices = ["i8", "i8", "i8", "u8", "i4", "i32"] if kind == "i32" else [kind]
            if kind == "i64":
                return self.shuffled([kind, self.pick(*INTEGERS[:3])])
            return self.rng.choices(choices, k=2)
        choices = [*["bf16"] * 10, *["f16"] * 4, "f32", "f32", *FP8, "f4e2m1"]
        return self.rng.choices(choices, k=2) if self.chance(0.15) else [self.pick(*choices)] * 2

    def sides(self, axes: Axes) -> list[Axes]:
        """Gives each axis to one operand of a product, or now and then to both."""
        order = self.shuffled(axes)
        return [
            union(side, [a for a in axes if self.chance(0.05)])
            for side in (order[::2], order[1::2])
        ]

    def sparse(self, kind: str, others: Axes, along: Axis) -> Value:
        """Two of every four values. Outside its tensor an index would be invalid, so each fits."""
        names, dims = [axis.name for axis in others], [axis.extent for axis in others]
        values = self.tensor("In", kind, [*dims, str(2 * -(-along.span // 4))])
        index = self.tensor("In", "u16", [str(-(-along.span // 16)), *dims])
        index.sparse = True
        k = along.name
        text = f"{values.name}[{', '.join([*names, f'{k} / 2'])}], "
        text += f"{index.name}[{', '.join([f'{k} / 16', *names])}]"
        return self.let(f"sparse[{k}]({text})", kind, union(others, [along]), bound=SMALL)

    def product(self, kind: str, sides: list[Axes], along: Axis, depth: int) -> Value:
        origins = self.operand_kinds(kind)
        a, b = (
            self.tamed(origin, union(side, [along]), self.pick(0, 0, depth), 32)
            for origin, side in zip(origins, sides, strict=True)
        )
        if self.chance(0.15):
            a = self.sparse(origins[0], sides[0], along)
        bound = a.bound * b.bound * max(along.size, along.span)
        return self.let(f"dot[{along.name}]({a}, {b})", kind, union(*sides), bound=bound)

    def dot(self, kind: str, axes: Axes, depth: int) -> Value | None:
        if kind not in SUMMABLE or (len(axes) != 2 and self.chance(0.7)):
            return None
        sides = self.sides(axes)
        along = self.extra_axis(axes, *sides)
        return self.product(kind, sides, along, depth) if along else None

    def scan(self, kind: str, axes: Axes, depth: int) -> Value | None:
        known = [axis for axis in axes if not axis.free]
        if kind not in SUMMABLE or not known:
            return None
        along, reverse = self.pick(*known), self.pick("", "", ", reverse = true")
        x = self.tamed(kind, axes, depth, EXACT / along.size)
        if kind in INTEGERS and self.chance(0.3):
            factor, name = self.value(kind, axes, 0), self.name("v")
            text = f"let _, {name} = scan[{along.name}](compose, {factor} | 1, {x}{reverse})"
            self.emit(Line(text, (name,)))
            return self.let(name, kind, axes, x)
        start = self.pick(f"cumsum[{along.name}](", f"scan[{along.name}](max, ")
        return self.let(f"{start}{x}{reverse})", kind, axes, x, bound=x.bound * along.size)

    def reindex(self, kind: str, axes: Axes, depth: int) -> Value | None:
        moved = union(self.shuffled(axes)[: self.pick(0, 1, 1, 1, 2)])
        kept = without(axes, *moved) if self.chance(0.9) else axes
        along = self.extra_axis(kept)
        if not along:
            return None
        x = self.value(kind, union(kept, [along]), depth)
        at = self.coordinate(moved, 0, str(along.size))
        at = f"{along.name}.begin + ({at})" if self.chance(0.5) else at
        return self.let(f"{x}[{along.name} = {at}]", kind, axes, bound=x.bound)
