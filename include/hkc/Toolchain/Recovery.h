// Keeps the process alive when LLVM, or code that is built on it, would end it.

#ifndef HKC_TOOLCHAIN_RECOVERY_H
#define HKC_TOOLCHAIN_RECOVERY_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>
#include <string>

namespace hkc::toolchain {

/// Nothing if `action` returns. Otherwise the text of its fatal error, which is empty after a
/// crash; what it had allocated is lost. Calls may nest, and threads may make them at once. The
/// process has its own handlers of faults back when the last one ends.
std::optional<std::string> recoverFrom(llvm::function_ref<void()> action);

} // namespace hkc::toolchain

#endif
