// The language's elementwise functions, with no vendor library. docs/numerics.md has their
// accuracy.

//: maximum
template <class T>
HK_DEVICE T maximum(T a, T b) {
  if constexpr (__is_floating_point(T))
    return __builtin_elementwise_maximumnum(a, b);
  else
    return a > b ? a : b;
}

//: minimum
template <class T>
HK_DEVICE T minimum(T a, T b) {
  if constexpr (__is_floating_point(T))
    return __builtin_elementwise_minimumnum(a, b);
  else
    return a < b ? a : b;
}

//: quiet
// A signalling NaN would poison AMD's maximum, and LLVM 22 does not always quiet it first.
template <class T>
HK_DEVICE T quiet(T x) {
#ifdef __AMDGCN__
  return __builtin_elementwise_canonicalize(x);
#else
  return x;
#endif
}

//: absolute
template <class T>
HK_DEVICE T absolute(T x) {
  if constexpr (__is_floating_point(T))
    return __builtin_elementwise_abs(x);
  else
    return x < 0 ? T(0 - u64(x)) : x;
}

//: plus minus
// LLVM 22 for AMD takes `0 - x` for `-x`, and `0 + -x` too. They differ where x is 0.
HK_DEVICE auto plus(auto a, auto b) {
#ifdef __AMDGCN__
  if (__builtin_constant_p(a) && bits_of(a) == 0)
    return b == 0 ? a : b;
  if (__builtin_constant_p(b) && bits_of(b) == 0)
    return a == 0 ? b : a;
#endif
  return a + b;
}
HK_DEVICE auto minus(auto a, auto b) { return plus(a, -b); }

//: floor_of
template <class T>
HK_DEVICE T floor_of(T x) {
  if constexpr (__is_floating_point(T))
    return __builtin_elementwise_floor(x);
  else
    return x;
}

//: shift_count
// NVPTX turns a guarded shift into PTX's clamping one, and then takes only 32 bits of the count.
HK_DEVICE u64 shift_count(auto count) {
#ifdef __NVPTX__
  if (sizeof(count) == 8 && !__builtin_constant_p(count)) {
    u32 clamped = u64(count) < 64 ? u32(count) : 64;
    asm("" : "+r"(clamped));
    return clamped;
  }
#endif
  return u64(count);
}

//: shift_left
template <class T>
HK_DEVICE T shift_left(T x, T count) {
  const u64 by = shift_count(count);
  return by < 8 * sizeof(T) ? T(u64(x) << by) : T(0);
}

//: shift_right
template <class T>
HK_DEVICE T shift_right(T x, T count) {
  const u64 by = shift_count(count);
  return by < 8 * sizeof(T) ? T(x >> by) : T(x < 0 ? -1 : 0);
}

//: with_sign_of
// LLVM 22 for AMD would narrow this to a bf16 with the sign of an f16, which it cannot compile.
HK_DEVICE f32 with_sign_of(f32 size, f32 x) { return opaque(__builtin_copysignf(size, x)); }
HK_DEVICE f64 with_sign_of(f64 size, f64 x) { return __builtin_copysign(size, x); }

//: fused
HK_DEVICE auto fused(auto a, auto b, auto c) { return __builtin_elementwise_fma(a, b, c); }

//: reciprocal_of
// Within 1 ulp. Subnormal arguments and results count as zero. LLVM sees late whether x is
// constant, and so would not share what follows from a reciprocal that `Folds`.
template <bool Folds = true>
HK_DEVICE f32 reciprocal_of(f32 x) {
#if defined(__AMDGCN__)
  return __builtin_amdgcn_rcpf(x);
#elif defined(__CUDA_ARCH__)
  return Folds && __builtin_constant_p(x) ? 1 / x : __nvvm_rcp_approx_ftz_f(x);
#else
  return 1 / x;
#endif
}

//: high_product
template <class T>
HK_DEVICE T high_product(T a, T b) {
#ifdef __NVPTX__
  // LLVM would otherwise keep a whole hash in 64 bits.
  if constexpr (sizeof(T) == 4)
    return __nvvm_mulhi_ui(a, b);
#endif
  if constexpr (sizeof(T) == 4)
    return u64(a) * b >> 32;
  else
    return (unsigned __int128)a * b >> 64;
}

