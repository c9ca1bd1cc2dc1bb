// Where a kernel takes a slow path that its author could avoid.

#ifndef HKC_ANALYSIS_FALLBACKS_H
#define HKC_ANALYSIS_FALLBACKS_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// Gives a remark, with its cause and its remedy, for each dot of a scheduled kernel that misses
/// the matrix units or expands a sparse operand, and for a grid that leaves most of the chip idle.
void reportFallbacks(Kernel kernel, bool isSplit);

} // namespace hkc

#endif
