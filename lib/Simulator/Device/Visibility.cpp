// Records a workgroup's accesses, fences and barriers, and checks each access against the history.

#include "Device/Visibility.h"

#include "Device/Workgroup.h"

#include <algorithm>

namespace hkc::sim {

constexpr size_t keptPasts = 4, metEntries = 1 << 12;

/// Whether stores and atomics are the same instructions at every scope.
static bool writesHaveNoScope(const Wave &wave) {
  return wave.architecture == Architecture::Gfx90a || isRdna3(wave.architecture);
}

/// On an atomic, sc0 asks for the old value and sc1 for system scope.
static Scope getScope(const Wave &wave, const Instruction &in) {
  if (in.is(Updates))
    return in.sc1 || writesHaveNoScope(wave) ? Scope::System : Scope::Device;
  return !in.sc1 ? Scope::None : in.sc0 ? Scope::System : Scope::Device;
}

/// Calls `visit(index, bytes)` for each word of the shadow that an access touches.
template <typename Visit>
static bool forEachWord(const Shadow &shadow, uint64_t address, unsigned bytes, Visit visit) {
  uint64_t end = std::min(address + bytes, shadow.range.end);
  for (uint64_t word = address & ~uint64_t(3); word < end; word += 4)
    if (!visit(shadow.getIndex(word), lowBits(std::min<uint64_t>(end - word, 4)) &
                                          ~lowBits(std::max(address, word) - word)))
      return false;
  return true;
}

bool Watch::synchronizes(const CodeObject &code) {
  return std::ranges::any_of(code.getInstructions(), &Instruction::sc1);
}

Watch::Watch(const Launch &launch, std::vector<std::shared_ptr<Shadow>> watched, Timeline &timeline,
             EventId seenByHost, uint64_t queuedAt)
    : timeline(timeline), queuedAt(queuedAt),
      knowsChiplet(launch.chip->chiplets == 1 ||
                   std::ranges::any_of(launch.code->getInstructions(),
                                       [&](const Instruction &in) {
                                         return in.unit == Unit::Scalar &&
                                                launch.code->getText(in).find("HW_REG_XCC_ID") !=
                                                    std::string::npos;
                                       })),
      start{.first = timeline.getLast(),
            .second = seenByHost,
            .site = timeline.number,
            .kind = Moment::LaunchStart,
            .ordinal = uint8_t(launch.device)},
      shadows(std::move(watched)) {
  history::add(start);
  std::ranges::sort(shadows, {}, [](const auto &shadow) { return shadow->range.begin; });
}

Watch::~Watch() {
  Moment end{.first = start.id, .second = finished, .launch = start.id, .kind = Moment::LaunchEnd};
  timeline.append(history::add(end), start.id);
}

void Visibility::begin() {
  common = watch.start.id;
  for (unsigned number = 0; number < group.launch.getWaves(); ++number)
    waves[number] = {
        .last = common, .acquired = {common, common}, .scalarsAcquired = {common, common}};
  pasts.clear();
  met.clear();
}

void Visibility::end() {
  EventId all = 0;
  for (unsigned number = 0; number < group.launch.getWaves(); ++number)
    if (waves[number].last != common)
      all = history::join(all, waves[number].last);
  std::lock_guard lock(watch.mutex);
  watch.finished = history::join(watch.finished, all || common == watch.start.id ? all : common);
}

Moment Visibility::describe(const Wave &wave, Moment::Kind kind) {
  WaveState &state = waves[wave.number];
  if (state.writingBack && wave.countRetired() >= state.writeBackOperation)
    state.last = history::join(state.last, std::exchange(state.writingBack, 0));
  Moment moment{.first = state.last,
                .launch = watch.start.id,
                .workgroup = uint32_t(group.id),
                .retired = wave.countRetired(),
                .operation = wave.countAccesses(),
                .kind = kind,
                .wave = uint8_t(wave.number),
                .chiplet = uint8_t(group.getChiplet()),
                .ordinal = watch.start.ordinal};
  if (kind == Moment::Step || kind == Moment::WriteBack)
    return moment;
  std::atomic_ref site(group.launch.code->getSite(*wave.current));
  if (site == 0)
    site = history::addSite(describeInstruction(*group.launch.kernel, *wave.current, "note", "{}"));
  moment.site = site;
  state.lastAccess = moment.operation;
  return moment;
}

Shadow *Visibility::findShadow(uint64_t address) {
  if (lastShadow && lastShadow->range.contains(address, 1))
    return lastShadow;
  auto found = std::ranges::upper_bound(watch.shadows, address, {},
                                        [](auto &shadow) { return shadow->range.end; });
  if (found == watch.shadows.end() || !(*found)->range.contains(address, 1))
    return nullptr;
  return lastShadow = found->get();
}

Past &Visibility::getPast(EventId end) {
  if (auto known = std::ranges::find(pasts, end, &Past::end); known != pasts.end()) {
    pasts.splice(pasts.begin(), pasts, known);
    return pasts.front();
  }
  if (pasts.size() == keptPasts)
    pasts.pop_back();
  return pasts.emplace_front(end, watch.start.getDevice());
}

bool Visibility::hasMet(const Wave &wave, EventId id, unsigned purpose) {
  met.resize(metEntries);
  uint64_t key = mixBits(mixBits(id) + uint64_t(purpose) * maxWaves + wave.number);
  return std::exchange(met[key % metEntries], key) == key;
}

/// It is this workgroup's own, or its launch ended before this one by its stream's order or the
/// host's.
bool Visibility::isKnownToBeOver(const Moment &access) {
  if (access.launch == watch.start.id)
    return access.workgroup == uint32_t(group.id);
  std::optional<Moment> launch = history::find(access.launch);
  return !launch || (launch->launch != 0 && launch->launch < watch.queuedAt) ||
         (launch->getProcess() == watch.start.getProcess() && launch->site == watch.start.site);
}

void Visibility::report(Wave &wave, const std::string &message, const Moment &other,
                        const char *verb) {
  std::string place = other.getProcess() != watch.start.getProcess()
                          ? formatText("the GPU of process %u", other.getProcess())
                          : formatText("GPU %u", other.ordinal);
  wave.fail(Fault::UnorderedAccess, message, nullptr,
            history::describeSite(other, formatText("wave %u of workgroup %u %s here, on chiplet "
                                                    "%u of %s",
                                                    other.wave, other.workgroup, verb,
                                                    other.chiplet, place.c_str())));
}

bool Visibility::checkRead(Wave &wave, Scope scope, const Moment &write, uint64_t address) {
  bool isLocal = write.getDevice() == watch.start.getDevice();
  Scope needed = isLocal ? Scope::Device : Scope::System;
  if ((scope >= needed && (write.scope >= needed || writesHaveNoScope(wave))) ||
      isKnownToBeOver(write))
    return true;
  const WaveState &state = waves[wave.number];
  // RDNA3 keeps nothing in L2 that others could read.
  bool needsWriteBack = write.scope < needed && !isRdna3(wave.architecture) &&
                        !(isLocal && watch.knowsChiplet && write.chiplet == group.getChiplet());
  bool isScalar = wave.current->unit == Unit::ScalarMemory;
  bool isAcquired =
      getPast(scope >= needed ? state.last : state.acquired[!isLocal]).holds(write, needsWriteBack);
  if (isAcquired &&
      (!isScalar || getPast(state.scalarsAcquired[!isLocal]).holds(write, needsWriteBack)))
    return true;
  Past &past = getPast(state.last);
  const char *width = isLocal ? "device" : "system";
  std::string why = scope != Scope::None && write.scope != Scope::None
                        ? "one of the two atomics lacks system scope"
                    : isAcquired ? "no s_dcache_inv follows the acquire before this scalar load"
                    : !past.holds(write, false) ? "nothing orders that write before this read"
                    : !past.holds(write, needsWriteBack)
                        ? formatText("no release of %s scope follows that write", width)
                        : formatText("no acquire of %s scope comes before this read", width);
  report(wave,
         formatText("address 0x%lx was written by another %s, and %s", address,
                    isLocal ? "workgroup" : "GPU", why.c_str()),
         write, "writes");
  return false;
}

bool Visibility::checkWrite(Wave &wave, EventId id, uint64_t address) {
  std::optional<Moment> read = hasMet(wave, id, 3) ? std::nullopt : history::find(id);
  if (!read || isKnownToBeOver(*read) || getPast(waves[wave.number].last).holds(*read, false))
    return true;
  report(wave,
         formatText("address 0x%lx was read by another %s, and nothing orders that read before "
                    "this write",
                    address, read->getDevice() == watch.start.getDevice() ? "workgroup" : "GPU"),
         *read, "reads");
  return false;
}

void Visibility::write(Wave &wave, const Instruction &in, const MemoryAccess &access, bool swaps) {
  Moment moment;

  for (unsigned lane : Lanes(access.lanes)) {
    uint64_t address = access.addresses[lane];
    Shadow *shadow = findShadow(address);
    uint64_t *writes = shadow ? shadow->getWrites(true) : nullptr;
    if (!writes)
      continue;
    if (moment.kind == Moment::Join) {
      moment = describe(wave, swaps ? Moment::Swap : Moment::Write);
      moment.scope = getScope(wave, in);
    }
    uint64_t *reads = swaps ? nullptr : shadow->getReads();
    auto record = [&](uint64_t index, uint64_t bytes) {
      if (reads && reads[index] & bytes && !checkWrite(wave, reads[index] >> 4, address))
        return false;
      std::atomic_ref word(writes[index]);
      if (moment.scope == Scope::None) {
        word.store((moment.id ? moment.id : history::add(moment)) << 4 | bytes,
                   std::memory_order_release);
        return true;
      }
      // An atomic carries on what the one before it has released.
      uint64_t old = word;
      do {
        if (old >> 4 == moment.id && moment.id)
          break;
        if (in.is(Updates) && old && (old & 15) == 15 && !hasMet(wave, old >> 4, 4))
          if (auto before = history::find(old >> 4);
              before && !checkRead(wave, moment.scope, *before, address))
            return false;
        if (!moment.id || moment.second != old >> 4) {
          moment.second = old >> 4;
          history::add(moment);
        }
      } while (!word.compare_exchange_strong(old, moment.id << 4 | bytes));
      return true;
    };
    if (!forEachWord(*shadow, address, access.bytes, record))
      return;
  }
}

void Visibility::read(Wave &wave, const Instruction &in, const MemoryAccess &access) {
  Scope scope = getScope(wave, in);
  WaveState &state = waves[wave.number];
  EventId own = 0, previous = 0;
  unsigned purpose = in.unit == Unit::ScalarMemory ? 5 : unsigned(scope);
  for (unsigned lane : Lanes(access.lanes)) {
    uint64_t address = access.addresses[lane];
    Shadow *shadow = findShadow(address);
    uint64_t *writes = shadow ? shadow->getWrites(false) : nullptr;
    if (!writes)
      continue;
    // No counter says when a scalar load has finished.
    uint64_t *reads =
        scope == Scope::None && in.unit == Unit::Memory ? shadow->getReads() : nullptr;
    if (reads && !own) {
      Moment moment = describe(wave, Moment::Read);
      own = history::add(moment);
    }
    auto check = [&](uint64_t index, uint64_t bytes) {
      if (reads)
        reads[index] = own << 4 | bytes;
      uint64_t word = std::atomic_ref(writes[index]).load(std::memory_order_acquire);
      EventId id = word >> 4;
      if (!(word & bytes) || std::exchange(previous, id) == id || hasMet(wave, id, purpose))
        return true;
      std::optional<Moment> write = history::find(id);
      if (!write)
        return true;
      // Atomics on less than a word take the whole word, whose other bytes are not theirs.
      bool isExempt = scope == Scope::None ? write->kind == Moment::Swap : (word & 15) != 15;
      if (!isExempt && !in.is(Updates) && !checkRead(wave, scope, *write, address))
        return false;
      if (scope != Scope::None && (write->scope != Scope::None || writesHaveNoScope(wave)))
        state.last = history::join(state.last, id);
      return true;
    };
    if (!forEachWord(*shadow, address, access.bytes, check))
      return;
  }
}

void Visibility::writeBack(Wave &wave, const Instruction &in) {
  if (!in.sc1)
    return;
  Moment moment = describe(wave, Moment::WriteBack);
  WaveState &state = waves[wave.number];
  // It follows the wave's own stores through the cache.
  moment.retired = moment.operation;
  moment.scope = getScope(wave, in);
  moment.second = state.writingBack;
  state.writingBack = history::add(moment);
  state.writeBackOperation = moment.operation;
}

void Visibility::invalidate(Wave &wave, const Instruction &in) {
  WaveState &state = waves[wave.number];
  std::fill_n(state.acquired, unsigned(getScope(wave, in)), state.last);
}

void Visibility::invalidateScalars(const Wave &wave) {
  WaveState &state = waves[wave.number];
  std::ranges::copy(state.acquired, state.scalarsAcquired);
}

void Visibility::passBarrier() {
  std::span states(waves, group.launch.getWaves());
  EventId before = common;
  for (unsigned number = 0; WaveState &state : states) {
    Moment step = describe(group.getWave(number++), Moment::Step);
    if (state.last == before && std::min(state.lastAccess, step.retired) <= state.published)
      continue;
    state.published = step.retired;
    step.second = common;
    common = history::add(step);
  }
  // The waves share their caches, so an acquire by any of them serves all.
  for (auto acquired : {&WaveState::acquired, &WaveState::scalarsAcquired})
    for (unsigned level = 0; level < 2; ++level) {
      EventId all = 0, last = 0;
      for (const WaveState &state : states)
        if (std::exchange(last, (state.*acquired)[level]) != (state.*acquired)[level])
          all = history::join(all, last);
      for (WaveState &state : states)
        (state.*acquired)[level] = all;
    }
  for (WaveState &state : states)
    state.last = common;
}

} // namespace hkc::sim
