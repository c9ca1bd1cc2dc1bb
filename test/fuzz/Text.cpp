// The parsers of source and of schedules.

#include "Parser.h"

#include "hkc/Frontend/Editing.h"
#include "hkc/Scheduler/Scheduler.h"

#include "mlir/IR/Verifier.h"

using namespace hkc;
using fuzz::require;
using llvm::StringRef;

namespace {

/// A context never forgets a name, so it is replaced now and then.
mlir::MLIRContext &freshContext() {
  static std::unique_ptr<mlir::MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % 256 == 0)
    context = std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED);
  return *context;
}

/// Prints every diagnostic, to nowhere.
struct Compilation {
  mlir::MLIRContext &context = freshContext();
  llvm::SourceMgr sources;
  DiagnosticPrinter printer{sources, context, llvm::nulls()};
};

/// No such folder exists, so a relative import finds nothing on disk.
constexpr StringRef sourcePath = "/dev/null/input.tile";

bool parseSource(StringRef text) {
  // Nor is any other file read.
  if (text.contains("\"/") || text.contains(StringRef("\"\0/", 3)))
    return false;
  Compilation run;
  SourceIndex index(text, sourcePath, false, run.sources, run.context);
  index.visibleAt(text.size() / 2);
  for (SourceIndex::Entry &entry : index.entries)
    require(!entry.module || (succeeded(mlir::verify(*entry.module)) &&
                              succeeded(tile::verifyForm(*entry.module))),
            "the front end's IR is valid");
  std::optional<std::string> once = formatSource(text, sourcePath, run.sources, run.context);
  require(once || !index.parses, "what parses can be formatted");
  require(!once || formatSource(*once, sourcePath, run.sources, run.context) == once,
          "formatting is idempotent");
  return index.parses;
}

bool parseSchedule(StringRef text) {
  constexpr StringRef program = R"(
    kernel gemm(A: bf16[M, K], B: bf16[N, K], out C: f32[M, N]) {
      grid m in tiles(M), n in tiles(N) {
        var acc = f32[m, n](0)
        for k in tiles(K) { acc += dot[k](A[m, k], B[n, k]) }
        C[m, n] = acc
      }
    }
    program square(A: bf16[M, K], out C: f32[M, M]) { gemm(A, A, C) })";
  Compilation run;
  auto unit = SourceUnit::parse(llvm::MemoryBuffer::getMemBuffer(program, sourcePath), run.sources,
                                run.context);
  auto module = unit->generate({.schedule = text.str()});
  if (!module)
    return false;
  Kernel kernel = *module->getOps<tile::KernelOp>().begin();
  bool fits = false;
  for (const Target &target : allTargets())
    fits |= succeeded(setTarget(kernel.op, target.name)) && succeeded(readDirectives(kernel));
  return fits;
}

const fuzz::Parser parsers[] = {{"tile", parseSource}, {"schedule", parseSchedule}};

} // namespace
