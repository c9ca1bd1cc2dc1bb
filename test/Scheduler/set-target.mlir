// RUN: hkc-opt %s --hkc-set-target=target=gfx942 | FileCheck %s
// RUN: hkc-opt %s --hkc-set-target=general | FileCheck %s --check-prefix=GENERAL

// CHECK: #hkc.facts<narrow = true, tensors = {X = #hkc.tensor<unit_dim = 0, aligned = true, small = true>}>
// CHECK: hkc.target = #hkc.target<"gfx942">
// GENERAL: #hkc.facts<>
// GENERAL: hkc.target = #hkc.target<"gfx950">
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 0>], parameters = [#tile.parameter<"X", out>, #tile.parameter<"N", size>],
    schedule = []} {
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
