"""Sizes and strides, which are integers or SymPy expressions in a graph's symbols."""

import contextvars
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions

Size = Any
# That of the graph which is being lowered, if it has symbols.
shape_env: contextvars.ContextVar[Any] = contextvars.ContextVar("shape_env", default=None)


class UnsupportedError(Exception):
    """An op stays in PyTorch. The text says why."""


def size_of(value: Any) -> Size:
    if isinstance(value, torch.SymInt):
        value = value.node.expr
    return int(value) if isinstance(value, sympy.Integer) else value


def stride_of(value: Any) -> Size:
    """PyTorch keeps an empty tensor's strides at 1 or more, which no element needs."""
    stride = size_of(value)
    if is_static(stride):
        return stride
    return size_of(
        stride.replace(
            lambda own: isinstance(own, functions.Max) and own.args[0] == 1,
            lambda own: functions.Max(*own.args[1:]),
        )
    )


def is_static(size: Size) -> bool:
    return isinstance(size, int | sympy.Integer)


def hint(size: Size) -> int:
    """Its value in the call that was traced. It orders and prices, and decides no result."""
    if is_static(size):
        return int(size)
    return int(shape_env.get().size_hint(size, allow_none=True) or 1024)


def is_known(condition: Any) -> bool:
    """Whether it holds for all sizes that the graph serves."""
    if not isinstance(condition, sympy.Basic) or not condition.free_symbols:
        return bool(condition)
    return shape_env.get()._maybe_evaluate_static(condition) is sympy.true


def same(one: Size, other: Size) -> bool:
    return bool(one == other) or (not is_static(gap := one - other) and sympy.expand(gap) == 0)


def exact_quotient(size: Size, divisor: Size) -> Size | None:
    if is_static(size) and is_static(divisor):
        return int(size) // int(divisor) if divisor and size % divisor == 0 else None
    quotient = sympy.cancel(sympy.sympify(size) / divisor)
    return size_of(sympy.factor(quotient)) if sympy.denom(quotient) == 1 else None


def floor_div(size: Size, divisor: Size) -> Size:
    if is_static(size) and is_static(divisor):
        return int(size) // int(divisor)
    return size_of(functions.FloorDiv(size, divisor))


def ceil_div(size: Size, divisor: Size) -> Size:
    return floor_div(size + divisor - 1, divisor)


_INFIX = {
    sympy.Add: " + ",
    sympy.Mul: " * ",
    functions.FloorDiv: " / ",
    functions.CleanDiv: " / ",
    functions.Mod: " % ",
    functions.PythonMod: " % ",
    sympy.Mod: " % ",
}
_CALLS = {functions.Max: "max", functions.Min: "min", sympy.Max: "max", sympy.Min: "min"}


def spell(size: Size) -> str:
    """As an operand in tile source."""
    if is_static(size) or isinstance(size, sympy.Symbol):
        return str(size)
    if isinstance(size, sympy.Pow) and is_static(size.exp) and size.exp > 0:
        return f"({' * '.join([spell(size.base)] * size.exp)})"
    if type(size) in _INFIX:
        return f"({_INFIX[type(size)].join(map(spell, size.args))})"
    if type(size) not in _CALLS:
        raise UnsupportedError(f"the size {size} is not integer arithmetic")
    text, *rest = map(spell, size.args)
    for other in rest:
        text = f"{_CALLS[type(size)]}({text}, {other})"
    return text
