// Hides the time that a dot's operands take from shared memory, where no other wave does.
//
// A step is cut along its sum, and each slice is read while the one before it is multiplied. The
// last slice waits in registers, and is multiplied behind the next step's barrier. The first step
// finds zeros there.

#include "MatrixLayouts.h"

#include "hkc/Analysis/Loops.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_READAHEADPASS
#include "hkc/Transforms/Passes.h.inc"

/// In elements for each lane. A smaller sum leaves room for waves that fill the gaps, and a larger
/// one none for a slice that waits.
constexpr int64_t kLeastSum = 64, kMostSum = 128;
/// Copies are waited for a slice earlier, which two stages cannot bear.
constexpr int64_t kLeastStages = 3;

/// The digits along which a dot repeats its atom through the sum, if it can be cut at them.
static Digits slicesOfSum(Kernel kernel, block::DotOp dot) {
  const MatrixAtom &atom = *findAtom(kernel.target(), dot.getAtom());
  LoopSchedule loop(dot->getParentOp());
  int64_t elements = block::layoutOf(dot.getType())->numRegisters();
  auto isCopied = [&](Value operand) {
    auto read = operand.getDefiningOp<block::ReadOp>();
    return read && read->hasOneUse() && read->getBlock() == dot->getBlock() &&
           llvm::any_of(read.getBuffer().getUsers(), llvm::IsaPred<block::CopyOp>);
  };
  if (isOnLanes(atom) || atom.isSparse() || atom.readsShared() ||
      loop.overlap != Overlap::Interleave || loop.stages < kLeastStages || !summingLoopOf(dot) ||
      !llvm::hasSingleElement(dot->getBlock()->getOps<block::DotOp>()) || elements < kLeastSum ||
      elements > kMostSum || !isCopied(dot.getOuter()) || !isCopied(dot.getInner()))
    return {};
  const Layout &layout = *block::layoutOf(dot.getOuter());
  return llvm::filter_to_vector<6>(
      ArrayRef(layout.registers).drop_front(llvm::Log2_64(layout.vector)),
      [&](Digit digit) { return digit.axis == dot.getAxis(); });
}

static void readAhead(block::DotOp dot, const Digits &slices) {
  auto loop = cast<scf::ForOp>(dot->getParentOp());
  ImplicitLocOpBuilder b(withName(dot.getLoc(), {}), loop);
  int64_t count = countOf(slices);
  auto sliceType = [&](Value operand, int64_t slice) {
    Layout layout = *block::layoutOf(operand);
    layout.registers = without(layout.registers, slices);
    layout.sliceAxis = dot.getAxis();
    for (Digit digit : slices)
      layout.sliceBegin += std::exchange(slice, slice / digit.extent) % digit.extent * digit.stride;
    return block::withLayout(operand.getType(), layout);
  };
  auto multiply = [&](ValueRange operands, Value sum) {
    auto part = cast<block::DotOp>(b.clone(*dot));
    part->setOperands({operands[0], operands[1], sum});
    return part;
  };

  SmallVector<Value> whole{dot.getInner(), dot.getOuter()};
  auto zeros = llvm::map_to_vector(llvm::reverse(whole), [&](Value operand) {
    return zeroOf(b, sliceType(operand, count - 1));
  });
  unsigned total = loop.getTiedLoopResult(cast<BlockArgument>(dot.getSum())).getResultNumber();
  Value sum = dot.getSum();
  IRRewriter rewriter(b);
  auto rotated = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, zeros, false, [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        b.setInsertionPoint(dot);
        SmallVector<Value> waiting(carried);
        for (auto [argument, operand] : llvm::zip(llvm::reverse(carried), whole))
          BlockArgument(argument).setLoc(
              withName(b.getLoc(), tile::nameOf(operand.getLoc()) + "_waiting"));
        for (int64_t slice = 0; slice < count; ++slice) {
          SmallVector<Value> next;
          for (Value operand : whole) {
            next.insert(next.begin(), b.clone(*operand.getDefiningOp())->getResult(0));
            next.front().setType(sliceType(operand, slice));
          }
          sum = multiply(std::exchange(waiting, next), sum);
        }
        return waiting;
      }));
  dot.replaceAllUsesWith(sum);
  b.setInsertionPointAfter(rotated);
  block::DotOp last = multiply(rotated.getResults().take_back(2), rotated.getResult(total));
  rotated.getResult(total).replaceAllUsesExcept(last, last);
  dot.erase();
  for (Value operand : whole)
    operand.getDefiningOp()->erase();
}

namespace {
struct ReadAheadPass : KernelPass<impl::ReadAheadPassBase<ReadAheadPass>, Form::LaidOut> {
  LogicalResult runOn(Kernel kernel) override {
    SmallVector<block::DotOp> dots;
    kernel->walk([&](block::DotOp dot) { dots.push_back(dot); });
    for (block::DotOp dot : dots)
      if (Digits slices = slicesOfSum(kernel, dot); !slices.empty())
        readAhead(dot, slices);
    return success();
  }
};
} // namespace

} // namespace hkc
