// Reads what a launch has printed and asserted.

#ifndef HKC_RUNTIME_LOGS_H
#define HKC_RUNTIME_LOGS_H

#include "Drivers/Device.h"

#include <list>

namespace hkc::runtime {

/// Those of one kernel or program. The device must be current, except for the destructor.
class Logs {
public:
  Logs() = default;
  ~Logs();
  Logs(const Logs &) = delete;
  Logs &operator=(const Logs &) = delete;

  /// Waits for the stream, prints, and fails if an assertion has. In a capture it adds a node that
  /// does so at each replay, and leaves the failure for the device's next call.
  Status report(HkcDevice &device, const bundle::Entry &entry, const HkcTensor &log,
                HkcStream stream);

private:
  struct Captured {
    HkcDevice &device;
    const bundle::Entry &entry;
    std::span<uint64_t> words;
  };

  std::mutex mutex;
  std::list<Captured> captured;
};

} // namespace hkc::runtime

#endif
