// Issue costs, from the manuals and AMD's matrix instruction calculator.

#include "Profile/Costs.h"
#include "Device/Transfers.h"

namespace hkc::sim {

/// A SIMD has 32 lanes and issues in every clock, but nothing beside a WMMA. Hints and waits take
/// no time of their own.
static Cost getRdnaCost(const Instruction &in) {
  constexpr unsigned quarterRate = 4, doubleRate = 32;
  if (in.unit == Unit::Matrix)
    return {in.passes * issueCycles, in.passes * issueCycles};
  if (in.unit == Unit::Memory)
    return {1, 0, in.lanes * std::max<unsigned>(in.opcode->parameters[Bytes], 4)};
  if (in.isPaired || (in.unit == Unit::Control && !in.is(Branch | Barrier | NoFallThrough)))
    return {0};
  return {in.unit != Unit::Vector               ? 1
          : in.dst.type == Type::F64            ? doubleRate
          : in.is(Transcendental | QuarterRate) ? quarterRate
                                                : 1};
}

Cost getCost(const Instruction &in, Architecture architecture) {
  if (isRdna(architecture))
    return getRdnaCost(in);
  bool isGfx950 = architecture == Architecture::Gfx950;
  if (in.unit == Unit::Matrix) {
    unsigned cycles = in.passes * issueCycles;
    // f32 and f64 inputs leave no room for vector work beside them.
    return {in.pipe != MatrixPipe::Narrow ? cycles
            : in.isSparse                 ? 2 * issueCycles
                                          : issueCycles,
            cycles};
  }
  if (in.unit == Unit::Memory)
    return {.laneBytes = waveSize * std::max<unsigned>(in.opcode->parameters[Bytes], 4)};
  if (in.unit != Unit::Vector)
    return {in.waitStates * issueCycles};
  unsigned slots = in.dst.type == Type::F64 && isGfx950 ? 2 : 1;
  if (in.is(Transcendental))
    slots *= isGfx950 && in.dst.type != Type::F64 ? 2 : 4;
  else if (in.is(QuarterRate))
    slots = 4;
  return {slots * issueCycles};
}

} // namespace hkc::sim
