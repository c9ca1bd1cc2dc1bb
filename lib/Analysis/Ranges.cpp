// A sparse forward analysis of integer ranges.
//
// MLIR's own IntegerRangeAnalysis cannot run here: it turns a narrow range into a constant of the
// value's type, which a tile has none of, and takes a loop with a negative step to count down.

#include "hkc/Analysis/Ranges.h"

#include "hkc/Analysis/Index.h"

#include "mlir/Analysis/DataFlow/SparseAnalysis.h"
#include "mlir/Analysis/DataFlow/Utils.h"
#include "mlir/Interfaces/Utils/InferIntRangeCommon.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

constexpr int64_t kNarrowSize = int64_t(1) << 30, kLargestSize = int64_t(1) << 59;

static bool isUnsigned(Type type) { return type.isUnsignedInteger() || type.isInteger(1); }

/// What is no integer has one bit, of which nothing is known.
static ConstantIntRanges anyOf(Type type) {
  return ConstantIntRanges::maxRange(type.isInteger() ? type.getIntOrFloatBitWidth() : 1);
}

static Interval toInterval(const ConstantIntRanges &range, Type type) {
  return isUnsigned(type) ? Interval{range.umin().getZExtValue(), range.umax().getZExtValue()}
                          : Interval{range.smin().getSExtValue(), range.smax().getSExtValue()};
}

static ConstantIntRanges toRange(Interval interval, Type type) {
  if (!interval.fits(type))
    return anyOf(type);
  auto bits = [&](__int128 end) {
    return APInt(64, uint64_t(end)).trunc(type.getIntOrFloatBitWidth());
  };
  return ConstantIntRanges::range(bits(interval.low), bits(interval.high), !isUnsigned(type));
}

bool Interval::fits(Type type) const {
  Interval whole = toInterval(anyOf(type), type);
  return low >= whole.low && high <= whole.high;
}

Interval Interval::operator*(Interval other) const {
  constexpr __int128 cap = __int128(1) << 100;
  if (!within(INT64_MIN, INT64_MAX) || !other.within(INT64_MIN, INT64_MAX))
    return {-cap, cap};
  auto corners = {low * other.low, low * other.high, high * other.low, high * other.high};
  return {std::clamp(std::min(corners), -cap, cap), std::clamp(std::max(corners), -cap, cap)};
}

/// The language rounds down or up, and gives 0 for a divisor of 0.
static ConstantIntRanges inferQuotient(bool up, Type type, ArrayRef<ConstantIntRanges> inputs) {
  Interval by = toInterval(inputs[1], type);
  if (by.low < 0 || by.high == 0)
    return anyOf(type);
  auto *infer = isUnsigned(type) ? intrange::inferDivU : intrange::inferFloorDivS;
  ConstantIntRanges range =
      infer({inputs[0], toRange({std::max<__int128>(by.low, 1), by.high}, type)});
  // MLIR's rule for rounding up gives the least integer's quotients the wrong sign.
  if (up && by.high > 1)
    range = toRange(toInterval(range, type) + Interval{0, 1}, type);
  return by.low == 0 ? range.rangeUnion(toRange({0, 0}, type)) : range;
}

ConstantIntRanges inferRange(MapKind kind, Type from, Type to, ArrayRef<ConstantIntRanges> inputs) {
  if (!from.isInteger() || !to.isInteger())
    return anyOf(to);
  bool natural = isUnsigned(from);
  Interval last = toInterval(inputs.back(), from);
  switch (kind) {
  case MapKind::Convert:
    return toRange(last, to);
  case MapKind::Add:
    return intrange::inferAdd(inputs);
  case MapKind::Sub:
    return intrange::inferSub(inputs);
  case MapKind::Neg:
    return intrange::inferSub({toRange({0, 0}, to), inputs[0]});
  case MapKind::Mul:
    return intrange::inferMul(inputs);
  case MapKind::Min:
    return natural ? intrange::inferMinU(inputs) : intrange::inferMinS(inputs);
  case MapKind::Max:
    return natural ? intrange::inferMaxU(inputs) : intrange::inferMaxS(inputs);
  case MapKind::Select:
    return inputs[1].rangeUnion(inputs[2]);
  case MapKind::Div:
  case MapKind::Cdiv:
    return inferQuotient(kind == MapKind::Cdiv, to, inputs);
  case MapKind::Rem:
    // A remainder has its divisor's sign.
    return last.low > 0 ? toRange({0, last.high - 1}, to) : anyOf(to);
  case MapKind::And:
    // MLIR's rule knows bits, and not that clearing some makes a number no larger.
    return intrange::inferAnd(inputs).intersection(
        ConstantIntRanges::fromUnsigned(APInt::getZero(to.getIntOrFloatBitWidth()),
                                        llvm::APIntOps::umin(inputs[0].umax(), inputs[1].umax())));
  case MapKind::Shr:
    if (!last.within(0, to.getIntOrFloatBitWidth() - 1))
      return anyOf(to);
    return natural ? intrange::inferShrU(inputs) : intrange::inferShrS(inputs);
  default:
    return anyOf(to);
  }
}

