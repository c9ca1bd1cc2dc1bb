"""The cases. To add one, add a row; a new kernel also needs a problem of its name."""

from dataclasses import dataclass, replace
from pathlib import Path

_FOLDERS = {
    "examples": Path(__file__).resolve().parents[2] / "examples",
    "programs": Path(__file__).resolve().parent / "programs",
}
# Operands that L2 would hold come in this many copies, which take turns.
_COPIES = {
    "gemm_128x4096x4096": 6,
    "gemm_256x4096x14336": 2,
    "gemm_512x4096x4096": 6,
    "gemm_768x4096x4096": 6,
    "int4_m1": 5,
    "int4_m16": 5,
}


@dataclass(frozen=True)
class Case:
    name: str
    file: Path
    kernel: str
    sizes: dict[str, int]
    # Which of the sizes are compile-time integers. No other is pinned.
    constants: tuple[str, ...]
    # The most of each size that is simulated.
    limits: tuple[int, ...]
    copies: int
    # Whether a peer is compiled when it is first called, which takes seconds.
    has_jit_peer: bool

    @property
    def defines(self) -> dict[str, int]:
        return {name: self.sizes[name] for name in self.constants}

    def shrunk(self) -> "Case":
        limited = map(min, self.sizes.values(), self.limits)
        return replace(self, sizes=dict(zip(self.sizes, limited, strict=True)), copies=1)


CASES: list[Case] = []


def _add(
    source: str, names: str, limits: tuple[int, ...], jit: bool = False, /, **rows: tuple[int, ...]
) -> None:
    """`source` is FOLDER/FILE:KERNEL. In `names`, a compile-time integer is written <NAME>."""
    folder, file, kernel = source.replace(":", "/").split("/")
    path = _FOLDERS[folder] / f"{file}.tile"
    plain = [name.strip("<>") for name in names.split()]
    constants = tuple(name for name in plain if f"<{name}>" in names)
    for name, row in rows.items():
        sizes = dict(zip(plain, row, strict=True))
        CASES.append(Case(name, path, kernel, sizes, constants, limits, _COPIES.get(name, 1), jit))


JIT = True

# fmt: off
_add("examples/gemm:gemm", "M N K", (72, 200, 264),
     gemm_128x4096x4096=(128, 4096, 4096),
     gemm_256x4096x14336=(256, 4096, 14336),
     gemm_512x4096x4096=(512, 4096, 4096),
     gemm_768x4096x4096=(768, 4096, 4096),
     gemm_2048x5120x5120=(2048, 5120, 5120),
     gemm_1024_cubed=(1024, 1024, 1024),
     gemm_vocab_50257=(4096, 50257, 768),
     gemm_vocab_50304=(4096, 50304, 768))
_add("examples/gemm_layouts:gemm_nn", "M N K", (72, 200, 257),
     gemm_nn_4096=(4096, 4096, 4096),
     gemm_nn_k50257=(4096, 768, 50257))
_add("programs/matmul:weight_gradient", "M N T", (72, 136, 2100),
     wgrad_4096=(4096, 4096, 8192),
     wgrad_768_k65536=(768, 768, 65536),
     wgrad_lora_16=(16, 4096, 16384))
_add("programs/matmul:batched", "B M N K", (3, 136, 72, 128),
     bmm_64=(8192, 64, 64, 64),
     bmm_256=(512, 256, 256, 128))
_add("programs/matmul:gemm_f32", "M N K", (72, 136, 100),
     sgemm_4096=(4096, 4096, 4096))
_add("programs/matmul:gemm_i8", "M N K", (72, 200, 272),
     igemm_4096=(4096, 4096, 4096))
_add("examples/gemm_int4:gemm_int4", "T N K G", (16, 256, 384, 3),
     int4_m1=(1, 14336, 4096, 32),
     int4_m16=(16, 14336, 4096, 32))
_add("examples/gemm_fp8_block:gemm_fp8_block", "M N K NB KB", (72, 256, 512, 2, 4),
     fp8_block=(4096, 4096, 7168, 32, 56))
_add("examples/gated_mlp:gated_mlp", "T F K", (72, 200, 264), JIT,
     gated_mlp_4096=(4096, 14336, 4096),
     gated_mlp_16=(16, 14336, 4096))
_add("programs/matmul:ragged", "T G N K", (100, 9, 136, 128),
     grouped_mixtral=(4096 * 2, 8, 14336, 4096),
     grouped_qwen3=(4096 * 8, 128, 1536, 2048))
_add("examples/moe_gemm:moe_gemm", "T <E> <TOP> N K", (40, 12, 8, 136, 128), JIT,
     moe_mixtral=(4096, 8, 2, 14336, 4096),
     moe_qwen3=(4096, 128, 8, 1536, 2048),
     moe_qwen3_decode=(64, 128, 8, 1536, 2048))
