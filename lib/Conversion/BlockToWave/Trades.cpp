// Changes of layout in which lanes trade registers by shuffles.

#include "Patterns.h"

using namespace mlir;
using hkc::wave::RepackKind;

namespace hkc {

namespace {

struct LowerTrade : WavePattern<block::ConvertOp, kSpecialPattern> {
  using WavePattern::WavePattern;

  bool matches(block::ConvertOp op) const override {
    const Layout *from = block::layoutOf(op.getInput());
    return from && !from->sameThreads(*block::layoutOf(op.getType()));
  }

  /// Of the digits that stay in registers, those whose elements travel in one word.
  static Digits packedDigits(Type element, ArrayRef<Digit> staying) {
    unsigned bits = element.getIntOrFloatBitWidth();
    size_t wanted = bits == 4 || bits >= 32 ? 0 : llvm::Log2_32(32 / bits);
    Digits packed(staying.take_while([](Digit d) { return d.extent == 2; }).take_front(wanted));
    return bits == 1 || packed.size() == wanted ? packed : Digits();
  }

  Expr pack(Value value, Point point, ArrayRef<Digit> digits) const {
    if (digits.empty())
      return elements.at(value, point);
    if (!tile::elementOf(value.getType()).isInteger(1))
      return b.make<wave::RepackOp>(b.u32Type, RepackKind::BitsAs,
                                    elements.pack(value, point, digits));
    Value word = b.variable("flags", b.u32Type);
    b.set(b.u32(0), word);
    b.repeat(point, digits, "e", [&](Point &each) {
      Expr flag = elements.at(value, each).select(b.u32(1) << each.registers.back().value, 0);
      b.set(b.get(word) | flag, word);
    });
    return b.get(word);
  }

  void unpack(Expr word, Value value, Value fragment, const Point &point,
              ArrayRef<Digit> digits) const {
    if (digits.empty())
      return b.set(word, fragment, fragments.indicesAt(point, fragment, point.layout));
    if (!tile::elementOf(value.getType()).isInteger(1))
      return fragments.unpack(
          b.make<wave::RepackOp>(vectorOf(storageOf(value.getType()), countOf(digits)),
                                 RepackKind::BitsAs, Value(word)),
          value.getType(), fragment, point, digits);
    b.repeat(point, digits, "e", [&](Point &each) {
      b.set((word & (b.u32(1) << each.registers.back().value)).apply(tile::MapKind::Ne, 0),
            fragment, fragments.indicesAt(each, fragment, point.layout));
    });
  }

  void lower(block::ConvertOp op) const override {
    const Layout &from = *block::layoutOf(op.getInput()), &to = *block::layoutOf(op.getType());
    Digits given, taken;
    SmallVector<int> masks;
    for (auto [bit, before, after] : llvm::enumerate(from.lanes, to.lanes))
      if (before != after) {
        if (!after.replicates())
          given.push_back(after);
        taken.push_back(before);
        masks.push_back(1 << bit);
      }
    Digits staying = without(from.registers, given);
    Digits packed = packedDigits(tile::elementOf(op.getType()), staying);
    Value fragment = fragments.declareFor(op);
    b.repeat({&from}, without(staying, packed), "i", [&](Point &point) {
      SmallVector<Expr, 4> words;
      for (int64_t index : llvm::seq(countOf(given)))
        words.push_back(pack(op.getInput(), point.with(b.u32(index), given), packed));
      // A lane that only gathers offers the same word for either place.
      words.resize(countOf(taken), Expr(words.front()));
      for (auto [place, mask] : llvm::enumerate(masks)) {
        Expr isLow = (frame.lane & mask).equals(0);
        for (size_t low = 0, apart = size_t(1) << place; low < words.size(); ++low) {
          if (low & apart)
            continue;
          Expr &first = words[low], &second = words[low + apart];
          Expr other = b.make<wave::ShuffleXorOp>(
              first.type(), given.empty() ? first : isLow.select(second, first), mask);
          first = isLow.select(first, other);
          second = isLow.select(other, second);
        }
      }
      for (auto [index, word] : llvm::enumerate(words)) {
        Point landing = point.with(b.u32(int64_t(index)), taken);
        landing.layout = &to;
        unpack(word, op, fragment, landing, packed);
      }
    });
    fragments.bind(op, fragment);
  }
};

} // namespace

void addTradePatterns(RewritePatternSet &patterns, const Parts &parts) {
  patterns.add<LowerTrade>(parts);
}

} // namespace hkc
