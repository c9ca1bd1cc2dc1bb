// Draws charts. Every word is a text element, so that it can be searched and copied.

#include "hkc/Plot/Chart.h"

#include "hkc/Support/Words.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

namespace hkc {

constexpr double kLegend = 250, kLine = 18, kLetter = 6.6;
constexpr double kLeastMargin = 70, kMostMargin = 520, kMostTicks = 10, kTickGap = 34;
/// Okabe and Ito's colours, which readers with poor colour vision can tell apart.
constexpr StringLiteral kColours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000"};

static StringRef colourOf(size_t number) { return kColours[number % std::size(kColours)]; }

static std::string escaped(StringRef text) {
  std::string result;
  raw_string_ostream stream(result);
  printHTMLEscaped(printable(text), stream);
  return result;
}

static std::string brief(double value) { return formatv("{0}", format("%.6g", value)); }

namespace {
struct Range {
  double low = HUGE_VAL, high = -HUGE_VAL;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  void widen(double least) {
    double margin = std::max((high - low) * 0.06, least);
    low -= margin;
    high += margin;
  }
  double share(double value) const { return (value - low) / (high - low); }
  std::vector<double> multiplesOf(double step) const {
    std::vector<double> ticks;
    for (int i = 0; i <= int(kMostTicks); ++i)
      if (double tick = (std::ceil(low / step) + i) * step; tick <= high)
        ticks.push_back(tick);
    return ticks;
  }
};

class Painter {
public:
  explicit Painter(const Chart &chart) : chart(chart), out(body) {
    for (const Chart::Curve &curve : chart.curves)
      for (const Chart::Point &point : curve.points) {
        across.include(std::log2(point.x));
        up.include(heightOf(point.y));
      }
    for (const Chart::Strip &strip : chart.strips) {
      across.include(0);
      left = std::clamp(double(strip.name.size()) * kLetter + kLine, left, kMostMargin);
      for (const auto &[colour, point] : strip.marks)
        across.include(std::log2(point.x));
    }
    across.widen(0.1);
  }

  std::string paint() {
    text(left, head - 20, chart.title, "font-size='15' font-weight='bold'");
    double bottom = head;
    if (up.low <= up.high)
      bottom = paintCurves();
    if (!chart.strips.empty())
      bottom = paintStrips(bottom);
    double y = head;
    for (const Chart::Curve &curve : chart.curves) {
      if (curve.name.empty())
        continue;
      y += kLine;
      out << formatv("<path d='M{0:f1} {1:f1}h24' {2}/>\n", left + chart.width + 14, y - 4,
                     pen(curve));
      text(left + chart.width + 44, y, curve.name);
    }
    return formatv("<?xml version='1.0' encoding='UTF-8'?>\n"
                   "<svg xmlns='http://www.w3.org/2000/svg' width='{0:f0}' height='{1:f0}' "
                   "viewBox='0 0 {0:f0} {1:f0}' font-family='sans-serif' font-size='12'>\n"
                   "<rect width='100%' height='100%' fill='white'/>\n{2}</svg>\n",
                   left + chart.width + (y > head ? kLegend : kLine), std::max(bottom, y + kLine),
                   body);
  }

private:
  double heightOf(double value) const { return chart.isLogarithmic ? std::log2(value) : value; }
  double xOf(double value) const { return left + chart.width * across.share(std::log2(value)); }
  double yOf(double value) const { return head + chart.height * (1 - up.share(heightOf(value))); }

  void text(double x, double y, StringRef words, StringRef style = "") {
    out << formatv("<text x='{0:f1}' y='{1:f1}' {2}>{3}</text>\n", x, y, style, escaped(words));
  }

  static std::string pen(const Chart::Curve &curve) {
    return formatv("fill='none' stroke='{0}' stroke-width='2'{1}", colourOf(curve.colour),
                   curve.dashed ? " stroke-dasharray='6 4'" : "");
  }

