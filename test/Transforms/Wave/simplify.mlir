// RUN: hkc-opt %s --wave-simplify | FileCheck %s

// CHECK-LABEL: @leaves_unrolled_loops
// CHECK: %[[SQUARE:.*]] = tile.map mul
// CHECK-NEXT: wave.unroll 4
// CHECK: tile.map add %[[SQUARE]]
// CHECK-NEXT: wave.disguise afresh
wave.kernel @leaves_unrolled_loops for "gfx950" <threads = 64, waves = 1> [] {
  %lane = wave.id lane
  wave.unroll 4 {
  ^bb0(%i: ui32):
    %square = tile.map mul %lane, %lane : (ui32, ui32) -> ui32
    %address = tile.map add %square, %i : (ui32, ui32) -> ui32
    %fresh = wave.disguise afresh %lane : (ui32) -> ui32
    wave.shared_write plain %fresh, %address : ui32
  }
}

// Hoisting from a real loop would cost registers.
// CHECK-LABEL: @stays_in_other_loops
// CHECK: scf.for
// CHECK-NEXT: tile.map mul
wave.kernel @stays_in_other_loops for "gfx950" <threads = 64, waves = 1>
    [#wave.argument<value of "n">] {
^bb0(%n: i64):
  %lane = wave.id lane
  scf.for %k = %n to %n step %n : i64 {
    %square = tile.map mul %lane, %lane : (ui32, ui32) -> ui32
    wave.shared_write plain %square, %square : ui32
  }
}

// CHECK-LABEL: @reads_do_not_cross_barriers
// CHECK-COUNT-1: wave.id lane
// CHECK-NEXT: wave.shared_read
// CHECK-NEXT: wave.barrier
// CHECK-NEXT: wave.shared_read
wave.kernel @reads_do_not_cross_barriers for "gfx950" <threads = 64, waves = 1> [] {
  %lane = wave.id lane
  %same = wave.id lane
  %before = wave.shared_read plain %lane : ui32
  wave.barrier shared
  %after = wave.shared_read plain %same : ui32
  wave.shared_write plain %before, %after : ui32
}

// CHECK-LABEL: @drops_unused_arguments
// CHECK-SAME: [#wave.argument<workgroups>]
// CHECK-NEXT: ^bb0(%{{.*}}: ui32):
wave.kernel @drops_unused_arguments for "gfx950" <threads = 64, waves = 1>
    [#wave.argument<value of "x">, #wave.argument<workgroups>] {
^bb0(%x: f32, %count: ui32):
  %dead = wave.math quiet %x : (f32) -> f32
  wave.shared_write plain %count, %count : ui32
}

// CHECK-LABEL: @a_task_keeps_them
// CHECK-SAME: [#wave.argument<value of "x">, #wave.argument<point>]
wave.kernel @a_task_keeps_them for "gfx950" <threads = 64, waves = 1> on workgroup
    [#wave.argument<value of "x">, #wave.argument<point>] {
^bb0(%x: f32, %point: ui32):
}
