// The `tile-expand` pass, and its expansion of scans.

#include "hkc/Transforms/Expand.h"
#include "Expander.h"

using namespace mlir;

namespace hkc {
#define GEN_PASS_DEF_EXPANDPASS
#include "hkc/Transforms/Expand.h.inc"
} // namespace hkc

namespace hkc::expand {
namespace {

using tile::MapKind;

/// Each position holds the scan of `distance` positions; afterwards, of twice as many.
SmallVector<Value> doubleReach(tile::Builder &b, tile::ScanOp op, OpenAxis axis, ValueRange partial,
                               Value distance) {
  Value source = b.map(op.getReverse() ? MapKind::Add : MapKind::Sub, {axis.op, distance});
  Value isLive;
  if (op.getReverse()) {
    Value end = b.map(MapKind::Add, {axis.op.getBegin(), axis.sizeValue(b)});
    isLive = b.map(MapKind::Lt, {source, b.map(MapKind::Min, {end, axis.op.getLimit()})});
  } else {
    isLive = b.map(MapKind::Ge, {source, axis.op.getBegin()});
  }
  SmallVector<Value> arguments;
  for (Value value : partial)
    arguments.push_back(
        tile::ReindexOp::create(b, value.getType(), value, b.getArrayAttr(axis.id), source));
  llvm::append_range(arguments, partial);
  SmallVector<Value> results = b.applyToTiles(op.getRegion().front(), arguments);
  for (auto [result, old] : llvm::zip(results, partial))
    result = b.select(isLive, result, old);
  return results;
}

SmallVector<Value> expandScan(tile::ScanOp op, OpenAxis axis) {
  tile::Builder b(op);
  SmallVector<Value> values = op.getInputs();
  if (axis.size != 0) {
    for (int64_t distance = 1; distance < axis.size; distance *= 2)
      values = doubleReach(b, op, axis, values, b.integer(distance));
    return values;
  }
  Value size = axis.sizeValue(b);
  values.push_back(b.integer(1));
  // Both callbacks are handed `b` itself, with its insertion point moved.
  auto loop = scf::WhileOp::create(
      b, ValueRange(values).getTypes(), values,
      [&](OpBuilder &, Location, ValueRange carried) {
        scf::ConditionOp::create(b, b.map(MapKind::Lt, {carried.back(), size}), carried);
      },
      [&](OpBuilder &, Location, ValueRange carried) {
        SmallVector<Value> next = doubleReach(b, op, axis, carried.drop_back(), carried.back());
        next.push_back(b.map(MapKind::Add, {carried.back(), carried.back()}));
        scf::YieldOp::create(b, next);
      });
  return loop.getResults().drop_back();
}

void expandKernel(tile::KernelOp kernel) {
  OpenAxes axes;
  for (auto axis : kernel.getAxes().getAsRange<tile::AxisAttr>())
    axes[axis.getId()] = {{}, axis.getId(), axis.getSize()};
  kernel.walk([&](Operation *op) {
    SmallVector<Value> results;
    if (auto axis = dyn_cast<tile::AxisOp>(op))
      axes[axis.getType().getAxes()[0]].op = axis;
    else if (auto scan = dyn_cast<tile::ScanOp>(op); scan && !tile::isRunningSum(scan))
      results = expandScan(scan, axes.at(scan.getAxisAttr()));
    else if (auto reindex = dyn_cast<tile::ReindexOp>(op))
      results.assign(1, reload(reindex, axes));
    else if (auto topK = dyn_cast<tile::TopKOp>(op))
      results = expandTopK(topK, axes.at(topK.getAxisAttr()));
    else if (auto reduce = dyn_cast<tile::ReduceOp>(op);
             reduce && reduce.getKind() == tile::ReduceKind::Argmax)
      results = expandArgmax(reduce, axes.at(reduce.getAxes()[0]));
    if (results.empty() || !results.front())
      return;
    op->replaceAllUsesWith(results);
    Value source = op->getOperand(0);
    op->erase();
    // The scheduler would size its tiles for a load that nothing uses any more.
    while (source.use_empty() &&
           isa_and_present<tile::MapOp, tile::LoadOp>(source.getDefiningOp())) {
      Operation *unused = source.getDefiningOp();
      source = unused->getOperand(0);
      unused->erase();
    }
  });
}

struct ExpandPass : impl::ExpandPassBase<ExpandPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(tile::verifyForm(module)) || failed(expandMessages(module)))
      return signalPassFailure();
    for (auto kernel : module.getOps<tile::KernelOp>())
      expandKernel(kernel);
  }
};

} // namespace
} // namespace hkc::expand
