// One launch as the values that it stores, with no grid: each index is a variable over its range.

#ifndef HKC_LIB_FUSION_FORMULA_H
#define HKC_LIB_FUSION_FORMULA_H

#include "Extents.h"
#include "hkc/Dialect/Tile/Ranks.h"

namespace hkc::fusion {

/// A side of a product that can stay on chip.
constexpr int64_t kHeldSide = 256;

struct Store {
  mlir::Value value, tensor;
  Values indices;
  mlir::Location place;
  tile::Role role;

  mlir::Value root() const { return tile::baseOf(tensor); }
};

class Formula {
public:
  Formula(const Graph &graph, llvm::SmallVector<Store, 1> stores);
  /// Nothing unless the callee is one, and the launch is sure to accept the arguments.
  static std::optional<Formula> of(Graph &graph, tile::CallOp call, Kernel callee);

  /// Those that the grid could walk: every store has them, and nothing crosses them.
  bool isParallel(mlir::Value variable) const;
  /// The ops that `values` come from, each behind its operands. Tensors and extents are left out.
  llvm::SetVector<mlir::Operation *> sliceOf(mlir::ValueRange values) const;

  llvm::SmallVector<Store, 1> stores;
  llvm::SetVector<mlir::Operation *> ops;
  /// Those of the stores come first, in the order of their dimensions.
  llvm::SetVector<mlir::Value> variables;
  llvm::DenseSet<mlir::Value> crossed;
  llvm::SmallVector<tile::LoadOp> loads;
  /// Those that suit the matrix units.
  llvm::SmallVector<tile::DotOp, 1> products;

private:
  const Graph *graph;
};

/// `consumer` with the producer's formulas in place of its loads of them. It also takes over the
/// stores to `kept`, which are temps or parameters. Nothing if that cannot be done.
std::optional<Formula> merge(Graph &graph, const Formula &consumer, const Formula &producer,
                             const llvm::DenseSet<mlir::Value> &kept);

/// A kernel in no module, and what a call passes for its parameters.
struct Outline {
  mlir::OwningOpRef<tile::KernelOp> kernel;
  llvm::SmallVector<mlir::Value> inputs;
};
/// Gives a formula a grid. With `isPinned`, its sizes are their usual values.
Outline outline(Graph &graph, const Formula &formula, bool isPinned = false);

} // namespace hkc::fusion

#endif
