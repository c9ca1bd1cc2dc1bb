// Builds and merges the values of formulas.

#include "Graph.h"

using namespace mlir;

namespace hkc::fusion {

Values rebuild(tile::Builder &b, Operation *op, ValueRange operands, ArrayRef<StringAttr> crossed) {
  // A value has only the axes along which it varies, until an op crosses another.
  if (isa<tile::BroadcastOp>(op))
    return {operands[0]};
  b.setLoc(op->getLoc());
  if (auto map = dyn_cast<tile::MapOp>(op))
    return {b.map(map.getKind(), operands, elementOf(map))};
  Values inputs(operands);
  AxisList shared(crossed);
  if (isa<tile::ScanOp>(op))
    llvm::append_range(shared, tile::unionOfAxes(operands.getTypes()));
  size_t crossing = isa<tile::ReindexOp, tile::TopKOp>(op) ? 1 : inputs.size();
  AxisList axes;
  for (auto [number, input] : llvm::enumerate(inputs)) {
    if (number < crossing && !crossed.empty())
      input = b.broadcast(input, shared);
    llvm::copy_if(axesOf(input), std::back_inserter(axes), [&](StringAttr axis) {
      return number >= crossing || isa<tile::ScanOp>(op) || !llvm::is_contained(crossed, axis);
    });
  }
  Operation *made = b.clone(*op);
  made->setOperands(inputs);
  for (Value result : made->getResults())
    if (!isa<tile::TensorType>(result.getType()))
      result.setType(tile::valueType(axes, elementOf(result)));
  if (isa<tile::ScanOp, tile::TopKOp>(op))
    made->setAttr("axis", crossed.front());
  else if (!crossed.empty())
    made->setAttr("axes", b.getArrayAttr(llvm::to_vector_of<Attribute>(crossed)));
  return Values(made->getResults());
}

Value Graph::intern(Value value) {
  Operation *op = value.getDefiningOp();
  if (isLeaf(value) || isVariable(value))
    return value;
  for (OpOperand &operand : op->getOpOperands())
    if (isa_and_present<tile::BroadcastOp, tile::ConstantOp>(operand.get().getDefiningOp()))
      operand.set(intern(operand.get()));
  auto &alike = known[OperationEquivalence::computeHash(op, OperationEquivalence::directHashValue,
                                                        OperationEquivalence::ignoreHashValue,
                                                        OperationEquivalence::IgnoreLocations) >>
                      2];
  for (Operation *other : alike)
    if (other == op ||
        OperationEquivalence::isEquivalentTo(op, other, OperationEquivalence::IgnoreLocations))
      return other->getResult(cast<OpResult>(value).getResultNumber());
  alike.push_back(op);
  return value;
}

Values Graph::copy(Operation *op, ValueRange operands, ArrayRef<StringAttr> axes) {
  return llvm::map_to_vector<4>(rebuild(b, op, operands, axes),
                                [&](Value result) { return intern(result); });
}

Value Graph::import(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || !(isa<tile::MapOp, tile::ConstantOp>(op) || tile::isView(op)))
    return value;
  if (Value done = imported.lookup(value))
    return done;
  Values operands =
      llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) { return import(operand); });
  return imported[value] = copy(op, operands, {}).front();
}

Value Graph::addVariable(StringRef name, Value extent) {
  StringAttr id = b.getStringAttr(Twine(variables.size()));
  return variables[id] =
             tile::AxisOp::create(b, withName(extent.getLoc(), name),
                                  tile::valueType(id, b.getI64Type()), integer(0), extent);
}

Value Substitution::operator()(Value value) {
  if (Value done = values.lookup(value))
    return done;
  if (graph.isLeaf(value) || isVariable(value) || isa<tile::TensorType>(value.getType()))
    return value;
  Operation *op = value.getDefiningOp();
  Values operands =
      llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) { return (*this)(operand); });
  AxisList old = axesCrossedBy(op), crossed = llvm::map_to_vector<4>(old, [&](StringAttr axis) {
                                      return axisOf((*this)(graph.variable(axis)));
                                    });
  if (llvm::equal(operands, op->getOperands()) && crossed == old && !isa<tile::BroadcastOp>(op))
    return values[value] = value;
  for (auto [own, made] : llvm::zip(op->getResults(), graph.copy(op, operands, crossed)))
    values[own] = made;
  return values[value];
}

} // namespace hkc::fusion
