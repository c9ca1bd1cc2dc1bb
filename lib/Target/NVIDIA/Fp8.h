// The conversions of 8-bit floats that came with sm_89, in place of the common prelude's.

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
