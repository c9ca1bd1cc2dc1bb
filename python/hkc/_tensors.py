"""Describes arrays to the runtime, and allocates outputs like them."""

import ctypes
import functools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._errors import ArgumentError
from ._native import (
    MAX_RANK,
    TENSOR,
    TENSOR_RECORDS,
    TYPE_CODES,
    Parameter,
    library,
)

HOST = "host"
ALIGNMENT = 256
FOUR_BIT = ("i4", "u4", "f4e2m1")

# The names that NumPy, ml_dtypes and PyTorch have for each type.
DTYPE_NAMES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f4e2m1": "float4_e2m1fn",
    "e8m0": "float8_e8m0fnu",
}
_TYPES_BY_DTYPE = {dtype: name for name, dtype in DTYPE_NAMES.items()}
_TORCH_F4_PAIR = "float4_e2m1fn_x2"


@dataclass(frozen=True)
class View:
    """Any view of the bytes of a contiguous array, for what its library cannot express.

    `shape` and `strides` count elements, and the default strides are row-major. `offset` is the
    first element's, in bytes.
    """

    buffer: Any
    type: str
    shape: Sequence[int]
    strides: Sequence[int] | None = None
    offset: int = 0


@dataclass
class Tensor:
    """An argument as the runtime sees it."""

    place: str  # HOST, or a device's name.
    address: int
    type: str
    shape: Sequence[int]
    strides: Sequence[int]
    owner: Any = None  # Keeps the memory alive.
    write_back: Callable[[], None] | None = None

    def record(self) -> bytes:
        rank = len(self.shape)
        return TENSOR_RECORDS[rank].pack(
            TENSOR, self.address, TYPE_CODES[self.type], rank, *self.shape, *self.strides
        )


def row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(max(n, 1) for n in shape[dim + 1 :]) for dim in range(len(shape))]


def _type_of(dtype: str) -> str:
    if dtype not in _TYPES_BY_DTYPE:
        raise ArgumentError(f"has the type {dtype}, which the language lacks")
    return _TYPES_BY_DTYPE[dtype]


# ---- NumPy ----


def numpy_dtype(type_name: str) -> np.dtype[Any]:
    name = DTYPE_NAMES[type_name]
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


