// RUN: hkc-opt %s --tile-fold-quotients | FileCheck %s

!k = !tile.tile<[k], i64>

// A tile of 64 lies within one group of 128, spans two of 32, and too many of 4.
// CHECK-COUNT-3: tile.load {{.*}} -> f32
// CHECK: tile.map select
// CHECK: tile.load {{.*}} -> !tile.tile<[k], f32>
tile.kernel @k attributes {
    axes = [#tile.axis<"k", "k", 64, 64>],
    parameters = [#tile.parameter<"Scale", in>, #tile.parameter<"K", size>], schedule = [],
    hkc.facts = #hkc.facts<narrow = true>,
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%Scale: !tile.tensor<f32, 1>, %K: i64):
  tile.shape %Scale[%K] : !tile.tensor<f32, 1>
  %zero = tile.constant 0 : i64
  %tiny = tile.constant 4 : i64
  %small = tile.constant 32 : i64
  %step = tile.constant 64 : i64
  %large = tile.constant 128 : i64
  scf.for %begin = %zero to %K step %step : i64 {
    %k = tile.axis %begin, %K : !k
    %same = tile.map div %k, %large : (!k, i64) -> !k
    %one = tile.load %Scale[%same] : (!tile.tensor<f32, 1>, !k) -> !tile.tile<[k], f32>
    %varies = tile.map div %k, %small : (!k, i64) -> !k
    %two = tile.load %Scale[%varies] : (!tile.tensor<f32, 1>, !k) -> !tile.tile<[k], f32>
    %often = tile.map div %k, %tiny : (!k, i64) -> !k
    %many = tile.load %Scale[%often] : (!tile.tensor<f32, 1>, !k) -> !tile.tile<[k], f32>
  }
}
