// Gives stores and sums to TMA, in a kernel whose loads already use it.

#include "Boxes.h"

#include "hkc/Analysis/Ordering.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

#include <numeric>

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_STAGESTORESPASS
#include "hkc/Transforms/Passes.h.inc"

/// Each wave fills one staging slot while TMA drains another.
constexpr int64_t kStagingSlots = 2, kStagingRows = 16;

namespace {
class Stager {
public:
  explicit Stager(Kernel kernel)
      : kernel(kernel), b(kernel->getLoc(), kernel->getContext()),
        start(*kernel.body().getOps<block::RingOp>().begin()) {}

  void run() {
    kernel->walk([&](Operation *op) {
      if (auto store = dyn_cast<block::StoreOp>(op))
        stageStore(store);
      else if (auto atomic = dyn_cast<block::AtomicOp>(op))
        stageSum(atomic);
    });
  }

private:
  /// A buffer through which TMA can write `value`, where each wave holds whole rows of
  /// a box and nothing else in the kernel could see when it lands; or null.
  Value stagingFor(Value value, Value tensor, ValueRange indices) {
    const Layout *layout = block::layoutOf(value);
    Type type = value.getType();
    if (!layout || layout->replicates() || !tensor.hasNUses(2) || releasesIn(kernel.op) ||
        !isBox(kernel, tensor, indices, type))
      return {};
    SmallVector<StringRef> axes = block::axisNames(type);
    StringRef along = preferredAxis(tensor, indices), across = axes[axes[0] == along];
    int bytes = block::bytesOf(type);
    Digits slab = slabLayout(kernel, type, along, across).digits;
    auto row = ArrayRef(slab).take_while(
        [&](Digit d) { return d.axis == along && !llvm::is_contained(layout->waves, d); });
    // Where waves share the tensor's rows, each one's box is narrower and taller.
    int64_t rows = slab[row.size()].axis == along ? 2 * kStagingRows : kStagingRows;
    rows = std::max(kStagingRows, std::gcd(rows, kernel.extent(across)));
    SharedLayout box{Digits(row), fixedSwizzle(int(countOf(row)) * bytes, bytes)};
    box.digits.append(digitsOf(across, rows));
    if (countOf(row) * bytes < 2 * kVectorBytes || kernel.extent(across) % rows != 0 ||
        !without(layout->lanes, box.digits).empty() ||
        without(layout->waves, box.digits) != layout->waves ||
        llvm::any_of(indices, [&](Value i) { return index.uniformRange(Affine(i)).low < 0; }))
      return {};
    b.setInsertionPoint(start);
    block::AllocOp staging = createBuffer(
        b, withName(value.getLoc(), kernel.parameter(tensor).getName().getValue()), type, box);
    staging.setSlots(kStagingSlots * kernel.waves());
    staging.setFixed(true);
    staging.setResident(true);
    staging.setStaging(true);
    return staging;
  }

  /// TMA keeps no order among its stores, so a store in a loop is not given to it.
  void stageStore(block::StoreOp store) {
    Operation *parent = store->getParentOp();
    if (!store.getClipped() || store.getStaging() ||
        int64_t(store.getWidth()) != vectorElements(store.getValue().getType()) ||
        !(parent == kernel.op || parent->hasAttr(block::kParallel)))
      return;
    if (Value staging = stagingFor(store.getValue(), store.getTensor(), store.getIndices())) {
      store.getStagingMutable().assign(staging);
      store.getMasksMutable().clear();
    }
  }

  void stageSum(block::AtomicOp atomic) {
    Value value = atomic.getValues().front(), tensor = atomic.getTensor();
    if (!atomic.getAdds() || !tile::elementOf(value.getType()).isF32() ||
        tile::axesOf(value.getType()) != tile::axesOf(atomic.getType()))
      return;
    Value staging = stagingFor(value, tensor, atomic.getIndices());
    if (!staging)
      return;
    b.setInsertionPoint(atomic);
    block::StoreOp::create(b, atomic.getLoc(), value, tensor, atomic.getIndices(), ValueRange(),
                           staging, preferredAxis(tensor, atomic.getIndices()),
                           vectorElements(value.getType()), /*clipped=*/true, /*adds=*/true);
    index.erase(atomic);
  }

  Kernel kernel;
  IndexAnalysis index{kernel};
  ImplicitLocOpBuilder b;
  /// Staging buffers stand outside both roles, as rings do.
  Operation *start;
};
} // namespace

namespace {
struct StageStoresPass : KernelPass<impl::StageStoresPassBase<StageStoresPass>, Form::Local> {
  LogicalResult runOn(Kernel kernel) override {
    if (!kernel.body().getOps<block::RingOp>().empty())
      Stager(kernel).run();
    return success();
  }
};
} // namespace

} // namespace hkc
