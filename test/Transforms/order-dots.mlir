// RUN: hkc-opt %s --block-order-dots | FileCheck %s

!a = !tile.tile<[k, m], bf16>
!b = !tile.tile<[k, n], bf16>
!c = !tile.tile<[m, n], f32>
!d = !tile.tile<[k, n], f32>
!h = !tile.tile<[m, n], bf16>

tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 64, 64>, #tile.axis<"n", "n", 64, 64>, #tile.axis<"k", "k", 16, 16>],
    parameters = [#tile.parameter<"x", scalar>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"sm_90a">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 4, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%x: bf16, %N: i64):
  %a = tile.broadcast %x : bf16 -> !a
  %b = tile.broadcast %x : bf16 -> !b
  %nothing = tile.constant 0.0 : f32
  %zero = tile.broadcast %nothing : f32 -> !c
  %c = tile.broadcast %x : bf16 -> !h
  %some = tile.constant 1.0 : f32
  %other = tile.broadcast %some : f32 -> !d
  %one = tile.constant 1 : i64
  // The dot that is needed first starts first, and no arithmetic stands between the two.
  // CHECK: %[[EARLY:.*]] = block.dot
  // CHECK-NEXT: %[[LATE:.*]] = block.dot
  // CHECK-NEXT: tile.map exp %[[EARLY]]
  // CHECK-NEXT: tile.map neg %[[LATE]]
  scf.for %i = %one to %N step %one : i64 {
    %late = block.dot %a, %b, %zero {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
        : (!a, !b, !c) -> !c
    %turned = tile.map neg %late : (!c) -> !c
    %early = block.dot %a, %b, %zero {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
        : (!a, !b, !c) -> !c
    %power = tile.map exp %early : (!c) -> !c
    %both = tile.map mul %power, %turned : (!c, !c) -> !c
    %across = block.dot %c, %a, %other {atom = "wgmma_bf16", axis = "m", outerAxis = "n", innerAxis = "k"}
        : (!h, !a, !d) -> !d
  }
  // With no sum across the groups' rows, the order stays.
  // CHECK: scf.for
  // CHECK-NEXT: block.dot
  // CHECK-NEXT: tile.map neg
  scf.for %i = %one to %N step %one : i64 {
    %late = block.dot %a, %b, %zero {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
        : (!a, !b, !c) -> !c
    %turned = tile.map neg %late : (!c) -> !c
    %early = block.dot %a, %b, %zero {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
        : (!a, !b, !c) -> !c
    %both = tile.map mul %early, %turned : (!c, !c) -> !c
  }
}
