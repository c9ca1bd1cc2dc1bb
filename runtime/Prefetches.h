// What the workers of a persistent program fetch to the last-level cache.

#ifndef HKC_RUNTIME_PREFETCHES_H
#define HKC_RUNTIME_PREFETCHES_H

#include "hkc/Bundle/TaskGraph.h"

namespace hkc::runtime {

/// Some chunks of a stream. A chunk is what a wave fetches at once, and consists of pieces. Chunks
/// stand in a table, and are numbered down its columns.
struct Prefetch {
  /// As in Prelude/IdleWorkers.h.
  static constexpr uint32_t pieceBytes = 1024, chunkPieces = 8,
                            chunkBytes = chunkPieces * pieceBytes;

  /// The stage that fetches it, and the one that reads it.
  uint32_t stage = 0, reader = 0, parameter = 0;
  uintptr_t address = 0;
  uint32_t height = 0;
  /// In bytes.
  uint32_t pieceStep = 0, rowStep = 0, columnStep = 0;
  uint32_t first = 0, end = 0;
};

/// Each of a stage's tasks first asks for so many bytes of an input that all of them read.
struct CommonInput {
  uint32_t parameter = 0;
  uintptr_t address = 0;
  uint32_t taskBytes = 0;
};

/// It is empty unless idle workers run ahead of the stage: other tasks wait for HBM in any case.
CommonInput findCommonInput(const bundle::Stage &stage, const bundle::StageOrder &order,
                            std::span<const Prefetch> ofStage);

/// For one stage.
constexpr size_t mostPrefetches = 4;

/// In the order of their stages. Only a stage with fewer tasks than workers has any.
void planPrefetches(std::span<const bundle::Stage> stages,
                    std::span<const bundle::StageOrder> orders, uint32_t workers,
                    uint32_t computeUnits, std::vector<Prefetch> &prefetches);

} // namespace hkc::runtime

#endif
