// Launches: first everything is checked and chosen, and only then is anything queued. A program
// that reads elements does so from each read to the next.

#include "Kernel.h"

#include "Persistent.h"
#include "hkc/Bundle/Calls.h"
#include "hkc/Bundle/Log.h"

#include <algorithm>
#include <bit>
#include <deque>

using namespace hkc::bundle;
using namespace hkc::runtime;

namespace {

constexpr int64_t mostWorkgroups = INT32_MAX;
/// NaN in most float types, as in the interpreter.
constexpr uint8_t tempPoison = 0xFF;

bool splits(const Entry &entry) {
  return std::ranges::any_of(entry.variants, [](const Variant &v) { return v.call.has_value(); });
}

bool hasTemps(const Target &target, const Entry &entry) {
  return splits(entry) || entry.isPersistent() ||
         std::ranges::any_of(entry.parameters, &Parameter::isProvided) ||
         std::ranges::any_of(entry.calls, [&](const Call &call) {
           return hasTemps(target, target.entries[call.callee]);
         });
}

/// A callee's temps follow its caller's, and the next call reuses their memory.
Status measureTemps(const Target &target, const Binding &binding, size_t &bytes) {
  size_t calleesBytes = 0;
  Binding callee;
  auto measure = [&](const Call &call, std::span<const Word> counters) -> Status {
    size_t calleeBytes = 0;
    HKC_TRY(bindCall(target, binding, call, callee, counters));
    HKC_TRY(measureTemps(target, callee, calleeBytes));
    calleesBytes = std::max(calleesBytes, calleeBytes);
    return {};
  };
  if (binding.entry->isPersistent())
    HKC_TRY(measurePlan(target, binding, calleesBytes));
  else if (binding.entry->isProgram)
    HKC_TRY(forEachCall(binding, measure));
  else if (const Variant *variant = nullptr;
           splits(*binding.entry) && !chooseVariant(binding, variant).failed() && variant->call)
    HKC_TRY(measure(*variant->call, {}));
  std::vector<size_t> offsets;
  HKC_TRY(layOutTemps(binding, offsets, bytes));
  bytes += calleesBytes;
  if (bytes > SIZE_MAX / 4)
    return fail(HKC_ERROR_SHAPE, binding.entry->name, ": its temps are larger than any memory");
  return {};
}

uint32_t countWorkgroups(const Step &step, int computeUnits) {
  const Variant &variant = *step.variant;
  int64_t cluster = variant.clusterSize;
  int64_t count = (std::min(step.points, mostWorkgroups) + cluster - 1) / cluster * cluster;
  if (!variant.loops)
    return count;
  int64_t most = mostWorkgroups / variant.threads;
  if (variant.workgroupsPerUnit > 0)
    most = std::min(most,
                    int64_t(std::clamp(step.perUnit, 1, variant.workgroupsPerUnit)) * computeUnits);
  return std::min(count, std::max(most / cluster * cluster, cluster));
}

} // namespace

/// Each thread reuses one, so that launching a kernel allocates nothing.
struct HkcKernel::Plan {
  std::vector<Step> steps;
  /// Steps point into it, so it must not move its elements.
  std::deque<Binding> callees;
  size_t usedCallees = 0;
  /// The call being planned.
  const Call *call = nullptr;
  HkcWorld *world = nullptr;
  HkcStream stream = nullptr;
  const char *workspaceEnd = nullptr;
  /// Temps to fill with poison, each before the step of that number.
  std::deque<std::pair<size_t, const HkcTensor *>> poisoned;
  bool poisonsAll = false;
  /// The arguments of the launch being made.
  std::vector<uint64_t> words;
  std::vector<TensorMap> maps;
  std::vector<void *> pointers;
};

HkcKernel::HkcKernel(std::shared_ptr<const Manifest> manifest, const Target &target,
                     const Entry &entry, HkcDevice *device)
    : target(target), entry(entry), device(device), usesWorkspace(hasTemps(target, entry)),
      manifest(std::move(manifest)), plans(std::make_unique<PlanCache>()) {
  for (const Entry &each : target.entries)
    code.emplace_back(each.variants.size());
  if (auto found = entry.findParameter(rankParameter);
      found && entry.findParameter(ranksParameter) == *found + 1)
    rankIndex = found;
  declarations.reserve(entry.parameters.size());
  for (const Parameter &parameter : entry.parameters)
    parameters.push_back({parameter.name.c_str(),
                          declarations.emplace_back(describe(entry, parameter)).c_str(),
                          parameter.role, parameter.type, int32_t(parameter.shape.size()),
                          parameter.defaultValue.has_value()});
}

