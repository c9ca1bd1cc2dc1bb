// RUN: hkc-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics

// expected-error @below {{an aligned tensor needs a 'unit_dim'}}
"test.op"() {a = #hkc.tensor<aligned = true>} : () -> ()

// -----

// expected-error @below {{each of 'tensors' must be a #hkc.tensor}}
"test.op"() {a = #hkc.facts<tensors = {A = 1}>} : () -> ()

// -----

// expected-error @below {{'stages' must be from 0 to 8}}
"test.op"() {a = #hkc.loop<name = "k", stages = 9>} : () -> ()

// -----

// expected-error @below {{'window' must be from 0}}
"test.op"() {a = #hkc.grid<window = -1>} : () -> ()

// -----

// expected-error @below {{'shares' must be from 1}}
"test.op"() {a = #hkc.grid<shares = [3, 0]>} : () -> ()

// -----

// expected-error @below {{each of 'tiles' must be an i64 from 1}}
"test.op"() {a = #hkc.schedule<tiles = {m = 0}>} : () -> ()

// -----

// expected-error @below {{waves come in powers of two}}
"test.op"() {a = #hkc.schedule<waves = 3>} : () -> ()

// -----

// expected-error @below {{each of 'loops' must be a #hkc.loop}}
"test.op"() {a = #hkc.schedule<loops = ["k"]>} : () -> ()

// -----

// expected-error @below {{a persistent kernel loops}}
"test.op"() {a = #hkc.launch<per_unit = 1>} : () -> ()

// -----

// expected-error @below {{cannot hold "gfx950" as "hkc.target"}}
module attributes {hkc.target = "gfx950"} {}

// -----

// expected-error @below {{as "hkc.waves"}}
module attributes {hkc.waves = 8} {}
