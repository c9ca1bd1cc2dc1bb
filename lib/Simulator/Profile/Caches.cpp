// Plays workgroups' traces through the caches.
//
// L2 holds only the last few steps of a chiplet's workgroups, so they share lines only while they
// keep pace. Here, as on the chip, they run at slightly different speeds, and one that misses slows
// down until those behind it catch up.

#include "Profile/Caches.h"
#include "Profile/Fitted.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace hkc::sim {
namespace {

/// Least recently used, with hashed sets. It shrinks in step with the sampling of lines.
class Cache {
public:
  Cache(size_t lines, size_t wantedWays)
      : sets(std::max<size_t>(lines / wantedWays, 1)), ways(std::max<size_t>(lines / sets, 1)),
        entries(sets * ways) {}

  struct Entry {
    uint64_t line : 61 = 0;
    bool isValid : 1 = false, isDirty : 1 = false, isFromHbm : 1 = false;
    float askedAt = 0, arrival = 0;
  };

  /// Makes the line the most recent in its set. It is not valid if it had to be brought in.
  Entry &access(uint64_t line) {
    Entry *set = &entries[((mixBits(line) >> 32) * sets >> 32) * ways];
    Entry moved;
    for (size_t way = 0; way < ways; ++way) {
      std::swap(moved, set[way]);
      if (moved.line == line && moved.isValid)
        return set[0] = moved;
    }
    return set[0] = {line};
  }

private:
  size_t sets, ways;
  std::vector<Entry> entries;
};

/// Whether an access goes on to the next level. A line that becomes dirty is counted at once for
/// the write-back that must follow.
bool passesThrough(Cache::Entry &entry, bool writes) {
  bool passes = writes ? !entry.isDirty : !entry.isValid;
  entry.isValid = true;
  entry.isDirty |= writes;
  return passes;
}

/// The chip spreads a contiguous tensor evenly over the LLC's sets, and a random hash does not.
/// More ways than the chip has make up for that.
constexpr size_t llcWays = 4 * Chip::cacheWays;

constexpr double longestStepCycles = 16384;

struct Tally {
  double touches = 0, llc = 0, hbm = 0, awaitsLlc = 0, awaitsHbm = 0;

  void add(const Tally &other) {
    for (auto field :
         {&Tally::touches, &Tally::llc, &Tally::hbm, &Tally::awaitsLlc, &Tally::awaitsHbm})
      this->*field += other.*field;
  }
};

/// A place for one workgroup on a chiplet.
struct Slot {
  const WorkgroupTrace *trace = nullptr;
  bool isCounted = false;
  size_t next = 0;
  double speed = 1;
  double time = 0, done = 0, missCost = 0; ///< In units of work.
  /// Workgroups that ask for a line within this time of each other are in step.
  double step = 0;
};

class ChipModel {
public:
  ChipModel(const Recording &recording, uint64_t firstCounted);
  /// Plays these workgroups, or one stage of each, to their ends.
  void run(uint64_t first, uint64_t count, std::optional<size_t> stage);

  std::vector<Tally> tallies;

private:
  bool dispatch(Slot &slot, unsigned chiplet);
  bool advance(Slot &slot, unsigned chiplet, double until);
  void play(Slot &slot, unsigned chiplet, const Touch &touch);

