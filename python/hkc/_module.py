"""Loads a `.tile` file or a bundle as a set of callables."""

import hashlib
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._call import Call
from ._compiler import Entry, Source
from ._errors import ArgumentError, BundleError, CompileError
from ._kernel import Derivative, Kernel, Provider
from ._native import RANK_PARAMETERS, Bundle, NativeKernel, Parameter, given_by_caller, simulator
from ._native import device as open_device
from ._repeat import Constants
from ._tensors import HOST

_REMEMBERED_SHAPES = 1024


class Module:
    """The kernels and programs of one file, as attributes and as items.

    `module[None]` is its only program, or with no program, its only kernel. Calling the module
    calls that.
    """

    def __init__(self, path: Path, providers: Sequence[Provider], default: str | None) -> None:
        self._path, self._default = path, default
        self._kernels = {provider.name: Kernel(provider) for provider in providers}
        for name, kernel in self._kernels.items():
            self.__dict__.setdefault(name, kernel)

    def __repr__(self) -> str:
        return f"<hkc.Module {self._path}: {', '.join(self._kernels)}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __getitem__(self, name: str | None) -> Kernel:
        name = name or self._default
        if name is None:
            raise ArgumentError(f"name one of {self._path}'s kernels: {', '.join(self._kernels)}")
        if name not in self._kernels:
            raise KeyError(self._lacks(name))
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        raise AttributeError(name if name.startswith("_") else self._lacks(name))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self[None](*arguments, **keywords)

    def _lacks(self, name: str) -> str:
        return f"{self._path} has no '{name}'; it has {', '.join(self._kernels)}"


class _BundleProvider:
    def __init__(self, bundle: Bundle, name: str, host_device: str) -> None:
        declared = bundle.kernel(None, name).parameters
        self.name = name
        self.parameters: Sequence[Parameter] = given_by_caller(declared)
        self.sizes: Sequence[str] = [p.name for p in declared if p.role == "size"]
        self.constants: Sequence[str] = ()
        self._bundle, self._host_device = bundle, host_device

    def get(self, call: Call, constants: Constants) -> NativeKernel:
        on = open_device(self._host_device if call.place == HOST else call.place)
        return self._bundle.kernel(on, self.name)

    def derive(self, call: Call, constants: Constants, wanted: tuple[str, ...]) -> Derivative | str:
        return "a bundle holds no source to derive one from"


class _SourceProvider:
    def __init__(
        self,
        source: Source,
        entry: Entry,
        host_device: str,
        defines: Mapping[str, int],
        schedule: str,
    ) -> None:
        self.name = entry.name
        self.parameters: Sequence[Parameter] = given_by_caller(entry.parameters)
        self.sizes, self.constants = entry.sizes, entry.constants
        self._source, self._host_device, self._schedule = source, host_device, schedule
        names = {*self.sizes, *self.constants}
        self._defines = {name: value for name, value in defines.items() if name in names}
        # By process, since a child of `fork` may inherit one that is held.
        self._compiling: dict[int, threading.Lock] = {}
        self._latest: tuple[object, Bundle] | None = None
        # Many shapes lead to one source, and so share its code.
        self._by_shapes: dict[object, Derivative | str] = {}
        self._by_source: dict[bytes, Derivative] = {}

    def get(self, call: Call, constants: Constants) -> NativeKernel:
        on = open_device(self._host_device if call.place == HOST else call.place)
        defines, records = self._defines | dict(constants), call.named_records()
        key = on.target, defines, records | {RANK_PARAMETERS[0]: b""}
        with self._compiling.setdefault(os.getpid(), threading.Lock()):
            # The next rank must not wait for the compiler while this one's kernel waits for it.
            if not self._latest or self._latest[0] != key:
                code = self._source.compile_for(
                    self.name, on.target, defines, self._schedule, records
                )
                self._latest = key, Bundle.load(code, self.name)
            return self._latest[1].kernel(on, self.name)

    def derive(self, call: Call, constants: Constants, wanted: tuple[str, ...]) -> Derivative | str:
        key = call.place, constants, wanted, *(tuple(t.shape) for t in call.tensors.values())
        if derivative := self._by_shapes.get(key):
            return derivative
        target = open_device(self._host_device if call.place == HOST else call.place).target
        try:
            text = self._source.compile_for(
                self.name,
                target,
                self._defines | dict(constants),
                self._schedule,
                call.named_records(),
                wanted,
            )
            derivative = self._by_source.get(text) or self._load_gradient(text)
        except CompileError as error:
            derivative = str(error)
        if len(self._by_shapes) == _REMEMBERED_SHAPES:
            self._by_shapes.clear()
        self._by_shapes[key] = derivative
        return derivative

    def _load_gradient(self, text: bytes) -> Derivative:
        source = Source(Path(f"{self.name}_gradient.tile"), text)
        digest = hashlib.sha256(text).hexdigest()[:12]
        kernels = {
            entry.name: Kernel(_SourceProvider(source, entry, self._host_device, {}, ""), digest)
            for entry in source.entries
        }
        forward, backward = kernels.get(f"{self.name}_forward"), kernels[f"{self.name}_backward"]
        derivative = Derivative(forward, backward, has_atomics=b"atomic_add(" in text)
        return self._by_source.setdefault(text, derivative)


def _load_bundle(path: Path, device: str | None) -> Module:
    try:
        bundle = Bundle.load(path.read_bytes(), os.fspath(path))
    except OSError as error:
        raise BundleError(f"{path}: cannot read the bundle: {error.strerror}") from None
    providers = [
        _BundleProvider(bundle, name, device or simulator(bundle.targets))
        for name in bundle.entries
    ]
    try:
        return Module(path, providers, bundle.kernel(None, None).name)
    except BundleError:
        return Module(path, providers, None)


def load(
    path: str | os.PathLike[str],
    *,
    device: str | None = None,
    defines: Mapping[str, int] | None = None,
    schedule: str | None = None,
) -> Module:
    """Loads source (`.tile` or `.mlir`), which is compiled as calls need it, or a bundle.

    Tensors on a GPU run there. `device` says where tensors in host memory run: the simulator,
    unless it names a card. `defines` and `schedule` are the compiler's `-D` and `--schedule`.
    """
    path = Path(path)
    if path.suffix not in (".tile", ".mlir"):
        if defines or schedule:
            raise ArgumentError(f"{path} is compiled already, so it takes no defines or schedule")
        return _load_bundle(path, device)

    path = path.absolute()
    return _load_source(path, Source(path), device, defines, schedule)


def load_text(name: str, text: str, device: str | None) -> Module:
    return _load_source(Path(name), Source(Path(name), text.encode()), device, None, None)


def _load_source(
    path: Path,
    source: Source,
    device: str | None,
    defines: Mapping[str, int] | None,
    schedule: str | None,
) -> Module:
    providers = [
        _SourceProvider(source, entry, device or simulator(), defines or {}, schedule or "")
        for entry in source.entries
    ]
    for name in defines or ():
        if not any(name in provider.sizes or name in provider.constants for provider in providers):
            raise ArgumentError(f"{path} has no size or compile-time integer '{name}'")
    return Module(path, providers, next((e.name for e in source.entries if e.is_default), None))