namespace {

using RangeLattice = dataflow::Lattice<IntegerValueRange>;
using RangeOf = function_ref<ConstantIntRanges(Value)>;

/// As the number of ranks is.
bool isWidenedHalf(Value value) {
  auto map = value.getDefiningOp<tile::MapOp>();
  return map && map.getKind() == MapKind::Convert && map.getInputs()[0].getType().isInteger(16);
}

/// The range of one value, from those that it is made of.
class Rules {
public:
  explicit Rules(Kernel kernel) : kernel(kernel) {
    int64_t largest = kernel.narrow() ? kNarrowSize - 1 : kLargestSize;
    for (BlockArgument argument : kernel.body().getArguments())
      if (kernel.parameter(argument).getRole() == tile::Role::Size)
        sizes[argument] = {0, largest};
    for (auto shape : kernel.body().getOps<tile::ShapeOp>())
      for (Value size : shape.getSizes())
        if (!constantOf(size))
          sizes[size] = {Kernel::facts(shape.getTensor()).aligned || sizes.lookup(size).low > 0,
                         isWidenedHalf(size) ? UINT16_MAX : largest};
    for (auto shape : kernel.body().getOps<tile::ShapeOp>())
      if (TensorFacts facts = Kernel::facts(shape.getTensor());
          facts.aligned && facts.small && Kernel::isWritten(shape.getTensor()) &&
          block::bytesOf(shape.getTensor().getType()) > 1)
        boundProducts(shape.getSizes());
  }

  /// A tensor that is written has no element twice, so if it is small, so is any product of its
  /// dimensions.
  void boundProducts(ValueRange dims) {
    DenseMap<Value, uint32_t> factors;
    for (auto [dim, size] : llvm::enumerate(dims))
      factors[size] = 1 << dim;
    kernel->walk([&](tile::MapOp map) {
      uint32_t left = factors.lookup(map.getInputs().front()),
               right = factors.lookup(map.getInputs().back());
      if (map.getKind() == MapKind::Mul && left && right && !(left & right)) {
        factors[map] = left | right;
        sizes[map] = {1, kNarrowSize - 1};
      }
    });
  }

  ConstantIntRanges infer(Value value, RangeOf rangeOf) const {
    Type type = tile::elementOf(value.getType());
    if (!type.isInteger() || isa<tile::TensorType>(value.getType()))
      return anyOf(type);
    Operation *op = value.getDefiningOp();
    if (auto size = sizes.find(value); size != sizes.end())
      return toRange(size->second, type);
    if (auto constant = dyn_cast_if_present<tile::ConstantOp>(op))
      return ConstantIntRanges::constant(cast<IntegerAttr>(constant.getValue()).getValue());
    if (std::optional<Steps> steps = stepsOf(value)) {
      auto of = [&](Value part) { return toInterval(rangeOf(part), type); };
      Interval lower = of(steps->lower);
      __int128 high = of(steps->upper).high - 1;
      if (auto point = dyn_cast_if_present<block::CoordinateOp>(op))
        high = std::min(high, (lower + of(point.getIndex()) * of(steps->step)).high);
      return toRange({lower.low, std::max(lower.low, high)}, type);
    }
    if (isa_and_present<block::PositionOp, tile::AxisOp>(op)) {
      int64_t extent = kernel.extent(block::axisNames(value.getType()).front());
      Interval begin =
          op->getNumOperands() ? toInterval(rangeOf(op->getOperand(0)), type) : Interval();
      return extent ? toRange(begin + Interval{0, extent - 1}, type) : anyOf(type);
    }
    if (isa_and_present<block::WorkgroupOp>(op))
      return toRange(
          {cast<OpResult>(value).getResultNumber(), kernel.narrow() ? kNarrowSize : INT32_MAX},
          type);
    if (isa_and_present<tile::BroadcastOp, block::ConvertOp>(op))
      return rangeOf(op->getOperand(0));
    auto map = dyn_cast_if_present<tile::MapOp>(op);
    if (!map)
      return anyOf(type);
    return inferRange(map.getKind(), tile::elementOf(map.getInputs().back().getType()), type,
                      llvm::map_to_vector<3>(map.getInputs(), rangeOf));
  }

private:
  Kernel kernel;
  /// What the launch checks of sizes and of tensors' dimensions.
  DenseMap<Value, Interval> sizes;
};

class RangeAnalysis : public dataflow::SparseForwardDataFlowAnalysis<RangeLattice> {
public:
  RangeAnalysis(DataFlowSolver &solver, const Rules &rules)
      : SparseForwardDataFlowAnalysis(solver), rules(rules) {}

