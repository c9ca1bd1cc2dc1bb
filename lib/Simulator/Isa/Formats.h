// The narrow float formats, and conversions to and from them.

#ifndef HKC_SIMULATOR_ISA_FORMATS_H
#define HKC_SIMULATOR_ISA_FORMATS_H

#include "Chip.h"
#include "Support.h"

#include <cmath>
#include <limits>

namespace hkc::sim {

/// Fp8 and Bf8 are the OCP encodings.
enum class Format : uint8_t { Fp8, Bf8, Fp6, Bf6, Fp4, Fp8Fnuz, Bf8Fnuz, F16, BF16, F32 };

unsigned getWidth(Format format);

/// The encoding that the fp8 and bf8 mnemonics mean on an architecture.
inline Format getNative(Format format, Architecture architecture) {
  if (architecture >= Architecture::Gfx950 || format > Format::Bf8)
    return format;
  return format == Format::Fp8 ? Format::Fp8Fnuz : Format::Bf8Fnuz;
}

/// The values of all codes of a format of at most 8 bits.
const float *getValues(Format format);

float decode(Format format, uint32_t code);

struct Rounding {
  enum Mode : uint8_t { Nearest, TowardZero, Stochastic } mode = Nearest;
  bool saturate = false; ///< A finite overflow gives the largest finite value.
  uint32_t random = 0;   ///< Stochastic rounding adds random / 2^32 of a step, then truncates.
};

uint32_t encode(Format format, double value, Rounding rounding = {});

inline float fromBf16(uint32_t code) { return std::bit_cast<float>(code << 16); }

inline uint32_t toBf16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// The next two have no branches, so that loops over lanes vectorise.

inline float fromF16(uint32_t code) {
  uint32_t magnitude = code & 0x7FFF;
  uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 224 << 23 : 112 << 23);
  auto subnormal = std::bit_cast<uint32_t>(float(int32_t(magnitude)) * 0x1p-24f);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (code & 0x8000) << 16);
}

inline uint32_t toF16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t magnitude = bits & 0x7FFFFFFF;
  // Adding 0.5 leaves a subnormal's rounded code in the low bits.
  uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) & 0x7FF;
  uint32_t normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  uint32_t special = magnitude > 0x7F800000 ? 0x7E00 | (magnitude >> 13 & 0x3FF) : 0x7C00;
  uint32_t code = magnitude >= 143u << 23 ? special : magnitude < 113u << 23 ? subnormal : normal;
  return code | (bits >> 16 & 0x8000);
}

/// Rounds to odd, so that a second rounding to a narrower format gives the right result.
inline float narrowToOdd(double value) {
  auto narrow = float(value);
  if (narrow == value || std::isnan(value))
    return narrow;
  auto bits = std::bit_cast<uint32_t>(narrow);
  return std::bit_cast<float>((bits - (std::fabs(narrow) > std::fabs(value))) | 1);
}

/// An f16 operand or result. One +, -, *, / or square root in f32 rounds to f16 correctly.
struct Half {
  float value;
  operator float() const { return value; }
};

inline Half fusedHalf(double a, double b, double c) { return {narrowToOdd(a * b + c)}; }

template <typename T>
bool isSignalling(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  return std::isnan(value) &&
         !(std::bit_cast<Bits>(value) >> (std::numeric_limits<T>::digits - 2) & 1);
}

/// The hardware's minimum and maximum ignore a quiet NaN, and order -0 below +0.
template <typename T>
T minimumNumber(T a, T b) {
  if (isSignalling(a) || isSignalling(b))
    return a + b;
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <typename T>
T maximumNumber(T a, T b) {
  if (isSignalling(a) || isSignalling(b))
    return a + b;
  return std::isnan(b) || a > b || (a == b && !std::signbit(a)) ? a : b;
}

/// The later chips' minimum and maximum, which ignore every NaN or pass it on.
template <bool Greatest, bool Ignores, typename W>
W extreme(W a, W b) {
  if (std::isnan(a) || std::isnan(b))
    return !Ignores || (std::isnan(a) && std::isnan(b)) ? a + b : std::isnan(a) ? b : a;
  return Greatest ? maximumNumber(a, b) : minimumNumber(a, b);
}

/// The clamp modifier, which also turns NaN into 0.
template <typename T>
T clampToUnit(T value) {
  return value > 1 ? 1 : value > 0 ? value : 0;
}

inline float flushSubnormal(float value) {
  return std::fabs(value) < std::numeric_limits<float>::min() ? std::copysign(0.0f, value) : value;
}

/// Truncates, saturating, with NaN as 0.
template <typename Integer>
Integer toInteger(double value) {
  using Limits = std::numeric_limits<Integer>;
  return std::isnan(value)        ? 0
         : value <= Limits::min() ? Limits::min()
         : value >= Limits::max() ? Limits::max()
                                  : Integer(value);
}

template <typename Integer>
Integer saturate(int64_t value) {
  using Limits = std::numeric_limits<Integer>;
  return value < Limits::min() ? Limits::min() : value > Limits::max() ? Limits::max() : value;
}

} // namespace hkc::sim

#endif