HkcKernel::~HkcKernel() {
  std::vector<Function> loaded;
  for (const std::vector<Code> &variants : code)
    for (const Code &each : variants)
      if (each.loaded)
        loaded.push_back(each.function);
  if (loaded.empty() && constants.empty())
    return;
  // There is nobody to tell of a failure, and the device reports it again at the next wait.
  (void)withDevice(*device, [&] {
    Status waited = device->synchronizeAll();
    for (Function function : loaded)
      device->unload(function);
    for (auto [index, memory] : constants)
      (void)device->release(memory);
    for (const auto &[plan, memory] : plans->captured)
      if (memory)
        (void)device->release(memory);
    return waited;
  });
}

Status HkcKernel::uploadConstants() {
  for (size_t index = 0; device && index < entry.parameters.size(); ++index)
    if (const std::string &bytes = entry.parameters[index].contents; !bytes.empty())
      HKC_TRY(withDevice(*device, [&]() -> Status {
        void *memory = nullptr;
        HKC_TRY(device->allocate(bytes.size(), memory));
        constants[index] = memory;
        return device->copyToDevice(memory, bytes.data(), bytes.size());
      }));
  return {};
}

Status HkcKernel::getCode(Step &step) {
  const Entry &kernel = *step.binding->entry;
  const Variant &variant = *step.variant;
  Code &slot = code[&kernel - target.entries.data()][&variant - kernel.variants.data()];
  if (!slot.loaded.load(std::memory_order_acquire)) {
    std::scoped_lock lock(loading);
    if (!slot.loaded.load(std::memory_order_relaxed)) {
      HKC_TRY(device->load(variant, slot.function));
      if (variant.residency != Residency::Any || kernel.isPersistent() ||
          variant.workgroupsPerUnit > 1)
        if (Status asked = device->countResident(slot.function, variant, slot.perUnit);
            asked.failed()) {
          device->unload(slot.function);
          return asked;
        }
      slot.loaded.store(true, std::memory_order_release);
    }
  }
  step.function = slot.function;
  step.perUnit = slot.perUnit;
  return {};
}

Status HkcKernel::planCall(const Binding &caller, const Call &call, std::span<const Word> counters,
                           char *workspace, Plan &plan) {
  if (plan.usedCallees == plan.callees.size())
    plan.callees.emplace_back();
  Binding &callee = plan.callees[plan.usedCallees++];
  HKC_TRY(bindCall(target, caller, call, callee, counters));
  plan.call = &call;
  return planLaunches(callee, workspace, plan);
}

Status HkcKernel::planLaunches(Binding &binding, char *workspace, Plan &plan) {
  const Entry &bound = *binding.entry;
  std::vector<size_t> offsets;
  size_t bytes = 0;
  HKC_TRY(layOutTemps(binding, offsets, bytes));
  for (size_t index = 0; index < bound.parameters.size(); ++index) {
    const Parameter &parameter = bound.parameters[index];
    if (!parameter.isProvided() || isInHeap(parameter))
      continue;
    HkcTensor &tensor = binding.tensors[index];
    if (parameter.contents.empty())
      tensor.data = workspace + offsets[index];
    else if (&bound == &entry && size_t(byteRange(tensor).end) == parameter.contents.size())
      tensor.data = constants.at(index);
    else
      return fail(HKC_ERROR_BUNDLE, entry.name, ": '", parameter.name, "' has the wrong contents");
  }
  workspace += bytes;
  // Measuring stops at the limit on iterations, and a run that leaves its loops early may get
  // further.
  if (workspace > plan.workspaceEnd)
    return fail(HKC_ERROR_SHAPE, entry.name, ": its loops could make more than ", mostCalls,
                " iterations, so its temps cannot be measured");
  HKC_TRY(checkMemory(binding));

  // Another temp's stale bytes could pass for results. A first use as `inout` is likely to read
  // them, so it is worth a fill on any launch.
  std::vector<bool> isUsed(bound.isProgram ? bound.parameters.size() : 0);
  auto poisonNewTemps = [&](const Call &call) {
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      std::optional<uint32_t> index = call.arguments[i].tensor;
      if (!index || isUsed[*index] || bound.parameters[*index].role != HKC_ROLE_TEMP ||
          isInHeap(bound.parameters[*index]) || !bound.parameters[*index].contents.empty())
        continue;
      isUsed[*index] = true;
      if (plan.poisonsAll || target.entries[call.callee].parameters[i].role != HKC_ROLE_OUT)
        plan.poisoned.emplace_back(plan.steps.size(), &binding.tensors[*index]);
    }
  };

  Step step{.binding = &binding, .call = plan.call};
  if (bound.isPersistent()) {
    std::ranges::for_each(bound.calls, poisonNewTemps);
    step.variant = &bound.variants.front();
    step.planMemory = workspace;
    HKC_TRY(getCode(step));
    plan.steps.push_back(step);
    return {};
  }
  auto planEach = [&](const Call &call, std::span<const Word> counters) -> Status {
    poisonNewTemps(call);
    return planCall(binding, call, counters, workspace, plan);
  };
  auto read = [&](std::span<const HkcTensor> elements, std::span<Word> values) {
    return readElements(plan, elements, values);
  };
  if (bound.isProgram)
    return forEachCall(binding, planEach, read);

  if (Status status = chooseVariant(binding, step.variant); status.failed()) {
    // With nothing to do, no assumption matters.
    bool isEmpty = !bound.variants.empty() &&
                   countGridPoints(binding, bound.variants.back()) == 0 &&
                   !hasDuties(bound.variants.back());
    return isEmpty ? Status{} : status;
  }
  if (step.variant->call)
    return planCall(binding, *step.variant->call, {}, workspace, plan);
  step.points = countGridPoints(binding, *step.variant);
  // The other ranks count on a kernel's duties, even if it has no work.
  if (step.points == 0 && !hasDuties(*step.variant))
    return {};
  HKC_TRY(getCode(step));
  step.workgroups = countWorkgroups(step, device->computeUnits);
  plan.steps.push_back(step);
  return {};
}

