// Forms and divisors of index expressions.

#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"

#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

/// Index expressions are shallow. Giving up on deeper ones bounds both time and stack.
constexpr unsigned kAffineDepth = 12, kDeepest = 200;

std::optional<int64_t> constantOf(Value value) {
  IntegerAttr attribute;
  if (!matchPattern(value, m_Constant(&attribute)))
    return std::nullopt;
  const APInt &bits = attribute.getValue();
  if (!attribute.getType().isUnsignedInteger() && bits.getBitWidth() > 1)
    return bits.getSExtValue();
  return bits.isIntN(63) ? std::optional<int64_t>(bits.getZExtValue()) : std::nullopt;
}

tile::MapOp mapOf(Value value, MapKind kind) {
  auto map = value.getDefiningOp<tile::MapOp>();
  return map && map.getKind() == kind ? map : nullptr;
}

static int64_t wrappingProduct(int64_t a, int64_t b) { return int64_t(uint64_t(a) * uint64_t(b)); }

void Affine::add(Value value, int64_t factor, unsigned depth) {
  auto accumulate = [](auto &terms, auto key, int64_t amount) {
    if ((terms[key] = int64_t(uint64_t(terms[key]) + amount)) == 0)
      terms.erase(key);
  };
  if (auto known = constantOf(value)) {
    constant = int64_t(uint64_t(constant) + wrappingProduct(*known, factor));
    return;
  }
  if (!isa<tile::TileType>(value.getType()))
    return accumulate(scalars, value, factor);
  Operation *op = value.getDefiningOp();
  if (isa_and_present<tile::AxisOp, block::PositionOp>(op)) {
    accumulate(positions, block::axisNames(value.getType()).front(), factor);
    if (auto axis = dyn_cast<tile::AxisOp>(op))
      add(axis.getBegin(), factor);
    return;
  }
  if (auto broadcast = dyn_cast_if_present<tile::BroadcastOp>(op))
    return add(broadcast.getInput(), factor, depth);
  auto map = dyn_cast_if_present<tile::MapOp>(op);
  if (map && depth++ < kAffineDepth) {
    ValueRange in = map.getInputs();
    if (map.getKind() == MapKind::Add || map.getKind() == MapKind::Sub) {
      add(in[0], factor, depth);
      return add(in[1], wrappingProduct(factor, map.getKind() == MapKind::Add ? 1 : -1), depth);
    }
    if (map.getKind() == MapKind::Mul)
      for (unsigned side : {0, 1})
        if (auto known = constantOf(in[side]))
          return add(in[1 - side], wrappingProduct(factor, *known), depth);
  }
  accumulate(tiles, value, factor);
}

StringRef Affine::soleAxis() const {
  bool sole = tiles.empty() && positions.size() == 1 && positions.front().second == 1;
  return sole ? positions.front().first : StringRef();
}

StringRef adjacentAxis(Value index) {
  Affine sum(index);
  for (auto [axis, factor] : sum.positions)
    if (factor == 1 && llvm::none_of(sum.tiles, [axis = axis](auto term) {
          return llvm::is_contained(block::axisNames(term.first.getType()), axis);
        }))
      return axis;
  return {};
}

StringRef preferredAxis(Value tensor, ValueRange indices) {
  SmallVector<Value> order(llvm::reverse(indices));
  if (int unit = Kernel::facts(tensor).unitDim; unit >= 0)
    order.insert(order.begin(), indices[unit]);
  for (Value index : order) {
    if (StringRef axis = adjacentAxis(index); !axis.empty())
      return axis;
    if (isa<tile::TileType>(index.getType()))
      return block::axisNames(index.getType()).back();
  }
  return {};
}

std::optional<Steps> stepsOf(Value value) {
  if (auto point = value.getDefiningOp<block::CoordinateOp>())
    return Steps{point.getLower(), point.getUpper(), point.getStep()};
  // MLIR names the owner of the values that a loop carries, too.
  if (scf::ForOp loop = scf::getForInductionVarOwner(value);
      loop && loop.getInductionVar() == value)
    return Steps{loop.getLowerBound(), loop.getUpperBound(), loop.getStep()};
  return std::nullopt;
}

bool isAtMost(Value value, Value bound, bool strictly) {
  // Values share operands, so each answer is kept. One that is too deep to find is "not known".
  llvm::SmallDenseMap<std::pair<Value, int>, bool> answers;
  auto holds = [&](auto &self, Value own, bool strict, unsigned depth) -> bool {
    std::optional<int64_t> a = constantOf(own), b = constantOf(bound);
    if (a && b)
      return strict ? *a < *b : *a <= *b;
    if (own == bound || depth == kDeepest)
      return own == bound && !strict;
    if (auto known = answers.find({own, strict}); known != answers.end())
      return known->second;
    auto ofInput = [&](Value input) { return self(self, input, strict, depth + 1); };
    bool answer = false;
    if (auto steps = stepsOf(own))
      answer = self(self, steps->upper, false, depth + 1);
    else if (auto least = mapOf(own, MapKind::Min))
      answer = llvm::any_of(least.getInputs(), ofInput);
    else if (auto choice = mapOf(own, MapKind::Select))
      answer = llvm::all_of(choice.getInputs().drop_front(), ofInput);
    return answers[{own, strict}] = answer;
  };
  return holds(holds, value, strictly, 0);
}

