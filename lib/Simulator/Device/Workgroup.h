// A workgroup in execution: its waves, its LDS and its barrier. One object runs many workgroups of
// a launch, one after another.

#ifndef HKC_SIMULATOR_DEVICE_WORKGROUP_H
#define HKC_SIMULATOR_DEVICE_WORKGROUP_H

#include "Device/Launch.h"
#include "Device/Lds.h"

namespace hkc::sim {

class Visibility;

/// A message at an instruction's source line, followed by that line and the instruction.
std::string describeInstruction(const Kernel &kernel, const Instruction &in, const char *severity,
                                const std::string &message);

class Workgroup {
public:
  enum class Status : uint8_t {
    Working,
    Polling, ///< It may be waiting for another workgroup.
    Stuck,   ///< It certainly is.
    Finished,
    Faulted,
  };

  explicit Workgroup(const Launch &launch);
  ~Workgroup();

  void start(uint64_t linearId);
  /// Runs for a while.
  Status run();

  const Wave &getWave(unsigned number) const { return *waves[number]; }
  unsigned getChiplet() const { return chiplet; }
  uint64_t countChanges() const { return sum(&Wave::changes); }

  void report(const Wave &wave, Fault kind, const std::string &message, const Instruction *other,
              const std::string &note);
  /// For a workgroup that is stuck.
  void reportDeadlock(const std::string &reason);
  const std::string &getFault() const { return fault; }

  const Launch &launch;
  uint64_t id = 0;
  Extent position = {};
  Lds lds;
  /// Null unless the launch is watched.
  std::unique_ptr<Visibility> visibility;

private:
  void createWaves();
  Status schedule();
  bool releaseBarrier();
  uint64_t sum(uint64_t Wave::*counter) const;

  std::vector<std::unique_ptr<Wave>> waves;
  Mapping privateMemory;
  std::unique_ptr<Observer> observer;
  Random random;
  unsigned chiplet = 0;
  uint64_t turnsOwed = 0;
  bool wasStuck = false;
  std::string fault;
};

} // namespace hkc::sim

#endif
