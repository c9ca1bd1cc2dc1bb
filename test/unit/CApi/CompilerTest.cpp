// The compiler's C API, as far as Python does not reach it.

#include "hkc/compiler.h"

#include "gtest/gtest.h"

#include <array>

namespace {

constexpr std::string_view twoKernels = R"(
kernel fill<V = 1>(out Y: f32[N], scale: f32 = 2) { grid i in tiles(N) { Y[i] = V * scale } }
kernel bump(inout X: i32[N]) { grid i in tiles(N) { X[i] = X[i] + 1 } }
)";

class Compiler : public testing::Test {
protected:
  void SetUp() override { ASSERT_EQ(load("k.tile", twoKernels), HKC_OK); }
  void TearDown() override {
    hkcResultRelease(result);
    hkcSourceRelease(source);
  }

  const HkcResult **next() {
    hkcResultRelease(result);
    return &result;
  }
  HkcStatus load(const char *path, std::string_view text) {
    hkcSourceRelease(std::exchange(source, nullptr));
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size follows.
    return hkcSourceLoad(path, text.data(), text.size(), &source, next());
  }
  std::string emit(const char *kind) {
    options.emit = kind;
    EXPECT_EQ(hkcCompile(source, &options, next()), HKC_OK) << result->rendered;
    return {result->output, result->outputBytes};
  }
  bool says(std::string_view words) const {
    return std::string_view(result->rendered).find(words) != std::string_view::npos;
  }

  HkcSource *source = nullptr;
  const HkcResult *result = nullptr;
  std::array<const char *, 2> targets = {"gfx950", "sm_90a"};
  const char *entry = "fill";
  HkcCompileOptions options{
      .targets = targets.data(), .targetCount = 1, .entries = &entry, .entryCount = 1};
};

TEST_F(Compiler, ListsEntries) {
  const HkcSourceEntry &fill = *hkcSourceEntry(source, 0);
  EXPECT_STREQ(fill.name, "fill");
  EXPECT_FALSE(fill.isDefault);
  ASSERT_EQ(fill.parameterCount, 2U);
  EXPECT_EQ(fill.parameters[0].role, HKC_ROLE_OUT);
  EXPECT_TRUE(fill.parameters[1].hasDefault);
  EXPECT_STREQ(fill.constants[0].name, "V");
  EXPECT_STREQ(fill.sizes[0], "N");
  EXPECT_EQ(hkcSourceEntry(source, 1)->parameters[0].role, HKC_ROLE_INOUT);
  EXPECT_FALSE(hkcSourceEntry(source, 2));
  EXPECT_FALSE(hkcSourceImport(source, 0));
}

TEST_F(Compiler, EmitsEachKind) {
  EXPECT_TRUE(emit("hip").starts_with("// HIP for gfx950"));
  EXPECT_TRUE(emit("object").starts_with("\177ELF"));
  EXPECT_TRUE(emit("schedule").starts_with("schedule fill on gfx950"));
  ASSERT_EQ(load("k.mlir", emit("mlir")), HKC_OK) << result->rendered;
  EXPECT_NE(emit("asm").find("s_endpgm"), std::string::npos);
}

TEST_F(Compiler, MakesABundleByDefault) {
  options = {.targets = targets.data(), .targetCount = 2, .allEntries = 1};
  std::string bytes = emit(nullptr);
  HkcBundle *bundle = nullptr;
  ASSERT_EQ(hkcBundleLoad(bytes.data(), bytes.size(), &bundle), HKC_OK);
  EXPECT_STREQ(hkcBundleTarget(bundle, 1), "sm_90a");
  EXPECT_STREQ(hkcBundleEntry(bundle, 1), "bump");
  hkcBundleRelease(bundle);
}

TEST_F(Compiler, LocatesAnError) {
  ASSERT_EQ(load("dir/bad.tile", "\nkernel 3"), HKC_ERROR_COMPILE);
  EXPECT_FALSE(source);
  ASSERT_EQ(result->diagnosticCount, 1U);
  const HkcDiagnostic &error = result->diagnostics[0];
  EXPECT_EQ(error.severity, HKC_SEVERITY_ERROR);
  EXPECT_EQ(result->rendered,
            "dir/bad.tile:2:8: error: " + std::string(error.text) + "\nkernel 3\n       ^\n");
  EXPECT_STREQ(error.file, "dir/bad.tile");
  EXPECT_EQ(std::pair(error.line, error.column), std::pair(2, 8));
}

TEST_F(Compiler, RefusesWrongCalls) {
  EXPECT_EQ(hkcCompile(nullptr, &options, nullptr), HKC_ERROR_ARGUMENT);
  EXPECT_EQ(hkcCompile(source, nullptr, nullptr), HKC_ERROR_ARGUMENT);
  EXPECT_EQ(hkcSourceOpen(nullptr, &source, nullptr), HKC_ERROR_ARGUMENT);

  HkcNamedArgument argument{"Z", hkcIntArgument(1)};
  EXPECT_EQ(hkcCompileFor(source, &options, &argument, 1, next()), HKC_ERROR_ARGUMENT);
  EXPECT_TRUE(says("no parameter 'Z'"));
  argument = {"Y", hkcTensorArgument({.type = HKC_F32, .rank = 99})};
  EXPECT_NE(hkcCompileFor(source, &options, &argument, 1, next()), HKC_OK);
  EXPECT_TRUE(says("its argument has rank 99")) << result->rendered;

  targets = {"z80", nullptr};
  EXPECT_EQ(hkcCompile(source, &options, next()), HKC_ERROR_COMPILE);
  EXPECT_TRUE(says("hkc: error: unknown target 'z80'"));
  options.targetCount = 2;
  EXPECT_EQ(hkcCompile(source, &options, next()), HKC_ERROR_ARGUMENT);
}

} // namespace
