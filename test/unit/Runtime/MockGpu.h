// A stand-in for both libcuda and libamdhip64, with two cards. It enforces the rules of the CUDA
// driver API that the runtime must keep, and records launches instead of running them.

#ifndef HKC_TEST_RUNTIME_MOCKGPU_H
#define HKC_TEST_RUNTIME_MOCKGPU_H

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace hkc::mock {

constexpr int computeUnits = 132;

/// What the mock writes into a CUtensorMap.
struct TensorMap {
  void *address;
  int32_t type, swizzle;
  std::array<uint64_t, 5> extents;
  std::array<uint64_t, 4> strideBytes;
  std::array<uint32_t, 5> box;
};

/// A module's code lists its parameters' bytes, as in "8 8 4"; for real code none are recorded.
struct Launch {
  std::string symbol;
  int card = 0;
  unsigned workgroups = 0, threads = 0, sharedBytes = 0, cluster = 1;
  void *stream = nullptr;
  /// The first word of each parameter, and separately those that are tensor maps.
  std::vector<uint64_t> words;
  std::vector<TensorMap> maps;
  bool isCooperative = false;
};

/// The calling thread's launches so far, and what to do in place of its kernels.
std::vector<Launch> &launches();
std::function<void(const Launch &)> &onLaunch();
/// The stream that the calling thread is capturing, if any. Calls that would spoil that fail.
void *&capturedStream();
/// How many contexts the calling thread has pushed, and its HIP device.
int currentSelection();
/// The last call of the host that the calling thread has queued.
std::function<void()> &hostCall();
/// While it is set, no event of the calling thread's has been reached.
bool &isBusy();
/// Modules, allocations on a card, and events that exist now.
std::atomic<int> &liveObjects();

} // namespace hkc::mock

#endif
