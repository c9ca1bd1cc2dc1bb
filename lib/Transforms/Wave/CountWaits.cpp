// Turns each wait for a buffer into a wait on the counter of copies in flight.
//
// Copies finish in order, so a wait may leave in flight as many as were issued after the one that
// it needs: the least such number over all paths. Other loads that share the counter only make
// the true number larger, which is safe.

#include "hkc/Transforms/WavePasses.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_COUNTWAITSPASS
#include "hkc/Transforms/WavePasses.h.inc"

namespace {

constexpr int64_t kLargestCount = 63;

/// For each buffer, and each of its copies from the latest back: what was issued after it.
using History = std::map<int64_t, SmallVector<int64_t>>;

/// Returns whether `into` changed.
bool meet(History &into, const History &other) {
  History before = into;
  for (const auto &[buffer, counts] : other) {
    SmallVector<int64_t> &mine = into[buffer];
    mine.resize(std::max(mine.size(), counts.size()), kLargestCount);
    for (auto [least, count] : llvm::zip(mine, counts))
      least = std::min(least, count);
  }
  return into != before;
}

class Counter {
public:
  void run(wave::KernelOp kernel) {
    kernel.walk([&](wave::AwaitOp op) { depth = std::max<size_t>(depth, op.getPending() + 1); });
    History history;
    if (depth > 0)
      visit(kernel.getRegion().front(), history);
    kernel.walk([&](wave::AwaitOp op) {
      // Of adjacent waits, the strictest serves for all.
      if (auto next = dyn_cast_if_present<wave::AwaitOp>(op->getNextNode())) {
        counts[next] = std::min(counts[next], counts[op]);
      } else {
        OpBuilder builder(op);
        wave::WaitOp::create(builder, op.getLoc(), wave::Counter::Copies, counts[op]);
      }
      op.erase();
    });
    kernel.walk([](wave::IssuedOp op) { op.erase(); });
  }

private:
  void visitRegions(Operation *op, History &history) {
    if (auto unroll = dyn_cast<wave::UnrollOp>(op)) {
      // Counts saturate, so after a few rounds no further one changes anything.
      for (uint64_t i = 0; i < unroll.getCount(); ++i) {
        History before = history;
        visit(*unroll.getBody(), history);
        if (history == before)
          break;
      }
      return;
    }
    // Any region may be skipped, and a loop's may run any number of times.
    for (bool again = true; again;) {
      History before = history;
      again = false;
      for (Region &region : op->getRegions()) {
        History after = before;
        if (!region.empty())
          visit(region.front(), after);
        again |= meet(history, after) && !isa<scf::IfOp>(op);
      }
    }
  }

  void visit(Block &block, History &history) {
    for (Operation &op : block) {
      if (op.getNumRegions() > 0)
        visitRegions(&op, history);
      if (op.hasTrait<wave::Counted>())
        for (auto &entry : history)
          for (int64_t &count : entry.second)
            count = std::min(count + 1, kLargestCount);
      if (auto issued = dyn_cast<wave::IssuedOp>(op)) {
        SmallVector<int64_t> &copies = history[int64_t(issued.getBuffer())];
        copies.insert(copies.begin(), 0);
        copies.truncate(std::min(copies.size(), depth));
      }
      if (auto await = dyn_cast<wave::AwaitOp>(op)) {
        ArrayRef<int64_t> copies = history[int64_t(await.getBuffer())];
        int64_t &count = counts.try_emplace(await, kLargestCount).first->second;
        if (await.getPending() < copies.size())
          count = std::min(count, copies[await.getPending()]);
      }
    }
  }

  size_t depth = 0;
  DenseMap<Operation *, int64_t> counts;
};

struct CountWaitsPass : impl::CountWaitsPassBase<CountWaitsPass> {
  void runOnOperation() override { Counter().run(getOperation()); }
};

} // namespace

} // namespace hkc
