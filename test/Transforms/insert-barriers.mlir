// RUN: hkc-opt %s --block-insert-barriers | FileCheck %s

#lanes = #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>
#row = #block.shared<[i:256], swizzle []>
!t = !tile.tile<[i], f32, #lanes>

tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 256, 256>],
    parameters = [], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
  %a = block.alloc {layout = #row, slots = 1, offset = 0} : !block.buffer<f32>
  %b = block.alloc {layout = #row, slots = 1, offset = 1024} : !block.buffer<f32>
  %over_a = block.alloc {layout = #row, slots = 1, offset = 0} : !block.buffer<f32>
  // CHECK: block.read
  // CHECK-NEXT: block.write
  // CHECK-NEXT: block.barrier
  // CHECK-NEXT: block.read
  %x = block.read %a : (!block.buffer<f32>) -> !t
  block.write %x, %b : !t, !block.buffer<f32>
  %y = block.read %b : (!block.buffer<f32>) -> !t
  // Buffers that share their space conflict too.
  // CHECK-NEXT: block.read
  // CHECK-NEXT: block.barrier
  // CHECK-NEXT: block.write
  %z = block.read %a : (!block.buffer<f32>) -> !t
  block.write %z, %over_a : !t, !block.buffer<f32>
}
