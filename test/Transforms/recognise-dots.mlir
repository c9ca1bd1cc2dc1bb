// RUN: hkc-opt %s --tile-recognise-dots | FileCheck %s

!a = !tile.tile<[k, m], f32>
!b = !tile.tile<[k, n], f32>
!p = !tile.tile<[k, m, n], f32>

// The dot takes its operands as they were before they were widened.
// CHECK: tile.dot ["k"] {{.*}} : (!tile.tile<[k, m], bf16>, !tile.tile<[k, n], bf16>)
// A sum of squares has no matrix in it.
// CHECK: tile.reduce sum ["k"] {{.*}} -> !tile.tile<[m], f32>
tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 16>, #tile.axis<"n", "n", 16>, #tile.axis<"k", "k", 32>],
    parameters = [#tile.parameter<"x", scalar>], schedule = [], hkc.target = #hkc.target<"gfx950">} {
^bb0(%x: bf16):
  tile.grid [] from() to() step() {
    %zero = tile.constant 0 : i64
    %length = tile.constant 16 : i64
    %m = tile.axis %zero, %length : !tile.tile<[m], i64>
    %n = tile.axis %zero, %length : !tile.tile<[n], i64>
    %k = tile.axis %zero, %length : !tile.tile<[k], i64>
    %a = tile.broadcast %x : bf16 -> !tile.tile<[k, m], bf16>
    %b = tile.broadcast %x : bf16 -> !tile.tile<[k, n], bf16>
    %wide_a = tile.map convert %a : (!tile.tile<[k, m], bf16>) -> !a
    %wide_b = tile.map convert %b : (!tile.tile<[k, n], bf16>) -> !b
    %products = tile.map mul %wide_a, %wide_b : (!a, !b) -> !p
    %c = tile.reduce sum ["k"] %products : (!p) -> !tile.tile<[m, n], f32>
    %squares = tile.map mul %wide_a, %wide_a : (!a, !a) -> !a
    %norm = tile.reduce sum ["k"] %squares : (!a) -> !tile.tile<[m], f32>
  }
}
