// RUN: hkc-opt %s --block-widen-accesses --mlir-print-local-scope | FileCheck %s

!n = !tile.tile<[n], i64>
!m = !tile.tile<[m], i64>
!narrow = !tile.tile<[m, n], bf16, #block.layout<registers [n:2, n:4*8], lanes [n:4*2, m:8], waves [], vector 1>>
!wide = !tile.tile<[m, n], f32, #block.layout<registers [n:2, n:4*8], lanes [n:4*2, m:8], waves [], vector 1>>

tile.kernel @k attributes {
    axes = [#tile.axis<"m", "m", 8, 8>, #tile.axis<"n", "n", 32, 32>],
    parameters = [#tile.parameter<"Y", out>, #tile.parameter<"Z", out>, #tile.parameter<"y", scalar>,
                  #tile.parameter<"z", scalar>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"sm_90a">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%Y: !tile.tensor<bf16, 2>, %Z: !tile.tensor<f32, 2>, %y: bf16, %z: f32, %N: i64):
  tile.shape %Y[%N, %N] : !tile.tensor<bf16, 2>
  tile.shape %Z[%N, %N] : !tile.tensor<f32, 2>
  %m = block.position : !m
  %n = block.position : !n
  %ys = tile.broadcast %y : bf16 -> !narrow
  %zs = tile.broadcast %z : f32 -> !wide
  // CHECK: %[[WHOLE:.*]] = block.convert {{.*}} -> {{.*}}registers [n:8], lanes [n:4*8, m:8], waves [], vector 8
  // CHECK-NEXT: block.store %[[WHOLE]]
  block.store %ys, %Y[%m, %n] if() {along = "n", width = 8} : !narrow, !tile.tensor<bf16, 2>, !m, !n
  // CHECK: %[[LOADED:.*]] = block.load {{.*}}registers [n:8]
  // CHECK-NEXT: block.convert %[[LOADED]]
  %x = block.load %Y[%m, %n] if() {along = "n", width = 8} : (!tile.tensor<bf16, 2>, !m, !n) -> !narrow
  %u = tile.map convert %x : (!narrow) -> !wide
  // Rows that may be unaligned gain nothing, and pairs of f32 fill their sectors.
  // CHECK-NOT: block.convert
  block.store %ys, %Y[%m, %n] if() {along = "n", width = 1} : !narrow, !tile.tensor<bf16, 2>, !m, !n
  block.store %zs, %Z[%m, %n] if() {along = "n", width = 4} : !wide, !tile.tensor<f32, 2>, !m, !n
}
