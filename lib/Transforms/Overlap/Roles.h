// Splits a kernel into a producer and its consumers.

#ifndef HKC_LIB_TRANSFORMS_OVERLAP_ROLES_H
#define HKC_LIB_TRANSFORMS_OVERLAP_ROLES_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// Where the roles wait for one another. A ring lets a producer keep its loops as they are written,
/// so it is split off before they are expanded. Barriers are shared, and so must be in place first.
enum class Meeting : uint8_t { Rings, Barriers };

/// Moves the producer's ops that meet the others in this way, if there are any.
mlir::LogicalResult splitRoles(Kernel kernel, Meeting meeting);

} // namespace hkc

#endif
