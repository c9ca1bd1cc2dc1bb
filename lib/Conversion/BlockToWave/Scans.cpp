// Running sums, digit by digit: totals go up through registers and lanes, and offsets come down.

#include "Patterns.h"

using namespace mlir;

namespace hkc {
namespace {

/// One value for each combination of some register digits.
struct Level {
  Value variable;
  Digits digits;
};

struct LowerScan : WavePattern<block::ScanOp> {
  using WavePattern::WavePattern;

  Level fill(const Twine &name, const Layout &layout, ArrayRef<Digit> digits,
             function_ref<Expr(Point &)> compute, Type type) const {
    Level level{b.variable(name, type, countOf(digits)), Digits(digits)};
    b.repeat({&layout}, digits, "i", [&](Point &point) {
      b.set(compute(point), level.variable, Value(b.placeIn(digits, point.registers)));
    });
    return level;
  }

  Expr at(const Level &level, const Point &point) const {
    return b.get(level.variable, Value(b.placeIn(level.digits, point.registers)));
  }

  /// The sum of the waves that come before this one.
  Expr earlierWaves(block::ScanOp op, Point &point, Expr nothing) const {
    if (!op.getTotals())
      return nothing;
    // The totals are numbered by the wave's bits that lie along the axis.
    Digits ofWaves = llvm::filter_to_vector<6>(point.layout->waves,
                                               [&](Digit d) { return d.axis == op.getAxis(); });
    auto strideOf = [&](const Digit &digit) {
      return digit.axis == op.getAxis() ? digit.stride : 0;
    };
    Expr own = b.project(Counter{frame.wave, point.layout->waves}, strideOf);
    Value sum = b.variable("before", nothing.type());
    b.set(nothing, sum);
    b.repeat(point, digitsOf(block::kWaveAxis, countOf(ofWaves)), "w", [&](Point &each) {
      Expr other = b.project(Counter{each.registers.back().value, ofWaves}, strideOf);
      Expr isEarlier = op.getReverse() ? own < other : other < own;
      b.set(b.get(sum) + isEarlier.select(elements.at(op.getTotals(), each), nothing), sum);
    });
    return b.get(sum);
  }

  void lower(block::ScanOp op) const override {
    const Layout &layout = *block::layoutOf(op.getType());
    Type type = op.getType().getElementType();
    // Adding to -0 takes no instruction.
    Expr nothing = isa<FloatType>(type)
                       ? b.expr(tile::ConstantOp::create(b, type, b.getFloatAttr(type, -0.0)))
                       : Expr(b, type, 0);
    Level terms = fill(
        "terms", layout, layout.registers,
        [&](Point &point) { return elements.at(op.getInput(), point); }, type);

    // For each digit, the total of the half that comes first; across lanes, of the other half.
    SmallVector<std::pair<Digit, Level>, 0> firsts;
    Level totals = terms;
    for (Digit digit : without(digitsOf(op.getAxis(), layout.extent(op.getAxis())), layout.waves)) {
      auto mask = int(placeOf(layout.lanes, digit));
      Digits rest = without(totals.digits, digit);
      auto half = [&](Point &point, bool isFirst) {
        return at(totals, point.with(b.u32(isFirst == op.getReverse()), digit));
      };
      Level other = fill(
          "other", layout, rest,
          [&](Point &point) {
            return mask ? b.make<wave::ShuffleXorOp>(type, at(totals, point), mask)
                        : half(point, true);
          },
          type);
      firsts.emplace_back(digit, other);
      totals = fill(
          "totals", layout, rest,
          [&](Point &point) {
            return at(other, point) + (mask ? at(totals, point) : half(point, false));
          },
          type);
    }

    Level offsets = fill(
        "offsets", layout, totals.digits,
        [&](Point &point) { return earlierWaves(op, point, nothing); }, type);
    for (auto &[digit, first] : llvm::reverse(firsts)) {
      Digits digits = first.digits;
      if (llvm::is_contained(layout.registers, digit))
        digits.push_back(digit);
      offsets = fill(
          "offsets", layout, digits,
          [&](Point &point) {
            SmallVector<Counter, 3> counters = point.registers;
            counters.push_back({frame.lane, layout.lanes});
            Expr isSecond = b.placeIn(digit, counters).equals(!op.getReverse());
            return at(offsets, point) + isSecond.select(at(first, point), nothing);
          },
          type);
    }
    Value fragment = fragments.declareFor(op);
    b.forEach(&layout, [&](Point &point) {
      b.set(at(offsets, point) + at(terms, point), fragment,
            fragments.indicesAt(point, fragment, &layout));
    });
    fragments.bind(op, fragment);
  }
};

} // namespace

void addScanPatterns(RewritePatternSet &patterns, const Parts &parts) {
  patterns.add<LowerScan>(parts);
}

} // namespace hkc
