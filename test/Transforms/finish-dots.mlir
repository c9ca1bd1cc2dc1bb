// RUN: hkc-opt %s --block-finish-dots | FileCheck %s

!a = !tile.tile<[k, m], bf16,
                #block.layout<registers [k:2, m:2*8, k:2*8], lanes [k:4*2, m:8], waves [m:4*16], vector 8>>
!c = !tile.tile<[m, n], f32,
                #block.layout<registers [n:2, m:2*8, n:2*8], lanes [n:4*2, m:8], waves [m:4*16], vector 1>>

tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 64, 64>, #tile.axis<"n", "n", 16, 16>, #tile.axis<"k", "k", 16, 16>],
    parameters = [#tile.parameter<"x", scalar>, #tile.parameter<"y", scalar>], schedule = [],
    hkc.target = #hkc.target<"sm_90a">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 4, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%x: bf16, %y: f32):
  %a = tile.broadcast %x : bf16 -> !a
  %b = block.alloc {layout = #block.shared<[k:16, n:16], swizzle []>, slots = 1, offset = 0, fixed}
      : !block.buffer<bf16>
  %c = tile.broadcast %y : f32 -> !c
  // The second dot runs on while the first one's result is used.
  // CHECK: %[[FIRST:.*]] = block.dot
  // CHECK-NEXT: %[[SECOND:.*]] = block.dot
  // CHECK-NEXT: %[[DONE:.*]] = block.finish %[[FIRST]] {pending = 1
  // CHECK-NEXT: tile.map neg %[[DONE]]
  // CHECK-NEXT: block.finish %[[SECOND]] {pending = 0
  %first = block.dot %a, %b, %c {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !block.buffer<bf16>, !c) -> !c
  %second = block.dot %a, %b, %c {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !block.buffer<bf16>, !c) -> !c
  %u = tile.map neg %first : (!c) -> !c
  %v = tile.map neg %second : (!c) -> !c
  // A dot that goes on from another's sum does not wait for it.
  // CHECK: %[[PART:.*]] = block.dot
  // CHECK-NEXT: %[[WHOLE:.*]] = block.dot %{{.*}}, %{{.*}}, %[[PART]]
  // CHECK-NEXT: block.finish %[[WHOLE]] {pending = 0
  %part = block.dot %a, %b, %c {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !block.buffer<bf16>, !c) -> !c
  %whole = block.dot %a, %b, %part {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !block.buffer<bf16>, !c) -> !c
  %w = tile.map neg %whole : (!c) -> !c
}
