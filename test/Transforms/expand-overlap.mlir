// RUN: hkc-opt %s --block-expand-overlap --split-input-file --verify-diagnostics | FileCheck %s

#fast = #hkc.tensor<unit_dim = 0, aligned = true, small = true>
#lanes = #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>
#row = #block.shared<[i:256], swizzle []>
!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], f32, #lanes>

// Two copies start before the loop. The wait leaves one in flight, and the last wait none.
// CHECK-LABEL: tile.kernel
// CHECK: %[[BUFFER:[0-9]+]] = block.alloc {{.*}}slots = 3
// CHECK-COUNT-2: block.copy
// CHECK: scf.for {{.*}} iter_args(%[[TURN:arg[0-9]+]] = %
// CHECK: block.wait {{.*}}pending = 1
// CHECK: %[[AHEAD:.*]] = block.slot %[[BUFFER]][%[[TURN]] + 2]
// CHECK: block.copy {{.*}} if() to %[[AHEAD]]
// CHECK: block.read
// The last iterations ask for tiles past the end, masked.
// CHECK: scf.for
// CHECK: block.copy {{.*}} if(%{{.*}}) to
// CHECK: block.wait %[[BUFFER]] {pending = 0
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 256, 256>],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {X = #fast}>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = block.position : !i
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  scf.for %j = %zero to %N step %one : i64 {
    %at = tile.map add %i, %j : (!i, i64) -> !i
    %buffer = block.alloc {layout = #row, slots = 1, turns} : !block.buffer<f32>
    block.copy %X[%at] if() to %buffer {layout = #lanes, block.step = #block.step<stage = -2, cluster = 1>}
        : !tile.tensor<f32, 1>, !i, !block.buffer<f32>
    block.wait %buffer {pending = 0} : <f32>
    %x = block.read %buffer {block.step = #block.step<cluster = 1>} : (!block.buffer<f32>) -> !t
  } {block.plan = #block.plan<slots = 3>}
}

// -----

#fast = #hkc.tensor<unit_dim = 0, aligned = true, small = true>
#lanes = #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>
!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], f32, #lanes>

// A plan that the planner would not make: a load two iterations early, and a sum one late.
// CHECK-LABEL: tile.kernel
// CHECK: scf.if
// CHECK: tile.map exp
// CHECK: %[[REST:.*]]:5 = scf.for {{.*}} iter_args(%[[SUM:.*]] = %{{.*}}, %[[Y:.*]] = %{{.*}}, %[[X:.*]] = %{{.*}}, %[[AFTER:.*]] = %{{.*}}, %{{.*}} = %{{.*}})
// CHECK: %[[LATER:.*]] = block.load
// CHECK: %[[POWER:.*]] = tile.map exp %[[X]]
// CHECK: tile.map add
// CHECK: scf.yield %{{.*}}, %{{.*}}, %[[AFTER]], %[[LATER]],
// CHECK: tile.map add %[[REST]]#{{[01]}}, %[[REST]]#{{[01]}}
tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 256, 256>],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {X = #fast}>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = block.position : !i
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  %nothing = tile.constant 0.0 : f32
  %start = tile.broadcast %nothing : f32 -> !t
  %total = scf.for %j = %zero to %N step %one iter_args(%sum = %start) -> !t : i64 {
    %at = tile.map add %i, %j : (!i, i64) -> !i
    %x = block.load %X[%at] if() {along = "i", width = 1, block.step = #block.step<stage = -2>}
        : (!tile.tensor<f32, 1>, !i) -> !t
    %y = tile.map exp %x : (!t) -> !t
    %next = tile.map add %sum, %y {block.step = #block.step<stage = 1>} : (!t, !t) -> !t
    scf.yield %next : !t
  } {block.plan = #block.plan<>}
}

// -----

#fast = #hkc.tensor<unit_dim = 0, aligned = true, small = true>
#lanes = #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>
#row = #block.shared<[i:256], swizzle []>
!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], f32, #lanes>

tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 256, 256>],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {X = #fast}>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = block.position : !i
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  scf.for %j = %zero to %N step %one : i64 {
    %at = tile.map add %i, %j : (!i, i64) -> !i
    // expected-error @below {{would be refilled before it is read; it needs more slots}}
    %buffer = block.alloc {layout = #row, slots = 1, turns} : !block.buffer<f32>
    block.copy %X[%at] if() to %buffer {layout = #lanes, block.step = #block.step<stage = -2>}
        : !tile.tensor<f32, 1>, !i, !block.buffer<f32>
    block.wait %buffer {pending = 0} : <f32>
    %x = block.read %buffer : (!block.buffer<f32>) -> !t
  } {block.plan = #block.plan<slots = 2>}
}

// -----

#fast = #hkc.tensor<unit_dim = 0, aligned = true, small = true>
#lanes = #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>
#row = #block.shared<[i:256], swizzle []>
!i = !tile.tile<[i], i64>
!t = !tile.tile<[i], f32, #lanes>

tile.kernel @k attributes {
    axes = [#tile.axis<"i", "i", 256, 256>],
    parameters = [#tile.parameter<"X", in>, #tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"gfx950">, hkc.launch = #hkc.launch<>,
    hkc.facts = #hkc.facts<narrow = true, tensors = {X = #fast}>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%X: !tile.tensor<f32, 1>, %N: i64):
  tile.shape %X[%N] : !tile.tensor<f32, 1>
  %i = block.position : !i
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  %nothing = tile.constant 0.0 : f32
  %start = tile.broadcast %nothing : f32 -> !t
  %total = scf.for %j = %zero to %N step %one iter_args(%sum = %start) -> !t : i64 {
    %at = tile.map add %i, %j : (!i, i64) -> !i
    %x = block.load %X[%at] if() {along = "i", width = 1, block.step = #block.step<stage = -2>}
        : (!tile.tensor<f32, 1>, !i) -> !t
    %y = tile.map exp %x : (!t) -> !t
    // expected-error @below {{cannot run early: only a load can}}
    %next = tile.map add %sum, %y {block.step = #block.step<stage = -1>} : (!t, !t) -> !t
    scf.yield %next : !t
  } {block.plan = #block.plan<>}
}
