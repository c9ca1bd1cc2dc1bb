// Sends a tile that the waves exchange through a smaller buffer, one piece at a time.

#ifndef HKC_LIB_TRANSFORMS_PIECES_H
#define HKC_LIB_TRANSFORMS_PIECES_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// Whether the buffer only carries one tile from registers to registers, within one block.
bool canCut(block::AllocOp alloc);

/// Replaces such a buffer by one of at most `bytes` for each op that reads it.
void cutIntoPieces(Kernel kernel, block::AllocOp alloc, int64_t bytes);

} // namespace hkc

#endif
