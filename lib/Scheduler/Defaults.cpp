// Chooses default tile sizes, waves and overlap from the roles that axes play.

#include "Defaults.h"
#include "Shares.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Quotients.h"
#include "hkc/Analysis/Reasons.h"
#include "hkc/Analysis/Sparse.h"

#include "llvm/ADT/ScopeExit.h"

using namespace mlir;

namespace hkc {

/// Elements in a tile that only streams through: enough loads in flight, in few registers.
constexpr int64_t kStreamElements = 4096, kElementsPerLane = 16;
/// Rows are stacked only up to this: how many there are is not known, and dead ones cost time.
constexpr int64_t kStackedElements = 1024;
/// The side of a tile that is accessed along two axes, or summed without the matrix units.
constexpr int64_t kSquareSide = 64, kPlainSum = 16;
/// A row that no loop or reduction runs along is long enough at this length.
constexpr int64_t kRowElements = 512;
constexpr int64_t kMatrixSide = 256, kMatrixWaves = 8, kLongAxis = 2048;
constexpr int64_t kProducedStages = 4;
/// Between joined dots, two of these are a tile's time to arrive, which covers a miss in L2.
constexpr int64_t kJoinedStages = 4;

/// `schedule` with other tiles and waves.
static ScheduleAttr resized(ScheduleAttr schedule, DictionaryAttr tiles, int64_t waves) {
  return ScheduleAttr::get(schedule.getContext(), tiles, waves, schedule.getSplit(),
                           schedule.getStages(), schedule.getOverlap(), schedule.getJoinedStages(),
                           schedule.getExchangeSlots(), schedule.getLoops(), schedule.getGrid(),
                           schedule.getOccupancy(), schedule.getAccumulate());
}

Defaults::Defaults(Kernel original, ScheduleAttr asked)
    : copy(original->clone()), kernel(*copy), asked(asked), grid(asked.getGrid()),
      choosesShares(hasOpenShares(original)) {
  if (choosesShares)
    grid = withShares(grid, Builder(kernel.op).getDenseI64ArrayAttr(roughShares(kernel)));
  // Sizes are chosen as if there were waves enough for any atom.
  kernel.op->setAttr(kSchedule, resized(asked, asked.getTiles(), 0));
  kernel.setSizes(asked.getTiles());
  for (tile::AxisAttr axis : kernel.axes())
    if (axis.getSize() == 0)
      open[axis.getId().getValue()] = {};
  kernel->walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      shapes.insert(tile::axesOf(type));
    if (auto store = dyn_cast<tile::StoreOp>(op)) {
      SmallVector<StringAttr> axes;
      for (Value index : store.getIndices())
        llvm::append_range(axes, tile::axesOf(index.getType()));
      shapes.insert(tile::axesOf(tile::valueType(axes, Builder(op).getI1Type())));
    }
    // A range that is known at compile time needs no larger tile.
    auto axis = dyn_cast<tile::AxisOp>(op);
    auto *entry = axis ? open.find(axis.getType().getAxes()[0].getValue()) : open.end();
    if (entry != open.end())
      if (auto limit = constantOf(axis.getLimit()); limit && *limit < entry->second.most)
        entry->second.most = *limit > 0 ? int64_t(llvm::PowerOf2Ceil(*limit)) : kSquareSide;
  });
  DotPlans dots = planDots(kernel);
  // Within one block, a block's scale is one value.
  kernel->walk([&](tile::LoadOp load) {
    for (Value index : load.getIndices())
      if (auto quotient = AxisDivision::of(index, tile::MapKind::Div)) {
        auto *entry = open.find(quotient->axis);
        int64_t block = quotient->by;
        if (entry != open.end() && !dots.plans.empty() && block >= kMatrixSide / 2 &&
            llvm::isPowerOf2_64(block))
          entry->second.most = std::min(entry->second.most, block);
      }
  });
  mostStages = kernel.target().stages;
  if (llvm::any_of(dots.plans, [&](auto &dot) {
        return kernel.target().tma &&
               (dot.second.atom->readsShared() || isOnLanes(*dot.second.atom));
      }))
    mostStages = kProducedStages;
  // A worker has its unit's shared memory to itself, and nothing else hides its loads.
  if (kernel.isTask() && kernel.target().asyncCopy && !dots.plans.empty())
    mostStages = std::max(mostStages, kProducedStages);
  // A sparse step is over in half the time, so its loads must start further ahead.
  mostStages += llvm::any_of(dots.plans, [](auto &dot) { return dot.second.atom->isSparse(); });
  sizeMatrices(dots);
  sizeOthers();
  stages = mostStages;
  if (dots.chained && kernel.target().staggeredBarrier && kernel.target().asyncCopy)
    joinedStages = mostJoinedStages = kJoinedStages;
  doubles = mayDouble = kernel.target().tma && llvm::any_of(dots.plans, [&](auto &dot) {
                          return dots.plans.size() > 1 || dot.second.atom->splits;
                        });
}

