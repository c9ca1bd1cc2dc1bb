"""`torch.compile(backend="hkc")`: its options, its fallbacks, dynamic shapes and random numbers."""

import re
import subprocess
import sys
import warnings
from pathlib import Path

import hkc
import pytest
import torch
from beside import DEVICE, agrees, compiled, randn
from hkc.pytorch import FallbackWarning
from torch.nn import functional


def kernels_in(folder):
    """How many each dumped program launches."""
    command = [sys.executable, "-m", "hkc", "compile", "--target=gfx950", "--emit=tile"]
    where = Path(hkc.__file__).parents[1]
    texts = (
        subprocess.check_output([*command, path], cwd=where, text=True) for path in folder.iterdir()
    )
    return sorted(text.count("\nkernel ") for text in texts)


def test_it_needs_no_import_and_hkc_needs_no_torch():
    script = """if 1:
        import sys, hkc
        assert "torch" not in sys.modules
        del sys.modules["hkc"]
        import torch
        assert torch.compile(lambda x: x + 1, backend="hkc")(torch.ones(3)).sum() == 6"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(hkc.__file__).parents[1], check=True)


def attention(q, k, v):
    return torch.softmax(q @ k.transpose(-1, -2) / 8, -1) @ v


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (
            lambda x, w, b: functional.gelu(functional.linear(x, w, b)) * 2,
            [(2, 96, 64), (128, 64), (128,)],
        ),
        (
            lambda x, r, w: functional.layer_norm(x + r, [256], w).relu(),
            [(4, 200, 256), (4, 200, 256), (256,)],
        ),
        (lambda x: x.transpose(0, 2).flatten(1)[1:, ::2].exp().sum(1), [(8, 16, 700)]),
        (attention, [(2, 8, 512, 64)] * 3),
    ],
)
def test_one_kernel(function, shapes, tmp_path):
    agrees(
        function,
        *(randn(*shape, dtype=torch.bfloat16) for shape in shapes),
        tolerance=0.02,
        dump=tmp_path,
    )
    assert kernels_in(tmp_path) == [1]


def test_dumped_source_can_be_edited(tmp_path):
    x = randn(5, 7)
    compiled(torch.tanh, dump=tmp_path)(x)
    [path] = tmp_path.iterdir()
    path.write_text(path.read_text().replace("(tanh(", "(sin("))
    torch._dynamo.reset()
    torch.testing.assert_close(compiled(torch.tanh, dump=tmp_path)(x), x.sin())
    torch.testing.assert_close(hkc.load(path)(x.flatten().view(5, 7)).view(5, 7), x.sin())


def test_an_op_that_it_lacks_runs_in_pytorch_and_is_named_once():
    def function(x):
        return torch.special.bessel_y1(torch.special.bessel_y1(x.exp() + 1).abs().T + 1) * x.T

    x = randn(6, 9)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        agrees(function, x, tolerance=1e-3, fallback=True)
    [warning] = [own for own in caught if own.category is FallbackWarning]
    assert "aten.special_bessel_y1" in str(warning.message)
    torch._dynamo.reset()
    with pytest.raises(Exception, match=r"hkc cannot compile aten\.special_bessel_y1"):
        compiled(function)(x)


@pytest.mark.filterwarnings("ignore::hkc.pytorch.FallbackWarning")
def test_complex_numbers_and_sizes_from_data_stay_in_pytorch():
    def function(x):
        return torch.fft.rfft(x * 2).abs().sum(0), (x[x > 0] * 3).cumsum(0)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        agrees(function, randn(6, 16), fallback=True)


@pytest.mark.parametrize(
    ("options", "text"), [({"fallbak": 0}, "no option 'fallbak'"), ({"device": "sim:gfx1"}, "gfx1")]
)
def test_bad_options(options, text):
    with pytest.raises(Exception, match=text):
        compiled(torch.sin, **options)(torch.ones(3))


def test_the_other_simulated_chip():
    x = torch.randn(40, 50)
    agrees(lambda x: (x @ x.T).softmax(0), x, device="sim:gfx942", tolerance=1e-4)


def test_one_graph_serves_all_sizes(tmp_path):
    def function(x, w):
        y = functional.layer_norm(x, x.shape[-1:]) @ w / x.shape[1] ** 0.5
        return torch.cat([y[:, 1:], y.mean(1, keepdim=True)], 1).flatten(0, 1).softmax(0)

    through = compiled(function, dynamic=True, dump=tmp_path)
    for batch, tokens, width in [(2, 5, 24), (3, 70, 9), (7, 3, 130)]:
        agrees(
            function,
            randn(batch, tokens, width, grad=True),
            randn(width, 11, grad=True),
            through=through,
        )
    assert len(list(tmp_path.iterdir())) == 2


def test_views_and_writes():
    def function(x, cache):
        cache[:, 2:4] += x[:, ::3].T.T * 2
        y = x.unfold(1, 3, 1).sum(-1)
        y[1].zero_()
        return y, x.T, x.diagonal(1) + 1, cache.view(torch.int32) >> 3

    x, caches = randn(9, 12)[1:5, 3:9], [torch.ones(4, 6, device=DEVICE) for _ in range(2)]
    actual, expected = compiled(function)(x, caches[0]), function(x, caches[1])
    torch.testing.assert_close((actual, caches[0]), (expected, caches[1]), check_stride=True)
    assert actual[1].data_ptr() == x.data_ptr()
    agrees(lambda x: x * 2 + x.flip(0), randn(10).unfold(0, 4, 1))


def test_more_tensors_than_one_program_takes():
    xs = [randn(3, 4) for _ in range(100)]
    agrees(lambda xs: (sum(xs), [x * 2 for x in xs[::2]], torch.stack(xs)), xs)


def test_a_backward_pass_frees_what_was_saved_as_it_goes(monkeypatch, tmp_path):
    monkeypatch.setattr("hkc.pytorch._graph._MOST_SPENT_BYTES", 16 * 8 * 4)
    weights = [randn(8, 8, grad=True) for _ in range(2)]
    agrees(lambda x, a, b: ((x @ a).tanh() @ b).sin(), randn(16, 8), *weights, dump=tmp_path)
    assert len(list(tmp_path.iterdir())) > 2


@pytest.mark.skipif(DEVICE != "cpu", reason="a failed assertion ends the card's context")
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i],
        lambda x, i: functional.embedding(i, x),
        lambda x, i: x.gather(0, i[None]),
        lambda x, i: x.index_add(0, i, x[:2]),
    ],
)
def test_an_index_out_of_bounds_raises(function):
    through, x = compiled(function), randn(5, 4)
    agrees(function, x, torch.tensor([4, 0]), through=through)
    for bad in (5, -6):
        with pytest.raises(RuntimeError, match="out of bounds"):
            through(x, torch.tensor([0, bad]))


def test_nan_and_infinities():
    special = torch.tensor([0.0, -0.0, 1, -2.5, torch.inf, -torch.inf, torch.nan], device=DEVICE)
    x, y = (own.contiguous() for own in torch.meshgrid(special, special, indexing="ij"))

    def function(x, y):
        names = [
            "maximum",
            "fmin",
            "remainder",
            "fmod",
            "floor_divide",
            "hypot",
            "copysign",
            "logaddexp",
            "nextafter",
        ]
        z = torch.where(x > 0, y, x)[:6]
        along = z.amax(1), z.argmin(1), z.softmax(1), z.cummax(1), z.sort(dim=1, stable=True)
        pooled = functional.max_pool2d(z[None], 2, 1, return_indices=True)
        return (
            [getattr(torch, name)(x, y) for name in names],
            x.relu(),
            (x * 0.7).digamma(),
            x.clamp(-1, 1),
            along,
            pooled,
        )

    agrees(function, x, y)


def test_random_numbers():
    def draw(x):
        narrow = torch.rand_like(x, dtype=torch.bfloat16)
        return (
            torch.rand_like(x),
            torch.randn_like(x),
            narrow,
            torch.randint_like(x, 3, 9),
            functional.dropout(x, 0.3),
        )

    through, x = compiled(draw), torch.ones(40_000, device=DEVICE)
    torch.manual_seed(1)
    uniform, normal, narrow, integers, dropped = first = through(x)
    moments = [
        uniform.mean(),
        uniform.var(),
        normal.mean(),
        normal.std(),
        integers.mean(),
        (dropped == 0).float().mean(),
    ]
    assert torch.stack(moments).tolist() == pytest.approx([0.5, 1 / 12, 0, 1, 5.5, 0.3], abs=0.025)
    assert (narrow.max(), integers.min(), integers.max()) == (255 / 256, 3, 8)
    assert abs(torch.corrcoef(torch.stack([uniform, narrow.float()]))[0, 1]) < 0.025
    assert not torch.equal(through(x)[0], uniform)
    torch.manual_seed(1)
    torch.testing.assert_close(through(x), first, rtol=0, atol=0)


@pytest.mark.parametrize("captures", [False, True])
def test_training_steps_in_a_row(captures):
    """On a card, the later ones replay CUDA graphs."""
    model = torch.nn.Sequential(
        torch.nn.Linear(32, 48), torch.nn.GELU(), torch.nn.LayerNorm(48)
    ).to(DEVICE)
    through = torch.compile(model, backend="hkc", mode="reduce-overhead" if captures else None)
    for _ in range(4):
        agrees(model, randn(20, 32), through=through)
        with torch.no_grad():
            model[0].weight.mul_(0.9)


def test_weights_at_any_address():
    x = torch.frombuffer(bytearray(41), dtype=torch.float32, offset=1)
    x.copy_(torch.arange(10))
    agrees(torch.cos, x)


@pytest.mark.parametrize("page", ["README.md", "docs/pytorch.md"])
def test_the_examples_in_the_docs_run(page):
    text = (Path(__file__).resolve().parents[3] / page).read_text()
    examples = re.findall(r"```python\n(import (?:hkc.pytorch, )?torch.*?)```", text, re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
