// Builds one kernel: its parameters, its grid, and the scalars and elements that it uses.

#include "Conversion.h"
#include "hkc/Dialect/Tile/WholeAxis.h"

#include "mlir/Interfaces/ShapedOpInterfaces.h"

using namespace mlir;
using hkc::tile::Role;

namespace hkc::from_linalg {

KernelBuilder::KernelBuilder(Program &program, Location place)
    : program(program), b(place, place.getContext()) {
  Block &all = *program.module.getBody();
  b.setInsertionPointToEnd(&all);
  ArrayAttr none = b.getArrayAttr({});
  kernel = tile::KernelOp::create(
      b, (program.op.getSymName() + "_" + Twine(all.getOperations().size() - 1)).str(), none, none,
      none);
  b.createBlock(&kernel->getRegion(0));
}

Value KernelBuilder::import(Value value, Role role) {
  value = program.leaderOf(value);
  Block &body = *kernel.getBody();
  if (auto constant = value.getDefiningOp<tile::ConstantOp>())
    return OpBuilder::atBlockBegin(&body).clone(*constant)->getResult(0);
  if (const Value *found = llvm::find(inputs, value); found != inputs.end())
    return body.getArgument(found - inputs.begin());
  inputs.push_back(value);
  roles.push_back(role);
  return body.addArgument(
      value.getType(), NameLoc::get(b.getStringAttr("arg" + Twine(inputs.size() - 1)), b.getLoc()));
}

Value KernelBuilder::tensorOf(const Array &array) {
  bool isNew = !llvm::is_contained(inputs, array.storage);
  Value tensor = import(array.storage, Role::In);
  if (isNew) {
    Values shape =
        llvm::map_to_vector(array.shape, [&](Value size) { return import(size, Role::Size); });
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(&kernel.getBody()->back());
    tile::ShapeOp::create(b, tensor, shape);
  }
  return tensor;
}

StringAttr KernelBuilder::declareAxis(StringRef name, int64_t size) {
  StringAttr id = b.getStringAttr(name);
  SmallVector<Attribute> axes(kernel.getAxes().getValue());
  axes.push_back(b.getAttr<tile::AxisAttr>(id, id, size));
  kernel.setAxesAttr(b.getArrayAttr(axes));
  return id;
}

static Value createAxis(tile::Builder &b, StringAttr id, Value begin, Value end) {
  return tile::AxisOp::create(b, NameLoc::get(id, b.getLoc()), tile::valueType(id, b.getI64Type()),
                              begin, end);
}

Values KernelBuilder::openGrid(ArrayRef<Loop> loops) {
  // Tiled loops go innermost.
  SmallVector<size_t> order = llvm::to_vector(llvm::seq(loops.size()));
  llvm::sort(order, [&](size_t x, size_t y) {
    return std::pair(loops[x].isTiled, x) < std::pair(loops[y].isTiled, y);
  });
  Values upper, steps;
  SmallVector<StringRef> names;
  for (size_t index : order) {
    const Loop &loop = loops[index];
    upper.push_back(import(loop.extent, Role::Size));
    steps.push_back(loop.isTiled
                        ? tile::SizeOp::create(b, b.getI64Type(), declareAxis(loop.name, 0))
                        : b.integer(1));
    names.push_back(loop.name);
  }
  if (loops.empty()) {
    upper = steps = {b.integer(1)};
    names = {"point"};
  }
  auto grid = tile::GridOp::create(b, Values(upper.size(), b.integer(0)), upper, steps,
                                   b.getStrArrayAttr(names));
  Block *body = b.createBlock(&grid.getRegion());
  for (StringRef name : names)
    body->addArgument(b.getI64Type(), NameLoc::get(b.getStringAttr(name), b.getLoc()));
  Values coordinates(loops.size());
  for (auto [index, counter, end] : llvm::zip(order, body->getArguments(), upper))
    coordinates[index] = loops[index].isTiled
                             ? createAxis(b, b.getStringAttr(loops[index].name), counter, end)
                             : counter;
  return coordinates;
}

Values KernelBuilder::openGrid(ValueRange shape) {
  SmallVector<Loop> loops;
  for (auto [index, extent] : llvm::enumerate(shape))
    loops.push_back({extent, "d" + std::to_string(index)});
  int tiled = 0;
  for (Loop &loop : llvm::reverse(loops))
    loop.isTiled = tile::constantInteger(program.leaderOf(loop.extent)) != 1 && ++tiled <= 2;
  return openGrid(loops);
}

Value KernelBuilder::openAxis(const Loop &loop) {
  Value end = import(loop.extent, Role::Size);
  int64_t known = tile::constantInteger(end).value_or(INT64_MAX);
  int64_t size = known <= tile::maxAxisSize ? std::max<int64_t>(known, 1) : tile::kWholeAxis;
  return createAxis(b, declareAxis(loop.name, size), b.integer(0), end);
}

Value KernelBuilder::translate(Value scalar) {
  if (Value done = values.lookup(scalar))
    return done;
  Operation *op = scalar.getDefiningOp();
  auto all = [&](ValueRange range) {
    return llvm::map_to_vector(range, [&](Value own) { return translate(own); });
  };
  Value made;
  if (!op || isa<ShapedDimOpInterface>(op)) {
    Value own = program.onHost(scalar);
    made = own ? import(own) : Value();
  } else if (op->getName().getStringRef() == "tensor.extract") {
    made = load(program.arrayOf(op->getOperand(0)), all(op->getOperands().drop_front()));
  } else if (llvm::all_of(op->getOperandTypes(), convertScalarType)) {
    made = translateScalarOp(b, cast<OpResult>(scalar), all(op->getOperands()));
  }
  if (!made) {
    program.refuse(op) << "'" << op->getName() << "' has no counterpart in the tile dialect";
    Type type = convertScalarType(scalar.getType());
    made = b.constant(0, type ? type : b.getI64Type());
  }
  return values[scalar] = made;
}

void KernelBuilder::check(Operation *assertion) {
  std::string text = assertion->getAttrOfType<StringAttr>("msg").str();
  for (size_t at = 0; (at = text.find("{}")) != std::string::npos;)
    text.insert(at + 1, " ");
  tile::AssertOp::create(b, assertion->getLoc(), translate(assertion->getOperand(0)), text,
                         ValueRange());
}

Value KernelBuilder::load(const Array &array, ValueRange indices) {
  if (array.fill)
    return translate(array.fill);
  if (!array.storage)
    return b.constant(0, array.element);
  program.noteAccess(array.storage, false);
  read.insert(array.storage);
  return tile::LoadOp::create(b,
                              tile::valueType(tile::unionOfAxes(indices.getTypes()), array.element),
                              tensorOf(array), indices);
}

void KernelBuilder::store(Array &array, ValueRange indices, Value value) {
  array.fill = {};
  if (!array.storage)
    array.storage = program.addTemp(array);
  program.noteAccess(array.storage, true);
  auto tensor = cast<BlockArgument>(tensorOf(array));
  roles[tensor.getArgNumber()] = read.contains(array.storage) ? Role::Inout : Role::Out;
  tile::StoreOp::create(b, value, tensor, indices);
}

void KernelBuilder::call() {
  SmallVector<Attribute> parameters;
  for (auto [argument, role] : llvm::zip(kernel.getBody()->getArguments(), roles))
    parameters.push_back(b.getAttr<tile::ParameterAttr>(cast<NameLoc>(argument.getLoc()).getName(),
                                                        role, TypedAttr()));
  kernel.setParametersAttr(b.getArrayAttr(parameters));
  tile::CallOp::create(program.b, kernel.getLoc(), kernel.getSymName(), inputs);
}

void generate(Program &program, Array &array,
              function_ref<Value(KernelBuilder &, ValueRange)> element) {
  KernelBuilder k(program, program.b.getLoc());
  Values indices = k.openGrid(ValueRange(array.shape));
  k.store(array, indices, element(k, indices));
  k.call();
}

} // namespace hkc::from_linalg
