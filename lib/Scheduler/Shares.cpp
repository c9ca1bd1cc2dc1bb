// Roles that only move data get the workgroups that it takes to keep the links, and those who wait
// for them, busy. The others share the rest in proportion to their work.

#include "Shares.h"

#include "hkc/Analysis/Grid.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Scheduler/Timeline.h"

using namespace mlir;

namespace hkc {

/// The weight of a role with dots against one without, where nothing is priced.
constexpr int64_t kDotWeight = 16;
/// Prices within this factor are a tie, which goes to more movers: too few would cost much.
constexpr double kTie = 1.002;

bool hasOpenShares(Kernel kernel) {
  return llvm::is_contained(sharesOf(gridOf(kernel), kernel.schedule().getGrid()), 0);
}

SmallVector<StringRef> roleNames(Kernel kernel) {
  auto names = gridOf(kernel)->getAttrOfType<ArrayAttr>(tile::kRoleNames);
  return names ? llvm::to_vector(names.getAsValueRange<StringAttr>()) : SmallVector<StringRef>();
}

GridAttr withShares(GridAttr grid, DenseI64ArrayAttr shares) {
  MLIRContext *context = shares.getContext();
  if (!grid)
    return GridAttr::get(context, GridOrder::Open, 0, 0, {}, {}, false, shares);
  return GridAttr::get(context, grid.getOrder(), grid.getWindow(), grid.getChunk(), grid.getHeads(),
                       grid.getPersistent(), grid.getOrdered(), shares);
}

Shares roughShares(Kernel kernel) {
  tile::GridOp grid = gridOf(kernel);
  Shares shares(sharesOf(grid, nullptr).size(), 1);
  grid.walk([&](tile::DotOp dot) {
    for (auto [role, share] : llvm::enumerate(shares))
      if (mayRunInRole(dot, grid, int64_t(role)))
        share = kDotWeight;
  });
  return shares;
}

/// Deals `count` workgroups to the roles that are `wanted`. Roles with about as much work get just
/// as many, since one more round for either would hold up both.
static void deal(double count, ArrayRef<double> times, function_ref<bool(size_t)> wanted,
                 Shares &shares) {
  auto roles = llvm::filter_to_vector(llvm::seq(times.size()), wanted);
  double longest = 1, sum = 0;
  for (size_t role : roles)
    longest = std::max(longest, times[role]);
  auto weightOf = [&](size_t role) {
    return std::exp2(std::round(2 * std::log2(std::max(times[role], 1.0) / longest)) / 2);
  };
  for (size_t role : roles)
    sum += weightOf(role);
  for (size_t role : roles)
    shares[role] = std::max<int64_t>(int64_t(count * weightOf(role) / sum), 1);
}

PricedShares cheapestShares(const Workload &work, const Candidate &candidate, const Cost &cost,
                            ArrayRef<double> lengths) {
  const Speeds &speeds = *work.target->speeds;
  Candidate trial = candidate;
  trial.shares.resize(work.roles.size());
  Counts<double> counts{work, trial, lengths};
  Timeline timeline(counts, cost, speeds);
  auto times = llvm::map_to_vector(llvm::seq(work.roles.size()),
                                   [&](size_t role) { return timeline.pointTime(role); });
  bool hasDots = llvm::any_of(work.roles, std::mem_fn(&Workload::Role::hasDots));
  auto moves = [&](size_t role) {
    return hasDots ? !work.roles[role].hasDots : work.roles[role].crossesLinks;
  };

  Shares best(work.roles.size(), 1);
  double least = HUGE_VAL;
  auto consider = [&] {
    if (double price = timeOf(counts, cost, speeds); price < least * kTie) {
      least = std::min(least, price);
      best = trial.shares;
    }
  };
  deal(work.units, times, [](size_t) { return true; }, trial.shares);
  consider();
  auto movers = size_t(llvm::count_if(llvm::seq(times.size()), moves));
  if (movers == 0 || movers == times.size())
    return {best, least};
  // Powers of two, and the numbers halfway between them.
  for (uint64_t count = movers; double(count) < work.units;
       count += std::max<uint64_t>(llvm::bit_floor(count) / 2, 1)) {
    deal(double(count), times, moves, trial.shares);
    deal(work.units - double(count), times, std::not_fn(moves), trial.shares);
    consider();
  }
  return {best, least};
}

Shares usualShares(Kernel kernel, ScheduleAttr schedule) {
  std::optional<Workload> work = kernel.target().speeds ? Workload::of(kernel) : std::nullopt;
  if (!work)
    return roughShares(kernel);
  Candidate candidate = candidateOf(*work, schedule);
  Cost cost = costOf(*work, candidate, *kernel.target().speeds);
  // It has been seen to fit.
  cost.resident = std::max(cost.resident, 1.0);
  return cheapestShares(*work, candidate, cost, work->nominalLengths()).shares;
}

} // namespace hkc
