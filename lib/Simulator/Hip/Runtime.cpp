// The runtime's shared state, its streams, and the errors of each thread.

#include "Hip/Runtime.h"

#include <algorithm>
#include <charconv>

namespace hkc::sim {

ThreadState &getThreadState() {
  thread_local ThreadState state;
  return state;
}

Status fail(Status status) { return getThreadState().lastError = status; }

Status fail(Status status, const std::string &reason) {
  getThreadState().lastFault = "error: " + reason + "\n";
  std::fprintf(stderr, "hkc-sim: error: %s\n", reason.c_str());
  return fail(status);
}

Status deliver(std::string fault) {
  if (fault.empty())
    return Status::Success;
  getThreadState().lastFault = std::move(fault);
  return fail(Status::LaunchFailure);
}

std::string Queue::run(uint64_t ticket, const Task &task) {
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return finished == ticket; });
  lock.unlock();
  std::string report = task();
  lock.lock();
  ++finished;
  changed.notify_all();
  return report;
}

Stream::Stream(bool blocking, std::shared_ptr<Queue> queue, unsigned allowedUnits)
    : blocking(blocking), allowedUnits(allowedUnits), queue(std::move(queue)),
      thread([this] { work(); }) {}

Stream::~Stream() {
  {
    std::lock_guard lock(mutex);
    closing = true;
  }
  changed.notify_all();
  thread.join();
}

void Stream::work() {
  std::unique_lock lock(mutex);
  for (;;) {
    changed.wait(lock, [&] { return closing || !tasks.empty(); });
    if (tasks.empty())
      return;
    auto [ticket, task] = std::move(tasks.front());
    lock.unlock();
    if (std::string report = queue->run(ticket, task); !report.empty())
      addFailure(std::shared_ptr<Failure>(new Failure{std::move(report)}));
    task = nullptr;
    lock.lock();
    tasks.pop_front();
    changed.notify_all();
  }
}

void Stream::enqueue(Task task) {
  std::lock_guard lock(mutex);
  tasks.emplace_back(queue->takeTicket(), std::move(task));
  changed.notify_all();
}

bool Stream::isIdle() {
  std::lock_guard lock(mutex);
  if (tasks.empty())
    timeline->markSeen();
  return tasks.empty();
}

void Stream::drain() {
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return tasks.empty(); });
  timeline->markSeen();
}

std::string Stream::takeFault(bool evenIfDelivered) {
  std::lock_guard lock(mutex);
  std::shared_ptr<Failure> taken = std::exchange(failure, nullptr);
  return taken && (!taken->isDelivered.exchange(true) || evenIfDelivered) ? taken->report : "";
}

std::shared_ptr<Failure> Stream::getFailure() {
  std::lock_guard lock(mutex);
  return failure;
}

void Stream::addFailure(std::shared_ptr<Failure> added) {
  std::lock_guard lock(mutex);
  if (!failure || failure->isDelivered)
    failure = std::move(added);
}

Runtime &Runtime::get() {
  // Never destroyed: exit must not wait for a stream whose kernel waits for the host.
  static auto *runtime = new Runtime;
  return *runtime;
}

MemorySnapshot Runtime::captureMemory() {
  MemorySnapshot snapshot;
  for (auto &mapping : allocations.getAll()) {
    snapshot.ranges.push_back(mapping->getRange());
    if (mapping->shadow)
      snapshot.shared.push_back(mapping);
    snapshot.owners.push_back(mapping);
  }
  for (auto &code : modules.getAll()) {
    snapshot.ranges.push_back(code->getRange());
    snapshot.owners.push_back(code);
  }
  std::lock_guard lock(mutex);
  for (auto [address, range] : hostRanges)
    snapshot.ranges.push_back(range);
  return snapshot;
}

void Runtime::registerHost(Range range) {
  std::lock_guard lock(mutex);
  hostRanges.emplace(range.begin, range);
}

bool Runtime::unregisterHost(uint64_t address) {
  std::lock_guard lock(mutex);
  auto [first, last] = hostRanges.equal_range(address);
  if (first == last)
    return false;
  // The caller does not say which of several it means, and the others must stay covered.
  auto shortest = first;
  for (auto other = first; other != last; ++other)
    if (other->second.end < shortest->second.end)
      shortest = other;
  hostRanges.erase(shortest);
  return true;
}

Status Runtime::submit(void *handle, Task task) {
  if (isDefaultStream(handle)) {
    Status status = synchronize(true);
    return status == Status::Success ? deliver(task()) : status;
  }
  std::shared_ptr<Stream> stream = streams.find(handle);
  if (!stream)
    return fail(Status::InvalidHandle);
  stream->enqueue(std::move(task));
  return Status::Success;
}

std::shared_ptr<Queue> Runtime::shareQueue() {
  unsigned most = 4;
  if (const char *text = std::getenv("GPU_MAX_HW_QUEUES"))
    std::from_chars(text, text + std::strlen(text), most);
  std::lock_guard lock(mutex);
  std::vector<std::weak_ptr<Queue>> &pool = queues[getThreadState().device];
  pool.resize(std::clamp(most, 1u, 128u));
  std::weak_ptr<Queue> &least =
      *std::ranges::min_element(pool, {}, [](auto &queue) { return queue.use_count(); });
  std::shared_ptr<Queue> queue = least.lock();
  if (!queue)
    least = queue = std::make_shared<Queue>();
  return queue;
}

void Runtime::drain() {
  for (auto &stream : streams.getAll())
    if (stream->device == getThreadState().device)
      stream->drain();
}

Status Runtime::synchronize(bool onlyBlocking) {
  std::string faults;
  for (auto &stream : streams.getAll())
    if (stream->device == getThreadState().device && (stream->blocking || !onlyBlocking)) {
      stream->drain();
      faults += stream->takeFault(/*evenIfDelivered=*/false);
    }
  return deliver(std::move(faults));
}

} // namespace hkc::sim
