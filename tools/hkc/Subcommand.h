// How a file adds a subcommand to `hkc`.
//
// Linking a kernel resets every `llvm::cl` option, so a subcommand copies its options into a
// request before it does anything else.

#ifndef HKC_TOOLS_SUBCOMMAND_H
#define HKC_TOOLS_SUBCOMMAND_H

#include "hkc/Host/Arguments.h"
#include "hkc/Host/Errors.h"
#include "hkc/Session/Session.h"
#include "hkc/Support/Words.h"
#include "hkc/Target/Names.h"

#include "llvm/Support/CommandLine.h"

namespace hkc::tool {

/// Registers itself.
class Subcommand : public llvm::cl::SubCommand {
public:
  Subcommand(llvm::StringRef name, llvm::StringRef description, llvm::Error (*action)());

  static std::vector<Subcommand *> &all();
  llvm::Error (*action)();
};

/// A description that is put together from lists. It lasts as long as the process.
llvm::cl::desc help(const llvm::Twine &text);

/// `FILE [--kernel NAME] [-D NAME=INT]... [--schedule TEXT]`.
struct SourceOptions {
  explicit SourceOptions(Subcommand &command);

  /// With the last --kernel.
  llvm::Expected<driver::Request> request() const;

  llvm::cl::opt<std::string> file;
  llvm::cl::list<std::string> kernels, defines, schedules;
};

/// `[PARAM=VALUE]...`. Declare it after the SourceOptions.
struct ArgumentOptions {
  explicit ArgumentOptions(Subcommand &command);

  llvm::Expected<Assignments> assignments() const { return parseAssignments(words); }

  llvm::cl::list<std::string> words;
};

} // namespace hkc::tool

#endif
