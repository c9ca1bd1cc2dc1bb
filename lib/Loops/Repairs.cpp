// Finds the repair of a reduction from the form of its term.

#include "hkc/Loops/Repairs.h"

#include <numbers>

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc::loops {

/// A term is followed this far.
constexpr size_t kLongestChain = 64;

Value behindGuard(Value value) {
  tile::MapOp choice = mapOf(value, MapKind::Select);
  tile::MapOp test = choice ? mapOf(choice.getInputs()[0], MapKind::Eq) : nullptr;
  return test && test.getInputs()[0] == choice.getInputs()[2] &&
                 numberOf(test.getInputs()[1]) == -INFINITY &&
                 std::isfinite(numberOf(choice.getInputs()[1]).value_or(NAN))
             ? choice.getInputs()[2]
             : Value();
}

/// Whether `value` is the result of `extreme`, perhaps by way of the narrow type that it came from.
static bool isResultOf(Value value, tile::ReduceOp extreme) {
  tile::MapOp widened = mapOf(extreme.getInput(), MapKind::Convert),
              again = mapOf(value, MapKind::Convert);
  tile::MapOp narrowed = again ? mapOf(again.getInputs()[0], MapKind::Convert) : nullptr;
  return value == extreme || (widened && narrowed && narrowed.getInputs()[0] == extreme &&
                              elementOf(narrowed) == elementOf(widened.getInputs()[0]) &&
                              elementOf(narrowed).getIntOrFloatBitWidth() < 32);
}

namespace {
class Finder {
public:
  Finder(Operation *op, StringAttr axis, ArrayRef<Operation *> earlier,
         const DenseSet<Value> &dependent)
      : op(op), axis(axis), earlier(earlier), dependent(dependent) {}

  std::optional<Repair> run() {
    auto reduce = dyn_cast<tile::ReduceOp>(op);
    for (auto attempt : {&Finder::isTied, &Finder::isUntied, &Finder::isCentred})
      if (repair = {}; reduce && (this->*attempt)(reduce))
        return repair;
    repair = {};
    if (!isRealSum(op) || !sumsWeighted(op, true))
      return std::nullopt;
    // A row of nothing but -inf makes NaN of exactly those terms that no mask hides.
    if (repair.masks && !behindGuard(repair.shift))
      return std::nullopt;
    return repair;
  }

private:
  bool isFree(Value value) const { return !dependent.contains(value); }
  bool fitsResult(Value value) const {
    return llvm::all_of(axesOf(value), [&](StringAttr own) { return has(op->getResult(0), own); });
  }
  static bool isRealSum(Operation *own) {
    return isSum(own) && isa<FloatType>(elementOf(own->getResult(0)));
  }

  /// An earlier reduction of `x` itself, which needs no repair.
  tile::ReduceOp reductionOf(Value x, ReduceKind kind) const {
    for (Operation *other : earlier)
      if (auto reduce = dyn_cast<tile::ReduceOp>(other); reduce && reduce.getKind() == kind &&
                                                         reduce.getInput() == x && isFree(x) &&
                                                         fitsResult(reduce))
        return reduce;
    return {};
  }

  bool isPower(Value value) {
    auto power = value.getDefiningOp<tile::MapOp>();
    if (!power || (power.getKind() != MapKind::Exp && power.getKind() != MapKind::Exp2))
      return false;
    if (repair.power)
      return repair.power == power;
    Value exponent = power.getInputs()[0];
    double scale = power.getKind() == MapKind::Exp ? 1 : std::numbers::ln2;
    if (auto map = exponent.getDefiningOp<tile::MapOp>();
        map && (map.getKind() == MapKind::Mul || map.getKind() == MapKind::Div)) {
      bool onLeft = map.getKind() == MapKind::Mul && numberOf(map.getInputs()[0]);
      double factor = numberOf(map.getInputs()[!onLeft]).value_or(0);
      scale = map.getKind() == MapKind::Mul ? scale * factor : scale / factor;
      exponent = map.getInputs()[onLeft];
    }
    tile::MapOp difference = mapOf(exponent, MapKind::Sub);
    if (!difference || !(scale > 0) || !std::isfinite(scale) ||
        !fitsResult(difference.getInputs()[1]))
      return false;
    repair.reference = reductionOf(difference.getInputs()[0], ReduceKind::Max);
    repair.shift = difference.getInputs()[1];
    repair.scale = scale;
    repair.power = repair.reference ? power : nullptr;
    return bool(repair.power);
  }

  bool sumsWeighted(Operation *sum, bool mayMove) {
    ValueRange in = sum->getOperands();
    return in.size() == 1  ? isWeighted(in[0], mayMove)
           : isFree(in[1]) ? isWeighted(in[0], mayMove)
                           : isFree(in[0]) && isWeighted(in[1], mayMove);
  }

  /// With `mayMove`, a factor that is the same all along the axis can wait until after the loop.
  bool isWeighted(Value value, bool mayMove) {
    Operation *own = value.getDefiningOp();
    if (isFree(value) || !has(value, axis) || !own || ++visits > kLongestChain ||
        !isa<FloatType>(elementOf(value)))
      return false;
    if (isPower(value))
      return true;
    Value passed;
    if (!(isRealSum(own)
              ? sumsWeighted(own, mayMove) && (isUnbounded = true)
              : isa<tile::MapOp>(own) && keepsWeight(cast<tile::MapOp>(own), mayMove, passed)))
      return false;
    return repair.chain.try_emplace(own, passed).first->second == passed;
  }

  bool keepsWeight(tile::MapOp map, bool mayMove, Value &passed) {
    ValueRange in = map.getInputs();
    switch (map.getKind()) {
    case MapKind::Mul:
    case MapKind::Div:
      for (unsigned side = 0; side < (map.getKind() == MapKind::Mul ? 2 : 1); ++side) {
        Value term = in[side], factor = in[1 - side];
        if (isFree(term) || !has(term, axis))
          continue;
        if (mayMove && fitsResult(factor) && term.getType() == map.getType())
          passed = term;
        else if (!isFree(factor))
          return false;
        bool holds = isWeighted(term, mayMove);
        isUnbounded |= !passed;
        return holds;
      }
      return false;
    case MapKind::Select:
      repair.masks = true;
      return isFree(in[0]) &&
             (numberOf(in[2]) == 0 ? isWeighted(in[1], mayMove)
                                   : numberOf(in[1]) == 0 && isWeighted(in[2], mayMove));
    case MapKind::Add:
    case MapKind::Sub:
      return isWeighted(in[0], false) && isWeighted(in[1], false) && (isUnbounded = true);
    case MapKind::Neg:
      return isWeighted(in[0], mayMove);
    case MapKind::Convert:
      // A term is rounded at another scale than the formula's. That is as good where the type has
      // the range for both, and fine steps.
      return elementOf(map).getIntOrFloatBitWidth() >= 16 && isWeighted(in[0], mayMove) &&
             !(elementOf(map).isF16() && isUnbounded);
    default:
      return false;
    }
  }

  bool isTie(Value value) {
    repair.tie = mapOf(value, MapKind::Eq);
    for (unsigned side = 0; repair.tie && side < 2; ++side)
      for (ReduceKind kind : {ReduceKind::Max, ReduceKind::Min}) {
        Value x = repair.tie.getInputs()[side], other = repair.tie.getInputs()[1 - side];
        tile::ReduceOp extreme = reductionOf(x, kind);
        Value guarded = kind == ReduceKind::Max ? behindGuard(other) : Value();
        if (extreme && isResultOf(guarded ? guarded : other, extreme)) {
          repair.reference = extreme;
          repair.secondShift = other;
          return true;
        }
      }
    return false;
  }

  bool isTied(tile::ReduceOp reduce) {
    repair.kind = Repair::Kind::Tied;
    auto term = reduce.getInput().getDefiningOp<tile::MapOp>();
    if (!term || !isTie(term.getInputs()[0]))
      return false;
    repair.chain[term] = {};
    if (term.getKind() != MapKind::Select)
      return term.getKind() == MapKind::Convert && reduce.getKind() == ReduceKind::Sum;
    tile::Format format = tile::formatOf(reduce.getType());
    auto rest = unbroadcast(term.getInputs()[2]).getDefiningOp<tile::ConstantOp>();
    return isFree(term.getInputs()[1]) && rest &&
           tile::bitsOf(rest.getValue()) ==
               (reduce.getKind() == ReduceKind::Max   ? tile::identityOfMax(format)
                : reduce.getKind() == ReduceKind::Min ? tile::identityOfMin(format)
                                                      : 0);
  }

  bool isUntied(tile::ReduceOp reduce) {
    repair.kind = Repair::Kind::Untied;
    tile::MapOp term = mapOf(reduce.getInput(), MapKind::Select);
    if (!isRealSum(reduce) || !term || numberOf(term.getInputs()[1]) != 0 ||
        !isTie(term.getInputs()[0]))
      return false;
    tile::ReduceOp tied = repair.reference;
    if (!isPower(term.getInputs()[2]) || repair.reference != tied || !behindGuard(repair.shift))
      return false;
    repair.chain[term] = {};
    for (Operation *other : earlier) {
      auto count = dyn_cast<tile::ReduceOp>(other);
      auto ones = count ? count.getInput().getDefiningOp<tile::MapOp>() : nullptr;
      if (ones && isRealSum(count) && count.getType() == reduce.getType() &&
          ones.getInputs()[0] == repair.tie &&
          (ones.getKind() == MapKind::Convert ||
           (ones.getKind() == MapKind::Select && numberOf(ones.getInputs()[1]) == 1)))
        repair.count = count;
    }
    return bool(repair.count);
  }

  bool isCentred(tile::ReduceOp reduce) {
    repair.kind = Repair::Kind::Centred;
    tile::MapOp product = mapOf(reduce.getInput(), MapKind::Mul);
    auto isOffset = [&](Value value, tile::ReduceOp &sum, Value &shift) {
      tile::MapOp difference = mapOf(value, MapKind::Sub);
      sum = difference ? reductionOf(difference.getInputs()[0], ReduceKind::Sum) : nullptr;
      return sum && sum.getAxes().size() == 1 && fitsResult(shift = difference.getInputs()[1]);
    };
    return isRealSum(reduce) && reduce.getAxes().size() == 1 && product &&
           isOffset(product.getInputs()[0], repair.reference, repair.shift) &&
           isOffset(product.getInputs()[1], repair.second, repair.secondShift);
  }

  Operation *op;
  StringAttr axis;
  ArrayRef<Operation *> earlier;
  const DenseSet<Value> &dependent;
  Repair repair;
  size_t visits = 0;
  /// Whether what has been seen of the term may be far larger than its exponential.
  bool isUnbounded = false;
};
} // namespace

std::optional<Repair> findRepair(Operation *reduction, StringAttr axis,
                                 ArrayRef<Operation *> earlier, const DenseSet<Value> &dependent) {
  return Finder(reduction, axis, earlier, dependent).run();
}

} // namespace hkc::loops
