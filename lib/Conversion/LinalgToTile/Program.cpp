// The host's side of a converted function: its parameters, sizes and temps.

#include "Conversion.h"

#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/ShapedOpInterfaces.h"

using namespace mlir;
using hkc::tile::Role;

namespace hkc::from_linalg {

static std::string toIdentifier(StringRef name) {
  std::string identifier = name.empty() || llvm::isDigit(name[0]) ? "_" : "";
  for (char c : name)
    identifier += llvm::isAlnum(c) ? c : '_';
  return identifier;
}

Program::Program(ModuleOp module, Operation *function, StringRef name)
    : module(module), function(function), b(function->getLoc(), function->getContext()) {
  b.setInsertionPointToEnd(module.getBody());
  op = tile::ProgramOp::create(b, toIdentifier(name), b.getArrayAttr({}), b.getArrayAttr({}));
  b.createBlock(&op->getRegion(0));
}

InFlightDiagnostic Program::refuse(Operation *cause) {
  if (std::exchange(hasFailed, true))
    return {};
  return emitRemark(cause->getLoc())
         << "'" << SymbolTable::getSymbolName(function).getValue() << "' is not converted: ";
}

std::string Program::uniqueName(StringRef name) {
  std::string unique = toIdentifier(name);
  while (!names.insert(unique).second)
    unique += "_";
  return unique;
}

Value Program::addParameter(StringRef name, Role role, Type type) {
  parameters.emplace_back(uniqueName(name), role);
  return op.getBody()->addArgument(
      type, NameLoc::get(b.getStringAttr(parameters.back().first), function->getLoc()));
}

Value Program::onHost(Value scalar) {
  if (auto found = scalars.find(scalar); found != scalars.end())
    return found->second;
  Operation *source = scalar.getDefiningOp();
  Value made;
  if (auto dim = dyn_cast_if_present<ShapedDimOpInterface>(source)) {
    const Values &shape = arrayOf(dim.getShapedValue()).shape;
    uint64_t index = getConstantIntValue(dim.getDimension()).value_or(-1);
    made = index < shape.size() ? shape[index] : Value();
  } else if (source && llvm::all_of(source->getOperandTypes(), convertScalarType)) {
    Values operands =
        llvm::map_to_vector(source->getOperands(), [&](Value own) { return onHost(own); });
    if (!llvm::is_contained(operands, Value()))
      made = translateScalarOp(b, cast<OpResult>(scalar), operands);
  }
  return scalars[scalar] = made;
}

Values Program::sizesOf(ArrayRef<OpFoldResult> sizes) {
  return llvm::map_to_vector(sizes, [&](OpFoldResult size) {
    if (std::optional<int64_t> known = getConstantIntValue(size))
      return b.integer(*known);
    if (Value own = onHost(cast<Value>(size)))
      return leaderOf(own);
    refuse(cast<Value>(size).getDefiningOp()) << "a size depends on elements";
    return b.integer(0);
  });
}

Value Program::leaderOf(Value size) const {
  while (Value next = leaders.lookup(size))
    size = next;
  return size;
}

LogicalResult Program::tie(Value one, Value other) {
  one = leaderOf(one);
  other = leaderOf(other);
  std::optional<int64_t> x = tile::constantInteger(one), y = tile::constantInteger(other);
  if (one == other || (x && x == y))
    return success();
  if (x && y)
    return refuse(function) << "one dimension must be both " << *x << " and " << *y;
  // A constant leads, and else the first size.
  auto rank = [&](Value size) {
    auto argument = dyn_cast<BlockArgument>(size);
    bool isSize = argument && parameters[argument.getArgNumber()].second == Role::Size;
    return isSize ? int(argument.getArgNumber()) : tile::constantInteger(size) ? -1 : INT_MIN;
  };
  if (rank(one) > rank(other))
    std::swap(one, other);
  if (rank(one) != INT_MIN)
    leaders[other] = one;
  else
    tile::RequireOp::create(b, b.map(tile::MapKind::Eq, {one, other}),
                            "the dimensions along one loop are equal");
  return success();
}

Value Program::addTemp(const Array &array, StringRef stem) {
  auto name = b.getStringAttr(uniqueName((stem + Twine(names.size())).str()));
  return tile::TempOp::create(b, NameLoc::get(name, b.getLoc()),
                              b.getType<tile::TensorType>(array.element, array.shape.size()), name,
                              array.shape);
}

Value Program::materialize(Array &array) {
  if (array.fill || !array.storage) {
    Array before = array;
    generate(*this, array, [&](KernelBuilder &k, ValueRange at) { return k.load(before, at); });
  }
  return array.storage;
}

void Program::noteAccess(Value storage, bool isWrite) {
  auto argument = dyn_cast<BlockArgument>(storage);
  if (!argument)
    return;
  Role &role = parameters[argument.getArgNumber()].second;
  if (!isWrite)
    read.insert(storage);
  else if (role == Role::In)
    role = read.contains(storage) ? Role::Inout : Role::Out;
}

void Program::becomeKernel(tile::CallOp call) {
  auto kernel = module.lookupSymbol<tile::KernelOp>(call.getCallee());
  Block &body = *kernel.getBody();
  for (auto shape : llvm::make_early_inc_range(body.getOps<tile::ShapeOp>()))
    shape.erase();
  for (auto [argument, input] : llvm::zip(body.getArguments(), call.getInputs()))
    argument.replaceAllUsesWith(input);
  call.erase();
  op.getBody()->getOperations().splice(op.getBody()->end(), body.getOperations());
  kernel->getRegion(0).takeBody(op->getRegion(0));
  kernel.setParametersAttr(op.getParameters());
  kernel.setSymName(op.getSymName());
  op.erase();
}

void Program::finish() {
  Block &body = *op.getBody();
  SmallVector<Attribute> declared;
  llvm::BitVector isTied(body.getNumArguments());
  b.setInsertionPointToStart(&body);
  for (auto [argument, parameter] : llvm::zip(body.getArguments(), parameters)) {
    Value leader = leaderOf(argument);
    isTied[argument.getArgNumber()] = leader != argument;
    if (leader == argument)
      declared.push_back(b.getAttr<tile::ParameterAttr>(b.getStringAttr(parameter.first),
                                                        parameter.second, TypedAttr()));
    else
      argument.replaceAllUsesWith(
          leader.getDefiningOp() ? b.clone(*leader.getDefiningOp())->getResult(0) : leader);
  }
  body.eraseArguments(isTied);
  op.setParametersAttr(b.getArrayAttr(declared));
  module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *own) {
    if (own->use_empty() &&
        (isa<tile::ConstantOp, tile::MapOp, tile::LoadOp, tile::TempOp>(own) || tile::isView(own)))
      own->erase();
  });
  auto calls = body.getOps<tile::CallOp>();
  if (llvm::hasSingleElement(calls) && llvm::all_of((*calls.begin()).getInputs(), [](Value input) {
        return isa<BlockArgument>(input) || !isa<tile::TensorType>(input.getType());
      }))
    becomeKernel(*calls.begin());
}

} // namespace hkc::from_linalg
