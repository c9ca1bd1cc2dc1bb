// What emitted HIP calls on CDNA, and but for Rdna.h on RDNA. It follows the common prelude, and is
// cut into sections alike.

//: HK_KERNEL
#define HK_KERNEL(threads, occupancy)                                                              \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads),                 \
                            amdgpu_waves_per_eu(occupancy))) void

//: LANES
constexpr u32 LANES = 64;

//: lane_id
HK_DEVICE u32 lane_id() { return __builtin_amdgcn_workitem_id_x() % LANES; }

//: wave_id
HK_DEVICE u32 wave_id() {
  const u32 wave = __builtin_amdgcn_readfirstlane(__builtin_amdgcn_workitem_id_x() / LANES);
  __builtin_assume(wave < THREADS / LANES);
  return wave;
}

//: workgroup_id
HK_DEVICE u32 workgroup_id() { return __builtin_amdgcn_workgroup_id_x(); }

//: shuffle_xor
template <int Mask>
HK_DEVICE auto shuffle_xor(auto value) {
  return by_words(value, [](u32 word) -> u32 {
    // Within a row of 16 lanes, DPP does it without a trip through the LDS crossbar.
    if constexpr (Mask == 1 || Mask == 2 || Mask == 8)
      return __builtin_amdgcn_update_dpp(0u, word,
                                         Mask == 1   ? 0xB1
                                         : Mask == 2 ? 0x4E
                                                     : 0x128,
                                         15, 15, true);
    else if constexpr (Mask < 32)
      return __builtin_amdgcn_ds_swizzle(word, Mask << 10 | 31);
    else
      return __builtin_amdgcn_ds_bpermute((lane_id() ^ Mask) * 4, word);
  });
}

//: larger_number
// Neither is NaN. The maximum that would pass one on saves the instruction that quiets it.
HK_DEVICE f32 larger_number(f32 a, f32 b) {
#ifdef __gfx950__
  return __builtin_elementwise_maximum(a, b);
#else
  return maximum(a, b);
#endif
}

//: in_any_lane
HK_DEVICE bool in_any_lane(bool condition) { return __builtin_amdgcn_ballot_w64(condition) != 0; }

//: rarely
HK_DEVICE bool rarely(bool condition) { return __builtin_expect(in_any_lane(condition), false); }

//: shared_base
// A far offset is hidden from the compiler, which would otherwise add it to each constant offset
// and then need a register for every address.
static __attribute__((shared, aligned(256))) char shared_memory[SHARED_BYTES];
template <u32 Offset>
HK_DEVICE u32 shared_base() {
  u32 address = u32(u64(shared_pointer<char>(shared_memory))) + Offset;
  if constexpr (Offset > 0)
    asm("" : "+s"(address));
  return address;
}

//: shared_read_transposed
// `restrict` tells LLVM that the waits written below are the only ones that this read needs.
HK_DEVICE auto read_transposed(shared_pointer<vec<i16, 4>> __restrict__ from) {
  return __builtin_amdgcn_ds_read_tr16_b64_v4i16(from);
}
template <class T, int N>
HK_DEVICE vec<T, N> shared_read_transposed(u32 address) {
  return __builtin_bit_cast(vec<T, N>, read_transposed(shared_pointer<vec<i16, 4>>(u64(address))));
}

//: Buffer buffer_of
// An offset of 2^31 or more is outside any buffer: it loads zero and stores nothing.
using Buffer = __amdgpu_buffer_rsrc_t;
HK_DEVICE Buffer buffer_of(const void *base, bool live) {
  return __builtin_amdgcn_make_buffer_rsrc((void *)base, 0, live ? 1u << 31 : 0, 0x20000);
}

//: buffer_load
template <class V>
HK_DEVICE V buffer_load(Buffer from, u32 lane, u32 start) {
  if constexpr (sizeof(V) == 16)
    return __builtin_bit_cast(V, __builtin_amdgcn_raw_buffer_load_b128(from, lane, start, 0));
  else if constexpr (sizeof(V) == 8)
    return __builtin_bit_cast(V, __builtin_amdgcn_raw_buffer_load_b64(from, lane, start, 0));
  else if constexpr (sizeof(V) == 4)
    return __builtin_bit_cast(V, __builtin_amdgcn_raw_buffer_load_b32(from, lane, start, 0));
  else if constexpr (sizeof(V) == 2)
    return __builtin_bit_cast(V, __builtin_amdgcn_raw_buffer_load_b16(from, lane, start, 0));
  else
    return __builtin_bit_cast(V, __builtin_amdgcn_raw_buffer_load_b8(from, lane, start, 0));
}

//: buffer_store
// With no scalar offset: LLVM misses a hazard after wide stores that have one.
template <class V>
HK_DEVICE void buffer_store(Buffer to, u32 offset, V value) {
  if constexpr (sizeof(V) == 16)
    __builtin_amdgcn_raw_buffer_store_b128(__builtin_bit_cast(vec<u32, 4>, value), to, offset, 0,
                                           0);
  else if constexpr (sizeof(V) == 8)
    __builtin_amdgcn_raw_buffer_store_b64(__builtin_bit_cast(vec<u32, 2>, value), to, offset, 0, 0);
  else if constexpr (sizeof(V) == 4)
    __builtin_amdgcn_raw_buffer_store_b32(__builtin_bit_cast(u32, value), to, offset, 0, 0);
  else if constexpr (sizeof(V) == 2)
    __builtin_amdgcn_raw_buffer_store_b16(__builtin_bit_cast(u16, value), to, offset, 0, 0);
  else
    __builtin_amdgcn_raw_buffer_store_b8(__builtin_bit_cast(u8, value), to, offset, 0, 0);
}

