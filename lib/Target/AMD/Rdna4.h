// RDNA4's waits, and its hints to the caches.

//: wait_for
// As on CDNA, whose limits of 63 and 15 mean no wait. Clang has no builtins for these.
extern "C" __attribute__((device)) void wait_for_loads(u16) __asm("llvm.amdgcn.s.wait.loadcnt");
extern "C" __attribute__((device)) void wait_for_shared(u16) __asm("llvm.amdgcn.s.wait.dscnt");
template <int Loads, int Shared>
HK_DEVICE void wait_for() {
  asm volatile("" ::: "memory");
  if constexpr (Loads < 63)
    wait_for_loads(Loads);
  if constexpr (Loads == 0)
    asm volatile("s_wait_storecnt 0");
  if constexpr (Shared < 15)
    wait_for_shared(Shared);
  asm volatile("" ::: "memory");
}

//: buffer_add
HK_DEVICE void buffer_add(Buffer to, u32 lane, u32 start, f32 value) {
  constexpr int device_scope = 2 << 3;
  __builtin_amdgcn_raw_ptr_buffer_atomic_fadd_f32(value, to, lane, start, device_scope);
}

//: stream_load
template <class V>
HK_DEVICE V stream_load(Buffer from, u32 lane, u32 start) {
  if constexpr (sizeof(V) == 16)
    return __builtin_bit_cast(V, __builtin_amdgcn_raw_buffer_load_b128(from, lane, start, 1));
  else
    return buffer_load<V>(from, lane, start);
}
