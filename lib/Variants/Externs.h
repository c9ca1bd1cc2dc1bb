// Users' own device functions.

#ifndef HKC_VARIANTS_EXTERNS_H
#define HKC_VARIANTS_EXTERNS_H

#include "hkc/Dialect/Tile/Tile.h"
#include "hkc/Toolchain/Compile.h"

namespace hkc::driver {

/// Whether C++ holds a value of the language's `type` as `actual`.
bool isStoredAs(mlir::Type type, const toolchain::CType &actual);

/// The definitions of the functions that `kernel` calls, for `target`.
mlir::FailureOr<std::string> externSource(tile::KernelOp kernel, llvm::StringRef target);

/// Gives the lines of `source` that hold those definitions their places in the user's file.
void locateExterns(mlir::ModuleOp module, llvm::StringRef target, llvm::StringRef source,
                   llvm::MutableArrayRef<mlir::Location> lines);

/// Checks each definition in `source`, as Clang parsed it, against its declaration.
mlir::LogicalResult checkExterns(mlir::ModuleOp module, llvm::StringRef target,
                                 llvm::StringRef source, const toolchain::Compilation &parsed);

} // namespace hkc::driver

#endif
