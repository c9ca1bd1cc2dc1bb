// The cost model: the time of a workload under one candidate schedule.
//
// It has two halves. `costOf` needs only the candidate, and gives what one step of each loop costs
// a compute unit. `timeOf` adds the sizes, and is simple enough for a launch to evaluate.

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

  bool operator==(const Candidate &) const = default;
};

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

  Number stepsOf(const Workload::Scope &scope) const {
    using std::ceil;
    Number count(1);
    for (const Workload::Range &range : scope.ranges)
      count = count * ceil(lengthOf(range.length) / (range.axis == Workload::kNone
                                                         ? range.step
                                                         : double(candidate.sizes[range.axis])));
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

template <class Number>
Number timeOf(const Counts<Number> &counts, const Cost &cost, const Speeds &speeds) {
  using std::ceil, std::max, std::min;
  const Workload &work = counts.work;
  auto bound = [&](std::initializer_list<Number> limits) { return blurred(limits, speeds.blur); };
  std::optional<Number> hollow;
  for (const Workload::Range &range : work.scopes.front().ranges)
    if (range.axis != Workload::kNone && range.axis == cost.hollowAxis)
      hollow = max(Number(1) -
                       counts.lengthOf(range.length) / double(counts.candidate.sizes[range.axis]),
                   Number(0));

  bool isSplit = counts.candidate.fill > 0;
  llvm::SmallVector<Number, 4> passes;
  Number parts = counts.parts(), points = counts.stepsOf(work.scopes.front()) * parts;
  Number busy(0), waiting(0), bytes(0), reread(0), atomics(0), matrix(0);
  for (auto [number, scope, step] : llvm::enumerate(work.scopes, cost.steps)) {
    auto live = [&](double Cost::Step::*part) {
      return hollow ? Number(step.*part) - *hollow * (step.*part - cost.hollowSteps[number].*part)
                    : Number(step.*part);
    };
    Number count = passes.empty() ? Number(1) : counts.stepsOf(scope);
    if (isSplit && scope.passesIfSplit) {
      count = ceil(count / parts) * double(scope.passesIfSplit);
      if (scope.passesIfSplit > 1)
        reread = reread + count * (step.bytes / 4);
    }
    if (!passes.empty())
      count = count * passes[scope.parent];
    passes.push_back(count);
    busy = busy + count * live(&Cost::Step::busy);
    waiting = waiting + count * live(&Cost::Step::waiting);
    bytes = bytes + count * live(&Cost::Step::bytes);
    matrix = matrix + count * step.matrix;
    reread = reread + count * step.reread;
    atomics = atomics + count * step.atomics;
  }

  // TMA fills the rows beyond a tensor's end far more slowly than it copies the others.
  if (work.target->tma && work.hasAtoms() && !work.isChained && !work.isTask) {
    constexpr double deadByteTime = 3.0 / 128;
    Number dead(0);
    double rows = 1;
    for (const Workload::Range &range : work.scopes.front().ranges)
      if (range.axis != Workload::kNone) {
        auto size = double(counts.candidate.sizes[range.axis]);
        Number length = max(counts.lengthOf(range.length), Number(1));
        dead = dead + Number(size) - length / ceil(length / size);
        rows += size;
      }
    busy = busy + bytes * dead * (deadByteTime / rows);
  }

  double units = work.units;
  Number share = ceil(points / units), rounds = ceil(share / cost.resident);
  Number unit = rounds * busy + bound({(share - rounds) * busy, rounds * waiting});
  if (speeds.sustained < 1)
    unit = bound({unit, points * matrix / (units * speeds.sustained)});
  Number traffic = points * bytes, present = min(points, Number(units * cost.resident));
  // What resident workgroups will read again stays in L2 only if it all fits.
  Number evicted = min(present * reread / speeds.l2Capacity, Number(1));
  Number fromHbm = min(counts.footprint(), traffic) + points * reread * evicted;
  Number time =
      bound({unit, traffic / speeds.l2Bytes, fromHbm / speeds.hbmBytes, points * atomics}) +
      present * cost.lastAtomics + speeds.launch;
  // A chain's padded rows take the registers and the shared memory that longer steps would have.
  constexpr double paddingCost = 0.7;
  for (const Workload::Range &range : work.scopes.front().ranges)
    if (work.isChained && range.axis != Workload::kNone) {
      Number tiles = max(counts.lengthOf(range.length), Number(1)) /
                     double(counts.candidate.sizes[range.axis]);
      time = time * (Number(1 + paddingCost) - tiles / ceil(tiles) * paddingCost);
    }
  if (!isSplit)
    return time;
  // With one part nothing bounds the temp, so that is priced out.
  constexpr double prohibitive = 1e30;
  return time + max(Number(2) - parts, Number(0)) * prohibitive +
         (cost.partialBytes > 0 ? speeds.launch + speeds.latency : 0) +
         points * (2 * cost.partialBytes / speeds.hbmBytes);
}

} // namespace hkc

#endif
