// The `hkc` command: finds the subcommand, and turns its result into an exit status.

#include "Subcommand.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/StringSaver.h"

using namespace llvm;
using namespace hkc;
using namespace hkc::tool;

Subcommand::Subcommand(StringRef name, StringRef description, Error (*action)())
    : SubCommand(name, description), action(action) {
  all().push_back(this);
}

std::vector<Subcommand *> &Subcommand::all() {
  static std::vector<Subcommand *> commands;
  return commands;
}

cl::desc tool::help(const Twine &text) {
  static BumpPtrAllocator memory;
  return {StringSaver(memory).save(text)};
}

SourceOptions::SourceOptions(Subcommand &command)
    : file(cl::Positional, cl::desc("FILE"), cl::sub(command)),
      kernels("kernel", cl::desc("The kernel or program, where the file has several"),
              cl::value_desc("NAME"), cl::sub(command)),
      defines("D", cl::desc("A compile-time integer, or a size"), cl::value_desc("NAME=INT"),
              cl::Prefix, cl::sub(command)),
      schedules("schedule", cl::desc("Directives, separated by ';', which override the file's"),
                cl::value_desc("TEXT"), cl::sub(command)) {}

Expected<driver::Request> SourceOptions::request() const {
  if (file.empty())
    return usageError("name the file to read");
  HKC_LET(values, parseDefines(defines));
  return driver::Request{.file = file,
                         .entry = kernels.empty() ? "" : kernels[kernels.size() - 1],
                         .defines = values,
                         .schedule = join(schedules, "\n")};
}

ArgumentOptions::ArgumentOptions(Subcommand &command)
    : words(cl::Positional, cl::desc("[PARAM=VALUE]..."), cl::sub(command)) {}

static void printCommands(raw_ostream &out) {
  out << "hkc compiles and runs GPU kernels that are written in a tile language.\n\n"
         "usage: hkc COMMAND FILE [OPTION]...\n\n";
  for (const Subcommand *command : Subcommand::all())
    out << formatv("  {0,-10}{1}\n", command->getName(), command->getDescription());
  out << "\n'hkc COMMAND --help' lists a command's options.\n";
}

static Error dispatch(int argc, char **argv) {
  StringRef name = argc > 1 ? argv[1] : "";
  if (name == "--version") {
    outs() << "hkc " << hkcVersion() << " (LLVM " LLVM_VERSION_STRING ")\n";
    return Error::success();
  }
  if (is_contained({"--help", "-h", "help"}, name)) {
    printCommands(outs());
    return Error::success();
  }
  auto command = find_if(Subcommand::all(), [&](auto *one) { return one->getName() == name; });
  if (command == Subcommand::all().end()) {
    printCommands(errs());
    return usageError(name.empty() ? "name a command" : "unknown command '" + name.str() + "'");
  }
  if (!cl::ParseCommandLineOptions(argc, argv, "", &errs()))
    return usageError("");
  return (*command)->action();
}

extern "C" int hkcMain(int argc, char **argv) {
  InitLLVM llvm(argc, argv);
  setBugReportMsg(
      "hkc crashed. Please report this, with the command and the files that it read.\n");
  return exitStatus(dispatch(argc, argv));
}
