// What an instruction takes of a SIMD, and the documented rates of the memory system.

#ifndef HKC_SIMULATOR_PROFILE_COSTS_H
#define HKC_SIMULATOR_PROFILE_COSTS_H

#include "Chip.h"
#include "Isa/Instruction.h"

namespace hkc::sim {

/// A SIMD has 16 lanes, and the scheduler visits it every fourth clock.
constexpr unsigned issueCycles = 4;

constexpr double l1BytesPerCycle = 128;
constexpr double l2BytesPerCycle = 128;  ///< For each channel.
constexpr double unitBytesPerCycle = 64; ///< From L2 to one compute unit.
/// RDNA's is assumed.
inline double getLlcBytesPerSecond(const Chip &chip) {
  return isRdna(chip.architecture) ? 3 * chip.memoryBytesPerSecond : 17e12;
}
constexpr unsigned memoryChannels = 128; ///< Of the LLC, where the chiplets' atomics meet.

struct Cost {
  unsigned issue = issueCycles; ///< Until the wave, and the port that it used, can issue again.
  unsigned matrix = 0;          ///< Until the matrix unit is free.
  unsigned laneBytes = 0;       ///< Of a vector memory instruction, whatever lanes take part.
};

Cost getCost(const Instruction &in, Architecture architecture);

} // namespace hkc::sim

#endif
