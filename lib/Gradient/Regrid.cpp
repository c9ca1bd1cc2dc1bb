// Adds, removes and reorders the indices of a grid.

#include "Regrid.h"

#include "Accesses.h"
#include "hkc/Analysis/Splitting.h"

using namespace mlir;

namespace hkc::gradient {
namespace {

struct Index {
  /// Null for one that is new.
  Value old;
  Steps range;
  Attribute name;
};

SmallVector<Index> indicesOf(tile::GridOp grid) {
  return llvm::map_to_vector(grid.getBody()->getArguments(), [&](BlockArgument own) {
    return Index{own, rangeOf(own).value_or(Steps()), grid.getNames()[own.getArgNumber()]};
  });
}

/// Those that are left out must have no uses. A grid has at least one index.
void setIndices(tile::GridOp grid, SmallVector<Index> indices) {
  tile::Builder b(grid);
  llvm::erase_if(indices, [](const Index &index) {
    return index.old && index.old.use_empty() && constantOf(index.range.lower) == 0 &&
           constantOf(index.range.upper) == 1;
  });
  if (indices.empty())
    indices.push_back({{}, {b.integer(0), b.integer(1), b.integer(1)}, b.getStringAttr("point")});
  unsigned before = grid.getBody()->getNumArguments();
  Values bounds(3 * indices.size());
  for (auto [dim, index] : llvm::enumerate(indices)) {
    Value made = grid.getBody()->addArgument(
        b.getI64Type(), withName(grid.getLoc(), cast<StringAttr>(index.name).getValue()));
    if (index.old)
      index.old.replaceAllUsesWith(made);
    for (auto [part, bound] :
         llvm::enumerate(std::array{index.range.lower, index.range.upper, index.range.step}))
      bounds[part * indices.size() + dim] = bound;
  }
  grid.getBody()->eraseArguments(0, before);
  grid->setOperands(bounds);
  grid.setNamesAttr(b.getArrayAttr(llvm::map_to_vector(indices, std::mem_fn(&Index::name))));
}

} // namespace

AxisList gridAxes(Kernel kernel) {
  AxisList axes;
  for (Value step : gridOf(kernel).getSteps())
    if (auto size = step.getDefiningOp<tile::SizeOp>())
      axes.push_back(size.getAxisAttr());
  return axes;
}

bool hasKnownRange(Kernel kernel, StringAttr axis) {
  tile::AxisOp op = openingOf(kernel, axis);
  return op && isa<tile::GridOp>(op->getParentOp()) && onHost(kernel, op.getBegin()) &&
         onHost(kernel, op.getLimit());
}

void promote(Kernel kernel, StringAttr axis) {
  tile::GridOp grid = gridOf(kernel);
  tile::AxisOp op = openingOf(kernel, axis);
  Steps range{onHost(kernel, op.getBegin()), onHost(kernel, op.getLimit())};
  tile::Builder b(grid);
  range.step = tile::SizeOp::create(b, b.getI64Type(), axis);
  resizeAxis(kernel, axis, 0);
  SmallVector<Index> indices = indicesOf(grid);
  indices.push_back({{}, range, kernel.axis(axis).getName()});
  setIndices(grid, indices);
  op->setOperands({grid.getBody()->getArguments().back(), range.upper});
  op->moveBefore(&grid.getBody()->front());
}

void demote(Kernel kernel, StringAttr axis) {
  tile::AxisOp op = openingOf(kernel, axis);
  SmallVector<Index> indices = indicesOf(gridOf(kernel));
  Index *own =
      llvm::find_if(indices, [&](const Index &index) { return index.old == op.getBegin(); });
  own->old.replaceAllUsesWith(own->range.lower);
  indices.erase(own);
  setIndices(gridOf(kernel), indices);
  resizeAxis(kernel, axis, tile::kWholeAxis);
  tidy(kernel);
}

/// False if the ops that depend on `index` cannot stand in a loop of their own.
static bool wrapInLoop(Kernel kernel, const Index &index, tile::AtomicOp sum) {
  DenseSet<Value> varying{index.old};
  SmallVector<Operation *> moved;
  for (Operation &op : *gridOf(kernel).getBody())
    if (&op != sum &&
        llvm::any_of(inputsOf(&op), [&](Value input) { return varying.contains(input); })) {
      moved.push_back(&op);
      varying.insert_range(op.getResults());
    }
  Value term = sum.getValues()[0];
  if (llvm::any_of(moved, llvm::IsaPred<tile::AxisOp>) ||
      !wholeAxes(kernel, term.getType()).empty() || constantOf(index.range.step).value_or(0) <= 0)
    return false;
  tile::Builder b(sum);
  auto loop = scf::ForOp::create(b, index.range.lower, index.range.upper, index.range.step,
                                 filled(b, real(b, 0, elementOf(term)), term.getType()),
                                 [&](OpBuilder &, Location, Value, ValueRange total) {
                                   scf::YieldOp::create(b, Value(Expr(b, total[0]) + term));
                                 });
  loop->setAttr(block::kLoopName, index.name);
  for (Operation *op : llvm::reverse(moved))
    op->moveBefore(&loop.getBody()->front());
  Value(index.old).replaceAllUsesWith(loop.getInductionVar());
  sum.getValuesMutable().assign(loop.getResult(0));
  return true;
}

void sumOverIndices(Kernel kernel, tile::AtomicOp sum) {
  SetVector<Value> named = variablesOf(kernel, sum.getIndices());
  SmallVector<Index> kept;
  for (const Index &index : llvm::to_vector(llvm::reverse(indicesOf(gridOf(kernel)))))
    if (named.contains(index.old) || constantOf(index.range.upper) == 1 ||
        !wrapInLoop(kernel, index, sum))
      kept.insert(kept.begin(), index);
  setIndices(gridOf(kernel), kept);
}

void startDotsEarly(Kernel kernel, StringAttr axis) {
  for (tile::DotOp dot : llvm::to_vector(gridOf(kernel).getOps<tile::DotOp>())) {
    SmallVector<Operation *> moved{dot};
    Operation *op = dot->getPrevNode();
    for (; op && !isa<tile::AxisOp>(op); op = op->getPrevNode()) {
      bool isNeeded = llvm::any_of(
          op->getUsers(), [&](Operation *user) { return llvm::is_contained(moved, user); });
      if (isNeeded && isa<tile::LoadOp>(op))
        moved.push_back(op);
      else if (isNeeded ||
               (isa<tile::DotOp>(op) && (!has(dot, axis) || has(op->getResult(0), axis))))
        break;
    }
    for (Operation *own : op ? moved : SmallVector<Operation *>())
      own->moveAfter(op);
  }
}

void orderGrid(Kernel kernel, ValueRange order) {
  SmallVector<Index> indices = indicesOf(gridOf(kernel));
  auto rank = [&](const Index &index) -> ptrdiff_t {
    tile::AxisOp axis = axisOver(index.old);
    return axis ? llvm::find_if(order, [&](Value own) { return has(own, idOf(axis)); }) -
                      order.begin()
                : -1;
  };
  llvm::stable_sort(indices, [&](const Index &x, const Index &y) { return rank(x) < rank(y); });
  setIndices(gridOf(kernel), indices);
}

} // namespace hkc::gradient
