"""Elementwise work, copies and scatters."""

import torch
from race import Launch
from torch.nn import functional

from ..problem import Problem, Tensor, eager_and_compiled, fused, near, normal
from ..steering import ADAMW_STEPS


def adamw(
    N: int, rate: float, beta1: float, beta2: float, eps: float, decay: float, **_: float
) -> Problem:
    weight, grad, mean, square = torch.randn(N), torch.randn(N), torch.randn(N), torch.rand(N)
    steps = torch.tensor(float(ADAMW_STEPS))
    options = {"lr": rate, "beta1": beta1, "beta2": beta2, "eps": eps, "weight_decay": decay}

    def step(state: list[Tensor]) -> list[Tensor]:
        weights, means, squares = ([x] for x in state)
        torch._fused_adamw_(
            weights, [grad], means, squares, [], [steps], **options, amsgrad=False, maximize=False
        )
        return state

    # Each updates its own copy. The reference is taken before the peer's first step.
    theirs = [weight.clone(), mean.clone(), square.clone()]
    judge = near(lambda: step([x.clone() for x in theirs]))
    return Problem([weight, grad, mean, square], judge, {"fused AdamW": lambda: step(theirs)}, 1e-4)


def scatter_rows(T: int, V: int, N: int, Place: Tensor) -> Problem:
    rows, table = torch.randn(T, N), torch.empty(V, N)
    peers: dict[str, Launch] = {
        "index_add": lambda: torch.zeros_like(table).index_add_(0, Place, rows),
        "eager": lambda: torch.ops.aten.embedding_dense_backward(rows, Place, V, -1, False),
    }
    judge = near(lambda: torch.zeros_like(table).double().index_add_(0, Place, rows.double()))
    return Problem([rows, Place, table], judge, peers, tolerance=2e-3, accumulator=table)


def count(N: int, Bins: int, Values: Tensor) -> Problem:
    """torch.bincount waits for the card, so the peer counts floats."""
    floats, counts = Values.float(), torch.empty(Bins, dtype=torch.int32)
    judge = near(lambda: torch.bincount(Values, minlength=Bins))
    peers: dict[str, Launch] = {"histc": lambda: torch.histc(floats, Bins, min=0, max=Bins)}
    return Problem([Values, counts], judge, peers, tolerance=0, accumulator=counts)


def swiglu(both: Tensor) -> Tensor:
    half = both.shape[1] // 2
    return (functional.silu(both[:, :half].float()) * both[:, half:]).bfloat16()


def gate_halves(T: int, N: int) -> Problem:
    both, compiled = normal(T, 2 * N), fused(swiglu)
    return Problem([both], near(lambda: swiglu(both)), {"compile": lambda: compiled(both)})


def transpose(M: int, N: int) -> Problem:
    x = normal(M, N)
    peers = eager_and_compiled(lambda matrix: matrix.T.contiguous(), x)
    return Problem([x], near(lambda: x.T), peers, tolerance=0)
