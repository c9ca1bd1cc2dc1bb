// Reads and writes vector operands: broadcasts, DPP, SDWA, signs, clamping and the lane mask.

#include "Device/Wave.h"
#include "Isa/Formats.h"

#include <algorithm>

namespace hkc::sim {
namespace {

/// The lane that DPP reads for `lane`, or -1 if there is none.
int getDppSource(const Instruction &in, int lane) {
  int amount = int(in.dppAmount), row = lane & ~15, column = lane & 15;
  switch (in.dpp) {
  case Dpp::None:
    return lane;
  case Dpp::QuadPermute:
    return (lane & ~3) | (amount >> 2 * (lane & 3) & 3);
  case Dpp::RowShiftLeft:
    return column + amount < 16 ? lane + amount : -1;
  case Dpp::RowShiftRight:
    return column >= amount ? lane - amount : -1;
  case Dpp::RowRotateRight:
    return row | ((column - amount) & 15);
  case Dpp::WaveShiftLeft:
    return lane < 63 ? lane + 1 : -1;
  case Dpp::WaveRotateLeft:
    return (lane + 1) & 63;
  case Dpp::WaveShiftRight:
    return lane - 1;
  case Dpp::WaveRotateRight:
    return (lane - 1) & 63;
  case Dpp::RowMirror:
    return lane ^ 15;
  case Dpp::RowHalfMirror:
    return lane ^ 7;
  case Dpp::RowBroadcast:
    return amount == 15 ? row - 1 : lane >= 32 ? 31 : -1;
  case Dpp::RowShare:
    return row | amount;
  case Dpp::RowXor:
    return lane ^ amount;
  case Dpp::Permute8:
    return (lane & ~7) | (amount >> 3 * (lane & 7) & 7);
  }
  return -1;
}

uint64_t getDppLanes(const Instruction &in, uint64_t exec) {
  uint64_t lanes = 0;
  for (unsigned lane : Lanes(exec)) {
    int source = getDppSource(in, int(lane));
    bool valid = in.boundControl || in.dpp == Dpp::Permute8 ||
                 (source >= 0 && (in.fetchesInactive || exec >> source & 1));
    if (valid && in.rowMask >> (lane / 16) & 1 && in.bankMask >> (lane / 4 % 4) & 1)
      lanes |= uint64_t(1) << lane;
  }
  return lanes;
}

struct Field {
  unsigned shift, bits;
};

Field getField(Select select) {
  if (select >= Select::Word0)
    return {16 * (unsigned(select) - unsigned(Select::Word0)), 16};
  return {8 * (unsigned(select) - unsigned(Select::Byte0)), 8};
}

void scaleAndClamp(const Instruction &in, Row *values) {
  auto adjust = [&](auto value) {
    value *= in.outputScale;
    return in.clamp ? clampToUnit(value) : value;
  };
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    uint32_t &bits = values[0][lane];
    if (in.dst.type == Type::F32) {
      bits = std::bit_cast<uint32_t>(adjust(std::bit_cast<float>(bits)));
    } else if (in.dst.type == Type::F16) {
      bits = toF16(adjust(fromF16(bits)));
    } else if (in.dst.type == Type::F64) {
      auto wide = std::bit_cast<uint64_t>(
          adjust(std::bit_cast<double>(bits | uint64_t(values[1][lane]) << 32)));
      bits = wide;
      values[1][lane] = wide >> 32;
    }
  }
}

void insertField(const Instruction &in, const Row &old, Row &values) {
  auto [shift, bits] = getField(in.dst.select);
  uint32_t mask = lowBits(bits) << shift;
  for (unsigned lane = 0; lane < waveSize; ++lane) {
    if (in.unused == Unused::SignExtend)
      values[lane] = uint32_t(signExtend(values[lane], bits)) << shift;
    else
      values[lane] =
          (values[lane] << shift & mask) | (in.unused == Unused::Preserve ? old[lane] & ~mask : 0);
  }
}

void flushSubnormals(Row &values) {
  for (uint32_t &bits : values.lanes)
    bits = std::bit_cast<uint32_t>(flushSubnormal(std::bit_cast<float>(bits)));
}

HKC_SIM_MULTIVERSION void blend(Row &__restrict to, const Row &__restrict from, uint64_t lanes) {
  for (unsigned half = 0; half < 2; ++half) {
    uint32_t mask = lanes >> 32 * half;
    for (unsigned i = 0; i < 32; ++i) {
      uint32_t taken = 0u - (mask >> i & 1), lane = 32 * half + i;
      to[lane] = (from[lane] & taken) | (to[lane] & ~taken);
    }
  }
}

} // namespace

const Row &Wave::materialize(const Instruction &in, unsigned source, Row &spare,
                             unsigned part) const {
  const Operand &operand = in.src[source];
  if (operand.kind != Operand::Vector) {
    std::ranges::fill(spare.lanes, uint32_t(readScalar(operand) >> 32 * part));
  } else if (source == 0 && in.dpp != Dpp::None) {
    const Row &values = row(operand.reg + part);
    for (unsigned lane = 0; lane < waveSize; ++lane) {
      int from = getDppSource(in, int(lane));
      spare[lane] = from >= 0 && (in.fetchesInactive || exec() >> from & 1) ? values[from] : 0;
    }
  } else {
    spare = row(operand.reg + part);
  }

  if (operand.select != Select::Dword) {
    auto [shift, bits] = getField(operand.select);
    for (uint32_t &value : spare.lanes) {
      uint32_t top = value << (32 - shift - bits);
      value = operand.signExtend ? uint32_t(int32_t(top) >> (32 - bits)) : top >> (32 - bits);
    }
  }
  if (flushes(operand))
    flushSubnormals(spare);
  if ((operand.negate || operand.absolute) && (operand.type != Type::F64 || part == 1)) {
    uint32_t sign = operand.type == Type::F16 || operand.type == Type::BF16 ? 1u << 15 : 1u << 31;
    uint32_t keep = operand.absolute ? ~sign : ~0u, flip = operand.negate ? sign : 0;
    for (uint32_t &value : spare.lanes)
      value = (value & keep) ^ flip;
  }
  return spare;
}

void Wave::writeLanes(unsigned number, const Row &values, uint64_t active) {
  if (active == allLanes)
    row(number) = values;
  else
    blend(row(number), values, active);
}

void Wave::write(const Instruction &in, Row *values) {
  uint64_t active = exec();
  if (!(modeBits & mode::keepF32Results) &&
      (in.dst.type == Type::F32 || in.dst.type == Type::PackedF32)) [[unlikely]]
    std::for_each_n(values, in.dst.count, flushSubnormals);
  if (!in.plainResult) {
    if (in.clamp || in.outputScale != 1)
      scaleAndClamp(in, values);
    if (in.dst.select != Select::Dword)
      insertField(in, row(in.dst.reg), values[0]);
    if (in.dpp != Dpp::None)
      active = getDppLanes(in, active);
  }
  // RDNA's scalar unit has some of the vector unit's arithmetic.
  if (in.dst.kind != Operand::Vector) [[unlikely]]
    return writeScalar(in.dst, values[0][0]);
  for (unsigned part = 0; part < in.dst.count; ++part)
    writeLanes(in.dst.reg + part, values[part], active);
}

} // namespace hkc::sim
