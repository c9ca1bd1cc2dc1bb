// Launches an entry on the simulator while the simulator takes a profile.

#include "hkc/Profile/Profile.h"

#include "hkc/Host/Device.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Files.h"
#include "hkc/Host/Worlds.h"
#include "hkc/Simulator/Simulator.h"
#include "hkc/Support/Words.h"
#include "hkc/Target/Names.h"
#include "hkc/Target/Target.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

#include <deque>
#include <dlfcn.h>
#include <set>
#include <sys/mman.h>

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

namespace {

/// The calls of the very library that the runtime has loaded.
struct Simulator {
  decltype(&hkcSimSelectChip) selectChip = nullptr;
  decltype(&hkcSimBeginProfile) beginProfile = nullptr;
  decltype(&hkcSimBeginRehearsal) beginRehearsal = nullptr;
  decltype(&hkcSimRegisterHost) registerHost = nullptr;
  decltype(&hkcSimRepeatProfile) repeatProfile = nullptr;
  decltype(&hkcSimProfileReads) profileReads = nullptr;
  decltype(&hkcSimGetProfile) getProfile = nullptr;
  decltype(&hkcSimEndProfile) endProfile = nullptr;

  static Expected<Simulator> find() {
    // The dynamic linker knows a loaded library by its soname, wherever it came from.
    void *library = dlopen("libhkc-sim.so", RTLD_NOW | RTLD_NOLOAD);
    auto get = [&]<typename Function>(const char *name, Function &function) {
      function = library ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
      return function != nullptr;
    };
    Simulator simulator;
    bool isComplete = get("hkcSimSelectChip", simulator.selectChip) &&
                      get("hkcSimBeginProfile", simulator.beginProfile) &&
                      get("hkcSimBeginRehearsal", simulator.beginRehearsal) &&
                      get("hkcSimRegisterHost", simulator.registerHost) &&
                      get("hkcSimRepeatProfile", simulator.repeatProfile) &&
                      get("hkcSimProfileReads", simulator.profileReads) &&
                      get("hkcSimGetProfile", simulator.getProfile) &&
                      get("hkcSimEndProfile", simulator.endProfile);
    if (library)
      dlclose(library);
    if (!isComplete)
      return fault("the simulator that the runtime loaded cannot take profiles");
    return simulator;
  }
};

/// Arguments for a launch that skips arithmetic. Their tensors may be far larger than this
/// machine's memory, because hardly any of it is touched.
class StandIns {
public:
  StandIns() = default;
  StandIns(const StandIns &) = delete;
  ~StandIns() {
    for (MutableArrayRef<char> mapping : mappings)
      munmap(mapping.data(), mapping.size());
  }

  Error provide(const Arguments &arguments);
  /// For a repeat of the launch: restores the inputs, and makes up those that are now computed
  /// with.
  Error refill(const Arguments &arguments, const Simulator &simulator);
  void warnOfInventions() const {
    if (!invented.empty())
      warn("no file was given for " + join(invented, ", ") +
           ", so any indices and lengths there are small random numbers; give real ones as "
           "NAME=FILE");
    if (!inventedData.empty())
      warn("no file was given for " + join(inventedData, ", ") +
           ", and indices or branches follow from random numbers there; give real ones as "
           "NAME=FILE");
  }

