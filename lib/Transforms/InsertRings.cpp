// Guards each buffer that TMA fills with a ring, which its readers acquire and release.
//
// Both roles meet each ring in program order, and a slot is released in the block that acquired it,
// so neither can wait for something that the other reaches only later.

#include "Boxes.h"

#include "hkc/Analysis/Loops.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_INSERTRINGSPASS
#include "hkc/Transforms/Passes.h.inc"

/// The most elements of a box's side, and the bytes at whose multiples a buffer of a row starts.
constexpr int64_t kLongestRow = 256, kRowAlignment = 256;

namespace {
class Inserter {
public:
  explicit Inserter(Kernel kernel) : kernel(kernel), b(kernel->getLoc(), kernel->getContext()) {}

  LogicalResult run() {
    if (kernel->walk([&](block::CopyBoxOp copy) { return WalkResult(group(copy)); })
            .wasInterrupted())
      return failure();
    if (groups.empty())
      return success();
    kernel->walk([&](block::LoadOp load) { addRow(load); });
    Operation *start = startOfRoles(kernel), *end = start;
    for (auto &[key, copies] : groups) {
      auto [first, last, slots] = key;
      int64_t bytes = 0;
      for (block::CopyBoxOp copy : copies) {
        block::allocOf(copy.getBuffer())->moveBefore(start);
        bytes += block::slotBytes(block::allocOf(copy.getBuffer()));
      }
      b.setInsertionPointAfter(end);
      end = block::RingOp::create(b, b.getType<block::RingType>(), slots, bytes, IntegerAttr());
      guard(end->getResult(0), copies, first, last);
    }
    return success();
  }

private:
  static bool readsIndex(Operation *op) {
    auto dot = isa_and_present<block::ReadOp>(op)
                   ? dyn_cast_if_present<block::DotOp>(op->getNextNode())
                   : nullptr;
    return dot && dot.getIndex() == op->getResult(0);
  }

  LogicalResult group(block::CopyBoxOp copy) {
    Operation *first = nullptr, *last = nullptr;
    for (Operation *user : copy.getBuffer().getUsers()) {
      Operation *here = copy->getBlock()->findAncestorOpInBlock(*user);
      if (user == copy)
        continue;
      if (!here || !copy->isBeforeInBlock(here) || !isa<block::DotOp, block::ReadOp>(user))
        return user->emitOpError("must read TMA's buffer after the copy, within its block");
      // A sparse operand's index is read just before its dot, and travels with the dot's operands.
      Operation *from = here;
      if (auto dot = dyn_cast<block::DotOp>(here); dot && dot.getIndex())
        from = readsIndex(dot->getPrevNode()) ? dot->getPrevNode() : dot;
      else if (readsIndex(here))
        here = here->getNextNode();
      first = !first || from->isBeforeInBlock(first) ? from : first;
      last = !last || last->isBeforeInBlock(here) ? here : last;
    }
    if (!first || copy.getRing() || !copy.getBuffer().getDefiningOp<block::AllocOp>())
      return copy.emitOpError("needs a whole buffer that something reads, and no ring yet");
    groups[{first, last, block::allocOf(copy.getBuffer()).getSlots()}].push_back(copy);
    return success();
  }

  /// Lets a loop's load of one row ride with boxes that are held while it is made, which takes its
  /// latency away without costing registers.
  void addRow(block::LoadOp load) {
    Type type = load.getType();
    auto *host = llvm::find_if(groups, [&](auto &entry) {
      auto [first, last, slots] = entry.first;
      return first->getBlock() == load->getBlock() && first->isBeforeInBlock(load) &&
             load->isBeforeInBlock(last);
    });
    if (host == groups.end() || !LoopSchedule(load->getParentOp()).hasDots || load.getOverhangs() ||
        int64_t(load.getWidth()) != vectorElements(type) ||
        !isBox(kernel, load.getTensor(), load.getIndices(), type, 1) || !isKnownToProducer(load) ||
        kernel.numElements(type) > kLongestRow ||
        kernel.numElements(type) * block::bytesOf(type) % kRowAlignment != 0)
      return;
    b.setInsertionPoint(load);
    b.setLoc(withName(load.getLoc(), kernel.parameter(load.getTensor()).getName().getValue()));
    block::AllocOp alloc = createBuffer(b, b.getLoc(), type, {kernel.digits(type)});
    host->second.push_back(copyBox(b, load, alloc));
    llvm::sort(host->second, [](auto x, auto y) { return x->isBeforeInBlock(y); });
    load.replaceAllUsesWith(block::ReadOp::create(b, load.getLoc(), type, alloc).getResult());
    load.erase();
  }

  void guard(Value ring, ArrayRef<block::CopyBoxOp> copies, Operation *first, Operation *last) {
    b.setLoc(withName(first->getLoc(), {}));
    b.setInsertionPoint(first);
    Value turn = block::AcquireOp::create(b, b.getIntegerType(32, false), ring);
    for (block::CopyBoxOp copy : copies) {
      Value buffer = copy.getBuffer();
      copy.getRingMutable().assign(ring);
      auto slot = block::SlotOp::create(b, buffer.getType(), buffer, turn, 0);
      buffer.replaceUsesWithIf(slot, [](OpOperand &use) {
        return !isa<block::SlotOp, block::CopyBoxOp>(use.getOwner());
      });
    }
    b.setInsertionPointAfter(last);
    block::ReleaseOp::create(b, ring);
  }

  Kernel kernel;
  ImplicitLocOpBuilder b;
  /// Buffers share a ring if the same ops begin and end using them, and they have as many slots.
  llvm::MapVector<std::tuple<Operation *, Operation *, uint64_t>, SmallVector<block::CopyBoxOp>>
      groups;
};
} // namespace

namespace {
struct InsertRingsPass : KernelPass<impl::InsertRingsPassBase<InsertRingsPass>, Form::Local> {
  LogicalResult runOn(Kernel kernel) override { return Inserter(kernel).run(); }
};
} // namespace

} // namespace hkc
