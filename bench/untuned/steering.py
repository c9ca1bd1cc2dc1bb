"""The arguments that decide a kernel's work: sizes, scalars, and tensors of indices or bounds.

They need only NumPy, so that an estimate sees the very ones that a measurement does.
"""

from typing import Any

import numpy as np

from .table import Case

ADAMW_STEPS = 5
# The widths of a cached token's two parts in examples/mla_decode.tile.
LATENT, ROTARY = 512, 64


def _bounds(lengths: Any) -> Any:
    return np.concatenate([[0], lengths]).cumsum().astype(np.int32)


def _beyond_sizes(kernel: str, size: dict[str, int]) -> dict[str, Any]:
    random = np.random.default_rng(0)
    match kernel:
        case "ragged":
            return {"First": _bounds(random.multinomial(size["T"], [1 / size["G"]] * size["G"]))}
        case "moe_gemm":
            preferences = random.permuted(np.tile(np.arange(size["E"]), (size["T"], 1)), axis=1)
            return {"Expert": preferences[:, : size["TOP"]].astype(np.int32)}
        case "head_loss":
            return {"Target": random.integers(size["V"], size=size["T"], dtype=np.int32)}
        case "cross_entropy":
            return {"Label": random.integers(size["V"], size=size["T"], dtype=np.int32)}
        case "with_dropout":
            return {"seed": 1, "rate": 0.1}
        case "varlen_attention":
            lengths = random.integers(size["longest"] // 16, size["longest"] + 1, size["B"])
            bounds, tokens = _bounds(lengths), int(lengths.sum())
            totals = {"TQ": tokens, "TK": tokens, "longest": int(lengths.max())}
            return {"QStart": bounds, "KStart": bounds, **totals}
        case "mla_decode":
            pages = size["B"] * size["Slots"]
            return {
                "Pages": pages,
                "Table": random.permutation(pages).astype(np.int32).reshape(size["B"], -1),
                "Length": np.full(size["B"], size["Slots"] * size["P"], np.int32),
                "scale": (LATENT + ROTARY) ** -0.5,
            }
        case "sample":
            return {"Temperature": np.ones(size["T"], np.float32), "seed": 7}
        case "sample_top_p":
            return {"TopP": np.full(size["T"], 0.9, np.float32), "seed": 7}
        case "adamw":
            betas = {"1": 0.9, "2": 0.99}
            scalars = {f"beta{n}": beta for n, beta in betas.items()}
            scalars |= {f"debias{n}": 1 - beta**ADAMW_STEPS for n, beta in betas.items()}
            return scalars | {"rate": 0.1, "eps": 1e-8, "decay": 0.1}
        case "scatter_rows":
            # A uniform logarithm gives Zipf's law, which words follow.
            ranks = np.exp(random.uniform(0, np.log(size["V"]), size["T"]))
            return {"Place": ranks.astype(np.int32) - 1}
        case "count":
            return {"Values": random.integers(size["Bins"], size=size["N"], dtype=np.int32)}
    return {}


def steering(case: Case) -> dict[str, Any]:
    """By the kernel's names for them."""
    return case.sizes | _beyond_sizes(case.kernel, case.sizes)
