// Issues instructions in order of time. Each wave is in order and stalls only at a busy port, a
// full queue, a wait or a barrier; the compiler has already padded its hazards with s_nop.
//
// L1 takes memory instructions in order, and can await only so many lines. By Little's law, that
// and the latency bound what one unit can fetch, however far ahead its code loads.

#include "Profile/UnitModel.h"
#include "Profile/Costs.h"
#include "Profile/Fitted.h"

#include <algorithm>
#include <cmath>
#include <deque>

namespace hkc::sim {

const char *getName(Resource resource, const Chip &chip) {
  static constexpr const char *names[] = {"MFMA",          "VALU",         "LDS",
                                          "L1 bandwidth",  "L2 bandwidth", "LLC bandwidth",
                                          "HBM bandwidth", "atomics"};
  return resource == MatrixUnits && isRdna(chip.architecture) ? "WMMA" : names[resource];
}

const char *getName(Activity activity) {
  static constexpr const char *names[] = {
      "matrix",          "vector",     "scalar", "LDS", "memory", "waiting for memory",
      "waiting for LDS", "at barriers"};
  return names[activity];
}

namespace {

/// Longer runs are extrapolated from their second half.
constexpr uint64_t mostInstructions = 600'000;
constexpr size_t mostIntervals = 100'000;
constexpr double never = INFINITY;

/// When each of a wave's latest operations on one counter finishes.
class InFlight {
public:
  void push(double time) {
    time = std::max(time, leaving(0));
    times[count++ % size] = time;
  }
  /// When at most `limit` are left.
  double leaving(unsigned limit) const {
    return count > limit ? times[(count - 1 - limit) % size] : 0;
  }

private:
  static constexpr unsigned size = WaitLimits::none + 1;
  double times[size];
  uint64_t count = 0;
};

struct TimedWave {
  const Instruction *next = nullptr; ///< Null once it has ended.
  const Run *run = nullptr, *lastRun = nullptr;
  double free = 0;  ///< When its last instruction let it go on.
  double ready = 0; ///< When the next could issue, if its port were free.
  double scalarLoadsDone = 0;
  InFlight memory, stores, lds;
  unsigned simd = 0, priority = 0;
  uint64_t age = 0;
  Activity waitsFor = InScalar;
  size_t lastInterval = SIZE_MAX;
};

struct Simd {
  double ports[unsigned(Unit::Memory) + 1] = {}; ///< When each is free. Matrix: the unit itself.
  double &operator[](Unit unit) { return ports[unsigned(unit)]; }
};

class UnitModel {
public:
  explicit UnitModel(const UnitLoad &load);
  UnitTiming run();

private:
  void startWorkgroup(size_t slot, double time);
  void prepare(TimedWave &wave);
  double getIssueTime(const TimedWave &wave);
  void issue(TimedWave &wave, double time);
  double occupy(Resource resource, double time, double cycles);
  double makeRoom(double lines, double time);
  double getLatency(const Reach &reach, double time) const;
  double accessMemory(const Instruction &in, const Cost &cost, double time);
  void settle(size_t slot, double time);
  void account(TimedWave &wave, const Instruction &in, Activity activity, double end);

