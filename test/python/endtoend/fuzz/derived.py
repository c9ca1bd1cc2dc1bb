"""Checks a random formula's derived loops against NumPy, and its gradient against differences."""

import argparse
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from .. import driver
from .formulas import INPUTS, Formula, Inputs, generate
from .statements import seeds

STEP = 1e-6


def hkc(folder: Path, *words: str) -> str:
    return driver.execute(driver.BUILD / "bin/hkc", *words, folder=folder)


def run(source: str, entry: str, known: Inputs, device: str, folder: Path, *options: str) -> Inputs:
    """Gives every output. On the interpreter, it runs the source that `--emit tile` prints."""
    (folder / "case.tile").write_text(source)
    words = ["case.tile", "--kernel", entry, *options]
    if device == "ref":
        (folder / "case.tile").write_text(hkc(folder, "compile", *words, "--emit", "tile"))
        words = words[:3]
    head = re.search(rf"(kernel|program) {entry}\(([^{{]*)", source)
    assert head
    parameters = re.findall(r"(out )?(\w+): ", head[2])
    for is_output, name in parameters:
        if not is_output:
            np.save(folder / f"{name}.npy", known[name])
    hkc(folder, "run", *words, "--device", device, *(f"{n}={n}.npy" for _, n in parameters))
    return {name: np.load(folder / f"{name}.npy") for is_output, name in parameters if is_output}


def differences(
    formula: Formula, inputs: Inputs, gradients: Inputs, rng: np.random.Generator
) -> str:
    """`gradients` has those of the outputs and of the inputs."""

    def loss(name: str, change: np.ndarray) -> float:
        outputs = formula.evaluate(inputs | {name: inputs[name] + change})
        return sum(float((value * gradients[f"d_{own}"]).sum()) for own, value in outputs.items())

    for name in INPUTS:
        misses = []
        # A step may cross a kink, but hardly four times over.
        for step in (STEP, STEP / 8, STEP / 64, STEP / 512):
            way = rng.standard_normal(inputs[name].shape)
            want = (loss(name, step * way) - loss(name, -step * way)) / (2 * step)
            terms = gradients[f"d_{name}"] * way
            if abs(terms.sum() - want) <= 1e-5 * (np.abs(terms).sum() + 1):
                break
            misses.append(f"{terms.sum()}, not {want}")
        else:
            return f"along a direction, the gradient of {name} is {misses[0]}"
    return ""


def check(seed: int, device: str) -> str:
    """Says what is wrong, if anything is."""
    formula, rng = generate(seed), np.random.default_rng(seed)
    inputs = {
        name: rng.standard_normal([formula.sizes[axis] for axis in axes])
        for name, axes in INPUTS.items()
    }
    want = formula.evaluate(inputs)
    fixed = [f"-DK={formula.sizes['k']}"] * (seed % 3 == 0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            results = [run(formula.source(), "f", inputs, device, folder, *fixed)]
            (folder / "case.tile").write_text(formula.source())
            gradient = hkc(folder, "compile", "case.tile", "--emit", "gradient", *fixed)
            if "program f_forward" in gradient:
                results.append(run(gradient, "f_forward", inputs, device, folder))
            known = {f"d_{own}": rng.standard_normal(value.shape) for own, value in want.items()}
            known |= run(gradient, "f_backward", inputs | results[-1] | known, device, folder)
        except driver.CommandError as error:
            return str(error)
    for got in results:
        for own, value in want.items():
            if not np.allclose(got[own], value, rtol=1e-9, atol=1e-9):
                return f"{own} is off by {np.abs(got[own] - value).max()}"
    return differences(formula, inputs, known, rng)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz-formulas", description=__doc__)
    parser.add_argument("seeds", type=seeds, help="such as 0:2000, or 7,19")
    parser.add_argument("--devices", default="sim:gfx942,sim:gfx950", help="taken in turn, by seed")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--print", action="store_true", help="only print the formulas")
    options = parser.parse_args()
    os.environ["HKC_CACHE_BYTES"] = "0"
    devices = options.devices.split(",")

    def passes(seed: int) -> bool:
        if options.print:
            print(f"// {generate(seed).sizes}\n{generate(seed).source()}")
            return True
        if fault := check(seed, devices[seed % len(devices)]):
            print(f"seed {seed}: {fault[:1000]}", flush=True)
        return not fault

    with ThreadPoolExecutor(options.jobs) as pool:
        passed = sum(pool.map(passes, options.seeds))
    print(f"{passed} of {len(options.seeds)} passed", file=sys.stderr)
    return int(passed != len(options.seeds))


if __name__ == "__main__":
    sys.exit(main())
