// The compiler's rewrites of a program, as source.

#ifndef HKC_DRIVER_REWRITTEN_H
#define HKC_DRIVER_REWRITTEN_H

#include "hkc/Session/Session.h"

namespace hkc::driver {

/// The entry with its loops derived. Which fixed axes get loops depends on the target.
llvm::Expected<std::string> printRewritten(Session &session, const Request &request,
                                           llvm::StringRef target);

/// Its backward program, for the gradients of these tensors, or with none named, of all.
llvm::Expected<std::string> printGradient(Session &session, const Request &request,
                                          llvm::StringRef target,
                                          llvm::ArrayRef<std::string> wanted);

} // namespace hkc::driver

#endif