  /// What a loop carries can be anything, so no range grows round by round.
  LogicalResult initialize(Operation *top) override {
    top->walk([&](LoopLikeOpInterface loop) {
      for (Region &region : loop->getRegions())
        for (Value argument : region.getArguments())
          if (!stepsOf(argument))
            setToEntryState(getLatticeElement(argument));
      for (Value result : loop->getResults())
        setToEntryState(getLatticeElement(result));
    });
    return SparseForwardDataFlowAnalysis::initialize(top);
  }

  LogicalResult visitOperation(Operation *op, ArrayRef<const RangeLattice *>,
                               ArrayRef<RangeLattice *> results) override {
    for (RangeLattice *result : results)
      update(result, getProgramPointAfter(op));
    return success();
  }

  void setToEntryState(RangeLattice *lattice) override {
    Value value = lattice->getAnchor();
    update(lattice, getProgramPointBefore(value.getParentBlock()));
  }

private:
  /// It waits for what it needs, and `point` is visited again when that has changed.
  void update(RangeLattice *lattice, ProgramPoint *point) {
    bool isReady = true;
    ConstantIntRanges range = rules.infer(lattice->getAnchor(), [&](Value input) {
      const IntegerValueRange &known = getLatticeElementFor(point, input)->getValue();
      isReady &= !known.isUninitialized();
      return known.isUninitialized() ? anyOf(tile::elementOf(input.getType())) : known.getValue();
    });
    if (isReady)
      propagateIfChanged(lattice, lattice->join(IntegerValueRange(range)));
  }

  const Rules &rules;
};

} // namespace

struct Ranges::Solution {
  explicit Solution(Kernel kernel) : rules(kernel) {
    dataflow::loadBaselineAnalyses(solver);
    solver.load<RangeAnalysis>(rules);
    (void)solver.initializeAndRun(kernel.op);
  }

  /// A value that is new, or that the solver found no path to, follows from its inputs.
  ConstantIntRanges rangeOf(Value value, unsigned depth = 0) {
    constexpr unsigned deepest = 200;
    if (const auto *known = solver.lookupState<RangeLattice>(value);
        known && !known->getValue().isUninitialized())
      return known->getValue().getValue();
    if (depth == deepest)
      return anyOf(tile::elementOf(value.getType()));
    ConstantIntRanges range =
        rules.infer(value, [&](Value input) { return rangeOf(input, depth + 1); });
    (void)solver.getOrCreateState<RangeLattice>(value)->join(IntegerValueRange(range));
    return range;
  }

  Rules rules;
  DataFlowSolver solver{DataFlowConfig().setInterprocedural(false)};
};

Ranges::Ranges(Kernel kernel) : kernel(kernel) {}
Ranges::~Ranges() = default;

Interval Ranges::range(Value value) {
  if (!solution)
    solution = std::make_unique<Solution>(kernel);
  return toInterval(solution->rangeOf(value), tile::elementOf(value.getType()));
}

void Ranges::forget(Value value) {
  if (solution)
    solution->solver.eraseState(value);
}

} // namespace hkc
