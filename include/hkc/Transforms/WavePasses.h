// The passes within the wave level.

#ifndef HKC_TRANSFORMS_WAVEPASSES_H
#define HKC_TRANSFORMS_WAVEPASSES_H

#include "hkc/Dialect/Wave/Wave.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace hkc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "hkc/Transforms/WavePasses.h.inc"

} // namespace hkc

#endif
