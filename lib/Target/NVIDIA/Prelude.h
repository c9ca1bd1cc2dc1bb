// What emitted CUDA calls on any chip. It follows the common prelude, and has sections alike.

//: HK_KERNEL
// Without a least count of blocks, ptxas ignores the hand-over of registers.
#define HK_KERNEL(threads, occupancy)                                                              \
  extern "C" __attribute__((                                                                       \
      global, launch_bounds(threads, (occupancy * 128 + threads - 1) / threads))) void

//: lane_id
HK_DEVICE u32 lane_id() { return u32(__nvvm_read_ptx_sreg_tid_x()) % 32; }

//: wave_id
// The shuffle lets ptxas see that all lanes agree.
HK_DEVICE u32 wave_id() {
  return __nvvm_shfl_sync_idx_i32(~0u, __nvvm_read_ptx_sreg_tid_x() / 32, 0, 31);
}

//: workgroup_id
HK_DEVICE u32 workgroup_id() { return __nvvm_read_ptx_sreg_ctaid_x(); }

//: uniform
HK_DEVICE auto uniform(auto value) { return value; }

//: shuffle_xor
template <int Mask>
HK_DEVICE auto shuffle_xor(auto value) {
  return by_words(value, [](u32 word) { return __nvvm_shfl_sync_bfly_i32(~0u, word, Mask, 31); });
}

//: larger_number
// Neither is NaN.
HK_DEVICE f32 larger_number(f32 a, f32 b) { return maximum(a, b); }

//: in_any_lane
HK_DEVICE bool in_any_lane(bool condition) { return __nvvm_vote_any_sync(~0u, condition); }

//: quick_exp2_unless
// Leaves x as it is where `skips`, at no cost.
HK_DEVICE f32 quick_exp2_unless(bool skips, f32 x) {
  [[clang::noconvergent]] asm("{ .reg .pred p; setp.eq.u32 p, %1, 0;"
                              "@p ex2.approx.ftz.f32 %0, %0; }" : "+f"(x) : "r"(u32(skips)));
  return x;
}

//: one_unless
// Were it to see the condition, ptxas would hurry the vote on it, and hold back the work around it.
HK_DEVICE f32 one_unless(bool condition) {
  f32 x = condition ? -1.0f : 1.0f;
  asm volatile("" : "+f"(x));
  return x;
}

//: lowest_after
// -inf, which ptxas cannot use until it has x.
HK_DEVICE f32 lowest_after(f32 x) {
  asm("min.f32 %0, %0, 0fFF800000;" : "+f"(x));
  return x;
}

//: rarely
HK_DEVICE bool rarely(bool condition) { return __builtin_expect(in_any_lane(condition), false); }

//: shared_base
extern __attribute__((shared, aligned(1024))) char shared_memory[];
template <u32 Offset>
HK_DEVICE u32 shared_base() {
  return u32(u64(shared_pointer<char>(shared_memory))) + Offset;
}

//: HK_READ_MATRICES
#define HK_READ_MATRICES(name, turn)                                                               \
  template <class T, int N>                                                                        \
  HK_DEVICE vec<T, N> name(u32 address) {                                                          \
    u32 a, b, c, d;                                                                                \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" turn ".shared.b16 {%0, %1, %2, %3}, [%4];"        \
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                                              \
                 : "r"(address)                                                                    \
                 : "memory");                                                                      \
    return __builtin_bit_cast(vec<T, N>, vec<u32, 4>{a, b, c, d});                                 \
  }

//: shared_read_matrices
HK_READ_MATRICES(shared_read_matrices, "")

//: shared_read_transposed
HK_READ_MATRICES(shared_read_transposed, ".trans")

//: valid_places
// Outside its tensor a sparse index is zero, which names one place twice. The instructions forbid
// that, so a second place of 0 becomes 1.
HK_DEVICE u32 valid_places(vec<u16, 2> index) {
  const u32 bits = __builtin_bit_cast(u32, index);
  return bits | (~bits >> 1 & 0x44444444);
}

//: copy_to_shared
// Sixteen bytes; or zeros, and then the address is not used.
HK_DEVICE void copy_to_shared(u32 to, const void *base, u64 offset, bool live) {
  asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p;}"
               :
               : "r"(to), "l"(byte_at<char>(base, offset)), "r"(u32(live))
               : "memory");
}

