"""Sums and scans, along rows and across them."""

from typing import Any

import torch

from ..problem import Problem, Tensor, eager_and_compiled, fused, in_blocks, near, normal

EPS = 1e-5


def norm_gradients(T: int, N: int) -> Problem:
    x, gain, delta, sums = normal(T, N), normal(N), normal(T, N), torch.empty(2, N)
    variance, centre = torch.var_mean(x.float(), 1, correction=0, keepdim=True)
    scale = (variance + EPS).rsqrt()

    def backward(x: Tensor, gain: Tensor, delta: Tensor) -> Any:
        # The gain stands in for the shift, of which only the shape and the type matter.
        return torch.ops.aten.native_layer_norm_backward(
            delta, x, [N], centre, scale, gain, gain, [True, True, True]
        )

    return Problem(
        [x, gain, centre.view(T), scale.view(T), delta, *sums],
        near(lambda: backward(x.float(), gain.float(), delta.float())),
        eager_and_compiled(backward, x, gain, delta),
        accumulator=sums,
    )


def rmsnorm_backward(T: int, N: int) -> Problem:
    def backward(x: Tensor, gain: Tensor, delta: Tensor) -> Any:
        scale = torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + EPS)
        unit, pulled = x * scale, delta.float() * gain
        dx = scale * (pulled - x * scale**2 * (pulled * x).mean(-1, keepdim=True))
        return dx.bfloat16(), (delta * unit).sum(0)

    inputs, sums = [normal(T, N), normal(N), normal(T, N)], torch.empty(N)
    judge, compiled = near(lambda: backward(*inputs)), fused(backward)
    return Problem([*inputs, sums], judge, {"compile": lambda: compiled(*inputs)}, accumulator=sums)


def columns(T: int, N: int) -> Problem:
    x = normal(T, N)
    judge = near(lambda: x.sum(0, dtype=torch.float64))
    return Problem([x], judge, {"eager": lambda: x.sum(0, dtype=torch.float32)}, tolerance=1e-4)


def energy(N: int) -> Problem:
    x, total = torch.randn(N), torch.empty(1)
    judge = near(lambda: x.double().pow(2).sum(0, keepdim=True))
    return Problem([x, total], judge, {"eager": lambda: x.dot(x).view(1)}, 1e-4, accumulator=total)


def wide_softmax(T: int, N: int) -> Problem:
    x = normal(T, N)
    judge = near(lambda: x.softmax(1, dtype=torch.float32))
    return Problem([x], judge, eager_and_compiled(lambda rows: rows.softmax(1), x))


def cross_entropy(T: int, V: int, Label: Tensor) -> Problem:
    def both_passes(logits: Tensor, label: Tensor) -> Any:
        label = label.long().unsqueeze(1)
        log_mass = logits.float().logsumexp(1, keepdim=True)
        one_hot = torch.arange(V, device=logits.device).eq(label).float()
        gradient = torch.exp(logits - log_mass) - one_hot
        return (log_mass - logits.gather(1, label)).squeeze(1), gradient.bfloat16()

    logits, compiled = normal(T, V), fused(both_passes)
    judge = near(lambda: in_blocks(both_passes, logits, Label))
    # The kernel writes over its logits.
    return Problem([logits.clone(), Label], judge, {"compile": lambda: compiled(logits, Label)})


def prefix(T: int, N: int) -> Problem:
    x = torch.randn(T, N)
    judge = near(lambda: x.cumsum(1, dtype=torch.float64))
    return Problem([x], judge, {"eager": lambda: x.cumsum(1)}, tolerance=1e-3)
