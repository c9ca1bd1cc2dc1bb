// RUN: hkc-opt %s --block-pin-sums | FileCheck %s

!a = !tile.tile<[k, m], bf16, #block.layout<registers [k:8, m:8*16], lanes [m:16, k:4*8], waves [], vector 8>>
!b = !tile.tile<[k, n], bf16, #block.layout<registers [k:8, n:8*16], lanes [n:16, k:4*8], waves [], vector 8>>
!c = !tile.tile<[m, n], f32,
                #block.layout<registers [n:4, n:8*16, m:8*16], lanes [m:16, n:4*4], waves [], vector 4>>

// The accumulator alone fills the 256 ordinary registers.
// CHECK: block.pinned = array<i64: 0>
tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 128, 128>, #tile.axis<"n", "n", 128, 128>, #tile.axis<"k", "k", 32, 32>],
    parameters = [#tile.parameter<"x", scalar>, #tile.parameter<"y", scalar>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%x: bf16, %y: f32, %N: i64):
  %a = tile.broadcast %x : bf16 -> !a
  %b = tile.broadcast %x : bf16 -> !b
  %c = tile.broadcast %y : f32 -> !c
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  %total = scf.for %j = %zero to %N step %one iter_args(%sum = %c) -> !c : i64 {
    %next = block.dot %a, %b, %sum {atom = "mfma_f32_16x16x32_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
        : (!a, !b, !c) -> !c
    scf.yield %next : !c
  }
}
