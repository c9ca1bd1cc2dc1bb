// The time of a kernel under one candidate: its roles side by side, the links, and who waits for
// whom.
//
// A role works through its points in rounds. What it sends leaves in pieces, each of which crosses
// the links while the next is made. A role that waits gets its first piece after the sender's first
// round, and has work left once the last has come.

#ifndef HKC_SCHEDULER_TIMELINE_H
#define HKC_SCHEDULER_TIMELINE_H

#include "hkc/Scheduler/Price.h"

namespace hkc {

template <class Number>
class Timeline {
public:
  Timeline(const Counts<Number> &counts, const Cost &cost, const Speeds &speeds)
      : counts(counts), work(counts.work), cost(cost), speeds(speeds),
        points(counts.stepsOf(work.scopes.front()) * counts.parts()) {
    for (const Workload::Role &role : work.roles)
      addRole(role);
  }

  /// In nanoseconds.
  Number time() {
    using std::max, std::min;
    Number whole = work.roles.size() == 1 ? occupyChip() : occupyShares();
    if (work.roles.size() > 1 || work.roles.front().crossesLinks)
      whole = overlap();
    Number traffic = total(&Progress::bytes) * points, reread = total(&Progress::reread);
    if (speeds.sustained < 1)
      whole = bound({whole, points * total(&Progress::matrix) / (work.units * speeds.sustained)});
    Number present = min(points, Number(work.units * cost.resident));
    // What resident workgroups will read again stays in L2 only if it all fits.
    Number evicted = min(present * reread / speeds.l2Capacity, Number(1));
    Number fromHbm = min(counts.footprint(), traffic) + points * reread * evicted;
    whole = bound({whole, traffic / speeds.l2Bytes, fromHbm / speeds.hbmBytes,
                   points * total(&Progress::atomics)});
    return withSplit(withPadding(whole + present * cost.lastAtomics + speeds.launch));
  }

  /// How long one of a role's points takes a workgroup that has its compute unit to itself.
  Number pointTime(size_t role) const {
    return roles[role].busy + roles[role].waiting + roles[role].link;
  }

private:
  struct Progress {
    /// Of a point, as in `Cost::Step`.
    Number busy{0}, waiting{0}, bytes{0}, reread{0}, atomics{0}, matrix{0};
    /// How long a point occupies the links.
    Number link{0};
    /// What workgroups share out: the points, or the steps of a loop that the points share.
    Number items{0};
    Number workgroups{1}, rounds{1};
    /// How long it takes if it waits for nobody, and when it ends.
    Number alone{0}, end{0};
  };

  Number bound(std::initializer_list<Number> limits) const { return blurred(limits, speeds.blur); }

  Number total(Number Progress::*part) const {
    Number sum(0);
    for (const Progress &role : roles)
      sum = sum + role.*part;
    return sum;
  }

  void addRole(const Workload::Role &role) {
    using std::ceil, std::max, std::min;
    std::optional<Number> hollow;
    for (const Workload::Range &range : work.scopes.front().ranges)
      if (range.axis != Workload::kNone && range.axis == cost.hollowAxis)
        hollow = max(Number(1) - counts.lengthOf(range.length) / counts.sizeOf(range), Number(0));

    Progress own{.items = points};
    for (int number : role.scopes) {
      const Workload::Scope &scope = work.scopes[number];
      const Cost::Step &step = cost.steps[number];
      auto live = [&](double Cost::Step::*part) {
        return hollow ? Number(step.*part) - *hollow * (step.*part - cost.hollowSteps[number].*part)
                      : Number(step.*part);
      };
      Number count = scope.isLoop() ? counts.stepsOf(scope) : Number(1);
      if (scope.stride) {
        count = count / max(counts.stepsOf(*scope.stride), Number(1));
        own.items = points * count;
        // A role that does nothing else ends with the last point that has a step.
        if (int body = role.scopes.front();
            number == body + 1 && work.scopes[body].accesses.empty()) {
          own.busy = own.busy * min(count, Number(1));
          own.waiting = own.waiting * min(count, Number(1));
        }
      }
      if (counts.candidate.fill && scope.passesIfSplit) {
        count = ceil(count / counts.parts()) * double(scope.passesIfSplit);
        if (scope.passesIfSplit > 1)
          own.reread = own.reread + count * (step.bytes / 4);
      }
      if (scope.isLoop())
        count = count * passes[scope.parent];
      passes.push_back(count);
      own.busy = own.busy + count * live(&Cost::Step::busy);
      own.waiting = own.waiting + count * live(&Cost::Step::waiting);
      own.bytes = own.bytes + count * live(&Cost::Step::bytes);
      own.matrix = own.matrix + count * step.matrix;
      own.reread = own.reread + count * step.reread;
      own.atomics = own.atomics + count * step.atomics;
      if (step.remoteBytes > 0)
        own.link = own.link + count * live(&Cost::Step::remoteBytes) * byteTime(scope);
    }
    addDeadRows(own);
    roles.push_back(own);
  }

