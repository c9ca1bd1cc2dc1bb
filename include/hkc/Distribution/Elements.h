// Evaluates a tile at one point. A tile that has no fragment is computed there, from its operands.

#ifndef HKC_DISTRIBUTION_ELEMENTS_H
#define HKC_DISTRIBUTION_ELEMENTS_H

#include "hkc/Distribution/Arithmetic.h"
#include "hkc/Distribution/Fragments.h"
#include "hkc/Distribution/Frame.h"

namespace hkc {

class Elements {
public:
  Elements(Kernel kernel, WaveBuilder &b, IndexAnalysis &index, Frame &frame, Fragments &fragments)
      : arithmetic(kernel, b, index), kernel(kernel), b(b), index(index), frame(frame),
        fragments(fragments) {}

  Expr at(mlir::Value value, Point &point);
  Expr evaluate(mlir::Operation *op, Point &point);
  /// The part of a sum that is the same at every position.
  Expr uniformPart(const Affine &sum, mlir::Type type);
  /// The same as a `ui32`, clamped to where sums with positions cannot wrap.
  Expr clampedUniformPart(const Affine &sum);

  /// Fills a fragment of `type` with the elements of `value`.
  void assign(mlir::Value fragment, mlir::Type type, mlir::Value value);
  /// Fills a fragment with the result of a reduction.
  void reduce(mlir::Value fragment, block::ReduceOp op);
  /// The fragment of `value`, or a new one that holds it.
  mlir::Value materialise(mlir::Value value);
  /// Packs the elements of `value` along `digits` into one vector.
  mlir::Value pack(mlir::Value value, const Point &point, llvm::ArrayRef<Digit> digits);

  Arithmetic arithmetic;

private:
  Expr evaluateLive(block::LiveOp op, Point &point);
  Expr dividePosition(tile::MapOp op, Point &point);
  bool decodePairs(mlir::Value fragment, mlir::Type type, mlir::Value value);
  Expr multiplyWords(tile::MapOp op, Point &point);
  Expr comparePositions(tile::MapOp op, Point &point, llvm::StringRef bounded = {});
  Expr mergeMasks(tile::MapOp op, Point &point);
  /// `product + addend` with one rounding, or nothing if `product` is not evaluated on demand.
  Expr fuse(mlir::Value product, llvm::function_ref<Expr()> addend, Point &point);

  Kernel kernel;
  WaveBuilder &b;
  IndexAnalysis &index;
  Frame &frame;
  Fragments &fragments;
};

} // namespace hkc

#endif
