// An estimate of the registers that a kernel at the block level needs.

#ifndef HKC_ANALYSIS_PRESSURE_H
#define HKC_ANALYSIS_PRESSURE_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

struct Pressure {
  /// 32-bit registers for each lane, at the busiest op. In a kernel with matrix work only its dots
  /// count, since what follows them can be computed and stored a piece at a time.
  int64_t registers = 0;
  /// The most elements of any one tile that a lane holds, and where that tile is.
  int64_t elements = 0;
  mlir::Operation *largest = nullptr;
  /// That tile is large, and larger than any dot's, so `registers` may have missed it.
  bool outgrowsDots = false;
};

/// The registers that a computing lane may use, and those that a producer's lane keeps.
struct RegisterShares {
  int64_t computing = 0, producing = 0;
  /// Whether the shares are those of two workgroups on one compute unit.
  bool isPaired = false;
};
RegisterShares registerShares(Kernel kernel);

/// One instruction's registers must fit the share that a wave starts with. This bounds the inner
/// axis of a dot in paired workgroups.
constexpr int64_t kWidestPaired = 192;

/// Whether two workgroups with so much shared memory each fit one compute unit.
bool fitsTwice(const Target &target, int64_t sharedBytes);

Pressure estimatePressure(Kernel kernel);

} // namespace hkc

#endif
