// Writes the plan that lib/Emit/Prelude/Scheduler.h reads: the tasks' tensor maps, a record for
// each stage, one more that is read ahead and never run, two words on waiting, and the counters.
// Those are a seat for each worker, where they call the roll, and then for each stage the tasks
// that each chiplet has claimed, its events, and each chiplet's own counts of those.

#include "Persistent.h"
#include "Prefetches.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <deque>

namespace hkc::runtime {
namespace {

using namespace bundle;

constexpr size_t headerWords = 4, prefetchWords = 4, closingWords = 2, lineWords = 16,
                 keptGraphs = 16;
constexpr size_t mapWords = sizeof(TensorMap) / sizeof(uint64_t);
/// The scheduler's arithmetic has 32 bits.
constexpr int64_t mostPoints = int64_t(1) << 30;
constexpr uint32_t mostWorkers = 4096, claimCounters = 16;
/// The words before the counters: the world's block, and how long the roll stays open.
constexpr size_t waitingWords = 2;
/// Most kernels that hold a part of the GPU end within this, and are worth waiting for.
constexpr uint64_t rollNanoseconds = 20'000'000;

uint32_t divideUp(uint32_t a, uint32_t b) { return (a + b - 1) / b; }

/// The 32-bit counters of a stage with this many events.
uint32_t countersFor(uint32_t events, uint32_t domains) {
  constexpr uint32_t sector = 8;
  if (events == 0 || domains == 1)
    return divideUp(events, sector) * sector;
  return mostGroups + events * domains;
}

/// A launch's calls, bound. Each thread reuses one, which saves the allocations.
class Stages {
public:
  Status bind(const Target &target, const Binding &program) {
    used = 0;
    steps.clear();
    return forEachCall(program, [&](const Call &call, std::span<const Word> counters) {
      return add(target, program, call, counters);
    });
  }

  std::span<const Stage> all() const { return std::span(stages).first(used); }
  const Step &stepOf(size_t index) const { return steps[index]; }

  /// A kernel whose workgroups must be resident runs as it would in a launch, with some of the
  /// workers for its workgroups. If there is one, this decides how many workers there are.
  Status seat(const HkcDevice &device, uint32_t room, uint32_t &workers) {
    if (std::ranges::none_of(steps, isSeated))
      return {};
    for (size_t index = 0; index < used; ++index)
      steps[index].workgroups =
          std::min(room, divideUp(stages[index].points, stages[index].task->pointsAtOnce));
    HKC_TRY(fitResident(steps, device, int(room), false));
    for (size_t first = 0, count = 0; first < used; first += count) {
      count = countTeam(std::span(steps).subspan(first));
      uint32_t seats = 0;
      for (size_t member = 0; member < count; ++member) {
        stages[first + member].partners = member;
        seats += steps[first + member].workgroups;
      }
      if (count > overlappingStages || seats > room)
        return fail(HKC_ERROR_SHAPE, steps[first].binding->entry->name, ": it is one of ", count,
                    " kernels that run together, which is too many for one persistent kernel; "
                    "use 'launch = separate'");
      workers = std::max(workers, seats);
    }
    for (size_t index = 0; index < used; ++index)
      if (isSeated(steps[index]))
        stages[index].points = workers;
    return {};
  }

  /// What the scheduler takes for a stage's points.
  uint32_t pointsOf(size_t index) const {
    if (!isSeated(steps[index]))
      return stages[index].points;
    uint32_t first = 0;
    for (size_t back = 1; back <= stages[index].partners; ++back)
      first += steps[index - back].workgroups;
    return first << 16 | steps[index].workgroups;
  }

  Status assignDuties(const HkcWorld &world, const Binding &program) {
    if (!world.sharesMemory && std::ranges::any_of(steps, [](const Step &step) {
          return step.binding->entry->collective.has_value();
        }))
      return fail(HKC_ERROR_RANKS, program.entry->name,
                  ": between hosts a collective cannot be a task; use 'launch = separate'");
    return world.assignDuties(program, steps);
  }

private:
  static bool isSeated(const Step &step) { return step.variant->residency != Residency::Any; }

