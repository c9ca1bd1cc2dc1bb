// Runs emitted CUDA on the host, with each thread as a coroutine.
//
// The instructions are restated from the PTX ISA manual, and share nothing with the compiler's
// atoms. The manual draws some places only in figures; those follow CUTLASS's MMA traits. Copies
// land at once, so waits go unchecked.

#ifndef HKC_TEST_WARPS_H
#define HKC_TEST_WARPS_H

#include <initializer_list>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

namespace host {

constexpr unsigned kLanes = 32, kMostWarps = 32;

/// An instruction's operands come in the order of its text.
struct Operand {
  unsigned long long value;
  void *place = nullptr;
};

template <class T>
Operand in(T value) {
  Operand operand{0};
  memcpy(&operand.value, &value, sizeof(value));
  return operand;
}

template <class T>
Operand out(T &place) {
  return {in(place).value, &place};
}

struct Meeting {
  unsigned arrived, round;
};

inline ucontext_t scheduler, contexts[kMostWarps * kLanes];
inline const Operand *operandsOf[kMostWarps * kLanes];
inline Meeting warps[kMostWarps], everyone;
inline unsigned thread, workgroup, running;
alignas(1024) inline char shared[256 << 10];

/// Waits for `count` threads, of which the last runs `action`.
inline void meet(Meeting &meeting, unsigned count, auto action) {
  unsigned round = meeting.round;
  if (++meeting.arrived == count) {
    action();
    meeting = {0, round + 1};
  }
  while (meeting.round == round)
    swapcontext(&contexts[thread], &scheduler);
}

/// Runs `action` once, on the operands of all the warp's lanes.
inline void together(const Operand *own, auto action) {
  operandsOf[thread] = own;
  meet(warps[thread / kLanes], kLanes, [&] { action(operandsOf + thread / kLanes * kLanes); });
}

using Lanes = const Operand *const *;

struct Type {
  const char *name;
  /// An integer has no exponent.
  unsigned bits, exponent, mantissa;
};

constexpr Type kTypes[] = {{"tf32", 32, 8, 23}, {"bf16", 16, 8, 7}, {"f16", 16, 5, 10},
                           {"e4m3", 8, 4, 3},   {"e5m2", 8, 5, 2},  {"e2m1", 4, 2, 1},
                           {"s8", 8, 0, 0}};

inline Type typeAt(const char *text) {
  for (const Type &type : kTypes)
    if (strncmp(text, type.name, strlen(type.name)) == 0)
      return type;
  abort();
}

/// Of a finite number.
inline double valueOf(unsigned code, const Type &type) {
  if (type.exponent == 0)
    return static_cast<signed char>(code);
  int exponent = int(code >> type.mantissa) % (1 << type.exponent);
  unsigned mantissa = code % (1U << type.mantissa) + (unsigned(exponent > 0) << type.mantissa);
  double size = ldexp(mantissa, exponent + (exponent == 0) - (1 << (type.exponent - 1)) + 1 -
                                    int(type.mantissa));
  return code >> (type.exponent + type.mantissa) & 1 ? -size : size;
}

/// Element `i` of the registers from `first` on, in which each has `bits`.
inline double element(const Operand *first, unsigned i, unsigned bits, const Type &type) {
  auto code = unsigned((first[i * bits / 32].value >> i * bits % 32) % (1ULL << bits));
  if (bits == type.bits)
    return valueOf(code, type);
  // In a byte, `e2m1` lies in the middle, between zeros.
  return code & 0xC3 ? NAN : valueOf(code >> 2, type);
}

/// `mma.sync`, dense, sparse or block-scaled: d, a, b, c, and then metadata or scales.
inline void multiply(const char *opcode, Lanes lanes) {
  bool sparse = strstr(opcode, ".sp"), integer = strstr(opcode, ".s32.");
  const char *types = strstr(opcode, integer ? ".s32." : ".f32.") + 5;
  Type left = typeAt(types), right = typeAt(strchr(types, '.') + 1);
  unsigned depth = strtoul(strstr(opcode, "m16n8k") + 6, nullptr, 10);
  unsigned bits = (sparse ? 512 : 256) / depth, word = 32 / bits;
  unsigned a = 4, b = 8, c = b + (sparse ? 4 : 2), rest = c + 4;
  double matrixA[16][64] = {}, matrixB[64][8] = {};
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    unsigned group = lane / 4, member = lane % 4;
    for (unsigned i = 0; i < 4 * word; ++i) {
      unsigned row = group + 8 * (i / word % 2);
      unsigned k = member * word + i % word + 4 * word * (i / word / 2);
      if (sparse) {
        // A lane gives 16 of k for two rows if they have 16 bits, and else 32 for one.
        unsigned chunk = k / 2;
        unsigned giver = bits == 16 ? 2 * lanes[0][rest + 1].value + chunk / 4 //
                                    : row / 8 + 2 * (chunk / 8);
        unsigned nibble = bits == 16 ? chunk % 4 + 4 * (row / 8) : chunk % 8;
        k = 4 * chunk + (lanes[4 * group + giver][rest].value >> (4 * nibble + 2 * (k % 2))) % 4;
      }
      matrixA[row][k] += element(lanes[lane] + a, i, bits, left);
    }
    for (unsigned i = 0; i < depth / 4; ++i)
      matrixB[member * word + i % word + 4 * word * (i / word)][group] =
          element(lanes[lane] + b, i, bits, right);
  }
  if (const char *vector = strstr(opcode, "scale_vec::")) {
    // Each matrix has its scales, then a selector of bytes, and one of threads.
    unsigned block = depth / strtoul(vector + 11, nullptr, 10);
    auto scale = [&](unsigned first, unsigned lane, unsigned k) {
      unsigned byte = lanes[0][first + 1].value + k / block;
      return ldexp(1, int((lanes[lane][first].value >> 8 * byte) % 256) - 127);
    };
    unsigned pair = lanes[0][rest + 2].value, single = lanes[0][rest + 5].value;
    for (unsigned k = 0; k < depth; ++k) {
      for (unsigned row = 0; row < 16; ++row)
        matrixA[row][k] *= scale(rest, row % 8 * 4 + 2 * pair + row / 8, k);
      for (unsigned column = 0; column < 8; ++column)
        matrixB[k][column] *= scale(rest + 3, column * 4 + single, k);
    }
  }
  for (unsigned lane = 0; lane < kLanes; ++lane)
    for (unsigned i = 0; i < 4; ++i) {
      auto before = unsigned(lanes[lane][c + i].value);
      double sum = integer ? double(int(before)) : __builtin_bit_cast(float, before);
      for (unsigned k = 0; k < depth; ++k)
        sum += matrixA[lane / 4 + 8 * (i / 2)][k] * matrixB[k][lane % 4 * 2 + i % 2];
      Operand result = integer ? in(int(sum)) : in(float(sum));
      memcpy(lanes[lane][i].place, &result.value, 4);
    }
}

