// The pass from the block level to the wave level.

#ifndef HKC_BLOCK_TO_WAVE
#define HKC_BLOCK_TO_WAVE

include "mlir/Pass/PassBase.td"

def ConvertBlockToWavePass : Pass<"convert-block-to-wave", "::mlir::ModuleOp"> {
  let summary = "Distributes tiles to lanes, and selects instructions";
  let description = [{
    Replaces each `tile.kernel` by a `wave.kernel`, which keeps its `hkc.*` attributes. Every tile
    that is not made of positions alone must have a layout, and every buffer an offset. An op that
    none of the target's atoms can lower is an error.

    ```mlir
    %a = block.read %buffer                                       // before

    %a = wave.variable : !wave.variable<8, vector<8xbf16>>        // after
    wave.unroll 8 {
    ^bb0(%i: ui32):
      ...
      %part = wave.shared_read plain %address : vector<8xbf16>
      wave.set %part, %a[%i] : vector<8xbf16>, !wave.variable<8, vector<8xbf16>>
    }
    ```

    The result is plain, and `wave-simplify` tidies it.
  }];
  let dependentDialects = ["::hkc::block::BlockDialect", "::hkc::wave::WaveDialect"];
}

#endif
