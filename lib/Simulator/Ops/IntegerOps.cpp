// Vector integer and bit instructions.

#include "Device/Lanewise.h"

#include <algorithm>

namespace hkc::sim {
namespace {

using u16 = uint16_t;
using i16 = int16_t;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;

i64 signed24(u32 a) { return i32(a << 8) >> 8; }
i64 unsigned24(u32 a) { return a & 0xFFFFFF; }

/// Adds an instruction that wraps, and its form that saturates. `Exact` gives the true result.
template <typename Result, typename... Arguments, typename Exact>
void addWrapping(OpcodeTable &table, const std::string &name, Exact, u32 traits = 0) {
  addLanewise(table, name, [](Arguments... a) { return Result(Exact()(i64(a)...)); }, traits);
  addLanewise(
      table, name + clampSuffix,
      [](Arguments... a) { return saturate<Result>(Exact()(i64(a)...)); }, traits);
}

template <typename T>
void addOrdering(OpcodeTable &t, const std::string &type) {
  addLanewise(t, "v_min_" + type, [](T a, T b) -> T { return std::min(a, b); });
  addLanewise(t, "v_max_" + type, [](T a, T b) -> T { return std::max(a, b); });
  addLanewise(t, "v_maxmin_" + type,
              [](T a, T b, T c) -> T { return std::min(std::max(a, b), c); });
  addLanewise(t, "v_minmax_" + type,
              [](T a, T b, T c) -> T { return std::max(std::min(a, b), c); });
  addLanewise(
      t, "v_min3_" + type, [](T a, T b, T c) -> T { return std::min(std::min(a, b), c); },
      PreservesHalf);
  addLanewise(
      t, "v_max3_" + type, [](T a, T b, T c) -> T { return std::max(std::max(a, b), c); },
      PreservesHalf);
  addLanewise(
      t, "v_med3_" + type,
      [](T a, T b, T c) -> T { return std::max(std::min(a, b), std::min(std::max(a, b), c)); },
      PreservesHalf);
}

template <bool Subtracts, bool Reversed>
void addWithCarry(Wave &wave, const Instruction &in) {
  Source<u32> a(wave, in, Reversed), b(wave, in, !Reversed);
  u64 carryIn = in.numSources == 3 ? wave.readScalar(in.src[2]) : 0, carryOut = 0;
  Row result;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    u64 term = u64(b[lane]) + (carryIn >> lane & 1);
    u64 wide = Subtracts ? a[lane] - term : a[lane] + term, carry = wide >> 32 & 1;
    carryOut |= carry << lane;
    result[lane] = in.clamp && carry ? (Subtracts ? 0 : UINT32_MAX) : u32(wide);
  }
  carryOut &= wave.exec();
  wave.write(in, &result);
  wave.writeScalar(in.scalarDst, carryOut);
}

template <typename Narrow, typename Wide>
void multiplyAddWide(Wave &wave, const Instruction &in) {
  Source<Narrow> a(wave, in, 0), b(wave, in, 1);
  Source<Wide> c(wave, in, 2);
  Row result[2];
  u64 carry = 0;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    __int128 sum = __int128(Wide(a[lane]) * b[lane]) + c[lane];
    carry |= u64(sum >> 64 & 1) << lane;
    setLane(result, lane, u64(sum));
  }
  carry &= wave.exec();
  wave.write(in, result);
  wave.writeScalar(in.scalarDst, carry);
}

HKC_SIM_MULTIVERSION void chooseRows(const Row &a, const Row &b, u64 mask, Row &__restrict result) {
  for (unsigned half = 0; half < 2; ++half)
    for (unsigned i = 0; i < 32; ++i) {
      u32 taken = 0u - (u32(mask >> 32 * half) >> i & 1), lane = 32 * half + i;
      result[lane] = (b[lane] & taken) | (a[lane] & ~taken);
    }
}

void choose(Wave &wave, const Instruction &in) {
  Row a, b, result;
  chooseRows(wave.read(in, 0, a), wave.read(in, 1, b), wave.readScalar(in.src[2]), result);
  wave.write(in, &result);
}

void applyTruthTable(Wave &wave, const Instruction &in) {
  Source<u32> a(wave, in, 0), b(wave, in, 1), c(wave, in, 2);
  Row result = {};
  for (unsigned term : Lanes(in.truthTable)) {
    u32 flipA = term & 4 ? 0 : ~0u, flipB = term & 2 ? 0 : ~0u, flipC = term & 1 ? 0 : ~0u;
    for (unsigned lane = 0; lane < waveSize; ++lane)
      result[lane] |= (a[lane] ^ flipA) & (b[lane] ^ flipB) & (c[lane] ^ flipC);
  }
  wave.write(in, &result);
}

