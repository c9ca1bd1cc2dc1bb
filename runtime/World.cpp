// Sets up a rank's heap, connects it with the others', and allocates in it.

#include "World.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>
#include <utility>

using namespace hkc::bundle;
using namespace hkc::runtime;

namespace {

constexpr size_t alignment = 1024, blockBytes = 4096, defaultHeapBytes = 256 << 20;
constexpr size_t largestHeap = size_t(1) << 50, heapPerFlagByte = 16;
static_assert(sizeof(WorldBlock) <= blockBytes);

size_t alignUp(size_t bytes) { return (bytes + alignment - 1) / alignment * alignment; }

using Text = std::array<char, 128>;

/// What a rank tells the others when the world is made.
struct Introduction {
  uint32_t version = 2;
  int32_t rank = 0, ranks = 0, process = 0;
  uint64_t heapBytes = 0;
  char *heap = nullptr;
  HkcDevice *device = nullptr;
  Text host{}, card{}, target{};
  MemoryHandle handle{};
  bool sharesMemory = true;
};

/// Hosts may have one name and differ, so the kernel's boot counts too.
Text identifyHost() {
  Text name{}, boot{}, both{};
  if (const char *chosen = std::getenv("HKC_HOST"); chosen && *chosen) {
    std::snprintf(name.data(), name.size(), "%s", chosen);
    return name;
  }
  gethostname(name.data(), name.size() - 1);
  if (std::FILE *file = std::fopen("/proc/sys/kernel/random/boot_id", "re")) {
    (void)!std::fread(boot.data(), 1, boot.size() - 1, file);
    std::fclose(file);
  }
  std::snprintf(both.data(), both.size(), "%.36s %.80s", boot.data(), name.data());
  return both;
}

} // namespace

size_t hkc::runtime::countHeapBytes(const Binding &binding, bool withArguments) {
  size_t flags = 0, others = 0;
  for (size_t index = 0; index < binding.tensors.size(); ++index) {
    const Parameter &parameter = binding.entry->parameters[index];
    if (!isInHeap(parameter) && !(withArguments && parameter.isSymmetric))
      continue;
    ByteRange range = byteRange(binding.tensors[index]);
    size_t &sum = parameter.holdsFlags ? flags : others;
    sum = std::min(sum + alignUp(range.end - range.begin + 1), largestHeap);
  }
  return std::max({others, flags * heapPerFlagByte, alignment});
}

struct HkcWorld::Heap {
  HkcDevice &device;
  void *memory = nullptr;

  ~Heap() {
    if (memory)
      (void)withDevice(device, [&] { return device.release(memory); });
  }
};

/// An all-gather among the threads of one process.
struct HkcWorld::Meeting {
  std::mutex mutex;
  std::condition_variable changed;
  /// A rank may begin the next round while others still read this one.
  std::array<std::vector<char>, 2> rounds;
  uint64_t arrivals = 0;

  static int gather(void *context, const void *own, void *all, size_t bytes) {
    HkcWorld &world = *static_cast<HkcWorld *>(context);
    Meeting &meeting = *world.meeting;
    std::unique_lock lock(meeting.mutex);
    uint64_t round = meeting.arrivals++ / world.ranks;
    std::vector<char> &data = meeting.rounds[round % 2];
    data.resize(std::max(data.size(), bytes * world.ranks));
    std::memcpy(data.data() + bytes * world.rank, own, bytes);
    meeting.changed.notify_all();
    if (!meeting.changed.wait_for(lock, std::chrono::duration<double>(world.alarm.seconds),
                                  [&] { return meeting.arrivals / world.ranks > round; }))
      return 1;
    std::memcpy(all, data.data(), bytes * world.ranks);
    return 0;
  }
};

HkcWorld::~HkcWorld() {
  (void)withDevice(device, [&] {
    // Ranks that share the device may be waiting for launches that are still to come.
    Status waited = sharers > 1 ? device.synchronize(ownStream) : device.synchronizeAll();
    nccl.reset();
    for (void *memory : imported)
      device.closeMemory(memory);
    if (!imported.empty() && !waited.failed() && !alarm.hasRung()) {
      std::vector<char> all(ranks);
      (void)allGather("", all.data(), 1);
    }
    for (Side side : sides) {
      if (side.event)
        device.destroyEvent(side.event);
      device.destroyStream(side.stream);
    }
    if (ownStream)
      device.destroyStream(ownStream);
    if (detour)
      device.destroyEvent(detour);
    if (alarm.word) {
      device.waits.unwatch(alarm);
      device.releaseHost(alarm.word);
    }
    return waited;
  });
}

