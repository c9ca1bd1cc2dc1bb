// Wraps LLVM's C interface to the disassembler.

#include "Device/Disassembler.h"
#include "Support.h"

#include "llvm-c/Disassembler.h"
#include "llvm-c/Target.h"

#include <mutex>

namespace hkc::sim {

Disassembler::Disassembler(Architecture architecture) : architecture(architecture) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUDisassembler();
  });
  // With this feature, the halves of RDNA's registers have names.
  context = LLVMCreateDisasmCPUFeatures("amdgcn-amd-amdhsa", getName(architecture),
                                        isRdna(architecture) ? "+real-true16" : "", nullptr, 0,
                                        nullptr, nullptr);
}

Disassembler::~Disassembler() { LLVMDisasmDispose(context); }

/// Illegal encodings that LLVM 22 crashes on: a literal in an instruction that has no room for one,
/// an operand of the two f8f6f4 MFMAs that is no vector register, and SDWA's reserved selectors.
static bool crashesLlvm(const uint8_t *bytes) {
  constexpr unsigned literal = 255, sdwa = 249, vop3 = 0x34, mubuf = 0x38, mtbuf = 0x3a;
  constexpr unsigned vopc = 0x3e, scalePrefix = 0xd3ac, firstAfterCompares = 0x100,
                     readLane = 0x289;
  auto field = [bits = loadBytes<uint64_t>(bytes)](unsigned first, unsigned count) {
    return bits >> first & lowBits(count);
  };
  if (field(16, 16) == scalePrefix + 1 || field(16, 16) == scalePrefix + 2)
    if (!field(40, 1) || !field(49, 1))
      return true;
  bool writesScalar = field(16, 10) < firstAfterCompares || field(16, 10) == readLane;
  if (field(26, 6) == vop3)
    return (writesScalar && field(0, 8) == literal) || field(32, 9) == literal ||
           field(41, 9) == literal || field(50, 9) == literal ||
           (field(16, 16) == scalePrefix && loadBytes<uint16_t>(bytes + 10) != scalePrefix &&
            crashesLlvm(bytes + 8));
  if (field(26, 6) == mubuf || field(26, 6) == mtbuf)
    return field(56, 8) == literal;
  if (field(31, 1) || field(0, 9) != sdwa)
    return false;
  return (field(55, 1) && field(32, 8) == literal) || (field(63, 1) && field(9, 8) == literal) ||
         field(48, 3) == 7 || field(56, 3) == 7 ||
         (field(25, 6) != vopc && (field(40, 3) == 7 || field(43, 2) == 3));
}

unsigned Disassembler::read(std::span<const uint8_t> bytes, std::string &text) {
  // A literal that is cut off crashes it too, so it never sees an end.
  uint8_t padded[32] = {};
  std::memcpy(padded, bytes.data(), std::min(bytes.size(), sizeof(padded)));
  char line[512];
  size_t size = !isRdna(architecture) && crashesLlvm(padded)
                    ? 0
                    : LLVMDisasmInstruction(context, padded, sizeof(padded), 0, line, sizeof(line));
  if (size == 0 || size > bytes.size()) {
    text = formatText(".long 0x%08x", loadBytes<uint32_t>(bytes.data()));
    return 4;
  }
  std::string_view view = line;
  view.remove_prefix(view.find_first_not_of(" \t"));
  view = view.substr(0, view.find(';'));
  text = view.substr(0, view.find_last_not_of(" \n") + 1);
  return size;
}

} // namespace hkc::sim
