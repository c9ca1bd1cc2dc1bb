// RUN: hkc-opt %s --tile-map-grid | FileCheck %s

// With no facts there may be more points than workgroups, so those loop. The last index varies fastest.
// CHECK: hkc.launch = #hkc.launch<loops = true>
// CHECK: %[[ID:.*]], %[[COUNT:.*]] = block.workgroup
// CHECK: scf.for %{{.*}} = %[[ID]] to %{{.*}} step %[[COUNT]]
// CHECK: %[[LAST:.*]] = tile.map rem
// CHECK: block.coordinate
// CHECK: %[[WIDE:.*]] = tile.map convert %[[LAST]]
// CHECK: block.coordinate %[[WIDE]]
// CHECK: block.parallel
tile.kernel @k attributes {
    axes = [],
    parameters = [#tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%N: i64):
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  tile.grid ["a", "b"] from(%zero, %zero) to(%N, %N) step(%one, %one) {
  ^bb0(%a: i64, %b: i64):
  }
}
