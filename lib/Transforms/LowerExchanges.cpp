// Sends through shared memory whatever must move between threads: conversions, the waves' partial
// reductions, and an atomic's result where several threads hold its position.

#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_LOWEREXCHANGESPASS
#include "hkc/Transforms/Passes.h.inc"

/// Writes `value` to a buffer of its own, and reads it back as `type`.
static Value exchange(ImplicitLocOpBuilder &b, Value value, Type type, StringRef name) {
  Digits digits;
  if (const Layout *from = block::layoutOf(value)) {
    // The buffer runs along the axis on which both sides together have the longest vectors.
    SmallVector<StringRef> axes = block::axisNames(type);
    auto appeal = [&](StringRef axis) {
      int64_t most = vectorElements(type);
      return std::pair(from->runAlong(axis, most).size() +
                           block::layoutOf(type)->runAlong(axis, most).size(),
                       from->lanes.front().axis == axis);
    };
    llvm::stable_sort(axes, [&](StringRef x, StringRef y) { return appeal(x) > appeal(y); });
    for (StringRef axis : axes)
      digits.append(digitsOf(axis, from->extent(axis)));
  }
  Value buffer = createBuffer(b, withName(b.getLoc(), name), type, {binaryFirst(digits)});
  block::WriteOp::create(b, value, buffer);
  return block::ReadOp::create(b, type, buffer);
}

/// Each wave's reduction of `value` to the axes of `type`, all of them in every wave's registers;
/// or null where no waves share what is reduced.
static Value partialsOf(ImplicitLocOpBuilder &b, Value value, tile::ReduceKind kind, Type type) {
  const Layout &input = *block::layoutOf(value);
  Layout whole = input.restrictedTo(block::axisNames(type)), parts = whole;
  for (auto [before, after] : llvm::zip(input.waves, parts.waves))
    if (before != after) {
      after = {b.getStringAttr(block::kWaveAxis).getValue(), before.extent,
               whole.extent(block::kWaveAxis)};
      whole.registers.push_back(after);
    }
  if (parts == whole)
    return {};
  SmallVector<StringAttr> axes(tile::axesOf(type));
  axes.push_back(b.getStringAttr(block::kWaveAxis));
  type = tile::valueType(axes, tile::elementOf(type));
  Value partial = block::ReduceOp::create(b, withName(b.getLoc(), "partial"),
                                          block::withLayout(type, parts), kind, value);
  b.setLoc(withName(b.getLoc(), "partials"));
  return exchange(b, partial, block::withLayout(type, whole), "partials");
}

/// A layout that `from` trades into, and that trades into `to`: one lane bit hands its digit to
/// another, as when a dot's result becomes an operand of 8 bits.
static std::optional<Layout> halfwayBetween(const Layout &from, const Layout &to) {
  for (auto [bit, mine, theirs] : llvm::enumerate(from.lanes, to.lanes))
    if (mine != theirs && llvm::is_contained(to.lanes, mine) && !mine.replicates() &&
        llvm::is_contained(from.registers, theirs) && theirs.extent == 2)
      if (Layout halfway = from.traded(bit, theirs); halfway.tradesInto(to))
        return halfway;
  return std::nullopt;
}

static void lowerReduce(ImplicitLocOpBuilder &b, block::ReduceOp reduce) {
  const Layout &input = *block::layoutOf(reduce.getInput());
  const Layout *result = block::layoutOf(reduce.getType());
  if (result && llvm::equal(input.waves, result->waves, [](Digit before, Digit after) {
        return before.replicates() == after.replicates();
      }))
    return;
  if (Value partials = partialsOf(b, reduce.getInput(), reduce.getKind(), reduce.getType()))
    reduce.getInputMutable().set(partials);
}

static void lowerScan(ImplicitLocOpBuilder &b, block::ScanOp scan) {
  SmallVector<StringAttr> others(scan.getType().getAxes());
  llvm::erase(others, scan.getAxisAttr());
  if (Value totals = partialsOf(b, scan.getInput(), tile::ReduceKind::Sum,
                                tile::valueType(others, scan.getType().getElementType())))
    scan.getTotalsMutable().assign(totals);
}

namespace {
struct LowerExchangesPass
    : KernelPass<impl::LowerExchangesPassBase<LowerExchangesPass>, Form::LaidOut> {
  LogicalResult runOn(Kernel kernel) override {
    SmallVector<Operation *> ops;
    kernel->walk([&](Operation *op) {
      if (isa<block::ConvertOp, block::ReduceOp, block::ScanOp, block::AtomicOp>(op))
        ops.push_back(op);
    });
    for (Operation *op : ops) {
      ImplicitLocOpBuilder b(op->getLoc(), op);
      Value result = op->getResult(0);
      const Layout *to = block::layoutOf(result);
      if (auto reduce = dyn_cast<block::ReduceOp>(op)) {
        lowerReduce(b, reduce);
      } else if (auto scan = dyn_cast<block::ScanOp>(op)) {
        lowerScan(b, scan);
      } else if (isa<block::AtomicOp>(op)) {
        if (result.use_empty() || (to && !to->replicates()))
          continue;
        b.setInsertionPointAfter(op);
        Value shared = exchange(b, result, result.getType(), "old_values");
        result.replaceAllUsesExcept(shared, shared.getDefiningOp()->getPrevNode());
      } else if (Value input = op->getOperand(0); input.getType() == result.getType()) {
        result.replaceAllUsesWith(input);
        op->erase();
      } else if (const Layout *from = block::layoutOf(input);
                 from && !from->tradesInto(*to) && !from->gathersInto(*to)) {
        if (std::optional<Layout> halfway = halfwayBetween(*from, *to);
            halfway && block::bytesOf(input.getType()) == 1) {
          op->setOperand(
              0, block::ConvertOp::create(b, block::withLayout(input.getType(), *halfway), input));
          continue;
        }
        StringRef name = tile::nameOf(input.getLoc());
        result.replaceAllUsesWith(
            exchange(b, input, result.getType(), name.empty() ? "exchange" : name));
        op->erase();
      }
    }
    return success();
  }
};
} // namespace

} // namespace hkc
