// Compiles a program as one persistent kernel.

#ifndef HKC_VARIANTS_PERSISTENT_H
#define HKC_VARIANTS_PERSISTENT_H

#include "hkc/Variants/Variant.h"

namespace hkc::driver {

/// Whether the instance is a program with `launch = persistent`. Refuses any other `launch` that
/// means nothing.
llvm::Expected<bool> isPersistent(const Instance &instance);

/// Compiles one kernel whose tasks are `choices`, of which there is at least one. The result has an
/// element for each, with no code, and last the program's own.
llvm::Expected<std::vector<CompiledVariant>>
compilePersistent(const Instance &instance, llvm::ArrayRef<VariantChoice> choices);

// Variant.cpp has these, and compiles a kernel with them too.

/// The share of the hottest code that only moves spilled registers. Above `heavySpills`, smaller
/// defaults are tried.
double spillShare(const toolchain::Audit &audit);
constexpr double heavySpills = 0.01;
constexpr int mostRetries = 3;

Facts factsByName(const bundle::Entry &entry, const bundle::Facts &facts);

/// All of a variant but its arguments and its code.
llvm::Expected<bundle::Variant> describeVariant(const Instance &instance,
                                                const VariantChoice &choice,
                                                const LoweredKernel &lowered);

} // namespace hkc::driver

#endif