u32 permuteBytes(u32 high, u32 low, u32 selectors) {
  u64 bytes = u64(high) << 32 | low;
  u32 result = 0;
  for (unsigned shift = 0; shift < 32; shift += 8) {
    unsigned selector = selectors >> shift & 255;
    u32 byte = selector < 8    ? bytes >> 8 * selector & 255
               : selector < 12 ? (bytes >> (16 * (selector - 8) + 15) & 1) * 255
                               : (selector > 12) * 255;
    result |= byte << shift;
  }
  return result;
}

u32 sumDifferences(u32 a, u32 b, unsigned bits, bool skipsZero = false) {
  u32 sum = 0;
  for (unsigned shift = 0; shift < 32; shift += bits) {
    u32 x = a >> shift & lowBits(bits), y = b >> shift & lowBits(bits);
    sum += skipsZero && y == 0 ? 0 : std::max(x, y) - std::min(x, y);
  }
  return sum;
}

template <typename Byte>
u16 shiftAndPack(i32 a, i32 b, u32 c) {
  return uint8_t(saturate<Byte>(a >> (c & 31))) | uint8_t(saturate<Byte>(b >> (c & 31))) << 8;
}

void addArithmetic(OpcodeTable &t) {
  auto sum = [](i64 a, i64 b) { return a + b; };
  auto difference = [](i64 a, i64 b) { return a - b; };
  auto reversed = [](i64 a, i64 b) { return b - a; };
  auto multiplyAdd = [](i64 a, i64 b, i64 c) { return a * b + c; };
  addWrapping<u32, u32, u32>(t, "v_add_u32", sum);
  addWrapping<u32, u32, u32>(t, "v_sub_u32", difference);
  addWrapping<u32, u32, u32>(t, "v_subrev_u32", reversed);
  addWrapping<i32, i32, i32>(t, "v_add_i32", sum);
  addWrapping<i32, i32, i32>(t, "v_sub_i32", difference);
  addWrapping<u16, u16, u16>(t, "v_add_u16", sum);
  addWrapping<u16, u16, u16>(t, "v_sub_u16", difference);
  addWrapping<u16, u16, u16>(t, "v_subrev_u16", reversed);
  addWrapping<i16, i16, i16>(t, "v_add_i16", sum, PreservesHalf);
  addWrapping<i16, i16, i16>(t, "v_sub_i16", difference, PreservesHalf);
  addWrapping<u16, u16, u16, u16>(t, "v_mad_u16", multiplyAdd, PreservesHalf);
  addWrapping<i16, i16, i16, i16>(t, "v_mad_i16", multiplyAdd, PreservesHalf);
  addWrapping<u16, u16, u16, u16>(t, "v_mad_legacy_u16", multiplyAdd);
  addWrapping<i16, i16, i16, i16>(t, "v_mad_legacy_i16", multiplyAdd);
  addWrapping<u32, u16, u16, u32>(t, "v_mad_u32_u16", multiplyAdd);
  addWrapping<i32, i16, i16, i32>(t, "v_mad_i32_i16", multiplyAdd);
  addWrapping<i32, u32, u32>(t, "v_mul_i32_i24",
                             [](u32 a, u32 b) { return signed24(a) * signed24(b); });
  addWrapping<u32, u32, u32>(t, "v_mul_u32_u24",
                             [](u32 a, u32 b) { return unsigned24(a) * unsigned24(b); });
  addWrapping<i32, u32, u32, i32>(
      t, "v_mad_i32_i24", [](u32 a, u32 b, i64 c) { return signed24(a) * signed24(b) + c; });
  addWrapping<u32, u32, u32, u32>(
      t, "v_mad_u32_u24", [](u32 a, u32 b, i64 c) { return unsigned24(a) * unsigned24(b) + c; });
  addLanewise(t, "v_mul_hi_i32_i24",
              [](u32 a, u32 b) { return i32(signed24(a) * signed24(b) >> 32); });
  addLanewise(t, "v_mul_hi_u32_u24",
              [](u32 a, u32 b) { return u32(unsigned24(a) * unsigned24(b) >> 32); });
  addLanewise(t, "v_mul_lo_u16", [](u16 a, u16 b) { return u16(u32(a) * b); });
  addLanewise(t, "v_mul_lo_u32", [](u32 a, u32 b) { return a * b; }, QuarterRate);
  addLanewise(t, "v_mul_hi_u32", [](u32 a, u32 b) { return u32(u64(a) * b >> 32); }, QuarterRate);
  addLanewise(t, "v_mul_hi_i32", [](i32 a, i32 b) { return i32(i64(a) * b >> 32); }, QuarterRate);
  addLanewise(t, "v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  addLanewise(t, "v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  addLanewise(t, "v_lshl_add_u32", [](u32 a, u32 b, u32 c) { return (a << (b & 31)) + c; });
  addLanewise(t, "v_add_lshl_u32", [](u32 a, u32 b, u32 c) { return (a + b) << (c & 31); });
  addLanewise(t, "v_lshl_add_u64", [](u64 a, u32 b, u64 c) { return (a << (b & 7)) + c; });

  auto carrying = [&](const char *first, const char *chained, Handler execute) {
    for (const char *name : {first, chained})
      t.addVector(name, execute, ScalarResult, Type::B32, {Type::B32, Type::B32, Type::B64})
          .takesCarry = true;
  };
  carrying("v_add_co_u32", "v_addc_co_u32", addWithCarry<false, false>);
  carrying("v_sub_co_u32", "v_subb_co_u32", addWithCarry<true, false>);
  carrying("v_subrev_co_u32", "v_subbrev_co_u32", addWithCarry<true, true>);
  t.addVector("v_mad_u64_u32", multiplyAddWide<u32, u64>, ScalarResult | QuarterRate, Type::B64,
              {Type::B32, Type::B32, Type::B64});
  t.addVector("v_mad_i64_i32", multiplyAddWide<i32, i64>, ScalarResult | QuarterRate, Type::B64,
              {Type::B32, Type::B32, Type::I64});

  addOrdering<i32>(t, "i32");
  addOrdering<u32>(t, "u32");
  addOrdering<i16>(t, "i16");
  addOrdering<u16>(t, "u16");

  addLanewise(t, "v_sad_u8", [](u32 a, u32 b, u32 c) { return sumDifferences(a, b, 8) + c; });
  addLanewise(t, "v_sad_hi_u8",
              [](u32 a, u32 b, u32 c) { return (sumDifferences(a, b, 8) << 16) + c; });
  addLanewise(t, "v_msad_u8",
              [](u32 a, u32 b, u32 c) { return sumDifferences(a, b, 8, true) + c; });
  addLanewise(t, "v_sad_u16", [](u32 a, u32 b, u32 c) { return sumDifferences(a, b, 16) + c; });
  addLanewise(t, "v_sad_u32", [](u32 a, u32 b, u32 c) { return sumDifferences(a, b, 32) + c; });
  addLanewise(t, "v_lerp_u8", [](u32 a, u32 b, u32 c) {
    u32 result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8)
      result |= ((a >> shift & 255) + (b >> shift & 255) + (c >> shift & 1)) >> 1 << shift;
    return result;
  });
}

