// Finds sparse operands, and restates them along axes of stored elements.

#include "hkc/Analysis/Sparse.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Tile/Builder.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

constexpr int kMostDepth = 12;

/// Whether a scalar is a whole number of index words. A size that is still open will be.
static bool isWholeWords(Kernel kernel, Value value, int depth = 0) {
  auto holds = [&](Value input) {
    return depth < kMostDepth && isWholeWords(kernel, input, depth + 1);
  };
  if (auto known = constantOf(value))
    return *known % tile::kWordSpan == 0;
  if (auto size = value.getDefiningOp<tile::SizeOp>())
    return kernel.axis(size.getAxis()).getSize() % tile::kWordSpan == 0;
  if (auto steps = stepsOf(value))
    return holds(steps->lower) && holds(steps->step);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto grid = dyn_cast<tile::GridOp>(argument.getOwner()->getParentOp());
    return grid && holds(grid.getLower()[argument.getArgNumber()]) &&
           holds(grid.getSteps()[argument.getArgNumber()]);
  }
  auto map = value.getDefiningOp<tile::MapOp>();
  if (!map)
    return false;
  MapKind kind = map.getKind();
  if (kind == MapKind::Mul)
    return llvm::any_of(map.getInputs(), holds);
  return llvm::is_contained(
             {MapKind::Add, MapKind::Sub, MapKind::Min, MapKind::Max, MapKind::Select}, kind) &&
         llvm::all_of(map.getInputs().drop_front(kind == MapKind::Select), holds);
}

tile::SparseOp sparseOperand(Kernel kernel, Value operand, StringRef sumAxis) {
  auto sparse = operand.getDefiningOp<tile::SparseOp>();
  if (!sparse || sparse.getAxis() != sumAxis)
    return {};
  // Once sizes are settled, only those that passed are left.
  if (kernel.extent(sumAxis))
    return sparse;
  auto values = tile::AxisSlice::of(sparse.getValues(), sparse.getAxisAttr());
  bool fits = values && tile::AxisSlice::of(sparse.getIndex(), sparse.getAxisAttr()) &&
              isWholeWords(kernel, values->axis().getBegin());
  return fits ? sparse : nullptr;
}

/// The number of the operand that a plan takes in its stored form.
static unsigned sparseSide(const DotPlan &plan) {
  return plan.lhsIsOuter == (plan.atom->sparseAxis == kOuterAxis) ? 0 : 1;
}

void densifyUnplanned(Kernel kernel, const DotPlans &dots) {
  kernel->walk([&](tile::SparseOp sparse) {
    sparse.getResult().replaceUsesWithIf(sparse.getDense(), [&](OpOperand &use) {
      DotPlan plan = dots.plans.lookup(use.getOwner());
      return !plan.atom || !plan.atom->isSparse() || sparseSide(plan) != use.getOperandNumber();
    });
    if (sparse->use_empty())
      sparse.erase();
  });
}

bool readsSparseRows(tile::LoadOp load) {
  auto quotient = load.getIndices().back().getDefiningOp<tile::MapOp>();
  bool feeds = false;
  if (quotient && (quotient.getKind() == MapKind::Div || quotient.getKind() == MapKind::Shr))
    forEachConsumer(load, [&](Operation *user) {
      auto sparse = dyn_cast<tile::SparseOp>(user);
      std::optional<int64_t> by = constantOf(quotient.getInputs()[1]);
      auto divides = [&](int64_t span) {
        return by == (quotient.getKind() == MapKind::Div ? span : llvm::Log2_64(span));
      };
      feeds |= sparse && adjacentAxis(quotient.getInputs()[0]) == sparse.getAxis() &&
               (divides(tile::kKeptSpan) || divides(tile::kWordSpan));
    });
  return feeds;
}

