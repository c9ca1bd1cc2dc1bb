"""Runs a function through hkc beside eager PyTorch. HKC_TEST_DEVICES=cuda puts both on the card."""

import copy
import os

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = "cuda" if os.environ.get("HKC_TEST_DEVICES") == "cuda" else "cpu"
torch.backends.cudnn.allow_tf32 = False


def compiled(function, dynamic=False, **options):
    options = {"fallback": False} | options
    return torch.compile(function, backend="hkc", fullgraph=True, dynamic=dynamic, options=options)


def randn(*shape, dtype=torch.float32, grad=False):
    return torch.randn(shape, device=DEVICE).to(dtype).requires_grad_(grad)


def results_and_gradients(function, arguments, parameters=()):
    arguments = tree_map_only(
        torch.Tensor, lambda x: x.detach().requires_grad_(x.requires_grad), arguments
    )
    results = [x for x in tree_leaves(function(*arguments)) if isinstance(x, torch.Tensor)]
    inputs = [x for x in (*tree_leaves(arguments), *parameters) if getattr(x, "requires_grad", 0)]
    outputs = [x for x in results if x.requires_grad]
    weights = [torch.arange(x.numel()).view(x.shape).cos().to(x) for x in outputs]
    return results + list(
        torch.autograd.grad(outputs, inputs, weights, materialize_grads=True) if outputs else ()
    )


def assert_close(actual, expected, tolerance):
    assert len(actual) == len(expected)
    for number, (got, wanted) in enumerate(zip(actual, expected)):
        scale = wanted.double().nan_to_num(0, 0, 0).abs().max().item() if wanted.numel() else 0
        margin = tolerance * max(scale, 0.01) if wanted.is_floating_point() else 0
        torch.testing.assert_close(
            got,
            wanted,
            rtol=0,
            atol=margin,
            equal_nan=True,
            msg=lambda text, n=number: f"{n}: {text}",
        )


def agrees(function, *arguments, tolerance=2e-5, reference=None, through=None, **options):
    """In results, and in the gradients of arguments and parameters."""
    is_module = isinstance(function, torch.nn.Module)
    reference = reference or (copy.deepcopy(function) if is_module else function)
    expected = results_and_gradients(
        reference, arguments, list(reference.parameters()) if is_module else ()
    )
    through = through or compiled(function, **options)
    actual = results_and_gradients(
        through, arguments, list(function.parameters()) if is_module else ()
    )
    assert_close(actual, expected, tolerance)
    if is_module:
        assert_close(list(function.buffers()), list(reference.buffers()), tolerance)
