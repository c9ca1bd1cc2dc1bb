// Finds what has a gradient, gathers each value's, and reverses loads and stores.

#include "Sweep.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc::gradient {

constexpr int64_t kLongestShort = 512;

bool isLong(Kernel kernel, StringAttr axis) {
  int64_t size = kernel.axis(axis).getSize();
  return size <= 0 || size > kLongestShort;
}

Sweep::Sweep(Kernel kernel, DenseMap<Value, Flow> flows)
    : kernel(kernel), flows(std::move(flows)),
      b(kernel->getLoc(), OpBuilder::atBlockEnd(gridOf(kernel).getBody())) {}

/// The values that a loop or a branch passes `use` on as.
static Values successorsOf(OpOperand &use) {
  Operation *user = use.getOwner();
  Operation *op = user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user;
  unsigned number = use.getOperandNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    unsigned first = op == user ? loop.getNumControlOperands() : 0;
    return number < first
               ? Values()
               : Values{loop.getRegionIterArg(number - first), loop.getResult(number - first)};
  }
  auto loop = dyn_cast<scf::WhileOp>(op);
  if (!loop)
    return op == user ? Values() : Values{op->getResult(number)};
  if (!isa<scf::ConditionOp>(user))
    return {loop.getBeforeArguments()[number]};
  return number ? Values{loop.getAfterArguments()[number - 1], loop.getResult(number - 1)}
                : Values();
}

void Sweep::findActive(Values work) {
  while (!work.empty()) {
    Value value = work.pop_back_val();
    active.insert(value);
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      auto map = dyn_cast<tile::MapOp>(user);
      Values next(user->getResults());
      if (isa<scf::SCFDialect>(user->getDialect()))
        next = successorsOf(use);
      else if (isa<tile::LoadOp>(user) || isa<tile::AxisOp>(user) ||
               (map && (tile::isComparison(map.getKind()) || map.getKind() == MapKind::Floor ||
                        map.getKind() == MapKind::Cdiv)))
        next.clear();
      else if (!map || map.getKind() != MapKind::Bitcast)
        llvm::erase_if(next, [&](Value result) { return isFloat(result) != isFloat(value); });
      for (Value own : next)
        if (active.insert(own).second)
          work.push_back(own);
    }
  }
}

LogicalResult Sweep::run() {
  Values sources;
  kernel->walk([&](Operation *op) {
    if (op->getNumRegions() == 0 && hasEffects(op))
      op->setAttr(kForward, b.getUnitAttr());
    if (tensorOf(op) && flows.lookup(tensorOf(op)).sum)
      llvm::append_range(sources, op->getResults());
  });
  findActive(sources);
  scope.ops = llvm::to_vector(llvm::make_pointer_range(*gridOf(kernel).getBody()));
  return reverse();
}

LogicalResult Sweep::reverse() {
  for (Operation *op : llvm::to_vector(llvm::reverse(scope.ops))) {
    b.setLoc(withName(op->getLoc(), {}));
    if (failed(reverse(op)))
      return failure();
  }
  return success();
}

Value Sweep::unmask(Part part) {
  return part.mask ? Expr(b, part.mask).select({b, part.value}, 0) : part.value;
}

void Sweep::add(Value value, Part part, Type over) {
  if (!isActive(value))
    return;
  AxisList extra(tile::axesOf(over));
  llvm::erase_if(extra, [&](StringAttr axis) { return has(value, axis); });
  if (!extra.empty())
    part = {reduceOver(b, ReduceKind::Sum, unmask(part), extra)};
  part.value = b.convert(part.value, gradientType(elementOf(value)));
  scope.parts[value].push_back(part);
}

Sweep::Part Sweep::take(Value value) {
  auto [found, isNew] = scope.totals.try_emplace(value);
  Part &total = found->second;
  for (Part part : isNew ? scope.parts.lookup(value) : SmallVector<Part, 1>())
    total = !total.value              ? part
            : total.mask == part.mask ? Part{Expr(b, total.value) + part.value, part.mask}
                                      : Part{Expr(b, unmask(total)) + unmask(part)};
  Operation *op = total.value ? total.value.getDefiningOp() : nullptr;
  if (StringRef name = tile::nameOf(value.getLoc()); op && !name.empty() && op->use_empty())
    Expr(b, total.value).named("d_" + name);
  return total;
}

Value Sweep::zeroFor(Value value) {
  return filled(b, real(b, 0, gradientType(elementOf(value))), value.getType());
}

Value Sweep::takeWhole(Value value) {
  Part total = take(value);
  return total.value ? filled(b, unmask(total), value.getType()) : zeroFor(value);
}

