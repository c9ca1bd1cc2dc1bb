// A wave's start, its instruction loop, and the checks on registers.

#include "Device/Wave.h"
#include "Device/Observer.h"
#include "Device/Workgroup.h"
#include "Isa/Hazards.h"
#include "Isa/Opcodes.h"

#include <algorithm>

namespace hkc::sim {

// The large arrays stay untouched until start(), so that only the registers in use cost memory.
Wave::Wave(Workgroup &group, unsigned number)
    : group(group), launch(group.launch), architecture(launch.chip->architecture), number(number),
      lanes(getLanes(architecture)) {}

void Wave::start() {
  const Kernel &kernel = *launch.kernel;
  code = launch.code->getInstructions().data();
  next = code + kernel.entry;
  vgprs = kernel.registers;
  agprShift = kernel.getAgprShift();
  agprs = std::min(kernel.registers - kernel.vgprs, 256U);
  state = State::Running;
  modeBits = kernel.floatMode;
  indexing = hasMarked = false;
  steps = 0;
  // The counters and the clock run on from the previous workgroup, which makes all that it left
  // in `registers` and in the LDS shadow look long finished.
  arrived = completed = issued;
  hasSignalled = false;
  clock += longestHazard;

  std::ranges::fill(scalars, poison);
  if (!launch.skims)
    std::fill_n(row(reg::firstVgpr).lanes, vgprs * waveSize, poison);
  setScc(false);

  unsigned count = 0;
  for (uint32_t value : launch.userScalars)
    scalars[count++] = value;
  for (unsigned axis = 0; axis < 3 && !isRdna4(architecture); ++axis)
    if (kernel.wantsWorkgroupId[axis])
      scalars[count++] = group.position[axis];
  if (isRdna4(architecture)) {
    scalars[reg::trapTemporary + 7] = group.position[1] | group.position[2] << 16;
    scalars[reg::trapTemporary + 8] = number << 25;
    scalars[reg::trapTemporary + 9] = group.position[0];
  }
  // Where the wave's part of the private segment starts.
  if (architecture == Architecture::Gfx90a && kernel.privateBytes)
    scalars[count++] = 0;

  unsigned first = number * lanes, active = std::min(lanes, launch.getThreads() - first);
  setPair(reg::exec, lowBits(active));
  for (unsigned lane = 0; lane < active; ++lane) {
    unsigned thread = first + lane, plane = thread / launch.block[0];
    unsigned y = kernel.threadIdAxes > 1 ? plane % launch.block[1] : 0;
    unsigned z = kernel.threadIdAxes > 2 ? plane / launch.block[1] : 0;
    row(reg::firstVgpr)[lane] = thread % launch.block[0] | y << 10 | z << 20;
  }
  current = next;
  if (modeBits & mode::rounding)
    fail(Fault::UnknownOpcode, "the simulator rounds only to nearest even");
}

void Wave::fail(Fault fault, const std::string &message, const Instruction *other,
                const std::string &note) {
  if (state == State::Faulted)
    return;
  // Every instruction supplies a wait state, so code that lacks a barrier or a wait often lacks one
  // of those as well. The workgroup runs on a little, to report the greater fault too.
  if (fault != Fault::MissingWaitState)
    state = State::Faulted;
  else if (!group.getFault().empty())
    return;
  group.report(*this, fault, message, other, note);
}

void Wave::branch(const Instruction &in) {
  next = code + in.target;
  if (next == stopAt)
    yield();
}

uint64_t Wave::getNextAddress(const Instruction &in) const {
  return launch.code->getBase() + in.address + in.size;
}

void Wave::jump(uint64_t address) {
  const Instruction *target = launch.code->findInstruction(address - launch.code->getBase());
  if (!target)
    return fail(Fault::IllegalInstruction, formatText("no instruction is at 0x%lx", address));
  next = target;
  // A jump refills the instruction buffer, and compilers do not follow hazards across calls.
  clock += longestHazard;
}

void Wave::waitFor(WaitLimits limits) {
  auto leave = [&](Counter counter, unsigned limit) {
    if (issued[counter] - completed[counter] > limit)
      completed[counter] = issued[counter] - limit;
  };
  leave(Counter::Vm, limits.vm);
  leave(Counter::Store, limits.stores);
  // Scalar loads share the LDS counter but return in any order. At worst they all came early and
  // only LDS operations are left; and only zero proves that any one of them has arrived.
  leave(Counter::Lds, limits.lds);
  if (limits.scalars == 0)
    leave(Counter::ScalarMemory, 0);
}

uint32_t Wave::issue(Counter counter) {
  issuedCounter = counter;
  uint32_t operation = ++issued[counter];
  if (counter == Counter::Lds)
    ldsOperations[operation % rememberedLdsOperations] = current;
  if (counter == Counter::Vm || counter == Counter::Store)
    accessNumbers[counter == Counter::Store][operation % std::size(accessNumbers[0])] =
        countAccesses();
  waitFor(getCapacity(architecture));
  return operation;
}

uint32_t Wave::countRetired() const {
  uint32_t retired = countAccesses();
  for (Counter counter : {Counter::Vm, Counter::Store})
    if (const auto &numbers = accessNumbers[counter == Counter::Store];
        completed[counter] != issued[counter])
      retired = std::min(retired, numbers[(completed[counter] + 1) % std::size(numbers)] - 1);
  return retired;
}

const Instruction *Wave::findLdsOperation(uint32_t operation) const {
  return issued[Counter::Lds] - operation < rememberedLdsOperations
             ? ldsOperations[operation % rememberedLdsOperations]
             : nullptr;
}

void Wave::failBeforeWait(const char *verb, unsigned number, const RegisterState &pending) {
  unsigned limit =
      pending.counter == Counter::ScalarMemory ? 0 : issued[pending.counter] - pending.operation;
  bool isVm = pending.counter == Counter::Vm;
  std::string wait = isRdna4(architecture)
                         ? formatText("s_wait_%scnt %u",
                                      isVm                              ? "load"
                                      : pending.counter == Counter::Lds ? "ds"
                                                                        : "km",
                                      limit)
                         : formatText("s_waitcnt %s(%u)", isVm ? "vmcnt" : "lgkmcnt", limit);
  fail(Fault::UseBeforeWait,
       formatText("%s is %s before the load into it is known to have finished; this needs %s",
                  getRegisterName(number).c_str(), verb, wait.c_str()),
       pending.writer, "the load is here");
}

void Wave::failTooSoon(const char *verb, unsigned number, const Instruction *other, uint64_t since,
                       unsigned needed) {
  fail(Fault::MissingWaitState,
       formatText("%s is %s after %lu of the %u wait states that it needs",
                  getRegisterName(number).c_str(), verb, clock - since, needed),
       other,
       other->unit == Unit::Matrix && !isRdna(architecture) ? "they count from this MFMA"
                                                            : "they count from here");
}

void Wave::checkRead(const Instruction &in, Span span, unsigned number) {
  const RegisterState &last = registers[place(number)];
  if (last.operation > completed[last.counter])
    return failBeforeWait("read", number, last);
  unsigned needed = getReadWaitStates(*last.writer, in, span, architecture);
  if (clock - last.writtenAt < needed)
    failTooSoon("read", number, last.writer, last.writtenAt, needed);
}

void Wave::checkWrite(const Instruction &in, unsigned number, const RegisterState &last) {
  // Two loads on one in-order counter land in order.
  if (last.operation > completed[last.counter] &&
      (last.counter != issuedCounter || last.counter == Counter::ScalarMemory))
    return failBeforeWait("overwritten", number, last);
  if (clock < last.settlesAt) {
    unsigned needed = getWriteWaitStates(*last.writer, in, architecture);
    if (clock - last.writtenAt < needed)
      return failTooSoon("overwritten", number, last.writer, last.writtenAt, needed);
  }
  if (clock < last.releasedAt && in.unit == Unit::Vector)
    failTooSoon("overwritten", number, last.reader, last.readAt, last.reader->dataReach);
}

inline void Wave::step(const Instruction &in) {
  if (in.vgprsNeeded > vgprs || in.agprsNeeded > agprs) [[unlikely]]
    return fail(
        Fault::IllegalInstruction,
        formatText("the kernel has only %u vector registers, of which the last %u are AGPRs", vgprs,
                   agprs));
  if (!launch.isStrict)
    return in.execute(*this, in);
  for (Span span : in.getReads())
    for (unsigned i = span.first, end = i + span.count; i < end; ++i) {
      const RegisterState &last = registers[place(i)];
      if (clock < last.settlesAt || last.operation > completed[last.counter])
        checkRead(in, span, i);
    }
  if (state == State::Faulted) [[unlikely]]
    return;

  issuedCounter = Counter::None;
  in.execute(*this, in);

  uint64_t after = clock + in.waitStates;
  for (Span span : in.getWrites())
    for (unsigned i = span.first, end = i + span.count; i < end; ++i) {
      RegisterState &last = registers[place(i)];
      if (clock < std::max(last.settlesAt, last.releasedAt) ||
          last.operation > completed[last.counter])
        checkWrite(in, i, last);
      last.writer = current;
      last.writtenAt = after;
      last.settlesAt = after + in.hazardReach;
      last.counter = issuedCounter;
      last.operation = issued[issuedCounter];
    }
  if (in.dataReach)
    for (Span span : in.getReads())
      if (span.role == Span::Accumulator || span.role == Span::Data)
        for (unsigned i = span.first, end = i + span.count; i < end; ++i) {
          RegisterState &last = registers[place(i)];
          last.reader = current;
          last.readAt = after;
          last.releasedAt = after + in.dataReach;
        }
  clock = after;
}

void Wave::stepIndexed(const Instruction &in) {
  Instruction moved = in;
  unsigned distance = scalars[reg::m0] & 255, enabled = scalars[reg::m0] >> 12;
  for (Operand *operand : {&moved.src[0], &moved.src[1], &moved.src[2], &moved.dst}) {
    if ((enabled & 1) && operand->kind == Operand::Vector) {
      unsigned end = operand->reg < reg::firstAgpr
                         ? std::min(reg::firstVgpr + vgprs, reg::firstAgpr)
                         : reg::firstAgpr + agprs;
      // Out of range, the hardware drops a write and reads the first register.
      if (operand->reg + distance + operand->count <= end)
        operand->reg += distance;
      else if (operand == &moved.dst)
        return;
      else
        operand->reg = reg::firstVgpr;
    }
    enabled >>= 1;
  }
  collectRegisters(moved);
  step(moved);
}

void Wave::run(unsigned budget) {
  stepsLeft = budget;
  if (launch.skims)
    observer->skim(*this);
  else
    while (state == State::Running && stepsLeft-- > 0) {
      const Instruction &in = *(current = next++);
      ++steps;
      if (observer)
        observer->execute(*this, in);
      if (skips(in)) [[unlikely]]
        ++clock;
      else if (indexing && in.unit == Unit::Vector) [[unlikely]]
        stepIndexed(in);
      else
        step(in);
    }
  if (steps > launch.stepLimit && state != State::Ended)
    fail(Fault::StepLimit,
         formatText("the wave has run more than %lu instructions; if that is intended, raise "
                    "HKC_SIM_STEP_LIMIT",
                    launch.stepLimit));
}

void Wave::executeUnchecked(const Instruction &in) {
  current = &in;
  next = current + 1;
  if (skips(in))
    return;
  if (!indexing || in.unit != Unit::Vector)
    return in.execute(*this, in);
  waitFor(drained);
  clock += longestHazard;
  stepIndexed(in);
}

uint64_t Wave::hashRegisters() const {
  uint64_t hash = 0;
  auto add = [&](const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i += 8)
      hash = std::rotl(hash, 23) * 0x9E3779B97F4A7C15 +
             loadBytes<uint64_t>(static_cast<const uint8_t *>(data) + i);
  };
  add(scalars, sizeof(scalars));
  add(&row(reg::firstVgpr), vgprs * sizeof(Row));
  return hash;
}

bool Wave::probeForSpin() {
  constexpr unsigned longestTrip = 512;
  // Reach the head of a loop.
  for (unsigned i = 0; i < longestTrip && state == State::Running && next > current; ++i)
    run(1);
  if (state != State::Running || next > current)
    return false;
  stopAt = next;
  uint64_t hash = hashRegisters(), changesBefore = changes, stepsBefore = steps;
  do
    run(longestTrip);
  while (state == State::Running && next != stopAt && steps - stepsBefore < longestTrip);
  bool spins = state == State::Running && next == stopAt && changes == changesBefore &&
               hashRegisters() == hash;
  stopAt = nullptr;
  return spins;
}

} // namespace hkc::sim
