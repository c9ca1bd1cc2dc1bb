"""Random formulas over whole axes in f64, each with the same function in NumPy."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

AXES = "tnk"
"""Every NumPy value has these dimensions, some of length 1. The grid tiles the first."""
INPUTS = {"X": "tn", "Z": "tn", "A": "tk", "B": "nk", "W": "n", "C": "k"}
Inputs = dict[str, Any]


@dataclass
class Value:
    text: str
    axes: str
    compute: Callable[[Inputs], Any]


def union(*values: Value) -> str:
    return "".join(axis for axis in AXES if any(axis in value.axes for value in values))


def softmax(x: Any, dim: int) -> tuple[Any, Any]:
    lse = np.logaddexp.reduce(x, dim, keepdims=True, initial=-np.inf)
    lse = np.where(lse == -np.inf, 0, lse)
    return np.exp(x - lse), lse


@dataclass
class Formula:
    rng: random.Random
    sizes: dict[str, int]
    lines: list[str] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    outputs: dict[str, Value] = field(default_factory=dict)
    declared: int = 0

    def coordinates(self, axis: str) -> Any:
        return np.arange(self.sizes[axis]).reshape([-1 if own == axis else 1 for own in AXES])

    def shape(self, axes: str) -> list[int]:
        return [self.sizes[axis] if axis in axes else 1 for axis in AXES]

    def name(self) -> str:
        self.declared += 1
        return f"v{self.declared}"

    def let(self, text: str, axes: str, compute: Callable[[Inputs], Any]) -> Value:
        name = self.name()

        def remembered(inputs: Inputs) -> Any:
            if name not in inputs:
                inputs[name] = np.broadcast_to(compute(inputs), self.shape(axes))
            return inputs[name]

        self.lines.append(f"let {name} = {text}")
        self.values.append(Value(name, axes, remembered))
        return self.values[-1]

    def pick(self, axis: str = "") -> Value:
        known = [value for value in self.values if axis in value.axes]
        if known and self.rng.random() < 0.8:
            return known[-1 - min(int(self.rng.expovariate(0.5)), len(known) - 1)]
        name = self.rng.choice([name for name, axes in INPUTS.items() if axis in axes])
        axes = INPUTS[name]
        return self.let(
            f"{name}[{', '.join(axes)}]", axes, lambda x: x[name].reshape(self.shape(axes))
        )

    def mask(self, axis: str) -> Value:
        other = self.rng.choice([own for own in AXES if own != axis])
        a, b, c = self.coordinates(axis), self.coordinates(other), self.rng.randint(0, 150)
        text, truth = self.rng.choice(
            [
                (f"{axis} <= {other} + {c}", a <= b + c),
                (f"{axis} > {other} + {c}", a > b + c),
                (f"abs({other} - {axis}) < {c}", abs(b - a) < c),
                (f"({axis} < {other} or {axis} == {c})", (a < b) | (a == c)),
                (
                    f"not ({axis} - {other} >= {c} and {axis} % 2 == 0)",
                    ~((a - b >= c) & (a % 2 == 0)),
                ),
            ]
        )
        return Value(text, "".join(own for own in AXES if own in axis + other), lambda _: truth)

    def elementwise(self, _: str) -> None:
        a, b = self.pick(), self.pick()
        text, function = self.rng.choice(
            [
                ("{} + {}", np.add),
                ("{} - 0.5 * {}", lambda x, y: x - 0.5 * y),
                ("{} * tanh({})", lambda x, y: x * np.tanh(y)),
                ("{} / (2 + sin({}))", lambda x, y: x / (2 + np.sin(y))),
                ("max({}, {} + 0.1)", lambda x, y: np.maximum(x, y + 0.1)),
                ("exp(cos({})) * sigmoid({})", lambda x, y: np.exp(np.cos(x)) / (1 + np.exp(-y))),
            ]
        )
        self.let(
            text.format(a.text, b.text), union(a, b), lambda x: function(a.compute(x), b.compute(x))
        )

    def reduction(self, axis: str) -> None:
        a, dim = self.pick(axis), AXES.index(axis)
        options = {"axis": dim, "keepdims": True}
        ways: list[tuple[str, Callable[[Any], Any]]] = [
            ("sin(sum[@]({0}) / 8)", lambda x: np.sin(x.sum(**options) / 8)),
            ("tanh(max[@]({0}))", lambda x: np.tanh(x.max(**options, initial=-np.inf))),
            ("tanh(min[@]({0}))", lambda x: np.tanh(x.min(**options, initial=np.inf))),
        ]
        ways += [
            ("logsumexp[@]({0})", lambda x: softmax(x, dim)[1]),
            ("mean[@](({0} - mean[@]({0})) * ({0} - mean[@]({0})))", lambda x: x.var(**options)),
            (
                "log(sum[@](exp({0} - max[@]({0}))))",
                lambda x: softmax(x, dim)[1] - x.max(**options),
            ),
        ] * (self.sizes[axis] > 0)
        text, function = self.rng.choice(ways)
        rest = a.axes.replace(axis, "")
        self.let(text.replace("@", axis).format(a.text), rest, lambda x: function(a.compute(x)))

    def product(self, axis: str) -> None:
        a, b, dim = self.pick(axis), self.pick(axis), AXES.index(axis)
        text, rest = f"dot[{axis}]({a.text}, {b.text})", union(a, b).replace(axis, "")
        if self.rng.random() < 0.3:
            # The same as a written loop, over loads.
            x, y = (self.rng.choice([n for n in INPUTS if axis in INPUTS[n]]) for _ in range(2))
            a, b = (
                Value(
                    f"{n}[{', '.join(INPUTS[n])}]".replace(axis, "u"),
                    INPUTS[n],
                    lambda inputs, n=n: inputs[n].reshape(self.shape(INPUTS[n])),
                )
                for n in (x, y)
            )
            text, rest = self.name(), union(a, b).replace(axis, "")
            size = self.rng.choice(["", ", size = 16"])
            self.lines += [
                f"var {text} = f64{f'[{chr(44).join(rest)}]' if rest else ''}(0)",
                f"for u in tiles({axis.upper()}{size}) {{ {text} += dot[u]({a.text}, {b.text}) }}",
            ]
        self.let(
            f"sin({text} / 8)",
            rest,
            lambda x: np.sin((a.compute(x) * b.compute(x)).sum(dim, keepdims=True) / 8),
        )

    def attention(self, axis: str) -> None:
        a, b, mask, dim = self.pick(axis), self.pick(axis), self.mask(axis), AXES.index(axis)
        weights = self.let(
            f"softmax[{axis}](where({mask.text}, {a.text}, -inf))",
            union(a, mask),
            lambda x: softmax(np.where(mask.compute(x), a.compute(x), -np.inf), dim)[0],
        )
        if self.rng.random() < 0.7:
            self.let(
                f"dot[{axis}]({weights.text}, {b.text})",
                union(weights, b).replace(axis, ""),
                lambda x: (weights.compute(x) * b.compute(x)).sum(dim, keepdims=True),
            )

    def masked(self, axis: str) -> None:
        a, mask = self.pick(axis), self.mask(axis)
        self.let(
            f"where({mask.text}, {a.text}, 0)",
            union(a, mask),
            lambda x: np.where(mask.compute(x), a.compute(x), 0),
        )

    def scan(self, axis: str) -> None:
        a, dim, backwards = self.pick(axis), AXES.index(axis), self.rng.random() < 0.4
        text, function = self.rng.choice([("cumsum[@](", np.add), ("scan[@](max, ", np.maximum)])
        turn = (lambda x: np.flip(x, dim)) if backwards else (lambda x: x)
        self.let(
            f"sin({text.replace('@', axis)}{a.text}{', reverse = true' * backwards}) / 4)",
            a.axes,
            lambda x: np.sin(turn(function.accumulate(turn(a.compute(x)), dim)) / 4),
        )

    def reindex(self, axis: str) -> None:
        a, dim, length = self.pick(axis), AXES.index(axis), self.sizes[axis]
        own, by = np.arange(length), self.rng.randint(-3, 70)
        text, places = self.rng.choice(
            [
                (f"{axis} + {by}", own + by),
                (f"{axis.upper()} - 1 - {axis}", length - 1 - own),
                (f"{axis} * 7 % {by + 4}", own * 7 % (by + 4)),
                (str(by), np.array([by])),
            ]
        )
        places = np.where((places >= 0) & (places < length), places, length)
        padding = [(0, int(own == axis)) for own in AXES]
        self.let(
            f"{a.text}[{axis} = {text}]",
            a.axes if axis in text else a.axes.replace(axis, ""),
            lambda x: np.pad(a.compute(x), padding).take(places, dim),
        )

    def loop(self, axis: str) -> None:
        a, b, name, trips = self.pick(axis), self.pick(), self.name(), self.rng.randint(0, 3)
        crosses, dim = self.rng.random() < 0.5, AXES.index(axis)
        pull = f" + sin(sum[{axis}]({name}) / 64)" * crosses
        self.lines += [
            f"var {name} = {a.text} + {b.text}",
            f"for step in {trips} {{ if step != T {{ {name} = tanh({name} * {b.text}){pull} }} }}",
        ]

        def compute(inputs: Inputs) -> Any:
            x = a.compute(inputs) + b.compute(inputs)
            for _ in set(range(trips)) - {self.sizes["t"]}:
                x = np.tanh(x * b.compute(inputs)) + crosses * np.sin(
                    x.sum(dim, keepdims=True) / 64
                )
            return x

        self.let(name, union(a, b), compute)

    def source(self) -> str:
        def declare(name: str, axes: str) -> str:
            return f"{name}: f64[{', '.join(axes.upper())}]"

        parameters = [declare(name, axes) for name, axes in INPUTS.items()]
        parameters += [f"out {declare(name, value.axes)}" for name, value in self.outputs.items()]
        stores = [f"{name}[{', '.join(v.axes)}] = {v.text}" for name, v in self.outputs.items()]
        body = "".join(
            f"    {line}\n" for line in ["axis n = N", "axis k = K", *self.lines, *stores]
        )
        return (
            'import "std/norm.tile"\nimport "std/softmax.tile"\n\n'
            f"kernel f({', '.join(parameters)}) {{\n  grid t in tiles(T) {{\n{body}  }}\n}}\n"
        )

    def evaluate(self, inputs: Inputs) -> Inputs:
        known = dict(inputs)
        with np.errstate(all="ignore"):
            return {
                name: value.compute(known).reshape([self.sizes[axis] for axis in value.axes])
                for name, value in self.outputs.items()
            }


def generate(seed: int) -> Formula:
    rng = random.Random(seed)
    sizes = {
        "t": rng.choice([1, 2, 5]),
        "n": rng.choice([0, 1, 17, 100, 260, 260, 700]),
        "k": rng.choice([1, 3, 20, 40]),
    }
    formula = Formula(rng, sizes)
    steps = [formula.elementwise] * 3 + [formula.reduction, formula.product, formula.attention] * 2
    steps += [formula.masked, formula.scan, formula.reindex, formula.loop]
    for _ in range(rng.randint(2, 6)):
        rng.choice(steps)(rng.choice("nnk"))
    for name, value in (("Y", formula.values[-1]), ("U", formula.pick()))[: rng.randint(1, 2)]:
        axes = "t" + value.axes.replace("t", "")
        formula.outputs[name] = formula.let(value.text, axes, value.compute)
    return formula
