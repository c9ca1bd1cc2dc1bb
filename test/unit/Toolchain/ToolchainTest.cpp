// Compiles small hand-written kernels, and checks the toolchain's view of them.

#include "hkc/Toolchain/Audit.h"
#include "hkc/Toolchain/Compile.h"

#include "llvm/DebugInfo/DWARF/DWARFContext.h"
#include "llvm/Object/ObjectFile.h"
#include "gtest/gtest.h"

#include <set>

using namespace hkc::toolchain;
using llvm::StringRef;

namespace {

constexpr const char *matrixLoop = R"(
using half4 = _Float16 __attribute__((ext_vector_type(4)));
using float4 = float __attribute__((ext_vector_type(4)));
__attribute__((device)) inline float4 mma(half4 a, half4 b, float4 c) {
  return __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0);
}
extern "C" __attribute__((global)) void k(const half4 *a, float4 *c, int rows, long n) {
  int lane = __builtin_amdgcn_workitem_id_x();
#pragma nounroll
  for (int row = 0; row < rows; ++row) {
    float4 acc = {};
#pragma nounroll
    for (long i = 0; i < n; ++i) {
      half4 x = a[i * 64 + lane + row];
      acc = mma(x, x, mma(x, x, acc));
      __builtin_amdgcn_s_barrier();
    }
    c[row * 64 + lane] = acc;
  }
}
)";

Source matrixSource(const std::string &target) {
  Source source{target, "k.hip", matrixLoop, std::vector<Position>(20)};
  source.origins[13] = {"dir/user.tile", 5, 3};
  source.origins[14] = {"dir/user.tile", 6, 7};
  return source;
}

std::string assemblyOf(const Source &source) {
  Compilation result = compile(source);
  for (const Message &message : result.messages)
    ADD_FAILURE() << message.line << ": " << message.text;
  return result.assembly.value_or("");
}

TEST(Toolchain, CountsTheInnermostMatrixLoop) {
  for (const char *target : {"gfx942", "gfx950"}) {
    Audit result = audit(target, assemblyOf(matrixSource(target)));
    ASSERT_EQ(result.loops.size(), 1U);
    const LoopCounts &loop = result.loops.front();
    EXPECT_EQ(loop.matrix, 2);
    EXPECT_EQ(loop.loads, 1);
    EXPECT_EQ(loop.stores, 0);
    EXPECT_EQ(loop.drains, 1);
    EXPECT_EQ(loop.barriers, 1);
    EXPECT_EQ(loop.position.file, "user.tile");
    EXPECT_EQ(loop.position.line, 6U);
    EXPECT_GT(result.vgprs, 4);
    EXPECT_EQ(result.vgprSpills, 0);
    EXPECT_EQ(result.occupancy, 8);
  }
}

TEST(Toolchain, LineTableSeesThroughHelpers) {
  std::string code = cantFail(link("gfx950", assemblyOf(matrixSource("gfx950"))));
  auto object = cantFail(llvm::object::ObjectFile::createObjectFile({code, "k"}));
  auto dwarf = llvm::DWARFContext::create(*object);
  std::set<std::string> places;
  for (const llvm::object::SectionRef &section : object->sections())
    if (section.isText())
      for (const auto &[address, place] : dwarf->getLineInfoForAddressRange(
               {section.getAddress(), section.getIndex()}, section.getSize(),
               llvm::DILineInfoSpecifier::FileLineInfoKind::RelativeFilePath))
        places.insert(llvm::formatv("{0}:{1}:{2}", place.FileName, place.Line, place.Column));
  EXPECT_TRUE(places.contains("dir/user.tile:6:7"));
  EXPECT_EQ(places.lower_bound("k.hip:5:"), places.lower_bound("k.hip:5;"));
}

TEST(Toolchain, IsRepeatableAndTheListingAssembles) {
  std::string assembly = assemblyOf(matrixSource("gfx942"));
  EXPECT_EQ(cantFail(link("gfx942", assembly)),
            cantFail(link("gfx942", assemblyOf(matrixSource("gfx942")))));
  std::string text = listing(assembly);
  EXPECT_TRUE(StringRef(text).contains("; user.tile:6\n"));
  EXPECT_FALSE(StringRef(text).contains(".debug_"));
  EXPECT_FALSE(llvm::errorToBool(link("gfx942", text).takeError()));
}

TEST(Toolchain, ReadsSignatures) {
  Compilation result = compile(matrixSource("gfx950"));
  const Signature &kernel = result.functions.find("k")->second;
  ASSERT_EQ(kernel.parameters.size(), 4U);
  EXPECT_EQ(kernel.parameters[0].kind, CType::Kind::Pointer);
  EXPECT_EQ(kernel.parameters[2].kind, CType::Kind::Signed);
  EXPECT_EQ(kernel.parameters[2].bytes, 4U);
  EXPECT_EQ(kernel.parameters[3].bytes, 8U);
}

TEST(Toolchain, LocatesErrors) {
  Compilation result = compile({"gfx950", "k.hip", "\nint x = missing;\n"});
  EXPECT_FALSE(result.assembly);
  ASSERT_EQ(result.messages.size(), 1U);
  EXPECT_EQ(result.messages[0].line, 2U);
  EXPECT_EQ(result.messages[0].column, 9U);
}

TEST(Toolchain, RefusesUndefinedFunctions) {
  std::string assembly = assemblyOf({"gfx950", "k.hip", R"(
      extern "C" __attribute__((device)) float absent(float);
      extern "C" __attribute__((global)) void k(float *x) { *x = absent(*x); })"});
  EXPECT_TRUE(StringRef(toString(link("gfx950", assembly).takeError())).contains("absent"));
}

TEST(Toolchain, SurvivesAFatalErrorInTheBackEnd) {
  Compilation result = compile({"gfx950", "k.hip", R"(
      extern "C" __attribute__((device)) float bad(float) __asm("llvm.amdgcn.tanh.f32");
      extern "C" __attribute__((global)) void k(float *x) { *x = bad(*x); })"});
  EXPECT_FALSE(result.assembly);
  EXPECT_FALSE(result.messages.empty());
  EXPECT_FALSE(assemblyOf(matrixSource("gfx950")).empty());
}

TEST(Toolchain, WritesPtx) {
  std::string ptx = assemblyOf({"sm_90a", "k.cu", R"(
      extern "C" __attribute__((global)) void k(float *x, int n) {
      #pragma nounroll
        for (int i = 0; i < n; ++i) { x[i] += 1; asm volatile("{.reg .pred p; bar.sync 0;}"); }
      })"});
  EXPECT_TRUE(StringRef(ptx).contains(".target sm_90a"));
  Audit result = audit("sm_90a", ptx);
  ASSERT_EQ(result.loops.size(), 1U);
  EXPECT_EQ(result.loops[0].loads, 1);
  EXPECT_EQ(result.loops[0].stores, 1);
  EXPECT_EQ(result.loops[0].barriers, 1);
}

} // namespace
