// Turns the disassembler's text into an Instruction. LLVM does not export the names of machine
// operands, while the assembly syntax is documented and the same for every encoding.

#include "Device/Wave.h"
#include "Isa/Formats.h"
#include "Isa/Hazards.h"
#include "Isa/Opcodes.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace hkc::sim {
namespace {

using Text = std::string_view;

bool consumeFront(Text &text, Text prefix) {
  if (!text.starts_with(prefix))
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool consumeAround(Text &text, Text prefix) {
  if (!consumeFront(text, prefix))
    return false;
  text.remove_suffix(1);
  return true;
}

bool isDigit(char c) { return c >= '0' && c <= '9'; }

uint64_t parseInteger(Text text) { return std::strtoull(std::string(text).c_str(), nullptr, 0); }

/// Packs a list such as [1,0,1] into fields of `bits` bits, the first lowest.
uint8_t parseList(Text text, unsigned bits) {
  unsigned packed = 0, shift = 0;
  for (char c : text)
    if (isDigit(c)) {
      packed |= unsigned(c - '0') << shift;
      shift += bits;
    }
  return packed;
}

/// Splits at the spaces and commas that are outside brackets.
std::vector<Text> tokenize(Text text) {
  std::vector<Text> tokens;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    char c = i < text.size() ? text[i] : ' ';
    depth += (c == '[' || c == '(') - (c == ']' || c == ')');
    if (depth == 0 && (c == ' ' || c == ',' || c == '\t')) {
      if (i > start)
        tokens.push_back(text.substr(start, i - start));
      start = i + 1;
    }
  }
  return tokens;
}

struct NamedRegister {
  Text name;
  uint16_t number;
  uint8_t count;
};

constexpr NamedRegister namedRegisters[] = {
    {"vcc", reg::vcc, 2},
    {"vcc_lo", reg::vcc, 1},
    {"vcc_hi", reg::vcc + 1, 1},
    {"exec", reg::exec, 2},
    {"exec_lo", reg::exec, 1},
    {"exec_hi", reg::exec + 1, 1},
    {"m0", reg::m0, 1},
    {"flat_scratch", reg::flatScratch, 2},
    {"flat_scratch_lo", reg::flatScratch, 1},
    {"flat_scratch_hi", reg::flatScratch + 1, 1},
    {"xnack_mask", reg::xnackMask, 2},
    {"xnack_mask_lo", reg::xnackMask, 1},
    {"xnack_mask_hi", reg::xnackMask + 1, 1},
    {"src_scc", reg::scc, 1},
    {"src_vccz", reg::vccz, 1},
    {"src_execz", reg::execz, 1},
};

bool parseRegister(Text text, Operand &operand) {
  struct File {
    Text prefix;
    unsigned first, size;
  };
  for (auto [prefix, first, size] : {File{"v", reg::firstVgpr, 256}, File{"a", reg::firstAgpr, 256},
                                     File{"s", 0, 102}, File{"ttmp", reg::trapTemporary, 16}}) {
    Text rest = text;
    if (!consumeFront(rest, prefix) || rest.empty() || !(isDigit(rest[0]) || rest[0] == '['))
      continue;
    bool isRange = consumeFront(rest, "[");
    uint64_t low = parseInteger(rest);
    uint64_t high = isRange ? parseInteger(rest.substr(rest.find(':') + 1)) : low;
    operand.kind = first >= reg::firstVgpr ? Operand::Vector : Operand::Scalar;
    operand.reg = first + low;
    operand.count = high - low + 1;
    return high < size;
  }
  for (const NamedRegister &named : namedRegisters)
    if (text == named.name) {
      operand.kind = Operand::Scalar;
      operand.reg = named.number;
      operand.count = named.count;
      return true;
    }
  return false;
}

bool parseOperand(Text text, Operand &operand) {
  if (text == "off")
    return true;
  operand.signExtend = consumeAround(text, "sext(");
  operand.negate = consumeAround(text, "neg(") ||
                   (text.size() > 1 && !isDigit(text[1]) && consumeFront(text, "-"));
  operand.absolute = consumeAround(text, "|");
  consumeAround(text, "lit(");
  if (text.empty())
    return false;
  if (isDigit(text[0]) || text[0] == '-') {
    size_t point = text.find('.');
    if (point == Text::npos) {
      operand.kind = Operand::Integer;
      operand.value = parseInteger(text);
      return true;
    }
    // The inline constants are 0.5, 1, 2, 4 and 1/(2 pi). strtod would depend on the locale.
    bool negative = consumeFront(text, "-");
    double value = text == "0.5"             ? 0.5
                   : text.starts_with("0.1") ? std::bit_cast<double>(0x3FC45F306DC9C882)
                                             : double(text[0] - '0');
    operand.kind = Operand::Float;
    operand.value = std::bit_cast<uint64_t>(negative ? -value : value);
    return true;
  }
  if (text.starts_with("src_shared_") || text.starts_with("src_private_")) {
    operand.kind = Operand::Integer;
    operand.value = uint64_t(text.starts_with("src_shared_") ? sharedAperture : privateAperture)
                        << 32 |
                    (text.ends_with("limit") ? UINT32_MAX : 0);
    return true;
  }
  return parseRegister(text, operand);
}

Select parseSelect(Text text) {
  if (text == "DWORD")
    return Select::Dword;
  return Select(unsigned(text[0] == 'B' ? Select::Byte0 : Select::Word0) + (text.back() - '0'));
}

struct Selects {
  Select dst = Select::Dword, src[2] = {};
  bool isSdwa = false;
};

/// False if the token is not a modifier.
bool parseModifier(Text token, Instruction &in, Selects &selects) {
  static constexpr std::pair<Text, bool Instruction::*> flags[] = {
      {"clamp", &Instruction::clamp},
      {"offen", &Instruction::offen},
      {"idxen", &Instruction::idxen},
      {"sc0", &Instruction::sc0},
      {"glc", &Instruction::sc0},
      {"sc1", &Instruction::sc1},
      {"nt", &Instruction::nonTemporal},
      {"slc", &Instruction::nonTemporal},
      {"lds", &Instruction::lds},
      {"gds", &Instruction::gds},
      {"bound_ctrl", &Instruction::boundControl}};
  static constexpr std::pair<Text, uint8_t Instruction::*> numbers[] = {
      {"offset0", &Instruction::offset0},  {"offset1", &Instruction::offset1},
      {"row_mask", &Instruction::rowMask}, {"bank_mask", &Instruction::bankMask},
      {"cbsz", &Instruction::cbsz},        {"abid", &Instruction::abid},
      {"blgp", &Instruction::blgp},        {"bitop3", &Instruction::truthTable}};
  static constexpr std::pair<Text, uint8_t Instruction::*> lists[] = {
      {"op_sel", &Instruction::opSel},
      {"op_sel_hi", &Instruction::opSelHigh},
      {"neg_lo", &Instruction::negateLow},
      {"neg", &Instruction::negateLow},
      {"neg_hi", &Instruction::negateHigh}};
  static constexpr std::pair<Text, Dpp> controls[] = {
      {"quad_perm", Dpp::QuadPermute},   {"row_shl", Dpp::RowShiftLeft},
      {"row_shr", Dpp::RowShiftRight},   {"row_ror", Dpp::RowRotateRight},
      {"wave_shl", Dpp::WaveShiftLeft},  {"wave_rol", Dpp::WaveRotateLeft},
      {"wave_shr", Dpp::WaveShiftRight}, {"wave_ror", Dpp::WaveRotateRight},
      {"row_mirror", Dpp::RowMirror},    {"row_half_mirror", Dpp::RowHalfMirror},
      {"row_bcast", Dpp::RowBroadcast},  {"row_newbcast", Dpp::RowShare}};

  size_t colon = token.find(':');
  Text name = token.substr(0, colon), value = colon == Text::npos ? "" : token.substr(colon + 1);
  for (auto [key, member] : flags)
    if (name == key) {
      in.*member = true;
      return true;
    }
  for (auto [key, member] : numbers)
    if (name == key) {
      in.*member = parseInteger(value);
      return true;
    }
  for (auto [key, member] : lists)
    if (name == key) {
      in.*member = parseList(value, 1);
      in.hasOpSelHigh |= name == "op_sel_hi";
      return true;
    }
  for (auto [key, control] : controls)
    if (name == key) {
      in.dpp = control;
      in.dppAmount = control == Dpp::QuadPermute ? parseList(value, 2) : parseInteger(value);
      return true;
    }
  if (name == "offset")
    in.offset = int32_t(parseInteger(value));
  else if (name == "mul")
    in.outputScale = float(parseInteger(value));
  else if (name == "div")
    in.outputScale = 0.5;
  else if (name == "dst_sel")
    selects.dst = parseSelect(value);
  else if (name == "src0_sel" || name == "src1_sel")
    selects.src[name[3] - '0'] = parseSelect(value);
  else if (name == "dst_unused")
    in.unused = value == "UNUSED_PAD"    ? Unused::Zero
                : value == "UNUSED_SEXT" ? Unused::SignExtend
                                         : Unused::Preserve;
  else
    return false;
  return true;
}

/// The handlers read these immediates from the encoding.
bool isSymbolic(Text token) {
  static constexpr Text names[] = {"vmcnt(", "lgkmcnt(", "expcnt(", "hwreg(", "gpr_idx("};
  return std::ranges::any_of(names, [&](Text name) { return token.starts_with(name); });
}

/// Gives a constant the bits that the hardware supplies for an operand of its type.
void bindConstant(Operand &operand) {
  if (operand.kind == Operand::Float) {
    auto value = std::bit_cast<double>(operand.value);
    if (operand.type == Type::F16 || operand.type == Type::PackedF16)
      operand.value = toF16(float(value));
    else if (operand.type == Type::BF16)
      operand.value = toBf16(float(value));
    else if (operand.type != Type::F64 && operand.type != Type::B64 && operand.type != Type::I64)
      operand.value = std::bit_cast<uint32_t>(float(value));
    operand.kind = Operand::Integer;
    return;
  }
  constexpr uint64_t largestInline = 64;
  if (operand.kind != Operand::Integer || operand.value <= largestInline ||
      operand.value > UINT32_MAX)
    return;
  if (operand.type == Type::F64)
    operand.value <<= 32;
  else if (operand.type == Type::I64)
    operand.value = signExtend(operand.value, 32);
}

bool bindInOrder(Instruction &in, std::span<const Operand> operands) {
  size_t next = 0;
  if (!in.is(NoDestination) && next < operands.size())
    in.dst = operands[next++];
  if (in.is(ScalarResult) && next < operands.size())
    in.scalarDst = operands[next++];
  if (operands.size() - next >= std::size(in.src))
    return false;
  while (next < operands.size())
    in.src[in.numSources++] = operands[next++];
  return true;
}

bool isNarrow(Type type) { return type == Type::B16 || type == Type::F16 || type == Type::BF16; }

void applySelects(Instruction &in, const Selects &selects) {
  in.dst.type = in.opcode->result;
  if (selects.isSdwa) {
    in.dst.select = selects.dst;
    in.src[0].select = selects.src[0];
    in.src[1].select = selects.src[1];
  } else if (!in.is(OwnModifiers)) {
    for (unsigned i = 0; i < in.numSources; ++i)
      if (in.opSel >> i & 1)
        in.src[i].select = Select::Word1;
    if (isNarrow(in.dst.type) && in.is(PreservesHalf)) {
      in.dst.select = in.opSel >> in.numSources & 1 ? Select::Word1 : Select::Word0;
      in.unused = Unused::Preserve;
    }
  }
  in.plainResult = in.dst.select == Select::Dword && in.dpp == Dpp::None &&
                   ((!in.clamp && in.outputScale == 1) || in.is(OwnModifiers));
}

bool bindOperands(Instruction &in, std::span<const Operand> operands, const Selects &selects,
                  Architecture architecture) {
  const Opcode &opcode = *in.opcode;
  if (!(opcode.bind ? opcode.bind(in, operands, architecture) : bindInOrder(in, operands)))
    return false;
  if (in.unit == Unit::Vector)
    applySelects(in, selects);
  if (in.is(ReadsDestination)) {
    Operand &old = in.src[in.numSources++];
    old = {.reg = in.dst.reg, .count = in.dst.count, .kind = in.dst.kind};
  }
  for (unsigned i = 0; i < std::size(in.src); ++i) {
    Operand &source = in.src[i];
    if (i < std::size(opcode.sources))
      source.type = opcode.sources[i];
    bindConstant(source);
    source.plain = source.kind == Operand::Vector && source.select == Select::Dword &&
                   !source.negate && !source.absolute && (i > 0 || in.dpp == Dpp::None);
  }
  return true;
}

void reportMissing(Wave &wave, const Instruction &) {
  wave.fail(Fault::UnknownOpcode, "the simulator does not implement this instruction");
}

/// gfx90a has no bits for a scope. This sets those with which later chips do the same.
void inferScope(Text mnemonic, Instruction &in) {
  if (mnemonic.starts_with("buffer_wbinvl1"))
    in.sc1 = true;
  else if (mnemonic.ends_with("l2"))
    in.sc0 = in.sc1 = true;
  else if (!in.is(Updates))
    in.sc0 = in.sc1 = in.sc0 && !in.nonTemporal;
}

} // namespace

