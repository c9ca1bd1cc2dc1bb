"""Runs PyTorch's own samples of its operators through hkc, with no fallback, beside eager PyTorch.

usage: opinfo.py [REGEX] [--samples N] [--types f32,bf16] [--backward] [--dynamic] [--share I/N]
"""

import argparse
import collections
import random
import re
import sys
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

sys.path.append(str(Path(__file__).resolve().parents[3] / "python"))

TYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f64": torch.float64,
    "i64": torch.int64,
    "i8": torch.int8,
    "u8": torch.uint8,
    "bool": torch.bool,
}
TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 2.5e-2}
# Their values are random or undefined. test_compile.py checks the distributions.
UNDEFINED = re.compile(
    r"empty|^rand|dropout|rrelu|resize|fractional|^(bernoulli|cauchy|exponential|geometric|"
    r"log_normal|multinomial|normal|uniform)|multi_head_attention"
)
LARGEST = 100_000


def name_of(op):
    return op.name + (f".{op.variant_test_name}" if op.variant_test_name else "")


def operators():
    return [op for op in op_db if not UNDEFINED.search(op.name)]


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def is_defined(op, sample):
    """Whether PyTorch promises one result."""
    if sample.kwargs.get("dropout_p"):
        return False
    # One ulp of such a sum is a thousandth of its gradient.
    if op.name == "logcumsumexp" and sample.input.requires_grad and (sample.input > 1000).any():
        return False
    tensors = tensors_in((sample.input, sample.args))
    return (
        all(x.layout == torch.strided for x in tensors)
        and sum(map(torch.numel, tensors)) <= LARGEST
    )


def choose_samples(op, dtype, count, seed, backward):
    torch.manual_seed(seed)
    samples = op.sample_inputs("cpu", dtype, requires_grad=backward)
    samples = [sample for sample in samples if is_defined(op, sample)]
    chosen = random.Random(f"{seed} {dtype}").sample(samples, min(count, len(samples)))
    is_strided = "as_strided" in op.name
    return [
        own.noncontiguous() if n % 3 == 2 and not is_strided else own
        for n, own in enumerate(chosen)
    ]


def evaluate(function, arguments, backward, widen=False):
    def fresh(x):
        if x.layout != torch.strided or (x.storage_offset() and not widen):
            return x
        dtype = torch.float64 if widen and x.is_floating_point() else x.dtype
        if 0 in x.stride():
            return x.detach().to(dtype).requires_grad_(x.requires_grad)
        own = torch.empty_strided(x.shape, x.stride(), dtype=dtype).copy_(x.detach())
        return own.requires_grad_(x.requires_grad)

    args, kwargs = tree_map_only(torch.Tensor, fresh, arguments)
    results = tree_leaves(function(*args, **kwargs))
    inputs = [x for x in tensors_in((args, kwargs)) if x.requires_grad]
    outputs = [x for x in tensors_in(results) if x.requires_grad]
    if backward and outputs:
        weights = [torch.arange(x.numel()).view(x.shape).cos().to(x.dtype) for x in outputs]
        results += torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)
    return results


def compare(actual, expected, precise):
    """An element may agree with eager PyTorch in its own type, or in f64."""
    assert len(actual) == len(expected)
    for number, (got, wanted) in enumerate(zip(actual, expected)):
        if (
            not isinstance(wanted, torch.Tensor)
            or wanted.dtype not in TOLERANCES
            or wanted.layout != torch.strided
        ):
            torch.testing.assert_close(got, wanted, equal_nan=True) if isinstance(
                wanted, torch.Tensor
            ) else None
            assert isinstance(wanted, torch.Tensor) or got == wanted, f"{got} is not {wanted}"
            continue
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), f"{got.shape} {got.dtype}"
        tolerance, got = TOLERANCES[wanted.dtype], got.double()
        scale = wanted.nan_to_num(0, 0, 0).abs().double().mean().nan_to_num(0).item()
        close = torch.zeros(got.shape, dtype=torch.bool)
        for own in (wanted, *precise[number : number + 1]):
            if own.shape == got.shape:
                close |= torch.isclose(
                    got, own.double(), tolerance, tolerance * max(scale, 1e-2), True
                )
        assert close.all(), (
            f"result {number}: {got[~close][:3].tolist()} is not {wanted[~close][:3].tolist()}"
        )


def check(op, dtype, count, seed=0, backward=False, dynamic=False):
    """Gives "right", "falls back", "not traced", "no samples" or "WRONG", and a detail."""
    if dtype not in (
        op.supported_backward_dtypes("cpu") if backward else op.supported_dtypes("cpu")
    ):
        return "no samples", ""
    outcome = "no samples", ""
    for sample in choose_samples(op, dtype, count, seed, backward):
        arguments = (sample.input, *sample.args), sample.kwargs

        def call(*args, **kwargs):
            return op.op(*args, **kwargs)

        try:
            expected = evaluate(call, arguments, backward)
        except Exception:
            continue
        try:
            precise = evaluate(call, arguments, backward, widen=True)
        except Exception:
            precise = []
        torch._dynamo.reset()
        compiled = torch.compile(
            call, backend="hkc", fullgraph=True, dynamic=dynamic, options={"fallback": False}
        )
        try:
            compare(evaluate(compiled, arguments, backward), expected, precise)
        except Exception as error:
            if found := re.search(r"hkc cannot compile (.*)", str(error)):
                return "falls back", found[1]
            torch._dynamo.reset()
            try:
                control = torch.compile(call, backend="aot_eager", fullgraph=True, dynamic=dynamic)
                compare(evaluate(control, arguments, backward), expected, precise)
            except Exception:
                outcome = max(outcome, ("not traced", ""))
                continue
            return (
                "WRONG",
                f"{type(error).__name__}: {str(error)[:500]}\n    {sample.summary()[:400]}",
            )
        outcome = "right", ""
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regex", nargs="?", default="")
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--types", default="f32,bf16")
    parser.add_argument("--backward", action="store_true")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--share", default="0/1")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    first, step = map(int, options.share.split("/"))
    totals = collections.Counter()
    for op in [op for op in operators() if re.search(options.regex, name_of(op))][first::step]:
        outcomes = set()
        for name in options.types.split(","):
            settings = options.samples, options.seed, options.backward, options.dynamic
            outcome, detail = check(op, TYPES[name], *settings)
            outcomes.add(outcome)
            print(f"{name_of(op)} {name}: {outcome} {detail}", flush=True)
        totals[
            min(outcomes, key=["WRONG", "falls back", "right", "not traced", "no samples"].index)
        ] += 1
    print(dict(totals))
    return int(totals["WRONG"] > 0)


if __name__ == "__main__":
    sys.exit(main())
