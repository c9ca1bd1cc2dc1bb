"""Every opcode that LLVM knows for these chips is executed, or is listed in the docs as missing."""

import fnmatch
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from simulated import CHIPS, CLANG, RDNA, ROOT, Fault, Module, assemble, kernel_in_assembly


def cdna_encodings():
    """Every opcode of every encoding, with several plausible sets of operands."""
    nop, a, b, c = 0xBF800000, 256 + 8, (256 + 16) << 9, (256 + 32) << 18
    for op in range(1024):
        if op < 0x60:
            yield [0x80000000 | op << 23 | 0x080C08]
        if op < 29:
            yield [0xB0000000 | op << 23 | 0x080001, nop]
        if op < 62:
            yield [op << 25 | 4 << 17 | 12 << 9 | a, 0x1234]
        if op < 128:
            yield from ([0xBF000000 | op << 16 | 0x0C08], [0xBF800000 | op << 16])
            for first, second in [
                (0x4000, a | b | c | 3 << 27),
                (0, a | b | c),
                (0x4000, a | b | 3 << 27),
                (0x4000, a | 3 << 27),
            ]:
                yield [0xD3800040 | op << 16 | first, second]
            for space in range(3):
                for second in [0x2010, 0x40000010, 0x10]:
                    yield [0xDC000000 | op << 18 | space << 14, second | 0x7F0000 * (space == 2)]
            yield from ([0xE0001000 | op << 18, 0x04022010], [0xE0000000 | op << 18, 0])
            yield [0xE8081000 | op % 16 << 15, 0x04022010]
        if op < 256:
            yield from ([0xBE800000 | op << 8 | rest] for rest in [0x080008, 0x080000, 8])
            yield from (
                [0xC0020402 | op << 18, 16],
                [0xC0000000 | op << 18, 0],
                [0xC0000200 | op << 18, 0],
            )
            yield from ([0x7E000000 | op << 9 | rest] for rest in [4 << 17 | a, 0])
            yield [0x7C000000 | op << 17 | 12 << 9 | a]
            for second in [
                0x40302010,
                0x40002010,
                0x302010,
                0x2010,
                0x40000010,
                0x40000000,
                0x2000,
                0x10,
                0,
            ]:
                yield [0xD8000000 | op << 17, second]
        if 0x1C0 <= op < 0x380:
            for second in [a | b | c, a | b, a, a | 12 << 9, 8 | 128 << 9]:
                yield [0xD0000008 | op << 16, second]


def rdna_encodings():
    nop, a, b, c = 0xBF800000, 256 + 8, (256 + 16) << 9, (256 + 32) << 18
    yield from ([0xBF94FFFF], [0xD65D0008, a | b | 14 << 18])  # These take few operands.
    for op in range(1024):
        if op < 0x60:
            yield [0x80000000 | op << 23 | 0x080C08, nop]
        if op < 29:
            yield [0xB0000000 | op << 23 | 0x7C0000, nop]
        if op < 62:
            yield [op << 25 | 4 << 17 | 12 << 9 | a, 0x1234]
        if op < 16:
            yield [0xC8000000 | op << 22 | 8 << 17 | 13 << 9 | a, 4 << 24 | 257, nop]
        if op < 32:
            yield [0xC8000000 | 8 << 22 | op << 17 | a, 4 << 24 | 13 << 9 | 257, nop]
        if op < 128:
            yield from ([0xBF000000 | op << 16 | 0x0C08], [0xBF800000 | op << 16])
            for first, second in [(0x4000, a | b | c | 3 << 27), (0x4000, a | b | 3 << 27)]:
                yield [0xCC000040 | op << 16 | first, second]
            for space in range(3):
                for second in [0x2010, 0x40000010, 0x10]:
                    yield [0xDC000000 | op << 18 | space << 16, second | 0x7C0000]
                yield [0xDC004000 | op << 18 | space << 16, 0x407C2010]
                for second in [0x40, 32 << 23, 32 << 23 | 1 << 20 | 0x40, 0]:
                    yield [0xEC00007C | space << 24 | op << 14, second, 0]
        if op < 256:
            yield from ([0xBE800000 | op << 8 | rest] for rest in [0xC1, 0x080008, 0x080000, 8])
            yield from ([0xF4000202 | op << shift, 0xF8000010] for shift in (13, 18))
            yield from ([0xF4000000 | op << shift, 0] for shift in (13, 18))
            yield from ([0x7E000000 | op << 9 | rest] for rest in [4 << 17 | a, 0])
            yield [0x7C000000 | op << 17 | 12 << 9 | a]
            for second in [
                0x40302010,
                0x40002010,
                0x302010,
                0x2010,
                0x40000010,
                1 << 30,
                0x2000,
                16,
            ]:
                yield [0xD8000000 | op << 18, second]
            yield from ([0xE0000000 | op << 18, second] for second in (0x04422010, 0))
            yield [0xC4000004 | op << 14, 0x40801020, 16]
        if op >= 0x200:
            for second in [
                a | b | c,
                a | b,
                a,
                a | 12 << 9,
                8 | 128 << 9,
                a | 12 << 9 | 14 << 18,
                8,
            ]:
                yield [0xD4000008 | op << 16, second]


def disassemble(chip):
    """One instruction for each mnemonic."""
    encodings = rdna_encodings if chip in RDNA else cdna_encodings
    lines = (",".join(map(str, struct.pack(f"<{len(w)}I", *w))) for w in encodings())
    command = [
        Path(CLANG).resolve().parent / "llvm-mc",
        "-triple=amdgcn",
        f"-mcpu={chip}",
        "--disassemble",
    ]
    text = "".join(f"[{line}]\n" for line in lines)
    output = subprocess.run(command, input=text, text=True, capture_output=True, check=False).stdout
    found = {}
    for line in map(str.strip, output.splitlines()):
        if line[:1].isalpha() and "invalid" not in line.lower():
            for half in line.split(" :: "):
                found.setdefault(re.sub("_e32$|_e64$", "", half.split()[0]), line)
    return found


@pytest.mark.parametrize("chip", [*CHIPS, *RDNA])
def test_missing_opcodes_are_documented(chip):
    page = (ROOT / "docs/simulator.md").read_text()
    listed = re.findall(r"`([\w*]+)`", page.split("## Missing opcodes")[1].split("\n## ")[0])
    found = disassemble(chip)
    assert len(found) > 1000
    kernels = (kernel_in_assembly(line, f"k_{name}", chip=chip) for name, line in found.items())
    module = Module(assemble("".join(kernels), chip), chip)
    missing = set()
    for name in found:
        try:
            module.launch(f"k_{name}", 1, 64, np.zeros(1), packed=True)
        except Fault as fault:
            if "does not implement this instruction" in str(fault):
                missing.add(name)
    assert missing == {name for name in found if any(fnmatch.fnmatch(name, p) for p in listed)}
