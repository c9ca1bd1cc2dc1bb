// Runs a kernel on tensors in host memory.

#include "Kernel.h"

#include <algorithm>

using namespace hkc::bundle;
using namespace hkc::runtime;

namespace {

constexpr size_t keptAlignment = 256;
/// Around each copy on a card. All ones is NaN in most float types, so a stray read shows too.
constexpr size_t marginBytes = 4096;
constexpr char poison = char(0xFF);

/// Makes host tensors reachable from a device. Tensors whose bytes interleave share one region,
/// so that they keep their distances.
class Mirror {
public:
  Mirror(HkcDevice &device, Binding &binding, HkcWorld *world) : device(device), world(world) {
    for (size_t index = 0; index < binding.tensors.size(); ++index) {
      const Parameter &parameter = binding.entry->parameters[index];
      if (!parameter.isTensor() || parameter.isProvided())
        continue;
      HkcTensor &tensor = binding.tensors[index];
      char *data = static_cast<char *>(tensor.data);
      if (ByteRange range = byteRange(tensor); range.end > 0)
        (world && parameter.isSymmetric ? symmetricViews : views)
            .push_back({&tensor, data + range.begin, data + range.end, &parameter});
    }
    std::ranges::sort(views, {}, &View::begin);
  }

  Mirror(const Mirror &) = delete;
  Mirror &operator=(const Mirror &) = delete;

  ~Mirror() {
    for (const View &view : symmetricViews)
      (void)world->release(view.copy);
    for (const Region &region : regions) {
      if (device.isSimulated)
        device.unregisterHostMemory(region.memory);
      else
        (void)device.release(region.memory);
    }
  }

  /// Points the binding's tensors at what the device can reach.
  Status send() {
    // In the order of the parameters, which is the same on every rank.
    for (View &view : symmetricViews) {
      void *memory = nullptr;
      HKC_TRY(world->allocate(view.end - view.begin, memory));
      view.copy = static_cast<char *>(memory);
      view.tensor->data = view.copy + (static_cast<char *>(view.tensor->data) - view.begin);
      HKC_TRY(device.copyToDevice(view.copy, view.begin, view.end - view.begin));
    }
    for (size_t first = 0, last = 0; first < views.size(); first = last) {
      char *begin = views[first].begin, *end = views[first].end, *copy = nullptr;
      for (; last < views.size() && views[last].begin < end; ++last)
        end = std::max(end, views[last].end);
      HKC_TRY(sendRegion(begin, end - begin, views[first].parameter, copy));
      for (View &view : std::span(views).subspan(first, last - first)) {
        view.copy = copy + (view.begin - begin);
        view.tensor->data = copy + (static_cast<char *>(view.tensor->data) - begin);
      }
    }
    return {};
  }

  Status receive() {
    for (const View &view : symmetricViews)
      if (view.parameter->isWritten())
        HKC_TRY(device.copyToHost(view.begin, view.copy, view.end - view.begin));
    if (device.isSimulated)
      return {};
    for (const Region &region : regions)
      HKC_TRY(checkMargins(region));
    for (const View &view : views)
      if (view.parameter->isWritten())
        HKC_TRY(device.copyToHost(view.begin, view.copy, view.end - view.begin));
    return {};
  }

private:
  struct View {
    HkcTensor *tensor;
    char *begin, *end;
    const Parameter *parameter;
    char *copy = nullptr;
  };

  struct Region {
    void *memory;
    char *begin, *end;
    /// The first tensor in it.
    const Parameter *parameter;
  };

  Status sendRegion(char *begin, size_t bytes, const Parameter *parameter, char *&copy) {
    if (device.isSimulated) {
      HKC_TRY(device.registerHostMemory(begin, bytes));
      regions.push_back({begin, begin, begin + bytes, parameter});
      copy = begin;
      return {};
    }
    size_t offset = marginBytes + uintptr_t(begin) % keptAlignment;
    void *memory = nullptr;
    HKC_TRY(device.allocate(offset + bytes + marginBytes, memory));
    copy = static_cast<char *>(memory) + offset;
    regions.push_back({memory, copy, copy + bytes, parameter});
    std::string margin(marginBytes, poison);
    for (char *place : {copy - marginBytes, copy + bytes})
      HKC_TRY(device.copyToDevice(place, margin.data(), marginBytes));
    return device.copyToDevice(copy, begin, bytes);
  }

  Status checkMargins(const Region &region) {
    std::string margin(marginBytes, 0);
    for (char *place : {region.begin - marginBytes, region.end}) {
      HKC_TRY(device.copyToHost(margin.data(), place, marginBytes));
      if (margin.find_first_not_of(poison) != std::string::npos)
        return fail(HKC_ERROR_DEVICE, "the kernel wrote ", place == region.end ? "after" : "before",
                    " '", region.parameter->name, "'; this is a fault in hkc");
    }
    return {};
  }

  HkcDevice &device;
  HkcWorld *world;
  std::vector<View> views, symmetricViews;
  std::vector<Region> regions;
};

} // namespace

Status HkcKernel::runOnHostMemory(Arguments arguments, HkcWorld *world) {
  Binding binding;
  HKC_TRY(bindAs(world ? world->rank : 0, world ? world->ranks : 1, arguments, binding));
  HKC_TRY(checkMemory(binding));
  return withDevice(*device, [&]() -> Status {
    Mirror mirror(*device, binding, world);
    HKC_TRY(mirror.send());
    // Part of a program may be running even if the launch fails.
    HkcStream stream = world ? world->ownStream : nullptr;
    Status launched = launchBound(binding, stream, std::nullopt, world, /*isOnHostMemory=*/true);
    Status waited = device->synchronize(stream);
    waited = world ? world->explain(waited) : device->waits.explain(waited);
    if (launched.failed() || waited.failed())
      return launched.failed() ? launched : waited;
    return mirror.receive();
  });
}
