// The cost model's constants, as hkc-fit prints them. They are fitted to the simulator's estimates.

#ifndef HKC_LIB_TARGET_AMD_SPEEDS_H
#define HKC_LIB_TARGET_AMD_SPEEDS_H

#include "hkc/Target/Speeds.h"

namespace hkc::amd {

constexpr Speeds kMi300xSpeeds{.matrixFlops = 2500,
                               .registerFlops = 3660,
                               .sharedBytes = 163,
                               .fetchBytes = 87.1,
                               .l2Bytes = 3.30e4,
                               .hbmBytes = 3130,
                               .rowBytes = 129,
                               .issue = 0.933,
                               .busyWaves = 10.3,
                               .pointInstructions = 34.8,
                               .stepInstructions = 25.9,
                               .accessInstructions = 2.39,
                               .latency = 232,
                               .prefetchLatency = 287,
                               .barrier = 46.4,
                               .shuffle = 21.4,
                               .drain = 47.2,
                               .exposed = 0.25,
                               .stalled = 0.198,
                               .dispatch = 52.7,
                               .launch = 3580,
                               .turn = 300,
                               .atomic = 0.00969,
                               .atomicTurn = 4.31,
                               .l2Capacity = 5.55e7,
                               .blur = 0.979,
                               .sustained = 0.752,
                               .trust = 0.98};

constexpr Speeds kMi355xSpeeds{.matrixFlops = 6000,
                               .registerFlops = 1.54e4,
                               .sharedBytes = 554,
                               .fetchBytes = 72.6,
                               .l2Bytes = 3.14e4,
                               .hbmBytes = 5520,
                               .rowBytes = 128,
                               .issue = 0.338,
                               .busyWaves = 3.8,
                               .pointInstructions = 191,
                               .stepInstructions = 8.82,
                               .accessInstructions = 14,
                               .latency = 399,
                               .prefetchLatency = 282,
                               .barrier = 42.5,
                               .shuffle = 11.9,
                               .drain = 20.6,
                               .exposed = 0.747,
                               .stalled = 0.174,
                               .dispatch = 55.6,
                               .launch = 4290,
                               .turn = 300,
                               .atomic = 0.019,
                               .atomicTurn = 2.55,
                               .l2Capacity = 1.51e8,
                               .blur = 1.24,
                               .sustained = 0.758,
                               .trust = 0.98};

} // namespace hkc::amd

#endif