Status HkcWorld::open(HkcWorldOptions options) {
  HKC_TRY(readTimeout(alarm.seconds = options.timeoutSeconds));
  if (options.heapBytes >= largestHeap)
    return fail(HKC_ERROR_ARGUMENT, "a heap of ", options.heapBytes, " bytes is too large");
  size_t capacity = alignUp(options.heapBytes ? options.heapBytes : defaultHeapBytes);
  firstFlag = blockBytes;
  firstAllocation = firstFlag + alignUp(capacity / heapPerFlagByte);
  lowestTemp = heapBytes = firstAllocation + capacity;
  void *&memory = heaps.emplace_back(new Heap{device})->memory;
  HKC_TRY(device.allocateShared(heapBytes, memory));
  heap = static_cast<char *>(memory);
  void *word = nullptr;
  HKC_TRY(device.allocateHost(sizeof(uint64_t), word));
  alarm.word = new (word) uint64_t(0);
  device.waits.watch(alarm);
  HKC_TRY(device.createStream(ownStream));
  // The simulator's starts as zeros, and costs nothing until it is touched.
  if (!device.isSimulated)
    HKC_TRY(device.fillInStream(heap, 0, firstAllocation, ownStream));
  return device.synchronize(ownStream);
}

Status HkcWorld::writeBlock() {
  if (hasNeighbours && device.sharesQueues) {
    device.destroyStream(std::exchange(ownStream, nullptr));
    HKC_TRY(device.createUnsharedStream(ownStream));
  }
  block.rank = sharesMemory ? rank : 0;
  block.ranks = sharesMemory ? ranks : 1;
  block.nanoseconds = uint64_t(std::ceil(alarm.seconds * 1e9));
  block.failure = uintptr_t(alarm.word);
  // Other ranks may already be writing to the rest.
  return device.copyToDevice(heap, &block, offsetof(WorldBlock, begun));
}

Status HkcWorld::communicate(HkcExchange function, const void *own, void *all, size_t bytes) {
  if (ranks == 1)
    std::memcpy(all, own, bytes);
  else if (hasLostRanks || function(context, own, all, bytes) != 0)
    hasLostRanks = true;
  if (hasLostRanks)
    return fail(HKC_ERROR_RANKS, "rank ", rank,
                " could not exchange data with the others: one has died, or is late");
  return {};
}

Status HkcWorld::connect(HkcExchange callback, void *callbackContext) {
  exchange = callback;
  context = callbackContext;
  const char *shares = std::getenv("HKC_SHARE_MEMORY");
  // A launch with no world gets one with no exchange.
  sharesMemory = !callback || !shares || std::string_view(shares) != "0";
  if (ranks == 1) {
    HKC_TRY(writeBlock());
    return sharesMemory ? Status{} : connectEngine();
  }
  Introduction own{.rank = rank,
                   .ranks = ranks,
                   .process = getpid(),
                   .heapBytes = heapBytes,
                   .heap = heap,
                   .device = &device,
                   .host = identifyHost(),
                   .sharesMemory = sharesMemory};
  std::snprintf(own.card.data(), own.card.size(), "%s", device.identify().c_str());
  std::snprintf(own.target.data(), own.target.size(), "%s", device.target.c_str());
  HKC_TRY(device.exportMemory(heap, own.handle));
  std::vector<Introduction> all(ranks);
  HKC_TRY(allGather(&own, all.data(), sizeof(own)));

  sharers = 0;
  neighbours.clear();
  for (int peer = 0; const Introduction &other : all) {
    if (other.version != own.version || other.rank != peer++ || other.ranks != ranks)
      return fail(HKC_ERROR_RANKS, "the ranks disagree on their numbers, or on hkc's release");
    if (other.heapBytes != heapBytes || other.target != own.target)
      return fail(HKC_ERROR_RANKS, "ranks ", rank, " and ", other.rank, " disagree on their ",
                  other.target != own.target ? "kind of GPU" : "heap's size");
    sharesMemory &= other.host == own.host && other.sharesMemory;
    if (other.host == own.host)
      neighbours.push_back(other.rank);
    areHostsEqual &= std::ranges::count(all, other.host, &Introduction::host) ==
                     std::ranges::count(all, own.host, &Introduction::host);
    bool isSharer = other.host == own.host && other.card == own.card;
    sharers += isSharer;
    hasNeighbours |= isSharer && other.process == own.process && other.rank != rank;
  }
  if (sharesMemory && ranks > mostSharingRanks)
    return fail(HKC_ERROR_ARGUMENT, "at most ", mostSharingRanks, " ranks can share memory");
  Status opened = [&]() -> Status {
    for (const Introduction &other : sharesMemory ? all : std::span<Introduction>()) {
      void *base = other.heap;
      if (other.process != own.process) {
        HKC_TRY(device.importMemory(other.handle, base));
        imported.push_back(base);
      } else if (other.device != &device) {
        HKC_TRY(device.reach(*other.device));
      }
      block.distances[other.rank] = int64_t(uintptr_t(base) - uintptr_t(heap));
    }
    return writeBlock();
  }();
  // No rank may end, and take its handle with it, before all have opened that. One that could not
  // must still take part, or its next exchange would meet this one.
  char hasFailed = opened.failed() ? 1 : 0;
  std::vector<char> failures(ranks);
  Status told = allGather(&hasFailed, failures.data(), 1);
  auto first = std::ranges::find(failures, 1);
  hasLostRanks |= first != failures.end();
  HKC_TRY(opened);
  HKC_TRY(told);
  if (hasLostRanks)
    return fail(HKC_ERROR_RANKS, "rank ", first - failures.begin(),
                " could not open the others' memory");
  return sharesMemory ? Status{} : connectEngine();
}

