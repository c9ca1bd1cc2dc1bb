"""Each formula, with the kernel whose loops are written by hand."""

from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PLAIN, LOOPED = "bench/formulas/plain", "bench/formulas/looped"


@dataclass(frozen=True)
class Side:
    # FILE:KERNEL, from the project's root.
    source: str
    # Which of the sizes are compile-time integers.
    constants: str = ""

    @property
    def file(self) -> Path:
        return ROOT / f"{self.source.partition(':')[0]}.tile"

    @property
    def kernel(self) -> str:
        return self.source.partition(":")[2]


@dataclass(frozen=True)
class Pair:
    plain: Side
    looped: Side
    # The inputs, as in "bf16[T N], i32[T]". An integer is below the size V.
    inputs: str
    sizes: dict[str, int] = field(default_factory=dict)


def _attention(name: str, constants: str, **sizes: int) -> Pair:
    return Pair(
        Side(f"examples/{name}:{name}", constants),
        Side(f"{LOOPED}:{name}", constants),
        "bf16[B S H D], bf16[B S HKV D], bf16[B S HKV D]",
        {"B": 4, "S": 4096, "H": 64, "HKV": 8, **sizes},
    )


def _rows(name: str, looped: Side, inputs: str, rows: int, length: int) -> Pair:
    return Pair(Side(f"{PLAIN}:{name}"), looped, inputs, {"T": rows, "N": length})


_REDUCTION = "bench/untuned/programs/reduction"
PAIRS = {
    "gemm": Pair(
        Side("examples/gemm:gemm"),
        Side(f"{LOOPED}:gemm"),
        "bf16[M K], bf16[N K]",
        {"M": 4096, "N": 4096, "K": 4096},
    ),
    "attention": _attention("attention", "D CAUSAL", D=128, CAUSAL=0),
    "attention_causal": _attention("attention", "D CAUSAL", D=128, CAUSAL=1),
    "attention_causal_64": _attention("attention", "D CAUSAL", D=64, CAUSAL=1),
    "attention_window": _attention("local_attention", "D WINDOW", D=128, WINDOW=1024),
    "decode": Pair(
        Side(f"{PLAIN}:decode", "G D"),
        Side(f"{LOOPED}:decode", "G D"),
        "bf16[B H G D], bf16[B S H D], bf16[B S H D]",
        {"B": 1, "S": 2**17, "H": 8, "G": 4, "D": 128},
    ),
    "softmax": _rows(
        "softmax_rows", Side("examples/softmax:softmax_rows", "N"), "bf16[T N]", 16384, 4096
    ),
    "softmax_long": _rows(
        "softmax_rows", Side(f"{_REDUCTION}:wide_softmax"), "bf16[T N]", 512, 2**17
    ),
    "layernorm": _rows(
        "layernorm", Side(f"{LOOPED}:layernorm", "N"), "bf16[T N], bf16[N], bf16[N]", 16384, 4096
    ),
    "prefix": _rows("prefix", Side(f"{_REDUCTION}:prefix"), "f32[T N]", 512, 2**17),
    "prefix_one_row": _rows("prefix", Side(f"{_REDUCTION}:prefix"), "f32[T N]", 1, 2**24),
    "total": Pair(Side(f"{PLAIN}:total"), Side(f"{LOOPED}:total"), "f32[N]", {"N": 2**26}),
    "loss": Pair(
        Side("examples/linear_loss:linear_loss"),
        Side("bench/untuned/programs/matmul:head_loss"),
        "bf16[T K], bf16[V K], i32[T]",
        {"T": 4096, "V": 128256, "K": 4096},
    ),
}
