"""For each kernel, a function of its name that gives its inputs, reference and peers."""

from collections.abc import Callable

from ..problem import Problem
from . import attention, convolution, matmul, recurrence, reduction, selection, update


def maker_of(kernel: str) -> Callable[..., Problem]:
    modules = (attention, convolution, matmul, recurrence, reduction, selection, update)
    (maker,) = (vars(module)[kernel] for module in modules if kernel in vars(module))
    return maker
