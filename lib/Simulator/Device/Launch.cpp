// Sets up a kernel's arguments, and dispatches its workgroups.
//
// A host thread runs one workgroup to its end if it can. When a workgroup polls memory, the thread
// sets it aside and starts another, up to as many as the chip holds at once. So workgroups that
// wait for each other make progress exactly when they would on the chip.

#include "Device/Launch.h"
#include "Device/History.h"
#include "Device/Interrupt.h"
#include "Device/Workgroup.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <mutex>
#include <numeric>
#include <thread>

namespace hkc::sim {

/// The HSA dispatch packet comes first, then the arguments.
constexpr unsigned packetBytes = 64;

static uint64_t getHiddenArgument(const Launch &launch, std::string_view kind) {
  unsigned axis = kind.back() - 'x';
  if (kind.starts_with("hidden_block_count_") && axis < 3)
    return launch.grid[axis];
  if (kind.starts_with("hidden_group_size_") && axis < 3)
    return launch.block[axis];
  if (kind == "hidden_grid_dims")
    return 3;
  if (kind == "hidden_dynamic_lds_size")
    return launch.ldsBytes - launch.kernel->ldsBytes;
  if (kind == "hidden_shared_base")
    return sharedAperture;
  return kind == "hidden_private_base" ? privateAperture : 0;
}

ArgumentBlock::ArgumentBlock(Launch &launch, std::span<const uint8_t> arguments) {
  const Kernel &kernel = *launch.kernel;
  size_t size = std::max<size_t>({kernel.argumentBytes, arguments.size(),
                                  size_t(4) * (kernel.preloadOffset + kernel.preloadCount)});
  bytes.resize(packetBytes + roundUp(size, 16));
  uint8_t *packet = bytes.data(), *segment = packet + packetBytes;
  std::ranges::copy(arguments, segment);
  launch.arguments = {segment, arguments.size()};
  for (const KernelArgument &argument : kernel.arguments)
    if (argument.isHidden()) {
      uint64_t value = getHiddenArgument(launch, argument.kind);
      std::memcpy(segment + argument.offset, &value, std::min(argument.size, 8u));
    }

  storeBytes<uint16_t>(packet + 2, 3);
  for (size_t axis = 0; axis < 3; ++axis) {
    storeBytes<uint16_t>(packet + 4 + 2 * axis, launch.block[axis]);
    storeBytes<uint32_t>(packet + 12 + 4 * axis, launch.block[axis] * launch.grid[axis]);
  }
  storeBytes<uint32_t>(packet + 24, kernel.privateBytes);
  storeBytes<uint32_t>(packet + 28, launch.ldsBytes);
  storeBytes(packet + 40, toAddress(segment));

  // In the order of their bits in the descriptor: the private segment's buffer, the packet, the
  // queue, the arguments, the dispatch id, the flat scratch base and the private segment's size.
  const std::pair<unsigned, uint64_t> optional[] = {
      {4, 0}, {2, toAddress(packet)},  {2, 0}, {2, toAddress(segment)}, {2, 0},
      {2, 0}, {1, kernel.privateBytes}};
  launch.userScalars.clear();
  for (unsigned bit = 0; bit < std::size(optional); ++bit)
    for (unsigned word = 0; kernel.properties >> bit & 1 && word < optional[bit].first; ++word)
      launch.userScalars.push_back(word < 2 ? optional[bit].second >> 32 * word : 0);
  // The private segment's buffer starts at 0, is swizzled, has no bound, and adds the lane.
  if (kernel.properties & 1)
    std::ranges::copy(std::array{0U, 1U << 31, ~0U, 1U << 23}, launch.userScalars.begin());
  for (size_t word = 0; word < kernel.preloadCount; ++word)
    launch.userScalars.push_back(loadBytes<uint32_t>(segment + 4 * (kernel.preloadOffset + word)));
  launch.userScalars.resize(kernel.userScalars);
}

Range ArgumentBlock::getRange() const {
  return {toAddress(bytes.data()), toAddress(bytes.data()) + bytes.size()};
}

namespace {

/// Marks a host thread that has a workgroup to run. However long the host keeps such a thread from
/// running, no time passes for the workgroups that wait.
class BusyThread {
public:
  BusyThread() = default;
  BusyThread(const BusyThread &) = delete;
  ~BusyThread() { set(false); }

  void set(bool busy) { count += int(busy) - int(std::exchange(isBusy, busy)); }
  static bool exists() { return count > 0; }

private:
  static inline std::atomic<int> count = 0;
  bool isBusy = false;
};

class Dispatcher {
public:
  Dispatcher(const Launch &launch, std::span<const uint64_t> only)
      : launch(launch), only(only), total(only.empty() ? launch.getWorkgroups() : only.size()),
        limit(launch.getResidentLimit()), random(launch.seed) {}

