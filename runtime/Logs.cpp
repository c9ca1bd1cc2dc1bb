// Copies a log to the host, and prints it.

#include "Logs.h"

#include "hkc/Bundle/Log.h"

#include <algorithm>
#include <cstdio>

namespace hkc::runtime {

static Status print(const bundle::Entry &entry, std::span<const uint64_t> words) {
  std::string printed;
  Status status = bundle::decodeLog(entry, words, printed);
  std::fwrite(printed.data(), 1, printed.size(), stdout);
  std::fflush(stdout);
  return status;
}

Logs::~Logs() {
  for (Captured &each : captured)
    (void)withDevice(each.device, [&] {
      each.device.releaseHost(each.words.data());
      return Status{};
    });
}

Status Logs::report(HkcDevice &device, const bundle::Entry &entry, const HkcTensor &log,
                    HkcStream stream) {
  // Of assertions, only the first is told.
  constexpr size_t wordsOfAssertions = 1024;
  size_t count = log.shape[0];
  if (std::ranges::all_of(entry.messages, &bundle::Message::isAssertion))
    count = std::min(count, wordsOfAssertions);
  size_t bytes = count * sizeof(uint64_t);
  if (count == 0)
    return {};
  if (!device.isCapturing(stream)) {
    std::vector<uint64_t> words(count);
    HKC_TRY(device.readInStream(words.data(), log.data, bytes, stream));
    HKC_TRY(device.synchronize(stream));
    return print(entry, words);
  }

  void *pinned = nullptr;
  HKC_TRY(device.allocateHost(bytes, pinned));
  std::scoped_lock lock(mutex);
  captured.push_back({device, entry, {static_cast<uint64_t *>(pinned), count}});
  device.waits.checkAtExit();
  HKC_TRY(device.readInStream(pinned, log.data, bytes, stream));
  auto replayed = [](void *data) {
    const Captured &own = *static_cast<Captured *>(data);
    if (Status status = print(own.entry, own.words); status.failed()) {
      std::fprintf(stderr, "%s\n", status.message.c_str());
      own.device.waits.leaveForNextCall(std::move(status));
    }
  };
  return device.callInStream(replayed, &captured.back(), stream);
}

} // namespace hkc::runtime
