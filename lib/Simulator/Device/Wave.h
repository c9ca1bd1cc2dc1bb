// One wave: its registers, and the bookkeeping that checks how they are used.
//
// A load moves its data as soon as it is issued, but its destination stays marked until a wait
// covers it, and any use of a marked register is a fault. That is as strict as delaying the load
// for as long as the waits allow, and it names the culprit instead of computing with stale data.

#ifndef HKC_SIMULATOR_DEVICE_WAVE_H
#define HKC_SIMULATOR_DEVICE_WAVE_H

#include "Chip.h"
#include "Isa/Instruction.h"

namespace hkc::sim {

class Observer;
class Workgroup;
struct Launch;

enum class Fault : uint8_t {
  UseBeforeWait,
  LdsRace,
  UnorderedAccess,
  Deadlock,
  MissingWaitState,
  BadAccess,
  UnknownOpcode,
  IllegalInstruction,
  Trap,
  StepLimit,
};

/// One vector register.
struct alignas(32) Row {
  uint32_t lanes[waveSize];
  uint32_t &operator[](unsigned lane) { return lanes[lane]; }
  uint32_t operator[](unsigned lane) const { return lanes[lane]; }
};

/// Bits of the MODE register.
namespace mode {
constexpr uint32_t rounding = 0xF, keepF32Inputs = 1 << 4, keepF32Results = 1 << 5;
constexpr uint32_t saturateNarrow = 1 << 23, skipVectors = 1 << 28;
} // namespace mode

/// A count of operations for each Counter. Operations are numbered from 1.
struct Progress {
  uint32_t counts[counterCount] = {};
  uint32_t &operator[](Counter counter) { return counts[unsigned(counter)]; }
  uint32_t operator[](Counter counter) const { return counts[unsigned(counter)]; }
};

class Wave {
public:
  enum class State : uint8_t { Running, AtBarrier, Ended, Faulted };

  Wave(Workgroup &group, unsigned number);

  /// Sets up the registers for the group's current workgroup.
  void start();

  /// Runs until a barrier, the end, a fault or a sleep, or for about `steps` instructions.
  void run(unsigned steps);

  /// For an observer that runs the wave itself.
  void executeUnchecked(const Instruction &in);

  /// Runs one trip of the loop that the wave is in, and tells whether that changed nothing: the
  /// wave then waits for another to write memory.
  bool probeForSpin();

  /// Ends the launch. `other` is a second instruction that is involved, described by `note`. A note
  /// without one is printed as it is.
  void fail(Fault fault, const std::string &message, const Instruction *other = nullptr,
            const std::string &note = {});

  // Scalar operands.
  uint64_t getPair(unsigned first) const { return loadBytes<uint64_t>(&scalars[first]); }
  void setPair(unsigned first, uint64_t value) { storeBytes(&scalars[first], value); }
  uint64_t exec() const { return getPair(reg::exec); }
  uint64_t vcc() const { return getPair(reg::vcc) & lowBits(lanes); }
  bool scc() const { return scalars[reg::scc]; }
  void setScc(bool value) { scalars[reg::scc] = value; }
  uint64_t readScalar(const Operand &operand) const {
    if (operand.kind != Operand::Scalar)
      return operand.value;
    if (operand.reg > reg::scc)
      return (operand.reg == reg::vccz ? vcc() : exec()) == 0;
    return operand.count == 1 ? scalars[operand.reg] : getPair(operand.reg);
  }
  void writeScalar(const Operand &operand, uint64_t value) {
    if (operand.count == 1)
      scalars[operand.reg] = value;
    else if (operand.count > 1)
      setPair(operand.reg, value);
  }

  // Vector operands.
  Row &row(unsigned number) { return vectors[place(number) - reg::firstVgpr]; }
  const Row &row(unsigned number) const { return vectors[place(number) - reg::firstVgpr]; }

  /// Register `part` of a source with its modifiers applied; `spare` holds it if need be.
  const Row &read(const Instruction &in, unsigned source, Row &spare, unsigned part = 0) const {
    const Operand &operand = in.src[source];
    return operand.plain && !flushes(operand) ? row(operand.reg + part)
                                              : materialize(in, source, spare, part);
  }
  /// Writes the destination's active lanes, applying the modifiers to `values` first.
  void write(const Instruction &in, Row *values);
  void writeLanes(unsigned number, const Row &values, uint64_t active);

