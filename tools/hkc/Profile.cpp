// The options of `hkc profile`.

#include "hkc/Profile/Profile.h"

#include "Subcommand.h"
#include "hkc/Bundle/World.h"

using namespace llvm;
using namespace hkc;

namespace {

Error act();
tool::Subcommand command("profile", "Estimate a kernel's speed on an AMD chip, and what limits it",
                         act);
tool::SourceOptions source(command);
tool::ArgumentOptions arguments(command);
cl::opt<std::string> chip("chip", tool::help(listOf(chipNames())), cl::value_desc("CHIP"),
                          cl::sub(command));
cl::opt<bool> asJson("json", cl::desc("Print one JSON object, with counts for each instruction"),
                     cl::sub(command));
cl::opt<bool> exact("exact", cl::desc("Run all the arithmetic and every workgroup, with checks"),
                    cl::sub(command));
cl::opt<std::string> trace("trace", cl::desc("Write a Perfetto trace of one compute unit's waves"),
                           cl::value_desc("FILE"), cl::sub(command));

cl::opt<int> ranks("ranks", cl::desc("Estimate for this many GPUs, each linked to every other"),
                   cl::value_desc("N"), cl::init(1), cl::sub(command));

Error act() {
  if (ranks < 1 || ranks > bundle::mostSharingRanks)
    return usageError("--ranks is from 1 to " + Twine(bundle::mostSharingRanks));
  HKC_LET(request, source.request());
  HKC_LET(assignments, arguments.assignments());
  return driver::profile({request, assignments, chip, asJson, exact, trace, ranks});
}

} // namespace
