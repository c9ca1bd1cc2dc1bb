// NVIDIA's ptxas, which hkc uses where it is at hand and never needs.

#ifndef HKC_TOOLCHAIN_PTXAS_H
#define HKC_TOOLCHAIN_PTXAS_H

#include "llvm/Support/Error.h"

#include <optional>
#include <string>

namespace hkc::toolchain {

/// The program that HKC_PTXAS names, or else the one on PATH. An empty HKC_PTXAS names none.
std::optional<std::string> findPtxas();

struct Cubin {
  std::string bytes;
  /// What `ptxas -v` printed.
  std::string log;
};

llvm::Expected<Cubin> runPtxas(llvm::StringRef ptxas, llvm::StringRef target, llvm::StringRef ptx);

} // namespace hkc::toolchain

#endif