  // Control.
  void branch(const Instruction &in);
  void jump(uint64_t address);
  uint64_t getNextAddress(const Instruction &in) const;
  void yield() { stepsLeft = 0; }
  void waitFor(WaitLimits limits);
  /// Its loads and stores in one numbering: how many it has issued, and how many of the first have
  /// all finished.
  uint32_t countAccesses() const { return issued[Counter::Vm] + issued[Counter::Store]; }
  uint32_t countRetired() const;

  /// Counts the current instruction as an operation in flight, and returns its number.
  uint32_t issue(Counter counter);
  /// The LDS operation with this number, if it is recent enough to be remembered.
  const Instruction *findLdsOperation(uint32_t operation) const;

  Workgroup &group;
  const Launch &launch;
  const Architecture architecture;
  const unsigned number, lanes;

  State state = State::Ended;
  const Instruction *current = nullptr, *next = nullptr;
  int64_t stepsLeft = 0; ///< In this turn.
  uint32_t modeBits = 0;
  bool indexing = false;  ///< Between s_set_gpr_idx_on and s_set_gpr_idx_off.
  bool skipsData = false; ///< Nothing that matters depends on this access's data.
  uint64_t steps = 0;
  bool hasMarked = false;   ///< It has marked a stage, as a persistent kernel's workers do.
  uint64_t polls = 0;       ///< Sleeps, and reads that are meant to see other workgroups' writes.
  uint64_t memoryReads = 0; ///< Reads of global memory.
  uint64_t changes = 0;     ///< Writes to LDS or global memory that may have changed it.
  /// The steady clock, and `memoryReads` when it was last read.
  uint64_t ticks = 0, readsAtTick = 0;
  Progress issued, completed;
  Progress arrived;          ///< What had completed when it last arrived at a barrier.
  bool hasSignalled = false; ///< It has arrived at a split barrier, and not yet waited there.
  bool emptiedL1 = false;    ///< RDNA3's acquire has emptied the outer of its two caches.
  Observer *observer = nullptr;
  uint8_t *privateMemory = nullptr; ///< Lane by lane.
  uint32_t scalars[reg::execz + 2];

private:
  struct RegisterState {
    const Instruction *writer = nullptr;
    const Instruction *reader = nullptr; ///< The last one that goes on reading after its issue.
    uint64_t writtenAt = 0, readAt = 0;  ///< On `clock`, just after the instruction.
    uint64_t settlesAt = 0, releasedAt = 0;
    uint32_t operation = 0;
    Counter counter = Counter::None;
  };

  unsigned place(unsigned number) const { return reg::place(number, agprShift); }
  bool flushes(const Operand &source) const {
    return !(modeBits & mode::keepF32Inputs) &&
           (source.type == Type::F32 || source.type == Type::PackedF32);
  }
  bool skips(const Instruction &in) const {
    return modeBits & mode::skipVectors && in.unit >= Unit::Vector;
  }
  void step(const Instruction &in);
  void stepIndexed(const Instruction &in);
  void checkRead(const Instruction &in, Span span, unsigned number);
  void checkWrite(const Instruction &in, unsigned number, const RegisterState &previous);
  void failBeforeWait(const char *verb, unsigned number, const RegisterState &state);
  void failTooSoon(const char *verb, unsigned number, const Instruction *other, uint64_t since,
                   unsigned needed);
  uint64_t hashRegisters() const;
  const Row &materialize(const Instruction &in, unsigned source, Row &spare, unsigned part) const;

  const Instruction *code = nullptr;
  const Instruction *stopAt = nullptr; ///< Yield on branching here.
  uint64_t clock = 0;                  ///< In wait states.
  Counter issuedCounter = Counter::None;
  /// How many registers each kind of name reaches. The VGPRs run on through the AGPRs.
  unsigned vgprs = 0, agprs = 0, agprShift = 0;

  /// For the latest loads and the latest stores, their numbers among all accesses.
  uint32_t accessNumbers[2][WaitLimits::none + 1];
  static constexpr unsigned rememberedLdsOperations = 512;
  const Instruction *ldsOperations[rememberedLdsOperations];
  RegisterState registers[reg::count];
  Row vectors[reg::count - reg::firstVgpr];
};

} // namespace hkc::sim

#endif
