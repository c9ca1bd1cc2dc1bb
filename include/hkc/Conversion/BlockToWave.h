// The pass from the block level to the wave level.

#ifndef HKC_CONVERSION_BLOCKTOWAVE_H
#define HKC_CONVERSION_BLOCKTOWAVE_H

#include "mlir/Pass/Pass.h"

namespace hkc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "hkc/Conversion/BlockToWave.h.inc"

} // namespace hkc

#endif
