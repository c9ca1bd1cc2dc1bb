// A loop keeps each tile that it carries whole in registers. Unrolled, the same arithmetic takes
// one element at a time from start to end.

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_UNROLLARITHMETICPASS
#include "hkc/Transforms/Passes.h.inc"

constexpr int64_t kMostSteps = 16, kMostOps = 512;

static void unroll(Kernel kernel, scf::ForOp loop) {
  std::optional<int64_t> lower = constantOf(loop.getLowerBound()),
                         upper = constantOf(loop.getUpperBound());
  auto name = loop->getAttrOfType<StringAttr>(block::kLoopName);
  if (!lower || !upper || constantOf(loop.getStep()) != 1 || *lower < 0 || *upper <= *lower ||
      *upper - *lower > kMostSteps ||
      (*upper - *lower) * int64_t(loop.getBody()->getOperations().size()) > kMostOps ||
      llvm::none_of(loop.getResultTypes(), llvm::IsaPred<tile::TileType>) ||
      !llvm::all_of(loop.getBody()->without_terminator(),
                    llvm::IsaPred<tile::MapOp, tile::ConstantOp, tile::BroadcastOp>) ||
      llvm::any_of(kernel->getSchedule().getAsRange<tile::SettingAttr>(),
                   [&](tile::SettingAttr setting) { return name && name == setting.getSubject(); }))
    return;
  OpBuilder builder(loop);
  SmallVector<Value> carried(loop.getInitArgs());
  for (int64_t step = *lower; step < *upper; ++step) {
    IRMapping values;
    values.map(loop.getInductionVar(), tile::createInteger(builder, loop.getLoc(), step));
    values.map(loop.getRegionIterArgs(), carried);
    for (Operation &op : loop.getBody()->without_terminator())
      builder.clone(op, values);
    for (auto [value, next] : llvm::zip(carried, loop.getYieldedValues()))
      value = values.lookupOrDefault(next);
  }
  loop.replaceAllUsesWith(carried);
  loop.erase();
}

namespace {
struct UnrollArithmeticPass
    : KernelPass<impl::UnrollArithmeticPassBase<UnrollArithmeticPass>, Form::Tile> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk([&](scf::ForOp loop) { unroll(kernel, loop); });
    return success();
  }
};
} // namespace

} // namespace hkc
