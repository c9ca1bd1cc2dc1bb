// Vectors, wrapping arithmetic, and accesses to global memory that every target makes alike.
// Offsets are in bytes. An access whose `live` is false touches nothing.

//: vec
template <class T, int N>
using vec = T __attribute__((ext_vector_type(N)));

//: data_of
template <class T, int N>
struct DataOf {
  using type = vec<T, N>;
};
template <class T>
struct DataOf<T, 1> {
  using type = T;
};
template <class T, int N>
using data_of = typename DataOf<T, N>::type;

//: where
// Unlike `?:`, it has evaluated both sides, so it never becomes a branch.
template <class T>
HK_DEVICE T where(bool condition, T a, T b) {
  return condition ? a : b;
}

//: part_of set_part
// Parts of vectors move as whole registers; LLVM would take 16-bit elements apart one by one.
template <int N, class T, int M>
HK_DEVICE vec<T, N> part_of(vec<T, M> whole, u32 first) {
  const auto words = __builtin_bit_cast(vec<u32, sizeof(whole) / 4>, whole);
  vec<u32, sizeof(T) * N / 4> part;
#pragma unroll
  for (u32 i = 0; i < sizeof(part) / 4; ++i)
    part[i] = words[first * sizeof(T) / 4 + i];
  return __builtin_bit_cast(vec<T, N>, part);
}
template <int N, class T, int M>
HK_DEVICE void set_part(vec<T, M> &whole, u32 first, vec<T, N> part) {
  auto words = __builtin_bit_cast(vec<u32, sizeof(whole) / 4>, whole);
#pragma unroll
  for (u32 i = 0; i < sizeof(part) / 4; ++i)
    words[first * sizeof(T) / 4 + i] = __builtin_bit_cast(vec<u32, sizeof(part) / 4>, part)[i];
  whole = __builtin_bit_cast(vec<T, M>, words);
}

//: bits_as
template <class T>
HK_DEVICE T bits_as(auto value) {
  return __builtin_bit_cast(T, value);
}

//: wrapping_add
template <class T>
HK_DEVICE T wrapping_add(T a, T b) {
  return T(u64(a) + u64(b));
}

//: wrapping_sub
template <class T>
HK_DEVICE T wrapping_sub(T a, T b) {
  return T(u64(a) - u64(b));
}

//: wrapping_mul
template <class T>
HK_DEVICE T wrapping_mul(T a, T b) {
  return T(u64(a) * u64(b));
}

//: wrapping_neg
template <class T>
HK_DEVICE T wrapping_neg(T a) {
  return T(0 - u64(a));
}

//: step_towards
// The next value of a loop's variable, which stops at the end rather than overflow.
HK_DEVICE i64 step_towards(i64 now, i64 end, i64 step) {
  return u64(end) - u64(now) > u64(step) ? now + step : end;
}

//: convert_pair
// One instruction rounds both. LLVM would split it among their uses.
template <class T>
HK_DEVICE vec<T, 2> convert_pair(f32 low, f32 high) {
#ifdef __NVPTX__
  u32 word;
  if constexpr (__is_same(T, f16))
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return __builtin_bit_cast(vec<T, 2>, word);
#else
  if constexpr (__is_same(T, f16))
    low = opaque(low), high = opaque(high);
  return {T(low), T(high)};
#endif
}

//: byte_at
template <class T>
HK_DEVICE T *byte_at(const void *base, u64 offset) {
  return (T *)((const char *)base + i64(offset));
}

//: advanced
template <class T>
HK_DEVICE T *advanced(T *base, u64 offset) {
  return byte_at<T>(base, offset);
}

//: global_load
template <class V>
HK_DEVICE V global_load(const void *base, u64 offset, bool live) {
  V value = {};
  if (live)
    value = *byte_at<V>(base, offset);
  return value;
}

//: global_store
template <class V>
HK_DEVICE void global_store(void *base, u64 offset, bool live, V value) {
  if (live)
    *byte_at<V>(base, offset) = value;
}

//: nibble_at
HK_DEVICE u8 nibble_at(u8 byte, u32 index) { return byte >> index % 2 * 4 & 15; }

//: unpack_nibbles
template <class V>
HK_DEVICE auto unpack_nibbles(V bytes) {
  vec<u8, 2 * sizeof(V)> nibbles;
  if constexpr (sizeof(V) == 1) {
    nibbles = {u8(bytes & 15), u8(bytes >> 4)};
  } else if constexpr (sizeof(V) == 2) {
    const u32 word = __builtin_bit_cast(u16, bytes);
    nibbles = {u8(word & 15), u8(word >> 4 & 15), u8(word >> 8 & 15), u8(word >> 12)};
  } else {
    const auto words = __builtin_bit_cast(vec<u32, sizeof(V) / 4>, bytes);
#pragma unroll
    for (u32 i = 0; i < 2 * sizeof(V); ++i)
      nibbles[i] = words[i / 8] >> i % 8 * 4 & 15;
  }
  return nibbles;
}