//: copy_through_l1
HK_DEVICE void copy_through_l1(u32 to, const void *base, u64 offset, bool live) {
  asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 16, p;}"
               :
               : "r"(to), "l"(byte_at<char>(base, offset)), "r"(u32(live))
               : "memory");
}

//: commit_copies
HK_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

//: wait_for_copies
template <int Pending>
HK_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

//: barrier
// A warp first gathers its lanes. One that a wait has left divided can hang in ptxas's own way
// round.
HK_DEVICE void barrier() {
  __nvvm_bar_warp_sync(~0u);
  asm volatile("barrier.sync 1, %0;" ::"n"(WAVES * 32) : "memory");
}

//: global_barrier
HK_DEVICE void global_barrier() { barrier(); }

//: release_fence acquire_fence
// Clang would give every fence the system's scope.
template <int Scope = HK_DEVICE_SCOPE>
HK_DEVICE void release_fence() {
  if constexpr (Scope == HK_SYSTEM_SCOPE)
    asm volatile("fence.acq_rel.sys;" ::: "memory");
  else
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}
template <int Scope = HK_DEVICE_SCOPE>
HK_DEVICE void acquire_fence() {
  release_fence<Scope>();
}

//: nanoseconds back_off
HK_DEVICE u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
HK_DEVICE void back_off() { asm volatile("nanosleep.u32 64;"); }

//: pass_on_releases
// Makes what others have released to this warp part of its own next release.
HK_DEVICE void pass_on_releases() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

//: afresh
// The same value, which LLVM cannot tell from a new one.
HK_DEVICE u32 afresh(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

//: pin
// Emits nothing, but keeps arithmetic on these registers from crossing an asynchronous product.
template <class T, int N>
HK_DEVICE void pin(T (&values)[N]) {
#pragma unroll
  for (T &value : values) {
    if constexpr (__is_same(T, f32))
      asm volatile("" : "+f"(value));
    else if constexpr (sizeof(T) >= 4)
      value = by_words(value, [](u32 word) {
        asm volatile("" : "+r"(word));
        return word;
      });
  }
}

//: fused_pairs subtract_pairs multiply_pairs nibble_pair
HK_DEVICE vec<bf16, 2> fused_pairs(u32 a, u32 b, u32 c) {
  u32 result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return __builtin_bit_cast(vec<bf16, 2>, result);
}
HK_DEVICE vec<bf16, 2> subtract_pairs(vec<bf16, 2> a, vec<bf16, 2> b) {
  return fused_pairs(__builtin_bit_cast(u32, b), 0xBF80BF80, __builtin_bit_cast(u32, a));
}
HK_DEVICE vec<bf16, 2> multiply_pairs(vec<bf16, 2> a, vec<bf16, 2> b) {
  return fused_pairs(__builtin_bit_cast(u32, a), __builtin_bit_cast(u32, b), 0x80008000);
}
// As the low bits of -128, four bits count down in ones. `Sign` is 8 if they have one.
template <u32 Sign>
HK_DEVICE vec<bf16, 2> nibble_pair(auto bytes, u32 byte) {
  const u32 word = __builtin_bit_cast(u32, bytes);
  u32 pair = __nvvm_prmt(word, word >> 4, byte * 0x1111 + 0x4400);
  asm("lop3.b32 %0, %0, 0xF000F, %1, 0x6A;" : "+r"(pair) : "n"((0xC30F ^ Sign) * 0x10001));
  return __builtin_bit_cast(vec<bf16, 2>, pair);
}
