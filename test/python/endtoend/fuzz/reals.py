"""Makes floats that are rounded: fractions, extreme magnitudes and infinite masks.

Beside each value `v` the interpreter computes `v_e`, a bound on how far a GPU may be from it by
docs/numerics.md. A bound of 0 asks for the same bits, and an infinite one for nothing.
"""

import ml_dtypes

from ..case import DTYPES
from .program import Line
from .values import FLOATS, Axes, Axis, Value, Values, union, without

# The error in units in the last place: for f32, where `{x}` is the argument, and for f64.
FUNCTIONS = {
    "exp": ("4", 2),
    "exp2": ("3", 2),
    "expm1": ("6", 4),
    "log": ("3", 2),
    "log2": ("3", 3),
    "log1p": ("4", 3),
    "rsqrt": ("2", 2),
    "tanh": ("3", 4),
    "erf": ("3", 3),
    "erfc": ("10", 6),
    "sigmoid": ("7 + 1.2 * min(max(-f64({x}), 0), 110)", 3),
    "sin": ("2", 3),
    "cos": ("2", 3),
}
OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
LITERALS = ["0", "0.0", "-0.0", "1", "-1", "0.1", "3", "1e-20", "-2.5e18", "0.088", "inf"]
SCALES = ["0.125", "0.088", "1.7", "33.3", "1234.5", "3e7", "1e30"]


