// Vector float arithmetic in f16, f32 and f64.
//
// The hardware's reciprocals, roots and transcendentals are accurate to about one unit in the last
// place. Here they are as accurate as the host's.

#include "Device/Lanewise.h"

#include <algorithm>
#include <numbers>

namespace hkc::sim {

HKC_SIM_MULTIVERSION static void fuse(const Row &a, const Row &b, const Row &c,
                                      Row &__restrict result) {
  for (unsigned lane = 0; lane < waveSize; ++lane)
    result[lane] = std::bit_cast<uint32_t>(__builtin_fmaf(std::bit_cast<float>(a[lane]),
                                                          std::bit_cast<float>(b[lane]),
                                                          std::bit_cast<float>(c[lane])));
}

void fuseRows(const Row &a, const Row &b, const Row &c, Row &result) { fuse(a, b, c, result); }

namespace {

void fusedMultiplyAdd(Wave &wave, const Instruction &in) {
  Row a, b, c, result;
  fuseRows(wave.read(in, 0, a), wave.read(in, 1, b), wave.read(in, 2, c), result);
  wave.write(in, &result);
}

/// The type that arithmetic on T is done in.
template <typename T>
using Wide = std::conditional_t<std::is_same_v<T, Half>, float, T>;

/// The f32 transcendental unit has no subnormals, whatever the mode.
template <typename T, typename Function>
void addTranscendental(OpcodeTable &table, const std::string &name, Function) {
  auto compute = [](T a) {
    if constexpr (std::is_same_v<T, float>)
      return flushSubnormal(float(Function()(flushSubnormal(a))));
    else
      return T{Wide<T>(Function()(Wide<T>(a)))};
  };
  addLanewise(table, name, compute, Transcendental);
}

/// The sine of `turns` whole turns, exact at multiples of a quarter.
double sineOfTurns(double turns) {
  if (turns == 0)
    return turns;
  double reduced = turns - std::nearbyint(turns);
  if (std::fabs(reduced) > 0.25)
    reduced = std::copysign(0.5, reduced) - reduced;
  return std::sin(2 * std::numbers::pi * reduced);
}

/// v_div_scale only guards the Newton steps of a division against overflow and underflow. Here it
/// passes its operand through, and wherever it would have scaled, v_div_fixup divides.
template <typename T>
void scaleForDivision(Wave &wave, const Instruction &in) {
  Source<T> a(wave, in, 0);
  Row result[2];
  for (unsigned lane = 0; lane < waveSize; ++lane)
    setLane(result, lane, a[lane]);
  wave.write(in, result);
  wave.writeScalar(in.scalarDst, 0);
}

template <typename T>
T fixQuotient(T quotient, T denominator, T numerator) {
  using Limits = std::numeric_limits<Wide<T>>;
  Wide<T> d = denominator, n = numerator, exact = n / d;
  bool isUnscaled = std::isnormal(d) && std::isnormal(1 / d) && std::isnormal(exact) &&
                    std::ilogb(n) >= Limits::min_exponent + Limits::digits &&
                    std::ilogb(n) - std::ilogb(d) < Limits::max_exponent * 3 / 4;
  return T{isUnscaled ? std::copysign(Wide<T>(quotient), exact) : exact};
}

/// With `Ignores`, the names are such as `v_maxmin_num_f32`, and otherwise `v_maximumminimum_f32`.
template <typename T, bool Greatest, bool Ignores>
void addExtreme(OpcodeTable &t, const std::string &type) {
  using W = Wide<T>;
  std::string ending = Ignores ? "" : "imum", suffix = (Ignores ? "_num_" : "_") + type;
  std::string own = (Greatest ? "v_max" : "v_min") + ending,
              other = (Greatest ? "min" : "max") + ending;
  static constexpr auto first = extreme<Greatest, Ignores, W>,
                        second = extreme<!Greatest, Ignores, W>;
  addLanewise(t, own + suffix, [](T a, T b) { return T{first(a, b)}; });
  addLanewise(t, own + "3" + suffix, [](T a, T b, T c) { return T{first(first(a, b), c)}; });
  addLanewise(t, own + other + suffix, [](T a, T b, T c) { return T{second(first(a, b), c)}; });
}

template <typename T>
void addCommon(OpcodeTable &t, const std::string &type, Wide<T>) {
  using W = Wide<T>;
  using Exponent = std::conditional_t<std::is_same_v<T, Half>, int16_t, int32_t>;
  static constexpr W belowOne =
      1 - (std::is_same_v<T, Half> ? W(0x1p-11) : std::numeric_limits<W>::epsilon() / 2);
  addLanewise(t, "v_add_" + type, [](T a, T b) { return T{a + b}; });
  addLanewise(t, "v_mul_" + type, [](T a, T b) { return T{a * b}; });
  addLanewise(t, "v_min_" + type, [](T a, T b) { return T{minimumNumber<W>(a, b)}; });
  addLanewise(t, "v_max_" + type, [](T a, T b) { return T{maximumNumber<W>(a, b)}; });
  addExtreme<T, false, false>(t, type);
  addExtreme<T, false, true>(t, type);
  addExtreme<T, true, false>(t, type);
  addExtreme<T, true, true>(t, type);
  addLanewise(t, "v_trunc_" + type, [](T a) { return T{std::trunc(W(a))}; });
  addLanewise(t, "v_ceil_" + type, [](T a) { return T{std::ceil(W(a))}; });
  addLanewise(t, "v_floor_" + type, [](T a) { return T{std::floor(W(a))}; });
  addLanewise(t, "v_rndne_" + type, [](T a) { return T{std::nearbyint(W(a))}; });
  addLanewise(t, "v_fract_" + type,
              [](T a) { return T{std::min<W>(a - std::floor(W(a)), belowOne)}; });
  addLanewise(t, "v_ldexp_" + type, [](T a, Exponent b) { return T{std::ldexp(W(a), b)}; });
  addLanewise(t, "v_frexp_mant_" + type, [](T a) {
    int exponent;
    return T{std::frexp(W(a), &exponent)};
  });
  addLanewise(t, (sizeof(Exponent) == 2 ? "v_frexp_exp_i16_" : "v_frexp_exp_i32_") + type, [](T a) {
    return Exponent(std::isfinite(W(a)) && a != 0 ? std::ilogb(W(a)) + 1 : 0);
  });
  addLanewise(
      t, "v_div_fixup_" + type, [](T a, T b, T c) { return fixQuotient(a, b, c); }, PreservesHalf);
  addTranscendental<T>(t, "v_rcp_" + type, [](W a) { return 1 / a; });
  addTranscendental<T>(t, "v_sqrt_" + type, [](W a) { return std::sqrt(a); });
  addTranscendental<T>(t, "v_rsq_" + type, [](double a) { return 1 / std::sqrt(a); });
}

float least(float a, float b, float c) { return minimumNumber(minimumNumber(a, b), c); }
float greatest(float a, float b, float c) { return maximumNumber(maximumNumber(a, b), c); }
bool anyNan(float a, float b, float c) { return std::isnan(a) || std::isnan(b) || std::isnan(c); }

/// What f16 and f32 have and f64 lacks.
template <typename T>
void addNarrow(OpcodeTable &t, const std::string &type) {
  addLanewise(t, "v_sub_" + type, [](T a, T b) { return T{a - b}; });
  addLanewise(t, "v_subrev_" + type, [](T a, T b) { return T{b - a}; });
  addLanewise(t, "v_min3_" + type, [](T a, T b, T c) { return T{least(a, b, c)}; }, PreservesHalf);
  addLanewise(
      t, "v_max3_" + type, [](T a, T b, T c) { return T{greatest(a, b, c)}; }, PreservesHalf);
  addLanewise(
      t, "v_med3_" + type,
      [](T a, T b, T c) {
        return T{anyNan(a, b, c)
                     ? least(a, b, c)
                     : maximumNumber(minimumNumber<float>(a, b),
                                     minimumNumber<float>(maximumNumber<float>(a, b), c))};
      },
      PreservesHalf);
  addLanewise(t, "v_med3_num_" + type, [](T a, T b, T c) {
    constexpr auto lower = extreme<false, true, float>, higher = extreme<true, true, float>;
    return T{anyNan(a, b, c) ? lower(lower(a, b), c) : higher(lower(a, b), lower(higher(a, b), c))};
  });
  addLanewise(t, "v_maxmin_" + type,
              [](T a, T b, T c) { return T{minimumNumber<float>(maximumNumber<float>(a, b), c)}; });
  addLanewise(t, "v_minmax_" + type,
              [](T a, T b, T c) { return T{maximumNumber<float>(minimumNumber<float>(a, b), c)}; });
  addTranscendental<T>(t, "v_exp_" + type, [](float a) { return std::exp2(a); });
  addTranscendental<T>(t, "v_log_" + type, [](float a) { return std::log2(a); });
  addTranscendental<T>(t, "v_sin_" + type, [](double a) { return sineOfTurns(a); });
  addTranscendental<T>(t, "v_cos_" + type,
                       [](double a) { return sineOfTurns(a - std::nearbyint(a) + 0.25); });
}

} // namespace

void addFloatOpcodes(OpcodeTable &t) {
  addCommon<Half>(t, "f16", 0);
  addCommon<float>(t, "f32", 0);
  addCommon<double>(t, "f64", 0);
  addNarrow<Half>(t, "f16");
  addNarrow<float>(t, "f32");

  auto fusedF32 = [&](const char *name, uint32_t traits) {
    t.addVector(name, fusedMultiplyAdd, traits, Type::F32, {Type::F32, Type::F32, Type::F32});
  };
  fusedF32("v_fma_f32", 0);
  fusedF32("v_fmamk_f32", 0);
  fusedF32("v_fmaak_f32", 0);
  fusedF32("v_fmac_f32", ReadsDestination);
  fusedF32("v_div_fmas_f32", ReadsVcc);

  // gfx90a's, which flush subnormals in every mode.
  auto unfusedF32 = [](float a, float b, float c) {
    float product = flushSubnormal(flushSubnormal(a) * flushSubnormal(b));
    return flushSubnormal(product + flushSubnormal(c));
  };
  addLanewise(t, "v_mac_f32", unfusedF32, ReadsDestination);
  for (const char *name : {"v_mad_f32", "v_madmk_f32", "v_madak_f32"})
    addLanewise(t, name, unfusedF32);

  auto fusedF64 = [](double a, double b, double c) { return std::fma(a, b, c); };
  addLanewise(t, "v_fma_f64", fusedF64);
  addLanewise(t, "v_fmac_f64", fusedF64, ReadsDestination);
  addLanewise(t, "v_div_fmas_f64", fusedF64, ReadsVcc);

  auto fusedF16 = [](Half a, Half b, Half c) { return fusedHalf(a, b, c); };
  addLanewise(t, "v_fma_f16", fusedF16, PreservesHalf);
  addLanewise(t, "v_fmac_f16", fusedF16, ReadsDestination);
  for (const char *name : {"v_fma_legacy_f16", "v_fmamk_f16", "v_fmaak_f16"})
    addLanewise(t, name, fusedF16);
  auto unfusedF16 = [](Half a, Half b, Half c) { return Half{fromF16(toF16(a * b)) + c}; };
  addLanewise(t, "v_mad_f16", unfusedF16, PreservesHalf);
  addLanewise(t, "v_mac_f16", unfusedF16, ReadsDestination);
  for (const char *name : {"v_mad_legacy_f16", "v_madmk_f16", "v_madak_f16"})
    addLanewise(t, name, unfusedF16);

  t.addVector("v_div_scale_f32", scaleForDivision<float>, ScalarResult, Type::F32, {Type::F32});
  t.addVector("v_div_scale_f64", scaleForDivision<double>, ScalarResult, Type::F64, {Type::F64});
  addLanewise(t, "v_div_fixup_legacy_f16",
              [](Half a, Half b, Half c) { return fixQuotient(a, b, c); });
  addTranscendental<float>(t, "v_rcp_iflag_f32", [](float a) { return 1 / a; });
  addLanewise(t, "v_mul_legacy_f32", [](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; });
}

} // namespace hkc::sim
