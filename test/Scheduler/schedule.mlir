// RUN: hkc-opt %s --hkc-schedule | FileCheck %s

// What is given stays, and the rest follows from it.
// CHECK: #hkc.schedule<tiles = {i = 4096 : i64}, waves = 4, stages = 2, overlap = interleave, grid = <order = linear, persistent = false>>
// CHECK: tile.size
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 0>], parameters = [#tile.parameter<"X", out>, #tile.parameter<"N", size>],
    schedule = [], hkc.target = #hkc.target<"gfx950">, hkc.schedule = #hkc.schedule<tiles = {i = 4096}>} {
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
