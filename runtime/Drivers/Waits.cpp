// Hears and words what kernels have given up on, and orders those that must be resident.

#include "Drivers/Waits.h"

#include "Drivers/Device.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <utility>

namespace hkc::runtime {
namespace {

using namespace bundle;

constexpr double defaultTimeout = 60, longestTimeout = 1e9;

/// The cards on which a kernel may have given up.
struct Cards {
  std::mutex mutex;
  std::set<Waits *> all;

  static Cards &get() {
    static Cards &cards = *new Cards;
    return cards;
  }
};

} // namespace

Status readTimeout(double &seconds) {
  const char *text = std::getenv("HKC_TIMEOUT");
  char *end = nullptr;
  if (seconds == 0)
    seconds = text && *text ? std::strtod(text, &end) : defaultTimeout;
  if (!(seconds > 0) || (end && *end))
    return fail(HKC_ERROR_ARGUMENT, end ? "HKC_TIMEOUT" : "the time limit",
                " must be a positive number of seconds");
  seconds = std::min(seconds, longestTimeout);
  return {};
}

bool Alarm::hasRung() const { return word && std::atomic_ref(*word) != 0; }

Status Alarm::describe() const {
  if (!hasRung())
    return {};
  uint64_t reason = std::atomic_ref(*word), peer = uint16_t(reason >> 8);
  int64_t origin = reason >> failureOriginBit ? int64_t(reason >> failureOriginBit) - 1 : rank;
  std::string who = rank < 0 ? "a kernel" : concat("rank ", origin);
  HkcStatus code = rank < 0 ? HKC_ERROR_DEVICE : HKC_ERROR_RANKS;
  std::array<char, 32> limit{};
  std::snprintf(limit.data(), limit.size(), "%g", seconds);
  auto late = [&](const auto &...what) {
    return fail(code, who, " waited ", limit.data(), " s for ", what...,
                "; HKC_TIMEOUT sets the limit");
  };
  switch (WorldFailure(reason & 0xFF)) {
  case WorldFailure::Flag:
    return late("a flag: ", rank < 0 ? "" : "a rank has died, or ", "nothing signals it");
  case WorldFailure::Absent:
    return late("rank ", peer, " to begin the same launch: it has died, or is late");
  case WorldFailure::Late:
    return late("rank ", peer, " to reach a barrier: it has died, or is late");
  case WorldFailure::Task:
    return late("an earlier task of its persistent program, which is slow or cannot run");
  case WorldFailure::Seat:
    return late("the rest of its persistent program's workers: other work holds the GPU");
  case WorldFailure::Overflow:
    return fail(code, who, " took a flag beyond its largest count, ", (1 << flagCountBits) - 1,
                "; signal an integer tensor instead");
  case WorldFailure::Disagrees:
    return fail(code, "ranks ", origin, " and ", peer,
                " disagree on the kernel, on a shape, on tile sizes or on where a symmetric "
                "tensor lies");
  case WorldFailure::None:
  case WorldFailure::Faulted:
    break;
  }
  return fail(code, who, " has failed");
}

Status Waits::getBlock(char *&address) {
  double seconds = 0;
  HKC_TRY(readTimeout(seconds));
  std::unique_lock lock(mutex);
  bool isFirst = !block;
  // Kernels that are still running keep the block that they have heard of a failure in.
  if (isFirst || own.isHeard) {
    void *memory = nullptr;
    HKC_TRY(device.allocateHost(sizeof(WorldBlock) + sizeof(uint64_t), memory));
    block = new (memory) WorldBlock;
    own = {.word = new (block + 1) uint64_t(0)};
    block->failure = uintptr_t(own.word);
  }
  own.seconds = seconds;
  block->nanoseconds = uint64_t(std::ceil(seconds * 1e9));
  address = reinterpret_cast<char *>(block);
  lock.unlock();
  if (isFirst)
    watch(own);
  return {};
}

void Waits::checkAtExit() {
  if (Cards &cards = Cards::get(); !device.isSimulated) {
    std::scoped_lock lock(cards.mutex);
    // The driver has started by now, so this runs before its own handler.
    if (cards.all.empty())
      std::atexit(reportUnheard);
    cards.all.insert(this);
  }
}

void Waits::leaveForNextCall(Status status) {
  std::scoped_lock lock(mutex);
  if (!pending.failed())
    pending = std::move(status);
}

void Waits::watch(Alarm &alarm) {
  checkAtExit();
  std::scoped_lock lock(mutex);
  alarms.push_back(&alarm);
}

void Waits::unwatch(Alarm &alarm) {
  std::scoped_lock lock(mutex);
  if (alarm.hasRung() && !alarm.isHeard && !device.isSimulated && !lasting.failed())
    lasting = alarm.describe();
  std::erase(alarms, &alarm);
}

Status Waits::hear(Alarm &alarm) {
  alarm.isHeard = true;
  if (device.isSimulated || alarm.rank >= 0)
    return alarm.describe();
  isLastingHeard = true;
  return lasting = alarm.describe();
}

Status Waits::explain(Status status) {
  std::scoped_lock lock(mutex);
  if (lasting.failed()) {
    isLastingHeard = true;
    return lasting;
  }
  for (Alarm *alarm : alarms)
    if (!alarm->isHeard && alarm->hasRung())
      return hear(*alarm);
  return pending.failed() ? std::exchange(pending, {}) : status;
}

Status Waits::explain(Alarm &alarm, Status status) {
  std::scoped_lock lock(mutex);
  if (alarm.hasRung())
    return hear(alarm);
  return pending.failed() ? std::exchange(pending, {}) : status;
}

/// A program that has only synchronised by other means must not end as a success.
void Waits::reportUnheard() {
  std::scoped_lock lock(Cards::get().mutex);
  for (Waits *waits : Cards::get().all)
    if (Status status = waits->isLastingHeard ? Status{} : waits->explain({}); status.failed()) {
      std::fprintf(stderr, "hkc: error: results on %s are wrong: %s\n", waits->device.name.c_str(),
                   status.message.c_str());
      std::fflush(nullptr);
      std::_Exit(1);
    }
}

Status Waits::awaitTurn(HkcStream stream) {
  return lastTurn ? device.awaitEvent(stream, lastTurn) : Status{};
}

Status Waits::passTurn(HkcStream stream) { return device.markStream(stream, lastTurn); }

} // namespace hkc::runtime
