// The table that maps a mnemonic to its semantics. Each family of instructions fills in its part.

#ifndef HKC_SIMULATOR_ISA_OPCODES_H
#define HKC_SIMULATOR_ISA_OPCODES_H

#include "Chip.h"
#include "Isa/Instruction.h"

#include <initializer_list>
#include <string_view>
#include <vector>

namespace hkc::sim {

/// Arranges the operands, given in the assembler's order. False for a form that is not simulated.
using Binder = bool (*)(Instruction &, std::span<const Operand>, Architecture);

struct Opcode {
  Handler execute = nullptr;
  Unit unit = Unit::Vector;
  uint32_t traits = 0;
  Type result = Type::B32;
  Type sources[4] = {};
  Binder bind = nullptr;        ///< Null for the usual order: destinations, then sources.
  bool takesCarry = false;      ///< Its third source has a bit for each lane.
  bool ignoresOperands = false; ///< Whatever it needs is in its immediate.
  /// Lets one handler serve a family. Each family says what these mean.
  uint8_t parameters[8] = {};
};

class OpcodeTable {
public:
  static const OpcodeTable &get();

  const Opcode *find(std::string_view mnemonic) const;
  Opcode &add(std::string_view mnemonic, Handler execute, Unit unit, uint32_t traits = 0);
  Opcode &addVector(std::string_view mnemonic, Handler execute, uint32_t traits, Type result,
                    std::initializer_list<Type> sources);

private:
  OpcodeTable();
  ~OpcodeTable();
  struct Entries;
  Entries *entries;
};

/// An integer instruction whose clamp modifier saturates has a second entry, with this ending.
inline constexpr const char *clampSuffix = " clamp";

void addScalarOpcodes(OpcodeTable &table);
void addControlOpcodes(OpcodeTable &table);
void addIntegerOpcodes(OpcodeTable &table);
void addFloatOpcodes(OpcodeTable &table);
void addCompareOpcodes(OpcodeTable &table);
void addConvertOpcodes(OpcodeTable &table);
void addPackedOpcodes(OpcodeTable &table);
void addCrossLaneOpcodes(OpcodeTable &table);
void addMatrixOpcodes(OpcodeTable &table);
void addWmmaOpcodes(OpcodeTable &table);
void addLdsOpcodes(OpcodeTable &table);
void addMemoryOpcodes(OpcodeTable &table);

/// The name that CDNA has for an instruction of RDNA's, or else the same name.
std::string getCdnaName(std::string_view mnemonic);

/// Builds an instruction from the disassembler's text, or both of a pair that issues together.
/// `blank` has the `size`, `immediate` and `address`. One that cannot be simulated gets a handler
/// that reports so.
std::vector<Instruction> parseInstructions(std::string_view text, Architecture architecture,
                                           const Instruction &blank);

/// Recomputes the lists of registers read and written.
void collectRegisters(Instruction &instruction);

} // namespace hkc::sim

#endif
