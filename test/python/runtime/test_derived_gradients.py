"""Derived backward programs, against PyTorch's gradients of the same functions."""

import os

import hkc
import pytest

torch = pytest.importorskip("torch")

from gradient_cases import CASES, HEADER  # noqa: E402

F = torch.nn.functional
DEVICE = "cuda" if os.environ.get("HKC_TEST_DEVICES") == "cuda" else "cpu"


def load(folder, source, real="f64", device="sim:gfx950"):
    path = folder / "case.tile"
    source = source.replace("REAL", {"f64": "double", "f32": "float"}[real])
    path.write_text(f"{HEADER}let R = {real}\n{source}\n")
    return hkc.load(path, device=device)


def draw(shapes, dtype):
    torch.manual_seed(0)
    return [
        shape.to(DEVICE)
        if isinstance(shape, torch.Tensor)
        else torch.randn(shape, dtype=dtype, device=DEVICE, requires_grad=True)
        for shape in shapes
    ]


def compare(function, reference, inputs, tolerance, wide=torch.float64):
    """Each error is held against the largest element of its tensor."""
    floats = [x for x in inputs if x.requires_grad]
    copies = [
        x.detach().cpu().to(wide).requires_grad_() if x.requires_grad else x.cpu() for x in inputs
    ]
    got, want = function(*inputs), reference(*copies)
    seed = torch.randn_like(got)
    mine = torch.autograd.grad(got, floats, seed)
    theirs = torch.autograd.grad(
        want, [x for x in copies if x.requires_grad], seed.cpu().to(wide), materialize_grads=True
    )
    for own, other in zip([got, *mine], [want, *theirs], strict=True):
        scale = float(other.detach().abs().max()) if other.numel() else 0
        torch.testing.assert_close(own.cpu().to(wide), other, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_pytorch_and_with_differences(name, tmp_path):
    case = CASES[name]
    kernel, inputs = load(tmp_path, case.source).f, draw(case.shapes, torch.float64)
    compare(kernel, case.reference, inputs, 1e-12)
    assert torch.autograd.gradcheck(kernel, inputs, nondet_tol=1e-12 * (DEVICE == "cuda"))


ROWS = ["softmax", "layer_norm", "logsumexp", "extremes", "sums_both_ways", "moved_sums"]


@pytest.mark.parametrize(
    ("name", "length"), [(name, 1500) for name in ROWS] + [("rms_norm", 20000)]
)
def test_long_rows(name, length, tmp_path):
    kernel = load(tmp_path, CASES[name].source, "f32", "sim:gfx942").f
    compare(kernel, CASES[name].reference, draw([(3, length), (length,)], torch.float32), 2e-5)


@pytest.mark.parametrize("shapes", [[(0, 5), (5,)], [(3, 0), (0,)]])
def test_empty_tensors(shapes, tmp_path):
    case = CASES["softmax"]
    compare(load(tmp_path, case.source).f, case.reference, draw(shapes, torch.float64), 0)


def attention(q, k, v):
    heads_first = (x.transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(*heads_first, is_causal=True, enable_gqa=True).transpose(
        1, 2
    )


EXAMPLES = {
    "attention": (attention, [(1, 150, 4, 64), (1, 150, 2, 64), (1, 150, 2, 64)]),
    "gemm": (lambda a, b: a @ b.T, [(70, 136), (48, 136)]),
    "gated_mlp": (lambda x, g, u: F.silu(x @ g.T) * (x @ u.T), [(40, 72), (56, 72), (56, 72)]),
    "rmsnorm": (lambda x, w: F.rms_norm(x, w.shape, w, eps=1e-5), [(37, 512), (512,)]),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_in_bf16(name, root):
    reference, shapes = EXAMPLES[name]
    kernel = hkc.load(root / "examples" / f"{name}.tile")[None]
    compare(kernel, reference, draw(shapes, torch.bfloat16), 0.02)


def test_a_row_that_is_all_masked_has_a_gradient_of_zero(tmp_path):
    x, w = draw([(2, 5), (5,)], torch.float64)
    mask = torch.tensor([[0], [-torch.inf]], device=DEVICE)
    source = CASES["softmax"].source.replace("x * W[n]", "x + W[n]")
    (load(tmp_path, source).f(x + mask, w) * torch.arange(5, device=DEVICE)).sum().backward()
    assert x.grad[0].all()
    assert not x.grad[1].any()
    assert w.grad.allclose(x.grad[0])


def test_attention_saves_only_vectors(root):
    kernel, saved = hkc.load(root / "examples/attention.tile").attention, []
    inputs = draw(EXAMPLES["attention"][1], torch.bfloat16)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        kernel(*inputs)
    assert sorted(x.shape for x in saved if x.dim() != 4) == [(1, 4, 150)] * 2
    assert len(saved) == 6


@pytest.mark.filterwarnings("ignore")
def test_an_operator_is_differentiated_under_torch_compile(tmp_path):
    case = CASES["layer_norm"]
    op = load(tmp_path, case.source).f.torch_op("hkc_derived::norm")
    compiled = torch.compile(lambda x, w: op(x * 2, w), backend="aot_eager", fullgraph=True)
    for rows in (3, 6, 9):
        inputs = draw([(rows, 5), (5,)], torch.float64)
        compare(compiled, lambda x, w: case.reference(x * 2, w), inputs, 1e-12)


def test_atomics_are_refused_where_pytorch_wants_the_same_bits(tmp_path):
    case = CASES["embedding"]
    result = load(tmp_path, case.source).f(*draw(case.shapes, torch.float64))
    torch.use_deterministic_algorithms(True)
    try:
        with pytest.raises(hkc.GradientError, match="atomics"):
            result.sum().backward()
    finally:
        torch.use_deterministic_algorithms(False)
