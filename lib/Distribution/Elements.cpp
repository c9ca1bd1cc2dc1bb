// Evaluates elementwise values at a point, and fills fragments with them.

#include "hkc/Distribution/Elements.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::wave::MathKind;

namespace hkc {

/// Sums of two numbers within this bound fit 32 bits.
constexpr int64_t kHalfInt32 = int64_t(1) << 30;

Expr Elements::at(Value value, Point &point) {
  if (!isa<tile::TileType>(value.getType()))
    return fragments.scalar(value);
  if (Value fragment = fragments.lookup(value))
    return b.get(fragment, fragments.indicesAt(point, fragment, block::layoutOf(value)));
  if (auto *found = point.known.find(value); found != point.known.end())
    return found->second;
  Expr computed = evaluate(value.getDefiningOp(), point);
  return point.known[value] = computed;
}

Expr Elements::uniformPart(const Affine &sum, Type type) {
  Expr total(b, type, sum.constant);
  for (auto [value, factor] : sum.scalars) {
    Expr term = b.narrow(fragments.scalar(value), type);
    total = factor == -1 ? total - term : total + term * factor;
  }
  return total;
}

Expr Elements::clampedUniformPart(const Affine &sum) {
  Interval range = index.uniformRange(sum);
  Expr value = uniformPart(sum, b.u64Type).to(b.i64Type);
  if (range.low < -kHalfInt32)
    value = value.max(-kHalfInt32);
  if (range.high > kHalfInt32)
    value = value.min(kHalfInt32);
  return b.narrow(value, b.i32Type).to(b.u32Type);
}

Expr Elements::evaluateLive(block::LiveOp op, Point &point) {
  StringRef axis = op.getType().getAxes().front();
  auto size = int64_t(op.getSize());
  auto group = int64_t(op.getGroup()), kept = int64_t(op.getKept());
  if (op.getFull() && llvm::divideCeilSigned(size, group) * kept >= kernel.extent(axis))
    return b.boolean(true);
  Expr count(b, b.i32Type, size), begin = fragments.scalar(op.getBegin()),
                                  limit = fragments.scalar(op.getLimit());
  if (!op.getFull()) {
    Interval first = index.range(op.getBegin()), last = index.range(op.getLimit());
    if (first.fitsInt32() && last.fitsInt32() &&
        last.low - first.high > INT32_MIN + kernel.extent(axis) &&
        last.high - first.low <= INT32_MAX)
      count = (b.narrow(limit, b.i32Type) - b.narrow(begin, b.i32Type)).exact().min(size);
    else
      count = (begin < limit)
                  .select((limit.to(b.u64Type) - begin.to(b.u64Type)).min(size).to(b.i32Type), 0);
    count.named(axis + "_live");
  }
  if (group > 1)
    count = ((count + (group - 1)) >> llvm::Log2_64(group)) * kept;
  // With the lane's part on the right, each register compares with a constant.
  auto [thread, own] = frame.position(axis, point);
  return own.to(b.i32Type) < (count - thread.to(b.i32Type)).exact();
}

/// Compares two sums of positions and scalars. Far from the boundary the scalars' difference can be
/// clamped, so each element costs one 32-bit comparison with a constant. With a `bounded` axis,
/// this gives instead the bound below which a register's own position along it passes, if there is
/// one.
Expr Elements::comparePositions(tile::MapOp op, Point &point, StringRef bounded) {
  ValueRange inputs = op.getInputs();
  if (!isa<tile::TileType>(op.getType()) ||
      !tile::elementOf(inputs[0].getType()).isSignlessInteger(64) ||
      !llvm::is_contained(
          {MapKind::Lt, MapKind::Le, MapKind::Gt, MapKind::Ge, MapKind::Eq, MapKind::Ne},
          op.getKind()) ||
      !llvm::all_of(inputs, [&](Value input) { return index.range(input).isModerate(); }))
    return {};
  bool isGreater = op.getKind() == MapKind::Gt || op.getKind() == MapKind::Ge;
  bool turns = isGreater && !bounded.empty();
  Affine difference(inputs[!turns]);
  difference.add(inputs[turns], -1);
  if (!bounded.empty() && (difference.positions.lookup(bounded) != -1 ||
                           op.getKind() == MapKind::Eq || op.getKind() == MapKind::Ne))
    return {};
  Interval range = index.uniformRange(difference);
  if (!difference.tiles.empty() || !range.within(INT64_MIN, INT64_MAX) ||
      !index.positionRange(difference).within(-kHalfInt32 / 2, kHalfInt32 / 2))
    return {};
  bool small = range.within(-kHalfInt32, kHalfInt32);
  Expr right = small ? uniformPart(difference, b.u32Type) : clampedUniformPart(difference);
  Expr left = b.u32(0);
  for (auto [axis, factor] : difference.positions) {
    auto [thread, own] = frame.position(axis, point);
    right = factor == -1 ? right - thread : right + thread * factor;
    if (axis != bounded)
      left = factor == 1 ? left - own : left + own * -factor;
  }
  Expr edge = right.to(b.i32Type).named("edge");
  if (bounded.empty())
    return left.to(b.i32Type).apply(op.getKind(), edge);
  return edge - left.to(b.i32Type) + (op.getKind() == MapKind::Le || op.getKind() == MapKind::Ge);
}

/// Where the end of an axis masks what a diagonal has masked with the same value, one comparison
/// with the nearer of the two serves both.
Expr Elements::mergeMasks(tile::MapOp op, Point &point) {
  if (op.getKind() != MapKind::Select)
    return {};
  auto live = op.getInputs()[0].getDefiningOp<block::LiveOp>();
  tile::MapOp inner = mapOf(op.getInputs()[1], MapKind::Select);
  auto diagonal = inner ? inner.getInputs()[0].getDefiningOp<tile::MapOp>() : nullptr;
  if (!live || live.getFull() || !diagonal || fragments.lookup(inner) ||
      inner.getInputs()[2] != op.getInputs()[2])
    return {};
  Expr bound = comparePositions(diagonal, point, live.getType().getAxes().front());
  tile::MapOp below = bound ? mapOf(evaluateLive(live, point), MapKind::Lt) : nullptr;
  if (!below)
    return {};
  return (b.expr(below.getInputs()[0]) < bound.min(below.getInputs()[1]))
      .select(at(inner.getInputs()[1], point), at(op.getInputs()[2], point))
      .named(tile::nameOf(op->getLoc()));
}

/// Divides a position by a power of two digit by digit. Registers that differ only in lower digits
/// then have the very same quotient, and share what is computed from it.
Expr Elements::dividePosition(tile::MapOp op, Point &point) {
  int64_t by = op.getKind() == MapKind::Div ? constantOf(op.getInputs()[1]).value_or(0) : 0;
  if (!llvm::isPowerOf2_64(by) || !tile::elementOf(op.getType()).isSignlessInteger(64) ||
      !point.layout || !point.flippedAxis.empty() || !point.layout->sliceAxis.empty())
    return {};
  Affine sum(op.getInputs()[0]);
  StringRef axis = sum.soleAxis();
  Interval range = index.range(op.getInputs()[0]);
  if (axis.empty() || point.layout->runAlong(axis, by).empty() || !range.within(0, INT32_MAX) ||
      !index.uniformRange(sum).within(0, INT32_MAX) || sum.constant % by != 0 ||
      kernel.extent(axis) % by != 0 || !llvm::all_of(sum.scalars, [&](auto term) {
        return index.divisor(term.first) % by * (term.second % by) % by == 0;
      }))
    return {};
  auto weight = [&](const Digit &digit) { return digit.axis == axis ? digit.stride / by : 0; };
  return (uniformPart(sum, b.u32Type) / by +
          b.project(frame.threadCounters(*point.layout), weight) +
          b.project(point.registers, weight))
      .to(b.i64Type);
}

/// The low or the high word of a product of two words, in 32 bits throughout.
Expr Elements::multiplyWords(tile::MapOp op, Point &point) {
  if (op.getKind() != MapKind::Convert || !tile::elementOf(op.getType()).isUnsignedInteger(32))
    return {};
  tile::MapOp shift = mapOf(op.getInputs()[0], MapKind::Shr);
  bool isHigh = shift && constantOf(shift.getInputs()[1]) == 32;
  tile::MapOp product = mapOf((isHigh ? shift : op).getInputs()[0], MapKind::Mul);
  if (!product || !isa<tile::TileType>(product.getType()) || fragments.lookup(product) ||
      !tile::elementOf(product.getType()).isInteger(64) ||
      !llvm::all_of(product.getInputs(),
                    [&](Value v) { return index.range(v).within(0, UINT32_MAX); }))
    return {};
  Expr left = b.narrow(at(product.getInputs()[0], point), b.u32Type),
       right = b.narrow(at(product.getInputs()[1], point), b.u32Type);
  if (!isHigh && product->hasOneUse())
    return left * right;
  return b.math(isHigh ? MathKind::UpperWord : MathKind::LowerWord, {left, right});
}

Expr Elements::fuse(Value product, function_ref<Expr()> addend, Point &point) {
  tile::MapOp map = mapOf(product, MapKind::Mul);
  if (!map || fragments.lookup(product) || !isa<FloatType>(tile::elementOf(product.getType())))
    return {};
  return b.math(MathKind::Fused,
                {at(map.getInputs()[0], point), at(map.getInputs()[1], point), addend()});
}

Expr Elements::evaluate(Operation *op, Point &point) {
  if (isa<block::PositionOp>(op)) {
    auto [thread, own] = frame.position(block::axisNames(op->getResultTypes()[0]).front(), point);
    return (thread + own).to(b.i64Type);
  }
  if (auto live = dyn_cast<block::LiveOp>(op))
    return evaluateLive(live, point);
  if (isa<tile::BroadcastOp>(op))
    return at(op->getOperand(0), point);
  auto map = dyn_cast<tile::MapOp>(op);
  if (Expr compared = map ? comparePositions(map, point) : Expr())
    return compared;
  if (Expr masked = map ? mergeMasks(map, point) : Expr())
    return masked;
  if (Expr quotient = map ? dividePosition(map, point) : Expr())
    return quotient;
  if (Expr word = map ? multiplyWords(map, point) : Expr())
    return word.named(tile::nameOf(op->getLoc()));
  if (map && map->hasAttr(block::kPredicated))
    return b.math(MathKind::QuickExp2Unless,
                  {at(map.getInputs()[0], point), at(map.getInputs()[1], point)});
  auto addend = [&] { return at(op->getOperand(1), point); };
  if (Expr sum = op->hasAttr(block::kFused) ? fuse(op->getOperand(0), addend, point) : Expr())
    return sum.named(tile::nameOf(op->getLoc()));
  auto inputs = llvm::map_to_vector(op->getOperands(), [&](Value v) { return at(v, point); });
  Location outer = b.getLoc();
  b.setLoc(withName(op->getLoc(), {}));
  Expr computed = map ? arithmetic.compute(map, inputs)
                      : b.make<tile::ExternOp>(tile::elementOf(op->getResultTypes()[0]),
                                               cast<tile::ExternOp>(op).getCallee(),
                                               llvm::to_vector_of<Value>(inputs));
  b.setLoc(outer);
  return computed.named(tile::nameOf(op->getLoc()));
}

void Elements::assign(Value fragment, Type type, Value value) {
  if (decodePairs(fragment, type, value))
    return;
  const Layout *layout = block::layoutOf(type);
  Type narrower = tile::elementOf(type);
  tile::MapOp rounding = fragments.lookup(value) ? nullptr : mapOf(value, tile::MapKind::Convert);
  // LLVM pairs conversions by itself, unless it can move them into their uses or into a selection.
  if (rounding &&
      (!value.hasOneUse() ||
       (kernel.target().hasPairArithmetic && mapOf(rounding.getInputs()[0], MapKind::Select))) &&
      (narrower.isBF16() || narrower.isF16()) && layout &&
      tile::elementOf(rounding.getInputs()[0].getType()).isF32() && !layout->registers.empty() &&
      layout->registers.front().extent == 2) {
    Digit low = layout->registers.front();
    return b.repeat({layout}, without(layout->registers, low), "i", [&](Point &point) {
      Point even = point.with(b.u32(0), low), odd = point.with(b.u32(1), low);
      Value wide = rounding.getInputs()[0];
      Expr pair = b.make<wave::RepackOp>(vectorOf(narrower, 2), wave::RepackKind::ConvertPair,
                                         ValueRange{at(wide, even), at(wide, odd)});
      fragments.unpack(pair, type, fragment, point, low);
    });
  }
  b.forEach(layout, [&](Point &point) {
    Value computed = at(value, point);
    b.set(computed, fragment, fragments.indicesAt(point, fragment, layout));
  });
}

void Elements::reduce(Value fragment, block::ReduceOp op) {
  const Layout *from = block::layoutOf(op.getInput()), *to = block::layoutOf(op.getType());
  Type type = tile::elementOf(op.getType());
  MapKind kind = op.getKind() == tile::ReduceKind::Sum
                     ? MapKind::Add
                     : (op.getKind() == tile::ReduceKind::Max ? MapKind::Max : MapKind::Min);
  // Adding to -0 takes no instruction, and a partial sum ends up added to +0 all the same.
  bool partial = kind == MapKind::Add && type.isF32() &&
                 !llvm::all_of(tile::axesOf(op.getType()), [&](StringAttr axis) {
                   return llvm::is_contained(tile::axesOf(op.getInput().getType()), axis);
                 });
  Value start = partial ? tile::ConstantOp::create(b, type, b.getF32FloatAttr(-0.0F))
                        : reductionIdentity(b, op.getKind(), type);
  auto accumulate = [&](Point &point) {
    SmallVector<Value, 2> place = fragments.indicesAt(point, fragment, to);
    auto old = [&] { return b.get(fragment, place); };
    Expr next = kind == MapKind::Add ? fuse(op.getInput(), old, point) : Expr();
    if (!next) {
      Expr term = arithmetic.operandOf(kind, op.getInput(), at(op.getInput(), point));
      next = kind == MapKind::Add && isa<FloatType>(type) && mapOf(op.getInput(), MapKind::Neg)
                 ? b.math(MathKind::Plus, {old(), term})
                 : old().apply(kind, term);
    }
    b.set(next, fragment, place);
  };
  if (to && op.getRowByRow()) {
    Value seed = b.variable("seed", type);
    b.set(start, seed);
    b.repeat({from}, to->registers, "row", [&](Point &row) {
      b.set(b.get(seed), fragment, fragments.indicesAt(row, fragment, to));
      b.repeat(row, without(from->registers, to->registers), "i", accumulate);
      b.set(b.make<wave::DisguiseOp>(type, wave::DisguiseKind::LowestAfter,
                                     b.get(fragment, fragments.indicesAt(row, fragment, to))),
            seed);
    });
  } else {
    b.forEach(to, [&](Point &point) {
      b.set(start, fragment, fragments.indicesAt(point, fragment, to));
    });
    b.forEach(from, accumulate);
  }
  SmallVector<int> crossed;
  for (auto [bit, digit] : llvm::enumerate(from->lanes))
    if (!digit.replicates() && (!to || to->lanes[bit].replicates()))
      crossed.push_back(1 << bit);
  if (!crossed.empty())
    b.forEach(to, [&](Point &point) {
      SmallVector<Value, 2> place = fragments.indicesAt(point, fragment, to);
      for (int mask : crossed) {
        Expr own = b.get(fragment, place);
        Expr other = b.make<wave::ShuffleXorOp>(type, own, mask);
        // Both started from the identity, and so have passed over any NaN.
        b.set(kind == MapKind::Max && type.isF32() ? b.math(MathKind::LargerNumber, {own, other})
                                                   : own.apply(kind, other),
              fragment, place);
      }
    });
}

Value Elements::materialise(Value value) {
  if (Value known = fragments.lookup(value))
    return known;
  Value fragment = fragments.declareFor(value);
  assign(fragment, value.getType(), value);
  return fragment;
}

/// The `f32` tile that `value` rounds to 8 bits, if the target can do that for two at once.
static Value roundedInPairs(const Target &target, Value value) {
  tile::MapOp rounding = mapOf(value, MapKind::Convert);
  bool isNative = target.hasPairArithmetic && target.f8DotNoise > 0 &&
                  isa<Float8E4M3FNType, Float8E5M2Type>(tile::elementOf(value.getType()));
  return rounding && isNative && tile::elementOf(rounding.getInputs()[0].getType()).isF32()
             ? rounding.getInputs()[0]
             : Value();
}

Value Elements::pack(Value value, const Point &point, ArrayRef<Digit> digits) {
  const Layout *layout = block::layoutOf(value);
  if (Value fragment = fragments.lookup(value); isWholeVector(fragment, layout, digits))
    return b.get(fragment, fragments.indicesAt(point, fragment, layout).front());
  Type storage = storageOf(value.getType());
  if (digits.empty()) {
    Point single = point.with(b.u32(0), {});
    return at(value, single).to(storage);
  }
  if (Value wide = fragments.lookup(value) ? Value() : roundedInPairs(kernel.target(), value);
      wide && countOf(digits) == 4) {
    auto inputs = llvm::map_to_vector(llvm::seq(4), [&](int place) -> Value {
      Point each = point.with(b.u32(place), digits);
      return at(wide, each);
    });
    return b.make<wave::RepackOp>(vectorOf(storage, 4), wave::RepackKind::ConvertPair, inputs);
  }
  Value packed = b.variable("packed", vectorOf(storage, countOf(digits)));
  b.repeat(point, digits, "e", [&](Point &each) {
    b.set(at(value, each).to(storage), packed, Value(each.registers.back().value));
  });
  return b.get(packed);
}

} // namespace hkc
