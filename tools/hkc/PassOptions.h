// The options that show the compiler's passes at work, named as in mlir-opt.

#ifndef HKC_TOOLS_PASSOPTIONS_H
#define HKC_TOOLS_PASSOPTIONS_H

#include "Subcommand.h"

namespace hkc::tool {

/// MLIR's own would be reset by the first link, and would time each variant in a report of its own.
struct PassOptions {
  explicit PassOptions(Subcommand &command);

  /// The times are reported when the last copy of these is gone.
  PipelineHooks hooks() const;

  llvm::cl::opt<bool> beforeAll, afterAll, timing;
  llvm::cl::list<std::string> before, after;
};

} // namespace hkc::tool

#endif
