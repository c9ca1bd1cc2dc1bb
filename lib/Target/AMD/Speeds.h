// The cost model's constants, as hkc-fit prints them. They are fitted to the simulator's estimates.

#ifndef HKC_LIB_TARGET_AMD_SPEEDS_H
#define HKC_LIB_TARGET_AMD_SPEEDS_H

#include "hkc/Target/Speeds.h"

namespace hkc::amd {

constexpr Speeds kMi300xSpeeds{.matrixFlops = 2500,
                               .registerFlops = 2900,
                               .sharedBytes = 197,
                               .fetchBytes = 84.1,
                               .l2Bytes = 3.02e4,
                               .hbmBytes = 3130,
                               .rowBytes = 182,
                               .issue = 0.949,
                               .busyWaves = 9.13,
                               .pointInstructions = 31.2,
                               .stepInstructions = 13.4,
                               .accessInstructions = 2.26,
                               .latency = 211,
                               .prefetchLatency = 343,
                               .barrier = 48.1,
                               .shuffle = 21.9,
                               .drain = 59.3,
                               .exposed = 0.304,
                               .stalled = 0.242,
                               .dispatch = 51.2,
                               .launch = 3860,
                               .turn = 300,
                               .atomic = 0.0105,
                               .atomicTurn = 5.12,
                               .l2Capacity = 8.46e7};

constexpr Speeds kMi355xSpeeds{.matrixFlops = 6000,
                               .registerFlops = 8780,
                               .sharedBytes = 376,
                               .fetchBytes = 71.7,
                               .l2Bytes = 2.56e4,
                               .hbmBytes = 4680,
                               .rowBytes = 128,
                               .issue = 0.339,
                               .busyWaves = 4,
                               .pointInstructions = 160,
                               .stepInstructions = 10.9,
                               .accessInstructions = 8.79,
                               .latency = 401,
                               .prefetchLatency = 230,
                               .barrier = 46.1,
                               .shuffle = 12.7,
                               .drain = 34.6,
                               .exposed = 0.607,
                               .stalled = 0.163,
                               .dispatch = 53.4,
                               .launch = 4110,
                               .turn = 300,
                               .atomic = 0.019,
                               .atomicTurn = 2.72,
                               .l2Capacity = 1.51e8};

} // namespace hkc::amd

#endif
