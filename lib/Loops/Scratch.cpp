// Adds scratch parameters to kernels, and temps for them to programs.

#include "hkc/Loops/Scratch.h"

#include "hkc/Analysis/Splitting.h"
#include "hkc/Dialect/Tile/Ranks.h"

using namespace mlir;

namespace hkc::loops {

/// On the `tile.shape` of a scratch parameter.
constexpr StringLiteral kScratch = "tile.scratch";
constexpr size_t kMostDims = 8;
/// What an open tile gets whose range the launch does not know.
constexpr int64_t kPinnedSize = 32;

Value addParameter(Operation *entry, const Twine &name, tile::Role role, Type type) {
  Builder builder(entry);
  SmallVector<tile::ParameterAttr> known = tile::parametersOf(entry);
  std::string text = name.str();
  for (size_t suffix = 2; llvm::any_of(known, [&](auto own) { return own.getName() == text; });
       ++suffix)
    text = (name + Twine(suffix)).str();
  SmallVector<Attribute> all(known.begin(), known.end());
  all.push_back(
      builder.getAttr<tile::ParameterAttr>(builder.getStringAttr(text), role, TypedAttr()));
  entry->setAttr("parameters", builder.getArrayAttr(all));
  return entry->getRegion(0).addArgument(type, withName(entry->getLoc(), text));
}

bool isScratch(Value tensor) { return tile::isMarked(tensor, kScratch); }

std::optional<Scratch> Scratch::create(Kernel kernel, Type type, Value slots) {
  tile::GridOp grid = gridOf(kernel);
  tile::Builder b(grid);
  Scratch scratch;
  AxisList order(tile::axesOf(type));
  if (order.size() >= kMostDims)
    return std::nullopt;
  // An axis that is declared later mostly runs along memory.
  SmallVector<tile::AxisAttr> declared = kernel.axes();
  llvm::sort(order, [&](StringAttr x, StringAttr y) {
    return std::pair(isWhole(kernel, x), llvm::find(declared, kernel.axis(x))) <
           std::pair(isWhole(kernel, y), llvm::find(declared, kernel.axis(y)));
  });
  Values shape(1), placed;
  for (StringAttr id : order) {
    tile::AxisOp axis = openingOf(kernel, id);
    std::optional<Steps> steps = isWhole(kernel, id) ? std::nullopt : rangeOf(axis.getBegin());
    Value lower = onHost(kernel, steps ? steps->lower : axis.getBegin()),
          upper = boundOnHost(kernel, axis.getLimit());
    int64_t size = kernel.axis(id).getSize();
    if (size > 0 || !lower || !upper) {
      if (size == tile::kWholeAxis)
        return std::nullopt;
      if (size == 0)
        resizeAxis(kernel, id, size = kPinnedSize);
      shape.push_back(b.integer(size));
      scratch.axes.emplace_back(axis, axis.getBegin());
    } else {
      shape.push_back((Expr(b, upper) - lower).max(0));
      scratch.axes.emplace_back(axis, lower);
      placed.push_back(axis.getBegin());
    }
  }
  Expr points(b, b.integer(1));
  for (auto [index, lower, upper, step] : llvm::zip(grid.getBody()->getArguments(), grid.getLower(),
                                                    grid.getUpper(), grid.getSteps())) {
    if (llvm::is_contained(placed, index))
      continue;
    Expr by = Expr(b, step.getDefiningOp<tile::SizeOp>() ? b.integer(1) : step).max(1);
    scratch.outer.push_back({index, lower, by, (Expr(b, upper) - lower).max(0).cdiv(by)});
    points = points * scratch.outer.back().count;
  }
  scratch.points = points;
  shape.front() = slots ? points * slots : points;
  if (shape.size() > 1)
    shape.back() = Expr(b, shape.back()).cdiv(vectorElements(type)) * vectorElements(type);
  scratch.tensor =
      addParameter(kernel.op, "Scratch", tile::Role::Out,
                   b.getType<tile::TensorType>(tile::elementOf(type), unsigned(shape.size())));
  tile::ShapeOp::create(b, scratch.tensor, shape)->setAttr(kScratch, b.getUnitAttr());
  return scratch;
}

Values Scratch::indices(tile::Builder &b, Value slot) const {
  Expr point(b, b.integer(0));
  for (const Index &own : outer)
    point = point * own.count + (Expr(b, own.index) - own.lower) / own.step;
  Values all{slot ? Expr(b, slot) * points + point : point};
  for (auto [coordinates, begin] : axes)
    all.push_back(Expr(b, coordinates) - begin);
  return all;
}

void Scratch::store(tile::Builder &b, Value value, Value slot) const {
  tile::StoreOp::create(b, value, tensor, indices(b, slot));
}

Value Scratch::load(tile::Builder &b, Value slot) const {
  return loadFrom(b, tensor, indices(b, slot));
}

Value recompute(OpBuilder &builder, Value value, IRMapping &copies) {
  if (Value known = copies.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  for (Value input : op->getOperands())
    recompute(builder, input, copies);
  return builder.clone(*op, copies)->getResult(0);
}

static SmallVector<tile::ShapeOp> scratchShapes(tile::KernelOp kernel) {
  return llvm::filter_to_vector(kernel.getOps<tile::ShapeOp>(),
                                [](tile::ShapeOp shape) { return shape->hasAttr(kScratch); });
}

tile::ProgramOp wrapInProgram(tile::KernelOp kernel) {
  OpBuilder builder(kernel);
  size_t count = kernel.getParameters().size() - scratchShapes(kernel).size();
  auto program = tile::ProgramOp::create(
      builder, kernel.getLoc(), kernel.getSymName(),
      builder.getArrayAttr(kernel.getParameters().getValue().take_front(count)),
      builder.getArrayAttr({}));
  Block *body = builder.createBlock(&program.getRegion());
  IRMapping copies;
  for (BlockArgument argument : kernel.getBody()->getArguments().take_front(count))
    copies.map(argument, body->addArgument(argument.getType(), argument.getLoc()));
  for (Operation &op : *kernel.getBody())
    if (isa<tile::ShapeOp, tile::RequireOp>(op) && !op.hasAttr(kScratch)) {
      for (Value input : op.getOperands())
        recompute(builder, input, copies);
      builder.clone(op, copies);
    }
  if (!kernel->hasAttr("tile.name"))
    kernel->setAttr("tile.name", kernel.getSymNameAttr());
  std::string name = (kernel.getSymName() + "_kernel").str();
  while (SymbolTable::lookupSymbolIn(kernel->getParentOp(), name))
    name += '_';
  kernel.setSymName(name);
  tile::CallOp::create(builder, kernel.getLoc(), name, body->getArguments());
  return program;
}

LogicalResult provideScratch(ModuleOp module) {
  for (auto kernel : module.getOps<tile::KernelOp>()) {
    SmallVector<tile::ShapeOp> shapes = scratchShapes(kernel);
    if (shapes.empty())
      continue;
    if (SymbolTable::symbolKnownUseEmpty(kernel, module))
      wrapInProgram(kernel);
    WalkResult walk = module.walk([&](tile::CallOp call) -> WalkResult {
      if (call.getCallee() != kernel.getSymName())
        return success();
      auto program = call->getParentOfType<tile::ProgramOp>();
      OpBuilder outside(program.getBody()->findAncestorOpInBlock(*call)), inside(call);
      IRMapping copies;
      copies.map(kernel.getBody()->getArguments(), call.getInputs());
      for (tile::ShapeOp shape : shapes) {
        Values sizes = llvm::map_to_vector<4>(
            shape.getSizes(), [&](Value size) { return recompute(outside, size, copies); });
        std::string name = (kernel.getSymName() + "_scratch" +
                            Twine(llvm::range_size(program.getOps<tile::TempOp>())))
                               .str();
        call.getInputsMutable().append(tile::TempOp::create(outside, withName(call.getLoc(), name),
                                                            shape.getTensor().getType(), name,
                                                            sizes)
                                           .getResult());
      }
      for (Operation &op : *program.getBody())
        for (Value input : op.getOperands())
          if (input.getParentBlock() != program.getBody())
            return emitError(call.getLoc())
                   << "this call needs scratch memory for its whole axes, whose size must be the "
                      "same in every iteration";
      return success();
    });
    if (walk.wasInterrupted())
      return failure();
    for (tile::ShapeOp shape : shapes)
      shape->removeAttr(kScratch);
  }
  return success();
}

} // namespace hkc::loops
