// The cost model: the time of a workload under one candidate schedule.
//
// It has two halves. `costOf` needs only the candidate, and gives what one step of each loop costs
// a compute unit. `timeOf`, in Timeline.h, adds the sizes, and is simple enough for a launch to
// evaluate.

#ifndef HKC_SCHEDULER_PRICE_H
#define HKC_SCHEDULER_PRICE_H

#include "hkc/Scheduler/Workload.h"
#include "hkc/Target/Speeds.h"

#include <cmath>

namespace hkc {

struct Candidate {
  /// For each of the workload's axes.
  llvm::SmallVector<int64_t, 4> sizes;
  int64_t waves = 1, stages = 1;
  /// If not 0, the loop is split into as many parts as give each compute unit this many workgroups.
  int64_t fill = 0;
  /// Where a producer is a choice, whether there is one.
  bool isProduced = false;
  /// With several roles, each one's share of the workgroups.
  llvm::SmallVector<int64_t, 0> shares;

  bool operator==(const Candidate &) const = default;
};

/// The tiles, waves and stages of a complete schedule.
Candidate candidateOf(const Workload &work, ScheduleAttr schedule);

struct Cost {
  /// Of one pass through a scope, without the loops in it.
  struct Step {
    /// How long it occupies a compute unit, and how long it then still waits. Workgroups on one
    /// unit fill each other's waits.
    double busy = 0, waiting = 0;
    /// Bytes through L2, those of them that an earlier loop has read, and the time of atomics.
    double bytes = 0, reread = 0, atomics = 0;
    /// The part of `busy` that the matrix units work.
    double matrix = 0;
    /// Bytes to and from tensors on other ranks.
    double remoteBytes = 0;
  };
  llvm::SmallVector<Step, 2> steps;
  /// An axis whose tile is the least that an atom takes, and the steps if nothing is fetched along
  /// it. Where its length falls short of the tile, the cost lies between the two.
  int hollowAxis = Workload::kNone;
  llvm::SmallVector<Step, 0> hollowSteps;
  /// Estimates, for a lane and for a workgroup.
  double registers = 0, sharedBytes = 0;
  /// The workgroups that a compute unit holds; 0 if not even one fits.
  double resident = 0;
  /// The time of the atomics that a persistent workgroup makes at its end.
  double lastAtomics = 0;
  /// What a part of a split loop hands on.
  double partialBytes = 0;
};

Cost costOf(const Workload &work, const Candidate &candidate, const Speeds &speeds);

/// A workload's counts under one candidate. `Number` is `double`, or whatever builds a formula from
/// the same operations. `lengths` has the values of the workload's.
template <class Number>
struct Counts {
  const Workload &work;
  const Candidate &candidate;
  llvm::ArrayRef<Number> lengths;

  Number lengthOf(Workload::Length length) const {
    return length.index == Workload::kNone ? Number(length.factor)
                                           : lengths[length.index] * length.factor;
  }

  double sizeOf(const Workload::Range &range) const {
    return range.axis == Workload::kNone ? range.step : double(candidate.sizes[range.axis]);
  }

  Number stepsOf(const Workload::Range &range) const {
    using std::ceil;
    return ceil(lengthOf(range.length) / sizeOf(range));
  }

  Number stepsOf(const Workload::Scope &scope) const {
    Number count(1);
    for (const Workload::Range &range : scope.ranges)
      count = count * stepsOf(range);
    return count;
  }

  /// No part is empty, and each has at least two steps.
  Number parts() const {
    using std::ceil, std::floor, std::max, std::min;
    if (!candidate.fill)
      return Number(1);
    Number steps = max(stepsOf(*work.splitScope()), Number(1));
    Number room = Number(double(work.target->computeUnits * candidate.fill)) /
                  max(stepsOf(work.scopes.front()), Number(1));
    return ceil(steps / ceil(steps / max(floor(min(room, steps / 2)), Number(1))));
  }

  /// The bytes of the tensors, once for reading and once for writing.
  Number footprint() const {
    Number sum(0);
    for (const Workload::Tensor &tensor : work.tensors) {
      Number own(tensor.bytes);
      for (Workload::Length dim : tensor.dims)
        own = own * lengthOf(dim);
      sum = sum + own;
    }
    return sum;
  }
};

/// What several limits come to together.
template <class Number>
Number blurred(std::initializer_list<Number> limits, double blur) {
  using std::max, std::sqrt;
  Number sum(0), largest(0);
  for (const Number &limit : limits) {
    Number square = limit * limit;
    sum = sum + square * square;
    largest = max(largest, limit);
  }
  return blur == 1 ? sqrt(sqrt(sum)) : sqrt(sqrt(sum)) * blur + largest * (1 - blur);
}

} // namespace hkc

#endif
