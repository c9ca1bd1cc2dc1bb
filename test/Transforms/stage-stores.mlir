// RUN: hkc-opt %s --block-stage-stores | FileCheck %s

#fast = #hkc.tensor<unit_dim = 1, aligned = true, small = true>
!t = !tile.tile<[c, r], bf16, #block.layout<registers [c:8, r:16*4], lanes [c:8*8, r:4], waves [], vector 8>>

// TMA clips at the tensor's edge, so the mask goes. A wave has two slots of 16 rows.
// CHECK: %[[STAGING:.*]] = block.alloc {fixed, layout = #block.shared<[c:64, r:16], {{.*}}slots = 2 : i64, staging}
// CHECK: block.store {{.*}} if() through %[[STAGING]]
tile.kernel @k attributes {
    axes = [#tile.axis<"r", "r", 64, 64>, #tile.axis<"c", "c", 64, 64>],
    parameters = [#tile.parameter<"X", out>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"sm_90a">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {X = #fast}>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<bf16, 2>, %N: i64):
  tile.shape %X[%N, %N] : !tile.tensor<bf16, 2>
  %ring = block.ring {bytes = 1024, slots = 1}
  %zero = tile.constant 0 : i64
  %one = tile.constant 1.0 : bf16
  %x = tile.broadcast %one : bf16 -> !t
  %r = block.position : !tile.tile<[r], i64>
  %c = block.position : !tile.tile<[c], i64>
  %live = block.live %zero, %N {size = 64} : !tile.tile<[r], i1>
  block.store %x, %X[%r, %c] if(%live) {along = "c", width = 8, clipped}
      : !t, !tile.tensor<bf16, 2>, !tile.tile<[r], i64>, !tile.tile<[c], i64>, !tile.tile<[r], i1>
}
