"""A test case as data: a program, how to compile it, its inputs and the outputs it must give."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

import ml_dtypes
import numpy as np
import replay

ROOT = Path(__file__).resolve().parents[3]

Array = np.ndarray[Any, Any]

DTYPES: dict[str, Any] = {
    "bool": np.bool_,
    "i4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
    "i8": np.int8,
    "u8": np.uint8,
    "i16": np.int16,
    "u16": np.uint16,
    "i32": np.int32,
    "u32": np.uint32,
    "i64": np.int64,
    "u64": np.uint64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f4e2m1": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}
TYPE_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


def is_float(kind: str) -> bool:
    return kind[0] in "fe" or kind == "bf16"


def cast(x: Any, kind: str) -> Array:
    """The language's conversion, which saturates floats of 8 bits and fewer."""
    x = np.asarray(x)
    if kind[:2] in ("f8", "f4"):
        top = float(ml_dtypes.finfo(DTYPES[kind]).max)
        x = np.clip(wide(x), -top, top)
    return np.asarray(x.astype(DTYPES[kind]))


def wide(x: Any) -> Array:
    with np.errstate(invalid="ignore"):  # signalling NaN
        return np.asarray(x).astype(np.float64)


LAYOUTS = ["offset", "padded", "sliced", "transposed", "stepped", "reversed"]


def placed(x: Array, layout: str) -> Array:
    """The same values in another layout, in a buffer that is otherwise poison."""
    order = list(range(x.ndim))
    if layout == "transposed":
        order.reverse()
    shape = [x.shape[i] for i in order]
    step = 2 if layout == "stepped" else 1
    row = shape[-1] * step + {"padded": 1, "sliced": 64}.get(layout, 0)
    count = int(np.prod(shape[:-1])) * row
    kind = TYPE_NAMES[x.dtype]
    poison = np.nan if is_float(kind) and kind != "f4e2m1" else np.array(99).astype(x.dtype)
    buffer = np.full(count + 512, poison, x.dtype)
    start = -buffer.ctypes.data % 256 // x.itemsize + (layout == "offset")
    view = buffer[start : start + count].reshape(*shape[:-1], row)[..., : shape[-1] * step : step]
    view = view.transpose(order)
    view = np.flip(view) if layout == "reversed" else view
    view[...] = x
    return view


@dataclass
class Near:
    """An expected output, and how far each element may be from it: atol + rtol * |value|."""

    value: Array
    rtol: float = 0
    atol: float | Array = 0
    """An element whose `atol` is infinite may be anything."""
    signed: bool = False
    """Whether a zero that has no tolerance must have the right sign."""

    def mismatch(self, got: Array) -> str | None:
        """Describes the elements that are too far away. NaN matches NaN."""
        want = self.value
        if got.shape != want.shape:
            return f"has shape {got.shape}, not {want.shape}"
        if is_float(TYPE_NAMES[want.dtype]):
            got, want = wide(got), wide(want)
            wrong = replay.differs(got, want, self.rtol, self.atol, self.signed)
        else:
            wrong = got != (want.astype(np.int8) if want.dtype.kind == "V" else want)
        if not wrong.any():
            return None
        places = [tuple(index.tolist()) for index in np.argwhere(wrong)[:4]]
        first = "; ".join(f"{list(i)} is {got[i]}, not {want[i]}" for i in places)
        return f"differs in {wrong.sum()} of {wrong.size} elements: {first}"


@dataclass
class Data:
    """Arrays have their parameters' own types. An expected array with no `Near` must be exact."""

    inputs: dict[str, Array | int | float]
    expected: Mapping[str, Array | Near]

    def outputs(self) -> dict[str, Near]:
        return {k: v if isinstance(v, Near) else Near(v) for k, v in self.expected.items()}


class Maker:
    """What a case makes its data from: seeded random arrays, and the target's meaning of `f8`."""

    def __init__(self, target: str) -> None:
        self.rng = np.random.default_rng(0)
        self.f8 = "f8e4m3fnuz" if target == "gfx942" else "f8e4m3"

    def normal(self, kind: str, *shape: int) -> Array:
        return cast(self.rng.standard_normal(shape), kind)

    def small(self, kind: str, *shape: int, low: int = -3, high: int = 3) -> Array:
        """Small integers, whose sums are exact in any order."""
        return cast(self.rng.integers(low, high + 1, shape), kind)


# These run only a share of the cases, unless HKC_LONG_TESTS=1.
OTHER_AMD = ("gfx90a", "gfx1100", "gfx1151", "gfx1201")
AMD = ("gfx942", "gfx950", *OTHER_AMD)
MMA_SYNC = ("sm_80", "sm_86", "sm_89", "sm_120a")


@dataclass
class Case:
    name: str
    program: Path | str
    """A file, or source text."""
    make: Callable[[Maker], Data]
    kernel: str = ""
    defines: dict[str, int] = field(default_factory=dict)
    schedule: str = ""
    targets: tuple[str, ...] = (*AMD, *MMA_SYNC, "sm_90a")
    long: bool = False
    views: bool = False
    """Its inputs' strides and addresses matter, and outputs may be among them."""
    bundled: bool = False
    """Its views are run from a bundle that was compiled without seeing them."""

    def data(self, target: str) -> Data:
        with np.errstate(all="ignore"):
            return self.make(Maker(target))


CASES: list[Case] = []
Builder = Callable[..., Data]
Variant = dict[str, Any]


def cases(
    program: str,
    *variants: Variant,
    long: Iterable[Variant] = (),
    kernel: str = "",
    views: bool = False,
) -> Callable[[Builder], Builder]:
    """Registers a case for each variant, whose entries are the decorated function's arguments.

    `program` is a file in examples/, or source in which `$name` stands for a variant's entry.
    Entries in capitals are also passed with -D. `schedule`, `targets` and `bundled` are the case's.
    """

    def register(build: Builder) -> Builder:
        quick = list(variants) or [{}]
        for variant in [*quick, *long]:
            arguments = dict(variant)
            options = {
                key: arguments.pop(key)
                for key in ("schedule", "targets", "bundled")
                if key in variant
            }
            words = [f"{key}{value}" for key, value in arguments.items()]
            words.append(options.get("schedule", ""))
            label = "-".join("".join(filter(str.isalnum, word)) for word in words if word)
            text = Template(program).safe_substitute(arguments)
            CASES.append(
                Case(
                    name="-".join(filter(None, [kernel or build.__name__, label])),
                    program=ROOT / "examples" / program if program.endswith(".tile") else text,
                    make=partial(build, **arguments),
                    kernel=kernel,
                    defines={key: value for key, value in arguments.items() if key.isupper()},
                    long=variant not in quick,
                    views=views,
                    **options,
                )
            )
        return build

    return register
