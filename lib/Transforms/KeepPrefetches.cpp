// Reduces a kernel to the order in which it reads some tensors, for another wave to follow early.
//
// A prefetch changes no value, so it need not wait for anything. That holds only while its place
// and the loops around it depend on nothing that is loaded.

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_KEEPPREFETCHESPASS
#include "hkc/Transforms/Passes.h.inc"

namespace {
class Reducer {
public:
  Reducer(Kernel kernel, ArrayRef<std::string> tensors)
      : kernel(kernel), tensors(tensors), b(withName(kernel->getLoc(), {}), kernel->getContext()) {}

  void run() {
    kernel->walk([&](tile::AxisOp axis) { axes[axis.getType().getAxes()[0]] = axis; });
    Block &body = kernel.body();
    auto old = llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
    for (Value parameter : body.getArguments())
      known.map(parameter, parameter);
    b.setInsertionPointAfter(old.back());
    for (Operation *op : old)
      follow(op);
    for (Operation *op : llvm::reverse(old))
      op->erase();
  }

private:
  bool areKnown(ValueRange values) const {
    return llvm::all_of(values, [&](Value value) { return known.contains(value); });
  }

  void followInto(Block &from, Block *to) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(to);
    for (Operation &op : from.without_terminator())
      follow(&op);
  }

  void follow(Operation *op) {
    b.setLoc(withName(op->getLoc(), {}));
    auto loop = dyn_cast<scf::ForOp>(op);
    auto branch = dyn_cast<scf::IfOp>(op);
    if (auto load = dyn_cast<tile::LoadOp>(op)) {
      prefetch(load);
    } else if (loop && areKnown(op->getOperands().take_front(loop.getNumControlOperands()))) {
      auto own =
          scf::ForOp::create(b, known.lookup(loop.getLowerBound()),
                             known.lookup(loop.getUpperBound()), known.lookup(loop.getStep()));
      own.getInductionVar().setLoc(loop.getInductionVar().getLoc());
      known.map(loop.getInductionVar(), own.getInductionVar());
      followInto(*loop.getBody(), own.getBody());
    } else if (branch && areKnown(branch.getCondition())) {
      auto own = scf::IfOp::create(b, known.lookup(branch.getCondition()), /*withElseRegion=*/true);
      followInto(*branch.thenBlock(), own.thenBlock());
      if (branch.elseBlock())
        followInto(*branch.elseBlock(), own.elseBlock());
    } else if ((isRepeatable(op) || isa<tile::ShapeOp, tile::RequireOp>(op)) &&
               areKnown(op->getOperands()) &&
               llvm::none_of(op->getResultTypes(), llvm::IsaPred<tile::TileType>)) {
      b.clone(*op, known);
    }
  }

  /// Where a box starts in one dimension, and how far it reaches inside the tensor.
  std::optional<std::pair<Expr, Expr>> spanOf(Value index, Value size) {
    Affine sum(index);
    bool isTile = isa<tile::TileType>(index.getType());
    if (isTile && sum.soleAxis().empty())
      return std::nullopt;
    Expr first(b, b.getI64Type(), sum.constant), count(b, b.getI64Type(), 1), none = count - 1;
    for (auto [scalar, factor] : sum.scalars) {
      if (!known.contains(scalar))
        return std::nullopt;
      first = first + Expr(b, known.lookup(scalar)) * factor;
    }
    if (isTile) {
      tile::AxisOp axis = axes.lookup(sum.soleAxis());
      if (!areKnown(axis->getOperands()))
        return std::nullopt;
      count = (Expr(b, known.lookup(axis.getLimit())) - known.lookup(axis.getBegin()))
                  .min(kernel.axis(sum.soleAxis()).getSize());
    }
    count = count.min(Expr(b, known.lookup(size)) - first.max(0)).max(0);
    return {{first, (first < 0).select(none, count)}};
  }

  void prefetch(tile::LoadOp load) {
    Value tensor = load.getTensor();
    if (!isa<BlockArgument>(tensor) || tile::axesOf(load.getType()).size() != 2 ||
        !llvm::is_contained(tensors, kernel.parameter(tensor).getName().getValue()) ||
        !Kernel::facts(tensor).aligned || !areKnown(sizesOf(tensor)))
      return;
    SmallVector<Value> corner;
    Expr one(b, b.getI64Type(), 1), rows = one, columns;
    SmallVector<int64_t> rowDims;
    for (auto [dim, index] : llvm::enumerate(load.getIndices())) {
      auto span = spanOf(index, sizesOf(tensor)[dim]);
      if (!span)
        return;
      corner.push_back(span->first);
      if (int(dim) == Kernel::facts(tensor).unitDim) {
        columns = span->second;
        continue;
      }
      rows = rows * span->second;
      if (isa<tile::TileType>(index.getType()))
        rowDims.push_back(int64_t(dim));
    }
    if (columns && rowDims.size() == 1)
      block::PrefetchOp::create(b, tensor, corner, rows, columns, rowDims.front());
  }

  /// As the old kernel has them.
  ValueRange sizesOf(Value tensor) const {
    for (auto shape : kernel.body().getOps<tile::ShapeOp>())
      if (shape.getTensor() == tensor)
        return shape.getSizes();
    return {};
  }

  Kernel kernel;
  ArrayRef<std::string> tensors;
  ImplicitLocOpBuilder b;
  IRMapping known;
  llvm::StringMap<tile::AxisOp> axes;
};

struct KeepPrefetchesPass
    : KernelPass<impl::KeepPrefetchesPassBase<KeepPrefetchesPass>, Form::Mapped> {
  using KernelPass::KernelPass;

  LogicalResult runOn(Kernel kernel) override {
    Reducer(kernel, tensors).run();
    return success();
  }
};
} // namespace

} // namespace hkc
