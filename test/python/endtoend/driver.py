"""Runs and compiles cases with the `hkc` command."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import hkc as package
import numpy as np

from .case import ROOT, TYPE_NAMES, Array, Case, Data, is_float

BUILD = Path(os.environ.get("HKC_BUILD", ROOT / "build")).resolve()
TIME_LIMIT_SECONDS = 300


class CommandError(Exception):
    """`hkc` or `ptxas` failed. A negative status is a signal."""

    def __init__(self, status: int, output: str) -> None:
        super().__init__(f"exit status {status}\n{output}")
        self.status, self.output = status, output


def execute(*command: str | Path, folder: Path, settings: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"HKC_CACHE_DIR": str(folder / "cache")} | (settings or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise CommandError(-9, "error: the time limit passed") from None
    if done.returncode:
        raise CommandError(done.returncode, done.stderr)
    return done.stdout


def file_of(case: Case, folder: Path) -> Path:
    if isinstance(case.program, Path):
        return case.program
    (folder / "case.tile").write_text(case.program)
    return folder / "case.tile"


def hkc(verb: str, case: Case, folder: Path, *more: str, **settings: str) -> str:
    path = file_of(case, folder)
    options = [f"-D{name}={value}" for name, value in case.defines.items()]
    options += ["--kernel", case.kernel] if case.kernel else []
    options += ["--schedule", case.schedule] if case.schedule else []
    return execute(BUILD / "bin/hkc", verb, path, *options, *more, folder=folder, settings=settings)


def target_of(device: str) -> str:
    """The target whose `f8` a device has."""
    cuda = os.environ.get("HKC_CUDA_TARGET") or "sm_90a"
    return {"ref": "gfx950", "cuda": cuda}.get(device, device.removeprefix("sim:"))


def storable(x: Array) -> Array:
    """The same values, in a type that .npy has."""
    kind = TYPE_NAMES[x.dtype]
    if x.dtype.type.__module__ == "numpy":
        return x
    return x.astype(np.float32 if is_float(kind) else np.int8)


def run(case: Case, data: Data, device: str, folder: Path) -> dict[str, Array]:
    """Gives the outputs that `data` names."""
    if case.views and device != "ref":
        return run_in_place(case, data, device, folder)
    arguments = {name: f"{name}.npy" for name in data.expected}
    for name, value in data.inputs.items():
        if isinstance(value, np.ndarray):
            np.save(folder / f"{name}.npy", storable(value).copy(order="C"))
        arguments[name] = f"{name}.npy" if isinstance(value, np.ndarray) else str(value)
    words = [f"{name}={value}" for name, value in arguments.items()]
    # No example races, leaves an element unwritten or depends on an open tile size.
    words += ["--check"] * (device == "ref" and isinstance(case.program, Path))
    hkc("run", case, folder, "--device", device, *words)
    return {name: np.load(folder / f"{name}.npy") for name in data.expected}


def load(case: Case, device: str, folder: Path) -> Any:
    """The case's kernel, through the Python package, which takes arrays as they lie in memory."""
    if case.bundled:
        hkc("compile", case, folder, "--target", target_of(device), "-o", "case.hkb")
        return package.load(folder / "case.hkb", device=device)
    module = package.load(
        file_of(case, folder), device=device, defines=case.defines, schedule=case.schedule
    )
    return module[case.kernel] if case.kernel else module


def run_in_place(case: Case, data: Data, device: str, folder: Path) -> dict[str, Array]:
    """Runs on the inputs' own memory, and checks that only the outputs' elements changed."""
    views = {name: x for name, x in data.inputs.items() if isinstance(x, np.ndarray)}
    buffers = [x if x.base is None else x.base for x in views.values()]
    before = [buffer.tobytes() for buffer in buffers]
    old = {name: views[name].copy() for name in data.expected}
    try:
        load(case, device, folder)(**data.inputs)
    except package.Error as error:
        raise CommandError(1, str(error)) from None
    results = {name: storable(views[name].copy()) for name in data.expected}
    for name, x in old.items():
        views[name][...] = x
    if before != [buffer.tobytes() for buffer in buffers]:
        raise CommandError(1, "error: memory outside the outputs changed")
    return results


def mismatches(data: Data, got: dict[str, Array]) -> list[str]:
    found = {name: near.mismatch(got[name]) for name, near in data.outputs().items()}
    return [f"{name} {text}" for name, text in found.items() if text]


def compile_to_ptx(case: Case, target: str, folder: Path) -> None:
    """Compiles the fastest variant to PTX, and assembles that where NVIDIA's assembler exists."""
    hkc("compile", case, folder, "--target", target, "-o", "case.ptx", HKC_PTXAS="")
    if ptxas := shutil.which("ptxas"):
        execute(ptxas, f"-arch={target}", "-O1", "case.ptx", "-o", "case.cubin", folder=folder)
