// Gives each axis the size that the schedule has for it, and the extent that its atoms need.

#include "hkc/Analysis/Sparse.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_BINDSCHEDULEPASS
#include "hkc/Transforms/Passes.h.inc"

/// The sides of a dot are padded to at least this, so that all of its atoms fit.
constexpr int64_t kLeastGranule = 16;

static void recordChoices(Kernel kernel) {
  ScheduleAttr schedule = kernel.schedule();
  llvm::MapVector<StringRef, SetVector<int64_t>> chosen;
  for (tile::AxisAttr axis : kernel.axes())
    if (axis.getSize() == 0)
      chosen[axis.getName()].insert(schedule.getTiles().getAs<IntegerAttr>(axis.getId()).getInt());
  // One name can stand for several axes, and a directive would give them all one size.
  for (auto &[name, sizes] : chosen)
    if (sizes.size() == 1)
      kernel.record("tile", "", name, sizes.front());
  if (schedule.getOccupancy())
    kernel.record("occupancy", "", "", schedule.getOccupancy());
  if (schedule.getAccumulate() != Accumulate::Open)
    kernel.record("accumulate", "", "", stringifyEnum(schedule.getAccumulate()));
  // These have had their effect above the pipeline.
  for (tile::SettingAttr own : kernel.settings()) {
    if (auto word = dyn_cast<StringAttr>(own.getValue()); word && own.getDirective() == "batch")
      kernel.record("batch", "", "", word.getValue());
    if (auto count = dyn_cast<IntegerAttr>(own.getValue());
        count && own.getDirective() == "loop" && own.getKey() == "parts")
      kernel.record("loop", own.getSubject(), "parts", count.getInt());
  }
}

static void padAxes(Kernel kernel, const DotPlans &dots) {
  llvm::StringMap<int64_t> granules;
  for (const auto &[op, plan] : dots.plans)
    for (auto [axis, own] : {std::pair{plan.outerAxis, kOuterAxis},
                             {plan.innerAxis, kInnerAxis},
                             {plan.sumAxis, kSumAxis}})
      granules[axis] =
          std::max({granules[axis], plan.atom->extent(own),
                    own == kSumAxis ? leastSum(*plan.atom)
                    : own == kInnerAxis && isNarrow(*plan.atom, kernel.axis(axis).getSize())
                        ? 1
                        : kLeastGranule});
  kernel->walk([&](tile::ScanOp scan) {
    auto whole = int64_t(llvm::PowerOf2Ceil(kernel.axis(scan.getAxis()).getSize()));
    granules[scan.getAxis()] = std::max(granules[scan.getAxis()], whole);
  });
  Builder builder(kernel.op);
  SmallVector<Attribute> axes;
  for (tile::AxisAttr axis : kernel.axes())
    axes.push_back(builder.getAttr<tile::AxisAttr>(
        axis.getId(), axis.getName(), axis.getSize(),
        paddedExtent(axis.getSize(), std::max<int64_t>(granules[axis.getId()], 1))));
  kernel->setAxesAttr(builder.getArrayAttr(axes));
}

namespace {
struct BindSchedulePass
    : KernelPass<impl::BindSchedulePassBase<BindSchedulePass>, Form::Scheduled> {
  LogicalResult runOn(Kernel kernel) override {
    recordChoices(kernel);
    kernel.setSizes(kernel.schedule().getTiles());
    DotPlans dots = planDots(kernel);
    densifyUnplanned(kernel, dots);
    padAxes(kernel, dots);
    IRRewriter rewriter(&getContext());
    kernel->walk([&](tile::SizeOp size) {
      rewriter.setInsertionPoint(size);
      rewriter.replaceOp(size, tile::createInteger(rewriter, size.getLoc(),
                                                   kernel.axis(size.getAxis()).getSize()));
    });
    return success();
  }
};
} // namespace

} // namespace hkc
