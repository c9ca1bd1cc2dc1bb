// Derives barriers from effects.
//
// The analysis carries forward the accesses that some wave may still be making. An access that
// conflicts with one of them gets a barrier, which retires them all. Slots are named relative to
// the current iteration, so refilling one slot does not conflict with reading another. Staggered
// waves are a barrier apart, so there an access retires only after two.

#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Transforms/KernelPass.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_INSERTBARRIERSPASS
#include "hkc/Transforms/Passes.h.inc"
namespace {

constexpr int64_t kEverySlot = -1;

struct Effect {
  /// A buffer, a tensor, or null for an atomic that orders every tensor.
  Value target;
  int64_t slot = kEverySlot;
  bool writes = false;
  /// The barriers that this half of staggered waves has passed since.
  int age = 0;

  bool isShared() const { return target && isa<block::BufferType>(target.getType()); }
  bool operator==(const Effect &) const = default;
};

using Pending = SmallVector<Effect>;

bool conflicts(const Effect &a, const Effect &b) {
  if ((!a.writes && !b.writes) || a.isShared() != b.isShared())
    return false;
  if (a.target == b.target)
    return a.slot == b.slot || a.slot == kEverySlot || b.slot == kEverySlot;
  if (!a.isShared())
    return !a.target || !b.target;
  auto bounds = [](Value buffer) {
    block::AllocOp alloc = block::allocOf(buffer);
    auto start = int64_t(alloc.getOffset().value_or(0));
    return std::pair(start, start + block::slotBytes(alloc) * int64_t(alloc.getSlots()));
  };
  auto x = bounds(a.target), y = bounds(b.target);
  return x.first < y.second && y.first < x.second;
}

/// Returns whether `into` grew.
bool merge(Pending &into, ArrayRef<Effect> effects) {
  size_t before = into.size();
  for (const Effect &effect : effects)
    if (!llvm::is_contained(into, effect))
      into.push_back(effect);
  return into.size() > before;
}

SmallVector<Effect, 2> effectsOf(Operation *op) {
  SmallVector<Effect, 2> effects;
  // A staged store is the only access to its tensor, and each wave has slots of its own.
  if (auto store = dyn_cast<block::StoreOp>(op); store && store.getStaging())
    return effects;
  for (Value operand : op->getOperands()) {
    if (isa<tile::TensorType>(operand.getType()) && !isa<tile::ShapeOp, tile::OnOp>(op) &&
        Kernel::isWritten(operand)) {
      auto atomic = dyn_cast<block::AtomicOp>(op);
      effects.push_back(
          {atomic && atomic.getOrder() == tile::Order::Inferred ? Value() : tile::baseOf(operand),
           kEverySlot, !isa<block::LoadOp>(op)});
    }
    if (!isa<block::BufferType>(operand.getType()) || isa<block::SlotOp>(op) ||
        block::allocOf(operand).getResident())
      continue;
    auto slot = operand.getDefiningOp<block::SlotOp>();
    effects.push_back({block::allocOf(operand), slot ? int64_t(slot.getAhead()) : kEverySlot,
                       isa<block::WriteOp, block::WritePartOp, block::CopyOp, block::WaitOp>(op)});
  }
  return effects;
}

/// Whether no two iterations of `loop` touch the same element of `tensor`: some dimension is always
/// indexed by the loop's own variable, or by the live positions of its tile.
bool iterationsAreApart(scf::ForOp loop, Value tensor) {
  auto rank = cast<tile::TensorType>(tensor.getType()).getRank();
  auto isOwn = [&](Operation *access, unsigned dim) {
    Affine sum(access->getOperand(1 + isa<block::StoreOp>(access) + dim));
    auto stays = [&](Value mask) {
      auto live = mask.getDefiningOp<block::LiveOp>();
      return live && live.getBegin() == loop.getInductionVar() &&
             block::axisNames(mask.getType()).front() == sum.soleAxis() &&
             constantOf(loop.getStep()) >= int64_t(live.getSize());
    };
    return sum.constant == 0 && sum.scalars.size() == 1 &&
           sum.scalars.lookup(loop.getInductionVar()) == 1 && sum.tiles.empty() &&
           (sum.positions.empty() || llvm::any_of(access->getOperands(), stays) ||
            (!sum.soleAxis().empty() &&
             constantOf(loop.getStep()) >=
                 Kernel(loop->getParentOfType<tile::KernelOp>()).extent(sum.soleAxis())));
  };
  auto accesses = llvm::filter_to_vector(accessesOf(tensor),
                                         [&](Operation *op) { return loop->isAncestor(op); });
  // One write that goes to the same place on rank after rank: each element stays with its thread.
  if (accesses.size() == 1 && isa<block::StoreOp, block::AtomicOp>(accesses[0])) {
    ValueRange place = accesses[0]->getOperands().slice(isa<block::StoreOp>(accesses[0]), rank + 1);
    if (place[0] != tensor && succeeded(sliceWithin(loop, place.drop_front(), {}, isRepeatable)))
      return true;
  }
  return llvm::any_of(llvm::seq(rank), [&](unsigned dim) {
    return llvm::all_of(accesses, [&](Operation *access) { return isOwn(access, dim); });
  });
}

class Inserter {
public:
  LogicalResult run(Kernel kernel) {
    Pending pending;
    visit(kernel.body(), pending);
    return success(!broken);
  }

private:
  static void retire(Pending &pending, bool global) {
    llvm::erase_if(pending, [&](const Effect &effect) { return global || effect.isShared(); });
  }

