// Lists the candidates that fit, and covers a sample of sizes with the fewest of them.

#include "hkc/Scheduler/Space.h"

#include "Defaults.h"
#include "Shares.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Grid.h"
#include "hkc/Analysis/Ordering.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <set>

using namespace mlir;

namespace hkc {

using Sizes = SmallVector<int64_t>;

/// What a plan must save, on average over the samples, times the number that are allowed.
constexpr double kLeastSaving = 0.04;
/// A split loop takes a second launch from the host, and so is no full stand-in for a whole one.
constexpr double kSplitDoubt = 1.08;
constexpr double kCliffWeight = 2, kHopeless = 100;
/// Outside the matrix units: the largest tile, the elements of it in one lane, and the axes that
/// vary.
constexpr int64_t kLongestTile = 1 << 14, kMostElements = 1 << 16, kMostInLane = 32;
/// A lane's share of the dots, below which more waves only add overhead, unless they decode.
constexpr int64_t kLeastResults = 16;
/// Fewer than four waves are tried where each has one atom.
constexpr int64_t kAtomResults = 4;
constexpr size_t kMostAxes = 3;
constexpr int64_t kThreeGroupRows = 192;
/// Plans that give the grid the same points are first compared on this many samples.
constexpr size_t kTrialSamples = 12;
/// Only so many plans are priced on all samples: those that come nearest the best on the first few.
constexpr size_t kMostRivals = 700, kNarrowingSamples = 64;
/// For each of those samples, so many plans are kept with the shares that suit it.
constexpr size_t kMostShared = 48;
constexpr double kShortLength = 3, kLongLength = 1 << 17;

bool isBatchInvariant(Kernel kernel) {
  tile::SettingAttr setting = kernel.setting("batch", "", "");
  return setting && setting.getValue() == StringAttr::get(kernel->getContext(), "invariant");
}

/// Flags that a kernel both signals and waits for may count its tiles, and stand at their starts.
static bool suitsAnyTile(tile::AtomicOp atomic, Value operand) {
  auto has = [&](tile::AtomicKind kind) {
    return llvm::any_of(accessesOf(atomic.getTensor()), [&](Operation *access) {
      auto other = dyn_cast<tile::AtomicOp>(access);
      return other && other.getKind() == kind;
    });
  };
  return tile::isMarked(atomic.getTensor(), tile::kFlags) && has(tile::AtomicKind::Add) &&
         has(tile::AtomicKind::Wait) &&
         (isa<BlockArgument>(operand) || !llvm::is_contained(atomic.getIndices(), operand));
}

/// Whether where the kernel writes depends on the size of an open tile, as with one partial result
/// for each. Its tensors are then shaped for the usual size.
static bool showsTileSizes(Kernel kernel) {
  SetVector<Value> values;
  kernel->walk([&](Operation *op) {
    auto size = dyn_cast<tile::SizeOp>(op);
    auto axis = dyn_cast<tile::AxisOp>(op);
    if (size || (axis && isa<BlockArgument>(axis.getBegin()) &&
                 !kernel.axis(axis.getType().getAxes()[0]).getSize()))
      values.insert(size ? size.getResult() : axis.getBegin());
  });
  for (size_t next = 0; next < values.size(); ++next)
    for (OpOperand &use : Value(values[next]).getUses()) {
      Operation *user = use.getOwner();
      // Only scalars, and the coordinates of fixed axes, leave it a place.
      if (isa<tile::MapOp>(user) && llvm::none_of(user->getOperands(), [&](Value other) {
            auto axis = other.getDefiningOp<tile::AxisOp>();
            return isa<tile::TileType>(other.getType()) && !values.contains(other) &&
                   !(axis && kernel.axis(axis.getType().getAxes()[0]).getSize());
          }))
        values.insert(user->getResult(0));
      auto atomic = dyn_cast<tile::AtomicOp>(user);
      if (atomic ? !suitsAnyTile(atomic, use.get())
                 : isa<tile::StoreOp>(user) && use.getOperandNumber() > 0)
        return true;
    }
  return false;
}

/// Whether the end of some loop depends on the size of a tile, as under a causal mask.
static bool loopsEndWithTile(Kernel kernel) {
  BackwardSliceOptions options;
  options.omitBlockArguments = true;
  SetVector<Operation *> slice;
  kernel->walk(
      [&](scf::ForOp loop) { (void)getBackwardSlice(loop.getUpperBound(), &slice, options); });
  return llvm::any_of(slice, llvm::IsaPred<tile::SizeOp>);
}

std::optional<Space> Space::of(Kernel kernel, const LoopSplit *split) {
  const Target &target = kernel.target();
  ScheduleAttr asked = kernel.schedule();
  if (!target.speeds || !asked.getTiles().empty() || asked.getWaves() || asked.getLoops() ||
      asked.getOccupancy() || isBatchInvariant(kernel) || showsTileSizes(kernel))
    return std::nullopt;
  std::optional<Workload> work = Workload::of(kernel, split);
  // Without roles, a kernel that loads from other ranks keeps the largest tiles, which fetch least.
  if (!work || (work->roles.size() == 1 && work->roles.front().fetches))
    return std::nullopt;
  Space space;
  space.work = std::move(*work);
  space.context = kernel->getContext();
  if (split)
    space.splitLoop = split->loop->getAttrOfType<StringAttr>(block::kLoopName).str();
  space.choosesShares = hasOpenShares(kernel);
  space.start = space.settle(kernel, nullptr);
  if (space.start.cost.resident == 0)
    return std::nullopt;
  if (space.work.isChained)
    space.shortenChain(kernel);
  else
    space.enumerate();
  return space;
}

Plan Space::settle(Kernel kernel, ScheduleAttr preferred) const {
  Defaults defaults(kernel, kernel.schedule());
  if (preferred)
    defaults.prefer(preferred);
  Plan plan;
  do {
    plan.candidate = candidateOf(work, defaults.propose());
    plan.cost = costOf(work, plan.candidate, *work.target->speeds);
  } while (plan.cost.resident == 0 &&
           (plan.cost.sharedBytes > work.target->sharedBytes ? defaults.freeShared()
                                                             : defaults.freeRegisters()));
  tile::GridOp grid = gridOf(kernel);
  plan.candidate.shares = Shares(sharesOf(grid, kernel.schedule().getGrid()));
  if (choosesShares && plan.cost.resident > 0)
    plan.candidate.shares =
        cheapestShares(work, plan.candidate, plan.cost, work.nominalLengths()).shares;
  return plan;
}

void Space::add(const Plan &plan) {
  plans.push_back(plan);
  for (int64_t fill = 1; work.splitScope() && double(fill) <= plan.cost.resident;
       fill *= work.hasAtoms() ? 2 : 4) {
    plans.push_back(plan);
    plans.back().candidate.fill = fill;
  }
}

/// A chain has too many needs for the model to choose all its sizes. It chooses the rows, which
/// decide how much is padding and how many points there are, and the defaults follow from those.
void Space::shortenChain(Kernel kernel) {
  add(start);
  for (const Workload::Scope &scope : work.scopes)
    for (const Workload::Dot &dot : scope.dots)
      if (dot.feeds && chainAxis == Workload::kNone && !work.axes[dot.outer].size &&
          work.axes[dot.outer].isCounted)
        chainAxis = dot.outer;
  if (chainAxis == Workload::kNone)
    return;
  for (int64_t rows : {16, 64}) {
    Candidate shorter = start.candidate;
    if (rows < std::exchange(shorter.sizes[chainAxis], rows))
      if (Plan plan = settle(kernel, preferenceFor(shorter)); plan.cost.resident > 0)
        add(plan);
  }
  // A third group is worth having only if the steps stay as long. A loop up to the end of its rows
  // would end within a step, which TMA cannot serve.
  Candidate taller = start.candidate;
  taller.waves = kThreeGroups;
  taller.stages = 2;
  taller.sizes[chainAxis] = kThreeGroupRows;
  if (!loopsEndWithTile(kernel) && costOf(work, taller, *work.target->speeds).resident > 0)
    add(settle(kernel, preferenceFor(taller)));
}

static Sizes powersOfTwo(int64_t least, int64_t most) {
  Sizes sizes;
  for (int64_t size = least; size <= most; size *= 2)
    sizes.push_back(size);
  return sizes;
}

/// By axis, the sizes that its dots allow; none for an axis of no dot.
static SmallVector<Sizes> sizesForDots(const Workload &work) {
  SmallVector<Sizes> all(work.axes.size());
  auto allow = [&](int axis, const Sizes &sizes) {
    if (all[axis].empty())
      all[axis] = sizes;
    llvm::erase_if(all[axis], [&](int64_t size) { return !llvm::is_contained(sizes, size); });
  };
  for (const Workload::Scope &scope : work.scopes)
    for (const Workload::Dot &dot : scope.dots) {
      if (dot.outer == Workload::kNone)
        continue;
      const MatrixAtom &atom = *(dot.sharedAtom ? dot.sharedAtom : dot.registerAtom);
      auto line = int64_t(work.target->stepBytes / dot.bytes);
      auto allowSide = [&](int axis, Sizes sizes) {
        if (int64_t narrow = atom.extent(kInnerAxis); axis == dot.varying && isNarrow(atom, narrow))
          sizes.insert(sizes.begin(), narrow);
        allow(axis, sizes);
      };
      // A group of waves that reads shared memory takes 64 rows.
      allowSide(dot.outer, work.target->tma ? Sizes{16, 32, 64, 128, kThreeGroupRows, 256}
                                            : Sizes{16, 32, 48, 64, 96, 128, 160, 192, 256});
      bool takesBoxes = work.target->tma && !work.isTask;
      allowSide(dot.inner, takesBoxes ? Sizes{16, 32, 64, 96, 128, 160, 192, 256}
                                      : Sizes{16, 32, 48, 64, 80, 96, 128, 160, 192, 224, 256});
      // A task takes longer steps, unless its waves stall until each copy has been taken.
      bool isLonger = work.isTask && !work.target->copiesInOrder();
      int64_t least = leastSum(atom),
              most = isOnLanes(atom) ? least : std::min<int64_t>(4 * line, 256) << int(isLonger);
      allow(dot.summed.front(),
            powersOfTwo(std::clamp(line / 2, least, std::max(most, least)), std::max(most, least)));
    }
  return all;
}

void Space::enumerate() {
  const Target &target = *work.target;
  bool hasAtoms = work.hasAtoms();
  SmallVector<Sizes> sizes = sizesForDots(work);
  size_t varied = 0;
  for (auto [axis, own, usual] :
       llvm::reverse(llvm::zip(work.axes, sizes, start.candidate.sizes))) {
    if (!hasAtoms && !axis.size && axis.isCounted && ++varied <= kMostAxes)
      own = powersOfTwo(1, kLongestTile);
    while (axis.length && own.size() > 1 && own.end()[-2] >= axis.length)
      own.pop_back();
    if (axis.size || !axis.isCounted || own.empty())
      own = {usual};
  }
  // Many dots have many axes, and then each keeps every other size.
  constexpr double mostShapes = 4096;
  auto times = [](double count, const Sizes &own) { return count * double(own.size()); };
  while (std::accumulate(sizes.begin(), sizes.end(), 1.0, times) > mostShapes) {
    Sizes &own = *llvm::max_element(sizes, [](auto &x, auto &y) { return x.size() < y.size(); });
    size_t position = 0;
    llvm::erase_if(own, [&](int64_t) { return position++ % 2; });
  }
  // A producer that is no TMA copies plain operands only, and can feed as few as one wave.
  bool mayProduce = hasAtoms && !target.tma && target.hasProducer() && !work.isTask &&
                    llvm::all_of(work.scopes, [](const Workload::Scope &scope) {
                      return llvm::all_of(scope.accesses,
                                          [](const Workload::Access &access) {
                                            return access.kind != Workload::Access::Operand ||
                                                   (access.vector > 1 && !access.gathered);
                                          }) &&
                             llvm::all_of(scope.dots, [](auto &dot) {
                               return !dot.isComputed[0] && !dot.isComputed[1];
                             });
                    });
  // Tasks share a workgroup, so their dots all get the same waves.
  Sizes waves = mayProduce                ? Sizes{1, 2, 4, 8}
                : hasAtoms && work.isTask ? Sizes{4}
                : hasAtoms                ? Sizes{4, 8, kThreeGroups}
                                          : powersOfTwo(1, target.maxWaves());
  // What a prefetcher has brought to L2 comes quickly, but only to those who ask far enough ahead.
  Sizes stages = !hasAtoms                             ? Sizes{start.candidate.stages}
                 : work.isFed()                        ? Sizes{3, 4, 5, 6}
                 : target.hasPrefetcher && work.isTask ? Sizes{4, 6}
                 : target.tma                          ? Sizes{2, 3, 4, 6, 8}
                 : target.asyncCopy                    ? Sizes{2, 3, 4}
                                                       : Sizes{1, 2};

  bool decodes = llvm::any_of(work.scopes, [](const Workload::Scope &scope) {
    return llvm::any_of(scope.dots, std::mem_fn(&Workload::Dot::isDecoded));
  });

  Candidate candidate = start.candidate;
  auto largestTile = [&] {
    int64_t largest = 1;
    for (const Workload::Scope &scope : work.scopes)
      for (const Workload::Access &access : scope.accesses) {
        int64_t elements = 1;
        for (int axis : access.shape)
          elements = std::min(elements * candidate.sizes[axis], 2 * kMostElements);
        largest = std::max(largest, elements);
      }
    return largest;
  };
  auto resultsOfDots = [&] {
    int64_t most = 0;
    for (const Workload::Scope &scope : work.scopes) {
      int64_t results = 0;
      for (const Workload::Dot &dot : scope.dots)
        results += dot.outer == Workload::kNone
                       ? 0
                       : candidate.sizes[dot.outer] * candidate.sizes[dot.inner];
      most = std::max(most, results);
    }
    return most;
  };
  auto vary = [&](auto &self, size_t axis) -> void {
    if (axis < sizes.size()) {
      for (int64_t size : sizes[axis]) {
        candidate.sizes[axis] = size;
        self(self, axis + 1);
      }
      return;
    }
    int64_t largest = largestTile();
    for (int64_t count : waves) {
      int64_t inLane = largest / (count * target.waveSize);
      candidate.waves = count;
      int64_t results = resultsOfDots() / (count * target.waveSize);
      if (hasAtoms && (count > Target::kProducerWaves
                           ? results < kLeastResults && !decodes
                           : count < Target::kProducerWaves && results != kAtomResults))
        continue;
      if (!hasAtoms && (inLane > kMostInLane || inLane < (count > 1 ? 4 : 1)))
        continue;
      // Ping-pong beats a producer only where that has too few stages.
      bool isFed = false;
      for (bool isProduced : {true, false}) {
        if (isProduced ? !mayProduce : (hasAtoms && count < Target::kProducerWaves) || isFed)
          continue;
        candidate.isProduced = isProduced;
        for (int64_t depth : stages) {
          candidate.stages = depth;
          Cost cost = costOf(work, candidate, *target.speeds);
          // More stages than this need more room still.
          if (cost.resident == 0)
            break;
          add({candidate, cost});
          isFed |= isProduced && depth > 2 && count > Target::kProducerWaves;
        }
      }
    }
  };
  vary(vary, 0);
}

double Space::priceOf(const Plan &plan, const Sample &sample) const {
  return timeOf(Counts<double>{work, plan.candidate, sample}, plan.cost, *work.target->speeds);
}

std::vector<Plan> Space::shortlist(ArrayRef<Sample> samples) const {
  std::map<Sizes, std::vector<const Plan *>> groups;
  for (const Plan &plan : plans) {
    Sizes key{plan.candidate.fill > 0,
              plan.candidate.waves + plan.candidate.isProduced * Target::kProducerWaves};
    for (const Workload::Range &range : work.scopes.front().ranges)
      key.push_back(range.axis == Workload::kNone ? 0 : plan.candidate.sizes[range.axis]);
    // Whether more resident workgroups are of use depends on shares that are yet to be chosen.
    key.push_back(choosesShares ? int64_t(plan.cost.resident) : 0);
    groups[key].push_back(&plan);
  }
  SetVector<const Plan *> kept;
  for (auto &[key, group] : groups)
    for (const Sample &sample :
         samples.take_front(groups.size() < kTrialSamples ? samples.size() : kTrialSamples)) {
      auto prices =
          llvm::map_to_vector(group, [&](const Plan *plan) { return priceOf(*plan, sample); });
      kept.insert(group[llvm::min_element(prices) - prices.begin()]);
    }
  auto best = llvm::make_pointee_range(kept);
  std::vector<Plan> rivals(best.begin(), best.end());
  return choosesShares ? chooseShares(rivals, samples) : rivals;
}

std::vector<Plan> Space::chooseShares(ArrayRef<Plan> rivals, ArrayRef<Sample> samples) const {
  std::set<std::pair<size_t, Shares>> kept;
  std::set<Sample> distinct;
  for (const Sample &sample : samples.take_front(kNarrowingSamples))
    distinct.insert(sample);
  for (const Sample &sample : distinct) {
    std::vector<std::tuple<double, size_t, Shares>> priced;
    for (auto [number, rival] : llvm::enumerate(rivals)) {
      auto [shares, price] = cheapestShares(work, rival.candidate, rival.cost, sample);
      priced.emplace_back(price, number, shares);
    }
    llvm::sort(priced);
    for (const auto &[price, number, shares] : ArrayRef(priced).take_front(kMostShared))
      kept.emplace(number, shares);
  }
  std::vector<Plan> shared;
  for (const auto &[number, shares] : kept)
    shared.emplace_back(rivals[number]).candidate.shares = shares;
  return shared;
}

void Space::keepNearBest(std::vector<const Plan *> &rivals, ArrayRef<Sample> samples) const {
  if (rivals.size() <= kMostRivals)
    return;
  DenseMap<const Plan *, double> regrets;
  for (const Sample &sample : samples.take_front(kNarrowingSamples)) {
    auto prices = llvm::map_to_vector(rivals, [&](auto *plan) { return priceOf(*plan, sample); });
    double least = *llvm::min_element(prices);
    for (auto [plan, price] : llvm::zip(rivals, prices)) {
      double &regret = regrets.try_emplace(plan, HUGE_VAL).first->second;
      regret = std::min(regret, price / least);
    }
  }
  llvm::sort(rivals,
             [&](auto *a, auto *b) { return std::pair(regrets[a], a) < std::pair(regrets[b], b); });
  rivals.resize(kMostRivals);
}

std::vector<Plan> Space::cover(ArrayRef<Sample> samples, int most, bool besideUsual) const {
  auto logPrices = [&](const Plan &plan) {
    return llvm::map_to_vector<0>(samples, [&](const Sample &sample) {
      double share = shareOf(plan) * (plan.candidate.fill ? kSplitDoubt : 1);
      return double(std::log(float(priceOf(plan, sample) * share)));
    });
  };
  std::vector<Plan> listed = shortlist(samples);
  auto pointers = llvm::make_pointer_range(listed);
  std::vector<const Plan *> rivals(pointers.begin(), pointers.end());
  keepNearBest(rivals, samples);
  auto prices = llvm::map_to_vector<0>(rivals, [&](const Plan *plan) { return logPrices(*plan); });
  SmallVector<double, 0> least = logPrices(start), lowest = least;
  for (ArrayRef<double> own : prices)
    for (auto [mine, best] : llvm::zip(own, lowest))
      best = std::min(best, mine);
  if (!besideUsual)
    for (auto [now, best] : llvm::zip(least, lowest))
      now = best + std::log(kHopeless);

  // A cliff counts for more than as much time that is spread over many samples.
  auto lossOf = [](double regret) { return regret + kCliffWeight * regret * regret; };
  std::vector<Plan> chosen;
  while (int(chosen.size()) < most && !rivals.empty()) {
    auto savings = llvm::map_to_vector<0>(prices, [&](ArrayRef<double> own) {
      double sum = 0;
      for (auto [mine, now, best] : llvm::zip(own, least, lowest))
        sum += mine < now ? lossOf(now - best) - lossOf(mine - best) : 0;
      return sum / double(samples.size());
    });
    size_t best = llvm::max_element(savings) - savings.begin();
    if (savings[best] < kLeastSaving / most && (besideUsual || !chosen.empty()))
      break;
    chosen.push_back(*rivals[best]);
    for (auto [mine, now] : llvm::zip(prices[best], least))
      now = std::min(now, mine);
  }
  // Few samples have a tiny grid and a long loop, and there a kernel that is not split is hopeless.
  auto isSplit = [](const Plan &plan) { return plan.candidate.fill > 0; };
  if (work.splitScope() && !samples.front().empty() && llvm::none_of(chosen, isSplit)) {
    Sample lengths(samples.front().size(), kShortLength);
    for (const Workload::Range &range : work.splitScope()->ranges)
      if (range.length.index != Workload::kNone)
        lengths[range.length.index] = kLongLength;
    llvm::copy_if(cheapest(lengths, 1), std::back_inserter(chosen), isSplit);
  }
  return chosen;
}

std::vector<Plan> Space::cheapest(const Sample &sample, size_t most) const {
  std::vector<Plan> listed = shortlist(sample);
  auto pointers = llvm::make_pointer_range(listed);
  std::vector<const Plan *> rivals(pointers.begin(), pointers.end());
  llvm::sort(rivals, [&](const Plan *a, const Plan *b) {
    return std::pair(priceOf(*a, sample), a) < std::pair(priceOf(*b, sample), b);
  });
  auto best = llvm::make_pointee_range(ArrayRef(rivals).take_front(most));
  return {best.begin(), best.end()};
}

double Space::leastPrice(const Sample &sample) const {
  double least = priceOf(start, sample);
  for (const Plan &plan : plans)
    least = std::min(least, priceOf(plan, sample));
  return least;
}

std::string Space::directivesFor(Kernel kernel, const Candidate &candidate,
                                 const Sample &sample) const {
  // Of the axes that share a name, the first counts.
  std::map<std::string, int64_t> settings;
  ScheduleAttr preferred = preferenceFor(candidate);
  if (preferred.getWaves())
    settings["waves"] = candidate.waves;
  for (auto [axis, size] : llvm::zip(work.axes, candidate.sizes))
    if (preferred.getTiles().contains(axis.id))
      settings.try_emplace("tile " + kernel.axis(axis.id).getName().str(), size);
  for (auto &[dot, plan] : planDots(kernel).plans)
    if (auto name = dot->getParentOp()->getAttrOfType<StringAttr>(block::kLoopName);
        name && preferred.getStages())
      settings["loop " + name.str() +
               (candidate.isProduced ? ": overlap = producer, stages" : ": stages")] =
          candidate.stages;
  if (candidate.fill)
    settings["loop " + splitLoop + ": parts"] =
        std::min(int64_t(Counts<double>{work, candidate, sample}.parts()), kMostParts);
  if (choosesShares)
    for (auto [name, share] : llvm::zip(roleNames(kernel), candidate.shares))
      settings["share " + name.str()] = share;
  std::string text;
  for (const auto &[key, value] : settings)
    text += llvm::formatv("{0} = {1}\n", key, value);
  return text;
}

ScheduleAttr Space::preferenceFor(const Candidate &candidate) const {
  Builder builder(context);
  NamedAttrList tiles;
  for (auto [number, axis, size] : llvm::enumerate(work.axes, candidate.sizes))
    if (work.isChained ? int(number) == chainAxis : !axis.size)
      tiles.set(axis.id, builder.getI64IntegerAttr(size));
  GridAttr grid =
      choosesShares ? withShares({}, builder.getDenseI64ArrayAttr(candidate.shares)) : nullptr;
  return builder.getAttr<ScheduleAttr>(
      tiles.getDictionary(context),
      work.isChained && candidate.waves != kThreeGroups ? 0 : candidate.waves,
      builder.getDictionaryAttr({}), work.isChained ? 0 : candidate.stages,
      candidate.isProduced ? Overlap::Producer : Overlap::Open, 0, 1, ArrayAttr(), grid, 0,
      Accumulate::Open);
}

} // namespace hkc
