// The hkc dialect.

#ifndef HKC_DIALECT_HKC_HKC_H
#define HKC_DIALECT_HKC_HKC_H

#include "hkc/Dialect/Tile/Tile.h"

#include "hkc/Dialect/Hkc/HkcDialect.h.inc"
#include "hkc/Dialect/Hkc/HkcEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "hkc/Dialect/Hkc/HkcAttrs.h.inc"

namespace hkc {

/// The names under which a kernel holds them.
constexpr llvm::StringLiteral kTarget = "hkc.target", kFacts = "hkc.facts",
                              kSchedule = "hkc.schedule", kLaunch = "hkc.launch",
                              kChoices = "hkc.choices", kPreferred = "hkc.preferred",
                              kTask = "hkc.task", kReasons = "hkc.reasons", kPieces = "hkc.pieces";

/// The limits of a schedule's numbers.
constexpr int64_t kLargestTile = 1 << 16, kMostStages = 8, kMostOccupancy = 8, kMostParts = 1 << 12,
                  kLargestRun = 1 << 20;
/// The one count of waves that is no power of two: three groups of four.
constexpr int64_t kThreeGroups = 12;

} // namespace hkc

#endif