  const Recording &recording;
  std::span<const Instruction> code;
  unsigned chiplets;
  uint64_t firstCounted;
  /// For each chiplet, the last to start first.
  std::vector<std::vector<std::pair<uint64_t, const WorkgroupTrace *>>> queues;
  std::vector<Cache> l2;
  Cache llc;
  double now = 0;
};

ChipModel::ChipModel(const Recording &recording, uint64_t firstCounted)
    : tallies(recording.counts.size()), recording(recording),
      code(recording.launch.code->getInstructions()), chiplets(recording.launch.chip->chiplets),
      firstCounted(firstCounted), queues(chiplets),
      l2(chiplets, Cache(size_t(fitted::l2Share * recording.launch.chip->l2Bytes) /
                             Chip::lineBytes / recording.sampling,
                         Chip::cacheWays)),
      llc(recording.launch.chip->llcBytes / Chip::lineBytes / recording.sampling, llcWays) {}

bool ChipModel::dispatch(Slot &slot, unsigned chiplet) {
  if (queues[chiplet].empty()) {
    slot = {};
    return false;
  }
  uint64_t id = queues[chiplet].back().first;
  const WorkgroupTrace &trace = *queues[chiplet].back().second;
  queues[chiplet].pop_back();
  Random random(id);
  // The sum of three uniform numbers is near enough to a normal one.
  double deviation = 2 * (random.uniform() + random.uniform() + random.uniform() - 1.5);
  slot = {.trace = &trace,
          .isCounted = id >= firstCounted,
          .speed = 1 + fitted::speedSpread * deviation,
          .time = slot.time,
          .missCost = fitted::missSlowdown * trace.work / double(trace.touches.size() + 1),
          .step = std::min(trace.work / 4, longestStepCycles * recording.launch.getWaves())};
  return true;
}

void ChipModel::play(Slot &slot, unsigned chiplet, const Touch &touch) {
  const Instruction &in = code[touch.instruction];
  bool writes = in.is(Stores);
  Cache::Entry &entry = l2[chiplet].access(touch.line);
  // Accesses of device scope go past L2, because the chiplets' copies are not coherent.
  bool leaves = passesThrough(entry, writes) || in.sc1;
  // The published LLC hit rates show that a kernel's output does not push its inputs out.
  bool isOutput = writes && !in.is(Updates) && !in.sc1;
  bool reachesHbm = leaves && isOutput;
  auto isRecent = [&](const Cache::Entry &line) { return slot.time - line.askedAt < slot.step; };
  if (leaves && !isOutput) {
    Cache::Entry &behind = llc.access(touch.line);
    reachesHbm = passesThrough(behind, writes);
    if (reachesHbm)
      behind.askedAt = float(slot.time);
    entry.isFromHbm = isRecent(behind);
  }
  if (leaves)
    entry.askedAt = float(slot.time);
  bool awaitsLlc = isRecent(entry) && (leaves || !entry.isDirty);
  if (!writes) {
    if (leaves)
      entry.arrival = float(slot.time + slot.missCost);
    // A hit on a line that is still on its way waits too.
    slot.time += std::clamp(entry.arrival - slot.time, 0.0, slot.missCost);
  }
  if (slot.isCounted)
    tallies[touch.instruction].add({1, double(leaves), double(reachesHbm), double(awaitsLlc),
                                    double(awaitsLlc && entry.isFromHbm)});
}

/// False once the slot is empty for good.
bool ChipModel::advance(Slot &slot, unsigned chiplet, double until) {
  while (slot.trace || dispatch(slot, chiplet)) {
    const std::vector<Touch> &list = slot.trace->touches;
    double goal = slot.trace->work * (slot.next < list.size() ? list[slot.next].when : 1);
    double time = slot.time + (goal - slot.done) / slot.speed;
    if (time > until)
      return true;
    slot.time = time;
    slot.done = goal;
    if (slot.next < list.size())
      play(slot, chiplet, list[slot.next++]);
    else
      slot.trace = nullptr;
  }
  return false;
}

void ChipModel::run(uint64_t first, uint64_t count, std::optional<size_t> stage) {
  double work = 0, touches = 0, workgroups = 0;
  for (uint64_t id = first + count; id-- > first;) {
    const WorkgroupTrace *trace = &recording.workgroups.at(id);
    if (stage && *stage >= trace->stages.size())
      continue;
    trace = stage ? &trace->stages[*stage] : trace;
    queues[id % chiplets].emplace_back(id, trace);
    work += trace->work;
    touches += double(trace->touches.size());
    ++workgroups;
  }
  size_t perChiplet = recording.launch.getResidentLimit() / chiplets;
  std::vector<Slot> slots(perChiplet * chiplets, Slot{.time = now});
  // In one tick, a chiplet's workgroups touch a small part of what L2 holds.
  constexpr double partOfL2 = 1.0 / 8, fewestTicks = 4;
  double touchesPerTick = partOfL2 * recording.launch.chip->l2Bytes / Chip::lineBytes /
                          recording.sampling / double(perChiplet);
  double tick = work / std::max(touches / touchesPerTick, fewestTicks * workgroups);
  for (bool busy = true; std::exchange(busy, false); now += tick)
    for (size_t i = 0; i < slots.size(); ++i)
      busy |= advance(slots[i], i / perChiplet, now);
}

} // namespace

