// Turns the events of execution into counts and traces.

#include "Profile/Tracer.h"
#include "Device/Workgroup.h"
#include "Profile/Banks.h"

#include <algorithm>
#include <numeric>

namespace hkc::sim {

constexpr uint64_t lineBytes = Chip::lineBytes;
constexpr int64_t mostTouches = 48 << 20;

bool marksStage(const CodeObject &code, const Instruction &in) {
  return in.unit == Unit::Control && code.getText(in).starts_with("s_incperflevel");
}

Recording::Recording(const Launch &launch)
    : launch(launch), touchesLeft(mostTouches), counts(launch.code->getInstructions().size()) {
  cyclesBefore.push_back(0);
  for (const Instruction &in : launch.code->getInstructions()) {
    Cost cost = getCost(in, launch.chip->architecture);
    cyclesBefore.push_back(cyclesBefore.back() + std::max(cost.issue, cost.matrix));
    if (marksStage(*launch.code, in)) {
      marks.resize(counts.size());
      marks[in.index] = true;
    }
  }
  for (size_t offset = 0; offset + 8 <= launch.arguments.size(); offset += 8)
    if (Range range = launch.memory->find(loadBytes<uint64_t>(&launch.arguments[offset]));
        range.size())
      tensors.push_back(range);
  // A persistent kernel finds its tensors in its plan, which its first two arguments enclose.
  if (marks.empty() || launch.arguments.size() < 16 || tensors.empty())
    return;
  auto plan = loadBytes<uint64_t>(launch.arguments.data());
  uint64_t end = std::min(loadBytes<uint64_t>(&launch.arguments[8]), tensors.front().end);
  for (; tensors.front().contains(plan, 8) && plan < end; plan += 8)
    if (Range range = launch.memory->find(loadBytes<uint64_t>(toPointer(plan)));
        range.size() && std::ranges::count(tensors, range.begin, &Range::begin) == 0)
      tensors.push_back(range);
}

Tracer::Tracer(Recording &recording)
    : recording(recording), counts(recording.counts.size()), executionSteps(counts.size() + 1),
      inverses(recording.sampling, 1) {
  for (unsigned prime = recording.sampling, i = 2; i < prime; ++i)
    inverses[i] = (prime - prime / i) * inverses[prime % i] % prime;
}

Tracer::~Tracer() {
  std::lock_guard lock(recording.mutex);
  int64_t executions = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    counts[i].executions = double(executions += executionSteps[i]);
    recording.counts[i].add(counts[i]);
  }
  std::ranges::transform(recording.channelTurns, channelTurns, recording.channelTurns.begin(),
                         std::plus());
  recording.effort += effort;
  contacts.addFootprints(recording.footprints, recording.steers);
}

void Tracer::begin(const Workgroup &group) {
  trace = {};
  if (std::ranges::count(recording.detailed, group.id))
    trace.paths.resize(recording.launch.getWaves());
  for (WaveTrace &wave : waves) {
    wave.clock = 0;
    wave.touches.clear();
    wave.cuts.clear();
    wave.isPolling = false;
  }
}

WorkgroupTrace Tracer::cutStage(size_t stage) const {
  WorkgroupTrace part;
  for (size_t number = 0; number < trace.paths.size(); ++number) {
    const WaveTrace &wave = waves[number];
    const Path &path = trace.paths[number];
    auto cut = [&](size_t index) {
      return index < wave.cuts.size()
                 ? wave.cuts[index]
                 : WaveTrace::Cut{wave.clock, wave.touches.size(), path.size()};
    };
    WaveTrace::Cut from = stage ? cut(stage - 1) : WaveTrace::Cut{}, to = cut(stage);
    part.work += double(to.clock - from.clock);
    if (to.runs > from.runs)
      part.paths.emplace_back(&path[from.runs], &path[to.runs - 1] + 1);
    for (Touch touch : std::span(wave.touches).first(to.touches).subspan(from.touches)) {
      touch.when = (touch.when - float(from.clock)) / float(to.clock - from.clock + 1);
      part.touches.push_back(touch);
    }
  }
  std::ranges::sort(part.touches, {}, &Touch::when);
  return part;
}

