"""Top-k, sorting and sampling."""

import math

import torch
from race import Launch

from ..problem import Problem, Tensor, near

LOGIT_DEVIATION = 3


def best(T: int, N: int, TOP: int) -> Problem:
    x = torch.randn(T, N)

    def judge(values: Tensor, places: Tensor) -> float:
        """Places are judged by what they hold, since ties may go either way."""
        return near(lambda: [x.topk(TOP).values] * 2)(values, x.gather(1, places.long()))

    return Problem([x], judge, {"eager": lambda: x.topk(TOP)}, tolerance=0)


tournament = best


def bitonic(T: int, LEVELS: int) -> Problem:
    x = torch.randn(T, 2**LEVELS)
    return Problem([x], near(lambda: x.sort().values), {"eager": x.sort}, tolerance=0)


def _draw(weights: Tensor) -> Tensor:
    """The first of exponential clocks to ring. torch.multinomial would wait for the card."""
    return weights.div(torch.empty_like(weights).exponential_()).argmax(1, keepdim=True)


def _sampling(logits: Tensor, setting: Tensor, nucleus: Tensor, peer: Launch) -> Problem:
    def judge(tokens: Tensor) -> float:
        """The mass above a fair draw is uniform in the nucleus. Gives its mean's z-score."""
        chances = logits.softmax(1)
        drawn = chances.gather(1, tokens.long().view(-1, 1))
        likelier = chances.where(chances > drawn, 0).sum(1)
        if (likelier > nucleus * 1.001).any():
            return math.inf
        quantiles = (likelier + drawn.view(-1) / 2) / nucleus
        return abs(float(quantiles.mean()) - 0.5) * math.sqrt(12 * len(quantiles))

    return Problem([logits, setting], judge, {"eager": peer}, tolerance=4)


def sample(T: int, V: int, Temperature: Tensor, seed: int) -> Problem:
    logits = LOGIT_DEVIATION * torch.randn(T, V)
    return _sampling(logits, Temperature, torch.ones(T), lambda: _draw(logits.softmax(1)))


def sample_top_p(T: int, V: int, TopP: Tensor, seed: int) -> Problem:
    logits = LOGIT_DEVIATION * torch.randn(T, V)

    def by_sorting() -> Tensor:
        chances, tokens = logits.softmax(1).sort(descending=True)
        is_inside = chances.cumsum(1) - chances < TopP.unsqueeze(1)
        return tokens.gather(1, _draw(chances * is_inside))

    return _sampling(logits, TopP, TopP, by_sorting)
