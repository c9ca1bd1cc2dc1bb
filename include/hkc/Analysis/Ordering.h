// What follows from a kernel's releases, acquires and waits.

#ifndef HKC_ANALYSIS_ORDERING_H
#define HKC_ANALYSIS_ORDERING_H

#include "hkc/Analysis/Kernel.h"
#include "hkc/Dialect/Tile/Ranks.h"

namespace hkc {

/// The ops that access a tensor, on any rank.
llvm::SmallVector<mlir::Operation *> accessesOf(mlir::Value tensor);

/// Whether any op in `scope` is an explicit release.
bool releasesIn(mlir::Operation *scope);

/// Whether two reads of an element within `scope` could differ: it writes the tensor, or others
/// may, and it acquires what they wrote.
bool changesIn(mlir::Operation *scope, mlir::Value tensor);
/// The same, for the whole kernel.
bool mayChange(mlir::Value tensor);

/// Whether the kernel reads what other ranks wrote before the run, with no acquire of its own.
bool readsPeersAtOnce(Kernel kernel);
/// Whether a point can end with a write to a symmetric tensor that it has not released.
bool leavesWritesUnreleased(Kernel kernel);

/// What must be resident at once. Ask before the grid is mapped.
struct Presence {
  bool workgroups = false, points = false;
  int roles = 1;
};
Presence presenceOf(Kernel kernel);

} // namespace hkc

#endif
