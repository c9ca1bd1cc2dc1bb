// Follows a task's loads back to the grid.

#include "Streams.h"

#include "hkc/Analysis/Index.h"

using namespace mlir;

namespace hkc {

/// The grid's indices that `value` is computed from.
static llvm::SmallDenseSet<unsigned> indicesBehind(Value value, tile::GridOp grid) {
  llvm::SmallDenseSet<unsigned> found;
  SetVector<Value> values;
  values.insert(value);
  for (size_t next = 0; next < values.size(); ++next) {
    Value current = values[next];
    if (auto axis = current.getDefiningOp<tile::AxisOp>())
      values.insert(axis.getBegin());
    else if (Operation *op = current.getDefiningOp())
      values.insert_range(op->getOperands());
    else if (current.getParentBlock() == grid.getBody())
      found.insert(cast<BlockArgument>(current).getArgNumber());
    else if (auto steps = stepsOf(current))
      values.insert(steps->lower);
  }
  return found;
}

SmallVector<std::string> findStreams(Kernel kernel) {
  constexpr int64_t thinTile = 32, fewNeighbours = 16;
  tile::GridOp grid = gridOf(kernel);
  unsigned rank = grid.getNames().size();
  auto isShort = [&](unsigned dim) {
    auto lower = constantOf(grid.getLower()[dim]), upper = constantOf(grid.getUpper()[dim]);
    int64_t step = constantOf(grid.getSteps()[dim]).value_or(1);
    if (lower && upper)
      return __int128(*upper) - *lower <= __int128(step) * fewNeighbours;
    return step > 1 && step <= thinTile;
  };
  auto passesThrough = [&](Operation *user) {
    auto load = dyn_cast<tile::LoadOp>(user);
    if (!load || tile::axesOf(load.getType()).size() < 2 || !load->getParentOfType<scf::ForOp>())
      return isa<tile::ShapeOp>(user);
    llvm::SmallDenseSet<unsigned> own = indicesBehind(load, grid);
    return llvm::all_of(llvm::seq(rank), [&](unsigned dim) {
      return own.contains(dim) || (dim + 2 == rank && isShort(dim));
    });
  };
  SmallVector<std::string> streams;
  for (Value tensor : kernel.body().getArguments())
    if (isa<tile::TensorType>(tensor.getType()) && llvm::all_of(tensor.getUsers(), passesThrough))
      streams.push_back(kernel.parameter(tensor).getName().str());
  return streams;
}

} // namespace hkc
