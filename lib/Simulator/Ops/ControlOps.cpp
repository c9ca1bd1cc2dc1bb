// Branches, waits, barriers and the hardware registers.

#include "Device/Visibility.h"
#include "Device/Wave.h"
#include "Device/Workgroup.h"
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
    value = wave.number / Chip::simdsPerUnit | wave.number % Chip::simdsPerUnit << 4 |
            unit / engines << 8 | unit % engines << 13;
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
  addBranch(t, "s_cbranch_vccz", ReadsVcc, [](Wave &w) { return w.getPair(reg::vcc) == 0; });
  addBranch(t, "s_cbranch_vccnz", ReadsVcc, [](Wave &w) { return w.getPair(reg::vcc) != 0; });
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
    w.waitFor(0, 0);
    w.state = Wave::State::Ended;
  });
  control("s_barrier", Barrier, [](Wave &w, In) { w.state = Wave::State::AtBarrier; });
  control("s_waitcnt", Wait, [](Wave &w, In in) { w.waitFor(getVmLimit(in), getLgkmLimit(in)); });
  control("s_sleep", Sleep, [](Wave &w, In) {
    ++w.polls;
    w.yield();
  });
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
  for (const char *name : {"s_wakeup", "s_icache_inv", "s_incperflevel", "s_decperflevel",
                           "s_ttracedata", "s_dcache_wb", "s_dcache_inv_vol", "s_dcache_wb_vol"})
    control(name, 0, doNothing);
  control("s_dcache_inv", 0, [](Wave &w, In) {
    if (w.group.visibility)
      w.group.visibility->invalidateScalars(w);
  });
  t.add("v_nop", doNothing, Unit::Vector, NoDestination);

  scalar("s_getreg_b32", 0, getRegister);
  scalar("s_setreg_b32", NoDestination, setRegister);
  scalar("s_setreg_imm32_b32", NoDestination, setRegister);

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
  // The steady one times waits, so for a wave that polls memory it runs only while nothing else
  // does: simulating is slow, and that must not look like a rank that is late.
  t.add(
      "s_memrealtime",
      [](Wave &w, In in) {
        uint64_t nanosecondsPerTick = w.architecture == Architecture::Gfx90a ? 40 : 10;
        uint64_t ticksPerRead = 1000 / nanosecondsPerTick;
        w.issue(Counter::ScalarMemory);
        if (std::exchange(w.readsAtTick, w.memoryReads) == w.memoryReads)
          w.ticks += ticksPerRead;
        w.writeScalar(in.dst, w.ticks + *w.launch.stalledNanoseconds / nanosecondsPerTick);
      },
      Unit::ScalarMemory);
}

} // namespace hkc::sim
