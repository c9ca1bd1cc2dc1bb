// RUN: hkc-opt %s --split-input-file --verify-diagnostics

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  // expected-error @below {{axes must be distinct}}
  %j = tile.axis %n, %n : !tile.tile<[j, j], i64>
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  %j = tile.axis %n, %n : !tile.tile<[j], i64>
  // expected-error @below {{should give '!tile.tile<[j], i64>'}}
  %x = tile.map add %j, %n : (!tile.tile<[j], i64>, i64) -> i64
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  %h = tile.constant 1.0 : bf16
  // expected-error @below {{'add' is not defined on 'bf16'}}
  %x = tile.map add %h, %h : (bf16, bf16) -> bf16
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  // expected-error @below {{cannot change the width}}
  %x = tile.map bitcast %n : (i64) -> f32
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  // expected-error @below {{needs 1 indices, and has 2}}
  %x = tile.load %X[%n, %n] : (!tile.tensor<f32, 1>, i64, i64) -> f32
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  // expected-error @below {{needs a value of the tensor's element type}}
  tile.store %n, %X[%n] : i64, !tile.tensor<f32, 1>, i64
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  %j = tile.axis %n, %n : !tile.tile<[j], i64>
  // expected-error @below {{one that its operand lacks}}
  %x = tile.reduce sum ["k"] %j : (!tile.tile<[j], i64>) -> i64
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  %j = tile.axis %n, %n : !tile.tile<[j], i64>
  // expected-error @below {{needs a region of type}}
  %x = tile.scan "j" %j : (!tile.tile<[j], i64>) -> !tile.tile<[j], i64> {
  ^bb0(%a: i64):
    tile.yield %a : i64
  }
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  // expected-error @below {{needs one value for each}}
  tile.print "{} {}"(%n) : (i64)
}

// -----

tile.program @p attributes {parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<i64, 0>):
  tile.shape %X[] : !tile.tensor<i64, 0>
  // expected-error @below {{needs 2 indices, and has 0}}
  %v = tile.reshape %X[] : !tile.tensor<i64, 0> -> !tile.tensor<i64, 2>
}

// -----

tile.program @p attributes {parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<i64, 0>):
  tile.shape %X[] : !tile.tensor<i64, 0>
  // expected-error @below {{should give the tensor's elements}}
  %v = tile.reshape %X[] : !tile.tensor<i64, 0> -> !tile.tensor<f32, 0>
}

// -----

tile.program @p attributes {parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<i64, 0>):
  tile.shape %X[] : !tile.tensor<i64, 0>
  // expected-error @below {{must name each of the tensor's dimensions once}}
  %v = tile.permute %X [0] : !tile.tensor<i64, 0>
}

// -----

tile.program @p attributes {parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<i64, 0>):
  tile.shape %X[] : !tile.tensor<i64, 0>
  // expected-error @below {{should give the element of a tensor with no dimensions}}
  %v = tile.read %X : !tile.tensor<i64, 0> -> f32
}

// -----

tile.program @p attributes {parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<i64, 0>):
  tile.shape %X[] : !tile.tensor<i64, 0>
  // expected-error @below {{must stand in a program's loop}}
  tile.break
}

// -----

tile.program @p attributes {parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<i64, 0>):
  tile.shape %X[] : !tile.tensor<i64, 0>
  // expected-error @below {{must stand in a program's loop}}
  tile.continue
}
