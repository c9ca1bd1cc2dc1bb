// Conversions to and from the narrow types, and from floats to integers.

//: opaque
// The same value, of whose origin and low word LLVM knows nothing. LLVM 22 for AMD otherwise
// drops the masks from a 64-bit `(a & 0xffffff) * b + c`, and turns `f16(a * b)` into
// `f16(a * b + 0)`, which loses a zero's sign.
template <class T>
HK_DEVICE T opaque(T x) {
#ifdef __AMDGCN__
  if constexpr (sizeof(T) == 8) {
    return T(u64(x) >> 32 << 32 | opaque(u32(x)));
  } else {
    asm("" : "+v"(x));
  }
#endif
  return x;
}

//: saturate
// Truncates towards zero and clamps to the range of I. NaN gives 0.
template <class I, class F>
HK_DEVICE I saturate(F x) {
  constexpr I most = I(~0ull >> (64 - 8 * sizeof(I) + __is_signed(I))), least = I(~most);
  // With no branches, LLVM cannot copy what follows into each of them.
  const bool is_high = x >= F(most), is_low = x <= F(least);
  const I inside = I(((x == x) & !is_high & !is_low) ? x : F(0));
  return inside | (most & I(0 - u64(is_high))) | (least & I(0 - u64(is_low)));
}

//: round_to_odd
// Narrows to f32 with a sticky last bit, so that a second rounding gives the nearest value.
template <class T>
HK_DEVICE f32 round_to_odd(T x) {
  if constexpr (sizeof(T) == 8 && __is_integral(T))
    if (x >= T(1) << 53 || (x < 0 && i64(x) < -(1ll << 53)))
      x = (x & ~T(2047)) | (x & 2047 ? 2048 : 0);
  f64 exact = f64(x), near = f32(exact);
  u32 inward = bits_of(f32(near)) - (__builtin_fabs(near) > __builtin_fabs(exact));
  return near < exact || near > exact ? float_with_bits(inward | 1) : f32(near);
}

//: from_bf16
HK_DEVICE f32 from_bf16(bf16 x) {
#ifdef __NVPTX__
  // A conversion would first take the half out of its word.
  return __builtin_bit_cast(f32, u32(__builtin_bit_cast(u16, x)) << 16);
#else
  return f32(x);
#endif
}

//: to_bf16
HK_DEVICE bf16 to_bf16(f32 x) { return bf16(x); }
HK_DEVICE bf16 to_bf16(auto x) { return bf16(round_to_odd(x)); }

//: from_f16
HK_DEVICE f32 from_f16(f16 x) { return f32(x); }

//: to_f16
HK_DEVICE f16 to_f16(f32 x) { return f16(opaque(x)); }
HK_DEVICE f16 to_f16(auto x) { return f16(round_to_odd(x)); }

//: decode_float
// The value of a small float's finite code. The product also normalises subnormal codes.
template <int Width, int Mantissa, int Bias>
HK_DEVICE f32 decode_float(u32 code) {
  u32 sign = code >> (Width - 1), magnitude = code & ((1u << (Width - 1)) - 1);
  return float_with_bits(sign << 31 | magnitude << (23 - Mantissa)) *
         float_with_bits(u32(254 - Bias) << 23);
}

//: encode_float
// The code nearest to x, clamped to `largest`. The caller deals with NaN.
template <int Width, int Mantissa, int Bias>
HK_DEVICE u8 encode_float(f32 x, f32 largest) {
  constexpr u32 least = 128 - Bias;
  f32 magnitude = __builtin_fminf(__builtin_fabsf(x), largest);
  u32 exponent = __builtin_elementwise_max(bits_of(magnitude) >> 23, least);
  // The last bit of `shifter` weighs as much as the last bit of the code, so the sum rounds.
  f32 shifter = float_with_bits((exponent + 23 - Mantissa) << 23);
  u32 code = bits_of(magnitude + shifter) - bits_of(shifter) + ((exponent - least) << Mantissa);
  return u8(bits_of(x) >> 31 << (Width - 1) | code);
}

//: from_f8e4m3
HK_DEVICE f32 from_f8e4m3(f8e4m3 x) {
  return (x & 0x7f) == 0x7f ? __builtin_nanf("") : decode_float<8, 3, 7>(x);
}

