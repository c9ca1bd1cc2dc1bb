// Turns the disassembler's text into an Instruction. LLVM does not export the names of machine
// operands, while the assembly syntax is documented and the same for every encoding.

#include "Device/Transfers.h"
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
uint32_t parseList(Text text, unsigned bits) {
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
  for (auto [prefix, first, size] :
       {File{"v", reg::firstVgpr, 256}, File{"a", reg::firstAgpr, 256}, File{"s", 0, reg::vcc},
        File{"ttmp", reg::trapTemporary, 16}}) {
    Text rest = text;
    if (!consumeFront(rest, prefix) || rest.empty() || !(isDigit(rest[0]) || rest[0] == '['))
      continue;
    bool isRange = consumeFront(rest, "[");
    uint64_t low = parseInteger(rest);
    uint64_t high = isRange ? parseInteger(rest.substr(rest.find(':') + 1)) : low;
    operand.kind = first >= reg::firstVgpr ? Operand::Vector : Operand::Scalar;
    operand.reg = first + low;
    operand.count = high - low + 1;
    operand.isHalf = text.ends_with(".l") || text.ends_with(".h");
    operand.select = text.ends_with(".h") ? Select::Word1 : Select::Dword;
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
  if (text == "null")
    text = "0";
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
  /// RDNA4's: the part of the system that an access is coherent with, and how it is cached.
  Text scope, hint;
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
      {"fi", &Instruction::fetchesInactive},
      {"bound_ctrl", &Instruction::boundControl}};
  static constexpr std::pair<Text, uint8_t Instruction::*> numbers[] = {
      {"offset0", &Instruction::offset0},  {"offset1", &Instruction::offset1},
      {"row_mask", &Instruction::rowMask}, {"bank_mask", &Instruction::bankMask},
      {"cbsz", &Instruction::cbsz},        {"abid", &Instruction::abid},
      {"byte_sel", &Instruction::opSel},   {"blgp", &Instruction::blgp},
      {"bitop3", &Instruction::truthTable}};
  static constexpr std::pair<Text, uint8_t Instruction::*> lists[] = {
      {"op_sel", &Instruction::opSel},
      {"op_sel_hi", &Instruction::opSelHigh},
      {"neg_lo", &Instruction::negateLow},
      {"neg", &Instruction::negateLow},
      {"neg_hi", &Instruction::negateHigh}};
  static constexpr std::pair<Text, Dpp> controls[] = {{"quad_perm", Dpp::QuadPermute},
                                                      {"row_shl", Dpp::RowShiftLeft},
                                                      {"row_shr", Dpp::RowShiftRight},
                                                      {"row_ror", Dpp::RowRotateRight},
                                                      {"wave_shl", Dpp::WaveShiftLeft},
                                                      {"wave_rol", Dpp::WaveRotateLeft},
                                                      {"wave_shr", Dpp::WaveShiftRight},
                                                      {"wave_ror", Dpp::WaveRotateRight},
                                                      {"row_mirror", Dpp::RowMirror},
                                                      {"row_half_mirror", Dpp::RowHalfMirror},
                                                      {"row_bcast", Dpp::RowBroadcast},
                                                      {"row_newbcast", Dpp::RowShare},
                                                      {"row_share", Dpp::RowShare},
                                                      {"row_xmask", Dpp::RowXor},
                                                      {"dpp8", Dpp::Permute8}};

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
      in.dppAmount = control == Dpp::QuadPermute ? parseList(value, 2)
                     : control == Dpp::Permute8  ? parseList(value, 3)
                                                 : parseInteger(value);
      return true;
    }
  if (name == "offset")
    in.offset = int32_t(parseInteger(value));
  else if (name == "scope")
    selects.scope = value;
  else if (name == "th")
    selects.hint = value;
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
    return name == "dlc";
  return true;
}

