// RUN: hkc-opt %s --block-split-floats | FileCheck %s

!a = !tile.tile<[k, m], f32>
!b = !tile.tile<[k, n], f32>
!c = !tile.tile<[m, n], f32>

tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 64, 64>, #tile.axis<"n", "n", 16, 16>, #tile.axis<"k", "k", 16, 16>],
    parameters = [#tile.parameter<"x", scalar>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"sm_90a">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 4, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%x: f32, %N: i64):
  %a = tile.broadcast %x : f32 -> !a
  %b = tile.broadcast %x : f32 -> !b
  %c = tile.broadcast %x : f32 -> !c
  // The smallest terms come first, and what was there is added last, by the lanes.
  // CHECK-COUNT-3: block.dot {{.*}}atom = "wgmma_bf16"
  // CHECK: tile.map mul
  // CHECK-COUNT-2: block.dot {{.*}}atom = "wgmma_bf16"
  // CHECK: tile.map mul
  // CHECK-NEXT: %[[ALL:.*]] = block.dot {{.*}}atom = "wgmma_bf16"
  // CHECK-NEXT: tile.map add %[[ALL]]
  // CHECK-NOT: block.dot
  %p = block.dot %a, %b, %c {atom = "wgmma_split_f32", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !b, !c) -> !c
}
