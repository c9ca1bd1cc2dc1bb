// What the interpreter remembers of each element of a written tensor, beside its value.

#ifndef HKC_INTERPRETER_SHADOW_H
#define HKC_INTERPRETER_SHADOW_H

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <string>
#include <vector>

namespace mlir {
class Operation;
} // namespace mlir

namespace hkc::interpreter {

/// The read of an unwritten element that a value depends on, or 0. See `UnwrittenReads`.
using Taint = uint64_t;

/// One rank's copy of a parameter or a temp. Its cells are numbered by address, from the lowest.
class Shadow {
public:
  /// Heads of lists of accesses, and an index of a release, all in the `RaceDetector`.
  struct History {
    uint32_t write = 0, reads = 0, atomics = 0, release = 0;
  };

  Shadow(std::string name, std::vector<int64_t> shape, std::vector<int64_t> strides);

  /// Makes every element unwritten.
  void clear();
  size_t countElements() const;
  /// The first element whose cell is wanted, as "Y[3, 4]"; empty if there is none.
  std::string findElement(llvm::function_ref<bool(size_t)> isWanted) const;
  std::string describe(size_t cell) const {
    return findElement([&](size_t other) { return other == cell; });
  }

  std::string name;
  /// The cell of index 0 in every dimension, and the number of cells.
  int64_t origin = 0, cells = 1;
  /// By cell. Empty for a tensor that starts with values.
  std::vector<bool> isWritten;
  llvm::DenseMap<size_t, Taint> taints;
  /// By cell, from the first access that is checked for races.
  std::vector<History> histories;

private:
  std::vector<int64_t> shape, strides;
};

/// Reading an unwritten element is a fault only if the value matters, since `where` may discard it.
/// So the value is tainted, as is all that is computed from it.
class UnwrittenReads {
public:
  bool isEmpty() const { return sites.empty(); }
  Taint note(mlir::Operation *source, const Shadow &tensor, size_t cell);
  mlir::Operation *sourceOf(Taint taint) const { return sites[(taint >> cellBits) - 1].first; }
  /// "this reads T[3], which nothing has written".
  std::string describe(Taint taint) const;

private:
  static constexpr unsigned cellBits = 40;
  std::vector<std::pair<mlir::Operation *, const Shadow *>> sites;
};

} // namespace hkc::interpreter

#endif