//: pack_nibbles
HK_DEVICE auto pack_nibbles(auto nibbles) {
  if constexpr (sizeof(nibbles) == 2)
    return u8(nibbles[0] | nibbles[1] << 4);
  else
    return nibbles.even | nibbles.odd << 4;
}

//: HK_WORKGROUP_SCOPE HK_DEVICE_SCOPE HK_SYSTEM_SCOPE HK_RELAXED
#define HK_WORKGROUP_SCOPE __MEMORY_SCOPE_WRKGRP
#define HK_DEVICE_SCOPE __MEMORY_SCOPE_DEVICE
#define HK_SYSTEM_SCOPE __MEMORY_SCOPE_SYSTEM
#define HK_RELAXED __ATOMIC_RELAXED, Scope

//: replace_atomically
// Replaces an element by a function of it, through the aligned word or double word that holds it.
template <int Scope, class T>
HK_DEVICE T replace_atomically(T *address, auto function) {
  using Word = typename WordFor<sizeof(T)>::type;
  const u32 skipped = u64(address) % sizeof(Word), shift = 8 * skipped;
  Word *word = (Word *)((char *)address - skipped);
  Word seen = __scoped_atomic_load_n(word, HK_RELAXED), next;
  T old;
  do {
    Word bits = seen >> shift;
    __builtin_memcpy(&old, &bits, sizeof(T));
    const T changed = function(old);
    next = bits;
    __builtin_memcpy(&next, &changed, sizeof(T));
    next = seen ^ (next ^ bits) << shift;
  } while (
      !__scoped_atomic_compare_exchange_n(word, &seen, next, false, __ATOMIC_RELAXED, HK_RELAXED));
  return old;
}

//: store_nibble
HK_DEVICE void store_nibble(u8 *base, u64 offset, bool live, u32 index, u8 value) {
  const u32 shift = index % 2 * 4;
  if (live)
    replace_atomically<HK_SYSTEM_SCOPE>(byte_at<u8>(base, offset), [=](u8 old) {
      return u8((old & ~(15 << shift)) | value << shift);
    });
}

//: HK_ATOMIC
#ifdef __NVPTX__
// LLVM gives every update but a compare-and-swap the device's scope.
#define HK_PTX_ATOMIC(operation, type, holder)                                                     \
  asm volatile("atom.relaxed.sys." operation "." type " %0, [%1], %2;"                             \
               : "=" holder(value)                                                                 \
               : "l"(byte_at<T>(base, offset)), holder(value)                                      \
               : "memory")
#define HK_IN_SYSTEM(operation, signed_type, unsigned_type)                                        \
  if constexpr (Scope == HK_SYSTEM_SCOPE) {                                                        \
    if constexpr (!__is_integral(T) && sizeof(T) == 4)                                             \
      HK_PTX_ATOMIC(operation, "f32", "f");                                                        \
    else if constexpr (!__is_integral(T))                                                          \
      HK_PTX_ATOMIC(operation, "f64", "d");                                                        \
    else if constexpr (sizeof(T) == 4 && T(-1) < T(0))                                             \
      HK_PTX_ATOMIC(operation, signed_type "32", "r");                                             \
    else if constexpr (sizeof(T) == 4)                                                             \
      HK_PTX_ATOMIC(operation, unsigned_type "32", "r");                                           \
    else if constexpr (T(-1) < T(0))                                                               \
      HK_PTX_ATOMIC(operation, signed_type "64", "l");                                             \
    else                                                                                           \
      HK_PTX_ATOMIC(operation, unsigned_type "64", "l");                                           \
    return value;                                                                                  \
  }
#else
#define HK_IN_SYSTEM(...)
#endif
// Words and double words have instructions of their own; floats only for adding.
#define HK_ATOMIC(name, builtin, floats, expression, ...)                                          \
  template <int Scope = HK_DEVICE_SCOPE, class T>                                                  \
  HK_DEVICE T name(T *base, u64 offset, bool live, T value) {                                      \
    if (!live)                                                                                     \
      return T();                                                                                  \
    if constexpr (sizeof(T) >= 4 && (floats || __is_integral(T))) {                                \
      HK_IN_SYSTEM(__VA_ARGS__)                                                                    \
      return builtin(byte_at<T>(base, offset), value, HK_RELAXED);                                 \
    } else {                                                                                       \
      return replace_atomically<Scope>(byte_at<T>(base, offset),                                   \
                                       [=](T old) { return T(expression); });                      \
    }                                                                                              \
  }