void addBitwise(OpcodeTable &t) {
  for (const char *name :
       {"v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"})
    addLanewise(t, name, [](u32 a) { return a; });
  addLanewise(t, "v_mov_b64", [](u64 a) { return a; });
  t.addVector("v_cndmask_b32", choose, 0, Type::B32, {Type::B32, Type::B32, Type::B64}).takesCarry =
      true;

  t.addVector("v_cndmask_b16", choose, 0, Type::B16, {Type::F16, Type::F16, Type::B64}).takesCarry =
      true;
  addLanewise(t, "v_mov_b16", [](u16 a) { return a; });
  addLanewise(t, "v_not_b16", [](u16 a) { return u16(~a); });
  addLanewise(t, "v_and_b16", [](u16 a, u16 b) { return u16(a & b); });
  addLanewise(t, "v_or_b16", [](u16 a, u16 b) { return u16(a | b); });
  addLanewise(t, "v_xor_b16", [](u16 a, u16 b) { return u16(a ^ b); });
  addLanewise(t, "v_cvt_u32_u16", [](u16 a) { return u32(a); });
  addLanewise(t, "v_cvt_i32_i16", [](i16 a) { return i32(a); });
  addLanewise(t, "v_xor3_b32", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  addLanewise(t, "v_not_b32", [](u32 a) { return ~a; });
  addLanewise(t, "v_and_b32", [](u32 a, u32 b) { return a & b; });
  addLanewise(t, "v_or_b32", [](u32 a, u32 b) { return a | b; });
  addLanewise(t, "v_xor_b32", [](u32 a, u32 b) { return a ^ b; });
  addLanewise(t, "v_xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  addLanewise(t, "v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  addLanewise(t, "v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  addLanewise(t, "v_lshl_or_b32", [](u32 a, u32 b, u32 c) { return a << (b & 31) | c; });
  addLanewise(t, "v_bfi_b32", [](u32 a, u32 b, u32 c) { return (a & b) | (~a & c); });
  t.addVector("v_bitop3_b32", applyTruthTable, 0, Type::B32, {});
  t.addVector("v_bitop3_b16", applyTruthTable, PreservesHalf, Type::B16, {});

  addLanewise(t, "v_lshlrev_b16", [](u16 a, u16 b) { return u16(b << (a & 15)); });
  addLanewise(t, "v_lshrrev_b16", [](u16 a, u16 b) { return u16(b >> (a & 15)); });
  addLanewise(t, "v_ashrrev_i16", [](u16 a, i16 b) { return i16(b >> (a & 15)); });
  addLanewise(t, "v_lshlrev_b32", [](u32 a, u32 b) { return b << (a & 31); });
  addLanewise(t, "v_lshrrev_b32", [](u32 a, u32 b) { return b >> (a & 31); });
  addLanewise(t, "v_ashrrev_i32", [](u32 a, i32 b) { return b >> (a & 31); });
  addLanewise(t, "v_lshlrev_b64", [](u32 a, u64 b) { return b << (a & 63); });
  addLanewise(t, "v_lshrrev_b64", [](u32 a, u64 b) { return b >> (a & 63); });
  addLanewise(t, "v_ashrrev_i64", [](u32 a, i64 b) { return b >> (a & 63); });

  addLanewise(t, "v_bfe_u32",
              [](u32 a, u32 b, u32 c) { return a >> (b & 31) & ((1u << (c & 31)) - 1); });
  addLanewise(t, "v_bfe_i32", [](i32 a, u32 b, u32 c) {
    return c & 31 ? i32(signExtend(a >> (b & 31), c & 31)) : 0;
  });
  addLanewise(t, "v_bfm_b32", [](u32 a, u32 b) { return ((1u << (a & 31)) - 1) << (b & 31); });
  addLanewise(t, "v_alignbit_b32",
              [](u32 a, u32 b, u32 c) { return u32((u64(a) << 32 | b) >> (c & 31)); });
  addLanewise(t, "v_alignbyte_b32",
              [](u32 a, u32 b, u32 c) { return u32((u64(a) << 32 | b) >> 8 * (c & 3)); });
  addLanewise(t, "v_perm_b32", [](u32 a, u32 b, u32 c) { return permuteBytes(a, b, c); });
  addLanewise(t, "v_bfrev_b32", [](u32 a) { return u32(reverseBits(a, 32)); });
  addLanewise(t, "v_bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  addLanewise(t, "v_ffbh_u32", [](u32 a) { return a ? std::countl_zero(a) : -1; });
  addLanewise(t, "v_ffbl_b32", [](u32 a) { return a ? std::countr_zero(a) : -1; });
  addLanewise(t, "v_ffbh_i32", [](i32 a) {
    u32 magnitude = a < 0 ? ~a : a;
    return magnitude ? std::countl_zero(magnitude) : -1;
  });
  addLanewise(t, "v_prng_b32", [](u32 a) { return a << 1 ^ (a >> 31 ? 197 : 0); });

  addLanewise(t, "v_cvt_pk_u16_u32",
              [](u32 a, u32 b) { return saturate<u16>(a) | u32(saturate<u16>(b)) << 16; });
  addLanewise(t, "v_cvt_pk_i16_i32",
              [](i32 a, i32 b) { return u16(saturate<i16>(a)) | u32(saturate<i16>(b)) << 16; });
  addLanewise(t, "v_sat_pk_u8_i16", [](i32 a) {
    return u16(saturate<uint8_t>(i16(a)) | saturate<uint8_t>(a >> 16) << 8);
  });
  addLanewise(
      t, "v_ashr_pk_i8_i32", [](i32 a, i32 b, u32 c) { return shiftAndPack<int8_t>(a, b, c); },
      PreservesHalf);
  addLanewise(
      t, "v_ashr_pk_u8_i32", [](i32 a, i32 b, u32 c) { return shiftAndPack<uint8_t>(a, b, c); },
      PreservesHalf);
}

} // namespace

void addIntegerOpcodes(OpcodeTable &table) {
  addArithmetic(table);
  addBitwise(table);
}

} // namespace hkc::sim
