// `hkc run`.

#ifndef HKC_RUN_RUN_H
#define HKC_RUN_RUN_H

#include "hkc/Driver/Problem.h"

namespace hkc::driver {

struct RunRequest {
  /// Its file may be a bundle.
  Request source;
  Assignments assignments;
  std::string device = "auto";
  bool check = false;
  /// In place of the derived `Tolerance::noise`.
  std::optional<double> tolerance;
  uint64_t seed = 0;
  std::optional<uint64_t> maxSteps;
  /// How many ranks this process drives, and the seconds that one may wait for another.
  int ranks = 1;
  std::optional<double> timeout;
};

llvm::Error run(const RunRequest &given);

/// Parts of `run`.
llvm::Error runRanks(const RunRequest &request);
llvm::Expected<CompiledBundle> readBundleToRun(const RunRequest &request);
/// Drops what kernels print meanwhile.
llvm::Error silently(llvm::function_ref<llvm::Error()> launch);
/// Adds a note on random inputs to the failure of a check.
llvm::Error failCheck(llvm::Error cause, const RunRequest &request, const bundle::Entry &entry);
inline constexpr llvm::StringLiteral checkedOnReference =
    "check passed: no race, nothing unwritten, and no dependence on a tile size\n";

} // namespace hkc::driver

#endif
