"""The short path for repeated calls on PyTorch tensors, where the host's time matters.

A loop over the arguments would cost as much as all the rest, so a function is generated for each
combination of argument types. It packs every record with one call.
"""

import ctypes
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._call import inferred_shape, launch_with_torch
from ._native import (
    FLOAT,
    FLOAT_RECORD,
    INT,
    INT_RECORD,
    RECORD_BYTES,
    REFUSALS,
    TENSOR,
    TENSOR_RECORDS,
    NativeKernel,
    Parameter,
    check,
    library,
)
from ._tensors import FOUR_BIT, torch_support

Constants = tuple[tuple[str, int], ...]
# Code by place, class of arguments and constants.
Natives = Mapping[tuple[str, int, Constants], Sequence[NativeKernel]]

_ADDRESS = struct.Struct("Q")
_ADDRESS_OFFSET = 8


def _generate_packer(parameters: Sequence[Parameter], values: Sequence[Any]) -> Callable[..., Any]:
    """Its result takes `is_guarded` and such values, and gives their device's index and their
    records, or None."""
    support = torch_support()
    layout, fields, unpacking, conditions = "", [], [], []
    tensors = [i for i, value in enumerate(values) if isinstance(value, support.torch.Tensor)]
    for i, parameter in enumerate(parameters):
        if i >= len(values) or values[i] is None:
            layout += f"{RECORD_BYTES}x"
        elif i in tensors:
            shape, strides = ("".join(f"{c}{i}_{d}, " for d in range(parameter.rank)) for c in "ns")
            layout += TENSOR_RECORDS[parameter.rank].format
            unpacking += [f"({shape}) = v{i}.shape", f"({strides}) = v{i}.stride()"]
            conditions += [f"v{i}.is_neg()"] + [f"v{i}.get_device() != index"] * (i != tensors[0])
            fields.append(f"{TENSOR}, v{i}.data_ptr(), codes[v{i}.dtype], {parameter.rank}, ")
            fields.append(shape + strides)
        else:
            is_float = isinstance(values[i], float)
            layout += (FLOAT_RECORD if is_float else INT_RECORD).format
            fields.append(f"{FLOAT if is_float else INT}, v{i}, ")
    needs_grad = " or ".join(f"v{i}.requires_grad" for i in tensors)
    lines = [
        f"def packer(is_guarded, {', '.join(f'v{i}' for i in range(len(values)))}):",
        "if not is_guarded and is_watched(): return None",
        f"if not is_guarded and is_grad_enabled() and ({needs_grad}): return None",
        f"index = v{tensors[0]}.get_device()",
        f"if {' or '.join(conditions)}: return None",
        *unpacking,
        f"return index, pack({''.join(fields)})",
    ]
    scope: dict[str, Any] = {"pack": struct.Struct(layout).pack, "codes": support.codes}
    scope |= {"is_watched": support.autograd.is_watched}
    scope |= {"is_grad_enabled": support.torch.is_grad_enabled}
    exec("\n    ".join(lines), scope)
    packer: Callable[..., Any] = scope["packer"]
    return packer


class Repeater:
    """Repeats calls with one combination of argument types, on code that is at hand."""

    @staticmethod
    def suits(parameters: Sequence[Parameter], values: Sequence[Any]) -> bool:
        torch = torch_support().torch
        plain = (torch.Tensor, torch.nn.Parameter, int, bool, float, type(None))
        return all(type(value) in plain for value in values) and not any(
            parameter.type in FOUR_BIT for parameter in parameters
        )

    def __init__(
        self, parameters: Sequence[Parameter], values: Sequence[Any], natives: Natives
    ) -> None:
        self._pack = _generate_packer(parameters, values)
        self._natives, self._count = natives, len(parameters)
        self._padding = [None] * (len(parameters) - len(values))
        self._missing = [
            i for i, (p, v) in enumerate(zip(parameters, [*values, *self._padding]))
            if p.role == "out" and v is None
        ]  # fmt: skip
        self._written = [
            i
            for i, v in enumerate(values)
            if parameters[i].role in ("out", "inout") and v is not None
        ]
        self._support = support = torch_support()
        self._increment_version = support.torch.autograd.graph.increment_version
        self._like = next(i for i, v in enumerate(values) if isinstance(v, support.torch.Tensor))
        self._buffer_type = ctypes.c_char * (RECORD_BYTES * len(parameters))
        # Without prototypes these are twice as fast, and so must be given ctypes' own values.
        self._size = ctypes.c_size_t(self._count)
        self._launch, self._classify = library()["hkcLaunch"], library()["hkcClassify"]
        self._classify.restype = ctypes.c_uint64
        # By `get_device()`.
        self.places: dict[int, str] = {}

    def repeat(
        self, values: Sequence[Any], constants: Constants, is_guarded: bool
    ) -> Sequence[Any] | None:
        """Gives the arguments with the outputs filled in.

        If anything is amiss it launches nothing and gives None, and the long path finds the words.
        Unless the caller guards the launch, so it does where a gradient or a trace is at stake.
        """
        try:
            index, given = self._pack(is_guarded, *values)
            key = self.places[index], self._classify(given, self._size), constants
            natives = self._natives[key]
        except (LookupError, RuntimeError, TypeError, ValueError, struct.error):
            return None
        for native in natives:
            data, filled = given, values
            if self._missing:
                data, filled = self._buffer_type.from_buffer_copy(given), [*values, *self._padding]
                if not self._allocate_outputs(native, data, filled):
                    continue
            if index < 0:
                status = library().hkcRunOnHostMemory(native.handle, data, self._count)
            elif native.needs_workspace:
                status = launch_with_torch(native, data, self._count, values[self._like])
            else:
                stream = ctypes.c_void_p(self._support.current_stream(index))
                status = self._launch(native.handle, data, self._size, stream)
            if status in REFUSALS:
                continue
            if not is_guarded:
                for written in self._written:
                    self._increment_version(values[written])
            if status:
                check(status)
            return filled
        return None

    def _allocate_outputs(self, native: NativeKernel, data: Any, values: list[Any]) -> bool:
        if library().hkcInfer(native.handle, data, self._count):
            return False
        for index in self._missing:
            parameter = native.parameters[index]
            shape = inferred_shape(data, index, parameter.rank)
            dtype = self._support.dtypes[parameter.type]
            values[index] = tensor = values[self._like].new_empty(shape, dtype=dtype)
            _ADDRESS.pack_into(data, index * RECORD_BYTES + _ADDRESS_OFFSET, tensor.data_ptr())
        return True
