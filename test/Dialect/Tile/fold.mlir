// RUN: hkc-opt %s --canonicalize | FileCheck %s

!row = !tile.tile<[j], i64>

// CHECK: ^bb0(%[[X:.*]]: i64, %[[F:.*]]: f32, %[[C:.*]]: i1):
// CHECK: %[[DOWN:.*]] = tile.constant -4 : i64
tile.kernel @k attributes {axes = [#tile.axis<"j", "j", 4>], schedule = [], parameters = [
    #tile.parameter<"x", scalar>, #tile.parameter<"f", scalar>, #tile.parameter<"c", scalar>]} {
^bb0(%x: i64, %f: f32, %c: i1):
  %zero = tile.constant 0 : i64
  %two = tile.constant 2 : i64
  %seven = tile.constant -7 : i64
  %true = tile.constant true
  %down = tile.map div %seven, %two : (i64, i64) -> i64
  %same = tile.map add %zero, %x : (i64, i64) -> i64
  %both = tile.map and %c, %true : (i1, i1) -> i1
  // CHECK: tile.print "{} {} {}"(%[[DOWN]], %[[X]], %[[C]])
  tile.print "{} {} {}"(%down, %same, %both) : (i64, i64, i1)

  // Adding +0 changes -0, and a select that widens its operand's axes is not that operand.
  // CHECK: tile.map add %[[F]]
  // CHECK: tile.broadcast %[[X]]
  %nothing = tile.constant 0.0 : f32
  %sum = tile.map add %f, %nothing : (f32, f32) -> f32
  %j = tile.axis %zero, %x : !row
  %wide = tile.map select %true, %x, %j : (i1, i64, !row) -> !row
  tile.print "{} {}"(%sum, %wide) : (f32, !row)
}
