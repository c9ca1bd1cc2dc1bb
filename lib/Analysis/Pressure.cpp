// Estimates register demand from the lifetimes of tiles.

#include "hkc/Analysis/Pressure.h"
#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Index.h"

using namespace mlir;

namespace hkc {

/// Addresses, counters and temporaries.
constexpr int64_t kOverhead = 20, kReadAddresses = 8;
/// Twice this many elements in a lane are no burden, however small the dots are.
constexpr int64_t kOrdinaryElements = 32;

/// What a producer can do with, and what spares it any spill.
constexpr int64_t kLeastProducer = 24, kUsualProducer = 40;
/// A workgroup of no more than this shares its unit with another, or with several, as it is.
constexpr int64_t kFewRegisters = 88;

/// Whether a dot's operands are read as its products go. The assembler arranges that in a chain,
/// where no barrier stands between the two.
static bool streams(block::DotOp dot) {
  const Target &target = Kernel(dot->getParentOfType<tile::KernelOp>()).target();
  return findAtom(target, dot.getAtom())->unit->streams ||
         (dot.getChained() && target.prefersPairs());
}

static int64_t registersOf(Value value) {
  const Layout *layout = block::layoutOf(value);
  int64_t count = layout->numRegisters(), bytes = block::bytesOf(value.getType());
  // Elements that are loaded one by one each take a register, and another for their address.
  if (auto load = value.getDefiningOp<block::LoadOp>(); load && load.getWidth() == 1)
    return count * (llvm::divideCeilSigned(bytes, 4) + 1);
  if (auto dot = value.getDefiningOp<block::DotOp>(); dot && dot.getSliced()) {
    Kernel kernel = dot->getParentOfType<tile::KernelOp>();
    count /= countOf(slicesOf(dot, *findAtom(kernel.target(), dot.getAtom())));
  }
  constexpr int64_t mostStreamed = 24;
  if (auto dot = value.hasOneUse() ? dyn_cast<block::DotOp>(*value.user_begin()) : nullptr;
      dot && value.getDefiningOp<block::ReadOp>() && value != dot.getSum() && streams(dot))
    return std::min(count * bytes / 4, mostStreamed);
  // Pairs of four bits are unpacked as they are used.
  bool isPacked = value.getDefiningOp<block::ReadOp>() &&
                  tile::elementOf(value.getType()).getIntOrFloatBitWidth() == 4;
  return llvm::divideCeilSigned(count * bytes, isPacked ? 8 : 4);
}

/// An elementwise result is computed where it is used, and so only keeps its operands alive, unless
/// several ops use it, and it is a narrower copy or a costly function.
static bool isFused(Operation *op) {
  auto map = dyn_cast<tile::MapOp>(op);
  if (map && map.getKind() == tile::MapKind::Convert && !map->hasOneUse())
    return block::bytesOf(map.getType()) >= block::bytesOf(map.getInputs()[0].getType());
  if (map && tile::isRealFunction(map.getKind()))
    return map->hasOneUse();
  return map || isa<tile::BroadcastOp, block::ScaledOp>(op);
}

static bool isSumOfSliced(OpOperand &use) {
  auto dot = dyn_cast<block::DotOp>(use.getOwner());
  return dot && dot.getSliced() && &use == &dot.getSumMutable();
}

/// What a loop keeps for its addresses. Each read of a chain of dots has a pattern of its own, and
/// each vector of a copy has the parts of its indices that are computed from its position.
static int64_t addressesAround(Operation *op) {
  auto dot = dyn_cast<block::DotOp>(op);
  if (!dot || (!isa<scf::ForOp>(op->getParentOp()) && !dot.getChained()))
    return 0;
  int64_t registers = 0;
  if (dot.getChained())
    registers = kReadAddresses * int64_t(llvm::range_size(op->getBlock()->getOps<block::ReadOp>()));
  for (auto copy : op->getBlock()->getOps<block::CopyOp>()) {
    const Layout &layout = copy.getLayout().getValue();
    for (Value index : copy.getIndices())
      for (auto [term, factor] : Affine(index).tiles)
        registers += block::layoutOf(term) ? 0 : 2 * layout.numRegisters() / layout.vector;
  }
  return registers;
}

bool fitsTwice(const Target &target, int64_t sharedBytes) {
  // The driver keeps a kibibyte for each workgroup.
  return 2 * sharedBytes + 1024 <= target.sharedBytes;
}

/// What a producer's lane keeps for a copy: the place of each row, and its indices for the masks.
static int64_t addressesOf(block::CopyOp copy) {
  const Layout &layout = copy.getLayout().getValue();
  int64_t terms = 0;
  for (Value index : copy.getIndices())
    terms += int64_t(Affine(index).tiles.size());
  return terms == 0 ? 0
                    : (1 + terms) * layout.numRegisters() /
                          Layout{layout.registers}.extent(layout.registers.front().axis);
}

RegisterShares registerShares(Kernel kernel) {
  const Target &target = kernel.target();
  int waves = kernel.waves(), all = waves + Target::kProducerWaves;
  bool hasProducer = false, chained = false;
  int64_t copying = 0, widest = 0;
  kernel->walk([&](Operation *op) {
    auto alloc = dyn_cast<block::AllocOp>(op);
    auto dot = dyn_cast<block::DotOp>(op);
    hasProducer |= block::fillOf(op) || isa<block::RoleOp>(op) || (alloc && alloc.getProduced());
    chained |= dot && dot.getChained();
    widest = std::max(widest, dot ? kernel.extent(dot.getInnerAxis()) : 0);
    if (auto copy = dyn_cast<block::CopyOp>(op); copy && copy.getRing())
      copying = std::max(copying, kUsualProducer) + addressesOf(copy);
  });
  if (!hasProducer || kernel.isTask())
    return {target.registerBudget(waves), 0};
  // Every wave starts with an equal share, and some targets let the producer hand its own over.
  int64_t kept = copying ? copying / 8 * 8 : chained ? kLeastProducer : kUsualProducer;
  auto shareOut = [&](int workgroups) {
    int64_t share = target.registerBudget(workgroups * all) / 8 * 8;
    int64_t taken = (share * all - kept * Target::kProducerWaves) / waves / 8 * 8;
    bool handsOver =
        target.tma && workgroups * waves >= 2 * Target::kProducerWaves && taken > share;
    return RegisterShares{handsOver ? taken : share, handsOver ? kept : share, workgroups > 1};
  };
  if (target.tma && waves == Target::kProducerWaves && !kernel.schedule().getOccupancy() &&
      widest <= kWidestPaired && fitsTwice(target, kernel.sharedBytes()))
    if (int64_t need = estimatePressure(kernel).registers;
        need > kFewRegisters && need <= shareOut(2).computing)
      return shareOut(2);
  return shareOut(1);
}

Pressure estimatePressure(Kernel kernel) {
  // An op with regions spans the numbers of everything inside it.
  DenseMap<Operation *, std::pair<int, int>> spans;
  SmallVector<Operation *> ops;
  kernel->walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions()) {
      spans[op].first = int(ops.size());
      ops.push_back(op);
    }
    spans[op].second = int(ops.size()) - 1;
  });

  DenseMap<Value, int> lastUses;
  SmallVector<int64_t> changes(ops.size() + 2, 0);
  Pressure pressure;
  auto account = [&](Value value, int born, Operation *owner) {
    if (!block::layoutOf(value))
      return;
    int &last = lastUses[value] = born;
    for (Operation *user : value.getUsers()) {
      Operation *here = value.getParentBlock()->findAncestorOpInBlock(*user);
      last = std::max(last, here == user ? spans[here].first : spans[here].second);
      if (isFused(user))
        last = std::max(last, lastUses.lookup(user->getResult(0)));
    }
    if (int64_t count = block::layoutOf(value)->numRegisters(); count > pressure.elements) {
      pressure.elements = count;
      pressure.largest = owner;
    }
    if (isa<OpResult>(value) && isFused(owner))
      return;
    // A sum that a dot starts from, and that lives on, does not give its registers to the result.
    if (auto dot = dyn_cast<block::DotOp>(owner); dot && !dot.getSum().hasOneUse())
      --born;
    if (isa<block::ConvertOp>(owner) && llvm::all_of(value.getUses(), isSumOfSliced))
      return;
    // A constant takes registers only where it is used.
    if (isa<block::ConvertOp>(owner) && !block::layoutOf(owner->getOperand(0)))
      born = value.hasOneUse() ? std::max(born, last - 1) : last;
    if (isa<block::ConvertOp>(owner) && born == last)
      return;
    changes[born + 1] += registersOf(value);
    changes[last + 1] -= registersOf(value);
  };
  for (Operation *op : llvm::reverse(ops)) {
    for (Value result : op->getResults())
      account(result, spans[op].second, op);
    for (Region &region : op->getRegions())
      if (!region.empty())
        for (Value argument : region.getArguments())
          account(argument, spans[&region.front().front()].first - 1, op);
  }

  bool matrices = llvm::any_of(ops, llvm::IsaPred<block::DotOp>);
  int64_t live = kOverhead;
  for (auto [op, change] : llvm::zip(ops, changes)) {
    live += change;
    // What is loaded between a loop's dots is held all at once, beside their results. A vector in
    // shared memory that one op takes is read as it is needed.
    auto read = dyn_cast_if_present<block::ReadOp>(op->getPrevNode());
    bool streams = read && read->hasOneUse() && block::axisNames(read.getType()).size() == 1;
    bool amid = isa_and_present<scf::ForOp>(op->getParentOp()) && !streams &&
                isa_and_present<block::LoadOp, block::ReadOp>(op->getPrevNode()) &&
                !op->getBlock()->getOps<block::AcquireOp>().empty();
    if (!matrices || amid || isa<block::DotOp>(op))
      pressure.registers = std::max(pressure.registers, live + addressesAround(op));
  }
  int64_t usual = kOrdinaryElements;
  for (Operation *op : llvm::make_filter_range(ops, llvm::IsaPred<block::DotOp>))
    for (Value operand : op->getOperands())
      if (const Layout *layout = block::layoutOf(operand))
        usual = std::max(usual, layout->numRegisters());
  pressure.outgrowsDots = matrices && pressure.elements > 2 * usual;
  return pressure;
}

} // namespace hkc
