"""A generated program: a tree of source lines, with the tensors and sizes that they name."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from ..case import DTYPES, Array, Case, Data, cast, is_float, placed

SMALL = 4
"""The largest magnitude in a float tensor that is not wild."""

FUNCTIONS = {
    "compose": "fn compose(a, b, c, d) { return a * c, b * c + d }",
    "spread": "fn spread[j](x) { return max[j](x) - min[j](x) }",
    "exchange": "fn exchange(inout a, inout b) { let old = a; a = b; b = old }",
    # Error bounds. `f` is an exact result, `e` how far the operands' errors can move it.
    "apart": "fn apart(a, b) {\n"
    "  return where(a == b or (a != a and b != b), 0, where(a - b == a - b, abs(a - b), inf))\n}",
    "moved": "fn moved(f, a, ea) {\n"
    "  let low, high = apart(f(a - ea), f(a)), apart(f(a + ea), f(a))\n"
    "  return where(ea == 0, 0, where(ea < inf, max(low, high), inf))\n}",
    "moved2": "fn moved2(f, a, ea, b, eb) {\n"
    "  let low = max(apart(f(a - ea, b - eb), f(a, b)), apart(f(a - ea, b + eb), f(a, b)))\n"
    "  let high = max(apart(f(a + ea, b - eb), f(a, b)), apart(f(a + ea, b + eb), f(a, b)))\n"
    "  return where(ea + eb == 0, 0, where(ea + eb < inf, max(low, high), inf))\n}",
    "rounded": "fn rounded(f, e, ulps, step, least, most) {\n"
    "  let own = 1.01 * e + (ulps + 1) * (step * (abs(f) + e) + least)\n"
    "  let finite = where(abs(f) + own < most, own, where(abs(f) - own > 1.01 * most, 0, inf))\n"
    "  return where(abs(f) < inf, finite, where(e == 0, 0, inf))\n}",
    "add": "fn add(a, b) { return a + b }",
    "subtract": "fn subtract(a, b) { return a - b }",
    "multiply": "fn multiply(a, b) { return a * b }",
    "divide": "fn divide(a, b) { return a / b }",
    "blend": "extern fn blend(a: u32, b: u32) -> u32 {\n"
    '  source """__attribute__((device)) unsigned blend(unsigned a, unsigned b) {\n'
    '    return a * 3 ^ b; }"""\n'
    "  ref (a * 3) ^ b\n}",
}


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


@dataclass
class Line:
    text: str
    defines: tuple[str, ...] = ()
    """A line that defines names has no other effect, and goes when nothing uses them."""
    simpler: list[str] = field(default_factory=list)
    """Texts that can stand in for this one and keep the program valid."""
    bound: str = ""
    """A statement that follows it in the interpreter alone, to bound its rounding errors."""
    body: list["Line"] | None = None
    otherwise: list["Line"] = field(default_factory=list)


def walk(block: list[Line]) -> Iterator[tuple[list[Line], Line]]:
    """Each line with its block, outer ones first."""
    for line in block:
        yield block, line
        yield from walk(line.body or [])
        yield from walk(line.otherwise)


def render(block: list[Line], indent: str, bounds: bool) -> str:
    text = ""
    for line in block:
        text += indent + line.text + f"; {line.bound}" * (bounds and bool(line.bound))
        if line.body is not None:
            text += ("\n" if "{" in line.text else " {\n") + render(
                line.body, indent + "  ", bounds
            )
            if line.otherwise:
                text += indent + "} else {\n" + render(line.otherwise, indent + "  ", bounds)
            text += indent + "}"
        text += "\n"
    return text


@dataclass
class Tensor:
    name: str
    kind: str
    dims: list[str]
    role: str = ""
    wild: bool = False
    """Holds values of any size, fractions, infinities and NaN."""
    spread: float = 0
    """If not 0, a wild float's exponents cover this share of its type's range."""
    inexact: bool = False
    """An output with a bound on each element's error, in a tensor of its own."""
    sparse: bool = False
    """Holds the index words of a sparse tile."""
    layout: str = "plain"

    def declaration(self) -> str:
        return f"{self.role} {self.name}: {self.kind}[{', '.join(self.dims)}]".strip()

    def contents(self, shape: list[int], seed: int) -> Array:
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        if self.name.endswith("_e"):
            return np.zeros(shape)
        if self.kind == "bool":
            return rng.random(shape) < 0.5
        if self.sparse:
            nibbles = rng.choice([0x4, 0x8, 0xC, 0x9, 0xD, 0xE], [*shape, 4])
            return cast(nibbles @ [1, 16, 256, 4096], self.kind)
        if self.kind == "e8m0":
            return cast(2.0 ** rng.integers(-2, 9, shape), self.kind)
        if not self.wild:
            return cast(rng.integers(-SMALL * (self.kind[0] != "u"), SMALL + 1, shape), self.kind)
        if not is_float(self.kind):
            x = rng.integers(-(2**63), 2**63, shape) >> rng.integers(0, 64, shape)
            return np.asarray(x.astype(DTYPES[self.kind]))
        special = [np.inf, -np.inf, 0, -0.0, 0 if self.kind == "f4e2m1" else np.nan]
        x = rng.standard_normal(shape) * 4.0 ** rng.integers(-3, 8, shape)
        if self.spread:
            info = ml_dtypes.finfo(DTYPES[self.kind])
            powers = rng.uniform(info.minexp - info.nmant, info.maxexp, shape)
            x = rng.standard_normal(shape) * 2.0 ** (powers * self.spread)
            special += [float(info.max), float(info.min), float(info.smallest_subnormal), 1, -1]
        return cast(np.where(rng.random(shape) < 0.05, rng.choice(special, shape), x), self.kind)