int64_t Defaults::sizeOf(StringRef axis) const {
  const auto *found = open.find(axis);
  return found != open.end() ? found->second.size : kernel.axis(axis).getSize();
}

void Defaults::sizeMatrices(const DotPlans &dots) {
  auto limit = [&](StringRef axis, int64_t size, int64_t least, int64_t weight) {
    auto *found = open.find(axis);
    if (found == open.end())
      return;
    Open &entry = found->second;
    entry.size = entry.most = std::max(std::min(entry.most, size), least);
    entry.least = std::max(entry.least, least);
    entry.weight = std::max(entry.weight, weight);
    entry.reason = weight > 1 ? "A dot sums along it, and each step should take whole cache lines."
                              : "It is a side of a dot's result, and a larger result does more "
                                "arithmetic for each byte loaded.";
  };
  // Waves share the first dot's outer axis, so a later sum along it does not shorten it.
  auto isOuter = [&](StringRef axis) { return axis == dots.plans.front().second.outerAxis; };
  for (auto &[op, plan] : dots.plans) {
    bool shared = plan.atom->readsShared();
    int64_t depth = int64_t(kernel.target().stepBytes) * 8 / plan.input.getIntOrFloatBitWidth();
    // A sparse operand takes half the bytes, so it gets the longer side. So does the outer axis
    // where the inner one is fixed and short.
    bool sparse = plan.atom->sparseAxis == kOuterAxis;
    bool narrow = !open.contains(plan.innerAxis) && sizeOf(plan.innerAxis) <= kMatrixSide / 2;
    bool tall = (sparse || narrow) && dots.plans.size() == 1 && !sumsApart(kernel, *plan.atom) &&
                !plan.atom->splits;
    // With fewer rows than its atom has, it would have to be expanded.
    limit(plan.outerAxis,
          (shared && !tall) || isOnLanes(*plan.atom) ? kMatrixSide / 2 : kMatrixSide,
          sparse ? plan.atom->extent(kOuterAxis) : 16, 1);
    // A step's product beside its sum leaves room for only three quarters of the side.
    int64_t side = sumsApart(kernel, *plan.atom)                ? kMatrixSide * 3 / 4
                   : isOnLanes(*plan.atom) || plan.atom->splits ? kMatrixSide / 2
                                                                : kMatrixSide;
    // A sparse product is bound by its operands' traffic, so along a long axis its tile takes all
    // the registers there are.
    bool isLong = tall && open.lookup(plan.innerAxis).most > kLongAxis;
    limit(plan.innerAxis, !sparse ? side : isLong ? kMatrixSide * 3 / 4 : kMatrixSide / 2, 16, 1);
    int64_t least = leastSum(*plan.atom);
    // A split dot has much to do at every step, whatever its length.
    depth = isOnLanes(*plan.atom) ? least : plan.atom->splits && !dots.chained ? 2 * depth : depth;
    // Loaded operands are read a slice at a time, so a longer step takes no more registers.
    bool isSliced =
        kernel.target().prefersPairs() && !isOnLanes(*plan.atom) &&
        (dots.chained || llvm::all_of(op->getOperands().take_front(2), [&](Value operand) {
           return operand.getDefiningOp<tile::LoadOp>() &&
                  tile::elementOf(operand.getType()) == plan.input;
         }));
    if (isOuter(plan.sumAxis))
      limit(plan.sumAxis, kMatrixSide, least, 1);
    else if (isSliced)
      limit(plan.sumAxis, 2 * depth, least, 2);
    else
      limit(plan.sumAxis, dots.chained && shared ? 2 * depth : depth, least, 2 + dots.chained);
  }
  // Axes that only repeat an atom gain nothing from being tiled.
  for (auto &[op, plan] : dots.plans)
    for (StringRef axis : block::axisNames(op->getResult(0).getType()))
      if (auto *found = open.find(axis); found != open.end() && found->second.least == 1) {
        found->second.most = 1;
        found->second.reason = "It only repeats a dot, which gains nothing from a tile.";
      }
}

