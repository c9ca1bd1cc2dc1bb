// RUN: hkc-opt %s --convert-block-to-wave --wave-simplify | FileCheck %s

#schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                          grid = <order = linear, persistent = false>>
#facts = #hkc.facts<tensors = {X = #hkc.tensor<unit_dim = 0, aligned = true, small = true>}>

// CHECK-LABEL: wave.kernel @cdna4 {{.*}} shared_bytes = 1024
// CHECK: wave.buffer_copy
// CHECK-NEXT: wave.issued 0
// CHECK-NEXT: wave.await 0 pending 0
// CHECK-NEXT: wave.barrier shared
tile.kernel @cdna4 attributes {
    axes = [#tile.axis<"i", "i", 256, 256>], schedule = [],
    parameters = [#tile.parameter<"X", in>],
    hkc.facts = #facts, hkc.target = #hkc.target<"gfx950">, hkc.schedule = #schedule, hkc.launch = #hkc.launch<>} {
^bb0(%X: !tile.tensor<f32, 1>):
  %size = tile.constant 256 : i64
  tile.shape %X[%size] : !tile.tensor<f32, 1>
  %i = block.position : !tile.tile<[i], i64>
  %buffer = block.alloc {layout = #block.shared<[i:256], swizzle []>, offset = 0, slots = 1} : !block.buffer<f32>
  block.copy %X[%i] if() to %buffer {layout = #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>}
      : !tile.tensor<f32, 1>, !tile.tile<[i], i64>, !block.buffer<f32>
  block.wait %buffer {pending = 0} : <f32>
  block.barrier
}

// WGMMA may read a fixed buffer next.
// CHECK-LABEL: wave.kernel @hopper
// CHECK: wave.copy {{.*}} : !wave.pointer<f32, constant>
// CHECK-NEXT: wave.commit_copies
// CHECK-NEXT: wave.issued 0
// CHECK-NEXT: wave.await 0 pending 0
// CHECK-NEXT: wave.publish
tile.kernel @hopper attributes {
    axes = [#tile.axis<"i", "i", 128, 128>], schedule = [],
    parameters = [#tile.parameter<"X", in>],
    hkc.facts = #facts, hkc.target = #hkc.target<"sm_90a">, hkc.schedule = #schedule, hkc.launch = #hkc.launch<>} {
^bb0(%X: !tile.tensor<f32, 1>):
  %size = tile.constant 128 : i64
  tile.shape %X[%size] : !tile.tensor<f32, 1>
  %i = block.position : !tile.tile<[i], i64>
  %buffer = block.alloc {fixed, layout = #block.shared<[i:128], swizzle []>, offset = 0, slots = 1} : !block.buffer<f32>
  block.copy %X[%i] if() to %buffer {layout = #block.layout<registers [i:4], lanes [i:32*4], waves [], vector 4>}
      : !tile.tensor<f32, 1>, !tile.tile<[i], i64>, !block.buffer<f32>
  block.wait %buffer {pending = 0} : <f32>
  block.barrier
}
