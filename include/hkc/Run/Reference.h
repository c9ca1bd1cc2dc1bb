// The interpreter as a device, and as the judge of other devices.

#ifndef HKC_RUN_REFERENCE_H
#define HKC_RUN_REFERENCE_H

#include "hkc/Driver/Problem.h"
#include "hkc/Interpreter/Interpreter.h"

namespace hkc::driver {

struct ReferenceOptions {
  /// The code whose tile sizes to use. Without it, the schedule's or the interpreter's own.
  const bundle::Target *compiled = nullptr;
  /// The interpreter's limit on ops, where it is not the default. 0 sets none.
  std::optional<uint64_t> maxSteps;
  /// Whether to drop what the kernel prints.
  bool quiet = false;
  /// Whether to fail on a race, on an `out` tensor that is not written in full, and on a result
  /// that depends on a tile size which neither the source nor its schedule gives.
  bool checks = false;
  /// If given, it receives those of the tile sizes of `compiled` that the result depends on.
  SizesOfAxes *decisiveSizes = nullptr;
};

/// Takes the arguments of each rank.
llvm::Error runReference(const Instance &instance, llvm::ArrayRef<const Arguments *> ranks,
                         const ReferenceOptions &options);

/// How far two right runs may be apart, given the types that the program computes in.
Tolerance toleranceOf(const Instance &instance);

} // namespace hkc::driver

#endif
