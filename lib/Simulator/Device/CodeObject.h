// A loaded code object: its image in memory, its decoded instructions, its kernels and its line
// table.

#ifndef HKC_SIMULATOR_DEVICE_CODEOBJECT_H
#define HKC_SIMULATOR_DEVICE_CODEOBJECT_H

#include "Chip.h"
#include "Device/Memory.h"
#include "Isa/Instruction.h"

#include <memory>
#include <vector>

namespace hkc::sim {

class CodeObject;

struct KernelArgument {
  std::string kind; ///< The metadata's .value_kind.
  unsigned offset, size;
  bool isHidden() const { return kind.starts_with("hidden_"); }
};

struct Kernel {
  const CodeObject *code = nullptr;
  std::string name;
  std::vector<KernelArgument> arguments;
  unsigned entry = 0; ///< An instruction's index.
  unsigned argumentBytes = 0, ldsBytes = 0, privateBytes = 0;
  unsigned maxThreads = Chip::maxWorkgroupSize;
  unsigned registers = 0, vgprs = 0; ///< For each lane: in all, and before the first AGPR.
  unsigned userScalars = 0, preloadCount = 0, preloadOffset = 0, threadIdAxes = 1;
  uint16_t properties = 0; ///< Which user scalars it asks for.
  uint32_t floatMode = 0;
  unsigned scalars = 0; ///< The SGPRs that a wave asks for.
  bool wantsWorkgroupId[3] = {};

  /// What to take from an AGPR's number to get the VGPR that is the same register.
  unsigned getAgprShift() const { return reg::firstAgpr - reg::firstVgpr - vgprs; }
};

struct SourceLocation {
  std::string file;
  unsigned line = 0, column = 0;
};

class CodeObject {
public:
  /// Takes an ELF file or a Clang offload bundle. A size of 0 means that the headers give it.
  /// Null, with `error` set, if the image is damaged or is for another architecture; in the second
  /// case `isForOtherChip` is set.
  static std::shared_ptr<CodeObject> load(const void *image, size_t size, const Chip &chip,
                                          std::string &error, bool &isForOtherChip);
  ~CodeObject();

  const Chip &getChip() const { return chip; }
  uint64_t getBase() const { return image.getRange().begin; }
  Range getRange() const { return image.getRange(); }

  std::span<const Instruction> getInstructions() const { return instructions; }
  const Instruction *findInstruction(uint64_t address) const;
  std::span<const Kernel> getKernels() const { return kernels; }
  const Kernel *findKernel(std::string_view name) const;
  /// A global variable's address and size. Empty if there is none.
  Range findVariable(std::string_view name) const;

  const std::string &getText(const Instruction &in) const { return texts[in.index]; }
  /// The innermost frame in a .tile file, or else the innermost one. Its line is 0 if unknown.
  SourceLocation getLocation(const Instruction &in) const;

  /// Where the history describes the instruction, or 0.
  uint32_t &getSite(const Instruction &in) const { return sites[in.index]; }

private:
  friend class Loader;
  struct File;
  explicit CodeObject(const Chip &chip);

  const Chip &chip;
  std::unique_ptr<File> file;
  Mapping image;
  std::vector<Instruction> instructions;
  std::vector<std::string> texts;
  mutable std::vector<uint32_t> sites;
  std::vector<Kernel> kernels;
  std::vector<std::pair<std::string, Range>> variables;
};

} // namespace hkc::sim

#endif
