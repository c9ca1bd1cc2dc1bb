"""Several GPUs: one rank's view of them, its symmetric memory, and calls on every rank."""

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from ctypes import byref, c_void_p
from typing import Any

import numpy as np

from . import _native, _tensors
from ._call import Call
from ._errors import ArgumentError, Error
from ._kernel import Kernel
from ._native import RANK_PARAMETERS, NativeKernel, check, library
from ._tensors import HOST

Exchange = Callable[[bytes], Sequence[bytes]]
AllToAll = Callable[[Sequence[bytes]], Sequence[bytes]]

_EXCHANGE = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_void_p, c_void_p, ctypes.c_size_t)


class _Options(ctypes.Structure):
    _fields_ = (("heap_bytes", ctypes.c_size_t), ("timeout", ctypes.c_double))


class _Allocation:
    """Bytes of the heap, for NumPy or PyTorch to wrap."""

    def __init__(self, address: int, size: int, on_host: bool) -> None:
        interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 3}
        setattr(self, "__array_interface__" if on_host else "__cuda_array_interface__", interface)


class _WorldCall(Call):
    def __init__(self, world: "World", kernel: Kernel, values: Sequence[Any], sizes: Any) -> None:
        self.world = world
        super().__init__(kernel.name, kernel.parameters, values, sizes)
        if self.place not in (HOST, world.device.name):
            raise ArgumentError(f"{self.name}: its tensors are not on {world.device.name}")
        self.on_host = self.place == HOST
        self.place = world.device.name
        self.sizes = {**sizes, **dict(zip(RANK_PARAMETERS, (world.rank, world.ranks), strict=True))}
        # The simulator's heap is host memory, so arrays there need no copies and no waiting.
        self.in_heap = all(world.holds(tensor.address) for tensor in self.tensors.values())

    def _stream_on(self, place: str) -> int:
        return self.world.stream

    def _allocate(self, type_name: str, shape: Sequence[int]) -> Any:
        self.in_heap = False
        if self._torch_tensor is None and self.on_host:
            return _tensors.empty_numpy(type_name, shape)
        return super()._allocate(type_name, shape)

    def _launch(self, native: NativeKernel, data: bytes, count: int) -> int:
        world, api = self.world, library()
        if self.on_host and not self.in_heap:
            return int(api.hkcWorldRunOnHostMemory(world.handle, native.handle, data, count))
        return int(api.hkcWorldLaunch(world.handle, native.handle, data, count, world.stream))


