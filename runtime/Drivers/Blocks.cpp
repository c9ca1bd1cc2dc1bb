// An event follows each block's last use. A stream never waits for another's block.

#include "Drivers/Blocks.h"

#include <algorithm>
#include <bit>

namespace hkc::runtime {

/// Sizes that grow a little at a time then need few blocks.
static size_t roundSize(size_t bytes) {
  size_t step = std::max<size_t>(std::bit_floor(bytes) / 8, 4096);
  return (bytes + step - 1) / step * step;
}

Status Blocks::borrow(size_t bytes, HkcStream stream, void *&memory) {
  std::scoped_lock lock(mutex);
  size_t unfitBytes = 0;
  for (auto block = returned.begin(); block != returned.end(); ++block) {
    if (block->bytes < bytes) {
      unfitBytes += block->bytes;
      continue;
    }
    bool isOwn = block->stream == stream;
    if (isOwn && !isOnHost) {
      // The handle may since have passed to a new stream.
      HKC_TRY(device.awaitEvent(stream, block->event));
    } else if (!device.hasReached(block->event)) {
      if (isOwn)
        break;
      continue;
    }
    memory = block->memory;
    lent.splice(lent.end(), returned, block);
    return {};
  }
  if (unfitBytes > keptTempBytes)
    freeIdle();
  Block made{.bytes = roundSize(bytes)};
  auto allocate = [&] {
    return isOnHost ? device.allocateHost(made.bytes, made.memory)
                    : device.allocate(made.bytes, made.memory);
  };
  if (allocate().failed()) {
    HKC_TRY(device.synchronize(stream));
    freeIdle();
    made.bytes = bytes;
    HKC_TRY(allocate());
  }
  memory = lent.emplace_back(made).memory;
  return {};
}

bool Blocks::hasLent(void *memory) {
  std::scoped_lock lock(mutex);
  return std::ranges::count(lent, memory, &Block::memory) > 0;
}

Status Blocks::giveBack(void *memory, HkcStream stream) {
  std::scoped_lock lock(mutex);
  auto block = std::ranges::find(lent, memory, &Block::memory);
  block->stream = stream;
  HKC_TRY(device.markStream(stream, block->event));
  returned.splice(returned.end(), lent, block);
  return {};
}

void Blocks::trim() {
  std::scoped_lock lock(mutex);
  freeIdle();
}

void Blocks::freeIdle() {
  returned.remove_if([&](const Block &block) {
    if (!device.hasReached(block.event))
      return false;
    device.destroyEvent(block.event);
    isOnHost ? device.releaseHost(block.memory) : (void)device.release(block.memory);
    return true;
  });
}

} // namespace hkc::runtime
