// Opens devices and loads kernels through the runtime's C API.

#include "hkc/Host/Device.h"

#include "hkc/Bundle/World.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Worlds.h"

using namespace llvm;
using namespace hkc;

std::vector<std::string> hkc::deviceNames() {
  std::vector<std::string> names = {"auto", "hip", "cuda"};
  for (size_t i = 0; const HkcTarget *target = hkcTarget(i); ++i)
    if (target->isSimulated)
      names.push_back(std::string("sim:") + target->name);
  return names;
}

StringRef hkc::driverOf(StringRef target) {
  for (size_t i = 0; const HkcTarget *known = hkcTarget(i); ++i)
    if (known->name == target)
      return known->driver;
  return "auto";
}

Expected<HkcDevice *> hkc::openDevice(StringRef name) {
  auto [driver, detail] = name.split(':');
  unsigned ordinal = 0;
  bool isCard = (driver == "hip" || driver == "cuda") &&
                (name == driver || !detail.getAsInteger(10, ordinal));
  if (!isCard && !is_contained(deviceNames(), name))
    return usageError("unknown device '" + name + "'; the devices are " +
                      join(deviceNames(), ", ") + " and ref");
  HkcDevice *device = nullptr;
  HKC_RETURN_IF_ERROR(toError(hkcDeviceGet(name.str().c_str(), &device)));
  return device;
}

std::string hkc::describeDevice(const HkcDevice *device) {
  return std::string(hkcDeviceName(device)) + " (" + hkcDeviceModel(device) + ")";
}

bool hkc::isSimulator(const HkcDevice *device) {
  return StringRef(hkcDeviceName(device)).starts_with("sim:");
}

Expected<const bundle::Entry *> hkc::findEntry(const bundle::Manifest &manifest, StringRef target,
                                               StringRef name) {
  const bundle::Entry *entry = nullptr;
  for (const bundle::Target &candidate : manifest.targets)
    if (candidate.name == target)
      HKC_RETURN_IF_ERROR(toError(candidate.findEntry(name, entry)));
  if (!entry)
    return fault("the bundle holds no code for " + target);
  return entry;
}

StringRef hkc::targetIn(const bundle::Manifest &manifest, const HkcDevice *device) {
  for (size_t i = 0; const char *target = hkcDeviceRuns(device, i); ++i)
    if (std::ranges::count(manifest.targets, target, &bundle::Target::name))
      return target;
  return hkcDeviceTarget(device);
}

Expected<LoadedKernel> LoadedKernel::load(StringRef bundleBytes, HkcDevice *device,
                                          const std::string &entry) {
  HkcBundle *bundle = nullptr;
  HKC_RETURN_IF_ERROR(toError(hkcBundleLoad(bundleBytes.data(), bundleBytes.size(), &bundle)));
  HkcKernel *handle = nullptr;
  Error error =
      toError(hkcKernelGet(bundle, device, entry.empty() ? nullptr : entry.c_str(), &handle));
  hkcBundleRelease(bundle);
  if (error)
    return error;
  LoadedKernel loaded;
  loaded.kernel.reset(handle);
  return loaded;
}

Error LoadedKernel::run(const Arguments &arguments) const {
  return toError(hkcRunOnHostMemory(handle(), arguments.list().data(), arguments.list().size()));
}

Expected<HkcDevice *> hkc::openDeviceOfRank(StringRef name, int localRank) {
  if (name.starts_with("hip:") || name.starts_with("cuda:"))
    return openDevice(name);
  std::string kind = name.str();
  if (name != "hip" && name != "cuda") {
    HKC_LET(first, openDevice(name));
    StringRef found = hkcDeviceName(first);
    kind = isSimulator(first) ? found : found.split(':').first;
  }
  HkcDevice *device = nullptr;
  auto exists = [&](int index) {
    return hkcDeviceGet((kind + ":" + Twine(index)).str().c_str(), &device) == HKC_OK;
  };
  int count = localRank + 1;
  while (count > 0 && !exists(count - 1))
    --count;
  if (count == 0 || !exists(localRank % count))
    return toError(HKC_ERROR_NO_DEVICE);
  return device;
}

Assignments hkc::assignmentsOfRank(Assignments assignments, int rank, int ranks) {
  constexpr StringLiteral pattern = "{rank}";
  for (auto &[name, text] : assignments)
    for (size_t at = text.find(pattern); at != std::string::npos; at = text.find(pattern))
      text.replace(at, pattern.size(), std::to_string(rank));
  assignments[bundle::rankParameter] = std::to_string(rank);
  assignments[bundle::ranksParameter] = std::to_string(ranks);
  return assignments;
}

Expected<Worlds> Worlds::create(ArrayRef<HkcDevice *> devices, Mpi *mpi, HkcWorldOptions options) {
  std::vector<HkcWorld *> made(devices.size());
  HKC_RETURN_IF_ERROR(toError(
      mpi ? hkcWorldCreate(devices[0], mpi->rank, mpi->ranks, Mpi::exchange, mpi, &options,
                           made.data())
          : hkcWorldCreateLocal(devices.data(), int32_t(devices.size()), &options, made.data())));
  if (mpi)
    hkcWorldSetAllToAll(made.front(), Mpi::allToAll);
  Worlds result;
  for (HkcWorld *world : made)
    result.worlds.emplace_back(world, hkcWorldDestroy);
  return result;
}
