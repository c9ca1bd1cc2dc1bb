"""The table of what is staged and run. To add a case, add a row."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import checks
import checks_sparse
import ranks
import time_attention
import time_decoder
import time_gemm
import time_python
import time_rows
import time_sparse


@dataclass(frozen=True)
class Source:
    """One bundle. `file` is relative to examples/."""

    file: str
    kernel: str
    defines: Mapping[str, int] = field(default_factory=dict)
    schedule: str = ""


@dataclass(frozen=True)
class Case:
    """`function(bench, *kernels, **options)` raises on a wrong result, and returns a line of text.

    A case under time/ needs PyTorch, and has the card alone after `bench.wait_for_turn()`.
    """

    name: str
    function: Callable[..., str]
    sources: tuple[Source, ...]
    options: Mapping[str, Any] = field(default_factory=dict)


GEMM = Source("gemm.tile", "gemm")
ADD = Source("add.tile", "add")
SPLIT_K = Source("split_k.tile", "split_k_gemm")
# N and K of its four linear layers.
LLAMA_70B = [(10240, 8192), (8192, 8192), (57344, 8192), (8192, 28672)]


def layout(kernel: str) -> Source:
    return Source("gemm_layouts.tile", kernel)


def rmsnorm(width: int) -> Source:
    return Source("rmsnorm.tile", "rmsnorm", {"N": width})


def layernorm(width: int) -> Source:
    return Source("layernorm.tile", "residual_layernorm", {"N": width})


def softmax(width: int) -> Source:
    return Source("softmax.tile", "softmax_rows", {"N": width})


def rope(head: int) -> Source:
    return Source("rope.tile", "rope", {"D": head})


def attention(head: int, causal: int) -> Source:
    return Source("attention.tile", "attention", {"D": head, "CAUSAL": causal})


def _bsr(rows: int, columns: int, **sizes: int) -> Source:
    return Source("gemm_bsr.tile", "linear_bsr", {"BN": rows, "BK": columns, **sizes})


def _block_attention(head: int, side: int, causal: int, step: int = 64) -> Source:
    defines = {"D": head, "BLOCK": side, "CAUSAL": causal, "STEP": step}
    return Source("block_attention.tile", "block_attention", defines)


def _checks() -> Iterator[Case]:
    options: dict[str, Any]
    # `axes` names the dimensions of A, B and C.
    for source, axes in [
        (GEMM, "mk,nk,mn"),
        (layout("gemm_nn"), "mk,kn,mn"),
        (layout("gemm_tn"), "km,kn,mn"),
        (layout("gemm_tt"), "km,nk,nm"),
        (SPLIT_K, "mk,nk,mn"),
    ]:
        for group in checks.GEMM_SHAPES:
            options = {"axes": axes, "group": group}
            yield Case(f"check/{source.kernel}/{group}", checks.gemm, (source,), options)
    yield Case("check/gemm/views", checks.gemm_views, (GEMM,))
    for file, function in [
        ("gemm_residual", checks.gemm_residual),
        ("linear_silu", checks.linear_silu),
        ("gated_mlp", checks.gated_mlp),
    ]:
        yield Case(f"check/{file}", function, (Source(f"{file}.tile", file),))
    for width in (4096, 2880):
        options = {"width": width}
        yield Case(f"check/rmsnorm/{width}", checks.rmsnorm, (rmsnorm(width),), options)
        yield Case(f"check/layernorm/{width}", checks.layernorm, (layernorm(width),), options)
        yield Case(f"check/softmax/{width}", checks.softmax, (softmax(width),), options)
    for head in (64, 72, 128, 192):
        yield Case(f"check/rope/{head}", checks.rope, (rope(head),), {"head": head})
    for head, causal in [(64, 1), (72, 1), (128, 1), (192, 1), (128, 0), (64, 0)]:
        name = f"check/attention/{head}{'-causal' * causal}"
        options = {"head": head, "causal": causal}
        yield Case(name, checks.attention, (attention(head, causal),), options)


def _label(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _timings() -> Iterator[Case]:
    options: dict[str, Any]
    shape: tuple[int, ...]
    for shape in [(4096, 4096, 4096), (8192, 8192, 8192), (4096, 14336, 4096)]:
        yield Case(f"time/gemm/{_label(shape)}", time_gemm.gemm, (GEMM,), {"shape": shape})
    for shape in LLAMA_70B:
        options = {"shape": (4096, *shape)}
        yield Case(f"time/llama/4096x{_label(shape)}", time_gemm.gemm, (GEMM,), options)
    for shape in [*LLAMA_70B, (12288, 4096)]:
        name = f"time/few_rows/{_label(shape)}"
        yield Case(name, time_gemm.few_rows, (GEMM,), {"shape": shape})
    for file, function, shape in [
        ("linear_silu", time_gemm.linear_silu, (4096, 14336, 4096)),
        ("gemm_fp8", time_gemm.fp8, (8192, 8192, 8192)),
    ]:
        yield Case(f"time/{file}", function, (Source(f"{file}.tile", file),), {"shape": shape})
    fast = Source("gemm_fp8.tile", "gemm_fp8", schedule="accumulate = fast")
    yield Case("time/gemm_fp8/fast", time_gemm.fp8, (fast,), {"shape": (8192, 8192, 8192)})
    yield Case("time/rmsnorm", time_rows.rmsnorm, (rmsnorm(4096),), {"width": 4096})
    yield Case("time/layernorm", time_rows.layernorm, (layernorm(4096),), {"width": 4096})
    yield Case("time/softmax", time_rows.softmax, (softmax(4096),), {"width": 4096})
    yield Case("time/rope", time_rows.rope, (rope(128),), {"head": 128})
    for head, causal in [(128, 0), (128, 1), (64, 0), (64, 1)]:
        name = f"time/attention/{head}{'-causal' * causal}"
        options = {"head": head, "causal": causal}
        yield Case(name, time_attention.forward, (attention(head, causal),), options)
        gradients = Source(
            "attention_gradients.tile", "attention_gradients", {"D": head, "CAUSAL": causal}
        )
        name = name.replace("attention", "backward")
        yield Case(name, time_attention.backward, (gradients,), options)
        repeatable = Source("attention_repeatable.tile", "repeatable_gradients", gradients.defines)
        name = name.replace("backward", "repeatable")
        yield Case(name, time_attention.backward, (repeatable,), options | {"repeats": 1})
    for name, window, cap in [("window", 1024, 0), ("softcap", 0, 50)]:
        defines = {"D": 128, "WINDOW": window, "CAP": cap}
        local = Source("local_attention.tile", "local_attention", defines)
        options = {"head": 128, "window": window, "cap": cap}
        yield Case(f"time/flex/{name}", time_attention.local, (local,), options)
    for page, parts, shape in [(16, 8, (32, 16384)), (64, 8, (32, 16384)), (64, 64, (4, 131072))]:
        defines = {"G": 8, "D": 128, "P": page, "PARTS": parts}
        decode = Source("split_decode.tile", "split_decode", defines)
        options = {"group": 8, "head": 128, "page": page, "shape": shape}
        name = f"time/decode/{_label(shape)}-page{page}"
        yield Case(name, time_attention.paged_decode, (decode,), options)
    for model, sizes in time_decoder.MODELS.items():
        decoders = tuple(
            Source("decode/decoder.tile", "decode", sizes.defines, f"launch = {way}")
            for way in ("persistent", "separate")
        )
        yield Case(f"time/decoder/{model}", time_decoder.token, decoders, {"model": model})
    block = (GEMM, rmsnorm(4096), attention(128, 1))
    yield Case("time/block", time_python.transformer_block, block, {"width": 4096, "head": 128})
    yield Case("time/launch", time_python.launch_cost, (ADD, GEMM))
    yield Case("time/streams", time_python.streams_and_graphs, (SPLIT_K,))


def _ranks() -> Iterator[Case]:
    for example in ranks.EXAMPLES:
        sources = (Source(f"distributed/{example.file}.tile", example.kernel, example.defines),)
        name = f"check/ranks/{example.name}"
        yield Case(name, ranks.check_example, sources, {"make": example.make})
    sources = (Source("distributed/all_reduce.tile", "all_reduce"),)
    for count in (2, 8):
        yield Case(f"time/ranks/rounds/{count}", ranks.rounds_and_graphs, sources, {"ranks": count})
    yield Case("time/ranks/processes", ranks.two_processes, sources)
    yield Case("time/ranks/absent", ranks.absent_rank, sources)
    collectives = (Source(f"distributed/{name}.tile", name) for name in ranks.COLLECTIVE_SHAPES)
    yield Case("time/ranks/nccl", ranks.nccl_alone, tuple(collectives))


def _sparse() -> Iterator[Case]:
    options: dict[str, Any]
    linear, gemm = (Source("gemm_2_4.tile", name) for name in ("linear_2_4", "gemm_2_4"))
    yield Case("check/sparse/2:4/places", checks_sparse.places, (gemm,))
    for kernel in ("linear_2_4", "gemm_2_4", "linear_2_4_fp8", "linear_2_4_i8", "linear_2_4_w8"):
        source = Source("gemm_2_4.tile", kernel)
        yield Case(f"check/sparse/2:4/{kernel}", checks_sparse.two_of_four, (source,))
    for block in [(128, 128), (64, 32), (16, 16)]:
        name = f"check/sparse/bsr/{_label(block)}"
        yield Case(name, checks_sparse.bsr, (_bsr(*block),), {"block": block})
    for head, side, causal in [(128, 128, 1), (64, 64, 0)]:
        options = {"head": head, "side": side, "causal": causal}
        source = _block_attention(head, side, causal)
        yield Case(f"check/sparse/attention/{head}", checks_sparse.attention, (source,), options)
    for source in (linear, gemm):
        yield Case(f"time/sparse/{source.kernel}", time_sparse.two_of_four, (source,))
    yield Case("time/sparse/bsr", time_sparse.bsr, (_bsr(128, 128),))
    for step in (64, 128):
        source = _block_attention(128, 128, 0, step)
        yield Case(f"time/sparse/attention/{step}", time_sparse.attention, (source,))
    for rows in time_sparse.ROWS:
        sizes = {"T": rows, "N": time_sparse.SIDE, "K": time_sparse.SIDE}
        sources = (
            Source("gemm_2_4.tile", "linear_2_4", sizes),
            _bsr(128, 128, Rows=time_sparse.SIDE // 128, **sizes),
        )
        yield Case(f"time/sparse/rows/{rows}", time_sparse.by_rows, sources, {"rows": rows})


CASES = {case.name: case for case in [*_checks(), *_timings(), *_sparse(), *_ranks()]}