std::pair<Value, Value> Thinning::span(OpBuilder &builder, Value dim) const {
  if (auto size = constantOf(dim); size && *size < INT32_MAX) {
    auto constant = [&](int64_t value) {
      return tile::createInteger(builder, dim.getLoc(), value);
    };
    return {constant(*size / kept * group),
            constant((llvm::divideCeilSigned(*size, kept) - 1) * group + 1)};
  }
  // `dim` is `factor * (length / divisor)`, rounded either way.
  int64_t factor = 1;
  if (auto product = mapOf(dim, MapKind::Mul))
    for (unsigned side : {0, 1})
      if (auto known = constantOf(product.getInputs()[side]); known && *known < INT32_MAX) {
        factor = *known;
        dim = product.getInputs()[1 - side];
      }
  tile::MapOp up = mapOf(dim, MapKind::Cdiv), quotient = up ? up : mapOf(dim, MapKind::Div);
  int64_t divisor = quotient ? constantOf(quotient.getInputs()[1]).value_or(0) : 0;
  if (factor < 1 || divisor < 1 || divisor > INT32_MAX || factor * group != divisor * kept)
    return {};
  Value length = quotient.getInputs()[0];
  return {up && divisor % group == 0 ? length : Value(),
          !up || group % divisor == 0 ? length : Value()};
}

/// Declares an axis of stored elements, and opens it straight after its base.
static tile::AxisOp openAxis(Kernel kernel, tile::AxisOp base, const Thinning &thinning,
                             StringRef suffix) {
  tile::Builder b(base);
  std::string name = (thinning.base + suffix).str();
  while (kernel.axis(name))
    name += '_';
  StringAttr id = b.getStringAttr(name);
  auto axes = llvm::to_vector_of<Attribute>(kernel->getAxes());
  axes.push_back(tile::AxisAttr::get(b.getContext(), id, id,
                                     thinning.positions(kernel.axis(thinning.base).getSize()),
                                     thinning.positions(kernel.extent(thinning.base))));
  kernel->setAxesAttr(b.getArrayAttr(axes));

  b.setInsertionPointAfter(base);
  Value begin = b.map(MapKind::Div, {base.getBegin(), b.integer(thinning.group / thinning.kept)});
  Value groups = b.map(MapKind::Cdiv, {base.getLimit(), b.integer(thinning.group)});
  return tile::AxisOp::create(b, tile::valueType(id, b.getI64Type()), begin,
                              b.map(MapKind::Mul, {groups, b.integer(thinning.kept)}));
}

StoredOperands::StoredOperands(Kernel kernel, const DotPlans &dots) {
  DenseMap<std::pair<Operation *, int64_t>, tile::AxisOp> opened;
  auto store = [&](Value value, StringAttr base, int64_t group, int64_t kept, StringRef suffix) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `sparseOperand` has checked.
    tile::AxisSlice slice = *tile::AxisSlice::of(value, base);
    Thinning thinning{base, group, kept};
    tile::AxisOp &axis = opened[{slice.axis(), group}];
    if (!axis)
      axis = openAxis(kernel, slice.axis(), thinning, suffix);
    StringAttr id = axis.getType().getAxes().front();
    axes[id] = thinning;
    return std::pair(slice.resample(axis, group / kept), id);
  };
  densifyUnplanned(kernel, dots);
  for (const auto &[dot, plan] : dots.plans) {
    if (!plan.atom->isSparse())
      continue;
    auto sparse = dot->getOperand(sparseSide(plan)).getDefiningOp<tile::SparseOp>();
    auto [values, keptAxis] = store(sparse.getValues(), sparse.getAxisAttr(), tile::kSparseGroup,
                                    tile::kSparseGroup / tile::kKeptSpan, "_kept");
    auto [index, wordAxis] =
        store(sparse.getIndex(), sparse.getAxisAttr(), tile::kWordSpan, 1, "_word");
    OpBuilder builder(dot);
    ofDot[dot] = {tile::SparseOp::create(builder, sparse.getLoc(), values.getType(), values, values,
                                         index, keptAxis),
                  keptAxis, wordAxis};
    dot->setOperand(sparseSide(plan), sparse.getDense());
  }
}

Digit thin(Digit digit, StringRef from, StringRef to, int64_t span) {
  return digit.axis == from ? Digit{to, digit.extent, digit.stride / span} : digit;
}

Layout thin(Layout layout, StringRef from, StringRef to, int64_t span) {
  for (Digit &digit : llvm::concat<Digit>(layout.registers, layout.lanes))
    digit = thin(digit, from, to, span);
  return layout;
}

Layout widen(Layout layout, StringRef from, StringRef to, int64_t span) {
  for (Digit &digit : llvm::concat<Digit>(layout.registers, layout.lanes))
    if (digit.axis == from)
      digit = {to, digit.extent, digit.stride * span};
  return layout;
}

} // namespace hkc
