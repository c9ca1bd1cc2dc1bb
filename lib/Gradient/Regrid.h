// Moves variables between a kernel's grid and its body. The kernel's only effects are sums into
// memory, and stores of values that have all the axes concerned.

#ifndef HKC_LIB_GRADIENT_REGRID_H
#define HKC_LIB_GRADIENT_REGRID_H

#include "Linearity.h"

namespace hkc::gradient {

/// The open axes whose tiles the grid walks.
AxisList gridAxes(Kernel kernel);

/// Whether the grid could walk a whole axis, given that the launch must know its range.
bool hasKnownRange(Kernel kernel, mlir::StringAttr axis);

/// The grid walks a whole axis, as its last index.
void promote(Kernel kernel, mlir::StringAttr axis);
/// An axis of `gridAxes` becomes whole.
void demote(Kernel kernel, mlir::StringAttr axis);

/// Each scalar index of the grid that `sum`, the one effect, does not name becomes a loop.
void sumOverIndices(Kernel kernel, tile::AtomicOp sum);

/// Moves each dot to just behind what it needs, where it overlaps the most work. Of two that need
/// the same, one whose result has `axis` goes first, since atomics wait for it in every step.
void startDotsEarly(Kernel kernel, mlir::StringAttr axis);

/// Gives the grid's tiles the order that their axes have among `indices`.
void orderGrid(Kernel kernel, mlir::ValueRange indices);

} // namespace hkc::gradient

#endif