//: global_atomic_add
HK_ATOMIC(global_atomic_add, __scoped_atomic_fetch_add, true, old + value, "add", "u", "u")

//: extreme_of
// The larger or the smaller, in a type that may have no arithmetic of its own.
template <bool Larger, class T>
HK_DEVICE T extreme_of(T a, T b) {
  const bool is_less = a < b || (a == b && __builtin_signbit(f32(a)));
  return a != a || (b == b && is_less == Larger) ? b : a;
}

//: global_atomic_max
HK_ATOMIC(global_atomic_max, __scoped_atomic_fetch_max, false, extreme_of<true>(old, value), "max",
          "s", "u")

//: global_atomic_min
HK_ATOMIC(global_atomic_min, __scoped_atomic_fetch_min, false, extreme_of<false>(old, value), "min",
          "s", "u")

//: global_atomic_and
HK_ATOMIC(global_atomic_and, __scoped_atomic_fetch_and, false, old &value, "and", "b", "b")

//: global_atomic_or
HK_ATOMIC(global_atomic_or, __scoped_atomic_fetch_or, false, old | value, "or", "b", "b")

//: global_atomic_xor
HK_ATOMIC(global_atomic_xor, __scoped_atomic_fetch_xor, false, old ^ value, "xor", "b", "b")

//: global_atomic_xchg
HK_ATOMIC(global_atomic_xchg, __scoped_atomic_exchange_n, false, ((void)old, value), "exch", "b",
          "b")

//: global_atomic_cas
template <int Scope = HK_DEVICE_SCOPE, class T>
HK_DEVICE T global_atomic_cas(T *base, u64 offset, bool live, T expected, T value) {
  if (!live)
    return T();
  return replace_atomically<Scope>(byte_at<T>(base, offset), [=](T old) {
    u64 a = 0, b = 0;
    __builtin_memcpy(&a, &old, sizeof(T));
    __builtin_memcpy(&b, &expected, sizeof(T));
    return a == b ? value : old;
  });
}

//: global_atomic_load
template <int Scope = HK_DEVICE_SCOPE, class T>
HK_DEVICE T global_atomic_load(T *base, u64 offset, bool live) {
  T value = T();
  if (live)
    __scoped_atomic_load(byte_at<T>(base, offset), &value, HK_RELAXED);
  return value;
}

//: log_record
// Appends a record to the log, whose first two words count its words and name a failed assertion.
template <bool Fails, u64 Capacity>
HK_DEVICE void log_record(i64 *log, i64 message, auto... values) {
  constexpr int Scope = HK_DEVICE_SCOPE;
  const i64 words[] = {message, values...};
  if constexpr (Fails)
    __scoped_atomic_fetch_max(log + 1, message + 1, HK_RELAXED);
  const u64 start = 2 + __scoped_atomic_fetch_add(log, 1 + sizeof...(values), HK_RELAXED);
#pragma unroll
  for (u32 i = 0; i <= sizeof...(values); ++i)
    if (start + i < Capacity)
      log[start + i] = words[i];
}

//: rare_path
// Marks the basic block, which `--report` then leaves out of its loop.
HK_DEVICE void rare_path() {
#ifdef __NVPTX__
  asm volatile("// rare path");
#else
  asm volatile("; rare path");
#endif
}

//: end_block
// Does nothing, but ends a basic block. Several of LLVM's passes take quadratic time in a long one.
HK_DEVICE void end_block() {
  u32 never = 0;
#ifdef __NVPTX__
  asm volatile("" : "+r"(never));
#else
  asm volatile("" : "+s"(never));
#endif
  if (never)
    asm volatile("");
}

//: shared_pointer
// Shared memory is named by 32-bit addresses.
template <class T>
using shared_pointer = __attribute__((address_space(3))) T *;

//: shared_read
template <class T, int N>
HK_DEVICE data_of<T, N> shared_read(u32 address) {
  return *shared_pointer<data_of<T, N>>(u64(address));
}

//: shared_write
template <class V>
HK_DEVICE void shared_write(u32 address, V value) {
  *shared_pointer<V>(u64(address)) = value;
}

//: shared_add
HK_DEVICE void shared_add(u32 address, bool live, u32 value) {
  if (live)
    __scoped_atomic_fetch_add(shared_pointer<u32>(u64(address)), value, __ATOMIC_RELAXED,
                              __MEMORY_SCOPE_WRKGRP);
}
