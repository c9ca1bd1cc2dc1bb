// RUN: hkc-opt %s --block-lower-exchanges | FileCheck %s

!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], f32, #block.layout<registers [i:4], lanes [i:64*4], waves [i:2*256], vector 4>>
!other = !tile.tile<[i], f32, #block.layout<registers [i:4*128], lanes [i:64], waves [i:2*64], vector 1>>
!traded = !tile.tile<[i], f32, #block.layout<registers [i:2, i:2*4], lanes [i:2*2, i:32*8], waves [i:2*256], vector 1>>

tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 512, 512>],
    parameters = [#tile.parameter<"X", inout>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 2, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = block.position : !i
  %x = block.load %X[%i] if() {along = "i", width = 4} : (!tile.tensor<f32, 1>, !i) -> !t
  // CHECK: %[[X:.*]] = block.load
  // CHECK: block.write %[[X]], %[[BUFFER:.*]] :
  // CHECK-NEXT: block.read %[[BUFFER]]
  // CHECK-NOT: block.convert
  %moved = block.convert %x : (!t) -> !other
  // Each wave reduces its own share, and then every wave reduces the shares.
  // CHECK: block.reduce max %[[X]] {{.*}} -> !tile.tile<[hk_wave], f32
  // CHECK: %[[SHARES:.*]] = block.read
  // CHECK-NEXT: block.reduce max %[[SHARES]] {{.*}} -> f32
  %peak = block.reduce max %x : (!t) -> f32
  // Lanes that trade one digit with their registers need no buffer.
  // CHECK-NEXT: block.convert %[[X]]
  %shuffled = block.convert %x : (!t) -> !traded
}