  Status add(const Target &target, const Binding &program, const Call &call,
             std::span<const Word> counters) {
    if (used == stages.size()) {
      stages.emplace_back();
      bindings.emplace_back();
    }
    Binding &binding = bindings[used];
    HKC_TRY(bindCall(target, program, call, binding, counters));
    HKC_TRY(checkMemory(binding));
    const Entry &kernel = *binding.entry;
    Stage &stage = stages[used];
    stage.binding = &binding;
    if (Status status = chooseVariant(binding, stage.variant); status.failed()) {
      // With nothing to do, no assumption matters.
      bool isEmpty = !kernel.variants.empty() &&
                     !countGridPoints(binding, kernel.variants.back()) &&
                     !hasDuties(kernel.variants.back());
      return isEmpty ? Status{} : status;
    }
    const std::optional<Task> &task = stage.variant->task;
    if (!task)
      return fail(HKC_ERROR_BUNDLE, "the bundle is invalid: '", kernel.name, "' is not a task");
    stage.task = &*task;
    int64_t points = countGridPoints(binding, *stage.variant);
    if (points > mostPoints)
      return fail(HKC_ERROR_SHAPE, kernel.name,
                  ": a persistent program's kernels may have at most ", mostPoints,
                  " points; use 'launch = separate'");
    stage.points = points;
    stage.partners = 0;
    stage.wholes.assign(kernel.parameters.size(), std::nullopt);
    stage.windows.resize(kernel.parameters.size());
    for (size_t index = 0; index < call.arguments.size(); ++index) {
      std::optional<uint32_t> whole = call.arguments[index].tensor;
      if (!whole || !program.entry->parameters[*whole].isWritten())
        continue;
      stage.wholes[index] = whole;
      HKC_TRY(
          openWindow(program, *whole, call.arguments[index].views, counters, stage.windows[index]));
    }
    HKC_TRY(shareLog(program, binding));
    if (points > 0 || hasDuties(*stage.variant)) {
      steps.push_back({&binding, stage.variant, &call, {}, points, 0, /*perUnit=*/1});
      ++used;
    }
    return {};
  }

  /// All tasks print to the program's log.
  static Status shareLog(const Binding &program, Binding &binding) {
    const std::vector<Parameter> &all = program.entry->parameters;
    auto log = std::ranges::find(all, HKC_ROLE_LOG, &Parameter::role);
    for (size_t index = 0; index < binding.tensors.size(); ++index) {
      const Parameter &parameter = binding.entry->parameters[index];
      if (!parameter.isProvided())
        continue;
      if (parameter.role != HKC_ROLE_LOG || log == all.end())
        return fail(HKC_ERROR_BUNDLE, "the bundle is invalid: nothing provides '", parameter.name,
                    "' to a task");
      binding.tensors[index] = program.tensors[log - all.begin()];
    }
    return {};
  }

