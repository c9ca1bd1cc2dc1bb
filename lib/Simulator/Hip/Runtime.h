// The state behind the HIP API: allocations, modules, streams and events.

#ifndef HKC_SIMULATOR_HIP_RUNTIME_H
#define HKC_SIMULATOR_HIP_RUNTIME_H

#include "Device/History.h"
#include "Device/Launch.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#define HKC_SIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace hkc::sim {

/// The values of hipError_t.
enum class Status : int { // NOLINT(performance-enum-size): the size is part of the ABI.
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidConfiguration = 9,
  InvalidMemcpyDirection = 21,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  FileNotFound = 301,
  InvalidHandle = 400,
  NotFound = 500,
  NotReady = 600,
  LaunchOutOfResources = 701,
  HostMemoryNotRegistered = 713,
  LaunchFailure = 719,
  CooperativeLaunchTooLarge = 720,
};

/// The launches between hkcSimBeginProfile and hkcSimEndProfile.
struct Session;

struct ThreadState {
  std::shared_ptr<Session> session;
  bool skims = false;         ///< The session skips arithmetic.
  const Chip *chip = nullptr; ///< From hkcSimSelectChip.
  int device = 0;
  Status lastError = Status::Success;
  std::string lastFault;
};

ThreadState &getThreadState();

/// Records an error for hipGetLastError, and returns it.
Status fail(Status status);
/// The same, with a description for hkcSimLastFault and standard error.
Status fail(Status status, const std::string &reason);
/// Turns the report of a kernel's fault, if there is one, into the calling thread's error.
Status deliver(std::string fault);

/// The calling thread's chip. Null, after saying why, if HKC_SIM_CHIP names none.
const Chip *getCurrentChip();

/// Work for a stream. It returns the report of a fault, or nothing.
using Task = std::function<std::string()>;

/// A hardware queue. It runs the tasks of all its streams one at a time, in the order given.
class Queue {
public:
  uint64_t takeTicket() { return issued++; }
  /// Waits for the tasks with earlier tickets.
  std::string run(uint64_t ticket, const Task &task);

private:
  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<uint64_t> issued = 0;
  uint64_t finished = 0;
};

/// The report of a fault. The streams that wait for its own share it, until one has delivered it.
struct Failure {
  const std::string report;
  std::atomic<bool> isDelivered = false;
};

/// Runs tasks in order, on a thread of its own.
class Stream {
public:
  Stream(bool blocking, std::shared_ptr<Queue> queue, unsigned allowedUnits = ~0u);
  ~Stream();

  void enqueue(Task task);
  bool isIdle();
  void drain();
  /// The first fault since the last call, and unless `evenIfDelivered`, only a new one.
  std::string takeFault(bool evenIfDelivered = true);
  std::shared_ptr<Failure> getFailure();
  void addFailure(std::shared_ptr<Failure> added);

  const bool blocking; ///< The null stream waits for it.
  const int device = getThreadState().device;
  const unsigned allowedUnits;
  const std::shared_ptr<Timeline> timeline = std::make_shared<Timeline>();

private:
  void work();

  const std::shared_ptr<Queue> queue;
  std::mutex mutex;
  std::condition_variable changed;
  /// Each with its ticket.
  std::deque<std::pair<uint64_t, Task>> tasks;
  std::shared_ptr<Failure> failure;
  bool closing = false;
  std::thread thread;
};

struct Event {
  std::mutex mutex;
  std::condition_variable changed;
  uint64_t recorded = 0, reached = 0;
  std::chrono::steady_clock::time_point time;
  std::weak_ptr<Stream> stream;
  /// What was ordered before it when it was reached.
  EventId past = 0;
  std::shared_ptr<Failure> failure;
};

/// Objects that the API hands out as pointers. A stale or made-up handle is found to be so, and
/// work in flight keeps an object alive.
template <typename T>
class Handles {
public:
  void *add(std::shared_ptr<T> object, const void *handle = nullptr) {
    std::lock_guard lock(mutex);
    handle = handle ? handle : object.get();
    objects[handle] = std::move(object);
    return const_cast<void *>(handle);
  }
  std::shared_ptr<T> find(const void *handle) {
    std::lock_guard lock(mutex);
    auto found = objects.find(handle);
    return found == objects.end() ? nullptr : found->second;
  }
  std::shared_ptr<T> remove(const void *handle) {
    std::lock_guard lock(mutex);
    auto node = objects.extract(handle);
    return node ? std::move(node.mapped()) : nullptr;
  }
  std::vector<std::shared_ptr<T>> getAll() {
    std::lock_guard lock(mutex);
    std::vector<std::shared_ptr<T>> all;
    all.reserve(objects.size());
    for (auto &[handle, object] : objects)
      all.push_back(object);
    return all;
  }

private:
  std::mutex mutex;
  std::map<const void *, std::shared_ptr<T>> objects;
};

/// What a launch may access, kept alive while it runs.
struct MemorySnapshot {
  std::vector<Range> ranges;
  std::vector<std::shared_ptr<const void>> owners;
  /// The allocations that several GPUs use.
  std::vector<std::shared_ptr<const Mapping>> shared;
};

class Runtime {
public:
  static Runtime &get();

  MemorySnapshot captureMemory();
  void registerHost(Range range);
  bool unregisterHost(uint64_t address);

  /// On the null stream the task runs at once, and its fault is the result.
  Status submit(void *stream, Task task);
  /// These concern the streams of the calling thread's device.
  Status synchronize(bool onlyBlocking);
  void drain();
  /// As in ROCm, a device has few queues, and further streams share the least used.
  std::shared_ptr<Queue> shareQueue();

  Handles<Mapping> allocations;
  Handles<CodeObject> modules;
  Handles<Stream> streams;
  Handles<Event> events;

private:
  std::mutex mutex;
  std::multimap<uint64_t, Range> hostRanges;
  /// By device.
  std::map<int, std::vector<std::weak_ptr<Queue>>> queues;
};

/// The null stream, hipStreamLegacy and hipStreamPerThread.
inline bool isDefaultStream(const void *stream) { return toAddress(stream) <= 2; }

} // namespace hkc::sim

#endif
