// The C API: it checks handles and turns a Status into a code and the thread's last error.

#include "Drivers/Targets.h"
#include "Kernel.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <system_error>

using namespace hkc::bundle;
using namespace hkc::runtime;

struct HkcBundle {
  std::shared_ptr<const Manifest> manifest;
};

namespace {

thread_local std::string lastError;

HkcStatus report(Status status) {
  if (status.failed())
    lastError = std::move(status.message);
  return status.code;
}

HkcStatus reportNull(const char *function) {
  return report(fail(HKC_ERROR_ARGUMENT, function, " was given a null pointer"));
}

Status checkLaunchable(const HkcKernel *kernel, const HkcArgument *arguments, size_t count) {
  if (!kernel || (!arguments && count > 0))
    return fail(HKC_ERROR_ARGUMENT, "a launch was given a null pointer");
  if (!kernel->device)
    return fail(HKC_ERROR_NO_DEVICE, kernel->entry.name, ": it was got without a device");
  return {};
}

Status readFile(const char *path, std::string &bytes) {
  std::FILE *file = std::fopen(path, "rbe");
  int error = errno;
  if (file) {
    // Stop early at something that is no bundle: it may have no end.
    std::array<char, 1 << 14> block{};
    do
      bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file));
    while (!std::feof(file) && !std::ferror(file) && bytes.starts_with(bundleMagic));
    error = std::ferror(file) ? errno : 0;
    std::fclose(file);
  }
  if (error != 0)
    return fail(HKC_ERROR_BUNDLE,
                "cannot read the bundle: ", std::generic_category().message(error));
  return {};
}

Status loadBundle(std::string_view bytes, HkcBundle *&bundle) {
  auto manifest = std::make_shared<Manifest>();
  HKC_TRY(readBundle(bytes, *manifest));
  bundle = new HkcBundle{std::move(manifest)};
  return {};
}

Status getKernel(const HkcBundle &bundle, HkcDevice *device, std::string_view name,
                 HkcKernel *&kernel) {
  const std::vector<Target> &targets = bundle.manifest->targets;
  auto target =
      device ? std::ranges::find(targets, device->target, &Target::name) : targets.begin();
  for (size_t i = 0; device && target == targets.end() && i < device->otherTargets.size(); ++i)
    target = std::ranges::find(targets, device->otherTargets[i], &Target::name);
  if (device && target == targets.end()) {
    std::string names;
    for (const Target &each : targets)
      names += concat(names.empty() ? "" : ", ", each.name);
    return fail(HKC_ERROR_NOT_FOUND, "the bundle has code for ", names, ", but ", device->name,
                " is ", device->target, "; compile it with --target ", device->target);
  }
  const Entry *entry = nullptr;
  HKC_TRY(target->findEntry(name, entry));
  auto made = std::make_unique<HkcKernel>(bundle.manifest, *target, *entry, device);
  HKC_TRY(made->uploadConstants());
  kernel = made.release();
  return {};
}

Status getEmbeddedKernel(std::string_view bytes, HkcDevice *device, std::string_view name,
                         HkcKernel *&kernel) {
  // The header, with its checksum, is in the key: a library that was unloaded may have had another
  // bundle at this address.
  using Key = std::tuple<const void *, HkcDevice *, std::string, std::string>;
  struct Cache {
    std::mutex mutex;
    std::map<Key, HkcKernel *, std::less<>> kernels;
  };
  static Cache &cache = *new Cache;
  std::tuple<const void *, HkcDevice *, std::string_view, std::string_view> key(
      bytes.data(), device, name, bytes.substr(0, bundleHeaderBytes));
  std::scoped_lock lock(cache.mutex);
  if (auto found = cache.kernels.find(key); found != cache.kernels.end()) {
    kernel = found->second;
    return {};
  }
  auto manifest = std::make_shared<Manifest>();
  HKC_TRY(readBundle(bytes, *manifest));
  HKC_TRY(getKernel({std::move(manifest)}, device, name, kernel));
  cache.kernels.emplace(key, kernel);
  return {};
}

