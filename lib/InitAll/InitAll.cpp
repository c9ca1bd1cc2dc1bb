// The list of hkc's dialects and passes.

#include "hkc/InitAll.h"

#include "hkc/Conversion/LinalgToTile.h"
#include "hkc/Dialect/Block/Block.h"
#include "hkc/Dialect/Wave/Wave.h"
#include "hkc/GpuBinary/GpuBinary.h"
#include "hkc/Target/Names.h"
#include "hkc/Transforms/Expand.h"
#include "hkc/Transforms/Passes.h"

#include "mlir/Pass/PassRegistry.h"

namespace hkc {
namespace {
struct PipelineOptions : mlir::PassPipelineOptions<PipelineOptions> {
  Option<std::string> target{*this, "target", llvm::cl::desc("The target to compile for"),
                             llvm::cl::init(defaultTargetName().str())};
  Option<bool> general{*this, "general", llvm::cl::desc("Assume nothing of the tensors")};
};
} // namespace

void registerDialects(mlir::DialectRegistry &registry) {
  registerLinalgInputDialects(registry);
  registry
      .insert<tile::TileDialect, block::BlockDialect, wave::WaveDialect, mlir::scf::SCFDialect>();
}

void registerPasses() {
  registerExpandPasses();
  registerGpuBinaryPasses();
  registerLinalgToTilePasses();
  registerLoweringPasses();
  mlir::PassPipelineRegistration<PipelineOptions>(
      "hkc-pipeline", "Lowers the tile dialect to the wave dialect",
      [](mlir::OpPassManager &manager, const PipelineOptions &options) {
        manager.addPass(createExpandPass());
        addLoweringPasses(manager, {options.target, options.general});
      });
}

} // namespace hkc
