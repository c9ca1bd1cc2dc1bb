// RUN: hkc-opt %s --block-place-operands --block-stage-loads | FileCheck %s

#fast = #hkc.tensor<unit_dim = 1, aligned = true, small = true>
!a = !tile.tile<[k, m], bf16>
!w = !tile.tile<[k, n], ui4>
!b = !tile.tile<[k, n], bf16>
!c = !tile.tile<[m, n], f32>

// The weights arrive in pairs, and are unpacked as they are read.
// CHECK: %[[BUFFER:.*]] = block.alloc {{.*}} !block.buffer<ui8>
// CHECK-NEXT: block.copy {{.*}} to %[[BUFFER]]
// CHECK: %[[W:.*]] = block.read %[[BUFFER]] {{.*}} -> !tile.tile<[k, n], ui4>
// CHECK-NEXT: tile.map convert %[[W]]
tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 16, 16>, #tile.axis<"n", "n", 32, 32>, #tile.axis<"k", "k", 128, 128>],
    parameters = [#tile.parameter<"W", in>, #tile.parameter<"x", scalar>, #tile.parameter<"y", scalar>, #tile.parameter<"N", size>], schedule = [],
    hkc.facts = #hkc.facts<narrow = true, tensors = {W = #fast}>,
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%W: !tile.tensor<ui4, 2>, %x: bf16, %y: f32, %N: i64):
  tile.shape %W[%N, %N] : !tile.tensor<ui4, 2>
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  %a = tile.broadcast %x : bf16 -> !a
  %c = tile.broadcast %y : f32 -> !c
  %n = block.position : !tile.tile<[n], i64>
  %k = block.position : !tile.tile<[k], i64>
  scf.for %j = %zero to %N step %one : i64 {
    %w = block.load %W[%n, %k] if() {along = "k", width = 32}
        : (!tile.tensor<ui4, 2>, !tile.tile<[n], i64>, !tile.tile<[k], i64>) -> !w
    %b = tile.map convert %w : (!w) -> !b
    %p = block.dot %a, %b, %c {atom = "mfma_f32_16x16x32_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
        : (!a, !b, !c) -> !c
  }
}
