"""Uses hkc's LLVM, the simulator's and Triton's in turns, beside PyTorch, in one process."""

# ruff: noqa: E402
import contextlib
import os
import sys

# The worst case: whatever the others export takes part in resolving hkc's symbols.
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)

with contextlib.suppress(ModuleNotFoundError):
    import torch  # noqa: F401

import hkc
import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def fill(pointer, size: tl.constexpr):
    tl.store(pointer + tl.arange(0, size), 1.0)


for size, target in ((64, "gfx942"), (128, "gfx950")):
    source = triton.compiler.ASTSource(
        fill, {"pointer": "*fp32", "size": "constexpr"}, {"size": size}
    )
    assert triton.compile(source, target=GPUTarget("hip", target, 64)).asm["hsaco"]
    x = np.arange(3 * size).reshape(3, size).astype(ml_dtypes.bfloat16)
    y = hkc.load("examples/transpose.tile", device=f"sim:{target}")(x)
    assert np.array_equal(y, x.T)
print(hkc._compiler.library()._name)