  void insertBefore(Operation *op, Pending &pending, bool global) {
    retire(pending, global);
    if (rehearsing)
      return;
    if (staggered && !std::exchange(broken, true))
      op->emitOpError("needs a barrier that staggered waves cannot have");
    OpBuilder builder(op);
    if (auto before = dyn_cast_if_present<block::BarrierOp>(op->getPrevNode()))
      before.setGlobal(before.getGlobal() || global);
    else
      block::BarrierOp::create(builder, op->getLoc(), global);
  }

  /// What is pending at the top of the next iteration.
  static Pending carry(scf::ForOp loop, Pending pending) {
    llvm::erase_if(pending, [&](const Effect &effect) {
      return !effect.isShared() && (loop->hasAttr(block::kParallel) ||
                                    (effect.target && iterationsAreApart(loop, effect.target)));
    });
    return pending;
  }

  void visitFor(scf::ForOp loop, Pending &pending) {
    auto turns = loop->getAttrOfType<BoolAttr>(block::kTurns);
    Pending top = pending, bottom;
    auto iterate = [&] {
      bottom = top;
      visit(*loop.getBody(), bottom);
      for (Effect &effect : bottom)
        if (turns && effect.slot != kEverySlot) {
          auto slots = int64_t(block::allocOf(effect.target).getSlots());
          effect.slot = (effect.slot + slots - 1) % slots;
        }
      return merge(top, carry(loop, bottom));
    };
    // A barrier placed for the first iteration alone would be needless beside the steady state's.
    if (turns) {
      llvm::SaveAndRestore rehearsal(rehearsing, true);
      iterate();
    }
    while (iterate())
      ;
    merge(pending, bottom);
    if (turns && turns.getValue())
      for (Effect &effect : pending)
        effect.slot = kEverySlot;
  }

  void visitRegions(Operation *op, Pending &pending) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return visitFor(loop, pending);
    if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      Pending top = pending, bottom;
      do {
        pending = top;
        visit(*loop.getBeforeBody(), pending);
        bottom = pending;
        visit(*loop.getAfterBody(), bottom);
      } while (merge(top, bottom));
      return;
    }
    Pending before = std::exchange(pending, {});
    for (Region &region : op->getRegions()) {
      Pending branch = before;
      if (!region.empty())
        visit(region.front(), branch);
      merge(pending, branch);
    }
  }

  void visitAccess(Operation *op, Pending &pending) {
    SmallVector<Effect, 2> effects = effectsOf(op);
    // A copy is checked when it starts, and counts as a write once it has been waited for.
    for (const Effect &effect : effects)
      if (!isa<block::WaitOp>(op) &&
          llvm::any_of(pending, [&](const Effect &other) { return conflicts(effect, other); }))
        insertBefore(op, pending, !effect.isShared());
    if (!isa<block::CopyOp>(op))
      merge(pending, effects);
  }

  void visit(Block &block, Pending &pending) {
    for (Operation &op : block) {
      if (op.getNumRegions() > 0) {
        visitRegions(&op, pending);
      } else if (auto barrier = dyn_cast<block::BarrierOp>(op)) {
        retire(pending, barrier.getGlobal());
      } else if (auto stagger = dyn_cast<block::StaggerOp>(op)) {
        if (!stagger.getEnd() && llvm::any_of(pending, [](Effect e) { return e.isShared(); }))
          insertBefore(&op, pending, false);
        staggered = !stagger.getEnd();
        for (Effect &effect : pending)
          effect.age = 0;
      } else if (auto cluster = dyn_cast<block::ClusterOp>(op)) {
        for (Effect &effect : pending)
          effect.age += effect.isShared() && !cluster.getJoined();
        llvm::erase_if(pending, [](const Effect &effect) { return effect.age > 1; });
      } else {
        visitAccess(&op, pending);
      }
    }
  }

  bool staggered = false, rehearsing = false, broken = false;
};

} // namespace

namespace {
struct InsertBarriersPass
    : KernelPass<impl::InsertBarriersPassBase<InsertBarriersPass>, Form::Allocated> {
  LogicalResult runOn(Kernel kernel) override { return Inserter().run(kernel); }
};
} // namespace

} // namespace hkc