  /// What a byte that a scope moves between ranks takes of the busiest link. All ranks do alike.
  Number byteTime(const Workload::Scope &scope) const {
    using std::max, std::min;
    const Links &links = work.target->links;
    Number ranks = counts.lengthOf(work.ranks), peers = scope.spreads ? ranks : Number(1);
    if (scope.peerLoop != Workload::kNone)
      peers = max(min(counts.stepsOf(work.scopes[scope.peerLoop]), ranks), Number(1));
    return min(links.isSwitched ? peers : Number(1), ranks - 1) / (peers * links.bytes);
  }

  /// TMA fills the rows beyond a tensor's end far more slowly than it copies the others.
  void addDeadRows(Progress &own) const {
    using std::ceil, std::max;
    if (!work.target->tma || !work.hasAtoms() || work.isChained || work.isTask)
      return;
    constexpr double deadByteTime = 3.0 / 128;
    Number dead(0);
    double rows = 1;
    for (const Workload::Range &range : work.scopes.front().ranges)
      if (range.axis != Workload::kNone) {
        double size = counts.sizeOf(range);
        Number length = max(counts.lengthOf(range.length), Number(1));
        dead = dead + Number(size) - length / ceil(length / size);
        rows += size;
      }
    own.busy = own.busy + own.bytes * dead * (deadByteTime / rows);
  }

  /// The time of a compute unit that gets `share` points, in so many rounds.
  Number unitTime(const Progress &own, Number share, Number rounds) const {
    return rounds * own.busy + bound({(share - rounds) * own.busy, rounds * own.waiting});
  }

  /// The time of one of a role's `items`, beside the compute unit's other workgroups.
  Number roundTime(const Progress &own, Number items) const {
    return unitTime(own, perUnit, Number(1)) * points / items;
  }

  Number occupyChip() {
    using std::ceil;
    Progress &own = roles.front();
    Number share = ceil(points / work.units);
    own.rounds = ceil(share / cost.resident);
    return own.alone = unitTime(own, share, own.rounds);
  }

  /// Counts the workgroups as the launch does, and divides them as the kernel does.
  Number occupyShares() {
    using std::ceil, std::floor, std::max, std::min;
    llvm::ArrayRef<int64_t> shares = counts.candidate.shares;
    auto sum = double(llvm::sum_of(shares));
    Number needed = ceil(points * sum / (double(*llvm::max_element(shares)) * work.units));
    Number all =
        min(min(needed, Number(cost.resident)) * work.units, points * double(roles.size()));
    perUnit = ceil(all / work.units);
    Number longest(0);
    for (auto [own, share] : llvm::zip(roles, shares)) {
      own.items = max(own.items, Number(1));
      own.workgroups = max(floor(all * double(share) / sum), Number(1));
      own.rounds = ceil(own.items / own.workgroups);
      own.alone = own.rounds * roundTime(own, own.items);
      longest = max(longest, own.alone);
    }
    return longest;
  }

