// Instructions on two values to a lane, mixed-precision FMA and the small dot products.

#include "Device/Lanewise.h"

#include <algorithm>

namespace hkc::sim {
namespace {

using u16 = uint16_t;
using i16 = int16_t;
using u32 = uint32_t;
using i64 = int64_t;

/// Whether the low or the high result takes the high half of a source.
bool takesHigh(const Instruction &in, unsigned source, unsigned half) {
  return (half == 0 ? in.opSel : in.hasOpSelHigh ? in.opSelHigh : 7) >> source & 1;
}

bool negates(const Instruction &in, unsigned source, unsigned half) {
  return (half ? in.negateHigh : in.negateLow) >> source & 1;
}

/// The 16-bit values of a source that go into one half of the result.
Row readHalf(const Wave &wave, const Instruction &in, unsigned source, unsigned half) {
  Row spare, result;
  const Row &packed = wave.read(in, source, spare);
  unsigned shift = takesHigh(in, source, half) ? 16 : 0, flip = negates(in, source, half) << 15;
  for (unsigned lane = 0; lane < waveSize; ++lane)
    result[lane] = (packed[lane] >> shift & 0xFFFF) ^ flip;
  return result;
}

/// `Function` takes three values, of which it may ignore the last, and gives the exact result.
template <typename T, typename Function>
void executePacked16(Wave &wave, const Instruction &in) {
  Row result = {};
  for (unsigned half = 0; half < 2; ++half) {
    Row a = readHalf(wave, in, 0, half), b = readHalf(wave, in, 1, half),
        c = readHalf(wave, in, 2, half);
    for (unsigned lane = 0; lane < waveSize; ++lane) {
      u32 bits;
      if constexpr (std::is_same_v<T, Half>) {
        float value = Function()(fromF16(a[lane]), fromF16(b[lane]), fromF16(c[lane]));
        bits = toF16(in.clamp ? clampToUnit(value) : value);
      } else {
        i64 value = Function()(T(a[lane]), T(b[lane]), T(c[lane]));
        bits = u16(in.clamp ? saturate<T>(value) : value);
      }
      result[lane] |= bits << 16 * half;
    }
  }
  wave.write(in, &result);
}

template <typename T, typename Function>
void addPacked16(OpcodeTable &table, const std::string &name, Function, u32 traits = 0) {
  Type type = std::is_same_v<T, Half> ? Type::PackedF16 : Type::B32;
  table.addVector(name, executePacked16<T, Function>, traits | OwnModifiers, Type::B32,
                  {type, type, type});
}

template <typename T>
void addPackedIntegers(OpcodeTable &t, const std::string &type) {
  addPacked16<T>(t, "v_pk_add_" + type, [](i64 a, i64 b, i64) { return a + b; });
  addPacked16<T>(t, "v_pk_sub_" + type, [](i64 a, i64 b, i64) { return a - b; });
  addPacked16<T>(t, "v_pk_mad_" + type, [](i64 a, i64 b, i64 c) { return a * b + c; });
  addPacked16<T>(t, "v_pk_min_" + type, [](i64 a, i64 b, i64) -> i64 { return std::min(a, b); });
  addPacked16<T>(t, "v_pk_max_" + type, [](i64 a, i64 b, i64) -> i64 { return std::max(a, b); });
}

enum class Arithmetic : uint8_t { Add, Multiply, Fused };

template <Arithmetic Kind>
void executePackedF32(Wave &wave, const Instruction &in) {
  Row result[2];
  for (unsigned half = 0; half < 2; ++half) {
    Row spare[3];
    const Row *sources[3];
    for (unsigned i = 0; i < (Kind == Arithmetic::Fused ? 3 : 2); ++i) {
      sources[i] = &wave.read(in, i, spare[i], takesHigh(in, i, half));
      if (negates(in, i, half)) {
        for (unsigned lane = 0; lane < waveSize; ++lane)
          spare[i][lane] = (*sources[i])[lane] ^ 1u << 31;
        sources[i] = &spare[i];
      }
    }
    if constexpr (Kind == Arithmetic::Fused)
      fuseRows(*sources[0], *sources[1], *sources[2], result[half]);
    else
      for (unsigned lane = 0; lane < waveSize; ++lane) {
        auto a = std::bit_cast<float>((*sources[0])[lane]);
        auto b = std::bit_cast<float>((*sources[1])[lane]);
        setLane(&result[half], lane, Kind == Arithmetic::Add ? a + b : a * b);
      }
    if (in.clamp)
      for (u32 &bits : result[half].lanes)
        bits = std::bit_cast<u32>(clampToUnit(std::bit_cast<float>(bits)));
  }
  wave.write(in, result);
}

void movePacked(Wave &wave, const Instruction &in) {
  Row spare, result[2];
  for (unsigned half = 0; half < 2; ++half)
    result[half] = wave.read(in, half, spare, in.opSel >> half & 1);
  wave.write(in, result);
}

/// Each source of a mixed FMA is f32, or with op_sel_hi the f16 that op_sel picks. Parameter 0 is
/// the part of the destination that it writes.
bool bindMixed(Instruction &in, std::span<const Operand> operands, Architecture) {
  in.dst = operands[0];
  in.dst.select = Select(in.opcode->parameters[0]);
  in.unused = Unused::Preserve;
  for (unsigned i = 0; i < 3; ++i) {
    Operand &source = in.src[in.numSources++] = operands[i + 1];
    if (!(in.opSelHigh >> i & 1))
      continue;
    // The sign modifiers act on bit 31, so they move to the handler.
    in.negateLow |= source.negate << i;
    in.negateHigh |= source.absolute << i;
    source.negate = source.absolute = false;
    if (source.kind == Operand::Float)
      source = {.value = toF16(float(std::bit_cast<double>(source.value))),
                .kind = Operand::Integer};
  }
  return true;
}

void executeMixed(Wave &wave, const Instruction &in) {
  Row sources[3], spare, result;
  for (unsigned i = 0; i < 3; ++i) {
    sources[i] = wave.read(in, i, spare);
    if (!(in.opSelHigh >> i & 1))
      continue;
    unsigned shift = in.opSel >> i & 1 ? 16 : 0;
    u32 keep = in.negateHigh >> i & 1 ? 0x7FFF : 0xFFFF, flip = (in.negateLow >> i & 1) << 15;
    for (u32 &bits : sources[i].lanes)
      bits = std::bit_cast<u32>(fromF16((bits >> shift & keep) ^ flip));
  }
  fuseRows(sources[0], sources[1], sources[2], result);
  for (u32 &bits : result.lanes) {
    auto value = std::bit_cast<float>(bits);
    value = in.clamp ? clampToUnit(value) : value;
    bits = in.dst.select == Select::Dword ? std::bit_cast<u32>(value) : toF16(value);
  }
  wave.write(in, &result);
}

template <float (*Decode)(u32)>
void dotFloats(Wave &wave, const Instruction &in) {
  Row a[2], b[2], result;
  for (unsigned half = 0; half < 2; ++half) {
    a[half] = readHalf(wave, in, 0, half);
    b[half] = readHalf(wave, in, 1, half);
  }
  Source<float> c(wave, in, 2);
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    double sum = negates(in, 2, 0) ? -c[lane] : c[lane];
    for (unsigned half = 0; half < 2; ++half)
      sum += double(Decode(a[half][lane])) * Decode(b[half][lane]);
    setLane(&result, lane, in.clamp ? clampToUnit(float(sum)) : float(sum));
  }
  wave.write(in, &result);
}

template <typename Sum, unsigned Bits, bool Mixed = false>
void dotIntegers(Wave &wave, const Instruction &in) {
  Source<u32> a(wave, in, 0), b(wave, in, 1);
  Source<Sum> c(wave, in, 2);
  // Where either may have a sign, neg says which do.
  unsigned signs = Mixed ? in.negateLow : 3 * std::is_signed_v<Sum>;
  auto extend = [&](u32 bits, unsigned source) {
    return signs >> source & 1 ? signExtend(bits, Bits) : i64(bits & lowBits(Bits));
  };
  Row result;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    i64 sum = c[lane];
    for (unsigned shift = 0; shift < 32; shift += Bits)
      sum += extend(a[lane] >> shift, 0) * extend(b[lane] >> shift, 1);
    result[lane] = in.clamp ? saturate<Sum>(sum) : sum;
  }
  wave.write(in, &result);
}

} // namespace

