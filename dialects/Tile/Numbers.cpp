// The language's conversions and elementwise functions, on raw bits.

#include "hkc/Dialect/Tile/Numbers.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/StringSwitch.h"

#include "hkc/Dialect/Tile/TileEnums.h.inc"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace hkc::tile {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

struct FormatInfo {
  const char *spelling;
  unsigned width;
  /// For floats narrower than `f32`. Codes above `largest` are the infinity, if any, and then NaNs.
  int mantissa = 0, bias = 0;
  Bits largest = 0, nan = 0;
  bool hasInfinity = false;
};

constexpr std::array<FormatInfo, 21> formats = {{
    {"bool", 1},
    {"i4", 4},
    {"i8", 8},
    {"i16", 16},
    {"i32", 32},
    {"i64", 64},
    {"u4", 4},
    {"u8", 8},
    {"u16", 16},
    {"u32", 32},
    {"u64", 64},
    {"f4e2m1", 4, 1, 1, 0x7, 0},
    {"e8m0", 8, 0, 127, 0xfe, 0xff},
    {"f8e4m3", 8, 3, 7, 0x7e, 0x7f},
    {"f8e5m2", 8, 2, 15, 0x7b, 0x7f, true},
    {"f8e4m3fnuz", 8, 3, 8, 0x7f, 0x80},
    {"f8e5m2fnuz", 8, 2, 16, 0x7f, 0x80},
    {"f16", 16, 10, 15, 0x7bff, 0x7e00, true},
    {"bf16", 16, 7, 127, 0x7f7f, 0x7fc0, true},
    {"f32", 32, 23, 127, 0x7f7fffff},
    {"f64", 64, 52, 1023, 0x7fefffffffffffff},
}};

const FormatInfo &infoOf(Format format) { return formats[static_cast<size_t>(format)]; }
Bits signOf(Format format) { return Bits(1) << (widthOf(format) - 1); }

/// These formats spend the code of negative zero on their one NaN.
bool isFnuz(Format format) { return format == Format::F8E4M3Fnuz || format == Format::F8E5M2Fnuz; }