void Tracer::end(const Workgroup &group) {
  if (!recording.marks.empty() && !trace.paths.empty()) {
    for (size_t stage = 0; stage <= waves[0].cuts.size(); ++stage)
      trace.stages.push_back(cutStage(stage));
    trace.paths.clear();
    for (WaveTrace &wave : waves)
      wave.touches = {};
  }
  for (WaveTrace &wave : waves) {
    trace.work += double(wave.clock);
    for (Touch touch : wave.touches) {
      touch.when /= float(wave.clock);
      trace.touches.push_back(touch);
    }
  }
  trace.contacts = contacts.finish(waves[0].clock);
  std::ranges::sort(trace.touches, {}, &Touch::when);
  trace.touches.shrink_to_fit();
  recording.touchesLeft -= int64_t(trace.touches.size());
  constexpr unsigned effortPerTouch = 16, effortPerWave = 600;
  effort +=
      effortPerTouch * trace.touches.size() + size_t(effortPerWave) * recording.launch.getWaves();
  std::lock_guard lock(recording.mutex);
  recording.workgroups[group.id] = std::move(trace);
}

bool Tracer::followStages(unsigned number, Run &run) {
  WaveTrace &wave = waves[number];
  const Instruction &last = recording.launch.code->getInstructions()[run.first + run.count - 1];
  bool marks = recording.marks[last.index];
  if (marks)
    contacts.beginStage(number);
  if (marks && !trace.paths.empty())
    wave.cuts.push_back({wave.clock, wave.touches.size(), trace.paths[number].size()});
  if (wave.isPolling && !marks && !last.is(Barrier))
    return false;
  if (wave.isPolling)
    run = {last.index, 1};
  wave.isPolling = last.is(Sleep);
  return true;
}

void Tracer::count(const Wave &wave, Run run, uint64_t times) {
  if (!recording.marks.empty() && !followStages(wave.number, run))
    return;
  uint32_t end = run.first + run.count;
  executionSteps[run.first] += int64_t(times);
  executionSteps[end] -= int64_t(times);
  waves[wave.number].clock +=
      times * (recording.cyclesBefore[end] - recording.cyclesBefore[run.first]);
  if (trace.paths.empty())
    return;
  Path &path = trace.paths[wave.number];
  const auto &cuts = waves[wave.number].cuts;
  if (path.size() > (cuts.empty() ? 0 : cuts.back().runs) &&
      path.back().first + path.back().count == run.first)
    path.back().count += run.count;
  else
    path.push_back(run);
}

void Tracer::accessLds(const Wave &wave, const Instruction &in, const LdsAccess &access) {
  LdsCost cost = getLdsCost(access, wave.architecture);
  counts[in.index].ldsCycles += cost.cycles;
  counts[in.index].conflictCycles += cost.conflictCycles;
}

void Tracer::accessMemory(const Wave &wave, const Instruction &in, const MemoryAccess &access) {
  if (!waves[wave.number].isPolling)
    touch(wave, in, access, waves[wave.number].clock, 0, 0, 1);
}

/// Where the host puts an allocation changes from run to run, and a profile must not.
uint64_t Tracer::normalize(uint64_t line) {
  if (!lastRange.contains(line * lineBytes, 1)) {
    lastRange = recording.launch.memory->find(line * lineBytes);
    if (!lastRange.size())
      lastRange = recording.launch.memory->find(line * lineBytes + lineBytes - 1);
    auto found = std::ranges::find(recording.tensors, lastRange.begin, &Range::begin);
    constexpr unsigned spacing = 41;
    uint64_t start = uint64_t(found - recording.tensors.begin() + 1) << spacing;
    lastShift = found == recording.tensors.end() ? 0 : start - lastRange.begin / lineBytes;
  }
  return line + lastShift;
}

namespace {

/// The distinct lines and bytes of an access.
class Footprint {
public:
  Footprint(const MemoryAccess &access, uint64_t shift) {
    for (unsigned lane : Lanes(access.lanes)) {
      uint64_t address = access.addresses[lane] + shift, offset = address % lineBytes;
      Bytes bytes = lowBits(access.bytes);
      find(address / lineBytes) |= bytes << offset;
      if (offset + access.bytes > lineBytes)
        find(address / lineBytes + 1) |= bytes >> (lineBytes - offset);
    }
  }

