// RUN: hkc-opt %s --wave-split-start=constants=W | FileCheck %s
// RUN: hkc-opt %s --wave-split-start | not grep k_start

// Of W's copies, the second has a place that is loaded, and the third follows a barrier.
// CHECK: wave.kernel @k_start
// CHECK-NOT: wave.commit_copies
// CHECK: wave.copy %arg0
// CHECK-NEXT: }
// CHECK: wave.kernel @k
// CHECK-NOT: wave.copy %arg0
// CHECK: wave.copy %arg1
// CHECK-NEXT: wave.commit_copies
// CHECK-NEXT: wave.load
// CHECK-NEXT: tile.map convert
// CHECK-NEXT: wave.copy %arg0
// CHECK-NEXT: wave.barrier
// CHECK-NEXT: wave.copy %arg0
wave.kernel @k for "sm_90a" <threads = 32, waves = 1, shared_bytes = 1024> on workgroup
    [#wave.argument<pointer of "W">, #wave.argument<pointer of "X">, #wave.argument<point>] {
^bb0(%w: !wave.pointer<f32, constant>, %x: !wave.pointer<f32, constant>, %point: ui32):
  %shared = wave.shared_base 0
  %live = tile.constant true
  %offset = tile.constant 0 : ui64
  wave.copy %x[%offset] if %live to %shared : !wave.pointer<f32, constant>
  wave.copy %w[%offset] if %live to %point : !wave.pointer<f32, constant>
  wave.commit_copies
  %loaded = wave.load %x[%offset] if %live : !wave.pointer<f32, constant> -> f32
  %place = tile.map convert %loaded : (f32) -> ui64
  wave.copy %w[%place] if %live to %shared : !wave.pointer<f32, constant>
  wave.barrier shared
  wave.copy %w[%offset] if %live to %shared : !wave.pointer<f32, constant>
}
