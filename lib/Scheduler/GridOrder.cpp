// Chooses the order in which workgroups take the grid's points, and whether they stay resident.

#include "Defaults.h"

#include "hkc/Analysis/Atomics.h"
#include "hkc/Analysis/Grid.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Reasons.h"
#include "hkc/Analysis/Splitting.h"

using namespace mlir;

namespace hkc {

/// A window is about as tall as the tiles that share an L2 are wide.
constexpr int64_t kWindowElements = 2048, kTallestWindow = 16, kChunk = 32;

/// Where a producer runs ahead into the next tile, staying resident hides each tile's start.
/// Workgroups of a single group of waves hide it by sharing a unit.
static bool staysResident(Kernel kernel, const DotPlans &dots) {
  bool stays = llvm::any_of(dots.plans, [&](auto &dot) {
    const MatrixAtom &atom = *dot.second.atom;
    return atom.readsShared() && kernel.waves() > countOf(atom.accumulator.waves);
  });
  Atomics atomics(kernel);
  bool combines = false;
  if (dots.plans.empty())
    kernel->walk([&](tile::AtomicOp atomic) { combines |= atomics.gainsFromPersistence(atomic); });
  giveReason(kernel, "grid: persistent",
             stays      ? "A resident workgroup loads its next tile while it finishes this one."
             : combines ? "A resident workgroup makes one atomic update for all its points."
                        : "Staying resident pays only where a producer feeds several groups, or "
                          "points update the same elements.");
  return stays || combines;
}

static int64_t windowFor(Kernel kernel, tile::GridOp grid, ArrayRef<int64_t> shares) {
  if (indexNames(grid).size() < 2)
    return kTallestWindow;
  auto extentOf = [&](Value step) {
    auto size = step.getDefiningOp<tile::SizeOp>();
    return std::max<int64_t>(
        size ? kernel.axis(size.getAxis()).getSize() : constantOf(step).value_or(1), 1);
  };
  int64_t tall = extentOf(grid.getSteps().drop_back().back());
  if (shares.empty())
    return std::clamp<int64_t>(kWindowElements / tall, 1, kTallestWindow);
  // What shares an L2 is the largest role's workgroups on one chiplet. They fetch least as a
  // square.
  const Target &target = kernel.target();
  double together = double(target.computeUnits * *llvm::max_element(shares)) /
                    double(target.chiplets * llvm::sum_of(shares));
  double side = std::sqrt(together * double(extentOf(grid.getSteps().back())) / double(tall));
  return int64_t(llvm::bit_floor(uint64_t(std::clamp<double>(side, 1, kTallestWindow))));
}

/// The steps of a GEMM all take as long. A loop that a directive names stays a loop.
static bool isDealtEvenly(Kernel kernel, const RaggedLoop &ragged, const DotPlans &dots) {
  auto name = ragged.loop->getAttrOfType<StringAttr>(block::kLoopName);
  return !dots.plans.empty() && !dots.chained && llvm::all_of(dots.plans, [&](auto &dot) {
    return dot.first->getParentOp() != ragged.loop && ragged.loop->isAncestor(dot.first);
  }) && llvm::none_of(kernel.settings(), [&](tile::SettingAttr own) {
    return name && name == own.getSubject();
  });
}

GridAttr chooseGrid(Kernel kernel, GridAttr asked) {
  Builder builder(kernel.op);
  if (!asked)
    asked = builder.getAttr<GridAttr>(GridOrder::Open, 0, 0, StringAttr(), BoolAttr(), false,
                                      DenseI64ArrayAttr());
  tile::GridOp grid = gridOf(kernel);
  ArrayRef<Attribute> names = indexNames(grid);
  DotPlans dots = planDots(kernel);
  uint64_t streamed = GridTraffic(grid).streamed;
  bool sharing = streamed && size_t(llvm::popcount(streamed)) < names.size();
  GridOrder order = dots.plans.empty() || names.size() < 2 ? GridOrder::Linear
                    : sharing                              ? GridOrder::HeadFirst
                                                           : GridOrder::Chiplet;
  giveReason(kernel, "grid: order",
             order == GridOrder::Linear
                 ? "No dot shares its operands along two indices of the grid."
             : sharing ? "Workgroups with one value of this index stream the same tiles, so they "
                         "should meet in one L2."
                       : "Neighbouring workgroups share rows and columns of the operands, so "
                         "each L2 gets a compact window of them.");
  if (std::optional<RaggedLoop> ragged = RaggedLoop::of(kernel);
      ragged && isDealtEvenly(kernel, *ragged, dots) &&
      asked.getPersistent() != builder.getBoolAttr(false)) {
    order = GridOrder::Ragged;
    giveReason(kernel, "grid: order",
               "Data decides how many steps each point has, so workgroups share those out evenly.");
  }
  if (asked.getOrder() != GridOrder::Open && !names.empty())
    order = asked.getOrder();

  int64_t window = 0, chunk = 0;
  StringAttr heads;
  if (order == GridOrder::Chiplet) {
    bool hasChiplets = kernel.target().chiplets > 1 && !kernel.isTask();
    window = asked.getWindow() ? asked.getWindow() : windowFor(kernel, grid, sharesOf(grid, asked));
    chunk = asked.getChunk() ? asked.getChunk() : hasChiplets ? kChunk : 1;
  } else if (order != GridOrder::Linear && order != GridOrder::Ragged) {
    heads = llvm::is_contained(names, asked.getHeads())
                ? asked.getHeads()
                : cast<StringAttr>(names[streamed ? llvm::Log2_64(streamed) : 0]);
  }
  BoolAttr stays = builder.getBoolAttr(staysResident(kernel, dots) || order == GridOrder::Ragged);
  return builder.getAttr<GridAttr>(order, window, chunk, heads,
                                   asked.getPersistent() ? asked.getPersistent() : stays,
                                   asked.getOrdered(), asked.getShares());
}

} // namespace hkc