//: to_f8e4m3
HK_DEVICE f8e4m3 to_f8e4m3(f32 x) { return x == x ? encode_float<8, 3, 7>(x, 448) : 0x7f; }
HK_DEVICE f8e4m3 to_f8e4m3(auto x) { return to_f8e4m3(round_to_odd(x)); }

//: from_f8e5m2
HK_DEVICE f32 from_f8e5m2(f8e5m2 x) { return f32(__builtin_bit_cast(f16, u16(x << 8))); }

//: to_f8e5m2
HK_DEVICE f8e5m2 to_f8e5m2(f32 x) { return x == x ? encode_float<8, 2, 15>(x, 57344) : 0x7f; }
HK_DEVICE f8e5m2 to_f8e5m2(auto x) { return to_f8e5m2(round_to_odd(x)); }

//: from_f8e4m3fnuz
HK_DEVICE f32 from_f8e4m3fnuz(f8e4m3fnuz x) {
  return x == 0x80 ? __builtin_nanf("") : decode_float<8, 3, 8>(x);
}

//: to_f8e4m3fnuz
HK_DEVICE f8e4m3fnuz to_f8e4m3fnuz(f32 x) {
  u8 code = encode_float<8, 3, 8>(x, 240);
  return x != x ? 0x80 : code == 0x80 ? 0 : code;
}
HK_DEVICE f8e4m3fnuz to_f8e4m3fnuz(auto x) { return to_f8e4m3fnuz(round_to_odd(x)); }

//: from_f8e5m2fnuz
HK_DEVICE f32 from_f8e5m2fnuz(f8e5m2fnuz x) {
  return x == 0x80 ? __builtin_nanf("") : decode_float<8, 2, 16>(x);
}

//: to_f8e5m2fnuz
HK_DEVICE f8e5m2fnuz to_f8e5m2fnuz(f32 x) {
  u8 code = encode_float<8, 2, 16>(x, 57344);
  return x != x ? 0x80 : code == 0x80 ? 0 : code;
}
HK_DEVICE f8e5m2fnuz to_f8e5m2fnuz(auto x) { return to_f8e5m2fnuz(round_to_odd(x)); }

//: from_f4e2m1
HK_DEVICE f32 from_f4e2m1(f4e2m1 x) { return decode_float<4, 1, 1>(x); }

//: to_f4e2m1
HK_DEVICE f4e2m1 to_f4e2m1(f32 x) { return x == x ? encode_float<4, 1, 1>(x, 6) : 0; }
HK_DEVICE f4e2m1 to_f4e2m1(auto x) { return to_f4e2m1(round_to_odd(x)); }

//: from_e8m0
HK_DEVICE f32 from_e8m0(e8m0 x) {
  // The top mantissa bit turns zero into 2^-127, and infinity into NaN.
  return float_with_bits(u32(x) << 23 | (x == 0 || x == 255 ? 1u << 22 : 0));
}

//: to_e8m0
HK_DEVICE e8m0 to_e8m0(f32 x) {
  u32 nearest = (bits_of(__builtin_fminf(x, 0x1p127f)) + (1u << 22)) >> 23;
  return x != x ? 255 : x < 0x1.8p-127f ? 0 : u8(nearest);
}
HK_DEVICE e8m0 to_e8m0(auto x) { return to_e8m0(round_to_odd(x)); }

//: from_i4
HK_DEVICE i32 from_i4(i4 x) { return i32(u32(x) << 28) >> 28; }

//: to_i4
// Integers wrap, and floats saturate.
template <class T>
HK_DEVICE i4 to_i4(T x) {
  if constexpr (__is_floating_point(T))
    return u8((x >= 7 ? 7 : x <= -8 ? -8 : x == x ? i32(x) : 0) & 15);
  else
    return u8(x & 15);
}

//: from_u4
HK_DEVICE i32 from_u4(u4 x) { return x; }

//: to_u4
// Integers wrap, and floats saturate.
template <class T>
HK_DEVICE u4 to_u4(T x) {
  if constexpr (__is_floating_point(T))
    return x >= 15 ? 15 : x > 0 ? u8(x) : 0;
  else
    return u8(x & 15);
}