void modelL1(const Recording &recording, std::vector<Reach> &reach) {
  const Launch &launch = recording.launch;
  std::span<const Instruction> code = launch.code->getInstructions();
  size_t sharers = std::min<size_t>(launch.getWorkgroupsPerUnit(),
                                    divideUp(launch.getWorkgroups(), launch.chip->computeUnits()));
  std::vector<double> touches(code.size()), hits(code.size());
  std::vector<const WorkgroupTrace *> traces;
  for (const auto &[id, trace] : recording.workgroups) {
    if (!trace.paths.empty())
      traces.push_back(&trace);
    for (const WorkgroupTrace &stage : trace.stages)
      traces.push_back(&stage);
  }
  for (const WorkgroupTrace *trace : traces) {
    constexpr size_t ways = 64;
    Cache cache(std::max<size_t>(recording.launch.chip->l1Bytes / Chip::lineBytes / sharers /
                                     recording.sampling,
                                 1),
                ways);
    for (const Touch &touch : trace->touches) {
      const Instruction &in = code[touch.instruction];
      ++touches[in.index];
      // L1 writes through.
      if (!in.is(Stores) && !in.sc1 && !in.nonTemporal)
        hits[in.index] += !passesThrough(cache.access(touch.line), false);
    }
  }
  for (size_t i = 0; i < code.size(); ++i)
    reach[i].l2 = touches[i] > 0 ? 1 - hits[i] / touches[i] : 1;
}

void modelSharedCaches(const Recording &recording, uint64_t first, uint64_t count,
                       uint64_t firstCounted, std::vector<Reach> &reach) {
  std::span<const Instruction> code = recording.launch.code->getInstructions();
  ChipModel chip(recording, firstCounted);
  // The caches keep their lines from one stage to the next.
  size_t stages = recording.workgroups.at(first).stages.size();
  for (size_t stage = 0; stage < std::max<size_t>(stages, 1); ++stage)
    chip.run(first, count, stages ? std::optional(stage) : std::nullopt);
  const std::vector<Tally> &tallies = chip.tallies;
  // Loads, and then stores: for the instructions that sampling missed.
  Tally totals[2];
  double turns = 0;
  for (const Instruction &in : code) {
    totals[in.is(Stores)].add(tallies[in.index]);
    turns += recording.counts[in.index].turns;
  }
  double busiestChannel = turns > 0 ? std::ranges::max(recording.channelTurns) / turns : 0;
  for (const Instruction &in : code) {
    const Tally &tally = tallies[in.index].touches > 0 ? tallies[in.index] : totals[in.is(Stores)];
    Reach &shares = reach[in.index];
    if (tally.touches > 0) {
      shares.llc = tally.llc / tally.touches;
      shares.hbm = tally.hbm / tally.touches;
      shares.awaitsLlc = tally.awaitsLlc / tally.touches;
      shares.awaitsHbm = tally.awaitsHbm / tally.touches;
    }
    shares.busiestChannel = busiestChannel;
    // A line that hits in L1 was read a moment ago, so leaving L1 out above changed no L2 miss.
    shares.l2 = std::max(shares.l2, shares.llc);
  }
}

} // namespace hkc::sim
