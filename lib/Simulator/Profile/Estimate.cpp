// From one compute unit's timing to the whole launch's: rounds of workgroups, the clock that the
// power limit allows, and the roofline.

#include "Profile/Costs.h"
#include "Profile/Fitted.h"
#include "Profile/Profiler.h"
#include "Profile/Stages.h"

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

} // namespace

Estimate estimateStages(const Profile &profile, const Recording &recording) {
  std::vector<Counts> means = getMeans(profile);
  return settleClock(recording.launch, profile,
                     [&](double hertz) { return modelStages(profile, recording, means, hertz); });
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
