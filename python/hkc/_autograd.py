"""Keeps PyTorch's gradients and traces right around a launch, which PyTorch cannot see."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import _C
from torch._C import (
    _are_functorch_transforms_active,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad

from . import _gradient
from ._call import Call
from ._errors import ArgumentError, GradientError
from ._kernel import Derivative, Kernel
from ._native import Parameter
from ._repeat import Constants
from ._tensors import View

_NOT_DERIVED = "none is derived for such a call"
_MODE = _C._TorchDispatchModeKey


def is_watched() -> bool:
    """False if nothing in this thread traces or transforms. Each call asks, so it is quick."""
    return (
        _len_torch_dispatch_stack() > 0
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


def _find_tracer() -> str | None:
    """Modes that only observe, or set a default device, lose nothing by missing a launch."""
    if torch.jit.is_tracing():
        return "torch.jit.trace"
    if _are_functorch_transforms_active():
        return "a transform of torch.func"
    modes = [_C._get_dispatch_mode(key) for key in (_MODE.PROXY, _MODE.FAKE, _MODE.FUNCTIONAL)]
    if any(modes) or torch._ops._get_dispatch_mode_pre_dispatch(_MODE.PROXY):
        return "a trace, or a mode with fake tensors"
    return None


def _tensors_among(
    parameters: Sequence[Parameter], values: Sequence[Any]
) -> list[tuple[Parameter, Any]]:
    owners = (value.buffer if isinstance(value, View) else value for value in values)
    return [(p, v) for p, v in zip(parameters, owners, strict=False) if isinstance(v, torch.Tensor)]


def _refuse_tangents(name: str, parameters: Sequence[Parameter], values: Sequence[Any]) -> None:
    for parameter, tensor in _tensors_among(parameters, values):
        if forward_ad.unpack_dual(tensor).tangent is not None:
            raise GradientError(f"{name}: '{parameter.name}' has a tangent, which a kernel drops")


def _refuse_watchers(name: str, parameters: Sequence[Parameter], values: Sequence[Any]) -> None:
    if is_watched() and _tensors_among(parameters, values):
        if tracer := _find_tracer():
            raise GradientError(
                f"{name}: {tracer} cannot see a direct call; {_gradient.USE_AN_OPERATOR}"
            )
        _refuse_tangents(name, parameters, values)


def _refuse_leaves(name: str, parameters: Sequence[Parameter], values: Sequence[Any]) -> None:
    for parameter, tensor in _tensors_among(parameters, values):
        base = tensor if tensor._base is None else tensor._base
        if parameter.role != "in" and tensor.requires_grad and (tensor.is_leaf or base.is_leaf):
            raise ArgumentError(
                f"{name}: '{parameter.name}' is written, and is a leaf that requires grad, or a "
                "view of one; call the kernel under torch.no_grad()"
            )


def launch(
    name: str,
    parameters: Sequence[Parameter],
    values: Sequence[Any],
    run: Callable[[], Sequence[Any]],
) -> Sequence[Any]:
    """`run` launches the kernel, and gives the arguments with the outputs filled in."""
    _refuse_watchers(name, parameters, values)
    return _record(name, parameters, values, run, _NOT_DERIVED)


def _derive(
    kernel: Kernel, values: Sequence[Any], constants: Constants, describe: Callable[[], Call]
) -> Derivative | str:
    wanted = _gradient.wanted_of(kernel.parameters, values) if torch.is_grad_enabled() else ()
    if not wanted or any(
        parameter.is_tensor and not isinstance(value, torch.Tensor | None)
        for parameter, value in zip(kernel.parameters, values, strict=True)
    ):
        return _NOT_DERIVED
    _refuse_leaves(kernel.name, kernel.parameters, values)
    return kernel.derive(describe(), constants, wanted)


def call(
    kernel: Kernel, values: Sequence[Any], sizes: dict[str, Any], constants: Constants
) -> Sequence[Any]:
    """A direct call. Gives the arguments with the outputs filled in."""
    name, parameters = kernel.name, kernel.parameters
    _refuse_watchers(name, parameters, values)
    derivative = _derive(kernel, values, constants, lambda: Call(name, parameters, values, sizes))
    if isinstance(derivative, str):
        return _record(
            name, parameters, values, lambda: kernel.run(values, sizes, constants), derivative
        )

    def launch_by_name(own: Kernel, arguments: dict[str, Any]) -> dict[str, Any]:
        names = [parameter.name for parameter in own.parameters]
        filled = own.run(
            [arguments.get(each) for each in names],
            {} if own is derivative.backward else sizes,
            constants if own is kernel else (),
        )
        return dict(zip(names, filled, strict=True))

    return _gradient.run(kernel, derivative, values, launch_by_name)


class Operator(Protocol):
    """A kernel as a custom operator."""

    op: Any
    kernel: Kernel
    constants: Constants

    def place(self, arguments: Sequence[Any]) -> list[Any]: ...

    def describe(self, values: Sequence[Any]) -> Call: ...

    def launch(self, kernel: Kernel, arguments: dict[str, Any]) -> dict[str, Any]: ...


def guard_operator(operator: Operator, has_backward: bool) -> None:
    """On its own, a custom operator drops tangents, and the gradients of what it mutates."""
    op, kernel = operator.op, operator.kernel
    usual = torch._library.autograd.make_autograd_impl(op._opoverload, op)
    outputs = [i for i, parameter in enumerate(kernel.parameters) if parameter.role == "out"]

    def differentiate(keys: Any, *arguments: Any) -> Any:
        values = operator.place(arguments)
        if forward_ad._current_level >= 0:
            _refuse_tangents(kernel.name, kernel.parameters, values)
        if has_backward or not (torch.is_grad_enabled() and _C._any_requires_grad(*arguments)):
            return usual(keys, *arguments)
        derivative = _derive(kernel, values, operator.constants, lambda: operator.describe(values))
        if not isinstance(derivative, str):
            return kernel.results(_gradient.run(kernel, derivative, values, operator.launch))

        def run() -> Sequence[Any]:
            with torch.no_grad():
                results = usual(keys, *arguments)
            made = dict(
                zip(outputs, [results] if len(outputs) == 1 else results or (), strict=True)
            )
            return [made.get(index, value) for index, value in enumerate(values)]

        return kernel.results(_record(kernel.name, kernel.parameters, values, run, derivative))

    for key in ("AutogradCPU", "AutogradCUDA"):
        op._lib.impl(op._name, differentiate, key, with_keyset=True)


def _record(
    name: str,
    parameters: Sequence[Parameter],
    values: Sequence[Any],
    run: Callable[[], Sequence[Any]],
    reason: str,
) -> Sequence[Any]:
    """Tells autograd which tensors `run` writes, from which, and why they have no gradient."""
    given = _tensors_among(parameters, values)
    sources = [tensor for _, tensor in given if tensor.requires_grad and torch.is_grad_enabled()]
    if sources:
        _refuse_leaves(name, parameters, values)
    # An output that is only overwritten is cut off from its past, and needs no derivative.
    reads_none = not sources or not any(p.role != "out" and t.requires_grad for p, t in given)

    filled = values
    try:
        filled = run()
    except ArgumentError:
        filled = ()
        raise
    finally:
        # A kernel that fails may have written too.
        for parameter, tensor in _tensors_among(parameters, filled):
            if parameter.role == "in":
                continue
            if reads_none and tensor.requires_grad and torch.is_grad_enabled():
                tensor.copy_(tensor.detach())
            elif not reads_none and tensor.is_floating_point():
                _gradient.Underived.apply(tensor, name, reason, *sources)
            else:
                torch.autograd.graph.increment_version(tensor)
    return filled
