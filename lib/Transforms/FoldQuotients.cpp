// Takes an axis away from the quotients that do not change along it, and from all that follows.
// Where a quotient takes a few values in a tile, what it loads is loaded once for each.

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Quotients.h"
#include "hkc/Dialect/Tile/Builder.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_FOLDQUOTIENTSPASS
#include "hkc/Transforms/Passes.h.inc"

namespace {
class Folder {
public:
  explicit Folder(Kernel kernel) : kernel(kernel), index(kernel) {}

  void visit(Operation *op) {
    tile::Builder b(op);
    if (auto map = dyn_cast<tile::MapOp>(op))
      if (Value folded = fold(b, map))
        return replace(b, op, folded);
    if (auto load = dyn_cast<tile::LoadOp>(op))
      if (Value chosen = loadEachGroup(b, load))
        return replace(b, op, chosen);
    if (isa<tile::MapOp, tile::LoadOp>(op) &&
        llvm::any_of(op->getOperands(), [&](Value v) { return narrow.contains(v); }))
      replace(b, op, narrowed(b, op));
  }

  /// Old ops stay until the end, so that the analysis never sees an address used twice.
  SmallVector<Operation *> replaced;

private:
  /// A copy of `op` on the narrow forms of its operands, with `to` in place of `from`.
  Value narrowed(tile::Builder &b, Operation *op, Value from = {}, Value to = {}) {
    Operation *copy = b.clone(*op);
    for (OpOperand &operand : copy->getOpOperands())
      operand.set(operand.get() == from ? to : narrow.lookup_or(operand.get(), operand.get()));
    Value result = copy->getResult(0);
    result.setType(tile::valueType(tile::unionOfAxes(copy->getOperandTypes()),
                                   tile::elementOf(result.getType())));
    return result;
  }

  /// Whether `dividend` is a position plus a multiple of `unit`.
  bool startsAtMultiple(Value dividend, int64_t unit) {
    Affine sum(dividend);
    return sum.constant % unit == 0 && index.range(dividend).isModerate() &&
           llvm::all_of(sum.scalars, [&](auto term) {
             return index.divisor(term.first) % unit * (term.second % unit) % unit == 0;
           });
  }

  Value loadEachGroup(tile::Builder &b, tile::LoadOp load) {
    // A row of indices, such as a page table's, takes a lane only one load as it is.
    if (tile::axesOf(load.getType()).size() == 1 && tile::elementOf(load.getType()).isInteger())
      return {};
    for (Value place : load.getIndices()) {
      std::optional<AxisDivision> quotient = AxisDivision::of(place, MapKind::Div);
      if (!quotient)
        continue;
      auto [dividend, axis, by] = *quotient;
      int64_t groups = groupsIn(kernel.axis(axis).getSize(), by);
      if (groups < 2 || !startsAtMultiple(dividend, by) ||
          llvm::any_of(
              load.getIndices(),
              [&](Value other) {
                return other != place &&
                       llvm::is_contained(block::axisNames(other.getType()), axis);
              }))
        continue;
      Expr first = scalarPart(b, Affine(dividend)), own = (Expr(b, dividend) - first) / by;
      Value chosen = narrowed(b, load, place, first / by);
      for (int64_t group = 1; group < groups; ++group)
        chosen =
            own.equals(group).select({b, narrowed(b, load, place, first / by + group)}, chosen);
      return chosen;
    }
    return {};
  }

  Value fold(tile::Builder &b, tile::MapOp map) {
    bool divides = map.getKind() == MapKind::Div || map.getKind() == MapKind::Rem;
    auto division = divides ? AxisDivision::of(map, map.getKind()) : std::nullopt;
    if (!division || !tile::elementOf(map.getType()).isSignlessInteger(64))
      return {};
    auto [dividend, axis, by] = *division;
    int64_t size = kernel.axis(axis).getSize();
    if (!division->isUniformIn(size) || !startsAtMultiple(dividend, size))
      return {};
    Expr first = scalarPart(b, Affine(dividend));
    if (map.getKind() == MapKind::Div)
      return first / by;
    // In this form it is plainly a multiple of the tile, and within the divisor.
    return Expr(b, dividend) - first + first / size % (by / size) * size;
  }

  void replace(tile::Builder &b, Operation *op, Value value) {
    Value whole = b.broadcast(value, tile::axesOf(op->getResultTypes()[0]));
    if (whole != value)
      narrow[whole] = value;
    op->getResult(0).replaceAllUsesWith(whole);
    replaced.push_back(op);
  }

  Kernel kernel;
  IndexAnalysis index;
  /// What each broadcast that this pass has made stands for.
  DenseMap<Value, Value> narrow;
};
} // namespace

namespace {
struct FoldQuotientsPass
    : KernelPass<impl::FoldQuotientsPassBase<FoldQuotientsPass>, Form::Mapped> {
  LogicalResult runOn(Kernel kernel) override {
    SmallVector<Operation *> ops;
    kernel->walk([&](Operation *op) { ops.push_back(op); });
    // Sparse and scaled atoms take their operands' quotients as they are.
    if (llvm::any_of(ops, llvm::IsaPred<tile::SparseOp>) ||
        llvm::any_of(planDots(kernel).plans, [](auto &dot) { return dot.second.atom->scaled; }))
      return success();
    Folder folder(kernel);
    for (Operation *op : ops)
      folder.visit(op);
    for (Operation *op : folder.replaced)
      op->erase();
    return success();
  }
};
} // namespace

} // namespace hkc
