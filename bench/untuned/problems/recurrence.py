"""Linear attention. Tensors are [request, token, head, width]."""

import torch
from torch.nn import functional

from ..problem import Problem, Tensor, near, normal


def _step_by_step(q: Tensor, k: Tensor, v: Tensor, gate: Tensor, rate: Tensor = None) -> Tensor:
    """The recurrence itself, with no chunks. With `rate`, it is the delta rule."""
    queries, keys, values = (x.float().unsqueeze(-2).unbind(1) for x in (q, k, v))
    memory, results = torch.zeros_like(keys[0].mT * values[0]), []
    for t, kept in enumerate(gate.exp()[..., None, None].unbind(1)):
        memory, written = memory * kept, values[t]
        if rate is not None:
            written = (written - keys[t] @ memory) * rate[:, t, :, None, None]
        memory.addcmul_(keys[t].mT, written)
        results.append(queries[t] @ memory)
    return torch.stack(results, 1).squeeze(-2)


def _problem(tokens: tuple[int, int, int], D: int, DV: int, *rate: Tensor) -> Problem:
    # Keys of length 1 keep the delta rule stable.
    keys = functional.normalize(normal(*tokens, D), dim=-1)
    inputs = [normal(*tokens, D), keys, normal(*tokens, DV), torch.rand(tokens) / -10, *rate]

    def triton() -> Tensor:
        from ..triton_recurrence import recur

        return recur(*inputs)

    return Problem(inputs, near(lambda: _step_by_step(*inputs)), {"Triton": triton}, tolerance=0.1)


def state_space(B: int, S: int, H: int, D: int, DV: int) -> Problem:
    return _problem((B, S, H), D, DV)


def delta_rule(B: int, S: int, H: int, D: int, DV: int) -> Problem:
    return _problem((B, S, H), D, DV, torch.rand(B, S, H))
