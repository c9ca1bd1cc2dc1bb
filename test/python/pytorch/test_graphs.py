"""A quick part of what graphs.py checks."""

import graphs
import pytest


@pytest.mark.parametrize("seed", [*range(1, 11), 19, 36])
def test_random_graph(seed):
    graphs.check(seed)
