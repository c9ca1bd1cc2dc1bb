"""Unchanged PyTorch through hkc: a back end for `torch.compile`, and attention for eager code."""

# Importing these fills the table of lowerings.
from . import _convolution, _flex, _indexing, _pointwise, _pooling, _products, _random, _reductions  # noqa: F401
from ._backend import backend
from ._graph import FallbackWarning
from ._hooks import register_attention
from ._sdpa import attention

__all__ = ["FallbackWarning", "attention", "backend", "register_attention"]