Status HkcKernel::run(const Step &step, Plan &plan, HkcStream stream) {
  const Binding &binding = *step.binding;
  const Variant &variant = *step.variant;
  size_t count = variant.arguments.size();
  if (plan.pointers.size() <= count) {
    plan.pointers.resize(count + 1);
    plan.words.resize(count);
    plan.maps.resize(count);
  }
  // The driver copies as many bytes as the parameter has, and the low ones come first.
  static_assert(std::endian::native == std::endian::little);
  for (size_t i = 0; i < count; ++i) {
    const LaunchArgument &argument = variant.arguments[i];
    if (argument.kind == LaunchArgument::Kind::TensorMap) {
      HKC_TRY(device->encodeTensorMap(binding.tensors[argument.parameter], argument, plan.maps[i]));
      plan.pointers[i] = &plan.maps[i];
      continue;
    }
    if (argument.kind == LaunchArgument::Kind::Duties && !plan.world)
      return fail(HKC_ERROR_BUNDLE, entry.name, ": a kernel needs a rank, and the entry has none");
    char *block = plan.world ? plan.world->heap : nullptr;
    if (argument.kind == LaunchArgument::Kind::World && !block)
      HKC_TRY(device->waits.getBlock(block));
    plan.words[i] = argumentWord(step, argument, block);
    plan.pointers[i] = &plan.words[i];
  }

  const std::vector<Parameter> &declared = binding.entry->parameters;
  auto found = std::ranges::find(declared, HKC_ROLE_LOG, &Parameter::role);
  const HkcTensor *log =
      found == declared.end() ? nullptr : &binding.tensors[found - declared.begin()];
  if (log)
    HKC_TRY(device->fillInStream(
        log->data, 0, std::min<size_t>(log->shape[0], logHeaderWords) * sizeof(uint64_t), stream));
  HKC_TRY(step.planMemory ? launchPersistent(*device, target, step, plan.world, stream, *plans)
                          : device->launch(step.function, variant, step.workgroups,
                                           plan.pointers.data(), stream, step.needsWhole));
  if (!log)
    return {};
  Status logged = logs.report(*device, *binding.entry, *log, stream);
  return plan.world ? plan.world->explain(logged) : device->waits.explain(logged);
}

