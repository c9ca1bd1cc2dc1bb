"""A seeded part of what opinfo.py checks."""

import random

import opinfo
import pytest
import torch

# Others fall back, in whole or for some arguments: docs/pytorch.md lists them.
CHOSEN = random.Random(0).sample(opinfo.operators(), 60)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_samples(dtype):
    outcomes = {opinfo.name_of(op): opinfo.check(op, dtype, 1) for op in CHOSEN}
    assert not {name: detail for name, (outcome, detail) in outcomes.items() if outcome == "WRONG"}
    assert sum(outcome == "right" for outcome, _ in outcomes.values()) >= 30
