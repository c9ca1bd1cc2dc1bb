// The pass that leaves only the tile dialect's primitive ops.

#ifndef HKC_TRANSFORMS_EXPAND
#define HKC_TRANSFORMS_EXPAND

include "mlir/Pass/PassBase.td"

def ExpandPass : Pass<"tile-expand", "::mlir::ModuleOp"> {
  let summary = "Rewrites scans, `argmax`, top-k, `print` and `assert` into primitive ops";
  let description = [{
    | Op | Becomes |
    |---|---|
    | `tile.reindex` of a load | A load at the new coordinates |
    | `tile.scan` | log2(size) steps of `tile.reindex` and the operator; a loop if the size is open |
    | `tile.reduce argmax` | A `max`, then a `min` over the positions that equal it |
    | `tile.topk` | A loop of those two, each round over what ranks below the last |
    | `tile.print`, `tile.assert` | An atomic and stores on a new last parameter, `hkc_log` |

    ```mlir
    %i = tile.reduce argmax ["j"] %x
    ```

    becomes

    ```mlir
    %peak = tile.reduce max ["j"] %x
    %equal = tile.map eq %x, %peak
    %candidates = tile.map select %equal, %position, %none
    %first = tile.reduce min ["j"] %candidates
    // ... and -1 where %first is %none, else the axis's begin plus %first
    ```
  }];
  let dependentDialects = ["::hkc::tile::TileDialect"];
}

#endif
