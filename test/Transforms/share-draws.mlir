// RUN: hkc-opt %s --block-share-draws --mlir-print-local-scope | FileCheck %s

!j = !tile.tile<[j], i64>
!flags = !tile.tile<[j], i1, #block.layout<registers [j:2, j:2*64], lanes [j:32*2], waves [], vector 1>>

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 128, 128>],
    parameters = [#tile.parameter<"N", size>], schedule = [],
    hkc.target = #hkc.target<"sm_90a">, hkc.launch = #hkc.launch<>,
    hkc.schedule = #hkc.schedule<waves = 1, stages = 1, overlap = none,
                                 grid = <order = linear, persistent = false>>} {
^bb0(%N: i64):
  %four = tile.constant 4 : i64
  %j = block.position : !j
  %h0 = tile.map div %j, %four : (!j, i64) -> !j
  %h1 = tile.map xor %h0, %N : (!j, i64) -> !j
  %h2 = tile.map mul %h1, %N : (!j, i64) -> !j
  %h3 = tile.map xor %h2, %N : (!j, i64) -> !j
  %h4 = tile.map mul %h3, %N : (!j, i64) -> !j
  %h5 = tile.map xor %h4, %N : (!j, i64) -> !j
  %h6 = tile.map mul %h5, %N : (!j, i64) -> !j
  %h7 = tile.map xor %h6, %N : (!j, i64) -> !j
  %h8 = tile.map mul %h7, %N : (!j, i64) -> !j
  %h9 = tile.map xor %h8, %N : (!j, i64) -> !j
  %h10 = tile.map mul %h9, %N : (!j, i64) -> !j
  %h11 = tile.map xor %h10, %N : (!j, i64) -> !j
  %h12 = tile.map mul %h11, %N : (!j, i64) -> !j
  %h13 = tile.map xor %h12, %N : (!j, i64) -> !j
  %h14 = tile.map mul %h13, %N : (!j, i64) -> !j
  %h15 = tile.map xor %h14, %N : (!j, i64) -> !j
  %h16 = tile.map mul %h15, %N : (!j, i64) -> !j
  %h17 = tile.map xor %h16, %N : (!j, i64) -> !j
  %h18 = tile.map mul %h17, %N : (!j, i64) -> !j
  %h19 = tile.map xor %h18, %N : (!j, i64) -> !j
  %h20 = tile.map mul %h19, %N : (!j, i64) -> !j
  %h21 = tile.map xor %h20, %N : (!j, i64) -> !j
  %h22 = tile.map mul %h21, %N : (!j, i64) -> !j
  %h23 = tile.map xor %h22, %N : (!j, i64) -> !j
  %h24 = tile.map mul %h23, %N : (!j, i64) -> !j
  %h25 = tile.map xor %h24, %N : (!j, i64) -> !j
  %h26 = tile.map mul %h25, %N : (!j, i64) -> !j
  %h27 = tile.map xor %h26, %N : (!j, i64) -> !j
  %h28 = tile.map mul %h27, %N : (!j, i64) -> !j
  %h29 = tile.map xor %h28, %N : (!j, i64) -> !j
  %h30 = tile.map mul %h29, %N : (!j, i64) -> !j
  %h31 = tile.map xor %h30, %N : (!j, i64) -> !j
  // CHECK: %[[OWN:.*]] = tile.map lt {{.*}}registers [j:4], lanes [j:2*64, j:16*4]
  // CHECK-NEXT: block.convert %[[OWN]] {{.*}} -> {{.*}}registers [j:2, j:2*64], lanes [j:32*2]
  %costly = tile.map lt %h31, %j {block.kept} : (!j, !j) -> !flags
  // CHECK-NOT: block.convert
  %cheap = tile.map lt %h3, %j {block.kept} : (!j, !j) -> !flags
}