/// `ldmatrix.x4`: four registers, and the address of a row.
inline void readMatrices(bool transposed, Lanes lanes) {
  for (unsigned lane = 0; lane < kLanes; ++lane)
    for (unsigned matrix = 0; matrix < 4; ++matrix)
      for (size_t half = 0; half < 2; ++half) {
        size_t across = lane / 4, along = size_t(lane) % 4 * 2 + half;
        size_t address = lanes[size_t(8) * matrix + (transposed ? along : across)][4].value;
        if (address % 16 != 0)
          abort();
        memcpy(static_cast<char *>(lanes[lane][matrix].place) + 2 * half,
               shared + address + 2 * (transposed ? across : along), 2);
      }
}

inline void run(const char *opcode, std::initializer_list<Operand> list) {
  const Operand *operands = list.begin();
  auto is = [&](const char *prefix) { return strncmp(opcode, prefix, strlen(prefix)) == 0; };
  if (is("mma.")) {
    together(operands, [&](Lanes lanes) { multiply(opcode, lanes); });
  } else if (is("ldmatrix.sync.aligned.m8n8.x4")) {
    together(operands, [&](Lanes lanes) { readMatrices(strstr(opcode, ".trans"), lanes); });
  } else if (is("barrier.sync")) {
    meet(everyone, operands[1].value, [] {});
  } else if (is("cp.async.cg") || is("cp.async.ca")) {
    // The statement before it has compared the first two.
    char *to = shared + operands[2].value;
    if (operands[0].value == operands[1].value)
      memset(to, 0, operands[4].value);
    else
      memcpy(to, __builtin_bit_cast(const void *, operands[3].value), operands[4].value);
  } else if (!is("cp.async.commit_group") && !is("cp.async.wait_group")) {
    fprintf(stderr, "warps.h lacks %s\n", opcode);
    abort();
  }
}

inline void launch(unsigned workgroups, unsigned threads, void (*kernel)()) {
  constexpr size_t stackBytes = 128 << 10;
  static void (*body)();
  static bool ended[kMostWarps * kLanes];
  body = kernel;
  char *stacks = static_cast<char *>(malloc(threads * stackBytes));
  for (workgroup = 0; workgroup < workgroups; ++workgroup) {
    memset(shared, 0x55, sizeof(shared));
    memset(ended, 0, sizeof(ended));
    for (thread = 0; thread < threads; ++thread) {
      getcontext(&contexts[thread]);
      contexts[thread].uc_stack.ss_sp = stacks + thread * stackBytes;
      contexts[thread].uc_stack.ss_size = stackBytes;
      contexts[thread].uc_link = &scheduler;
      auto start = [] {
        body();
        ended[thread] = true;
        --running;
      };
      makecontext(&contexts[thread], start, 0);
    }
    for (running = threads; running > 0;)
      for (thread = 0; thread < threads; ++thread)
        if (!ended[thread])
          swapcontext(&scheduler, &contexts[thread]);
  }
  free(stacks);
}

// Clang's builtins, without their prefix.

inline unsigned read_ptx_sreg_tid_x() { return thread; }
inline unsigned read_ptx_sreg_ctaid_x() { return workgroup; }
inline void bar_warp_sync(unsigned) {}

inline unsigned shfl_sync_idx_i32(unsigned, unsigned value, unsigned from, unsigned) {
  Operand own[] = {out(value), in(from)};
  together(own, [](Lanes lanes) {
    for (unsigned lane = 0; lane < kLanes; ++lane)
      memcpy(lanes[lane][0].place, &lanes[lanes[lane][1].value][0].value, 4);
  });
  return value;
}

inline unsigned shfl_sync_bfly_i32(unsigned all, unsigned value, unsigned mask, unsigned last) {
  return shfl_sync_idx_i32(all, value, thread % kLanes ^ mask, last);
}

inline unsigned prmt(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    unsigned selector = selectors >> 4 * i;
    result |= ((selector & 4 ? high : low) >> 8 * (selector % 4)) % 256 << 8 * i;
  }
  return result;
}

} // namespace host

#endif
