// What a kernel's schedule says of one loop.

#ifndef HKC_ANALYSIS_LOOPS_H
#define HKC_ANALYSIS_LOOPS_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

struct LoopSchedule {
  /// `op` is any op in a kernel at the block level. Of most, the schedule says nothing.
  explicit LoopSchedule(mlir::Operation *op);

  /// The name that a directive calls it by, if it has one.
  llvm::StringRef name;
  /// Open if the schedule says nothing.
  Overlap overlap = Overlap::Open;
  int64_t stages = 1;
  /// Whether these were asked of this loop, and so may not give way.
  bool bindsOverlap = false, bindsStages = false;
  /// Whether it is an `scf.for` that holds a dot itself.
  bool hasDots = false;
  /// With TMA, ping-pong is a producer that feeds two warpgroups, which take turns.
  bool takesTurns = false;
};

} // namespace hkc

#endif
