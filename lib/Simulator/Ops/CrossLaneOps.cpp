// Instructions that move values between lanes, those that go through the LDS crossbar included.

#include "Device/Lanewise.h"
#include "Device/Launch.h"
#include "Device/Observer.h"

namespace hkc::sim {
namespace {

void readFirstLane(Wave &wave, const Instruction &in) {
  Source<uint32_t> values(wave, in, 0);
  wave.writeScalar(in.dst, values[std::countr_zero(wave.exec()) % wave.lanes]);
}

void readLane(Wave &wave, const Instruction &in) {
  Source<uint32_t> values(wave, in, 0);
  wave.writeScalar(in.dst, values[wave.readScalar(in.src[1]) % wave.lanes]);
}

void writeLane(Wave &wave, const Instruction &in) {
  wave.row(in.dst.reg)[wave.readScalar(in.src[1]) % wave.lanes] = wave.readScalar(in.src[0]);
}

template <unsigned FirstLane>
void countLowerLanes(Wave &wave, const Instruction &in) {
  Source<uint32_t> mask(wave, in, 0), start(wave, in, 1);
  Row result;
  for (unsigned lane = 0; lane < waveSize; ++lane)
    result[lane] = start[lane] + std::popcount(mask[lane] & uint32_t(lowBits(lane) >> FirstLane));
  wave.write(in, &result);
}

/// Exchanges the destination's odd runs of `Run` lanes with the source's even ones. With a run of
/// 0, exchanges the two registers.
template <unsigned Run>
void swapRuns(Wave &wave, const Instruction &in) {
  Row first = wave.row(in.dst.reg), second = wave.row(in.src[0].reg);
  for (unsigned lane = 0; lane < waveSize; ++lane)
    if (!(lane & Run))
      std::swap(first[lane + Run], second[lane]);
  wave.writeLanes(in.dst.reg, first, wave.exec());
  wave.writeLanes(in.src[0].reg, second, wave.exec());
}

/// Each lane takes the one that its nibble of two scalars names, from its own row of 16 or with
/// `Across` from the other. op_sel lets it read inactive lanes, or take 0 for them.
template <unsigned Across>
void permuteRows(Wave &wave, const Instruction &in) {
  uint64_t selects = uint32_t(wave.readScalar(in.src[1])) | wave.readScalar(in.src[2]) << 32;
  Row result = wave.row(in.dst.reg);
  for (unsigned lane : Lanes(wave.exec())) {
    unsigned source = ((lane & 16) ^ Across) | (selects >> 4 * (lane & 15) & 15);
    if (in.opSel & 1 || wave.exec() >> source & 1)
      result[lane] = wave.row(in.src[0].reg)[source];
    else if (in.opSel & 2)
      result[lane] = 0;
  }
  wave.row(in.dst.reg) = result;
}

void swapHalves(Wave &wave, const Instruction &in) {
  auto halfOf = [&](unsigned number, unsigned lane, bool isHigh) {
    return reinterpret_cast<uint16_t *>(&wave.row(number)[lane]) + isHigh;
  };
  for (unsigned lane : Lanes(wave.exec()))
    std::swap(*halfOf(in.src[0].reg, lane, in.opSel & 1), *halfOf(in.dst.reg, lane, in.opSel & 2));
}

/// M0 is added to the source's number or the destination's. Beyond the file, nothing moves.
template <bool Source, bool Destination>
void moveRelative(Wave &wave, const Instruction &in) {
  uint64_t distance = wave.scalars[reg::m0], end = reg::firstVgpr + wave.launch.kernel->registers;
  uint64_t from = in.src[0].reg + Source * distance, to = in.dst.reg + Destination * distance;
  Row spare;
  if (std::max(from, to) < end)
    wave.writeLanes(to, Row(Source ? wave.row(from) : wave.read(in, 0, spare)), wave.exec());
}

void finishShuffle(Wave &wave, const Instruction &in, const Row &result) {
  wave.issue(Counter::Lds);
  wave.writeLanes(in.dst.reg, result, wave.exec());
}

/// An inactive lane reads as zero.
template <typename Function>
void pull(Wave &wave, const Instruction &in, const Operand &data, Function getSource) {
  Row result;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    unsigned source = getSource(lane) % wave.lanes;
    result[lane] = wave.exec() >> source & 1 ? wave.row(data.reg)[source] : 0;
  }
  finishShuffle(wave, in, result);
}

void permuteBackward(Wave &wave, const Instruction &in) {
  const Row &addresses = wave.row(in.src[Address].reg);
  pull(wave, in, in.src[Data0], [&](unsigned lane) { return (addresses[lane] + in.offset) / 4; });
}

void permuteForward(Wave &wave, const Instruction &in) {
  const Row &addresses = wave.row(in.src[Address].reg), &data = wave.row(in.src[Data0].reg);
  Row result = {};
  for (unsigned lane : Lanes(wave.exec()))
    result[(addresses[lane] + in.offset) / 4 % wave.lanes] = data[lane];
  finishShuffle(wave, in, result);
}

void swizzle(Wave &wave, const Instruction &in) {
  constexpr unsigned quadMode = 0x8000, rotateMode = 0xC000, fftMode = 0xE000;
  unsigned pattern = in.immediate, low = pattern & 31, middle = pattern >> 5 & 31;
  pull(wave, in, in.src[0], [&](unsigned lane) -> unsigned {
    unsigned half = lane & 32, local = lane & 31;
    if (pattern >= fftMode)
      return half | reverseBits(local, 5) >> std::popcount(low) | (local & low);
    if (pattern >= rotateMode)
      return half | (local & low) |
             ((pattern >> 10 & 1 ? local - middle : local + middle) & ~low & 31);
    if (pattern >= quadMode)
      return (lane & ~3u) | (pattern >> 2 * (lane & 3) & 3);
    return half | (((local & low) | middle) ^ (pattern >> 10 & 31));
  });
}

} // namespace

