// RUN: hkc-opt %s --wave-make-task=streams=W | FileCheck %s --check-prefixes=CHECK,GROUP
// RUN: hkc-opt %s --wave-make-task='on=wave shared-stride=1024 streams=W' | FileCheck %s --check-prefixes=CHECK,WAVE
// RUN: not hkc-opt %s --wave-make-task --wave-make-task 2>&1 | FileCheck %s --check-prefix=TWICE
// RUN: not hkc-opt %s --wave-make-task=on=chiplet 2>&1 | FileCheck %s --check-prefix=LEVEL
// RUN: sed 's/waves = 1/waves = 2/' %s | not hkc-opt --wave-make-task=on=wave 2>&1 | FileCheck %s --check-prefix=WIDE

// TWICE: error: this kernel is a task already
// LEVEL: error: a task runs on 'workgroup', 'wave' or 'seat'
// WIDE: error: only a kernel of one wave can run on each wave

// GROUP: on workgroup {{.*}} #wave.argument<point>]
// WAVE: on wave {{.*}} #wave.argument<point>]
// CHECK-NEXT: %[[POINT:[a-z0-9]*]]: ui32):
wave.kernel @k for "gfx950" <threads = 64, waves = 1, shared_bytes = 1024>
    [#wave.argument<pointer of "W">, #wave.argument<pointer of "X">] {
^bb0(%w: !wave.pointer<f32, constant>, %x: !wave.pointer<f32, constant>):
  // WAVE: %[[OWN:.*]] = tile.map mul
  // CHECK: %[[LANE:.*]] = wave.id task_lane
  // GROUP-NEXT: wave.id task_wave
  // CHECK-NOT: wave.id
  %lane = wave.id lane
  %wave = wave.id wave
  %id = wave.id workgroup
  // CHECK: %[[BASE:.*]] = wave.shared_base
  // WAVE-NEXT: tile.map add %[[BASE]], %[[OWN]]
  %shared = wave.shared_base 0
  %live = tile.constant true
  %weights = wave.buffer_of %w if %live : !wave.pointer<f32, constant>
  %inputs = wave.buffer_of %x if %live : !wave.pointer<f32, constant>
  // CHECK: wave.buffer_load %{{.*}}[%[[LANE]] + %[[POINT]]] {streams} : f32
  %a = wave.buffer_load %weights[%lane + %id] : f32
  // CHECK-NEXT: wave.buffer_load %{{.*}}] : f32
  %b = wave.buffer_load %inputs[%lane + %wave] : f32
  // CHECK-NEXT: wave.shared_write
  wave.shared_write plain %a, %shared : f32
  // No tensor core reads it.
  wave.publish
  // GROUP-NEXT: wave.barrier shared
  // WAVE-NEXT: wave.barrier wave_shared
  wave.barrier shared
}