/// The handlers read these immediates from the encoding.
bool isSymbolic(Text token) {
  static constexpr Text names[] = {"hwreg(", "gpr_idx(", "sendmsg("};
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

/// Says with op_sel what the names of halves say.
void selectHalves(Instruction &in) {
  if (in.dst.isHalf) {
    in.opSel = (in.opSel & lowBits(in.numSources)) | (in.dst.select == Select::Word1)
                                                         << in.numSources;
    in.dst.select = Select::Dword;
    in.traits |= PreservesHalf;
  }
  for (unsigned i = 0; i < in.numSources; ++i)
    if (in.src[i].isHalf)
      in.opSel |= (std::exchange(in.src[i].select, Select::Dword) == Select::Word1) << i;
}

void applySelects(Instruction &in, const Selects &selects) {
  selectHalves(in);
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
  if (opcode.unit == Unit::Vector)
    applySelects(in, selects);
  if (in.is(ReadsDestination)) {
    Operand &old = in.src[in.numSources++];
    old = {.reg = in.dst.reg, .count = in.dst.count, .kind = in.dst.kind};
    if (in.dst.isHalf)
      old.select = in.dst.select;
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

/// gfx90a and RDNA3 have no bits for a scope. This sets those with which CDNA3 does the same.
void inferScope(Text mnemonic, Instruction &in) {
  if (mnemonic.starts_with("buffer_wbinvl1"))
    in.sc1 = true;
  else if (mnemonic.ends_with("l2") || mnemonic.starts_with("buffer_gl"))
    in.sc0 = in.sc1 = true;
  else if (!in.is(Updates))
    in.sc0 = in.sc1 = in.sc0 && !in.nonTemporal;
}

/// The same for RDNA4, which names its scopes.
void translateScope(const Selects &selects, Instruction &in) {
  bool isSystem = selects.scope == "SCOPE_SYS";
  in.sc0 = in.is(Updates) ? selects.hint.ends_with("RETURN") : isSystem;
  in.sc1 = isSystem || (selects.scope == "SCOPE_DEV" && !in.is(Updates));
  in.nonTemporal = selects.hint.find("_NT") != Text::npos;
}

/// Sets the opcode and the unit. RDNA's scalar arithmetic on floats is the vector unit's.
void findOpcode(Text mnemonic, bool isOfRdna, Instruction &in) {
  const OpcodeTable &table = OpcodeTable::get();
  auto find = [&](const std::string &own) {
    std::string name = isOfRdna && !table.find(own) ? getCdnaName(own) : own;
    const Opcode *saturating = in.clamp ? table.find(name + clampSuffix) : nullptr;
    return saturating ? saturating : table.find(name);
  };
  std::string name(mnemonic);
  if (mnemonic.starts_with("v_s_") || mnemonic.starts_with("v_dual_"))
    name.erase(2, name.find('_', 2) - 1);
  in.opcode = find(name);
  bool onScalars = isOfRdna && !in.opcode && name.starts_with("s_") &&
                   (name.find("_f32") != Text::npos || name.ends_with("_f16"));
  if (onScalars) {
    in.opSel = name == "s_cvt_hi_f32_f16";
    in.opcode = find(in.opSel ? "v_cvt_f32_f16" : name.replace(0, 1, "v"));
  }
  if (!in.opcode)
    return;
  in.execute = in.opcode->execute;
  in.unit = onScalars ? Unit::Scalar : in.opcode->unit;
  in.traits = in.opcode->traits;
  if (isOfRdna && in.is(Compares) && (onScalars || in.is(WritesExec)))
    in.traits |= NoDestination | (onScalars ? WritesScc : NoTraits);
}

Instruction parseInstruction(Text text, Architecture architecture, const Instruction &blank) {
  Instruction in = blank, missing = blank;
  missing.execute = reportMissing;
  missing.traits = NoFallThrough;
  std::vector<Text> tokens = tokenize(text);
  if (tokens.empty())
    return missing;
  Text mnemonic = tokens[0];
  if (mnemonic == "v_dual_cndmask_b32")
    tokens.emplace_back("vcc_lo");
  Selects selects;
  selects.isSdwa = mnemonic.ends_with("_sdwa");
  for (Text suffix : {"_dpp", "_sdwa", "_e32", "_e64"})
    if (mnemonic.ends_with(suffix))
      mnemonic.remove_suffix(suffix.size());
  in.clamp = std::ranges::count(tokens, "clamp") > 0;
  findOpcode(mnemonic, isRdna(architecture), in);
  if (!in.opcode)
    return missing;

  std::vector<Operand> operands;
  for (Text token : std::span(tokens).subspan(in.opcode->ignoresOperands ? tokens.size() : 1)) {
    Operand operand;
    if (parseOperand(token, operand))
      operands.push_back(operand);
    else if (!parseModifier(token, in, selects) && !isSymbolic(token))
      return missing;
  }
  if (isRdna4(architecture))
    translateScope(selects, in);
  if (in.gds || !bindOperands(in, operands, selects, architecture))
    return missing;
  if (in.unit == Unit::Memory && (architecture == Architecture::Gfx90a || isRdna3(architecture)))
    inferScope(mnemonic, in);
  if (isRdna(architecture) && in.unit >= Unit::Lds && in.is(Loads) &&
      in.opcode->parameters[Placement] & (LowHalf | HighHalf))
    in.unused = Unused::Preserve;
  in.lanes = getLanes(architecture);
  collectRegisters(in);
  computeHazardReach(in, architecture);
  return in;
}

bool readsResult(const Instruction &reader, const Instruction &writer) {
  return std::ranges::count(reader.getReads(), writer.dst.reg, &Span::first) > 0;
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
    read(reg::vcc, in.lanes / 32);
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

std::vector<Instruction> parseInstructions(Text text, Architecture architecture,
                                           const Instruction &blank) {
  constexpr Text joint = " :: ";
  size_t middle = text.find(joint);
  Instruction first = parseInstruction(text.substr(0, middle), architecture, blank);
  if (middle == Text::npos)
    return {first};
  // Both halves read before either writes.
  Instruction second = parseInstruction(text.substr(middle + joint.size()), architecture, blank);
  if (readsResult(second, first))
    std::swap(first, second);
  if (readsResult(second, first))
    return {parseInstruction("", architecture, blank)};
  second.isPaired = true;
  second.waitStates = 0;
  return {first, second};
}

} // namespace hkc::sim
