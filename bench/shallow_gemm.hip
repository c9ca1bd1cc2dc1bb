// The timing of a ping-pong GEMM that loads only one tile ahead, and waits for it within the same
// iteration, as the kernel of HipKittens' grid-order experiment does. It is for published.py to
// profile: its traffic and its instructions are a GEMM's, but its LDS addresses and results are not.

#define EACH(i, count) _Pragma("unroll") for (u32 i = 0; i < count; ++i)

constexpr u32 rows = 192, columns = 256, depth = 64, chiplets = 8;
// A wave's share, in MFMAs.
constexpr u32 down = rows / 2 / 16, across = columns / 4 / 16;

/// Each chiplet takes runs of `chunk` tiles.
DEVICE u32 dealInChunks(u32 id, u32 total, u32 chunk) {
  u32 turn = id / chiplets, round = chiplets * chunk;
  u32 moved = turn / chunk * round + id % chiplets * chunk + turn % chunk;
  return (total < round ? moved < total : id < total / round * round) ? moved : id;
}

extern "C" __attribute__((global, amdgpu_flat_work_group_size(512, 512))) void
shallow(const bf16 *a, const bf16 *b, bf16 *c, u32 size, u32 window, u32 chunk) {
  u32 wave = __builtin_amdgcn_readfirstlane(TID / 64), lane = TID % 64;
  u32 high = size / rows, wide = size / columns, id = dealInChunks(BID, high * wide, chunk);
  u32 top = id / (window * wide) * window, rest = id % (window * wide);
  u32 height = high - top < window ? high - top : window;
  u32 m = (top + rest % height) * rows, n = rest / height * columns;

  vec<bf16, 8> operands[across + down];
  vec<f32, 4> sums[down][across] = {};
  auto fetch = [&](u32 k) {
    EACH(i, (columns + rows) / 64) {
      u64 row = 64 * i;
      const bf16 *from = row < columns ? b + (n + row) * size : a + (m + row - columns) * size;
      asm volatile("s_mov_b32 m0, %2\ns_nop 0\nglobal_load_lds_dwordx4 %0, %1"
                   :
                   : "v"(TID / 8 * size * 2 + TID % 8 * 16), "s"(from + k),
                     "s"(k / depth % 2 * 65536 + i * 8192 + wave * 1024));
    }
  };
  auto read = [&] {
    EACH(i, across + down) {
      asm volatile("ds_read_b128 %0, %1" : "=v"(operands[i]) : "v"(lane * 16));
    }
  };
  auto multiply = [&] {
    asm volatile("s_barrier\ns_waitcnt lgkmcnt(0)\ns_setprio 1");
    EACH(i, down * across) {
      asm volatile("v_mfma_f32_16x16x32_bf16 %0, %1, %2, %0"
                   : "+v"(sums[i / across][i % across])
                   : "v"(operands[across + i / across]), "v"(operands[i % across]));
    }
    asm volatile("s_setprio 0\ns_barrier");
  };

  fetch(0);
  asm volatile("s_waitcnt vmcnt(0)\ns_barrier");
  if (wave >= 4)
    asm volatile("s_barrier");
  for (u32 next = depth; next <= size; next += depth) {
    read();
    if (next < size)
      fetch(next);
    multiply();
    read();
    asm volatile("s_waitcnt vmcnt(0)");
    multiply();
  }
  m += wave / 4 * rows / 2 + lane / 16 * 4;
  n += wave % 4 * columns / 4 + lane % 16;
  EACH(i, down * across * 4) {
    u32 y = i / 4 / across, x = i / 4 % across;
    c[u64(m + 16 * y + i % 4) * size + n + 16 * x] = sums[y][x][i % 4];
  }
}
