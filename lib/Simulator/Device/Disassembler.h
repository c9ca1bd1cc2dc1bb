// LLVM's AMDGPU disassembler, reduced to bytes in and text out.

#ifndef HKC_SIMULATOR_DEVICE_DISASSEMBLER_H
#define HKC_SIMULATOR_DEVICE_DISASSEMBLER_H

#include "Chip.h"

#include <span>
#include <string>

namespace hkc::sim {

class Disassembler {
public:
  explicit Disassembler(Architecture architecture);
  Disassembler(const Disassembler &) = delete;
  ~Disassembler();

  /// Returns the size of the first instruction. A word that is none becomes a `.long`.
  unsigned read(std::span<const uint8_t> bytes, std::string &text);

private:
  Architecture architecture;
  void *context;
};

} // namespace hkc::sim

#endif
