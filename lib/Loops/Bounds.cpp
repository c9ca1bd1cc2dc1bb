// Derives a loop's bounds from the masks on what it reduces.

#include "Group.h"

#include <map>

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc::loops {
namespace {

/// A bound that no tile gives is rounded outwards to this, so that tiles stay whole and aligned.
constexpr int64_t kMatrixGranule = 128, kPlainGranule = 16;
/// No coordinate comes near this, and sums of a few such numbers do not wrap.
constexpr int64_t kFar = int64_t(1) << 58;
constexpr int kDeepest = 64;

/// A half-open range of coordinates. A null end is the axis's own.
struct Span {
  Value lower, upper;
};

/// An `i64` as a sum of multiples, among them of axes' coordinates.
struct Linear {
  int64_t constant = 0;
  llvm::MapVector<Value, int64_t> terms;

  void add(Value value, int64_t factor, int depth = 0) {
    constexpr int64_t moderate = 1 << 20;
    value = unbroadcast(value);
    auto map = depth < kDeepest / 8 ? value.getDefiningOp<tile::MapOp>() : nullptr;
    MapKind kind = map && isa<tile::TileType>(map.getType()) ? map.getKind() : MapKind::Not;
    auto small = [&](Value own) {
      std::optional<int64_t> number = constantOf(own);
      return number && *number > -moderate && *number < moderate && std::abs(factor) < moderate;
    };
    if (small(value)) {
      constant += factor * constantOf(value).value_or(0);
    } else if (kind == MapKind::Add || kind == MapKind::Sub) {
      add(map.getInputs()[0], factor, depth + 1);
      add(map.getInputs()[1], kind == MapKind::Add ? factor : -factor, depth + 1);
    } else if (kind == MapKind::Neg) {
      add(map.getInputs()[0], -factor, depth + 1);
    } else {
      terms[value] += factor;
    }
  }
};

class Masks {
public:
  Masks(tile::Builder &b, Kernel kernel, const Group &group)
      : b(b), kernel(kernel), group(group), axis(group.axis) {
    for (Operation *op : llvm::concat<Operation *const>(group.members, group.slice))
      granule = isa<tile::DotOp>(op) ? kMatrixGranule : granule;
  }

  Span ofMember(Operation *op) {
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    if (atomic && atomic.getKind() == tile::AtomicKind::Add)
      return outside(atomic.getValues()[0], 0);
    if (auto found = group.repairs.find(op); found != group.repairs.end()) {
      const Repair &repair = found->second;
      bool seesMasked =
          repair.kind == Repair::Kind::Centred || (repair.tie && !behindGuard(repair.secondShift));
      return seesMasked ? Span() : ofMember(repair.reference);
    }
    auto reduce = dyn_cast<tile::ReduceOp>(op);
    if (isa<tile::DotOp>(op) || (reduce && reduce.getKind() == ReduceKind::Sum))
      return derive(op, 0, 0);
    return reduce ? outside(reduce.getInput(),
                            reduce.getKind() == ReduceKind::Max ? -INFINITY : INFINITY)
                  : Span();
  }

  Span either(Span x, Span y) {
    return {x.lower && y.lower ? Value(Expr(b, x.lower).min(y.lower)) : Value(),
            x.upper && y.upper ? Value(Expr(b, x.upper).max(y.upper)) : Value()};
  }

private:
  Span both(Span x, Span y) {
    auto join = [&](MapKind kind, Value one, Value other) {
      return one && other ? b.map(kind, {one, other}) : one ? one : other;
    };
    return {join(MapKind::Max, x.lower, y.lower), join(MapKind::Min, x.upper, y.upper)};
  }

  /// Outside the span, `value` is `filler`.
  Span outside(Value value, double filler, int depth = 0) {
    Operation *op = value.getDefiningOp();
    if (!op || !has(value, idOf(axis)) || depth == kDeepest)
      return {};
    std::pair key(op, filler);
    if (!known.contains(key))
      known[key] = derive(op, filler, depth + 1);
    return known[key];
  }

  Span derive(Operation *op, double filler, int depth) {
    auto of = [&](unsigned input) { return outside(op->getOperand(input), filler, depth); };
    auto reduce = dyn_cast<tile::ReduceOp>(op);
    if (isa<tile::BroadcastOp>(op) ||
        (reduce && reduce.getKind() == ReduceKind::Sum && filler == 0))
      return of(0);
    if (isa<tile::DotOp>(op) && filler == 0)
      return both(of(0), of(1));
    auto map = dyn_cast<tile::MapOp>(op);
    if (!map)
      return {};
    ValueRange in = map.getInputs();
    switch (map.getKind()) {
    case MapKind::Select:
      if (numberOf(in[2]) == filler)
        return both(where(in[0], true), of(1));
      return numberOf(in[1]) == filler ? both(where(in[0], false), of(2)) : either(of(1), of(2));
    case MapKind::Convert:
      return isa<FloatType>(elementOf(map)) && elementOf(map).getIntOrFloatBitWidth() >= 16
                 ? of(0)
                 : Span();
    case MapKind::Mul:
    case MapKind::Div:
      if (filler != 0)
        return numberOf(in[1]) > 0 ? of(0) : Span();
      return map.getKind() == MapKind::Mul ? both(of(0), of(1)) : of(0);
    case MapKind::Add:
      return filler == 0 ? either(of(0), of(1)) : both(of(0), of(1));
    case MapKind::Sub:
      return filler == 0 ? either(of(0), of(1)) : of(0);
    case MapKind::Neg:
      return outside(in[0], -filler, depth);
    case MapKind::Exp:
    case MapKind::Exp2:
      return filler == 0 && !isUnguarded(in[0]) ? outside(in[0], -INFINITY, depth) : Span();
    default:
      return {};
    }
  }

  /// Whether an exponent subtracts a bare maximum, which makes NaN of a row that is all masked.
  static bool isUnguarded(Value exponent) {
    tile::MapOp difference = mapOf(exponent, MapKind::Sub);
    Value shift = difference ? difference.getInputs()[1] : Value();
    return shift && isa_and_present<tile::ReduceOp, scf::ForOp>(shift.getDefiningOp());
  }

  /// Outside the span, `condition` is not `truth`.
  Span where(Value condition, bool truth, int depth = 0) {
    condition = unbroadcast(condition);
    if (group.dependent.contains(condition) || depth == kDeepest / 8)
      return {};
    if (!isa<tile::TileType>(condition.getType())) {
      Value always = axis.getBegin(), never = axis.getLimit();
      if (!truth)
        std::swap(always, never);
      return {b.select(condition, always, never), b.select(condition, never, always)};
    }
    auto map = condition.getDefiningOp<tile::MapOp>();
    if (!map || !has(condition, idOf(axis)))
      return {};
    ValueRange in = map.getInputs();
    MapKind kind = map.getKind();
    if (kind == MapKind::Not)
      return where(in[0], !truth, depth + 1);
    if (kind == MapKind::And || kind == MapKind::Or) {
      Span x = where(in[0], truth, depth + 1), y = where(in[1], truth, depth + 1);
      return (kind == MapKind::And) == truth ? both(x, y) : either(x, y);
    }
    if (!tile::isComparison(kind) || !elementOf(in[0]).isSignlessInteger(64))
      return {};
    if (kind == MapKind::Eq || kind == MapKind::Ne)
      return (kind == MapKind::Eq) == truth ? both(atMost(in[0], in[1], 0), atMost(in[1], in[0], 0))
                                            : Span();
    bool isLess = (kind == MapKind::Lt || kind == MapKind::Le) == truth;
    return atMost(in[!isLess], in[isLess], (kind == MapKind::Lt || kind == MapKind::Gt) == truth);
  }

  /// Where `x + gap <= y` can hold.
  Span atMost(Value x, Value y, int64_t gap, int64_t sign = 1) {
    if (tile::MapOp distance = mapOf(x, MapKind::Abs); distance && sign == 1)
      return both(atMost(distance.getInputs()[0], y, gap),
                  atMost(distance.getInputs()[0], y, gap, -1));
    Linear slack{-gap};
    slack.add(y, 1);
    slack.add(x, -sign);
    int64_t slope = slack.terms.lookup(axis);
    slack.terms.erase(axis);
    if (std::abs(slope) != 1 || llvm::any_of(slack.terms, [&](auto term) {
          return !term.first.template getDefiningOp<tile::AxisOp>() &&
                 !wholeAxes(kernel, term.first.getType()).empty();
        }))
      return {};
    // The most that the other terms can be, or for a lower bound the least of their negation.
    Expr opaque(b, b.integer(0)), bound = opaque;
    int64_t constant = slope < 0 ? slack.constant + 1 : -slack.constant;
    for (auto [term, factor] : slack.terms) {
      int64_t own = -slope * factor;
      auto other = term.getDefiningOp<tile::AxisOp>();
      if (other) {
        constant -= factor > 0 ? own : 0;
        bound = bound + Expr(b, factor > 0 ? endOf(b, kernel, other) : other.getBegin()) * own;
      } else {
        ReduceKind extreme = factor > 0 ? ReduceKind::Max : ReduceKind::Min;
        opaque = opaque + Expr(b, reduceOver(b, extreme, term, axesOf(term))) * own;
      }
    }
    bool isTile = constant == 0 && slack.terms.size() == 1 && constantOf(opaque) == 0;
    bound = bound + opaque.min(kFar).max(-kFar) + constant;
    if (!isTile)
      bound = bound.max(axis.getBegin()) - axis.getBegin();
    if (!isTile)
      bound = (slope < 0 ? bound.cdiv(granule) : bound / granule) * granule + axis.getBegin();
    return slope < 0 ? Span{{}, bound} : Span{bound, {}};
  }

  tile::Builder &b;
  Kernel kernel;
  const Group &group;
  tile::AxisOp axis;
  int64_t granule = kPlainGranule;
  std::map<std::pair<Operation *, double>, Span> known;
};

} // namespace

std::pair<Value, Value> boundsOf(tile::Builder &b, Kernel kernel, const Group &group) {
  tile::AxisOp axis = group.axis;
  if (llvm::any_of(group.slice, [&](Operation *op) {
        return isa<tile::AtomicOp>(op) || llvm::is_contained(axesCrossedBy(op), idOf(axis));
      }))
    return {axis.getBegin(), axis.getLimit()};
  Masks masks(b, kernel, group);
  Span span = masks.ofMember(group.members.front());
  for (Operation *op : llvm::drop_begin(group.members))
    span = masks.either(span, masks.ofMember(op));
  Value lower = axis.getBegin(), upper = axis.getLimit();
  if (span.lower) {
    std::optional<Steps> steps = rangeOf(span.lower);
    lower = steps && steps->lower == lower ? span.lower : Expr(b, span.lower).max(lower);
  }
  if (span.upper) {
    tile::MapOp least = mapOf(span.upper, MapKind::Min);
    upper = least && least.getInputs()[1] == upper ? span.upper : Expr(b, span.upper).min(upper);
  }
  return {lower, upper};
}

} // namespace hkc::loops