float asFloat(Bits bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
Bits floatBits(float value) { return std::bit_cast<uint32_t>(value); }
double powerOfTwo(int exponent) { return std::bit_cast<double>(Bits(exponent + 1023) << 52); }
int exponentOf(double value) { return int((std::bit_cast<Bits>(value) >> 52) & 0x7ff) - 1023; }

double decodeNarrow(Bits bits, Format format) {
  const FormatInfo &info = infoOf(format);
  if (format == Format::E8M0)
    return bits == info.nan ? notANumber : powerOfTwo(int(bits) - info.bias);
  if (isFnuz(format) && bits == info.nan)
    return notANumber;
  Bits code = bits & (signOf(format) - 1);
  double magnitude = 0;
  if (code > info.largest) {
    magnitude = info.hasInfinity && code == info.largest + 1 ? infinity : notANumber;
  } else {
    int exponent = std::max(int(code >> info.mantissa), 1);
    Bits significand = code - (Bits(exponent - 1) << info.mantissa);
    magnitude = double(significand) * powerOfTwo(exponent - info.bias - info.mantissa);
  }
  return bits & signOf(format) ? -magnitude : magnitude;
}

Bits encodeNarrow(double value, Format format) {
  const FormatInfo &info = infoOf(format);
  if (std::isnan(value))
    return info.nan;
  if (format == Format::E8M0) {
    value = std::clamp(value, powerOfTwo(-info.bias), powerOfTwo(info.bias));
    int exponent = exponentOf(value);
    return exponent + info.bias + (value >= 1.5 * powerOfTwo(exponent) ? 1 : 0);
  }
  // Twice the largest binade overflows whatever the rounding, and keeps the arithmetic finite.
  double magnitude = std::min(std::abs(value), powerOfTwo(info.bias + 4));
  int exponent = std::max(exponentOf(magnitude), 1 - info.bias);
  // Adding 2^52 rounds to an integer, to even. A carry out of the significand lands in the
  // exponent.
  double significand = (magnitude * powerOfTwo(info.mantissa - exponent) + 0x1p52) - 0x1p52;
  Bits code = (Bits(exponent + info.bias - 1) << info.mantissa) + Bits(significand);
  code = std::min(code, info.width > 8 ? info.largest + 1 : info.largest);
  bool negative = std::signbit(value) && (code != 0 || !isFnuz(format));
  return negative ? code | signOf(format) : code;
}

/// Rounds to odd, so that rounding the result to a narrower float does not round twice.
double integerToDouble(Bits bits, bool negative) {
  Bits magnitude = negative ? -bits : bits;
  constexpr Bits lowBits = (1 << 11) - 1;
  if (magnitude >> 53 && magnitude & lowBits)
    magnitude = (magnitude & ~lowBits) | (lowBits + 1);
  return negative ? -double(magnitude) : double(magnitude);
}

template <typename T>
T maxOf(T a, T b) {
  if (a == b)
    return std::signbit(a) ? b : a;
  return a > b || std::isnan(b) ? a : b;
}

template <typename T>
T floorRemainder(T a, T b) {
  T remainder = std::fmod(a, b);
  if (remainder == 0)
    return std::copysign(T(0), b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/// One call of applyMap, with elements seen as `T`.
template <typename T>
struct Loop {
  const Bits *const *inputs;
  Bits *results;
  size_t count;
  Format format;

  static T read(Bits bits) {
    if constexpr (std::is_same_v<T, float>)
      return asFloat(bits);
    else
      return std::bit_cast<T>(bits);
  }
  template <typename R>
  Bits write(R value) const {
    if constexpr (std::is_same_v<R, bool>)
      return value;
    else if constexpr (std::is_same_v<T, float>)
      return floatBits(static_cast<float>(value));
    else if constexpr (std::is_same_v<T, double>)
      return std::bit_cast<Bits>(value);
    else
      return wrap(static_cast<Bits>(value), format);
  }
  template <typename Function>
  void operator()(Function function) const {
    for (size_t i = 0; i < count; ++i) {
      if constexpr (std::is_invocable_v<Function, T>)
        results[i] = write(function(read(inputs[0][i])));
      else
        results[i] = write(function(read(inputs[0][i]), read(inputs[1][i])));
    }
  }
};

template <typename T>
void compare(MapKind kind, const Loop<T> &each) {
  switch (kind) {
  case MapKind::Eq:
    return each([](T a, T b) { return a == b; });
  case MapKind::Ne:
    return each([](T a, T b) { return a != b; });
  case MapKind::Lt:
    return each([](T a, T b) { return a < b; });
  case MapKind::Le:
    return each([](T a, T b) { return a <= b; });
  case MapKind::Gt:
    return each([](T a, T b) { return a > b; });
  default:
    return each([](T a, T b) { return a >= b; });
  }
}

/// Transcendental functions are computed in double precision and rounded once.
template <typename T>
void mapFloats(MapKind kind, const Loop<T> &each) {
  switch (kind) {
  case MapKind::Add:
    return each([](T a, T b) { return a + b; });
  case MapKind::Sub:
    return each([](T a, T b) { return a - b; });
  case MapKind::Mul:
    return each([](T a, T b) { return a * b; });
  case MapKind::Div:
    return each([](T a, T b) { return a / b; });
  case MapKind::Rem:
    return each([](T a, T b) { return floorRemainder(a, b); });
  case MapKind::Cdiv:
    return each([](T a, T b) { return std::ceil(a / b); });
  case MapKind::Max:
    return each([](T a, T b) { return maxOf(a, b); });
  case MapKind::Min:
    return each([](T a, T b) { return -maxOf(-a, -b); });
  case MapKind::Neg:
    return each([](T a) { return -a; });
  case MapKind::Abs:
    return each([](T a) { return std::abs(a); });
  case MapKind::Floor:
    return each([](T a) { return std::floor(a); });
  case MapKind::Exp:
    return each([](double a) { return std::exp(a); });
  case MapKind::Exp2:
    return each([](double a) { return std::exp2(a); });
  case MapKind::Log:
    return each([](double a) { return std::log(a); });
  case MapKind::Log2:
    return each([](double a) { return std::log2(a); });
  case MapKind::Sqrt:
    return each([](T a) { return std::sqrt(a); });
  case MapKind::Rsqrt:
    return each([](double a) { return 1 / std::sqrt(a); });
  case MapKind::Tanh:
    return each([](double a) { return std::tanh(a); });
  case MapKind::Erf:
    return each([](double a) { return std::erf(a); });
  case MapKind::Erfc:
    return each([](double a) { return std::erfc(a); });
  case MapKind::Log1p:
    return each([](double a) { return std::log1p(a); });
  case MapKind::Expm1:
    return each([](double a) { return std::expm1(a); });
  case MapKind::Sigmoid:
    return each([](double a) { return std::exp(std::min(a, 0.0)) / (1 + std::exp(-std::abs(a))); });
  case MapKind::Sin:
    return each([](double a) { return std::sin(a); });
  case MapKind::Cos:
    return each([](double a) { return std::cos(a); });
  default:
    return compare(kind, each);
  }
}

template <typename T>
bool isNegative(T value) {
  return std::is_signed_v<T> && static_cast<int64_t>(value) < 0;
}

/// The quotient rounded down, or up.
template <typename T>
Bits divide(T a, T b, bool up) {
  if (b == 0)
    return 0;
  if (isNegative(b) && b == T(-1))
    return -Bits(a);
  Bits quotient = a / b;
  if (a % b == 0)
    return quotient;
  bool negative = isNegative(a) != isNegative(b);
  return quotient + (up && !negative ? 1 : 0) - (!up && negative ? 1 : 0);
}

template <typename T>
void mapIntegers(MapKind kind, const Loop<T> &each) {
  Bits width = widthOf(each.format);
  switch (kind) {
  case MapKind::Add:
    return each([](Bits a, Bits b) { return a + b; });
  case MapKind::Sub:
    return each([](Bits a, Bits b) { return a - b; });
  case MapKind::Mul:
    return each([](Bits a, Bits b) { return a * b; });
  case MapKind::Div:
    return each([](T a, T b) { return divide(a, b, false); });
  case MapKind::Rem:
    return each([](T a, T b) { return b == 0 ? 0 : Bits(a) - divide(a, b, false) * Bits(b); });
  case MapKind::Cdiv:
    return each([](T a, T b) { return divide(a, b, true); });
  case MapKind::Max:
    return each([](T a, T b) { return std::max(a, b); });
  case MapKind::Min:
    return each([](T a, T b) { return std::min(a, b); });
  case MapKind::And:
    return each([](Bits a, Bits b) { return a & b; });
  case MapKind::Or:
    return each([](Bits a, Bits b) { return a | b; });
  case MapKind::Xor:
    return each([](Bits a, Bits b) { return a ^ b; });
  case MapKind::Shl:
    return each([=](Bits a, Bits b) { return b < width ? a << b : 0; });
  case MapKind::Shr:
    return each([=](T a, Bits b) { return b < width ? a >> b : T(isNegative(a) ? -1 : 0); });
  case MapKind::Not:
    return each([](Bits a) { return ~a; });
  case MapKind::Neg:
    return each([](Bits a) { return -a; });
  case MapKind::Abs:
    return each([](T a) { return isNegative(a) ? -Bits(a) : Bits(a); });
  default:
    return compare(kind, each);
  }
}

} // namespace

unsigned widthOf(Format format) { return infoOf(format).width; }
const char *spellingOf(Format format) { return infoOf(format).spelling; }

bool hasArithmetic(Format format) { return widthOf(format) >= (isFloat(format) ? 32 : 8); }

Bits wrap(Bits bits, Format format) {
  unsigned spare = 64 - widthOf(format);
  bits <<= spare;
  return isSigned(format) ? Bits(int64_t(bits) >> spare) : bits >> spare;
}

double toDouble(Bits bits, Format format) {
  switch (format) {
  case Format::F64:
    return std::bit_cast<double>(bits);
  case Format::F32:
    return asFloat(bits);
  case Format::BF16:
    return asFloat(bits << 16);
  default:
    if (isFloat(format))
      return decodeNarrow(bits, format);
    return isSigned(format) ? double(int64_t(bits)) : double(bits);
  }
}

Bits fromDouble(double value, Format format) {
  if (format == Format::F64)
    return std::bit_cast<Bits>(value);
  if (format == Format::F32)
    return floatBits(static_cast<float>(value));
  if (isFloat(format))
    return encodeNarrow(value, format);
  if (format == Format::Bool)
    return value != 0 ? 1 : 0;
  if (std::isnan(value))
    return 0;
  if (value >= toDouble(largestOf(format), format))
    return largestOf(format);
  if (value <= toDouble(lowestOf(format), format))
    return lowestOf(format);
  return isSigned(format) ? Bits(int64_t(value)) : Bits(value);
}

Bits convert(Bits bits, Format from, Format to) {
  if (from == to)
    return bits;
  if (isFloat(from) || to == Format::F64)
    return fromDouble(toDouble(bits, from), to);
  if (isFloat(to))
    return fromDouble(integerToDouble(bits, isSigned(from) && int64_t(bits) < 0), to);
  return to == Format::Bool ? Bits(bits != 0) : wrap(bits, to);
}

Bits largestOf(Format format) {
  if (isFloat(format))
    return infoOf(format).largest;
  return isSigned(format) ? signOf(format) - 1 : wrap(~Bits(0), format);
}

Bits lowestOf(Format format) {
  if (isFloat(format))
    return format == Format::E8M0 ? 0 : largestOf(format) | signOf(format);
  return isSigned(format) ? wrap(signOf(format), format) : 0;
}

Bits identityOfMax(Format format) {
  return isFloat(format) ? fromDouble(-infinity, format) : lowestOf(format);
}

Bits identityOfMin(Format format) {
  return isFloat(format) ? fromDouble(infinity, format) : largestOf(format);
}

void applyMap(MapKind kind, Format from, Format to, const Bits *const *inputs, Bits *results,
              size_t count) {
  if (kind == MapKind::Select) {
    for (size_t i = 0; i < count; ++i)
      results[i] = inputs[0][i] ? inputs[1][i] : inputs[2][i];
  } else if (kind == MapKind::Convert) {
    std::transform(inputs[0], inputs[0] + count, results,
                   [=](Bits bits) { return convert(bits, from, to); });
  } else if (kind == MapKind::Bitcast) {
    std::transform(inputs[0], inputs[0] + count, results,
                   [=](Bits bits) { return wrap(bits, to); });
  } else if (from == Format::F32) {
    mapFloats<float>(kind, {inputs, results, count, to});
  } else if (from == Format::F64) {
    mapFloats<double>(kind, {inputs, results, count, to});
  } else if (isSigned(from)) {
    mapIntegers<int64_t>(kind, {inputs, results, count, to});
  } else {
    mapIntegers<uint64_t>(kind, {inputs, results, count, to});
  }
}

} // namespace hkc::tile
