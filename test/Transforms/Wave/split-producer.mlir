// RUN: hkc-opt %s --wave-split-producer | FileCheck %s

// Both keep what stands outside the roles.
// CHECK: wave.kernel @k_producer
// CHECK: wave.shared_base 0
// CHECK-NOT: scf.if
// CHECK: wave.ring_init
// CHECK-NEXT: }
// CHECK: wave.kernel @k
// CHECK: wave.shared_base 0
// CHECK-NOT: wave.ring_init
// CHECK: wave.ring_end
// CHECK-NEXT: }
wave.kernel @k for "sm_90a" <threads = 128, waves = 4, shared_bytes = 1024> on workgroup
    [#wave.argument<point>] {
^bb0(%point: ui32):
  %ring = wave.shared_base 0
  %produces = tile.constant true
  scf.if %produces {
    wave.ring_init %ring slots 2
  } else {
    wave.ring_end %ring slots 2
  } {roles}
}

// CHECK-NOT: @plain_producer
// CHECK: wave.kernel @plain
wave.kernel @plain for "sm_90a" <threads = 128, waves = 4> on workgroup [#wave.argument<point>] {
^bb0(%point: ui32):
  wave.barrier shared
}
