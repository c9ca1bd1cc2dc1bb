// The sizes for which a kernel with no schedule gets variants of their own.

#ifndef HKC_LIB_DRIVER_SIZECASES_H
#define HKC_LIB_DRIVER_SIZECASES_H

#include "hkc/Session/Session.h"

namespace hkc::driver {

/// For a product whose sides are known only at run time: few rows, and a grid too small to occupy
/// the chip. Nothing for other kernels, or where the schedule sets what depends on the tiles.
std::vector<ScheduleCase> sizeCases(tile::KernelOp kernel, llvm::StringRef target);

} // namespace hkc::driver

#endif
