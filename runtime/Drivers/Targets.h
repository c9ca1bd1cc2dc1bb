// The targets whose code the runtime can launch.

#ifndef HKC_RUNTIME_DRIVERS_TARGETS_H
#define HKC_RUNTIME_DRIVERS_TARGETS_H

#include "hkc/runtime.h"

#include <array>

namespace hkc::runtime {

/// In the order that messages list them. A test compares this with the compiler's table.
inline constexpr std::array knownTargets{
    HkcTarget{.name = "gfx90a", .driver = "hip", .isSimulated = 1, .sharedBytes = 64 << 10},
    HkcTarget{.name = "gfx942", .driver = "hip", .isSimulated = 1, .sharedBytes = 64 << 10},
    HkcTarget{.name = "gfx950",
              .driver = "hip",
              .isSimulated = 1,
              .isDefault = 1,
              .sharedBytes = 160 << 10},
    HkcTarget{.name = "gfx1100", .driver = "hip", .isSimulated = 1, .sharedBytes = 64 << 10},
    HkcTarget{.name = "gfx1151", .driver = "hip", .isSimulated = 1, .sharedBytes = 64 << 10},
    HkcTarget{.name = "gfx1201", .driver = "hip", .isSimulated = 1, .sharedBytes = 64 << 10},
    HkcTarget{.name = "sm_80", .driver = "cuda", .sharedBytes = 163 << 10},
    HkcTarget{.name = "sm_86", .driver = "cuda", .sharedBytes = 99 << 10},
    HkcTarget{.name = "sm_89", .driver = "cuda", .sharedBytes = 99 << 10},
    HkcTarget{.name = "sm_90a", .driver = "cuda", .sharedBytes = 227 << 10},
    HkcTarget{.name = "sm_120a", .driver = "cuda", .sharedBytes = 99 << 10}};

} // namespace hkc::runtime

#endif
