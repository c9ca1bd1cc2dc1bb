// RUN: hkc-opt %s --block-split-roles | FileCheck %s

#fast = #hkc.tensor<unit_dim = 0, aligned = true, small = true>
#lanes = #block.layout<registers [i:4], lanes [i:64*4], waves [_:4], vector 4>
#row = #block.shared<[i:256], swizzle []>
!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], f32, #lanes>

// CHECK: block.role producer
// CHECK: scf.for
// CHECK-NEXT: tile.map add
// CHECK-NEXT: block.copy
// CHECK-NEXT: block.wait
// CHECK-NEXT: block.barrier
// CHECK-NEXT: }
// CHECK-NEXT: consumer
// CHECK-NOT: block.copy
// CHECK: block.barrier
// CHECK-NEXT: block.read
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 256, 256>],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {X = #fast}>,
    hkc.schedule = #hkc.schedule<waves = 4, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = block.position : !i
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  scf.for %j = %zero to %N step %one : i64 {
    %at = tile.map add %i, %j : (!i, i64) -> !i
    %buffer = block.alloc {layout = #row, slots = 1, offset = 0, produced} : !block.buffer<f32>
    block.copy %X[%at] if() to %buffer {layout = #lanes, block.step = #block.step<producer = true>}
        : !tile.tensor<f32, 1>, !i, !block.buffer<f32>
    block.wait %buffer {pending = 0, block.step = #block.step<producer = true>} : <f32>
    block.barrier
    %x = block.read %buffer : (!block.buffer<f32>) -> !t
  }
}
