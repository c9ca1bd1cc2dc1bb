// The base of a pass on one `tile.kernel`.

#ifndef HKC_TRANSFORMS_KERNELPASS_H
#define HKC_TRANSFORMS_KERNELPASS_H

#include "hkc/Analysis/Forms.h"
#include "hkc/Transforms/Passes.h"

namespace hkc {

/// Runs `runOn` once the kernel is known to have the form `input`.
template <class Base, Form input>
struct KernelPass : Base {
  using Base::Base;

  virtual mlir::LogicalResult runOn(Kernel kernel) = 0;

  void runOnOperation() final {
    Kernel kernel = this->getOperation();
    if (failed(verifyForm(kernel, input, this->getArgument())) || failed(runOn(kernel)))
      this->signalPassFailure();
  }
};

} // namespace hkc

#endif
