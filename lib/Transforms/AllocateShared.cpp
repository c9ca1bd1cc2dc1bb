// Gives each buffer its place in shared memory. Buffers that are never in use together share space.

#include "Pieces.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_ALLOCATESHAREDPASS
#include "hkc/Transforms/Passes.h.inc"

/// Swizzles are solved on offsets, so a buffer starts where banks, or a fixed pattern, repeat.
constexpr int64_t kBankAlignment = 256, kFixedAlignment = 1024;
constexpr int64_t kSmallestPiece = 1024;

namespace {
struct Lease {
  block::AllocOp alloc;
  int from, until;
  int64_t offset, bytes;
  bool isStaging;
};
} // namespace

/// Gives the bytes that all buffers take. Those that can be cut count as no larger than `piece`.
static int64_t place(Kernel kernel, std::optional<int64_t> piece = {}) {
  DenseMap<Operation *, std::pair<int, int>> spans;
  int count = 0;
  kernel->walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans[op].first = count++;
    spans[op].second = count - 1;
  });

  SmallVector<Lease> leases;
  kernel->walk([&](block::AllocOp alloc) {
    // A use inside a loop or branch of the buffer's own block holds it for all of that op.
    Lease lease{alloc,
                count,
                0,
                0,
                block::slotBytes(alloc) * int64_t(alloc.getSlots()),
                alloc.getStaging()};
    if (piece && canCut(alloc))
      lease.bytes = std::min(lease.bytes, *piece);
    for (Operation *access : block::accessesOf(alloc)) {
      auto [from, until] = spans[alloc->getBlock()->findAncestorOpInBlock(*access)];
      lease.from = std::min(lease.from, from);
      lease.until = std::max(lease.until, until);
    }
    if (alloc.getResident())
      std::tie(lease.from, lease.until) = spans[kernel.op];
    leases.push_back(lease);
  });
  llvm::stable_sort(leases, [](const Lease &a, const Lease &b) { return a.bytes > b.bytes; });

  int64_t total = 0;
  for (auto [index, lease] : llvm::enumerate(leases)) {
    int64_t alignment = lease.alloc.getFixed()          ? kFixedAlignment
                        : lease.bytes >= kBankAlignment ? kBankAlignment
                                                        : kVectorBytes;
    // Small buffers each keep their own space: sharing it would cost a barrier.
    auto clashes = [&, &mine = lease](const Lease &other) {
      if (other.bytes == mine.bytes && other.isStaging && mine.isStaging)
        return other.offset != mine.offset && std::abs(other.offset - mine.offset) < mine.bytes;
      return ((other.from <= mine.until && mine.from <= other.until) ||
              (mine.bytes < kBankAlignment && other.bytes < kBankAlignment &&
               total < kFixedAlignment)) &&
             other.offset < mine.offset + mine.bytes && mine.offset < other.offset + other.bytes;
    };
    ArrayRef<Lease> placed = ArrayRef(leases).take_front(index);
    for (const Lease *other = llvm::find_if(placed, clashes); other != placed.end();
         other = llvm::find_if(placed, clashes))
      lease.offset = int64_t(llvm::alignTo(other->offset + other->bytes, alignment));
    lease.alloc.setOffset(lease.offset);
    total = std::max(total, lease.offset + lease.bytes);
  }
  kernel->walk([&](block::RingOp ring) {
    total = int64_t(llvm::alignTo(total, kRingSlotBytes));
    ring.setOffset(total);
    total += kRingSlotBytes * int64_t(ring.getSlots());
  });
  return total;
}

/// Cuts exchanges into the largest pieces with which everything fits, if there are any.
static void cutToFit(Kernel kernel) {
  int64_t limit = kernel.target().sharedBytes, piece = limit;
  while (piece >= kSmallestPiece && place(kernel, piece) > limit)
    piece /= 2;
  SmallVector<block::AllocOp> large;
  kernel->walk([&](block::AllocOp alloc) {
    if (piece >= kSmallestPiece && block::slotBytes(alloc) > piece && canCut(alloc))
      large.push_back(alloc);
  });
  for (block::AllocOp alloc : large)
    cutIntoPieces(kernel, alloc, piece);
}

namespace {
struct AllocateSharedPass
    : KernelPass<impl::AllocateSharedPassBase<AllocateSharedPass>, Form::Expanded> {
  LogicalResult runOn(Kernel kernel) override {
    if (kernel.op->hasAttr(kPieces))
      cutToFit(kernel);
    place(kernel);
    return success();
  }
};
} // namespace

} // namespace hkc
