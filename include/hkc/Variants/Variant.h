// Compiles one kernel under one set of assumptions, from the tile dialect to loadable code.

#ifndef HKC_VARIANTS_VARIANT_H
#define HKC_VARIANTS_VARIANT_H

#include "hkc/Pipeline/Lowering.h"
#include "hkc/Session/Session.h"
#include "hkc/Toolchain/Audit.h"

namespace hkc::driver {

/// Which variant of an instance.
struct VariantChoice {
  /// Indices into `Instance::kernels`, and that kernel's `cases`.
  size_t kernel = 0, scheduleCase = 0;
  bundle::Facts facts;
};

struct CompiledVariant {
  VariantChoice choice;
  LoweredKernel lowered;
  /// AMDGCN assembly or PTX.
  std::string assembly;
  toolchain::Audit audit;
  bundle::Variant variant;
  /// What `lowered` came from.
  LoweringOptions options;
};

/// The facts of the variants in a bundle: the fastest, one for aligned tensors of any size, one for
/// each of up to `oddRows` sizes that may leave rows unaligned, and one that assumes nothing.
std::vector<bundle::Facts> bundleFacts(const Instance &instance, size_t kernel, size_t oddRows = 2);

/// Where the default schedule turns out to spill heavily, takes a smaller one.
llvm::Expected<CompiledVariant> compileVariant(const Instance &instance,
                                               const VariantChoice &choice);

/// Reports spilled registers at the kernel, as a warning or as an error.
llvm::Error reportSpills(const Instance &instance, const CompiledVariant &compiled, bool asError);

/// Compiles emitted source to assembly, and reports Clang's messages at the user's lines. `flags`
/// are those of the kernels in it.
llvm::Expected<toolchain::Compilation> compileSource(const Instance &instance,
                                                     llvm::StringRef source, llvm::StringRef flags,
                                                     llvm::ArrayRef<mlir::Location> lines);

/// What a driver loads: a code object, or the PTX itself.
llvm::Expected<std::string> loadableCode(llvm::StringRef target, llvm::StringRef assembly);

/// Remarks on the slow paths that a variant takes.
void reportFallbacks(const Instance &instance, const CompiledVariant &compiled);

} // namespace hkc::driver

#endif
