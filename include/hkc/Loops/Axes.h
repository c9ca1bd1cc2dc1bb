// Questions about a formula's axes, and the edits that rewrites of whole formulas share.

#ifndef HKC_LOOPS_AXES_H
#define HKC_LOOPS_AXES_H

#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Tile/Builder.h"
#include "hkc/Dialect/Tile/WholeAxis.h"
#include "hkc/Transforms/Expr.h"

#include "mlir/IR/IRMapping.h"

namespace hkc::loops {

using AxisList = llvm::SmallVector<mlir::StringAttr, 4>;
using Values = llvm::SmallVector<mlir::Value, 4>;

bool has(mlir::Value value, mlir::Attribute axis);
AxisList axesOf(mlir::Value value);
inline mlir::StringAttr idOf(tile::AxisOp axis) { return axis.getType().getAxes().front(); }
inline mlir::Type elementOf(mlir::Value value) { return tile::elementOf(value.getType()); }

bool isWhole(Kernel kernel, mlir::StringAttr axis);
AxisList wholeAxes(Kernel kernel, mlir::TypeRange types);
/// Null if nothing opens it.
tile::AxisOp openingOf(Kernel kernel, mlir::Attribute axis);
/// Declares an axis, and gives its id.
mlir::StringAttr addAxis(Kernel kernel, llvm::StringRef name, int64_t size);
tile::AxisOp openAxis(tile::Builder &b, Kernel kernel, mlir::StringAttr axis, mlir::Value begin,
                      mlir::Value limit);
void resizeAxis(Kernel kernel, mlir::StringAttr axis, int64_t size);
/// The range of a loop's or the grid's variable.
std::optional<Steps> rangeOf(mlir::Value index);
/// One past the last live coordinate.
mlir::Value endOf(tile::Builder &b, Kernel kernel, tile::AxisOp axis);

/// The axes along which an op combines or moves elements.
AxisList axesCrossedBy(mlir::Operation *op);
/// Whether it is a dot, or a reduction that adds.
bool isSum(mlir::Operation *op);
/// Whether it is a dot, each of whose operands has an axis that the other lacks.
bool isMatrixDot(mlir::Operation *op);
/// Its operands, and what its regions use from outside.
Values inputsOf(mlir::Operation *op);
/// Whether it is, or holds, something that must happen even if no result is used.
bool hasEffects(mlir::Operation *op);
/// The tensor that a load, a store or an atomic names, or null.
mlir::Value tensorOf(mlir::Operation *op);
mlir::ValueRange indicesOf(mlir::Operation *op);
/// Whether nothing can write the tensor while the kernel runs.
bool isConstantTensor(Kernel kernel, mlir::Value tensor);

/// Looks through broadcasts.
mlir::Value unbroadcast(mlir::Value value);
/// The number that every element is, if it is a constant.
std::optional<double> numberOf(mlir::Value value);
mlir::Value real(tile::Builder &b, double number, mlir::Type element);
/// A value of `type`, filled with a scalar.
mlir::Value filled(tile::Builder &b, mlir::Value scalar, mlir::Type type);
mlir::Value reduceOver(tile::Builder &b, tile::ReduceKind kind, mlir::Value value,
                       llvm::ArrayRef<mlir::StringAttr> axes);
mlir::Value loadFrom(tile::Builder &b, mlir::Value tensor, mlir::ValueRange indices);

/// Copies ops while some axes become others: one each, several, or none.
class Copier {
public:
  explicit Copier(Kernel kernel) : kernel(kernel) {}
  /// `coordinates` stands for those of `axis`.
  void replace(tile::AxisOp axis, mlir::Value coordinates);
  /// Axes that the op opens get new ids.
  Values copy(tile::Builder &b, mlir::Operation *op);
  mlir::Value operator()(mlir::Value value) const { return values.lookupOrDefault(value); }
  mlir::Type operator()(mlir::Type type) const;

  mlir::IRMapping values;

private:
  Kernel kernel;
  llvm::DenseMap<mlir::Attribute, AxisList> axes;
};

/// `value` again before the grid, if sizes and scalars alone decide it; otherwise null.
mlir::Value onHost(Kernel kernel, mlir::Value value);
/// The same, or else such a value that it cannot exceed.
mlir::Value boundOnHost(Kernel kernel, mlir::Value value);

/// Removes the ops and the axes that nothing needs.
void tidy(Kernel kernel);
/// Folds and merges ops, and tidies.
void simplify(Kernel kernel);

} // namespace hkc::loops

#endif
