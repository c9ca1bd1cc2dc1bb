// Dots on MFMA, and the waves that take turns at them: in ping-pong, or beside a producer.

#include "../Lowerings.h"
#include "Atoms.h"

#include "hkc/Distribution/Atoms.h"

#include "hkc/Analysis/Dots.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using hkc::wave::BarrierKind;

namespace hkc::amd {

namespace {

/// The nearest op of a kind that follows `op` in its block, or that precedes it.
template <class Op>
Op nearest(Operation *op, bool follows) {
  do
    op = follows ? op->getNextNode() : op->getPrevNode();
  while (!isa<Op>(op));
  return cast<Op>(op);
}

/// Whether the dot is one of several between two barriers, which read their operands as they go.
bool isJoined(block::DotOp dot) {
  return !dot->getBlock()->getOps<block::ClusterOp>().empty() &&
         (nearest<block::ClusterOp>(dot, false).getJoined() ||
          nearest<block::ClusterOp>(dot, true).getJoined());
}

struct MfmaLowering : MatrixLowering {
  using MatrixLowering::MatrixLowering;

  bool readsAsItGoes(block::DotOp dot) const override { return isJoined(dot); }

  /// Nothing stalls a read of an MFMA's result. So after a dot or a loop of dots, the results get
  /// time to arrive where branches may come before a read.
  void after(Operation *op) override {
    if (auto dot = dyn_cast<block::DotOp>(op)) {
      auto later = llvm::make_range(op->getIterator(), op->getBlock()->end());
      if (isa<scf::ForOp>(op->getParentOp()) &&
          llvm::none_of(later, [](Operation &other) { return other.getNumRegions() > 0; }))
        return;
      b.pin(fragments.lookup(dot));
    } else if (auto loop = dyn_cast<scf::ForOp>(op);
               !loop || loop->hasAttr(block::kUnrolled) || loop.getOps<block::DotOp>().empty()) {
      return;
    }
    wave::HintOp::create(b, wave::HintKind::SettleMatrices);
  }
};

/// Arithmetic has no effects, so only a pin keeps it on its own side of the barrier.
struct LowerCluster : WavePattern<block::ClusterOp> {
  using WavePattern::WavePattern;

  void lower(block::ClusterOp op) const override {
    auto dot = nearest<block::DotOp>(op, op.getComputes());
    bool readsAsItGoes = isJoined(dot);
    if (!op.getComputes()) {
      if (readsAsItGoes) {
        int64_t steps = countOf(repeatsOf(*block::layoutOf(dot.getType()))) *
                        kernel.extent(dot.getAxis()) /
                        findAtom(target, dot.getAtom())->extent(kSumAxis);
        wave::InterleaveOp::create(b, steps);
      }
      b.pin(fragments.lookup(dot));
      fragments.pinResultsBefore(op);
      if (!op.getJoined())
        wave::BarrierOp::create(b, readsAsItGoes ? BarrierKind::ToLoadAfterReads
                                                 : BarrierKind::ToLoad);
      return;
    }
    if (op.getJoined())
      return;
    Block *body = op->getBlock();
    SetVector<Value> crossing;
    crossing.insert_range(dot->getOperands());
    // Joined dots leave no registers for the terms of a sum that is put off until behind them.
    for (Operation *source = op->getPrevNode(); readsAsItGoes && !isa<block::ClusterOp>(source);
         source = source->getPrevNode())
      if (auto sum = dyn_cast<block::ReduceOp>(source);
          sum && block::layoutOf(sum.getType()) && fragments.isUsedAfter(sum, op))
        crossing.insert(sum);
    for (Value value : crossing)
      if (Operation *source = value.getDefiningOp();
          source && source->getBlock() == body &&
          !isa<block::ReadOp, block::DotOp, block::ScaledOp>(source) && !isZero(value))
        b.pin(fragments.lookup(value));
    wave::BarrierOp::create(b, BarrierKind::ToCompute);
  }
};

struct LowerStagger : WavePattern<block::StaggerOp> {
  using WavePattern::WavePattern;

  void lower(block::StaggerOp op) const override {
    Expr late = frame.wave >= kernel.waves() / 2, early = frame.wave < kernel.waves() / 2;
    b.onlyIf(op.getEnd() ? early : late, [&] { wave::BarrierOp::create(b, BarrierKind::Shared); });
  }
};

/// The roles meet at the workgroup's barriers, and have no rings.
struct LowerRole : WavePattern<block::RoleOp> {
  using WavePattern::WavePattern;

  void lower(block::RoleOp op) const override {
    frame.addProducer();
    auto branch = scf::IfOp::create(b, Value(frame.wave >= kernel.waves()), true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(branch.elseBlock());
    walker.lowerBlock(op.getConsumer().front());
    b.setInsertionPointToStart(branch.thenBlock());
    llvm::SaveAndRestore own(
        frame.wave, ((frame.wave - kernel.waves()) % Target::kProducerWaves).named("producer"));
    walker.lowerBlock(op.getProducer().front());
  }
};

struct BareBarrierLowering : AtomLowering {
  using AtomLowering::AtomLowering;

  void addPatterns(RewritePatternSet &patterns) override {
    patterns.add<LowerCluster, LowerStagger, LowerRole>(parts());
  }
};

} // namespace

void offerMfmaLowerings(const Parts &parts) {
  parts.atoms.offer<MfmaLowering>(kMfma, parts);
  parts.atoms.offer<MatrixLowering>(kWmma, parts);
  parts.atoms.offer<BareBarrierLowering>(kBareBarrier, parts);
}

} // namespace hkc::amd
