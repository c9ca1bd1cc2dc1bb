// The cases that the compiler adds to a kernel's schedule: for other sizes, and for split loops.

#ifndef HKC_LIB_SESSION_CASES_H
#define HKC_LIB_SESSION_CASES_H

#include "hkc/Session/Session.h"

namespace hkc::driver {

/// How the kernel is launched.
struct Surroundings {
  /// The persistent program of which it is a task, if any.
  tile::ProgramOp persistent;
  /// Whether one launch of it may become two.
  bool maySplit = true;
};

/// Of every kernel that `entry` launches.
Surroundings surroundingsOf(mlir::Operation *entry, llvm::StringRef target);

/// Adds a program and its kernels to the instance, and gives the program's index.
using AddProgram = llvm::function_ref<llvm::Expected<uint32_t>(tile::ProgramOp)>;

/// `cases` are the source's, and the last of them always holds. This puts others before them, and
/// may give `entry` a chooser.
llvm::Error addCases(tile::KernelOp kernel, const Instance &instance, Surroundings surroundings,
                     AddProgram addProgram, bundle::Entry &entry, std::vector<ScheduleCase> &cases);

} // namespace hkc::driver

#endif
