// Guards each buffer that the producer fills with a ring, which its readers acquire and release.
//
// Both roles meet each ring in program order, and a slot is released in the block that acquired it,
// so neither can wait for something that the other reaches only later.

#include "Boxes.h"

#include "hkc/Analysis/Dots.h"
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
/// The buffers of one ring, and the ops that begin and end their use.
struct Group {
  Operation *first = nullptr, *last = nullptr;
  uint64_t slots = 0;
  SmallVector<std::pair<Operation *, block::Fill>> fills;
};

class Inserter {
public:
  explicit Inserter(Kernel kernel) : kernel(kernel), b(kernel->getLoc(), kernel->getContext()) {}

  LogicalResult run() {
    if (kernel
            ->walk([&](Operation *op) {
              std::optional<block::Fill> fill = block::fillOf(op);
              return WalkResult(fill ? group(op, *fill) : success());
            })
            .wasInterrupted())
      return failure();
    if (groups.empty())
      return success();
    kernel->walk([&](block::LoadOp load) { addRow(load); });
    Operation *start = startOfRoles(kernel), *end = start;
    for (Group &group : groups) {
      int64_t bytes = 0;
      for (auto &[op, fill] : group.fills) {
        block::AllocOp alloc = block::allocOf(fill.buffer->get());
        alloc->moveBefore(start);
        bytes += isa<block::CopyBoxOp>(op) ? block::slotBytes(alloc) : 0;
      }
      b.setInsertionPointAfter(end);
      end =
          block::RingOp::create(b, b.getType<block::RingType>(), group.slots, bytes, IntegerAttr());
      guard(end->getResult(0), group);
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

  /// The dot behind a read, if it takes its operands from registers and only work in registers
  /// lies between. The reads then overlap it, and share one ring.
  static Operation *dotBehind(Operation *read, const Target &target) {
    Operation *op = read;
    while (isa<block::ReadOp, block::ConvertOp, block::AllocOp>(op) || isRepeatable(op) ||
           block::fillOf(op))
      op = op->getNextNode() ? op->getNextNode() : op->getParentOp();
    auto dot = dyn_cast<block::DotOp>(op);
    return dot && !findAtom(target, dot.getAtom())->readsShared() ? op : nullptr;
  }

  LogicalResult group(Operation *copy, block::Fill fill) {
    Operation *first = nullptr, *last = nullptr;
    Value buffer = fill.buffer->get();
    for (Operation *user : buffer.getUsers()) {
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
    if (!first || !fill.ring.empty() || !buffer.getDefiningOp<block::AllocOp>())
      return copy->emitOpError("needs a whole buffer that something reads, and no ring yet");
    Operation *dot = isa<block::ReadOp>(last) ? dotBehind(last, kernel.target()) : nullptr;
    bool isForDot = dot && dotBehind(first, kernel.target()) == dot;
    Group own{first, dot ? dot : last, block::allocOf(buffer).getSlots()};
    Group *shared = llvm::find_if(groups, [&](const Group &other) {
      return other.last == own.last && other.slots == own.slots &&
             (other.first == first || (isForDot && dotBehind(other.first, kernel.target()) == dot));
    });
    if (shared == groups.end())
      shared = &groups.emplace_back(own);
    if (first != shared->first && first->isBeforeInBlock(shared->first))
      shared->first = first;
    shared->fills.emplace_back(copy, fill);
    return success();
  }

  /// Lets a loop's load of one row ride with boxes that are held while it is made, which takes its
  /// latency away without costing registers.
  void addRow(block::LoadOp load) {
    Type type = load.getType();
    Group *host = llvm::find_if(groups, [&](const Group &group) {
      return group.first->getBlock() == load->getBlock() && group.first->isBeforeInBlock(load) &&
             load->isBeforeInBlock(group.last);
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
    block::CopyBoxOp copy = copyBox(b, load, alloc);
    host->fills.emplace_back(copy, block::Fill{&copy.getBufferMutable(), copy.getRingMutable()});
    load.replaceAllUsesWith(block::ReadOp::create(b, load.getLoc(), type, alloc).getResult());
    load.erase();
  }

  void guard(Value ring, Group &group) {
    b.setLoc(withName(group.first->getLoc(), {}));
    b.setInsertionPoint(group.first);
    Value turn = block::AcquireOp::create(b, b.getIntegerType(32, false), ring);
    for (auto &[op, fill] : group.fills) {
      Value buffer = fill.buffer->get();
      auto slot = block::SlotOp::create(b, buffer.getType(), buffer, turn, 0);
      buffer.replaceUsesWithIf(slot, [&, copy = op](OpOperand &use) {
        return use.getOwner() != slot && use.getOwner() != copy;
      });
      fill.ring.assign(ring);
    }
    b.setInsertionPointAfter(group.last);
    block::ReleaseOp::create(b, ring);
  }

  Kernel kernel;
  ImplicitLocOpBuilder b;
  SmallVector<Group, 0> groups;
};
} // namespace

namespace {
struct InsertRingsPass : KernelPass<impl::InsertRingsPassBase<InsertRingsPass>, Form::Local> {
  LogicalResult runOn(Kernel kernel) override { return Inserter(kernel).run(); }
};
} // namespace

} // namespace hkc
