// RUN: hkc-opt %s --block-fold-scales | FileCheck %s

!a = !tile.tile<[k, m], bf16>
!b = !tile.tile<[k, n], bf16>
!c = !tile.tile<[m, n], f32>
!row = !tile.tile<[m], f32>

tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 16, 16>, #tile.axis<"n", "n", 16, 16>, #tile.axis<"k", "k", 32, 32>],
    parameters = [#tile.parameter<"x", scalar>, #tile.parameter<"y", scalar>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%x: bf16, %y: f32):
  %a = tile.broadcast %x : bf16 -> !a
  %b = tile.broadcast %x : bf16 -> !b
  %c = tile.broadcast %y : f32 -> !c
  // The factor moves behind the maximum, where it multiplies a sixteenth as many elements.
  // CHECK: %[[S:.*]] = block.dot
  // CHECK: %[[PEAK:.*]] = block.reduce max %[[S]]
  // CHECK: tile.map mul %[[PEAK]]
  %s = block.dot %a, %b, %c {atom = "mfma_f32_16x16x32_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !b, !c) -> !c
  %eighth = tile.constant 0.125 : f32
  %scaled = tile.map mul %s, %eighth : (!c, f32) -> !c
  %peak = block.reduce max %scaled : (!c) -> !row
  // CHECK: %[[EXPONENT:.*]] = tile.map add {{.*}} {block.fused}
  // CHECK: %[[POWER:.*]] = tile.map exp2 %[[EXPONENT]] {block.summed}
  // CHECK: block.reduce sum %[[POWER]]
  %difference = tile.map sub %scaled, %peak : (!c, !row) -> !c
  %power = tile.map exp %difference {block.summed} : (!c) -> !c
  %total = block.reduce sum %power : (!c) -> !row
}
