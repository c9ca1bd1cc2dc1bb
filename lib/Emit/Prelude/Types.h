// The element types of emitted kernels.
//
// The prelude is pasted into emitted source, inside its namespace, so it includes nothing. A line
// that starts with two slashes and a colon opens a section, which is kept only where one of the
// names on that line is used. A section comes after those that it uses.
//
// A target's section takes the place of an earlier one of the same names, and brings along the new
// sections that stand before it.

//: HK_DEVICE
#if defined(__HIP__) || defined(__CUDA__)
#define HK_DEVICE __attribute__((device, always_inline)) inline
#else
#define HK_DEVICE inline
#endif

//: i8
using i8 = signed char;
//: u8
using u8 = unsigned char;
//: i16
using i16 = short;
//: u16
using u16 = unsigned short;
//: i32
using i32 = int;
//: u32
using u32 = unsigned;
//: i64
using i64 = long long;
//: u64
using u64 = unsigned long long;
//: f16
using f16 = _Float16;
//: bf16
using bf16 = __bf16;
//: f32
using f32 = float;
//: f64
using f64 = double;
//: f8e4m3
using f8e4m3 = u8;
//: f8e5m2
using f8e5m2 = u8;
//: f8e4m3fnuz
using f8e4m3fnuz = u8;
//: f8e5m2fnuz
using f8e5m2fnuz = u8;
//: e8m0
using e8m0 = u8;
//: f4e2m1
using f4e2m1 = u8; // in the low half
//: i4
using i4 = u8; // in the low half
//: u4
using u4 = u8; // in the low half

//: WordFor
// The unsigned word or double word that holds so many bytes.
template <int Bytes>
struct WordFor {
  using type = u32;
};
template <>
struct WordFor<8> {
  using type = u64;
};

//: bits_of
HK_DEVICE u32 bits_of(f32 x) { return __builtin_bit_cast(u32, x); }
HK_DEVICE u64 bits_of(f64 x) { return __builtin_bit_cast(u64, x); }

//: float_with_bits
HK_DEVICE f32 float_with_bits(u32 x) { return __builtin_bit_cast(f32, x); }
HK_DEVICE f64 float_with_bits(u64 x) { return __builtin_bit_cast(f64, x); }

//: by_words
// Applies a function of one 32-bit register to a value of any size.
template <class T>
HK_DEVICE T by_words(T value, auto function) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
#pragma unroll
  for (u32 &word : words)
    word = function(word);
  __builtin_memcpy(&value, words, sizeof(T));
  return value;
}
