// Finds the slow paths, and words them.

#include "hkc/Analysis/Fallbacks.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Tile/Ranks.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {

/// Below these, nothing much is lost: the products in a dot, and the steps of a workgroup.
constexpr int64_t kLeastProducts = 1 << 13, kLeastSteps = 64;

static void report(Location loc, const Twine &cause, const Twine &remedy) {
  emitRemark(loc, cause).attachNote(UnknownLoc::get(loc.getContext())) << remedy;
}

static void checkDot(Kernel kernel, tile::DotOp dot, const MatrixAtom *atom) {
  const Target &target = kernel.target();
  if (!(atom && atom->isSparse()) &&
      llvm::any_of(dot->getOperands(), [](Value v) { return v.getDefiningOp<tile::SparseOp>(); }))
    report(
        dot.getLoc(),
        "this dot expands its sparse operand on " + target.name + ", and runs as a dense one",
        "a sparse instruction needs a type that the target has one for, tiles that start at whole "
        "words of the index, and enough rows");
  SmallVector<StringAttr> axes = tile::unionOfAxes(dot->getOperandTypes());
  int64_t products = 1;
  for (StringAttr axis : axes)
    products *= kernel.axis(axis).getSize();
  // With no axis of its own on one side, it is a plain reduction.
  if ((atom && !isOnLanes(*atom)) || products < kLeastProducts ||
      llvm::any_of(
          dot->getOperandTypes(), [&](Type t) { return tile::axesOf(t).size() == axes.size(); }))
    return;
  SetVector<StringRef> types;
  for (const MatrixAtom &each : target.matrixAtoms)
    if (!isOnLanes(each) && !each.scaled && !each.truncates)
      types.insert(each.input);
  std::string lhs = block::spell(dot.getLhs().getType().getElementType()),
              rhs = block::spell(dot.getRhs().getType().getElementType());
  constexpr StringLiteral misses = "this dot misses the matrix units: ";
  if (dot.getAxes().size() > 1)
    report(dot.getLoc(), misses + "it sums over several axes of fixed size",
           "loop over all but one of them with 'tiles'");
  else if (lhs != rhs || !types.contains(lhs))
    report(dot.getLoc(),
           misses + target.name + " has none for " + lhs + (lhs == rhs ? "" : " and " + rhs),
           "convert both operands to one of " + llvm::join(types, ", ") +
               (llvm::any_of(target.matrixAtoms, std::mem_fn(&MatrixAtom::truncates))
                    ? ", or pass both through 'tf32' from std/math.tile"
                    : ""));
  else
    report(dot.getLoc(), misses + "its tile is too small for them",
           "they take at least 8 along the sum, and 16 along one side");
}

static std::optional<int64_t> stepsOf(Kernel kernel, Value lower, Value upper, Value step) {
  auto size = step.getDefiningOp<tile::SizeOp>();
  int64_t by = size ? kernel.axis(size.getAxis()).getSize() : constantOf(step).value_or(0);
  std::optional<int64_t> from = constantOf(lower), to = constantOf(upper);
  if (!from || !to || by < 1)
    return std::nullopt;
  return int64_t(std::clamp(std::ceil((double(*to) - double(*from)) / double(by)), 0.0, 0x1p20));
}

static void checkGrid(Kernel kernel) {
  tile::GridOp grid = gridOf(kernel);
  int64_t units = kernel.target().computeUnits, points = 1;
  for (auto [lower, upper, step] : llvm::zip(grid.getLower(), grid.getUpper(), grid.getSteps()))
    points = std::min(points * stepsOf(kernel, lower, upper, step).value_or(units), units);
  if (points == 0 || 4 * points > units || grid->hasAttr(tile::kRoles))
    return;
  for (auto loop : grid.getOps<scf::ForOp>())
    if (loop.getStep().getDefiningOp<tile::SizeOp>() &&
        stepsOf(kernel, loop.getLowerBound(), loop.getUpperBound(), loop.getStep())
                .value_or(kLeastSteps) >= kLeastSteps)
      return report(loop.getLoc(),
                    llvm::formatv("this loop runs on {0} of the {1} compute units of {2}", points,
                                  units, kernel.target().name),
                    "move its range into the grid; hkc splits it only in a bundle, and only if it "
                    "just accumulates");
}

void reportFallbacks(Kernel original, bool isSplit) {
  OwningOpRef<tile::KernelOp> copy = original.op.clone();
  Kernel kernel = *copy;
  kernel.setSizes(kernel.schedule().getTiles());
  DotPlans dots = planDots(kernel);
  kernel->walk([&](tile::DotOp dot) { checkDot(kernel, dot, dots.plans.lookup(dot).atom); });
  if (!isSplit)
    checkGrid(kernel);
}

} // namespace hkc
