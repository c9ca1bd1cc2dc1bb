// Which atomics may be combined before they reach memory.

#ifndef HKC_ANALYSIS_ATOMICS_H
#define HKC_ANALYSIS_ATOMICS_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

class Atomics {
public:
  explicit Atomics(Kernel kernel);

  /// An inferred order matters only where plain accesses could depend on what the atomic saw or
  /// tells. Elsewhere it is relaxed.
  tile::Order orderOf(tile::AtomicOp op) const;
  /// Whether nothing in the kernel releases, acquires, waits or logs, or reaches another rank.
  bool isUnordered() const { return unordered; }
  /// The reduction that stands for several of its updates, if nothing could tell them from one
  /// later update.
  std::optional<tile::ReduceKind> reductionOf(tile::AtomicOp op) const;
  /// Whether a workgroup that takes many points would update memory less often.
  bool gainsFromPersistence(tile::AtomicOp op) const;

private:
  bool storesPlainly = false, readsWrites = false, unordered = true;
};

/// The ops in `scope` that compute an atomic's indices, if those are the same throughout it.
mlir::FailureOr<llvm::SetVector<mlir::Operation *>> invariantIndices(tile::AtomicOp op,
                                                                     mlir::Operation *scope);

/// Whether an atomic sum with these operands is a histogram that shared memory could hold.
bool isHistogram(mlir::Value tensor, mlir::ValueRange indices);

} // namespace hkc

#endif
