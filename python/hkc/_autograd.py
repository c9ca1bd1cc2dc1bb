"""Keeps PyTorch's gradients and traces right around a launch, which PyTorch cannot see."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import _C
from torch._C import (
    _are_functorch_transforms_active,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad

from ._errors import ArgumentError, GradientError
from ._native import Parameter
from ._tensors import View

_USE_AN_OPERATOR = "make it an operator with torch_op"
_MODE = _C._TorchDispatchModeKey


class _Underived(torch.autograd.Function):
    """Puts a kernel's result in the graph, where a backward pass that reaches it fails."""

    @staticmethod
    def forward(ctx: Any, result: Any, name: str, *_: Any) -> Any:
        ctx.name = name
        ctx.mark_dirty(result)
        return result

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise GradientError(
            f"{ctx.name}: this call has no gradient; {_USE_AN_OPERATOR} and a backward, "
            "or detach its arguments"
        )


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


def launch(
    name: str,
    parameters: Sequence[Parameter],
    values: Sequence[Any],
    run: Callable[[], Sequence[Any]],
) -> Sequence[Any]:
    """`run` launches the kernel, and gives the arguments with the outputs filled in."""
    if is_watched() and _tensors_among(parameters, values):
        if tracer := _find_tracer():
            raise GradientError(f"{name}: {tracer} cannot see a direct call; {_USE_AN_OPERATOR}")
        _refuse_tangents(name, parameters, values)
    return _record(name, parameters, values, run)


def guard_operator(op: Any, name: str, inputs: Sequence[Parameter]) -> None:
    """On its own, a custom operator drops tangents, and the gradients of what it mutates."""
    usual = torch._library.autograd.make_autograd_impl(op._opoverload, op)
    mutates = any(parameter.role == "inout" for parameter in inputs)

    def differentiate(keys: Any, *arguments: Any) -> Any:
        if forward_ad._current_level >= 0:
            _refuse_tangents(name, inputs, arguments)
        if not (mutates and torch.is_grad_enabled() and _C._any_requires_grad(*arguments)):
            return usual(keys, *arguments)
        results = []

        def run() -> Sequence[Any]:
            results.append(usual(keys, *arguments))
            return arguments

        _record(name, inputs, arguments, run)
        return results[0]

    for key in ("AutogradCPU", "AutogradCUDA"):
        op._lib.impl(op._name, differentiate, key, with_keyset=True)


def _record(
    name: str,
    parameters: Sequence[Parameter],
    values: Sequence[Any],
    run: Callable[[], Sequence[Any]],
) -> Sequence[Any]:
    """Tells autograd which tensors `run` writes, and from which."""
    given = _tensors_among(parameters, values)
    sources = [tensor for _, tensor in given if tensor.requires_grad and torch.is_grad_enabled()]
    written = [(parameter, tensor) for parameter, tensor in given if parameter.role != "in"]
    for parameter, tensor in written if sources else ():
        base = tensor if tensor._base is None else tensor._base
        if tensor.requires_grad and (tensor.is_leaf or base.is_leaf):
            raise ArgumentError(
                f"{name}: '{parameter.name}' is written, and is a leaf that requires grad, or a "
                "view of one; call the kernel under torch.no_grad()"
            )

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
            if sources and tensor.is_floating_point():
                _Underived.apply(tensor, name, *sources)
            else:
                torch.autograd.graph.increment_version(tensor)
    return filled
