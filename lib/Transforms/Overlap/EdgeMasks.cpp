// Finds a loop's edge masks, and the iterations that need them.

#include "EdgeMasks.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

EdgeMasks::EdgeMasks(Kernel kernel, scf::ForOp loop, IndexAnalysis &index) : loop(loop) {
  splittable = constantOf(loop.getStep()) && index.range(loop.getLowerBound()).isModerate() &&
               index.range(loop.getUpperBound()).isModerate();
  if (!splittable)
    return;
  loop.walk([&](Operation *op) {
    if (auto live = dyn_cast<block::LiveOp>(op);
        live && isEdge(live) && !live.getFull() && !live->use_empty())
      edges.push_back(live);
    auto map = dyn_cast<tile::MapOp>(op);
    if (!map)
      return;
    addComparison(map, index);
    auto outer = map.getInputs().front().getDefiningOp<block::LiveOp>();
    if (map.getKind() == MapKind::Select && outer && loop.isDefinedOutsideOfLoop(outer) &&
        int64_t(outer.getSize()) == kernel.numElements(outer.getType()) &&
        index.range(outer.getBegin()).isModerate())
      selections.push_back(map);
  });
}

void EdgeMasks::addComparison(tile::MapOp map, IndexAnalysis &index) {
  MapKind kind = map.getKind();
  if (tile::axesOf(map.getType()).size() < 2 ||
      !llvm::is_contained({MapKind::Lt, MapKind::Le, MapKind::Gt, MapKind::Ge}, kind) ||
      !tile::elementOf(map.getInputs()[0].getType()).isSignlessInteger(64) ||
      !llvm::all_of(map.getInputs(), [&](Value v) { return index.range(v).isModerate(); }))
    return;
  bool less = kind == MapKind::Lt || kind == MapKind::Le;
  Affine excess(map.getInputs()[!less]);
  excess.add(map.getInputs()[less], -1);
  int64_t sign = excess.scalars.lookup(loop.getInductionVar());
  if (!excess.tiles.empty() || (sign != 1 && sign != -1) ||
      !index.uniformRange(excess).isModerate())
    return;
  excess.scalars.erase(loop.getInductionVar());
  excess.constant +=
      int64_t(index.positionRange(excess).high) - (kind == MapKind::Le || kind == MapKind::Ge);
  if (llvm::all_of(excess.scalars,
                   [&](auto term) { return loop.isDefinedOutsideOfLoop(term.first); }))
    comparisons.push_back({map, sign, excess});
}

bool EdgeMasks::isEdge(Value mask) const {
  auto live = mask.getDefiningOp<block::LiveOp>();
  return live && live.getBegin() == loop.getInductionVar() &&
         live.getLimit() == loop.getUpperBound() &&
         constantOf(loop.getStep()) == int64_t(live.getSize());
}

Expr EdgeMasks::firstWhole(ImplicitLocOpBuilder &b) const {
  Expr first;
  for (const auto &[mask, sign, excess] : comparisons)
    if (sign < 0)
      first = first ? first.max(scalarPart(b, excess) + 1) : scalarPart(b, excess) + 1;
  return first;
}

Expr EdgeMasks::firstMasked(ImplicitLocOpBuilder &b, int64_t ahead) const {
  Expr first =
      Expr(b, loop.getUpperBound()) - ((ahead + 1) * constantOf(loop.getStep()).value_or(1) - 1);
  for (const auto &[mask, sign, excess] : comparisons)
    if (sign > 0)
      first = first.min(scalarPart(b, excess) * -1);
  for (tile::MapOp selection : selections) {
    auto outer = selection.getInputs().front().getDefiningOp<block::LiveOp>();
    Expr last = Expr(b, outer.getBegin()) + (outer.getSize() - 1);
    first = (last < outer.getLimit()).select(first, loop.getLowerBound());
  }
  return first;
}

void EdgeMasks::removeFrom(const IRMapping &copies) const {
  for (Value edge : edges)
    copies.lookup(edge).getDefiningOp<block::LiveOp>().setFull(true);
  auto allTrue = [](Value mask, Operation *before) -> Value {
    ImplicitLocOpBuilder b(mask.getLoc(), before);
    return tile::BroadcastOp::create(b, mask.getType(), Expr(b, b.getI1Type(), 1));
  };
  for (const Comparison &comparison : comparisons) {
    Value copy = copies.lookup(comparison.mask);
    copy.replaceAllUsesWith(allTrue(copy, copy.getDefiningOp()));
  }
  for (tile::MapOp selection : selections) {
    Operation *copy = copies.lookup(selection.getResult()).getDefiningOp();
    copy->setOperand(0, allTrue(copy->getOperand(0), copy));
  }
}

} // namespace hkc
