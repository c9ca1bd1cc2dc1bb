// A re-index becomes its input's formula at other coordinates; searches become reductions.

#include "Restate.h"

#include "Slice.h"
#include "hkc/Loops/Derive.h"
#include "hkc/Loops/Scratch.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc::loops {

constexpr int64_t kMostCarriedRanks = 256;
/// Formulas that are substituted in one another would otherwise grow without bound.
constexpr size_t kMostSubstituted = 200;

std::optional<int64_t> ranksToCarry(Kernel kernel, tile::TopKOp op) {
  std::optional<int64_t> last = constantOf(op.getRank());
  if (auto axis = op.getRank().getDefiningOp<tile::AxisOp>();
      axis && constantOf(axis.getBegin()) == 0)
    last = kernel.axis(idOf(axis)).getSize() - 1;
  return last && *last >= 0 && *last < kMostCarriedRanks ? std::optional(*last + 1) : std::nullopt;
}

bool needsRestating(Kernel kernel, Operation *op) {
  if (isa<tile::AtomicOp>(op))
    return !wholeAxes(kernel, op->getResultTypes()).empty() &&
           llvm::any_of(op->getUsers(), [](Operation *user) {
             return !isa<tile::StoreOp>(user) || !isScratch(tensorOf(user));
           });
  if (llvm::none_of(axesCrossedBy(op), [&](StringAttr axis) { return isWhole(kernel, axis); }))
    return false;
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  auto topK = dyn_cast<tile::TopKOp>(op);
  return isa<tile::ReindexOp>(op) || (reduce && reduce.getKind() == ReduceKind::Argmax) ||
         (topK && !ranksToCarry(kernel, topK));
}

static LogicalResult replace(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
  return success();
}

/// The lowest coordinate at which `mask` holds, or -1.
static Value firstWhere(tile::Builder &b, Value mask, tile::AxisOp axis) {
  Type i32 = b.getI32Type();
  Expr none(b, i32, INT32_MAX);
  Expr found(b, b.reduce(ReduceKind::Min, b.select(mask, b.convert(axis, i32), none), idOf(axis)));
  return found.equals(none).select({b, i32, -1}, found);
}

/// An `i64` that orders as `value` does.
static Value keyOf(tile::Builder &b, Value value) {
  Type i64 = b.getI64Type();
  if (!isa<FloatType>(elementOf(value)))
    return Expr(b, value).to(i64) ^ (elementOf(value).isUnsignedInteger(64) ? INT64_MIN : 0);
  // Adding zero makes the two zeros one.
  Expr bits(b, b.map(MapKind::Bitcast, Value(Expr(b, value).to(b.getF64Type()) + 0), i64));
  return bits ^ ((bits >> 63) & INT64_MAX);
}

/// Finds each rank's key bit by bit, and then the right one among its equals.
static LogicalResult bisect(Kernel kernel, tile::TopKOp op) {
  constexpr int64_t bits = 64;
  tile::Builder b(op);
  tile::AxisOp axis = openingOf(kernel, op.getAxisAttr());
  Type i64 = b.getI64Type(), element = elementOf(op.getInput());
  Expr input(b, op.getInput()), key(b, keyOf(b, input)), isNumber = input.equals(input);
  auto count = [&](Value mask) {
    return Expr(b, b.reduce(ReduceKind::Sum, (isNumber & mask).to(i64), idOf(axis)));
  };
  auto step = [&](OpBuilder &, Location, Value round, ValueRange least) {
    Expr tried = Expr(b, least[0]) + (Expr(b, i64, 1) << (Expr(b, i64, bits - 1) - round));
    scf::YieldOp::create(
        b, Value((Expr(b, op.getRank()) < count(key >= tried)).select(tried, least[0])));
  };
  Expr found(b, scf::ForOp::create(b, b.integer(0), b.integer(bits), b.integer(1),
                                   filled(b, b.integer(INT64_MIN), op.getValue().getType()), step)
                    .getResult(0));
  Expr wanted = Expr(b, op.getRank()) - count(found < key) + 1, ties = isNumber & key.equals(found);
  Value ones = ties.to(i64);
  auto order = tile::ScanOp::create(b, ones.getType(), ones, idOf(axis).getValue(), false);
  {
    OpBuilder::InsertionGuard guard(b);
    Block *sum = b.createBlock(&order.getRegion(), {}, {i64, i64}, {b.getLoc(), b.getLoc()});
    tile::YieldOp::create(b, b.map(MapKind::Add, sum->getArguments()));
  }
  Value isChosen = ties & wanted.equals(order.getResult(0));
  Value value = b.select(isChosen, input, reductionIdentity(b, ReduceKind::Max, element));
  return replace(op, {b.reduce(ReduceKind::Max, value, idOf(axis)), firstWhere(b, isChosen, axis)});
}