void addCrossLaneOpcodes(OpcodeTable &t) {
  t.add("v_readfirstlane_b32", readFirstLane, Unit::Vector, LaneAccess);
  t.add("v_readlane_b32", readLane, Unit::Vector, LaneAccess);
  t.add("v_writelane_b32", writeLane, Unit::Vector, LaneAccess);
  t.add("v_mbcnt_lo_u32_b32", countLowerLanes<0>, Unit::Vector);
  t.add("v_mbcnt_hi_u32_b32", countLowerLanes<32>, Unit::Vector);
  constexpr uint32_t swaps = ReadsDestination | WritesSource;
  t.add("v_swap_b32", swapRuns<0>, Unit::Vector, swaps);
  t.add("v_permlane16_swap_b32", swapRuns<16>, Unit::Vector, swaps | LaneSwap);
  t.add("v_permlane32_swap_b32", swapRuns<32>, Unit::Vector, swaps | LaneSwap);
  t.add("v_swap_b16", swapHalves, Unit::Vector, swaps | OwnModifiers);
  t.add("v_permlane16_b32", permuteRows<0>, Unit::Vector, OwnModifiers | LaneSwap);
  t.add("v_permlanex16_b32", permuteRows<16>, Unit::Vector, OwnModifiers | LaneSwap);
  t.add("v_movrels_b32", moveRelative<true, false>, Unit::Vector, ReadsM0);
  t.add("v_movreld_b32", moveRelative<false, true>, Unit::Vector, ReadsM0);
  t.add("v_movrelsd_b32", moveRelative<true, true>, Unit::Vector, ReadsM0);
  t.add("ds_bpermute_b32", permuteBackward, Unit::Lds);
  t.add("ds_permute_b32", permuteForward, Unit::Lds);
  t.add("ds_swizzle_b32", swizzle, Unit::Lds);
}

} // namespace hkc::sim
