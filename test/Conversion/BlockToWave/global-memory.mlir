// RUN: hkc-opt %s --convert-block-to-wave --wave-simplify | FileCheck %s

#schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                          grid = <order = linear, persistent = false>>
#small = #hkc.facts<tensors = {X = #hkc.tensor<unit_dim = 0, aligned = true, small = true>}>
#large = #hkc.facts<tensors = {X = #hkc.tensor<unit_dim = 0, aligned = true>}>
!row = !tile.tile<[i], f32, #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>>

// The kernel keeps its hkc attributes. A value with one use is computed in its user's loop.
// CHECK-LABEL: wave.kernel @small for "gfx950" <threads = 64, waves = 1> [#wave.argument<pointer of "X">]
// CHECK-SAME: hkc.launch = #hkc.launch<>
// CHECK-SAME: hkc.target = #hkc.target<"gfx950">
// CHECK: %[[BUFFER:.*]] = wave.buffer_of %{{.*}} : !wave.pointer<f32, written>
// CHECK: wave.buffer_load %[[BUFFER]]{{.*}} : vector<4xf32>
// CHECK: wave.unroll 4
// CHECK: tile.map neg
// CHECK: wave.buffer_store %{{.*}}, %[[BUFFER]]{{.*}} : vector<4xf32>
tile.kernel @small attributes {
    axes = [#tile.axis<"i", "i", 256, 256>], schedule = [],
    parameters = [#tile.parameter<"X", inout>],
    hkc.facts = #small, hkc.target = #hkc.target<"gfx950">, hkc.schedule = #schedule, hkc.launch = #hkc.launch<>} {
^bb0(%X: !tile.tensor<f32, 1>):
  %size = tile.constant 256 : i64
  tile.shape %X[%size] : !tile.tensor<f32, 1>
  %i = block.position : !tile.tile<[i], i64>
  %x = block.load %X[%i] if() {along = "i", width = 4} : (!tile.tensor<f32, 1>, !tile.tile<[i], i64>) -> !row
  %y = tile.map neg %x : (!row) -> !row
  block.store %y, %X[%i] if() {along = "i", width = 4} : !row, !tile.tensor<f32, 1>, !tile.tile<[i], i64>
}

// CHECK-LABEL: wave.kernel @large
// CHECK-NOT: wave.buffer_of
// CHECK: wave.load {{.*}} -> vector<4xf32>
// CHECK: wave.store
tile.kernel @large attributes {
    axes = [#tile.axis<"i", "i", 256, 256>], schedule = [],
    parameters = [#tile.parameter<"X", inout>],
    hkc.facts = #large, hkc.target = #hkc.target<"gfx950">, hkc.schedule = #schedule, hkc.launch = #hkc.launch<>} {
^bb0(%X: !tile.tensor<f32, 1>):
  %size = tile.constant 256 : i64
  tile.shape %X[%size] : !tile.tensor<f32, 1>
  %i = block.position : !tile.tile<[i], i64>
  %x = block.load %X[%i] if() {along = "i", width = 4} : (!tile.tensor<f32, 1>, !tile.tile<[i], i64>) -> !row
  %y = tile.map neg %x : (!row) -> !row
  block.store %y, %X[%i] if() {along = "i", width = 4} : !row, !tile.tensor<f32, 1>, !tile.tile<[i], i64>
}