void Defaults::sizeOthers() {
  SetVector<StringRef> adjacent, swept;
  bool sums = false;
  kernel->walk([&](Operation *op) {
    if (auto axis = dyn_cast<tile::AxisOp>(op); axis && !isa<tile::GridOp>(op->getParentOp()))
      swept.insert(axis.getType().getAxes()[0]);
    if (auto dot = dyn_cast<tile::DotOp>(op); dot && isa<tile::TileType>(dot.getType())) {
      sums = true;
      for (StringRef axis : dot.getAxes().getAsValueRange<StringAttr>())
        if (auto *found = open.find(axis); found != open.end() && found->second.least == 1 &&
                                           tile::axesOf(dot.getType()).size() > 1)
          found->second.most = std::min(found->second.most, kPlainSum);
    }
  });
  // Only the widest tiles say which way memory runs; a vector of row scales does not.
  size_t rank = 0;
  kernel->walk([&](Operation *op) {
    if (!isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op))
      return;
    unsigned first = isa<tile::StoreOp>(op);
    Value tensor = op->getOperand(first);
    ValueRange indices =
        op->getOperands().slice(first + 1, cast<tile::TensorType>(tensor.getType()).getRank());
    SetVector<StringAttr> axes;
    for (Value index : indices)
      axes.insert_range(tile::axesOf(index.getType()));
    if (axes.size() > rank)
      adjacent.clear();
    rank = std::max(rank, axes.size());
    if (axes.size() == rank)
      adjacent.insert(preferredAxis(tensor, indices));
  });

  auto grow = [&](StringRef axis, int64_t most, int64_t budget) {
    Open &entry = open[axis];
    bool fits = entry.size < std::min(most, entry.most) &&
                llvm::all_of(
                    shapes,
                    [&](ArrayRef<StringAttr> shape) {
                      double elements = 2;
                      for (StringAttr other : shape)
                        elements *= double(sizeOf(other));
                      return elements <= double(budget) || !llvm::is_contained(shape, axis);
                    });
    entry.size *= fits ? 2 : 1;
    return fits;
  };
  for (StringRef axis : adjacent) {
    int64_t most = swept.contains(axis) ? kStreamElements : kRowElements;
    if (open.contains(axis) && open[axis].least == 1)
      open[axis].reason = "Memory is adjacent along it, so it grows first, for whole vectors.";
    while (open.contains(axis) &&
           grow(axis, sums || adjacent.size() > 1 ? kSquareSide : most, kStreamElements))
      ;
  }
  for (bool grew = true; grew;) {
    grew = false;
    for (auto &entry : llvm::reverse(open))
      grew |= grow(entry.first, kStreamElements, sums ? kStreamElements : kStackedElements);
  }
}

