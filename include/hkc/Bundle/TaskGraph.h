// Which tasks of a persistent program must wait for which.
//
// Each call is a *stage*, and its *tasks* are what one workgroup runs at once. The compiler gives
// the indices of each load and store as a function of the grid's point. Here they are evaluated on
// ranges of points, which gives a box in each tensor for each *group* of consecutive tasks. A group
// waits for the earlier groups whose boxes meet its own, where one of the two writes, unless it
// already waits for something that waited for them.

#ifndef HKC_BUNDLE_TASKGRAPH_H
#define HKC_BUNDLE_TASKGRAPH_H

#include "hkc/Bundle/Calls.h"

namespace hkc::bundle {

/// A stage has at most this many groups, so that one wave polls them all at once.
constexpr uint32_t mostGroups = 32;
/// A stage can start before only this many of the stages before it have ended.
constexpr uint32_t overlappingStages = 8;
/// A group waits for all of the stages that are too old to overlap it, as far back as this. The
/// latest of those began only after all that are older still had ended.
constexpr uint32_t recentStages = 2 * overlappingStages + 1;

struct Stage {
  const Binding *binding = nullptr;
  const Variant *variant = nullptr;
  const Task *task = nullptr;
  uint32_t points = 0;
  /// How many of the stages just before it run at the same time, and so are not waited for.
  uint32_t partners = 0;
  /// By the kernel's parameter index: the program's parameter behind it, if that can be written.
  std::vector<std::optional<uint32_t>> wholes;
  std::vector<Window> windows;
};

/// Some events of an earlier stage, as bits.
struct Wait {
  uint32_t stage = 0, events = 0;

  bool operator==(const Wait &) const = default;
};

/// What all of a stage's tasks read of a tensor. Both ends are included, and may lie past the
/// tensor's.
struct Region {
  uint32_t parameter = 0;
  std::array<int64_t, HKC_MAX_RANK> low{}, high{};

  bool operator==(const Region &) const = default;
};

/// A region that any worker may prefetch at any time.
struct Stream : Region {
  /// The first task's loop goes along this dimension, and so far.
  uint32_t dim = 0;
  int64_t length = 0;

  bool operator==(const Stream &) const = default;
};

struct StageOrder {
  uint32_t tasks = 0;
  /// Task `t` has `waits[t / waitSpan]` to wait for.
  uint32_t waitSpan = 1;
  std::vector<std::vector<Wait>> waits;
  /// Task `t` counts towards event `t / eventSpan`. It is 0 where nothing waits for the stage.
  uint32_t eventSpan = 0;
  std::vector<Stream> streams;
  /// In a stage with streams, the regions that it only reads, and that every group waits for whole.
  /// So any of its tasks may load any of their elements.
  std::vector<Region> commonInputs;
};

/// The program's temps must have their addresses.
std::vector<StageOrder> orderStages(const Binding &program, std::span<const Stage> stages);

/// All that `orderStages` depends on. Launches with equal keys have the same order.
void appendOrderKey(const Binding &program, std::span<const Stage> stages, std::vector<Word> &key);

} // namespace hkc::bundle

#endif
