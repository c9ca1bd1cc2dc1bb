// Short ways to build tile ops, for passes that build many at one location.

#ifndef HKC_DIALECT_TILE_BUILDER_H
#define HKC_DIALECT_TILE_BUILDER_H

#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/Tile.h"

#include "mlir/IR/IRMapping.h"

namespace hkc::tile {

class Builder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Builds before `op`, at its location.
  explicit Builder(mlir::Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  mlir::Value map(MapKind kind, mlir::ValueRange inputs, mlir::Type element = {}) {
    return createMap(*this, getLoc(), kind, inputs, element);
  }
  mlir::Value select(mlir::Value condition, mlir::Value a, mlir::Value b) {
    return map(MapKind::Select, {condition, a, b});
  }
  mlir::Value convert(mlir::Value value, mlir::Type element) {
    return map(MapKind::Convert, value, element);
  }
  mlir::Value integer(int64_t value, mlir::Type type = {}) {
    return createInteger(*this, getLoc(), value, type);
  }
  mlir::Value constant(Bits bits, mlir::Type type) {
    return ConstantOp::create(*this, type, attributeOf(bits, type));
  }
  /// Adds those of `axes` that `value` lacks.
  mlir::Value broadcast(mlir::Value value, llvm::ArrayRef<mlir::StringAttr> axes) {
    llvm::SmallVector<mlir::StringAttr> all(axes);
    llvm::append_range(all, axesOf(value.getType()));
    mlir::Type type = valueType(all, elementOf(value.getType()));
    return type == value.getType() ? value : BroadcastOp::create(*this, type, value);
  }
  mlir::Value reduce(ReduceKind kind, mlir::Value value, mlir::StringAttr axis) {
    llvm::SmallVector<mlir::StringAttr> kept(axesOf(value.getType()));
    llvm::erase(kept, axis);
    return ReduceOp::create(*this, valueType(kept, elementOf(value.getType())), kind, value,
                            getArrayAttr(axis));
  }
  /// Applies a function on scalars, such as a scan's, to tiles.
  llvm::SmallVector<mlir::Value> applyToTiles(mlir::Block &function, mlir::ValueRange arguments) {
    mlir::IRMapping values;
    values.map(function.getArguments(), arguments);
    for (mlir::Operation &op : function.without_terminator()) {
      mlir::Operation *copy = clone(op, values);
      mlir::Value result = copy->getResult(0);
      result.setType(valueType(unionOfAxes(copy->getOperandTypes()), result.getType()));
    }
    return llvm::map_to_vector(function.back().getOperands(),
                               [&](mlir::Value result) { return values.lookup(result); });
  }
};

} // namespace hkc::tile

#endif
