// The way into hkc from upstream MLIR.

#ifndef HKC_CONVERSION_LINALGTOTILE
#define HKC_CONVERSION_LINALGTOTILE

include "mlir/Pass/PassBase.td"

def ConvertLinalgToTilePass : Pass<"convert-linalg-to-tile", "::mlir::ModuleOp"> {
  let summary = "Turns functions of linalg ops on tensors or memrefs into kernels and programs";
  let description = [{
    A function with one linalg op becomes a `tile.kernel`. One with several becomes a `tile.program`
    that calls a kernel for each, with temps between them; reshapes and slices are views. A
    `linalg.fill` is merged into the ops that use it. A function that cannot be converted stays as it
    is, and gets a remark.

    ```mlir
    func.func @gemm(%a: memref<?x?xbf16>, %b: memref<?x?xbf16>, %c: memref<?x?xf32>) {
      linalg.matmul ins(%a, %b : ...) outs(%c : ...)
      return
    }
    ```

    becomes what the front end makes of

    ```
    kernel gemm(arg0: bf16[M, K], arg1: bf16[K, N], inout arg2: f32[M, N]) {
      grid m in tiles(M), n in tiles(N) {
        axis k = K
        arg2[m, n] += dot[k](arg0[m, k], arg1[k, n])
      }
    }
    ```
  }];
  let dependentDialects = ["::hkc::tile::TileDialect"];
}

#endif
