// RUN: hkc-opt %s --convert-tile-to-block | FileCheck %s

#fast = #hkc.tensor<unit_dim = 0, aligned = true, small = true>

// The axis ends with the tensor, so its edge is the only mask, and its loads are whole vectors.
// CHECK: %[[LIVE:.*]] = block.live
// CHECK: %[[X:.*]] = block.load {{.*}} if(%[[LIVE]]) {along = "i", width = 4
// A maximum must not see the zeros at dead positions.
// CHECK: %[[LOWEST:.*]] = tile.constant 0xFF800000
// CHECK: %[[FILLED:.*]] = tile.map select %[[LIVE]], %[[X]], %[[LOWEST]]
// CHECK: block.reduce max %[[FILLED]]
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 256, 256>],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {X = #fast}>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  %zero = tile.constant 0 : i64
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = tile.axis %zero, %N : !tile.tile<[i], i64>
  %x = tile.load %X[%i] : (!tile.tensor<f32, 1>, !tile.tile<[i], i64>) -> !tile.tile<[i], f32>
  %peak = tile.reduce max ["i"] %x : (!tile.tile<[i], f32>) -> f32
}
