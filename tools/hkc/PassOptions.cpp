// Turns MLIR's printing and timing on for each run of the pipeline.

#include "PassOptions.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"

using namespace llvm;
using namespace hkc;
using namespace hkc::tool;

PassOptions::PassOptions(Subcommand &command)
    : beforeAll("mlir-print-ir-before-all", cl::desc("Print the IR before each pass"),
                cl::sub(command)),
      afterAll("mlir-print-ir-after-all", cl::desc("Print the IR after each pass"),
               cl::sub(command)),
      timing("mlir-timing", cl::desc("Print the time that each pass took"), cl::sub(command)),
      before("mlir-print-ir-before", cl::desc("Print the IR before these passes"),
             cl::value_desc("PASS"), cl::CommaSeparated, cl::sub(command)),
      after("mlir-print-ir-after", cl::desc("Print the IR after these passes"),
            cl::value_desc("PASS"), cl::CommaSeparated, cl::sub(command)) {}

namespace {
struct Stopwatch {
  Stopwatch() {
    manager.setEnabled(true);
    manager.setDisplayMode(mlir::DefaultTimingManager::DisplayMode::Tree);
    whole = manager.getRootScope();
  }
  mlir::DefaultTimingManager manager;
  mlir::TimingScope whole;
};
} // namespace

static auto selecting(bool all, std::vector<std::string> names) {
  return [all, names = std::move(names)](mlir::Pass *pass, mlir::Operation *) {
    return all || is_contained(names, pass->getArgument());
  };
}

PipelineHooks PassOptions::hooks() const {
  auto instrument = [printsBefore = selecting(beforeAll, {before.begin(), before.end()}),
                     printsAfter = selecting(afterAll, {after.begin(), after.end()}),
                     stopwatch = timing ? std::make_shared<Stopwatch>()
                                        : nullptr](mlir::PassManager &manager) {
    manager.enableIRPrinting(printsBefore, printsAfter, /*printModuleScope=*/false,
                             /*printAfterOnlyOnChange=*/false);
    if (stopwatch)
      manager.enableTiming(stopwatch->whole);
  };
  return {.instrument = instrument};
}