FailureOr<Values> Sweep::nest(function_ref<Values()> build, ValueRange seeds, ValueRange inputs) {
  Block *block = b.getInsertionBlock();
  Operation *before = block->empty() ? nullptr : &block->back();
  Values results = build();
  // It marks the results as used, so that no proof overlooks them.
  Operation *end = scf::YieldOp::create(b, results);
  Scope outer;
  std::swap(outer, scope);
  for (Operation *op = before ? before->getNextNode() : &block->front(); op; op = op->getNextNode())
    scope.ops.push_back(op);
  for (auto [result, seed] : llvm::zip(results, seeds))
    if (seed)
      add(result, {seed}, result.getType());
  Location place = b.getLoc();
  LogicalResult reversed = reverse();
  b.setLoc(place);
  Values gradients = llvm::map_to_vector<4>(inputs, [&](Value input) { return takeWhole(input); });
  end->erase();
  scope = std::move(outer);
  return failed(reversed) ? FailureOr<Values>(failure()) : gradients;
}

LogicalResult Sweep::reverseEffect(Operation *op) {
  Flow flow = flows.lookup(tensorOf(op));
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  if (atomic && take(atomic).value)
    return emitError(op->getLoc()) << "the old values that an atomic gives have no derivative";
  if (!flow.seed || (atomic && atomic.getKind() == tile::AtomicKind::Load))
    return success();
  if (atomic && atomic.getKind() != tile::AtomicKind::Add)
    return emitError(op->getLoc())
           << "'atomic_" << stringifyAtomicKind(atomic.getKind()) << "' has no derivative";
  Type element = elementOf(flow.seed),
       all = tile::valueType(tile::unionOfAxes(op->getOperandTypes()), element);
  // Of several stores to one element, the last to be made is the first to find its gradient.
  Value gradient = !atomic && flow.seed == flow.sum
                       ? tile::AtomicOp::create(b, all, tile::AtomicKind::Xchg, flow.seed,
                                                indicesOf(op), real(b, 0, element))
                       : loadFrom(b, flow.seed, indicesOf(op));
  add(atomic ? atomic.getValues()[0] : op->getOperand(0),
      {b.convert(gradient, gradientType(element))}, all);
  return success();
}

LogicalResult Sweep::reverse(Operation *op) {
  if (tensorOf(op) && hasEffects(op))
    return reverseEffect(op);
  bool matters = llvm::any_of(op->getResults(), [&](Value result) { return take(result).value; });
  op->walk([&](Operation *inner) {
    matters |= inner != op && hasEffects(inner) && flows.lookup(tensorOf(inner)).seed;
  });
  if (!matters)
    return success();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return reverseFor(loop);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return reverseIf(branch);
  if (auto scan = dyn_cast<tile::ScanOp>(op))
    return reverseScan(scan);
  if (isa<scf::WhileOp>(op))
    return emitError(op->getLoc()) << "this loop has no derivative, since loaded data, or a jump "
                                      "from among tiles, decides when it ends";
  Value result = op->getResult(0);
  Part part = take(result);
  if (auto map = dyn_cast<tile::MapOp>(op))
    return reverseMap(map, part);
  if (auto call = dyn_cast<tile::ExternOp>(op))
    return reverseExtern(call, unmask(part));
  Value input = op->getOperand(0);
  TypeSwitch<Operation *>(op)
      .Case([&](tile::LoadOp load) {
        Value sum = flows.lookup(input).sum;
        tile::AtomicOp::create(b, tile::valueType(axesOf(result), elementOf(sum)),
                               tile::AtomicKind::Add, sum, load.getIndices(), unmask(part));
      })
      .Case([&](tile::DotOp dot) { reverseDot(dot, takeWhole(result)); })
      .Case([&](tile::ReduceOp reduce) {
        if (!isSum(reduce))
          return reverseExtreme(reduce, unmask(part));
        Value terms = tiesLeftOutOf(reduce) ? input.getDefiningOp()->getOperand(2) : input;
        add(terms, {unmask(part)}, input.getType());
      })
      .Case([&](tile::ReindexOp moved) { reverseReindex(moved, takeWhole(result)); })
      .Case([&](tile::TopKOp top) {
        Value place = b.convert(top.getIndex(), b.getI64Type());
        Value isPicked = Expr(b, place).equals(Value(openingOf(kernel, top.getAxisAttr())));
        add(input, {unmask(part), isPicked}, isPicked.getType());
      })
      .Default([&](Operation *) { add(input, part, result.getType()); });
  return success();
}

} // namespace hkc::gradient