Status HkcKernel::runSteps(Plan &plan, HkcStream stream) {
  HkcWorld *world = plan.world;
  bool isSpread = world && !world->sharesMemory;
  for (std::span<Step> steps = plan.steps, team; !steps.empty();
       steps = steps.subspan(team.size())) {
    team = steps.first(world ? countTeam(steps) : 1);
    size_t end = plan.steps.size() - steps.size() + team.size();
    for (; !plan.poisoned.empty() && plan.poisoned.front().first < end; plan.poisoned.pop_front())
      if (const HkcTensor &temp = *plan.poisoned.front().second; byteRange(temp).end > 0)
        HKC_TRY(device->fillInStream(temp.data, tempPoison, byteRange(temp).end, stream));
    for (size_t i = 1; i < team.size(); ++i) {
      HkcStream side = nullptr;
      HKC_TRY(world->fork(stream, i - 1, side));
      HKC_TRY(run(team[i], plan, side));
    }
    const Binding &binding = *team[0].binding;
    HKC_TRY(isSpread && binding.entry->collective ? world->runCollective(binding, stream)
                                                  : run(team[0], plan, stream));
    for (size_t i = 1; i < team.size(); ++i)
      HKC_TRY(world->join(stream, i - 1));
  }
  return {};
}

Status HkcKernel::queuePlan(Plan &plan, HkcStream stream) {
  HkcWorld *world = plan.world;
  bool hasTeam = false, needsWhole = false;
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    hasTeam |= world && countTeam(std::span(plan.steps).subspan(index)) > 1;
    needsWhole |= plan.steps[index].needsWhole || plan.steps[index].planMemory;
  }
  auto launch = [&] {
    if (!hasTeam)
      return runSteps(plan, stream);
    return world->withForkable(stream, [&](HkcStream main) { return runSteps(plan, main); });
  };
  // Left to the drivers, two runs could go in one order on one GPU, and in the other on the next.
  bool isUpToDriver = device->launchesWhole && (!world || world->ranks == 1);
  bool takesTurn = (hasTeam || (needsWhole && !isUpToDriver)) && (!world || world->sharers == 1);
  return takesTurn && !device->isCapturing(stream) ? device->waits.inTurn(stream, launch)
                                                   : launch();
}

Status HkcKernel::readElements(Plan &plan, std::span<const HkcTensor> elements,
                               std::span<Word> values) {
  auto fetch = [&]() -> Status {
    HKC_TRY(fitResident(plan.steps, *device, device->computeUnits, false));
    HKC_TRY(queuePlan(plan, plan.stream));
    for (size_t i = 0; i < elements.size(); ++i)
      HKC_TRY(device->readInStream(&(values[i] = 0), elements[i].data,
                                   (typeBits(HkcType(elements[i].type)) + 7) / 8, plan.stream));
    return device->synchronize(plan.stream);
  };
  HKC_TRY(device->waits.explain(fetch()));
  for (size_t i = 0; i < elements.size(); ++i) {
    auto type = HkcType(elements[i].type);
    values[i] = type == HKC_BOOL ? Word(values[i] != 0) : normalize(type, values[i]);
  }
  plan.steps.clear();
  plan.poisoned.clear();
  plan.usedCallees = 0;
  return {};
}

Status HkcKernel::bindAs(int rank, int ranks, Arguments arguments, Binding &binding) const {
  if (!rankIndex)
    return bind(entry, arguments, binding);
  thread_local std::vector<HkcArgument> all;
  all.assign(arguments.begin(), arguments.end());
  all.resize(std::max<size_t>(all.size(), *rankIndex + 2));
  all[*rankIndex] = hkcIntArgument(rank);
  all[*rankIndex + 1] = hkcIntArgument(ranks);
  return hkc::bundle::bind(entry, all, binding);
}

Status HkcKernel::getLoneWorld(const Binding &binding, HkcStream stream, HkcWorld *&world) {
  size_t bytes = countHeapBytes(binding, false);
  std::scoped_lock lock(loading);
  HkcWorld::Worlds &worlds = loneWorlds[stream];
  if (worlds.empty() || !worlds.back()->heap || worlds.back()->getCapacity() < bytes ||
      worlds.back()->alarm.hasRung()) {
    if (device->isCapturing(stream))
      return fail(
          HKC_ERROR_ARGUMENT, entry.name,
          ": it needs memory that lasts; launch it once in this stream before capturing it");
    HkcWorld &made = *worlds.emplace_back(std::make_unique<HkcWorld>(*device, 0, 1));
    made.alarm.rank = -1;
    Status status = made.open({.heapBytes = std::bit_ceil(bytes)});
    if (status = status.failed() ? status : made.connect(nullptr, nullptr); status.failed()) {
      made.heap = nullptr;
      return status;
    }
  }
  world = worlds.back().get();
  return {};
}

Status HkcKernel::countWorkspaceBytes(Arguments arguments, size_t &bytes) const {
  thread_local Binding binding;
  HKC_TRY(bind(entry, arguments, binding));
  return measureTemps(target, binding, bytes);
}

