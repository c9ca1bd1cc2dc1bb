// RUN: hkc-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics

// expected-error @below {{a digit of 'i' stands twice}}
"test.op"() {a = #block.layout<registers [i:2], lanes [i:64], waves [], vector 1>} : () -> ()

// -----

// expected-error @below {{lanes and waves hold binary digits only}}
"test.op"() {a = #block.layout<registers [], lanes [i:48], waves [], vector 1>} : () -> ()

// -----

// expected-error @below {{a vector is some of the first binary digits}}
"test.op"() {a = #block.layout<registers [i:2], lanes [], waves [], vector 4>} : () -> ()

// -----

// expected-error @below {{flips only lower bits}}
"test.op"() {a = #block.shared<[i:4], swizzle [0, 2]>} : () -> ()

// -----

// expected-error @below {{an op runs from 9 iterations early to one late}}
"test.op"() {a = #block.step<stage = 2>} : () -> ()

// -----

// expected-error @below {{a buffer has from 1 to 8 slots}}
"test.op"() {a = #block.plan<slots = 0>} : () -> ()

// -----

// expected-error @below {{a buffer holds numbers}}
"test.op"() {a = !block.buffer<index>} : () -> ()

// -----

%x = "test.value"() : () -> i64
// expected-error @below {{cannot hold unit as "block.fused"}}
%y = tile.map add %x, %x {block.fused} : (i64, i64) -> i64

// -----

// expected-error @below {{minimum value is 0}}
%b = block.bound -1

// -----

// expected-error @below {{should give i64 along one axis}}
%p = block.position : !tile.tile<[i, j], i64>

// -----

%x = "test.value"() : () -> i64
// expected-error @below {{keeps some of each group}}
%l = block.live %x, %x {size = 8, group = 2, kept = 4} : !tile.tile<[i], i1>

// -----

%X = "test.value"() : () -> !tile.tensor<f32, 1>
%i = "test.value"() : () -> !tile.tile<[i], i64>
// expected-error @below {{in vectors of at most 16 bytes}}
%x = block.load %X[%i] if() {along = "i", width = 8} : (!tile.tensor<f32, 1>, !tile.tile<[i], i64>) -> !tile.tile<[i], f32>

// -----

%X = "test.value"() : () -> !tile.tensor<f32, 1>
%i = "test.value"() : () -> !tile.tile<[i], i64>
// expected-error @below {{needs masks of i1}}
%x = block.load %X[%i] if(%i) {along = "i", width = 1} : (!tile.tensor<f32, 1>, !tile.tile<[i], i64>, !tile.tile<[i], i64>) -> !tile.tile<[i], f32>

// -----

%X = "test.value"() : () -> !tile.tensor<f32, 1>
%i = "test.value"() : () -> !tile.tile<[i], i64>
%x = "test.value"() : () -> f32
// expected-error @below {{should move}}
block.store %x, %X[%i] if() {along = "i", width = 1} : f32, !tile.tensor<f32, 1>, !tile.tile<[i], i64>

// -----

%X = "test.value"() : () -> !tile.tensor<f32, 1>
%i = "test.value"() : () -> i64
%x = "test.value"() : () -> f32
// expected-error @below {{needs 2 value(s)}}
%old = block.atomic cas %X[%i] if() with(%x) relaxed device : (!tile.tensor<f32, 1>, i64, f32) -> f32

// -----

%x = "test.value"() : () -> !tile.tile<[i], f32>
// expected-error @below {{and give a layout}}
%y = block.convert %x : (!tile.tile<[i], f32>) -> !tile.tile<[i], f32>

// -----

%x = "test.value"() : () -> !tile.tile<[i], f32>
// expected-error @below {{which its operand lacks}}
%y = block.reduce sum %x : (!tile.tile<[i], f32>) -> !tile.tile<[j], f32>

// -----

%c = "test.value"() : () -> !tile.tile<[m, n], f32>
// expected-error @below {{needs an operand along 'm' and the summed axis}}
%d = block.dot %c, %c, %c {atom = "any", axis = "k", outerAxis = "m", innerAxis = "n"}
    : (!tile.tile<[m, n], f32>, !tile.tile<[m, n], f32>, !tile.tile<[m, n], f32>) -> !tile.tile<[m, n], f32>

// -----

%x = "test.value"() : () -> !tile.tile<[i], f32>
// expected-error @below {{needs scales of e8m0}}
%y = block.scaled %x, %x : !tile.tile<[i], f32>, !tile.tile<[i], f32>

// -----

%x = "test.value"() : () -> !tile.tile<[i], f32>
// expected-error @below {{should take the results of dots}}
%y = block.finish %x {pending = 0} : (!tile.tile<[i], f32>) -> !tile.tile<[i], f32>

// -----

// expected-error @below {{can turn only in a planned loop}}
%b = block.alloc {layout = #block.shared<[i:64], swizzle []>, slots = 1, turns} : !block.buffer<f32>

// -----

%b = "test.value"() : () -> !block.buffer<f32>
%turn = "test.value"() : () -> ui32
// expected-error @below {{needs a block.alloc}}
%s = block.slot %b[%turn + 0] : !block.buffer<f32>

// -----

%b = block.alloc {layout = #block.shared<[i:64], swizzle []>, slots = 1} : !block.buffer<f32>
%x = "test.value"() : () -> !tile.tile<[i], i64>
// expected-error @below {{needs a buffer of 'i64'}}
block.write %x, %b : !tile.tile<[i], i64>, !block.buffer<f32>

// -----

%b = block.alloc {layout = #block.shared<[i:64], swizzle []>, slots = 1} : !block.buffer<f32>
// expected-error @below {{has no position along the buffer's axis 'i'}}
%x = block.read %b : (!block.buffer<f32>) -> f32

// -----

%b = block.alloc {layout = #block.shared<[i:64], swizzle []>, slots = 1} : !block.buffer<f32>
// expected-error @below {{needs an i64 position for each axis that it names}}
%x = block.gather %b ["i"] = () : (!block.buffer<f32>) -> f32

// -----

%b = block.alloc {layout = #block.shared<[i:64], swizzle []>, slots = 1} : !block.buffer<f32>
%X = "test.value"() : () -> !tile.tensor<f32, 1>
%i = "test.value"() : () -> !tile.tile<[i], i64>
// expected-error @below {{moves vectors of 16 bytes}}
block.copy %X[%i] if() to %b {layout = #block.layout<registers [], lanes [i:64], waves [], vector 1>}
    : !tile.tensor<f32, 1>, !tile.tile<[i], i64>, !block.buffer<f32>

// -----

%b = block.alloc {layout = #block.shared<[i:256], swizzle []>, slots = 1} : !block.buffer<f32>
%X = "test.value"() : () -> !tile.tensor<f32, 1>
%i = "test.value"() : () -> !tile.tile<[i], i64>
%ring = "test.value"() : () -> !block.ring
// expected-error @below {{can signal a ring only for a resident buffer}}
block.copy %X[%i] if() to %b signals %ring {layout = #block.layout<registers [i:4], lanes [i:64*4], waves [], vector 4>}
    : !tile.tensor<f32, 1>, !tile.tile<[i], i64>, !block.buffer<f32>, !block.ring

// -----

%b = "test.value"() : () -> !block.buffer<f32>
// expected-error @below {{needs a block.alloc, or one of its slots}}
block.wait %b {pending = 0} : <f32>

// -----

%b = block.alloc {layout = #block.shared<[i:64], swizzle []>, slots = 1} : !block.buffer<f32>
%X = "test.value"() : () -> !tile.tensor<f32, 2>
%at = "test.value"() : () -> i64
// expected-error @below {{needs a resident buffer}}
block.copy_box %X[%at, %at] to %b {axes = ["", "i"]} : !tile.tensor<f32, 2>, <f32>

// -----

%X = "test.value"() : () -> !tile.tensor<f32, 2>
%at = "test.value"() : () -> i64
// expected-error @below {{needs a corner in each dimension, and rows along one of them}}
block.prefetch %X[%at, %at] %at along 2, %at : !tile.tensor<f32, 2>

// -----

// expected-error @below {{needs a beginning and then an end}}
block.stagger

// -----

// expected-error @below {{must come before a dot}}
block.cluster {computes}

// -----

// expected-error @below {{expects parent op 'tile.kernel'}}
%r = block.ring {slots = 2, bytes = 16}

// -----

%r = "test.value"() : () -> !block.ring
// expected-error @below {{needs a block.ring}}
%turn = block.acquire %r

// -----

%r = "test.value"() : () -> !block.ring
// expected-error @below {{needs a block.ring}}
block.release %r

// -----

tile.kernel @k attributes {axes = [], parameters = [], schedule = []} {
  // expected-error @below {{must end its kernel}}
  block.role producer {
    block.barrier
  } consumer {
    block.barrier
  }
  block.barrier
}

// -----

%x = "test.value"() : () -> !tile.tile<[i], f32>
// expected-error @below {{should give its operand under the other name}}
%y = block.rename %x ["i"] as ["j"] : (!tile.tile<[i], f32>) -> !tile.tile<[k], f32>

// -----

%x = "test.value"() : () -> !tile.tile<[i], f32>
// expected-error @below {{should add numbers along one of their axes}}
%y = block.scan "j" %x : (!tile.tile<[i], f32>) -> !tile.tile<[i], f32>

// -----

!t = !tile.tile<[i], f32, #block.layout<registers [], lanes [i:64*2], waves [i:2], vector 1>>
%x = "test.value"() : () -> !t
// expected-error @below {{of which waves hold the highest}}
%y = block.scan "i" %x : (!t) -> !t

// -----

%x = "test.value"() : () -> !tile.tile<[i], f32>
%i = block.position : !tile.tile<[i], i64>
%b = block.alloc {fixed, layout = #block.shared<[b:64], swizzle []>, slots = 1} : !block.buffer<f32>
// expected-error @below {{adds integers of 32 bits}}
block.scatter_add %x, %b[%i] if() : !tile.tile<[i], f32>, !block.buffer<f32>, !tile.tile<[i], i64>

// -----

%b = block.alloc {layout = #block.shared<[i:64*2], swizzle []>, slots = 1} : !block.buffer<ui8>
// expected-error @below {{needs both elements of a byte in one lane}}
%x = block.read %b : (!block.buffer<ui8>)
    -> !tile.tile<[i], ui4, #block.layout<registers [i:2*64], lanes [i:64], waves [], vector 1>>

// -----

%X = "test.value"() : () -> !tile.tensor<f32, 0>
%x = "test.value"() : () -> f32
// expected-error @below {{has a width that no access has}}
%old = block.atomic add %X[] if() with(%x) relaxed device {width = 8} : (!tile.tensor<f32, 0>, f32) -> f32

// -----

%b = block.alloc {layout = #block.shared<[i:64], swizzle []>, slots = 1} : !block.buffer<f32>
%x, %row = "test.value"() : () -> (!tile.tile<[i], f32>, i64)
// expected-error @below {{needs a begin for each axis that it names, and a tile that has them}}
block.write_part %x, %b ["j"] from(%row) : !tile.tile<[i], f32>, !block.buffer<f32>
