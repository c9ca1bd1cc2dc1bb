"""Attention in each of PyTorch's forms, compiled and eager, against its plain formula."""

import pytest
import torch
import transformers
from beside import DEVICE, agrees, assert_close, compiled, randn
from hkc import ArgumentError
from hkc.pytorch import attention, register_attention
from torch.nn import functional
from torch.nn.attention import flex_attention as flex

aten = torch.ops.aten


def plain(q, k, v, mask=None, is_causal=False, scale=None, change=lambda scores: scores):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1).float() for x in (k, v))
    scores = change(q.float() @ k.mT * (scale or q.shape[-1] ** -0.5))
    if is_causal:
        mask = torch.ones_like(scores, dtype=torch.bool).tril()
    if mask is not None:
        scores = scores + mask if mask.is_floating_point() else scores.where(mask, -torch.inf)
    return (aten._safe_softmax(scores, -1) @ v).to(q.dtype)


def heads(queries=70, keys=70, shared=2, width=32, dtype=torch.float32):
    shapes = (queries, 4), (keys, shared), (keys, shared)
    return [randn(2, n, h, width, dtype=dtype).transpose(1, 2).requires_grad_() for n, h in shapes]


def test_compiled_at_any_length():
    def function(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    through = compiled(function, dynamic=True)
    for length in (70, 19):
        agrees(
            lambda *x: plain(*x, is_causal=True),
            *heads(length, length, width=64, dtype=torch.bfloat16),
            through=through,
            tolerance=0.02,
        )


@pytest.mark.parametrize("name", ["flash", "efficient", "cudnn"])
def test_the_operators_of_cards(name):
    def function(q, k, v, bias):
        arguments = {
            "flash": (0.0, True),
            "efficient": (bias, True),
            "cudnn": (None, True, 0.0, True),
        }
        return getattr(aten, f"_scaled_dot_product_{name}_attention")(
            q, k, v, *arguments[name], scale=0.3
        )[0]

    def reference(q, k, v, bias):
        visible = torch.ones_like(bias, dtype=torch.bool).tril(16 if name == "flash" else 0)
        return plain(q, k, v, bias if name == "efficient" else visible, scale=0.3)

    inputs = (
        *heads(24, 40, 4, dtype=torch.float16),
        randn(2, 4, 24, 40, dtype=torch.float16, grad=True),
    )
    agrees(function, *inputs, reference=reference, tolerance=4e-3)


@pytest.mark.parametrize("queries", [1, 9])
def test_eager_masks(queries):
    mask = torch.rand(2, 1, queries, 30, device=DEVICE) < 0.5
    mask[1, 0, 0] = False
    for own in (mask, randn(4, 1, 30, grad=True)):
        agrees(plain, *heads(queries, 30), own, through=lambda *x: attention(*x, enable_gqa=True))
    with pytest.raises(ArgumentError, match="do not agree"):
        attention(*heads(shared=3), enable_gqa=True)


def test_dropout_uses_one_mask_in_both_directions():
    q, k, _ = heads(40, 32, 4)
    v = torch.eye(32, device=DEVICE).expand(2, 4, 32, 32).clone().requires_grad_()

    def dropping(q, k, v):
        torch.manual_seed(3)
        return attention(q, k, v, dropout_p=0.25)

    is_kept = dropping(q, k, v) != 0
    assert is_kept.float().mean().item() == pytest.approx(0.75, abs=0.02)
    agrees(
        lambda q, k, v: (plain(q, k, v.detach()) * is_kept / 0.75) @ v, q, k, v, through=dropping
    )


def test_deterministic_gradients():
    torch.use_deterministic_algorithms(True)
    try:
        agrees(plain, *heads(20, 150, 4), through=attention)
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_switch_for_eager_pytorch():
    register_attention()
    torch.nn.attention.activate_flash_attention_impl("hkc")
    try:
        with torch.profiler.profile() as profile:
            through = functional.scaled_dot_product_attention
            agrees(plain, *heads(shared=4), randn(70, 70), through=through)
    finally:
        torch.nn.attention.restore_flash_attention_impl()
    assert {"hkc::attention", "hkc::attention_backward"} <= {own.name for own in profile.events()}


@pytest.mark.parametrize("is_padded", [False, True])
def test_the_switch_for_transformers(is_padded):
    register_attention()
    config = transformers.MistralConfig(
        vocab_size=90,
        hidden_size=64,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        sliding_window=6 if is_padded else None,
        initializer_range=0.2,
    )
    model = transformers.MistralForCausalLM(config).to(DEVICE).eval()
    ids = torch.randint(3, 90, (2, 9), device=DEVICE)
    mask = (torch.arange(9) >= torch.tensor([[0], [4 * is_padded]])).to(ids)
    logits = []
    for name in ("eager", "hkc"):
        model.set_attn_implementation(name)
        with torch.profiler.profile() as profile:
            options = {"output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0}
            logits.append(
                model.generate(ids, attention_mask=mask, max_new_tokens=3, **options).logits
            )
    assert "hkc::attention" in {own.name for own in profile.events()}
    assert_close(*logits, 1e-4)


@pytest.mark.parametrize("is_masked", [False, True])
def test_flex_attention(is_masked, monkeypatch):
    # PyTorch refuses gradients on the CPU, where its own compiler has none.
    monkeypatch.setattr(flex, "_validate_device", lambda *_: None)
    tokens = torch.arange(150, device=DEVICE)
    document = tokens // 110

    def is_visible(b, h, i, j):
        return (document[i] == document[j]) & (j <= i)

    blocks = flex.create_block_mask(is_visible, None, None, 150, 150, DEVICE, BLOCK_SIZE=32)

    def function(q, k, v, slopes):
        def change(score, b, h, i, j):
            return 5 * torch.tanh(score / 5) + slopes[h] * (j - i).abs() / 50

        return flex.flex_attention(q, k, v, change, blocks if is_masked else None, enable_gqa=True)

    def reference(q, k, v, slopes):
        distances = slopes[:, None, None] * (tokens - tokens[:, None]).abs() / 50
        mask = is_visible(0, 0, tokens[:, None], tokens) if is_masked else None
        return plain(q, k, v, mask, change=lambda scores: 5 * torch.tanh(scores / 5) + distances)

    agrees(function, *heads(150, 150), randn(4, grad=True), reference=reference, tolerance=1e-4)
