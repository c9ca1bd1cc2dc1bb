// Memory that launches borrow for as long as their streams need it.

#ifndef HKC_RUNTIME_DRIVERS_BLOCKS_H
#define HKC_RUNTIME_DRIVERS_BLOCKS_H

#include "Drivers/Device.h"

#include <list>

namespace hkc::runtime {

/// The device's memory, or pinned memory of the host. Not for streams that are being captured.
class Blocks {
public:
  Blocks(HkcDevice &device, bool isOnHost) : device(device), isOnHost(isOnHost) {}

  /// The host may use its own memory at once, and the stream the device's.
  Status borrow(size_t bytes, HkcStream stream, void *&memory);
  bool hasLent(void *memory);
  /// It is free again once the stream has come this far.
  Status giveBack(void *memory, HkcStream stream);
  /// Frees what no stream needs any more, which may wait for the device.
  void trim();

private:
  struct Block {
    void *memory = nullptr, *event = nullptr;
    size_t bytes = 0;
    HkcStream stream = nullptr;
  };

  void freeIdle();

  HkcDevice &device;
  const bool isOnHost;
  std::mutex mutex;
  /// The second is in the order of their return.
  std::list<Block> lent, returned;
};

} // namespace hkc::runtime

#endif
