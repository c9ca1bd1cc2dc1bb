// Conversions, including those of 8-bit and smaller floats with and without a scale.

#include "Device/Lanewise.h"

#include <algorithm>

namespace hkc::sim {
namespace {

using u16 = uint16_t;
using i16 = int16_t;
using u32 = uint32_t;
using i32 = int32_t;

/// Parameters of the narrow conversions.
enum Parameter : uint8_t { Small, Large, Count, Options };
enum Option : uint8_t { Scaled = 1, Stochastic = 2, Interleaved = 4 };

struct Conversion {
  Format small, large;
  unsigned count, options, smallBits, largeBits;

  Conversion(const Wave &wave, const Instruction &in)
      : small(getNative(Format(in.opcode->parameters[Small]), wave.architecture)),
        large(Format(in.opcode->parameters[Large])), count(in.opcode->parameters[Count]),
        options(in.opcode->parameters[Options]), smallBits(getWidth(small)),
        largeBits(getWidth(large)) {}
};

/// One lane's registers as a string of bits.
struct LaneBits {
  u32 words[33] = {};
  u32 get(unsigned first, unsigned bits) const {
    return loadBytes<uint64_t>(&words[first / 32]) >> first % 32 & lowBits(bits);
  }
  void set(unsigned first, unsigned bits, u32 value) {
    auto pair = loadBytes<uint64_t>(&words[first / 32]) & ~(lowBits(bits) << first % 32);
    storeBytes(&words[first / 32], pair | uint64_t(value) << first % 32);
  }
};

/// Only the exponent of a scale counts.
double getScale(u32 bits) {
  int exponent = int(bits >> 23 & 255);
  return exponent == 255 ? double(NAN) : std::ldexp(1.0, exponent - 127);
}

/// Appends the registers of a source to `rows`.
unsigned gather(const Wave &wave, const Instruction &in, unsigned source, Row *rows) {
  unsigned count = std::max<unsigned>(in.src[source].count, 1);
  for (unsigned part = 0; part < count; ++part) {
    Row spare;
    rows[part] = wave.read(in, source, spare, part);
  }
  return count;
}

void widen(Wave &wave, const Instruction &in) {
  Conversion c(wave, in);
  Row source[6], scales, result[32];
  unsigned rows = gather(wave, in, 0, source);
  if (c.options & Scaled)
    gather(wave, in, 1, &scales);
  // op_sel picks the byte or word to read, and the half that a single f16 goes to.
  unsigned groupBits = c.count * c.smallBits;
  unsigned from = groupBits >= 32 ? 0 : groupBits * (in.opSel & (32 / groupBits - 1));
  bool isPartial = c.count * c.largeBits == 16;
  unsigned to = isPartial && (in.opSel & 4) ? 16 : 0;
  for (unsigned lane : Lanes(wave.exec())) {
    LaneBits input, output;
    for (unsigned part = 0; part < rows; ++part)
      input.words[part] = source[part][lane];
    if (isPartial)
      output.words[0] = wave.row(in.dst.reg)[lane];
    double scale = c.options & Scaled ? getScale(scales[lane]) : 1;
    for (unsigned i = 0; i < c.count; ++i) {
      double value = decode(c.small, input.get(from + i * c.smallBits, c.smallBits)) * scale;
      output.set(to + i * c.largeBits, c.largeBits,
                 c.large == Format::F32 ? std::bit_cast<u32>(float(value))
                                        : encode(c.large, value));
    }
    for (unsigned part = 0; part < in.dst.count; ++part)
      result[part][lane] = output.words[part];
  }
  wave.write(in, result);
}

void narrow(Wave &wave, const Instruction &in) {
  Conversion c(wave, in);
  Row source[32], randoms, scales, result[6];
  unsigned next = 0, rows = 0;
  while (rows * 32 < c.count * c.largeBits && next < in.numSources)
    rows += gather(wave, in, next++, source + rows);
  if (c.options & Stochastic)
    gather(wave, in, next++, &randoms);
  if (c.options & Scaled)
    gather(wave, in, next++, &scales);
  // The last one or two bits of op_sel pick the word or byte to write.
  unsigned groupBits = c.count * c.smallBits;
  unsigned to = groupBits == 16  ? 16 * (in.opSel >> next & 1)
                : groupBits == 8 ? 8 * (in.opSel >> (isRdna(wave.architecture) ? 0 : 2) & 3)
                                 : 0;
  unsigned from = c.count == 1 && c.largeBits == 16 ? 16 * (in.opSel & 1) : 0;
  Rounding rounding{c.options & Stochastic ? Rounding::Stochastic : Rounding::Nearest,
                    (wave.modeBits & mode::saturateNarrow) != 0};
  for (unsigned lane : Lanes(wave.exec())) {
    LaneBits input, output;
    for (unsigned part = 0; part < rows; ++part)
      input.words[part] = source[part][lane];
    output.words[0] = wave.row(in.dst.reg)[lane];
    double scale = c.options & Scaled ? getScale(scales[lane]) : 1;
    if (c.options & Stochastic)
      rounding.random = randoms[lane];
    for (unsigned i = 0; i < c.count; ++i) {
      unsigned element = c.options & Interleaved ? i / 2 + i % 2 * (c.count / 2) : i;
      double value = decode(c.large, input.get(from + element * c.largeBits, c.largeBits)) / scale;
      output.set(to + i * c.smallBits, c.smallBits, encode(c.small, value, rounding));
      rounding.random = rounding.random << 1 ^ (rounding.random >> 31 ? 197 : 0);
    }
    for (unsigned part = 0; part < in.dst.count; ++part)
      result[part][lane] = output.words[part];
  }
  wave.write(in, result);
}

struct NamedFormat {
  const char *name;
  Format format;
  Type type;
};

constexpr NamedFormat f32{"f32", Format::F32, Type::F32}, f16{"f16", Format::F16, Type::F16},
    bf16{"bf16", Format::BF16, Type::BF16}, fp8{"fp8", Format::Fp8, Type::B32},
    bf8{"bf8", Format::Bf8, Type::B32}, fp6{"fp6", Format::Fp6, Type::B32},
    bf6{"bf6", Format::Bf6, Type::B32}, fp4{"fp4", Format::Fp4, Type::B32};

void addConversion(OpcodeTable &table, const char *prefix, NamedFormat to, NamedFormat from,
                   uint8_t count, uint8_t options) {
  bool widens = getWidth(to.format) > getWidth(from.format);
  bool isPartial = count * getWidth(to.format) < 32;
  Opcode &opcode = table.addVector(
      formatText("v_cvt_%s%s_%s", prefix, to.name, from.name), widens ? widen : narrow,
      OwnModifiers | (isPartial ? ReadsDestination : NoTraits), Type::B32,
      {from.type, options & Stochastic ? Type::B32 : Type::F32});
  opcode.parameters[Small] = uint8_t((widens ? from : to).format);
  opcode.parameters[Large] = uint8_t((widens ? to : from).format);
  opcode.parameters[Count] = count;
  opcode.parameters[Options] = options;
}

void addNarrowFloats(OpcodeTable &t) {
  for (NamedFormat small : {fp8, bf8}) {
    addConversion(t, "", f32, small, 1, 0);
    addConversion(t, "pk_", f32, small, 2, 0);
    addConversion(t, "pk_", small, f32, 2, 0);
    addConversion(t, "sr_", small, f32, 1, Stochastic);
  }
  addConversion(t, "sr_", f16, f32, 1, Stochastic);
  addConversion(t, "sr_", bf16, f32, 1, Stochastic);
  for (NamedFormat large : {f32, f16, bf16}) {
    for (NamedFormat small : {fp8, bf8, fp4}) {
      addConversion(t, "scalef32_pk_", large, small, 2, Scaled);
      addConversion(t, "scalef32_pk_", small, large, 2, Scaled);
    }
    for (NamedFormat small : {fp8, bf8}) {
      addConversion(t, "scalef32_", large, small, 1, Scaled);
      addConversion(t, "scalef32_sr_", small, large, 1, Scaled | Stochastic);
    }
    addConversion(t, "scalef32_sr_pk_", fp4, large, 2, Scaled | Stochastic);
    for (NamedFormat small : {fp6, bf6}) {
      addConversion(t, "scalef32_pk32_", large, small, 32, Scaled);
      addConversion(t, "scalef32_pk32_", small, large, 32, Scaled);
      addConversion(t, "scalef32_sr_pk32_", small, large, 32, Scaled | Stochastic);
    }
  }
  for (NamedFormat small : {fp6, bf6})
    addConversion(t, "scalef32_2xpk16_", small, f32, 32, Scaled | Interleaved);
}

template <typename Integer>
u32 normalize(float value) {
  constexpr float largest = std::numeric_limits<Integer>::max();
  return u16(toInteger<Integer>(std::nearbyint(std::max(value, -1.0f) * largest)));
}

u32 truncateToF16(float value) { return encode(Format::F16, value, {Rounding::TowardZero}); }

} // namespace

void addConvertOpcodes(OpcodeTable &t) {
  addNarrowFloats(t);

  addLanewise(t, "v_cvt_f32_i32", [](i32 a) { return float(a); });
  addLanewise(t, "v_cvt_f32_u32", [](u32 a) { return float(a); });
  addLanewise(t, "v_cvt_f64_i32", [](i32 a) { return double(a); });
  addLanewise(t, "v_cvt_f64_u32", [](u32 a) { return double(a); });
  addLanewise(t, "v_cvt_f16_i16", [](i16 a) { return Half{float(a)}; });
  addLanewise(t, "v_cvt_f16_u16", [](u16 a) { return Half{float(a)}; });
  addLanewise(t, "v_cvt_f32_ubyte0", [](u32 a) { return float(a & 255); });
  addLanewise(t, "v_cvt_f32_ubyte1", [](u32 a) { return float(a >> 8 & 255); });
  addLanewise(t, "v_cvt_f32_ubyte2", [](u32 a) { return float(a >> 16 & 255); });
  addLanewise(t, "v_cvt_f32_ubyte3", [](u32 a) { return float(a >> 24); });
  addLanewise(t, "v_cvt_off_f32_i4", [](u32 a) { return float(signExtend(a, 4)) / 16; });

  addLanewise(t, "v_cvt_i32_f32", [](float a) { return toInteger<i32>(a); });
  addLanewise(t, "v_cvt_u32_f32", [](float a) { return toInteger<u32>(a); });
  addLanewise(t, "v_cvt_i32_f64", [](double a) { return toInteger<i32>(a); });
  addLanewise(t, "v_cvt_u32_f64", [](double a) { return toInteger<u32>(a); });
  addLanewise(t, "v_cvt_i16_f16", [](Half a) { return toInteger<i16>(a); });
  addLanewise(t, "v_cvt_u16_f16", [](Half a) { return toInteger<u16>(a); });
  addLanewise(t, "v_cvt_pk_i16_f32", [](float a, float b) {
    return u16(toInteger<i16>(a)) | u32(toInteger<i16>(b)) << 16;
  });
  addLanewise(t, "v_cvt_pk_u16_f32",
              [](float a, float b) { return toInteger<u16>(a) | u32(toInteger<u16>(b)) << 16; });
  addLanewise(t, "v_cvt_flr_i32_f32", [](float a) { return toInteger<i32>(std::floor(a)); });
  addLanewise(t, "v_cvt_rpi_i32_f32", [](float a) { return toInteger<i32>(std::floor(a + 0.5)); });

  addLanewise(t, "v_cvt_f16_f32", [](float a) { return Half{a}; });
  addLanewise(t, "v_cvt_f32_f16", [](Half a) {
    // Like every IEEE conversion, it quiets a signalling NaN.
    return std::isnan(a.value) ? a.value + a.value : a.value;
  });
  addLanewise(t, "v_cvt_f32_f64", [](double a) { return float(a); });
  addLanewise(t, "v_cvt_f64_f32", [](float a) { return double(a); });
  addLanewise(t, "v_cvt_f32_bf16", [](u16 a) { return fromBf16(a); }).sources[0] = Type::BF16;
  addLanewise(t, "v_cvt_pk_f16_f32", [](float a, float b) { return toF16(a) | toF16(b) << 16; });
  addLanewise(t, "v_cvt_pk_bf16_f32", [](float a, float b) { return toBf16(a) | toBf16(b) << 16; });
  addLanewise(t, "v_cvt_pkrtz_f16_f32",
              [](float a, float b) { return truncateToF16(a) | truncateToF16(b) << 16; });
  Opcode &pack = addLanewise(t, "v_pack_b32_f16", [](u16 a, u16 b) { return a | u32(b) << 16; });
  pack.sources[0] = pack.sources[1] = Type::F16;

  addLanewise(t, "v_cvt_norm_i16_f16", [](Half a) { return u16(normalize<i16>(a)); });
  addLanewise(t, "v_cvt_norm_u16_f16", [](Half a) { return u16(normalize<u16>(a)); });
  addLanewise(t, "v_cvt_pknorm_i16_f32",
              [](float a, float b) { return normalize<i16>(a) | normalize<i16>(b) << 16; });
  addLanewise(t, "v_cvt_pknorm_u16_f32",
              [](float a, float b) { return normalize<u16>(a) | normalize<u16>(b) << 16; });
  addLanewise(t, "v_cvt_pknorm_i16_f16",
              [](Half a, Half b) { return normalize<i16>(a) | normalize<i16>(b) << 16; });
  addLanewise(t, "v_cvt_pknorm_u16_f16",
              [](Half a, Half b) { return normalize<u16>(a) | normalize<u16>(b) << 16; });
  addLanewise(t, "v_cvt_pk_u8_f32", [](float a, u32 byte, u32 old) {
    unsigned shift = 8 * (byte & 3);
    return (old & ~(255u << shift)) | u32(toInteger<uint8_t>(std::nearbyint(a))) << shift;
  });
}

} // namespace hkc::sim
