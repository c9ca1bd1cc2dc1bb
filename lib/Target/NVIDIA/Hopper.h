// What Hopper adds to Prelude.h: `stmatrix`, TMA with its producer, and WGMMA.

//: elect_lane
HK_DEVICE bool elect_lane() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

//: HK_WRITE_MATRICES
#define HK_WRITE_MATRICES(name, turn)                                                              \
  HK_DEVICE void name(u32 address, auto value) {                                                   \
    const auto w = __builtin_bit_cast(vec<u32, 4>, value);                                         \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" turn ".shared.b16 [%0], {%1, %2, %3, %4};"        \
                 :                                                                                 \
                 : "r"(address), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3])                        \
                 : "memory");                                                                      \
  }

//: shared_write_matrices
HK_WRITE_MATRICES(shared_write_matrices, "")

//: shared_write_transposed
HK_WRITE_MATRICES(shared_write_transposed, ".trans")

//: publish_to_engines
// Lets the copy engine and the tensor cores see this thread's writes to shared memory.
HK_DEVICE void publish_to_engines() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

//: barrier_with_producer
HK_DEVICE void barrier_with_producer() { asm volatile("barrier.sync 0;" ::: "memory"); }

//: wait_for_turn pass_turn
// Each warpgroup has a barrier, at which it waits and the one before it only arrives.
HK_DEVICE void wait_for_turn(u32 group) {
  asm volatile("barrier.sync %0, 256;" ::"r"(2 + group) : "memory");
}
HK_DEVICE void pass_turn(u32 group) {
  asm volatile("barrier.arrive %0, 256;" ::"r"(2 + group) : "memory");
}

//: shrink_registers grow_registers
template <int N>
HK_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(N));
}
template <int N>
HK_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(N));
}

//: ring_initialise ring_wait ring_reserve ring_release
// Each slot of a ring has a barrier that says it is full and, 8 bytes on, one that says it is
// empty.
template <int Slots, int Fillers>
HK_DEVICE void ring_initialise(u32 ring) {
  for (u32 slot = ring; slot < ring + 16 * Slots; slot += 16)
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], %2; mbarrier.init.shared::cta.b64 [%0 + 8], %1;"
        :
        : "r"(slot), "n"(WAVES), "n"(Fillers)
        : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}
HK_DEVICE void ring_wait(u32 slot, u32 round) {
  u32 over;
  do
    asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                 "selp.u32 %0, 1, 0, p;}"
                 : "=r"(over)
                 : "r"(slot), "r"(round)
                 : "memory");
  while (!over);
}
// In the first round, the wait for the round before passes at once.
HK_DEVICE void ring_reserve(u32 slot, u32 round, u32 bytes) {
  ring_wait(slot + 8, round ^ 1);
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(slot), "r"(bytes)
               : "memory");
}
HK_DEVICE void ring_release(u32 slot) {
  __nvvm_bar_warp_sync(~0u);
  if (lane_id() == 0)
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0 + 8];" ::"r"(slot) : "memory");
}

//: ring_end
// The chip caches barriers, and would write one back over whatever came to lie there next.
template <int Slots>
HK_DEVICE void ring_end(u32 ring) {
  if (wave_id() == WAVES - 1)
    for (u32 i = lane_id(); i < 2 * Slots; i += 32)
      asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(ring + 8 * i) : "memory");
}

//: ring_hand_over
// The one thread that has filled a slot says so.
HK_DEVICE void ring_hand_over(u32 slot) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(slot) : "memory");
}

//: ring_fill
HK_DEVICE void ring_fill(u32 slot) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(slot) : "memory");
}

//: TensorMap HK_CONSTANT HK_BOX
struct alignas(64) TensorMap {
  u64 opaque[16];
};
#define HK_CONSTANT __attribute__((grid_constant)) const
// Operands 3 to 7 are coordinates, of which a box uses as many as its tensor has dimensions.
#define HK_BOX(instruction)                                                                        \
  const u32 c[5] = {corner...};                                                                    \
  if constexpr (sizeof...(corner) == 2)                                                            \
    HK_BOX_OF(instruction("2", "%3, %4"));                                                         \
  else if constexpr (sizeof...(corner) == 3)                                                       \
    HK_BOX_OF(instruction("3", "%3, %4, %5"));                                                     \
  else if constexpr (sizeof...(corner) == 4)                                                       \
    HK_BOX_OF(instruction("4", "%3, %4, %5, %6"));                                                 \
  else                                                                                             \
    HK_BOX_OF(instruction("5", "%3, %4, %5, %6, %7"))
#define HK_BOX_OF(text)                                                                            \
  asm volatile(text::"r"(address), "l"(&map), "r"(slot), "r"(c[0]), "r"(c[1]), "r"(c[2]),          \
               "r"(c[3]), "r"(c[4])                                                                \
               : "memory")