void addPackedOpcodes(OpcodeTable &t) {
  addPackedIntegers<i16>(t, "i16");
  addPackedIntegers<u16>(t, "u16");
  addPacked16<u16>(t, "v_pk_mul_lo_u16", [](i64 a, i64 b, i64) { return a * b; });
  addPacked16<u16>(t, "v_pk_lshlrev_b16", [](i64 a, i64 b, i64) { return b << (a & 15); });
  addPacked16<u16>(t, "v_pk_lshrrev_b16", [](i64 a, i64 b, i64) { return b >> (a & 15); });
  addPacked16<i16>(t, "v_pk_ashrrev_i16", [](i64 a, i64 b, i64) { return b >> (a & 15); });

  auto fused = [](float a, float b, float c) { return fusedHalf(a, b, c).value; };
  addPacked16<Half>(t, "v_pk_fma_f16", fused);
  addPacked16<Half>(t, "v_pk_fmac_f16", fused, ReadsDestination);
  addPacked16<Half>(t, "v_pk_add_f16", [](float a, float b, float) { return a + b; });
  addPacked16<Half>(t, "v_pk_mul_f16", [](float a, float b, float) { return a * b; });
  addPacked16<Half>(t, "v_pk_min_f16", [](float a, float b, float) { return minimumNumber(a, b); });
  addPacked16<Half>(t, "v_pk_max_f16", [](float a, float b, float) { return maximumNumber(a, b); });
  addPacked16<Half>(t, "v_pk_min_num_f16",
                    [](float a, float b, float) { return extreme<false, true>(a, b); });
  addPacked16<Half>(t, "v_pk_max_num_f16",
                    [](float a, float b, float) { return extreme<true, true>(a, b); });
  addPacked16<Half>(t, "v_pk_minimum_f16",
                    [](float a, float b, float) { return extreme<false, false>(a, b); });
  addPacked16<Half>(t, "v_pk_maximum_f16",
                    [](float a, float b, float) { return extreme<true, false>(a, b); });
  addPacked16<Half>(t, "v_pk_minimum3_f16", [](float a, float b, float c) {
    return std::isnan(a) || std::isnan(b) || std::isnan(c) ? NAN
                                                           : minimumNumber(minimumNumber(a, b), c);
  });
  addPacked16<Half>(t, "v_pk_maximum3_f16", [](float a, float b, float c) {
    return std::isnan(a) || std::isnan(b) || std::isnan(c) ? NAN
                                                           : maximumNumber(maximumNumber(a, b), c);
  });

  auto packedF32 = [&](const char *name, Handler execute) {
    t.addVector(name, execute, OwnModifiers, Type::PackedF32,
                {Type::PackedF32, Type::PackedF32, Type::PackedF32});
  };
  packedF32("v_pk_add_f32", executePackedF32<Arithmetic::Add>);
  packedF32("v_pk_mul_f32", executePackedF32<Arithmetic::Multiply>);
  packedF32("v_pk_fma_f32", executePackedF32<Arithmetic::Fused>);
  t.addVector("v_pk_mov_b32", movePacked, OwnModifiers, Type::B64, {});

  for (auto [name, part] : {std::pair{"v_fma_mix_f32", Select::Dword},
                            {"v_fma_mixlo_f16", Select::Word0},
                            {"v_fma_mixhi_f16", Select::Word1}}) {
    Opcode &opcode = t.addVector(name, executeMixed, OwnModifiers, Type::B32, {});
    opcode.bind = bindMixed;
    opcode.parameters[0] = uint8_t(part);
  }

  auto dot = [&](const char *terms, const char *types, Handler execute, Type factor = Type::B32) {
    for (bool accumulates : {false, true})
      t.addVector(formatText("v_dot%s%s_%s", terms, accumulates ? "c" : "", types), execute,
                  OwnModifiers | DotProduct | (accumulates ? ReadsDestination : NoTraits),
                  Type::B32, {factor, factor});
  };
  dot("2", "f32_f16", dotFloats<fromF16>, Type::PackedF16);
  dot("2", "f32_bf16", dotFloats<fromBf16>, Type::BF16);
  dot("2", "i32_i16", dotIntegers<int32_t, 16>);
  dot("2", "u32_u16", dotIntegers<u32, 16>);
  dot("4", "i32_i8", dotIntegers<int32_t, 8>);
  dot("4", "i32_iu8", dotIntegers<int32_t, 8, true>);
  dot("8", "i32_iu4", dotIntegers<int32_t, 4, true>);
  dot("4", "u32_u8", dotIntegers<u32, 8>);
  dot("8", "i32_i4", dotIntegers<int32_t, 4>);
  dot("8", "u32_u4", dotIntegers<u32, 4>);
}

} // namespace hkc::sim
