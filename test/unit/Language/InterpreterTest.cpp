// What programs mean: the front end and the interpreter together, against direct computations.

#include "Harness.h"

#include <cmath>

namespace hkc::test {
namespace {

class Language : public testing::Test, public Harness {
protected:
  /// What a kernel with this body and no parameters prints, or else its error.
  std::string show(const std::string &body, const std::string &definitions = "") {
    printed.clear();
    return compile(definitions + "\nkernel k() {\n" + body + "\n}") && run() ? printed : errors;
  }
  bool complains(const std::string &text) { return errors.find(text) != std::string::npos; }
};

TEST_F(Language, GemmIsExactOnRaggedStridedOperands) {
  ASSERT_TRUE(compile(R"(
    kernel gemm(A: f32[B, M, K], W: i8[B, N, K], out C: f32[B, M, N]) {
      grid b in tiles(B), m in tiles(M), n in tiles(N) {
        var acc = f32[b, m, n](0)
        for k in tiles(K) { acc += dot[k](A[b, m, k], W[b, n, k]) }
        C[b, m, n] = acc
      }
    })"))
      << errors;
  constexpr int64_t batches = 3, rows = 7, columns = 11;
  for (int64_t depth : {0, 1, 13}) {
    std::vector<float> a(batches * rows * depth + 1);
    std::vector<int8_t> w(columns * depth + 1);
    for (size_t i = 0; i < a.size(); ++i)
      a[i] = float(i * 7 % 5) - 2;
    for (size_t i = 0; i < w.size(); ++i)
      w[i] = int8_t(i * 3 % 7 - 3);
    std::vector<float> expected(batches * rows * columns);
    for (int64_t i = 0; i < batches * rows * columns; ++i)
      for (int64_t k = 0; k < depth; ++k)
        expected[i] +=
            a[a.size() - 1 - (i / columns * depth + k)] * float(w[k * columns + i % columns]);
    for (int64_t tileSize : {0, 1, 2, 5}) {
      std::vector<float> c(expected.size(), NAN);
      // A runs backwards through memory; W is transposed, and repeats along the batch.
      ASSERT_TRUE(
          run({{"A", HostTensor{&a.back(), {batches, rows, depth}, {-rows * depth, -depth, -1}}},
               {"W", HostTensor{w.data(), {batches, columns, depth}, {0, 1, columns}}},
               {"C", tensor(c, {batches, rows, columns})}},
              tileSize))
          << errors;
      EXPECT_EQ(c, expected);
    }
  }
}

TEST_F(Language, AccessesOutsideATensorLoadZeroAndStoreNothing) {
  ASSERT_TRUE(compile(R"(
    kernel k(I: i32[N], X: i32[2, 2], out Y: i32[N], inout Z: i32[2]) {
      grid i in tiles(N) {
        Y[i] = X[0, I[i]] + atomic_add(Z[I[i]], 10)
        Y[i - 100] = 5
      }
    })"))
      << errors;
  std::vector<int32_t> indices = {-1, 1, 2, 1, INT32_MIN};
  std::vector<int32_t> x = {1, 2, 3, 4};
  std::vector<int32_t> y(5, 9);
  std::vector<int32_t> z = {100, 200, 300};
  ASSERT_TRUE(run(
      {{"I", tensor(indices)}, {"X", tensor(x, {2, 2})}, {"Y", tensor(y)}, {"Z", tensor(z, {2})}}));
  EXPECT_EQ(y, (std::vector<int32_t>{0, 202, 0, 212, 0}));
  EXPECT_EQ(z, (std::vector<int32_t>{100, 220, 300}));
}

TEST_F(Language, IndexArithmeticIsWideWhateverTheOperands) {
  ASSERT_TRUE(compile("kernel k(X: u8[N], i: i32, out Y: u8[3]) {"
                      "Y[0] = X[i * 65536 + 1]; let named = i * 65536 + 1; Y[1] = X[named];"
                      "Y[2] = X[i32(named)] }"));
  std::vector<uint8_t> x = {7};
  std::vector<uint8_t> y(3);
  ASSERT_TRUE(run({{"X", HostTensor{x.data(), {int64_t(1) << 32}, {0}}},
                   {"i", int64_t(40000)},
                   {"Y", tensor(y)}}));
  EXPECT_EQ(y, (std::vector<uint8_t>{7, 7, 0}));
}

TEST_F(Language, TheFirstOfTwoNibblesIsTheLowOne) {
  ASSERT_TRUE(compile("kernel k(X: i4[4], out Y: f4e2m1[3], out Z: i32[4]) {"
                      "axis i = 4; Z[i] = X[i]; Y[i] = f4e2m1(X[i]) }"))
      << errors;
  std::vector<uint8_t> x = {0xf1, 0x87};
  std::vector<uint8_t> y = {0, 0xc0};
  std::vector<int32_t> z(4);
  ASSERT_TRUE(run({{"X", tensor(x, {4})}, {"Y", tensor(y, {3})}, {"Z", tensor(z)}})) << errors;
  EXPECT_EQ(z, (std::vector<int32_t>{1, -1, 7, -8}));
  EXPECT_EQ(y, (std::vector<uint8_t>{0xa2, 0xc7}));
}

TEST_F(Language, OperatorsFollowTheNumberRules) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"-7 / 2", "-4"},
      {"-7 % 2", "1"},
      {"i32(7) / 0", "0"},
      {"cdiv(-7, 2)", "-3"},
      {"-7.5 % 2", "0.5"},
      {"1 / 2.0", "0.5"},
      {"u8(200) + 100", "44"},
      {"u8(200) + i8(100)", "300"},
      {"u32(4000000000) + i32(-1)", "3999999999"},
      {"i32(2147483647) + 1", "-2147483648"},
      {"u4(15) + 2", "1"},
      {"i32(-8) >> 40", "-1"},
      {"u32(8) << 32", "0"},
      {"u64(1) > i32(-1)", "true"},
      {"i64(-1) == u64(-1)", "false"},
      {"0xFFFFFFFFFFFFFFFF", "18446744073709551615"},
      {"u32(255) & ~0xF", "240"},
      {"1 | 2 == 3", "true"},
      {"not 1 > 2 and 2 > 1", "true"},
      {"true + true", "2"},
      {"bf16(1) + 0.001", "1.00100005"},
      {"f64(1) * 0.1", "0.10000000000000001"},
      {"max(nan, f32(2))", "2"},
      {"i32(-1e20)", "-2147483648"},
      {"f8(1000)", "448"},
      {"bitcast<u32>(1.0)", "1065353216"},
      {"bitcast<f32>(0xff800000)", "-inf"},
      {"bitcast<u16>(bf16(1))", "16256"},
      {"largest(f16)", "65504"},
      {"lowest(i8)", "-128"},
      {"where(true, 1, 2.0) / 2", "0.5"},
      {"sqrt(16)", "4"},
      {"1_000 + 0b11", "1003"}};
  for (const auto &[expression, value] : cases)
    EXPECT_EQ(show("print(\"{}\", " + expression + ")"), value + "\n") << expression;
}

TEST_F(Language, ReductionsSeeOnlyLivePositions) {
  EXPECT_EQ(show(R"(for j in tiles(5, 12, size = 4) {
    print("{} {} {} {} {} {}", j.begin, j.end, sum[j](1), min[j](j), argmax[j](-j), sum[j](u8(j + 200))) })"),
            "5 9 4 5 5 826\n9 12 3 9 9 630\n");
  EXPECT_EQ(show(R"(axis j = 0
    print("{} {} {} {} {}", sum[j](j), max[j](f32(j)), min[j](u4(j)), max[j](j > 0), min[j](j > 0)))"),
            "0 -inf 15 false true\n");
}

