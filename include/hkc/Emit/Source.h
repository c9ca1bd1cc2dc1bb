// Prints a kernel of the wave dialect as HIP or CUDA.

#ifndef HKC_EMIT_SOURCE_H
#define HKC_EMIT_SOURCE_H

#include "hkc/Dialect/Wave/Wave.h"

namespace hkc {

struct Source {
  std::string text, symbol;
  /// Where each line of `text` came from.
  std::vector<mlir::Location> lines;
};

/// `preamble` is pasted before the kernel's namespace, and `notes` become its opening comment.
/// It is an error if the kernel holds an op that its target lacks.
mlir::FailureOr<Source> emitSource(wave::KernelOp kernel, llvm::StringRef preamble,
                                   llvm::ArrayRef<std::string> notes);

/// A persistent kernel, in which each of `tasks` is a device function. `frame` gives the name, the
/// threads and the shared memory, and has an empty body.
mlir::FailureOr<Source> emitPersistent(wave::KernelOp frame, llvm::ArrayRef<wave::KernelOp> tasks,
                                       bool byChiplets, llvm::StringRef preamble,
                                       llvm::ArrayRef<std::string> notes);

} // namespace hkc

#endif
