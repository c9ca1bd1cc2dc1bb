// Decides what the forward pass saves, and which kernels the backward pass is cut into.

#ifndef HKC_LIB_GRADIENT_JOBS_H
#define HKC_LIB_GRADIENT_JOBS_H

#include "Linearity.h"

namespace hkc::gradient {

/// On a load or an atomic whose result cannot be had again.
constexpr llvm::StringLiteral kUnrepeatable = "tile.unrepeatable";

/// The work of one kernel.
struct Job {
  /// The sums into gradients that it makes, and the values that it stores for later kernels.
  llvm::SmallVector<mlir::Operation *> sums;
  Values cuts;
  /// Whether its grid is to be that of its one result, as a GEMM's is.
  bool ownsGrid = false;
  /// If not null, an axis of the grid and the whole axis that takes its place.
  mlir::StringAttr exchanged, with;
};

struct Plan {
  /// Values of the forward pass that are loaded and not computed again.
  llvm::SetVector<mlir::Value> saved;
  /// In order. With `isSequential` there is one, which has every effect of the backward pass.
  llvm::SmallVector<Job, 0> jobs;
  bool isSequential = false;
};

/// One dimension of a tensor that holds a value for all points of the grid.
struct Dim {
  /// An axis's coordinates, or an index of the grid with its step.
  mlir::Value variable, lower, step, length;
};
/// Nothing if the launch could not size such a tensor.
std::optional<llvm::SmallVector<Dim>> dimsOf(Kernel kernel, mlir::Value value);

/// The backward pass stands behind `last` in the grid's body.
Plan planJobs(Kernel kernel, mlir::Operation *last);

} // namespace hkc::gradient

#endif
