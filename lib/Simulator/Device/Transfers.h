// What LDS and global memory instructions have in common: moving a lane's data between memory and
// registers, and the atomic operations.

#ifndef HKC_SIMULATOR_DEVICE_TRANSFERS_H
#define HKC_SIMULATOR_DEVICE_TRANSFERS_H

#include "Device/Lanewise.h"

#include <algorithm>

namespace hkc::sim {

/// The parameters of a memory opcode.
enum TransferParameter : uint8_t { Bytes, Placement, Operation, Stride };

/// How fewer than four bytes relate to their register.
enum PlacementFlag : uint8_t { Signed = 1, LowHalf = 2, HighHalf = 4, KeepsRest = 8 };

/// With ECC on, as it always is on CDNA, a load to one half clears the other. RDNA keeps it.
inline unsigned getPlacement(const Instruction &load) {
  return load.opcode->parameters[Placement] | (load.unused == Unused::Preserve ? KeepsRest : 0);
}

inline void loadLane(Row *rows, unsigned lane, const uint8_t *from, unsigned bytes,
                     unsigned placement) {
  if (bytes >= 4) {
    for (size_t part = 0; part < bytes / 4; ++part)
      rows[part][lane] = loadBytes<uint32_t>(from + 4 * part);
    return;
  }
  uint32_t value = bytes == 1 ? *from : loadBytes<uint16_t>(from);
  if (placement & Signed)
    value = signExtend(value, 8 * bytes);
  uint32_t rest = placement & KeepsRest ? rows[0][lane] : 0;
  rows[0][lane] = placement & HighHalf  ? value << 16 | (rest & 0xFFFF)
                  : placement & LowHalf ? (value & 0xFFFF) | (rest & 0xFFFF0000)
                                        : value;
}

inline void storeLane(const Row *rows, unsigned lane, uint8_t *to, unsigned bytes,
                      unsigned placement) {
  if (bytes >= 4) {
    for (size_t part = 0; part < bytes / 4; ++part)
      storeBytes(to + 4 * part, rows[part][lane]);
    return;
  }
  uint32_t value = rows[0][lane] >> (placement & HighHalf ? 16 : 0);
  if (bytes == 1)
    *to = value;
  else
    storeBytes<uint16_t>(to, value);
}

inline uint64_t getLane(const Row *rows, unsigned lane, unsigned bytes) {
  return rows[0][lane] | (bytes == 8 ? uint64_t(rows[1][lane]) << 32 : 0);
}

enum class Atomic : uint8_t {
  None,
  Swap,
  CompareSwap,
  CompareSwapFloat,
  Add,
  Subtract,
  ReverseSubtract,
  Increment,
  Decrement,
  SignedMin,
  SignedMax,
  Min,
  Max,
  And,
  Or,
  Xor,
  MaskOr,
  FloatAdd,
  FloatMin,
  FloatMax,
  AddF16Pair,
  AddBf16Pair,
};

/// What an atomic leaves in memory. A compare-and-swap compares with `second`.
uint64_t applyAtomic(Atomic operation, unsigned bytes, uint64_t old, uint64_t data,
                     uint64_t second);

} // namespace hkc::sim

#endif
