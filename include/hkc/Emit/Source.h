// Prints a kernel of the wave dialect as HIP or CUDA.

#ifndef HKC_EMIT_SOURCE_H
#define HKC_EMIT_SOURCE_H

#include "hkc/Dialect/Wave/Wave.h"

namespace hkc {

struct Source {
  std::string text, symbol;
  /// Where each line of `text` came from.
  std::vector<mlir::Location> lines;
  /// What Clang needs for it after the target's flags, each behind a space.
  std::string flags;
};

/// `preamble` is pasted before the kernel's namespace, and `notes` end its opening comment.
/// It is an error if the kernel holds an op that its target lacks.
mlir::FailureOr<Source> emitSource(wave::KernelOp kernel, llvm::StringRef preamble,
                                   llvm::ArrayRef<std::string> notes);

/// A task's device functions.
struct TaskFunctions {
  /// Only `run` waits for earlier tasks. The others may be null, and take arguments that it has:
  /// `start` all of them.
  wave::KernelOp run, start, prefetches, producer;
  /// Its page, if any task has a producer.
  int pageBytes = 0;
  /// Its points differ in length, so workers claim them as they become free.
  bool isUneven = false;
  /// The plan may ask idle workers to prefetch for it.
  bool hasStreams = false;
};

/// A persistent kernel. `frame` gives the name, the threads and the shared memory, and has an empty
/// body. Behind its computing waves come a prefetcher and a producer, if any task has work for
/// them.
mlir::FailureOr<Source> emitPersistent(wave::KernelOp frame, llvm::ArrayRef<TaskFunctions> tasks,
                                       bool byChiplets, llvm::StringRef preamble,
                                       llvm::ArrayRef<std::string> notes);

} // namespace hkc

#endif
