// HIP's calls on streams and events.

#include "Hip/Runtime.h"

namespace hkc::sim {

HKC_SIM_EXPORT Status hipDeviceSynchronize() { return Runtime::get().synchronize(false); }

HKC_SIM_EXPORT Status hipStreamCreateWithFlags(void **stream, unsigned flags) {
  constexpr unsigned nonBlocking = 1;
  if (!stream || flags > nonBlocking)
    return fail(Status::InvalidValue);
  *stream = Runtime::get().streams.add(
      std::make_shared<Stream>(flags != nonBlocking, Runtime::get().shareQueue()));
  return Status::Success;
}

/// Such a stream has a queue of its own, and the null stream waits for it.
HKC_SIM_EXPORT Status hipExtStreamCreateWithCUMask(void **stream, uint32_t words,
                                                   const uint32_t *mask) {
  unsigned units = 0;
  for (uint32_t word : std::span(mask, mask ? words : 0))
    units += std::popcount(word);
  if (!stream || units == 0)
    return fail(Status::InvalidValue);
  *stream =
      Runtime::get().streams.add(std::make_shared<Stream>(true, std::make_shared<Queue>(), units));
  return Status::Success;
}

HKC_SIM_EXPORT Status hipStreamCreate(void **stream) { return hipStreamCreateWithFlags(stream, 0); }

HKC_SIM_EXPORT Status hipStreamCreateWithPriority(void **stream, unsigned flags, int) {
  return hipStreamCreateWithFlags(stream, flags);
}

HKC_SIM_EXPORT Status hipStreamSynchronize(void *handle) {
  if (isDefaultStream(handle))
    return Runtime::get().synchronize(true);
  std::shared_ptr<Stream> stream = Runtime::get().streams.find(handle);
  if (!stream)
    return fail(Status::InvalidHandle);
  stream->drain();
  return deliver(stream->takeFault());
}

HKC_SIM_EXPORT Status hipStreamDestroy(void *handle) {
  std::shared_ptr<Stream> stream = Runtime::get().streams.remove(handle);
  if (!stream)
    return fail(Status::InvalidHandle);
  stream->drain();
  return deliver(stream->takeFault());
}

HKC_SIM_EXPORT Status hipStreamQuery(void *handle) {
  if (isDefaultStream(handle))
    return Status::Success;
  std::shared_ptr<Stream> stream = Runtime::get().streams.find(handle);
  if (!stream)
    return fail(Status::InvalidHandle);
  return stream->isIdle() ? deliver(stream->takeFault()) : Status::NotReady;
}

/// The simulator has no graphs, so no stream is ever capturing.
HKC_SIM_EXPORT Status hipStreamIsCapturing(void *, int *capturing) {
  if (!capturing)
    return fail(Status::InvalidValue);
  *capturing = 0;
  return Status::Success;
}

HKC_SIM_EXPORT Status hipEventCreate(void **event) {
  if (!event)
    return fail(Status::InvalidValue);
  *event = Runtime::get().events.add(std::make_shared<Event>());
  return Status::Success;
}

HKC_SIM_EXPORT Status hipEventCreateWithFlags(void **event, unsigned) {
  return hipEventCreate(event);
}

HKC_SIM_EXPORT Status hipEventDestroy(void *event) {
  return Runtime::get().events.remove(event) ? Status::Success : fail(Status::InvalidHandle);
}

HKC_SIM_EXPORT Status hipEventRecord(void *handle, void *streamHandle) {
  std::shared_ptr<Event> event = Runtime::get().events.find(handle);
  std::shared_ptr<Stream> stream = Runtime::get().streams.find(streamHandle);
  if (!event || (!stream && !isDefaultStream(streamHandle)))
    return fail(Status::InvalidHandle);
  Status status = stream ? Status::Success : Runtime::get().synchronize(true);
  std::unique_lock lock(event->mutex);
  event->stream = stream;
  // A stream outlasts its tasks.
  Task reach = [event, number = ++event->recorded, own = stream.get()] {
    std::lock_guard lock(event->mutex);
    event->past = own ? own->timeline->getLast() : 0;
    event->failure = own ? own->getFailure() : nullptr;
    event->reached = std::max(event->reached, number);
    event->time = std::chrono::steady_clock::now();
    event->changed.notify_all();
    return std::string();
  };
  lock.unlock();
  if (stream)
    stream->enqueue(std::move(reach));
  else
    reach();
  return status;
}

HKC_SIM_EXPORT Status hipEventQuery(void *handle) {
  std::shared_ptr<Event> event = Runtime::get().events.find(handle);
  if (!event)
    return fail(Status::InvalidHandle);
  std::lock_guard lock(event->mutex);
  if (event->reached != event->recorded)
    return Status::NotReady;
  Timeline::markSeen(event->past);
  return Status::Success;
}

HKC_SIM_EXPORT Status hipEventSynchronize(void *handle) {
  std::shared_ptr<Event> event = Runtime::get().events.find(handle);
  if (!event)
    return fail(Status::InvalidHandle);
  std::unique_lock lock(event->mutex);
  event->changed.wait(lock, [&] { return event->reached == event->recorded; });
  Timeline::markSeen(event->past);
  std::shared_ptr<Stream> stream = event->stream.lock();
  lock.unlock();
  return stream ? deliver(stream->takeFault()) : Status::Success;
}

HKC_SIM_EXPORT Status hipStreamWaitEvent(void *stream, void *handle, unsigned) {
  std::shared_ptr<Event> event = Runtime::get().events.find(handle);
  if (!event)
    return fail(Status::InvalidHandle);
  std::unique_lock lock(event->mutex);
  uint64_t number = event->recorded;
  lock.unlock();
  Stream *waiting = Runtime::get().streams.find(stream).get();
  return Runtime::get().submit(stream, [event, number, waiting] {
    std::unique_lock lock(event->mutex);
    event->changed.wait(lock, [&] { return event->reached >= number; });
    waiting ? waiting->timeline->append(event->past) : Timeline::markSeen(event->past);
    // What follows a fault has failed too.
    std::shared_ptr<Failure> failure = event->failure;
    if (waiting && failure && !failure->isDelivered)
      waiting->addFailure(failure);
    return !waiting && failure && !failure->isDelivered.exchange(true) ? failure->report : "";
  });
}

/// The time that the host took, which says nothing about the chip.
HKC_SIM_EXPORT Status hipEventElapsedTime(float *milliseconds, void *start, void *stop) {
  if (!milliseconds)
    return fail(Status::InvalidValue);
  std::chrono::steady_clock::time_point times[2], *time = times;
  for (void *handle : {start, stop}) {
    std::shared_ptr<Event> event = Runtime::get().events.find(handle);
    if (!event)
      return fail(Status::InvalidHandle);
    std::lock_guard lock(event->mutex);
    if (event->recorded == 0)
      return fail(Status::InvalidHandle);
    if (event->reached != event->recorded)
      return Status::NotReady;
    *time++ = event->time;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(times[1] - times[0]).count();
  return Status::Success;
}

} // namespace hkc::sim
