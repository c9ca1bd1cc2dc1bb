// Compiles a bundle's PTX ahead of time, so that the driver need not when it loads it.

#ifndef HKC_VARIANTS_CUBINS_H
#define HKC_VARIANTS_CUBINS_H

#include "hkc/Variants/Variant.h"

namespace hkc::driver {

/// Gives the variant its cubin, and its audit the registers and spills, if ptxas can.
void assemble(llvm::StringRef target, CompiledVariant &compiled);

/// For the variants that have none. Does nothing without ptxas, and only warns if that refuses the
/// code, since the PTX stays.
void addCubins(bundle::Manifest &manifest);

/// For the keys of caches: it changes with the ptxas that `addCubins` would run for the target.
std::string identifyPtxas(std::string_view target);

} // namespace hkc::driver

#endif
