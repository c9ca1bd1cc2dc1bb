// Follows loads and loop bounds back to the grid's indices.

#include "hkc/Analysis/Grid.h"

#include "hkc/Analysis/Evaluate.h"
#include "hkc/Analysis/Splitting.h"
#include "hkc/Dialect/Tile/Ranks.h"

using namespace mlir;

namespace hkc {

uint64_t gridIndicesOf(Value value, tile::GridOp grid) {
  uint64_t found = 0;
  SetVector<Value> values;
  values.insert(value);
  for (size_t next = 0; next < values.size(); ++next) {
    Value current = values[next];
    // Tiled loops that start at different places still mostly sweep the same data.
    if (auto axis = current.getDefiningOp<tile::AxisOp>()) {
      if (!scf::getForInductionVarOwner(axis.getBegin()))
        values.insert(axis.getBegin());
    } else if (Operation *op = current.getDefiningOp())
      values.insert_range(op->getOperands());
    else if (auto loop = scf::getForInductionVarOwner(current))
      values.insert(loop.getLowerBound());
    else if (current.getParentBlock()->getParentOp() == grid)
      found |= uint64_t(1) << cast<BlockArgument>(current).getArgNumber() % 64;
  }
  return found >> int(grid->hasAttr(tile::kRoles));
}

GridTraffic::GridTraffic(tile::GridOp grid) {
  grid.walk([&](Operation *op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (load && tile::axesOf(load.getType()).size() > 1 && op->getParentOfType<scf::ForOp>())
      streamed |= gridIndicesOf(load, grid);
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      lengthening |= gridIndicesOf(loop.getUpperBound(), grid);
      uneven |= lengthening || gridIndicesOf(loop.getLowerBound(), grid);
    }
  });
  // Each part of a split loop has a stretch of its own.
  streamed |= streamed && grid->getParentOp()->hasAttr(kSplitFrom);
}

ArrayRef<Attribute> indexNames(tile::GridOp grid) {
  return grid.getNames().getValue().drop_front(grid->hasAttr(tile::kRoles));
}

ArrayRef<int64_t> sharesOf(tile::GridOp grid, GridAttr plan) {
  auto written = grid->getAttrOfType<DenseI64ArrayAttr>(tile::kRoles);
  if (!written)
    return {};
  DenseI64ArrayAttr planned = plan ? plan.getShares() : nullptr;
  return written[0] == 0 && planned && planned.size() == written.size() ? planned : written;
}

bool mayRunInRole(Operation *op, tile::GridOp grid, int64_t role) {
  KnownScalars evaluate;
  evaluate.assume(grid.getBody()->getArgument(0), role);
  for (; op != grid; op = op->getParentOp())
    if (auto branch = dyn_cast<scf::IfOp>(op->getParentOp()))
      if (std::optional<tile::Bits> holds = evaluate(branch.getCondition());
          holds && bool(*holds) != (op->getBlock() == branch.thenBlock()))
        return false;
  return true;
}

} // namespace hkc
