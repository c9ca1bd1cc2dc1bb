// Ops that are valid one by one, in kernels that are not. tile-expand checks its input's form.
// RUN: hkc-opt %s --tile-expand --split-input-file --verify-diagnostics

// expected-error @below {{must end with a tile.grid}}
tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  tile.shape %X[%n] : !tile.tensor<f32, 1>
}

// -----

// expected-error @below {{needs one tile.shape}}
tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  tile.grid [] from() to() step() {
    %j = tile.axis %n, %n : !tile.tile<[j], i64>
  }
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  tile.shape %X[%n] : !tile.tensor<f32, 1>
  // expected-error @below {{cannot be evaluated by the host}}
  %j = tile.axis %n, %n : !tile.tile<[j], i64>
  tile.grid [] from() to() step() {
    tile.print ""
  }
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  tile.shape %X[%n] : !tile.tensor<f32, 1>
  tile.grid [] from() to() step() {
    // expected-error @below {{where no tile.axis has opened it}}
    %x = tile.broadcast %n : i64 -> !tile.tile<[j], i64>
  }
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  tile.shape %X[%n] : !tile.tensor<f32, 1>
  tile.grid [] from() to() step() {
    %j = tile.axis %n, %n : !tile.tile<[j], i64>
    // expected-error @below {{opened only once}}
    %again = tile.axis %n, %n : !tile.tile<[j], i64>
  }
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  tile.shape %X[%n] : !tile.tensor<f32, 1>
  tile.grid [] from() to() step() {
    %x = tile.constant 0.0 : f32
    // expected-error @below {{writes a read-only tensor}}
    tile.store %x, %X[%n] : f32, !tile.tensor<f32, 1>, i64
  }
}

// -----

tile.kernel @k attributes {
    axes = [#tile.axis<"j", "j", 4>], parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<f32, 1>):
  %n = tile.constant 4 : i64
  tile.shape %X[%n] : !tile.tensor<f32, 1>
  tile.grid [] from() to() step() {
    // expected-error @below {{no tile.extern_fn}}
    %x = tile.extern "f"(%n) : (i64) -> i64
  }
}

// -----

tile.program @p attributes {parameters = [#tile.parameter<"X", in>], schedule = []} {
^bb0(%X: !tile.tensor<i64, 0>):
  tile.shape %X[] : !tile.tensor<i64, 0>
  // expected-error @below {{what is read can decide only the scf.if that follows it}}
  %n = tile.read %X : !tile.tensor<i64, 0> -> i64
  %T = tile.temp "T"[%n] : !tile.tensor<f32, 1>
}

// -----

tile.kernel @k attributes {axes = [], parameters = [], schedule = []} {
  %zero = tile.constant 0 : i64
  %one = tile.constant 1 : i64
  %two = tile.constant 2 : i64
  // expected-error @below {{named roles must have distinct names, and shares of 0}}
  tile.grid ["role"] from(%zero) to(%two) step(%one)
      attributes {tile.roles = array<i64: 0, 0>, tile.role_names = ["a", "a"]} {
  ^bb0(%role: i64):
  }
}
