// Puts a pass of its own into hkc's pipeline, and prints the kernel's source. The pass lets every
// exponential use the hardware's quick form, where hkc allows that only if the result is summed.

#include "hkc/Frontend/Frontend.h"
#include "hkc/Pipeline/Lowering.h"
#include "hkc/Pipeline/Pipeline.h"

#include "mlir/Pass/Pass.h"
#include "llvm/Support/SourceMgr.h"

namespace {
struct QuickExponentials : mlir::PassWrapper<QuickExponentials, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(QuickExponentials)

  llvm::StringRef getArgument() const override { return "quick-exponentials"; }

  void runOnOperation() override {
    getOperation()->walk([&](hkc::tile::MapOp map) {
      if (map.getKind() == hkc::tile::MapKind::Exp && hkc::tile::elementOf(map.getType()).isF32())
        map->setAttr(hkc::block::kSummed, mlir::UnitAttr::get(&getContext()));
    });
  }
};
} // namespace

int main(int argc, char **argv) {
  auto file = llvm::MemoryBuffer::getFile(argc == 3 ? argv[1] : "");
  if (!file) {
    llvm::errs() << "usage: own-pass FILE.tile TARGET\n";
    return 2;
  }
  mlir::MLIRContext context;
  llvm::SourceMgr sources;
  hkc::DiagnosticPrinter diagnostics(sources, context, llvm::errs());
  auto unit = hkc::SourceUnit::parse(std::move(*file), sources, context);
  auto module = unit ? unit->generate({}) : nullptr;
  if (!module || failed(hkc::runPipeline(*module, {.stopAfter = "tile-expand"})))
    return 1;

  hkc::PipelineHooks hooks;
  hooks.extend = [](llvm::StringRef pass, mlir::OpPassManager &manager) {
    if (pass == "block-relax-arithmetic")
      manager.addPass(std::make_unique<QuickExponentials>());
  };
  for (auto kernel : module->getOps<hkc::tile::KernelOp>()) {
    auto lowered = hkc::lowerKernel(
        kernel, {.target = argv[2], .facts = hkc::fastestFacts(kernel), .hooks = hooks});
    if (failed(lowered))
      return 1;
    llvm::outs() << lowered->source;
  }
  return 0;
}
