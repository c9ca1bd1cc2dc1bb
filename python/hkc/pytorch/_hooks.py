"""Offers hkc's attention to eager PyTorch and to transformers."""

import importlib.util
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from ._sdpa import VARIANTS, attention


class _Overrides:
    def __init__(self) -> None:
        self._library = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name, (key, function) in VARIANTS.items():
                self._library.impl(name, function, key)

    def remove(self) -> None:
        self._library._destroy()


class _Redirect(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        chosen = attention if function is functional.scaled_dot_product_attention else function
        return chosen(*arguments, **(keywords or {}))


def register_attention() -> None:
    """Makes "hkc" a name for `activate_flash_attention_impl`, and for `attn_implementation`."""
    torch.nn.attention.register_flash_attention_impl("hkc", register_fn=_Overrides)
    if not importlib.util.find_spec("transformers"):
        return
    from transformers import AttentionInterface, AttentionMaskInterface

    prepare = AttentionInterface()["sdpa"]

    def forward(*arguments: Any, **keywords: Any) -> Any:
        with _Redirect():
            return prepare(*arguments, **keywords)

    AttentionInterface.register("hkc", forward)
    # With no mask function, models would build no mask, and padding would be lost.
    AttentionMaskInterface.register("hkc", AttentionMaskInterface()["sdpa"])
