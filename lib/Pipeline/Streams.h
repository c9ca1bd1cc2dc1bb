// Which of a task's tensors need not be cached.

#ifndef HKC_LIB_PIPELINE_STREAMS_H
#define HKC_LIB_PIPELINE_STREAMS_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// The tensors that only pass through: loops read them, and each tile is read by one point, or by a
/// few neighbours that run at the same time.
llvm::SmallVector<std::string> findStreams(Kernel kernel);

} // namespace hkc

#endif
