// The options of `hkc run`.

#include "hkc/Run/Run.h"

#include "Subcommand.h"
#include "hkc/Bundle/World.h"
#include "hkc/Host/Device.h"

using namespace llvm;
using namespace hkc;

namespace {

Error act();
tool::Subcommand command("run", "Run a kernel, a program or a bundle on tensors in files", act);
tool::SourceOptions source(command);
tool::ArgumentOptions arguments(command);
cl::opt<std::string> device("device", tool::help(join(deviceNames(), ", ") + " or ref"),
                            cl::value_desc("DEVICE"), cl::init("auto"), cl::sub(command));
cl::opt<bool> check("check", cl::desc("Also run the interpreter, and compare"), cl::sub(command));
cl::opt<double> tolerance("tolerance", cl::desc("The relative error that --check allows"),
                          cl::sub(command));
cl::opt<uint64_t> seed("seed", cl::desc("Seeds the inputs that are left out"), cl::value_desc("N"),
                       cl::sub(command));
cl::opt<uint64_t>
    maxSteps("max-steps",
             cl::desc("Stop the interpreter, or a simulated wave, after this many; 0: never"),
             cl::value_desc("N"), cl::sub(command));

cl::opt<int> ranks("ranks", cl::desc("Drive this many ranks from this process"),
                   cl::value_desc("N"), cl::init(1), cl::sub(command));
cl::opt<double> timeout("timeout", cl::desc("How long a rank may wait for another"),
                        cl::value_desc("SECONDS"), cl::sub(command));

Error act() {
  HKC_LET(request, source.request());
  HKC_LET(assignments, arguments.assignments());
  driver::RunRequest run{.source = request,
                         .assignments = assignments,
                         .device = device,
                         .check = check,
                         .seed = seed,
                         .ranks = ranks};
  if (ranks < 1 || ranks > bundle::mostSharingRanks)
    return usageError("--ranks is from 1 to " + Twine(bundle::mostSharingRanks));
  if (timeout.getNumOccurrences() > 0 && !(run.timeout.emplace(timeout) > 0))
    return usageError("--timeout must be positive");
  if (!(tolerance >= 0))
    return usageError("--tolerance cannot be negative");
  if (tolerance.getNumOccurrences() > 0)
    run.tolerance = tolerance;
  if (maxSteps.getNumOccurrences() > 0) {
    run.maxSteps = maxSteps;
    setenv("HKC_SIM_STEP_LIMIT", std::to_string(maxSteps).c_str(), /*replace=*/1);
  }
  return driver::run(run);
}

} // namespace
