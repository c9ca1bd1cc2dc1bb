"""Writes cases and random programs as files that bench/replay.py runs on a machine with a GPU."""

import argparse
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import replay
from hkc._tensors import empty_numpy

from . import driver
from .case import TYPE_NAMES, Array, Case
from .catalog import CASES, is_example_program, persistent
from .fuzz.check import interpreted, without_refused
from .fuzz.statements import generate, seeds

POISON = 77


def aligned(x: Array) -> Array:
    copy = empty_numpy("u8", (x.nbytes,)).view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def describe(name: str, x: Array | int | float) -> str:
    """An argument, as `hkc jit` takes it."""
    if not isinstance(x, np.ndarray):
        return f"{name}={x}"
    strides = [stride // x.itemsize for stride in x.strides]
    address = 0 if TYPE_NAMES[x.dtype][1] == "4" else x.ctypes.data % 256
    return f"{name}={','.join(map(str, x.shape))}:{','.join(map(str, strides))}:{address}"


def export(case: Case, target: str, output: Path, folder: Path) -> None:
    data = case.data(target)
    outputs = data.outputs()
    arguments = {name: np.full_like(near.value, POISON) for name, near in outputs.items()}
    arguments = {
        name: aligned(x) if isinstance(x, np.ndarray) and not case.views else x
        for name, x in (arguments | data.inputs).items()
    }
    # A replay packs four bits row by row, whatever view they came from.
    for name, x in arguments.items():
        if isinstance(x, np.ndarray) and TYPE_NAMES[x.dtype][1] == "4":
            arguments[name] = aligned(x)
    words = [describe(name, x) for name, x in arguments.items()]
    verb, words = ("compile", []) if case.bundled else ("jit", words)
    driver.hkc(verb, case, folder, "--target", target, "-o", "case.hkb", *words)
    replay.save(
        output / f"{case.name}.npz",
        folder / "case.hkb",
        arguments,
        {name: near.value for name, near in outputs.items()},
        rtol={name: near.rtol for name, near in outputs.items()},
        atol={name: near.atol for name, near in outputs.items()},
        kernel=case.kernel or None,
        signed=[name for name, near in outputs.items() if near.signed],
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/export-cases", description=__doc__)
    parser.add_argument("output", type=Path, help="a folder")
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--long", action="store_true", help="the long cases too")
    parser.add_argument("--seeds", type=seeds, default=[], help="random programs, such as 0:300")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    def one(item: Case | int) -> bool:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)

            def write(case: Case) -> None:
                export(case, options.target, options.output, folder)

            try:
                if isinstance(item, Case):
                    write(item)
                else:
                    program = generate(item)
                    without_refused(program, interpreted(program, folder), write)
            except driver.CommandError as error:
                print(f"{getattr(item, 'name', item)}: {error}", file=sys.stderr)
                return False
        return True

    items: list[Case | int] = [
        case
        for case in [*CASES, *map(persistent, filter(is_example_program, CASES))]
        if options.target in case.targets and (options.long or not case.long)
        if re.search(options.only, case.name)
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        written = list(pool.map(one, items + options.seeds))
    print(f"{sum(written)} of {len(written)} written to {options.output}")
    return int(not all(written))


if __name__ == "__main__":
    sys.exit(main())
