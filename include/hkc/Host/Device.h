// The runtime's handles, with owners.

#ifndef HKC_HOST_DEVICE_H
#define HKC_HOST_DEVICE_H

#include "hkc/Host/Arguments.h"

namespace hkc {

/// Without the numbers of cards.
std::vector<std::string> deviceNames();
/// The name of the first card that could run the target's code.
llvm::StringRef driverOf(llvm::StringRef target);

/// A name that is no device's is a usage error; a device that is not there is a fault.
llvm::Expected<HkcDevice *> openDevice(llvm::StringRef name);
/// "cuda:0 (NVIDIA H200)".
std::string describeDevice(const HkcDevice *device);
bool isSimulator(const HkcDevice *device);

/// An empty `name` means the target's default entry.
llvm::Expected<const bundle::Entry *> findEntry(const bundle::Manifest &manifest,
                                                llvm::StringRef target, llvm::StringRef name);
/// Which of the bundle's targets the device would run; its own if there is none.
llvm::StringRef targetIn(const bundle::Manifest &manifest, const HkcDevice *device);

class LoadedKernel {
public:
  /// An empty `entry` means the bundle's default one.
  static llvm::Expected<LoadedKernel> load(llvm::StringRef bundleBytes, HkcDevice *device,
                                           const std::string &entry = "");

  HkcKernel *handle() const { return kernel.get(); }
  /// Waits for the results, which land in the arguments' host memory.
  llvm::Error run(const Arguments &arguments) const;

private:
  std::unique_ptr<HkcKernel, void (*)(HkcKernel *)> kernel{nullptr, hkcKernelRelease};
};

} // namespace hkc

#endif
