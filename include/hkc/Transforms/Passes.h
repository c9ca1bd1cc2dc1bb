// The passes within a level. hkc/Pipeline/Pipeline.h puts them in order.

#ifndef HKC_TRANSFORMS_PASSES_H
#define HKC_TRANSFORMS_PASSES_H

#include "hkc/Dialect/Block/Block.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"

namespace hkc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "hkc/Transforms/Passes.h.inc"

} // namespace hkc

#endif
