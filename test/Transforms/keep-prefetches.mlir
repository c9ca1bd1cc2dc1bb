// RUN: hkc-opt %s --tile-keep-prefetches=tensors=W,Late | FileCheck %s --implicit-check-not=tile.load

!n = !tile.tile<[n], i64>
!k = !tile.tile<[k], i64>
!j = !tile.tile<[j], i64>
!w = !tile.tensor<f32, 2>
#rows = #hkc.tensor<unit_dim = 1, aligned = true>

// A box is clipped to its axes and to its tensor. X was not named, and the loop that reads Late ends
// where a load says.
// CHECK: scf.for %[[K0:.*]] = %{{.*}} to %[[K:arg[0-9]*]] step
// CHECK: tile.map sub %[[K]], %[[K0]]
// CHECK: tile.map min
// CHECK: block.prefetch %arg0[%{{.*}}, %[[K0]]] %{{.*}} along 0
// CHECK-NOT: scf.for
// CHECK-NOT: block.prefetch
tile.kernel @k attributes {
    axes = [#tile.axis<"n", "n", 16, 16>, #tile.axis<"k", "k", 64, 64>, #tile.axis<"j", "j", 64, 64>],
    parameters = [#tile.parameter<"W", in>, #tile.parameter<"X", in>, #tile.parameter<"Late", in>,
                  #tile.parameter<"End", in>, #tile.parameter<"K", size>], schedule = [],
    hkc.facts = #hkc.facts<narrow = true, tensors = {W = #rows, X = #rows, Late = #rows}>,
    hkc.target = #hkc.target<"sm_90a">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%W: !w, %X: !w, %Late: !w, %End: !tile.tensor<i64, 1>, %K: i64):
  tile.shape %W[%K, %K] : !w
  tile.shape %X[%K, %K] : !w
  tile.shape %Late[%K, %K] : !w
  tile.shape %End[%K] : !tile.tensor<i64, 1>
  %zero = tile.constant 0 : i64
  %step = tile.constant 64 : i64
  %n = tile.axis %zero, %K : !n
  scf.for %begin = %zero to %K step %step : i64 {
    %k = tile.axis %begin, %K : !k
    %w = tile.load %W[%n, %k] : (!w, !n, !k) -> !tile.tile<[k, n], f32>
    %x = tile.load %X[%n, %k] : (!w, !n, !k) -> !tile.tile<[k, n], f32>
  }
  %end = tile.load %End[%zero] : (!tile.tensor<i64, 1>, i64) -> i64
  scf.for %begin = %zero to %end step %step : i64 {
    %j = tile.axis %begin, %end : !j
    %late = tile.load %Late[%n, %j] : (!w, !n, !j) -> !tile.tile<[j, n], f32>
  }
}
