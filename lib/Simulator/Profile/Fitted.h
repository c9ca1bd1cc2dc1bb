// Every constant of the performance model that is not in a manual, with its source.
// docs/profiling.md gives the method of the fit, and the error that remains.

#ifndef HKC_SIMULATOR_PROFILE_FITTED_H
#define HKC_SIMULATOR_PROFILE_FITTED_H

#include "Chip.h"

namespace hkc::sim::fitted {

// Fitted together to the times that AMD measured for AITER's GEMMs on an MI355X. The times fix the
// ratio of the lines in flight to the latencies more firmly than any one of them.

/// From a kernel's dispatch to its first instruction, and from its last to its end.
constexpr double launchSeconds = 3.3e-6;
/// How many lines one unit's L1 can await.
constexpr double linesInFlight = 182;
/// What a miss in L2 adds to a load's latency, and what a miss in the LLC adds to that. Each of the
/// two levels adds `queueSeconds` more when it is always busy.
constexpr double llcSeconds = 105e-9, hbmSeconds = 85e-9, queueSeconds = 130e-9;
/// The share of HBM's peak that a stream reaches.
constexpr double hbmEfficiency = 0.78;
/// The energy of traffic, taken to be the same on every chip. What reaches HBM counts in both.
constexpr double llcJoulesPerByte = 92.1e-12, hbmJoulesPerByte = 79.5e-12;

/// The clock that the power limit allows when the matrix units never rest and all else is idle.
/// MI325X's is fitted to HipKittens' bf16 GEMMs from 4096^3 up, less the host's time. MI300X's is
/// that, scaled by the cube root of their power limits. The MI200 series' is assumed to be the
/// same, and RDNA's to be 0.85 of the peak.
inline double getSustainedHertz(const Chip &chip) {
  if (isRdna(chip.architecture))
    return 0.85e6 * chip.peakMegahertz;
  std::string_view name = chip.name;
  return name == "mi355x" ? 1.74e9 : name == "mi325x" ? 1.45e9 : 1.32e9;
}

// GEMMs say nothing of the next constants, which come from HipKittens' figures.

/// The power of busy vector units over that of busy matrix units. A round number, from attention.
constexpr double vectorPower = 1;
/// HBM's time to turn from reads to writes and back, over that of moving the lesser of the two.
/// From LayerNorm.
constexpr double turnaround = 1.2;

/// These three decide which workgroups stay close enough to share lines: the part of L2 that is
/// effective, how much the speeds of unhindered workgroups differ, and the extra time that one
/// takes if all its reads miss. Fitted together to the L2 hit rates in the grid-order table.
constexpr double l2Share = 0.5, speedSpread = 0.11, missSlowdown = 1;

/// What a link between two GPUs carries each way: three quarters of its rated 64 GB/s, from AMD's
/// article on RCCL and xGMI on the MI300X. The other chips are assumed to be the same.
constexpr double linkBytesPerSecond = 48e9;

/// Assumed.
constexpr double linkSeconds = 1e-6; ///< One way.
/// From one atomic update of an address to the next.
constexpr double atomicSeconds = 2e-9;
/// Between L1 and the registers, so that 16 bytes for each lane take 16 cycles.
constexpr double laneBytesPerCycle = 64;
/// From a stage's last store to the next one's first poll: L2's write-back, and the event's way.
constexpr double eventSeconds = 1e-6;
constexpr double l1Cycles = 120, l2Cycles = 300, ldsCycles = 64, scalarLoadCycles = 200;
constexpr double barrierCycles = 16, branchCycles = 16, dispatchCycles = 200;

} // namespace hkc::sim::fitted

#endif
