// Storage for the opcode table.

#include "Isa/Opcodes.h"

#include <algorithm>
#include <unordered_map>

namespace hkc::sim {

struct OpcodeTable::Entries : std::unordered_map<std::string, Opcode> {};

OpcodeTable::OpcodeTable() : entries(new Entries) {
  for (auto addFamily :
       {addScalarOpcodes, addControlOpcodes, addIntegerOpcodes, addFloatOpcodes, addCompareOpcodes,
        addConvertOpcodes, addPackedOpcodes, addCrossLaneOpcodes, addMatrixOpcodes, addWmmaOpcodes,
        addLdsOpcodes, addMemoryOpcodes})
    addFamily(*this);
}

OpcodeTable::~OpcodeTable() { delete entries; }

const OpcodeTable &OpcodeTable::get() {
  // Never destroyed: a stream may still be running a kernel while the process exits.
  static const OpcodeTable *table = new OpcodeTable;
  return *table;
}

const Opcode *OpcodeTable::find(std::string_view mnemonic) const {
  auto found = entries->find(std::string(mnemonic));
  return found == entries->end() ? nullptr : &found->second;
}

Opcode &OpcodeTable::add(std::string_view mnemonic, Handler execute, Unit unit, uint32_t traits) {
  return (*entries)[std::string(mnemonic)] = {.execute = execute, .unit = unit, .traits = traits};
}

Opcode &OpcodeTable::addVector(std::string_view mnemonic, Handler execute, uint32_t traits,
                               Type result, std::initializer_list<Type> sources) {
  Opcode &opcode = add(mnemonic, execute, Unit::Vector, traits);
  opcode.result = result;
  std::ranges::copy(sources, opcode.sources);
  return opcode;
}

} // namespace hkc::sim
