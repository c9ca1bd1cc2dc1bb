// From one compute unit's timing to the whole launch's: rounds of workgroups, the clock that the
// power limit allows, and the roofline.

#include "Profile/Costs.h"
#include "Profile/Fitted.h"
#include "Profile/Profiler.h"

#include <algorithm>
#include <cmath>
#include <queue>

namespace hkc::sim {
namespace {

/// How long a resource of the whole chip must work, however well the rest overlaps it.
using Floor = std::pair<Resource, double>;

Floor findFloor(const Launch &launch, const Profile &profile) {
  double read = profile.traffic.read[Traffic::Hbm], written = profile.traffic.written[Traffic::Hbm];
  double hbm = (read + written + fitted::turnaround * std::min(read, written)) /
               (launch.chip->memoryBytesPerSecond * fitted::hbmEfficiency);
  double atomics = 0;
  for (size_t i = 0; i < profile.counts.size(); ++i)
    atomics += profile.counts[i].turns * profile.reach[i].busiestChannel * fitted::atomicSeconds;
  return atomics > hbm ? Floor{Atomics, atomics} : Floor{HbmBandwidth, hbm};
}

/// The cycles that the matrix units work, and the vector units, for the mean SIMD.
std::pair<double, double> countArithmetic(const Launch &launch, const Profile &profile) {
  double matrix = 0, vector = 0, simds = launch.chip->computeUnits() * launch.chip->simdsPerUnit();
  for (const Instruction &in : launch.code->getInstructions()) {
    Cost cost = getCost(in, launch.chip->architecture);
    double executions = profile.counts[in.index].executions / simds;
    matrix += executions * cost.matrix;
    vector += in.unit == Unit::Vector ? executions * cost.issue : 0;
  }
  return {matrix, vector};
}

/// How long the chip takes, in units of work, when each chiplet gives its next workgroup to its
/// first free slot.
double getMakespan(const Launch &launch, std::span<const double> work) {
  unsigned chiplets = launch.chip->chiplets;
  double longest = 0;
  for (unsigned chiplet = 0; chiplet < chiplets; ++chiplet) {
    std::priority_queue<double, std::vector<double>, std::greater<>> slots(
        {}, std::vector<double>(launch.getResidentLimit() / chiplets));
    for (size_t id = chiplet; id < work.size(); id += chiplets) {
      double end = slots.top() + work[id];
      slots.pop();
      slots.push(end);
      longest = std::max(longest, end);
    }
  }
  return longest * double(launch.getWorkgroups()) / double(work.size());
}

std::string findLimit(const Launch &launch, const Estimate &estimate) {
  const UnitTiming &timing = estimate.timing;
  if (estimate.seconds < 2 * fitted::launchSeconds)
    return "launch overhead";
  constexpr double saturated = 0.7;
  auto busiest = std::ranges::max_element(timing.busy);
  bool isShared = busiest - timing.busy.begin() >= LlcBandwidth;
  if (launch.getWorkgroups() * 2 <= launch.chip->computeUnits() &&
      !(isShared && *busiest >= saturated))
    return "too few workgroups";
  if (*busiest >= saturated)
    return getName(Resource(busiest - timing.busy.begin()), *launch.chip);
  // Time at barriers is only the echo of another wave's delay.
  double issuing = timing.spent[InVector] + timing.spent[InScalar] + timing.spent[InMatrix];
  if (issuing > 2 * std::max(timing.spent[AwaitingMemory], timing.spent[AwaitingLds]))
    return "too little overlap";
  return timing.spent[AwaitingMemory] > timing.spent[AwaitingLds] ? "memory latency"
                                                                  : "LDS latency";
}

std::vector<Counts> getMeans(const Profile &profile) {
  std::vector<Counts> means(profile.counts.size());
  for (size_t i = 0; i < means.size(); ++i)
    if (const Counts &counts = profile.counts[i]; counts.executions > 0)
      means[i].add(counts, 1 / counts.executions);
  return means;
}

/// Completes what `model` estimates for a given clock. The chip takes the highest clock at which
/// the launch's energy over its time stays within the power limit. The voltage follows the clock,
/// so the energy of an operation goes with the clock's square.
Estimate settleClock(const Launch &launch, const Profile &profile,
                     const std::function<Estimate(double)> &model) {
  const Chip &chip = *launch.chip;
  auto [matrixCycles, vectorCycles] = countArithmetic(launch, profile);
  double peak = chip.peakMegahertz * 1e6, sustained = fitted::getSustainedHertz(chip);
  double hbmBytes = profile.traffic.getBytes(Traffic::Hbm);
  double trafficJoules = profile.traffic.getBytes(Traffic::Llc) * fitted::llcJoulesPerByte +
                         hbmBytes * fitted::hbmJoulesPerByte;
  auto exceedsLimit = [&, cycles = matrixCycles + vectorCycles * fitted::vectorPower](
                          double hertz, double seconds) {
    return cycles / sustained * std::pow(hertz / sustained, 2) + trafficJoules / chip.watts >
           seconds + fitted::launchSeconds;
  };
  auto [scarcest, least] = findFloor(launch, profile);
  double roofline = std::max(matrixCycles / peak, hbmBytes / chip.memoryBytesPerSecond);
  double floor = std::max(least, roofline);

  Estimate estimate = model(peak);
  estimate.hertz = peak;
  if (double atPeak = estimate.seconds; exceedsLimit(peak, std::max(atPeak, floor))) {
    // Part of the time is counted in cycles and part is not. A second timing tells how much.
    constexpr double slower = 0.75, slowest = 0.4;
    estimate = model(slower * peak);
    double cycles = std::max(estimate.seconds - atPeak, 0.0) * peak / (1 / slower - 1);
    auto getSeconds = [&](double hertz) { return atPeak + cycles * (1 / hertz - 1 / peak); };
    double low = slowest * peak;
    for (double high = peak; high - low > 1e3;) {
      double middle = (low + high) / 2;
      (exceedsLimit(middle, std::max(getSeconds(middle), floor)) ? high : low) = middle;
    }
    estimate.hertz = low;
    estimate.seconds = getSeconds(low);
  }

  double seconds = std::max(estimate.seconds, floor);
  auto &busy = estimate.timing.busy;
  for (double &share : busy)
    share *= estimate.seconds / seconds;
  busy[scarcest] = std::max(busy[scarcest], least / seconds);
  estimate.rooflineSeconds = roofline;
  estimate.seconds = fitted::launchSeconds + seconds;
  estimate.limit = findLimit(launch, estimate);
  return estimate;
}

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

bool waitsForEvent(const Launch &launch, const WorkgroupTrace &stage) {
  std::span<const Instruction> code = launch.code->getInstructions();
  return !stage.paths.empty() && std::ranges::any_of(stage.paths.front(), [&](Run run) {
    return std::ranges::any_of(code.subspan(run.first, run.count), polls);
  });
}

Estimate modelStages(const Profile &profile, const Recording &recording, double hertz) {
  const Launch &launch = recording.launch;
  std::vector<Counts> means = getMeans(profile);
  Estimate estimate;
  UnitTiming &timing = estimate.timing;
  timing.shares.resize(means.size());
  size_t stages = recording.workgroups.begin()->second.stages.size();
  double unhidden = 0;
  for (size_t stage = 0; stage < stages; ++stage) {
    std::vector<const WorkgroupTrace *> traces;
    for (const auto &[id, trace] : recording.workgroups)
      if (stage < trace.stages.size())
        traces.push_back(&trace.stages[stage]);
    const WorkgroupTrace &longest = **std::ranges::max_element(traces, {}, &WorkgroupTrace::work);
    // What comes before the first mark or after the last is no stage, and the first stage waits for
    // nothing. What a later one does before it polls runs while the event is on its way.
    double event = stage < 2 || stage + 1 == stages ? 0 : fitted::eventSeconds;
    if (!waitsForEvent(launch, longest))
      unhidden += std::exchange(event, 0);
    // As workgroups finish, the others get their share of the memory system.
    constexpr unsigned parts = 4;
    double part = longest.work / parts;
    unsigned modelled = 0;
    UnitTiming phase;
    for (unsigned i = 0; i < parts && part > 0; ++i) {
      double working = 0;
      for (const WorkgroupTrace *trace : traces)
        working += std::clamp(trace->work / part - i, 0.0, 1.0);
      if (auto active = unsigned(std::lround(working)); std::exchange(modelled, active) != active) {
        auto concurrent = unsigned(divideUp(active, launch.chip->computeUnits()));
        phase = modelUnit({launch, longest.paths, means, profile.reach, concurrent, concurrent,
                           unsigned(divideUp(active, concurrent)), hertz, event * hertz});
      }
      addPhase(estimate, phase, phase.cycles / hertz / parts);
    }
    constexpr size_t mostIntervals = 100'000;
    for (Interval interval : phase.intervals)
      if (auto start = float(timing.cycles); timing.intervals.size() < mostIntervals) {
        interval.begin += start;
        interval.end += start;
        timing.intervals.push_back(interval);
      }
    timing.cycles += phase.cycles;
  }
  for (std::span<double> sums :
       {std::span<double>(timing.busy), std::span<double>(timing.spent), std::span(timing.shares)})
    for (double &sum : sums)
      sum /= estimate.seconds;
  estimate.seconds += unhidden;
  return estimate;
}

} // namespace

Estimate estimateStages(const Profile &profile, const Recording &recording) {
  return settleClock(recording.launch, profile,
                     [&](double hertz) { return modelStages(profile, recording, hertz); });
}

Estimate estimateTime(const Launch &launch, const Profile &profile, const WorkgroupTrace &typical,
                      std::span<const double> work) {
  const Chip &chip = *launch.chip;
  std::vector<Counts> means = getMeans(profile);

  unsigned units = chip.computeUnits(), perUnit = launch.getWorkgroupsPerUnit();
  uint64_t rounds = launch.getWorkgroups() / launch.getResidentLimit();
  unsigned rest = launch.getWorkgroups() % launch.getResidentLimit();
  auto [least, most] = std::ranges::minmax(work);
  constexpr double evenEnough = 1.1;
  bool isEven = most <= evenEnough * least;
  double mean = 0;
  for (double amount : work)
    mean += amount / double(work.size());
  double makespan = !isEven && rounds ? getMakespan(launch, work) : 0;

  return settleClock(launch, profile, [&](double hertz) {
    UnitTiming full, last;
    if (rounds)
      full = modelUnit(
          {launch, typical.paths, means, profile.reach, perUnit, rounds * perUnit, units, hertz});
    if (rest && (isEven || !rounds)) {
      auto concurrent = unsigned(divideUp(rest, units));
      last = modelUnit({launch, typical.paths, means, profile.reach, concurrent, concurrent,
                        unsigned(divideUp(rest, concurrent)), hertz});
    }
    double cycles = isEven   ? (full.cycles + last.cycles) * mean
                    : rounds ? full.cycles / double(rounds) * makespan
                             : last.cycles * most;
    return Estimate{.seconds = cycles / typical.work / hertz,
                    .timing = std::move(rounds ? full : last)};
  });
}

} // namespace hkc::sim
