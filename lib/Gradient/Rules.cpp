// The derivative of each op that has no region.

#include "Sweep.h"

#include "hkc/Analysis/Dots.h"

#include <numbers>

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc::gradient {

constexpr int kLongestChain = 12;

static AxisList axesOnlyOf(Value value, Value other) {
  AxisList axes = axesOf(value);
  llvm::erase_if(axes, [&](StringAttr axis) { return has(other, axis); });
  return axes;
}

/// The sum of `value` times its gradient, over the axes that `factor` lacks; or null.
///
/// By Euler's theorem that is the same sum for whatever is in proportion to `value`. If all its
/// uses lead to results that have summed the long axes already, those axes need no further pass.
Value Sweep::sumWithGradient(Value value, Value factor, int depth) {
  AxisList extra = axesOnlyOf(value, factor);
  if (!axesOnlyOf(factor, value).empty() || depth == kLongestChain)
    return {};
  if (llvm::none_of(extra, [&](StringAttr axis) { return isLong(kernel, axis); }))
    return depth == 0 ? Value()
                      : reduceOver(b, ReduceKind::Sum,
                                   Expr(b, takeWhole(value)) * Expr(b, value).to(elementOf(factor)),
                                   extra);
  Value total;
  for (Operation *op : scope.ops) {
    if (!llvm::is_contained(inputsOf(op), value))
      continue;
    auto map = dyn_cast<tile::MapOp>(op);
    MapKind kind = map ? map.getKind() : MapKind::Not;
    if (map && !isActive(map))
      continue;
    ValueRange in = op->getOperands();
    bool scales = (isSum(op) && !tiesLeftOutOf(op)) || kind == MapKind::Mul ||
                  kind == MapKind::Neg || kind == MapKind::Convert ||
                  (kind == MapKind::Div && in[0] == value) ||
                  (kind == MapKind::Select && (numberOf(in[1]) == 0 || numberOf(in[2]) == 0));
    if (!scales || llvm::count(in, value) > 1 ||
        gradientType(elementOf(op->getResult(0))) != elementOf(factor))
      return {};
    Value own = sumWithGradient(op->getResult(0), factor, depth + 1);
    if (!own)
      return {};
    total = total ? Expr(b, total) + own : own;
  }
  return total;
}

/// Whether a factor is zero only where it takes no gradient, or where all is lost anyway.
static bool isNonzero(Value factor) {
  if (tile::MapOp choice = mapOf(factor, MapKind::Select))
    return llvm::all_of(choice.getInputs().drop_front(),
                        [](Value side) { return numberOf(side) || isNonzero(side); });
  tile::MapOp quotient = mapOf(factor, MapKind::Div);
  return mapOf(factor, MapKind::Rsqrt) ||
         (quotient && numberOf(quotient.getInputs()[0]).value_or(0) != 0);
}

void Sweep::reverseProduct(tile::MapOp map, Part part) {
  bool divides = map.getKind() == MapKind::Div;
  for (unsigned side : {0, 1}) {
    Value own = map.getInputs()[side], other = map.getInputs()[1 - side];
    if (!isActive(own))
      continue;
    bool isDivisor = divides && side == 1;
    Value shortcut = isDivisor || isNonzero(own) ? sumWithGradient(map, own) : Value();
    Expr g(b, part.value);
    Value gradient = shortcut    ? Expr(b, shortcut) / own
                     : isDivisor ? g * Value(map) / own
                     : divides   ? g / other
                                 : g * other;
    add(own, {isDivisor ? b.map(MapKind::Neg, gradient) : gradient, shortcut ? Value() : part.mask},
        shortcut ? own.getType() : map.getType());
  }
}

Value Sweep::slopeOf(tile::MapOp map, Expr g) {
  Expr x(b, map.getInputs()[0]), y(b, map);
  auto number = [&](double value) { return Expr(b, real(b, value, elementOf(y))); };
  auto of = [&](MapKind kind, Value input) { return Expr(b, b.map(kind, input)); };
  constexpr double ln2 = std::numbers::ln2, bell = 2 * std::numbers::inv_sqrtpi;
  switch (map.getKind()) {
  case MapKind::Neg:
    return of(MapKind::Neg, g);
  case MapKind::Abs:
    return (number(0) < x).select(g, (x < 0).select(of(MapKind::Neg, g), 0));
  case MapKind::Exp:
    return g * y;
  case MapKind::Exp2:
    return g * y * number(ln2);
  case MapKind::Expm1:
    return g * of(MapKind::Exp, x);
  case MapKind::Log:
    return g / x;
  case MapKind::Log2:
    return g / (x * number(ln2));
  case MapKind::Log1p:
    return g / (x + 1);
  case MapKind::Sqrt:
    return g / (y * 2);
  case MapKind::Rsqrt:
    return g * y * y * y * number(-0.5);
  case MapKind::Tanh:
    return g * (number(1) - y * y);
  case MapKind::Sigmoid:
    return g * y * (number(1) - y);
  case MapKind::Erf:
  case MapKind::Erfc:
    return g * of(MapKind::Exp, of(MapKind::Neg, x * x)) *
           number(map.getKind() == MapKind::Erf ? bell : -bell);
  case MapKind::Sin:
    return g * of(MapKind::Cos, x);
  case MapKind::Cos:
    return of(MapKind::Neg, g * of(MapKind::Sin, x));
  case MapKind::Convert:
    return g;
  default:
    return {};
  }
}

LogicalResult Sweep::reverseMap(tile::MapOp map, Part part) {
  ValueRange in = map.getInputs();
  Expr g(b, part.value);
  auto give = [&](Value input, Value gradient, Value mask = {}) {
    if (mask && part.mask)
      mask = Expr(b, part.mask) & mask;
    add(input, {gradient, mask ? mask : part.mask}, map.getType());
  };
  switch (MapKind kind = map.getKind()) {
  case MapKind::Add:
    give(in[0], g);
    give(in[1], g);
    return success();
  case MapKind::Sub: {
    give(in[0], g);
    auto users = llvm::filter_to_vector(
        scope.ops, [&](Operation *op) { return llvm::is_contained(inputsOf(op), Value(map)); });
    bool isExponent = isActive(in[1]) && users.size() == 1 && users[0]->getNumResults() == 1 &&
                      mapOf(users[0]->getResult(0), MapKind::Exp);
    if (Value shortcut = isExponent ? sumWithGradient(users[0]->getResult(0), in[1]) : Value())
      add(in[1], {b.map(MapKind::Neg, shortcut)}, in[1].getType());
    else
      give(in[1], b.map(MapKind::Neg, part.value));
    return success();
  }
  case MapKind::Mul:
  case MapKind::Div:
    reverseProduct(map, part);
    return success();
  case MapKind::Rem:
    give(in[0], g);
    give(in[1], b.map(MapKind::Neg, Value(g * b.map(MapKind::Floor, b.map(MapKind::Div, in)))));
    return success();
  case MapKind::Max:
  case MapKind::Min: {
    Expr share = Expr(b, in[0]).equals(in[1]).select(g * real(b, 0.5, elementOf(g)), g);
    for (Value input : in)
      give(input, share, Expr(b, input).equals(Value(map)));
    return success();
  }
  case MapKind::Select:
    give(in[1], g, in[0]);
    give(in[2], g, b.map(MapKind::Not, in[0]));
    return success();
  default:
    // Cutting a float's fraction short is a rounding like any other.
    bool rounds = kind == MapKind::Bitcast && untruncated(map);
    Value slope = rounds ? part.value : slopeOf(map, g);
    if (!slope)
      return emitError(map.getLoc()) << "a float that is made from bits has no derivative";
    give(rounds ? untruncated(map) : in[0], slope);
    return success();
  }
}

void Sweep::reverseDot(tile::DotOp dot, Value gradient) {
  // The gradient is rounded as the operands are, so that the tensor cores take it.
  Type full = elementOf(gradient), narrow = b.getBF16Type();
  for (Value operand : dot->getOperands())
    if (Type own = elementOf(operand); own.getIntOrFloatBitWidth() > (isFloat(operand) ? 16 : 8))
      narrow = full;
    else if (own.isF16() && narrow != full)
      narrow = own;
  auto rounded = [&](Value value, Type to) {
    tile::MapOp widened = mapOf(value, MapKind::Convert);
    return widened && elementOf(widened.getInputs()[0]) == to ? widened.getInputs()[0]
                                                              : b.convert(value, to);
  };
  for (unsigned side : {0, 1}) {
    Value own = dot->getOperand(side), other = dot->getOperand(1 - side);
    AxisList summed = axesOnlyOf(dot, own);
    if (!isActive(own))
      continue;
    Type type = tile::valueType(axesOf(own), full);
    Value result =
        summed.empty()
            ? Value(Expr(b, gradient) * b.convert(other, full))
            : tile::DotOp::create(b, type, rounded(gradient, narrow), b.convert(other, narrow),
                                  b.getArrayAttr(llvm::to_vector_of<Attribute>(summed)));
    add(own, {result}, type);
  }
}

/// Whether computing `value` again could round otherwise.
static bool holdsSums(Value value) {
  SetVector<Value> seen(llvm::from_range, ValueRange(value));
  for (size_t next = 0; next < seen.size(); ++next) {
    Value own = seen[next];
    Operation *op = own.getDefiningOp();
    if (!isFloat(own) || (op && tensorOf(op)))
      continue;
    if (op ? isSum(op) || op->getNumRegions() > 0
           : !isa<tile::KernelOp>(own.getParentBlock()->getParentOp()))
      return true;
    if (op)
      seen.insert_range(op->getOperands());
  }
  return false;
}

void Sweep::reverseExtreme(tile::ReduceOp reduce, Value gradient) {
  auto matters = [&](Operation *op) {
    return op->getNumResults() == 0
               ? !isa<tile::PrintOp, tile::AssertOp>(op)
               : hasEffects(op) ||
                     llvm::any_of(op->getResults(), [&](Value own) { return isActive(own); });
  };
  if (cancels(reduce, scope.ops, matters))
    return;
  // What finds the extreme's place belongs to the forward pass, and can be saved with it.
  tile::Builder beside(b.getLoc(), reduce->getNextNode());
  Value x = reduce.getInput(), isChosen;
  AxisList axes = axesCrossedBy(reduce);
  if (holdsSums(x)) {
    Value rest = reduce.getKind() == ReduceKind::Max ? x : beside.map(MapKind::Neg, x);
    isChosen = b.integer(1, b.getI1Type());
    for (StringAttr axis : axes) {
      Value peak = beside.reduce(ReduceKind::Max, rest, axis);
      Value place = tile::ReduceOp::create(beside, tile::valueType(axesOf(peak), b.getI32Type()),
                                           ReduceKind::Argmax, rest, b.getArrayAttr(axis));
      isChosen = Expr(b, isChosen) &
                 Expr(b, place).to(b.getI64Type()).equals(Value(openingOf(kernel, axis)));
      rest = peak;
    }
  } else {
    isChosen = Expr(beside, x).equals(Value(reduce));
    gradient = Expr(b, gradient) /
               reduceOver(beside, ReduceKind::Sum, beside.convert(isChosen, elementOf(x)), axes);
  }
  add(x, {gradient, isChosen}, x.getType());
}

void Sweep::reverseReindex(tile::ReindexOp op, Value gradient) {
  Value input = op.getInput();
  AxisList moved = axesCrossedBy(op);
  auto read = [&](Value value, StringAttr axis, Value at) -> Value {
    AxisList axes = axesOf(value);
    if (!llvm::is_contained(axes, axis))
      return value;
    llvm::erase(axes, axis);
    axes.append(axesOf(at));
    return tile::ReindexOp::create(b, tile::valueType(axes, elementOf(value)), value,
                                   b.getArrayAttr(axis), at);
  };
  // A shift, a slice or a mirror image is undone by another.
  auto shift = op.getCoordinates()[0].getDefiningOp<tile::MapOp>();
  for (unsigned side = 0; moved.size() == 1 && shift && side < 2; ++side) {
    MapKind kind = shift.getKind();
    if (kind != MapKind::Add && kind != MapKind::Sub && kind != MapKind::Xor)
      break;
    auto from = shift.getInputs()[side].getDefiningOp<tile::AxisOp>();
    Value rest = shift.getInputs()[1 - side];
    if (!from || !axesOf(rest).empty() || (idOf(from) != moved[0] && has(input, idOf(from))))
      continue;
    Expr to(b, openingOf(kernel, moved[0]));
    Value back = kind == MapKind::Xor   ? to ^ rest
                 : kind == MapKind::Add ? to - rest
                 : side == 0            ? to + rest
                                        : Expr(b, rest) - to;
    return add(input, {read(gradient, idOf(from), back)}, input.getType());
  }
  // Otherwise each position gathers from all that name it, which need axes apart from its own.
  Values coordinates(op.getCoordinates());
  for (StringAttr axis : moved) {
    if (!has(gradient, axis))
      continue;
    tile::AxisOp own = openingOf(kernel, axis);
    int64_t size = kernel.axis(axis).getSize();
    Value length = size > 0 ? b.integer(size) : (Expr(b, own.getLimit()) - own.getBegin()).max(0);
    Value twin = Expr(b, openAxis(b, kernel, addAxis(kernel, "from", size), b.integer(0), length)) +
                 own.getBegin();
    gradient = read(gradient, axis, twin);
    for (Value &at : coordinates)
      at = read(at, axis, twin);
  }
  Expr names(b, b.getI1Type(), 1);
  for (auto [axis, at] : llvm::zip(moved, coordinates))
    names = names & Expr(b, at).equals(Value(openingOf(kernel, axis)));
  Value terms = names.select({b, gradient}, 0);
  add(input, {terms}, terms.getType());
}

LogicalResult Sweep::reverseExtern(tile::ExternOp call, Value gradient) {
  auto function =
      SymbolTable::lookupNearestSymbolFrom<tile::ExternFnOp>(call, call.getCalleeAttr());
  if (function.getRegion().empty()) {
    InFlightDiagnostic error = emitError(call.getLoc())
                               << "'" << call.getCallee() << "' has no derivative";
    error.attachNote(function.getLoc()) << "give it a 'ref', which is differentiated in its place";
    return error;
  }
  SetVector<Value> inputs(llvm::from_range, call.getInputs());
  inputs.remove_if([&](Value input) { return !isActive(input); });
  auto build = [&] {
    Value result = b.applyToTiles(function.getRegion().front(), call.getInputs()).front();
    Values results{filled(b, result, call.getType())};
    findActive(Values(inputs.getArrayRef()));
    return results;
  };
  FailureOr<Values> gradients = nest(build, gradient, inputs.getArrayRef());
  if (failed(gradients))
    return failure();
  for (auto [input, own] : llvm::zip(inputs, *gradients))
    add(input, {own}, own.getType());
  return success();
}

} // namespace hkc::gradient
