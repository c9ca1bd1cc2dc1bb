// The wave of a worker that has TMA bring its tasks' constant operands to shared memory. It follows
// Scheduler.h, and goes through the same plan without waiting for any event. So it fills a task's
// rings while the other waves run the task before, or wait for other workers.
//
// Each of those two tasks has a page, and the pages lie at the two ends of shared memory in turn. A
// ring of two slots passes them: the producer opens a page, and the other waves close it. A stage
// that has no producer keeps one page for all of the worker's tasks.

//: Pages open_page
// The first KiB holds the scheduler's word, the slot that is being opened, and the ring. The last
// is the prefetcher's.
constexpr u32 PAGE_BYTES = SHARED_BYTES - 2048;
struct Pages {
  // Of the latest page: its number, its size and its address.
  u32 number = ~0u, bytes = 0, start = 0;

  // Every thread of the worker makes one, first of all.
  HK_DEVICE Pages() {
    if (is_first_thread())
      ring_initialise<2, 1>(slot(0));
    barrier_with_producer();
  }
  static HK_DEVICE u32 slot(u32 page) { return shared_base<16>() + page % 2 * 16; }
  HK_DEVICE void turn(u32 wanted) {
    bytes = wanted;
    start = shared_base<1024>() + (++number % 2 ? PAGE_BYTES - bytes : 0);
  }

  // The producer waits for the page before the last, and for the last if it is in the way.
  HK_DEVICE void reserve(u32 wanted, bool fills) {
    const bool overlaps = fills && bytes + wanted > PAGE_BYTES;
    turn(wanted);
    ring_wait(slot(number) + 8, (number / 2 + 1) % 2);
    if (overlaps)
      ring_wait(slot(number - 1) + 8, (number - 1) / 2 % 2);
    if (fills)
      publish_to_engines();
    shared_write(shared_base<4>(), slot(number));
    wave_barrier();
  }

  HK_DEVICE void enter(u32 wanted) {
    turn(wanted);
    ring_wait(slot(number), number / 2 % 2);
  }
  HK_DEVICE void close() const { ring_release(slot(number)); }
};
HK_DEVICE void open_page() { ring_hand_over(shared_read<u32, 1>(shared_base<4>())); }

//: is_producer
HK_DEVICE bool is_producer() { return wave_id() + 1 == THREADS / LANES; }

//: produce_stage
// `turn` is as a worker's. A stage without a producer has no `run`.
HK_DEVICE void produce_stage(Pages &pages, u32 &turn, u32 workers, const Stage &stage, u32 bytes,
                             auto... run) {
  constexpr bool fills = sizeof...(run) > 0;
#pragma nounroll
  for (; turn < stage.tasks; turn += workers) {
    if (fills || turn < workers)
      pages.reserve(bytes, fills);
    (run(turn), ...);
    if (!fills && turn < workers && elect_lane())
      open_page();
    wave_barrier();
  }
  turn -= stage.tasks;
}