class Reals(Values):
    summed = False
    """Whether the value being made is a term of a sum, which may use the quick exponentials."""

    def __init__(self, seed: int, attempt: int) -> None:
        super().__init__(seed, attempt)
        self.products: set[str] = set()
        """The values that are products, or may become ones by folding."""

    def bounded(self, text: str, kind: str, axes: Axes, error: str) -> Value:
        """It stays out of the scope, so that no exact result comes to depend on it."""
        name = self.name("r")
        self.emit(Line(f"let {name} = {text}", (name,), bound=f"let {name}_e = f64({error})"))
        return Value(name, kind, axes)

    @staticmethod
    def rounding(kind: str, exact: str, moved: str, ulps: object, flushed: bool = False) -> str:
        info = ml_dtypes.finfo(DTYPES[kind])
        least = float(info.smallest_normal if flushed else info.smallest_subnormal)
        return f"rounded({exact}, {moved}, {ulps}, {float(info.eps)}, {least}, largest({kind}))"

    def inexact(self, kind: str, axes: Axes, depth: int) -> Value:
        if kind not in FLOATS:
            return self.conversion_of(self.inexact("f32", axes, depth), kind)
        rules = {self.leaf: 1 if depth > 0 else 1e9, self.function: 4, self.operator: 6}
        rules |= {self.exact_step: 2, self.total: 1.5, self.rounded_dot: 1, self.weights: 1.5}
        while True:
            rule = self.rng.choices(list(rules), list(rules.values()))[0]
            if result := rule(kind, axes, depth - 1):
                return result

    def leaf(self, kind: str, axes: Axes, _depth: int) -> Value:
        origin = self.pick(kind, kind, "bf16", "f16")
        x = (
            self.load(origin, axes, 0, wild=True)
            if self.chance(0.9)
            else self.constant(origin, axes, 0)
        )
        return self.bounded(f"{kind}({x})", kind, axes, "0")

    def conversion_of(self, x: Value, kind: str) -> Value:
        error = self.rounding(kind, f"f64({x})", f"{x}_e", 0)
        return self.bounded(f"{kind}({x})", kind, x.axes, f"where({x}_e == 0, 0, {error})")

    def function(self, kind: str, axes: Axes, depth: int) -> Value:
        name, x = self.pick(*FUNCTIONS), self.inexact(kind, axes, depth)
        single, double = FUNCTIONS[name]
        ulps = single.format(x=x) if kind == "f32" else double
        quick = self.summed and kind == "f32" and name in ("exp", "exp2", "sigmoid")
        moved = f"{x}_e" if name in ("sin", "cos") else f"moved({name}, f64({x}), {x}_e)"
        error = self.rounding(kind, f"{name}(f64({x}))", moved, 512 if quick else ulps, quick)
        return self.bounded(f"{name}({x})", kind, axes, error)

    def operator(self, kind: str, axes: Axes, depth: int) -> Value:
        first, second = self.split(axes)
        a, b = self.inexact(kind, first, depth), self.inexact(kind, second, depth // 2)
        if first == axes and self.chance(0.3):
            b = self.bounded(f"{kind}({self.pick(*LITERALS)})", kind, (), "0")
        a, b = self.shuffled([a, b])
        sign = self.pick(*"++--**/", "max", "min")
        name = OPERATORS.get(sign, sign)
        exact, own = f"{name}(f64({a}), f64({b}))", f"{a}_e + {b}_e"
        moved = f"moved2({name}, f64({a}), {a}_e, f64({b}), {b}_e)"
        if sign not in OPERATORS:
            return self.bounded(
                f"{sign}({a}, {b})", kind, axes, f"where({own} == 0, 0, {moved} + 5e-324)"
            )
        products = [x for x in (a, b) if x.text in self.products and sign == "+"]
        for x in products:  # it may fuse, and so be neither rounded nor overflow
            moved += f" + where(abs({x}) < inf, {self.rounding(kind, f'f64({x})', '0.0', 0)}, inf)"
        if sign == "/":
            moved = f"where({b}_e > 0 and abs({b}) <= {b}_e, inf, {moved})"
        error = self.rounding(kind, exact, moved, 1)
        if not products and (sign, kind) != ("/", "f32"):
            error = f"where({own} == 0, 0, {error})"
        result = self.bounded(f"{a} {sign} {b}", kind, axes, error)
        # A product or a quotient by 1 is folded away, and leaves what it multiplied.
        if sign == "*" or self.products & {a.text, b.text}:
            self.products.add(result.text)
        return result

    def exact_step(self, kind: str, axes: Axes, depth: int) -> Value:
        """What a GPU does to the bit, given the same operand."""
        if self.chance(0.3):
            other = self.pick(*[k for k in ("f32", "f64", "bf16", "f16") if k != kind])
            return self.conversion_of(self.inexact(other, axes, depth), kind)
        x = self.inexact(kind, axes, depth)
        if self.chance(0.4):
            keep = self.value("bool", self.subset(axes), 1)
            masked = f"where({keep}, {x}, {self.pick('-inf', '-inf', '0', f'lowest({kind})')})"
            result = self.bounded(masked, kind, axes, f"where({keep}, {x}_e, 0)")
        elif (name := self.pick("-", "abs", "sqrt", "floor")) in ("-", "abs"):
            result = self.bounded(f"{name}({x})", kind, axes, f"{x}_e")
        else:
            error = self.rounding(kind, f"{name}(f64({x}))", f"moved({name}, f64({x}), {x}_e)", 0)
            return self.bounded(f"{name}({x})", kind, axes, f"where({x}_e == 0, 0, {error})")
        if x.text in self.products:
            self.products.add(result.text)
        return result

    def term(self, kind: str, axes: Axes, depth: int) -> Value:
        outer, self.summed = self.summed, True
        result = self.inexact(kind, axes, depth)
        self.summed = outer
        return result

    def sum_error(self, kind: str, sizes: str, moved: str, along: Axis) -> str:
        """`sizes` is the sum of the terms' magnitudes. Tensor cores truncate, hence the 2."""
        error = self.rounding(kind, sizes, moved, 2 * along.size + 2)
        return f"where({sizes} < 0.5 * largest({kind}), {error}, inf)"

    def total(self, kind: str, axes: Axes, depth: int) -> Value | None:
        if not (along := self.extra_axis(axes)):
            return None
        x, k = self.term(kind, union(axes, [along]), depth), along.name
        spread = f"[{k}]({x}_e + f64[{k}](0))"
        if self.chance(0.3):
            return self.bounded(f"{self.pick('max', 'min')}[{k}]({x})", kind, axes, f"max{spread}")
        error = self.sum_error(kind, f"sum[{k}](abs(f64({x})))", f"sum{spread}", along)
        return self.bounded(f"sum[{k}]({x})", kind, axes, error)

    def dot_of(self, kind: str, a: Value, b: Value, along: Axis) -> Value:
        def dot(x: str, y: str) -> str:
            return f"dot[{along.name}]({x}, {y})"

        # Tensor cores may flush subnormal operands.
        least = float(ml_dtypes.finfo(DTYPES[a.kind]).smallest_normal)
        size_a, size_b = f"abs(f64({a}))", f"abs(f64({b}))"
        error_a, error_b = (
            f"({x}_e + where(abs({x}) < {least}, abs(f64({x})), 0))" for x in (a, b)
        )
        moved = f"{dot(error_a, f'{size_b} + {error_b}')} + {dot(size_a, error_b)}"
        error = self.sum_error(kind, dot(size_a, size_b), moved, along)
        axes = without(union(a.axes, b.axes), along)
        return self.bounded(dot(a.text, b.text), kind, axes, f"where({error} < inf, {error}, inf)")

    def rounded_dot(self, kind: str, axes: Axes, depth: int) -> Value | None:
        sides = self.sides(axes)
        if not (along := self.extra_axis(axes, *sides)):
            return None
        origin = self.pick("bf16", "bf16", "f16", "f32") if kind == "f32" else kind
        a, b = (self.term(origin, union(side, [along]), depth // 2) for side in sides)
        return self.dot_of(kind, a, b, along)

    def weights(self, kind: str, axes: Axes, _depth: int) -> Value | None:
        """The exponentials of a softmax, whose largest must be 1 however large the scores are."""
        rows, rest = self.sides(axes)
        if set(rows) & set(rest) or not (keys := self.extra_axis(axes, rows, rest)):
            return None
        own, j = union(rows, [keys]), keys.name
        if along := self.chance(0.7) and self.extra_axis(own, rows, (keys,)):
            scores = self.product(kind, [rows, (keys,)], along, 0)
        else:
            scores = self.leaf(kind, own, 0)
        text = f"{scores} * {self.pick(*SCALES)}"
        if self.chance(0.5):
            text = f"where({self.value('bool', own, 1)}, {text}, -inf)"
        s = self.bounded(text, kind, own, "0")
        peak = self.pick("max[{j}]({s})", "max(max[{j}]({s}), lowest(f32))").format(j=j, s=s)
        summed = self.chance(0.8) or bool(rest)
        exact = f"exp(f64({s} - {peak}))"
        error = self.rounding(kind, exact, "0.0", 512 if summed else 4, summed)
        p = self.bounded(f"exp({s} - {peak})", kind, own, error)
        if not summed:
            return self.bounded(f"max[{j}]({p})", kind, axes, "0")
        if not rest:
            error = self.sum_error(kind, f"sum[{j}](f64({p}))", f"sum[{j}]({p}_e)", keys)
            return self.bounded(f"sum[{j}]({p})", kind, axes, error)
        origin = "bf16" if kind == "f32" else kind
        values = self.tamed(origin, union(rest, [keys]), 0, 4)
        v = self.bounded(values.text, origin, values.axes, "0")
        return self.dot_of(kind, self.conversion_of(p, origin), v, keys)