  std::vector<Stage> stages;
  std::vector<Step> steps;
  std::deque<Binding> bindings;
  size_t used = 0;
};

/// "0-3,8" for those bits.
std::string listBits(uint32_t bits) {
  std::string text;
  for (uint64_t rest = bits; rest != 0;) {
    int first = std::countr_zero(rest), count = std::countr_one(rest >> first);
    text += concat(text.empty() ? "" : ",", first, count > 1 ? concat("-", first + count - 1) : "");
    rest = rest >> (first + count) << (first + count);
  }
  return text;
}

void printGraph(std::span<const Stage> stages, std::span<const StageOrder> orders,
                std::span<const Prefetch> prefetches) {
  std::string text;
  for (size_t index = 0; index < stages.size(); ++index) {
    const StageOrder &order = orders[index];
    text += concat("stage ", index, ": ", stages[index].binding->entry->name, ", ", order.tasks,
                   stages[index].task->pointsAtOnce > 1 ? " tasks of waves" : " tasks",
                   order.eventSpan ? concat(", ", order.eventSpan, " to an event") : "", "\n");
    for (uint32_t group = 0; group < order.waits.size(); ++group)
      for (Wait wait : order.waits[group])
        text += concat("  tasks ", group * order.waitSpan, "-",
                       std::min((group + 1) * order.waitSpan, order.tasks) - 1, " wait for stage ",
                       wait.stage, ", events ", listBits(wait.events), "\n");
    auto fetched = std::ranges::equal_range(prefetches, index, {}, &Prefetch::stage);
    auto nameOf = [&](size_t stage, uint32_t parameter) {
      return stages[stage].binding->entry->parameters[parameter].name;
    };
    if (CommonInput own = findCommonInput(stages[index], order, fetched); own.taskBytes > 0)
      text += concat("  each task fetches ", own.taskBytes, " bytes of ",
                     nameOf(index, own.parameter), " for all\n");
    for (const Prefetch &own : fetched)
      text +=
          concat("  idle workers fetch ", (own.end - own.first) * Prefetch::chunkBytes >> 10,
                 " KiB of ", nameOf(own.reader, own.parameter), " for stage ", own.reader, "\n");
  }
  std::fputs(text.c_str(), stderr);
}

PlanCache::Orders findOrders(const Binding &program, std::span<const Stage> stages,
                             PlanCache &cache) {
  thread_local std::vector<Word> key;
  key.clear();
  appendOrderKey(program, stages, key);
  std::scoped_lock lock(cache.mutex);
  auto found = std::ranges::find_if(cache.graphs, [](auto &graph) { return graph.first == key; });
  if (found != cache.graphs.end())
    cache.graphs.splice(cache.graphs.begin(), cache.graphs, found);
  else
    cache.graphs.emplace_front(
        key, std::make_shared<const std::vector<StageOrder>>(orderStages(program, stages)));
  if (cache.graphs.size() > keptGraphs)
    cache.graphs.pop_back();
  return cache.graphs.front().second;
}

bool isMap(const LaunchArgument &argument) {
  return argument.kind == LaunchArgument::Kind::TensorMap;
}

/// In the order of the arguments that point to them.
Status writeMaps(HkcDevice &device, std::span<const Stage> stages, std::vector<uint64_t> &words) {
  for (const Stage &stage : stages)
    for (const LaunchArgument &argument : stage.variant->arguments)
      if (isMap(argument)) {
        TensorMap map;
        HKC_TRY(device.encodeTensorMap(stage.binding->tensors[argument.parameter], argument, map));
        auto own = std::bit_cast<std::array<uint64_t, mapWords>>(map);
        words.insert(words.end(), own.begin(), own.end());
      }
  return {};
}

/// Adds all but the maps, which will lie at `maps`. Gives the word at which the counters start.
size_t writePlan(const Stages &bound, std::span<const StageOrder> orders,
                 std::span<const Prefetch> prefetches, uint32_t workers, const Variant &whole,
                 const char *heap, const TensorMap *maps, std::vector<uint64_t> &words) {
  uint32_t domains = whole.domains.value_or(1);
  std::span<const Stage> stages = bound.all();
  auto pair = [](uint32_t low, uint32_t high) { return uint64_t(high) << 32 | low; };
  thread_local std::vector<uint32_t> counters, firstEvents;
  bool hasSeats = domains > 1 || whole.callsRoll;
  counters.assign(hasSeats ? size_t(divideUp(workers, mostGroups)) * mostGroups : 0, 0);
  firstEvents.clear();
  for (size_t index = 0; index < stages.size(); ++index) {
    const Stage &stage = stages[index];
    const StageOrder &order = orders[index];
    uint32_t first = firstEvents.emplace_back(counters.size() + claimCounters);
    uint32_t events = order.eventSpan ? divideUp(order.tasks, order.eventSpan) : 0;
    counters.resize(first + countersFor(events, domains));
    for (uint32_t event = 0; event < events; ++event)
      counters[first + event] = std::min(order.eventSpan, order.tasks - event * order.eventSpan);

    size_t waits = std::ranges::max_element(order.waits, {}, &std::vector<Wait>::size)->size();
    size_t length = headerWords + stage.variant->arguments.size() + waits * order.waits.size();
    auto fetched = std::ranges::equal_range(prefetches, index, {}, &Prefetch::stage);
    length += prefetchWords * fetched.size() + closingWords;
    words.insert(words.end(),
                 {pair(stage.task->number, length), pair(bound.pointsOf(index), order.tasks),
                  pair(order.waitSpan, waits), pair(order.eventSpan, first)});
    for (const LaunchArgument &argument : stage.variant->arguments)
      words.push_back(isMap(argument) ? uintptr_t(maps++)
                                      : argumentWord(bound.stepOf(index), argument, heap));
    for (const std::vector<Wait> &group : order.waits) {
      for (Wait wait : group)
        words.push_back(pair(firstEvents[wait.stage], wait.events));
      words.resize(words.size() + waits - group.size());
    }
    for (const Prefetch &own : fetched)
      words.insert(words.end(),
                   {own.address, pair(own.first, own.end), pair(own.height, own.pieceStep),
                    pair(own.rowStep, own.columnStep)});
    CommonInput common = findCommonInput(stage, order, fetched);
    uint32_t idle = fetched.empty() ? 0 : workers - order.tasks;
    words.insert(words.end(),
                 {common.address, pair(idle << 16 | fetched.size(), common.taskBytes)});
  }
  size_t start =
      (words.size() + headerWords + waitingWords + lineWords - 1) / lineWords * lineWords;
  words.resize(start + counters.size() / 2);
  std::ranges::copy(std::as_bytes(std::span(counters)),
                    std::as_writable_bytes(std::span(words).subspan(start)).begin());
  return start;
}

} // namespace

Status measurePlan(const Target &target, const Binding &program, size_t &bytes) {
  uint32_t domains = program.entry->variants.front().domains.value_or(1);
  size_t words = headerWords + waitingWords + lineWords + mostWorkers / 2;
  HKC_TRY(forEachCall(program, [&](const Call &call, std::span<const Word>) -> Status {
    size_t arguments = 0;
    for (const Variant &variant : target.entries[call.callee].variants)
      arguments =
          std::max(arguments, variant.arguments.size() +
                                  mapWords * std::ranges::count_if(variant.arguments, isMap));
    words += headerWords + arguments + size_t(mostGroups) * recentStages +
             (claimCounters + countersFor(mostGroups, domains)) / 2;
    words += prefetchWords * mostPrefetches + closingWords;
    return {};
  }));
  bytes = words * sizeof(uint64_t);
  if (words < INT32_MAX)
    return {};
  return fail(HKC_ERROR_SHAPE, program.entry->name, ": it makes too many calls for one kernel");
}

Status launchPersistent(HkcDevice &device, const Target &target, const Step &whole,
                        const HkcWorld *world, HkcStream stream, PlanCache &cache) {
  const Binding &program = *whole.binding;
  const Variant &variant = *whole.variant;
  thread_local Stages bound;
  HKC_TRY(bound.bind(target, program));
  if (bound.all().empty())
    return {};

  // Workers wait for each other, so no more may be launched than can be resident.
  int sharers = world ? world->sharers : 1;
  int perUnit = std::min(sharers > 1 ? 1 : std::max(variant.workgroupsPerUnit, 1), whole.perUnit);
  uint32_t room = std::min<uint32_t>(mostWorkers, perUnit * (device.computeUnits / sharers));
  if (room < 1)
    return fail(HKC_ERROR_DEVICE, program.entry->name,
                ": not one of its workers fits on a unit of ", device.model);
  uint32_t workers = 0;
  HKC_TRY(bound.seat(device, room, workers));
  bool needsEveryWorker = workers > 0;
  if (world)
    HKC_TRY(bound.assignDuties(*world, program));
  PlanCache::Orders orders = findOrders(program, bound.all(), cache);
  if (workers == 0) {
    uint64_t useful = 0;
    for (const StageOrder &order : *orders)
      useful = order.waits.front().empty() ? useful + order.tasks
                                           : std::max<uint64_t>(useful, order.tasks);
    workers = std::min<uint64_t>(useful, room);
  }
  thread_local std::vector<Prefetch> prefetches;
  planPrefetches(bound.all(), *orders, workers, device.computeUnits, prefetches);
  if (std::getenv("HKC_PRINT_TASKS"))
    printGraph(bound.all(), *orders, prefetches);

  thread_local std::vector<uint64_t> words;
  char *block = world ? world->heap : nullptr;
  if (!block)
    HKC_TRY(device.waits.getBlock(block));
  char *memory = whole.planMemory;
  words.clear();
  HKC_TRY(writeMaps(device, bound.all(), words));
  char *records = memory + words.size() * sizeof(uint64_t);
  size_t start = writePlan(bound, *orders, prefetches, workers, variant, block,
                           reinterpret_cast<const TensorMap *>(memory), words);
  words[start - 2] = uintptr_t(block);
  words[start - 1] = needsEveryWorker ? 0 : rollNanoseconds;
  size_t bytes = words.size() * sizeof(uint64_t);
  if (device.isCapturing(stream)) {
    std::scoped_lock lock(cache.mutex);
    auto &[plan, kept] = *cache.captured.try_emplace(words).first;
    HKC_TRY(device.copyInGraph(memory, plan.data(), bytes, stream, kept));
  } else {
    HKC_TRY(device.copyInStream(memory, words.data(), bytes, stream));
  }
  char *counters = memory + start * sizeof(uint64_t);
  uint32_t count = orders->size();
  std::array<void *, 5> arguments = {static_cast<void *>(&records), static_cast<void *>(&counters),
                                     &count, &workers};
  return device.launch(whole.function, variant, workers, arguments.data(), stream,
                       /*asWhole=*/sharers == 1);
}

} // namespace hkc::runtime
