// Derives loops over whole axes: a rewrite from the tile dialect to the tile dialect.
//
// A value with a whole axis is never held. Each op that consumes such values, a reduction or a
// store, gets a loop over tiles of the axis, in which what it needs is computed again. Reductions
// share a loop where they are independent, or where a repair corrects one for the other's progress.

#ifndef HKC_LOOPS_DERIVE_H
#define HKC_LOOPS_DERIVE_H

#include "hkc/Loops/Axes.h"

namespace hkc::loops {

/// Leaves no whole axis. What cannot be computed again goes to scratch parameters, for which
/// `provideScratch` must then be called.
mlir::LogicalResult deriveLoops(Kernel kernel);

/// Replaces a re-index by its input's formula at the new coordinates, if it has one.
mlir::LogicalResult substitute(Kernel kernel, tile::ReindexOp op);

/// Makes an axis of a fixed size whole, which keeps its meaning.
void makeWhole(Kernel kernel, mlir::StringAttr axis);

/// The fixed axes that are better walked than held, or that a directive tiles.
AxisList axesToWalk(Kernel kernel, const Target &target);

/// The fixed axis to walk first if the kernel does not fit the chip; null where it surely fits.
mlir::StringAttr largestFixedAxis(Kernel kernel, const Target &target);

/// Forms of a kernel that hold its whole axes on chip, for lengths that turn out short.
struct ShortForms {
  /// The one length of all those axes, in the derived kernel. Null if there are no forms.
  mlir::Value length;
  /// It serves lengths up to `size`, or just that one, and has the derived kernel's parameters.
  struct Form {
    int64_t size;
    bool isExact;
    tile::KernelOp op;
  };
  /// The first that serves a length is the best.
  llvm::SmallVector<Form> forms;
};

/// `derived` was made from `formula`. The forms are added to its module.
ShortForms addShortForms(Kernel formula, Kernel derived, const Target &target, bool withExact);

} // namespace hkc::loops

#endif
