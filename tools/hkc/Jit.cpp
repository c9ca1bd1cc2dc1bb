// The options of `hkc jit`.

#include "hkc/Driver/Jit.h"

#include "Subcommand.h"

using namespace llvm;
using namespace hkc;

namespace {

Error act();
tool::Subcommand command("jit", "Compile, through the cache, for given shapes and strides", act);
tool::SourceOptions source(command);
tool::ArgumentOptions arguments(command);
cl::opt<std::string> target("target", tool::help(listOf(targetNames())), cl::value_desc("TARGET"),
                            cl::sub(command));
cl::opt<std::string> output("o", cl::desc("The bundle to write"), cl::value_desc("OUT"),
                            cl::sub(command));
cl::opt<bool> signature("signature", cl::desc("Compile nothing; list the entries as JSON"),
                        cl::sub(command));

Error act() {
  HKC_LET(request, source.request());
  if (signature)
    return driver::printSignatures(request);
  HKC_LET(assignments, arguments.assignments());
  if (target.empty() || output.empty())
    return usageError("'hkc jit' needs --target and -o, or --signature");
  return driver::compileForViews(request, assignments, std::string(target), std::string(output));
}

} // namespace
