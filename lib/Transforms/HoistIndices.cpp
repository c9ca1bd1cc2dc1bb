// A tile of positions is evaluated wherever it is used. That is too slow for a quotient in a loop.

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_HOISTINDICESPASS
#include "hkc/Transforms/Passes.h.inc"

static bool isSlow(tile::MapOp map) {
  return isa<tile::TileType>(map.getType()) && tile::axesOf(map.getType()).size() == 1 &&
         tile::elementOf(map.getType()).isInteger() &&
         llvm::is_contained({MapKind::Div, MapKind::Rem, MapKind::Cdiv}, map.getKind()) &&
         !constantOf(map.getInputs()[1]);
}

/// Whether it would be evaluated in a loop that it stands before.
static bool entersLoop(tile::MapOp map, const Positional &positional) {
  SetVector<Operation *> users(llvm::from_range, map->getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *user = users[next];
    if (auto loop = user->getParentOfType<LoopLikeOpInterface>(); loop && !loop->isAncestor(map))
      return true;
    auto further = dyn_cast<tile::MapOp>(user);
    if (user->getNumResults() == 1 && positional(user->getResult(0)) &&
        !(further && isSlow(further)))
      users.insert_range(user->getUsers());
  }
  return false;
}

namespace {
struct HoistIndicesPass : KernelPass<impl::HoistIndicesPassBase<HoistIndicesPass>, Form::Block> {
  LogicalResult runOn(Kernel kernel) override {
    Positional positional(kernel.op);
    kernel->walk([&](tile::MapOp map) {
      if (positional(map) && isa<tile::TileType>(map.getType()) &&
          ((isSlow(map) && entersLoop(map, positional)) ||
           !digitsSharingWork(map, positional).empty()))
        map->setAttr(block::kKept, UnitAttr::get(&getContext()));
    });
    return success();
  }
};
} // namespace

} // namespace hkc
