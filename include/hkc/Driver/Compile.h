// `hkc compile`.

#ifndef HKC_DRIVER_COMPILE_H
#define HKC_DRIVER_COMPILE_H

#include "hkc/Session/Session.h"

namespace hkc::driver {

struct CompileRequest {
  /// Its `entry` is unused: `entries` names them, or `allEntries`, or neither for the default one.
  Request source;
  std::vector<std::string> entries;
  bool allEntries = false;
  std::vector<std::string> targets;
  /// As `--emit` spells it. If empty, it follows the ending of `output`.
  std::string emit;
  /// For a gradient: the tensors whose gradients are wanted, if not all.
  std::vector<std::string> wanted;
  /// Standard output if empty.
  std::string output;
  /// Where to write a Makefile rule that lists the imports.
  std::string dependencyFile;
  bool report = false, reportAsJson = false;
  bool spillsAreErrors = false;
};

llvm::Error compile(const CompileRequest &request);

/// Gives the output and writes no file. `emit` must name its kind.
llvm::Expected<std::string> compileInMemory(Session &session, const CompileRequest &request);

} // namespace hkc::driver

#endif
