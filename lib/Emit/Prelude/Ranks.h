// Waits, flags and the meetings of ranks. hkc/Bundle/World.h is the host's side.

//: World
struct World {
  u64 run, done, rank, ranks, nanoseconds, failure, told, stopped;
  i64 distances[64];
  u64 begun[64], met[64];
};

//: on_rank
// The same place in another rank's heap.
template <class T>
HK_DEVICE T *on_rank(const World *world, T *own, u32 peer) {
  return byte_at<T>(own, u64(uniform(world->distances[peer])));
}

//: hear_of_failure
HK_DEVICE u64 hear_of_failure(const World *world) {
  return __scoped_atomic_load_n(&world->told, __ATOMIC_RELAXED, HK_SYSTEM_SCOPE);
}

//: give_up
// Tells the host why, and ends the launch. Where only this wave can be ended, it first tells every
// wave that waits, on any rank, to end too.
HK_DEVICE void give_up(const World *world, u64 reason, u64 peer) {
  if (!world)
    __builtin_trap();
  // A generic pointer might lead to shared memory, which would cost the whole kernel waits.
  using Word = __attribute__((address_space(1))) u64 *;
  auto tell = [](u64 address, u64 value) {
    __scoped_atomic_store_n(Word(address), value, __ATOMIC_RELAXED, HK_SYSTEM_SCOPE);
  };
  u64 why = WAVES_END_ALONE ? hear_of_failure(world) : 0;
  if (!why)
    why = reason | peer << 8 | (world->ranks > 1 ? world->rank + 1 : 0) << 32;
  do
    tell(world->failure, why);
  while (!__scoped_atomic_load_n(Word(world->failure), __ATOMIC_RELAXED, HK_SYSTEM_SCOPE));
  if constexpr (WAVES_END_ALONE) {
#pragma nounroll
    for (u32 rank = 0; rank < world->ranks; ++rank)
      tell(u64(&world->told) + world->distances[rank], why);
    tell(u64(&world->stopped), 1);
    finish_stores();
  }
  end_wave();
}

//: wait_while
// `is_pending` is given the nanoseconds so far. A short wait does nothing but poll and read the
// clock. Without a world, the limit is a minute.
HK_DEVICE void wait_while(auto is_pending, auto rest, auto find_world, u64 reason, u64 peer = 0) {
  bool pending = is_pending(u64(0)), late = false;
#pragma nounroll
  for (u32 polls = 1; pending && polls < UNTIMED_POLLS; ++polls) {
    rest();
    pending = is_pending(u64(0));
  }
  if (!pending)
    return;
  const u64 start = nanoseconds();
  do {
    rest();
    const u64 waited = nanoseconds() - start;
    pending = is_pending(waited);
    if (waited > 1000000) {
      const World *world = find_world();
      const u64 limit = world ? world->nanoseconds : 60000000000;
      // A task that is late because of its own wait has the better reason.
      late = waited > limit + (reason == 5 ? limit / 8 : 0) ||
             (WAVES_END_ALONE && world && hear_of_failure(world));
    }
  } while (pending && !late);
  if (pending)
    give_up(find_world(), reason, peer);
}

//: wait_until
// Returns the first value seen that is at least `least`.
template <int Scope, class T>
HK_DEVICE T wait_until(const World *world, T *address, T least, u64 reason = 1, u64 peer = 0) {
  T seen;
  wait_while(
      [&](u64) {
        return (seen = __scoped_atomic_load_n(address, __ATOMIC_RELAXED, Scope)) < least;
      },
      [] { back_off(); }, [&] { return world; }, reason, peer);
  return seen;
}

//: global_atomic_wait
template <int Scope = HK_DEVICE_SCOPE, class T>
HK_DEVICE T global_atomic_wait(T *base, u64 offset, bool live, T least,
                               const World *world = nullptr) {
  if (live)
    wait_until<Scope>(world, byte_at<T>(base, offset), least);
  return T();
}