IndexAnalysis::IndexAnalysis(Kernel kernel) : kernel(kernel), ranges(kernel) {
  for (auto shape : kernel.body().getOps<tile::ShapeOp>())
    if (TensorFacts facts = Kernel::facts(shape.getTensor()); facts.aligned)
      if (Value row = shape.getSizes()[facts.unitDim]; !constantOf(row))
        divisors[row] = std::max(divisors[row], vectorElements(shape.getTensor().getType()));
}

void IndexAnalysis::erase(Operation *op) {
  auto forget = [&](Value value) {
    ranges.forget(value);
    divisors.erase(value);
  };
  op->walk([&](Operation *inner) {
    llvm::for_each(inner->getResults(), forget);
    for (Region &region : inner->getRegions())
      llvm::for_each(region.getArguments(), forget);
  });
  runs.clear();
  op->erase();
}

bool IndexAnalysis::isExact(tile::MapOp op) {
  MapKind kind = op.getKind();
  Interval a = range(op.getInputs().front()), b = range(op.getInputs().back());
  Interval exact = kind == MapKind::Mul   ? a * b
                   : kind == MapKind::Neg ? -a
                                          : a + (kind == MapKind::Add ? b : -b);
  return exact.fits(tile::elementOf(op.getType()));
}

Interval IndexAnalysis::uniformRange(const Affine &sum) {
  Interval total{sum.constant, sum.constant};
  for (auto [value, factor] : sum.scalars)
    total = total + range(value) * Interval{factor, factor};
  return total;
}

Interval IndexAnalysis::positionRange(const Affine &sum) const {
  Interval total{0, 0};
  for (auto [axis, factor] : sum.positions)
    (factor < 0 ? total.low : total.high) += __int128(factor) * (kernel.extent(axis) - 1);
  return total;
}

int64_t IndexAnalysis::divisor(Value value) {
  if (auto known = divisors.find(value); known != divisors.end())
    return known->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  int64_t found = depth < kDeepest ? computeDivisor(value) : 1;
  return divisors[value] = found;
}

int64_t IndexAnalysis::computeDivisor(Value value) {
  if (auto known = constantOf(value))
    return *known == INT64_MIN ? 1 : std::abs(*known);
  if (auto steps = stepsOf(value))
    return std::gcd(divisor(steps->lower), divisor(steps->step));
  auto map = value.getDefiningOp<tile::MapOp>();
  if (!map || !tile::elementOf(value.getType()).isSignlessInteger(64))
    return 1;
  ValueRange in = map.getInputs().drop_front(map.getKind() == MapKind::Select);
  // Wrapping keeps only the powers of two.
  auto surviving = [&](int64_t found) { return isExact(map) ? found : found & -found; };
  switch (map.getKind()) {
  case MapKind::Min:
  case MapKind::Max:
  case MapKind::Select:
    return std::gcd(divisor(in[0]), divisor(in[1]));
  case MapKind::Add:
  case MapKind::Sub:
    return surviving(std::gcd(divisor(in[0]), divisor(in[1])));
  case MapKind::Mul: {
    int64_t a = divisor(in[0]), b = divisor(in[1]), both = 0;
    return surviving(llvm::MulOverflow(a, b, both) ? std::max(a, b) : both);
  }
  case MapKind::Div:
  case MapKind::Cdiv: {
    int64_t a = divisor(in[0]), by = constantOf(in[1]).value_or(0);
    return by > 0 && a % by == 0 ? a / by : 1;
  }
  default:
    return 1;
  }
}

IndexAnalysis::Run IndexAnalysis::run(Value value, StringRef axis, int64_t width) {
  if (!llvm::is_contained(block::axisNames(value.getType()), axis))
    return Run::Constant;
  if (auto known = runs.find({value, axis, width}); known != runs.end())
    return known->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  Run found = depth < kDeepest ? computeRun(value, axis, width) : Run::Other;
  return runs[{value, axis, width}] = found;
}

