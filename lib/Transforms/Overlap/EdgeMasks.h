// The masks of a loop that hold at every position in all but its first and last iterations.

#ifndef HKC_LIB_TRANSFORMS_OVERLAP_EDGEMASKS_H
#define HKC_LIB_TRANSFORMS_OVERLAP_EDGEMASKS_H

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"

namespace hkc {

/// They are the loop's own edge, the edges of outer tiles that it selects by, and comparisons
/// between two axes that its variable moves one way, as in a triangle or a band.
class EdgeMasks {
public:
  EdgeMasks(Kernel kernel, mlir::scf::ForOp loop, IndexAnalysis &index);

  /// Whether the loop's step is a constant, and sums of its bounds cannot wrap.
  bool canSplit() const { return splittable; }
  bool empty() const { return edges.empty() && comparisons.empty(); }
  /// Whether `mask` says which positions of the loop's own tile are live.
  bool isEdge(mlir::Value mask) const;
  /// The least value of the loop's variable from which the masks hold; null if from the start.
  Expr firstWhole(mlir::ImplicitLocOpBuilder &b) const;
  /// The first value of the loop's variable at which some mask may fail again, or at which the tile
  /// `ahead` iterations on is not whole.
  Expr firstMasked(mlir::ImplicitLocOpBuilder &b, int64_t ahead) const;
  /// Makes the masks true in a copy of the loop's body.
  void removeFrom(const mlir::IRMapping &copies) const;

private:
  void addComparison(tile::MapOp map, IndexAnalysis &index);

  /// It holds everywhere while `sign` times the loop's variable, plus `excess`, is negative.
  struct Comparison {
    mlir::Value mask;
    int64_t sign;
    Affine excess;
  };

  mutable mlir::scf::ForOp loop;
  bool splittable = false;
  llvm::SmallVector<mlir::Value> edges;
  /// Selections by the edge of a tile from outside the loop.
  llvm::SmallVector<tile::MapOp> selections;
  llvm::SmallVector<Comparison, 0> comparisons;
};

} // namespace hkc

#endif
