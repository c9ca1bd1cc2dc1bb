// One element's arithmetic: in 32 bits wherever that is proved to be the same, and in forms that
// LLVM compiles rightly.

#ifndef HKC_DISTRIBUTION_ARITHMETIC_H
#define HKC_DISTRIBUTION_ARITHMETIC_H

#include "hkc/Analysis/Index.h"
#include "hkc/Distribution/WaveBuilder.h"

namespace hkc {

/// Whether the target has descriptors, and one reaches all of `tensor`.
inline bool usesDescriptor(Kernel kernel, mlir::Value tensor) {
  return kernel.target().descriptors && Kernel::facts(tensor).small;
}

class Arithmetic {
public:
  Arithmetic(Kernel kernel, WaveBuilder &b, IndexAnalysis &index)
      : kernel(kernel), b(b), index(index) {}

  /// What `op` gives for these elements of its operands.
  Expr compute(tile::MapOp op, llvm::MutableArrayRef<Expr> inputs);
  /// An element of `value`, made fit for that function.
  Expr operandOf(tile::MapKind kind, mlir::Value value, Expr element);
  /// A lane's own integer, made fit for sums and products in 64 bits.
  Expr hideBits(Expr value);

private:
  /// Whether LLVM might find that elements of a float are constant zeros.
  bool mayFoldToZero(mlir::Value value, int depth = 0);
  Expr computeFloat(tile::MapOp op, llvm::ArrayRef<Expr> inputs);
  /// A quotient or remainder of integers, which stand for the operands of `op`.
  Expr divide(tile::MapOp op, tile::MapKind kind, Expr dividend, Expr divisor);

  Kernel kernel;
  WaveBuilder &b;
  IndexAnalysis &index;
  /// The 64-bit values that are built of what `hideBits` gave.
  llvm::DenseSet<mlir::Value> hidden;
};

} // namespace hkc

#endif
