// How a reduction that needs an earlier one's result can share its loop.
//
// It sees the earlier one's running value instead, and when that moves, what it has gathered is
// repaired to what it would have been.

#ifndef HKC_LOOPS_REPAIRS_H
#define HKC_LOOPS_REPAIRS_H

#include "hkc/Loops/Axes.h"

namespace hkc::loops {

struct Repair {
  enum class Kind : uint8_t {
    /// Its terms are in proportion to `exp(scale * (x - shift))`, and the reference is `max(x)`.
    Weighted,
    /// It takes only the positions where `x` equals the reference, an extreme of `x`.
    Tied,
    /// It sums that exponential over all the other positions, and `count` counts the tied ones.
    Untied,
    /// It sums `(x - u) * (y - v)`, and the two references are the sums of `x` and of `y`.
    Centred,
  };
  Kind kind = Kind::Weighted;
  tile::ReduceOp reference, second, count;
  /// The exponential, and the comparison with the reference.
  tile::MapOp power, tie;
  double scale = 1;
  /// What `x` is taken relative to, and what `y` is or what `x` is compared with.
  mlir::Value shift, secondShift;
  /// The ops from those to the reduction, each after its operands. One that has a value only passes
  /// that on, and is applied to the result instead.
  llvm::MapVector<mlir::Operation *, mlir::Value> chain;
  /// Whether the chain may leave out some positions.
  bool masks = false;
};

/// `earlier` are the reductions in the loop so far, and `dependent` is all that follows from them.
std::optional<Repair> findRepair(mlir::Operation *reduction, mlir::StringAttr axis,
                                 llvm::ArrayRef<mlir::Operation *> earlier,
                                 const llvm::DenseSet<mlir::Value> &dependent);

/// If `value` is `where(x == -inf, constant, x)`, that `x`; otherwise null.
mlir::Value behindGuard(mlir::Value value);

} // namespace hkc::loops

#endif
