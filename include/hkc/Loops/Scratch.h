// Global memory for values that a kernel can neither hold on chip nor compute again.

#ifndef HKC_LOOPS_SCRATCH_H
#define HKC_LOOPS_SCRATCH_H

#include "hkc/Loops/Axes.h"

namespace hkc::loops {

/// A further parameter of a kernel, in which each point of the grid has room for values of a type.
class Scratch {
public:
  /// Nothing unless the launch can tell how large it must be. `slots` stands before the grid.
  static std::optional<Scratch> create(Kernel kernel, mlir::Type type, mlir::Value slots = {});

  void store(tile::Builder &b, mlir::Value value, mlir::Value slot = {}) const;
  mlir::Value load(tile::Builder &b, mlir::Value slot = {}) const;

private:
  Values indices(tile::Builder &b, mlir::Value slot) const;

  mlir::Value tensor, points;
  /// The grid's indices that no axis of the type stands for, each with its range.
  struct Index {
    mlir::Value index, lower, step, count;
  };
  llvm::SmallVector<Index, 2> outer;
  /// For each further dimension, the coordinates and where they begin.
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>, 2> axes;
};

bool isScratch(mlir::Value tensor);

/// Appends a parameter to a kernel or a program, under a name that it does not have yet.
mlir::Value addParameter(mlir::Operation *entry, const llvm::Twine &name, tile::Role role,
                         mlir::Type type);

/// What `value` is computed from its entry's parameters by, built again on what `copies` gives
/// them.
mlir::Value recompute(mlir::OpBuilder &builder, mlir::Value value, mlir::IRMapping &copies);

/// Makes a program of the same name and parameters, which calls the kernel. That is renamed.
tile::ProgramOp wrapInProgram(tile::KernelOp kernel);

/// Gives each call a temp for each scratch parameter. A kernel that nothing calls gets a program.
mlir::LogicalResult provideScratch(mlir::ModuleOp module);

} // namespace hkc::loops

#endif
