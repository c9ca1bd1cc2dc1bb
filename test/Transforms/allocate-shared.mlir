// RUN: hkc-opt %s --block-allocate-shared | FileCheck %s

#lanes = #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>
#row = #block.shared<[i:256], swizzle []>
!t = !tile.tile<[i], f32, #lanes>

// The first two are in use together. The third comes when they are done.
// CHECK: offset = 0
// CHECK: offset = 1024
// CHECK: offset = 0
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 256, 256>],
    parameters = [], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
  %a = block.alloc {layout = #row, slots = 1} : !block.buffer<f32>
  %b = block.alloc {layout = #row, slots = 1} : !block.buffer<f32>
  %c = block.alloc {layout = #row, slots = 1} : !block.buffer<f32>
  %x = block.read %a : (!block.buffer<f32>) -> !t
  %y = block.read %b : (!block.buffer<f32>) -> !t
  %z = block.read %a : (!block.buffer<f32>) -> !t
  %w = block.read %c : (!block.buffer<f32>) -> !t
}