def pack_nibbles(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """ml_dtypes keeps a 4-bit value in each byte; kernels take two."""
    codes = np.append(array.view(np.uint8).ravel() & 0xF, np.zeros(array.size % 2, np.uint8))
    packed: np.ndarray[Any, Any] = codes[0::2] | codes[1::2] << 4
    return packed


def _describe_numpy(array: np.ndarray[Any, Any], written: bool) -> Tensor:
    type_name = _type_of(array.dtype.name)
    if written and not array.flags.writeable:
        raise ArgumentError("is written, but its array is read-only")
    if not array.dtype.isnative:
        raise ArgumentError("has the wrong byte order")
    if type_name in FOUR_BIT:
        packed = pack_nibbles(array)

        def unpack() -> None:
            codes = np.stack([packed & 0xF, packed >> 4], axis=1).ravel()
            array.view(np.uint8)[...] = codes[: array.size].reshape(array.shape)

        shape = array.shape
        write_back = unpack if written else None
        return Tensor(
            HOST, packed.ctypes.data, type_name, shape, row_major(shape), packed, write_back
        )
    if any(n > 1 and s % array.itemsize for n, s in zip(array.shape, array.strides, strict=True)):
        raise ArgumentError("has strides that are not whole elements")
    strides = [stride // array.itemsize for stride in array.strides]
    return Tensor(HOST, array.ctypes.data, type_name, array.shape, strides, array)


def empty_numpy(type_name: str, shape: Sequence[int]) -> np.ndarray[Any, Any]:
    dtype = numpy_dtype(type_name)
    size = math.prod(shape) * dtype.itemsize
    space = np.zeros(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, space.data, -space.ctypes.data % ALIGNMENT)


# ---- PyTorch, which is never imported unless the caller has done so ----


class TorchSupport:
    def __init__(self, torch: Any) -> None:
        from . import _autograd

        self.torch, self.autograd = torch, _autograd
        self.dtypes = {
            name: getattr(torch, dtype)
            for name, dtype in DTYPE_NAMES.items()
            if name not in FOUR_BIT and hasattr(torch, dtype)
        }
        self.codes = {dtype: TYPE_CODES[name] for name, dtype in self.dtypes.items()}
        self.vendor = "hip" if torch.version.hip else "cuda"
        # Triton and Inductor use this too. The public call costs several microseconds.
        self.current_stream: Callable[[int], int] = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda index: torch.cuda.current_stream(index).cuda_stream,
        )

    def place(self, tensor: Any) -> str:
        if tensor.device.type not in ("cpu", "cuda"):
            raise ArgumentError(f"is on the device {tensor.device}, which hkc cannot use")
        return f"{self.vendor}:{tensor.device.index}" if tensor.is_cuda else HOST

    def type_of(self, tensor: Any, parameter: Parameter) -> str:
        dtype = str(tensor.dtype).removeprefix("torch.")
        is_pair = dtype == _TORCH_F4_PAIR and parameter.type == "f4e2m1"
        if dtype in ("int4", "uint4"):
            raise ArgumentError(f"has the type {dtype}; pack two values into each uint8")
        return "u8" if is_pair else _type_of(dtype)

    def describe(self, tensor: Any, parameter: Parameter) -> Tensor:
        # A subclass that handles operators itself, as a fake or distributed tensor does, need not
        # hold its values at its address.
        is_wrapper = type(tensor).__torch_dispatch__ is not self.torch.Tensor.__torch_dispatch__
        if tensor.layout != self.torch.strided or tensor.is_neg() or tensor.is_nested or is_wrapper:
            raise ArgumentError("is not a plain strided tensor")
        place, type_name = self.place(tensor), self.type_of(tensor, parameter)
        return Tensor(place, tensor.data_ptr(), type_name, tensor.shape, tensor.stride(), tensor)

    def empty(self, type_name: str, shape: Sequence[Any], like: Any) -> Any:
        if type_name in FOUR_BIT:
            if not shape or shape[-1] % 2:
                raise ArgumentError(f"a {type_name} output with an odd last dimension needs a View")
            type_name, shape = "u8", (*shape[:-1], shape[-1] // 2)
        return self.torch.empty(shape, dtype=self.dtypes[type_name], device=like.device)


@functools.cache
def torch_support() -> TorchSupport:
    return TorchSupport(sys.modules["torch"])


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


# ---- DLPack, for every other library ----


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


StreamOn = Callable[[str], int]  # The stream in which a call will launch on a device.

_DLPACK_PLACES = {1: HOST, 2: "cuda:{}", 3: HOST, 10: "hip:{}", 11: HOST, 13: "cuda:{}"}
_DLPACK_DTYPES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


def _describe_dlpack(value: Any, stream_on: StreamOn) -> Tensor:
    # The producer orders its work before the stream's. With none named, PyTorch orders nothing.
    kind, index = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (1, 0)
    place, options = _DLPACK_PLACES.get(kind, HOST).format(index), {}
    if place != HOST:
        # DLPack calls the default stream 1 on CUDA, and 0 on ROCm.
        options["stream"] = stream_on(place) or int(place.startswith("cuda"))
    try:
        capsule = value.__dlpack__(**options)
    except BufferError as error:
        raise ArgumentError(f"cannot be exported through DLPack: {error}") from None
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    raw = _DLTensor.from_address(get_pointer(capsule, b"dltensor"))
    if raw.device_type not in _DLPACK_PLACES or raw.code not in _DLPACK_DTYPES or raw.lanes != 1:
        raise ArgumentError("has a DLPack device or type that hkc cannot use")
    shape = raw.shape[: raw.rank] if raw.rank else []
    return Tensor(
        _DLPACK_PLACES[raw.device_type].format(raw.device_id),
        (raw.data or 0) + raw.byte_offset,
        _type_of(_DLPACK_DTYPES[raw.code].format(raw.bits)),
        shape,
        raw.strides[: raw.rank] if raw.strides else row_major(shape),
        capsule,
    )


# ---- Any of them ----


def _describe_view(view: View, parameter: Parameter, stream_on: StreamOn) -> Tensor:
    base = _describe_plain(view.buffer, parameter, stream_on)
    strides = row_major(view.shape) if view.strides is None else view.strides
    if view.type not in TYPE_CODES or len(strides) != len(view.shape):
        raise ArgumentError("is a View with an unknown type, or the wrong number of strides")
    steps = zip(base.shape, base.strides, row_major(base.shape), strict=True)
    if base.type in FOUR_BIT or any(n > 1 and given != dense for n, given, dense in steps):
        raise ArgumentError("is a View of something other than contiguous bytes")
    if math.prod(view.shape) > 0:
        base_bits, bits = (library().hkcTypeBits(TYPE_CODES[t]) for t in (base.type, view.type))
        reaches = [(n - 1) * stride for n, stride in zip(view.shape, strides, strict=True)]
        low = 8 * view.offset + bits * sum(min(reach, 0) for reach in reaches)
        high = 8 * view.offset + bits * (sum(max(reach, 0) for reach in reaches) + 1)
        if low < 0 or high > base_bits * math.prod(base.shape):
            raise ArgumentError("is a View that reaches outside its buffer")
    return Tensor(base.place, base.address + view.offset, view.type, view.shape, strides, base)


def _describe_plain(value: Any, parameter: Parameter, stream_on: StreamOn) -> Tensor:
    if isinstance(value, np.ndarray):
        return _describe_numpy(value, written=parameter.role != "in")
    if is_torch(value):
        return torch_support().describe(value, parameter)
    if hasattr(value, "__dlpack__"):
        return _describe_dlpack(value, stream_on)
    raise ArgumentError(f"takes an array or a tensor, not {type(value).__name__}")


def unpack_pairs(tensor: Tensor, parameter: Parameter) -> Tensor:
    """Bytes given for a 4-bit tensor hold pairs along the last dimension."""
    if parameter.type not in FOUR_BIT or tensor.type not in ("u8", "i8"):
        return tensor
    if not tensor.shape or (tensor.strides[-1] != 1 and tensor.shape[-1] > 1):
        raise ArgumentError("is packed, so its last dimension must be contiguous; or use a View")
    tensor.type = parameter.type
    tensor.shape = (*tensor.shape[:-1], 2 * tensor.shape[-1])
    tensor.strides = (*(2 * stride for stride in tensor.strides[:-1]), 1)
    return tensor


def describe(value: Any, parameter: Parameter, stream_on: StreamOn = lambda _: 0) -> Tensor:
    """An ArgumentError's text continues a sentence that starts with the parameter's name."""
    if isinstance(value, View):
        tensor = _describe_view(value, parameter, stream_on)
    else:
        tensor = unpack_pairs(_describe_plain(value, parameter, stream_on), parameter)
    if len(tensor.shape) > MAX_RANK:
        raise ArgumentError(f"has more than {MAX_RANK} dimensions")
    return tensor
