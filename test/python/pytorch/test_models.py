"""Whole models, and one training step of each kind, with no fallback."""

import os

import pytest
import torch
import transformers
from beside import DEVICE, agrees, assert_close, compiled, randn
from torch import nn


def test_a_small_transformer_trains():
    config = transformers.LlamaConfig(
        vocab_size=90,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
    )
    ids = torch.randint(90, (2, 24), device=DEVICE)

    class Loss(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.LlamaForCausalLM(config)

        def forward(self, ids):
            return self.model(ids, labels=ids).loss

    agrees(Loss().to(DEVICE), ids, tolerance=1e-4)


def test_a_small_cnn_trains():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 12, 3, stride=2),
        nn.SiLU(),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(48, 5),
    )
    agrees(model.to(DEVICE), randn(4, 3, 14, 14, grad=True), tolerance=1e-4)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: nn.Conv1d(6, 6, 4, padding=3, groups=6), (2, 6, 19)),
        (lambda: nn.Conv2d(64, 8, (3, 2), (2, 1), (1, 0), (1, 2), groups=2), (2, 64, 7, 6)),
        (lambda: nn.ConvTranspose2d(4, 6, 3, (2, 3), (1, 2), (1, 0), groups=2), (2, 4, 5, 4)),
        (lambda: nn.ConvTranspose3d(2, 3, 2, 2, dilation=(1, 3, 1)), (1, 2, 3, 4, 2)),
    ],
)
def test_convolutions(layer, shape):
    x = randn(*shape)
    x = x.contiguous(memory_format=torch.channels_last) if shape[1] == 64 else x
    agrees(layer().to(DEVICE), x.requires_grad_())


def test_statistics_over_long_rows():
    agrees(nn.BatchNorm2d(3).to(DEVICE), randn(9, 3, 70, 70) * 3 + 100, tolerance=2e-4)


@pytest.mark.skipif(not os.environ.get("HKC_LONG_TESTS"), reason="downloads checkpoints")
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("openai-community/gpt2", "AutoModelForCausalLM"),
        ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
        ("google-t5/t5-small", "AutoModelForSeq2SeqLM"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
    ],
)
@torch.no_grad()
def test_checkpoints(name, kind):
    model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32).to(DEVICE)
    ids = torch.randint(1000, (2, 7), device=DEVICE)
    inputs = {
        "input_ids": ids,
        "attention_mask": (torch.arange(7) < torch.tensor([[7], [4]])).to(ids),
    }
    inputs |= {"use_cache": False}
    inputs |= {"decoder_input_ids": ids[:, :3]} if "Seq2Seq" in kind else {}
    assert_close([compiled(model)(**inputs)[0]], [model(**inputs)[0]], 1e-4)
