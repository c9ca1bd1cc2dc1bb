// `hkc tune`.

#ifndef HKC_TUNER_TUNE_H
#define HKC_TUNER_TUNE_H

#include "hkc/Host/Arguments.h"
#include "hkc/Session/Session.h"

namespace hkc::driver {

struct TuneRequest {
  /// Its schedule is held fixed. Its defines give run-time sizes a value without pinning them.
  Request source;
  Assignments assignments;
  /// `NAME=A,B,...`: tune at each value of a run-time size.
  std::vector<std::string> sweeps;
  /// At most one of these says who judges: a chip's model, a device, or `hkc-measure` on another
  /// machine, for which candidates for `target` are put into the folder `stage`.
  std::string chip, device, stage, target;
  /// The most candidates to compile for each set of sizes.
  unsigned budget = 0;
  bool restart = false;
  /// Standard output if empty.
  std::string output;
};

llvm::Error tune(const TuneRequest &request);

} // namespace hkc::driver

#endif
