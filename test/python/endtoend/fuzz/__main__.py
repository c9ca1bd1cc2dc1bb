"""Checks random programs on devices against the interpreter."""

import argparse
import os
import shlex
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from .. import driver
from .check import Failure, check, shrink
from .program import Program
from .statements import generate, seeds


def save(program: Program, device: str, failure: Failure, folder: Path) -> None:
    """Writes the program, its inputs, and a script that runs it again on contiguous copies."""
    folder.mkdir(parents=True, exist_ok=True)
    case = program.case()
    data = case.data("")
    (folder / "case.tile").write_text(program.source())
    notes = [f"{t.name} is {t.layout}" for t in program.tensors if t.layout != "plain"]
    notes += ["it runs from a bundle"] * (program.bundled and case.views)
    (folder / "failure.txt").write_text("\n".join([failure.details, *notes, ""]))
    arguments = [f"-D{name}={size}" for name, size in case.defines.items()]
    if device.startswith("sm_"):
        arguments = ["compile", "case.tile", "--target", device, "-o", "case.ptx", *arguments]
    else:
        arguments = ["run", "case.tile", "--device", device, "--check", *arguments]
        for name, value in data.inputs.items():
            if isinstance(value, np.ndarray):
                np.save(folder / f"{name}.npy", driver.storable(value).copy(order="C"))
            arguments.append(
                f"{name}={name}.npy" if isinstance(value, np.ndarray) else f"{name}={value}"
            )
    command = shlex.join([str(driver.BUILD / "bin/hkc"), *arguments])
    (folder / "run.sh").write_text(f'cd "$(dirname "$0")" && {command} "$@"\n')


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("seeds", type=seeds, help="such as 0:2000, or 7,19")
    parser.add_argument(
        "--devices",
        default="sim:gfx942,sim:gfx950",
        help="taken in turn, by seed; sm_NN compiles without running (default: %(default)s)",
    )
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--print", action="store_true", help="only print the programs")
    parser.add_argument("--output", type=Path, default=driver.BUILD / "fuzz", help="for failures")
    options = parser.parse_args()
    os.environ["HKC_CACHE_BYTES"] = "0"
    devices = options.devices.split(",")
    if options.print:
        print("\n".join(generate(seed).source() for seed in options.seeds))
        return 0

    def one(seed: int) -> str:
        program, device = generate(seed), devices[seed % len(devices)]
        directives = len(program.directives)
        if not (failure := check(program, device)):
            whole = len(program.directives) == directives
            return "passed" if whole else "passed, without a directive that was refused"
        kind = failure.kind
        if "KiB of LDS" in kind:
            return "refused, as it needs more LDS than the chip has"

        def fails(candidate: Program) -> bool:
            again = check(candidate, device)
            return again is not None and again.kind == kind

        if not options.no_shrink:
            program = shrink(program, fails)
            failure = check(program, device) or failure
        save(program, device, failure, options.output / str(seed))
        print(f"seed {seed} on {device}: {kind}", flush=True)
        return kind

    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = Counter(pool.map(one, options.seeds))
    for outcome, count in outcomes.most_common():
        print(f"{count:6} {outcome}")
    return int(any(not outcome.startswith(("passed", "refused")) for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
