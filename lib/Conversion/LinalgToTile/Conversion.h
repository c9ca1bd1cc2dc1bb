// What the parts of `convert-linalg-to-tile` share. Only Functions.cpp includes linalg's headers.

#ifndef HKC_CONVERSION_LINALGTOTILE_CONVERSION_H
#define HKC_CONVERSION_LINALGTOTILE_CONVERSION_H

#include "hkc/Dialect/Tile/Builder.h"

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/IRMapping.h"

namespace hkc::from_linalg {

/// One linalg op: a perfect nest of loops around a block on scalars.
struct Nest {
  mlir::Operation *op = nullptr;
  /// The inputs and then the outputs, each with its map and an argument of `body`.
  llvm::SmallVector<mlir::Value> operands;
  llvm::SmallVector<mlir::AffineMap> maps;
  unsigned inputs = 0;
  mlir::Block *body = nullptr;
  /// By loop.
  llvm::SmallVector<bool> isReduction;
  /// The results of `linalg.index`, with their loops.
  llvm::DenseMap<mlir::Value, unsigned> indices;
  /// By operand: the scalar that an output was filled with just before, if any.
  llvm::SmallVector<mlir::Value> fills;

  bool reduces() const { return llvm::is_contained(isReduction, true); }
};

/// Says why the function around `op` is left alone.
mlir::InFlightDiagnostic refuse(mlir::Operation *op);

/// Ends `kernel` with the grid that runs `nest`, and declares its axes. `values` has the kernel's
/// own tensor or scalar for each value that the nest uses, and `extents` each loop's length.
mlir::LogicalResult buildGrid(const Nest &nest, tile::KernelOp kernel, mlir::IRMapping &values,
                              mlir::ValueRange extents);

/// The type that a scalar has in the tile dialect; null if there is none.
mlir::Type convertScalarType(mlir::Type type);

/// Applies an op of `arith` or `math` to scalars or tiles; null if it has no translation.
mlir::Value translateScalarOp(tile::Builder &b, mlir::Operation *op, mlir::ValueRange operands);

/// The same bits, as an unsigned or a signless integer.
mlir::Value withSignedness(tile::Builder &b, mlir::Value value, bool isUnsigned);

/// As `convert`, but by upstream's rules: an integer becomes `i1` by truncation, and an 8-bit float
/// overflows.
mlir::Value narrow(tile::Builder &b, mlir::Value value, mlir::Type to);

/// The type that arithmetic on `element` happens in.
mlir::Type computeType(mlir::Type element);

} // namespace hkc::from_linalg

#endif
