// Sends the loads that a loop's lanes work on through buffers that are filled ahead.

#include "Boxes.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Loops.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_STAGELOADSPASS
#include "hkc/Transforms/Passes.h.inc"

/// Smaller tiles are prefetched in registers.
constexpr int64_t kLeastBytes = 1024;

/// The first op of its block that uses `load`, or something in it.
static Operation *firstUserOf(block::LoadOp load) {
  Operation *first = load->getBlock()->getTerminator();
  for (Operation *user : load->getUsers())
    if (Operation *here = load->getBlock()->findAncestorOpInBlock(*user);
        here->isBeforeInBlock(first))
      first = here;
  return first;
}

/// The buffer that TMA fills with the load's tile, or null if it cannot.
static block::AllocOp throughBox(ImplicitLocOpBuilder &b, Kernel kernel, block::LoadOp load) {
  Type type = load.getType();
  if (LoopSchedule(load->getParentOp()).overlap != Overlap::Producer ||
      load->getBlock()->getOps<block::CopyBoxOp>().empty() || load.getOverhangs() ||
      !isBox(kernel, load.getTensor(), load.getIndices(), type) ||
      !fillsSlabs(kernel, type, load.getAlong()) || !isKnownToProducer(load))
    return {};
  SmallVector<StringRef> axes = block::axisNames(type);
  block::AllocOp alloc =
      createBuffer(b, b.getLoc(), type,
                   slabLayout(kernel, type, load.getAlong(), axes[axes[0] == load.getAlong()]));
  alloc.setFixed(true);
  copyBox(b, load, alloc);
  return alloc;
}

/// The buffer that a direct copy fills with the pairs of a four-bit tile, or null. In registers
/// they would be unpacked as they arrive, and so could not be prefetched.
static block::AllocOp throughCopy(ImplicitLocOpBuilder &b, Kernel kernel, block::LoadOp load) {
  const Target &target = kernel.target();
  Type type = load.getType();
  Digits digits =
      binaryFirst(without(kernel.digits(type, load.getAlong()), Digit{load.getAlong(), 2, 1}));
  if (!target.asyncCopy || tile::elementOf(type).getIntOrFloatBitWidth() != 4 ||
      kernel.extent(load.getAlong()) % vectorElements(type) != 0)
    return {};
  Layout layout = dealLayout(digits, llvm::Log2_32(kVectorBytes), target.waveSize, kernel.waves());
  layout.vector = kVectorBytes;
  if (target.copiesInOrder() &&
      (!Kernel::facts(load.getTensor()).small || layout.lanes.back().replicates() ||
       !llvm::all_of(load->getOperands(), Positional(kernel.op))))
    return {};
  block::AllocOp alloc = createBuffer(
      b, b.getLoc(), tile::valueType(tile::axesOf(type), b.getIntegerType(8, false)), {digits});
  block::CopyOp::create(b, load.getTensor(), load.getIndices(), load.getMasks(), alloc,
                        block::LayoutAttr::get(b.getContext(), layout));
  block::WaitOp::create(b, alloc, 0);
  return alloc;
}

static void stage(Kernel kernel, block::LoadOp load) {
  Type type = load.getType();
  if (!LoopSchedule(load->getParentOp()).hasDots || block::layoutOf(type) || load->use_empty() ||
      tile::axesOf(type).size() != 2 || int64_t(load.getWidth()) != vectorElements(type) ||
      kernel.numElements(type) * block::bytesOf(type) < kLeastBytes || mayChange(load.getTensor()))
    return;
  ImplicitLocOpBuilder b(
      withName(load.getLoc(), kernel.parameter(load.getTensor()).getName().getValue()), load);
  block::AllocOp alloc = throughBox(b, kernel, load);
  if (!alloc && !(alloc = throughCopy(b, kernel, load)))
    return;
  b.setInsertionPoint(firstUserOf(load));
  load.replaceAllUsesWith(block::ReadOp::create(b, load.getLoc(), type, alloc).getResult());
  load.erase();
}

namespace {
struct StageLoadsPass : KernelPass<impl::StageLoadsPassBase<StageLoadsPass>, Form::Placed> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk([&](block::LoadOp load) { stage(kernel, load); });
    return success();
  }
};
} // namespace

} // namespace hkc
