// CDNA3's own conversions, in place of the common prelude's.

//: from_f8e4m3fnuz
HK_DEVICE f32 from_f8e4m3fnuz(f8e4m3fnuz x) { return __builtin_amdgcn_cvt_f32_fp8(x, 0); }

//: to_f8e4m3fnuz
HK_DEVICE f8e4m3fnuz to_f8e4m3fnuz(f32 x) {
  return u8(__builtin_amdgcn_cvt_pk_fp8_f32(clamp_keeping_nan(x, 240), 0, 0, false));
}
HK_DEVICE f8e4m3fnuz to_f8e4m3fnuz(auto x) { return to_f8e4m3fnuz(round_to_odd(x)); }

//: from_f8e5m2fnuz
HK_DEVICE f32 from_f8e5m2fnuz(f8e5m2fnuz x) { return __builtin_amdgcn_cvt_f32_bf8(x, 0); }

//: to_f8e5m2fnuz
HK_DEVICE f8e5m2fnuz to_f8e5m2fnuz(f32 x) {
  return u8(__builtin_amdgcn_cvt_pk_bf8_f32(clamp_keeping_nan(x, 57344), 0, 0, false));
}
HK_DEVICE f8e5m2fnuz to_f8e5m2fnuz(auto x) { return to_f8e5m2fnuz(round_to_odd(x)); }
