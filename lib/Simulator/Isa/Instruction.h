// A decoded instruction: everything that execution, the checks and the timing model need, worked
// out once when the code object is loaded.

#ifndef HKC_SIMULATOR_ISA_INSTRUCTION_H
#define HKC_SIMULATOR_ISA_INSTRUCTION_H

#include "Chip.h"
#include "Support.h"

#include <span>

namespace hkc::sim {

class Wave;
struct Instruction;

/// One numbering for all registers. Scalar registers keep the hardware's numbers.
namespace reg {
constexpr unsigned flatScratch = 102, xnackMask = 104, vcc = 106, trapTemporary = 108, m0 = 124;
constexpr unsigned exec = 126, scc = 128, vccz = 129, execz = 130;
constexpr unsigned firstVgpr = 256, firstAgpr = 512, count = 768;

/// VGPRs and AGPRs are one file, in which each kernel says where a0 lies.
constexpr unsigned place(unsigned number, unsigned agprShift) {
  return number >= firstAgpr ? number - agprShift : number;
}
} // namespace reg

std::string getRegisterName(unsigned number);

/// The high halves of the flat addresses that stand for LDS and for a lane's private memory. No
/// host address has them.
constexpr uint32_t sharedAperture = 0x01000000, privateAperture = 0x02000000;

/// How an operand's bits are read, which decides what a constant and a sign modifier mean.
enum class Type : uint8_t { B32, B16, B64, I64, F16, BF16, F32, F64, PackedF16, PackedF32 };

/// The part of a register that SDWA or op_sel names.
enum class Select : uint8_t { Dword, Byte0, Byte1, Byte2, Byte3, Word0, Word1 };

/// What happens to the destination bits outside the selected part.
enum class Unused : uint8_t { Zero, SignExtend, Preserve };

struct Operand {
  enum Kind : uint8_t { None, Scalar, Vector, Integer, Float };

  uint64_t value = 0; ///< A constant's bits. Until it is bound, a Float holds a double.
  uint16_t reg = 0;
  uint8_t count = 0; ///< Registers.
  Kind kind = None;
  Type type = Type::B32;
  Select select = Select::Dword;
  bool negate = false, absolute = false, signExtend = false;
  bool isHalf = false; ///< It is named as `v0.l`, or with `Word1` selected, as `v0.h`.
  bool plain = false;  ///< A vector register that is read as it is.

