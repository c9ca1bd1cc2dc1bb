// Every inferred range holds what the interpreter's arithmetic gives, for all inputs of 8 bits.

#include "hkc/Analysis/Ranges.h"
#include "hkc/Dialect/Tile/Numbers.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace hkc;
using tile::MapKind;

TEST(Ranges, HoldWhatTheLanguageComputes) {
  MLIRContext context;
  std::minstd_rand random; // NOLINT: the same ranges in every run.
  int narrowed = 0;
  for (int round = 0; round < 6000; ++round) {
    bool isSigned = round % 2;
    tile::Format format = isSigned ? tile::Format::I8 : tile::Format::U8;
    Type type = tile::typeOf(format, &context);
    // Ends of the type, and the numbers around zero, are where rules go wrong.
    auto pick = [&] {
      int least = isSigned ? -128 : 0, length = int(random() % (random() % 4 ? 12 : 256));
      int low =
          std::array{least, least + 255 - length, -2, int(random() % 256) + least}[random() % 4];
      low = std::max(low, least);
      return std::pair(low, std::min(low + length, least + 255));
    };
    std::pair<int, int> ends[] = {pick(), pick()};
    auto inputs = llvm::map_to_vector(ends, [&](std::pair<int, int> end) {
      return ConstantIntRanges::range(APInt(8, end.first, isSigned), APInt(8, end.second, isSigned),
                                      isSigned);
    });
    std::vector<tile::Bits> a, b;
    for (int x = ends[0].first; x <= ends[0].second; ++x)
      for (int y = ends[1].first; y <= ends[1].second; ++y) {
        a.push_back(x);
        b.push_back(y);
      }
    for (MapKind kind :
         {MapKind::Add, MapKind::Sub, MapKind::Mul, MapKind::Div, MapKind::Cdiv, MapKind::Rem,
          MapKind::Min, MapKind::Max, MapKind::And, MapKind::Shr, MapKind::Neg}) {
      ConstantIntRanges range =
          inferRange(kind, type, type, ArrayRef(inputs).take_front(kind == MapKind::Neg ? 1 : 2));
      narrowed += range != ConstantIntRanges::maxRange(8);
      std::vector<tile::Bits> results(a.size());
      const tile::Bits *columns[] = {a.data(), b.data()};
      tile::applyMap(kind, format, format, columns, results.data(), results.size());
      for (auto [x, y, result] : llvm::zip(a, b, results)) {
        APInt bits(8, result & 0xFF);
        ASSERT_TRUE(bits.sge(range.smin()) && bits.sle(range.smax()) && bits.uge(range.umin()) &&
                    bits.ule(range.umax()))
            << stringifyEnum(kind).str() << " of " << int64_t(x) << " and " << int64_t(y) << " in ["
            << ends[0].first << ", " << ends[0].second << "], [" << ends[1].first << ", "
            << ends[1].second << "]";
      }
    }
  }
  EXPECT_GT(narrowed, 30000);
}
