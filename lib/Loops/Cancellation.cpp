// Follows a change in a maximum through the ops that use it.

#include "hkc/Loops/Cancellation.h"

#include "hkc/Loops/Repairs.h"

#include <numbers>

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc::loops {

Value tiesLeftOutOf(Operation *sum) {
  tile::MapOp choice =
      isa<tile::ReduceOp>(sum) ? mapOf(sum->getOperand(0), MapKind::Select) : nullptr;
  if (!choice || !mapOf(choice.getInputs()[0], MapKind::Eq))
    return {};
  SmallVector<Operation *> earlier;
  for (auto other : sum->getBlock()->getOps<tile::ReduceOp>())
    if (other != sum && axesCrossedBy(other) == axesCrossedBy(sum))
      earlier.push_back(other);
  std::optional<Repair> repair = findRepair(sum, axesCrossedBy(sum).front(), earlier, {});
  return repair && repair->count && behindGuard(repair->shift) == Value(repair->reference)
             ? Value(repair->count)
             : Value();
}

namespace {
/// What becomes of a value when the peak rises by `d`: it gains `rate * d`, or with `scales` it is
/// multiplied by `exp(rate * d)`, all but an offset. A null key of that is the constant 1.
struct Response {
  double rate = 0;
  bool scales = false;
  llvm::SmallMapVector<Value, double, 2> offset;

  void addOffset(Value value, double factor) {
    auto map = value.getDefiningOp<tile::MapOp>();
    if (map && (map.getKind() == MapKind::Add || map.getKind() == MapKind::Sub) &&
        numberOf(map.getInputs()[1])) {
      addOffset(map.getInputs()[0], factor);
      return addOffset(map.getInputs()[1], map.getKind() == MapKind::Add ? factor : -factor);
    }
    Value key = numberOf(value) ? Value() : value;
    if ((offset[key] += factor * numberOf(value).value_or(1)) == 0)
      offset.erase(key);
  }
};

class Responses {
public:
  explicit Responses(Value peak) { known[peak] = {1}; }

  /// False if `op` responds in no way that can be followed.
  bool visit(Operation *op) {
    std::optional<Response> response = respond(op);
    if (response && response->rate != 0)
      known[op->getResult(0)] = *response;
    return response.has_value();
  }
  bool responds(Value value) const { return known.contains(value); }

private:
  using Result = std::optional<Response>;

  Result product(Value a, Value b, double sign) const {
    Response x = known.lookup(a), y = known.lookup(b);
    if (!x.offset.empty() || !y.offset.empty())
      return std::nullopt;
    if ((x.scales || !x.rate) && (y.scales || !y.rate))
      return Response{x.rate + sign * y.rate, true};
    std::optional<double> factor = numberOf(x.rate ? b : a);
    if (!factor || (y.rate && sign < 0))
      return std::nullopt;
    return Response{(x.rate + y.rate) * std::pow(*factor, sign)};
  }

  Result sum(Value a, Value b, double sign) const {
    Response x = known.lookup(a), y = known.lookup(b);
    if (!x.scales && !y.scales)
      return Response{x.rate + sign * y.rate};
    if (x.scales && y.scales)
      return x.rate == y.rate && y.offset.empty() ? Result(x) : std::nullopt;
    if ((x.scales ? y : x).rate || (y.scales && sign < 0))
      return std::nullopt;
    Response both = x.scales ? x : y;
    both.addOffset(x.scales ? b : a, sign);
    return both;
  }

  Result choice(tile::MapOp map) const {
    ValueRange in = map.getInputs();
    Response x = known.lookup(in[1]), y = known.lookup(in[2]);
    if (!x.offset.empty() || !y.offset.empty())
      return std::nullopt;
    if (behindGuard(map) || (x.rate == y.rate && x.scales == y.scales))
      return y;
    Response own = x.rate ? x : y;
    return numberOf(in[x.rate ? 2 : 1]) == (own.scales ? 0 : -INFINITY) ? Result(own)
                                                                        : std::nullopt;
  }

  Result respond(Operation *op) const {
    ValueRange in = op->getOperands();
    Response x = in.empty() ? Response() : known.lookup(in[0]);
    auto when = [](bool holds, const Response &own) { return holds ? Result(own) : std::nullopt; };
    if (isa<tile::DotOp>(op)) {
      Result both = product(in[0], in[1], 1);
      return both && both->scales ? both : std::nullopt;
    }
    if (isSum(op) && x.scales && x.offset.empty()) {
      if (Value count = tiesLeftOutOf(op))
        x.addOffset(count, -1);
      return x;
    }
    auto map = dyn_cast<tile::MapOp>(op);
    if (!map)
      return when(isa<tile::BroadcastOp>(op), x);
    constexpr double ln2 = std::numbers::ln2;
    bool isPlain = x.offset.empty();
    switch (MapKind kind = map.getKind()) {
    case MapKind::Add:
    case MapKind::Sub:
      return sum(in[0], in[1], kind == MapKind::Add ? 1 : -1);
    case MapKind::Mul:
    case MapKind::Div:
      return product(in[0], in[1], kind == MapKind::Mul ? 1 : -1);
    case MapKind::Select:
      return choice(map);
    case MapKind::Convert:
      return x;
    case MapKind::Neg:
      return when(isPlain, {x.scales ? x.rate : -x.rate, x.scales});
    case MapKind::Exp:
    case MapKind::Exp2:
      return when(!x.scales, {x.rate * (kind == MapKind::Exp ? 1 : ln2), true});
    case MapKind::Log:
    case MapKind::Log2:
      return when(x.scales && isPlain, {x.rate / (kind == MapKind::Log ? 1 : ln2)});
    case MapKind::Log1p:
      return when(x.scales && x.offset.size() == 1 && x.offset.lookup({}) == -1, {x.rate});
    default:
      return std::nullopt;
    }
  }

  DenseMap<Value, Response> known;
};
} // namespace

bool cancels(Value peak, ArrayRef<Operation *> ops, function_ref<bool(Operation *)> matters) {
  Responses responses(peak);
  return llvm::all_of(ops, [&](Operation *op) {
    return !matters(op) ||
           llvm::none_of(inputsOf(op), [&](Value input) { return responses.responds(input); }) ||
           responses.visit(op);
  });
}

} // namespace hkc::loops