TEST_F(Language, ReindexingReadsByCoordinate) {
  EXPECT_EQ(
      show(R"(for j in tiles(10, 13, size = 4) { let x = j * 2; print("{}", x[j = j + 1]) })"),
      "22\n24\n0\n");
  EXPECT_EQ(show(R"(axis a = 2; axis b = 3; let x = a * 10 + b
                    print("{} {}", sum[a](x[b = a]), sum[b](x[a = b, b = 2])))"),
            "11 14\n");
}

TEST_F(Language, FunctionsTakeTypesAxesAndFunctions) {
  EXPECT_EQ(show(R"(axis j = 3; print("{} {}", twice(inc, u8, 254), total[j](j, scale = 2)))", R"(
    let STEP = 1
    fn inc(x) { return x + STEP }
    fn twice(f, T, x) { return f(f(T(x))) }
    fn total[i](x, n = 4, scale = 1) { axis d = n; return sum[i, d](x + 0 * d) * scale })"),
            "0 24\n");
}

TEST_F(Language, ReturnsOfDifferentShapesMeet) {
  EXPECT_EQ(show(R"(axis j = 2; for n in 2 { print("{}", pick(n, j)) })",
                 "fn pick(n, x) { if n == 0 { return 0.5 }; return x }"),
            "0.5\n0.5\n0\n1\n");
}

TEST_F(Language, AStepThatIsNotPositiveGivesAnEmptyRange) {
  EXPECT_EQ(show("for s in range(-1, 3) { for i in range(0, 2, s) { print(s, i) } }"),
            "s = 1 i = 0\ns = 1 i = 1\ns = 2 i = 0\n");
}

TEST_F(Language, AnExternFunctionRunsItsReference) {
  EXPECT_EQ(show("axis j = 2; print(f(j, 3))",
                 "extern fn f(a: f32, b: i32) -> f32 { hip \"\"; ref a / 2 + b }"),
            "f(j, 3)[j = 0] = 3\nf(j, 3)[j = 1] = 3.5\n");
  show("print(f())", "extern fn f() -> f32 { hip \"\" }");
  EXPECT_TRUE(complains("give it a 'ref' expression")) << errors;
}