std::string getRegisterName(unsigned number) {
  if (number >= reg::firstAgpr)
    return formatText("a%u", number - reg::firstAgpr);
  if (number >= reg::firstVgpr)
    return formatText("v%u", number - reg::firstVgpr);
  for (const NamedRegister &named : namedRegisters)
    if (named.number == number)
      return std::string(named.name);
  return formatText("s%u", number);
}

void collectRegisters(Instruction &in) {
  in.numReads = in.numWrites = 0;
  auto read = [&](unsigned first, unsigned count, Span::Role role = Span::Plain) {
    in.reads[in.numReads++] = {uint16_t(first), uint8_t(count), role};
  };
  auto write = [&](unsigned first, unsigned count) {
    in.writes[in.numWrites++] = {uint16_t(first), uint8_t(count), Span::Plain};
  };
  bool accessesMemory = in.unit == Unit::Memory || in.unit == Unit::Lds;
  for (unsigned i = 0; i < std::size(in.src); ++i) {
    if (!in.src[i].isRegister())
      continue;
    Span::Role role = Span::Plain;
    if (in.unit == Unit::Matrix && i == 2)
      role = Span::Accumulator;
    else if (in.is(LaneAccess) && i == 1)
      role = Span::LaneSelect;
    else if (in.opcode->takesCarry && i == 2)
      role = Span::Carry;
    else if (accessesMemory && (i == Data0 || i == Data1))
      role = Span::Data;
    read(in.src[i].reg, in.src[i].count, role);
  }
  if (in.dst.kind == Operand::Vector && in.unused == Unused::Preserve &&
      in.dst.select != Select::Dword)
    read(in.dst.reg, 1, Span::Data);
  if (in.is(ReadsScc))
    read(reg::scc, 1);
  if (in.is(ReadsVcc))
    read(reg::vcc, 2);
  if (in.is(ReadsM0))
    read(reg::m0, 1);
  if (in.dpp != Dpp::None || in.is(LaneAccess | LaneSwap) || in.unit == Unit::Matrix)
    read(reg::exec, 2, Span::LaneMask);

  for (const Operand *result : {&in.dst, &in.scalarDst})
    if (result->isRegister())
      write(result->reg, result->count);
  if (in.is(WritesSource))
    write(in.src[0].reg, 1);
  if (in.is(WritesScc))
    write(reg::scc, 1);
  if (in.is(WritesExec))
    write(reg::exec, 2);
  if (in.is(WritesM0))
    write(reg::m0, 1);

  for (auto spans : {in.getReads(), in.getWrites()})
    for (Span span : spans) {
      unsigned end = span.first + span.count;
      if (span.first >= reg::firstAgpr)
        in.agprsNeeded = std::max<unsigned>(in.agprsNeeded, end - reg::firstAgpr);
      else if (span.first >= reg::firstVgpr)
        in.vgprsNeeded = std::max<unsigned>(in.vgprsNeeded, end - reg::firstVgpr);
    }
}

