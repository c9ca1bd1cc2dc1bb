"""Uses hkc's LLVM, the simulator's and Triton's in turns, beside PyTorch, in one process."""

import os
import sys

# The worst case: whatever the others export takes part in resolving hkc's symbols.
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import hkc


@triton.jit
def fill(pointer, size: tl.constexpr):
    tl.store(pointer + tl.arange(0, size), 1.0)


for size, target in ((64, "gfx942"), (128, "gfx950")):
    source = triton.compiler.ASTSource(
        fill, {"pointer": "*fp32", "size": "constexpr"}, {"size": size}
    )
    assert triton.compile(source, target=GPUTarget("hip", target, 64)).asm["hsaco"]
    x = torch.randn(3, size, generator=torch.Generator().manual_seed(0))
    y = hkc.load("examples/transpose.tile", device=f"sim:{target}")(x.bfloat16())
    assert torch.equal(y, x.bfloat16().T)
print(hkc._compiler.library()._name)
