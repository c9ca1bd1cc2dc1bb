// The wave dialect.

#ifndef HKC_DIALECT_WAVE_WAVE_H
#define HKC_DIALECT_WAVE_WAVE_H

#include "hkc/Dialect/Tile/Tile.h"

#include "hkc/Dialect/Wave/WaveDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "hkc/Dialect/Wave/WaveTypes.h.inc"
#define GET_OP_CLASSES
#include "hkc/Dialect/Wave/WaveOps.h.inc"

namespace hkc::wave {

/// On a `tile.map`: nothing overflows.
constexpr llvm::StringLiteral kExact = "exact";
/// On an `scf.for`: the last step may take its variable past the largest value of its type.
constexpr llvm::StringLiteral kMayOverflow = "may_overflow";
/// On a kernel: the waves that each SIMD must be able to hold, and those that are no producer.
constexpr llvm::StringLiteral kOccupancy = "occupancy", kComputingWaves = "waves";
/// On a task: its point is the number of a workgroup, and all of those must be resident.
constexpr llvm::StringLiteral kSeated = "seated";

} // namespace hkc::wave

#endif
