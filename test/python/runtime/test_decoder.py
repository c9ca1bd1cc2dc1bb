"""examples/decode against transformers. HKC_LONG_TESTS=1 adds a real checkpoint, from the hub."""

import os
import sys

import hkc
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 16


@pytest.fixture
def generate(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "examples/decode")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    import generate

    return generate


def tiny(family, **more):
    torch.manual_seed(0)
    sizes = {"hidden_size": 72, "intermediate_size": 104, "num_hidden_layers": 2, "vocab_size": 203}
    heads = {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 16}
    config = transformers.AutoConfig.for_model(
        family, initializer_range=0.1, **sizes, **heads, **more
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.data.normal_(1, 0.3)
        elif name.endswith("bias"):
            weight.data.normal_(0, 0.3)
    return model.bfloat16()


def decode(decoder, prompts, steps=STEPS):
    """Follows the prompts, and then its own choices. Gives what it read, and its logits."""
    tokens, logits = [], []
    for step in range(steps):
        given = prompts[step] if step < len(prompts) else None
        tokens.append(given or decoder.arguments["Token"].tolist())
        chosen, scores = decoder.step(given)
        assert chosen.tolist() == scores.argmax(-1).tolist()
        logits.append(scores.clone())
    return torch.tensor(tokens).T, torch.stack(logits, 1)


@torch.no_grad()
def errors(model, tokens, logits):
    """The worst token's relative error against f32: ours, and that of transformers in bf16."""
    rounded = model(tokens).logits.float()
    exact = model.float()(tokens).logits
    return [float(((x - exact).norm(dim=-1) / exact.norm(dim=-1)).max()) for x in (logits, rounded)]


@pytest.mark.parametrize(
    ("family", "device", "batch"), [("llama", "sim:gfx942", 1), ("qwen3", "sim:gfx950", 2)]
)
def test_a_tiny_model(generate, family, device, batch, monkeypatch, tmp_path):
    monkeypatch.setenv("HKC_SIM_PLACEMENT", "random" if batch > 1 else "rotation")
    model = tiny(family)
    prompts = torch.randint(203, (6, batch)).tolist()
    decoder = generate.Decoder(model, STEPS + 1, batch, device=device)
    tokens, logits = decode(decoder, prompts)
    monkeypatch.setenv("HKC_SIM_PROFILE", str(tmp_path / "launches"))
    decoder.step()
    monkeypatch.delenv("HKC_SIM_PROFILE")
    assert len((tmp_path / "launches").read_text().splitlines()) == 1
    with pytest.raises(ValueError, match="the cache is full"):
        decoder.step()
    if batch > 1:
        apart = generate.Decoder(model, STEPS, batch, device=device, schedule="launch = separate")
        torch.testing.assert_close(decode(apart, prompts, 3)[1], logits[:, :3], rtol=0, atol=0.02)
    ours, theirs = errors(model, tokens, logits)
    assert ours <= theirs < 0.05


@pytest.mark.parametrize(
    ("family", "weights", "more"),
    [
        ("qwen2", "bf16", {}),
        ("qwen3", "i8", {}),
        ("llama", "i4", {"attention_bias": True, "mlp_bias": True}),
    ],
)
@torch.no_grad()
def test_prompts_of_unequal_lengths(generate, family, weights, more):
    model = tiny(family, **more)
    prompts = [torch.randint(203, (length,)).tolist() for length in (3, 70, 1)]
    decoder = generate.Decoder(model, 72, 3, weights=weights)
    steps = [[x.clone() for x in decoder.prefill(prompts)]]
    steps += [[x.clone() for x in decoder.step()] for _ in range(2)]
    assert decoder.room == 0
    for linear in model.float().modules():
        if isinstance(linear, torch.nn.Linear) and weights != "bf16":
            codes, scales = generate.quantise(linear.weight, generate.WEIGHTS[weights])
            rounded = codes * scales.float().repeat_interleave(128, 1)[:, : codes.shape[1]]
            assert (rounded - linear.weight).abs().max() <= 0.51 * scales.max()
            linear.weight.copy_(rounded)
    for number, prompt in enumerate(prompts):
        chosen, logits = (torch.stack([step[part][number] for step in steps]) for part in (0, 1))
        exact = model(torch.tensor([prompt + chosen[:-1].tolist()])).logits[0, -3:]
        assert ((logits - exact).norm(dim=-1) / exact.norm(dim=-1)).max() < 0.03
        assert chosen.tolist() == logits.argmax(-1).tolist()


def test_sampling(generate):
    decoder = generate.Decoder(tiny("llama"), 1, 400)
    decoder.set_sampling(temperature=0.4, top_p=0.6, seed=5)
    chosen, logits = (x.clone() for x in decoder.prefill([[7]] * 400))
    odds, order = (logits[0] / 0.4).softmax(0).sort(descending=True)
    kept = odds * (odds.cumsum(0) - odds < 0.6)
    counts = chosen.bincount(minlength=203)[order]
    assert counts[kept == 0].sum() == 0
    assert (counts / 400 - kept / kept.sum()).abs().max() < 0.08
    assert torch.equal(decoder.prefill([[7]] * 400)[0], chosen)


def test_greedy_choice_takes_the_first_best_of_a_long_vocabulary(root):
    layers = hkc.load(root / "examples/decode/layers.tile")
    logits = torch.randn(3, 5000, generator=torch.Generator().manual_seed(0)) - 9
    logits[1, 4999] = logits[2, 4500] = logits[2, 2048] = -1
    position = torch.zeros(3, dtype=torch.int32)
    token = layers.choose(
        logits, *layers.find_peaks(logits), Position=position, temperature=0.0, top_p=1.0, seed=0
    )
    assert token.tolist() == logits.argmax(1).tolist()


def test_other_models_are_refused(generate):
    with pytest.raises(ValueError, match="not mistral"):
        generate.Decoder(tiny("mistral"), STEPS)


@pytest.mark.skipif(not os.environ.get("HKC_LONG_TESTS"), reason="downloads a checkpoint")
@pytest.mark.timeout(3600)
def test_a_real_checkpoint(generate):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHECKPOINT)
    model = transformers.AutoModelForCausalLM.from_pretrained(CHECKPOINT, dtype=torch.bfloat16)
    prompts = [[token] for token in tokenizer.encode("The capital of France is")]
    tokens, logits = decode(generate.Decoder(model, STEPS), prompts)
    ours, theirs = errors(model, tokens, logits)
    print(f"{tokenizer.decode(tokens[0])!r}: error {ours:.4f}; transformers in bf16 {theirs:.4f}")
    assert ours <= theirs
    assert "Paris" in tokenizer.decode(tokens[0])
