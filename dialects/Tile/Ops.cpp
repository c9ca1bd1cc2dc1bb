// Verifies each op by itself. Layouts are ignored, and nothing here asks what surrounds an op, as
// later levels reuse these ops; Form.cpp checks whole kernels.

#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/Tile.h"
#include "hkc/Dialect/Tile/WholeAxis.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace hkc::tile {

static bool isSubset(ArrayRef<StringAttr> part, ArrayRef<StringAttr> whole) {
  return llvm::all_of(part, [&](StringAttr axis) { return llvm::is_contained(whole, axis); });
}

static LogicalResult verifyResult(Value result, ArrayRef<StringAttr> axes, Type element) {
  Type expected = valueType(axes, element);
  if (axesOf(result.getType()) == axesOf(expected) && elementOf(result.getType()) == element)
    return success();
  return result.getDefiningOp()->emitOpError("should give ") << expected;
}

static LogicalResult verifyCoordinates(Operation *op, ValueRange coordinates, size_t count) {
  if (coordinates.size() != count)
    return op->emitOpError("needs ") << count << " indices, and has " << coordinates.size();
  for (Type type : coordinates.getTypes())
    if (!elementOf(type).isSignlessInteger(64))
      return op->emitOpError("needs i64 indices");
  return success();
}

/// The axes of `type` that `names` leaves.
static FailureOr<SmallVector<StringAttr>> remainingAxes(Operation *op, Type type,
                                                        ArrayRef<Attribute> names) {
  SmallVector<StringAttr> axes(axesOf(type));
  if (names.empty())
    return op->emitOpError("names no axis");
  for (Attribute name : names) {
    if (!llvm::is_contained(axes, name))
      return op->emitOpError("names axis ") << name << " twice, or one that its operand lacks";
    llvm::erase(axes, name);
  }
  return axes;
}

static LogicalResult verifyParameters(Operation *entry) {
  SmallVector<ParameterAttr> parameters = parametersOf(entry);
  Block &body = entry->getRegion(0).front();
  if (parameters.size() != body.getNumArguments())
    return entry->emitOpError("needs one block argument for each parameter");
  llvm::StringSet<> names;
  for (auto [parameter, type] : llvm::zip(parameters, body.getArgumentTypes())) {
    if (!names.insert(parameter.getName()).second)
      return entry->emitOpError("has two parameters named ") << parameter.getName();
    bool fits = isa<TensorType>(type) && hasFormat(elementOf(type));
    if (parameter.getRole() == Role::Scalar)
      fits = hasFormat(type);
    else if (parameter.getRole() == Role::Size)
      fits = type.isSignlessInteger(64);
    if (TypedAttr value = parameter.getDefaultValue())
      fits = fits && isa<IntegerAttr, FloatAttr>(value) && value.getType() == type;
    if (!fits)
      return entry->emitOpError("has parameter ")
             << parameter.getName() << ", whose role or default does not suit " << type;
  }
  return success();
}

LogicalResult KernelOp::verify() {
  llvm::StringSet<> ids;
  for (auto axis : getAxes().getAsRange<AxisAttr>())
    if (!ids.insert(axis.getId()).second || axis.getSize() < kWholeAxis)
      return emitOpError("declares axis ") << axis.getId() << " twice, or with a negative size";
  return verifyParameters(*this);
}

LogicalResult ProgramOp::verify() { return verifyParameters(*this); }

LogicalResult ShapeOp::verify() {
  return verifyCoordinates(*this, getSizes(), getTensor().getType().getRank());
}

LogicalResult TempOp::verify() { return verifyCoordinates(*this, getSizes(), getType().getRank()); }

LogicalResult ViewOp::verify() {
  TensorType whole = getTensor().getType();
  if (getKept().size() != whole.getRank() || llvm::count(getKept(), true) != getType().getRank() ||
      whole.getElementType() != getType().getElementType())
    return emitOpError("should give the tensor's elements, in the dimensions that it keeps");
  for (ValueRange part : {getStarts(), getCounts(), getSteps()})
    if (failed(verifyCoordinates(*this, part, whole.getRank())))
      return failure();
  for (auto [count, isKept] : llvm::zip(getCounts(), getKept()))
    if (!isKept && constantInteger(count) != 1)
      return emitOpError("drops a dimension whose count is not 1");
  return success();
}

