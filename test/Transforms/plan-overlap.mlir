// RUN: hkc-opt %s --block-plan-overlap | FileCheck %s

#fast = #hkc.tensor<unit_dim = 0, aligned = true, small = true>
#lanes = #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>
#row = #block.shared<[i:256], swizzle []>
!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], f32, #lanes>

// The wait goes first, and then the copy of the tile two iterations on, into the slot just freed.
// CHECK: block.alloc {{.*}}turns
// CHECK-NEXT: block.copy {{.*}}#block.step<stage = -2, cluster = 1>
// CHECK-NEXT: block.wait %{{.*}} {pending
// CHECK-NEXT: block.read {{.*}}#block.step<cluster = 2>
// CHECK-NEXT: block.plan = #block.plan<slots = 3>
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 256, 256>],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {X = #fast}>,
    hkc.schedule = #hkc.schedule<loops = [#hkc.loop<name = "j", stages = 3>],
                                 waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = block.position : !i
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  scf.for %j = %zero to %N step %one : i64 {
    %at = tile.map add %i, %j : (!i, i64) -> !i
    %buffer = block.alloc {layout = #row, slots = 1} : !block.buffer<f32>
    block.copy %X[%at] if() to %buffer {layout = #lanes}
        : !tile.tensor<f32, 1>, !i, !block.buffer<f32>
    block.wait %buffer {pending = 0} : <f32>
    %x = block.read %buffer : (!block.buffer<f32>) -> !t
  } {tile.loop = "j"}
}
