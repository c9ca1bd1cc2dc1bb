// Evaluates elementwise values at a point, and decides which of them get registers.

#include "Distributor.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

/// A longer chain of elementwise ops gets registers, which bounds the depth of evaluation.
constexpr int kLongestChain = 64;
/// Sums of two numbers within this bound fit 32 bits.
constexpr int64_t kHalfInt32 = int64_t(1) << 30;

Expr Distributor::scalar(Value value) {
  if (auto constant = value.getDefiningOp<tile::ConstantOp>())
    return expr(b.clone(*constant)->getResult(0));
  return expr(scalars.lookup(value));
}

std::pair<Expr, Expr> Distributor::position(StringRef axis, const Point &point) {
  auto weight = [&](const Digit &digit) { return digit.axis == axis ? digit.stride : 0; };
  Expr thread = project(threadCounters(*point.layout), weight).named(axis + "_lane");
  Expr own = project(point.registers, weight);
  if (axis == point.layout->sliceAxis)
    own = own + point.layout->sliceBegin;
  if (axis == point.flippedAxis)
    return {((thread + own) ^ point.flips).named(axis + "_source"), u32(0)};
  return {thread, own};
}

Expr Distributor::element(Value value, Point &point) {
  if (!isa<tile::TileType>(value.getType()))
    return scalar(value);
  if (Value fragment = fragments.lookup(value))
    return get(fragment, indicesAt(point, fragment, block::layoutOf(value)));
  if (auto *found = point.known.find(value); found != point.known.end())
    return found->second;
  Expr computed = evaluate(value.getDefiningOp(), point);
  return point.known[value] = computed;
}

Expr Distributor::clampToInt32(Expr value, Interval range) {
  if (range.low < -kHalfInt32)
    value = value.max(-kHalfInt32);
  if (range.high > kHalfInt32)
    value = value.min(kHalfInt32);
  return narrow(value, i32Type);
}

Expr Distributor::uniformPart(const Affine &sum, Type type) {
  Expr total(b, type, sum.constant);
  for (auto [value, factor] : sum.scalars) {
    Expr term = narrow(scalar(value), type);
    total = factor == -1 ? total - term : total + term * factor;
  }
  return total;
}

Expr Distributor::evaluateLive(block::LiveOp op, Point &point) {
  StringRef axis = op.getType().getAxes().front();
  auto size = int64_t(op.getSize());
  auto group = int64_t(op.getGroup()), kept = int64_t(op.getKept());
  if (op.getFull() && llvm::divideCeilSigned(size, group) * kept >= kernel.extent(axis))
    return {b, boolType, 1};
  Expr count(b, i32Type, size), begin = scalar(op.getBegin()), limit = scalar(op.getLimit());
  if (!op.getFull()) {
    Interval first = index.range(op.getBegin()), last = index.range(op.getLimit());
    if (first.fitsInt32() && last.fitsInt32() &&
        last.low - first.high > INT32_MIN + kernel.extent(axis) &&
        last.high - first.low <= INT32_MAX)
      count = (narrow(limit, i32Type) - narrow(begin, i32Type)).exact().min(size);
    else
      count =
          (begin < limit).select((limit.to(u64Type) - begin.to(u64Type)).min(size).to(i32Type), 0);
    count.named(axis + "_live");
  }
  if (group > 1)
    count = ((count + (group - 1)) >> llvm::Log2_64(group)) * kept;
  // With the lane's part on the right, each register compares with a constant.
  auto [thread, own] = position(axis, point);
  return own.to(i32Type) < (count - thread.to(i32Type)).exact();
}

