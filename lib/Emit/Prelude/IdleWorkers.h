// Brings tensors to the last-level cache, which all chiplets share. It follows Scheduler.h.
// runtime/Prefetches.cpp decides what is fetched.
//
// A stage's record ends with four words for each prefetch, the address of its common input, and a
// word of counts: the prefetches, the idle workers, and each task's bytes of that input.

//: prefetch_if_idle
// runtime/Prefetches.h says what the fields mean. Four waves with a chunk each keep L1 full.
//
// Where fewer workers have started than were planned, `rank` is wrong, but still no chunk from
// `end` on is touched.
template <bool ByChiplets, bool Ranks>
HK_DEVICE void prefetch_if_idle(const Worker<ByChiplets, Ranks> &worker, const Stage &stage) {
  constexpr u32 chunk_pieces = 8, waves = WAVES < 4 ? WAVES : 4;
  const u32 first_task = ByChiplets ? u32(stage.tasks * worker.from >> 32) : 0;
  const u32 end_task = ByChiplets ? u32(stage.tasks * worker.to >> 32) : stage.tasks;
  if (uniform(first_task + worker.turn) < end_task || task_wave_id() >= waves)
    return;
  const u64 *last = stage.record + stage.words - 2;
  const u32 counts = u32(plan_word(last + 1)), idle = counts >> 16;
  const u32 rank = uniform(worker.before + worker.turn - end_task);
#pragma nounroll
  for (const u64 *entry = last - 4 * u16(counts); entry != last; entry += 4) {
    const u64 address = plan_word(entry), range = plan_word(entry + 1),
              shape = plan_word(entry + 2), steps = plan_word(entry + 3);
    const u32 end = u32(range >> 32), height = u32(shape), lane = task_lane_id();
#pragma nounroll
    for (u32 i = u32(range) + task_wave_id() * idle + rank; i < end; i += waves * idle) {
      const u32 column = i / height, row = i - column * height;
      touch_pieces<chunk_pieces>(address + u64(row) * u32(steps) + column * (steps >> 32), lane,
                                 u32(shape >> 32));
    }
  }
}

//: with_common_input
// Each task first asks for its part of an input that all of them read. They keep pace, and would
// otherwise all wait for HBM at each of its tiles.
HK_DEVICE auto with_common_input(const Stage &stage, auto run) {
  const u64 address = plan_word(stage.record + stage.words - 2);
  const u32 bytes = u32(plan_word(stage.record + stage.words - 1) >> 32);
  return [=](u32 point, auto... arguments) HK_INLINED {
    const u32 word = touch_within(address + point * bytes, bytes,
                                  (task_wave_id() * LANES + task_lane_id()) * 64);
    run(point, arguments...);
    drop_word(word);
  };
}
