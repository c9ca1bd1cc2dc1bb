// A loop of small dots is over quickly, and the loads behind it, of a bias or a residual, would
// each add a whole trip to memory. It also leaves registers free, in which they can wait.

#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Transforms/KernelPass.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_HOISTLOADSPASS
#include "hkc/Transforms/Passes.h.inc"

/// For a lane: of the loop's results, and of those with all that is hoisted.
constexpr int64_t kMostCarried = 32, kMostRegisters = 80;

static int64_t registersOf(Value value) {
  const Layout *layout = block::layoutOf(value);
  return layout ? layout->numRegisters() : 1;
}

static void hoistAbove(scf::ForOp loop) {
  int64_t registers = llvm::sum_of(llvm::map_range(loop.getResults(), registersOf), int64_t(0));
  auto dots = loop.getOps<block::DotOp>();
  if (registers > kMostCarried || dots.empty() || (*dots.begin()).getChained())
    return;
  Block *body = loop->getBlock();
  DenseSet<Value> written;
  for (Operation &op :
       llvm::make_early_inc_range(llvm::make_range(loop->getIterator(), body->end()))) {
    bool orders = false;
    op.walk([&](Operation *each) {
      orders |= isa<block::AtomicOp, tile::FenceOp, block::MeetOp>(each);
      if (auto store = dyn_cast<block::StoreOp>(each))
        written.insert(tile::baseOf(store.getTensor()));
    });
    if (orders || (&op != loop && op.getNumRegions() > 0))
      return;
    auto load = dyn_cast<block::LoadOp>(op);
    if (!load || !isa<BlockArgument>(load.getTensor()) || written.contains(load.getTensor()) ||
        registers + registersOf(load) > kMostRegisters)
      continue;
    SetVector<Operation *> moved;
    moved.insert(load);
    for (size_t next = 0; next < moved.size(); ++next)
      for (Value operand : moved[next]->getOperands())
        if (Operation *source = operand.getDefiningOp();
            source && source->getBlock() == body && !source->isBeforeInBlock(loop))
          moved.insert(source);
    if (!llvm::all_of(llvm::drop_begin(moved), [](Operation *each) {
          return isRepeatable(each) && !isa<block::LoadOp>(each) &&
                 !block::layoutOf(each->getResult(0));
        }))
      continue;
    for (Operation *each : topologicalSort(moved))
      each->moveBefore(loop);
    registers += registersOf(load);
  }
}

namespace {
struct HoistLoadsPass : KernelPass<impl::HoistLoadsPassBase<HoistLoadsPass>, Form::LaidOut> {
  LogicalResult runOn(Kernel kernel) override {
    SmallVector<scf::ForOp> loops;
    kernel->walk([&](scf::ForOp loop) { loops.push_back(loop); });
    llvm::for_each(loops, hoistAbove);
    return success();
  }
};
} // namespace

} // namespace hkc
