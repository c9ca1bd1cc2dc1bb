// Checks and times candidate schedules on a device.

#include "hkc/Host/Errors.h"
#include "hkc/Host/Tuning.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace hkc;

namespace {

class DeviceJudge : public Judge {
public:
  DeviceJudge(HkcDevice *device, const Arguments &arguments, const Tolerance &tolerance)
      : device(device), original(arguments), tolerance(tolerance) {}

  ~DeviceJudge() override {
    for (const HkcArgument &argument : onDevice)
      if (argument.kind == HKC_TENSOR)
        (void)hkcFree(device, argument.as.tensor.data);
  }

  Expected<double> seconds(const Contender &candidate, const Contender &baseline,
                           std::optional<double> baselineSeconds) override {
    if (!expected) {
      HKC_RETURN_IF_ERROR(allocate());
      HKC_RETURN_IF_ERROR(LoadedKernel::load(baseline.bundle, device).moveInto(baselineKernel));
      HKC_RETURN_IF_ERROR(resultsOf(baselineKernel).moveInto(expected));
    }
    HKC_LET(kernel, LoadedKernel::load(candidate.bundle, device));
    HKC_LET(results, resultsOf(kernel));
    if (Error differences = results.compareWith(*expected, tolerance))
      return fault("wrong results: " + toString(std::move(differences)));

    constexpr int samples = 7;
    constexpr double sampleSeconds = 2e-3, mostRepeats = 1000;
    HKC_LET(once, time(kernel, 1));
    // A second launch would read what the first one wrote.
    bool updates = any_of(original.entry().parameters,
                          [](const auto &parameter) { return parameter.role == HKC_ROLE_INOUT; });
    int repeats = updates ? 1 : int(std::clamp(sampleSeconds / once, 1.0, mostRepeats));
    std::vector<double> times(samples);
    for (double &sample : times) {
      HKC_RETURN_IF_ERROR(time(kernel, repeats).moveInto(sample));
      if (!baselineSeconds)
        continue;
      HKC_LET(beside, time(baselineKernel, repeats));
      sample *= beside > 0 ? *baselineSeconds / beside : 1;
    }
    llvm::sort(times);
    return times[samples / 2];
  }

  Error checkHealth() override {
    // After some faults, CUDA refuses all further work from the process.
    if (hkcSynchronize(device, nullptr) == HKC_OK)
      return Error::success();
    return fault("that candidate left the device unusable; the same command goes on after it");
  }

private:
  Error allocate() {
    onDevice.resize(original.list().size());
    for (auto [index, argument] : enumerate(original.list())) {
      HkcArgument placed = argument;
      if (const Tensor *tensor = original.tensor(index))
        HKC_RETURN_IF_ERROR(
            toError(hkcAllocate(device, tensor->bytes().size(), &placed.as.tensor.data)));
      onDevice[index] = placed;
    }
    return upload(HKC_ROLE_IN);
  }

  /// Gives the tensors of one role their original contents.
  Error upload(HkcRole role) {
    for (auto [index, parameter] : enumerate(original.entry().parameters))
      if (const Tensor *tensor = original.tensor(index); tensor && parameter.role == role)
        HKC_RETURN_IF_ERROR(
            toError(hkcCopyToDevice(device, onDevice[index].as.tensor.data, tensor->bytes().data(),
                                    tensor->bytes().size())));
    return Error::success();
  }

  /// Of one launch.
  Expected<double> time(const LoadedKernel &kernel, int repeats) {
    HKC_RETURN_IF_ERROR(upload(HKC_ROLE_INOUT));
    double seconds = 0;
    HKC_RETURN_IF_ERROR(toError(
        hkcTimeLaunches(kernel.handle(), onDevice.data(), onDevice.size(), repeats, &seconds)));
    return seconds;
  }

  Expected<Arguments> resultsOf(const LoadedKernel &kernel) {
    // Poison, so that the last candidate's results do not pass for this one's.
    HKC_RETURN_IF_ERROR(upload(HKC_ROLE_OUT));
    HKC_RETURN_IF_ERROR(upload(HKC_ROLE_INOUT));
    HKC_RETURN_IF_ERROR(
        toError(hkcLaunch(kernel.handle(), onDevice.data(), onDevice.size(), nullptr)));
    HKC_RETURN_IF_ERROR(toError(hkcSynchronize(device, nullptr)));
    HKC_LET(results, original.copy());
    for (auto [index, parameter] : enumerate(original.entry().parameters))
      if (const Tensor *tensor = results.tensor(index); tensor && parameter.isWritten())
        HKC_RETURN_IF_ERROR(
            toError(hkcCopyToHost(device, tensor->bytes().data(), onDevice[index].as.tensor.data,
                                  tensor->bytes().size())));
    return std::move(results);
  }

  HkcDevice *device;
  const Arguments &original;
  Tolerance tolerance;
  std::vector<HkcArgument> onDevice;
  LoadedKernel baselineKernel;
  std::optional<Arguments> expected;
};

} // namespace

std::unique_ptr<Judge> hkc::createDeviceJudge(HkcDevice *device, const Arguments &arguments,
                                              const Tolerance &tolerance) {
  return std::make_unique<DeviceJudge>(device, arguments, tolerance);
}
