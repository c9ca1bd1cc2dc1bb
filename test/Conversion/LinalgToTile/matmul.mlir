// RUN: hkc-opt %s --convert-linalg-to-tile --mlir-use-nameloc-as-prefix | FileCheck %s

// The fill is merged, so the result is only written. A static extent fixes those tied to it.
// CHECK-LABEL: tile.kernel @filled
// CHECK-SAME: <"arg2", out>, #tile.parameter<"arg0_0", size>, #tile.parameter<"arg1_1", size>]
// CHECK: tile.grid ["m", "n"]
// CHECK: tile.dot ["k"] {{.*}} : (!tile.tile<[k, m], bf16>, !tile.tile<[k, n], bf16>) -> !tile.tile<[m, n], f32>
// CHECK-NEXT: tile.store
func.func @filled(%a: memref<?x?xbf16>, %b: memref<64x?xbf16>, %c: memref<?x?xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : memref<?x?xf32>)
  linalg.matmul ins(%a, %b : memref<?x?xbf16>, memref<64x?xbf16>) outs(%c : memref<?x?xf32>)
  return
}

// The old value is loaded after the dot.
// CHECK-LABEL: tile.kernel @batched
// CHECK-SAME: <"weights", in>, #tile.parameter<"arg2", inout>]
// CHECK: tile.grid ["d0", "m", "n"]
// CHECK: tile.dot ["k"] {{.*}} i8>) -> !tile.tile<[m, n], i32>
// CHECK-NEXT: tile.load %arg2
func.func @batched(%a: memref<2x3x4xi8>, %b: memref<2x4x5xi8> loc("weights"), %c: memref<2x3x5xi32>) {
  linalg.batch_matmul ins(%a, %b : memref<2x3x4xi8>, memref<2x4x5xi8>) outs(%c : memref<2x3x5xi32>)
  return
}

// Reshapes and slices are views, and a result takes the place of the last temp.
// CHECK-LABEL: tile.program @tensors
// CHECK-SAME: <"arg0", in>, #tile.parameter<"result0", out>]
// CHECK: %[[FLAT:.*]] = tile.reshape %arg0
// CHECK: %[[PART:.*]] = tile.view %[[FLAT]]
// CHECK: %[[TABLE:.*]] = tile.temp {{.*}}tile.contents = dense<[1.000000e+00, 2.000000e+00]>
// CHECK-NOT: tile.temp
// CHECK: tile.call @tensors_0(%[[PART]], %[[TABLE]], %result0)
func.func @tensors(%a: tensor<2x3xf32>) -> tensor<2xf32> {
  %flat = tensor.collapse_shape %a [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %part = tensor.extract_slice %flat[1] [2] [3] : tensor<6xf32> to tensor<2xf32>
  %table = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %sum = arith.addf %part, %table : tensor<2xf32>
  return %sum : tensor<2xf32>
}
