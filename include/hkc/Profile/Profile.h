// Estimates the speed of compiled code with the simulator's model of a chip.

#ifndef HKC_PROFILE_PROFILE_H
#define HKC_PROFILE_PROFILE_H

#include "hkc/Driver/Problem.h"

namespace hkc::driver {

/// A chip that the simulator has no model of is a usage error.
llvm::Expected<llvm::StringRef> targetOfChip(llvm::StringRef chip);
/// Empty if the simulator has no model of any of its chips.
llvm::StringRef defaultChip(llvm::StringRef target);

/// The time of the bundle's entry, summed over a program's launches. The arguments are not changed,
/// and tensors need no memory.
llvm::Expected<double> estimateSeconds(llvm::StringRef bundleBytes, const Arguments &arguments,
                                       llvm::StringRef chip);

struct ProfileRequest {
  Request source;
  Assignments assignments;
  std::string chip;
  bool json = false;
  /// Run every workgroup and all its arithmetic, with the simulator's checks.
  bool exact = false;
  std::string tracePath;
  int ranks = 1;
};

/// Prints the profile on standard output.
llvm::Error profile(const ProfileRequest &request);

/// What `--json` would print, and what `--trace` would write.
struct ProfileTexts {
  std::string json, trace;
};
llvm::Expected<ProfileTexts> profileTexts(const ProfileRequest &request);

} // namespace hkc::driver

#endif
