// `hkc explain`.

#ifndef HKC_EXPLAIN_EXPLAIN_H
#define HKC_EXPLAIN_EXPLAIN_H

#include "hkc/Host/Arguments.h"
#include "hkc/Session/Session.h"

namespace hkc::driver {

struct ExplainRequest {
  Request source;
  Assignments assignments;
  /// Either implies the other, where the simulator has a chip for the target.
  std::string chip, target;
  std::string output;
  /// The page is the first one's.
  int ranks = 1;
};

/// Writes one HTML page, which needs no other file.
llvm::Error explain(const ExplainRequest &request);

} // namespace hkc::driver

#endif
