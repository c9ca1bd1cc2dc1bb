// A loop's plan: when each of its ops runs, as the planner writes it and the expander reads it.

#ifndef HKC_LIB_TRANSFORMS_OVERLAP_PLAN_H
#define HKC_LIB_TRANSFORMS_OVERLAP_PLAN_H

#include "hkc/Analysis/Index.h"

namespace hkc {

/// It describes the loop as it was when this was made.
class LoopPlan {
public:
  explicit LoopPlan(mlir::scf::ForOp loop);

  /// What `by` puts in the loop's place takes the loop's step in the plan of the one around it.
  static mlir::LogicalResult replace(mlir::scf::ForOp loop,
                                     llvm::function_ref<mlir::LogicalResult(const LoopPlan &)> by);
  /// Writes a plan on a loop. `order` has every op of the body but its terminator.
  static void write(mlir::scf::ForOp loop, block::PlanAttr plan,
                    llvm::ArrayRef<mlir::Operation *> order,
                    const llvm::DenseMap<mlir::Operation *, int64_t> &stages);
  /// Takes the plan off a loop, and leaves only the roles of its ops.
  static void erase(mlir::scf::ForOp loop);
  /// The same for one op.
  static void eraseStep(mlir::Operation *op);

  /// Reports the first op that cannot run when the plan says.
  mlir::LogicalResult verify() const;

  /// The stage of the op in the body that is `op` or holds it; 0 for anything else.
  int64_t stage(mlir::Operation *op) const;
  /// How many iterations early it runs.
  int64_t lead(mlir::Operation *op) const { return -stage(op); }
  /// Whether `a` comes before `b` in one pass through the expanded body.
  bool precedes(mlir::Operation *a, mlir::Operation *b) const { return place(a) < place(b); }
  /// The buffer of this loop that `op` fills or waits for, if that turns.
  block::AllocOp turning(mlir::Operation *op) const;
  /// Whether `op` computes its own indices and masks, for the iteration that it serves.
  bool fetches(mlir::Operation *op) const;
  /// What such an op needs from the loop, and then the op itself.
  static mlir::FailureOr<llvm::SetVector<mlir::Operation *>> slice(mlir::scf::ForOp loop,
                                                                   mlir::Operation *op);
  /// The op that fills a buffer that turns.
  static mlir::Operation *filler(block::AllocOp buffer);

  mutable mlir::scf::ForOp loop;
  block::PlanAttr common;
  /// The body's ops in the order that they run.
  llvm::SmallVector<mlir::Operation *> order;
  llvm::SmallVector<block::AllocOp> buffers;

private:
  size_t place(mlir::Operation *op) const;
  llvm::StringRef faultOfOperands(mlir::Operation *op) const;
  llvm::StringRef faultOfLate(mlir::Operation *op) const;
  llvm::StringRef faultOfBuffer(block::AllocOp buffer) const;

  struct Step {
    int64_t stage = 0;
    size_t place = 0;
  };
  llvm::DenseMap<mlir::Operation *, Step> steps;
};

} // namespace hkc

#endif
