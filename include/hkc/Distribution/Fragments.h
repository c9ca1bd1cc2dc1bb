// What stands for each value of the block level: a scalar, or this lane's fragment of a tile.

#ifndef HKC_DISTRIBUTION_FRAGMENTS_H
#define HKC_DISTRIBUTION_FRAGMENTS_H

#include "hkc/Distribution/WaveBuilder.h"

namespace hkc {

/// The type of the vectors that a fragment is kept in, or null.
mlir::VectorType heldVector(mlir::Value fragment);
/// Whether `digits` are exactly one of those vectors.
bool isWholeVector(mlir::Value fragment, const Layout *layout, llvm::ArrayRef<Digit> digits);

class Fragments {
public:
  explicit Fragments(WaveBuilder &b) : b(b) {}

  /// The variable that holds a tile, or null if the tile is evaluated where it is used.
  mlir::Value lookup(mlir::Value tile) const { return tiles.lookup(tile); }
  /// What stands for a scalar, a tensor or a buffer.
  Expr scalar(mlir::Value value);
  void setScalar(mlir::Value value, mlir::Value scalar) { scalars[value] = scalar; }
  /// Makes `fragment` stand for `value`.
  void bind(mlir::Value value, mlir::Value fragment);
  /// The same, where all lanes agree on a scalar.
  void bindUniform(mlir::Value value, mlir::Value fragment);
  void forget(mlir::Value tile) { tiles.erase(tile); }

  /// For a tile of four bits that was read in whole words: those words, in its registers' order.
  llvm::DenseMap<mlir::Value, mlir::Value> words;

  /// Registers for this lane's share of a value of `type`, or for a scalar.
  mlir::Value declare(mlir::Type type, const llvm::Twine &name);
  mlir::Value declareFor(mlir::Value value);
  llvm::SmallVector<mlir::Value, 2> indicesAt(const Point &point, mlir::Value fragment,
                                              const Layout *layout);
  /// Spreads one vector over the elements along `digits` of a fragment of `type`.
  void unpack(mlir::Value data, mlir::Type type, mlir::Value fragment, const Point &point,
              llvm::ArrayRef<Digit> digits);

  /// Whether something behind `op` needs the value, if only through results that are not yet built.
  bool isUsedAfter(mlir::Value value, mlir::Operation *op) const;
  /// Pins what has been computed since the last dot or wait, and is still needed at `op`.
  void pinResultsBefore(mlir::Operation *op);

private:
  WaveBuilder &b;
  llvm::DenseMap<mlir::Value, mlir::Value> scalars, tiles;
};

} // namespace hkc

#endif