//: prefetch_map
HK_DEVICE void prefetch_map(const TensorMap &map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

//: PlannedMap
// A task's, which lies in the plan. An earlier launch may have had another one there.
struct PlannedMap {
  const TensorMap *map;
  HK_DEVICE operator const TensorMap &() const { return *map; }
};
HK_DEVICE void prefetch_map(PlannedMap planned) {
  asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" ::"l"(planned.map)
               : "memory");
}

//: box_load
#define HK_BOX_LOAD(rank, corner)                                                                  \
  "cp.async.bulk.tensor." rank "d.shared::cluster.global.mbarrier::complete_tx::bytes"             \
  " [%0], [%1, {" corner "}], [%2];"
HK_DEVICE void box_load(u32 address, const TensorMap &map, u32 slot, auto... corner) {
  HK_BOX(HK_BOX_LOAD);
}

//: box_stream
// The constant is the policy that has L2 evict these lines first.
#define HK_BOX_STREAM(rank, corner)                                                                \
  "cp.async.bulk.tensor." rank "d.shared::cluster.global.mbarrier::complete_tx::bytes"             \
  ".L2::cache_hint [%0], [%1, {" corner "}], [%2], 0x12F0000000000000;"
HK_DEVICE void box_stream(u32 address, const TensorMap &map, u32 slot, auto... corner) {
  HK_BOX(HK_BOX_STREAM);
}

//: hand_to_engine
// True in the one lane that may then start a copy of what the wave has written.
HK_DEVICE bool hand_to_engine() {
  publish_to_engines();
  __nvvm_bar_warp_sync(~0u);
  return elect_lane();
}

//: box_store
#define HK_BOX_STORE(rank, corner)                                                                 \
  "cp.async.bulk.tensor." rank "d.global.shared::cta.bulk_group [%1, {" corner "}], [%0];"         \
  "cp.async.bulk.commit_group;"
HK_DEVICE void box_store(u32 address, const TensorMap &map, auto... corner) {
  const u32 slot = 0;
  HK_BOX(HK_BOX_STORE);
}

//: box_add
#define HK_BOX_ADD(rank, corner)                                                                   \
  "cp.reduce.async.bulk.tensor." rank "d.global.shared::cta.add.bulk_group"                        \
  " [%1, {" corner "}], [%0]; cp.async.bulk.commit_group;"
HK_DEVICE void box_add(u32 address, const TensorMap &map, auto... corner) {
  const u32 slot = 0;
  HK_BOX(HK_BOX_ADD);
}

//: wait_for_box_stores
template <int Pending>
HK_DEVICE void wait_for_box_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
  __nvvm_bar_warp_sync(~0u);
}

//: matrix_start
// An address in units of 16 bytes. Were it seen not to change, LLVM would keep every descriptor
// that is made from it in registers of its own.
HK_DEVICE u32 matrix_start(u32 address) { return afresh((address & 0x3FFFF) / 16); }

//: matrix_descriptor
// Swizzled rows of `Row` bytes, in slabs `Slab` bytes apart.
template <u32 Row, u32 Slab>
HK_DEVICE u64 matrix_descriptor(u32 start) {
  constexpr u32 swizzle = Row == 128 ? 1 : Row == 64 ? 2 : 3;
  return __builtin_bit_cast(u64,
                            vec<u32, 2>{start + (Slab / 16 << 16), 8 * Row / 16 | swizzle << 30});
}

//: matrices_begin matrices_commit matrices_wait
HK_DEVICE void matrices_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
HK_DEVICE void matrices_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
HK_DEVICE void matrices_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

//: pin_sparse_index
template <int N>
HK_DEVICE void pin_sparse_index(vec<u16, 2> (&words)[N]) {
#pragma unroll
  for (vec<u16, 2> &pair : words)
    pair = __builtin_bit_cast(vec<u16, 2>, valid_places(pair));
  pin(words);
}

//: add_vector
template <int N>
HK_DEVICE void add_vector(f32 *base, u64 offset, bool live, vec<f32, N> terms) {
  if constexpr (N == 2)
    asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0;"
                 "@p red.relaxed.gpu.global.add.v2.f32 [%0], {%2, %3};}"
                 :
                 : "l"(byte_at<f32>(base, offset)), "r"(u32(live)), "f"(terms[0]), "f"(terms[1]));
  else
    asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0;"
                 "@p red.relaxed.gpu.global.add.v4.f32 [%0], {%2, %3, %4, %5};}"
                 :
                 : "l"(byte_at<f32>(base, offset)), "r"(u32(live)), "f"(terms[0]), "f"(terms[1]),
                   "f"(terms[2]), "f"(terms[3]));
}