Status HkcWorld::splitByHost(HkcWorldOptions options, std::unique_ptr<HkcWorld> &made) {
  if (meeting || !areHostsEqual)
    return fail(HKC_ERROR_ARGUMENT, meeting ? "the ranks of one process are on one host already"
                                            : "the hosts have different numbers of ranks");
  auto gather = [](void *context, const void *own, void *all, size_t bytes) {
    HkcWorld &whole = *static_cast<HkcWorld *>(context);
    std::vector<char> everyone(bytes * whole.ranks);
    if (whole.allGather(own, everyone.data(), bytes).failed())
      return 1;
    for (char *next = static_cast<char *>(all); int peer : whole.neighbours)
      next = std::copy_n(everyone.data() + peer * bytes, bytes, next);
    return 0;
  };
  made = std::make_unique<HkcWorld>(device,
                                    int(std::ranges::find(neighbours, rank) - neighbours.begin()),
                                    int(neighbours.size()));
  HKC_TRY(made->open(options));
  return made->connect(gather, this);
}

Status HkcWorld::connectLocally(const Worlds &worlds) {
  auto meeting = std::make_shared<Meeting>();
  for (const auto &world : worlds) {
    HkcDevice &device = world->device;
    world->meeting = meeting;
    world->exchange = Meeting::gather;
    world->context = world.get();
    world->sharers = 0;
    HKC_TRY(withDevice(device, [&]() -> Status {
      for (const auto &other : worlds) {
        if (other->device.target != device.target ||
            other->device.isSimulated != device.isSimulated)
          return fail(HKC_ERROR_ARGUMENT, device.name, " and ", other->device.name,
                      " are different kinds of GPU");
        world->sharers += &other->device == &device;
        if (&other->device != &device)
          HKC_TRY(device.reach(other->device));
        world->heaps.push_back(other->heaps.front());
        world->block.distances[other->rank] =
            int64_t(uintptr_t(other->heap) - uintptr_t(world->heap));
      }
      world->hasNeighbours = world->sharers > 1;
      return world->writeBlock();
    }));
  }
  return {};
}

Status HkcWorld::allocate(size_t bytes, void *&memory) {
  size_t start = firstAllocation, needed = alignUp(std::clamp<size_t>(bytes, 1, largestHeap));
  for (auto [begin, end] : allocations) {
    if (begin - start >= needed)
      break;
    start = end;
  }
  if (needed > lowestTemp - start)
    return fail(HKC_ERROR_ARGUMENT, "the symmetric heap of ", getCapacity(),
                " bytes has no room for ", bytes, " more; make the world with a larger one");
  allocations[start] = start + needed;
  memory = heap + start;
  return {};
}

Status HkcWorld::release(void *memory) {
  if (allocations.erase(uintptr_t(memory) - uintptr_t(heap)) == 0)
    return fail(HKC_ERROR_ARGUMENT, "this is not an allocation in the symmetric heap");
  return {};
}

Status HkcWorld::translate(const void *memory, int peer, void *&remote) const {
  size_t offset = uintptr_t(memory) - uintptr_t(heap);
  if (offset >= heapBytes || peer < 0 || peer >= ranks)
    return fail(HKC_ERROR_ARGUMENT, "the address is outside the heap, or there is no rank ", peer);
  if (!sharesMemory && peer != rank)
    return fail(HKC_ERROR_RANKS, "the ranks are on several hosts, and share no memory");
  remote = heap + offset + (sharesMemory ? block.distances[peer] : 0);
  return {};
}

Status HkcWorld::place(Binding &binding) {
  const Entry &entry = *binding.entry;
  size_t flags = firstFlag, temps = heapBytes;
  size_t floor = allocations.empty() ? firstAllocation : allocations.rbegin()->second;
  for (size_t index = 0; index < entry.parameters.size(); ++index) {
    const Parameter &parameter = entry.parameters[index];
    if (!parameter.isSymmetric && !parameter.holdsFlags)
      continue;
    HkcTensor &tensor = binding.tensors[index];
    ByteRange range = byteRange(tensor);
    if (!parameter.isProvided()) {
      size_t begin = uintptr_t(tensor.data) + range.begin - uintptr_t(heap);
      if (ranks > 1 && sharesMemory && range.end > 0 &&
          (begin < firstAllocation || begin > floor ||
           size_t(range.end - range.begin) > floor - begin))
        return fail(HKC_ERROR_ARGUMENT, entry.name, ": '", parameter.name,
                    "' is symmetric, so it must be allocated in this rank's heap");
      continue;
    }
    size_t bytes = alignUp(range.end);
    if (bytes > (parameter.holdsFlags ? firstAllocation - flags : temps - floor))
      return fail(HKC_ERROR_ARGUMENT, entry.name, ": its temps need a symmetric heap of ",
                  countHeapBytes(binding, false) + floor - firstAllocation,
                  " bytes, and this one has ", getCapacity());
    tensor.data = heap + (parameter.holdsFlags ? (flags += bytes) - bytes : temps -= bytes);
  }
  lowestTemp = std::min(lowestTemp, temps);
  return {};
}
