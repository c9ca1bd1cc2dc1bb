// The printer, on short kernels of the wave dialect.

#include "hkc/Emit/Source.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace {

/// The source of a kernel with this body, or the error.
std::string print(StringRef target, StringRef body) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<hkc::wave::WaveDialect>();
  std::string error;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &found) { error = found.str(); });
  auto module = parseSourceString<ModuleOp>(
      llvm::formatv("wave.kernel @k for \"{0}\" <threads = 64, waves = 1> [] {{ {1} }", target,
                    body)
          .str(),
      &context);
  if (!module)
    return error;
  FailureOr<hkc::Source> source =
      hkc::emitSource(*module->getOps<hkc::wave::KernelOp>().begin(), "", {});
  return succeeded(source) ? source->text : error;
}

TEST(Printer, RefusesWhatTheTargetLacks) {
  EXPECT_TRUE(StringRef(print("sm_90a", "wave.publish")).contains("fence.proxy.async"));
  EXPECT_EQ(print("gfx950", "wave.publish"), "'wave.publish' op has no instruction on gfx950");
  EXPECT_EQ(print("gfx906", "wave.publish"), "'gfx906' is not a target");
  EXPECT_EQ(print("gfx950", R"(
    %i = wave.id lane
    %sum = wave.variable : !wave.variable<1, vector<4xf32>>
    wave.mma "mma_bf16" %sum[%i] += %i, %i : !wave.variable<1, vector<4xf32>>, ui32, ui32, ui32)"),
            "'wave.mma' op has no atom 'mma_bf16' on gfx950");
}

TEST(Printer, RefusesOpenWaits) {
  EXPECT_EQ(print("gfx950", "wave.await 0 pending 0"),
            "'wave.await' op cannot be printed before wave-count-waits has run");
}

TEST(Prelude, TakesAChipsOwnConversionsInPlaceOfTheCommonOnes) {
  constexpr StringLiteral widens = R"(
    %i = wave.id lane
    %narrow = wave.shared_read plain %i : f8E4M3FN
    %wide = tile.map convert %narrow : (f8E4M3FN) -> f32
    wave.shared_write plain %wide, %i : f32)";
  std::string own = print("gfx950", widens), common = print("gfx942", widens);
  EXPECT_TRUE(StringRef(own).contains("cvt_f32_fp8") && !StringRef(own).contains("decode_float"));
  EXPECT_TRUE(StringRef(common).contains("decode_float"));
}

} // namespace
