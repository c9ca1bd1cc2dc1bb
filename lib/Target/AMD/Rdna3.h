// RDNA3's waits.

//: wait_for
// As on CDNA, whose limits of 63 and 15 mean no wait. Stores have a counter of their own.
template <int Loads, int Shared>
HK_DEVICE void wait_for() {
  asm volatile("" ::: "memory");
  __builtin_amdgcn_s_waitcnt(Loads << 10 | (Shared < 15 ? Shared : 63) << 4 | 7);
  if constexpr (Loads == 0)
    asm volatile("s_waitcnt_vscnt null, 0");
  asm volatile("" ::: "memory");
}
