// Gives each workgroup a histogram of its own in shared memory, and adds it to the tensor at the
// end.

#include "hkc/Analysis/Atomics.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_PRIVATISEATOMICSPASS
#include "hkc/Transforms/Passes.h.inc"

constexpr int64_t kMostBins = 4096;

static void privatise(Kernel kernel, block::AtomicOp op, Operation *loop) {
  Value tensor = op.getTensor(), length = Kernel::shape(tensor).getSizes().front();
  int64_t bins = int64_t(llvm::PowerOf2Ceil(
      std::clamp<int64_t>(constantOf(length).value_or(kMostBins), 2, kMostBins)));
  ImplicitLocOpBuilder b(withName(op.getLoc(), {}), loop);
  StringAttr axis = b.getStringAttr("hk_bin" + Twine(kernel->getAxes().size()));
  SmallVector<Attribute> axes(kernel->getAxes().getValue());
  axes.push_back(b.getAttr<tile::AxisAttr>(axis, axis, bins, bins));
  kernel->setAxesAttr(b.getArrayAttr(axes));

  Type element = tile::elementOf(op.getType()), counts = tile::valueType(axis, element);
  block::AllocOp own =
      createBuffer(b, withName(b.getLoc(), kernel.parameter(tensor).getName().getValue()), counts,
                   {kernel.digits(counts)});
  own.setFixed(true);
  block::WriteOp::create(b, tile::BroadcastOp::create(b, counts, Expr(b, element, 0)), own);

  b.setInsertionPointAfter(loop);
  block::BarrierOp::create(b, false);
  Expr total(b, block::ReadOp::create(b, counts, own)),
      bin(b, block::PositionOp::create(b, tile::valueType(axis, b.getI64Type())));
  block::AtomicOp::create(b, counts, op.getKind(), tensor, Value(bin),
                          Value(total.apply(MapKind::Ne, 0)), Value(total), op.getOrder(),
                          op.getScope());

  b.setInsertionPoint(op);
  Expr index(b, op.getIndices().front());
  SmallVector<Value> masks(op.getMasks());
  masks.push_back(index < bins);
  Value value = op.getValues().front();
  block::ScatterAddOp::create(
      b,
      value.getType() == op.getType() ? value : tile::BroadcastOp::create(b, op.getType(), value),
      own, index, masks);
  if (constantOf(length).value_or(INT64_MAX) <= bins)
    op.erase();
  else
    op.getMasksMutable().append(Value(index >= bins));
}

namespace {
struct PrivatiseAtomicsPass
    : KernelPass<impl::PrivatiseAtomicsPassBase<PrivatiseAtomicsPass>, Form::Block> {
  LogicalResult runOn(Kernel kernel) override {
    // Dots have a use for shared memory, and anything ordered may need the counts sooner.
    SmallVector<block::AtomicOp> found;
    bool suits = true;
    kernel->walk([&](Operation *op) {
      auto atomic = dyn_cast<block::AtomicOp>(op);
      suits &= !isa<block::DotOp, block::MeetOp, tile::FenceOp, tile::OnOp>(op) &&
               (!atomic || (atomic.getOrder() == tile::Order::Relaxed &&
                            atomic.getKind() != tile::AtomicKind::Wait));
      if (atomic && atomic.getKind() == tile::AtomicKind::Add && op->use_empty() &&
          op->getParentOfType<scf::ForOp>() && accessesOf(atomic.getTensor()).size() == 1 &&
          isHistogram(atomic.getTensor(), atomic.getIndices()))
        found.push_back(atomic);
    });
    // Two histograms fit any chip beside whatever else such a kernel needs.
    for (block::AtomicOp op : ArrayRef(found).take_front(suits ? 2 : 0))
      privatise(kernel, op, kernel.body().findAncestorOpInBlock(*op));
    return success();
  }
};
} // namespace

} // namespace hkc
