"""Tensors as PyTorch has them, a shape and strides over storage, and how a kernel reaches those."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ._sizes import (
    Size,
    UnsupportedError,
    exact_quotient,
    hint,
    is_known,
    is_static,
    same,
    size_of,
    stride_of,
)

MOST_DIMS = 8
TYPES = {
    torch.bool: "bool",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int16: "i16",
    torch.uint16: "u16",
    torch.int32: "i32",
    torch.uint32: "u32",
    torch.int64: "i64",
    torch.uint64: "u64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}


def type_of(dtype: Any) -> str:
    if dtype not in TYPES:
        raise UnsupportedError(f"it has the type {dtype}")
    return TYPES[dtype]


def row_major(shape: Sequence[Size]) -> tuple[Size, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


@dataclass(eq=False)
class Buffer:
    """A parameter or a temp of a program."""

    type: str
    # The shape that the program declares. A result's is settled by its first store.
    shape: tuple[Size, ...] | None = None
    strides: tuple[Size, ...] = ()
    name: str = ""
    is_input: bool = False
    # Whether it is in a product's shape, which a consumer must share to become an epilogue.
    is_anchored: bool = False

    def settle(self, shape: Sequence[Size]) -> None:
        self.shape, self.strides = tuple(shape), row_major(shape)


@dataclass(frozen=True)
class Operand:
    buffer: Buffer
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    offset: Size = 0

    @staticmethod
    def like(buffer: Buffer, fake: Any, start: Size = 0) -> "Operand":
        shape, strides = tuple(map(size_of, fake.shape)), tuple(map(stride_of, fake.stride()))
        return Operand(buffer, shape, strides, size_of(size_of(fake.storage_offset()) - start))

    @property
    def type(self) -> str:
        return self.buffer.type

    @property
    def is_float(self) -> bool:
        return self.type[0] == "f" or self.type == "bf16"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> Size:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        """Its dimensions that are longer than 1, from the outermost in memory."""
        dims = [dim for dim, length in enumerate(self.shape) if length != 1]
        return sorted(dims, key=lambda dim: -hint(self.strides[dim]))

    @property
    def is_dense(self) -> bool:
        own = self.permute(self.order)
        return all(map(same, own.strides, row_major(own.shape)))

    def permute(self, dims: Sequence[int]) -> "Operand":
        """Dimensions of length 1 may be left out."""
        shape, strides = (tuple(own[dim] for dim in dims) for own in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def expand(self, shape: Sequence[Size]) -> "Operand":
        added = (0,) * (len(shape) - self.rank)
        strides = (0 if n == 1 else stride for n, stride in zip(self.shape, self.strides))
        return replace(self, shape=tuple(shape), strides=(*added, *strides))

    def narrow(self, dim: int, start: Size, length: Size, step: Size = 1) -> "Operand":
        shape, strides = list(self.shape), list(self.strides)
        shape[dim], strides[dim] = length, strides[dim] * step
        offset = self.offset + start * self.strides[dim]
        return Operand(self.buffer, tuple(shape), tuple(strides), offset)

    def view(self, shape: Sequence[Size]) -> "Operand | None":
        """The same elements in another shape, if strides can reach them."""
        if self.count == 0:
            return replace(self, shape=tuple(shape), strides=row_major(shape))
        runs: list[tuple[Size, Size]] = []
        for length, stride in zip(self.shape, self.strides):
            if length != 1 and runs and same(runs[-1][1], length * stride):
                runs[-1] = runs[-1][0] * length, stride
            elif length != 1:
                runs.append((length, stride))
        strides: list[Size] = []
        left: Size = 1
        stride = 1
        for length in reversed(shape):
            if length != 1 and left == 1 and runs:
                left, stride = runs.pop()
            if (left := exact_quotient(left, length)) is None:
                return None
            strides.insert(0, stride)
            stride = stride * length
        return None if runs or left != 1 else replace(self, shape=(*shape,), strides=(*strides,))


@dataclass
class Access:
    """A view of a buffer, each of whose indices is a start plus multiples of an operand's."""

    shape: tuple[Size, ...]
    starts: list[Size]
    # For each of the operand's dimensions that moves: the view's dimension, and the step in it.
    steps: dict[int, tuple[int, Size]]
    # If it is a reshape: the order of the buffer's dimensions in memory.
    order: list[int] | None = None


def _fit(operand: Operand, shape: Sequence[Size], strides: Sequence[Size]) -> Access | None:
    dims = [dim for dim, length in enumerate(shape) if length != 1 and strides[dim] != 0]
    dims.sort(key=lambda dim: -hint(strides[dim]))
    access = Access(tuple(shape), [0] * len(shape), {})
    rest = operand.offset
    for dim in dims:
        if is_static(rest) and is_static(strides[dim]):
            access.starts[dim], rest = divmod(int(rest), int(strides[dim]))
        elif (start := exact_quotient(rest, strides[dim])) is not None:
            access.starts[dim], rest = start, 0
    last = list(access.starts)
    for own in operand.order:
        if (stride := operand.strides[own]) == 0:
            continue
        fitting = (dim for dim in dims if hint(strides[dim]) <= hint(stride))
        # Only a tensor that overlaps itself has two dimensions with one stride.
        taken = [dim for dim, _ in access.steps.values()]
        twins = (dim for dim in dims if strides[dim] == stride and dim not in taken)
        outermost = next(twins, next(fitting, None))
        if outermost is None or (step := exact_quotient(stride, strides[outermost])) is None:
            return None
        access.steps[own] = outermost, step
        last[outermost] += (operand.shape[own] - 1) * step
    # No index may carry into the next dimension. A dense buffer holds all of its views.
    if Operand(operand.buffer, tuple(shape), tuple(strides)).is_dense:
        dims = dims[1:]
    stays = (same(last[dim], shape[dim] - 1) or is_known(last[dim] < shape[dim]) for dim in dims)
    return access if rest == 0 and all(stays) else None


def find_access(operand: Operand) -> Access | None:
    """Prefers a view in which each of the operand's dimensions is one of the tensor's."""
    buffer = operand.buffer
    assert buffer.shape is not None
    whole = Operand(buffer, buffer.shape, buffer.strides)
    direct = _fit(operand, buffer.shape, buffer.strides)
    if direct and len({dim for dim, _ in direct.steps.values()}) == len(direct.steps):
        dims_match = all(step == 1 for _, step in direct.steps.values())
        if dims_match or not whole.is_dense:
            return direct
    if not whole.is_dense:
        return direct
    moving = (operand.strides[dim] for dim in operand.order)
    strides = list(dict.fromkeys([*(stride for stride in moving if stride != 0), 1]))
    shape = list(map(exact_quotient, [whole.count, *strides], strides))
    access = (
        _fit(operand, shape, strides) if None not in shape and len(shape) <= MOST_DIMS else None
    )
    if access is None and direct:
        return direct
    access = access or _fit(operand, [whole.count], [1])
    if access:
        access.order = [dim for dim in range(whole.rank) if dim not in whole.order] + whole.order
    return access


def reachable_view(operand: Operand, shape: Sequence[Size]) -> Operand | None:
    view = operand.view(shape)
    return (
        view
        if view and (view.count == 0 or view.buffer.shape is None or find_access(view))
        else None
    )