void Defaults::prefer(ScheduleAttr preferred) {
  for (auto &[id, entry] : open)
    if (auto size = preferred.getTiles().getAs<IntegerAttr>(id);
        size && std::exchange(entry.size, size.getInt()) != size.getInt())
      entry.reason = "The cost model prices it lowest for these sizes.";
  preferredWaves = preferred.getWaves();
  // Half of three groups' rows could not be shared out.
  if (preferredWaves == kThreeGroups)
    for (auto &[op, plan] : planDots(kernel).plans)
      if (auto *rows = open.find(plan.outerAxis); rows != open.end())
        rows->second.least = rows->second.size;
  chosenOverlap = preferred.getOverlap();
  if (GridAttr planned = preferred.getGrid(); planned && planned.getShares() && choosesShares)
    grid = withShares(grid, planned.getShares());
  if (preferred.getStages())
    stages = mostStages = preferred.getStages();
}

bool Defaults::roundUp() {
  bool changed = false;
  for (auto &[axis, entry] : open)
    if (!llvm::isPowerOf2_64(entry.size)) {
      entry.size = int64_t(llvm::PowerOf2Ceil(entry.size));
      entry.change = "It was rounded up, which takes fewer registers for addresses.";
      changed = true;
    }
  return changed;
}

bool Defaults::halveLargest(StringRef why) {
  Open *largest = nullptr;
  for (auto &[axis, entry] : open)
    if (entry.size / 2 >= entry.least &&
        (!largest || entry.size * entry.weight > largest->size * largest->weight))
      largest = &entry;
  if (largest) {
    largest->size /= 2;
    largest->change = why;
    joinedStages = mostJoinedStages;
  }
  return largest != nullptr;
}

bool Defaults::freeShared() {
  // A second slot saves a barrier, which is worth less than a stage.
  if (std::exchange(doubles, false))
    return true;
  doubles = mayDouble;
  if (joinedStages > stages) {
    --joinedStages;
    return true;
  }
  // Registers hold the tile in flight where nothing copies past them, so one slot can do.
  int64_t enough = kernel.target().prefersPairs() ? kernel.target().stages
                   : kernel.target().asyncCopy    ? 2
                                                  : 1;
  if (stages <= enough && halveLargest("It was halved to fit shared memory.")) {
    stages = kernel.target().asyncCopy ? mostStages : stages;
    return true;
  }
  // With no overlap, a tile holds its buffer only from its first dot to its last.
  if (stages <= 1)
    return !asked.getLoops() && std::exchange(chosenOverlap, Overlap::None) != Overlap::None;
  joinedStages = --stages;
  return true;
}

bool Defaults::dropStage(int64_t least) {
  if (std::exchange(doubles, false))
    return true;
  if (stages <= least)
    return false;
  --stages;
  return true;
}

bool Defaults::hasWideAccumulator(int64_t waves) const {
  const Target &target = kernel.target();
  return llvm::any_of(planDots(kernel).plans, [&](auto &dot) {
    const DotPlan &plan = dot.second;
    // Fewer rows are no relief, since each wave then holds all of an operand.
    bool mayShrink = target.prefersPairs() && open.contains(plan.outerAxis);
    int64_t rows = mayShrink ? kSquareSide : std::max(sizeOf(plan.outerAxis), kSquareSide);
    return !open.contains(plan.innerAxis) &&
           rows * sizeOf(plan.innerAxis) >=
               target.registerBudget(int(waves)) * target.waveSize * waves;
  });
}

bool Defaults::freeRegisters() {
  doubles = mayDouble;
  // A second group of waves holds half of a wide accumulator, and the tile keeps its atom.
  if (ScheduleAttr now = propose(); waveFactor == 1 && !asked.getWaves() &&
                                    now.getWaves() < kMatrixWaves &&
                                    hasWideAccumulator(now.getWaves())) {
    waveFactor = 2;
    return true;
  }
  if (halveLargest("It was halved to fit the registers.")) {
    stages = mostStages;
    return true;
  }
  waveFactor *= 2;
  return waveFactor <= kernel.target().maxWaves();
}

