// Gives streams to the workers that a stage leaves idle. Prelude/IdleWorkers.h does the fetching.
//
// A unit awaits only so many lines, so it takes about half of a chip's units to keep HBM busy. A
// stage with fewer tasks is bound by latency, and the idle workers shorten that by running ahead of
// its tasks. One with more is bound by HBM, and is relieved of a part of its streams in earlier
// stages.

#include "Prefetches.h"

#include <algorithm>

namespace hkc::runtime {
namespace {

using namespace bundle;

constexpr uint32_t pieceBytes = Prefetch::pieceBytes, chunkPieces = Prefetch::chunkPieces,
                   chunkBytes = Prefetch::chunkBytes, lineBytes = 128;
/// Half of the last-level cache of every chip with chiplets. The rest is left to what is no stream.
constexpr uint32_t cacheChunks = (128 << 20) / chunkBytes;
/// Nobody knows how long a stage takes, so it fetches for later ones what fits in the shortest: one
/// that waits for an event, loads, stores and signals. This much for each worker, and in all.
constexpr uint32_t workerChunks = (128 << 10) / chunkBytes, stageChunks = (20 << 20) / chunkBytes;
/// A part for a later stage is one of every so many pieces, and then the next of each, so that it
/// relieves all tasks, channels and iterations alike.
constexpr uint32_t sweeps = 15;

struct Memory {
  uintptr_t begin = 0, bytes = 0;
};

/// What a box fills. That is nothing if it has gaps, which may be others' to write, or not mapped.
Memory locate(const HkcTensor &tensor, const Region &box) {
  int64_t first = 0, count = 1, bits = typeBits(HkcType(tensor.type));
  std::array<std::pair<int64_t, int64_t>, HKC_MAX_RANK> steps{};
  for (int dim = 0; dim < tensor.rank; ++dim) {
    int64_t low = box.low[dim], high = std::min(box.high[dim], tensor.shape[dim] - 1);
    if (low > high)
      return {};
    first += std::min(low * tensor.strides[dim], high * tensor.strides[dim]);
    if (low < high)
      steps[dim] = {std::abs(tensor.strides[dim]), high - low + 1};
  }
  std::ranges::sort(steps);
  for (auto [step, length] : steps) {
    if (step != 0 && step != count)
      return {};
    count *= step ? length : 1;
  }
  return {uintptr_t(tensor.data) + first * bits / 8, uintptr_t(count * bits / 8)};
}

/// Sees the memory as rows of this length, and takes only whole chunks that lie within them. The
/// pieces of a chunk are from as many rows, or where those are too few, from one.
Prefetch divide(Memory memory, uint64_t rowBytes) {
  constexpr uint32_t loadBytes = 4;
  uint64_t rows = rowBytes ? memory.bytes / rowBytes : 0;
  bool isTall = rows >= chunkPieces;
  uint64_t height = isTall ? rows / chunkPieces : rows;
  uint64_t rowStep = isTall ? rowBytes * chunkPieces : rowBytes;
  uint32_t columnStep = isTall ? pieceBytes : chunkBytes;
  if ((memory.begin | rowBytes) % loadBytes != 0 || std::max(height, rowStep) > UINT32_MAX)
    return {};
  return {.address = memory.begin,
          .height = uint32_t(height),
          .pieceStep = isTall ? uint32_t(rowBytes) : pieceBytes,
          .rowStep = uint32_t(rowStep),
          .columnStep = columnStep,
          .end = uint32_t(std::min<uint64_t>(height * (rowBytes / columnStep), cacheChunks))};
}

/// A row is what a task's loop goes through, so the pieces come in the order in which they are
/// read.
Prefetch inOrderOfUse(const HkcTensor &tensor, const Stream &box) {
  Memory memory = locate(tensor, box);
  if (memory.bytes == 0 || tensor.strides[box.dim] <= 0)
    return {};
  int64_t whole = std::min(box.high[box.dim], tensor.shape[box.dim] - 1) - box.low[box.dim] + 1;
  int64_t length = std::min(box.length, whole);
  if (length == 1 || whole % length != 0)
    return {};
  return divide(memory, length * tensor.strides[box.dim] * typeBits(HkcType(tensor.type)) / 8);
}

Memory alignToLine(Memory memory) {
  uintptr_t skipped = std::min(-memory.begin % lineBytes, memory.bytes);
  return {memory.begin + skipped, memory.bytes - skipped};
}

/// If not, the idle workers have better things to do: the next stage's tasks.
bool holdsUpNext(std::span<const StageOrder> orders, uint32_t stage) {
  return stage + 1 == orders.size() ||
         std::ranges::all_of(orders[stage + 1].waits, [&](const std::vector<Wait> &waits) {
           return std::ranges::count(waits, stage, &Wait::stage) > 0;
         });
}

/// The part of a stream that earlier stages may still fetch, and how much of the cache it all
/// takes.
struct Wanted {
  Prefetch part;
  uint32_t chunks = 0;
};

class Planner {
public:
  Planner(std::span<const Stage> stages, std::span<const StageOrder> orders, uint32_t workers,
          uint32_t computeUnits, std::vector<Prefetch> &prefetches)
      : stages(stages), orders(orders), workers(workers), units(std::min(workers, computeUnits)),
        saturating(computeUnits / 2), prefetches(prefetches) {}

