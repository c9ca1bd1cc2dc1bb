// A stage's longest task stands for all of them. Workers that only prefetch are timed apart, and
// each of the two kinds has only the bandwidth that the other leaves. The stage ends when both
// have.

#include "Profile/Stages.h"
#include "Profile/Fitted.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace hkc::sim {
namespace {

using Traces = std::vector<const WorkgroupTrace *>;

/// As workgroups finish, the others get their share of the memory system.
constexpr unsigned phasesOfStage = 4;

/// Adds `seconds` of a timing. The shares are divided by the whole time later.
void addPhase(Estimate &estimate, const UnitTiming &phase, double seconds) {
  auto add = [&](auto &sums, const auto &shares) {
    for (size_t i = 0; i < shares.size(); ++i)
      sums[i] += shares[i] * seconds;
  };
  add(estimate.timing.busy, phase.busy);
  add(estimate.timing.spent, phase.spent);
  add(estimate.timing.shares, phase.shares);
  estimate.seconds += seconds;
}

void addIntervals(UnitTiming &timing, const UnitTiming &stage) {
  constexpr size_t mostIntervals = 100'000;
  for (Interval interval : stage.intervals)
    if (auto start = float(timing.cycles); timing.intervals.size() < mostIntervals) {
      interval.begin += start;
      interval.end += start;
      timing.intervals.push_back(interval);
    }
  timing.cycles += stage.cycles;
}

/// What some code moves beyond L2.
struct Use {
  double llcBytes = 0, hbmBytes = 0;
  int64_t stores = 0;

  void add(const Use &other, int sign = 1) {
    llcBytes += sign * other.llcBytes;
    hbmBytes += sign * other.hbmBytes;
    stores += sign * other.stores;
  }
  Background over(double seconds) const { return {llcBytes / seconds, hbmBytes / seconds}; }
};

/// Those of one kind.
struct Workers {
  const WorkgroupTrace *longest = nullptr;
  Traces traces;
  std::vector<double> work;
  Use use;

  void add(const WorkgroupTrace &trace, const Use &own) {
    longest = longest && longest->work >= trace.work ? longest : &trace;
    traces.push_back(&trace);
    work.push_back(trace.work);
    use.add(own);
  }
};

/// A line that a prefetcher asks for, and a task then reads: how far each has got by then.
struct Handover {
  float asked, read;
};

std::vector<Handover> findHandovers(const Workers &prefetchers, const Workers &tasks) {
  std::unordered_map<uint64_t, float> asked;
  for (const WorkgroupTrace *trace : prefetchers.traces)
    for (const Touch &touch : trace->touches)
      asked.try_emplace(touch.line, touch.when);
  std::vector<Handover> handovers;
  for (const WorkgroupTrace *trace : tasks.traces)
    for (const Touch &touch : trace->touches)
      if (auto found = asked.find(touch.line); found != asked.end())
        handovers.push_back({found->second, touch.when});
  return handovers;
}

struct Timing {
  std::vector<UnitTiming> phases;
  double seconds = 0;
};

class StageModel {
public:
  StageModel(const Profile &profile, const Recording &recording, std::span<const Counts> means,
             double hertz)
      : profile(profile), recording(recording), launch(recording.launch), means(means),
        hertz(hertz), useBefore(1) {
    for (const Instruction &in : launch.code->getInstructions()) {
      Use &sum = useBefore.emplace_back(Use(useBefore.back()));
      double bytes = means[in.index].lines * Chip::lineBytes;
      if (in.unit == Unit::Memory && !in.is(Private))
        sum.add({bytes * profile.reach[in.index].llc, bytes * profile.reach[in.index].hbm,
                 in.is(Stores)});
    }
  }

  /// `event` is how long the last stage's event takes to arrive.
  void add(const Traces &all, double event) {
    auto [tasks, prefetchers] = separate(all);
    // What a worker does before it polls runs while the event is on its way.
    if (!waitsForEvent(*tasks.longest))
      unhidden += std::exchange(event, 0);
    Timing timing = time(tasks, event, {});
    double seconds = timing.seconds;
    if (prefetchers.longest) {
      std::vector<Handover> handovers = findHandovers(prefetchers, tasks);
      // The shorter the stage, the more of each second's bandwidth the others take.
      auto within = [&](double limit) {
        timing = time(tasks, event, prefetchers.use.over(limit));
        double fetching = time(prefetchers, 0, tasks.use.over(limit)).seconds;
        double end = std::max(timing.seconds, fetching);
        // The caches' model counts these lines as hits, so a task must wait until they have come.
        for (auto [asked, read] : handovers)
          end = std::max(end, asked * fetching + getLongestLatency() + (1 - read) * timing.seconds);
        return end;
      };
      seconds = findSufficient(std::max(seconds, findFloor(tasks.use, prefetchers.use)), within);
    }
    for (const UnitTiming &phase : timing.phases)
      addPhase(estimate, phase, phase.cycles / hertz / phasesOfStage * (seconds / timing.seconds));
    if (!timing.phases.empty())
      addIntervals(estimate.timing, timing.phases.back());
  }

