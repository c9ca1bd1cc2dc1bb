// Whatever the source, the front end gives valid IR or one named error.

#include "Harness.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Regex.h"

#include <random>

namespace hkc::test {
namespace {

std::string repeat(const std::string &text, size_t count) {
  std::string all;
  for (size_t i = 0; i < count; ++i)
    all += llvm::join(llvm::split(text, '#'), std::to_string(i));
  return all;
}

TEST(Robustness, HostileSizesMeetALimit) {
  auto kernel = [](const std::string &body) { return "kernel k(inout Y: i64[1]) {" + body + "}"; };
  std::string doubling = "fn f0(x) { return x + 1 }\n";
  for (int i = 1; i < 60; ++i)
    doubling += llvm::formatv("fn f{0}(x) {{ return f{1}(f{1}(x)) }\n", i, i - 1);
  std::string chain = "fn f0(x) { return x }\n";
  for (int i = 1; i < 100; ++i)
    chain += llvm::formatv("fn f{0}(x) {{ return f{1}(x){2} }\n", i, i - 1, repeat(" + 1", 490));
  std::string blocks = "fn f0() {}\n";
  for (int i = 1; i < 60; ++i)
    blocks += llvm::formatv("fn f{0}() {{ {2} f{1}() {3} }\n", i, i - 1, repeat("if true {", 90),
                            repeat("}", 90));
  for (const std::string &source : {
           repeat("// padding\n", 100000),
           kernel("Y[0] = " + repeat("(", 100000)),
           kernel("Y[0] = " + repeat("-", 100000) + "1"),
           kernel("Y[0] = 1" + repeat(" + 1", 100000)),
           kernel("Y[0] = Y" + repeat("[0]", 100000)),
           kernel(repeat("if true {", 10000)),
           kernel(repeat("if false {} else ", 10000) + "{}"),
           kernel(repeat("if Y[0] == # { return }\n", 1000)),
           kernel(repeat("var v# = 0\n", 3000) + repeat("for i in 2 {}\n", 3000)),
           kernel("print(" + repeat("1, ", 1000) + ")"),
           kernel("let " + repeat("x", 1000) + " = 1"),
           kernel("for d in tiles(8, size = 1 << 40) {}"),
           kernel(repeat("axis a# = 2\n", 20) + "print(0" + repeat(" + a#", 20) + ")"),
           doubling + kernel("Y[0] = f59(1)"),
           chain + kernel("Y[0] = f99(1)"),
           blocks + kernel("f59()"),
           kernel("") + "schedule k {" + repeat("tile m = 1\n", 5000) + "}",
       }) {
    Harness harness;
    EXPECT_FALSE(harness.compile(source));
    EXPECT_NE(harness.errors.find("[limit]"), std::string::npos)
        << source.substr(0, 80) << harness.errors.substr(0, 300);
  }
}

std::vector<std::string> splitIntoPieces(llvm::StringRef text) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    size_t length = text.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; }).size();
    if (text.starts_with("//")) {
      text = text.substr(text.find('\n'));
      continue;
    }
    pieces.push_back(text.take_front(std::max<size_t>(length, 1)).str());
    text = text.drop_front(pieces.back().size());
  }
  return pieces;
}

/// Most changes swap one word for another, so that they get past the parser.
std::string mutate(std::vector<std::string> pieces, std::mt19937 &random) {
  static const std::vector<std::string> extras = {
      "0",       "1.5",  "true",  "\"s\"",  "u4",       "f8",     "bool",   "u64",
      "max",     "scan", "topk",  "print",  "_",        "typeof", "cumsum", "argmax",
      "(1 > 0)", "(-1)", "break", "return", "continue", "var",    "inout"};
  auto isWord = [](const std::string &piece) { return llvm::isAlnum(piece[0]); };
  auto pickPiece = [&](bool word) -> std::string & {
    while (true)
      if (std::string &piece = pieces[random() % pieces.size()]; !word || isWord(piece))
        return piece;
  };
  bool word = random() % 5 != 0;
  for (unsigned count = 1 + random() % 2; count > 0; --count)
    pickPiece(word) =
        std::string(random() % 4 == 0 ? extras[random() % extras.size()] : pickPiece(word));
  return llvm::join(pieces, "");
}

/// HKC_MUTATIONS sets how many are tried on each example.
TEST(Robustness, MutatedExamplesGiveValidIrOrANamedError) {
  const char *setting = std::getenv("HKC_MUTATIONS");
  unsigned mutations = 25;
  ASSERT_FALSE(setting && llvm::StringRef(setting).getAsInteger(10, mutations));
  const llvm::Regex namedError("^[^\n]*error: [^\n]*\\[[a-z-]+\\]\n");
  size_t accepted = 0;
  size_t refused = 0;
  std::error_code code;
  for (llvm::sys::fs::directory_iterator file(HKC_EXAMPLES, code), end; file != end;
       file.increment(code)) {
    auto buffer = llvm::MemoryBuffer::getFile(file->path());
    if (!buffer || !file->path().ends_with(".tile"))
      continue;
    Harness harness;
    harness.compile((*buffer)->getBuffer().str(), {}, file->path());
    ASSERT_TRUE(harness.unit) << harness.errors;
    std::vector<EntryInfo> entries = harness.unit->entries();
    std::vector<std::string> pieces = splitIntoPieces((*buffer)->getBuffer());
    std::mt19937 random(pieces.size());
    for (unsigned i = 0; i < mutations && !entries.empty(); ++i) {
      const EntryInfo &entry = entries[i % entries.size()];
      FrontendOptions options = {entry.name};
      for (const EntryInfo::Generic &generic : entry.generics)
        if (!generic.hasDefault)
          options.defines[generic.name] = 128;
      std::string source = mutate(pieces, random);
      if (harness.compile(source, options, file->path())) {
        ASSERT_TRUE(harness.expand()) << harness.errors << source;
        ++accepted;
        continue;
      }
      llvm::StringRef errors = harness.errors;
      ASSERT_TRUE(namedError.match(errors) && errors.count(": error: ") == 1)
          << harness.errors << source;
      ++refused;
    }
  }
  EXPECT_GT(accepted, 0U);
  EXPECT_GT(refused, 0U);
}

TEST(Robustness, SourceAsPeopleSaveItGivesTheSameIr) {
  auto irOf = [](const std::string &source) {
    Harness harness;
    std::string text;
    llvm::raw_string_ostream stream(text);
    if (harness.compile(source))
      harness.module->print(stream);
    return text;
  };
  std::string plain = irOf("kernel k(out Y: f32[N]) {\n  require N > 1\n  Y[0] = 1\n}\n");
  ASSERT_FALSE(plain.empty());
  EXPECT_EQ(irOf("// old\rkernel k(out Y: f32[N]) {\rrequire N > 1\rY[0] = 1\r}\r"), plain);
  EXPECT_EQ(irOf("\xef\xbb\xbfkernel k(out Y: f32[N])\r\n{\r\n\trequire N >\t1 // \xce\xb1\xff\r\n"
                 "\t;; Y[\r\n0] = 1 }"),
            plain);
}

} // namespace
} // namespace hkc::test