LogicalResult ReshapeOp::verify() {
  if (getTensor().getType().getElementType() != getType().getElementType())
    return emitOpError("should give the tensor's elements");
  return verifyCoordinates(*this, getSizes(), getType().getRank());
}

LogicalResult PermuteOp::verify() {
  auto sorted = llvm::to_vector(getOrder());
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq<int64_t>(getType().getRank())))
    return emitOpError("must name each of the tensor's dimensions once");
  return success();
}

LogicalResult ReadOp::verify() {
  TensorType tensor = getTensor().getType();
  if (tensor.getRank() != 0 || tensor.getElementType() != getType())
    return emitOpError("should give the element of a tensor with no dimensions");
  return success();
}

static LogicalResult verifyJump(Operation *op) {
  if (!op->getParentOfType<scf::ForOp>() || !op->getParentOfType<ProgramOp>())
    return op->emitOpError("must stand in a program's loop");
  return success();
}

LogicalResult BreakOp::verify() { return verifyJump(*this); }

LogicalResult ContinueOp::verify() { return verifyJump(*this); }

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(*this, getCalleeAttr());
  if (!kernel)
    return emitOpError("names no kernel");
  if (!llvm::equal(getInputs().getTypes(), kernel.getRegion().getArgumentTypes()))
    return emitOpError("does not match the kernel's parameters");
  return success();
}

LogicalResult GridOp::verify() {
  if (getNames().size() != getLower().size() || getUpper().size() != getLower().size() ||
      getSteps().size() != getLower().size() ||
      !llvm::equal(getRegion().getArgumentTypes(), getLower().getTypes()))
    return emitOpError("needs a name, a range and an i64 argument for each index");
  return success();
}

LogicalResult AxisOp::verify() {
  if (getType().getAxes().size() != 1 || !getType().getElementType().isSignlessInteger(64))
    return emitOpError("should give i64 coordinates along one axis");
  return success();
}

LogicalResult ConstantOp::verify() {
  if (!isa<IntegerAttr, FloatAttr>(getValue()) || !hasFormat(getType()))
    return emitOpError("needs a number of one of the language's types");
  return success();
}

static size_t arityOf(MapKind kind) {
  if (kind == MapKind::Select)
    return 3;
  return kind <= MapKind::Ge ? 2 : 1;
}

bool isDefinedOn(MapKind kind, Type element) {
  Format format = formatOf(element);
  if (kind >= MapKind::Select && kind <= MapKind::Bitcast)
    return true;
  if (format == Format::Bool)
    return llvm::is_contained(
        {MapKind::And, MapKind::Or, MapKind::Xor, MapKind::Not, MapKind::Eq, MapKind::Ne}, kind);
  if (!hasArithmetic(format))
    return false;
  if ((kind >= MapKind::And && kind <= MapKind::Shr) || kind == MapKind::Not)
    return !isFloat(format);
  return kind < MapKind::Floor || isFloat(format);
}

LogicalResult MapOp::verify() {
  MapKind kind = getKind();
  ValueRange inputs = getInputs();
  if (inputs.size() != arityOf(kind))
    return emitOpError("needs ") << arityOf(kind) << " operands";
  if (kind == MapKind::Select) {
    if (!elementOf(inputs[0].getType()).isSignlessInteger(1))
      return emitOpError("needs an i1 condition");
    inputs = inputs.drop_front();
  }
  Type element = elementOf(inputs.back().getType());
  if (elementOf(inputs.front().getType()) != element)
    return emitOpError("needs operands of one element type");
  if (!isDefinedOn(kind, element))
    return emitOpError("'") << stringifyMapKind(kind) << "' is not defined on " << element;

  Type result = elementOf(getType());
  if (kind == MapKind::Bitcast && result.getIntOrFloatBitWidth() != element.getIntOrFloatBitWidth())
    return emitOpError("cannot change the width");
  if (isComparison(kind))
    result = IntegerType::get(getContext(), 1);
  else if (kind != MapKind::Convert && kind != MapKind::Bitcast)
    result = element;
  return verifyResult(getResult(), unionOfAxes(getOperandTypes()), result);
}

