// The documented properties of each simulated chip. Constants that were fitted to published
// measurements are in Profile/Fitted.h instead.

#ifndef HKC_SIMULATOR_CHIP_H
#define HKC_SIMULATOR_CHIP_H

#include <cstdint>
#include <string_view>

namespace hkc::sim {

enum class Architecture : uint8_t { Gfx90a, Gfx942, Gfx950, Gfx1100, Gfx1151, Gfx1201 };

constexpr bool isRdna(Architecture architecture) { return architecture >= Architecture::Gfx1100; }
constexpr bool isRdna4(Architecture architecture) { return architecture == Architecture::Gfx1201; }
constexpr bool isRdna3(Architecture architecture) {
  return isRdna(architecture) && !isRdna4(architecture);
}
constexpr unsigned getLanes(Architecture architecture) { return isRdna(architecture) ? 32 : 64; }

const char *getName(Architecture architecture);

struct Chip {
  const char *name;
  const char *productName;
  Architecture architecture;
  unsigned chiplets;
  unsigned unitsPerChiplet;
  unsigned peakMegahertz;
  unsigned watts; ///< The board's power limit.
  unsigned memoryGibibytes;
  double memoryBytesPerSecond;
  unsigned ldsBytes;
  unsigned ldsBlockBytes;
  unsigned l1Bytes = 32 << 10, l2Bytes = 4 << 20, llcBytes = 256 << 20;
  unsigned l2Channels = 16; ///< Of each chiplet.

  static constexpr unsigned mostSimds = 4;
  /// A wave takes SGPRs in blocks, and one more block for the trap handler.
  static constexpr unsigned scalarsPerSimd = 800, scalarBlock = 16;
  static constexpr unsigned maxWorkgroupSize = 1024;
  static constexpr unsigned lineBytes = 128;
  static constexpr unsigned cacheWays = 16;

  unsigned lanes() const { return getLanes(architecture); }
  unsigned simdsPerUnit() const { return isRdna(architecture) ? 2 : mostSimds; }
  unsigned wavesPerSimd() const { return isRdna(architecture) ? 16 : 8; }
  unsigned registersPerLane() const { return isRdna(architecture) ? 1536 : 512; }
  unsigned computeUnits() const { return chiplets * unitsPerChiplet; }

  /// How many such workgroups one compute unit holds at once; 0 if none fits.
  unsigned workgroupsPerUnit(unsigned waves, unsigned registers, unsigned scalars,
                             unsigned lds) const;
  /// What HIP answers, which can be more: it forgets the trap handler, and the blocks of LDS.
  unsigned workgroupsPerUnitByHip(unsigned waves, unsigned registers, unsigned scalars,
                                  unsigned lds) const;
};

/// Takes a chip's name, or an architecture's for its usual chip. Null if there is none.
const Chip *findChip(std::string_view name);

/// The names that findChip takes, for messages.
inline constexpr const char *chipNames =
    "mi210, mi250x, mi300x, mi325x, mi355x, rx7900xtx, strix-halo or rx9070xt";

} // namespace hkc::sim

#endif
