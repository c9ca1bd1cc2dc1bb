// Scalar arithmetic, logic and comparisons.

#include "Device/Wave.h"
#include "Isa/Opcodes.h"

#include <functional>
#include <type_traits>
#include <utility>

namespace hkc::sim {
namespace {

using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;

/// A result that also sets SCC.
template <typename T>
struct Flagged {
  T value;
  bool flag;
};

template <typename T>
Flagged<T> nonZero(T value) {
  return {value, value != 0};
}

/// A parameter of this type receives SCC.
struct Scc {
  bool set;
};

template <typename T>
T fetch(const Wave &wave, const Operand &operand) {
  if constexpr (std::is_same_v<T, Scc>)
    return {wave.scc()};
  else
    return T(wave.readScalar(operand));
}

template <typename Function, typename Result, typename... Arguments>
void execute(Wave &wave, const Instruction &in) {
  Result result = [&]<size_t... Index>(std::index_sequence<Index...>) {
    return Function()(fetch<Arguments>(wave, in.src[Index])...);
  }(std::index_sequence_for<Arguments...>());
  if constexpr (std::is_same_v<Result, bool>) {
    wave.setScc(result);
  } else if constexpr (std::is_integral_v<Result>) {
    wave.writeScalar(in.dst, result);
  } else {
    wave.writeScalar(in.dst, result.value);
    wave.setScc(result.flag);
  }
}

template <typename Function, typename Result, typename... Arguments>
void addTyped(OpcodeTable &table, std::string_view name, u32 traits,
              Result (Function::*)(Arguments...) const) {
  if (std::is_same_v<Result, bool>)
    traits |= NoDestination | WritesScc | Compares;
  if (!std::is_integral_v<Result>)
    traits |= WritesScc;
  if ((std::is_same_v<Arguments, Scc> || ...))
    traits |= ReadsScc;
  Opcode &opcode = table.add(name, execute<Function, Result, Arguments...>, Unit::Scalar, traits);
  Type *type = opcode.sources;
  ((*type++ = std::is_same_v<Arguments, i64>       ? Type::I64
              : std::is_same_v<Arguments, int16_t> ? Type::B16
              : sizeof(Arguments) == 8             ? Type::B64
                                                   : Type::B32),
   ...);
}

/// A function that returns bool is a comparison.
template <typename Function>
void add(OpcodeTable &table, std::string_view name, Function, u32 traits = 0) {
  addTyped(table, name, traits, &Function::operator());
}

Flagged<u32> withCarry(u64 wide) { return {u32(wide), wide >> 32 != 0}; }
Flagged<i32> withOverflow(i64 wide) { return {i32(wide), wide != i32(wide)}; }

template <typename T>
Flagged<T> extractField(T value, u32 control) {
  constexpr unsigned bits = 8 * sizeof(T);
  unsigned width = control >> 16 & 127;
  T shifted = value >> (control & (bits - 1));
  if (width == 0 || width >= bits)
    return nonZero<T>(width ? shifted : 0);
  return nonZero(T(std::is_signed_v<T> ? signExtend(shifted, width) : shifted & lowBits(width)));
}

template <typename Logic>
void addLogic(OpcodeTable &table, const std::string &name, Logic) {
  add(table, "s_" + name + "_b32", [](u32 a, u32 b) { return nonZero<u32>(Logic()(a, b)); });
  add(table, "s_" + name + "_b64", [](u64 a, u64 b) { return nonZero<u64>(Logic()(a, b)); });
  auto changeExec = [](Wave &wave, const Instruction &in) {
    u64 old = wave.exec(), exec = Logic()(wave.readScalar(in.src[0]), old) & lowBits(wave.lanes);
    wave.writeScalar(in.dst, in.opcode->parameters[0] ? exec : old);
    wave.setPair(reg::exec, exec);
    wave.setScc(exec != 0);
  };
  for (std::string_view form : {"_saveexec_b32", "_saveexec_b64", "_wrexec_b32", "_wrexec_b64"}) {
    Opcode &opcode = table.add("s_" + name + std::string(form), changeExec, Unit::Scalar,
                               WritesScc | WritesExec);
    opcode.sources[0] = form.ends_with("64") ? Type::B64 : Type::B32;
    opcode.parameters[0] = form.starts_with("_wr");
  }
}

template <typename Compare>
void addComparison(OpcodeTable &table, const std::string &name, Compare) {
  add(table, "s_cmp_" + name + "_i32", [](i32 a, i32 b) { return Compare()(a, b); });
  add(table, "s_cmp_" + name + "_u32", [](u32 a, u32 b) { return Compare()(a, b); });
  add(table, "s_cmp_" + name + "_u64", [](u64 a, u64 b) { return Compare()(a, b); });
  add(table, "s_cmpk_" + name + "_i32", [](i32 a, int16_t b) { return Compare()(a, b); });
  add(table, "s_cmpk_" + name + "_u32", [](u32 a, uint16_t b) { return Compare()(a, u32(b)); });
}

/// The instructions that come in a 32-bit and a 64-bit form.
template <typename U>
void addBitOperations(OpcodeTable &t) {
  using I = std::make_signed_t<U>;
  static constexpr u32 bits = 8 * sizeof(U), top = bits - 1;
  std::string n = std::to_string(bits);
  add(t, "s_mov_b" + n, [](U a) { return a; });
  add(t, "s_cmov_b" + n, [](U a, U old, Scc c) { return c.set ? a : old; }, ReadsDestination);
  add(t, "s_cselect_b" + n, [](U a, U b, Scc c) { return c.set ? a : b; });
  add(t, "s_not_b" + n, [](U a) { return nonZero<U>(~a); });
  add(t, "s_lshl_b" + n, [](U a, u32 b) { return nonZero<U>(a << (b & top)); });
  add(t, "s_lshr_b" + n, [](U a, u32 b) { return nonZero<U>(a >> (b & top)); });
  add(t, "s_ashr_i" + n, [](I a, u32 b) { return nonZero<I>(a >> (b & top)); });
  add(t, "s_bfm_b" + n, [](u32 a, u32 b) { return U(lowBits(a & top) << (b & top)); });
  add(t, "s_bfe_u" + n, [](U a, u32 b) { return extractField(a, b); });
  add(t, "s_bfe_i" + n, [](I a, u32 b) { return extractField(a, b); });
  add(t, "s_brev_b" + n, [](U a) { return U(reverseBits(a, bits)); });
  add(t, "s_bcnt0_i32_b" + n, [](U a) { return nonZero(std::popcount(U(~a))); });
  add(t, "s_bcnt1_i32_b" + n, [](U a) { return nonZero(std::popcount(a)); });
  add(t, "s_ff0_i32_b" + n, [](U a) { return U(~a) ? std::countr_one(a) : -1; });
  add(t, "s_ff1_i32_b" + n, [](U a) { return a ? std::countr_zero(a) : -1; });
  add(t, "s_flbit_i32_b" + n, [](U a) { return a ? std::countl_zero(a) : -1; });
  add(t, bits == 32 ? "s_flbit_i32" : "s_flbit_i32_i64", [](I a) {
    U magnitude = a < 0 ? ~a : a;
    return magnitude ? std::countl_zero(magnitude) : -1;
  });
  add(
      t, "s_bitset0_b" + n, [](u32 a, U b) { return U(b & ~(U(1) << (a & top))); },
      ReadsDestination);
  add(t, "s_bitset1_b" + n, [](u32 a, U b) { return U(b | U(1) << (a & top)); }, ReadsDestination);
  add(t, "s_bitcmp0_b" + n, [](U a, u32 b) { return (a >> (b & top) & 1) == 0; });
  add(t, "s_bitcmp1_b" + n, [](U a, u32 b) { return (a >> (b & top) & 1) != 0; });
  add(t, "s_wqm_b" + n, [](U a) {
    return nonZero<U>(((a | a >> 1 | a >> 2 | a >> 3) & U(0x1111111111111111)) * 15);
  });
  add(t, "s_quadmask_b" + n, [](U a) {
    U result = 0;
    for (unsigned quad = 0; quad < bits / 4; ++quad)
      result |= U((a >> 4 * quad & 15) != 0) << quad;
    return nonZero(result);
  });
}

/// Parameter 0 says whether M0 moves the destination rather than the source.
void moveRelative(Wave &wave, const Instruction &in) {
  Operand to = in.dst, from = in.src[0];
  Operand &moved = in.opcode->parameters[0] ? to : from;
  if (u64(moved.reg) + wave.scalars[reg::m0] + moved.count <=
      (isRdna(wave.architecture) ? reg::vcc : reg::flatScratch))
    moved.reg += wave.scalars[reg::m0];
  else if (&moved == &to)
    return;
  wave.writeScalar(to, wave.readScalar(from));
}

} // namespace

void addScalarOpcodes(OpcodeTable &t) {
  addBitOperations<u32>(t);
  addBitOperations<u64>(t);

  addLogic(t, "and", [](u64 a, u64 b) { return a & b; });
  addLogic(t, "or", [](u64 a, u64 b) { return a | b; });
  addLogic(t, "xor", [](u64 a, u64 b) { return a ^ b; });
  addLogic(t, "andn1", [](u64 a, u64 b) { return ~a & b; });
  addLogic(t, "andn2", [](u64 a, u64 b) { return a & ~b; });
  addLogic(t, "orn1", [](u64 a, u64 b) { return ~a | b; });
  addLogic(t, "orn2", [](u64 a, u64 b) { return a | ~b; });
  addLogic(t, "nand", [](u64 a, u64 b) { return ~(a & b); });
  addLogic(t, "nor", [](u64 a, u64 b) { return ~(a | b); });
  addLogic(t, "xnor", [](u64 a, u64 b) { return ~(a ^ b); });

  addComparison(t, "eq", std::equal_to());
  addComparison(t, "lg", std::not_equal_to());
  addComparison(t, "gt", std::greater());
  addComparison(t, "ge", std::greater_equal());
  addComparison(t, "lt", std::less());
  addComparison(t, "le", std::less_equal());

  add(t, "s_add_u32", [](u32 a, u32 b) { return withCarry(u64(a) + b); });
  add(t, "s_sub_u32", [](u32 a, u32 b) { return withCarry(u64(a) - b); });
  add(t, "s_addc_u32", [](u32 a, u32 b, Scc c) { return withCarry(u64(a) + b + c.set); });
  add(t, "s_subb_u32", [](u32 a, u32 b, Scc c) { return withCarry(u64(a) - b - c.set); });
  add(t, "s_add_i32", [](i32 a, i32 b) { return withOverflow(i64(a) + b); });
  add(t, "s_sub_i32", [](i32 a, i32 b) { return withOverflow(i64(a) - b); });
  add(t, "s_lshl1_add_u32", [](u32 a, u32 b) { return withCarry((u64(a) << 1) + b); });
  add(t, "s_lshl2_add_u32", [](u32 a, u32 b) { return withCarry((u64(a) << 2) + b); });
  add(t, "s_lshl3_add_u32", [](u32 a, u32 b) { return withCarry((u64(a) << 3) + b); });
  add(t, "s_lshl4_add_u32", [](u32 a, u32 b) { return withCarry((u64(a) << 4) + b); });
  add(t, "s_min_i32", [](i32 a, i32 b) { return Flagged<i32>{a < b ? a : b, a < b}; }, Compares);
  add(t, "s_min_u32", [](u32 a, u32 b) { return Flagged<u32>{a < b ? a : b, a < b}; }, Compares);
  add(t, "s_max_i32", [](i32 a, i32 b) { return Flagged<i32>{a > b ? a : b, a > b}; }, Compares);
  add(t, "s_max_u32", [](u32 a, u32 b) { return Flagged<u32>{a > b ? a : b, a > b}; }, Compares);
  add(t, "s_mul_i32", [](u32 a, u32 b) { return a * b; });
  add(t, "s_add_nc_u64", [](u64 a, u64 b) { return a + b; });
  add(t, "s_sub_nc_u64", [](u64 a, u64 b) { return a - b; });
  add(t, "s_mul_u64", [](u64 a, u64 b) { return a * b; });
  add(t, "s_mul_hi_u32", [](u32 a, u32 b) { return u32(u64(a) * b >> 32); });
  add(t, "s_mul_hi_i32", [](i32 a, i32 b) { return i32(i64(a) * b >> 32); });
  add(t, "s_abs_i32", [](u32 a) { return nonZero(i32(a) < 0 ? -a : a); });
  add(t, "s_absdiff_i32", [](u32 a, u32 b) { return nonZero(i32(a - b) < 0 ? b - a : a - b); });
  add(t, "s_sext_i32_i8", [](int8_t a) { return i32(signExtend(uint8_t(a), 8)); });
  add(t, "s_sext_i32_i16", [](int16_t a) { return i32(a); });
  add(t, "s_pack_ll_b32_b16", [](u32 a, u32 b) { return (a & 0xFFFF) | b << 16; });
  add(t, "s_pack_lh_b32_b16", [](u32 a, u32 b) { return (a & 0xFFFF) | (b & 0xFFFF0000); });
  add(t, "s_pack_hl_b32_b16", [](u32 a, u32 b) { return a >> 16 | b << 16; });
  add(t, "s_pack_hh_b32_b16", [](u32 a, u32 b) { return a >> 16 | (b & 0xFFFF0000); });
  add(t, "s_bitreplicate_b64_b32", [](u32 a) {
    u64 result = 0;
    for (unsigned bit : Lanes(a))
      result |= u64(3) << 2 * bit;
    return result;
  });

  add(t, "s_movk_i32", [](int16_t k) { return i32(k); });
  add(t, "s_cmovk_i32", [](int16_t k, i32 a, Scc c) { return c.set ? k : a; }, ReadsDestination);
  add(t, "s_addk_i32", [](int16_t k, i32 a) { return withOverflow(i64(a) + k); }, ReadsDestination);
  add(t, "s_mulk_i32", [](int16_t k, u32 a) { return a * u32(k); }, ReadsDestination);

  for (const char *name : {"s_movrels_b32", "s_movrels_b64", "s_movreld_b32", "s_movreld_b64"})
    t.add(name, moveRelative, Unit::Scalar, ReadsM0).parameters[0] = name[8] == 'd';
}

} // namespace hkc::sim
