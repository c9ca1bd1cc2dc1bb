"""A call from PyTorch gives the right gradient or trace, or raises."""

import hkc
import pytest

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad

SOURCE = """
kernel double(X: f32[N], out Y: f32[N]) { grid i in tiles(N) { Y[i] = 2 * X[i] } }
kernel add(X: f32[N], inout Y: f32[N]) { grid i in tiles(N) { Y[i] += X[i] } }
kernel split(X: f32[N], out Y: f32[N], out S: i32[N]) {
  grid i in tiles(N) { Y[i] = abs(X[i]); S[i] = i32(X[i] < 0) }
}
kernel spoil(inout Y: f32[N]) { grid i in tiles(N) { Y[i] += 1; assert(Y[i] < 3) } }
kernel halve_bits(X: f32[N], out Y: f32[N]) {
  grid i in tiles(N) { Y[i] = bitcast<f32>(bitcast<i32>(X[i]) - 0x800000) }
}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("gradients") / "k.tile"
    path.write_text(SOURCE)
    return path


@pytest.fixture(params=[("sim:gfx942", "first"), ("sim:gfx950", "repeated")], ids="-".join)
def module(path, request):
    """A repeated call takes another path than the first."""
    module = hkc.load(path, device=request.param[0])
    if request.param[1] == "repeated":
        module.double(ones())
        module.double(ones(), ones())
        module.add(ones(), ones())
    return module


def ones(requires_grad=False):
    return torch.ones(4, requires_grad=requires_grad)


def test_a_result_joins_the_graph(module):
    x = ones(True)
    y = module.double(x)
    assert y.tolist() == [2] * 4
    (x + y).sum().backward()
    assert x.grad.tolist() == [3] * 4
    size, sign = module.split(x)
    assert size.requires_grad
    assert not sign.requires_grad
    assert not module.double(x.detach()).requires_grad
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not module.double(x, ones()).requires_grad


def test_without_a_derivative_the_forward_pass_runs_and_a_backward_that_reaches_it_raises(module):
    x, w = ones(True), ones(True)
    y = module.halve_bits(x)
    assert y.tolist() == [0.5] * 4
    assert torch.autograd.grad((w * y).sum(), w, retain_graph=True)[0].equal(y)
    with pytest.raises(
        hkc.GradientError, match=r"(?s)halve_bits: this call.*k\.tile:9:.*from bits"
    ):
        (x + y).sum().backward()


def test_a_second_derivative_raises(module):
    x = ones(True)
    (slope,) = torch.autograd.grad(module.split(x)[0].sum(), x, create_graph=True)
    with pytest.raises(hkc.GradientError, match="no derivative itself"):
        (slope + x).sum().backward()


@pytest.mark.parametrize(("name", "by_x", "by_y"), [("double", 2, 0), ("add", 1, 3)])
def test_a_tensor_that_is_written_joins_the_graph(module, name, by_x, by_y):
    x, whole = ones(True), torch.zeros(8)
    module[name](x, whole[4:])
    whole.sum().backward()
    assert x.grad.tolist() == [by_x] * 4
    y = x * 3
    module[name](ones(), y)
    assert torch.autograd.grad(y.sum(), x, materialize_grads=True)[0].tolist() == [by_y] * 4
    y = torch.zeros(4)
    module[name](hkc.View(x, "f32", [4]), hkc.View(y, "f32", [4]))
    assert y.requires_grad


@pytest.mark.parametrize("name", ["double", "add"])
def test_a_saved_tensor_that_is_written_is_noticed(module, name):
    w, x, y = ones(True), ones(), ones()
    loss = (w * x * y).sum()
    module[name](x, y)
    assert (x._version, y._version) == (0, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_versions_count_the_launches_that_ran(module):
    y = ones()
    module.spoil(y)
    with pytest.raises(hkc.ArgumentError):
        module.add(torch.ones(5), y)
    with pytest.raises(hkc.KernelAssertionError):
        module.spoil(y)
    assert y._version == 2


def test_a_leaf_is_written_only_without_grad(module):
    leaf = torch.nn.Parameter(torch.ones(2, 4))
    for written in (leaf[0], ones(True)):
        with pytest.raises(hkc.ArgumentError, match="'Y' is written, and is a leaf"):
            module.add(ones(), written)
        assert written.tolist() == [1] * 4
    with torch.no_grad():
        module.add(ones(), leaf[0])
    assert leaf.is_leaf
    assert leaf.sum() == 12


def with_tangent(function):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(ones(), ones()))


def exported(function):
    return torch.export.export(
        type("M", (torch.nn.Module,), {"forward": lambda _, x: function(x)})(), (ones(),)
    )


def made(**options):
    from torch.fx.experimental.proxy_tensor import make_fx

    return lambda function: make_fx(function, **options)(ones())


TRACERS = {
    "jit.trace": lambda f: torch.jit.trace(f, ones(), check_trace=False),
    "make_fx": made(),
    "make_fx before dispatch": made(pre_dispatch=True),
    "make_fx on fakes": made(tracing_mode="fake"),
    "export": lambda f: exported(f).module(),
}
TRANSFORMS = {
    "forward AD": with_tangent,
    "jvp": lambda f: torch.func.jvp(f, (ones(),), (ones(),)),
    "grad": lambda f: torch.func.grad(lambda x: f(x).sum())(ones()),
    "vmap": lambda f: torch.vmap(f)(torch.ones(3, 4)),
    "functionalize": lambda f: torch.func.functionalize(f)(ones()),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", TRACERS | TRANSFORMS)
def test_what_cannot_see_a_launch_is_refused(module, name):
    with pytest.raises(hkc.GradientError, match="double: "):
        (TRACERS | TRANSFORMS)[name](lambda x: module.double(x) + x)
    assert module.double(ones()).tolist() == [2] * 4


def test_tensors_that_do_not_hold_their_values_are_refused(module):
    fake = torch._subclasses.FakeTensorMode().from_tensor(ones())
    complex_ = torch.complex(ones(), ones()).conj()
    for tensor in (fake, complex_, complex_.imag, torch._efficientzerotensor(4)):
        with pytest.raises(hkc.ArgumentError, match="'X'"):
            module.double(tensor)


def test_modes_that_only_observe_change_nothing(module):
    from torch.utils.flop_counter import FlopCounterMode

    for mode in (FlopCounterMode(display=False), torch.device("cpu"), forward_ad.dual_level()):
        with mode:
            assert module.double(ones()).tolist() == [2] * 4


def test_a_compiled_function_is_right(module):
    compiled = torch.compile(lambda x: module.double(x + 1) + x, backend="aot_eager")
    assert compiled(ones()).tolist() == [5] * 4
    x = ones(True)
    compiled(x).sum().backward()
    assert x.grad.tolist() == [3] * 4


def test_a_call_on_a_rank_is_guarded_too(path):
    module, y = hkc.load(path), ones()
    with hkc.World.local(["sim:gfx950"])[0] as world:
        assert world(module.double, ones(True)).requires_grad
        world(module.add, ones(), y)
    assert y._version == 1


@pytest.mark.filterwarnings("ignore")
def test_an_operator_is_traced_and_drops_no_gradient(path):
    module = hkc.load(path)
    double, add = (module[name].torch_op(f"hkc_traced::{name}") for name in ("double", "add"))
    for trace in TRACERS.values():
        assert trace(lambda x: double(x) + 1)(ones() * 5).tolist() == [11] * 4
    assert TRANSFORMS["vmap"](double).sum() == 24
    for name in ("forward AD", "jvp", "grad"):
        with pytest.raises(RuntimeError):
            TRANSFORMS[name](double)
    x, y = ones(True), ones()
    add(x, y)
    (double(x) + y).sum().backward()
    assert x.grad.tolist() == [3] * 4
    with pytest.raises(hkc.GradientError, match="from bits"):
        module.halve_bits.torch_op("hkc_traced::halve")(x).sum().backward()
