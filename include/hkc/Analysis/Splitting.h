// Which loop of a kernel only accumulates, so that its steps can be shared among workgroups.

#ifndef HKC_ANALYSIS_SPLITTING_H
#define HKC_ANALYSIS_SPLITTING_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// On the kernels that a split makes: the name of the one that they come from. If they are spread,
/// their grid's first index is the part.
constexpr llvm::StringLiteral kSplitFrom = "tile.split_from";

/// On a derived loop. Each value that it carries is gathered plainly, or becomes `repair + term`,
/// or the same with `max` or `min`. The repair uses only what is carried and the new values of the
/// plain ones, and gives what the value would be had those held from the start.
constexpr llvm::StringLiteral kRepaired = "tile.repaired";

struct LoopSplit {
  /// The first such loop in the grid's body, among those called `name` if that is not empty. Its
  /// bounds must stand outside the grid, or unless it writes, be cut off by one that does.
  static std::optional<LoopSplit> of(Kernel kernel, llvm::StringRef name = {});

  /// How the parts' values of something that the loop carries are joined.
  struct Carried {
    tile::ReduceKind kind = tile::ReduceKind::Sum;
    /// If it is kept relative to other carried values, such as a running maximum: its old value,
    /// made relative to their new ones.
    mlir::Value repair;
    /// By index of the grid, whether the value can differ along it.
    llvm::SmallVector<bool> varies;
  };

  /// Whether the second kernel is split too: it runs the loop again for its effects, or
  /// `followers`.
  bool spreadsJoin() const { return hasEffects || !followers.empty(); }

  mlir::scf::ForOp loop;
  llvm::SmallVector<Carried, 2> carried;
  /// Whether the loop writes tensors in the second kernel, as a scan must; or in the first, since
  /// what it writes needs nothing that it carries.
  bool hasEffects = false, writesAtOnce = false;
  /// Later loops over the same range, whose steps are independent.
  llvm::SmallVector<mlir::scf::ForOp, 1> followers;
};

/// A grid whose points each run a loop of independent steps, of a length that data decides.
struct RaggedLoop {
  static std::optional<RaggedLoop> of(Kernel kernel);

  mlir::scf::ForOp loop;
  /// The length depends on this many of the grid's first indices, which name a group.
  unsigned groupRank = 0;
  /// What computes the loop's bounds.
  llvm::SetVector<mlir::Operation *> bounds;
};

/// How each value that the loop carries gathers its steps, if they all do.
std::optional<llvm::SmallVector<tile::ReduceKind>> accumulationsOf(mlir::scf::ForOp loop);

/// Whether `op` is, or holds, a store or an atomic.
bool writesTensors(mlir::Operation *op);

/// Whether the steps of `loop` could make their writes in any order, or at once.
bool writesApart(mlir::scf::ForOp loop);

/// Moves to before the grid the integers in it that depend on nothing in it.
void hoistScalars(Kernel kernel);

/// The axis that tiles the range of a loop's or the grid's variable, or null.
tile::AxisOp axisOver(mlir::Value variable);

} // namespace hkc

#endif