/// One position's bits are the sum of all that are not masked.
static LogicalResult pick(Kernel kernel, tile::ReindexOp op) {
  tile::Builder b(op);
  tile::AxisOp axis = openingOf(kernel, op.getAxes()[0]);
  Type element = elementOf(op), word = b.getIntegerType(element.getIntOrFloatBitWidth());
  Expr bits(b, b.map(MapKind::Bitcast, op.getInput(), word));
  Value kept = Expr(b, axis).equals(op.getCoordinates()[0]).select(bits, 0);
  return replace(op, b.map(MapKind::Bitcast, b.reduce(ReduceKind::Sum, kept, idOf(axis)), element));
}

LogicalResult substitute(Kernel kernel, tile::ReindexOp op) {
  AxisList moved = axesCrossedBy(op), brought(tile::unionOfAxes(op.getCoordinates().getTypes()));
  Slice slice(kernel, op.getInput(), moved);
  bool isFormula =
      !slice.carrier && slice.ops.size() <= kMostSubstituted &&
      llvm::all_of(slice.ops, [&](Operation *own) {
        auto load = dyn_cast<tile::LoadOp>(own);
        return own->getNumRegions() == 0 && !isa<tile::AtomicOp, tile::SparseOp>(own) &&
               !(load && isStale(kernel, load, op)) &&
               llvm::none_of(axesCrossedBy(own), [&](StringAttr axis) {
                 return llvm::is_contained(moved, axis) || llvm::is_contained(brought, axis);
               });
      });
  if (!isFormula)
    return failure();
  tile::Builder b(op);
  Copier copier(kernel);
  Expr isLive(b, b.getI1Type(), 1);
  for (auto [id, coordinates] : llvm::zip(moved, op.getCoordinates())) {
    tile::AxisOp axis = openingOf(kernel, id);
    copier.replace(axis, coordinates);
    // Another axis over the same range is live wherever this one is.
    auto other = coordinates.getDefiningOp<tile::AxisOp>();
    if (!other || !isWhole(kernel, id) || other->getOperands() != axis->getOperands())
      isLive = isLive & (Expr(b, coordinates) >= axis.getBegin()) &
               (Expr(b, coordinates) < endOf(b, kernel, axis));
  }
  for (Operation *own : slice.ops)
    copier.copy(b, own);
  Value result = b.select(isLive, copier(op.getInput()), b.constant(0, elementOf(op)));
  return replace(op, filled(b, result, op.getType()));
}

LogicalResult restate(Kernel kernel, Operation *op) {
  if (isa<tile::AtomicOp>(op))
    return spill(kernel, op->getResult(0));
  if (auto moved = dyn_cast<tile::ReindexOp>(op))
    return succeeded(substitute(kernel, moved)) ? success()
           : moved.getAxes().size() == 1 &&
                   wholeAxes(kernel, moved.getCoordinates().getTypes()).empty() &&
                   elementOf(moved).getIntOrFloatBitWidth() >= 8
               ? pick(kernel, moved)
               : spill(kernel, moved.getInput());
  if (auto topK = dyn_cast<tile::TopKOp>(op))
    return bisect(kernel, topK);
  tile::Builder b(op);
  tile::AxisOp axis = openingOf(kernel, axesCrossedBy(op).front());
  Expr input(b, op->getOperand(0));
  return replace(op,
                 firstWhere(b, input.equals(b.reduce(ReduceKind::Max, input, idOf(axis))), axis));
}

} // namespace hkc::loops
