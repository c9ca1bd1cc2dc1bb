// 8-bit floats, which came with sm_89. The conversions replace the common prelude's.

//: from_f8e4m3
HK_DEVICE f32 from_f8e4m3(f8e4m3 x) {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16(x)));
  return f32(__builtin_bit_cast(f16, u16(pair)));
}

//: to_f8e4m3
HK_DEVICE f8e4m3 to_f8e4m3(f32 x) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(x));
  return u8(pair);
}
HK_DEVICE f8e4m3 to_f8e4m3(auto x) { return to_f8e4m3(round_to_odd(x)); }

//: to_f8e5m2
HK_DEVICE f8e5m2 to_f8e5m2(f32 x) {
  u16 pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(x));
  return u8(pair);
}
HK_DEVICE f8e5m2 to_f8e5m2(auto x) { return to_f8e5m2(round_to_odd(x)); }

//: lower_words_first
// Of eight bytes for each row, mma.sync takes the first four of every row, and then the others.
HK_DEVICE vec<u32, 2> lower_words_first(vec<u8, 8> row) {
  return __builtin_bit_cast(vec<u32, 2>, row);
}
HK_DEVICE vec<u32, 4> lower_words_first(vec<u8, 16> rows) {
  return __builtin_bit_cast(vec<u32, 4>, rows).xzyw;
}

//: spread_nibbles
// Beside 8-bit floats, mma.sync takes a 4-bit one from bits 2 to 5 of a byte.
template <int N>
HK_DEVICE auto spread_nibbles(vec<u8, N> pairs) {
  const auto rows = __builtin_bit_cast(vec<u32, N / 4>, pairs);
  vec<u32, N / 2> words;
#pragma unroll
  for (u32 i = 0; i < N / 2; ++i) {
    const u32 row = rows[i % (N / 4)];
    words[i] = __nvvm_prmt(row << 2, row >> 2, i < N / 4 ? 0x5140 : 0x7362) & 0x3C3C3C3C;
  }
  return words;
}

//: four_to_f8e4m3
HK_DEVICE vec<f8e4m3, 4> four_to_f8e4m3(f32 a, f32 b, f32 c, f32 d) {
  u32 word;
  asm("{.reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;"
      "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; mov.b32 %0, {low, high};}"
      : "=r"(word)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return __builtin_bit_cast(vec<f8e4m3, 4>, word);
}

//: four_to_f8e5m2
HK_DEVICE vec<f8e5m2, 4> four_to_f8e5m2(f32 a, f32 b, f32 c, f32 d) {
  u32 word;
  asm("{.reg .b16 low, high; cvt.rn.satfinite.e5m2x2.f32 low, %2, %1;"
      "cvt.rn.satfinite.e5m2x2.f32 high, %4, %3; mov.b32 %0, {low, high};}"
      : "=r"(word)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return __builtin_bit_cast(vec<f8e5m2, 4>, word);
}
