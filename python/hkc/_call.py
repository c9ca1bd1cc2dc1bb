"""One call of a kernel: its arguments as the runtime's records, and its launch."""

import ctypes
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import _tensors
from ._errors import ArgumentError
from ._native import (
    ABSENT_RECORD,
    FLOAT,
    FLOAT_RECORD,
    INT,
    INT_RECORD,
    RANK_PARAMETERS,
    RECORD_BYTES,
    TENSOR_RECORDS,
    UINT,
    UINT_RECORD,
    NativeKernel,
    Parameter,
    library,
)
from ._tensors import ALIGNMENT, HOST, Tensor, View


def to_number(value: Any) -> int | float:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise ArgumentError(f"takes a number, not {type(value).__name__}")


def scalar_record(value: Any) -> bytes:
    number = to_number(value)
    if isinstance(number, float):
        return FLOAT_RECORD.pack(FLOAT, number)
    if not -(2**63) <= number < 2**64:
        raise ArgumentError(f"cannot hold {number}")
    return INT_RECORD.pack(INT, number) if number < 2**63 else UINT_RECORD.pack(UINT, number)


def inferred_shape(data: Any, index: int, rank: int) -> Sequence[int]:
    return TENSOR_RECORDS[rank].unpack_from(data, index * RECORD_BYTES)[4 : 4 + rank]


class Call:
    """Arguments of any kind. `Repeater` is a shorter path for plain PyTorch tensors."""

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        values: Sequence[Any],
        sizes: Mapping[str, Any],
    ) -> None:
        self.name, self.parameters, self.values = name, parameters, list(values)
        self.sizes = sizes
        self.tensors: dict[int, Tensor] = {}
        owners = (value.buffer if isinstance(value, View) else value for value in values)
        self._torch_tensor = next(filter(_tensors.is_torch, owners), None)
        self.records = [self._describe(index) for index in range(len(parameters))]
        places = {tensor.place: parameters[i].name for i, tensor in self.tensors.items()}
        if len(places) > 1:
            listed = " and ".join(f"'{name}' is on {place}" for place, name in places.items())
            raise ArgumentError(f"{name}: {listed}; all tensors must be in one place")
        self.place = next(iter(places), HOST)

    def _describe(self, index: int) -> bytes:
        value, parameter = self.values[index], self.parameters[index]
        try:
            if value is None and parameter.role in ("in", "inout"):
                raise ArgumentError("is missing")
            if value is None:
                return ABSENT_RECORD
            if not parameter.is_tensor:
                return scalar_record(value)
            self.tensors[index] = tensor = self._describe_tensor(value, parameter)
            if len(tensor.shape) != parameter.rank:
                raise ArgumentError(f"must have rank {parameter.rank}, not {len(tensor.shape)}")
            return tensor.record()
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: '{parameter.name}' {error}") from None

    def _describe_tensor(self, value: Any, parameter: Parameter) -> Tensor:
        return _tensors.describe(value, parameter, self._stream_on)

    def _stream_on(self, place: str) -> int:
        if self._torch_tensor is None:
            return 0
        return _tensors.torch_support().current_stream(int(place.split(":")[1]))

    def _all_records(self, native: NativeKernel) -> list[bytes]:
        records = self.records + [ABSENT_RECORD] * (len(native.parameters) - len(self.records))
        for name in self.sizes:
            if name not in native.indices and name in RANK_PARAMETERS:
                continue
            if name not in native.indices:
                raise ArgumentError(f"{self.name}: the size '{name}' is fixed already")
            records[native.indices[name]] = self._size_record(name)
        return records

    def _size_record(self, name: str) -> bytes:
        try:
            return scalar_record(self.sizes[name])
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: '{name}' {error}") from None

    def named_records(self) -> dict[str, bytes]:
        """For the compiler, so each address keeps only its alignment."""
        records = {p.name: record for p, record in zip(self.parameters, self.records, strict=True)}
        for index, tensor in self.tensors.items():
            aligned = replace(tensor, address=ALIGNMENT + tensor.address % ALIGNMENT)
            records[self.parameters[index].name] = aligned.record()
        return records | {name: self._size_record(name) for name in self.sizes}

    def infer(self, native: NativeKernel) -> tuple[int, dict[int, Sequence[int]]]:
        """Gives a status, and the shapes of the outputs that were left out."""
        records = self._all_records(native)
        data = ctypes.create_string_buffer(b"".join(records))
        status = library().hkcInfer(native.handle, data, len(records))
        return status, {
            index: inferred_shape(data, index, native.parameters[index].rank)
            for index, parameter in enumerate(self.parameters)
            if not status and parameter.role == "out" and self.values[index] is None
        }

    def _allocate(self, type_name: str, shape: Sequence[int]) -> Any:
        if self._torch_tensor is not None:
            return _tensors.torch_support().empty(type_name, shape, self._torch_tensor)
        if self.place != HOST:
            raise ArgumentError(f"{self.name}: on a GPU, only PyTorch's outputs can be left out")
        return _tensors.empty_numpy(type_name, shape)

    def _launch(self, native: NativeKernel, data: bytes, count: int) -> int:
        if self.place == HOST:
            return int(library().hkcRunOnHostMemory(native.handle, data, count))
        if self._torch_tensor is None:
            return int(library().hkcLaunch(native.handle, data, count, None))
        return launch_with_torch(native, data, count, self._torch_tensor)

    def run(self, native: NativeKernel) -> tuple[int, list[Any]]:
        """Gives a status, and the arguments with the outputs filled in."""
        status, shapes = self.infer(native)
        if status:
            return status, []
        values, records, tensors = list(self.values), self._all_records(native), dict(self.tensors)
        for index, shape in shapes.items():
            values[index] = self._allocate(native.parameters[index].type, shape)
            tensors[index] = _tensors.describe(values[index], self.parameters[index])
            records[index] = tensors[index].record()

        status = self._launch(native, b"".join(records), len(records))
        for tensor in tensors.values():
            if tensor.write_back and not status:
                tensor.write_back()
        return status, values


def launch_with_torch(native: NativeKernel, data: bytes, count: int, like: Any) -> int:
    """Temps come from PyTorch's allocator, which knows about its streams and its graphs."""
    api, support = library(), _tensors.torch_support()
    stream = support.current_stream(like.get_device())
    size = ctypes.c_size_t()
    if native.needs_workspace:
        status = api.hkcWorkspaceBytes(native.handle, data, count, ctypes.byref(size))
        if status:
            return int(status)
    if not size.value:
        return int(api.hkcLaunch(native.handle, data, count, stream))
    space = support.empty("u8", (size.value + ALIGNMENT,), like)
    address = space.data_ptr() + -space.data_ptr() % ALIGNMENT
    return int(api.hkcLaunchInWorkspace(native.handle, data, count, stream, address, size))
