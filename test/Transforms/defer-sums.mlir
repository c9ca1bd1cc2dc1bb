// RUN: hkc-opt %s --block-defer-sums | FileCheck %s

!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], f32, #block.layout<registers [i:4], lanes [i:64*4], waves [i:2*256], vector 4>>

// CHECK: %[[PARTS:.*]] = scf.for {{.*}} -> (!tile.tile<[hk_thread], f32
// CHECK: block.reduce sum {{.*}} -> !tile.tile<[hk_thread], f32
// CHECK: scf.yield
// CHECK: block.reduce sum %[[PARTS]] {{.*}} -> f32
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 512, 512>],
    parameters = [#tile.parameter<"X", inout>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 2, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = block.position : !i
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  %nothing = tile.constant 0.0 : f32
  %total = scf.for %j = %zero to %N step %one iter_args(%so_far = %nothing) -> f32 : i64 {
    %x = block.load %X[%i] if() {along = "i", width = 4} : (!tile.tensor<f32, 1>, !i) -> !t
    %sum = block.reduce sum %x : (!t) -> f32
    %next = tile.map add %so_far, %sum : (f32, f32) -> f32
    scf.yield %next : f32
  }
}