IndexAnalysis::Run IndexAnalysis::computeRun(Value value, StringRef axis, int64_t width) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<block::PositionOp>(op))
    return Run::Rising;
  if (isa_and_present<tile::BroadcastOp>(op))
    return run(op->getOperand(0), axis, width);
  auto map = dyn_cast_if_present<tile::MapOp>(op);
  if (!map)
    return Run::Other;
  ValueRange in = map.getInputs();
  auto is = [&](Value input, Run kind) { return run(input, axis, width) == kind; };
  if (llvm::all_of(in, [&](Value input) { return is(input, Run::Constant); }))
    return Run::Constant;
  if (!tile::elementOf(value.getType()).isSignlessInteger(64))
    return Run::Other;
  auto risesBeside = [&](Value rising, Value multiple) {
    return is(rising, Run::Rising) && is(multiple, Run::Constant) && divisor(multiple) % width == 0;
  };
  switch (map.getKind()) {
  case MapKind::Add:
    return risesBeside(in[0], in[1]) || risesBeside(in[1], in[0]) ? Run::Rising : Run::Other;
  case MapKind::Sub:
    return risesBeside(in[0], in[1]) ? Run::Rising : Run::Other;
  case MapKind::Div:
    return risesBeside(in[0], in[1]) && range(in[1]).low >= 0 ? Run::Constant : Run::Other;
  case MapKind::Rem:
    return risesBeside(in[0], in[1]) && range(in[1]).low > 0 ? Run::Rising : Run::Other;
  default:
    return Run::Other;
  }
}

FailureOr<SetVector<Operation *>> sliceWithin(Operation *scope, ValueRange roots, Value argument,
                                              function_ref<bool(Operation *)> accept) {
  SetVector<Operation *> slice;
  // The flag says that the value's operands are already in the slice.
  SmallVector<std::pair<Value, bool>> work;
  for (Value root : llvm::reverse(roots))
    work.emplace_back(root, false);
  while (!work.empty()) {
    auto [value, ready] = work.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (value == argument || !scope->isAncestor(value.getParentBlock()->getParentOp()) ||
        slice.contains(op))
      continue;
    if (!op || !accept(op))
      return failure();
    if (ready) {
      slice.insert(op);
      continue;
    }
    work.emplace_back(value, true);
    for (Value operand : llvm::reverse(op->getOperands()))
      work.emplace_back(operand, false);
  }
  return slice;
}

bool isRepeatable(Operation *op) {
  if (auto load = dyn_cast<block::LoadOp>(op))
    return !mayChange(load.getTensor());
  return isa<tile::MapOp, tile::ConstantOp, tile::BroadcastOp, tile::OnOp, block::PositionOp,
             block::LiveOp, block::CoordinateOp, block::WorkgroupOp, block::BoundOp,
             block::AfreshOp>(op);
}

std::array<Value, 3> sourcesOf(OpResult chosen) {
  auto branch = cast<scf::IfOp>(chosen.getOwner());
  return {branch.getCondition(), branch.thenYield().getOperand(chosen.getResultNumber()),
          branch.elseYield().getOperand(chosen.getResultNumber())};
}

Positional::Positional(Operation *root) {
  root->walk([&](Operation *op) {
    if (isa<tile::MapOp, tile::BroadcastOp, block::PositionOp, block::LiveOp>(op) &&
        !op->hasAttr(block::kKept) &&
        llvm::all_of(op->getOperands(), [&](Value operand) { return (*this)(operand); }))
      values.insert(op->getResult(0));
  });
}

Digits digitsSharingWork(tile::MapOp flags, const Positional &positional) {
  constexpr size_t leastOps = 32, mostOps = 1024;
  if (!tile::elementOf(flags.getType()).isInteger(1) ||
      !llvm::all_of(flags.getInputs(), positional) ||
      llvm::any_of(flags.getInputs().getTypes(),
                   [](Type type) { return tile::elementOf(type).isInteger(1); }))
    return {};
  SetVector<Operation *> slice;
  slice.insert(flags);
  for (size_t next = 0; next < slice.size() && next < mostOps; ++next)
    for (Value input : slice[next]->getOperands())
      if (isa<tile::TileType>(input.getType()))
        slice.insert(input.getDefiningOp());
  for (Operation *op : slice) {
    tile::MapOp quotient = mapOf(op->getResult(0), MapKind::Div);
    int64_t by = quotient ? constantOf(quotient.getInputs()[1]).value_or(0) : 0;
    StringRef axis = by > 1 ? Affine(quotient.getInputs()[0]).soleAxis() : "";
    if (axis.empty() || !llvm::isPowerOf2_64(by))
      continue;
    SetVector<Operation *> work;
    work.insert(op);
    for (size_t next = 0; next < work.size(); ++next)
      work.insert_range(llvm::make_filter_range(
          work[next]->getUsers(), [&](Operation *user) { return slice.contains(user); }));
    if (work.size() >= leastOps)
      return digitsOf(axis, by);
  }
  return {};
}

} // namespace hkc
