// `hkc jit`: compilation for a caller that holds its tensors itself, such as the Python module.

#ifndef HKC_DRIVER_JIT_H
#define HKC_DRIVER_JIT_H

#include "hkc/Host/Arguments.h"
#include "hkc/Session/Session.h"

namespace hkc::driver {

/// Prints, as JSON, what can be known of the file's entries before anything is compiled.
llvm::Error printSignatures(const Request &request);

/// Writes a bundle for these arguments. A tensor is `DIMS:STRIDES:ADDRESS`, as in `64,128:128,1:0`,
/// where only the address modulo 256 matters; one that is left out is row-major and aligned.
llvm::Error compileForViews(Request request, const Assignments &assignments, llvm::StringRef target,
                            const std::string &output, const std::string &snapshotPath);

} // namespace hkc::driver

#endif