  Estimate finish() {
    UnitTiming &timing = estimate.timing;
    for (std::span<double> sums : {std::span<double>(timing.busy), std::span<double>(timing.spent),
                                   std::span(timing.shares)})
      for (double &sum : sums)
        sum /= estimate.seconds;
    estimate.seconds += unhidden;
    return std::move(estimate);
  }

private:
  /// A worker that loads from beyond L2, but neither stores nor signals, has no task.
  std::pair<Workers, Workers> separate(const Traces &all) const {
    Workers tasks, prefetchers;
    for (const WorkgroupTrace *trace : all) {
      Use use;
      for (const Path &path : trace->paths)
        for (Run run : path) {
          Use own = useBefore[run.first + run.count];
          own.add(useBefore[run.first], -1);
          use.add(own);
        }
      if (use.stores > 0 || use.llcBytes == 0) {
        tasks.add(*trace, use);
      } else {
        prefetchers.add(*trace, use);
        // Its way through the scheduler counts among the tasks, as any idle worker's does.
        tasks.work.push_back(workWithoutRepeats(*trace));
      }
    }
    if (!tasks.longest)
      return {std::move(prefetchers), Workers()};
    return {std::move(tasks), std::move(prefetchers)};
  }

  double workWithoutRepeats(const WorkgroupTrace &trace) const {
    uint64_t work = 0;
    for (Path path : trace.paths) {
      std::ranges::sort(path, {}, &Run::first);
      for (uint32_t end = 0; Run run : path) {
        uint32_t first = std::max(end, run.first);
        end = std::max(end, run.first + run.count);
        work += recording.cyclesBefore[end] - recording.cyclesBefore[first];
      }
    }
    return double(work);
  }

  bool waitsForEvent(const WorkgroupTrace &stage) const {
    std::span<const Instruction> code = launch.code->getInstructions();
    return !stage.paths.empty() && std::ranges::any_of(stage.paths.front(), [&](Run run) {
      return std::ranges::any_of(code.subspan(run.first, run.count), polls);
    });
  }

  double getLongestLatency() const {
    return fitted::l2Cycles / hertz + fitted::llcSeconds + fitted::hbmSeconds +
           2 * fitted::queueSeconds;
  }

  double findFloor(Use both, const Use &other) const {
    both.add(other);
    return std::max(both.llcBytes / getLlcBytesPerSecond(*launch.chip),
                    both.hbmBytes / (launch.chip->memoryBytesPerSecond * fitted::hbmEfficiency));
  }

  /// The least time above `low`, or a little more, that `needed` does not exceed. That falls as its
  /// argument grows, so the answer lies between any argument and its result.
  static double findSufficient(double low, auto needed) {
    constexpr double precision = 1.005;
    low *= precision;
    double high = std::max(low, needed(low));
    while (high > low * precision) {
      double middle = std::sqrt(low * high), found = needed(middle);
      low = std::max(low, std::min(middle, found));
      high = std::min(high, std::max(middle, found));
    }
    return high;
  }

  Timing time(const Workers &workers, double event, Background background) const {
    const WorkgroupTrace &longest = *workers.longest;
    Timing timing;
    double part = longest.work / phasesOfStage;
    for (unsigned i = 0, modelled = 0; i < phasesOfStage && part > 0; ++i) {
      double working = 0;
      for (double work : workers.work)
        working += std::clamp(work / part - i, 0.0, 1.0);
      auto active = unsigned(std::lround(working));
      auto concurrent = unsigned(divideUp(active, launch.chip->computeUnits()));
      timing.phases.push_back(
          std::exchange(modelled, active) == active
              ? timing.phases.back()
              : modelUnit({launch, longest.paths, means, profile.reach, concurrent, concurrent,
                           unsigned(divideUp(active, concurrent)), hertz, event * hertz,
                           background}));
      timing.seconds += timing.phases.back().cycles / hertz / phasesOfStage;
    }
    return timing;
  }

  const Profile &profile;
  const Recording &recording;
  const Launch &launch;
  std::span<const Counts> means;
  double hertz;
  /// For each instruction, of one execution of all before it.
  std::vector<Use> useBefore;
  Estimate estimate{.timing = {.shares = std::vector<double>(means.size())}};
  double unhidden = 0;
};

} // namespace

Estimate modelStages(const Profile &profile, const Recording &recording,
                     std::span<const Counts> means, double hertz) {
  StageModel model(profile, recording, means, hertz);
  size_t stages = recording.workgroups.begin()->second.stages.size();
  for (size_t stage = 0; stage < stages; ++stage) {
    Traces traces;
    for (const auto &[id, trace] : recording.workgroups)
      if (stage < trace.stages.size())
        traces.push_back(&trace.stages[stage]);
    // What comes before the first mark or after the last is no stage, and the first stage waits for
    // nothing.
    model.add(traces, stage < 2 || stage + 1 == stages ? 0 : fitted::eventSeconds);
  }
  return model.finish();
}

} // namespace hkc::sim
