// The way out of hkc into upstream MLIR.

#ifndef HKC_GPUBINARY_GPUBINARY
#define HKC_GPUBINARY_GPUBINARY

include "mlir/Pass/PassBase.td"

def ConvertTileToGpuBinaryPass : Pass<"convert-tile-to-gpu-binary", "::mlir::ModuleOp"> {
  let summary = "Compiles each kernel and program to a `gpu.binary`";
  let description = [{
    Each kernel that no program calls, and each program with its kernels, is replaced by a
    `gpu.binary` of the same name with one object for each target: a code object for AMD, PTX for
    NVIDIA. The object's kernel table says how to launch each kernel. The attribute `hkc.bundle`
    holds a bundle with every variant, for hkc's runtime.

    ```mlir
    tile.kernel @gemm ...
    ```

    becomes

    ```mlir
    gpu.binary @gemm [#gpu.object<#rocdl.target<chip = "gfx950">, kernels = <[...]>, bin = "...">]
        {hkc.bundle = "..."}
    ```
  }];
  let options = [
    ListOption<"targets", "targets", "std::string", "The targets to compile for">,
    Option<"fastest", "fastest", "bool", "false",
           "Put in each object the variant for aligned row-major tensors, not the general one">,
  ];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::ROCDL::ROCDLDialect"];
}

#endif
