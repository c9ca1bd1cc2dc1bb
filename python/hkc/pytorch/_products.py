"""Matrix products."""

from collections.abc import Sequence
from typing import Any

import torch

from ._lowering import Op, lowers, wide
from ._operands import Operand
from ._source import Kernel


def dot(
    k: Kernel, axes: Sequence[str], a: str, b: str, type_name: str, is_tf32: bool = False
) -> str:
    a, b = (k.spread(x, type_name, axes) for x in (a, b))
    if is_tf32 and type_name == "f32":
        a, b = f"tf32({a})", f"tf32({b})"
    return k.let(f"dot[{', '.join(axes)}]({a}, {b})")


def allows_tf32(op: Op, library: Any) -> bool:
    return op.is_cuda and torch.version.hip is None and library.fp32_precision == "tf32"


@lowers("addmm baddbmm")
def _add_product(
    op: Op, bias: Operand | None, a: Operand, b: Operand, *_: Any, beta: Any = 1, alpha: Any = 1
) -> None:
    result, number = op.result, wide(op.result.type)
    result.buffer.is_anchored = True
    with op.kernel() as k:
        *batch, m, n = i = k.axes(result.shape)
        j = k.axis(a.shape[-1])
        is_tf32 = allows_tf32(op, torch.backends.cuda.matmul)
        value = dot(k, [j], k.load(a, [*batch, m, j]), k.load(b, [*batch, j, n]), a.type, is_tf32)
        if alpha != 1:
            value = f"{value} * {k.number(alpha, number)}"
        if bias and beta != 0:
            value += f" + {k.load(bias.expand(result.shape), i)}"
            value += "" if beta == 1 else f" * {k.number(beta, number)}"
        k.store(result, i, value)


@lowers("mm bmm _int_mm")
def _product(op: Op, a: Operand, b: Operand, *_: Any) -> None:
    _add_product(op, None, a, b)
