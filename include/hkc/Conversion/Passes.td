// The passes between levels.

#ifndef HKC_CONVERSION_PASSES
#define HKC_CONVERSION_PASSES

include "hkc/Transforms/KernelPass.td"

def ConvertTileToBlockPass : Hkc_Pass<"convert-tile-to-block", "Mapped"> {
  let summary = "Turns edges into masks, and matches dots with matrix atoms";
  let details = [{
    Bounds checks that a range proves needless are left out, and each access is given the widest
    vector that its indices allow. A dot with no atom becomes a loop over shared operands.

    ```mlir
    %a = tile.load %A[%m, %k]                                                        // before
    %a = block.load %A[%m, %k] if (%k_live, %m_live) {along = "k", width = 8}        // after
    ```
  }];
}

#endif
