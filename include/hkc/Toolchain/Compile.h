// Turns header-free HIP or CUDA into code that a driver loads, without leaving the process.
//
// Clang writes assembly text, and the code object is assembled from that same text, so the listing
// that a user reads and the audit counts is the code that runs.

#ifndef HKC_TOOLCHAIN_COMPILE_H
#define HKC_TOOLCHAIN_COMPILE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hkc::toolchain {

/// A place in the user's own source. Line 0 means unknown.
struct Position {
  std::string file;
  unsigned line = 0, column = 0;
};

struct Source {
  std::string target;
  /// What messages and the line table call `text`.
  std::string name;
  std::string text;
  /// The position behind each line of `text`, line 1 first. It becomes the DWARF line table.
  std::vector<Position> origins;
  /// What follows the target's flags, each behind a space.
  std::string flags;
};

struct Message {
  enum class Severity : uint8_t { Error, Warning, Note };
  Severity severity = Severity::Error;
  std::string text;
  /// In `Source::text`; 0 if the message has no place.
  unsigned line = 0, column = 0;
};

/// A C++ type, as far as a caller must agree on it.
struct CType {
  enum class Kind : uint8_t { Bool, Signed, Unsigned, Float, Pointer, Other };
  Kind kind = Kind::Other;
  unsigned bytes = 0, alignment = 1;
  /// Tells `__bf16` from `_Float16`.
  bool isBfloat = false;
  std::string spelling;
};

struct Signature {
  CType result;
  std::vector<CType> parameters;
  /// A template, whose types are left out.
  bool generic = false;
  /// A kernel, or a function that kernels may call.
  bool onDevice = false;
  unsigned line = 0;
};

struct Compilation {
  /// AMDGCN assembly or PTX; nothing after an error.
  std::optional<std::string> assembly;
  std::vector<Message> messages;
  /// The functions defined at file scope, by name. Known even after an error.
  std::multimap<std::string, Signature> functions;
};

/// Runs Clang, which sees no file but `source`.
Compilation compile(const Source &source);

/// Assembles and links AMDGCN assembly into a code object.
///
/// LLD resets every `llvm::cl` option of the process, so read them before calling this.
llvm::Expected<std::string> link(llvm::StringRef target, llvm::StringRef assembly);

} // namespace hkc::toolchain

#endif
