"""The runtime's C API, through ctypes, so that one package serves every version of Python."""

import contextlib
import ctypes
import functools
import itertools
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

from . import _errors
from ._paths import ADVICE, find_native

# ---- hkc/runtime.h ----

MAX_RANK = 12
ABSENT, TENSOR, INT, UINT, FLOAT = range(5)
ROLES = ("in", "out", "inout", "scalar", "size", "temp", "log")
TYPES = (
    *("bool", "i4", "u4", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"),
    *("f16", "bf16", "f32", "f64", "f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"),
    *("f4e2m1", "e8m0"),
)
RANK_PARAMETERS = ("hkc_rank", "hkc_ranks")
TYPE_CODES = {name: code for code, name in enumerate(TYPES)}
_EXCEPTIONS = {
    1: _errors.ArgumentError,
    2: _errors.ArgumentError,
    3: _errors.ArgumentError,
    4: _errors.BundleError,
    5: _errors.BundleError,
    6: _errors.DeviceError,
    7: _errors.DeviceError,
    8: _errors.KernelAssertionError,
    9: _errors.RankError,
}
# After these, nothing has run, and another compiled kernel may take the arguments.
REFUSALS = (1, 2, 3)

# An HkcArgument is a `bytes` record. TENSOR_RECORDS[rank] packs the kind, the address, the type,
# the rank, the shape and the strides.
TENSOR_RECORDS = [
    struct.Struct("qQii" + f"{rank}q{8 * (MAX_RANK - rank)}x" * 2) for rank in range(MAX_RANK + 1)
]
RECORD_BYTES = TENSOR_RECORDS[0].size
INT_RECORD, UINT_RECORD, FLOAT_RECORD = (struct.Struct(f"q{c}{RECORD_BYTES - 16}x") for c in "qQd")
ABSENT_RECORD = bytes(RECORD_BYTES)


class _HkcParameter(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("declaration", c_char_p),
        ("role", c_int32),
        ("type", c_int32),
        ("rank", c_int32),
        ("has_default", c_int32),
    )


class _HkcTarget(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("driver", c_char_p),
        ("is_simulated", c_int32),
        ("is_default", c_int32),
    )


_CALL = (c_void_p, c_char_p, c_size_t)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {  # The result, then the parameters.
    "hkcLastError": (c_char_p,),
    "hkcTypeBits": (c_int32, c_int32),
    "hkcClassify": (c_uint64, c_char_p, c_size_t),
    "hkcTarget": (ctypes.POINTER(_HkcTarget), c_size_t),
    "hkcDeviceGet": (c_int32, c_char_p, c_void_p),
    "hkcDeviceName": (c_char_p, c_void_p),
    "hkcDeviceTarget": (c_char_p, c_void_p),
    "hkcDeviceModel": (c_char_p, c_void_p),
    "hkcBundleLoad": (c_int32, c_char_p, c_size_t, c_void_p),
    "hkcBundleTarget": (c_char_p, c_void_p, c_size_t),
    "hkcBundleEntry": (c_char_p, c_void_p, c_size_t),
    "hkcKernelGet": (c_int32, c_void_p, c_void_p, c_char_p, c_void_p),
    "hkcKernelName": (c_char_p, c_void_p),
    "hkcKernelParameter": (ctypes.POINTER(_HkcParameter), c_void_p, c_size_t),
    "hkcInfer": (c_int32, *_CALL),
    "hkcLaunch": (c_int32, *_CALL, c_void_p),
    "hkcUsesWorkspace": (c_int32, c_void_p),
    "hkcWorkspaceBytes": (c_int32, *_CALL, c_void_p),
    "hkcLaunchInWorkspace": (c_int32, *_CALL, c_void_p, c_void_p, c_size_t),
    "hkcRunOnHostMemory": (c_int32, *_CALL),
    "hkcWorldCreate": (c_int32, c_void_p, c_int32, c_int32, *[c_void_p] * 4),
    "hkcWorldCreateLocal": (c_int32, c_void_p, c_int32, c_void_p, c_void_p),
    "hkcWorldCreateOnHost": (c_int32, c_void_p, c_void_p, c_void_p),
    "hkcWorldSetAllToAll": (None, c_void_p, c_void_p),
    "hkcWorldEngine": (c_char_p, c_void_p),
    "hkcWorldDestroy": (None, c_void_p),
    "hkcWorldRank": (c_int32, c_void_p),
    "hkcWorldRanks": (c_int32, c_void_p),
    "hkcWorldSharesMemory": (c_int32, c_void_p),
    "hkcWorldStream": (c_void_p, c_void_p),
    "hkcWorldAllocate": (c_int32, c_void_p, c_size_t, c_void_p),
    "hkcWorldFree": (c_int32, c_void_p, c_void_p),
    "hkcWorldTranslate": (c_int32, c_void_p, c_void_p, c_int32, c_void_p),
    "hkcWorldLaunch": (c_int32, c_void_p, *_CALL, c_void_p),
    "hkcWorldSynchronize": (c_int32, c_void_p, c_void_p),
    "hkcWorldRunOnHostMemory": (c_int32, c_void_p, *_CALL),
}


def open_library(part: str, prototypes: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    file = f"libhkc-{part}.so"
    try:
        loaded = ctypes.CDLL(find_native(f"lib/{file}") or file)
    except OSError as error:
        raise _errors.Error(f"cannot load hkc's {part} ({error}); {ADVICE}") from None
    for name, (result, *parameters) in prototypes.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded


@functools.cache
def library() -> ctypes.CDLL:
    return open_library("runtime", _PROTOTYPES)


def check(status: int, prefix: str = "") -> None:
    if status:
        message = library().hkcLastError().decode(errors="replace")
        raise _EXCEPTIONS.get(status, _errors.Error)(prefix + message)


def each(function: Callable[..., Any], *handle: object) -> Iterator[Any]:
    return itertools.takewhile(bool, (function(*handle, i) for i in itertools.count()))


def _create(function: Callable[..., int], *arguments: object, prefix: str = "") -> int:
    handle = c_void_p()
    check(function(*arguments, byref(handle)), prefix)
    return handle.value or 0


# ---- Handles ----


@dataclass(frozen=True)
class Device:
    name: str
    target: str
    model: str
    handle: int


def simulator(targets: Sequence[str] = ()) -> str:
    """The default simulated device, unless only another runs one of these targets."""
    simulated = [one[0] for one in each(library().hkcTarget) if one[0].is_simulated]
    best = max(simulated, key=lambda target: (target.name.decode() in targets, target.is_default))
    return f"sim:{best.name.decode()}"


@functools.cache
def device(name: str = "auto") -> Device:
    """Opens "auto", "hip", "hip:N", "cuda", "cuda:N" or "sim:TARGET"."""
    api = library()
    handle = _create(api.hkcDeviceGet, name.encode())
    full_name, target, model = (
        get(handle).decode(errors="replace")
        for get in (api.hkcDeviceName, api.hkcDeviceTarget, api.hkcDeviceModel)
    )
    if full_name.startswith("sim:"):
        # The dynamic linker knows the library that the runtime has loaded by its soname.
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL("libhkc-sim.so", mode=os.RTLD_NOLOAD).hkcSimStopOnInterrupt()
    return Device(full_name, target, model, handle)


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str
    type: str
    rank: int = 0
    has_default: bool = False
    declaration: str = ""

    @property
    def is_tensor(self) -> bool:
        return self.role in ("in", "out", "inout")


def given_by_caller(parameters: Sequence[Parameter]) -> list[Parameter]:
    """Up to the last that a call gives. Flags among them keep their places."""
    given = [
        i
        for i, p in enumerate(parameters)
        if p.is_tensor or (p.role == "scalar" and p.name not in RANK_PARAMETERS)
    ]
    return list(parameters[: max(given, default=-1) + 1])


class NativeKernel:
    """One entry of a bundle, on one device; or on none, to be inspected."""

    def __init__(self, bundle: int, on: Device | None, name: str | None) -> None:
        api = library()
        self.handle = c_void_p(
            _create(api.hkcKernelGet, bundle, on and on.handle, name and name.encode())
        )
        self.name: str = api.hkcKernelName(self.handle).decode()
        self.parameters = [
            Parameter(
                p.name.decode(),
                ROLES[p.role],
                TYPES[p.type],
                p.rank,
                bool(p.has_default),
                p.declaration.decode(),
            )
            for p in (pointer.contents for pointer in each(api.hkcKernelParameter, self.handle))
        ]
        self.indices = {parameter.name: i for i, parameter in enumerate(self.parameters)}
        self.needs_workspace = bool(api.hkcUsesWorkspace(self.handle))


class Bundle:
    """Never released: a captured graph may launch its code long after the last reference is gone.

    Equal bytes give the same bundle, so loading again and again does not use more memory.
    """

    _loaded: dict[bytes, "Bundle"] = {}  # noqa: RUF012

    def __init__(self, data: bytes, origin: str) -> None:
        api = library()
        self._handle = _create(api.hkcBundleLoad, data, len(data), prefix=f"{origin}: ")
        self._kernels: dict[tuple[Device | None, str | None], NativeKernel] = {}
        self.targets = [name.decode() for name in each(api.hkcBundleTarget, self._handle)]
        self.entries = [name.decode() for name in each(api.hkcBundleEntry, self._handle)]

    @classmethod
    def load(cls, data: bytes, origin: str) -> "Bundle":
        return cls._loaded.get(data) or cls._loaded.setdefault(data, cls(data, origin))

    def kernel(self, on: Device | None, name: str | None) -> NativeKernel:
        known = self._kernels.get((on, name))
        return known or self._kernels.setdefault((on, name), NativeKernel(self._handle, on, name))
