// Keeps a command from destroying a file that it should not.
//
// A command notes each file that it reads, and claims each that it will write, in any order. Files
// are told apart by what they are, whatever links or spellings lead to them.

#ifndef HKC_HOST_GUARD_H
#define HKC_HOST_GUARD_H

#include "llvm/Support/Error.h"

namespace hkc {

enum class FileFormat : uint8_t {
  /// It replaces no file that holds anything.
  Unknown,
  Npy,
  Safetensors,
  Bundle,
  Elf,
  Mlir,
  DeviceSource,
  Header,
  Assembly,
  Schedule,
  Depfile,
  Trace,
  Plan,
  Html,
  Svg,
  Report,
};

struct FileUse {
  std::string path;
  /// For messages: "the source", "'X'", "-o". A file may be rewritten for the purpose for which it
  /// was read, as an `inout` tensor's is.
  std::string purpose;
  /// One tensor of the file, if the rest is neither used nor lost.
  std::string part;
};

llvm::Error noteInput(const FileUse &input);

/// Refuses to replace an input, another output, or a file of another format. Standard output, a
/// device and a pipe have nothing to lose, and neither has an empty path.
llvm::Error claimOutput(const FileUse &output, FileFormat format);
bool isClaimed(llvm::StringRef path);

/// Where a write to `path` lands, even if no file is there yet.
std::string resolvePath(llvm::StringRef path);

} // namespace hkc

#endif
