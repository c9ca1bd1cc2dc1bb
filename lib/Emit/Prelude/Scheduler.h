// The scheduler of a persistent kernel. It follows the target's prelude. runtime/Persistent.cpp
// writes the plan and the counters that it reads.
//
// Every workgroup is a worker, and goes through the plan's stages in order. A task waits only for
// earlier stages, and all workers that take part are resident, so no wait is for ever. Each has a
// time limit all the same.

//: HK_INLINED
#define HK_INLINED __attribute__((always_inline))

//: Stage stage_at
// A record holds four words of these fields, the task's arguments, and each group's waits.
struct Stage {
  const u64 *record;
  u32 task, words, points, tasks, wait_span, waits, event_span, events;
};
HK_DEVICE Stage stage_at(const u64 *record) {
  const u64 a = plan_word(record), b = plan_word(record + 1), c = plan_word(record + 2),
            d = plan_word(record + 3);
  return {record, u32(a),       u32(a >> 32), u32(b),      u32(b >> 32),
          u32(c), u32(c >> 32), u32(d),       u32(d >> 32)};
}

//: argument
template <class T>
HK_DEVICE T argument(const Stage &stage, u32 index) {
  const u64 word = plan_word(stage.record + 4 + index);
  if constexpr (__is_pointer(T)) {
    return T((__attribute__((address_space(1))) __remove_pointer(T) *)word);
  } else {
    T value;
    __builtin_memcpy(&value, &word, sizeof(T));
    return value;
  }
}

//: Worker BY_CHIPLETS ONE_DOMAIN
constexpr bool BY_CHIPLETS = true, ONE_DOMAIN = false;
// With `Ranks`, events also pass on what other devices wrote, and what is written to them.
template <bool ByChiplets, bool Ranks = false>
struct Worker {
  u32 *counters;
  // The workers in all, on chiplets with lower ids, and on this one.
  u32 workers, before = 0, peers;
  // Of the chiplet's next tasks, this worker takes the one with this index.
  u32 turn, chiplet = 0;
  // Where the chiplet's share of any stage starts and ends, in parts of 2^32.
  u64 from = 0, to = u64(1) << 32;

  HK_DEVICE Worker(u32 *counters, u32 workers)
      : counters(counters), workers(workers), peers(workers), turn(workgroup_id()) {
    if constexpr (CALLS_ROLL)
      call_roll();
    mark_stage();
  }

  HK_DEVICE void poll(u64 reason, auto is_pending) const {
    using Block = __attribute__((address_space(1))) const World *;
    wait_while(
        is_pending, [] { rest_polling(); },
        [&] { return (const World *)Block(plan_word((const u64 *)counters - 2)); }, reason);
  }

  // A seat changes only once, so all workers agree on it.
  HK_DEVICE bool fill_seat(u32 seat, u32 value) const {
    u32 empty = 0;
    return __scoped_atomic_compare_exchange_n(counters + seat, &empty, value, false,
                                              __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                              __MEMORY_SCOPE_DEVICE);
  }

  // Each worker says where it runs, and counts the others. Nothing is assumed of the placement. If
  // other kernels keep some from starting, those that have a seat close the rest, and share the
  // work.
  HK_DEVICE void call_roll() {
    if constexpr (ByChiplets)
      chiplet = chiplet_id();
    constexpr u32 closed = ~0u;
    const u32 own = chiplet + 1, launched = workers;
    const u64 grace = plan_word((const u64 *)counters - 1);
    const bool may_close =
        in_any_lane(wave_id() == 0 && lane_id() == 0 && fill_seat(workgroup_id(), own)) && grace;
    bool is_over = false;
    workers = peers = turn = 0;
#pragma nounroll
    for (u32 first = 0; first < launched; first += LANES) {
      const u32 other = first + lane_id();
      u32 seat = closed;
      poll(6, [&](u64 waited) {
        const bool is_empty = other < launched && (seat = poll_counter(counters + other)) == 0;
        is_over |= may_close && waited > grace;
        if (is_empty && is_over)
          fill_seat(other, closed);
        return in_any_lane(is_empty);
      });
      if (in_any_lane(other == workgroup_id() && seat == closed))
        end_wave();
      workers += count_lanes(seat != closed);
      before += count_lanes(seat < own);
      peers += count_lanes(seat == own);
      turn += count_lanes(seat == own && other < workgroup_id());
    }
    from = fraction(before);
    to = fraction(before + peers);
  }

  // Of all workers. It is rounded up, so that as many tasks as workers give each worker one.
  HK_DEVICE u64 fraction(u32 some) const {
    const u32 high = (some << 16) / workers, rest = (some << 16) % workers;
    return (u64(uniform(high)) << 16) + uniform(((rest << 16) + workers - 1) / workers);
  }