/// Compares two sums of positions and scalars. Far from the boundary the scalars' difference can be
/// clamped, so each element costs one 32-bit comparison with a constant.
Expr Distributor::comparePositions(tile::MapOp op, Point &point) {
  ValueRange inputs = op.getInputs();
  if (!isa<tile::TileType>(op.getType()) ||
      !tile::elementOf(inputs[0].getType()).isSignlessInteger(64) ||
      !llvm::is_contained(
          {MapKind::Lt, MapKind::Le, MapKind::Gt, MapKind::Ge, MapKind::Eq, MapKind::Ne},
          op.getKind()) ||
      !llvm::all_of(inputs, [&](Value input) { return index.range(input).isModerate(); }))
    return {};
  Affine difference(inputs[1]);
  difference.add(inputs[0], -1);
  Interval range = index.uniformRange(difference);
  if (!difference.tiles.empty() || !range.within(INT64_MIN, INT64_MAX) ||
      !index.positionRange(difference).within(-kHalfInt32 / 2, kHalfInt32 / 2))
    return {};
  bool small = range.within(-kHalfInt32, kHalfInt32);
  Expr right = small
                   ? uniformPart(difference, u32Type)
                   : clampToInt32(uniformPart(difference, u64Type).to(i64Type), range).to(u32Type);
  Expr left = u32(0);
  for (auto [axis, factor] : difference.positions) {
    auto [thread, own] = position(axis, point);
    right = factor == -1 ? right - thread : right + thread * factor;
    left = factor == 1 ? left - own : left + own * -factor;
  }
  return left.to(i32Type).apply(op.getKind(), right.to(i32Type).named("edge"));
}

Expr Distributor::evaluate(Operation *op, Point &point) {
  if (isa<block::PositionOp>(op)) {
    auto [thread, own] = position(block::axisNames(op->getResultTypes()[0]).front(), point);
    return (thread + own).to(i64Type);
  }
  if (auto live = dyn_cast<block::LiveOp>(op))
    return evaluateLive(live, point);
  if (isa<tile::BroadcastOp>(op))
    return element(op->getOperand(0), point);
  auto map = dyn_cast<tile::MapOp>(op);
  if (Expr compared = map ? comparePositions(map, point) : Expr())
    return compared;
  if (map && map->hasAttr(block::kPredicated))
    return call("quick_exp2_unless", tile::elementOf(map.getType()),
                {element(map.getInputs()[0], point), element(map.getInputs()[1], point)}, true);
  auto addend = [&] { return element(op->getOperand(1), point); };
  if (Expr sum = op->hasAttr(block::kFused) ? fuse(op->getOperand(0), addend, point) : Expr())
    return sum.named(tile::nameOf(op->getLoc()));
  auto inputs = llvm::map_to_vector(op->getOperands(), [&](Value v) { return element(v, point); });
  Location outer = b.getLoc();
  b.setLoc(withName(op->getLoc(), {}));
  Expr computed =
      map ? compute(map, inputs)
          : call("::" + cast<tile::ExternOp>(op).getCallee(),
                 tile::elementOf(op->getResultTypes()[0]), llvm::to_vector_of<Value>(inputs), true);
  b.setLoc(outer);
  return computed.named(tile::nameOf(op->getLoc()));
}

void Distributor::lowerElementwise(Operation *op) {
  if (isSkippable(op))
    return scaleUnlessOne(op);
  Value value = op->getResult(0);
  if (!isa<tile::TileType>(value.getType())) {
    Point none;
    Expr computed = evaluate(op, none);
    scalars[value] = computed;
    return;
  }
  if (!block::layoutOf(value))
    return;
  if (op->hasAttr(block::kRarely) && block::layoutOf(op->getOperand(0)))
    return takeUsual(cast<tile::MapOp>(op));
  int depth = 1;
  for (Value operand : op->getOperands())
    depth = std::max(depth, depths.lookup(operand) + 1);
  // Evaluating it in its user must not repeat it: not for a further axis, nor in an inner loop.
  bool fuses = !value.use_empty() && llvm::all_equal(value.getUsers());
  if (Operation *user = fuses ? *value.user_begin() : nullptr) {
    auto wider = [&](Type type) {
      return tile::axesOf(type).size() > tile::axesOf(value.getType()).size();
    };
    fuses = user->getBlock() == op->getBlock() && user->getNumRegions() == 0 &&
            !isa<block::DotOp>(user) && llvm::none_of(user->getOperandTypes(), wider) &&
            llvm::none_of(user->getResultTypes(), wider);
  }
  // A product stays with the sum that it fuses with.
  bool isEnd = depth >= kLongestChain || blockLength >= longestBlock;
  if (fuses &&
      (!isEnd || ((*value.user_begin())->hasAttr(block::kFused) && mapOf(value, MapKind::Mul)))) {
    depths[value] = depth;
    return;
  }
  bind(value, materialise(value));
}

