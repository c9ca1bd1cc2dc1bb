// RUN: hkc-opt %s --block-hoist-indices | FileCheck %s

!i = !tile.tile<[i], i64>

// A quotient by a constant is cheap enough to compute again.
// CHECK: tile.map div %{{.*}}, %arg1 {block.kept}
// CHECK-NOT: block.kept
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 64, 64>],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 2>, %N: i64):
  tile.shape %X[%N, %N] : !tile.tensor<f32, 2>
  %zero = tile.constant 0 : i64
  %four = tile.constant 4 : i64
  %i = block.position : !i
  %row = tile.map div %i, %N : (!i, i64) -> !i
  %column = tile.map div %i, %four : (!i, i64) -> !i
  scf.for %j = %zero to %N step %four : i64 {
    %x = block.load %X[%row, %column] if() {along = "i", width = 1}
        : (!tile.tensor<f32, 2>, !i, !i) -> !tile.tile<[i], f32>
  }
}
