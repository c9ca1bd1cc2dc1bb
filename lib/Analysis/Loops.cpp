// Joins a schedule's entry for a loop with its defaults.

#include "hkc/Analysis/Loops.h"

using namespace mlir;

namespace hkc {

LoopSchedule::LoopSchedule(Operation *op) {
  if (!isa<scf::ForOp, scf::WhileOp>(op) || op->hasAttr(block::kParallel))
    return;
  Kernel kernel = op->getParentOfType<tile::KernelOp>();
  ScheduleAttr schedule = kernel.schedule();
  if (auto own = op->getAttrOfType<StringAttr>(block::kLoopName))
    name = own;
  hasDots = isa<scf::ForOp>(op) && !op->getRegion(0).getOps<block::DotOp>().empty();
  if (hasDots) {
    overlap = schedule.getOverlap();
    stages = schedule.getStages();
  }
  if (ArrayAttr loops = schedule.getLoops())
    for (auto asked : loops.getAsRange<LoopAttr>()) {
      if (asked.getName() != name)
        continue;
      bindsOverlap = asked.getOverlap() != Overlap::Open;
      bindsStages = asked.getStages() > 0;
      overlap = bindsOverlap ? asked.getOverlap() : hasDots ? overlap : Overlap::Interleave;
      if (bindsStages || !hasDots)
        stages = bindsStages ? asked.getStages() : 1 + (overlap != Overlap::None);
    }
  if (hasDots && overlap == Overlap::None && !bindsStages)
    stages = 1;
  takesTurns = hasDots && overlap == Overlap::PingPong && kernel.target().tma;
  if (takesTurns)
    overlap = Overlap::Producer;
}

} // namespace hkc
