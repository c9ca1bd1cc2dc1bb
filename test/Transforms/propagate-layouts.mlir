// RUN: hkc-opt %s --block-propagate-layouts | FileCheck %s

!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], f32>

// Whole vectors, then lanes, then waves. Positions need no layout.
// CHECK: #[[L:.*]] = #block.layout<registers [i:4, i:2*512], lanes [i:64*4], waves [i:2*256], vector 4>
// CHECK: block.position : !tile.tile<[i], i64>
// CHECK: block.load {{.*}} -> !tile.tile<[i], f32, #[[L]]>
// CHECK: tile.map neg {{.*}} -> !tile.tile<[i], f32, #[[L]]>
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 1024, 1024>],
    parameters = [#tile.parameter<"X", inout>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 2, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = block.position : !i
  %x = block.load %X[%i] if() {along = "i", width = 4} : (!tile.tensor<f32, 1>, !i) -> !t
  %y = tile.map neg %x : (!t) -> !t
}
