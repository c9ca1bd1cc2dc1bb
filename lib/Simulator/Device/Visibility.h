// Checks that a workgroup reads only what it is sure to see.
//
// Simulated memory is coherent at once, and a card's is not. There, another workgroup's write can
// be read safely only if these follow one another: the write finishes; its chiplet writes L2 back,
// unless the reader is on the same chiplet; an atomic passes the news on; the reader empties its
// caches. Between GPUs, each must have system scope. An access that bypasses the caches needs no
// fence on its own side, and the end and the start of a launch are fences.
//
// The check follows these orderings and not the clock, so it does not depend on the seed.

#ifndef HKC_SIMULATOR_DEVICE_VISIBILITY_H
#define HKC_SIMULATOR_DEVICE_VISIBILITY_H

#include "Device/History.h"
#include "Device/Launch.h"
#include "Device/Observer.h"

#include <list>

namespace hkc::sim {

/// What the workgroups of a watched launch share. It is the launch's place in its stream, too.
class Watch {
public:
  Watch(const Launch &launch, std::vector<std::shared_ptr<Shadow>> watched, Timeline &timeline,
        EventId seenByHost, uint64_t queuedAt);
  ~Watch();

  /// Whether any instruction of the code is meant to order or to reach past the caches.
  static bool synchronizes(const CodeObject &code);

private:
  friend class Visibility;

  Timeline &timeline;
  uint64_t queuedAt;
  /// Code that never asks for its chiplet shares one with another workgroup only by luck.
  bool knowsChiplet;
  Moment start;
  /// In order of address.
  std::vector<std::shared_ptr<Shadow>> shadows;
  std::mutex mutex;
  EventId finished = 0;
};

class Visibility {
public:
  Visibility(Workgroup &group, Watch &watch) : group(group), watch(watch) {}

  void begin();
  void end();
  /// Before the data moves, so that whoever sees the data finds the write.
  void write(Wave &wave, const Instruction &in, const MemoryAccess &access, bool swaps = false);
  /// After it has moved.
  void read(Wave &wave, const Instruction &in, const MemoryAccess &access);
  void writeBack(Wave &wave, const Instruction &in);
  void invalidate(Wave &wave, const Instruction &in);
  void invalidateScalars(const Wave &wave);
  void passBarrier();

private:
  struct WaveState {
    /// What is ordered before the wave's next instruction.
    EventId last = 0;
    /// The same, when it last emptied its caches with device scope, and with system scope.
    EventId acquired[2] = {};
    /// Those two, when it last emptied the scalar cache, which no acquire reaches.
    EventId scalarsAcquired[2] = {};
    /// A write-back in flight, and its number among the wave's operations.
    EventId writingBack = 0;
    uint32_t writeBackOperation = 0;
    /// The latest recorded access, and how many had finished at the last barrier.
    uint32_t lastAccess = 0, published = 0;
  };

  Moment describe(const Wave &wave, Moment::Kind kind);
  Shadow *findShadow(uint64_t address);
  Past &getPast(EventId end);
  bool isKnownToBeOver(const Moment &access);
  bool checkRead(Wave &wave, Scope scope, const Moment &write, uint64_t address);
  bool checkWrite(Wave &wave, EventId read, uint64_t address);
  void report(Wave &wave, const std::string &message, const Moment &other, const char *verb);
  /// Whether the wave has met the event already, and notes that it has now.
  bool hasMet(const Wave &wave, EventId id, unsigned purpose);

  Workgroup &group;
  Watch &watch;
  WaveState waves[maxWaves];
  EventId common = 0;
  Shadow *lastShadow = nullptr;
  /// The latest first.
  std::list<Past> pasts;
  std::vector<uint64_t> met;
};

} // namespace hkc::sim

#endif