  /// When the last role ends.
  Number overlap() {
    using std::max;
    Number last = points * total(&Progress::link);
    for (size_t role : work.order) {
      Progress &own = roles[role];
      // Nothing hides the work of a sender's first round, or the crossing of its last.
      Number link = points * own.link, rounds = max(own.rounds, Number(1));
      if (work.roles[role].fetches)
        own.alone = bound({own.alone, link});
      else if (work.roles[role].crossesLinks)
        own.alone = max(own.alone + link / rounds, link + own.alone / rounds);
      own.end = own.alone;
      for (const Workload::Wait &wait : work.roles[role].waits)
        for (size_t source : wait.sources)
          own.end = max(own.end, endAfter(role, wait, roles[source]));
      last = max(last, own.end);
    }
    return last;
  }

  /// The soonest that a role can end, for one of its waits.
  Number endAfter(size_t role, const Workload::Wait &wait, const Progress &source) const {
    using std::ceil, std::max, std::min;
    const Progress &own = roles[role];
    // The wait parts a round in two, neither of which fills the other's gaps.
    Progress early;
    for (int number : wait.earlier) {
      early.busy = early.busy + passes[number] * cost.steps[number].busy;
      early.waiting = early.waiting + passes[number] * cost.steps[number].waiting;
    }
    Progress late{max(own.busy - early.busy, Number(0)),
                  max(own.waiting - early.waiting, Number(0))};
    Number round = own.alone / own.rounds, turns = max(passes[wait.scope], Number(1));
    Number before = roundTime(early, own.items), after = roundTime(late, own.items);
    after = max(after, round - before);
    Number first = source.end / source.rounds, left = after / turns;
    if (wait.isOfPoint) {
      // The points of the source's last round come together.
      Number share = Number(1) - (source.rounds - 1) * source.workgroups / source.items;
      first = first / turns;
      left = max(left, left * own.rounds * share);
    } else {
      // The first round needs all that the source makes, and the other rounds follow it. Its first
      // turn shares the links with all else that leaves in the same rounds of the source.
      Number sent = ceil(source.items / (turns * source.workgroups)) * source.workgroups;
      first = max(first, source.end * min(sent / source.items, Number(1)));
      left = left + own.alone - round;
    }
    return max(bound({first, before}) + after + own.alone - round, source.end + left) +
           speeds.latency;
  }

  /// A chain's padded rows take the registers and the shared memory that longer steps would have.
  Number withPadding(Number time) const {
    using std::ceil, std::max;
    constexpr double paddingCost = 0.7;
    for (const Workload::Range &range : work.scopes.front().ranges)
      if (work.isChained && range.axis != Workload::kNone) {
        Number tiles = max(counts.lengthOf(range.length), Number(1)) / counts.sizeOf(range);
        time = time * (Number(1 + paddingCost) - tiles / ceil(tiles) * paddingCost);
      }
    return time;
  }

  Number withSplit(Number time) const {
    using std::max;
    if (!counts.candidate.fill)
      return time;
    // With one part nothing bounds the temp, so that is priced out.
    constexpr double prohibitive = 1e30;
    return time + max(Number(2) - counts.parts(), Number(0)) * prohibitive +
           (cost.partialBytes > 0 ? speeds.launch + speeds.latency : 0) +
           points * (2 * cost.partialBytes / speeds.hbmBytes);
  }

  const Counts<Number> &counts;
  const Workload &work;
  const Cost &cost;
  const Speeds &speeds;
  Number points;
  /// Of a kernel with roles: the workgroups on each compute unit.
  Number perUnit{1};
  /// By scope, how often a point passes through it.
  llvm::SmallVector<Number, 4> passes;
  llvm::SmallVector<Progress, 1> roles;
};

template <class Number>
Number timeOf(const Counts<Number> &counts, const Cost &cost, const Speeds &speeds) {
  return Timeline(counts, cost, speeds).time();
}

} // namespace hkc

#endif
