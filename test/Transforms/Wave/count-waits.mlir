// RUN: hkc-opt %s --wave-count-waits | FileCheck %s --implicit-check-not=wave.issued --implicit-check-not=wave.await

// CHECK-LABEL: @later_copies_stay_in_flight
// CHECK: wave.wait copies pending 4
wave.kernel @later_copies_stay_in_flight for "gfx950" <threads = 64, waves = 1> [] {
  wave.commit_copies
  wave.issued 0
  wave.unroll 4 {
  ^bb0(%i: ui32):
    wave.commit_copies
  }
  wave.issued 1
  wave.await 0 pending 0
}

// CHECK-LABEL: @a_branch_may_be_skipped
// CHECK: wave.wait copies pending 1
wave.kernel @a_branch_may_be_skipped for "sm_90a" <threads = 32, waves = 1>
    [#wave.argument<value of "c">] {
^bb0(%c: i1):
  wave.commit_copies
  wave.issued 0
  wave.commit_copies
  scf.if %c {
    wave.commit_copies
  }
  wave.await 0 pending 0
}

// The first iteration finds one later copy, and the others find two.
// CHECK-LABEL: @every_iteration_counts
// CHECK: scf.for
// CHECK-NEXT: wave.wait copies pending 1
wave.kernel @every_iteration_counts for "sm_90a" <threads = 32, waves = 1>
    [#wave.argument<value of "n">] {
^bb0(%n: i64):
  wave.commit_copies
  wave.issued 0
  wave.commit_copies
  wave.issued 0
  scf.for %k = %n to %n step %n : i64 {
    wave.await 0 pending 1
    wave.commit_copies
    wave.commit_copies
    wave.issued 0
  }
}

// CHECK-LABEL: @adjacent_waits_merge
// CHECK: wave.wait copies pending 0
// CHECK-NOT: wave.wait
wave.kernel @adjacent_waits_merge for "sm_90a" <threads = 32, waves = 1> [] {
  wave.commit_copies
  wave.issued 0
  wave.commit_copies
  wave.issued 1
  wave.await 1 pending 0
  wave.await 0 pending 0
}

// CHECK-LABEL: @counts_saturate
// CHECK: wave.wait copies pending 63
wave.kernel @counts_saturate for "gfx950" <threads = 64, waves = 1> [] {
  wave.issued 0
  wave.unroll 1048576 {
  ^bb0(%i: ui32):
    wave.unroll 1048576 {
    ^bb0(%j: ui32):
      wave.commit_copies
    }
  }
  wave.await 0 pending 0
}
