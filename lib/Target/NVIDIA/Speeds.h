// The cost model's constants, as hkc-fit prints them.

#ifndef HKC_LIB_TARGET_NVIDIA_SPEEDS_H
#define HKC_LIB_TARGET_NVIDIA_SPEEDS_H

#include "hkc/Target/Speeds.h"

namespace hkc::nvidia {

/// Fitted to times measured on an H200.
constexpr Speeds kHopperSpeeds{.matrixFlops = 1.07e4,
                               .registerFlops = 4140,
                               .sharedBytes = 258,
                               .fetchBytes = 396,
                               .l2Bytes = 1.19e4,
                               .hbmBytes = 4810,
                               .rowBytes = 105,
                               .issue = 0.133,
                               .busyWaves = 4.73,
                               .pointInstructions = 42.3,
                               .stepInstructions = 16.9,
                               .accessInstructions = 26.7,
                               .latency = 366,
                               .prefetchLatency = 602,
                               .barrier = 45.2,
                               .shuffle = 14.5,
                               .drain = 27.9,
                               .exposed = 0.652,
                               .dispatch = 14.3,
                               .launch = 1150,
                               .turn = 300,
                               .atomic = 0.005,
                               .atomicTurn = 1.82,
                               .l2Capacity = 3.44e7};

} // namespace hkc::nvidia

#endif
