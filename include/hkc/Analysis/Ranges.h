// The ranges of a kernel's integers, on MLIR's dataflow solver and its rules for integer ranges.

#ifndef HKC_ANALYSIS_RANGES_H
#define HKC_ANALYSIS_RANGES_H

#include "hkc/Analysis/Kernel.h"

#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace hkc {

/// Both ends are included. Sums and products of a few 64-bit ranges are exact in it.
struct Interval {
  __int128 low, high;

  bool within(int64_t least, int64_t most) const { return low >= least && high <= most; }
  bool fitsInt32() const { return within(INT32_MIN, INT32_MAX); }
  /// Sums of a few such values cannot wrap.
  bool isModerate() const { return within(-(int64_t(1) << 61), int64_t(1) << 61); }
  /// Whether every value in it is one of this integer type's.
  bool fits(mlir::Type type) const;

  Interval operator+(Interval other) const { return {low + other.low, high + other.high}; }
  Interval operator-() const { return {-high, -low}; }
  Interval operator*(Interval other) const;
};

/// What an elementwise function of integers of the type `from` gives, as the type `to`.
mlir::ConstantIntRanges inferRange(tile::MapKind kind, mlir::Type from, mlir::Type to,
                                   llvm::ArrayRef<mlir::ConstantIntRanges> inputs);

/// It solves the whole kernel when it is first asked, and then takes in new values as they come.
class Ranges {
public:
  explicit Ranges(Kernel kernel);
  ~Ranges();

  /// Holds at every position of a tile, dead ones too.
  Interval range(mlir::Value value);
  /// Call it before `value` is destroyed.
  void forget(mlir::Value value);

private:
  struct Solution;
  Kernel kernel;
  std::unique_ptr<Solution> solution;
};

} // namespace hkc

#endif