  void run() {
    for (uint32_t stage = 0; stage < stages.size(); ++stage)
      for (const Stream &box : orders[stage].streams)
        want(stage, box);
    for (uint32_t stage = 0; stage < stages.size(); ++stage)
      if (orders[stage].tasks < units && holdsUpNext(orders, stage))
        fetchForLater(stage, runAhead(stage));
  }

private:
  /// It stops gaining when HBM can bring the rest as fast as the tasks take it. A stream that does
  /// not fit the cache would push its own prefetched lines out.
  void want(uint32_t stage, const Stream &box) {
    Memory memory = alignToLine(locate(stages[stage].binding->tensors[box.parameter], box));
    uint32_t chunks = std::min<uint64_t>(memory.bytes / chunkBytes, cacheChunks);
    uint32_t readers = std::min(orders[stage].tasks, units);
    Prefetch part;
    if (readers > saturating && chunks < cacheChunks) {
      part = divide(memory, uint64_t(sweeps) * pieceBytes);
      part.end = std::min(part.end, chunks * (readers - saturating) / readers);
    }
    part.reader = stage;
    part.parameter = box.parameter;
    wanted.push_back({part, chunks});
  }

  /// The stage's largest stream, if the idle workers are enough to stay ahead.
  bool runAhead(uint32_t stage) {
    Prefetch largest;
    if (2 * orders[stage].tasks <= units)
      for (const Stream &box : orders[stage].streams)
        if (Prefetch own = inOrderOfUse(stages[stage].binding->tensors[box.parameter], box);
            own.end > largest.end) {
          largest = own;
          largest.parameter = box.parameter;
        }
    largest.stage = largest.reader = stage;
    if (largest.end > 0)
      prefetches.push_back(largest);
    return largest.end > 0;
  }

  void fetchForLater(uint32_t stage, bool runsAhead) {
    uint32_t idle = workers - orders[stage].tasks;
    // A stage's own streams leave less of HBM.
    uint32_t each = orders[stage].streams.empty() ? workerChunks : workerChunks / 2;
    uint32_t budget = std::min(stageChunks, idle * each), room = cacheChunks;
    size_t count = runsAhead;
    auto next =
        std::ranges::lower_bound(wanted, stage, {}, [](auto &own) { return own.part.reader; });
    for (; next != wanted.end() && next->part.reader <= stage + overlappingStages &&
           count < mostPrefetches && budget > 0 && room > 0;
         ++next) {
      // A line must outlast all that is read before it.
      room -= std::min(next->chunks, room);
      Prefetch &rest = next->part;
      if (rest.reader == stage || rest.first == rest.end)
        continue;
      Prefetch &part = prefetches.emplace_back(rest);
      part.stage = stage;
      rest.first = part.end = std::min(part.end, part.first + budget);
      budget -= part.end - part.first;
      ++count;
    }
  }

  std::span<const Stage> stages;
  std::span<const StageOrder> orders;
  uint32_t workers, units, saturating;
  std::vector<Prefetch> &prefetches;
  std::vector<Wanted> wanted;
};

} // namespace

CommonInput findCommonInput(const Stage &stage, const StageOrder &order,
                            std::span<const Prefetch> ofStage) {
  constexpr uint32_t laneBytes = 64;
  CommonInput largest;
  if (ofStage.empty() || ofStage.front().reader != ofStage.front().stage ||
      stage.task->pointsAtOnce > 1)
    return largest;
  for (const Region &region : order.commonInputs) {
    Memory memory = alignToLine(locate(stage.binding->tensors[region.parameter], region));
    uint64_t each = memory.bytes / order.tasks / laneBytes * laneBytes;
    if (each > largest.taskBytes && each <= chunkBytes)
      largest = {region.parameter, memory.begin, uint32_t(each)};
  }
  return largest;
}

void planPrefetches(std::span<const Stage> stages, std::span<const StageOrder> orders,
                    uint32_t workers, uint32_t computeUnits, std::vector<Prefetch> &prefetches) {
  prefetches.clear();
  if (std::ranges::all_of(orders, [](const StageOrder &order) { return order.streams.empty(); }))
    return;
  Planner(stages, orders, workers, computeUnits, prefetches).run();
}

} // namespace hkc::runtime
