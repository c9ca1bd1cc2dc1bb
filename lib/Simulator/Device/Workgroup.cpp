// Schedules a workgroup's waves, and words the reports of their faults.

#include "Device/Workgroup.h"

#include "Device/Visibility.h"

#include <algorithm>
#include <fstream>

namespace hkc::sim {

Workgroup::Workgroup(const Launch &launch) : launch(launch), lds(launch) {
  if (launch.createObserver)
    observer = launch.createObserver();
  if (launch.watch && !launch.skims)
    visibility = std::make_unique<Visibility>(*this, *launch.watch);
  if (launch.kernel->privateBytes)
    privateMemory = Mapping::create(uint64_t(launch.kernel->privateBytes) * launch.chip->lanes() *
                                    launch.getWaves());
  createWaves();
}

Workgroup::~Workgroup() = default;

void Workgroup::createWaves() {
  waves.clear();
  for (unsigned number = 0; number < launch.getWaves(); ++number) {
    Wave &wave = *waves.emplace_back(std::make_unique<Wave>(*this, number));
    wave.observer = observer.get();
    wave.privateMemory =
        toPointer(privateMemory.getRange().begin +
                  uint64_t(launch.kernel->privateBytes) * launch.chip->lanes() * number);
  }
}

void Workgroup::start(uint64_t linearId) {
  id = linearId;
  position = {unsigned(id % launch.grid[0]), unsigned(id / launch.grid[0] % launch.grid[1]),
              unsigned(id / launch.grid[0] / launch.grid[1])};
  random = Random(launch.seed ^ mixBits(id + 1));
  wasStuck = false;
  unsigned chiplets = launch.chip->chiplets;
  chiplet = id % chiplets;
  if (launch.placesRandomly) {
    // Up to three chiplets stay empty, and the first of the others gets the most.
    unsigned used = chiplets - launch.seed % std::min(chiplets, 4U), first = random.below(used);
    chiplet = (std::min(first, random.below(used)) + mixBits(launch.seed) % chiplets) % chiplets;
  }
  if (visibility)
    visibility->begin();
  // Operations are numbered on from one workgroup to the next. Start afresh before they can wrap.
  if (std::ranges::any_of(waves,
                          [](auto &wave) { return std::ranges::max(wave->issued.counts) >> 30; })) {
    lds = Lds(launch);
    createWaves();
  }
  if (!launch.skims)
    lds.fillWithPoison();
  Range range = privateMemory.getRange();
  std::fill_n(reinterpret_cast<uint32_t *>(toPointer(range.begin)), range.size() / 4, poison);
  for (auto &wave : waves) {
    wave->start();
    lds.publish(*wave);
  }
  if (observer)
    observer->begin(*this);
}

/// For when no wave is running. False if all have ended.
bool Workgroup::releaseBarrier() {
  bool released = false;
  for (auto &wave : waves) {
    lds.publish(*wave);
    if (wave->state == Wave::State::AtBarrier) {
      wave->state = Wave::State::Running;
      released = true;
    }
  }
  if (visibility)
    released ? visibility->passBarrier() : visibility->end();
  return released;
}

uint64_t Workgroup::sum(uint64_t Wave::*counter) const {
  uint64_t total = 0;
  for (const auto &wave : waves)
    total += (*wave).*counter;
  return total;
}

Workgroup::Status Workgroup::run() {
  Status status = schedule();
  return fault.empty() ? status : Status::Faulted;
}

Workgroup::Status Workgroup::schedule() {
  constexpr unsigned quantum = 1 << 16, longestTurn = 1 << 13, pollsBeforeYielding = 64;
  // Workers may claim tasks, and for an estimate each must get those that it would have time for.
  // So they take short turns, and sit out for as many as they have overrun.
  constexpr unsigned shortQuantum = 1 << 10;
  if (turnsOwed > 0) {
    --turnsOwed;
    return Status::Polling;
  }
  uint64_t stepsBefore = sum(&Wave::steps), pollsBefore = sum(&Wave::polls);
  uint64_t readsBefore = 0;
  unsigned spinning = 0, turnsInStep = 0;
  for (;;) {
    unsigned ready[maxWaves], count = 0;
    for (auto &wave : waves)
      if (wave->state == Wave::State::Running && !(spinning >> wave->number & 1))
        ready[count++] = wave->number;
    if (count == 0 && spinning) {
      wasStuck = true;
      // Work that came before the wait is progress.
      if (sum(&Wave::memoryReads) != readsBefore)
        return sum(&Wave::steps) == stepsBefore ? Status::Stuck : Status::Polling;
      reportDeadlock("only this workgroup could end the loop, and none of its waves can run");
      return Status::Faulted;
    }
    if (count == 0) {
      turnsInStep = 0;
      if (releaseBarrier())
        continue;
      if (observer)
        observer->end(*this);
      return Status::Finished;
    }

    // Code that is not checked may count on the chip's waves keeping pace after a barrier.
    constexpr unsigned shortTurn = 8, mostTurnsInStep = 1 << 10;
    if (!launch.isStrict && !launch.skims && !wasStuck && turnsInStep++ < mostTurnsInStep) {
      for (unsigned number : std::span(ready, count))
        if (fault.empty())
          waves[number]->run(shortTurn);
      if (!fault.empty())
        return Status::Faulted;
      spinning = 0;
      continue;
    }

    Wave &wave = *waves[ready[random.below(count)]];
    if (!spinning)
      readsBefore = sum(&Wave::memoryReads);
    uint64_t steps = wave.steps, polls = wave.polls, changes = wave.changes;
    wave.run(wasStuck ? 1 : longestTurn / 8 + random.below(longestTurn));
    // Hashing the registers is dear, so probe only a wave that shows signs of waiting.
    bool mayBeWaiting =
        wasStuck || (wave.changes == changes && (wave.polls != polls || random.below(8) == 0));
    if (wave.state == Wave::State::Running && mayBeWaiting && wave.probeForSpin()) {
      spinning |= 1u << wave.number;
      // Waiting is not work, and how long it lasts depends on the host.
      wave.steps = steps;
      continue;
    }
    if (wave.state == Wave::State::Faulted)
      return Status::Faulted;
    // This wave may have written what the others wait for.
    spinning = 0;
    wasStuck = false;
    uint64_t taken = sum(&Wave::steps) - stepsBefore;
    if (observer && wave.hasMarked && taken >= shortQuantum) {
      turnsOwed = (taken + random.below(shortQuantum)) / shortQuantum - 1;
      return Status::Polling;
    }
    if (taken >= quantum)
      return sum(&Wave::polls) - pollsBefore >= pollsBeforeYielding ? Status::Polling
                                                                    : Status::Working;
  }
}

void Workgroup::reportDeadlock(const std::string &reason) {
  auto find = [&](Wave::State state) {
    auto found = std::ranges::find(waves, state, [](auto &wave) { return wave->state; });
    return found == waves.end() ? nullptr : found->get();
  };
  Wave *spinner = find(Wave::State::Running), *blocked = find(Wave::State::AtBarrier);
  if (blocked)
    blocked->fail(Fault::Deadlock,
                  formatText("wave %u never reaches this barrier: it waits in a loop, and %s",
                             spinner->number, reason.c_str()),
                  spinner->current, formatText("wave %u loops here", spinner->number));
  else
    spinner->fail(Fault::Deadlock, "the wave waits in a loop, and " + reason);
}

static const char *getName(Fault fault) {
  switch (fault) {
  case Fault::UseBeforeWait:
    return "use before wait";
  case Fault::LdsRace:
    return "LDS race";
  case Fault::UnorderedAccess:
    return "unordered access";
  case Fault::Deadlock:
    return "deadlock";
  case Fault::MissingWaitState:
    return "missing wait state";
  case Fault::BadAccess:
    return "bad access";
  case Fault::UnknownOpcode:
    return "unsupported opcode";
  case Fault::IllegalInstruction:
    return "illegal instruction";
  case Fault::Trap:
    return "trap";
  case Fault::StepLimit:
    return "step limit";
  }
  return "";
}

/// The source line with a caret, if the file can still be read.
static std::string quoteSource(const SourceLocation &location) {
  std::ifstream file(location.file);
  std::string line;
  for (unsigned number = 0; number < location.line; ++number)
    if (!std::getline(file, line))
      return {};
  bool hasColumn = location.column > 0 && location.column <= line.size();
  return line + "\n" + (hasColumn ? std::string(location.column - 1, ' ') + "^\n" : "");
}

std::string describeInstruction(const Kernel &kernel, const Instruction &in, const char *severity,
                                const std::string &message) {
  SourceLocation location = kernel.code->getLocation(in);
  std::string place = location.line ? formatText("%s:%u:%u", location.file.c_str(), location.line,
                                                 std::max(location.column, 1u))
                                    : kernel.name;
  return formatText("%s: %s: %s\n%s  0x%x: %s\n", place.c_str(), severity, message.c_str(),
                    location.line ? quoteSource(location).c_str() : "", in.address,
                    kernel.code->getText(in).c_str());
}

void Workgroup::report(const Wave &wave, Fault kind, const std::string &message,
                       const Instruction *other, const std::string &note) {
  const char *name = kind == Fault::Deadlock && other ? "barrier deadlock" : getName(kind);
  fault += describeInstruction(*launch.kernel, *wave.current, "error", name + (": " + message));
  fault += other ? describeInstruction(*launch.kernel, *other, "note", note) : note;
  fault +=
      formatText("note: in wave %u of workgroup (%u, %u, %u) of kernel '%s', on a simulated "
                 "%s%s with seed %lu\n",
                 wave.number, position[0], position[1], position[2], launch.kernel->name.c_str(),
                 launch.chip->productName,
                 launch.device ? formatText(" (GPU %u)", launch.device).c_str() : "", launch.seed);
}

} // namespace hkc::sim
