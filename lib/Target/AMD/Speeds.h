// The cost model's constants, as hkc-fit prints them. They are fitted to the simulator's estimates.

#ifndef HKC_LIB_TARGET_AMD_SPEEDS_H
#define HKC_LIB_TARGET_AMD_SPEEDS_H

#include "hkc/Target/Speeds.h"

namespace hkc::amd {

constexpr Speeds kMi300xSpeeds{.matrixFlops = 2500,
                               .registerFlops = 2720,
                               .sharedBytes = 266,
                               .fetchBytes = 81.2,
                               .l2Bytes = 2.11e4,
                               .hbmBytes = 2840,
                               .rowBytes = 129,
                               .issue = 0.824,
                               .busyWaves = 7.45,
                               .pointInstructions = 24.9,
                               .stepInstructions = 14.2,
                               .accessInstructions = 2.64,
                               .latency = 183,
                               .prefetchLatency = 435,
                               .barrier = 48.1,
                               .shuffle = 22.7,
                               .drain = 93,
                               .exposed = 0.241,
                               .stalled = 0.3,
                               .dispatch = 45,
                               .launch = 3750,
                               .turn = 300,
                               .atomic = 0.0162,
                               .atomicTurn = 6.43,
                               .l2Capacity = 1.14e8};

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
