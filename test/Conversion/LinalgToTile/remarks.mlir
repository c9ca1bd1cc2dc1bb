// RUN: hkc-opt %s --convert-linalg-to-tile --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=tile.

// CHECK-COUNT-5: func.func

func.func @sized_by_data(%a: tensor<index>) -> tensor<?xf32> {
  // expected-remark @below {{'sized_by_data' is not converted: a size depends on elements}}
  %n = tensor.extract %a[] : tensor<index>
  %b = tensor.empty(%n) : tensor<?xf32>
  return %b : tensor<?xf32>
}

func.func @rounded_down(%a: memref<4xf32>, %b: memref<4xf16>) {
  linalg.map ins(%a : memref<4xf32>) outs(%b : memref<4xf16>) (%x: f32, %old: f16) {
    // expected-remark @below {{'arith.truncf' has no counterpart in the tile dialect}}
    %y = arith.truncf %x downward : f32 to f16
    linalg.yield %y : f16
  }
  return
}

func.func @in_place(%a: memref<4x4xf32>) {
  // expected-remark @below {{it writes a memref that it also uses at other indices}}
  linalg.transpose ins(%a : memref<4x4xf32>) outs(%a : memref<4x4xf32>) permutation = [1, 0]
  return
}

func.func @other_effects(%a: memref<4xf32>, %b: memref<4xf32>) {
  linalg.copy ins(%a : memref<4xf32>) outs(%b : memref<4xf32>)
  // expected-remark @below {{'memref.copy' is not a structured linalg op or an allocation}}
  memref.copy %b, %a : memref<4xf32> to memref<4xf32>
  return
}

// expected-remark @below {{the tile dialect has no type for 'memref<4xi4>'}}
func.func @nibbles(%a: memref<4xi4>, %b: memref<4xi4>) {
  linalg.copy ins(%a : memref<4xi4>) outs(%b : memref<4xi4>)
  return
}
