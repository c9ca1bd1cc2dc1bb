// Runs a rewrite from the tile dialect to the tile dialect, and prints what it gives.

#include "hkc/Driver/Rewritten.h"

#include "hkc/Frontend/Print.h"
#include "hkc/Gradient/Gradient.h"
#include "hkc/Host/Errors.h"
#include "hkc/Pipeline/Pipeline.h"

using namespace mlir;
using namespace hkc;
using llvm::Expected;

static Expected<std::string> print(ModuleOp module) {
  if (std::optional<std::string> text = printSource(module))
    return *text;
  return reported();
}

Expected<std::string> driver::printRewritten(Session &session, const Request &request,
                                             StringRef target) {
  HKC_LET(module, session.generate(request, target));
  if (failed(runPipeline(
          *module,
          {.target = {target.str()}, .stopAfter = "tile-derive-loops", .hooks = request.hooks})))
    return reported();
  return print(*module);
}

Expected<std::string> driver::printGradient(Session &session, const Request &request,
                                            StringRef target, ArrayRef<std::string> wanted) {
  HKC_LET(module, session.generate(request, target));
  FailureOr<OwningOpRef<ModuleOp>> gradient = deriveGradient(*module, wanted);
  if (failed(gradient))
    return reported();
  return print(**gradient);
}
