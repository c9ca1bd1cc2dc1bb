// Finds devices by name, and opens the libraries that drive them.

#include "Drivers/Device.h"

#include "Drivers/Targets.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <link.h>
#include <map>
#include <mutex>
#include <system_error>
#include <unistd.h>

namespace hkc::runtime {
namespace {

using bundle::concat;
using bundle::fail;

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::unique_ptr<HkcDevice>> devices;
  HkcDevice *automatic = nullptr;
};

const HkcTarget *findTarget(std::string_view name) {
  const auto *found = std::ranges::find(knownTargets, name, &HkcTarget::name);
  return found == knownTargets.end() ? nullptr : found;
}

/// "a, b and c", of all the targets or of the simulated ones.
std::string listTargets(bool asSimulatedDevices, std::string_view conjunction) {
  std::string text;
  for (const HkcTarget &target : knownTargets)
    if (target.isSimulated || !asSimulatedDevices)
      text += concat(text.empty() ? "" : ", ", asSimulatedDevices ? "sim:" : "", target.name);
  return text.replace(text.rfind(','), 1, concat(" ", conjunction));
}

Status openDevice(Registry &registry, std::string_view name, HkcDevice *&device, bool &isPlain) {
  size_t colon = name.find(':');
  std::string_view kind = name.substr(0, colon);
  std::string_view rest = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  // A simulated chip's name may be followed by a number too.
  std::string_view chip = rest.substr(0, rest.find(':'));
  bool isSimulated = kind == "sim" && findTarget(chip) && findTarget(chip)->isSimulated;
  if (isSimulated)
    rest = chip == rest ? "0" : rest.substr(chip.size() + 1);
  int index = -1;
  const char *begin = std::to_address(rest.begin()), *end = std::to_address(rest.end());
  bool isCard = kind == "cuda" || kind == "hip";
  if ((!isCard && !isSimulated) || std::from_chars(begin, end, index).ptr != end || index < 0)
    return fail(HKC_ERROR_NO_DEVICE, "unknown device '", name,
                "'; use auto, hip, hip:N, cuda, cuda:N, ", listTargets(true, "or"));

  std::string fullName =
      isCard ? concat(kind, ":", index) : concat("sim:", chip, index ? concat(":", index) : "");
  if (!registry.devices.contains(fullName)) {
    std::unique_ptr<HkcDevice> opened;
    HKC_TRY(!isCard          ? openSimulatedDevice(chip, index, opened)
            : kind == "cuda" ? openCudaDevice(index, opened, isPlain)
                             : openHipDevice(index, opened, isPlain));
    opened->name = fullName;
    registry.devices[fullName] = std::move(opened);
  }
  device = registry.devices[fullName].get();
  return {};
}

/// Whether the kernel drives a GPU of this kind, whatever libraries are installed.
bool hasCard(std::string_view kind) {
  auto exists = [](const char *path) { return access(path, F_OK) == 0; };
  return kind == "hip" ? exists("/dev/kfd") || exists("/sys/class/kfd")
                       : exists("/dev/nvidiactl") || exists("/proc/driver/nvidia/gpus");
}

/// The first card that hkc has a target for. Otherwise the simulator, with a word on each card or
/// driver that was passed over.
Status chooseDevice(Registry &registry, HkcDevice *&device) {
  std::string reasons;
  bool isPlain = false;
  for (const char *kind : {"hip", "cuda"})
    for (int index = 0;; ++index) {
      HkcDevice *card = nullptr;
      isPlain = false;
      if (Status status = openDevice(registry, concat(kind, ":", index), card, isPlain);
          status.failed()) {
        if (!isPlain || (index == 0 && hasCard(kind)))
          reasons += concat("\n  ", kind, ": ", status.message);
        break;
      }
      if (findTarget(card->target)) {
        device = card;
        return {};
      }
      reasons += concat("\n  ", card->name, " (", card->model, ") is ", card->target,
                        ", and hkc compiles for ", listTargets(false, "and"));
    }
  if (!reasons.empty())
    std::fprintf(stderr, "hkc: warning: no GPU can be used, so 'auto' is the simulator:%s\n",
                 reasons.c_str());
  const auto *simulated = std::ranges::find(knownTargets, 1, &HkcTarget::isDefault);
  return openDevice(registry, concat("sim:", simulated->name), device, isPlain);
}

} // namespace

Status getDevice(std::string_view name, HkcDevice *&device) {
  // Never destroyed: other threads may still launch while the process exits.
  static Registry &registry = *new Registry;
  std::scoped_lock lock(registry.mutex);
  if (bool isPlain = false; name != "auto")
    return openDevice(registry, name, device, isPlain);
  if (!registry.automatic)
    HKC_TRY(chooseDevice(registry, registry.automatic));
  device = registry.automatic;
  return {};
}

Status Library::open(std::string_view what, const char *variable,
                     std::vector<std::string> candidates) {
  const char *chosen = std::getenv(variable);
  isInstalled = isNamed = chosen && *chosen;
  if (isNamed)
    candidates = {chosen};
  std::string reason, absent = std::generic_category().message(ENOENT);
  for (const std::string &candidate : candidates) {
    handle = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle) {
      link_map *loaded = nullptr;
      path = dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void *>(&loaded)) == 0 ? loaded->l_name
                                                                                : candidate;
      isInstalled = true;
      return {};
    }
    // An error that names another file is about a library that the candidate needs.
    std::string_view error = dlerror();
    bool exists = !error.starts_with(candidate + ": ") || !error.ends_with(absent);
    if (reason.empty() || (exists && !isInstalled))
      reason = error;
    isInstalled |= exists;
  }
  return fail(HKC_ERROR_NO_DEVICE, "cannot load ", what, " (", reason, "); ",
              isInstalled && !isNamed ? "repair" : "install", " it, or name its file in ",
              variable);
}

void *Library::findAddress(const char *symbol) const { return dlsym(handle, symbol); }

Status Library::checkComplete() const {
  if (missing.empty())
    return {};
  return fail(HKC_ERROR_NO_DEVICE, path, " has no ", missing, "; it is too old for hkc");
}

} // namespace hkc::runtime
