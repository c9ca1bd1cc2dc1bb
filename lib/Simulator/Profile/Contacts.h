// What a workgroup does that concerns other launches or other GPUs.
//
// Ranks are profiled one after another, in a rehearsal: a wait passes as soon as it would repeat.
// Taxes.cpp then plays the traces of all ranks against each other.

#ifndef HKC_SIMULATOR_PROFILE_CONTACTS_H
#define HKC_SIMULATOR_PROFILE_CONTACTS_H

#include "Device/Launch.h"
#include "Device/Observer.h"

#include <map>
#include <mutex>

namespace hkc::sim {

inline bool polls(const Instruction &in) { return in.sc1 && !in.is(Stores); }

struct Rehearsal {
  /// Restores what atomics have changed, after a pass that ran only some workgroups.
  void undo();

  /// The memory that GPUs share, and which of them holds it.
  std::vector<std::pair<Range, int>> heaps;
  std::mutex mutex;
  std::map<uint64_t, uint32_t> originals;
};

struct Contact {
  /// A `Count` is an atomic whose result is used.
  enum Kind : uint8_t { Send, Fetch, Signal, Count, Poll };

  Kind kind = Send;
  int device = 0;
  /// As shares of the workgroup's time.
  double begin = 0, end = 0;
  uint64_t address = 0;
  /// For a burst of transfers: its bytes, and how often its first instruction runs.
  double bytes = 0, trips = 0;
  uint32_t instruction = 0;
};

/// What an instruction touches in one allocation, and when it first and last does.
struct Hull {
  using Moment = std::pair<unsigned, uint64_t>; ///< A stage, and its wave's clock.
  Range used;
  Moment first, last;

  void add(const Hull &other);
};

/// The least ranges that hold what each instruction reads and writes in each allocation.
struct Footprints {
  /// By plain vector instructions.
  std::vector<Range> read, written;
  /// By any instruction.
  std::vector<Range> inputs, outputs;
  /// The inputs that hold indices or lengths.
  std::vector<Range> steering;
  /// The plain loads among those, and the stores that are left out. By allocation, and then by
  /// instruction and owner.
  std::map<uint64_t, std::map<std::pair<uint32_t, uint64_t>, Hull>> fetched, leftOut;

  /// Whether it fetches an index from where it has left out a store.
  bool missesOwnWrites() const;
};

bool overlap(std::span<const Range> first, std::span<const Range> second);

class ContactTracer {
public:
  /// Without a rehearsal it finds only footprints.
  ContactTracer(const Launch &launch, Rehearsal *rehearsal)
      : launch(launch), rehearsal(rehearsal), uses(launch.code->getInstructions().size()) {}

  /// Before the data moves. The access is made `times` times, `stride` bytes and `period` cycles
  /// apart.
  void access(const Wave &wave, const Instruction &in, const MemoryAccess &access, uint64_t clock,
              int64_t stride, uint64_t period, uint64_t times);
  /// Adds to the instruction's footprint, with a range that then moves by `moved` bytes. Fails
  /// unless one allocation holds the range.
  bool cover(const Wave &wave, const Instruction &in, Range range, uint64_t clock,
             int64_t moved = 0);
  void beginStage(unsigned wave) { ++stages[wave]; }
  /// Ends a workgroup whose first wave took this many cycles.
  std::vector<Contact> finish(uint64_t clock);
  void addFootprints(Footprints &footprints, const std::vector<bool> &steers) const;

private:
  void rehearse(const Wave &wave, const Instruction &in, const MemoryAccess &access);
  int findDevice(uint64_t address) const;

  const Launch &launch;
  Rehearsal *rehearsal;
  struct Use {
    Range allocation;
    /// A persistent kernel's waves are not in step, so each has its own hull. Elsewhere it is 0.
    uint64_t owner;
    Hull hull;
    bool movesData;
  };
  std::vector<std::vector<Use>> uses; ///< By instruction.
  unsigned stages[maxWaves] = {};
  std::vector<Contact> contacts;
  /// The first wave's transfers stand for all. By device and kind: its bytes, and those of all.
  std::map<std::pair<int, Contact::Kind>, std::pair<double, double>> volumes;
  uint64_t lastPolled[maxWaves] = {};
};

/// Accesses that lie fewer cycles apart belong to one burst.
constexpr double burstCycles = 2000;

} // namespace hkc::sim

#endif