HkcArgument scalarArgument(HkcType type, Word value) {
  if (isFloat(type))
    return hkcFloatArgument(toDouble(type, value));
  return isSigned(type) ? hkcIntArgument(int64_t(value)) : hkcUintArgument(value);
}

Status checkLaunchable(const HkcWorld *world, const HkcKernel *kernel, const HkcArgument *arguments,
                       size_t count) {
  if (!world)
    return fail(HKC_ERROR_ARGUMENT, "a launch was given no world");
  HKC_TRY(checkLaunchable(kernel, arguments, count));
  if (kernel->device != &world->device)
    return fail(HKC_ERROR_ARGUMENT, kernel->entry.name, ": it was got for ", kernel->device->name,
                ", and rank ", world->rank, " is on ", world->device.name);
  return {};
}

Status openWorld(HkcDevice *device, int rank, int ranks, const HkcWorldOptions *options,
                 HkcWorld::Worlds &worlds) {
  if (!device || rank < 0 || rank >= ranks || ranks > UINT16_MAX)
    return fail(HKC_ERROR_ARGUMENT, "there is no rank ", rank, " of ", ranks,
                ", or it has no device");
  HkcWorld &world = *worlds.emplace_back(std::make_unique<HkcWorld>(*device, rank, ranks));
  return withDevice(*device, [&] { return world.open(options ? *options : HkcWorldOptions{}); });
}

} // namespace

const char *hkcLastError() { return lastError.c_str(); }
const char *hkcVersion() { return HKC_VERSION; }

const char *hkcTypeName(int32_t type) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are string literals.
  return isType(type) ? typeName(HkcType(type)).data() : nullptr;
}

int32_t hkcTypeBits(int32_t type) { return isType(type) ? typeBits(HkcType(type)) : 0; }

