// The list of hkc's dialects and passes.

#include "hkc/InitAll.h"

#include "hkc/Conversion/LinalgToTile.h"
#include "hkc/Dialect/Block/Block.h"
#include "hkc/Dialect/Wave/Wave.h"
#include "hkc/GpuBinary/GpuBinary.h"
#include "hkc/Pipeline/Pipeline.h"
#include "hkc/Target/Names.h"

namespace hkc {

void registerDialects(mlir::DialectRegistry &registry) {
  registerLinalgInputDialects(registry);
  registry.insert<tile::TileDialect, HkcDialect, block::BlockDialect, wave::WaveDialect,
                  mlir::scf::SCFDialect>();
}

void registerPasses() {
  registerGpuBinaryPasses();
  registerLinalgToTilePasses();
  registerPipeline();
}

} // namespace hkc
