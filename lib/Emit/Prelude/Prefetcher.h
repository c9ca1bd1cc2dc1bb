// The wave of a worker that brings its tasks' streams to L2 before they are read. It follows
// Scheduler.h, and goes through the same plan without waiting for any event. So memory stays busy
// while the other waves finish a task, or wait to start one.
//
// The prefetcher gets at most PREFETCH_LEAD bytes ahead of them, since L2 must keep those until
// they are read. Their count of bytes is rough, so it starts afresh with each task that has
// streams.

//: Progress progress
// It lies at the end of shared memory.
struct Progress {
  // The other waves': how many tasks they have begun, and the bytes of the last one so far.
  u32 begun, streamed;
  // The prefetcher's: the same, but with the bytes of all tasks; and by a task's number, in
  // rotation, what those were at its start.
  u32 task, bytes, starts[LANES];
  alignas(16) u32 sink[4 * LANES];
};
HK_DEVICE shared_pointer<volatile Progress> progress() {
  return shared_pointer<volatile Progress>(u64(shared_base<SHARED_BYTES - 1024>()));
}

//: PRODUCER_COUNTS
// A producer, if the worker has one, makes all the reads that are counted.
constexpr bool PRODUCER_COUNTS = THREADS > (WAVES + 1) * LANES;

//: begin_streaming
// It is called once more at the end, which lets the prefetcher go whatever was counted.
HK_DEVICE void begin_streaming() {
  if (PRODUCER_COUNTS ? lane_id() == 0 : is_first_thread()) {
    progress()->streamed = 0;
    progress()->begun = progress()->begun + 1;
  }
}

//: streamed
HK_DEVICE void streamed(u32 bytes) {
  shared_add(u32(u64(&progress()->streamed)), PRODUCER_COUNTS || is_first_thread(), bytes);
}

//: prefetch
HK_DEVICE void prefetch(const void *base, u64 offset, u64 stride, u32 rows, u32 bytes) {
  const u32 task = progress()->task, before = progress()->bytes;
  i32 tasks, lead;
  while (true) {
    const u32 begun = progress()->begun;
    tasks = i32(task - begun);
    lead = i32(before - progress()->starts[begun % LANES] - progress()->streamed);
    if (in_any_lane(tasks < 0 || (tasks < i32(LANES) && lead < PREFETCH_LEAD)))
      break;
    back_off();
  }
  progress()->bytes = before + rows * bytes;
  if (in_any_lane(tasks > 0 || (tasks == 0 && lead >= 0)))
    prefetch_rows(u32(u64(&progress()->sink)), byte_at<char>(base, offset), stride, rows, bytes);
}

//: is_prefetcher
// Every thread of the worker asks this, first of all.
HK_DEVICE bool is_prefetcher() {
  if (wave_id() == WAVES)
    progress()->starts[0] = progress()->begun = progress()->streamed = progress()->task =
        progress()->bytes = 0;
  barrier_with_producer();
  return wave_id() == WAVES;
}

//: prefetch_stage
// `turn` is as a worker's. A stage without streams has no `run`.
HK_DEVICE void prefetch_stage(u32 &turn, u32 workers, const Stage &stage, auto... run) {
#pragma nounroll
  for (; turn < stage.tasks; turn += workers)
    if constexpr (sizeof...(run) > 0) {
      const u32 task = progress()->task + 1;
      wave_barrier();
      progress()->task = task;
      progress()->starts[task % LANES] = progress()->bytes;
      (run(turn), ...);
    }
  turn -= stage.tasks;
}
