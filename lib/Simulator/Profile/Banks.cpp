// The lane phases of each kind of LDS access, and the count of bank conflicts.

#include "Profile/Banks.h"

#include <algorithm>

namespace hkc::sim {
namespace {

struct Phases {
  unsigned banks;
  /// The phases among lanes 0 to 31, which lanes 32 to 63 repeat. None: all 64 go together.
  uint32_t masks[4];
};

constexpr Phases wholeWave{64, {}}, runsOf32{32, {0xFFFFFFFF}}, wideRunsOf32{64, {0xFFFFFFFF}};
constexpr Phases runsOf16{32, {0x0000FFFF, 0xFFFF0000}};
constexpr Phases runsOf8{32, {0x000000FF, 0x0000FF00, 0x00FF0000, 0xFF000000}};
constexpr Phases scatteredBy8{32, {0x00F0000F, 0x000F00F0, 0xF0000F00, 0x0F00F000}};
constexpr Phases scatteredBy16{64, {0x0FF0F00F, 0xF00F0FF0}};

/// docs/profiling.md says which of these were measured and which are assumed.
const Phases &getPhases(const LdsAccess &access, Architecture architecture) {
  if (access.kind != LdsAccess::Read || isRdna4(architecture))
    return access.bytes <= 4 ? runsOf32 : access.bytes == 8 ? runsOf16 : runsOf8;
  if (architecture != Architecture::Gfx950)
    return access.bytes <= 4 ? runsOf32 : access.bytes == 8 ? runsOf16 : scatteredBy8;
  if (access.bytes <= 8)
    return access.bytes == 8 ? wideRunsOf32 : wholeWave;
  return access.bytes == 12 ? scatteredBy8 : scatteredBy16;
}

/// Lanes that name the same dword share it, unless they update it atomically.
unsigned countCycles(const LdsAccess &access, uint64_t lanes, unsigned banks) {
  constexpr unsigned mostBanks = 64;
  uint32_t seen[mostBanks][waveSize];
  uint8_t counts[mostBanks] = {}, most = 0;
  for (unsigned lane : Lanes(lanes)) {
    uint32_t address = access.addresses[lane];
    for (uint32_t word = address / 4; word <= (address + access.bytes - 1) / 4; ++word) {
      unsigned bank = word & (banks - 1);
      uint32_t *end = seen[bank] + counts[bank];
      if (access.kind != LdsAccess::Update && std::find(seen[bank], end, word) != end)
        continue;
      *end = word;
      most = std::max(most, ++counts[bank]);
    }
  }
  return most;
}

} // namespace

LdsCost getLdsCost(const LdsAccess &access, Architecture architecture) {
  const Phases &phases = getPhases(access, architecture);
  LdsCost cost;
  auto serve = [&](uint64_t lanes) {
    if (unsigned cycles = countCycles(access, lanes & access.lanes, phases.banks)) {
      cost.cycles += cycles;
      cost.conflictCycles += cycles - 1;
    }
  };
  if (phases.masks[0] == 0)
    serve(allLanes);
  for (uint64_t mask : phases.masks)
    if (mask) {
      serve(mask);
      serve(mask << 32);
    }
  return cost;
}

} // namespace hkc::sim
