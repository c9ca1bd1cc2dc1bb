// What a kernel that is persistent, or waits, needs of NVIDIA's chips. It continues Prelude.h.

//: LANES
constexpr u32 LANES = 32;

//: chiplet_id
HK_DEVICE u32 chiplet_id() { return 0; }

//: count_lanes
HK_DEVICE u32 count_lanes(bool condition) {
  return __builtin_popcount(__nvvm_vote_ballot_sync(~0u, condition));
}

//: plan_word
// Volatile, so that it is asked for where it is written, ahead of a wait.
HK_DEVICE u64 plan_word(const u64 *word) {
  u64 value;
  asm volatile("ld.global.nc.u64 %0, [%1];" : "=l"(value) : "l"(word));
  return value;
}

//: hold_argument
HK_DEVICE void hold_argument(auto) {}

//: task_lane_id
// Hidden from the compiler, which would otherwise keep every task's addresses in registers at once.
HK_DEVICE u32 task_lane_id() {
  u32 lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  __builtin_assume(lane < 32);
  return lane;
}

//: task_wave_id
HK_DEVICE u32 task_wave_id() { return wave_id(); }

//: mark_stage
HK_DEVICE void mark_stage() {}

//: wave_barrier
HK_DEVICE void wave_barrier() { asm volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }

//: wave_global_barrier
HK_DEVICE void wave_global_barrier() { wave_barrier(); }

//: poll_counter rest_polling finish_polling
// A load that acquires costs less than a fence after it.
HK_DEVICE u32 poll_counter(u32 *counter) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}
HK_DEVICE void rest_polling() {}
HK_DEVICE void finish_polling() {}

//: UNTIMED_POLLS
// The clock is slow to read.
constexpr u32 UNTIMED_POLLS = 4096;

//: WAVES_END_ALONE end_wave finish_stores
// A trap ends the launch, and fails every synchronisation after it.
constexpr bool WAVES_END_ALONE = false;
HK_DEVICE void end_wave() { __builtin_trap(); }
HK_DEVICE void finish_stores() {}

//: CALLS_ROLL
// The launch is cooperative, so all of it starts at once.
constexpr bool CALLS_ROLL = false;

//: hold_waves release_waves
HK_DEVICE void hold_waves() {}
HK_DEVICE void release_waves(u32) { global_barrier(); }

//: release_and_add
// Clang's own fences have the scope of the whole system, whichever they are given.
HK_DEVICE void release_and_add(u32 *counter, u32 amount) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

//: stream_to_shared
// With no hint: given `L2::cache_hint`, ptxas 13.0 can encode a copy that the chip refuses.
HK_DEVICE void stream_to_shared(u32 to, const void *base, u64 offset, bool live) {
  copy_to_shared(to, base, offset, live);
}

//: unbranched_load
// They are not constant, or the compiler would bring the branch back.
alignas(16) __attribute__((device, used)) u32 masked_zeros[4];
template <class V>
HK_DEVICE V unbranched_load(const void *base, u64 offset, bool live) {
  static_assert(sizeof(V) <= sizeof(masked_zeros));
  using Global = __attribute__((address_space(1))) const V *;
  return *(live ? Global(byte_at<V>(base, offset)) : Global(masked_zeros));
}

//: PREFETCH_LEAD
// All workers' leads together are three quarters of Hopper's L2.
constexpr i32 PREFETCH_LEAD = 288 << 10;

//: is_first_thread
HK_DEVICE bool is_first_thread() { return __nvvm_read_ptx_sreg_tid_x() == 0; }

//: prefetch_rows
// A small copy to `sink` brings 256 bytes to L2. Unlike a prefetch instruction it can be waited
// for, so few are in flight, and other loads do not queue behind them. A tensor's rows are whole
// vectors, though a box may start inside one.
HK_DEVICE void prefetch_rows(u32 sink, const char *first, u64 stride, u32 rows, u32 bytes) {
  const u32 per_row = (bytes + 255) / 256;
  for (u32 done = 0; done < rows * per_row; done += LANES) {
    if (const u32 i = done + lane_id(); i < rows * per_row)
      asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;"
                   :
                   : "r"(sink + 16 * lane_id()),
                     "l"((u64(first) + i / per_row * stride + i % per_row * 256) & ~15ull)
                   : "memory");
    commit_copies();
    wait_for_copies<1>();
  }
}