LogicalResult ExternOp::verify() {
  return verifyResult(getResult(), unionOfAxes(getOperandTypes()), elementOf(getType()));
}

LogicalResult BroadcastOp::verify() {
  Type input = getInput().getType();
  if (!isSubset(axesOf(input), getType().getAxes()) || elementOf(input) != elementOf(getType()))
    return emitOpError("must keep its operand's axes and element type");
  return success();
}

LogicalResult LoadOp::verify() {
  TensorType tensor = getTensor().getType();
  if (failed(verifyCoordinates(*this, getIndices(), tensor.getRank())))
    return failure();
  return verifyResult(getResult(), unionOfAxes(getOperandTypes()), tensor.getElementType());
}

LogicalResult StoreOp::verify() {
  TensorType tensor = getTensor().getType();
  if (elementOf(getValue().getType()) != tensor.getElementType())
    return emitOpError("needs a value of the tensor's element type");
  if (!isSubset(axesOf(getValue().getType()), unionOfAxes(getIndices().getTypes())))
    return emitOpError("has a value with an axis that its indices lack");
  return verifyCoordinates(*this, getIndices(), tensor.getRank());
}

bool isDefinedOn(AtomicKind kind, Type element) {
  Format format = formatOf(element);
  if (appendsToLog(kind))
    return format == Format::I64;
  if (kind == AtomicKind::Wait)
    return !isFloat(format) && widthOf(format) >= 32;
  if (!isFloat(format))
    return widthOf(format) >= 8;
  return widthOf(format) >= 16 && (kind < AtomicKind::And || kind > AtomicKind::Xor);
}

LogicalResult AtomicOp::verify() {
  TensorType tensor = getTensor().getType();
  Type element = tensor.getElementType();
  size_t count = getKind() == AtomicKind::Cas ? 2 : getKind() != AtomicKind::Load;
  if (appendsToLog(getKind())) {
    if (tensor.getRank() != 1 || !getResult().use_empty())
      return emitOpError("needs a log of one dimension, and has no result to use");
    count = std::max<size_t>(getValues().size(), 1);
  }
  if (getValues().size() != count ||
      llvm::any_of(getValues().getTypes(), [&](Type type) { return elementOf(type) != element; }))
    return emitOpError("needs ") << count << " value(s) of the tensor's element type";
  if (!isDefinedOn(getKind(), element))
    return emitOpError("is not defined on ") << element;
  if (failed(verifyCoordinates(*this, getIndices(), tensor.getRank())))
    return failure();
  return verifyResult(getResult(), unionOfAxes(getOperandTypes()), element);
}

LogicalResult ReduceOp::verify() {
  Type element = elementOf(getInput().getType());
  if (!hasArithmetic(formatOf(element)))
    return emitOpError("is not defined on ") << element;
  if (getKind() == ReduceKind::Argmax) {
    if (getAxes().size() != 1)
      return emitOpError("argmax needs exactly one axis");
    element = IntegerType::get(getContext(), 32);
  }
  auto axes = remainingAxes(*this, getInput().getType(), getAxes().getValue());
  return failed(axes) ? failure() : verifyResult(getResult(), *axes, element);
}

LogicalResult DotOp::verify() {
  auto axes = remainingAxes(*this, getLhs().getType(), getAxes().getValue());
  if (failed(axes))
    return failure();
  auto rhsAxes = remainingAxes(*this, getRhs().getType(), getAxes().getValue());
  if (failed(rhsAxes))
    return failure();
  if (widthOf(formatOf(getType())) < 32)
    return emitOpError("should give elements of 32 or 64 bits");
  llvm::append_range(*axes, *rhsAxes);
  return verifyResult(getResult(), *axes, elementOf(getType()));
}

