// What machine code and the runtime agree on, for kernels that use flags or other ranks' memory.
// lib/Emit/Prelude/Ranks.h is the device's side. Bundles depend on all of it: add only at the end.
//
// A run is one launch of an entry on every rank. Its first kernel waits until all ranks have begun
// it, so nothing of the run before is still in use. Its last kernel advances `WorldBlock::run`. The
// host takes no part, so a captured graph can be replayed.

#ifndef HKC_BUNDLE_WORLD_H
#define HKC_BUNDLE_WORLD_H

#include <array>
#include <cstdint>
#include <string_view>

namespace hkc::bundle {

/// The names of two `u16` scalars.
inline constexpr const char *rankParameter = "hkc_rank", *ranksParameter = "hkc_ranks";

inline bool namesRank(std::string_view name) {
  return name == rankParameter || name == ranksParameter;
}

/// How many ranks can share memory.
constexpr int mostSharingRanks = 64;

/// A flag holds its count in this many low bits, and above them the number of the last run that
/// signalled it. So it never needs clearing.
constexpr int flagCountBits = 20;

/// The start of each rank's heap.
struct WorldBlock {
  /// The number of the current run, from 1, shifted as in a flag.
  uint64_t run = uint64_t(1) << flagCountBits;
  /// The workgroups that have been counted as done.
  uint64_t done = 0;
  uint64_t rank = 0, ranks = 1;
  /// How long a wait may last.
  uint64_t nanoseconds = 0;
  /// The address of a word of host memory: a `WorldFailure`; from bit 8 on, the rank that was
  /// waited for; and from `failureOriginBit` on, 0 or one more than the rank that gave up first.
  uint64_t failure = 0;
  /// Where a wave gives up alone, it puts that word in every rank's `told`, and sets `stopped`.
  uint64_t told = 0, stopped = 0;
  /// By rank: from this heap to that rank's, in bytes.
  std::array<int64_t, mostSharingRanks> distances{};
  /// By rank, as flags: the signature of the run that it has begun, and its barriers in that run.
  std::array<uint64_t, mostSharingRanks> begun{}, met{};
};

enum class WorldFailure : uint8_t {
  None,
  Flag,
  Absent,
  Late,
  Disagrees,
  Task,
  Seat,
  Overflow,
  Faulted
};
constexpr int failureOriginBit = 32;

/// What one launch does for its run. The kernel takes it as two words.
struct Duties {
  /// A hash of the entry and its sizes, which must be the same on all ranks.
  uint32_t signature = 0;
  /// If not 0, the workgroups count themselves as done, up to this number.
  uint32_t closers = 0;
  /// If not 0, the last of them waits at the barrier with this number.
  uint32_t barrier = 0;
  uint8_t opens = 0, ends = 0;
  uint16_t unused = 0;
};

} // namespace hkc::bundle

#endif