_add("programs/matmul:head_loss", "T V K", (40, 1000, 128), JIT,
     linear_loss=(4096, 128256, 4096))

_add("programs/convolution:convolve", "B H W C F", (2, 7, 9, 72, 72),
     conv3x3_56_c64=(128, 56, 56, 64, 64),
     conv3x3_14_c256=(128, 14, 14, 256, 256))
_add("programs/convolution:short_convolution", "B S C", (2, 70, 136), JIT,
     causal_conv1d=(4, 4096, 4096))

_add("examples/attention:attention", "B S H HKV <D> <CAUSAL>", (2, 197, 2, 2, 256, 1),
     attn_d256_causal=(2, 4096, 16, 16, 256, 1),
     attn_d96_causal=(2, 4096, 32, 32, 96, 1),
     attn_d80=(8, 1024, 16, 16, 80, 0),
     attn_d72=(16, 1024, 16, 16, 72, 0),
     attn_vit_197=(128, 197, 12, 12, 64, 0),
     attn_bert_512=(32, 512, 16, 16, 64, 0))
_add("programs/attention:narrow_values", "B S H <D> <DV>", (1, 200, 2, 192, 128),
     mla_prefill=(1, 4096, 32, 192, 128))
_add("programs/attention:with_bias", "B S H <D>", (2, 200, 2, 64),
     attn_bias=(8, 2048, 16, 64))
_add("programs/attention:with_slopes", "B S H <D>", (2, 200, 2, 128), JIT,
     attn_alibi=(2, 4096, 32, 128))
_add("programs/attention:with_dropout", "B S H <D>", (2, 200, 2, 64),
     attn_dropout=(8, 2048, 16, 64))
_add("examples/varlen_attention:varlen_attention", "B longest H HKV <D> <DV>",
     (3, 200, 2, 2, 128, 128),
     attn_varlen=(16, 2048, 32, 32, 128, 128))
_add("examples/mla_decode:mla_decode", "B H Slots <P>", (2, 32, 8, 64), JIT,
     mla_decode_h128=(64, 128, 64, 64),
     mla_decode_h16=(64, 16, 64, 64))
_add("programs/recurrence:state_space", "B S H <D> <DV>", (2, 192, 2, 128, 64), JIT,
     ssd=(8, 2048, 32, 128, 64))
_add("programs/recurrence:delta_rule", "B S H <D> <DV>", (2, 192, 2, 128, 128), JIT,
     gated_delta=(8, 2048, 16, 128, 128))

_add("programs/reduction:norm_gradients", "T <N>", (37, 4096), JIT,
     layernorm_bwd_4096=(16384, 4096),
     layernorm_bwd_768=(65536, 768))
_add("examples/rmsnorm_backward:rmsnorm_backward", "T <N>", (37, 4096), JIT,
     rmsnorm_bwd=(16384, 4096))
_add("programs/reduction:columns", "T N", (3000, 136),
     column_sum=(32768, 4096))
_add("programs/reduction:energy", "N", (100_000,),
     sum_squares=(2**26,))
_add("programs/reduction:wide_softmax", "T N", (3, 40_000), JIT,
     softmax_1024x128k=(1024, 2**17),
     softmax_16x128k=(16, 2**17))
_add("examples/cross_entropy:cross_entropy", "T V", (3, 20_001), JIT,
     cross_entropy_128256=(4096, 128256),
     cross_entropy_50257=(4096, 50257))
_add("programs/reduction:prefix", "T N", (3, 40_000),
     cumsum_512x128k=(512, 2**17),
     cumsum_1x16m=(1, 2**24))
_add("examples/transpose:transpose", "M N", (136, 200), JIT,
     transpose=(8192, 8192))

_add("programs/selection:best", "T <N> <TOP>", (37, 256, 8),
     top8_of_256=(16384, 256, 8))
_add("programs/selection:tournament", "T <N> <TOP>", (2, 10_000, 50),
     top50_of_128k=(64, 2**17, 50))
_add("programs/selection:bitonic", "T <LEVELS>", (3, 10),
     sort_1024=(8192, 10))
_add("examples/sampling:sample", "T V", (64, 1000),
     sample=(64, 128256))
_add("examples/sampling:sample_top_p", "T V", (64, 1000),
     sample_top_p=(64, 128256))

_add("programs/update:adamw", "N", (10_000,),
     adamw=(2**26,))
_add("programs/update:scatter_rows", "T V N", (100, 300, 136),
     embedding_bwd=(32768, 50257, 1024))
_add("programs/update:count", "N Bins", (20_000, 256),
     histogram_256=(2**24, 256))
_add("programs/update:gate_halves", "T N", (37, 1000), JIT,
     silu_mul=(8192, 14336))
# fmt: on
