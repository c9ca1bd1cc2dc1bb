// Curves over a logarithmic axis, as SVG.
//
// The command needs nothing but libc when it runs, and the plotting libraries need Python, a
// program or shared libraries. So hkc has this one plotter, for `hkc roofline` and for `hkc
// explain`.

#ifndef HKC_PLOT_CHART_H
#define HKC_PLOT_CHART_H

#include <optional>
#include <string>
#include <vector>

namespace hkc {

struct Chart {
  struct Point {
    /// Positive.
    double x = 1;
    double y = 0;
    /// What stands beside it, and what a viewer shows when asked.
    std::string note, detail;
  };
  struct Curve {
    std::string name;
    size_t colour = 0;
    bool dashed = false;
    std::vector<Point> points;
  };
  /// A named row of marks along the same axis.
  struct Strip {
    std::string name;
    std::vector<std::pair<size_t, Point>> marks;
  };

  std::string title, xLabel, yLabel, stripsLabel;
  std::vector<Curve> curves;
  /// The height of a line to compare with.
  std::optional<double> level;
  std::vector<Strip> strips;
  /// Of the curves' frame, in pixels.
  double width = 560, height = 340;
  /// Whether the vertical axis is too.
  bool isLogarithmic = false;

  /// Curves with no points only name their colours, and those with no name have no legend.
  std::string toSvg() const;
};

} // namespace hkc

#endif
