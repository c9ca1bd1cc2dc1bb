// RUN: hkc-opt %s --block-slice-products | FileCheck %s

!c = !tile.tile<[m, n], f32, #block.layout<registers [n:2, m:2*8, n:16*8, m:2*64],
                                           lanes [n:4*2, m:8], waves [m:4*16], vector 1>>
!buffer = !block.buffer<bf16>

tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 128, 128>, #tile.axis<"n", "n", 128, 128>, #tile.axis<"k", "k", 16, 16>],
    parameters = [#tile.parameter<"x", scalar>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"sm_90a">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 4, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%x: f32, %N: i64):
  %a = block.alloc {layout = #block.shared<[k:16, m:128], swizzle []>, slots = 1, fixed} : !buffer
  %b = block.alloc {layout = #block.shared<[k:16, n:128], swizzle []>, slots = 1, fixed} : !buffer
  %nothing = tile.constant 0.0 : f32
  %zero = tile.broadcast %nothing : f32 -> !c
  %one = tile.constant 1 : i64
  // The factor is ready before the first slice starts.
  // CHECK: tile.map neg
  // CHECK-NEXT: block.dot {{.*}}sliced
  // CHECK-NEXT: tile.map mul
  // CHECK-NEXT: tile.map add
  %all = scf.for %i = %one to %N step %one iter_args(%acc = %zero) -> !c : i64 {
    %p = block.dot %a, %b, %zero {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
        : (!buffer, !buffer, !c) -> !c
    %factor = tile.map neg %x : (f32) -> f32
    %scaled = tile.map mul %p, %factor : (!c, f32) -> !c
    %next = tile.map add %scaled, %acc {block.fused} : (!c, !c) -> !c
    scf.yield %next : !c
  }
}
