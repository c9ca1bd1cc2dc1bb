#!/usr/bin/env python3
"""Counts what ptxas spills in the examples' kernels, for the NVIDIA targets without WGMMA.

A hot loop is an innermost loop that holds matrix instructions, or in a kernel without any, any
innermost loop. It needs a build, `ptxas` on PATH and Triton's `nvdisasm`, and no GPU.
"""

import argparse
import importlib.util
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from published import BUILD, ROOT

TARGETS = ["sm_80", "sm_86", "sm_89", "sm_120a"]
# Compile-time integers that have no default, as a large model would set them.
SIZES = {"D": 128, "DV": 128, "G": 8, "P": 64, "N": 4096, "E": 256, "TOP": 8, "BLOCK": 64}
SIZES |= {"BN": 64, "BK": 64}
INSTRUCTION = re.compile(r"\s+/\*\w+\*/\s+(@\S+ )?([\w.]+)(.*)")


@dataclass
class Block:
    opcodes: list[str] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)


@dataclass
class Spills:
    kernel: str
    in_all: int
    """Loads and stores of local memory."""
    in_hot_loops: int


def blocks_of(sass: str) -> dict[str, Block]:
    blocks = {"entry": (current := Block())}
    for number, line in enumerate(sass.splitlines()):
        follows, falls = line.removesuffix(":") if line.startswith(".L") else "", True
        if match := INSTRUCTION.match(line):
            guard, opcode, operands = match.groups()
            current.opcodes.append(opcode := opcode.split(".")[0])
            # For Ampere, a far branch is a call that never returns.
            if opcode in ("BRA", "BRX", "EXIT", "RET") or (opcode == "CALL" and ".L_x" in operands):
                current.successors += re.findall(r"\.L_x_\d+", operands)
                follows, falls = str(number), bool(guard) or ", `" in operands
        if follows:
            current.successors += [follows] * falls
            current = blocks[follows] = Block()
    return blocks


def loops_of(blocks: dict[str, Block]) -> list[set[str]]:
    """A block heads a loop if it branches to itself through blocks that only it leads to."""

    def reached(start: list[str], without: str) -> set[str]:
        seen: set[str] = set()
        while start:
            if (name := start.pop()) not in seen and name != without:
                seen.add(name)
                start += blocks[name].successors
        return seen

    live, loops = reached(["entry"], ""), []
    for head in (name for name in live if name.startswith(".L")):
        inside, body = live - reached(["entry"], head), {head}
        while more := {name for name in inside - body if body & set(blocks[name].successors)}:
            body |= more
        if any(head in blocks[name].successors for name in body):
            loops.append(body)
    return loops


def count(kernel: str, sass: str) -> Spills:
    blocks = blocks_of(sass)

    def matching(names: set[str], pattern: str) -> int:
        return sum(bool(re.fullmatch(pattern, op)) for n in names for op in blocks[n].opcodes)

    loops = loops_of(blocks)
    loops = [loop for loop in loops if matching(loop, r"\w+MMA")] or loops
    hot = [loop for loop in loops if not any(other < loop for other in loops)]
    return Spills(kernel, matching(set(blocks), "LDL|STL"), matching(set().union(*hot), "LDL|STL"))


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def entries(example: Path) -> Iterator[list[str]]:
    """The options that compile each program, or each kernel of a file without programs."""
    text = example.read_text()
    kind = "program" if re.search("^program", text, re.MULTILINE) else "kernel"
    for name, integers in re.findall(rf"^{kind} (\w+)(?:<(.*?)>)?\(", text, re.MULTILINE):
        unset = [each for each in integers.split(", ") if each in SIZES]
        yield ["--kernel", name, *(f"-D{each}={SIZES[each]}" for each in unset)]


def spills(example: Path, target: str) -> Iterator[Spills]:
    triton = importlib.util.find_spec("triton")
    if not triton or not triton.origin:
        sys.exit("nvdisasm comes with Triton, which is not installed")
    nvdisasm = Path(triton.origin).parent / "backends/nvidia/bin/nvdisasm"
    with tempfile.TemporaryDirectory() as folder:
        ptx, cubin = Path(folder, "out.ptx"), Path(folder, "out.cubin")
        for options in entries(example):
            run(BUILD / "bin/hkc", "compile", example, "--target", target, "-o", ptx, *options)
            run("ptxas", f"-arch={target}", ptx, "-o", cubin)
            parts = re.split(r"^\.text\.(\w+):$", run(nvdisasm, "-c", cubin), flags=re.MULTILINE)
            yield from map(count, parts[1::2], parts[2::2])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", type=Path, help="default: examples/*.tile")
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all")
    options = parser.parse_args()
    examples = options.examples or sorted((ROOT / "examples").glob("*.tile"))
    failed = False
    for target in options.target or TARGETS:
        found = [each for example in examples for each in spills(example, target)]
        spilling = [each for each in found if each.in_all]
        hot = sum(bool(each.in_hot_loops) for each in found)
        print(f"{target}: of {len(found)} kernels, {len(spilling)} spill, {hot} in a hot loop")
        for each in spilling:
            print(f"  {each.kernel}: {each.in_all} accesses, {each.in_hot_loops} in hot loops")
        sys.stdout.flush()
        failed |= hot > 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