//: word_of_product upper_word lower_word
// Where both words are wanted, LLVM would make two multiplications of one.
template <bool Upper>
HK_DEVICE u32 word_of_product(u32 a, u32 b) {
#ifdef __NVPTX__
  u32 low, high;
  asm("{.reg .u64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p;}"
      : "=r"(low), "=r"(high)
      : "r"(a), "r"(b));
  return Upper ? high : low;
#else
  return u32(u64(a) * b >> 32 * Upper);
#endif
}
HK_DEVICE u32 upper_word(u32 a, u32 b) { return word_of_product<true>(a, b); }
HK_DEVICE u32 lower_word(u32 a, u32 b) { return word_of_product<false>(a, b); }

//: quotient
// Of unsigned words or double words, and 0 where b is 0. Elements and iterations that share b share
// its inverse. The built-in division would not, and on AMD it is wrong for 24-bit values.
template <class T>
HK_DEVICE T quotient(T a, T b) {
  // The inverse approaches 2^bits / b from below, by Newton's steps, and ends within 1 of it.
  constexpr f32 almost_all = f32(~T(0)) * (1 - 0x1p-21f);
  T inverse = T(almost_all * reciprocal_of<false>(f32(b | (b == 0)))) * (b != 0);
#pragma unroll
  for (u32 step = 0; step < sizeof(T) / 4; ++step)
    inverse += high_product(inverse, 0 - b * inverse);
  inverse += 0 - b * inverse > b;
  const T guess = high_product(a, inverse);
  return guess + (a - guess * b > b - 1);
}

//: in_scalar_register
// Of a word or double word that all lanes share, on a chip that has scalar registers.
HK_DEVICE auto in_scalar_register(auto x) { return x; }

//: uniform_quotient
// The quotient of numbers that all lanes share, which it keeps in scalar registers.
template <class T>
HK_DEVICE T uniform_quotient(T a, T b) {
  // LLVM takes its wrong shortcut only where it knows that a has few bits.
  return in_scalar_register(T(in_scalar_register(a) / (b | (b == 0)) * (b != 0)));
}

//: UNIFORM
[[maybe_unused]] constexpr bool UNIFORM = true;

//: divide
// Integers round down, and give 0 where b is 0.
template <bool Uniform = false, class T>
HK_DEVICE T divide(T a, T b) {
  if constexpr (__is_same(T, f32)) {
    // Scaling by about 1 / sqrt(b) keeps the reciprocal normal. Elements that share b share it too.
    f32 scale = float_with_bits((190 - (bits_of(b) >> 24 & 127)) << 23);
    a *= scale, b *= scale;
    f32 inverse = reciprocal_of(b), guess = a * inverse;
    f32 refined = fused(fused(-b, guess, a), inverse, guess);
    return __builtin_fabsf(refined) > 0 ? refined : guess; // zeros and infinities are already exact
  } else if constexpr (__is_same(T, f64)) {
    return a / b;
  } else {
    using Unsigned = typename WordFor<sizeof(T)>::type;
    const Unsigned x = a < 0 ? 0 - Unsigned(a) : a, y = b < 0 ? 0 - Unsigned(b) : b;
    const bool negative = (a < 0) != (b < 0);
    const Unsigned raised = negative ? x + y - 1 : x;
    Unsigned magnitude;
    if constexpr (Uniform)
      magnitude = uniform_quotient(raised, y);
    else
      magnitude = quotient(raised, y);
    // Behind this test, the work above could not be shared.
    if (__builtin_constant_p(b) && b > 0 && (b & (b - 1)) == 0)
      return T(a >> __builtin_ctzll(b));
    return T(negative ? 0 - magnitude : magnitude);
  }
}

