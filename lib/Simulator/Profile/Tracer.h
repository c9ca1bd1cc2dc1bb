// Records what workgroups do: counts by instruction, the cache lines that they touch, and for a few
// of them the path of each wave.

#ifndef HKC_SIMULATOR_PROFILE_TRACER_H
#define HKC_SIMULATOR_PROFILE_TRACER_H

#include "Device/Launch.h"
#include "Device/Observer.h"
#include "Profile/Contacts.h"
#include "Profile/Costs.h"

#include <atomic>
#include <map>
#include <mutex>

namespace hkc::sim {

/// Consecutive instructions.
struct Run {
  uint32_t first, count;
};

using Path = std::vector<Run>;

struct Touch {
  uint64_t line;
  float when; ///< From 0 at the workgroup's start to 1 at its end.
  uint32_t instruction;
};

struct WorkgroupTrace {
  double work = 0;            ///< Its waves' cycles if nothing ever stalled or overlapped.
  std::vector<Touch> touches; ///< In order of time.
  bool hasAllTouches = true;
  std::vector<Contact> contacts;
  std::vector<Path> paths; ///< For each wave, if the workgroup is traced in detail.
  /// In a kernel that marks its stages, these hold the touches and the paths instead.
  std::vector<WorkgroupTrace> stages;
};

/// Whether the instruction begins a stage of a persistent kernel.
bool marksStage(const CodeObject &code, const Instruction &in);

struct Counts {
  double executions = 0;
  double ldsCycles = 0, conflictCycles = 0;
  double lines = 0, usedBytes = 0;
  /// The turns that atomics take at their lines: lanes go together unless they share an address.
  double turns = 0;

  void add(const Counts &other, double weight = 1) {
    executions += weight * other.executions;
    ldsCycles += weight * other.ldsCycles;
    conflictCycles += weight * other.conflictCycles;
    lines += weight * other.lines;
    usedBytes += weight * other.usedBytes;
    turns += weight * other.turns;
  }
};

/// The atomics' turns at each channel of the memory system.
using ChannelTurns = std::array<double, memoryChannels>;

/// What all the tracers of one run of a launch share.
struct Recording {
  explicit Recording(const Launch &launch);

  const Launch &launch;
  /// Only lines whose number this prime divides are recorded. Unlike a hash, it lets the sampled
  /// lines of a loop be listed without visiting the others.
  unsigned sampling = 1;
  size_t touchesPerWorkgroup = SIZE_MAX;
  std::atomic<int64_t> touchesLeft;
  std::vector<uint64_t> detailed; ///< The workgroups whose paths are kept.

  std::vector<uint64_t> cyclesBefore; ///< For each instruction, the work of all before it.
  std::vector<Range> tensors;         ///< The allocations that the arguments point into.

  std::vector<bool> steers; ///< For each instruction, whether it loads an index or a length.
  std::vector<bool> marks;  ///< For each instruction; empty if none marks a stage.

  std::mutex mutex;
  std::vector<Counts> counts;
  std::map<uint64_t, WorkgroupTrace> workgroups;
  ChannelTurns channelTurns = {};
  Footprints footprints;
  Rehearsal *rehearsal = nullptr;
  uint64_t effort = 0; ///< The host's work, in units of about a scalar instruction.
};

class Tracer : public Observer {
public:
  explicit Tracer(Recording &recording);
  ~Tracer() override;

  void begin(const Workgroup &group) override;
  void end(const Workgroup &group) override;
  void execute(const Wave &wave, const Instruction &in) override { count(wave, {in.index, 1}); }
  void accessLds(const Wave &wave, const Instruction &in, const LdsAccess &access) override;
  void accessMemory(const Wave &wave, const Instruction &in, const MemoryAccess &access) override;
  void accessScalars(const Wave &wave, const Instruction &in, uint64_t address,
                     unsigned bytes) override {
    contacts.cover(wave, in, {address, address + bytes}, waves[wave.number].clock);
  }

protected:
  struct WaveTrace {
    uint64_t clock = 0; ///< Its work so far.
    std::vector<Touch> touches;
    /// Where each stage after the first begins.
    struct Cut {
      uint64_t clock = 0;
      size_t touches = 0, runs = 0;
    };
    std::vector<Cut> cuts;
    /// It has slept since its last barrier. How long it polls depends on the host, and is not work.
    bool isPolling = false;
  };

  void count(const Wave &wave, Run run, uint64_t times = 1);
  /// Records an access that is made `times` times, moving by `stride` bytes and `period` cycles.
  void touch(const Wave &wave, const Instruction &in, const MemoryAccess &access, uint64_t clock,
             int64_t stride, uint64_t period, uint64_t times);

  Recording &recording;
  WaveTrace waves[maxWaves];
  uint64_t effort = 0;

private:
  uint64_t normalize(uint64_t line);
  void countTurns(const Instruction &in, const MemoryAccess &access, int64_t stride,
                  uint64_t times);
  /// False for a run that only polls.
  bool followStages(unsigned wave, Run &run);
  WorkgroupTrace cutStage(size_t stage) const;

  std::vector<Counts> counts;
  ChannelTurns channelTurns = {};
  ContactTracer contacts{recording.launch, recording.rehearsal};
  std::vector<int64_t> executionSteps; ///< Differences between neighbours' executions.
  WorkgroupTrace trace;
  Range lastRange;
  uint64_t lastShift = 0;
  std::vector<uint32_t> inverses; ///< Modulo the sampling prime.
};

} // namespace hkc::sim

#endif
