"""Stored cases: a bundle, its arguments and the expected results in one `.npz` file.

    python bench/replay.py --device sim:gfx950 CASE.npz...

The file holds `case` (JSON), `bundle`, and the arrays that the JSON names. A tensor is a view of a
buffer of bytes, so that strides, alignment and sharing are kept.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

import hkc
from context import MismatchError
from hkc._tensors import ALIGNMENT, DTYPE_NAMES, empty_numpy, numpy_dtype

Array = np.ndarray[Any, Any]
Tolerance = float | Mapping[str, float | Array]
VERSION = 1
_TYPES = {dtype: name for name, dtype in DTYPE_NAMES.items()}


def _comparable(array: Array) -> Array:
    """In a type that NumPy can store, and that holds every value exactly."""
    return array if array.dtype.type.__module__ == "numpy" else array.astype(np.float32)


def differs(actual: Array, expected: Array, rtol: Any, atol: Any, signed: bool) -> Array:
    """NaN equals NaN, and an infinite `atol` allows anything.

    With `signed`, a zero that has no tolerance must have the right sign.
    """
    with np.errstate(all="ignore"):
        right = actual == expected
        if signed:
            right &= (np.signbit(actual) == np.signbit(expected)) | (np.asarray(atol) > 0)
        right |= ((actual != actual) & (expected != expected)) | np.isinf(atol)
        if np.any(rtol) or np.any(atol):
            got, wanted = actual.astype(np.float64), expected.astype(np.float64)
            allowed = atol + rtol * np.abs(wanted)
            right |= np.isfinite(wanted) & (allowed > 0) & (np.abs(got - wanted) <= allowed)
    return np.asarray(~right)


def compare(
    actual: Array, expected: Array, rtol: Any = 0, atol: Any = 0, signed: bool = False
) -> str | None:
    """Says how and where the two differ."""
    if actual.shape != expected.shape:
        return f"the shape is {actual.shape}, not {expected.shape}"
    actual, expected = _comparable(actual), _comparable(expected)
    right = ~differs(actual, expected, rtol, atol, signed)
    if right.all():
        return None
    wrong = np.argwhere(~right)
    first = tuple(wrong[0].tolist())
    box = ", ".join(f"{low}..{high}" for low, high in zip(wrong.min(0), wrong.max(0), strict=True))
    return (
        f"{len(wrong)} of {right.size} are wrong ({int((actual != actual).sum())} NaN), within "
        f"[{box}]; at {list(first)} it is {actual[first]}, not {expected[first]}"
    )


def _bounds(array: Array) -> tuple[int, int]:
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    low, high = (sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
    return array.ctypes.data + low, array.ctypes.data + high + array.itemsize


def _view(buffer: Array, tensor: Mapping[str, Any]) -> Array:
    dtype = numpy_dtype(tensor["type"])
    return np.ndarray(tensor["shape"], dtype, buffer.data, tensor["offset"], tensor["byte_strides"])


def save(
    path: str | os.PathLike[str],
    bundle: str | os.PathLike[str],
    arguments: Mapping[str, Any],
    expected: Mapping[str, Array],
    *,
    rtol: Tolerance = 0,
    atol: Tolerance = 0,
    kernel: str | None = None,
    signed: Sequence[str] = (),
) -> None:
    """Stores a case. `arguments` holds arrays as they are before the run, scalars and sizes."""
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    scalars = {
        name: _comparable(np.asarray(value)).item() if isinstance(value, np.generic) else value
        for name, value in arguments.items()
        if name not in arrays
    }
    # Views whose bytes interleave keep their distances. All go into one buffer, amid poison.
    offsets, end, region_end, shift = dict.fromkeys(arrays, 0), 0, 0, 0
    for (low, high), name in sorted((_bounds(a), name) for name, a in arrays.items() if a.size):
        if low >= region_end:
            shift = (end // ALIGNMENT + 2) * ALIGNMENT + low % ALIGNMENT - low
        region_end = max(region_end, high)
        offsets[name], end = arrays[name].ctypes.data + shift, region_end + shift
    memory = np.full(end + ALIGNMENT, 0xFF, np.uint8)
    tensors = {}
    for name, array in arrays.items():
        tensors[name] = {
            "type": _TYPES[array.dtype.name],
            "shape": array.shape,
            "byte_strides": array.strides if array.size else None,
            "offset": offsets[name],
        }
        _view(memory, tensors[name])[...] = array

    stored: dict[str, Any] = {"memory": memory}
    for name, array in expected.items():
        stored[f"expected.{name}"] = _comparable(np.asarray(array))
        for kind, tolerance in (("rtol", rtol), ("atol", atol)):
            chosen = tolerance.get(name, 0) if isinstance(tolerance, Mapping) else tolerance
            stored[f"{kind}.{name}"] = np.asarray(chosen, np.float64)
    case = {"version": VERSION, "kernel": kernel, "tensors": tensors, "scalars": scalars}
    stored["case"] = np.array(
        json.dumps({**case, "expected": list(expected), "signed": list(signed)})
    )
    stored["bundle"] = np.fromfile(bundle, np.uint8)
    with Path(path).open("wb") as file:
        np.savez_compressed(file, **stored)


def run(path: Path, device: str) -> str:
    """Raises MismatchError if a result is wrong, or any other byte has changed."""
    with np.load(path) as file:
        stored = dict(file)
    case = json.loads(stored["case"].item())
    if case["version"] != VERSION:
        raise ValueError(f"{path} has version {case['version']}, not {VERSION}")
    with tempfile.NamedTemporaryFile(suffix=".hkb") as bundle:
        bundle.write(stored["bundle"].tobytes())
        bundle.flush()
        module = hkc.load(bundle.name, device=device)
    before = stored["memory"]
    memory = empty_numpy("u8", before.shape)
    memory[...] = before
    values = {name: _view(memory, tensor) for name, tensor in case["tensors"].items()}
    kernel = module[case["kernel"]]
    result = kernel(**values, **case["scalars"])

    outputs = [parameter.name for parameter in kernel.parameters if parameter.role == "out"]
    results = {
        **values,
        **dict(zip(outputs, [result] if len(outputs) == 1 else result or (), strict=True)),
    }
    for name in case["expected"]:
        tolerances = stored[f"rtol.{name}"], stored[f"atol.{name}"], name in case.get("signed", [])
        if problem := compare(results[name], stored[f"expected.{name}"], *tolerances):
            raise MismatchError(f"{name}: {problem}")
    for parameter in kernel.parameters:
        if parameter.role != "in" and parameter.name in values:
            _view(before, case["tensors"][parameter.name])[...] = values[parameter.name]
    if not np.array_equal(memory, before):
        raise MismatchError("memory outside the written tensors has changed")
    return f"{len(case['expected'])} results agree"


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs stored cases.")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    failed = False
    for path in options.files:
        try:
            print(f"ok    {path}: {run(path, options.device)}")
        except (MismatchError, hkc.Error) as error:
            print(f"FAIL  {path}: {error}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
