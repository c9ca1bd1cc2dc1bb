// RUN: hkc-opt %s --convert-block-to-wave --wave-simplify | FileCheck %s

#schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                          grid = <order = linear, persistent = false>>
!row = !tile.tile<[i], f32, #block.layout<registers [i:2], lanes [i:32*2], waves [], vector 1>>

// What a loop carries lives in a variable. A sum crosses lanes by one shuffle for each of their bits.
// CHECK-LABEL: wave.kernel @sum
// CHECK: %[[ROW:.*]] = wave.variable : !wave.variable<2, f32>
// CHECK: scf.for %{{.*}} : i32 {
// CHECK: tile.map mul
// CHECK-NEXT: wave.set %{{.*}}, %[[ROW]]
// CHECK-COUNT-5: wave.shuffle_xor
// CHECK-NOT: wave.shuffle_xor
// CHECK: wave.uniform
// CHECK: wave.fence release system
// CHECK: wave.atomic add system
tile.kernel @sum attributes {
    axes = [#tile.axis<"i", "i", 64, 64>], schedule = [],
    parameters = [#tile.parameter<"Y", inout>, #tile.parameter<"x", scalar>],
    hkc.target = #hkc.target<"sm_90a">, hkc.schedule = #schedule, hkc.launch = #hkc.launch<>} {
^bb0(%Y: !tile.tensor<f32, 0>, %x: f32):
  tile.shape %Y[] : !tile.tensor<f32, 0>
  %one = tile.constant 1 : i64
  %nine = tile.constant 9 : i64
  %all = tile.broadcast %x : f32 -> !tile.tile<[i], f32>
  %start = block.convert %all : (!tile.tile<[i], f32>) -> !row
  %power = scf.for %k = %one to %nine step %one iter_args(%row = %start) -> !row : i64 {
    %square = tile.map mul %row, %row : (!row, !row) -> !row
    scf.yield %square : !row
  }
  %sum = block.reduce sum %power : (!row) -> f32
  %old = block.atomic add %Y[] if() with(%sum) release system : (!tile.tensor<f32, 0>, f32) -> f32
}
