// RUN: hkc-opt %s --block-solve-swizzles | FileCheck %s

!columns = !tile.tile<[c, r], f32, #block.layout<registers [c:64], lanes [r:64], waves [], vector 1>>
!rows = !tile.tile<[c, r], f32, #block.layout<registers [r:64], lanes [c:64], waves [], vector 1>>

tile.kernel @k attributes {
    axes = [#tile.axis<"r", "r", 64, 64>, #tile.axis<"c", "c", 64, 64>],
    parameters = [], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
  // Lanes that lie along rows fall on different banks as they are.
  // CHECK: #block.shared<[c:64, r:64], swizzle []>
  %plain = block.alloc {layout = #block.shared<[c:64, r:64], swizzle []>, slots = 1} : !block.buffer<f32>
  %x = block.read %plain : (!block.buffer<f32>) -> !rows
  // Sixteen lanes that read 16 bytes from as many rows must each be moved by a different multiple.
  // CHECK: #block.shared<[c:64, r:64], swizzle [0, 0, 0, 0, 0, 0, {{[1-9]}}
  %turned = block.alloc {layout = #block.shared<[c:64, r:64], swizzle []>, slots = 1} : !block.buffer<f32>
  %y = block.read %turned : (!block.buffer<f32>) -> !columns
}
