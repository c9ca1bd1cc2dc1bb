// RUN: hkc-opt %s --tile-combine-atomics | FileCheck %s

!t = !tile.tile<[i], f32>

// CHECK: %[[TOTAL:.*]] = scf.for
// CHECK: tile.reduce sum ["i"]
// The old value of Z is used, so its atomic stays.
// CHECK: tile.atomic add %arg1
// CHECK: scf.yield
// CHECK: tile.atomic add %arg0[], %[[TOTAL]]
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 64, 64>], schedule = [],
    parameters = [#tile.parameter<"Y", inout>, #tile.parameter<"Z", inout>,
                  #tile.parameter<"x", scalar>, #tile.parameter<"N", size>],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%Y: !tile.tensor<f32, 0>, %Z: !tile.tensor<f32, 0>, %x: f32, %N: i64):
  tile.shape %Y[] : !tile.tensor<f32, 0>
  tile.shape %Z[] : !tile.tensor<f32, 0>
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  %length = tile.constant 16 : i64
  %i = tile.axis %zero, %length : !tile.tile<[i], i64>
  %all = tile.broadcast %x : f32 -> !t
  scf.for %j = %zero to %N step %one : i64 {
    %unused = tile.atomic add %Y[], %all : (!tile.tensor<f32, 0>, !t) -> !t
    %old = tile.atomic add %Z[], %x : (!tile.tensor<f32, 0>, f32) -> f32
    %use = tile.map neg %old : (f32) -> f32
  }
}
