// Positions with one quotient share the work that follows from it, but only within a lane.

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_SHAREDRAWSPASS
#include "hkc/Transforms/Passes.h.inc"

static void share(tile::MapOp flags, ArrayRef<Digit> sharing) {
  const Layout &wanted = *block::layoutOf(flags.getType());
  Layout own = wanted;
  for (auto [bit, digit] : llvm::enumerate(wanted.lanes)) {
    Digits spare = binaryFirst(without(own.registers, sharing));
    if (llvm::is_contained(sharing, digit) && !spare.empty() && spare.front().extent == 2 &&
        own.traded(bit, spare.front()).tradesInto(wanted))
      own = own.traded(bit, spare.front());
  }
  if (own == wanted)
    return;
  OpBuilder builder(flags->getBlock(), std::next(flags->getIterator()));
  auto convert = block::ConvertOp::create(builder, flags.getLoc(), flags.getType(), flags);
  flags.getResult().replaceAllUsesExcept(convert, convert);
  flags.getResult().setType(block::withLayout(flags.getType(), own));
}

namespace {
struct ShareDrawsPass : KernelPass<impl::ShareDrawsPassBase<ShareDrawsPass>, Form::LaidOut> {
  LogicalResult runOn(Kernel kernel) override {
    Positional positional(kernel.op);
    kernel->walk([&](tile::MapOp map) {
      if (block::layoutOf(map.getType()) && map->hasAttr(block::kKept))
        share(map, digitsSharingWork(map, positional));
    });
    return success();
  }
};
} // namespace

} // namespace hkc
