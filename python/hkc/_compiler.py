"""Compiles `.tile` source on demand, by running `hkc jit`, which keeps the compile cache."""

import json
import os
import re
import subprocess
import tempfile
import threading
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._call import Call, to_number
from ._errors import ArgumentError, CompileError, Error
from ._native import RANK_PARAMETERS, Bundle, NativeKernel, Parameter, device, given_by_caller
from ._paths import find_compiler
from ._repeat import Constants
from ._tensors import HOST

_SIGNATURE_VERSION = 1
# The compiler makes the launch's checks first. Those errors name an entry or a scalar, not a line.
_REFUSAL = re.compile(r"hkc: error: ((?:\w+: |'\w+' is a ).*)")


def _run(arguments: Sequence[str]) -> str:
    done = subprocess.run(
        [find_compiler(), "jit", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode and (refusal := _REFUSAL.fullmatch(done.stderr.strip())):
        raise ArgumentError(refusal[1])
    if done.returncode:
        raise CompileError(done.stderr.strip() or f"hkc ended with status {done.returncode}")
    if "warning:" in done.stderr:
        warnings.warn(done.stderr.strip(), RuntimeWarning, stacklevel=1)
    return done.stdout


def read_signatures(path: Path) -> dict[str, Any]:
    signatures: dict[str, Any] = json.loads(_run([os.fspath(path), "--signature"]))
    if signatures["version"] != _SIGNATURE_VERSION:
        raise Error(f"{find_compiler()} is from another release than this Python package")
    return signatures


def _describe_arguments(call: Call) -> list[str]:
    words = [f"{name}={to_number(value)}" for name, value in call.sizes.items()]
    for index, (parameter, value) in enumerate(zip(call.parameters, call.values, strict=True)):
        if index in call.tensors:
            tensor = call.tensors[index]
            shape, strides = (",".join(map(str, part)) for part in (tensor.shape, tensor.strides))
            words.append(f"{parameter.name}={shape}:{strides}:{tensor.address % 256}")
        elif value is not None:
            words.append(f"{parameter.name}={to_number(value)}")
    return words


class SourceProvider:
    def __init__(
        self,
        path: Path,
        snapshot: str,
        signature: Mapping[str, Any],
        host_device: str,
        defines: Mapping[str, int],
        schedule: str | None,
    ) -> None:
        self.name: str = signature["name"]
        self.parameters: Sequence[Parameter] = given_by_caller(
            [
                Parameter(p["name"], p["role"], p["type"], p["rank"], p["has_default"])
                for p in signature["parameters"]
            ]
        )
        self.sizes: Sequence[str] = signature["sizes"]
        self.constants: Sequence[str] = [generic["name"] for generic in signature["generics"]]
        self._path, self._host_device, self._schedule = path, host_device, schedule
        # The file and its imports as they were loaded. Every variant is compiled from these.
        self._snapshot = snapshot
        self._compiling = threading.Lock()
        self._latest: tuple[list[str], Bundle] | None = None
        names = {*self.sizes, *self.constants}
        self._defines = {name: value for name, value in defines.items() if name in names}

    def get(self, call: Call, constants: Constants) -> NativeKernel:
        on = device(self._host_device if call.place == HOST else call.place)
        command = [os.fspath(self._path), "--kernel", self.name, "--target", on.target]
        for name, value in {**self._defines, **dict(constants)}.items():
            command += ["-D", f"{name}={value}"]
        if self._schedule:
            command += ["--schedule", self._schedule]
        command += _describe_arguments(call)
        key = [word for word in command if not word.startswith(f"{RANK_PARAMETERS[0]}=")]
        with self._compiling, tempfile.TemporaryDirectory(prefix="hkc-") as folder:
            # The next rank must not wait for the compiler while this one's kernel waits for it.
            if not self._latest or self._latest[0] != key:
                output, snapshot = Path(folder, "kernel.hkb"), Path(folder, "snapshot.json")
                snapshot.write_text(self._snapshot)
                _run([*command, "--snapshot", os.fspath(snapshot), "-o", os.fspath(output)])
                self._latest = key, Bundle.load(output.read_bytes(), self.name)
            return self._latest[1].kernel(on, self.name)
