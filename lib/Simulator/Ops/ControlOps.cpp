// Branches, waits, barriers and the hardware registers.

#include "Device/Visibility.h"
#include "Device/Wave.h"
#include "Device/Workgroup.h"
#include "Isa/Hazards.h"
#include "Isa/Opcodes.h"

namespace hkc::sim {
namespace {

enum HardwareRegister : uint8_t { Mode = 1, HardwareId = 4, ChipletId = 20 };

/// The hwreg(id, offset, size) operand.
struct RegisterField {
  unsigned id, offset;
  uint32_t mask;
  explicit RegisterField(uint16_t bits)
      : id(bits & 63), offset(bits >> 6 & 31), mask(lowBits((bits >> 11) + 1)) {}
};

void getRegister(Wave &wave, const Instruction &in) {
  RegisterField field(in.immediate);
  uint32_t value = 0;
  if (field.id == Mode) {
    value = wave.modeBits;
  } else if (field.id == ChipletId) {
    value = wave.group.getChiplet();
  } else if (field.id == HardwareId) {
    constexpr unsigned engines = 4;
    unsigned unit = wave.group.id / wave.launch.chip->chiplets % wave.launch.chip->unitsPerChiplet;
    unsigned simds = wave.launch.chip->simdsPerUnit();
    value =
        wave.number / simds | wave.number % simds << 4 | unit / engines << 8 | unit % engines << 13;
  }
  wave.writeScalar(in.dst, value >> field.offset & field.mask);
}

void setRegister(Wave &wave, const Instruction &in) {
  RegisterField field(in.immediate);
  if (field.id != Mode)
    return;
  uint32_t mask = field.mask << field.offset;
  wave.modeBits = (wave.modeBits & ~mask) | (wave.readScalar(in.src[0]) << field.offset & mask);
  if (wave.modeBits & mode::rounding)
    wave.fail(Fault::UnknownOpcode, "the simulator rounds only to nearest even");
}

template <typename Condition>
void addBranch(OpcodeTable &table, const char *name, uint32_t traits, Condition) {
  auto execute = [](Wave &wave, const Instruction &in) {
    if (Condition()(wave))
      wave.branch(in);
  };
  table.add(name, execute, Unit::Control, traits | Branch | NoDestination);
}

void setIndex(Wave &wave, const Instruction &in) {
  uint32_t &m0 = wave.scalars[reg::m0];
  m0 = (m0 & ~255u) | (wave.readScalar(in.src[0]) & 255);
}

void setIndexedOperands(Wave &wave, unsigned enabled) {
  uint32_t &m0 = wave.scalars[reg::m0];
  m0 = (m0 & ~0xF000u) | (enabled & 15) << 12;
}

void doNothing(Wave &, const Instruction &) {}

/// The steady clock times waits, so for a wave that polls memory it runs only while nothing else
/// does: simulating is slow, and that must not look like a rank that is late.
void readSteadyClock(Wave &wave, const Instruction &in) {
  uint64_t nanosecondsPerTick = wave.architecture == Architecture::Gfx90a ? 40 : 10;
  uint64_t ticksPerRead = 1000 / nanosecondsPerTick;
  wave.issue(Counter::ScalarMemory);
  if (std::exchange(wave.readsAtTick, wave.memoryReads) == wave.memoryReads)
    wave.ticks += ticksPerRead;
  wave.writeScalar(in.dst, wave.ticks + *wave.launch.stalledNanoseconds / nanosecondsPerTick);
}

/// `Decode` gives the limits from the immediate.
template <typename Decode>
void addWait(OpcodeTable &table, const char *name, Decode) {
  Opcode &opcode = table.add(
      name, [](Wave &wave, const Instruction &in) { wave.waitFor(in.limits); }, Unit::Control,
      Wait | NoDestination);
  opcode.ignoresOperands = true;
  opcode.bind = [](Instruction &in, std::span<const Operand>, Architecture architecture) {
    in.limits = Decode()(in.immediate, architecture);
    return true;
  };
}

void addWaits(OpcodeTable &t) {
  static constexpr auto at = [](unsigned bits, unsigned first = 0) {
    return uint8_t(bits >> first & 63);
  };
  using A = Architecture;
  addWait(t, "s_waitcnt", [](unsigned n, A a) {
    uint8_t shared = isRdna(a) ? at(n, 4) : n >> 8 & 15;
    return WaitLimits{isRdna(a) ? at(n, 10) : uint8_t((n & 15) | n >> 14 << 4), shared, shared};
  });
  for (const char *name : {"s_waitcnt_vmcnt", "s_wait_loadcnt"})
    addWait(t, name, [](unsigned n, A) { return WaitLimits{.vm = at(n)}; });
  for (const char *name : {"s_waitcnt_vscnt", "s_wait_storecnt"})
    addWait(t, name, [](unsigned n, A) { return WaitLimits{.stores = at(n)}; });
  addWait(t, "s_waitcnt_lgkmcnt",
          [](unsigned n, A) { return WaitLimits{.lds = at(n), .scalars = at(n)}; });
  addWait(t, "s_wait_dscnt", [](unsigned n, A) { return WaitLimits{.lds = at(n)}; });
  addWait(t, "s_wait_kmcnt", [](unsigned n, A) { return WaitLimits{.scalars = at(n)}; });
  addWait(t, "s_wait_loadcnt_dscnt", [](unsigned n, A) { return WaitLimits{at(n, 8), at(n)}; });
  addWait(t, "s_wait_storecnt_dscnt",
          [](unsigned n, A) { return WaitLimits{.lds = at(n), .stores = at(n, 8)}; });
  addWait(t, "s_wait_idle", [](unsigned, A) { return drained; });
  // With 0 in its highest field, it waits until every vector instruction has ended.
  Opcode &results = t.add("s_waitcnt_depctr", doNothing, Unit::Control, Wait | NoDestination);
  results.ignoresOperands = true;
  results.bind = [](Instruction &in, std::span<const Operand>, Architecture) {
    in.waitStates = in.immediate >> 12 ? 0 : longestHazard;
    return true;
  };
}

void arrive(Wave &wave, const Instruction &) {
  wave.arrived = wave.completed;
  wave.hasSignalled = true;
}

void waitAtBarrier(Wave &wave, const Instruction &) {
  if (!std::exchange(wave.hasSignalled, false) && !wave.launch.skims)
    return wave.fail(Fault::Deadlock, "the wave waits at a barrier that it has not signalled");
  wave.state = Wave::State::AtBarrier;
}

/// Of the named barriers, only the workgroup's own is simulated.
bool bindBarrier(Instruction &, std::span<const Operand> operands, Architecture) {
  return operands.size() == 1 && int16_t(operands[0].value) == -1;
}

} // namespace

void addControlOpcodes(OpcodeTable &t) {
  using In = const Instruction &;
  auto control = [&](const char *name, uint32_t traits, Handler execute) -> Opcode & {
    return t.add(name, execute, Unit::Control, traits | NoDestination);
  };
  auto scalar = [&](const char *name, uint32_t traits, Handler execute) {
    t.add(name, execute, Unit::Scalar, traits);
  };

  addBranch(t, "s_branch", NoFallThrough, [](Wave &) { return true; });
  addBranch(t, "s_cbranch_scc0", ReadsScc, [](Wave &w) { return !w.scc(); });
  addBranch(t, "s_cbranch_scc1", ReadsScc, [](Wave &w) { return w.scc(); });
  addBranch(t, "s_cbranch_vccz", ReadsVcc, [](Wave &w) { return w.vcc() == 0; });
  addBranch(t, "s_cbranch_vccnz", ReadsVcc, [](Wave &w) { return w.vcc() != 0; });
  addBranch(t, "s_cbranch_execz", 0, [](Wave &w) { return w.exec() == 0; });
  addBranch(t, "s_cbranch_execnz", 0, [](Wave &w) { return w.exec() != 0; });

  scalar("s_getpc_b64", 0, [](Wave &w, In in) { w.writeScalar(in.dst, w.getNextAddress(in)); });
  control("s_setpc_b64", Jump | NoFallThrough,
          [](Wave &w, In in) { w.jump(w.readScalar(in.src[0])); });
  scalar("s_swappc_b64", Jump, [](Wave &w, In in) {
    uint64_t target = w.readScalar(in.src[0]);
    w.writeScalar(in.dst, w.getNextAddress(in));
    w.jump(target);
  });
  scalar("s_call_b64", Branch | Jump, [](Wave &w, In in) {
    w.writeScalar(in.dst, w.getNextAddress(in));
    w.branch(in);
  });

  control("s_endpgm", NoFallThrough, [](Wave &w, In) {
    w.waitFor(drained);
    w.arrived = w.completed;
    w.state = Wave::State::Ended;
  });
  control("s_barrier", Barrier, [](Wave &w, In in) {
    arrive(w, in);
    waitAtBarrier(w, in);
  });
  control("s_barrier_signal", 0, arrive).bind = bindBarrier;
  control("s_barrier_wait", Barrier, waitAtBarrier).bind = bindBarrier;
  addWaits(t);
  control("s_sleep", Sleep, [](Wave &w, In) {
    ++w.polls;
    w.yield();
  });
  control("s_incperflevel", 0, [](Wave &w, In) { w.hasMarked = true; });
  control("s_trap", 0, [](Wave &w, In in) {
    // With no debugger attached, a debug trap returns.
    constexpr unsigned debugTrap = 3;
    if (in.immediate != debugTrap)
      w.fail(Fault::Trap, "the kernel aborted");
  });
  control("s_nop", 0, doNothing).bind = [](Instruction &in, std::span<const Operand>,
                                           Architecture) {
    in.waitStates = (in.immediate & 15) + 1;
    return true;
  };
  control("s_setprio", Priority, doNothing);
  for (const char *name : {"s_wakeup", "s_icache_inv", "s_decperflevel", "s_ttracedata",
                           "s_dcache_wb", "s_dcache_inv_vol", "s_dcache_wb_vol"})
    control(name, 0, doNothing);
  // RDNA's hints, and its waits for what no kernel of these has in flight.
  for (const char *name :
       {"s_clause", "s_delay_alu", "s_wait_alu", "s_set_inst_prefetch_distance", "s_version",
        "s_ttracedata_imm", "s_gl1_inv", "s_waitcnt_expcnt", "s_wait_expcnt", "s_wait_samplecnt",
        "s_wait_bvhcnt", "s_wait_event", "s_prefetch_data", "s_prefetch_data_pc_rel",
        "s_prefetch_inst", "s_prefetch_inst_pc_rel", "s_buffer_prefetch_data", "v_pipeflush"})
    control(name, 0, doNothing).ignoresOperands = true;
  // The only message that is known frees the registers of a wave that is about to end.
  Opcode &message = control("s_sendmsg", 0, doNothing);
  message.bind = [](Instruction &in, std::span<const Operand>, Architecture architecture) {
    constexpr unsigned freeRegisters = 3;
    return isRdna(architecture) && in.immediate == freeRegisters;
  };
  control("s_dcache_inv", 0, [](Wave &w, In) {
    if (w.group.visibility)
      w.group.visibility->invalidateScalars(w);
  });
  t.add("v_nop", doNothing, Unit::Vector, NoDestination);

  scalar("s_getreg_b32", 0, getRegister);
  scalar("s_setreg_b32", NoDestination, setRegister);
  scalar("s_setreg_imm32_b32", NoDestination, setRegister);

  scalar("s_denorm_mode", NoDestination,
         [](Wave &w, In in) { w.modeBits = (w.modeBits & ~0xF0u) | (in.immediate & 15) << 4; });

  scalar("s_setvskip", NoDestination, [](Wave &w, In in) {
    bool skips = w.readScalar(in.src[0]) >> (w.readScalar(in.src[1]) & 31) & 1;
    w.modeBits = (w.modeBits & ~mode::skipVectors) | (skips ? mode::skipVectors : 0);
  });

  scalar("s_set_gpr_idx_on", NoDestination | WritesM0, [](Wave &w, In in) {
    setIndex(w, in);
    setIndexedOperands(w, in.immediate >> 8);
    w.indexing = true;
  });
  scalar("s_set_gpr_idx_idx", NoDestination | WritesM0, setIndex);
  scalar("s_set_gpr_idx_mode", NoDestination | WritesM0,
         [](Wave &w, In in) { setIndexedOperands(w, in.immediate); });
  scalar("s_set_gpr_idx_off", NoDestination, [](Wave &w, In) { w.indexing = false; });

  // This clock counts the wave's instructions, which keeps runs repeatable.
  t.add(
      "s_memtime",
      [](Wave &w, In in) {
        w.issue(Counter::ScalarMemory);
        w.writeScalar(in.dst, w.steps);
      },
      Unit::ScalarMemory);
  t.add("s_memrealtime", readSteadyClock, Unit::ScalarMemory);
  t.add("s_sendmsg_rtn_b64", readSteadyClock, Unit::ScalarMemory).bind =
      [](Instruction &in, std::span<const Operand> operands, Architecture) {
        constexpr uint8_t getTime = 131;
        in.dst = operands[0];
        return uint8_t(in.immediate) == getTime;
      };
}

} // namespace hkc::sim
