// Kernels that fill and copy whole tensors.

#ifndef HKC_LIB_GRADIENT_COPIES_H
#define HKC_LIB_GRADIENT_COPIES_H

#include "Linearity.h"

namespace hkc::gradient {

class Copies {
public:
  explicit Copies(mlir::ModuleOp module) : module(module) {}

  /// Calls a kernel that converts `from` to `to`, or without it fills `to` with zeros.
  void call(tile::Builder &b, mlir::Value from, mlir::Value to, mlir::ValueRange shape);

private:
  mlir::ModuleOp module;
  llvm::DenseMap<std::pair<mlir::Type, mlir::Type>, tile::KernelOp> kernels;
};

} // namespace hkc::gradient

#endif
