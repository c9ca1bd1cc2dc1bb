// Sends the loads that a loop's lanes work on through buffers that are filled ahead.

#include "Boxes.h"

#include "hkc/Analysis/Dots.h"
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

/// Whether a loop has a producer, or whole warpgroups that one could feed.
static bool meritsProducer(Kernel kernel, Block &body) {
  return !body.getOps<block::CopyBoxOp>().empty() ||
         (kernel.waves() + Target::kProducerWaves <= kernel.target().maxWaves() &&
          llvm::any_of(body.getOps<block::DotOp>(), [&](block::DotOp dot) {
            return findAtom(kernel.target(), dot.getAtom())->readsShared();
          }));
}

/// The buffer that TMA fills with the load's tile, or null if it cannot.
static block::AllocOp throughBox(ImplicitLocOpBuilder &b, Kernel kernel, block::LoadOp load) {
  Type type = load.getType();
  if (LoopSchedule(load->getParentOp()).overlap != Overlap::Producer ||
      !meritsProducer(kernel, *load->getBlock()) || load.getOverhangs() ||
      !isBox(kernel, load.getTensor(), load.getIndices(), type, 2, /*asPairs=*/true) ||
      !fillsSlabs(kernel, type, load.getAlong()) || !isKnownToProducer(load))
    return {};
  SmallVector<StringRef> axes = block::axisNames(type);
  bool isPacked = tile::elementOf(type).getIntOrFloatBitWidth() == 4;
  block::AllocOp alloc =
      createBuffer(b, b.getLoc(), isPacked ? b.getIntegerType(8, false) : type,
                   slabLayout(kernel, type, load.getAlong(), axes[axes[0] == load.getAlong()]));
  alloc.setFixed(true);
  copyBox(b, load, alloc);
  return alloc;
}

/// Whether the load is only turned into an operand, of which no two waves hold the same.
static bool becomesOperand(block::LoadOp load) {
  Value value = load;
  while (value.hasOneUse() && isa<tile::MapOp>(*value.user_begin()))
    value = value.user_begin()->getResult(0);
  auto operand = value.hasOneUse() ? dyn_cast<block::ConvertOp>(*value.user_begin()) : nullptr;
  return operand && !block::layoutOf(operand.getType())->replicates() &&
         tile::axesOf(value.getType()) == tile::axesOf(load.getType()) &&
         load.getAlong() == block::layoutOf(operand.getType())->registers.front().axis;
}

/// The buffer that a direct copy fills, or null. It takes what becomes an operand, and the pairs of
/// a four-bit tile, which in registers would be unpacked as they arrive and so not be prefetched.
static block::AllocOp throughCopy(ImplicitLocOpBuilder &b, Kernel kernel, block::LoadOp load) {
  const Target &target = kernel.target();
  Type type = load.getType();
  bool isPacked = tile::elementOf(type).getIntOrFloatBitWidth() == 4;
  Digits digits = binaryFirst(without(kernel.digits(type, load.getAlong()),
                                      isPacked ? Digit{load.getAlong(), 2, 1} : Digit{}));
  if (!target.asyncCopy || !(isPacked || becomesOperand(load)) ||
      kernel.extent(load.getAlong()) % vectorElements(type) != 0)
    return {};
  int64_t vector = kVectorBytes / block::bytesOf(type);
  Layout layout = dealLayout(digits, llvm::Log2_64(vector), target.waveSize, kernel.waves());
  layout.vector = vector;
  if (target.copiesInOrder() &&
      (!Kernel::facts(load.getTensor()).small || layout.lanes.back().replicates() ||
       !llvm::all_of(load->getOperands(), Positional(kernel.op))))
    return {};
  block::AllocOp alloc =
      createBuffer(b, b.getLoc(), isPacked ? b.getIntegerType(8, false) : type, {digits});
  block::CopyOp::create(b, load.getTensor(), load.getIndices(), load.getMasks(), alloc,
                        block::LayoutAttr::get(b.getContext(), layout), Value());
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
