// `convert-tile-to-gpu-binary`.

#ifndef HKC_GPUBINARY_GPUBINARY_H
#define HKC_GPUBINARY_GPUBINARY_H

#include "mlir/Pass/Pass.h"

namespace hkc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "hkc/GpuBinary/GpuBinary.h.inc"

} // namespace hkc

#endif
