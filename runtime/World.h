// One rank: its symmetric heap, its way to the others, and its part in a run.
//
// A heap holds a WorldBlock, then flags, then allocations from below and a run's temps from above.
// All ranks allocate alike, so a tensor has the same offset in every heap.

#ifndef HKC_RUNTIME_WORLD_H
#define HKC_RUNTIME_WORLD_H

#include "Drivers/Nccl.h"
#include "hkc/Bundle/World.h"
#include "hkc/world.h"

#include <functional>
#include <map>
#include <set>

namespace hkc::runtime {

/// One launch of a kernel, ready to be queued.
struct Step {
  const bundle::Binding *binding = nullptr;
  const bundle::Variant *variant = nullptr;
  /// Null if the kernel is the entry itself.
  const bundle::Call *call = nullptr;
  Function function;
  int64_t points = 0;
  uint32_t workgroups = 0;
  /// How many fit a compute unit, if they must all be resident.
  int perUnit = 0;
  bundle::Duties duties;
  /// Its workgroups wait for each other, and no other launch is meant to run beside them.
  bool needsWhole = false;
  /// For a persistent program: where its plan goes.
  char *planMemory = nullptr;
};

/// "gemm with M = 64, N = 128".
std::string describeSizes(const bundle::Binding &binding);
/// How many of the first steps run at the same time.
size_t countTeam(std::span<const Step> steps);
bool hasDuties(const bundle::Variant &variant);
/// Limits the workgroups of each step that must be resident to its share of `units` of the device.
Status fitResident(std::span<Step> steps, const HkcDevice &device, int units, bool isShared);
/// What a launch passes for any argument but a tensor map.
uint64_t argumentWord(const Step &step, const bundle::LaunchArgument &argument, const char *heap);
/// Whether the parameter is a temp that the world provides.
inline bool isInHeap(const bundle::Parameter &parameter) {
  return parameter.isProvided() && (parameter.isSymmetric || parameter.holdsFlags);
}
/// The heap that the binding's temps need, and with `withArguments` its symmetric arguments too.
size_t countHeapBytes(const bundle::Binding &binding, bool withArguments);

} // namespace hkc::runtime

/// Except where it says otherwise, each function needs the device to be current.
struct HkcWorld {
  using Status = hkc::bundle::Status;
  using Binding = hkc::bundle::Binding;
  using Step = hkc::runtime::Step;
  using Worlds = std::vector<std::unique_ptr<HkcWorld>>;

  HkcWorld(HkcDevice &device, int rank, int ranks)
      : device(device), rank(rank), ranks(ranks), alarm{.rank = rank} {}
  /// No device may be current.
  ~HkcWorld();
  HkcWorld(const HkcWorld &) = delete;
  HkcWorld &operator=(const HkcWorld &) = delete;

  // World.cpp: setting up, and the heap.
  Status open(HkcWorldOptions options);
  /// After `open`. With no callback there must be one rank.
  Status connect(HkcExchange callback, void *callbackContext);
  /// Instead of `connect`, and with no device current.
  static Status connectLocally(const Worlds &worlds);
  Status allocate(size_t bytes, void *&memory);
  Status release(void *memory);
  Status translate(const void *memory, int peer, void *&remote) const;
  size_t getCapacity() const { return heapBytes - firstAllocation; }
  Status allGather(const void *own, void *all, size_t bytes) {
    return communicate(exchange, own, all, bytes);
  }
  /// Makes a world of the ranks on this one's host.
  Status splitByHost(HkcWorldOptions options, std::unique_ptr<HkcWorld> &made);

  // Runs.cpp
  /// Gives the temps in the heap their addresses, and checks those of symmetric arguments.
  Status place(Binding &binding);
  Status assignDuties(const Binding &binding, std::span<Step> steps) const;
  /// Compares the entry and its sizes with the other ranks', on the host.
  Status agree(const Binding &binding);
  /// A stream that runs beside `stream`, from this point of it on; and the way back.
  Status fork(HkcStream stream, size_t index, HkcStream &side);
  Status join(HkcStream stream, size_t index);
  /// Runs `launch` with a stream that can be forked, which stands in for `stream`.
  Status withForkable(HkcStream stream, const std::function<Status(HkcStream)> &launch);
  /// Replaces `status` by what a kernel of this world has given up on, if one has.
  Status explain(Status status);
  /// Whether `stream` can run this rank's kernels beside those that they wait for.
  Status checkStream(HkcStream stream) const;

  // Collectives.cpp
  /// Has an engine do what the step's kernel says that it implements.
  Status runCollective(const Binding &binding, HkcStream stream);

  HkcDevice &device;
  const int rank, ranks;
  bool sharesMemory = true;
  /// The ranks that use this device, this one among them.
  int sharers = 1;
  char *heap = nullptr;
  HkcStream ownStream = nullptr;
  hkc::runtime::Alarm alarm;
  HkcAllToAll allToAll = nullptr;
  std::unique_ptr<hkc::runtime::Nccl> nccl;

private:
  struct Heap;
  struct Meeting;
  struct Side {
    HkcStream stream = nullptr;
    void *event = nullptr;
  };

  /// The last step of connecting.
  Status writeBlock();
  Status communicate(HkcExchange function, const void *own, void *all, size_t bytes);
  Status connectEngine();
  /// Compares sizes with the other ranks', and takes NCCL if it suits them all.
  Status chooseEngine(const Binding &binding, bool suitsNccl, bool &takesNccl);
  Status runOnHost(hkc::bundle::Collective::Kind kind, const HkcTensor &from, const HkcTensor &to);

  hkc::bundle::WorldBlock block;
  /// Another rank of this process uses this device.
  bool hasNeighbours = false;
  /// This rank's, and in one process all the others', which must outlast every rank's kernels.
  std::vector<std::shared_ptr<Heap>> heaps;
  std::vector<void *> imported;
  size_t heapBytes = 0, firstFlag = 0, firstAllocation = 0;
  /// No allocation may reach what any run has used for temps.
  size_t lowestTemp = 0;
  /// The end of each, by its start.
  std::map<size_t, size_t> allocations;
  HkcExchange exchange = nullptr;
  void *context = nullptr;
  std::shared_ptr<Meeting> meeting;
  bool hasLostRanks = false;
  /// The ranks on this host, and whether every host has as many.
  std::vector<int> neighbours{0};
  bool areHostsEqual = true;
  /// The collectives that NCCL has run, with their sizes.
  std::set<std::string> agreed;
  std::vector<Side> sides;
  void *detour = nullptr;
};

#endif
