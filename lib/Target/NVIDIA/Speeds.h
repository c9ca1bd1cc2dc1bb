// The cost model's constants, as hkc-fit prints them.

#ifndef HKC_LIB_TARGET_NVIDIA_SPEEDS_H
#define HKC_LIB_TARGET_NVIDIA_SPEEDS_H

#include "hkc/Target/Speeds.h"

namespace hkc::nvidia {

/// Fitted to times measured on an H200.
constexpr Speeds kHopperSpeeds{.matrixFlops = 1.10e4,
                               .registerFlops = 3840,
                               .sharedBytes = 308,
                               .fetchBytes = 323,
                               .l2Bytes = 1.87e4,
                               .hbmBytes = 4020,
                               .rowBytes = 178,
                               .issue = 0.161,
                               .busyWaves = 5.89,
                               .pointInstructions = 63.1,
                               .stepInstructions = 13.5,
                               .accessInstructions = 18.3,
                               .latency = 307,
                               .prefetchLatency = 648,
                               .barrier = 30.2,
                               .shuffle = 11.9,
                               .drain = 20.6,
                               .exposed = 0.359,
                               .stalled = 0.2,
                               .dispatch = 17.6,
                               .launch = 1150,
                               .turn = 1060,
                               .atomic = 0.00466,
                               .atomicTurn = 0.961,
                               .l2Capacity = 3.44e7,
                               .blur = 1,
                               .sustained = 1,
                               .trust = 0.94};

} // namespace hkc::nvidia

#endif