int64_t Defaults::chooseWaves() const {
  if (asked.getWaves())
    return asked.getWaves();
  const Target &target = kernel.target();
  int64_t waves = 1, results = 0;
  DotPlans dots = planDots(kernel);
  if (preferredWaves == kThreeGroups)
    return preferredWaves;
  if (preferredWaves)
    return std::min(preferredWaves * waveFactor,
                    dots.plans.empty() ? target.maxWaves() : kMatrixWaves);
  size_t shortDots = 0;
  for (auto &[op, plan] : dots.plans) {
    int64_t outer = sizeOf(plan.outerAxis), elements = 1;
    for (StringRef axis : block::axisNames(op->getResult(0).getType()))
      elements *= sizeOf(axis);
    results += elements;
    bool large = plan.atom->readsShared()
                     ? outer > plan.atom->extent(kOuterAxis)
                     : results >= kMatrixSide * kMatrixSide / (isOnLanes(*plan.atom) ? 4 : 2) ||
                           (dots.chained && outer >= kMatrixSide);
    shortDots += plan.atom->readsShared() && !large;
    waves = std::max(waves, large && !target.prefersPairs() ? kMatrixWaves : kMatrixWaves / 2);
  }
  // Two groups that split a short dot must exchange its result before the next.
  if (2 * shortDots > dots.plans.size())
    waves = kMatrixWaves / 2;
  if (!dots.plans.empty())
    return std::min(waves * waveFactor, kMatrixWaves);

  for (ArrayRef<StringAttr> shape : shapes) {
    int64_t elements = 1;
    for (StringAttr axis : shape)
      elements = std::min<int64_t>(elements * paddedExtent(sizeOf(axis), 1), INT32_MAX);
    // Only binary digits can go to lanes and waves, and each lane needs a whole vector.
    int64_t most = (elements & -elements) / (target.waveSize * kElementsPerLane / 2);
    waves = std::max(waves, std::min(elements / (target.waveSize * kElementsPerLane), most));
  }
  return std::min<int64_t>(int64_t(llvm::bit_floor<uint64_t>(waves)) * waveFactor,
                           target.maxWaves());
}

void Defaults::giveReasons(Kernel explained) const {
  if (Attribute reasons = kernel.op->getAttr(kReasons))
    explained.op->setAttr(kReasons, reasons);
  for (const auto &[id, entry] : open)
    giveReason(explained, "tile " + kernel.axis(id).getName().getValue(),
               entry.reason + (entry.change.empty() ? "" : " ") + entry.change);
  giveReason(explained, "waves",
             waveFactor > 1   ? "With fewer waves, a lane's share would not fit its registers."
             : preferredWaves ? "The cost model prices that many lowest for these sizes."
                              : "That gives each lane a few whole vectors of the largest tile.");
  giveReason(explained, "loop: stages",
             "As many as fit shared memory, up to what hides this target's loads.");
}

ScheduleAttr Defaults::propose() const {
  Builder builder(kernel.op);
  NamedAttrList sizes(asked.getTiles());
  for (const auto &[id, entry] : open)
    sizes.set(id, builder.getI64IntegerAttr(entry.size));
  DictionaryAttr tiles = sizes.getDictionary(builder.getContext());
  llvm::scope_exit reopen([&, axes = kernel->getAxes(), before = kernel.schedule()] {
    kernel->setAxesAttr(axes);
    kernel.op->setAttr(kSchedule, before);
  });
  kernel.setSizes(tiles);
  int64_t waves = chooseWaves();
  kernel.op->setAttr(kSchedule, resized(asked, tiles, waves));

  const Target &target = kernel.target();
  Overlap overlap = asked.getOverlap() != Overlap::Open                ? asked.getOverlap()
                    : chosenOverlap != Overlap::Open                   ? chosenOverlap
                    : target.tma                                       ? Overlap::Producer
                    : target.staggeredBarrier && waves == kMatrixWaves ? Overlap::PingPong
                                                                       : Overlap::Interleave;
  bool choosesStages = !asked.getStages();
  return builder.getAttr<ScheduleAttr>(
      tiles, waves, asked.getSplit(), choosesStages ? stages : asked.getStages(), overlap,
      choosesStages && joinedStages > stages ? joinedStages : asked.getJoinedStages(),
      doubles ? 2 : asked.getExchangeSlots(), asked.getLoops(), chooseGrid(kernel, grid),
      asked.getOccupancy(), asked.getAccumulate());
}

} // namespace hkc