  std::string run() {
    std::vector<std::jthread> threads;
    for (uint64_t i = 1; i < std::min<uint64_t>(launch.hostThreads, total); ++i)
      threads.emplace_back([this] { work(); });
    work();
    threads.clear();
    return interrupt.hasFired() ? "error: the launch was interrupted\n" : fault;
  }

private:
  enum class Admission : uint8_t { Granted, Full, NoneLeft };
  using Clock = std::chrono::steady_clock;

  Admission admit(uint64_t &id);
  void work();
  void fail(const Workgroup &group);

  const Launch &launch;
  std::span<const uint64_t> only;
  const uint64_t total, limit;

  std::mutex mutex;
  Random random;
  std::vector<uint64_t> window;
  uint64_t queued = 0;
  std::atomic<uint64_t> resident = 0;
  std::atomic<bool> failed = false;
  std::string fault;
  InterruptWatch interrupt;
};

/// The chip starts workgroups in order as room comes free, so the seed shuffles only those that can
/// be resident together.
Dispatcher::Admission Dispatcher::admit(uint64_t &id) {
  std::lock_guard lock(mutex);
  if (window.empty()) {
    window.resize(std::min(limit, total - queued));
    std::iota(window.begin(), window.end(), queued);
    queued += window.size();
  }
  if (window.empty())
    return Admission::NoneLeft;
  if (resident == limit)
    return Admission::Full;
  std::swap(window[random.below(window.size())], window.back());
  id = only.empty() ? window.back() : only[window.back()];
  window.pop_back();
  ++resident;
  return Admission::Granted;
}

void Dispatcher::fail(const Workgroup &group) {
  std::lock_guard lock(mutex);
  if (!failed.exchange(true))
    fault = group.getFault();
}

void Dispatcher::work() {
  // The caller may have changed the rounding mode, or be flushing subnormals.
  std::fenv_t environment;
  std::fegetenv(&environment);
  std::fesetenv(FE_DFL_ENV);

  std::vector<std::unique_ptr<Workgroup>> active, spare;
  // Launches may wait for each other, so progress anywhere counts.
  uint64_t lastProgress = history::getProgress(), stalledBefore = 0;
  Clock::time_point stuckSince = Clock::now();
  BusyThread busy;
  for (bool allPoll = true; !failed && !interrupt.hasFired();) {
    Admission admission = Admission::Granted;
    // Doubling keeps the cost of polling linear when the whole grid meets at a barrier.
    for (size_t count = allPoll ? std::max<size_t>(active.size(), 1) : 0; count > 0; --count) {
      uint64_t id = 0;
      admission = admit(id);
      if (admission != Admission::Granted)
        break;
      busy.set(true);
      if (spare.empty())
        spare.push_back(std::make_unique<Workgroup>(launch));
      active.push_back(std::move(spare.back()));
      spare.pop_back();
      active.back()->start(id);
    }
    if (active.empty() && admission == Admission::NoneLeft)
      break;

    allPoll = true;
    bool allStuck = true;
    for (size_t i = 0; i < active.size() && !failed;) {
      uint64_t changes = active[i]->countChanges();
      Workgroup::Status status = active[i]->run();
      if (status == Workgroup::Status::Faulted)
        fail(*active[i]);
      allPoll &= status != Workgroup::Status::Working;
      allStuck &= status == Workgroup::Status::Stuck;
      if (status != Workgroup::Status::Stuck || active[i]->countChanges() != changes)
        history::addProgress();
      if (status != Workgroup::Status::Finished) {
        ++i;
        continue;
      }
      spare.push_back(std::move(active[i]));
      active.erase(active.begin() + ptrdiff_t(i));
      --resident;
    }

    busy.set(!allStuck);
    if (!allStuck || admission == Admission::Granted)
      continue;
    if (uint64_t progress = history::getProgress();
        std::exchange(lastProgress, progress) != progress || BusyThread::exists()) {
      stuckSince = Clock::now();
      stalledBefore = *launch.stalledNanoseconds;
    }
    // The clock moves in long steps, since a wave that sees it move seems to be working.
    constexpr std::chrono::nanoseconds tick = std::chrono::milliseconds(100);
    Clock::duration stalled = Clock::now() - stuckSince;
    *launch.stalledNanoseconds = std::max<uint64_t>(*launch.stalledNanoseconds,
                                                    stalledBefore + stalled / tick * tick.count());
    if (!active.empty() && stalled > tick &&
        std::chrono::duration<double>(stalled).count() > launch.patienceSeconds) {
      active[0]->reportDeadlock(
          admission == Admission::Full
              ? formatText("only %lu of the %lu workgroups fit on the chip at once, and all of "
                           "those wait",
                           limit, total)
              : formatText("no workgroup has made progress for %g s (HKC_SIM_WAIT_SECONDS)",
                           launch.patienceSeconds));
      fail(*active[0]);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(50) +
                                std::min<Clock::duration>(stalled / 4, tick / 10));
  }
  std::fesetenv(&environment);
}

} // namespace

std::string runLaunch(const Launch &launch, std::span<const uint64_t> only) {
  return Dispatcher(launch, only).run();
}

} // namespace hkc::sim