LogicalResult ReindexOp::verify() {
  auto axes = remainingAxes(*this, getInput().getType(), getAxes().getValue());
  if (failed(axes) || failed(verifyCoordinates(*this, getCoordinates(), getAxes().size())))
    return failure();
  llvm::append_range(*axes, unionOfAxes(getCoordinates().getTypes()));
  return verifyResult(getResult(), *axes, elementOf(getInput().getType()));
}

static LogicalResult verifyScalarFunction(Region &region, TypeRange inputs, TypeRange results) {
  Operation *owner = region.getParentOp();
  Block &body = region.front();
  if (!llvm::equal(body.getArgumentTypes(), inputs) || body.empty() || !isa<YieldOp>(body.back()) ||
      !llvm::equal(body.back().getOperandTypes(), results))
    return owner->emitOpError("needs a region of type ")
           << FunctionType::get(owner->getContext(), inputs, results);
  for (Operation &op : body.without_terminator())
    if (!isa<ConstantOp, MapOp, ExternOp>(op))
      return op.emitOpError("cannot be part of a function on scalars");
  return success();
}

LogicalResult ScanOp::verify() {
  if (getInputs().empty() || !llvm::equal(getOperandTypes(), getResultTypes()))
    return emitOpError("needs a result of each input's type");
  SmallVector<Type> elements;
  for (Type type : getOperandTypes()) {
    if (axesOf(type) != axesOf(getInputs()[0].getType()))
      return emitOpError("needs inputs with the same axes");
    elements.push_back(elementOf(type));
  }
  if (failed(remainingAxes(*this, getInputs()[0].getType(), getAxisAttr())))
    return failure();
  SmallVector<Type> arguments = elements;
  llvm::append_range(arguments, elements);
  return verifyScalarFunction(getRegion(), arguments, elements);
}

LogicalResult ExternFnOp::verify() {
  FunctionType type = getSignature();
  if (type.getNumResults() != 1 || !hasFormat(type.getResult(0)) ||
      !llvm::all_of(type.getInputs(), hasFormat))
    return emitOpError("must take scalars and give one scalar");
  if (getRegion().empty())
    return success();
  if (!getRegion().getOps<ExternOp>().empty())
    return emitOpError("cannot be defined by another extern function");
  return verifyScalarFunction(getRegion(), type.getInputs(), type.getResults());
}

LogicalResult TopKOp::verify() {
  Type element = elementOf(getInput().getType());
  if (!hasArithmetic(formatOf(element)))
    return emitOpError("is not defined on ") << element;
  auto axes = remainingAxes(*this, getInput().getType(), getAxisAttr());
  if (failed(axes) || failed(verifyCoordinates(*this, getRank(), 1)))
    return failure();
  if (llvm::is_contained(axesOf(getRank().getType()), getAxisAttr()))
    return emitOpError("has a rank that varies along the axis searched");
  llvm::append_range(*axes, axesOf(getRank().getType()));
  if (failed(verifyResult(getValue(), *axes, element)))
    return failure();
  return verifyResult(getIndex(), *axes, IntegerType::get(getContext(), 32));
}

static LogicalResult verifyMessage(Operation *op, StringRef text, ValueRange values) {
  if (text.count("{}") != values.size())
    return op->emitOpError("needs one value for each '{}'");
  return success();
}

LogicalResult PrintOp::verify() { return verifyMessage(*this, getText(), getValues()); }

LogicalResult AssertOp::verify() {
  if (!elementOf(getCondition().getType()).isSignlessInteger(1))
    return emitOpError("needs an i1 condition");
  return verifyMessage(*this, getText(), getValues());
}

} // namespace hkc::tile

bool hkc::tile::isRunningSum(ScanOp scan) {
  Block &body = scan.getRegion().front();
  auto sum = dyn_cast<MapOp>(body.front());
  return scan.getInputs().size() == 1 && sum && sum.getKind() == MapKind::Add &&
         sum->getNextNode() == body.getTerminator() &&
         body.back().getOperand(0) == sum.getResult() &&
         llvm::all_of(body.getArguments(), [](Value argument) { return argument.hasOneUse(); });
}
