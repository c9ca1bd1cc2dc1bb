// Which of a task's tensors may be read early, or need not be cached.

#ifndef HKC_LIB_PIPELINE_STREAMS_H
#define HKC_LIB_PIPELINE_STREAMS_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// The tensors that only pass through: loops read them, and each tile is read by one point, or by a
/// few neighbours that run at the same time.
llvm::SmallVector<std::string> findStreams(Kernel kernel);

/// The kernel's tensors that in every call are, or view, one that the whole program only reads.
llvm::SmallVector<std::string> findConstants(tile::ProgramOp program, Kernel kernel);

} // namespace hkc

#endif
