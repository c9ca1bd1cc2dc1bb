// The table of chips, and the occupancy rule.

#include "Chip.h"
#include "Support.h"

#include <algorithm>

namespace hkc::sim {

static constexpr Chip chips[] = {
    {"mi210", "MI210", Architecture::Gfx90a, 1, 104, 1700, 300, 64, 1.6e12, 64 << 10, 512, 16 << 10,
     8 << 20, 0, 32},
    // One of its two dies, which HIP shows as a device.
    {"mi250x", "MI250X", Architecture::Gfx90a, 1, 110, 1700, 280, 64, 1.6e12, 64 << 10, 512,
     16 << 10, 8 << 20, 0, 32},
    {"mi300x", "MI300X", Architecture::Gfx942, 8, 38, 2100, 750, 192, 5.3e12, 64 << 10, 512},
    {"mi325x", "MI325X", Architecture::Gfx942, 8, 38, 2100, 1000, 256, 6.0e12, 64 << 10, 512},
    {"mi355x", "MI355X", Architecture::Gfx950, 8, 32, 2400, 1400, 288, 8.0e12, 160 << 10, 1280},
    {"rx7900xtx", "RX 7900 XTX", Architecture::Gfx1100, 1, 96, 2500, 355, 24, 0.96e12, 64 << 10,
     1024, 32 << 10, 6 << 20, 96 << 20, 24},
    {"strix-halo", "Strix Halo", Architecture::Gfx1151, 1, 40, 2900, 120, 96, 0.256e12, 64 << 10,
     1024, 32 << 10, 2 << 20, 32 << 20, 8},
    {"rx9070xt", "RX 9070 XT", Architecture::Gfx1201, 1, 64, 2970, 304, 16, 0.64e12, 64 << 10, 1024,
     32 << 10, 8 << 20, 64 << 20, 32},
};

const char *getName(Architecture architecture) {
  constexpr const char *names[] = {"gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201"};
  return names[unsigned(architecture)];
}

const Chip *findChip(std::string_view name) {
  for (const Chip &chip : chips)
    if (name == chip.name || name == getName(chip.architecture))
      return &chip;
  return nullptr;
}

static unsigned countFitting(const Chip &chip, unsigned waves, unsigned registers, unsigned scalars,
                             unsigned lds) {
  // RDNA has SGPRs for every wave, and deals out VGPRs in larger blocks.
  constexpr unsigned rdnaBlock = 24;
  unsigned fitting =
      isRdna(chip.architecture)
          ? chip.registersPerLane() / roundUp(registers, rdnaBlock)
          : std::min<unsigned>(chip.registersPerLane() / registers,
                               Chip::scalarsPerSimd / roundUp(scalars, Chip::scalarBlock));
  unsigned count = std::min(fitting, chip.wavesPerSimd()) * chip.simdsPerUnit() / waves;
  return lds ? std::min(count, chip.ldsBytes / lds) : count;
}

unsigned Chip::workgroupsPerUnit(unsigned waves, unsigned registers, unsigned scalars,
                                 unsigned lds) const {
  return countFitting(*this, waves, registers, scalars + scalarBlock, roundUp(lds, ldsBlockBytes));
}

unsigned Chip::workgroupsPerUnitByHip(unsigned waves, unsigned registers, unsigned scalars,
                                      unsigned lds) const {
  return countFitting(*this, waves, registers, scalars, lds);
}

} // namespace hkc::sim
