// Reads a kernel's descriptor from its code object, so that bundles of any release are counted.

#include "Drivers/Occupancy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <elf.h>

namespace hkc::runtime {
namespace {

/// On CDNA, where every wave also has a block of SGPRs for the trap handler.
constexpr int simdsPerUnit = 4, waveSize = 64, scalarsPerSimd = 800, scalarBlock = 16;

constexpr std::array<AmdUnit, 6> units{{{"gfx90a", 64 << 10, 512},
                                        {"gfx942", 64 << 10, 512, 38},
                                        {"gfx950", 160 << 10, 1280, 32},
                                        {"gfx1100", 64 << 10, 1024, 0, true},
                                        {"gfx1151", 64 << 10, 1024, 0, true},
                                        {"gfx1201", 64 << 10, 1024, 0, true}}};

/// The part of an AMDHSA kernel descriptor up to COMPUTE_PGM_RSRC1.
struct Descriptor {
  uint32_t ldsBytes;
  std::array<uint32_t, 11> unused;
  uint32_t resources;

  int countScalars() const { return 8 * (int(resources >> 6 & 15) + 1); }
};

/// Zeros where the file is too short.
template <typename T>
T readAt(std::string_view file, uint64_t offset) {
  T value{};
  if (offset <= file.size() && sizeof(T) <= file.size() - offset)
    std::memcpy(&value, &file[offset], sizeof(T));
  return value;
}

std::optional<Descriptor> findDescriptor(std::string_view file, const std::string &kernel) {
  auto header = readAt<Elf64_Ehdr>(file, 0);
  auto section = [&](uint64_t index) {
    return readAt<Elf64_Shdr>(file, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  std::string name = kernel + ".kd" + '\0';
  for (unsigned index = 0; file.starts_with(ELFMAG) && index < header.e_shnum; ++index) {
    Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_DYNSYM || table.sh_size > file.size())
      continue;
    for (uint64_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
      auto symbol = readAt<Elf64_Sym>(file, table.sh_offset + at);
      uint64_t start = section(table.sh_link).sh_offset + symbol.st_name;
      if (Elf64_Shdr home = section(symbol.st_shndx);
          start < file.size() && file.substr(start).starts_with(name))
        return readAt<Descriptor>(file, home.sh_offset + symbol.st_value - home.sh_addr);
    }
  }
  return std::nullopt;
}

int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

} // namespace

const AmdUnit *findUnit(std::string_view target) {
  const auto *found = std::ranges::find(units, target, &AmdUnit::target);
  return found == units.end() ? nullptr : found;
}

std::optional<int> countByScalarsAndLds(const bundle::Variant &variant, std::string_view target) {
  std::optional<Descriptor> descriptor = findDescriptor(variant.code, variant.symbol);
  const AmdUnit *unit = findUnit(target);
  if (!descriptor || !unit)
    return std::nullopt;
  int64_t scalarBlocks = divideUp(descriptor->countScalars(), scalarBlock) + 1;
  int64_t waves = scalarsPerSimd / (scalarBlocks * scalarBlock) * simdsPerUnit;
  int64_t count = unit->isRdna ? INT32_MAX : waves / divideUp(variant.threads, waveSize);
  int64_t blocks =
      divideUp(int64_t(descriptor->ldsBytes) + variant.dynamicSharedBytes, unit->ldsBlock);
  return int(blocks > 0 ? std::min(count, unit->ldsBytes / unit->ldsBlock / blocks) : count);
}

} // namespace hkc::runtime
