// Decides which tiles live in the registers that only the matrix units can compute with.
//
// A sum that a loop carries and only a dot touches needs no other kind. Where the ordinary
// registers cannot hold everything, putting such sums there leaves the loop with no moves between
// the two kinds. LLVM then gives every dot of the kernel such a result, so where lanes compute with
// some results, the sums stay ordinary and it is the operands that overflow to the accumulators.

#include "hkc/Analysis/Pressure.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_PINSUMSPASS
#include "hkc/Transforms/Passes.h.inc"

/// The estimate leaves out this many registers of a kernel that is that large.
constexpr int64_t kUnseenRegisters = 24;

static bool onlyAccumulates(block::DotOp dot) {
  auto carried = dyn_cast<BlockArgument>(dot.getSum());
  return carried && carried.hasOneUse() && dot->hasOneUse() &&
         isa<scf::YieldOp>(*dot->user_begin());
}

/// Marks each loop that `sum` leaves as a result.
static void pin(Value sum) {
  while (sum.hasOneUse() && isa<scf::YieldOp>(*sum.user_begin())) {
    auto loop = dyn_cast<scf::ForOp>(sum.user_begin()->getParentOp());
    if (!loop)
      return;
    SmallVector<int64_t> positions{sum.use_begin()->getOperandNumber()};
    if (auto others = loop->getAttrOfType<DenseI64ArrayAttr>(block::kPinned))
      llvm::append_range(positions, others.asArrayRef());
    if (!loop->hasAttr(block::kUnrolled))
      loop->setAttr(block::kPinned, Builder(loop).getDenseI64ArrayAttr(positions));
    sum = loop.getResult(positions.front());
  }
}

namespace {
struct PinSumsPass : KernelPass<impl::PinSumsPassBase<PinSumsPass>, Form::Allocated> {
  LogicalResult runOn(Kernel kernel) override {
    const Target &target = kernel.target();
    int64_t spare = registerShares(kernel).computing - target.ordinaryRegisters;
    if (spare <= 0 ||
        estimatePressure(kernel).registers + kUnseenRegisters <= target.ordinaryRegisters)
      return success();
    SmallVector<block::DotOp> dots;
    kernel->walk([&](block::DotOp dot) { dots.push_back(dot); });
    auto fits = [&](block::DotOp dot) {
      int64_t bytes = 0;
      for (block::DotOp other : dot->getBlock()->getOps<block::DotOp>())
        bytes += block::layoutOf(other.getType())->numRegisters() * block::bytesOf(other.getType());
      return onlyAccumulates(dot) && bytes <= 4 * spare;
    };
    if (llvm::all_of(dots, fits))
      llvm::for_each(dots, pin);
    return success();
  }
};
} // namespace

} // namespace hkc
