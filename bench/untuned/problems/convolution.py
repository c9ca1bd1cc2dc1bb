"""Convolutions, channels last."""

import torch
from torch.nn import functional

from ..problem import Problem, Tensor, fused, near, normal


def convolve(B: int, H: int, W: int, C: int, F: int) -> Problem:
    images, filters = normal(B, H, W, C), normal(F, 3, 3, C)
    # cuDNN tries its algorithms at the first call, and keeps the fastest.
    torch.backends.cudnn.benchmark = True

    def library(images: Tensor, filters: Tensor) -> Tensor:
        result = functional.conv2d(images.movedim(3, 1), filters.movedim(3, 1), padding=1)
        return result.movedim(1, 3)

    judge = near(lambda: library(images.float(), filters.float()))
    return Problem([images, filters], judge, {"cuDNN": lambda: library(images, filters)})


def short_convolution(B: int, S: int, C: int) -> Problem:
    def mix(tokens: Tensor, taps: Tensor) -> Tensor:
        history = functional.pad(tokens.float(), (0, 0, len(taps) - 1, 0))
        terms = [history.narrow(1, tap, S) * taps[tap].float() for tap in range(len(taps))]
        return functional.silu(sum(terms)).bfloat16()

    inputs, compiled = [normal(B, S, C), normal(4, C)], fused(mix)
    return Problem(inputs, near(lambda: mix(*inputs)), {"compile": lambda: compiled(*inputs)})
