// Replaces many atomic updates of one element by a reduction, and one update.

#include "hkc/Analysis/Atomics.h"
#include "hkc/Dialect/Tile/Builder.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_COMBINEATOMICSPASS
#include "hkc/Transforms/Passes.h.inc"

/// Reduces the axes that the value has, and the indices lack.
static void reduceAxes(tile::AtomicOp op, tile::ReduceKind kind) {
  tile::Builder b(op);
  SmallVector<StringAttr> kept = tile::unionOfAxes(op.getIndices().getTypes());
  Value value = op.getValues().front();
  for (StringAttr axis : tile::axesOf(value.getType()))
    if (!llvm::is_contained(kept, axis))
      value = b.reduce(kind, value, axis);
  op.getValuesMutable().assign(value);
  op.getResult().setType(tile::valueType(kept, tile::elementOf(value.getType())));
}

/// Moves the atomic behind its loop, which then carries the updates so far.
static LogicalResult leaveLoop(tile::AtomicOp op, tile::ReduceKind kind) {
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  if (!loop)
    return failure();
  FailureOr<SetVector<Operation *>> indices = invariantIndices(op, loop);
  if (failed(indices))
    return failure();
  for (Operation *index : *indices)
    index->moveBefore(loop);
  Value value = op.getValues().front();
  tile::Builder b(withName(op.getLoc(), {}), loop);
  Value start = b.broadcast(reductionIdentity(b, kind, tile::elementOf(value.getType())),
                            tile::axesOf(value.getType()));
  MapKind by = kind == tile::ReduceKind::Sum   ? MapKind::Add
               : kind == tile::ReduceKind::Max ? MapKind::Max
                                               : MapKind::Min;
  IRRewriter rewriter(b);
  Operation *longer = *loop.replaceWithAdditionalYields(
      rewriter, start, false, [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        b.setInsertionPoint(op);
        return SmallVector<Value>{b.map(by, {carried.front(), value})};
      });
  op.getValuesMutable().assign(longer->getResults().back());
  op->moveAfter(longer);
  return success();
}

namespace {
struct CombineAtomicsPass
    : KernelPass<impl::CombineAtomicsPassBase<CombineAtomicsPass>, Form::Mapped> {
  LogicalResult runOn(Kernel kernel) override {
    Atomics atomics(kernel);
    SmallVector<std::pair<tile::AtomicOp, tile::ReduceKind>> found;
    kernel->walk([&](tile::AtomicOp op) {
      if (std::optional<tile::ReduceKind> kind = atomics.reductionOf(op))
        found.emplace_back(op, *kind);
    });
    for (auto [op, kind] : found) {
      reduceAxes(op, kind);
      while (succeeded(leaveLoop(op, kind)))
        ;
    }
    return success();
  }
};
} // namespace

} // namespace hkc
