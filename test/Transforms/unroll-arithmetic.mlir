// RUN: hkc-opt %s --tile-unroll-arithmetic | FileCheck %s

!t = !tile.tile<[i], f32>

// Three steps are unrolled, and a hundred are not.
// CHECK-NOT: scf.for
// CHECK: %[[ONCE:.*]] = tile.map mul
// CHECK: %[[TWICE:.*]] = tile.map mul %[[ONCE]], %[[ONCE]]
// CHECK: %[[THRICE:.*]] = tile.map mul %[[TWICE]], %[[TWICE]]
// CHECK: scf.for {{.*}} = %[[THRICE]])
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 64>], parameters = [#tile.parameter<"x", scalar>], schedule = [],
    hkc.target = #hkc.target<"gfx950">} {
^bb0(%x: f32):
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  %few = tile.constant 3 : i64
  %many = tile.constant 100 : i64
  tile.grid [] from() to() step() {
    %length = tile.constant 16 : i64
    %i = tile.axis %zero, %length : !tile.tile<[i], i64>
    %start = tile.broadcast %x : f32 -> !t
    %short = scf.for %j = %zero to %few step %one iter_args(%a = %start) -> !t : i64 {
      %square = tile.map mul %a, %a : (!t, !t) -> !t
      scf.yield %square : !t
    }
    %long = scf.for %j = %zero to %many step %one iter_args(%a = %short) -> !t : i64 {
      %square = tile.map mul %a, %a : (!t, !t) -> !t
      scf.yield %square : !t
    }
  }
}
