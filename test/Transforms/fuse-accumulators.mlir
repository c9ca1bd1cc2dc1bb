// RUN: hkc-opt %s --block-fuse-accumulators | FileCheck %s

!a = !tile.tile<[k, m], bf16>
!b = !tile.tile<[k, n], bf16>
!c = !tile.tile<[m, n], f32>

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
  // CHECK: %[[C:.*]] = tile.broadcast %arg1
  %nothing = tile.constant 0.0 : f32
  %zero = tile.broadcast %nothing : f32 -> !c
  // CHECK: %[[SUM:.*]] = block.dot %{{.*}}, %{{.*}}, %[[C]]
  %p = block.dot %a, %b, %zero {atom = "mfma_f32_16x16x32_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !b, !c) -> !c
  %sum = tile.map add %c, %p : (!c, !c) -> !c
  // A dot that already adds to something keeps that.
  // CHECK-NEXT: %[[MORE:.*]] = block.dot %{{.*}}, %{{.*}}, %[[SUM]]
  // CHECK-NEXT: tile.map add %[[MORE]], %[[C]]
  %more = block.dot %a, %b, %sum {atom = "mfma_f32_16x16x32_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !b, !c) -> !c
  %all = tile.map add %more, %c : (!c, !c) -> !c
}
