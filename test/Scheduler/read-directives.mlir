// RUN: hkc-opt %s --hkc-read-directives | FileCheck %s

// The later of two settings wins, and one for another target does not count.
// CHECK: #hkc.schedule<tiles = {i = 512 : i64}, waves = 2, split = {i = 2 : i64}, grid = <persistent = true, ordered = true>>
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 0>], parameters = [#tile.parameter<"X", out>, #tile.parameter<"N", size>],
    hkc.target = #hkc.target<"gfx950">,
    schedule = [#tile.setting<"", "tile", "", "i", 64, {}, loc(unknown)>,
                #tile.setting<"", "tile", "", "i", 512, {}, loc(unknown)>,
                #tile.setting<"sm_90a", "tile", "", "i", 32, {}, loc(unknown)>,
                #tile.setting<"", "waves", "", "i", 2, {}, loc(unknown)>,
                #tile.setting<"", "grid", "", "persistent", 1, {}, loc(unknown)>]} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  %zero = tile.constant 0 : i64
  %one = tile.constant 1.0 : f32
  %step = tile.size "i"
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  tile.grid ["i"] from(%zero) to(%N) step(%step) {
  ^bb0(%begin: i64):
    %i = tile.axis %begin, %N : !tile.tile<[i], i64>
    tile.store %one, %X[%i] : f32, !tile.tensor<f32, 1>, !tile.tile<[i], i64>
  }
}
