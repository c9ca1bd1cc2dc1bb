// Gathers the parts and the patterns for each kernel, and walks it.

#include "hkc/Conversion/BlockToWave.h"

#include "Patterns.h"

#include "hkc/Analysis/Forms.h"
#include "hkc/Target/Lowerings.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_CONVERTBLOCKTOWAVEPASS
#include "hkc/Conversion/BlockToWave.h.inc"

static LogicalResult convert(Kernel kernel) {
  WaveBuilder b(withName(kernel->getLoc(), {}), kernel.op);
  IndexAnalysis index(kernel);
  Frame frame(kernel, b);
  Fragments fragments(b);
  Elements elements(kernel, b, index, frame, fragments);
  Addresses addresses(kernel, b, index, frame, fragments, elements);
  AtomLowerings atoms;
  Walker walker(kernel, b, fragments);
  Parts parts{kernel,    kernel.target(), b,         index, frame,
              fragments, elements,        addresses, atoms, walker};
  for (auto [parameter, argument] : llvm::zip(kernel.body().getArguments(), frame.parameters))
    fragments.setScalar(parameter, argument);

  RewritePatternSet patterns(b.getContext());
  for (auto *add :
       {addControlFlowPatterns, addGlobalMemoryPatterns, addOrderingPatterns, addRegisterPatterns,
        addScanPatterns, addSharedMemoryPatterns, addTradePatterns})
    add(patterns, parts);
  std::unique_ptr<Extension> rarePaths = createRarePaths(parts);
  SmallVector<Extension *> extensions{rarePaths.get()};
  offerAtomLowerings(parts);
  for (AtomLowering &atom : atoms.all())
    extensions.push_back(&atom);

  LogicalResult lowered = walker.run(std::move(patterns), extensions);
  (succeeded(lowered) ? kernel.op.getOperation() : frame.result)->erase();
  return lowered;
}

namespace {
struct ConvertBlockToWavePass : impl::ConvertBlockToWavePassBase<ConvertBlockToWavePass> {
  void runOnOperation() override {
    for (Kernel kernel : llvm::to_vector(getOperation().getOps<tile::KernelOp>()))
      if (failed(verifyForm(kernel, Form::Synchronised, getArgument())) || failed(convert(kernel)))
        return signalPassFailure();
    // A program runs on the host, from the signatures that are taken before lowering.
    for (tile::ProgramOp program : llvm::to_vector(getOperation().getOps<tile::ProgramOp>()))
      program.erase();
  }
};
} // namespace

} // namespace hkc
