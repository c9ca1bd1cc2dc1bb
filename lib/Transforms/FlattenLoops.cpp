// Joins a loop of dots with the loop around it, where either is short.

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_FLATTENLOOPSPASS
#include "hkc/Transforms/Passes.h.inc"

/// Beyond these, refilling the pipeline costs less than masking every step.
constexpr int64_t kMostOuterSteps = 64, kMostInnerSteps = 8;
constexpr int64_t kLongestRange = int64_t(1) << 40;

/// The most steps that a loop can take, if that is of no concern to 64 bits.
static std::optional<int64_t> mostSteps(scf::ForOp loop, IndexAnalysis &index) {
  Interval lower = index.range(loop.getLowerBound()), upper = index.range(loop.getUpperBound());
  int64_t step = constantOf(loop.getStep()).value_or(0);
  if (step < 1 || !lower.within(-kLongestRange, kLongestRange) ||
      !upper.within(-kLongestRange, kLongestRange))
    return std::nullopt;
  return llvm::divideCeilSigned(int64_t(upper.high - lower.low), step);
}

static bool canFlatten(Kernel kernel, scf::ForOp outer, scf::ForOp inner) {
  auto name = outer->getAttrOfType<StringAttr>(block::kLoopName);
  ArrayAttr asked = kernel.schedule().getLoops();
  if (outer->hasAttr(block::kParallel) || inner.getOps<tile::DotOp>().empty() ||
      inner->getNextNode() != outer.getBody()->getTerminator() ||
      !llvm::equal(inner.getInitArgs(), outer.getRegionIterArgs()) ||
      !llvm::equal(inner.getResults(), outer.getYieldedValues()) ||
      !llvm::all_of(outer.getRegionIterArgs(), [](Value v) { return v.hasOneUse(); }) ||
      !llvm::all_of(inner->getOperands().take_front(inner.getNumControlOperands()),
                    [&](Value bound) { return outer.isDefinedOutsideOfLoop(bound); }) ||
      !llvm::all_of(llvm::drop_end(outer.getBody()->without_terminator()),
                    llvm::IsaPred<tile::MapOp, tile::ConstantOp>) ||
      (asked && name && llvm::any_of(asked.getAsRange<LoopAttr>(), [&](LoopAttr loop) {
         return loop.getName() == name;
       })))
    return false;
  IndexAnalysis index(kernel);
  std::optional<int64_t> around = mostSteps(outer, index), within = mostSteps(inner, index);
  return around && within && (*around <= kMostOuterSteps || *within <= kMostInnerSteps);
}

static void flatten(scf::ForOp outer, scf::ForOp inner) {
  ImplicitLocOpBuilder b(withName(inner.getLoc(), {}), outer);
  auto countOf = [&](scf::ForOp loop) {
    return (Expr(b, loop.getUpperBound()) - loop.getLowerBound()).max(0).cdiv(loop.getStep());
  };
  Expr within = countOf(inner), total = countOf(outer) * within, divisor = within.max(1);
  Value zero = Expr(b, b.getI64Type(), 0), one = Expr(b, b.getI64Type(), 1);

  Value step = inner.getInductionVar();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(step.getUses()));
  b.setInsertionPointToStart(inner.getBody());
  auto coordinate = [&](scf::ForOp loop, Value index) {
    return block::CoordinateOp::create(b, loop.getInductionVar().getLoc(), b.getI64Type(), index,
                                       loop.getLowerBound(), loop.getUpperBound(), loop.getStep());
  };
  Value own = coordinate(inner, Expr(b, step) % divisor);
  for (OpOperand *use : uses)
    use->set(own);
  outer.getInductionVar().replaceAllUsesWith(coordinate(outer, Expr(b, step) / divisor));
  while (&outer.getBody()->front() != inner)
    outer.getBody()->front().moveBefore(b.getInsertionBlock(), b.getInsertionPoint());

  step.setLoc(withName(b.getLoc(), "step"));
  inner.setLowerBound(zero);
  inner.setUpperBound(total);
  inner.setStep(one);
  inner.getInitArgsMutable().assign(outer.getInitArgs());
  inner->moveBefore(outer);
  outer.replaceAllUsesWith(inner);
  outer.erase();
}

namespace {
struct FlattenLoopsPass : KernelPass<impl::FlattenLoopsPassBase<FlattenLoopsPass>, Form::Mapped> {
  LogicalResult runOn(Kernel kernel) override {
    SmallVector<scf::ForOp> loops;
    kernel->walk([&](scf::ForOp loop) {
      if (!loop.getOps<tile::DotOp>().empty())
        loops.push_back(loop);
    });
    for (scf::ForOp inner : loops)
      for (auto outer = dyn_cast<scf::ForOp>(inner->getParentOp());
           outer && canFlatten(kernel, outer, inner);
           outer = dyn_cast<scf::ForOp>(inner->getParentOp()))
        flatten(outer, inner);
    return success();
  }
};
} // namespace

} // namespace hkc
