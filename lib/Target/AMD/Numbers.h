// What CDNA's arithmetic needs ahead of the common prelude's, or in its place.

//: uniform
// Moves a value that all lanes share to a scalar register.
HK_DEVICE auto uniform(auto value) {
  return by_words(value, [](u32 word) { return __builtin_amdgcn_readfirstlane(word); });
}

//: in_scalar_register
// Of a word or double word that all lanes share. LLVM forgets what it knew of its bits.
HK_DEVICE auto in_scalar_register(auto x) {
  x = uniform(x);
  asm("" : "+s"(x));
  return x;
}

//: clamp_keeping_nan
// AMD's conversions do not saturate.
HK_DEVICE f32 clamp_keeping_nan(f32 x, f32 largest) {
  return x == x ? __builtin_amdgcn_fmed3f(x, -largest, largest) : x;
}
