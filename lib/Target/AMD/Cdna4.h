// The conversions of CDNA4 and RDNA4, in place of the common prelude's.

//: from_f8e4m3
HK_DEVICE f32 from_f8e4m3(f8e4m3 x) { return __builtin_amdgcn_cvt_f32_fp8(x, 0); }

//: to_f8e4m3
HK_DEVICE f8e4m3 to_f8e4m3(f32 x) {
  return u8(__builtin_amdgcn_cvt_pk_fp8_f32(clamp_keeping_nan(x, 448), 0, 0, false));
}
HK_DEVICE f8e4m3 to_f8e4m3(auto x) { return to_f8e4m3(round_to_odd(x)); }

//: to_f8e5m2
HK_DEVICE f8e5m2 to_f8e5m2(f32 x) {
  return u8(__builtin_amdgcn_cvt_pk_bf8_f32(clamp_keeping_nan(x, 57344), 0, 0, false));
}
HK_DEVICE f8e5m2 to_f8e5m2(auto x) { return to_f8e5m2(round_to_odd(x)); }
