"""Runs a kernel under autograd, with the backward program that the compiler derives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._errors import GradientError
from ._kernel import Derivative, Kernel
from ._native import Parameter

Launch = Callable[[Kernel, dict[str, Any]], Mapping[str, Any]]
"""Runs a kernel on arguments by name, and gives at least its outputs by name."""


USE_AN_OPERATOR = "make it an operator with torch_op"


class Underived(torch.autograd.Function):
    """Puts a kernel's result in the graph, where a backward pass that reaches it fails."""

    @staticmethod
    def forward(ctx: Any, result: Any, name: str, reason: str, *_: Any) -> Any:
        ctx.name, ctx.reason = name, reason
        ctx.mark_dirty(result)
        return result

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise GradientError(
            f"{ctx.name}: this call has no gradient; {USE_AN_OPERATOR} and a backward, "
            f"or detach its arguments\n{ctx.reason}"
        )


def _is_float(parameter: Parameter) -> bool:
    return parameter.is_tensor and parameter.type[0] in "fbe" and parameter.type != "bool"


def wanted_of(parameters: Sequence[Parameter], values: Sequence[Any]) -> tuple[str, ...]:
    """The tensors that a kernel reads, and whose gradients autograd may ask for."""
    return tuple(
        parameter.name
        for parameter, value in zip(parameters, values, strict=False)
        if isinstance(value, torch.Tensor)
        and value.requires_grad
        and parameter.role != "out"
        and _is_float(parameter)
    )


@dataclass
class _Plan:
    kernel: Kernel
    derivative: Derivative
    launch: Launch
    arguments: dict[str, Any]
    wanted: tuple[str, ...]

    @property
    def results(self) -> list[Parameter]:
        """What autograd sees as made by the call. Other written tensors change in place."""
        return [
            p
            for p in self.kernel.parameters
            if p.role == "out" or (p.role == "inout" and _is_float(p))
        ]


class _Derived(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: _Plan, *_: Any) -> Any:
        values, backward = dict(plan.arguments), plan.derivative.backward
        for parameter in plan.results:
            if values[parameter.name] is not None:
                values[parameter.name] = values[parameter.name].clone()
        values |= plan.launch(plan.derivative.forward or plan.kernel, values)
        known = [p for p in backward.parameters if p.name in values]
        ctx.names = [p.name for p in known if p.is_tensor]
        ctx.save_for_backward(*(values[name] for name in ctx.names))
        ctx.scalars = {p.name: values[p.name] for p in known if not p.is_tensor}
        ctx.seeds = [p.name for p in backward.parameters if p.role == "in" and p not in known]
        ctx.seeded = [_is_float(parameter) for parameter in plan.results]
        ctx.name, ctx.derivative, ctx.launch = plan.kernel.name, plan.derivative, plan.launch
        return tuple(values[parameter.name] for parameter in plan.results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        if ctx.derivative.has_atomics and torch.are_deterministic_algorithms_enabled():
            raise GradientError(
                f"{ctx.name}: its derived backward pass adds with atomics, in no fixed order; "
                "give torch_op a backward of your own"
            )
        seeds = [g.contiguous() for g, takes in zip(gradients, ctx.seeded, strict=True) if takes]
        values = dict(zip([*ctx.names, *ctx.seeds], [*ctx.saved_tensors, *seeds], strict=True))
        backward = ctx.derivative.backward
        with torch.no_grad():
            made = ctx.launch(backward, values | ctx.scalars)
        results = [made[p.name] for p in backward.parameters if p.role == "out"]
        sources = [x for x in values.values() if x.requires_grad and torch.is_grad_enabled()]
        for result in results if sources else ():
            Underived.apply(
                result, ctx.name, "a derived gradient has no derivative itself", *sources
            )
        return None, *results


def run(
    kernel: Kernel,
    derivative: Derivative,
    values: Sequence[Any],
    launch: Launch,
) -> list[Any]:
    """Gives the arguments with the outputs filled in. A given tensor takes its result by a copy."""
    arguments = {p.name: value for p, value in zip(kernel.parameters, values, strict=True)}
    plan = _Plan(kernel, derivative, launch, arguments, wanted_of(kernel.parameters, values))
    results = _Derived.apply(plan, *(arguments[name] for name in plan.wanted))
    filled = dict(arguments)
    for parameter, result in zip(plan.results, results, strict=True):
        given = arguments[parameter.name]
        filled[parameter.name] = result if given is None else given.copy_(result)
    for parameter in kernel.parameters:
        if parameter.role == "inout" and not _is_float(parameter):
            torch.autograd.graph.increment_version(arguments[parameter.name])
    return list(filled.values())