//: afresh
// The same value, which LLVM cannot tell from a new one.
HK_DEVICE u32 afresh(u32 value) {
  asm volatile("" : "+s"(value));
  return value;
}

//: buffer_add
HK_DEVICE void buffer_add(Buffer to, u32 lane, u32 start, f32 value) {
  __builtin_amdgcn_raw_ptr_buffer_atomic_fadd_f32(value, to, lane, start, 0);
}

//: copy_to_shared
// Sixteen bytes for each lane, side by side from `to`.
HK_DEVICE void copy_to_shared(u32 to, Buffer from, u32 lane, u32 start) {
  __builtin_amdgcn_raw_ptr_buffer_load_lds(from, shared_pointer<void>(u64(to)), 16, lane, start, 0,
                                           0);
}

//: wait_for
// The empty statements keep the compiler from moving memory accesses across.
template <int Loads, int Shared>
HK_DEVICE void wait_for() {
  asm volatile("" ::: "memory");
  __builtin_amdgcn_s_waitcnt(Loads % 16 | Loads / 16 << 14 | 7 << 4 | Shared << 8);
  asm volatile("" ::: "memory");
}

//: wait_for_copies
template <int Pending>
HK_DEVICE void wait_for_copies() {
  wait_for<Pending, 15>();
}

//: barrier
// A bare barrier: a fence would also drain the copies in flight.
HK_DEVICE void barrier() {
  wait_for<63, 0>();
  __builtin_amdgcn_s_barrier();
  asm volatile("" ::: "memory");
}

//: global_barrier
HK_DEVICE void global_barrier() {
  wait_for<0, 15>();
  barrier();
}

//: release_fence
// LLVM leaves out the wait for the write-back when it sees nothing else in flight.
template <int Scope = HK_DEVICE_SCOPE>
HK_DEVICE void release_fence() {
  __scoped_atomic_thread_fence(__ATOMIC_RELEASE, Scope);
  wait_for<0, 15>();
}

//: acquire_fence
template <int Scope = HK_DEVICE_SCOPE>
HK_DEVICE void acquire_fence() {
  __scoped_atomic_thread_fence(__ATOMIC_ACQUIRE, Scope);
}

//: nanoseconds back_off
// The steady clock runs at 100 MHz.
HK_DEVICE u64 nanoseconds() { return __builtin_amdgcn_s_memrealtime() * 10; }
HK_DEVICE void back_off() { __builtin_amdgcn_s_sleep(2); }

//: pass_on_releases
// What others have released is already in memory, so there is nothing to do.
HK_DEVICE void pass_on_releases() { asm volatile("" ::: "memory"); }

//: begin_computing begin_loading
// Two waves share each SIMD, one barrier apart: one multiplies while the other loads.
HK_DEVICE void begin_computing() {
  __builtin_amdgcn_sched_barrier(0);
  barrier();
  __builtin_amdgcn_s_setprio(1);
  __builtin_amdgcn_sched_barrier(0);
}
template <bool UsedShared = false>
HK_DEVICE void begin_loading() {
  __builtin_amdgcn_sched_barrier(0);
  __builtin_amdgcn_s_setprio(0);
  if constexpr (UsedShared)
    barrier();
  else
    __builtin_amdgcn_s_barrier();
  asm volatile("" ::: "memory");
  __builtin_amdgcn_sched_barrier(0);
}

//: read_ahead_of_products
// Orders the reads and products above. Left alone, LLVM puts each read just before its use.
template <int Products>
HK_DEVICE void read_ahead_of_products() {
  constexpr int product = 0x8, read = 0x100;
  __builtin_amdgcn_sched_group_barrier(read, 8, 0);
#pragma unroll
  for (int i = 0; i < Products; ++i) {
    __builtin_amdgcn_sched_group_barrier(product, 1, 0);
    __builtin_amdgcn_sched_group_barrier(read, 2, 0);
  }
  __builtin_amdgcn_sched_barrier(0);
}

//: settle_matrices
// Waits out the longest MFMA. Where paths branch, LLVM 22 may count its wait states on a long one.
HK_DEVICE void settle_matrices() { asm volatile("s_nop 15\n\ts_nop 3"); }

//: eight_words
// The MX instruction's builtin takes eight words, of which a narrow format uses the first four.
HK_DEVICE vec<i32, 8> eight_words(auto operand) {
  if constexpr (sizeof(operand) == 32) {
    return __builtin_bit_cast(vec<i32, 8>, operand);
  } else {
    const auto words = __builtin_bit_cast(vec<i32, 4>, operand);
    return __builtin_shufflevector(words, words, 0, 1, 2, 3, -1, -1, -1, -1);
  }
}

//: pin_accumulators
// Emits nothing, but the values must be in AGPRs here.
template <class T, int N>
HK_DEVICE void pin_accumulators(T (&values)[N]) {
#pragma unroll
  for (T &value : values)
    asm volatile("" : "+a"(value));
}

//: pin
// Emits nothing, but the values must have been computed by here.
template <class T, int N>
HK_DEVICE void pin(T (&values)[N]) {
#pragma unroll
  for (T &value : values) {
    // No operand has more than 32 registers.
    if constexpr (sizeof(T) >= 4 && sizeof(T) <= 128) {
      auto words = __builtin_bit_cast(data_of<u32, sizeof(T) / 4>, value);
      asm volatile("" : "+v"(words));
      value = __builtin_bit_cast(T, words);
    }
  }
}