//: remainder_of
// Has the sign of b, and is exact where a has that sign too. Integers give 0 where b is 0.
template <bool Uniform = false, class T>
HK_DEVICE T remainder_of(T a, T b) {
  if constexpr (__is_floating_point(T)) {
    T rest = absolute(a), divisor = absolute(b), step = divisor;
    if (!(divisor > 0 && rest < T(__builtin_inf())))
      return T(__builtin_nan(""));
    if (rest >= divisor) {
      // Long division, 20 bits of the quotient at a time.
      while (rest > step * T(0x1p20))
        step *= T(0x1p20);
      for (; step >= divisor; step *= T(0x1p-20)) {
        rest = fused(-floor_of(divide(rest, step)), step, rest);
        rest += rest < 0 ? step : 0;
      }
    }
    return with_sign_of(rest != 0 && (a < 0) != (b < 0) ? divisor - rest : rest, b);
  } else {
    const T rest = T(u64(a) - u64(divide<Uniform>(a, b)) * u64(b));
    return b == 0 ? T(0) : rest;
  }
}

//: cdiv
template <bool Uniform = false, class T>
HK_DEVICE T cdiv(T a, T b) {
  if constexpr (__is_floating_point(T))
    return __builtin_elementwise_ceil(divide(a, b));
  else
    return T(divide<Uniform>(a, b) + (remainder_of<Uniform>(a, b) != 0));
}

//: sqrt_of
HK_DEVICE auto sqrt_of(auto x) { return __builtin_elementwise_sqrt(x); }

//: rsqrt_of
HK_DEVICE f32 rsqrt_of(f32 x) {
#if defined(__AMDGCN__)
  const bool tiny = x < 0x1p-126f;
  return __builtin_amdgcn_rsqf(x * (tiny ? 0x1p24f : 1)) * (tiny ? 0x1p12f : 1);
#elif defined(__CUDA_ARCH__)
  return __nvvm_rsqrt_approx_f(x);
#else
  return 1 / __builtin_sqrtf(x);
#endif
}
HK_DEVICE f64 rsqrt_of(f64 x) { return 1 / __builtin_sqrt(x); }

//: polynomial
// The coefficients start with the constant term.
template <class T>
HK_DEVICE T polynomial(T x, T first, auto... rest) {
  if constexpr (sizeof...(rest) == 0)
    return first;
  else
    return fused(polynomial<T>(x, rest...), x, first);
}

//: expm1_near_zero
// e^x - 1 for |x| up to ln(2) / 2, by its Taylor series.
HK_DEVICE f64 expm1_near_zero(f64 x) {
  f64 tail = 1;
#pragma unroll
  for (int n = 14; n > 2; --n)
    tail = fused(tail, x * (1.0 / n), 1.0);
  return fused(x * x * 0.5, tail, x);
}

//: scaled_exp
// 2^n * e^x, for a whole n and a small x. Two factors reach the subnormals and infinity.
HK_DEVICE f64 scaled_exp(f64 n, f64 x) {
  i32 power = i32(__builtin_fmin(__builtin_fmax(n, -1100), 1100)), half = power / 2;
  f64 near_one = __builtin_fabs(n) > 1100 ? 1 : 1 + expm1_near_zero(x);
  return near_one * float_with_bits(u64(1023 + half) << 52) *
         float_with_bits(u64(1023 + power - half) << 52);
}

//: quick_exp2
// One instruction, whose subnormal results are 0. The quick functions serve values that are summed.
HK_DEVICE f32 quick_exp2(f32 x) {
#if defined(__AMDGCN__)
  return __builtin_amdgcn_exp2f(x);
#elif defined(__CUDA_ARCH__)
  return __nvvm_ex2_approx_ftz_f(x);
#else
  const f32 power = __builtin_exp2f(x);
  return power < 0x1p-126f ? 0 : power;
#endif
}

//: quick_exp
HK_DEVICE f32 quick_exp(f32 x) { return quick_exp2(x * 1.442695041f); }

//: quick_sigmoid
HK_DEVICE f32 quick_sigmoid(f32 x) { return reciprocal_of(1 + quick_exp(-x)); }

//: exp2_of
HK_DEVICE f32 exp2_of(f32 x) {
#ifdef __CUDA_ARCH__
  return __nvvm_ex2_approx_f(x);
#else
  const bool tiny = x < -126;
  return quick_exp2(tiny ? x + 64 : x) * (tiny ? 0x1p-64f : 1);
#endif
}
HK_DEVICE f64 exp2_of(f64 x) {
  f64 n = __builtin_rint(x);
  return scaled_exp(n, (x - n) * 0.6931471805599453);
}