TEST_F(Language, AtomicsGiveTheOldValue) {
  ASSERT_TRUE(compile(R"(kernel k(inout Y: u32[1]) {
    print("{} {} {} {} {} {} {} {}", atomic_cas(Y[0], 1, 9), atomic_cas(Y[0], 5, 6),
          atomic_xchg(Y[0], 12), atomic_and(Y[0], 6), atomic_or(Y[0], 1), atomic_xor(Y[0], 7),
          atomic_max(Y[0], 0xffffffff), atomic_min(Y[0], 3)) })"))
      << errors;
  std::vector<uint32_t> y = {5};
  ASSERT_TRUE(run({{"Y", tensor(y)}}));
  EXPECT_EQ(printed, "5 5 6 12 4 5 2 4294967295\n");
  EXPECT_EQ(y[0], 3U);
}

TEST_F(Language, TheLaunchSolvesAndChecksShapes) {
  ASSERT_TRUE(compile("kernel k(X: i32[2 * F + 1], Y: i32[10 - G, F], s: f32 = 1.5) {"
                      "require F > 1; print(F, G, s) }"))
      << errors;
  std::vector<int32_t> x(100);
  EXPECT_TRUE(run({{"X", tensor(x, {7})}, {"Y", tensor(x, {4, 3})}}));
  EXPECT_EQ(printed, "F = 3 G = 6 s = 1.5\n");
  EXPECT_FALSE(run({{"X", tensor(x, {8})}, {"Y", tensor(x, {4, 3})}}));
  EXPECT_TRUE(complains("'X' must have the shape [7], and has [8]")) << errors;
  EXPECT_FALSE(run({{"X", tensor(x, {3})}, {"Y", tensor(x, {4, 1})}}));
  EXPECT_TRUE(complains("'F > 1' does not hold")) << errors;
  EXPECT_FALSE(run({{"X", tensor(x, {7})}}));
  EXPECT_TRUE(complains("'Y' has no argument")) << errors;
}

TEST_F(Language, AProgramTakesItsKernelsCompileTimeIntegersFromShapes) {
  const std::string source = R"(
    kernel fold<W, SCALE = 2>(X: i32[T, 2 * W], out Y: i32[T, W], bias: i32 = i32(SCALE)) {
      grid t in T { axis w = W; Y[t, w] = X[t, w] + X[t, w + W] + bias }
    }
    program p(X: i32[T, N], out Y: i32[T, N / 4]) {
      temp Half: i32[T, N / 2]
      fold(X, Half)
      fold<SCALE = 100>(Half, Y)
    })";
  EXPECT_FALSE(compile(source));
  std::optional<Defines> defines = unit->inferDefines({}, {{"X", {1, 4}}});
  ASSERT_EQ(defines, (Defines{{"N", 4}}));
  ASSERT_TRUE(compile(source, {.defines = defines.value_or(Defines())})) << errors;
  std::vector<int32_t> x = {1, 2, 3, 4, 10, 20, 30, 40};
  std::vector<int32_t> y(2);
  ASSERT_TRUE(run({{"X", tensor(x, {2, 4})}, {"Y", tensor(y, {2, 1})}})) << errors;
  EXPECT_EQ(y, (std::vector<int32_t>{114, 204}));
}

TEST_F(Language, CompileTimeIntegersComeFromDefinesThenShapesThenDefaults) {
  compile("kernel k<A = 1, B = 2, C = 3, D>(X: f32[A, B], Y: f32[D * C]) {}");
  EXPECT_EQ(unit->inferDefines({.defines = {{"A", 7}}}, {{"X", {5, 6}}, {"Y", {12}}}),
            (Defines{{"A", 7}, {"B", 6}, {"C", 3}, {"D", 4}}));
}

TEST_F(Language, AnUnwrittenTempCanBeAKernelsScratch) {
  ASSERT_TRUE(compile("kernel k(inout S: i32[1]) { S[0] = 4; print(S[0]) }"
                      "program p() { temp T: i32[1]; k(T) }") &&
              run())
      << errors;
  EXPECT_EQ(printed, "S[0] = 4\n");
}

TEST_F(Language, AnEndlessKernelIsStopped) {
  options.maxSteps = 10000;
  show("while true {}");
  EXPECT_TRUE(complains("stopped after 10000 steps")) << errors;
  std::atomic<bool> interrupt = true;
  options.interrupt = &interrupt;
  show("while true {}");
  EXPECT_TRUE(complains("interrupted")) << errors;
}

TEST_F(Language, HugeTilesAreRefused) {
  show("axis a = 1000000; axis b = 1000000; print(sum[a, b](a + b))");
  EXPECT_TRUE(complains("too large for the interpreter")) << errors;
}

} // namespace
} // namespace hkc::test