  void mark(const Chart::Point &point, double y, size_t colour, bool hollow = false) {
    out << formatv("<circle cx='{0:f1}' cy='{1:f1}' r='3.5' fill='{2}' stroke='{3}'>"
                   "<title>{4}</title></circle>\n",
                   xOf(point.x), y, hollow ? "white" : colourOf(colour), colourOf(colour),
                   escaped(point.detail));
  }

  /// Gives the height at which the next panel can begin.
  double frame(double top, double height, StringRef label) {
    for (double tick : logarithmicTicks(across, chart.width)) {
      out << formatv("<path d='M{0:f1} {1:f1}v{2:f1}' stroke='{3}'/>\n", xOf(tick), top, height,
                     tick == 1 ? "#888" : "#e4e4e4");
      text(xOf(tick), top + height + 16, brief(tick), "text-anchor='middle'");
    }
    out << formatv("<rect x='{0:f1}' y='{1:f1}' width='{2:f1}' height='{3:f1}' fill='none' "
                   "stroke='#444'/>\n",
                   left, top, chart.width, height);
    text(left + chart.width / 2, top + height + 36, label, "text-anchor='middle'");
    return top + height + 60;
  }

  static std::vector<double> logarithmicTicks(Range powers, double pixels) {
    // Powers of two are too few for a short axis.
    if (powers.high - powers.low < 3)
      return roundTicks({std::exp2(powers.low), std::exp2(powers.high)});
    double most = std::min(kMostTicks, pixels / kTickGap);
    std::vector<double> ticks;
    for (double power : powers.multiplesOf(std::ceil((powers.high - powers.low) / most)))
      ticks.push_back(std::exp2(power));
    return ticks;
  }

  static std::vector<double> roundTicks(Range range) {
    double least = (range.high - range.low) / kMostTicks;
    double power = std::pow(10, std::floor(std::log10(least)));
    return range.multiplesOf(power * (least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10));
  }

  double paintCurves() {
    if (chart.level)
      up.include(heightOf(*chart.level));
    up.widen(chart.isLogarithmic ? 0.5 : std::max(std::abs(up.high) * 0.001, 1e-9));
    for (double tick : chart.isLogarithmic ? logarithmicTicks(up, chart.height) : roundTicks(up)) {
      out << formatv("<path d='M{0:f1} {1:f1}h{2:f1}' stroke='#e4e4e4'/>\n", left, yOf(tick),
                     chart.width);
      text(left - 6, yOf(tick) + 4, brief(tick), "text-anchor='end'");
    }
    if (chart.level)
      out << formatv("<path d='M{0:f1} {1:f1}h{2:f1}' stroke='#888'/>\n", left, yOf(*chart.level),
                     chart.width);
    double bottom = frame(head, chart.height, chart.xLabel);
    text(-(head + chart.height / 2), left - 52, chart.yLabel,
         "text-anchor='middle' transform='rotate(-90)'");
    for (const Chart::Curve &curve : chart.curves) {
      out << "<polyline points='";
      for (const Chart::Point &point : curve.points)
        out << formatv("{0:f1},{1:f1} ", xOf(point.x), yOf(point.y));
      out << "' " << pen(curve) << "/>\n";
      for (const Chart::Point &point : curve.points) {
        mark(point, yOf(point.y), curve.colour, curve.dashed);
        if (!point.note.empty())
          text(xOf(point.x) + 5, yOf(point.y) - 6, point.note,
               formatv("font-size='10' fill='{0}'", colourOf(curve.colour)).str());
      }
    }
    return bottom;
  }

  double paintStrips(double top) {
    double bottom = frame(top, kLine * double(chart.strips.size() + 1), chart.stripsLabel);
    for (const Chart::Strip &strip : chart.strips) {
      top += kLine;
      text(left - 6, top + 4, strip.name, "text-anchor='end'");
      for (const auto &[colour, point] : strip.marks)
        mark(point, top, colour);
    }
    return bottom;
  }

  const Chart &chart;
  std::string body;
  raw_string_ostream out;
  Range across, up;
  double left = kLeastMargin, head = chart.title.empty() ? kLine : 44;
};
} // namespace

std::string Chart::toSvg() const { return Painter(*this).paint(); }

} // namespace hkc
