// Derives the backward program of a kernel or a program, in the tile dialect.
//
// The formula is differentiated before any loop is derived. Inputs and the results of long
// reductions are saved, and the rest is computed again.

#ifndef HKC_GRADIENT_GRADIENT_H
#define HKC_GRADIENT_GRADIENT_H

#include "mlir/IR/BuiltinOps.h"

namespace hkc {

/// A module with the program `NAME_backward`, and with `NAME_forward` if anything must be saved.
///
/// The forward program has the entry's parameters, and an `out` tensor for each thing that it
/// saves. The backward one takes, under their names, the scalars and those of these tensors that it
/// needs. It then takes the gradient of each float tensor that the entry writes, and gives that of
/// each of `wanted`, both in the entry's order. With none named, every float tensor that is read is
/// wanted.
mlir::FailureOr<mlir::OwningOpRef<mlir::ModuleOp>>
deriveGradient(mlir::ModuleOp module, llvm::ArrayRef<std::string> wanted);

} // namespace hkc

#endif
