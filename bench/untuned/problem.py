"""What a kernel is asked to do, and how its results are judged."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from race import Launch

Tensor = Any
_ELEMENTS_AT_ONCE = 2**24


@dataclass
class Problem:
    """Made by the function with the kernel's name, from the case's steering arguments."""

    # The kernel's `in` and `inout` tensors, in order.
    inputs: Sequence[Tensor]
    # Gives the error of the results, which are the `out` tensors and then the `inout` ones.
    judge: Callable[..., float]
    # Each gives its results in the same order.
    peers: dict[str, Launch]
    tolerance: float = 0.02
    # What the kernel adds to. Clearing it is part of hkc's time.
    accumulator: Tensor | None = None


def as_tuple(results: Any) -> tuple[Tensor, ...]:
    if results is None:
        return ()
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _worst_error(actual: Tensor, expected: Tensor) -> float:
    if actual.shape != expected.shape:
        return math.inf
    ours, theirs = (x.reshape(-1).split(_ELEMENTS_AT_ONCE) for x in (actual, expected))
    typical = (sum(piece.double().square().sum() for piece in theirs) / expected.numel()).sqrt()
    errors = [
        ((a.double() - b.double()).abs() / (b.double().abs() + typical)).max()
        for a, b in zip(ours, theirs, strict=True)
    ]
    worst = float(torch.stack(errors).max())
    return math.inf if math.isnan(worst) else worst


def near(reference: Callable[[], Any]) -> Callable[..., float]:
    """Judges by the worst element's error, over its magnitude plus the root mean square.

    The reference is computed at first need, and may leave out the last results.
    """
    expected: list[Tensor] = []

    def judge(*results: Tensor) -> float:
        expected[:] = expected or as_tuple(reference())
        return max(_worst_error(results[i], tensor) for i, tensor in enumerate(expected))

    return judge


def normal(*shape: int, deviation: float = 1) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16).normal_(std=deviation)


def fused(function: Callable[..., Any]) -> Any:
    return torch.compile(function, dynamic=False)


def eager_and_compiled(function: Callable[..., Any], *inputs: Tensor) -> dict[str, Launch]:
    compiled = fused(function)
    return {"eager": lambda: function(*inputs), "compile": lambda: compiled(*inputs)}


def in_blocks(function: Callable[..., Any], *tensors: Tensor, rows: int = 256) -> list[Tensor]:
    """Applies a function a few rows at a time, since many cases share the card's memory."""
    blocks = [as_tuple(function(*block)) for block in zip(*(x.split(rows) for x in tensors))]
    return [torch.cat(pieces) for pieces in zip(*blocks)]