  const UnitLoad &load;
  const Instruction *code;
  size_t wavesPerGroup;
  std::vector<TimedWave> waves;
  Simd simds[Chip::mostSimds];
  double freeAt[ResourceCount] = {}, cyclesPerLine[ResourceCount] = {};
  /// The share of each resource that the background takes.
  double taken[ResourceCount] = {};
  uint64_t started = 0, workgroups = 0, instructionsPerGroup = 0;
  double end = 0;
  struct Miss {
    double arrival, lines;
  };
  std::deque<Miss> misses;
  double awaitedLines = 0;
  UnitTiming timing;
};

UnitModel::UnitModel(const UnitLoad &load)
    : load(load), code(load.launch.code->getInstructions().data()),
      wavesPerGroup(load.paths.size()), waves(load.concurrent * wavesPerGroup) {
  const Chip &chip = *load.launch.chip;
  double units = load.activeUnits, line = Chip::lineBytes;
  cyclesPerLine[L1Bandwidth] = line / l1BytesPerCycle;
  cyclesPerLine[L2Bandwidth] =
      line / std::min(unitBytesPerCycle, l2BytesPerCycle * chip.l2Channels * chip.chiplets / units);
  auto share = [&](Resource level, double bytesPerSecond, double background) {
    taken[level] = background / bytesPerSecond;
    cyclesPerLine[level] = line * units * load.hertz / (bytesPerSecond - background);
  };
  share(LlcBandwidth, getLlcBytesPerSecond(chip), load.background.llc);
  share(HbmBandwidth, chip.memoryBytesPerSecond * fitted::hbmEfficiency, load.background.hbm);
  cyclesPerLine[Atomics] = units * load.hertz * fitted::atomicSeconds;
  for (const Path &path : load.paths)
    for (Run run : path)
      instructionsPerGroup += run.count;
  for (size_t i = 0; i < waves.size(); ++i)
    waves[i].simd = i % chip.simdsPerUnit();
  timing.shares.resize(load.means.size());
  // A few rounds show how one workgroup's end overlaps the next one's start.
  constexpr uint64_t mostRounds = 16;
  uint64_t rounds = std::clamp<uint64_t>(mostInstructions / instructionsPerGroup / load.concurrent,
                                         1, mostRounds);
  workgroups = std::min(load.workgroups, rounds * load.concurrent);
}

void UnitModel::startWorkgroup(size_t slot, double time) {
  if (started == workgroups)
    return;
  ++started;
  for (size_t i = 0; i < wavesPerGroup; ++i) {
    TimedWave &wave = waves[slot * wavesPerGroup + i];
    const Path &path = load.paths[i];
    wave = {.next = code + path[0].first,
            .run = path.data(),
            .lastRun = &path.back(),
            .free = time + fitted::dispatchCycles,
            .simd = wave.simd,
            .age = started};
    prepare(wave);
  }
}

void UnitModel::prepare(TimedWave &wave) {
  const Instruction &in = *wave.next;
  double memory = 0, lds = 0, scalars = 0;
  if (in.is(Wait)) {
    memory = std::max(wave.memory.leaving(in.limits.vm), wave.stores.leaving(in.limits.stores));
    lds = wave.lds.leaving(in.limits.lds);
    scalars = in.limits.scalars == 0 ? wave.scalarLoadsDone : 0;
  } else if (in.unit == Unit::Memory) {
    memory = std::max(wave.memory.leaving(WaitLimits::none - 1), polls(in) ? load.eventCycles : 0);
  } else if (in.unit == Unit::Lds) {
    lds = wave.lds.leaving(getCapacity(load.launch.chip->architecture).lds - 1);
  }
  wave.ready = std::max({wave.free, memory, lds, scalars});
  wave.waitsFor = lds > std::max(memory, scalars) ? AwaitingLds : AwaitingMemory;
}

double UnitModel::getIssueTime(const TimedWave &wave) {
  const Instruction &in = *wave.next;
  Simd &simd = simds[wave.simd];
  if (in.unit == Unit::Control)
    return wave.ready;
  // Matrix instructions issue through the vector port, and packed f32 ones cannot run beside them.
  if (in.unit == Unit::Matrix || in.dst.type == Type::PackedF32)
    return std::max({wave.ready, simd[Unit::Vector], simd[Unit::Matrix]});
  return std::max(wave.ready, simd[in.unit]);
}

/// Queues for a resource that the whole unit shares, and returns when the work is through.
double UnitModel::occupy(Resource resource, double time, double cycles) {
  timing.busy[resource] += cycles;
  return freeAt[resource] = std::max(freeAt[resource], time) + cycles;
}

/// When L1 can await these lines too.
double UnitModel::makeRoom(double lines, double time) {
  awaitedLines += lines;
  while (awaitedLines > fitted::linesInFlight && !misses.empty()) {
    Miss &oldest = misses.front();
    time = std::max(time, oldest.arrival);
    double excess = awaitedLines - fitted::linesInFlight;
    if (excess < oldest.lines) {
      oldest.lines -= excess;
      awaitedLines = fitted::linesInFlight;
    } else {
      awaitedLines -= oldest.lines;
      misses.pop_front();
    }
  }
  return time;
}

/// The mean over a load's lines. It grows with the share of its time that each level is busy.
double UnitModel::getLatency(const Reach &reach, double time) const {
  constexpr double warmUpCycles = 2000;
  auto getQueueing = [&](Resource level) {
    double own = std::min(timing.busy[level] / (time + warmUpCycles), 1.0);
    return fitted::queueSeconds * (taken[level] + (1 - taken[level]) * own);
  };
  return std::lerp(fitted::l1Cycles, fitted::l2Cycles, std::max(reach.l2, reach.awaitsLlc)) +
         load.hertz * (reach.awaitsLlc * (fitted::llcSeconds + getQueueing(LlcBandwidth)) +
                       reach.awaitsHbm * (fitted::hbmSeconds + getQueueing(HbmBandwidth)));
}

double UnitModel::accessMemory(const Instruction &in, const Cost &cost, double time) {
  const Counts &mean = load.means[in.index];
  const Reach &reach = load.reach[in.index];
  double lines = in.is(Private) ? 0 : mean.lines, missing = in.is(Stores) ? 0 : lines * reach.l2;
  double start = makeRoom(missing, std::max(time, freeAt[L1Bandwidth]));
  time = occupy(
      L1Bandwidth, start,
      std::max(cost.laneBytes / fitted::laneBytesPerCycle, lines * cyclesPerLine[L1Bandwidth]));
  if (in.is(ToLds))
    occupy(LdsBanks, std::min(time, freeAt[LdsBanks]), mean.usedBytes / l1BytesPerCycle);
  if (lines == 0)
    return time + fitted::l1Cycles;

  double through = time;
  auto pass = [&](Resource resource, double from, double amount) {
    if (amount > 0)
      through = std::max(through, occupy(resource, from, amount * cyclesPerLine[resource]));
  };
  pass(L2Bandwidth, start, lines * reach.l2);
  pass(LlcBandwidth, time, lines * reach.llc);
  pass(HbmBandwidth, time, lines * reach.hbm);
  pass(Atomics, time, mean.turns * reach.busiestChannel);
  // A store is done when it reaches L2.
  double arrival = through + (in.is(Loads) ? getLatency(reach, time) : fitted::l2Cycles);
  if (missing > 0)
    misses.push_back({arrival, missing});
  return arrival;
}

void UnitModel::account(TimedWave &wave, const Instruction &in, Activity activity, double until) {
  if (until <= wave.free)
    return;
  timing.spent[activity] += until - wave.free;
  timing.shares[in.index] += until - wave.free;
  std::vector<Interval> &intervals = timing.intervals;
  if (intervals.size() < mostIntervals) {
    if (wave.lastInterval == SIZE_MAX || intervals[wave.lastInterval].activity != activity) {
      wave.lastInterval = intervals.size();
      intervals.push_back(
          {float(wave.free), 0, in.index, uint16_t(&wave - waves.data()), activity});
    }
    intervals[wave.lastInterval].end = float(until);
  }
  wave.free = until;
}

void UnitModel::issue(TimedWave &wave, double time) {
  const Instruction &in = *wave.next;
  Cost cost = getCost(in, load.launch.chip->architecture);
  Simd &simd = simds[wave.simd];
  double after = time + cost.issue;
  simd[in.unit == Unit::Matrix ? Unit::Vector : in.unit] = after;
  Activity activity = InScalar;
  switch (in.unit) {
  case Unit::Matrix:
    simd[Unit::Matrix] = time + cost.matrix;
    timing.busy[MatrixUnits] += double(cost.matrix) / load.launch.chip->simdsPerUnit();
    [[fallthrough]];
  case Unit::Vector:
    timing.busy[VectorUnits] += double(cost.issue) / load.launch.chip->simdsPerUnit();
    activity = in.unit == Unit::Matrix ? InMatrix : InVector;
    break;
  case Unit::Lds:
    // A pair of SIMDs takes two cycles to send a wave's addresses.
    wave.lds.push(occupy(LdsBanks, time, std::max(load.means[in.index].ldsCycles, 2.0)) +
                  fitted::ldsCycles);
    activity = InLds;
    break;
  case Unit::Memory:
    (getCounter(in, load.launch.chip->architecture) == Counter::Vm ? wave.memory : wave.stores)
        .push(accessMemory(in, cost, time));
    // The wave goes on once L1 has taken its addresses.
    after = freeAt[L1Bandwidth];
    activity = InMemory;
    break;
  case Unit::ScalarMemory:
    wave.scalarLoadsDone = time + fitted::scalarLoadCycles;
    break;
  default:
    if (in.is(Priority))
      wave.priority = in.immediate & 3;
    constexpr unsigned sleepCycles = 64;
    if (in.is(Sleep))
      after += sleepCycles * (in.immediate & 127);
  }

  bool endsRun = in.index + 1 == wave.run->first + wave.run->count;
  bool ends = endsRun && wave.run == wave.lastRun;
  account(wave, in, wave.waitsFor, wave.ready);
  account(wave, in, activity, after + (endsRun && !ends ? fitted::branchCycles : 0));
  if (ends)
    account(wave, in, AwaitingMemory, std::max(wave.memory.leaving(0), wave.stores.leaving(0)));
  wave.next = ends ? nullptr : endsRun ? code + (++wave.run)->first : &in + 1;
  if (!ends && !in.is(Barrier))
    return prepare(wave);
  wave.ready = never;
  settle((&wave - waves.data()) / wavesPerGroup, time);
}

/// Once no wave of a workgroup can go on, releases its barrier or replaces it.
void UnitModel::settle(size_t slot, double time) {
  std::span<TimedWave> group(&waves[slot * wavesPerGroup], wavesPerGroup);
  if (std::ranges::any_of(group, [](const TimedWave &wave) { return wave.ready != never; }))
    return;
  if (std::ranges::none_of(group, &TimedWave::next)) {
    time = std::ranges::max_element(group, {}, &TimedWave::free)->free;
    end = std::max(end, time);
    return startWorkgroup(slot, time);
  }
  for (TimedWave &wave : group)
    if (wave.next) {
      account(wave, wave.next[-1], AtBarrier, time + fitted::barrierCycles);
      prepare(wave);
    }
}

UnitTiming UnitModel::run() {
  for (TimedWave &wave : waves)
    wave.ready = never;
  for (size_t slot = 0; slot < load.concurrent; ++slot)
    startWorkgroup(slot, 0);

  uint64_t total = workgroups * instructionsPerGroup, issued = 0;
  uint64_t limit = total > 2 * mostInstructions ? mostInstructions : total;
  double now = 0, halfway = 0;
  for (; issued < limit; ++issued) {
    TimedWave *chosen = nullptr;
    now = never;
    for (TimedWave &wave : waves) {
      if (wave.ready > now || wave.ready == never)
        continue;
      double time = getIssueTime(wave);
      // Among equals, a higher priority wins, and then the older workgroup.
      if (time < now || (time == now && std::pair(wave.priority, chosen->age) >
                                            std::pair(chosen->priority, wave.age))) {
        now = time;
        chosen = &wave;
      }
    }
    issue(*chosen, now);
    if (issued == limit / 2)
      halfway = now;
  }

  double elapsed = limit < total ? now : end;
  timing.cycles = elapsed + (now - halfway) * 2 * double(total - limit) / double(limit);
  timing.cycles *= double(load.workgroups) / double(workgroups);
  timing.isExtrapolated = limit < total || workgroups < load.workgroups;
  for (double &busy : timing.busy)
    busy = std::min(busy / elapsed, 1.0);
  double waveCycles = 0;
  for (double cycles : timing.spent)
    waveCycles += cycles;
  for (std::span<double> list : {std::span<double>(timing.spent), std::span(timing.shares)})
    for (double &cycles : list)
      cycles /= waveCycles;
  return std::move(timing);
}

} // namespace

UnitTiming modelUnit(const UnitLoad &load) { return UnitModel(load).run(); }

} // namespace hkc::sim
