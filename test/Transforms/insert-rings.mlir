// RUN: hkc-opt %s --block-insert-rings | FileCheck %s

#fast = #hkc.tensor<unit_dim = 1, aligned = true, small = true>
#slab = #block.shared<[c:64, r:64], swizzle [0, 0, 0, 0, 0, 0, 8, 16, 32]>
!t = !tile.tile<[c, r], bf16, #block.layout<registers [c:8, r:16*4], lanes [c:8*8, r:4], waves [], vector 8>>

// CHECK: %[[RING:.*]] = block.ring {bytes = 8192 : i64, slots = 2 : i64}
// CHECK: %[[GATHERED:.*]] = block.ring {bytes = 0 : i64, slots = 3 : i64}
// CHECK: block.copy_box {{.*}} to %[[BUFFER:.*]] signals %[[RING]]
// CHECK-NEXT: %[[TURN:.*]] = block.acquire %[[RING]]
// CHECK-NEXT: %[[SLOT:.*]] = block.slot %[[BUFFER]][%[[TURN]] + 0]
// CHECK-COUNT-2: block.read %[[SLOT]]
// CHECK-NEXT: block.release %[[RING]]
// CHECK: block.copy {{.*}} signals %[[GATHERED]]
// CHECK-NEXT: block.acquire %[[GATHERED]]
tile.kernel @k attributes {
    axes = [#tile.axis<"r", "r", 64, 64>, #tile.axis<"c", "c", 64, 64>],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"sm_90a">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {X = #fast}>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<bf16, 2>, %N: i64):
  tile.shape %X[%N, %N] : !tile.tensor<bf16, 2>
  %buffer = block.alloc {layout = #slab, slots = 2, fixed, resident} : !block.buffer<bf16>
  block.copy_box %X[%N, %N] to %buffer {axes = ["r", "c"]} : !tile.tensor<bf16, 2>, <bf16>
  %x = block.read %buffer : (!block.buffer<bf16>) -> !t
  %y = block.read %buffer : (!block.buffer<bf16>) -> !t

  // TMA brings no bytes to a ring that the producer's lanes fill.
  %r = block.position : !tile.tile<[r], i64>
  %c = block.position : !tile.tile<[c], i64>
  %rows = block.alloc {layout = #slab, slots = 3, fixed, resident} : !block.buffer<bf16>
  block.copy %X[%r, %c] if() to %rows {layout = #block.layout<registers [c:8, r:16*4], lanes [c:8*8, r:4], waves [], vector 8>}
      : !tile.tensor<bf16, 2>, !tile.tile<[r], i64>, !tile.tile<[c], i64>, !block.buffer<bf16>
  %z = block.read %rows : (!block.buffer<bf16>) -> !t
}
