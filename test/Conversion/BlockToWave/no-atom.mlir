// RUN: hkc-opt %s --convert-block-to-wave --verify-diagnostics

#schedule = #hkc.schedule<waves = 8, stages = 1, overlap = none,
                          grid = <order = linear, persistent = false>>

tile.kernel @staggered attributes {
    axes = [], schedule = [],
    parameters = [],
    hkc.target = #hkc.target<"sm_90a">, hkc.schedule = #schedule, hkc.launch = #hkc.launch<>} {
  // expected-error @below {{'block.stagger' op has no lowering on sm_90a}}
  block.stagger
  // The first is reported.
  block.stagger {end}
}