void Distributor::lower(block::ConvertOp op) {
  Value fragment = declareFor(op);
  assign(fragment, op.getType(), op.getInput());
  bind(op, fragment);
}

void Distributor::reduceInto(Value fragment, block::ReduceOp op) {
  const Layout *from = block::layoutOf(op.getInput()), *to = block::layoutOf(op.getType());
  Type type = tile::elementOf(op.getType());
  MapKind kind =
      op.getKind() == tile::ReduceKind::Sum ? MapKind::Add : (op.getKind() == tile::ReduceKind::Max ? MapKind::Max : MapKind::Min);
  // Adding to -0 takes no instruction, and a partial sum ends up added to +0 all the same.
  bool partial = kind == MapKind::Add && type.isF32() &&
                 !llvm::all_of(tile::axesOf(op.getType()), [&](StringAttr axis) {
                   return llvm::is_contained(tile::axesOf(op.getInput().getType()), axis);
                 });
  Value start = partial ? tile::ConstantOp::create(b, type, b.getF32FloatAttr(-0.0F))
                        : reductionIdentity(b, op.getKind(), type);
  auto accumulate = [&](Point &point) {
    SmallVector<Value, 2> at = indicesAt(point, fragment, to);
    auto old = [&] { return get(fragment, at); };
    Expr next = kind == MapKind::Add ? fuse(op.getInput(), old, point) : Expr();
    if (!next) {
      Expr term = operandOf(kind, op.getInput(), element(op.getInput(), point));
      next = kind == MapKind::Add && isa<FloatType>(type) && mapOf(op.getInput(), MapKind::Neg)
                 ? call("plus", type, {old(), term}, true)
                 : old().apply(kind, term);
    }
    set(next, fragment, at);
  };
  if (to && op.getRowByRow()) {
    Value seed = variable("seed", type);
    set(start, seed);
    repeat({from}, to->registers, "row", [&](Point &row) {
      set(get(seed), fragment, indicesAt(row, fragment, to));
      repeat(row, without(from->registers, to->registers), "i", accumulate);
      set(call("lowest_after", type, Value(get(fragment, indicesAt(row, fragment, to)))), seed);
    });
  } else {
    forEach(to, [&](Point &point) { set(start, fragment, indicesAt(point, fragment, to)); });
    forEach(from, accumulate);
  }
  SmallVector<int> crossed;
  for (auto [bit, digit] : llvm::enumerate(from->lanes))
    if (!digit.replicates() && (!to || to->lanes[bit].replicates()))
      crossed.push_back(1 << bit);
  if (!crossed.empty())
    forEach(to, [&](Point &point) {
      SmallVector<Value, 2> at = indicesAt(point, fragment, to);
      for (int mask : crossed) {
        Expr own = get(fragment, at);
        Expr other = call("shuffle_xor<" + Twine(mask) + ">", type, Value(own));
        // Both started from the identity, and so have passed over any NaN.
        set(kind == MapKind::Max && type.isF32() ? call("larger_number", type, {own, other}, true)
                                                 : own.apply(kind, other),
            fragment, at);
      }
    });
}

void Distributor::lower(block::ReduceOp op) {
  const Layout *to = block::layoutOf(op.getType());
  StringRef name = tile::nameOf(op.getLoc());
  Value fragment = declare(op.getType(), name.empty() ? stringifyEnum(op.getKind()) : name);
  reduceInto(fragment, op);
  bind(op, fragment);
  if (!to) {
    Value same = call("uniform", op.getType(), scalars.lookup(op));
    scalars[op] = same;
  }
}

} // namespace hkc
