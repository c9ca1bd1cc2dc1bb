// RUN: hkc-opt %s --convert-block-to-wave --wave-simplify | FileCheck %s

#schedule = #hkc.schedule<waves = 4, stages = 1, overlap = none,
                          grid = <order = linear, persistent = false>>
#facts = #hkc.facts<tensors = {A = #hkc.tensor<unit_dim = 1, aligned = true, small = true>}>
#left = #block.shared<[k:64, m:64], swizzle [0, 0, 0, 0, 0, 0, 8, 16, 32]>
#right = #block.shared<[k:64, n:16], swizzle [0, 0, 0, 0, 0, 0, 8, 16, 32]>
!c = !tile.tile<[m, n], f32, #block.layout<registers [n:2, m:2*8, n:2*8], lanes [n:4*2, m:8], waves [m:4*16], vector 1>>

// CHECK: wave.kernel @k for "sm_90a" <threads = 256, waves = 4,
// CHECK-SAME: [#wave.argument<tensor_map of "A">]
// CHECK-NEXT: !wave.tensor_map<dims [1, 0], box [64, 64], swizzle 128>
// CHECK: wave.ring_init %{{.*}} slots 1
// CHECK: wave.barrier with_producer
// CHECK: wave.elect
// CHECK: wave.ring_wait {{.*}} expects
// CHECK: wave.tma_load
// CHECK: } else {
// CHECK: wave.ring_wait
// CHECK: wave.mma_group
// CHECK: wave.unroll 4
// CHECK: wave.async_mma "wgmma_bf16" width 16
// CHECK: wave.mma_group {commits}
// CHECK-NEXT: wave.wait mma pending 0
// CHECK: wave.ring_release
tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 64, 64>, #tile.axis<"n", "n", 16, 16>, #tile.axis<"k", "k", 64, 64>], schedule = [],
    parameters = [#tile.parameter<"A", in>],
    hkc.facts = #facts, hkc.target = #hkc.target<"sm_90a">, hkc.schedule = #schedule, hkc.launch = #hkc.launch<>} {
^bb0(%A: !tile.tensor<bf16, 2>):
  %origin = tile.constant 0 : i64
  %size = tile.constant 64 : i64
  tile.shape %A[%size, %size] : !tile.tensor<bf16, 2>
  %left = block.alloc {fixed, layout = #left, offset = 0, resident, slots = 1} : !block.buffer<bf16>
  %right = block.alloc {fixed, layout = #right, offset = 8192, slots = 1} : !block.buffer<bf16>
  %ring = block.ring {bytes = 8192, offset = 10240, slots = 1}
  block.role producer {
    %turn = block.acquire %ring
    block.copy_box %A[%origin, %origin] to %left signals %ring {axes = ["m", "k"]} : !tile.tensor<bf16, 2>, <bf16>
    block.release %ring
  } consumer {
    %zero = tile.constant 0.0 : f32
    %zeros = tile.broadcast %zero : f32 -> !tile.tile<[m, n], f32>
    %start = block.convert %zeros : (!tile.tile<[m, n], f32>) -> !c
    %turn = block.acquire %ring
    %begun = block.dot %left, %right, %start {atom = "wgmma_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
        : (!block.buffer<bf16>, !block.buffer<bf16>, !c) -> !c
    %c = block.finish %begun {pending = 0} : (!c) -> !c
    block.release %ring
  }
}
