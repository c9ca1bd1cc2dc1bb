// The options of `hkc tune`.

#include "hkc/Tuner/Tune.h"

#include "Subcommand.h"

using namespace llvm;
using namespace hkc;

namespace {

Error act();
tool::Subcommand command("tune", "Search for the fastest schedule", act);
tool::SourceOptions source(command);
tool::ArgumentOptions arguments(command);
cl::opt<std::string> chip("chip", tool::help("Judge by the model of " + listOf(chipNames())),
                          cl::value_desc("CHIP"), cl::sub(command));
cl::opt<std::string> device("device", cl::desc("Measure on a card: hip or cuda"),
                            cl::value_desc("DEVICE"), cl::sub(command));
cl::opt<std::string> stage("stage", cl::desc("Compile candidates, to be measured elsewhere"),
                           cl::value_desc("FOLDER"), cl::sub(command));
cl::opt<std::string> target("target", tool::help("With --stage: " + listOf(targetNames())),
                            cl::value_desc("TARGET"), cl::sub(command));
cl::list<std::string> sweeps("sweep", cl::desc("Tune at each of these values of a size"),
                             cl::value_desc("NAME=A,B,..."), cl::sub(command));
cl::opt<unsigned> budget("budget", cl::desc("The most candidates for each set of sizes (64)"),
                         cl::value_desc("N"), cl::init(64), cl::sub(command));
cl::opt<bool> restart("restart", cl::desc("Ignore the times of earlier runs"), cl::sub(command));
cl::opt<std::string> output("o", cl::desc("Where to write the schedule blocks"),
                            cl::value_desc("OUT"), cl::sub(command));

Error act() {
  HKC_LET(request, source.request());
  HKC_LET(assignments, arguments.assignments());
  return driver::tune({.source = request,
                       .assignments = assignments,
                       .sweeps = sweeps,
                       .chip = chip,
                       .device = device,
                       .stage = stage,
                       .target = target,
                       .budget = budget,
                       .restart = restart,
                       .output = output});
}

} // namespace
