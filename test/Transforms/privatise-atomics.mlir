// RUN: hkc-opt %s --block-privatise-atomics | FileCheck %s

!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], i32>

// All 256 bins fit, so no atomic is left in the loop.
// CHECK: %[[OWN:.*]] = block.alloc {fixed
// CHECK: block.write %{{.*}}, %[[OWN]]
// CHECK: scf.for
// CHECK-NOT: block.atomic
// CHECK: block.scatter_add %{{.*}}, %[[OWN]]
// CHECK-NOT: block.atomic
// CHECK: block.barrier
// CHECK: %[[COUNTS:.*]] = block.read %[[OWN]]
// CHECK: block.atomic add {{.*}} with(%[[COUNTS]])
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 64, 64>], schedule = [],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"Count", inout>, #tile.parameter<"N", size>],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<i64, 1>, %Count: !tile.tensor<i32, 1>, %N: i64):
  %zero = tile.constant 0 : i64
  %bins = tile.constant 256 : i64
  %one = tile.constant 1 : i32
  tile.shape %X[%N] : !tile.tensor<i64, 1>
  tile.shape %Count[%bins] : !tile.tensor<i32, 1>
  %i = block.position : !i
  scf.for %j = %zero to %N step %bins : i64 {
    %bin = block.load %X[%i] if() {along = "i", width = 1} : (!tile.tensor<i64, 1>, !i) -> !i
    %old = block.atomic add %Count[%bin] if() with(%one) relaxed device
        : (!tile.tensor<i32, 1>, !i, i32) -> !t
  }
}
