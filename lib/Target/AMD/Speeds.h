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
                               .dispatch = 45,
                               .launch = 3750,
                               .turn = 300,
                               .atomic = 0.0162,
                               .atomicTurn = 6.43,
                               .l2Capacity = 1.14e8};

constexpr Speeds kMi355xSpeeds{.matrixFlops = 6000,
                               .registerFlops = 1.16e4,
                               .sharedBytes = 316,
                               .fetchBytes = 142,
                               .l2Bytes = 1.79e4,
                               .hbmBytes = 4550,
                               .rowBytes = 159,
                               .issue = 0.409,
                               .busyWaves = 8.42,
                               .pointInstructions = 69.4,
                               .stepInstructions = 12.8,
                               .accessInstructions = 7.26,
                               .latency = 249,
                               .prefetchLatency = 333,
                               .barrier = 48.2,
                               .shuffle = 13.4,
                               .drain = 111,
                               .exposed = 0.327,
                               .dispatch = 39.3,
                               .launch = 3750,
                               .turn = 300,
                               .atomic = 0.019,
                               .atomicTurn = 3.1,
                               .l2Capacity = 1.91e8};

} // namespace hkc::amd

#endif