HkcTensor hkcTensor(const void *data, int32_t type, int32_t rank, const int64_t *shape) {
  // A rank that is too large stays in the result, and the launch refuses it.
  HkcTensor tensor{const_cast<void *>(data), type, rank, {}, {}};
  uint64_t stride = 1;
  for (int dim = std::clamp(rank, 0, HKC_MAX_RANK); dim-- > 0;) {
    tensor.shape[dim] = shape[dim];
    tensor.strides[dim] = int64_t(stride);
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return tensor;
}

HkcArgument hkcTensorArgument(HkcTensor tensor) { return {HKC_TENSOR, {.tensor = tensor}}; }
HkcArgument hkcIntArgument(int64_t value) { return {HKC_INT, {.i = value}}; }
HkcArgument hkcUintArgument(uint64_t value) { return {HKC_UINT, {.u = value}}; }
HkcArgument hkcFloatArgument(double value) { return {HKC_FLOAT, {.f = value}}; }

uint64_t hkcClassify(const HkcArgument *arguments, size_t count) {
  constexpr uint64_t fnvPrime = 0x100000001B3;
  uint64_t hash = count;
  for (const HkcArgument &argument : std::span(arguments, arguments ? count : 0)) {
    uint64_t kind = argument.kind != HKC_ABSENT;
    if (argument.kind == HKC_TENSOR && isWellFormed(argument.as.tensor)) {
      TensorFacts facts = deriveFacts(argument.as.tensor);
      kind = (facts.unitDim + 2) * 4 + facts.aligned * 2 + facts.small;
    }
    hash = (hash ^ kind) * fnvPrime;
  }
  return hash;
}

const HkcTarget *hkcTarget(size_t index) {
  return index < hkc::runtime::knownTargets.size() ? &hkc::runtime::knownTargets[index] : nullptr;
}

HkcStatus hkcDeviceGet(const char *name, HkcDevice **device) {
  if (!name || !device)
    return reportNull(__func__);
  return report(getDevice(name, *device));
}

const char *hkcDeviceName(const HkcDevice *device) { return device ? device->name.c_str() : ""; }
const char *hkcDeviceModel(const HkcDevice *device) { return device ? device->model.c_str() : ""; }
const char *hkcDeviceDriver(const HkcDevice *device) {
  return device ? device->driver.c_str() : "";
}
const char *hkcDeviceTarget(const HkcDevice *device) {
  return device ? device->target.c_str() : "";
}

const char *hkcDeviceRuns(const HkcDevice *device, size_t index) {
  if (!device || index > device->otherTargets.size())
    return nullptr;
  return (index == 0 ? device->target : device->otherTargets[index - 1]).c_str();
}

HkcStatus hkcAllocate(HkcDevice *device, size_t bytes, void **memory) {
  if (!device || !memory)
    return reportNull(__func__);
  void *allocated = nullptr;
  if (bytes > 0)
    if (HkcStatus code =
            report(withDevice(*device, [&] { return device->allocate(bytes, allocated); })))
      return code;
  *memory = allocated;
  return HKC_OK;
}

HkcStatus hkcFree(HkcDevice *device, void *memory) {
  if (!device)
    return reportNull(__func__);
  return memory ? report(withDevice(*device, [&] { return device->release(memory); })) : HKC_OK;
}

HkcStatus hkcCopyToDevice(HkcDevice *device, void *to, const void *from, size_t bytes) {
  if (bytes == 0)
    return HKC_OK;
  if (!device || !to || !from)
    return reportNull(__func__);
  return report(withDevice(*device, [&] { return device->copyToDevice(to, from, bytes); }));
}

HkcStatus hkcCopyToHost(HkcDevice *device, void *to, const void *from, size_t bytes) {
  if (bytes == 0)
    return HKC_OK;
  if (!device || !to || !from)
    return reportNull(__func__);
  return report(withDevice(
      *device, [&] { return device->waits.explain(device->copyToHost(to, from, bytes)); }));
}

HkcStatus hkcSynchronize(HkcDevice *device, HkcStream stream) {
  if (!device)
    return reportNull(__func__);
  return report(
      withDevice(*device, [&] { return device->waits.explain(device->synchronize(stream)); }));
}

HkcStatus hkcBundleOpen(const char *path, HkcBundle **bundle) {
  if (!path || !bundle)
    return reportNull(__func__);
  std::string bytes;
  Status status = readFile(path, bytes);
  if (!status.failed())
    status = loadBundle(bytes, *bundle);
  return status.failed() ? report(fail(status.code, path, ": ", status.message)) : HKC_OK;
}

HkcStatus hkcBundleLoad(const void *data, size_t bytes, HkcBundle **bundle) {
  if ((!data && bytes > 0) || !bundle)
    return reportNull(__func__);
  return report(loadBundle({static_cast<const char *>(data), bytes}, *bundle));
}

void hkcBundleRelease(HkcBundle *bundle) { delete bundle; }

const char *hkcBundleTarget(const HkcBundle *bundle, size_t index) {
  if (!bundle || index >= bundle->manifest->targets.size())
    return nullptr;
  return bundle->manifest->targets[index].name.c_str();
}

const char *hkcBundleEntry(const HkcBundle *bundle, size_t index) {
  if (bundle)
    for (const Entry &entry : bundle->manifest->targets.front().entries)
      if (!entry.isInternal && index-- == 0)
        return entry.name.c_str();
  return nullptr;
}

HkcStatus hkcKernelGet(HkcBundle *bundle, HkcDevice *device, const char *name, HkcKernel **kernel) {
  if (!bundle || !kernel)
    return reportNull(__func__);
  return report(getKernel(*bundle, device, name ? name : "", *kernel));
}

HkcStatus hkcKernelGetEmbedded(const void *data, size_t bytes, HkcDevice *device, const char *name,
                               HkcKernel **kernel) {
  if (!data || !kernel)
    return reportNull(__func__);
  return report(getEmbeddedKernel({static_cast<const char *>(data), bytes}, device,
                                  name ? name : "", *kernel));
}

void hkcKernelRelease(HkcKernel *kernel) { delete kernel; }

const char *hkcKernelName(const HkcKernel *kernel) {
  return kernel ? kernel->entry.name.c_str() : "";
}

const HkcParameter *hkcKernelParameter(const HkcKernel *kernel, size_t index) {
  return kernel && index < kernel->parameters.size() ? &kernel->parameters[index] : nullptr;
}

HkcStatus hkcInfer(const HkcKernel *kernel, HkcArgument *arguments, size_t count) {
  if (!kernel || (!arguments && count > 0))
    return reportNull(__func__);
  thread_local Binding binding;
  if (HkcStatus code = report(bind(kernel->entry, {arguments, count}, binding)))
    return code;
  for (size_t index = 0; index < count; ++index) {
    const Parameter &parameter = kernel->entry.parameters[index];
    if (arguments[index].kind == HKC_ABSENT && !parameter.isProvided())
      arguments[index] = parameter.isTensor()
                             ? hkcTensorArgument(binding.tensors[index])
                             : scalarArgument(parameter.type, binding.values[index]);
  }
  return HKC_OK;
}

HkcStatus hkcLaunch(HkcKernel *kernel, const HkcArgument *arguments, size_t count,
                    HkcStream stream) {
  if (HkcStatus code = report(checkLaunchable(kernel, arguments, count)))
    return code;
  return report(kernel->launch({arguments, count}, stream));
}

int hkcUsesWorkspace(const HkcKernel *kernel) { return kernel && kernel->usesWorkspace; }

HkcStatus hkcWorkspaceBytes(const HkcKernel *kernel, const HkcArgument *arguments, size_t count,
                            size_t *bytes) {
  if (!kernel || (!arguments && count > 0) || !bytes)
    return reportNull(__func__);
  size_t counted = 0;
  if (HkcStatus code = report(kernel->countWorkspaceBytes({arguments, count}, counted)))
    return code;
  *bytes = counted;
  return HKC_OK;
}

HkcStatus hkcLaunchInWorkspace(HkcKernel *kernel, const HkcArgument *arguments, size_t count,
                               HkcStream stream, void *workspace, size_t bytes) {
  if (HkcStatus code = report(checkLaunchable(kernel, arguments, count)))
    return code;
  return report(
      kernel->launch({arguments, count}, stream, std::span(static_cast<char *>(workspace), bytes)));
}

HkcStatus hkcTimeLaunches(HkcKernel *kernel, const HkcArgument *arguments, size_t count,
                          int32_t repeats, double *seconds) {
  if (HkcStatus code = report(checkLaunchable(kernel, arguments, count)))
    return code;
  if (!seconds || repeats < 1)
    return report(fail(HKC_ERROR_ARGUMENT, __func__, " needs a result and at least one repeat"));
  return report(kernel->time({arguments, count}, repeats, *seconds));
}

HkcStatus hkcRunOnHostMemory(HkcKernel *kernel, const HkcArgument *arguments, size_t count) {
  if (HkcStatus code = report(checkLaunchable(kernel, arguments, count)))
    return code;
  return report(kernel->runOnHostMemory({arguments, count}));
}

HkcStatus hkcWorldCreate(HkcDevice *device, int32_t rank, int32_t ranks, HkcExchange exchange,
                         void *context, const HkcWorldOptions *options, HkcWorld **world) {
  if (!world || (!exchange && ranks > 1))
    return reportNull(__func__);
  HkcWorld::Worlds made;
  Status status = openWorld(device, rank, ranks, options, made);
  if (!status.failed())
    status = withDevice(*device, [&] { return made[0]->connect(exchange, context); });
  if (!status.failed())
    *world = made[0].release();
  return report(status);
}

void hkcWorldSetAllToAll(HkcWorld *world, HkcAllToAll allToAll) {
  if (world)
    world->allToAll = allToAll;
}

HkcStatus hkcWorldCreateOnHost(HkcWorld *world, const HkcWorldOptions *options, HkcWorld **onHost) {
  if (!world || !onHost)
    return reportNull(__func__);
  std::unique_ptr<HkcWorld> made;
  Status status = withDevice(world->device, [&] {
    return world->splitByHost(options ? *options : HkcWorldOptions{}, made);
  });
  if (!status.failed())
    *onHost = made.release();
  return report(status);
}

HkcStatus hkcWorldCreateLocal(HkcDevice *const *devices, int32_t ranks,
                              const HkcWorldOptions *options, HkcWorld **worlds) {
  if (!devices || !worlds)
    return reportNull(__func__);
  if (ranks < 1 || ranks > mostSharingRanks)
    return report(fail(HKC_ERROR_ARGUMENT, "a process can have 1 to ", mostSharingRanks,
                       " ranks, not ", ranks));
  HkcWorld::Worlds made;
  for (int rank = 0; rank < ranks; ++rank)
    if (HkcStatus code = report(openWorld(devices[rank], rank, ranks, options, made)))
      return code;
  if (HkcStatus code = report(HkcWorld::connectLocally(made)))
    return code;
  for (auto &world : made)
    *worlds++ = world.release();
  return HKC_OK;
}

void hkcWorldDestroy(HkcWorld *world) { delete world; }

int32_t hkcWorldRank(const HkcWorld *world) { return world ? world->rank : 0; }
int32_t hkcWorldRanks(const HkcWorld *world) { return world ? world->ranks : 1; }
int32_t hkcWorldSharesMemory(const HkcWorld *world) { return !world || world->sharesMemory; }
const char *hkcWorldEngine(const HkcWorld *world) {
  if (!world)
    return nullptr;
  return world->sharesMemory ? "shared memory" : world->nccl ? world->nccl->name : "exchange";
}
HkcStream hkcWorldStream(const HkcWorld *world) { return world ? world->ownStream : nullptr; }

HkcStatus hkcWorldAllocate(HkcWorld *world, size_t bytes, void **memory) {
  return world && memory ? report(world->allocate(bytes, *memory)) : reportNull(__func__);
}

HkcStatus hkcWorldFree(HkcWorld *world, void *memory) {
  if (!world)
    return reportNull(__func__);
  return memory ? report(world->release(memory)) : HKC_OK;
}

HkcStatus hkcWorldTranslate(const HkcWorld *world, const void *memory, int32_t rank,
                            void **remote) {
  return world && remote ? report(world->translate(memory, rank, *remote)) : reportNull(__func__);
}

HkcStatus hkcWorldHeapBytes(const HkcKernel *kernel, int32_t ranks, const HkcArgument *arguments,
                            size_t count, size_t *bytes) {
  if (!kernel || (!arguments && count > 0) || !bytes)
    return reportNull(__func__);
  Binding binding;
  if (HkcStatus code = report(kernel->bindAs(0, ranks, {arguments, count}, binding)))
    return code;
  *bytes = countHeapBytes(binding, true);
  return HKC_OK;
}

HkcStatus hkcWorldLaunch(HkcWorld *world, HkcKernel *kernel, const HkcArgument *arguments,
                         size_t count, HkcStream stream) {
  if (HkcStatus code = report(checkLaunchable(world, kernel, arguments, count)))
    return code;
  return report(kernel->launch({arguments, count}, stream, std::nullopt, world));
}

HkcStatus hkcWorldSynchronize(HkcWorld *world, HkcStream stream) {
  if (!world)
    return reportNull(__func__);
  HkcDevice &device = world->device;
  return report(world->explain(withDevice(device, [&] { return device.synchronize(stream); })));
}

HkcStatus hkcWorldRunOnHostMemory(HkcWorld *world, HkcKernel *kernel, const HkcArgument *arguments,
                                  size_t count) {
  if (HkcStatus code = report(checkLaunchable(world, kernel, arguments, count)))
    return code;
  return report(kernel->runOnHostMemory({arguments, count}, world));
}
