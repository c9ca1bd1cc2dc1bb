// RUN: hkc-opt %s --convert-block-to-wave --wave-simplify | FileCheck %s

#schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                          grid = <order = linear, persistent = false>>
!a = !tile.tile<[k, m], bf16, #block.layout<registers [k:8, k:2*32], lanes [m:16, k:4*8], waves [], vector 8>>
!b = !tile.tile<[k, n], bf16, #block.layout<registers [k:8, k:2*32], lanes [n:16, k:4*8], waves [], vector 8>>
!c = !tile.tile<[m, n], f32, #block.layout<registers [n:4], lanes [m:16, n:4*4], waves [], vector 4>>

// CHECK-COUNT-2: wave.shared_read plain %{{.*}} : vector<8xbf16>
// CHECK: %[[SUM:.*]] = wave.variable : !wave.variable<1, vector<4xf32>>
// CHECK: wave.unroll 2
// CHECK: wave.mma "mfma_f32_16x16x32_bf16" %[[SUM]]
// CHECK: wave.pin values %[[SUM]]
// CHECK-NEXT: wave.hint settle_matrices
tile.kernel @dot attributes {
    axes = [#tile.axis<"m", "m", 16, 16>, #tile.axis<"n", "n", 16, 16>, #tile.axis<"k", "k", 64, 64>], schedule = [],
    parameters = [],
    hkc.target = #hkc.target<"gfx950">, hkc.schedule = #schedule, hkc.launch = #hkc.launch<>} {
  %left = block.alloc {layout = #block.shared<[k:64, m:16], swizzle []>, offset = 0, slots = 1} : !block.buffer<bf16>
  %right = block.alloc {layout = #block.shared<[k:64, n:16], swizzle []>, offset = 2048, slots = 1} : !block.buffer<bf16>
  %a = block.read %left : (!block.buffer<bf16>) -> !a
  %b = block.read %right : (!block.buffer<bf16>) -> !b
  %zero = tile.constant 0.0 : f32
  %zeros = tile.broadcast %zero : f32 -> !tile.tile<[m, n], f32>
  %start = block.convert %zeros : (!tile.tile<[m, n], f32>) -> !c
  %c = block.dot %a, %b, %start {atom = "mfma_f32_16x16x32_bf16", axis = "k", outerAxis = "m", innerAxis = "n"}
      : (!a, !b, !c) -> !c
}