void parseInstruction(std::string_view text, Architecture architecture, Instruction &result) {
  result.execute = reportMissing;
  result.traits = NoFallThrough;
  std::vector<Text> tokens = tokenize(text);
  if (tokens.empty())
    return;
  Text mnemonic = tokens[0];
  Selects selects;
  selects.isSdwa = mnemonic.ends_with("_sdwa");
  for (Text suffix : {"_e32", "_e64", "_sdwa", "_dpp"})
    if (mnemonic.ends_with(suffix))
      mnemonic.remove_suffix(suffix.size());

  Instruction in = result;
  const OpcodeTable &table = OpcodeTable::get();
  in.opcode = table.find(mnemonic);
  if (!in.opcode)
    return;
  std::vector<Operand> operands;
  for (Text token : std::span(tokens).subspan(1)) {
    Operand operand;
    if (parseOperand(token, operand))
      operands.push_back(operand);
    else if (!parseModifier(token, in, selects) && !isSymbolic(token))
      return;
  }
  if (in.clamp)
    if (const Opcode *saturating = table.find(std::string(mnemonic) + clampSuffix))
      in.opcode = saturating;
  in.execute = in.opcode->execute;
  in.unit = in.opcode->unit;
  in.traits = in.opcode->traits;
  if (in.gds || !bindOperands(in, operands, selects, architecture))
    return;
  if (architecture == Architecture::Gfx90a && in.unit == Unit::Memory)
    inferScope(mnemonic, in);
  collectRegisters(in);
  computeHazardReach(in, architecture);
  result = in;
}

} // namespace hkc::sim
