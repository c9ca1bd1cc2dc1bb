// What a kernel that is persistent, or waits, needs of CDNA. It continues Prelude.h.

//: chiplet_id
// The low four bits of the hardware register XCC_ID.
HK_DEVICE u32 chiplet_id() { return __builtin_amdgcn_s_getreg(20 | 3 << 11); }

//: count_lanes
HK_DEVICE u32 count_lanes(bool condition) {
  return __builtin_popcountll(__builtin_amdgcn_ballot_w64(condition));
}

//: plan_word
// The plan never changes during a launch, so the scalar unit may load it.
HK_DEVICE u64 plan_word(const u64 *word) {
  return *(__attribute__((address_space(4))) const u64 *)u64(word);
}

//: hold_argument
// LLVM would load each where the task first needs it, and wait for it there.
HK_DEVICE void hold_argument(auto value) {
  if constexpr (sizeof(value) >= 4)
    asm volatile("" ::"s"(value));
}

//: task_lane_id
// Hidden from the compiler, which would otherwise keep every task's addresses in registers at once.
HK_DEVICE u32 task_lane_id() {
  u32 lane = lane_id();
  asm volatile("" : "+v"(lane));
  __builtin_assume(lane < LANES);
  return lane;
}

//: task_wave_id
HK_DEVICE u32 task_wave_id() {
  u32 wave = wave_id();
  asm volatile("" : "+s"(wave));
  __builtin_assume(wave < WAVES);
  return wave;
}

//: mark_stage
// It changes nothing, and shows a profiler where a stage ends and the next begins.
HK_DEVICE void mark_stage() { __builtin_amdgcn_s_incperflevel(0); }

//: wave_barrier
HK_DEVICE void wave_barrier() { wait_for<63, 0>(); }

//: wave_global_barrier
HK_DEVICE void wave_global_barrier() { wait_for<0, 0>(); }

//: poll_counter rest_polling finish_polling
HK_DEVICE u32 poll_counter(u32 *counter) {
  return __scoped_atomic_load_n(counter, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}
HK_DEVICE void rest_polling() { __builtin_amdgcn_s_sleep(2); }
HK_DEVICE void finish_polling() {
  __scoped_atomic_thread_fence(__ATOMIC_ACQUIRE, __MEMORY_SCOPE_DEVICE);
}

//: UNTIMED_POLLS
constexpr u32 UNTIMED_POLLS = 1;

//: WAVES_END_ALONE end_wave finish_stores
// ROCm answers a trap by aborting the process, before anything can say why.
constexpr bool WAVES_END_ALONE = true;
// If LLVM knew that this does not return, it would first run the other lanes to the kernel's end.
HK_DEVICE void end_wave() { asm volatile("s_cbranch_execz 1\n\ts_endpgm" ::: "memory"); }
HK_DEVICE void finish_stores() { wait_for<0, 15>(); }

//: CALLS_ROLL
// HIP cannot promise that all of a launch starts at once, in a graph or beside another process.
constexpr bool CALLS_ROLL = true;

//: hold_waves release_waves
// The first wave waits for all of them, between tasks, when shared memory is free. The others go on
// only if it has left them the ticket, and so has not given up.
HK_DEVICE void hold_waves() { shared_write(shared_base<0>(), 0u); }
HK_DEVICE void release_waves(u32 ticket) {
  if (wave_id() == 0)
    shared_write(shared_base<0>(), ticket);
  global_barrier();
  const u32 left = uniform(shared_read<u32, 1>(shared_base<0>()));
  barrier();
  if (left != ticket)
    end_wave();
}

//: release_and_add
// LLVM 22 leaves out the wait for the write-back where nothing else is in flight.
HK_DEVICE void release_and_add(u32 *counter, u32 amount) {
  __scoped_atomic_thread_fence(__ATOMIC_RELEASE, __MEMORY_SCOPE_DEVICE);
  wait_for<0, 15>();
  __scoped_atomic_fetch_add(counter, amount, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

//: drop_word
// It must have arrived by here.
HK_DEVICE void drop_word(u32 word) { asm volatile("" ::"v"(word)); }

//: touch_pieces
// Loads a word of each 16 bytes of some runs of 1 KiB, and drops it. The loads are plain, since
// `nt` would make their lines the first to leave the last-level cache.
template <u32 Count>
HK_DEVICE void touch_pieces(u64 start, u32 lane, u32 step) {
  using Word = __attribute__((address_space(1))) const u32;
  const auto *bytes = (__attribute__((address_space(1))) const char *)start;
  u32 words[Count];
#pragma unroll
  for (u32 i = 0; i < Count; ++i)
    words[i] = *(Word *)(bytes + (lane * 16 + i * step));
  __builtin_amdgcn_sched_barrier(0);
#pragma unroll
  for (u32 i = Count; i-- > 0;)
    drop_word(words[i]);
}

//: touch_within
// Touches nothing unless the word lies within these bytes.
HK_DEVICE u32 touch_within(u64 start, u32 bytes, u32 offset) {
  return __builtin_amdgcn_raw_buffer_load_b32(
      __builtin_amdgcn_make_buffer_rsrc((void *)start, 0, bytes, 0x20000), offset, 0, 0);
}

//: stream_to_shared
// As `copy_to_shared`, with `nt`: the lines pass L1, and are the first to leave the other caches.
HK_DEVICE void stream_to_shared(u32 to, Buffer from, u32 lane, u32 start) {
  __builtin_amdgcn_raw_ptr_buffer_load_lds(from, shared_pointer<void>(u64(to)), 16, lane, start, 0,
                                           2);
}

//: stream_load
template <class V>
HK_DEVICE V stream_load(Buffer from, u32 lane, u32 start) {
  if constexpr (sizeof(V) == 16)
    return __builtin_bit_cast(V, __builtin_amdgcn_raw_buffer_load_b128(from, lane, start, 2));
  else
    return buffer_load<V>(from, lane, start);
}