  std::span<const uint64_t> getLines() const { return {lines, count}; }
  unsigned countBytes() const {
    unsigned sum = 0;
    for (Bytes bytes : std::span(used, count))
      sum += std::popcount(uint64_t(bytes)) + std::popcount(uint64_t(bytes >> 64));
    return sum;
  }

private:
  using Bytes = unsigned __int128;
  static_assert(8 * sizeof(Bytes) == lineBytes);

  Bytes &find(uint64_t line) {
    for (auto slot = uint8_t(line * 0x9E3779B97F4A7C15 >> 56);; ++slot) {
      if (!table[slot]) {
        lines[count] = line;
        used[count] = 0;
        table[slot] = ++count;
      }
      if (lines[table[slot] - 1] == line)
        return used[table[slot] - 1];
    }
  }

  uint64_t lines[2 * waveSize];
  Bytes used[2 * waveSize];
  uint8_t table[256] = {}; ///< One more than a line's place in `lines`.
  size_t count = 0;
};

} // namespace

void Tracer::countTurns(const Instruction &in, const MemoryAccess &access, int64_t stride,
                        uint64_t times) {
  uint64_t sorted[waveSize], *end = sorted;
  for (unsigned lane : Lanes(access.lanes))
    *end++ = access.addresses[lane];
  std::sort(sorted, end);
  // A loop that moves on visits a new line, and so a new channel, every so many trips.
  uint64_t visited = std::clamp<uint64_t>(times * std::abs(stride) / lineBytes, 1,
                                          std::min<uint64_t>(times, memoryChannels));
  for (const uint64_t *next = sorted; next != end;) {
    uint64_t line = *next / lineBytes, turns = 0;
    for (const uint64_t *first = next; next != end && *next / lineBytes == line; ++next) {
      first = *first == *next ? first : next;
      turns = std::max<uint64_t>(turns, next - first + 1);
    }
    counts[in.index].turns += double(turns * times);
    for (uint64_t i = 0, channel = mixBits(normalize(line)); i < visited; ++i)
      channelTurns[(channel + i) % memoryChannels] += double(turns * times) / double(visited);
  }
}

void Tracer::touch(const Wave &wave, const Instruction &in, const MemoryAccess &access,
                   uint64_t clock, int64_t stride, uint64_t period, uint64_t times) {
  contacts.access(wave, in, access, clock, stride, period, times);
  if (in.is(Updates))
    countTurns(in, access, stride, times);
  std::vector<Touch> &touches = waves[wave.number].touches;
  bool isWanted = recording.touchesLeft > 0 || !trace.paths.empty();
  size_t room = isWanted ? recording.touchesPerWorkgroup / recording.launch.getWaves() : 0;

  // Every `phases` trips, the access moves by a whole number of lines, `step`. A line's sampled
  // trips then lie `prime` such steps apart.
  int64_t prime = recording.sampling;
  int64_t phases = int64_t(lineBytes) / std::gcd(stride, int64_t(lineBytes));
  int64_t step = stride * phases / int64_t(lineBytes), residue = (step % prime + prime) % prime;
  for (uint64_t phase = 0; phase < std::min<uint64_t>(phases, times); ++phase) {
    Footprint footprint(access, phase * stride);
    uint64_t steps = divideUp(times - phase, phases);
    counts[in.index].lines += double(steps * footprint.getLines().size());
    counts[in.index].usedBytes += double(steps * footprint.countBytes());
    for (uint64_t line : footprint.getLines()) {
      line = normalize(line);
      uint32_t remainder = line % prime;
      if (residue == 0 && remainder != 0)
        continue;
      uint64_t first = remainder ? (prime - remainder) * inverses[residue] % prime : 0;
      for (uint64_t i = first; i < steps; i += residue ? prime : 1) {
        if (touches.size() >= room) {
          trace.hasAllTouches = false;
          break;
        }
        touches.push_back(
            {line + i * step, float(clock + (phase + i * phases) * period), in.index});
      }
    }
  }
}

} // namespace hkc::sim
