// A linear layer with its weights, and a softmax, for any number of rows.
func.func @layer(%x: tensor<?x2xf32>) -> tensor<?x3xf32> {
  %weights = arith.constant dense<[[1.0, 0.5, -1.0], [2.0, -0.5, 0.0]]> : tensor<2x3xf32>
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x2xf32>
  %empty = tensor.empty(%rows) : tensor<?x3xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x3xf32>) -> tensor<?x3xf32>
  %logits = linalg.matmul ins(%x, %weights : tensor<?x2xf32>, tensor<2x3xf32>)
                          outs(%zeros : tensor<?x3xf32>) -> tensor<?x3xf32>
  %result = linalg.softmax dimension(1) ins(%logits : tensor<?x3xf32>)
                                        outs(%empty : tensor<?x3xf32>) -> tensor<?x3xf32>
  return %result : tensor<?x3xf32>
}
