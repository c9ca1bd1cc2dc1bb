// `hkc doctor`.

#ifndef HKC_DOCTOR_DOCTOR_H
#define HKC_DOCTOR_DOCTOR_H

#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace hkc::driver {

struct DoctorRequest {
  std::string device = "auto";
  std::string output;
  /// The names of the checks to make. If empty, all.
  std::vector<std::string> only;
  /// Times the kernels at the small sizes at which they are checked.
  bool quick = false;
  /// For each step.
  unsigned timeoutSeconds = 0;
};

/// Prints the report as it goes, and then writes it. Fails if a check has.
llvm::Error doctor(const DoctorRequest &request);

/// What `doctor` runs in a process of its own: prints the speed of the one check in `only`, whose
/// source is `file`.
llvm::Error timeForDoctor(const DoctorRequest &request, const std::string &file);

} // namespace hkc::driver

#endif
