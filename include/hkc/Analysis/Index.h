// What can be proved of index expressions: their form, their range and their divisors.

#ifndef HKC_ANALYSIS_INDEX_H
#define HKC_ANALYSIS_INDEX_H

#include "hkc/Analysis/Ranges.h"

#include "llvm/ADT/MapVector.h"

namespace hkc {

std::optional<int64_t> constantOf(mlir::Value value);

/// The op that defines `value`, if that is a `tile.map` of this kind.
tile::MapOp mapOf(mlir::Value value, tile::MapKind kind);

/// An `i64` value as a sum, modulo 2^64.
struct Affine {
  int64_t constant = 0;
  /// The factor of each scalar, and of each tile that is no sum itself.
  llvm::SmallMapVector<mlir::Value, int64_t, 2> scalars, tiles;
  /// The factor of the position along each axis.
  llvm::SmallMapVector<llvm::StringRef, int64_t, 2> positions;

  Affine() = default;
  explicit Affine(mlir::Value value) { add(value, 1); }
  void add(mlir::Value value, int64_t factor, unsigned depth = 0);
  /// The axis, if this is a scalar plus the position along one axis.
  llvm::StringRef soleAxis() const;
};

/// An axis along which `index` rises by exactly one, or nothing.
llvm::StringRef adjacentAxis(mlir::Value index);

/// The axis along which an access is most nearly adjacent in memory, or nothing for a scalar.
llvm::StringRef preferredAxis(mlir::Value tensor, mlir::ValueRange indices);

/// The range that a loop's or the grid's variable steps through.
struct Steps {
  mlir::Value lower, upper, step;
};
std::optional<Steps> stepsOf(mlir::Value value);

/// Whether `value` is known to be at most `bound`, or with `strictly` below it.
bool isAtMost(mlir::Value value, mlir::Value bound, bool strictly = false);

/// Caches its answers, so it must not outlive a change to the values that it was asked about.
class IndexAnalysis {
public:
  explicit IndexAnalysis(Kernel kernel);

  /// Erases `op`, and what is known of the values in it.
  void erase(mlir::Operation *op);

  /// Holds at every position of a tile, dead ones too.
  Interval range(mlir::Value value) { return ranges.range(value); }
  /// The range of a sum's scalar part, and of its positions' part.
  Interval uniformRange(const Affine &sum);
  Interval positionRange(const Affine &sum) const;
  /// Whether a sum, difference, negation or product is known not to wrap.
  bool isExact(tile::MapOp op);
  /// A number that divides every element; 0 if they are all zero.
  int64_t divisor(mlir::Value value);
  /// How an integer behaves in each aligned group of `width` positions along an axis.
  enum class Run : uint8_t {
    Constant,
    Rising, ///< By one at each position, from a multiple of `width`.
    Other,
  };
  Run run(mlir::Value value, llvm::StringRef axis, int64_t width);

private:
  int64_t computeDivisor(mlir::Value value);
  Run computeRun(mlir::Value value, llvm::StringRef axis, int64_t width);

  Kernel kernel;
  Ranges ranges;
  llvm::DenseMap<mlir::Value, int64_t> divisors;
  llvm::DenseMap<std::tuple<mlir::Value, llvm::StringRef, int64_t>, Run> runs;
  unsigned depth = 0;
};

/// The ops inside `scope` that `roots` are computed from, each after its operands. Fails if
/// `accept` refuses one of them, or if they use an argument of a block in `scope` other than
/// `argument`.
mlir::FailureOr<llvm::SetVector<mlir::Operation *>>
sliceWithin(mlir::Operation *scope, mlir::ValueRange roots, mlir::Value argument,
            llvm::function_ref<bool(mlir::Operation *)> accept);

/// Whether running `op` again, earlier or on other waves, gives the same result cheaply.
bool isRepeatable(mlir::Operation *op);

/// For a result of an `scf.if`: the condition, and the value that each side gives.
std::array<mlir::Value, 3> sourcesOf(mlir::OpResult chosen);

/// Whether a tile is computed from positions and scalars alone, and so needs no layout.
class Positional {
public:
  explicit Positional(mlir::Operation *root);
  bool operator()(mlir::Value value) const {
    return !mlir::isa<tile::TileType>(value.getType()) || values.contains(value);
  }

private:
  llvm::DenseSet<mlir::Value> values;
};

/// For a positional tile of flags that takes long to compute from `position / n`, where `n` is a
/// power of two: the digits of the position that the quotient drops. Otherwise nothing.
Digits digitsSharingWork(tile::MapOp flags, const Positional &positional);

} // namespace hkc

#endif
