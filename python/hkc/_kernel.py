"""A kernel or program as a Python callable."""

import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from . import _tensors
from ._call import Call
from ._errors import ArgumentError
from ._native import (
    REFUSALS,
    NativeKernel,
    Parameter,
    check,
    library,
)
from ._repeat import Constants, Repeater

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Derivative:
    """The two programs of `--emit gradient`. There is no forward one if nothing is saved."""

    forward: "Kernel | None"
    backward: "Kernel"
    has_atomics: bool


class Provider(Protocol):
    """Where a kernel's code comes from: a bundle, or the compiler."""

    name: str
    parameters: Sequence[Parameter]
    sizes: Sequence[str]
    constants: Sequence[str]

    def get(self, call: Call, constants: Constants) -> NativeKernel: ...

    def derive(self, call: Call, constants: Constants, wanted: tuple[str, ...]) -> Derivative | str:
        """Gives the reason if there is none."""


class Kernel:
    """Call it with the kernel's arguments, by position or by name.

    `out` tensors that are left out are allocated. Sizes and compile-time integers can be given by
    name. The result is the `out` tensor, a tuple if there are several, or None.
    """

    def __init__(self, provider: Provider, digest: str = "") -> None:
        """`digest` tells apart derived programs of one name."""
        self.name, self.digest = provider.name, digest
        self.parameters = tuple(provider.parameters)
        self._provider = provider
        self._indices = {parameter.name: i for i, parameter in enumerate(self.parameters)}
        outputs = [i for i, p in enumerate(self.parameters) if p.role == "out"]
        self.results: Callable[[Sequence[Any]], Any] = (
            operator.itemgetter(*outputs) if outputs else lambda _: None
        )
        self._padding = (None,) * len(self.parameters)
        self._classify = library().hkcClassify
        # Code by place, class of arguments and constants. Where compile-time integers come from
        # shapes, a key has several; the one that last took the arguments is first.
        self._natives: dict[tuple[str, int, Constants], list[NativeKernel]] = {}
        # By the types of the arguments.
        self._repeaters: dict[tuple[type, ...], Repeater] = {}

    def __repr__(self) -> str:
        listed = ", ".join(p.declaration or p.name for p in self.parameters)
        return f"<hkc.Kernel {self.name}({listed})>"

    def __deepcopy__(self, memo: object) -> "Kernel":
        """A kernel never changes, so copies of a model share it."""
        return self

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and torch.compiler.is_dynamo_compiling():
            # One clean break in the graph, in place of one at each call into the runtime.
            return torch.compiler.disable(self._call)(arguments, keywords)
        return self._call(arguments, keywords)

    def _call(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        constants: Constants = ()
        sizes = None
        values: Sequence[Any] = arguments
        if keywords:
            values, sizes, constants = self.arrange(arguments, keywords)
        repeater = None if sizes else self._repeaters.get(tuple(map(type, values)))
        if repeater and (filled := repeater.repeat(values, constants, is_guarded=False)):
            return self.results(filled)
        if "torch" not in sys.modules:
            return self.results(self.run(values, sizes or {}, constants))
        call = _tensors.torch_support().autograd.call
        return self.results(call(self, self.arrange(values, {})[0], sizes or {}, constants))

    def derive(self, call: Call, constants: Constants, wanted: tuple[str, ...]) -> Derivative | str:
        return self._provider.derive(call, constants, wanted)

    def guard(self, values: Sequence[Any], run: Callable[[], Sequence[Any]]) -> Any:
        """Gives the results of `run`, and tells PyTorch of the launch."""
        if "torch" not in sys.modules:
            return self.results(run())
        launch = _tensors.torch_support().autograd.launch
        return self.results(launch(self.name, self.parameters, values, run))

    def run(
        self, values: Sequence[Any], sizes: dict[str, Any], constants: Constants
    ) -> Sequence[Any]:
        """Launches behind PyTorch's back, and gives the arguments with the outputs filled in."""
        types = tuple(map(type, values))
        repeater = self._repeaters.get(types)
        if (
            repeater
            and not sizes
            and (filled := repeater.repeat(values, constants, is_guarded=True))
        ):
            return filled

        call = Call(self.name, self.parameters, self.arrange(values, {})[0], sizes)
        filled = self.dispatch(call, constants, call.run)
        like = next(filter(_tensors.is_torch, values), None)
        if like is not None and Repeater.suits(self.parameters, values):
            repeater = repeater or Repeater(self.parameters, values, self._natives)
            self._repeaters.setdefault(types, repeater).places[like.get_device()] = call.place
        return filled

    def arrange(
        self, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any], Constants]:
        """Sorts a call's arguments into the parameters' values, sizes and constants."""
        if len(arguments) > len(self._padding):
            raise ArgumentError(
                f"{self.name}: it takes {len(self._padding)} arguments, not {len(arguments)}"
            )
        values = [*arguments, *self._padding[len(arguments) :]]
        sizes, constants = {}, []
        for name, value in keywords.items():
            index = self._indices.get(name)
            if index is not None and index < len(arguments):
                raise ArgumentError(f"{self.name}: '{name}' is given twice")
            if index is not None:
                values[index] = value
            elif name in self._provider.constants:
                if not hasattr(value, "__index__"):
                    raise ArgumentError(f"{self.name}: '{name}' takes an integer")
                constants.append((name, int(value)))
            elif name in self._provider.sizes:
                sizes[name] = value
            else:
                known = [*self._indices, *self._provider.constants, *self._provider.sizes]
                raise ArgumentError(f"{self.name}: it has no '{name}'; it has {', '.join(known)}")
        return values, sizes, tuple(constants)

    def dispatch(
        self,
        call: Call,
        constants: Constants,
        attempt: Callable[[NativeKernel], tuple[int, _Result]],
    ) -> _Result:
        """Tries the code at hand, and asks the provider for more if none takes the arguments."""
        key = (call.place, self._classify(b"".join(call.records), len(call.records)), constants)
        known = self._natives.get(key, [])
        for native in known:
            status, result = attempt(native)
            if status not in REFUSALS:
                break
        else:
            native = self._provider.get(call, constants)
            status, result = attempt(native)
        check(status)
        self._natives[key] = [native, *(other for other in known if other is not native)]
        return result

    def torch_op(
        self,
        name: str,
        *,
        backward: Callable[..., Any] | None = None,
        setup_context: Callable[..., None] | None = None,
        **fixed: Any,
    ) -> Any:
        """Registers the kernel as the `torch.library` operator "namespace::name", and returns it.

        The operator takes the `in` and `inout` tensors and the scalars, and returns the `out`
        tensors. `fixed` gives scalars, sizes and compile-time integers once and for all. `backward`
        and `setup_context` are as for `torch.library.register_autograd`; by default the context
        has the tensor inputs in `saved_tensors`, and the other inputs in `scalars`. With no
        `backward`, the compiler derives one.
        """
        from ._torch_op import Operator

        return Operator(self, name, backward, setup_context, fixed).op