  bool isRegister() const { return kind == Scalar || kind == Vector; }
  explicit operator bool() const { return kind != None; }
};

/// The part of the compute unit that takes the instruction.
enum class Unit : uint8_t { Control, Scalar, ScalarMemory, Vector, Matrix, Lds, Memory };

/// The counter that tells when a result has arrived.
enum class Counter : uint8_t { None, Vm, Lds, ScalarMemory, Store };
constexpr unsigned counterCount = 5;

/// How many operations a wait leaves in flight on each counter. Only RDNA counts stores apart.
struct WaitLimits {
  static constexpr uint8_t none = 63;
  uint8_t vm = none, lds = none, scalars = none, stores = none;
};
constexpr WaitLimits drained{0, 0, 0, 0};

enum Trait : uint32_t {
  NoTraits = 0,
  ReadsScc = 1 << 0,
  WritesScc = 1 << 1,
  ReadsDestination = 1 << 2, ///< The destination is also a last source.
  NoDestination = 1 << 3,
  ScalarResult = 1 << 4, ///< A second destination follows the first: a carry.
  ReadsVcc = 1 << 5,
  WritesExec = 1 << 6,
  ReadsM0 = 1 << 7,
  Transcendental = 1 << 8,
  DotProduct = 1 << 9,
  PreservesHalf = 1 << 10, ///< A 16-bit result leaves the other half alone.
  OwnModifiers = 1 << 11,  ///< The handler interprets op_sel, neg and clamp itself.
  WritesSource = 1 << 12,  ///< A swap.
  LaneAccess = 1 << 13,    ///< v_readlane and its kin.
  LaneSwap = 1 << 14,
  Branch = 1 << 15,
  Jump = 1 << 16, ///< Goes to an address in a register.
  Loads = 1 << 17,
  Stores = 1 << 18,
  ToLds = 1 << 19,
  Buffer = 1 << 20,
  Private = 1 << 21,
  QuarterRate = 1 << 22,
  WritesM0 = 1 << 23,
  NoFallThrough = 1 << 24,
  Wait = 1 << 25,
  Barrier = 1 << 26,
  Priority = 1 << 27,
  Flat = 1 << 28,
  Sleep = 1 << 29,
  Compares = 1 << 30, ///< Its result turns on which of its first two sources is greater.
  Updates = 1u << 31, ///< An atomic on global memory.
};

enum class Dpp : uint8_t {
  None,
  QuadPermute,
  RowShiftLeft,
  RowShiftRight,
  RowRotateRight,
  WaveShiftLeft,
  WaveRotateLeft,
  WaveShiftRight,
  WaveRotateRight,
  RowMirror,
  RowHalfMirror,
  RowBroadcast,
  RowShare,
  RowXor,
  Permute8,
};

/// Consecutive registers that an instruction reads or writes.
struct Span {
  enum Role : uint8_t { Plain, Accumulator, LaneSelect, LaneMask, Carry, Data };
  uint16_t first;
  uint8_t count;
  Role role;
};

using Handler = void (*)(Wave &, const Instruction &);

/// Which pipeline a matrix instruction uses; they have different hazards.
enum class MatrixPipe : uint8_t { Narrow, Single, Double };

struct Opcode;

struct Instruction {
  Handler execute = nullptr;
  const Opcode *opcode = nullptr; ///< Null if the simulator lacks it.
  uint32_t traits = 0;
  Unit unit = Unit::Control;
  uint8_t size = 0; ///< In bytes.
  uint8_t lanes = waveSize;
  uint8_t waitStates = 1;  ///< How many it supplies to the instructions around it.
  uint8_t hazardReach = 0; ///< The most wait states that a user of its result may need.
  uint8_t dataReach = 0;   ///< Wait states before its Data or Accumulator may be overwritten.
  uint8_t numReads = 0, numWrites = 0, numSources = 0;
  uint16_t vgprsNeeded = 0, agprsNeeded = 0;
  Span reads[9], writes[4];

  /// Memory instructions use fixed positions: see MemoryOperand.
  Operand dst, scalarDst, src[5];

  uint32_t index = 0;   ///< In the code object's list.
  uint32_t address = 0; ///< From the start of the loaded image.
  uint32_t target = 0;  ///< The index that a branch goes to.
  int32_t offset = 0;
  uint16_t immediate = 0; ///< The low half of the first word.
  uint8_t offset0 = 0, offset1 = 0;

  uint8_t opSel = 0, opSelHigh = 0, negateLow = 0, negateHigh = 0, truthTable = 0;
  bool hasOpSelHigh = false, clamp = false;
  bool plainResult = false; ///< No modifier touches the result.
  float outputScale = 1;
  Unused unused = Unused::Zero;

  Dpp dpp = Dpp::None;
  uint8_t rowMask = 15, bankMask = 15;
  uint32_t dppAmount = 0;
  bool boundControl = false, fetchesInactive = false;
  bool isPaired = false; ///< It issues together with the one before.
  WaitLimits limits;

  uint8_t cbsz = 0, abid = 0, blgp = 0, passes = 0;
  MatrixPipe pipe = MatrixPipe::Narrow;
  bool isSparse = false;
  uint32_t flops = 0; ///< Of a matrix instruction, for the whole wave.

  bool offen = false, idxen = false, sc0 = false, sc1 = false, nonTemporal = false;
  bool lds = false, gds = false;

  bool is(uint32_t anyOf) const { return traits & anyOf; }
  std::span<const Span> getReads() const { return {reads, numReads}; }
  std::span<const Span> getWrites() const { return {writes, numWrites}; }
};

/// Where memory and LDS instructions keep their sources.
enum MemoryOperand : uint8_t { Address, Data0, Data1, Base, ScalarOffset };

/// The one that a vector memory instruction raises.
inline Counter getCounter(const Instruction &in, Architecture architecture) {
  return isRdna(architecture) && !in.is(Loads) ? Counter::Store : Counter::Vm;
}

/// A full counter stalls the wave.
constexpr WaitLimits getCapacity(Architecture architecture) {
  return {.lds = isRdna(architecture) ? WaitLimits::none : uint8_t(15)};
}

} // namespace hkc::sim

#endif
