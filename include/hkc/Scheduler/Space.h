// The candidates that the cost model chooses among, and the few of them that serve all sizes.

#ifndef HKC_SCHEDULER_SPACE_H
#define HKC_SCHEDULER_SPACE_H

#include "hkc/Scheduler/Timeline.h"

namespace hkc {

struct Plan {
  Candidate candidate;
  Cost cost;
};

class Space {
public:
  /// Nothing if the model does not cover the kernel or its target, or a directive has made any of
  /// the model's choices. The kernel's directives have been read.
  static std::optional<Space> of(Kernel kernel, const LoopSplit *split = nullptr);

  /// The values of the workload's lengths at one set of sizes.
  using Sample = llvm::SmallVector<double, 4>;

  /// What the scheduler takes where it prices nothing. It has been tuned on large problems, so
  /// another must be cheaper by a margin: a wide one where dots are chained, whose overlap the
  /// model does not see.
  const Plan &usual() const { return start; }
  /// What a price counts for. A chain with a third group is the usual one in all else.
  double shareOf(const Plan &plan) const {
    bool isUsual = &plan == &start || (work.isChained && plan.candidate.waves == kThreeGroups);
    return !isUsual ? 1 : work.isChained ? 0.7 : work.target->speeds->trust;
  }

  /// Up to `most` plans, each of which saves the most beside those before it, and with
  /// `besideUsual` that one. It ends where one would save little.
  std::vector<Plan> cover(llvm::ArrayRef<Sample> samples, int most, bool besideUsual = true) const;

  /// The cheapest plan of each of up to `most` shapes of the grid and the workgroup, cheapest
  /// first.
  std::vector<Plan> cheapest(const Sample &sample, size_t most) const;

  /// In nanoseconds, of the cheapest plan.
  double leastPrice(const Sample &sample) const;

  /// The directives that ask `kernel` for a candidate.
  std::string directivesFor(Kernel kernel, const Candidate &candidate, const Sample &sample) const;
  /// For `hkc.preferred`.
  ScheduleAttr preferenceFor(const Candidate &candidate) const;

  Workload work;

private:
  void enumerate();
  void shortenChain(Kernel kernel);
  /// Steps down from the defaults, or from a preference, to a plan that fits if any does.
  Plan settle(Kernel kernel, ScheduleAttr preferred) const;
  /// Adds a plan, and its forms with a split loop.
  void add(const Plan &plan);
  double priceOf(const Plan &plan, const Sample &sample) const;
  std::vector<Plan> shortlist(llvm::ArrayRef<Sample> samples) const;
  /// The cheapest rivals at each sample, with the shares that are cheapest there.
  std::vector<Plan> chooseShares(llvm::ArrayRef<Plan> rivals, llvm::ArrayRef<Sample> samples) const;
  void keepNearBest(std::vector<const Plan *> &rivals, llvm::ArrayRef<Sample> samples) const;

  mlir::MLIRContext *context = nullptr;
  std::string splitLoop;
  /// Of a chain: the axis that its first dot gives to waves, if that is open.
  int chainAxis = Workload::kNone;
  bool choosesShares = false;
  Plan start;
  std::vector<Plan> plans;
};

/// Whether a directive wants the same code for all sizes, so that no row's result depends on how
/// many rows there are.
bool isBatchInvariant(Kernel kernel);

} // namespace hkc

#endif
