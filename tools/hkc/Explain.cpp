// The options of `hkc explain`.

#include "hkc/Explain/Explain.h"

#include "Subcommand.h"
#include "hkc/Bundle/World.h"
#include "hkc/Profile/Profile.h"

using namespace llvm;
using namespace hkc;

namespace {

Error act();
tool::Subcommand command("explain", "Write an HTML page that shows what the compiler did, and why",
                         act);
tool::SourceOptions source(command);
tool::ArgumentOptions arguments(command);
cl::opt<std::string> chip("chip",
                          tool::help(listOf(chipNames()) + " (" +
                                     driver::defaultChip(defaultTargetName()) + ")"),
                          cl::value_desc("CHIP"), cl::sub(command));
cl::opt<std::string> target("target", tool::help(listOf(targetNames()) + ", in place of --chip"),
                            cl::value_desc("TARGET"), cl::sub(command));
cl::opt<std::string> output("o", cl::desc("The page to write; standard output by default"),
                            cl::value_desc("OUT"), cl::init("-"), cl::sub(command));
cl::opt<int> ranks("ranks", cl::desc("Estimate for this many GPUs, and show the first"),
                   cl::value_desc("N"), cl::init(1), cl::sub(command));

Error act() {
  if (ranks < 1 || ranks > bundle::mostSharingRanks)
    return usageError("--ranks is from 1 to " + Twine(bundle::mostSharingRanks));
  HKC_LET(request, source.request());
  HKC_LET(assignments, arguments.assignments());
  if (output == "-" && outs().is_displayed())
    return usageError("name the page to write, as in -o page.html");
  return driver::explain({request, assignments, chip, target, output, ranks});
}

} // namespace