//: exp_of
// e^(x + rest), where rest is what x lost in rounding. It is 2^n times a power of a small number.
HK_DEVICE f32 exp_of(f32 x, f32 rest = -0.0f) {
  // Adding `shifter` rounds, and leaves the exponent's field of 2^n in the lowest bits.
  constexpr f32 shifter = 0x1.8p23f + 127, high = 0x1.715476p0f, low = 0x1.4ae0cp-26f;
  const f32 sum = __builtin_fminf(__builtin_fmaxf(x * high, -126), 126) + shifter;
  const f32 small = fused(rest, high, fused(x, low, fused(x, high, shifter - sum)));
  return quick_exp2(small) * float_with_bits(bits_of(sum) << 23);
}
HK_DEVICE f64 exp_of(f64 x, f64 rest = -0.0) {
  f64 n = __builtin_rint(x * 1.4426950408889634);
  return scaled_exp(n, fused(n, -0x1.abc9e3b39803fp-56, fused(n, -0x1.62e42fefa39efp-1, x)) + rest);
}

//: expm1_of
HK_DEVICE f32 expm1_of(f32 x) {
  const f32 tail = polynomial(x, 1 / 2.f, 1 / 6.f, 1 / 24.f, 1 / 120.f, 1 / 720.f, 1 / 5040.f,
                              1 / 40320.f, 1 / 362880.f);
  return with_sign_of(__builtin_fabsf(x) < 0.6f ? fused(x * x, tail, x) : exp_of(x) - 1, x);
}
HK_DEVICE f64 expm1_of(f64 x) {
  // Doubling turns e^a - 1 into e^2a - 1 without cancellation.
  const f64 half = expm1_near_zero(x / 2), a = __builtin_fabs(x);
  return a < 0x1p-54 ? x : a < 0.69 ? fused(half, half, 2 * half) : exp_of(x) - 1;
}

