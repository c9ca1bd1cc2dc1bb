// The forms that a kernel passes through. Each pass states the one that it takes, and checks it on
// the IR itself, so a pass runs on any IR that has that form, wherever it came from.

#ifndef HKC_ANALYSIS_FORMS_H
#define HKC_ANALYSIS_FORMS_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// Each form keeps what those before it promise, except for the ops that it has replaced.
enum class Form : uint8_t {
  Tile,         ///< The tile dialect's primitive ops, and a target.
  Scheduled,    ///< A schedule that leaves nothing open.
  Bound,        ///< Every axis has a size and an extent.
  Mapped,       ///< Workgroups in place of the grid.
  Block,        ///< Block ops in place of accesses, reductions and dots. Nothing has a layout.
  Placed,       ///< Each dot's operands are where its atom takes them.
  LaidOut,      ///< Each tile in registers has a layout that agrees with its users'.
  Local,        ///< No conversion moves a value between threads.
  Expanded,     ///< No loop has a plan.
  Allocated,    ///< Each buffer has a place in the target's shared memory.
  Synchronised, ///< Roles are split, and asynchronous dots are waited for.
};

/// Reports where `kernel` departs from `form`, which `pass` takes.
mlir::LogicalResult verifyForm(Kernel kernel, Form form, llvm::StringRef pass);

/// Whether `kernel` has a schedule that leaves nothing open.
bool isScheduled(Kernel kernel);

} // namespace hkc

#endif