  std::vector<HkcArgument> list;

private:
  /// Inputs that may decide addresses or trip counts, and were made up: indices, and other data.
  std::set<std::string> invented, inventedData;
  std::vector<MutableArrayRef<char>> mappings;
  std::vector<Tensor> tensors;
};

bool holdsIndices(HkcType type) { return !bundle::isFloat(type) && bundle::typeBits(type) >= 32; }

Error StandIns::provide(const Arguments &arguments) {
  list = arguments.list();
  for (auto [index, parameter] : enumerate(arguments.entry().parameters)) {
    if (!parameter.isTensor() || parameter.isProvided())
      continue;
    HkcTensor &view = list[index].as.tensor;
    Shape shape(view.shape, view.shape + view.rank);
    const Tensor *given = parameter.role == HKC_ROLE_OUT ? nullptr : arguments.tensor(index);
    if (given && parameter.role != HKC_ROLE_INOUT)
      continue;
    int bits = bundle::typeBits(parameter.type);
    if (given || (holdsIndices(parameter.type) && parameter.role != HKC_ROLE_OUT)) {
      HKC_LET(tensor,
              given ? given->convert(parameter.type) : Tensor::create(parameter.type, shape));
      if (!given) {
        tensor.fillRandomly(index);
        invented.insert("'" + parameter.name + "'");
      }
      view.data = tensors.emplace_back(std::move(tensor)).view().data;
      continue;
    }
    std::optional<int64_t> bytes = byteCount(bits, shape);
    view.data = bytes ? mmap(nullptr, *bytes + 1, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                      : MAP_FAILED;
    if (view.data == MAP_FAILED)
      return fault("'" + parameter.name + "' is too large, at " + describeShape(shape));
    mappings.emplace_back(static_cast<char *>(view.data), *bytes + 1);
  }
  return Error::success();
}

Error StandIns::refill(const Arguments &arguments, const Simulator &simulator) {
  constexpr size_t mostInventedBytes = 1 << 30;
  for (auto [index, parameter] : enumerate(arguments.entry().parameters)) {
    if (!parameter.isTensor() || parameter.isProvided() || parameter.role == HKC_ROLE_OUT)
      continue;
    const HkcTensor &view = list[index].as.tensor;
    size_t bytes = bundle::byteRange(view).end;
    if (const Tensor *given = arguments.tensor(index)) {
      if (parameter.role == HKC_ROLE_INOUT)
        copy(given->bytes(), static_cast<char *>(view.data));
    } else if (bytes <= mostInventedBytes && simulator.profileReads(view.data, bytes)) {
      HKC_LET(tensor, Tensor::create(parameter.type, {view.shape, view.shape + view.rank}));
      tensor.fillRandomly(index);
      copy(tensor.bytes(), static_cast<char *>(view.data));
      if (!holdsIndices(parameter.type))
        inventedData.insert("'" + parameter.name + "'");
    }
  }
  return Error::success();
}

/// Launches the entry, and returns its profile in each of the formats. With no stand-ins it is
/// exact.
Expected<std::vector<std::string>> takeProfile(StringRef bundleBytes, const Arguments &arguments,
                                               StandIns *standIns, StringRef chip,
                                               ArrayRef<HkcSimProfileFormat> formats) {
  HKC_LET(target, targetOfChip(chip));
  HKC_LET(device, openDevice(("sim:" + target).str()));
  HKC_LET(simulator, Simulator::find());
  simulator.selectChip(chip.lower().c_str());
  HKC_LET(kernel, LoadedKernel::load(bundleBytes, device));
  if (const bundle::Entry &entry = *arguments.binding().entry; standIns && entry.readsElements())
    return fault("the calls of '" + entry.name +
                 "' depend on results, which an estimate does not compute; profile it with "
                 "--exact, or take its kernels one by one");
  // Like the stand-ins, temps should take no memory until they are touched.
  setenv("HKC_POISON_TEMPS", "0", /*replace=*/1);
  simulator.beginProfile(standIns != nullptr);
  scope_exit end([&] { simulator.endProfile(); });
  ArrayRef<HkcArgument> list = standIns ? ArrayRef(standIns->list) : arguments.list();
  for (;;) {
    HKC_RETURN_IF_ERROR(toError(hkcRunOnHostMemory(kernel.handle(), list.data(), list.size())));
    if (!standIns || !simulator.repeatProfile())
      break;
    HKC_RETURN_IF_ERROR(standIns->refill(arguments, simulator));
  }
  std::vector<std::string> texts;
  for (HkcSimProfileFormat format : formats)
    texts.emplace_back(simulator.getProfile(format));
  return texts;
}

struct ProfiledRank {
  Problem problem;
  StandIns standIns;
  std::optional<LoadedKernel> kernel;
};

/// Puts the symmetric tensors in the heap, and lets the simulator reach the others where they are.
Error placeArguments(ProfiledRank &rank, HkcWorld *world, const Simulator &simulator) {
  const Arguments &arguments = rank.problem.arguments;
  for (auto [index, parameter] : enumerate(arguments.entry().parameters)) {
    if (!parameter.isTensor() || parameter.isProvided())
      continue;
    HkcTensor &tensor = rank.standIns.list[index].as.tensor;
    size_t bytes = bundle::byteRange(tensor).end;
    void *given = tensor.data;
    if (!parameter.isSymmetric) {
      simulator.registerHost(given, bytes);
      continue;
    }
    HKC_RETURN_IF_ERROR(toError(hkcWorldAllocate(world, bytes, &tensor.data)));
    if (!bundle::isFloat(parameter.type))
      std::memcpy(tensor.data, given, bytes);
  }
  return Error::success();
}

Expected<std::vector<std::string>> profileRanks(const ProfileRequest &request, StringRef target,
                                                ArrayRef<HkcSimProfileFormat> formats) {
  if (request.exact)
    return usageError("--exact is for one rank; 'hkc run --ranks' runs several, with all checks");
  std::deque<ProfiledRank> ranks;
  std::vector<HkcDevice *> devices;
  for (int number = 0; number < request.ranks; ++number) {
    HKC_LET(problem,
            loadProblem(request.source,
                        assignmentsOfRank(request.assignments, number, request.ranks), target));
    ProfiledRank &rank = ranks.emplace_back(std::move(problem));
    HKC_RETURN_IF_ERROR(rank.standIns.provide(rank.problem.arguments));
    HKC_RETURN_IF_ERROR(
        openDeviceOfRank(("sim:" + target).str(), number).moveInto(devices.emplace_back()));
  }
  HKC_LET(simulator, Simulator::find());
  simulator.selectChip(StringRef(request.chip).lower().c_str());
  std::vector<HkcKernel *> kernels;
  for (auto [rank, device] : zip(ranks, devices)) {
    HKC_LET(code, compileFor(rank.problem.instance, rank.problem.arguments.binding()));
    HKC_LET(kernel, LoadedKernel::load(code.bytes, device));
    kernels.push_back(rank.kernel.emplace(std::move(kernel)).handle());
  }
  HkcWorldOptions options{};
  std::vector<HkcArgument> &first = ranks[0].standIns.list;
  HKC_RETURN_IF_ERROR(toError(hkcWorldHeapBytes(kernels[0], request.ranks, first.data(),
                                                first.size(), &options.heapBytes)));
  HKC_LET(worlds, Worlds::create(devices, nullptr, options));
  for (auto [number, rank] : enumerate(ranks))
    HKC_RETURN_IF_ERROR(placeArguments(rank, worlds[number], simulator));

  simulator.beginRehearsal();
  scope_exit end([&] { simulator.endProfile(); });
  for (;;) {
    for (auto [number, rank] : enumerate(ranks)) {
      HkcWorld *world = worlds[number];
      std::vector<HkcArgument> &list = rank.standIns.list;
      HKC_RETURN_IF_ERROR(toError(
          hkcWorldLaunch(world, kernels[number], list.data(), list.size(), hkcWorldStream(world))));
      HKC_RETURN_IF_ERROR(toError(hkcWorldSynchronize(world, hkcWorldStream(world))));
    }
    if (!simulator.repeatProfile())
      break;
    for (ProfiledRank &rank : ranks)
      HKC_RETURN_IF_ERROR(rank.standIns.refill(rank.problem.arguments, simulator));
  }
  ranks[0].standIns.warnOfInventions();
  std::vector<std::string> texts;
  for (HkcSimProfileFormat format : formats)
    texts.emplace_back(simulator.getProfile(format));
  return texts;
}

Expected<std::vector<std::string>> profileAlone(const ProfileRequest &request, StringRef target,
                                                ArrayRef<HkcSimProfileFormat> formats) {
  HKC_LET(problem,
          loadProblem(request.source, assignmentsOfRank(request.assignments, 0, 1), target));
  Arguments &arguments = problem.arguments;
  StandIns standIns;
  HKC_RETURN_IF_ERROR(request.exact ? arguments.fill(0) : standIns.provide(arguments));
  HKC_LET(code, compileFor(problem.instance, arguments.binding()));
  HKC_LET(texts, takeProfile(code.bytes, arguments, request.exact ? nullptr : &standIns,
                             request.chip, formats));
  standIns.warnOfInventions();
  return texts;
}

} // namespace

Expected<StringRef> driver::targetOfChip(StringRef chip) {
  for (const Target &target : allTargets())
    if (is_contained(target.chips, chip.lower()))
      return target.name;
  return usageError((chip.empty() ? "--chip is missing" : "unknown chip '" + chip.str() + "'") +
                    "; the chips are " + listOf(chipNames(), "and"));
}

StringRef driver::defaultChip(StringRef target) {
  const Target *found = findTarget(target);
  return found && !found->chips.empty() ? found->chips.front() : "";
}

Expected<double> driver::estimateSeconds(StringRef bundleBytes, const Arguments &arguments,
                                         StringRef chip) {
  StandIns standIns;
  HKC_RETURN_IF_ERROR(standIns.provide(arguments));
  HKC_LET(texts, takeProfile(bundleBytes, arguments, &standIns, chip, {HkcSimProfileJson}));
  HKC_LET(value, parseJson(texts.front()));
  const json::Object *object = value.getAsObject();
  if (std::optional<double> seconds =
          object ? object->getNumber("estimated_seconds") : std::nullopt)
    return *seconds;
  return fault("the simulator's profile has no estimate");
}

Expected<ProfileTexts> driver::profileTexts(const ProfileRequest &request) {
  HKC_LET(target, targetOfChip(request.chip));
  constexpr HkcSimProfileFormat formats[] = {HkcSimProfileJson, HkcSimProfileTrace};
  HKC_LET(texts, (request.ranks > 1 ? profileRanks : profileAlone)(request, target, formats));
  return ProfileTexts{std::move(texts.front()), std::move(texts.back())};
}

Error driver::profile(const ProfileRequest &request) {
  HKC_LET(target, targetOfChip(request.chip));
  HKC_RETURN_IF_ERROR(claimOutput({request.tracePath, "--trace"}, FileFormat::Trace));
  std::vector<HkcSimProfileFormat> formats = {request.json ? HkcSimProfileJson : HkcSimProfileText};
  if (!request.tracePath.empty())
    formats.push_back(HkcSimProfileTrace);
  HKC_LET(texts, (request.ranks > 1 ? profileRanks : profileAlone)(request, target, formats));
  if (!request.tracePath.empty())
    HKC_RETURN_IF_ERROR(writeFiles({{request.tracePath, texts.back()}}));
  outs() << texts.front();
  return Error::success();
}
