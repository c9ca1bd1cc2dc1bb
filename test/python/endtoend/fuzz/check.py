"""Compares a generated program on a device with the interpreter, and shrinks one that fails."""

import copy
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from .. import driver
from ..case import Case, Data, Near
from .program import Program, walk

T = TypeVar("T")


@dataclass
class Failure:
    kind: str
    """What must stay the same while the program shrinks."""
    details: str


def failure_of(error: driver.CommandError, stage: str) -> Failure:
    lines = [line for line in error.output.splitlines() if re.search("error|Assertion", line)]
    summary = re.sub(r"'[^']*'|0x\w+|\d+", "_", (lines or [""])[0].split("error: ")[-1])
    return Failure(f"{stage}: status {error.status}: {summary[:60]}", error.output)


def interpreted(program: Program, folder: Path) -> Case:
    """The program as a case that expects what the interpreter gives."""
    bounded = replace(program, directives=[], bounds=True).case()
    results = driver.run(bounded, bounded.data(""), "ref", folder)
    case = replace(program, directives=[]).case()
    data = case.data("")
    expected = {
        t.name: Near(
            results[t.name].astype(data.outputs()[t.name].value.dtype),
            atol=results.get(f"{t.name}_e", 0),
            signed=t.inexact,
        )
        for t in program.tensors
        if t.role
    }
    return replace(case, make=lambda _: Data(data.inputs, expected))


def without_refused(program: Program, case: Case, action: Callable[[Case], T]) -> T:
    """Acts on the program's case, taking out each optional directive that an error blames."""
    while True:
        try:
            return action(replace(case, program=program.source()))
        except driver.CommandError as error:
            kept = [line for line in program.directives if f"  {line}\n" not in error.output]
            if kept == program.directives and re.search(
                r"'(stages|overlap) = \w+' fits", error.output
            ):
                kept = [line for line in kept if not line.startswith("loop")]
            if error.status != 1 or kept == program.directives:
                raise
            program.directives = kept


def check(program: Program, device: str) -> Failure | None:
    """A device such as "sm_90a" only compiles. Refused directives are taken out of `program`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def compare(case: Case) -> Failure | None:
            if device.startswith("sm_"):
                driver.compile_to_ptx(case, device, folder)
                return None
            data = case.data("")
            wrong = driver.mismatches(data, driver.run(case, data, device, folder))
            return Failure("mismatch", "\n".join(wrong)) if wrong else None

        try:
            case = interpreted(program, folder)
        except driver.CommandError as error:
            return failure_of(error, "ref")
        try:
            return without_refused(program, case, compare)
        except driver.CommandError as error:
            # An axis is gone if only dead code has it.
            if (gone := re.search(r"'(\w+)' is not an axis", error.output)) and program.tiles.pop(
                gone[1], 0
            ):
                return check(program, device)
            advice = re.search(r"'(\w+) = (\d+)' fits", error.output)
            if error.status != 1 or not advice or int(advice[2]) >= program.tiles.get(advice[1], 0):
                return failure_of(error, "device")
    # The tile was too large for the chip, so the size that the error offers must work.
    program.tiles[advice[1]] = int(advice[2])
    return check(program, device)


Edit = Callable[[Program], object]


def edit_line(index: int, text: str | None) -> Edit:
    """Replaces a line's text; or with None removes the line, and with "" keeps only its body."""

    def edit(program: Program) -> None:
        block, line = list(walk(program.body))[index]
        if text:
            line.text, line.simpler = text, line.simpler[: line.simpler.index(text)]
        else:
            at = block.index(line)
            block[at : at + 1] = [] if text is None else line.body or []

    return edit


def edits(program: Program) -> Iterator[tuple[str, Edit]]:
    """Ways to make the program smaller, likely large gains first, each with a name."""
    for directive in program.directives:
        yield directive, lambda p, d=directive: p.directives.remove(d)
    if program.staged:
        yield "staged", lambda p: setattr(p, "staged", "")
    if program.bundled:
        yield "bundled", lambda p: setattr(p, "bundled", False)
    lines = [line for _, line in walk(program.body)]
    effects = [(i, line) for i, line in enumerate(lines) if i and not line.defines]
    for index, line in sorted(effects, key=lambda pair: pair[1].body is None):
        yield line.text, edit_line(index, None)
    for index, line in reversed(list(enumerate(lines))):
        for text in line.simpler:
            yield text, edit_line(index, text)
        if line.body is not None and line.text.startswith("if"):
            yield f"body of {line.text}", edit_line(index, "")
    for i, tensor in enumerate(program.tensors):
        if tensor.layout != "plain":
            yield tensor.name, lambda p, i=i: setattr(p.tensors[i], "layout", "plain")
    for name, size in program.sizes.items():
        for smaller in (1, size // 2, size // 16 * 16):
            if 0 < smaller < size:
                yield f"{name}={smaller}", lambda p, s={name: smaller}: p.sizes.update(s)


def shrink(program: Program, fails: Callable[[Program], bool]) -> Program:
    """Tries each edit once, and keeps those after which the program still fails."""
    tried: set[str] = set()
    while found := next((pair for pair in edits(program) if pair[0] not in tried), None):
        tried.add(found[0])
        candidate = copy.deepcopy(program)
        found[1](candidate)
        candidate.prune()
        if any(tensor.role for tensor in candidate.tensors) and fails(candidate):
            program = candidate
    return program
