// Chooses what to trace, and scales the counts up to the whole launch.
//
// A launch that is too large to trace whole is sampled three ways. Consecutive workgroups from the
// middle of the grid show how the caches are shared; workgroups spread over the whole grid give the
// counts; and a few of those, traced in detail, give LDS costs, L1 hits and the paths to be timed.
// The budgets count work and not seconds, so a profile is the same on any host.

#include "Profile/Profiler.h"
#include "Profile/Skimmer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hkc::sim {
namespace {

constexpr double effortBudget = 500e6, touchBudget = 8e6, mostOverrun = 8;
/// Sampling this sparse is still accurate, so up to here it is used to save time.
constexpr double fewTouches = 1.5e6;
constexpr unsigned safeSampling = 127;
constexpr uint64_t spreadSamples = 256, fewestInWindow = 64, mostRounds = 48;
constexpr size_t detailedTouches = 1 << 17, sampledTouches = 1 << 22;
constexpr unsigned samplingPrimes[] = {1, 7, 31, 61, 127, 251, 509, 1021};

/// All workgroups if there are few; otherwise one at random from each of `count` equal parts.
std::vector<uint64_t> spreadOver(uint64_t total, uint64_t count) {
  count = std::min(count, total);
  std::vector<uint64_t> ids(count);
  Random random;
  for (uint64_t i = 0; i < count; ++i) {
    uint64_t begin = total / count * i + total % count * i / count;
    uint64_t end = total / count * (i + 1) + total % count * (i + 1) / count;
    ids[i] = begin + random.next() % (end - begin);
  }
  return ids;
}

std::vector<uint64_t> consecutive(uint64_t first, uint64_t count) {
  std::vector<uint64_t> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

/// For a launch that can run only once, and may read each of its tensors a few times.
unsigned chooseSampling(std::span<const Range> tensors) {
  double lines = 0;
  for (const Range &tensor : tensors)
    lines += double(tensor.size()) / Chip::lineBytes;
  for (unsigned prime : samplingPrimes)
    if (lines / prime <= fewTouches)
      return prime;
  return std::end(samplingPrimes)[-1];
}

std::vector<double> getWork(const Recording &recording) {
  std::vector<double> work;
  work.reserve(recording.workgroups.size());
  for (const auto &[id, trace] : recording.workgroups)
    work.push_back(trace.work);
  return work;
}

/// The workgroup, among those that `accept` takes, in which the launch's typical cycle is spent.
template <typename Predicate>
uint64_t findTypical(const Recording &recording, Predicate accept) {
  double sum = 0, squares = 0, nearest = INFINITY;
  for (double work : getWork(recording)) {
    sum += work;
    squares += work * work;
  }
  uint64_t typical = 0;
  for (const auto &[id, trace] : recording.workgroups)
    if (double distance = std::fabs(trace.work - squares / sum);
        accept(trace) && distance < nearest) {
      nearest = distance;
      typical = id;
    }
  return typical;
}

class Profiler {
public:
  Profiler(const Launch &launch, Profile &profile)
      : launch(launch), profile(profile), total(launch.getWorkgroups()) {
    profile.kernel = launch.kernel;
    profile.workgroups = total;
    profile.waves = launch.getWaves();
    profile.workgroupsPerUnit = launch.getWorkgroupsPerUnit();
    profile.ldsBytes = launch.ldsBytes;
    profile.counts.resize(launch.code->getInstructions().size());
    profile.reach.resize(profile.counts.size());
  }

  std::string runOnce(const Slice *slice);
  std::string sample(const Slice &slice);
  std::string traceContacts(const Slice &slice);

  Rehearsal *rehearsal = nullptr;

private:
  std::string record(Recording &recording, const Slice *slice, std::span<const uint64_t> ids);
  void takeCounts(const Recording &recording);
  void playCaches(const Recording &recording, uint64_t first);
  void finish(const Recording &details, std::vector<double> work);

  const Launch &launch;
  Profile &profile;
  const uint64_t total;
  const std::vector<bool> steers = findSteeringLoads(*launch.kernel);
};

std::string Profiler::record(Recording &recording, const Slice *slice,
                             std::span<const uint64_t> ids) {
  recording.rehearsal = rehearsal;
  recording.steers = steers;
  Launch traced = launch;
  traced.skims = slice != nullptr;
  traced.createObserver = [&]() -> std::unique_ptr<Observer> {
    if (slice)
      return std::make_unique<Skimmer>(recording, *slice, recording.detailed.empty());
    return std::make_unique<Tracer>(recording);
  };
  std::string fault = runLaunch(traced, ids);
  for (auto part : {&Footprints::read, &Footprints::written, &Footprints::inputs,
                    &Footprints::outputs, &Footprints::steering})
    std::ranges::copy(recording.footprints.*part, std::back_inserter(profile.footprints.*part));
  profile.missesOwnWrites |= recording.footprints.missesOwnWrites();
  if (rehearsal)
    rehearsal->undo();
  return fault;
}

void Profiler::takeCounts(const Recording &recording) {
  for (size_t i = 0; i < profile.counts.size(); ++i)
    profile.counts[i].add(recording.counts[i], double(total) / double(recording.workgroups.size()));
}

void Profiler::playCaches(const Recording &recording, uint64_t first) {
  uint64_t count = 1;
  for (auto trace = recording.workgroups.find(first + 1);
       trace != recording.workgroups.end() && trace->second.hasAllTouches; ++trace)
    ++count;
  // Part of a launch starts with cold caches and its workgroups in step, as the rest does not.
  uint64_t rounds = count / launch.getResidentLimit();
  uint64_t warmUp = count < total ? rounds / 2 * launch.getResidentLimit() : 0;
  modelSharedCaches(recording, first, count, first + warmUp, profile.reach);
  profile.tracedWorkgroups = count;
  profile.lineSampling = recording.sampling;
}

void Profiler::finish(const Recording &details, std::vector<double> work) {
  for (const Instruction &in : launch.code->getInstructions()) {
    profile.traffic.add(profile.getTraffic(in));
    profile.flops += profile.counts[in.index].executions * in.flops;
  }
  if (!details.workgroups.begin()->second.stages.empty()) {
    profile.estimate = estimateStages(profile, details);
    return;
  }
  // Each sample stands for its part of the grid.
  constexpr uint64_t mostScheduled = 1 << 20;
  std::vector<double> each(std::max<uint64_t>(std::min(total, mostScheduled), work.size()));
  for (size_t id = 0; id < each.size(); ++id)
    each[id] = work[id * work.size() / each.size()];
  uint64_t typical =
      findTypical(details, [](const WorkgroupTrace &trace) { return !trace.paths.empty(); });
  profile.estimate = estimateTime(launch, profile, details.workgroups.at(typical), each);
}

/// For a launch that has effects, so that no workgroup may run twice.
std::string Profiler::runOnce(const Slice *slice) {
  constexpr uint64_t detailedSamples = 16, skimmedRounds = 4;
  uint64_t count = slice ? std::min(total, skimmedRounds * launch.getResidentLimit()) : total;
  Recording recording(launch);
  recording.detailed = spreadOver(count, recording.marks.empty() ? detailedSamples : count);
  if (!recording.marks.empty())
    recording.sampling = chooseSampling(recording.tensors);
  std::vector<uint64_t> ids = consecutive(0, count < total ? count : 0);
  if (std::string fault = record(recording, slice, ids); !fault.empty())
    return fault;
  takeCounts(recording);
  modelL1(recording, profile.reach);
  playCaches(recording, 0);
  finish(recording, getWork(recording));
  return {};
}

std::string Profiler::traceContacts(const Slice &slice) {
  Recording all(launch);
  all.touchesPerWorkgroup = 0;
  std::string fault = record(all, &slice, {});
  for (auto &[id, trace] : all.workgroups)
    profile.contacts.emplace_back(trace.work, std::move(trace.contacts));
  return fault;
}

std::string Profiler::sample(const Slice &slice) {
  // A pilot shows what a workgroup costs to trace.
  Recording pilot(launch);
  pilot.touchesPerWorkgroup = 0;
  constexpr uint64_t pilotSamples = 8;
  // The first workgroup often has a job of its own, such as to write a total.
  std::vector<uint64_t> pilots = spreadOver(total, pilotSamples);
  pilots[0] = 0;
  if (std::string fault = record(pilot, &slice, pilots); !fault.empty())
    return fault;
  double effort = double(pilot.effort) / double(pilot.workgroups.size()), lines = 0;
  for (const Counts &counts : pilot.counts)
    lines += counts.lines / double(pilot.workgroups.size());

  double affordable =
      std::min(effortBudget / effort, touchBudget * std::end(samplingPrimes)[-1] / (lines + 1));
  // The first round starts in step, and so shares more than any other. A second is worth a wait.
  uint64_t warm = std::min(2.0 * launch.getResidentLimit(), mostOverrun * affordable);
  uint64_t count = std::min({total, std::max({uint64_t(affordable), warm, fewestInWindow}),
                             mostRounds * launch.getResidentLimit()});
  if (count < total && count > launch.getResidentLimit())
    count -= count % launch.getResidentLimit();
  uint64_t first = (total - count) / 2 / launch.getResidentLimit() * launch.getResidentLimit();
  Recording window(launch), spread(launch), details(launch);
  window.touchesPerWorkgroup = sampledTouches;
  for (unsigned prime : samplingPrimes) {
    window.sampling = prime;
    if (lines * double(count) / prime <= (prime < safeSampling ? fewTouches : touchBudget))
      break;
  }
  if (std::string fault = record(window, &slice, consecutive(first, count)); !fault.empty())
    return fault;
  spread.touchesPerWorkgroup = 0;
  if (count < total)
    if (std::string fault =
            record(spread, &slice, spreadOver(total, std::min(count, spreadSamples)));
        !fault.empty())
      return fault;
  const Recording &counted = count < total ? spread : window;
  takeCounts(counted);

  // The last workgroup is usually the one with the ragged edge.
  details.detailed = {findTypical(counted, [](const WorkgroupTrace &) { return true; })};
  if (details.detailed[0] != total - 1)
    details.detailed.push_back(total - 1);
  details.touchesPerWorkgroup = detailedTouches;
  Slice withLds = findSlice(*launch.kernel, true, rehearsal);
  if (std::string fault = record(details, &withLds, details.detailed); !fault.empty())
    return fault;
  for (size_t i = 0; i < profile.counts.size(); ++i)
    if (const Counts &detail = details.counts[i]; detail.executions > 0) {
      Counts &counts = profile.counts[i];
      counts.ldsCycles = detail.ldsCycles * counts.executions / detail.executions;
      counts.conflictCycles = detail.conflictCycles * counts.executions / detail.executions;
    }
  modelL1(details, profile.reach);
  playCaches(window, first);
  finish(details, getWork(counted));
  return {};
}

} // namespace

void Traffic::add(const Traffic &other) {
  used += other.used;
  for (unsigned level = L1; level <= Hbm; ++level) {
    read[level] += other.read[level];
    written[level] += other.written[level];
  }
}

Traffic Profile::getTraffic(const Instruction &in) const {
  Traffic result{counts[in.index].usedBytes};
  double bytes = counts[in.index].lines * Chip::lineBytes;
  double *levels = in.is(Stores) ? result.written : result.read;
  const Reach &shares = reach[in.index];
  for (double share : {1.0, shares.l2, shares.llc, shares.hbm})
    *levels++ = bytes * share;
  return result;
}

std::string profileLaunch(const Launch &launch, bool skims, Profile &profile,
                          Rehearsal *rehearsal) {
  Profiler profiler(launch, profile);
  profiler.rehearsal = rehearsal;
  profile.skipsArithmetic = skims;
  if (!skims)
    return profiler.runOnce(nullptr);
  if (rehearsal) {
    Slice alone = findSlice(*launch.kernel, false, true);
    std::string fault = profiler.sample(alone);
    // Only code that orders its accesses can meet other ranks.
    bool meets = std::ranges::any_of(launch.code->getInstructions(), &Instruction::sc1);
    return fault.empty() && meets ? profiler.traceContacts(alone) : fault;
  }
  Slice slice = findSlice(*launch.kernel, true);
  if (slice.workgroupsCommunicate)
    return profiler.runOnce(&slice);
  return profiler.sample(findSlice(*launch.kernel, false));
}

} // namespace hkc::sim