//: flag_add flag_wait
// The high bits of a flag name the last run that signalled it; a count from an earlier one is void.
template <int Scope = HK_DEVICE_SCOPE>
HK_DEVICE u64 flag_add(u64 *base, u64 offset, bool live, u64 count, const World *world) {
  if (live && count >> 20)
    give_up(world, 7, 0);
  global_atomic_max<Scope>(base, offset, live, world->run);
  global_atomic_add<Scope>(base, offset, live, count);
  return 0;
}
template <int Scope = HK_DEVICE_SCOPE>
HK_DEVICE u64 flag_wait(u64 *base, u64 offset, bool live, u64 count, const World *world) {
  if (!live || i64(count) <= 0)
    return 0;
  const u64 run = world->run;
  const u64 seen = wait_until<Scope>(world, byte_at<u64>(base, offset), run + count) - run;
  // The count has overflowed, unless the highest bits are set, as a profiler does to pass a wait.
  if (seen >> 20 && !(seen >> 60))
    give_up(world, 7, 0);
  return 0;
}

//: announce
// Lane by lane, raises this rank's element of `slots` in every rank's heap.
HK_DEVICE void announce(const World *world, u64 *slots, u64 value, u32 lane) {
#pragma nounroll
  for (u32 peer = lane; peer < world->ranks; peer += 32)
    global_atomic_max<HK_SYSTEM_SCOPE>(slots + world->rank, u64(world->distances[peer]), true,
                                       value);
}

//: open_run
// The first launch of a run waits here until all ranks have begun it, with the same sizes.
template <bool Acquires>
HK_DEVICE void open_run(World *world, u64 duties0, u64 duties1, u32 workgroup, u32 lane, u32 wave) {
  if (!u8(duties1 >> 32)) {
    if (WAVES_END_ALONE && world->stopped)
      end_wave();
    return;
  }
  if (wave == 0 && lane < 32) {
    const u64 run = world->run, own = run + u32(duties0);
    if (workgroup == 0)
      announce(world, world->begun, own, lane);
#pragma nounroll
    for (u32 peer = lane; peer < world->ranks; peer += 32) {
      const u64 seen = wait_until<HK_SYSTEM_SCOPE>(world, world->begun + peer, run, 2, peer);
      if (seen != own && seen >> 20 == run >> 20)
        give_up(world, 4, peer);
    }
    if constexpr (Acquires)
      acquire_fence<HK_SYSTEM_SCOPE>();
  }
  barrier();
  if (WAVES_END_ALONE && hear_of_failure(world))
    give_up(world, 0, 0);
}

//: close_launch
// The last workgroup to finish meets the other ranks, and ends the run, if this launch is to.
template <bool Releases>
HK_DEVICE void close_launch(World *world, u64 duties0, u64 duties1, u32 lane, u32 wave) {
  const u64 closers = duties0 >> 32, meeting = u32(duties1);
  if (closers == 0)
    return;
  global_barrier();
  if (wave != 0)
    return;
  if constexpr (Releases)
    release_fence<HK_SYSTEM_SCOPE>();
  if (!in_any_lane(global_atomic_add(&world->done, 0, lane == 0, u64(1)) + 1 == closers &&
                   lane == 0))
    return;
  const u64 run = world->run;
  if (meeting != 0 && lane < 32) {
    pass_on_releases();
    announce(world, world->met, run + meeting, lane);
#pragma nounroll
    for (u32 peer = lane; peer < world->ranks; peer += 32)
      wait_until<HK_SYSTEM_SCOPE>(world, world->met + peer, run + meeting, 3, peer);
  }
  // A rank that gave up may still have sent signals, for data that is wrong.
  if (WAVES_END_ALONE && hear_of_failure(world))
    give_up(world, 0, 0);
  global_atomic_xchg(&world->done, 0, lane == 0, u64(0));
  global_atomic_xchg(&world->run, 0, lane == 0 && u8(duties1 >> 40), run + (1 << 20));
}
