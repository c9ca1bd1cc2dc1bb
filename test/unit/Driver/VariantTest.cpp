// How the driver treats a back end that misbehaves. This file takes the real one's place.

#include "hkc/Variants/Variant.h"

#include "hkc/Target/Target.h"

#include "mlir/AsmParser/AsmParser.h"
#include "gtest/gtest.h"

using namespace hkc;
using namespace hkc::driver;

static std::function<void(int shrink, LoweredKernel &)> behaviour;
static int lowerings = 0;

/// A loop that keeps `values` floats alive in each lane. 1,024 threads leave it 128 registers.
static std::string loopWith(int values) {
  return llvm::formatv(R"(
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(1024, 1024))) void k(float *A) {{
      float v[{0}] = {{};
      #pragma nounroll
      for (int trip = 0; trip < A[0]; ++trip)
        #pragma unroll
        for (int i = 0; i < {0}; ++i)
          asm volatile("v_add_f32 %0, %0, %0" : "+v"(v[i]));
    })",
                       values);
}

mlir::FailureOr<LoweredKernel> hkc::lowerKernel(tile::KernelOp kernel,
                                                const LoweringOptions &options) {
  LoweredKernel lowered{.source = loopWith(1), .symbol = "k", .arguments = {{.parameter = "A"}}};
  lowered.settled = mlir::parseAttribute("#hkc.schedule<waves = 16>", kernel.getContext());
  for (auto axis : kernel.getAxes().getAsRange<tile::AxisAttr>())
    lowered.tileSizes[axis.getId().str()] = 64;
  ++lowerings;
  behaviour(options.shrink, lowered);
  return lowered;
}

namespace {

/// The schedule that the driver settles on, or else its error.
std::string compileWith(decltype(behaviour) backEnd) {
  behaviour = std::move(backEnd);
  lowerings = 0;
  std::unique_ptr<Session> session = cantFail(Session::open(INPUT));
  Instance instance = cantFail(session->instantiate({}, "gfx942"));
  std::string errors;
  mlir::ScopedDiagnosticHandler capture(&session->context(),
                                        [&](mlir::Diagnostic &error) { errors += error.str(); });
  auto compiled = expectedToOptional(compileVariant(instance, {}));
  return compiled ? compiled->variant.schedule : errors;
}

/// Each attempt keeps the next of these numbers of values alive, and the last is repeated.
std::string compileKeeping(const std::vector<int> &values) {
  return compileWith([&](int shrink, LoweredKernel &lowered) {
    int count = values[std::min<size_t>(shrink, values.size() - 1)];
    lowered.source = loopWith(count);
    lowered.schedule = std::to_string(count);
  });
}

TEST(Variant, ShrinksUntilTheLoopStopsSpilling) {
  EXPECT_EQ(compileKeeping({100, 50}), "100");
  EXPECT_EQ(compileKeeping({160, 150, 100, 50}), "100");
}

TEST(Variant, KeepsTheLeastBadOfFourAttempts) {
  EXPECT_EQ(compileKeeping({170, 140, 180, 190, 50}), "140");
}

TEST(Variant, StopsWhenTheScheduleStaysTheSame) {
  EXPECT_EQ(compileKeeping({160}), "160");
  EXPECT_EQ(lowerings, 2);
}

TEST(Variant, RefusesArgumentsThatTheKernelWouldMisread) {
  EXPECT_TRUE(llvm::StringRef(compileWith([](int, LoweredKernel &lowered) {
                lowered.arguments.front().kind = KernelArgument::Kind::Workgroups;
              })).contains("disagree on argument 0 (float *)"));
  EXPECT_TRUE(llvm::StringRef(compileWith([](int, LoweredKernel &lowered) {
                lowered.arguments.push_back(lowered.arguments.front());
              })).contains("disagree on the number of arguments"));
}

} // namespace

TEST(Targets, AreTheSameForTheCompilerAndTheRuntime) {
  for (auto [index, target] : llvm::enumerate(allTargets())) {
    const HkcTarget *launched = hkcTarget(index);
    ASSERT_TRUE(launched);
    EXPECT_EQ(launched->name, target.name);
    EXPECT_STREQ(launched->driver, target.vendor == Target::Vendor::Amd ? "hip" : "cuda");
    EXPECT_EQ(launched->isSimulated != 0, !target.chips.empty());
    EXPECT_EQ(launched->isDefault != 0, target.isDefault);
    EXPECT_EQ(launched->sharedBytes, target.sharedBytes);
  }
  EXPECT_FALSE(hkcTarget(allTargets().size()));
}