  // Each wait names the first of a stage's events, and some of them as bits: one for each lane.
  HK_DEVICE void await(const u64 *waits, u32 count) const {
    if (wave_id() == 0) {
      hold_waves();
#pragma nounroll
      for (u32 i = 0; i < count; ++i) {
        const u64 wait = plan_word(waits + i);
        const bool wanted = wait >> 32 >> lane_id() & 1;
        poll(5, [&](u64) {
          return in_any_lane(wanted && poll_counter(counters + u32(wait) + lane_id()) != 0);
        });
      }
      if constexpr (Ranks)
        acquire_fence<HK_SYSTEM_SCOPE>();
      else
        finish_polling();
    }
    release_waves(u32(u64(waits)) | 1);
  }

  // How many of a stage's tasks the chiplet's workers had claimed before this one.
  HK_DEVICE u32 claim(u32 events) const {
    barrier();
    if (wave_id() == 0 && lane_id() == 0)
      shared_write(shared_base<0>(),
                   __scoped_atomic_fetch_add(counters + events - 16 + chiplet, 1u, __ATOMIC_RELAXED,
                                             __MEMORY_SCOPE_DEVICE));
    barrier();
    return uniform(shared_read<u32, 1>(shared_base<0>()));
  }

  // An event counts down to 0. A chiplet's workers first count among themselves, and the last one
  // writes their L2 back for all of them. `share` of the event's tasks are this chiplet's.
  HK_DEVICE void signal(u32 events, u32 event, u32 finished, u32 share) const {
    global_barrier();
    if (wave_id() != 0 || lane_id() != 0)
      return;
    if (ByChiplets && finished < share) {
      u32 *local = counters + events + 32 + 16 * event + chiplet;
      const u32 earlier =
          __scoped_atomic_fetch_add(local, finished, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
      if (earlier + finished < share)
        return;
      finished = share;
    }
    if constexpr (Ranks)
      release_fence<HK_SYSTEM_SCOPE>();
    release_and_add(counters + events + event, -finished);
  }
};

//: group_of
// `task / span`, where that is below 32. No chip has an instruction that divides.
HK_DEVICE u32 group_of(u32 task, u32 span) {
  return count_lanes(u64(task_lane_id() + 1) * span <= task);
}

//: run_stage ON_WAVES ON_UNITS ON_SEATS ON_DEMAND
// Each chiplet has a run of consecutive tasks, and deals them to its workers in turn. So neighbours
// in the grid's order run at the same time, behind the same L2. On demand, only the first round
// is dealt, and a worker that has finished a task claims the next.
//
// A stage on seats has one task for each worker, and a run of those stand for the workgroups of a
// launch. The halves of `points` give how many they are, and the first.
constexpr int ON_UNITS = 0, ON_WAVES = 1, ON_SEATS = 2, ON_DEMAND = 3;
template <int Level, bool ByChiplets, bool Ranks>
HK_DEVICE void run_stage(Worker<ByChiplets, Ranks> &worker, const Stage &stage, auto start,
                         auto run, auto... arguments) {
  (hold_argument(arguments), ...);
  const u32 first = ByChiplets ? u32(stage.tasks * worker.from >> 32) : 0;
  const u32 end = ByChiplets ? u32(stage.tasks * worker.to >> 32) : stage.tasks;
  const u64 *waits = stage.record + 4 + sizeof...(arguments);
  u32 awaited = ~0u, finished = 0, task = uniform(first + worker.turn);
#pragma nounroll
  for (u32 next; task < end; task = next) {
    start(task, arguments...);
    if (const u32 group = group_of(task, stage.wait_span); stage.waits > 0 && group != awaited)
      worker.await(waits + (awaited = group) * stage.waits, stage.waits);
    if constexpr (Level == ON_UNITS || Level == ON_DEMAND) {
      run(task, arguments...);
    } else if constexpr (Level == ON_WAVES) {
      if (const u32 point = task * WAVES + wave_id(); point < stage.points)
        run(point, arguments...);
    } else if (const u32 seat = task - (stage.points >> 16); seat < u16(stage.points)) {
      run(seat, arguments...);
    }
    ++finished;
    next = Level == ON_DEMAND && end - first > worker.peers
               ? first + worker.peers + worker.claim(stage.events)
               : task + worker.peers;

    const u32 event = stage.event_span ? group_of(task, stage.event_span) : 0;
    const u32 from = event * stage.event_span, to = from + stage.event_span;
    const u32 limit = to < end ? to : end;
    if (stage.event_span && next >= limit) {
      worker.signal(stage.events, event, finished, limit - (from > first ? from : first));
      finished = 0;
    } else {
      barrier(); // The next task reuses the shared memory.
    }
  }
  mark_stage();
  worker.turn = Level == ON_DEMAND
                    ? (worker.turn + worker.peers - (end - first) % worker.peers) % worker.peers
                    : task - end;
}
