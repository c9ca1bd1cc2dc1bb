// The way back from the tile dialect to source.

#ifndef HKC_FRONTEND_PRINT_H
#define HKC_FRONTEND_PRINT_H

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace hkc {

/// `.tile` source with the same meaning as the module's entries. What concerns several ranks has no
/// such form, and is refused at its place.
mlir::FailureOr<std::string> printSource(mlir::ModuleOp module);

/// The first op that concerns ranks, roles or flags, or null.
mlir::Operation *findOtherRanks(mlir::ModuleOp module);

/// The sizes of a kernel or program that its shapes do not determine. They are printed as scalars.
llvm::DenseSet<mlir::Value> undeterminedSizes(mlir::Operation *entry, bool countsOutputs = true);

} // namespace hkc

#endif