class World:
    """One rank. Every rank must make the same calls, in the same order.

    `exchange` is an all-gather: it takes this rank's bytes, and returns every rank's. Between hosts
    with no NCCL, `all_to_all` takes bytes for each rank, and returns those from each. `heap_bytes`
    bounds symmetric tensors and temps together, and a kernel may wait `timeout` seconds.
    """

    def __init__(
        self,
        device: str,
        rank: int,
        ranks: int,
        exchange: Exchange,
        *,
        all_to_all: AllToAll | None = None,
        heap_bytes: int = 0,
        timeout: float = 0,
    ) -> None:
        def callback(function: Callable[[int, int], Sequence[bytes]]) -> Any:
            def call(_: int, own: int, everyone: int, size: int) -> int:
                try:
                    joined = b"".join(function(own, size))
                except Exception as error:
                    print(f"hkc: rank {rank}'s exchange failed: {error}", file=sys.stderr)
                    return 1
                if len(joined) == size * ranks:
                    ctypes.memmove(everyone, joined, len(joined))
                return len(joined) != size * ranks

            return _EXCHANGE(call)

        self._callback = callback(lambda own, size: exchange(ctypes.string_at(own, size)))
        on, handle, options = _native.device(device), c_void_p(), _Options(heap_bytes, timeout)
        create = library().hkcWorldCreate
        check(create(on.handle, rank, ranks, self._callback, None, byref(options), byref(handle)))
        if all_to_all:
            self._all_to_all = callback(
                lambda own, size: all_to_all(
                    [ctypes.string_at(own + peer * size, size) for peer in range(ranks)]
                )
            )
            library().hkcWorldSetAllToAll(handle, self._all_to_all)
        self._adopt(on, handle, is_local=False)

    def _adopt(self, on: _native.Device, handle: c_void_p, is_local: bool) -> None:
        api = library()
        self.device, self._handle, self._is_local = on, handle, is_local
        self.rank: int = api.hkcWorldRank(handle)
        self.ranks: int = api.hkcWorldRanks(handle)
        self.shares_memory = bool(api.hkcWorldSharesMemory(handle))
        self.engine: str = api.hkcWorldEngine(handle).decode()
        # Those that `on_host` made, which use this one's exchange.
        self._parts: list[World] = []
        self._whole: World | None = None
        self._is_simulated = on.name.startswith("sim:")

    @classmethod
    def local(
        cls, devices: Sequence[str], *, heap_bytes: int = 0, timeout: float = 0
    ) -> list["World"]:
        """One rank on each device, all in this process. A device may be named several times."""
        opened = [_native.device(name) for name in devices]
        handles = (c_void_p * len(opened))()
        pointers = (c_void_p * len(opened))(*(on.handle for on in opened))
        options = _Options(heap_bytes, timeout)
        check(library().hkcWorldCreateLocal(pointers, len(opened), byref(options), handles))
        worlds = [cls.__new__(cls) for _ in opened]
        for world, on, handle in zip(worlds, opened, handles, strict=True):
            world._adopt(on, c_void_p(handle), is_local=True)
        return worlds

    @classmethod
    def from_torch(
        cls,
        device: str | None = None,
        group: Any = None,
        *,
        heap_bytes: int = 0,
        timeout: float = 0,
    ) -> "World":
        """This process's rank in a group of `torch.distributed`, by default on its current GPU."""
        import torch
        import torch.distributed as dist

        ranks = dist.get_world_size(group)

        # A group that has only NCCL takes no tensors in host memory.
        where = "cuda" if dist.get_backend(group) == "nccl" else "cpu"

        def through(collective: Any, sent: bytes, size: int) -> list[bytes]:
            own = torch.frombuffer(bytearray(sent), dtype=torch.uint8).to(where)
            everyone = own.new_empty(size * ranks)
            collective(everyone, own, group=group)
            return [everyone.cpu().numpy().tobytes()]

        if device is None and torch.cuda.is_available():
            device = f"{_tensors.torch_support().vendor}:{torch.cuda.current_device()}"
        rank = dist.get_rank(group)
        return cls(
            device or "auto",
            rank,
            ranks,
            lambda own: through(dist.all_gather_into_tensor, own, len(own)),
            all_to_all=lambda parts: through(
                dist.all_to_all_single, b"".join(parts), len(parts[0])
            ),
            heap_bytes=heap_bytes,
            timeout=timeout,
        )

    def on_host(self, *, heap_bytes: int = 0, timeout: float = 0) -> "World":
        """The ranks on this host, which share memory. All hosts must make the same calls."""
        handle, options = c_void_p(), _Options(heap_bytes, timeout)
        check(library().hkcWorldCreateOnHost(self.handle, byref(options), byref(handle)))
        world = World.__new__(World)
        world._adopt(self.device, handle, is_local=False)
        world._whole = self
        self._parts.append(world)
        return world

    @property
    def handle(self) -> c_void_p:
        if not self._handle:
            raise Error("this world has been closed")
        return self._handle

    @property
    def stream(self) -> int:
        """Where launches go: PyTorch's current stream, or for ranks in one process, their own."""
        if self._is_local or self._is_simulated or "torch" not in sys.modules:
            return int(library().hkcWorldStream(self.handle))
        return _tensors.torch_support().current_stream(int(self.device.name.split(":")[1]))

    def holds(self, address: int) -> bool:
        return not library().hkcWorldTranslate(self.handle, address, self.rank, byref(c_void_p()))

    def empty(self, shape: Sequence[int], type_name: str) -> Any:
        """A symmetric tensor: PyTorch's on a card, NumPy's on the simulator. It lasts until `free`
        or `close`, so that when it goes does not depend on each rank's garbage collector."""
        if type_name not in _tensors.DTYPE_NAMES or type_name in _tensors.FOUR_BIT:
            raise ArgumentError(f"no symmetric tensor can have the type '{type_name}'; use u8")
        if min(shape, default=0) < 0:
            raise ArgumentError(f"no tensor can have the shape {list(shape)}")
        size = math.prod(shape) * library().hkcTypeBits(_native.TYPE_CODES[type_name]) // 8
        address = c_void_p()
        check(library().hkcWorldAllocate(self.handle, min(size, 2**63), byref(address)))
        space = _Allocation(address.value or 0, size, self._is_simulated)
        if self._is_simulated:
            return np.asarray(space).view(_tensors.numpy_dtype(type_name)).reshape(shape)
        import torch

        raw = torch.as_tensor(space, device="cuda:" + self.device.name.split(":")[1])
        return raw.view(_tensors.torch_support().dtypes[type_name]).view(*shape)

    def free(self, tensor: Any) -> None:
        """Waits for this rank's launches first. The tensor must not be used afterwards."""
        self.synchronize()
        address = tensor.data_ptr() if _tensors.is_torch(tensor) else tensor.ctypes.data
        check(library().hkcWorldFree(self.handle, address))

    def __call__(self, kernel: Kernel, *arguments: Any, **keywords: Any) -> Any:
        """Calls a kernel or program as this rank; see `Kernel`."""
        values, sizes, constants = kernel.arrange(arguments, keywords)

        def run() -> list[Any]:
            call = _WorldCall(self, kernel, values, sizes)
            return kernel.dispatch(call, constants, call.run)

        return kernel.guard(values, run)

    def synchronize(self) -> None:
        check(library().hkcWorldSynchronize(self.handle, self.stream))

    def close(self) -> None:
        """Waits for the other ranks, and frees the heap with all its tensors."""
        for part in self._parts:
            part.close()
        library().hkcWorldDestroy(self._handle)
        self._handle = c_void_p()

    def __enter__(self) -> "World":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # After a failure the others may never come, and the process's end frees everything.
        if kind is None:
            self.close()
