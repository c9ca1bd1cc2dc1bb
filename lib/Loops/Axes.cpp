// Asks about axes, copies ops onto other axes, and removes what is left over.

#include "hkc/Loops/Axes.h"

#include "hkc/Dialect/Tile/Ranks.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc::loops {

bool has(Value value, Attribute axis) {
  return llvm::is_contained(tile::axesOf(value.getType()), axis);
}

AxisList axesOf(Value value) { return AxisList(tile::axesOf(value.getType())); }

bool isWhole(Kernel kernel, StringAttr axis) {
  return kernel.axis(axis).getSize() == tile::kWholeAxis;
}

AxisList wholeAxes(Kernel kernel, TypeRange types) {
  return llvm::filter_to_vector<4>(tile::unionOfAxes(types),
                                   [&](StringAttr axis) { return isWhole(kernel, axis); });
}

tile::AxisOp openingOf(Kernel kernel, Attribute axis) {
  tile::AxisOp found;
  kernel->walk([&](tile::AxisOp op) {
    found = idOf(op) == axis ? op : found;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

StringAttr addAxis(Kernel kernel, StringRef name, int64_t size) {
  Builder builder(kernel.op);
  SmallVector<tile::AxisAttr> known = kernel.axes();
  std::string id = name.str();
  for (size_t suffix = 1;
       llvm::any_of(known, [&](tile::AxisAttr axis) { return axis.getId() == id; }); ++suffix)
    id = (name + "_" + Twine(suffix)).str();
  SmallVector<Attribute> all(known.begin(), known.end());
  all.push_back(builder.getAttr<tile::AxisAttr>(builder.getStringAttr(id),
                                                builder.getStringAttr(name), size, 0));
  kernel->setAxesAttr(builder.getArrayAttr(all));
  return builder.getStringAttr(id);
}

tile::AxisOp openAxis(tile::Builder &b, Kernel kernel, StringAttr axis, Value begin, Value limit) {
  return tile::AxisOp::create(b, withName(b.getLoc(), kernel.axis(axis).getName().getValue()),
                              tile::valueType(axis, b.getI64Type()), begin, limit);
}

void resizeAxis(Kernel kernel, StringAttr axis, int64_t size) {
  Builder builder(kernel.op);
  kernel->setAxesAttr(
      builder.getArrayAttr(llvm::map_to_vector(kernel.axes(), [&](tile::AxisAttr own) -> Attribute {
        return own.getId() == axis ? builder.getAttr<tile::AxisAttr>(axis, own.getName(), size, 0)
                                   : own;
      })));
  kernel->walk([&](tile::SizeOp op) {
    if (op.getAxisAttr() != axis || size <= 0)
      return;
    op.replaceAllUsesWith(tile::Builder(op).integer(size));
    op.erase();
  });
}

std::optional<Steps> rangeOf(Value index) {
  auto argument = dyn_cast<BlockArgument>(index);
  auto grid = argument ? dyn_cast<tile::GridOp>(argument.getOwner()->getParentOp()) : nullptr;
  if (!grid)
    return stepsOf(index);
  unsigned dim = argument.getArgNumber();
  return Steps{grid.getLower()[dim], grid.getUpper()[dim], grid.getSteps()[dim]};
}

Value endOf(tile::Builder &b, Kernel kernel, tile::AxisOp axis) {
  int64_t size = kernel.axis(idOf(axis)).getSize();
  if (size == tile::kWholeAxis)
    return axis.getLimit();
  Value step = size ? b.integer(size) : tile::SizeOp::create(b, b.getI64Type(), idOf(axis));
  return (Expr(b, axis.getBegin()) + step).min(axis.getLimit());
}

AxisList axesCrossedBy(Operation *op) {
  return TypeSwitch<Operation *, AxisList>(op)
      .Case<tile::ReduceOp, tile::DotOp, tile::ReindexOp>(
          [](auto typed) { return AxisList(typed.getAxes().template getAsRange<StringAttr>()); })
      .Case<tile::ScanOp, tile::TopKOp>([](auto typed) { return AxisList{typed.getAxisAttr()}; })
      .Default(AxisList());
}

bool isSum(Operation *op) {
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  return reduce ? reduce.getKind() == tile::ReduceKind::Sum : isa<tile::DotOp>(op);
}

bool isMatrixDot(Operation *op) {
  auto exceeds = [](Value one, Value other) {
    return llvm::any_of(axesOf(one), [&](StringAttr axis) { return !has(other, axis); });
  };
  return isa<tile::DotOp>(op) && exceeds(op->getOperand(0), op->getOperand(1)) &&
         exceeds(op->getOperand(1), op->getOperand(0));
}

Values inputsOf(Operation *op) {
  SetVector<Value> inputs(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return Values(inputs.begin(), inputs.end());
}

bool hasEffects(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        return isa<tile::StoreOp, tile::AtomicOp, tile::FenceOp, tile::PrintOp, tile::AssertOp>(
                   inner)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

Value tensorOf(Operation *op) {
  return isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op)
             ? op->getOperand(isa<tile::StoreOp>(op))
             : Value();
}

ValueRange indicesOf(Operation *op) {
  return op->getOperands().slice(1 + isa<tile::StoreOp>(op),
                                 cast<tile::TensorType>(tensorOf(op).getType()).getRank());
}

Value unbroadcast(Value value) {
  while (auto broadcast = value.getDefiningOp<tile::BroadcastOp>())
    value = broadcast.getInput();
  return value;
}

std::optional<double> numberOf(Value value) {
  auto constant = unbroadcast(value).getDefiningOp<tile::ConstantOp>();
  if (!constant)
    return std::nullopt;
  return tile::toDouble(tile::convert(tile::bitsOf(constant.getValue()),
                                      tile::formatOf(constant.getType()), tile::Format::F64),
                        tile::Format::F64);
}

Value real(tile::Builder &b, double number, Type element) {
  return b.constant(tile::fromDouble(number, tile::formatOf(element)), element);
}

Value filled(tile::Builder &b, Value scalar, Type type) {
  return b.broadcast(scalar, tile::axesOf(type));
}

Value reduceOver(tile::Builder &b, tile::ReduceKind kind, Value value, ArrayRef<StringAttr> axes) {
  if (axes.empty())
    return value;
  value = b.broadcast(value, axes);
  AxisList kept = axesOf(value);
  llvm::erase_if(kept, [&](StringAttr axis) { return llvm::is_contained(axes, axis); });
  return tile::ReduceOp::create(b, tile::valueType(kept, elementOf(value)), kind, value,
                                b.getArrayAttr(llvm::to_vector_of<Attribute>(axes)));
}

Value loadFrom(tile::Builder &b, Value tensor, ValueRange indices) {
  return tile::LoadOp::create(
      b, tile::valueType(tile::unionOfAxes(indices.getTypes()), elementOf(tensor)), tensor,
      indices);
}

void Copier::replace(tile::AxisOp axis, Value coordinates) {
  axes[idOf(axis)] = axesOf(coordinates);
  values.map(axis.getResult(), coordinates);
}

Type Copier::operator()(Type type) const {
  if (!isa<tile::TileType>(type))
    return type;
  AxisList all;
  for (StringAttr axis : tile::axesOf(type))
    all.append(axes.lookup_or(axis, AxisList{axis}));
  return tile::valueType(all, tile::elementOf(type));
}

Values Copier::copy(tile::Builder &b, Operation *op) {
  if (isa<tile::BroadcastOp>(op)) {
    Value result = filled(b, (*this)(op->getOperand(0)), (*this)(op->getResultTypes()[0]));
    values.map(op->getResult(0), result);
    return {result};
  }
  op->walk([&](tile::AxisOp inner) {
    tile::AxisAttr old = kernel.axis(idOf(inner));
    axes[old.getId()] = {addAxis(kernel, old.getName(), old.getSize())};
  });
  if (op->getNumRegions() > 0)
    for (Value input : inputsOf(op))
      if (auto size = input.getDefiningOp<tile::SizeOp>();
          size && axes.contains(size.getAxisAttr()))
        values.map(input, tile::SizeOp::create(b, input.getType(), axes[size.getAxisAttr()][0]));
  Operation *made = b.clone(*op, values);
  auto rename = [&](Attribute axis) -> Attribute {
    return axes.contains(axis) ? axes[axis].front() : axis;
  };
  made->walk([&](Operation *inner) {
    for (Value result : inner->getResults())
      result.setType((*this)(result.getType()));
    for (Region &region : inner->getRegions())
      for (Value argument : region.getArguments())
        argument.setType((*this)(argument.getType()));
    if (std::optional<Attribute> axis = inner->getInherentAttr("axis"); axis && *axis)
      inner->setAttr("axis", rename(*axis));
    if (std::optional<Attribute> list = inner->getInherentAttr("axes"); list && *list)
      inner->setAttr("axes", b.getArrayAttr(llvm::map_to_vector(cast<ArrayAttr>(*list), rename)));
  });
  return Values(made->getResults());
}

static Value onHost(Kernel kernel, Value value, DenseMap<Value, Value> &known) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  Value result;
  if (!op) {
    result = value.getParentBlock() == &kernel.body() ? value : Value();
  } else if (tile::isHostArithmetic(op) && !isa<tile::SizeOp>(op)) {
    Values inputs = llvm::map_to_vector<4>(
        op->getOperands(), [&](Value input) { return onHost(kernel, input, known); });
    if (!llvm::is_contained(inputs, Value()) && op->getBlock() == &kernel.body()) {
      result = value;
    } else if (!llvm::is_contained(inputs, Value())) {
      Operation *copy = OpBuilder(gridOf(kernel)).clone(*op);
      copy->setOperands(inputs);
      result = copy->getResult(0);
    }
  }
  return known[value] = result;
}

Value onHost(Kernel kernel, Value value) {
  DenseMap<Value, Value> known;
  return onHost(kernel, value, known);
}

Value boundOnHost(Kernel kernel, Value value) {
  if (Value exact = onHost(kernel, value))
    return exact;
  if (tile::MapOp least = mapOf(value, MapKind::Min))
    for (Value input : least.getInputs())
      if (Value bound = boundOnHost(kernel, input))
        return bound;
  // These rise with their first operand.
  auto map = value.getDefiningOp<tile::MapOp>();
  bool rises = map && (map.getKind() == MapKind::Max || map.getKind() == MapKind::Sub ||
                       (map.getKind() == MapKind::Cdiv && constantOf(map.getInputs()[1]) > 0));
  Value other = rises ? onHost(kernel, map.getInputs()[1]) : Value();
  Value bound = other ? boundOnHost(kernel, map.getInputs()[0]) : Value();
  return bound ? tile::Builder(gridOf(kernel)).map(map.getKind(), {bound, other}) : Value();
}

static void removeDead(Block &block, DenseSet<Attribute> &mentioned) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    auto axis = dyn_cast<tile::AxisOp>(op);
    bool isKept = op->hasTrait<OpTrait::IsTerminator>() ||
                  isa<tile::GridOp, tile::ShapeOp, tile::RequireOp, tile::WhenOp>(op);
    // A tile's axis says what its loop steps by.
    if (axis)
      isKept = mentioned.contains(idOf(axis)) || isa<BlockArgument>(axis.getBegin());
    if (!isKept && op->use_empty() && !hasEffects(op)) {
      op->erase();
      continue;
    }
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        removeDead(inner, mentioned);
    for (Type type : op->getResultTypes())
      mentioned.insert_range(tile::axesOf(type));
    if (auto size = dyn_cast<tile::SizeOp>(op))
      mentioned.insert(size.getAxisAttr());
  }
}

void tidy(Kernel kernel) {
  DenseSet<Attribute> mentioned;
  removeDead(kernel.body(), mentioned);
  kernel->setAxesAttr(Builder(kernel.op).getArrayAttr(
      llvm::filter_to_vector(kernel->getAxes(), [&](Attribute axis) {
        return mentioned.contains(cast<tile::AxisAttr>(axis).getId());
      })));
}

void simplify(Kernel kernel) {
  RewritePatternSet patterns(kernel->getContext());
  tile::MapOp::getCanonicalizationPatterns(patterns, kernel->getContext());
  (void)applyPatternsGreedily(
      kernel.op, std::move(patterns),
      GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
          GreedySimplifyRegionLevel::Disabled));
  // No effect can come between two loads of a tensor that nothing writes.
  DominanceInfo dominance;
  IRRewriter rewriter(kernel->getContext());
  for (bool merged = true; merged;) {
    eliminateCommonSubExpressions(rewriter, dominance, kernel.op);
    merged = false;
    DenseMap<Value, SmallVector<tile::LoadOp>> loads;
    kernel->walk<WalkOrder::PreOrder>([&](tile::LoadOp load) {
      if (!isConstantTensor(kernel, load.getTensor()))
        return WalkResult::advance();
      for (tile::LoadOp earlier : loads[load.getTensor()])
        if (llvm::equal(earlier.getIndices(), load.getIndices()) &&
            dominance.properlyDominates(earlier.getOperation(), load)) {
          rewriter.replaceOp(load, earlier);
          merged = true;
          return WalkResult::skip();
        }
      loads[load.getTensor()].push_back(load);
      return WalkResult::advance();
    });
  }
  tidy(kernel);
}

bool isConstantTensor(Kernel kernel, Value tensor) {
  return isa<BlockArgument>(tensor) && kernel.parameter(tensor).getRole() == tile::Role::In &&
         !tile::isMarked(tensor, tile::kSymmetric) && !tile::isMarked(tensor, tile::kWrittenBeside);
}

} // namespace hkc::loops