Status HkcKernel::launchBound(Binding &binding, HkcStream stream,
                              std::optional<std::span<char>> workspace, HkcWorld *world,
                              bool isOnHostMemory) {
  HKC_TRY(world ? world->explain({}) : device->waits.explain({}));
  bool reads = entry.readsElements();
  if (reads && (world || rankIndex))
    return fail(HKC_ERROR_ARGUMENT, entry.name,
                ": it reads an element on the host, so it cannot run on several ranks");
  if (reads && device->isCapturing(stream))
    return fail(HKC_ERROR_ARGUMENT, entry.name,
                ": it reads an element on the host, so a graph cannot capture it");
  if (rankIndex && !world)
    HKC_TRY(getLoneWorld(binding, stream, world));
  if (world) {
    HKC_TRY(world->checkStream(stream));
    HKC_TRY(world->place(binding));
  }
  size_t bytes = 0;
  // Measuring visits every iteration, which may be many more than will run.
  if (usesWorkspace || !reads)
    HKC_TRY(measureTemps(target, binding, bytes));
  void *temps = workspace ? workspace->data() : nullptr;
  if (workspace && bytes > 0 &&
      (workspace->size() < bytes || !temps || uintptr_t(temps) % tempAlignment != 0))
    return fail(HKC_ERROR_ARGUMENT, entry.name, ": it needs a workspace of ", bytes,
                " bytes, aligned to ", tempAlignment);
  bool allocates = !workspace && bytes > 0;
  if (allocates)
    HKC_TRY(device->allocateInStream(bytes, stream, temps));

  thread_local Plan threadPlan;
  Plan &plan = threadPlan;
  plan.steps.clear();
  plan.usedCallees = 0;
  plan.call = nullptr;
  plan.world = world;
  plan.stream = stream;
  plan.workspaceEnd = static_cast<char *>(temps) + bytes;
  plan.poisoned.clear();
  const char *poisons = isOnHostMemory ? std::getenv("HKC_POISON_TEMPS") : "0";
  plan.poisonsAll = !poisons || std::string_view(poisons) != "0";
  Status status = planLaunches(binding, static_cast<char *>(temps), plan);
  auto runPlan = [&]() -> Status {
    int sharers = world ? world->sharers : 1;
    HKC_TRY(fitResident(plan.steps, *device, device->computeUnits / sharers, sharers > 1));
    if (world)
      HKC_TRY(world->assignDuties(binding, plan.steps));
    // By now the code is loaded, which on a shared card may wait for the other ranks' kernels.
    if (world && isOnHostMemory)
      HKC_TRY(world->agree(binding));
    // A kernel that has given up by now is still the next call's to report, as a slower one would
    // be.
    Status queued = queuePlan(plan, stream);
    if (!queued.failed())
      return {};
    return world ? world->explain(queued) : device->waits.explain(queued);
  };
  if (!status.failed())
    status = runPlan();

  if (allocates)
    if (Status released = device->releaseInStream(temps, stream); !status.failed())
      return released;
  return status;
}

Status HkcKernel::launch(Arguments arguments, HkcStream stream,
                         std::optional<std::span<char>> workspace, HkcWorld *world) {
  thread_local Binding threadBinding;
  Binding &binding = threadBinding;
  HKC_TRY(bindAs(world ? world->rank : 0, world ? world->ranks : 1, arguments, binding));
  return withDevice(*device, [&] { return launchBound(binding, stream, workspace, world); });
}

Status HkcKernel::time(Arguments arguments, int repeats, double &seconds) {
  Binding binding;
  HKC_TRY(bindAs(0, 1, arguments, binding));
  return withDevice(*device, [&] {
    void *start = nullptr, *end = nullptr;
    auto measure = [&]() -> Status {
      if (repeats > 1)
        HKC_TRY(launchBound(binding, nullptr, std::nullopt));
      HKC_TRY(device->recordEvent(start));
      for (int i = 0; i < repeats; ++i)
        HKC_TRY(launchBound(binding, nullptr, std::nullopt));
      HKC_TRY(device->recordEvent(end));
      HKC_TRY(device->waits.explain(device->synchronize(nullptr)));
      float milliseconds = 0;
      HKC_TRY(device->measureEvents(start, end, milliseconds));
      seconds = milliseconds * 1e-3 / repeats;
      return {};
    };
    Status status = measure();
    for (void *event : {start, end})
      if (event)
        device->destroyEvent(event);
    return status;
  });
}
