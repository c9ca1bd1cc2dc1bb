// RUN: hkc-opt %s --wave-make-task --wave-move-to-page | FileCheck %s
// RUN: not hkc-opt %s --wave-move-to-page 2>&1 | FileCheck %s --check-prefix=KERNEL

// KERNEL: error: only a task has a page

// CHECK: [#wave.argument<page>, #wave.argument<point>]
// CHECK-NEXT: (%[[PAGE:[a-z0-9]*]]: ui32,
// CHECK-NOT: wave.shared_base
// CHECK: %[[OFFSET:.*]] = tile.constant 512
// CHECK-NEXT: %[[RING:.*]] = tile.map add %[[PAGE]], %[[OFFSET]]
// CHECK-NEXT: wave.ring_release %[[RING]]
wave.kernel @k for "sm_90a" <threads = 128, waves = 4, shared_bytes = 1024> [] {
  %ring = wave.shared_base 512
  wave.ring_release %ring
}
