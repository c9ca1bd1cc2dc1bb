// RUN: hkc-opt %s --tile-flatten-loops | FileCheck %s

!a = !tile.tile<[k, m], bf16>
!b = !tile.tile<[k, n], bf16>
!c = !tile.tile<[m, n], f32>

// CHECK: scf.for %[[STEP:[^ ]*]] =
// CHECK-NOT: scf.for
// CHECK: tile.map rem %[[STEP]]
// CHECK: tile.map div %[[STEP]]
// CHECK: tile.dot
tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 16, 16>, #tile.axis<"n", "n", 16, 16>, #tile.axis<"k", "k", 32, 32>],
    parameters = [#tile.parameter<"x", scalar>, #tile.parameter<"y", scalar>, #tile.parameter<"N", size>],
    schedule = [], hkc.facts = #hkc.facts<narrow = true>,
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%x: bf16, %y: f32, %N: i64):
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  %taps = tile.constant 9 : i64
  %length = tile.constant 16 : i64
  %m = tile.axis %zero, %length : !tile.tile<[m], i64>
  %n = tile.axis %zero, %length : !tile.tile<[n], i64>
  %k = tile.axis %zero, %length : !tile.tile<[k], i64>
  %a = tile.broadcast %x : bf16 -> !a
  %b = tile.broadcast %x : bf16 -> !b
  %start = tile.broadcast %y : f32 -> !c
  %total = scf.for %tap = %zero to %taps step %one iter_args(%outer = %start) -> !c : i64 {
    %part = scf.for %j = %zero to %N step %one iter_args(%inner = %outer) -> !c : i64 {
      %product = tile.dot ["k"] %a, %b : (!a, !b) -> !c
      %sum = tile.map add %inner, %product : (!c, !c) -> !c
      scf.yield %sum : !c
    }
    scf.yield %part : !c
  }
}
