// Divides a product's run-time sizes into classes, and names a typical size for each.

#include "SizeCases.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Index.h"

#include <cmath>

using namespace mlir;
using namespace hkc;
using namespace hkc::driver;

/// Rows that count as few, and how long the other side then usually is.
constexpr int64_t kFewRows[] = {16, 32, 64}, kLongSide = 8192;
/// A result counts as small with up to this many elements for each compute unit.
constexpr int64_t kSmallShare = 128 * 128;

/// The ends of the grid's ranges that the sides of the kernel's one product tile, in grid order.
static SmallVector<Value> sidesOf(Kernel kernel) {
  DotPlans dots = planDots(kernel);
  SmallVector<Value> sides;
  if (dots.plans.empty() || dots.chained)
    return sides;
  const DotPlan &plan = dots.plans.front().second;
  auto grid = *kernel.body().getOps<tile::GridOp>().begin();
  for (auto [upper, step] : llvm::zip(grid.getUpper(), grid.getSteps()))
    if (auto size = step.getDefiningOp<tile::SizeOp>();
        size && (size.getAxis() == plan.outerAxis || size.getAxis() == plan.innerAxis) &&
        (isa<BlockArgument>(upper) || constantOf(upper)))
      sides.push_back(upper);
  return sides;
}

std::vector<ScheduleCase> driver::sizeCases(tile::KernelOp original, StringRef target) {
  if (!findTarget(target))
    return {};
  OwningOpRef<tile::KernelOp> copy = original.clone();
  Kernel kernel = *copy;
  (void)setTarget(*copy, target);
  if (llvm::any_of(kernel.settings(), [](tile::SettingAttr setting) {
        return !llvm::is_contained({"grid", "accumulate", "launch"}, setting.getDirective());
      }))
    return {};
  SmallVector<Value> sides = sidesOf(kernel);
  if (sides.size() != 2 || !isa<BlockArgument>(sides[0]))
    return {};

  using bundle::Op;
  auto valueOf = [](Value side) {
    auto size = dyn_cast<BlockArgument>(side);
    return size ? bundle::Expr::parameter(size.getArgNumber())
                : bundle::Expr::constant(constantOf(side).value_or(0));
  };
  std::vector<ScheduleCase> cases;
  auto add = [&](const bundle::Expr &measure, int64_t most, int64_t rows, int64_t columns) {
    ScheduleCase &added = cases.emplace_back();
    added.condition =
        bundle::Expr::apply(Op::Le, HKC_BOOL, {measure, bundle::Expr::constant(most)});
    for (auto [side, typical] : {std::pair{sides[1], columns}, {sides[0], rows}})
      if (isa<BlockArgument>(side))
        added.typicalSizes[kernel.parameter(side).getName().str()] = typical;
  };
  for (int64_t rows : kFewRows)
    add(valueOf(sides[0]), rows, rows, sides[0] == sides[1] ? rows : kLongSide);
  int64_t area = kSmallShare * kernel.target().computeUnits;
  int64_t columns = std::max<int64_t>(constantOf(sides[1]).value_or(int64_t(std::sqrt(area))), 1);
  if (area / columns > kFewRows[2])
    add(bundle::Expr::apply(Op::Mul, HKC_I64, {valueOf(sides[0]), valueOf(sides[1])}), area,
        area / columns, columns);
  return cases;
}
