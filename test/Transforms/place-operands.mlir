// RUN: hkc-opt %s --block-place-operands | FileCheck %s

#fast = #hkc.tensor<unit_dim = 1, aligned = true, small = true>
!a = !tile.tile<[k, m], bf16>
!b = !tile.tile<[k, n], bf16>
!c = !tile.tile<[m, n], f32>

// A loaded operand goes through a buffer by a direct copy. A computed one stays in registers.
// CHECK: %[[BUFFER:.*]] = block.alloc {layout = #block.shared<[k:32, n:16]
// CHECK-NEXT: block.copy {{.*}} to %[[BUFFER]]
// CHECK: block.wait %[[BUFFER]]
// CHECK-NEXT: %[[B:.*]] = block.read %[[BUFFER]]
// CHECK-NEXT: block.dot %{{.*}}, %[[B]], {{.*}}sumLayout
tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 16, 16>, #tile.axis<"n", "n", 16, 16>, #tile.axis<"k", "k", 32, 32>],
    parameters = [#tile.parameter<"B", in>, #tile.parameter<"x", scalar>, #tile.parameter<"y", scalar>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {B = #fast}>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%B: !tile.tensor<bf16, 2>, %x: bf16, %y: f32, %N: i64):
  %a = tile.broadcast %x : bf16 -> !a
  %c = tile.broadcast %y : f32 -> !c
  tile.shape %B[%N, %N] : !tile.tensor<bf16, 2>
  %n = block.position : !tile.tile<[n], i64>
  %k = block.position : !tile.tile<[k], i64>
  %b = block.load %B[%n, %k] if() {along = "k", width = 8}
      : (!tile.tensor<bf16, 2>, !tile.tile<[n], i64>, !tile.tile<[k], i64>) -> !b
  %p = block.dot %a, %b, %c {atom = "mfma_f32_16x16x32_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !b, !c) -> !c
}
