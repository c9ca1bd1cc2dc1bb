// HIP's calls that load code and launch kernels.

#include "Device/Visibility.h"
#include "Hip/Runtime.h"
#include "Profile/Feeders.h"
#include "Profile/Report.h"
#include "hkc/Simulator/Simulator.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sched.h>

namespace hkc::sim {

struct Session {
  bool skims = false, rehearses = false;
  std::mutex mutex;
  std::vector<Profile> profiles;
  size_t queued = 0;
  Feeders feeders;
};

namespace {

constexpr uint64_t defaultStepLimit = 500'000'000;
/// Another rank may be slow to start the kernel that this one waits for.
constexpr uint64_t defaultPatience = 3, patienceAmongRanks = 60;

Status loadModule(void **module, const void *image, size_t size) {
  if (!module || !image)
    return fail(Status::InvalidValue);
  const Chip *chip = getCurrentChip();
  if (!chip)
    return Status::NoDevice;
  std::string error;
  bool isForOtherChip = false;
  std::shared_ptr<CodeObject> code = CodeObject::load(image, size, *chip, error, isForOtherChip);
  if (!code)
    return fail(isForOtherChip ? Status::NoBinaryForGpu : Status::InvalidImage, error);
  getThreadState().lastFault.clear();
  *module = Runtime::get().modules.add(std::move(code));
  return Status::Success;
}

/// The module that a function handle points into.
std::shared_ptr<CodeObject> findOwner(const Kernel *kernel) {
  for (auto &code : Runtime::get().modules.getAll())
    for (const Kernel &candidate : code->getKernels())
      if (&candidate == kernel)
        return code;
  return nullptr;
}

bool readSetting(const char *name, uint64_t fallback, uint64_t &value) {
  const char *text = std::getenv(name);
  value = fallback;
  if (!text || !*text)
    return true;
  char *end = nullptr;
  errno = 0;
  value = std::strtoull(text, &end, 10);
  if (*end == '\0' && *text != '-' && errno == 0)
    return true;
  fail(Status::InvalidValue, formatText("%s is '%s', and must be a whole number", name, text));
  return false;
}

/// Gives the index of the variable's value among `words`. The first is the default.
bool readChoice(const char *name, std::initializer_list<std::string_view> words, size_t &index) {
  const char *text = std::getenv(name);
  index = text && *text ? std::ranges::find(words, text) - words.begin() : 0;
  if (index < words.size())
    return true;
  std::string list;
  for (std::string_view word : words)
    list += (list.empty() ? "" : word == words.end()[-1] ? " or " : ", ") + std::string(word);
  fail(Status::InvalidValue, formatText("%s is '%s', and must be %s", name, text, list.c_str()));
  return false;
}

unsigned countCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

bool readSettings(Launch &launch, bool amongRanks) {
  uint64_t threads = 0, patience = 0;
  if (!readSetting("HKC_SIM_SEED", 0, launch.seed) ||
      !readSetting("HKC_SIM_STEP_LIMIT", defaultStepLimit, launch.stepLimit) ||
      !readSetting("HKC_SIM_THREADS", countCores(), threads) ||
      !readSetting("HKC_SIM_WAIT_SECONDS", amongRanks ? patienceAmongRanks : defaultPatience,
                   patience))
    return false;
  if (launch.stepLimit == 0)
    launch.stepLimit = UINT64_MAX;
  launch.hostThreads = std::clamp<uint64_t>(threads, 1, 1024);
  launch.patienceSeconds = double(patience);
  return true;
}

Status checkShape(const Launch &launch, unsigned dynamicLds) {
  const Kernel &kernel = *launch.kernel;
  const char *name = kernel.name.c_str();
  for (unsigned axis = 0; axis < 3; ++axis)
    if (launch.grid[axis] == 0 || launch.block[axis] == 0 ||
        launch.block[axis] > Chip::maxWorkgroupSize ||
        uint64_t(launch.grid[axis]) * launch.block[axis] > UINT32_MAX ||
        (axis > 0 && launch.grid[axis] > 1 << 16))
      return fail(Status::InvalidConfiguration,
                  formatText("cannot launch '%s' with %u workgroups of %u threads along %c", name,
                             launch.grid[axis], launch.block[axis], 'x' + axis));
  if (launch.getThreads() > kernel.maxThreads)
    return fail(Status::InvalidConfiguration,
                formatText("'%s' is launched with %u threads in a workgroup, and allows %u", name,
                           launch.getThreads(), kernel.maxThreads));
  if (uint64_t lds = uint64_t(kernel.ldsBytes) + dynamicLds; lds > launch.chip->ldsBytes)
    return fail(Status::InvalidValue,
                formatText("'%s' needs %lu bytes of LDS, and %s has %u", name, lds,
                           launch.chip->productName, launch.chip->ldsBytes));
  if (launch.getWorkgroupsPerUnit() == 0)
    return fail(Status::LaunchOutOfResources,
                formatText("%u waves of '%s', with %u registers each, do not fit a compute unit",
                           launch.getWaves(), name, kernel.registers));
  return Status::Success;
}

/// Takes either a pointer to each argument, or a list that names one buffer with all of them.
std::optional<std::vector<uint8_t>> packArguments(const Kernel &kernel, void **pointers,
                                                  void **extra) {
  enum Key : uint8_t { BufferPointer = 1, BufferSize = 2, End = 3 };
  size_t needed = 0;
  for (const KernelArgument &argument : kernel.arguments)
    if (!argument.isHidden())
      needed = std::max<size_t>(needed, argument.offset + argument.size);
  if (pointers && extra)
    return std::nullopt;

  if (!extra) {
    std::vector<uint8_t> bytes(needed);
    for (const KernelArgument &argument : kernel.arguments) {
      if (argument.isHidden())
        continue;
      if (!pointers || !*pointers)
        return std::nullopt;
      std::memcpy(bytes.data() + argument.offset, *pointers++, argument.size);
    }
    return bytes;
  }
  const uint8_t *buffer = nullptr;
  const size_t *size = nullptr;
  for (; extra[0] && toAddress(extra[0]) != End; extra += 2) {
    if (toAddress(extra[0]) == BufferPointer)
      buffer = static_cast<const uint8_t *>(extra[1]);
    else if (toAddress(extra[0]) == BufferSize)
      size = static_cast<const size_t *>(extra[1]);
    else
      return std::nullopt;
  }
  if (!buffer || !size)
    return std::nullopt;
  // HIP copies what it is given, so a launcher may leave off arguments that the kernel ignores.
  return std::vector<uint8_t>(buffer, buffer + std::min<size_t>(*size, kernel.argumentBytes));
}

std::string runAndRecord(const Launch &launch, const std::shared_ptr<CodeObject> &code,
                         Session *recording, const std::string &path, Rehearsal &rehearsal,
                         Profile profile) {
  if (!recording && path.empty())
    return runLaunch(launch);
  bool skims = recording && recording->skims && !recording->feeders.contains(profile);
  std::string fault =
      profileLaunch(launch, skims, profile, skims && recording->rehearses ? &rehearsal : nullptr);
  if (!fault.empty())
    return fault;
  profile.code = code;
  if (!path.empty()) {
    static std::mutex mutex;
    std::lock_guard lock(mutex);
    if (!(std::ofstream(path, std::ios::app) << writeJson({&profile, 1}) << std::flush))
      return "error: cannot append to '" + path + "', which HKC_SIM_PROFILE names\n";
  }
  if (recording) {
    std::lock_guard lock(recording->mutex);
    auto order = [](const Profile &each) { return std::pair(each.device, each.queuedAt); };
    auto place = std::ranges::upper_bound(recording->profiles, order(profile), {}, order);
    recording->profiles.insert(place, std::move(profile));
  }
  return {};
}

/// ROCm 6 ends the process on a trap, and later releases do if they are told to.
void abortIfTrapped(std::string_view fault) {
  const char *skips = std::getenv("HIP_SKIP_ABORT_ON_GPU_ERROR");
  if (skips && std::string_view(skips) == "0" && fault.find(": error: trap: ") != fault.npos)
    std::abort();
}

Status launchKernel(const Kernel *kernel, Extent grid, Extent block, unsigned dynamicLds,
                    void *stream, void **pointers, void **extra, bool isCooperative) {
  std::shared_ptr<CodeObject> code = findOwner(kernel);
  if (!code)
    return fail(Status::InvalidHandle);
  Launch launch{.chip = &code->getChip(),
                .code = code.get(),
                .kernel = kernel,
                .grid = grid,
                .block = block,
                .ldsBytes = kernel->ldsBytes + dynamicLds};
  if (Status status = checkShape(launch, dynamicLds); status != Status::Success)
    return status;
  std::shared_ptr<Stream> queue = Runtime::get().streams.find(stream);
  if (queue)
    launch.allowedUnits = queue->allowedUnits;
  if (isCooperative && launch.getWorkgroups() > launch.getResidentLimit())
    return fail(Status::CooperativeLaunchTooLarge);
  std::optional<std::vector<uint8_t>> arguments = packArguments(*kernel, pointers, extra);
  if (!arguments)
    return fail(Status::InvalidValue,
                "the arguments of '" + kernel->name + "' are missing or malformed");
  MemorySnapshot memory = Runtime::get().captureMemory();
  enum Watching : uint8_t { WhereUsed, All, Off };
  size_t watching = 0, placement = 0, leniency = 0;
  if (!readSettings(launch, !memory.shared.empty()) ||
      !readChoice("HKC_SIM_VISIBILITY", {"auto", "all", "off"}, watching) ||
      !readChoice("HKC_SIM_PLACEMENT", {"rotation", "random"}, placement) ||
      !readChoice("HKC_SIM_STRICT", {"1", "0"}, leniency))
    return Status::InvalidValue;
  launch.isStrict = leniency == 0;
  if (!launch.isStrict || getThreadState().skims)
    watching = Off;
  launch.device = queue ? queue->device : getThreadState().device;
  launch.placesRandomly = placement != 0;
  bool watchesPrivate = watching == All || (watching == WhereUsed && Watch::synchronizes(*code));
  std::vector<std::shared_ptr<Shadow>> shadows;
  for (const auto &mapping : memory.shared)
    if (watching != Off)
      shadows.push_back(mapping->shadow);
  if (watchesPrivate)
    for (AddressMap all(memory.ranges); Range range : all.getRanges())
      if (std::ranges::none_of(memory.shared, [&](auto &mapping) {
            return mapping->getRange().begin == range.begin;
          }))
        shadows.push_back(Shadow::ofPrivate(range));
  const char *profilePath = std::getenv("HKC_SIM_PROFILE");
  std::shared_ptr<Session> recording = getThreadState().session;
  size_t number = recording ? recording->queued++ : 0;

  getThreadState().lastFault.clear();
  return Runtime::get().submit(stream, [launch, code, recording, number, memory = std::move(memory),
                                        arguments = std::move(*arguments),
                                        profilePath = std::string(profilePath ? profilePath : ""),
                                        shadows, timeline = queue ? queue->timeline : nullptr,
                                        seen = Timeline::getSeenByHost(),
                                        queuedAt = history::now()]() mutable {
    ArgumentBlock block(launch, arguments);
    memory.ranges.push_back(block.getRange());
    AddressMap map(std::move(memory.ranges));
    launch.memory = &map;
    // On the null stream, the host has waited for the other streams, and waits for this launch.
    Timeline alone;
    std::optional<Watch> watch;
    if (!shadows.empty())
      launch.watch = timeline ? &watch.emplace(launch, shadows, *timeline, seen, queuedAt)
                              : &watch.emplace(launch, shadows, alone, Timeline::getSeenByHost(),
                                               history::now());
    Rehearsal rehearsal;
    for (const auto &heap : memory.shared)
      rehearsal.heaps.emplace_back(heap->getRange(), heap->device);
    std::string fault = runAndRecord(launch, code, recording.get(), profilePath, rehearsal,
                                     {.device = launch.device,
                                      .stream = timeline ? timeline->number : 0,
                                      .queuedAt = queuedAt,
                                      .number = number});
    watch.reset();
    alone.markSeen();
    std::fputs(fault.c_str(), stderr);
    abortIfTrapped(fault);
    return fault;
  });
}

} // namespace

HKC_SIM_EXPORT void hkcSimBeginProfile(int skipsArithmetic) {
  ThreadState &state = getThreadState();
  state.session = std::make_shared<Session>();
  state.skims = state.session->skims = skipsArithmetic;
}

HKC_SIM_EXPORT void hkcSimBeginRehearsal() {
  hkcSimBeginProfile(1);
  getThreadState().session->rehearses = true;
}

HKC_SIM_EXPORT int hkcSimRepeatProfile() {
  Session *session = getThreadState().session.get();
  if (!session || !session->feeders.extend(session->profiles, session->rehearses))
    return 0;
  session->profiles.clear();
  session->queued = 0;
  return 1;
}

HKC_SIM_EXPORT int hkcSimProfileReads(const void *pointer, size_t bytes) {
  Session *session = getThreadState().session.get();
  return session && session->feeders.read({toAddress(pointer), toAddress(pointer) + bytes});
}

HKC_SIM_EXPORT const char *hkcSimGetProfile(HkcSimProfileFormat format) {
  thread_local std::string text;
  Session *session = getThreadState().session.get();
  if (!session)
    return nullptr;
  std::lock_guard lock(session->mutex);
  text = format == HkcSimProfileJson   ? writeJson(session->profiles)
         : format == HkcSimProfileText ? writeText(session->profiles)
                                       : writeTrace(session->profiles);
  return text.c_str();
}

HKC_SIM_EXPORT void hkcSimEndProfile() {
  getThreadState().session = nullptr;
  getThreadState().skims = false;
}

HKC_SIM_EXPORT Status hipModuleLoadData(void **module, const void *image) {
  return loadModule(module, image, 0);
}

HKC_SIM_EXPORT Status hipModuleLoadDataEx(void **module, const void *image, unsigned, void *,
                                          void **) {
  return loadModule(module, image, 0);
}

HKC_SIM_EXPORT Status hipModuleLoad(void **module, const char *path) {
  if (!path)
    return fail(Status::InvalidValue);
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (char chunk[4096]; file.read(chunk, sizeof(chunk)) || file.gcount() > 0;)
    bytes.append(chunk, file.gcount());
  if (bytes.empty())
    return fail(Status::FileNotFound, formatText("cannot read a code object from '%s'", path));
  return loadModule(module, bytes.data(), bytes.size());
}

HKC_SIM_EXPORT Status hipModuleUnload(void *module) {
  return Runtime::get().modules.remove(module) ? Status::Success : fail(Status::InvalidHandle);
}

HKC_SIM_EXPORT Status hipModuleGetFunction(const Kernel **function, void *module,
                                           const char *name) {
  if (!function || !name)
    return fail(Status::InvalidValue);
  std::shared_ptr<CodeObject> code = Runtime::get().modules.find(module);
  if (!code)
    return fail(Status::InvalidHandle);
  *function = code->findKernel(name);
  return *function ? Status::Success : fail(Status::NotFound);
}

HKC_SIM_EXPORT Status hipModuleGetGlobal(void **pointer, size_t *bytes, void *module,
                                         const char *name) {
  std::shared_ptr<CodeObject> code = Runtime::get().modules.find(module);
  if (!code || !name)
    return fail(name ? Status::InvalidHandle : Status::InvalidValue);
  Range range = code->findVariable(name);
  if (pointer)
    *pointer = toPointer(range.begin);
  if (bytes)
    *bytes = range.size();
  return range.begin ? Status::Success : fail(Status::NotFound);
}

HKC_SIM_EXPORT Status hipFuncGetAttribute(int *value, unsigned attribute, const Kernel *kernel) {
  std::shared_ptr<CodeObject> code = findOwner(kernel);
  if (!code)
    return fail(Status::InvalidHandle);
  // In the order of hipFunction_attribute.
  const unsigned values[] = {kernel->maxThreads, kernel->ldsBytes, 0, kernel->privateBytes,
                             kernel->registers};
  if (!value || attribute >= std::size(values))
    return fail(Status::InvalidValue);
  *value = int(values[attribute]);
  return Status::Success;
}

HKC_SIM_EXPORT Status hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *count,
                                                                         const Kernel *kernel,
                                                                         int threads,
                                                                         size_t dynamicLds) {
  std::shared_ptr<CodeObject> code = findOwner(kernel);
  if (!code)
    return fail(Status::InvalidHandle);
  if (!count || threads <= 0)
    return fail(Status::InvalidValue);
  const Chip &chip = code->getChip();
  *count = dynamicLds > chip.ldsBytes
               ? 0
               : int(chip.workgroupsPerUnitByHip(divideUp(threads, chip.lanes()), kernel->registers,
                                                 kernel->scalars, kernel->ldsBytes + dynamicLds));
  return Status::Success;
}

HKC_SIM_EXPORT Status hipModuleLaunchKernel(const Kernel *kernel, unsigned gridX, unsigned gridY,
                                            unsigned gridZ, unsigned blockX, unsigned blockY,
                                            unsigned blockZ, unsigned dynamicLds, void *stream,
                                            void **pointers, void **extra) {
  return launchKernel(kernel, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, dynamicLds, stream,
                      pointers, extra, false);
}

HKC_SIM_EXPORT Status hipModuleLaunchCooperativeKernel(const Kernel *kernel, unsigned gridX,
                                                       unsigned gridY, unsigned gridZ,
                                                       unsigned blockX, unsigned blockY,
                                                       unsigned blockZ, unsigned dynamicLds,
                                                       void *stream, void **pointers) {
  return launchKernel(kernel, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, dynamicLds, stream,
                      pointers, nullptr, true);
}

} // namespace hkc::sim