//: sigmoid_of
HK_DEVICE f32 sigmoid_of(f32 x) {
  // e^-x would overflow before the result has become 0, so it is a square, scaled down.
  constexpr f32 scale = 0x1p-32f;
  const f32 root = quick_exp2(x * -0.7213475204f);
  return reciprocal_of(fused(root * scale, root, scale)) * scale;
}
HK_DEVICE f64 sigmoid_of(f64 x) {
  f64 small = exp_of(-__builtin_fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

//: logarithm
// The logarithm to the base in which 2 and e have the given ones.
template <class T>
HK_DEVICE T logarithm(T x, T of_two, T of_e) {
  // x = 2^power * m, with m between sqrt(1/2) and sqrt(2).
  constexpr int mantissa = sizeof(T) == 4 ? 23 : 52;
  bool tiny = x < T(0x1p-64);
  auto bits = bits_of(tiny ? x * T(0x1p64) : x);
  auto distance = bits - bits_of(T(0.7071067811865476));
  i32 power = i32(distance >> (8 * sizeof(T) - 32)) >> (sizeof(T) == 4 ? 23 : 20);
  T m = float_with_bits(bits - (decltype(bits)(power) << mantissa));
  // ln(m) = 2 atanh(s) = f - s * (f - series).
  constexpr int last = sizeof(T) == 4 ? 9 : 21;
  T f = m - 1, s = divide(f, m + 1), series = T(2.0 / last);
#pragma unroll
  for (int n = last - 2; n > 1; n -= 2)
    series = fused(series, s * s, T(2.0 / n));
  T result =
      fused(T(power - (tiny ? 64 : 0)), of_two, fused(s, fused(series, s * s, -f), f) * of_e);
  constexpr T infinity = T(__builtin_inf());
  return x > 0 ? (x < infinity ? result : x) : x == 0 ? -infinity : T(__builtin_nan(""));
}

//: log2_of
template <class T>
HK_DEVICE T log2_of(T x) {
#if defined(__AMDGCN__)
  // AMD's instruction, unlike NVIDIA's, keeps its relative accuracy near 1.
  if constexpr (sizeof(T) == 4) {
    const bool tiny = x < 0x1p-126f;
    return __builtin_amdgcn_logf(tiny ? x * 0x1p32f : x) - (tiny ? 32 : 0);
  }
#endif
  return logarithm(x, T(1), T(1.4426950408889634));
}

//: log_of
template <class T>
HK_DEVICE T log_of(T x) {
#if defined(__AMDGCN__)
  if constexpr (sizeof(T) == 4)
    return log2_of(x) * 0.6931471806f;
#endif
  return logarithm(x, T(0.6931471805599453), T(1));
}

//: log1p_of
template <class T>
HK_DEVICE T log1p_of(T x) {
  // The second term makes up for what the sum lost in rounding.
  const T sum = 1 + x, rough = log_of(sum);
  return sum == 1 ? x : sum > 0 && sum < T(0x1p60) ? rough + divide(x - (sum - 1), sum) : rough;
}

//: tanh_of
HK_DEVICE f32 tanh_of(f32 x) {
  f32 a = __builtin_fabsf(x), z = x * x;
  f32 odd = polynomial(z, -0.33333328f, 0.1333277f, -0.053850908f, 0.02099718f, -0.006096714f) * z;
  f32 large = fused(-2.0f, reciprocal_of(1 + quick_exp2(a * 2.885390082f)), 1.0f);
  return with_sign_of(a < 0.625f ? fused(odd, a, a) : large, x);
}
HK_DEVICE f64 tanh_of(f64 x) {
  const f64 t = expm1_of(2 * __builtin_fabs(x));
  return with_sign_of(t > 0x1p60 ? 1 : t / (t + 2), x);
}

//: erfc_of
// Chebyshev fits of erfc(a) e^(a^2) (a + k), as a function of (a - k) / (a + k).
HK_DEVICE f32 erfc_of(f32 x) {
  const f32 a = __builtin_fabsf(x) > 11 ? 11 : __builtin_fabsf(x), t = reciprocal_of(a + 2);
  const f32 scaled = polynomial((a - 2) * t, 1.0215827f, -0.687160938f, 0.279472628f, -0.036435608f,
                                -0.0215135476f, 0.00643105644f, 0.00307681041f, -0.000707082202f,
                                -0.000563434307f, -7.22638467e-05f);
  const f32 tail = scaled * t * exp_of(-a * a, fused(-a, a, a * a));
  return x < 0 ? 2 - tail : tail;
}
HK_DEVICE f64 erfc_of(f64 x) {
  const f64 a = __builtin_fabs(x) > 28 ? 28 : __builtin_fabs(x);
  const f64 scaled = polynomial(
      (a - 4) / (a + 4), 1.095995661000491, -0.976548729080882, 0.7732087022652445,
      -0.5408538313132373, 0.33085158787760494, -0.17401093724002412, 0.07638151491798655,
      -0.026370053335792152, 0.006112055561520028, -0.0002809589361614694, -0.0004550520984414161,
      0.0001768133731608198, -3.637365139750899e-06, -1.8863385851451652e-05, 4.699378095850966e-06,
      1.4309369258020254e-06, -8.525842337339482e-07, -8.629365949188262e-08,
      1.2783129390278686e-07, 1.0239305427585203e-08, -1.511416736792333e-08,
      -3.2935294818640305e-09);
  const f64 tail = scaled / (a + 4) * exp_of(-a * a, fused(-a, a, a * a));
  return x < 0 ? 2 - tail : tail;
}

//: erf_of
// Chebyshev fits: of erf(x) / x below 1, and of erfc without its steep factor above.
HK_DEVICE f32 erf_of(f32 x) {
  f32 a = __builtin_fabsf(x);
  f32 small = polynomial(x * x, 0.12837917f, -0.37612626f, 0.11283594f, -0.026854211f,
                         0.0051890872f, -0.00080168643f, 7.875875e-05f);
  f32 power =
      polynomial(__builtin_fminf(a, 4) - 1, -2.6684172f, -3.8072052f, -1.2164865f, -0.059599657f,
                 0.014041084f, -0.002610483f, 0.00032320767f, -1.914797e-05f);
  return with_sign_of(a >= 1 ? 1 - quick_exp2(power) : fused(small, a, a), x);
}
HK_DEVICE f64 erf_of(f64 x) {
  if (__builtin_fabs(x) < 1)
    return x * polynomial(x * x, 1.1283791670955126, -0.37612638903183543, 0.11283791670945006,
                          -0.02686617064323777, 0.0052239776071164225, -0.0008548325975389692,
                          0.00012055294904839707, -1.492473690741966e-05, 1.6447424703317362e-06,
                          -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10);
  return with_sign_of(1 - erfc_of(__builtin_fabs(x)), x);
}

//: reduce_large_angle
// The binary digits of 2 / pi, after a word for its whole part.
static constexpr u64 two_over_pi_digits[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

// Payne and Hanek's reduction, for x of 2^16 or more: x = quadrant * pi / 2 + the result.
HK_DEVICE f64 reduce_large_angle(f64 x, i32 &quadrant) {
  using Wide = unsigned __int128;
  u64 mantissa = (bits_of(x) & ((1ull << 52) - 1)) | 1ull << 52;
  // Earlier digits only add whole turns.
  u32 first = u32(bits_of(x) >> 52) - 1013, shift = first % 64;
  const u64 *digits = two_over_pi_digits + first / 64;
  Wide turns = 0;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    Wide product = Wide(mantissa) * (digits[i] << shift | digits[i + 1] >> 1 >> (63 - shift));
    turns += i == 0 ? product << 64 : i == 1 ? product : product >> 64;
  }
  Wide fraction = turns << 2;
  bool over_half = fraction >> 127;
  quadrant = i32(turns >> 126) + over_half;
  fraction = over_half ? -fraction : fraction;
  return fused(f64(u64(fraction)), 0x1p-64, f64(u64(fraction >> 64))) *
         (over_half ? -0x1.921fb54442d18p-64 : 0x1.921fb54442d18p-64);
}

//: shifted_sine
// sin(x + quarters * pi / 2), for x of 0 or more.
template <class T>
HK_DEVICE T shifted_sine(T x, i32 quarters) {
  constexpr bool single = sizeof(T) == 4;
  i32 quadrant = 0;
  T r = x - x; // NaN, where x is not finite
  if (x < 65536) {
    T n = __builtin_elementwise_rint(x * T(0.6366197723675814));
    r = fused(n, T(single ? -0x1.921fb6p0 : -0x1.921fb54442d18p0), x);
    r = fused(n, T(single ? 0x1.777a5cp-25 : -0x1.1a62633145c07p-54), r);
    r = fused(n, T(single ? 0x1.ee59dap-50 : 0x1.f1976b7ed8fbcp-110), r);
    quadrant = i32(n);
  } else if (x < T(__builtin_inf())) {
    r = T(reduce_large_angle(x, quadrant));
  }
  T z = r * r, odd, even;
  if constexpr (single) {
    odd = polynomial(z, -0.16666664f, 0.008332703f, -0.00019578444f);
    even = polynomial(z, -0.5f, 0.04166665f, -0.001388749f, 2.4451196e-05f);
  } else {
    odd = polynomial(z, -0.16666666666666666, 0.008333333333330887, -0.0001984126983666588,
                     2.755731605459391e-06, -2.5051121875169608e-08, 1.5917412836707387e-10);
    even = polynomial(z, -0.5, 0.04166666666666664, -0.0013888888888880567, 2.4801587293531266e-05,
                      -2.7557315510146373e-07, 2.087587785361131e-09, -1.1367476269782768e-11);
  }
  quadrant += quarters;
  T value = quadrant & 1 ? fused(z, even, T(1)) : fused(r * z, odd, r);
  return quadrant & 2 ? -value : value;
}

//: sin_of
template <class T>
HK_DEVICE T sin_of(T x) {
  return shifted_sine(absolute(x), bits_of(x) >> (8 * sizeof(T) - 1) ? 2 : 0);
}

//: cos_of
HK_DEVICE auto cos_of(auto x) { return shifted_sine(absolute(x), 1); }
