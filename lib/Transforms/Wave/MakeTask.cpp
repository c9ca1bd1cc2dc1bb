// Makes a kernel a task: a function of its point, which a persistent kernel calls again and again.

#include "hkc/Analysis/Kernel.h"
#include "hkc/Target/Target.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/WavePasses.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using hkc::wave::BarrierKind, hkc::wave::IdKind;

namespace hkc {

#define GEN_PASS_DEF_MAKETASKPASS
#include "hkc/Transforms/WavePasses.h.inc"

/// Marks the reads that go straight through a pointer, its descriptor or its tensor map.
static void markStream(Value tensor) {
  for (Operation *user : tensor.getUsers())
    TypeSwitch<Operation *>(user)
        .Case<wave::BufferOfOp, wave::AdvanceOp>([](auto further) { markStream(further); })
        .Case<wave::CopyOp, wave::BufferCopyOp, wave::BufferLoadOp, wave::TmaLoadOp>(
            [](auto read) { read.setStreams(true); });
}

/// Adds the bytes that so many threads read through a pointer or a tensor map, by the op outside
/// all unrolled loops.
static void countReads(Value pointer, int64_t threads,
                       llvm::MapVector<Operation *, int64_t> &bytes) {
  for (Operation *user : pointer.getUsers()) {
    if (auto further = dyn_cast<wave::AdvanceOp>(user))
      countReads(further, threads, bytes);
    if (!isa<wave::CopyOp, wave::LoadOp, wave::TmaLoadOp>(user))
      continue;
    int64_t own = kVectorBytes;
    if (auto load = dyn_cast<wave::LoadOp>(user))
      own = wave::lengthOf(load.getType()) * block::bytesOf(getElementTypeOrSelf(load.getType()));
    if (auto load = dyn_cast<wave::TmaLoadOp>(user))
      own = load.getMap().getType().getSwizzle() *
            llvm::product_of(load.getMap().getType().getBox().drop_front());
    for (; auto loop = dyn_cast<wave::UnrollOp>(user->getParentOp()); user = loop)
      own *= int64_t(loop.getCount());
    bytes[user] += own * threads;
  }
}

namespace {
struct MakeTaskPass : impl::MakeTaskPassBase<MakeTaskPass> {
  using Base::Base;

  void runOnOperation() override {
    wave::KernelOp kernel = getOperation();
    std::optional<wave::TaskLevel> on = wave::symbolizeTaskLevel(level);
    bool onWaves = on == wave::TaskLevel::Wave;
    const char *fault = kernel.getTask() ? "this kernel is a task already"
                        : !on            ? "a task runs on 'workgroup', 'wave' or 'seat'"
                        : onWaves && kernel.getWorkgroup().getWaves() != 1
                            ? "only a kernel of one wave can run on each wave"
                            : nullptr;
    if (fault) {
      kernel.emitError(fault);
      return signalPassFailure();
    }
    llvm::MapVector<Operation *, int64_t> reads;
    for (auto [input, argument] : llvm::zip(kernel.getInputs().getAsRange<wave::ArgumentAttr>(),
                                            kernel.getBody()->getArguments())) {
      bool isMap = input.getKind() == wave::ArgumentKind::TensorMap;
      if (input.getKind() != wave::ArgumentKind::Pointer && !isMap)
        continue;
      if (llvm::is_contained(streams, input.getParameter().getValue()))
        markStream(argument);
      if (llvm::is_contained(prefetched, input.getParameter().getValue()))
        countReads(argument, isMap ? 1 : kernel.getWorkgroup().getThreads(), reads);
    }
    for (auto [read, bytes] : reads) {
      ImplicitLocOpBuilder b(withName(read->getLoc(), {}), read);
      wave::StreamedOp::create(b, Expr(b, b.getIntegerType(32, false), bytes));
    }
    kernel.setTask(on);
    rewriteBody(onWaves);
  }

  Value addPoint(Builder &b) {
    wave::KernelOp kernel = getOperation();
    SmallVector<Attribute> inputs(kernel.getInputs().getValue());
    inputs.push_back(b.getAttr<wave::ArgumentAttr>(wave::ArgumentKind::Point, StringAttr(), 0));
    kernel.setInputsAttr(b.getArrayAttr(inputs));
    return kernel.getBody()->addArgument(b.getIntegerType(32, false),
                                         withName(kernel.getLoc(), "point"));
  }

  void rewriteBody(bool onWaves) {
    wave::KernelOp kernel = getOperation();
    SmallVector<Operation *> ops;
    kernel.getBody()->walk([&](Operation *op) { ops.push_back(op); });
    bool isNvidia = findTarget(kernel.getTarget())->vendor == Target::Vendor::Nvidia;
    bool mustPublish = llvm::any_of(ops, llvm::IsaPred<wave::MmaGroupOp, wave::TmaLoadOp>);

    auto b = ImplicitLocOpBuilder::atBlockBegin(withName(kernel.getLoc(), {}), kernel.getBody());
    Value point = addPoint(b);
    Expr offset, zero(b, point.getType(), 0);
    if (onWaves && sharedStride > 0)
      offset = Expr(b, wave::IdOp::create(b, point.getType(), IdKind::TaskWave)) *
               sharedStride.getValue();
    for (Operation *op : ops)
      TypeSwitch<Operation *>(op)
          .Case([&](wave::IdOp id) {
            IdKind kind = id.getKind();
            if (kind == IdKind::Workgroup || (onWaves && kind == IdKind::Wave)) {
              id.replaceAllUsesWith(kind == IdKind::Wave ? Value(zero) : point);
              id.erase();
            } else if (kind == IdKind::Lane || kind == IdKind::Wave) {
              id.setKind(kind == IdKind::Lane ? IdKind::TaskLane : IdKind::TaskWave);
            }
          })
          .Case([&](wave::LoadOp load) {
            // A worker has no other waves to run while it waits in a branch.
            load.setUnbranched(isNvidia && !matchPattern(load.getLive(), m_Constant()));
          })
          .Case([&](wave::PublishOp) {
            if (!mustPublish)
              op->erase();
          })
          .Case([&](wave::BarrierOp barrier) {
            if (onWaves && barrier.getKind() == BarrierKind::Shared)
              barrier.setKind(BarrierKind::WaveShared);
            if (onWaves && barrier.getKind() == BarrierKind::Global)
              barrier.setKind(BarrierKind::WaveGlobal);
          })
          .Case([&](wave::SharedBaseOp base) {
            if (!offset)
              return;
            b.setInsertionPointAfter(base);
            Value own = Expr(b, base) + offset;
            base.getResult().replaceAllUsesExcept(own, own.getDefiningOp());
          });
  }
};
} // namespace

} // namespace hkc