@dataclass
class Program:
    seed: int
    body: list[Line] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    scalars: dict[str, tuple[str, int]] = field(default_factory=dict)
    tiles: dict[str, int] = field(default_factory=dict)
    """Tile sizes that the schedule gives, and that results depend on."""
    directives: list[str] = field(default_factory=list)
    """The rest of the schedule, which changes no result and which a target may refuse."""
    staged: str = ""
    """An input that a `program` first copies into a `temp`."""
    bundled: bool = False
    bounds: bool = False
    """Whether it also computes its error bounds."""

    def prune(self) -> None:
        """Drops what nothing uses."""
        while True:
            lines = list(walk(self.body))
            used = set().union(*(words(line.text) - set(line.defines) for _, line in lines))
            dead = [
                (b, line) for b, line in lines if line.defines and used.isdisjoint(line.defines)
            ]
            if not dead:
                break
            for block, line in dead:
                block.remove(line)
        self.tensors = [tensor for tensor in self.tensors if tensor.name in used]
        used |= {dim for tensor in self.tensors for dim in tensor.dims}
        self.sizes = {name: size for name, size in self.sizes.items() if name in used}
        self.scalars = {name: value for name, value in self.scalars.items() if name in used}
        self.tiles = {name: size for name, size in self.tiles.items() if name in used}
        self.directives = [d for d in self.directives if used >= set(re.findall(r"[a-z]\d+", d))]

    def parameters(self) -> list[Tensor]:
        """The tensors, and one more for each size that no shape would give."""
        named = {dim for tensor in self.tensors for dim in tensor.dims}
        sized = [Tensor(f"Has{s}", "u8", [s]) for s in self.sizes if s not in named]
        inexact = [t for t in self.tensors if t.inexact and self.bounds]
        bounds = [Tensor(f"{t.name}_e", "f64", t.dims, "inout") for t in inexact]
        return self.tensors + sized + bounds

    def source(self) -> str:
        body = render(self.body, "  ", self.bounds)
        declared = {tensor.name: tensor.declaration() for tensor in self.parameters()}
        declared |= {name: f"{name}: {kind}" for name, (kind, _) in self.scalars.items()}
        signature = ",\n    ".join(declared.values())
        parts = [
            text
            for name, text in FUNCTIONS.items()
            if name in words(body) or (self.bounds and name == "apart")
        ]
        parts.append(f"kernel sample({signature}) {{\n{body}}}")
        for tensor in self.tensors:
            if tensor.name == self.staged:
                parts += self.staging(tensor, signature, list(declared))
        schedule = [f"tile {name} = {size}" for name, size in self.tiles.items()] + self.directives
        if schedule:
            parts.append("schedule sample {\n" + "".join(f"  {line}\n" for line in schedule) + "}")
        return "\n".join(parts) + "\n"

    @staticmethod
    def staging(tensor: Tensor, signature: str, names: list[str]) -> list[str]:
        shape = f"{tensor.kind}[{', '.join(tensor.dims)}]"
        at = ", ".join(f"c{i}" for i in range(len(tensor.dims)))
        grid = ", ".join(f"c{i} in tiles({dim})" for i, dim in enumerate(tensor.dims))
        arguments = ", ".join("Staged" if name == tensor.name else name for name in names)
        return [
            f"kernel copy(X: {shape}, out Y: {shape}) {{ grid {grid} {{ Y[{at}] = X[{at}] }} }}",
            f"program staged({signature}) {{\n  temp Staged: {shape}\n"
            f"  copy({tensor.name}, Staged)\n  sample({arguments})\n}}",
        ]

    def shape(self, tensor: Tensor) -> list[int]:
        return [self.sizes[dim] if dim in self.sizes else int(dim) for dim in tensor.dims]

    def case(self) -> Case:
        """Its expected outputs are placeholders, until the interpreter has run."""
        with np.errstate(all="ignore"):
            arrays = {t.name: t.contents(self.shape(t), self.seed) for t in self.parameters()}
        views = any(t.layout != "plain" for t in self.tensors)
        if views:
            arrays = {t.name: placed(arrays[t.name], t.layout) for t in self.parameters()}
        data = Data(
            {name: value for name, (_, value) in self.scalars.items()},
            {t.name: arrays[t.name] for t in self.parameters() if t.role},
        )
        data.inputs |= {
            t.name: arrays[t.name] for t in self.parameters() if views or t.role != "out"
        }
        # A size that only outputs have is pinned.
        given = {dim for t in self.parameters() if t.role != "out" for dim in t.dims}
        defines = {name: size for name, size in self.sizes.items() if name not in given}
        return Case(
            f"random-{self.seed}",
            self.source(),
            lambda _: data,
            defines=defines,
            views=views,
            bundled=self.bundled,
        )
