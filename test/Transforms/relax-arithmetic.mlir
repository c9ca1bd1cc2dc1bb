// RUN: hkc-opt %s --block-relax-arithmetic | FileCheck %s

!t = !tile.tile<[i], f32>

tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 64, 64>],
    parameters = [#tile.parameter<"y", scalar>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%y: f32):
  %x = tile.broadcast %y : f32 -> !t
  // CHECK: %[[SQUARE:.*]] = tile.map mul
  // CHECK-NEXT: tile.map add %[[SQUARE]], %{{.*}} {block.fused}
  %square = tile.map mul %x, %x : (!t, !t) -> !t
  %sum = tile.map add %x, %square : (!t, !t) -> !t
  // An exponential magnifies its operand's rounding. Its own result is only summed.
  // CHECK: tile.map add %{{[0-9]+}}, %{{[0-9]+}} :
  // CHECK-NEXT: tile.map exp %{{.*}} {block.summed}
  %cube = tile.map mul %sum, %x : (!t, !t) -> !t
  %scaled = tile.map mul %x, %y : (!t, f32) -> !t
  %exponent = tile.map add %scaled, %x : (!t, !t) -> !t
  %power = tile.map exp %exponent : (!t) -> !t
  %total = block.reduce sum %power : (!t) -> f32
}
