// RUN: hkc-opt %s --tile-bind-schedule | FileCheck %s

// 11 is no power of two times a small odd digit, so the layout has 12 positions.
// CHECK: #tile.axis<"i", "i", 11, 12>
// CHECK: %[[STEP:.*]] = tile.constant 11
// CHECK: tile.grid {{.*}} step(%[[STEP]])
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 0>], parameters = [#tile.parameter<"X", out>, #tile.parameter<"N", size>],
    schedule = [], hkc.target = #hkc.target<"gfx950">,
    hkc.schedule = #hkc.schedule<tiles = {i = 11}, waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  %zero = tile.constant 0 : i64
  %one = tile.constant 1.0 : f32
  %step = tile.size "i"
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  tile.grid ["i"] from(%zero) to(%N) step(%step) {
  ^bb0(%begin: i64):
    %i = tile.axis %begin, %N : !tile.tile<[i], i64>
    tile.store %one, %X[%i] : f32, !tile.tensor<f32, 1>, !tile.tile<[i], i64>
  }
}
