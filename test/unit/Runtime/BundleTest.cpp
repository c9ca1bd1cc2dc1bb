// The bundle's format, host expressions, size solving, facts and overlaps.

#include "Samples.h"

#include "hkc/Bundle/Log.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <random>
#include <set>

namespace hkc::bundle {
namespace {

std::string bytesOf(const Manifest &manifest) {
  std::string bytes;
  EXPECT_EQ(writeBundle(manifest, bytes).message, "");
  return bytes;
}

/// Makes the header agree with an edited body.
std::string reseal(std::string bytes) {
  uint32_t sum = ~0U;
  for (char byte : std::string_view(bytes).substr(bundleHeaderBytes)) {
    sum ^= uint8_t(byte);
    for (int bit = 0; bit < 8; ++bit)
      sum = (sum >> 1) ^ (sum & 1 ? 0xEDB88320 : 0);
  }
  sum = ~sum;
  uint64_t length = bytes.size() - bundleHeaderBytes;
  std::memcpy(&bytes[12], &sum, sizeof sum);
  std::memcpy(&bytes[16], &length, sizeof length);
  return bytes;
}

std::string readError(std::string_view bytes) {
  Manifest manifest;
  return readBundle(bytes, manifest).message;
}

// version1.hex is the sample as the first release wrote it. It is never regenerated.
TEST(Format, ReadsTheFirstRelease) {
  std::ifstream file(TEST_FOLDER "/version1.hex");
  std::string stored;
  for (unsigned byte = 0; file >> std::hex >> byte;)
    stored += char(byte);
  Manifest manifest;
  ASSERT_EQ(readBundle(stored, manifest).message, "");
  EXPECT_EQ(bytesOf(manifest), bytesOf(sampleManifest()));
}

TEST(Format, NamesDamage) {
  std::string bytes = bytesOf(sampleManifest()), later = bytes;
  later[8] = 2;
  EXPECT_TRUE(contains(readError("\x93NUMPY"), "not an hkc bundle"));
  EXPECT_TRUE(contains(readError(later), "format version 2"));
  EXPECT_TRUE(contains(readError(bytes + "x"), "too long"));
  EXPECT_TRUE(
      contains(readError(reseal(bytes + "\x7F\x01x")), "a feature that this runtime lacks"));
  for (size_t length = bundleMagic.size(); length < bytes.size(); length += 7)
    EXPECT_TRUE(contains(readError(bytes.substr(0, length)), "cut short"));
  bytes[100] ^= 1;
  EXPECT_TRUE(contains(readError(bytes), "checksum"));
}

TEST(Format, RefusesViewsJumpsAndReadsThatDoNotFit) {
  auto problemWith = [](auto edit) {
    Manifest manifest = sampleManifest();
    Entry &program = manifest.targets[0].entries[1];
    View element{.kind = View::Kind::Reshape};
    program.loops = {{number(0), number(9), number(1)},
                     {number(0), number(1), number(1), true, {{4, {}, {element}}}}};
    program.jumps = {{2, {0, 1}, true}};
    edit(program);
    return verify(manifest).message;
  };
  EXPECT_EQ(problemWith([](Entry &) {}), "");
  EXPECT_TRUE(contains(problemWith([](Entry &p) { p.jumps[0].place = 3; }), "out of order"));
  EXPECT_TRUE(contains(problemWith([](Entry &p) { p.jumps[0].loops = {1}; }), "in no loop"));
  EXPECT_TRUE(contains(problemWith([](Entry &p) { p.loops[1].elements[0].views.clear(); }),
                       "other than an element"));
  auto readsWrongType = [](Entry &p) { p.loops[1].upper.add({.op = Op::Counter, .value = 1}); };
  EXPECT_TRUE(contains(problemWith(readsWrongType), "names a counter"));
  auto repeatsDimension = [](Entry &p) {
    p.calls[0].arguments[0].views = {{.kind = View::Kind::Permute, .order = {1, 1}}};
  };
  EXPECT_TRUE(contains(problemWith(repeatsDimension), "does not match its tensor"));
}

// The library's containers check their bounds in this test.
TEST(Format, WhateverLoadsIsSafeToUse) {
  Manifest small = sampleManifest();
  small.targets.pop_back();
  std::string bytes = bytesOf(small);
  std::vector arguments = {tensor(address(0), HKC_BF16, {8, 64}),
                           tensor(address(1), HKC_BF16, {8, 64})};
  int loaded = 0, refused = 0;
  for (size_t i = bundleHeaderBytes; i < bytes.size(); ++i) {
    std::string edited = bytes;
    edited[i] = char(edited[i] + 1 + i % 3);
    Manifest manifest;
    if (readBundle(reseal(edited), manifest).failed()) {
      ++refused;
      continue;
    }
    ++loaded;
    for (const Entry &entry : manifest.targets[0].entries) {
      Binding binding, callee;
      const Variant *variant = nullptr;
      if (bundle::bind(entry, arguments, binding).failed() || checkMemory(binding).failed())
        continue;
      (void)chooseVariant(binding, variant);
      for (const Call &call : entry.calls)
        (void)bindCall(manifest.targets[0], binding, call, callee);
    }
  }
  EXPECT_GT(loaded, 100);
  EXPECT_GT(refused, 100);
}

int64_t evaluate(Op op, HkcType type, int64_t a, int64_t b) {
  return int64_t(apply(op, Expr::constant(a, type), Expr::constant(b, type)).evaluate({}));
}

TEST(Expr, IntegersFollowTheLanguage) {
  EXPECT_EQ(evaluate(Op::Div, HKC_I64, -7, 2), -4);
  EXPECT_EQ(evaluate(Op::Rem, HKC_I64, -7, 2), 1);
  EXPECT_EQ(evaluate(Op::Rem, HKC_I64, 7, -2), -1);
  EXPECT_EQ(evaluate(Op::Cdiv, HKC_I64, -7, 2), -3);
  EXPECT_EQ(evaluate(Op::Cdiv, HKC_I64, INT64_MAX, 2), int64_t(1) << 62);
  EXPECT_EQ(evaluate(Op::Div, HKC_I64, 7, 0), 0);
  EXPECT_EQ(evaluate(Op::Div, HKC_I64, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(evaluate(Op::Div, HKC_U64, -2, 2), INT64_MAX);
  EXPECT_EQ(evaluate(Op::Add, HKC_I8, 127, 1), -128);
  EXPECT_EQ(evaluate(Op::Sub, HKC_U8, 0, 1), 255);
  EXPECT_EQ(evaluate(Op::Shl, HKC_I32, 1, 32), 0);
  EXPECT_EQ(evaluate(Op::Shr, HKC_I32, -8, 99), -1);
  EXPECT_EQ(evaluate(Op::Shr, HKC_I32, -8, 1), -4);
  EXPECT_EQ(evaluate(Op::Lt, HKC_U64, 1, -1), 1);
  EXPECT_EQ(Expr::apply(Op::Not, HKC_BOOL, {Expr::constant(1, HKC_BOOL)}).evaluate({}), 0U);
}

TEST(Expr, ConversionsRoundAndSaturate) {
  auto through = [](HkcType type, double value) { return toDouble(type, fromDouble(type, value)); };
  EXPECT_EQ(through(HKC_I8, 1e9), 127);
  EXPECT_EQ(through(HKC_I32, -2.9), -2);
  EXPECT_EQ(through(HKC_U8, -3), 0);
  EXPECT_EQ(through(HKC_I64, NAN), 0);
  EXPECT_EQ(fromDouble(HKC_U64, 1e30), UINT64_MAX);
  EXPECT_EQ(through(HKC_BF16, 257), 256);
  EXPECT_EQ(through(HKC_BF16, 259), 260);
  EXPECT_EQ(through(HKC_F16, 65520), INFINITY);
  EXPECT_EQ(through(HKC_F8E4M3, 300), 288);
  EXPECT_EQ(through(HKC_F8E4M3, 1000), 448);
  EXPECT_EQ(through(HKC_F8E5M2, -INFINITY), -57344);
  EXPECT_EQ(through(HKC_F8E4M3FNUZ, 300), 240);
  EXPECT_EQ(through(HKC_F4E2M1, 2.5), 2);
  EXPECT_EQ(fromDouble(HKC_F8E4M3, -1e-9), 0x80U);
  EXPECT_EQ(fromDouble(HKC_F8E4M3FNUZ, -1e-9), 0U);
  // Through f64 this would be a tie, and round down.
  EXPECT_EQ(toDouble(HKC_F32, convert(HKC_I64, HKC_F32, (1ULL << 60) + (1ULL << 36) + 1)),
            0x1p60 + 0x1p37);
  for (Word bits = 0; bits < 0x7C00; ++bits) {
    auto value = double(std::bit_cast<_Float16>(uint16_t(bits)));
    ASSERT_EQ(toDouble(HKC_F16, bits), value);
    ASSERT_EQ(fromDouble(HKC_F16, value * 1.0005),
              std::bit_cast<uint16_t>(_Float16(value * 1.0005)));
  }
}

/// Solves F in X: f32[shape], where F is parameter 1.
std::string solve(const Expr &shape, int64_t given, std::vector<Requirement> requirements = {}) {
  Entry entry{.name = "k", .requirements = std::move(requirements)};
  entry.parameters = {{"X", HKC_ROLE_IN, HKC_F32, {shape}}, {"F", HKC_ROLE_SIZE}};
  Binding binding;
  Status status = bundle::bind(entry, std::vector{tensor(address(0), HKC_F32, {given})}, binding);
  return status.failed() ? status.message : concat(binding.values[1]);
}

TEST(Binding, SolvesSizes) {
  Expr f = size(1), half = apply(Op::Div, f, number(2));
  EXPECT_EQ(solve(apply(Op::Mul, number(2), f), 10), "5");
  EXPECT_EQ(solve(apply(Op::Mul, number(2), f), 0), "0");
  EXPECT_EQ(solve(apply(Op::Add, f, number(1)), 1), "0");
  EXPECT_EQ(solve(apply(Op::Sub, number(9), f), 2), "7");
  EXPECT_EQ(solve(apply(Op::Mul, f, f), 144), "12");
  EXPECT_EQ(solve(half, 6, {{apply(Op::Eq, apply(Op::Rem, f, number(2)), number(0)), ""}}), "12");
  EXPECT_TRUE(contains(solve(half, 6), "do not determine the size 'F'"));
  EXPECT_EQ(solve(apply(Op::Mul, number(2), f), 7),
            "k: 'X: f32[2 * F]' is given the shape [7]: dimension 0 is 7, but no 'F' gives that");
  EXPECT_TRUE(contains(solve(apply(Op::Add, f, number(1)), 0), "no 'F' gives that"));
}

TEST(Binding, NamesWhatIsWrong) {
  Entry entry = scaleKernel(false);
  entry.parameters[2] = {"count", HKC_ROLE_SCALAR, HKC_U8};
  auto error = [&](const std::vector<HkcArgument> &arguments) {
    Binding binding;
    Status status = bundle::bind(entry, arguments, binding);
    return status.failed() ? status.message : checkMemory(binding).message;
  };
  HkcArgument x = tensor(address(0), HKC_BF16, {3, 4}), y = tensor(address(1), HKC_BF16, {3, 4});
  HkcArgument one = hkcIntArgument(1);
  EXPECT_EQ(error({x, y, one}), "");
  EXPECT_EQ(error({x, tensor(address(1), HKC_BF16, {3, 5}), one}),
            "scale: 'out Y: bf16[M, N]' is given the shape [3, 5]: dimension 1 is 5, but it must "
            "be 4, with N = 4 (from 'X')");
  EXPECT_TRUE(contains(error({x, y, one, hkcIntArgument(7)}), "it must be 7"));
  EXPECT_TRUE(contains(error({tensor(address(0), HKC_F16, {3, 4}), y, one}), "bf16, not f16"));
  EXPECT_TRUE(contains(error({tensor(address(0), HKC_BF16, {12}), y, one}), "has rank 2"));
  EXPECT_TRUE(contains(error({tensor(address(0), HKC_BF16, {-3, 4}), y, one}), "negative"));
  EXPECT_TRUE(
      contains(error({tensor(address(0), HKC_BF16, {3, 4}, {INT64_MIN, 1}), y, one}), "spans"));
  EXPECT_TRUE(contains(error({one, y, one}), "takes a tensor"));
  EXPECT_TRUE(contains(error({x, y}), "needs a value"));
  EXPECT_TRUE(contains(error({x, y, hkcIntArgument(256)}), "cannot hold 256"));
  EXPECT_TRUE(contains(error({x, y, hkcIntArgument(-1)}), "cannot hold -1"));
  EXPECT_TRUE(contains(error({x, y, hkcFloatArgument(1)}), "takes an integer"));
  EXPECT_TRUE(contains(error({x, y, one, one, one, one}), "at most 5"));
  EXPECT_TRUE(contains(error({x, {}, one}), "'Y' is missing"));
  EXPECT_TRUE(contains(error({tensor(address(0, 1), HKC_BF16, {3, 4}), y, one}), "multiple of"));
  EXPECT_TRUE(contains(error({x, x, one}), "'Y' is written, and overlaps 'X'"));
  EXPECT_TRUE(contains(error({x, tensor(address(1), HKC_BF16, {3, 4}, {0, 1}), one}), "repeats"));
}

TEST(Facts, FollowTheirDefinitions) {
  auto facts = [](int64_t offset, HkcType type, const std::vector<int64_t> &shape,
                  const std::vector<int64_t> &strides) {
    return deriveFacts(tensor(address(0, offset), type, shape, strides).as.tensor);
  };
  EXPECT_EQ(facts(0, HKC_BF16, {64, 128}, {}), (TensorFacts{1, true, true}));
  EXPECT_EQ(facts(2, HKC_BF16, {64, 128}, {}), (TensorFacts{1, false, true}));
  EXPECT_EQ(facts(0, HKC_BF16, {64, 128}, {129, 1}), (TensorFacts{1, false, true}));
  EXPECT_EQ(facts(0, HKC_BF16, {64, 127}, {128, 1}), (TensorFacts{1, false, true}));
  EXPECT_EQ(facts(0, HKC_BF16, {64, 128}, {1, 64}), (TensorFacts{0, true, true}));
  EXPECT_EQ(facts(0, HKC_BF16, {64, 128}, {0, 1}), (TensorFacts{1, false, true}));
  EXPECT_EQ(facts(0, HKC_BF16, {64, 128}, {-128, 1}), (TensorFacts{1, false, false}));
  EXPECT_EQ(facts(0, HKC_BF16, {64, 128}, {256, 2}), (TensorFacts{-1, false, true}));
  EXPECT_EQ(facts(0, HKC_BF16, {1, 128}, {-3, 1}), (TensorFacts{1, true, true}));
  EXPECT_EQ(facts(0, HKC_BF16, {64, 1}, {1, 7}), (TensorFacts{0, true, true}));
  EXPECT_EQ(facts(0, HKC_BF16, {0, 128}, {}), (TensorFacts{1, false, true}));
  EXPECT_EQ(facts(0, HKC_I4, {8, 32}, {}), (TensorFacts{1, true, true}));
  EXPECT_EQ(facts(0, HKC_I4, {8, 16}, {}), (TensorFacts{1, false, true}));
  EXPECT_EQ(facts(0, HKC_U8, {4100, 256}, {1 << 20, 1}), (TensorFacts{1, true, false}));
}

/// The halves of bytes that a tensor covers, found by visiting every element.
std::set<int64_t> coveredNibbles(const HkcTensor &view) {
  int width = typeBits(HkcType(view.type)) / 4;
  std::set<int64_t> covered;
  for (int64_t i = 0; i < view.shape[0]; ++i)
    for (int64_t j = 0; j < view.shape[1]; ++j)
      for (int part = 0; part < width; ++part)
        covered.insert(2 * intptr_t(view.data) +
                       (i * view.strides[0] + j * view.strides[1]) * width + part);
  return covered;
}

TEST(Overlap, AgreesWithEnumeration) {
  std::mt19937 random(1); // NOLINT(*-msc51-cpp,*-random-generator-seed)
  auto pick = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  auto view = [&] {
    HkcType type = std::array{HKC_I4, HKC_U8, HKC_BF16, HKC_F32}[pick(0, 3)];
    return tensor(address(0, pick(0, 24)), type, {pick(0, 4), pick(1, 4)},
                  {pick(-9, 9), pick(-3, 3)})
        .as.tensor;
  };
  int overlaps = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    HkcTensor a = view(), b = view();
    std::set<int64_t> covered = coveredNibbles(a);
    bool shared =
        std::ranges::any_of(coveredNibbles(b), [&](int64_t n) { return covered.contains(n); });
    ASSERT_EQ(findOverlap(a, b), shared ? Overlap::Some : Overlap::None) << "trial " << trial;
    overlaps += shared;
  }
  EXPECT_GT(overlaps, 300);
}

TEST(Overlap, DecidesSlicesOfAPackedBuffer) {
  auto slice = [](int64_t column, int64_t width) {
    return tensor(address(0, 2 * column), HKC_BF16, {8, 40000, width}, {40000L * 6144, 6144, 1})
        .as.tensor;
  };
  EXPECT_EQ(findOverlap(slice(0, 4096), slice(4096, 1024)), Overlap::None);
  EXPECT_EQ(findOverlap(slice(5120, 1024), slice(0, 4096)), Overlap::None);
  EXPECT_EQ(findOverlap(slice(0, 4097), slice(4096, 1024)), Overlap::Some);
}

TEST(Overlap, NeverMissesAmongUnrelatedStrides) {
  // n and n + 1 first meet after n steps, here 3 fewer.
  auto column = [](int64_t start, int64_t stride, int64_t length) {
    return tensor(address(0, start), HKC_U8, {length}, {stride}).as.tensor;
  };
  EXPECT_EQ(findOverlap(column(0, 9001, 9000), column(3, 9000, 9000)), Overlap::Some);
  EXPECT_EQ(findOverlap(column(0, 9001, 5000), column(6000, 9000, 5000)), Overlap::None);
  EXPECT_NE(findOverlap(column(0, 9000001, 9000000), column(3, 9000000, 9000000)), Overlap::None);
}

TEST(Overlap, FindsRepeatsWithinATensor) {
  std::mt19937 random(2); // NOLINT(*-msc51-cpp,*-random-generator-seed)
  auto pick = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  int repeating = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<int64_t> n{pick(1, 4), pick(1, 4), pick(1, 4)},
        s{pick(-20, 20), pick(-9, 9), pick(-5, 5)};
    std::set<int64_t> offsets;
    for (int64_t i = 0; i < n[0] * n[1] * n[2]; ++i)
      offsets.insert(i % n[0] * s[0] + i / n[0] % n[1] * s[1] + i / n[0] / n[1] * s[2]);
    bool repeats = std::ssize(offsets) < n[0] * n[1] * n[2];
    ASSERT_EQ(findRepeats(tensor(address(0), HKC_F32, n, s).as.tensor),
              repeats ? Overlap::Some : Overlap::None)
        << "trial " << trial;
    repeating += repeats;
  }
  EXPECT_GT(repeating, 300);
}

TEST(Log, PrintsAndKeepsFailuresWhenFull) {
  Entry entry{.name = "k"};
  entry.messages = {{false, "k.tile:1:2", "i = {}, x = {}!", {HKC_I64, HKC_F32}},
                    {true, "k.tile:3:4", "bad {}", {HKC_BOOL}}};
  auto half = std::bit_cast<uint64_t>(0.5);
  std::string printed;
  EXPECT_FALSE(decodeLog(entry, std::vector<uint64_t>{3, 0, 0, ~0ULL, half, 9}, printed).failed());
  EXPECT_EQ(printed, "i = -1, x = 0.5!\n");
  EXPECT_EQ(decodeLog(entry, std::vector<uint64_t>{2, 2, 1, 1}, printed).message,
            "k.tile:3:4: error: assertion failed: bad true");
  EXPECT_EQ(decodeLog(entry, std::vector<uint64_t>{9, 2, 0, 1, half, 0}, printed).code,
            HKC_ERROR_ASSERTION);
  EXPECT_TRUE(contains(printed, "6 more words were dropped"));
}

} // namespace
} // namespace hkc::bundle
