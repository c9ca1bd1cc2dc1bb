// Prints and plots estimates.

#include "Report.h"

#include "hkc/Plot/Chart.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Unicode.h"

#include <numeric>

using namespace llvm;

namespace hkc::roofline {

constexpr int64_t kReportVersion = 1;
/// A picture names the layers that take longest, up to this many.
constexpr size_t kMostStrips = 48;

using Cells = std::vector<std::string>;

static std::string fixed(double value, int digits) {
  return formatv("{0}", format("%.*f", digits, value));
}

/// The first column to the left, and the others to the right.
static std::string tabulate(ArrayRef<Cells> rows) {
  auto widthOf = [](StringRef cell) {
    int width = sys::unicode::columnWidthUTF8(cell);
    return width < 0 ? cell.size() : size_t(width);
  };
  std::vector<size_t> widths(rows.front().size());
  for (const Cells &row : rows)
    for (auto [width, cell] : zip(widths, row))
      width = std::min<size_t>(std::max(width, widthOf(cell)), 100);
  std::string text = "\n";
  for (const Cells &row : rows) {
    for (auto [column, cell] : enumerate(row)) {
      std::string gap(widths[column] - std::min(widths[column], widthOf(cell)), ' ');
      text += column == 0 ? cell + gap : "  " + gap + cell;
    }
    text += '\n';
  }
  return text;
}

static std::string titleOf(const Report &report) {
  const Workload &work = report.workload;
  std::string title = work.chip.name + ", " + work.type;
  if (work.tokens > 0)
    title += ", " + itostr(work.tokens) + (work.tokens == 1 ? " token" : " tokens");
  if (work.batch > 1)
    title += ", a batch of " + itostr(work.batch);
  return title + (work.ideal ? ", every pattern at the dense peak" : "");
}

static StringRef boundOf(const Cost &cost) { return cost.memoryBound ? "memory" : "compute"; }

/// A finding's value as it is shown.
static double shown(const Report &report, const Report::Entry &entry) {
  return entry.finding.value * (report.metric == "accuracy" ? 100 : 1);
}

static std::string metricLabel(const Report &report) {
  return report.metric + (report.metric == "accuracy" ? " %" : "");
}

std::string Report::toText() const {
  std::string text = "Speed-of-light estimates for " + titleOf(*this) + "\n";
  for (const Entry &entry : metric.empty() ? ArrayRef(entries) : ArrayRef<Entry>()) {
    std::vector<Cells> rows{{entry.sparse.pattern.label(), "out", "in", "tokens", "count",
                             "dense us", "us", "speed-up", "bound by"}};
    for (auto [i, layer, cost] : enumerate(workload.layers, entry.sparse.layers))
      rows.push_back({layer.name, itostr(layer.rows), itostr(layer.depth), fixed(cost.columns, 0),
                      itostr(layer.count), fixed(entry.dense.layers[i].seconds * 1e6, 3),
                      fixed(cost.seconds * 1e6, 3), fixed(entry.speedup(i), 2),
                      cost.memoryBound ? "memory" : cost.unit});
    text += tabulate(rows);
  }
  std::vector<Cells> rows{
      {"whole model", "sparsity %", "weight bytes", "dense us", "us", "speed-up"}};
  bool measured = metric == "measured";
  if (!metric.empty())
    rows[0].push_back(metricLabel(*this));
  if (measured)
    rows[0].insert(rows[0].begin() + 1, "tokens");
  for (const Entry &entry : entries) {
    const Estimate &total = entry.sparse;
    rows.push_back({total.pattern.name(), fixed(total.sparsity * 100, 1),
                    fixed(total.weightBytes, 0), fixed(entry.dense.seconds * 1e6, 3),
                    fixed(total.seconds * 1e6, 3), fixed(entry.speedup(), 2)});
    if (!metric.empty())
      rows.back().push_back(fixed(shown(*this, entry), 2));
    if (measured)
      rows.back().insert(rows.back().begin() + 1, itostr(entry.finding.tokens));
  }
  return text + tabulate(rows);
}

std::string Report::toJson() const {
  std::string text;
  raw_string_ostream stream(text);
  json::OStream out(stream, 1);
  auto summarise = [&](const Entry &entry) {
    out.attribute("pattern", entry.sparse.pattern.name());
    out.attribute("sparsity", entry.sparse.sparsity);
    out.attribute("speedup", entry.speedup());
    out.attribute("seconds", entry.sparse.seconds);
    out.attribute("dense_seconds", entry.dense.seconds);
    out.attribute("weight_bytes", entry.sparse.weightBytes);
    out.attribute("flops", entry.sparse.flops);
    if (!metric.empty())
      out.attribute(metric, entry.finding.value);
    if (entry.finding.tokens > 0)
      out.attribute("tokens", entry.finding.tokens);
  };
  auto listLayers = [&](const Entry &entry) {
    for (size_t i = 0; i < workload.layers.size(); ++i) {
      const Layer &layer = workload.layers[i];
      const Cost &cost = entry.sparse.layers[i];
      out.value(json::Object{{"name", layer.name},
                             {"out", layer.rows},
                             {"in", layer.depth},
                             {"tokens", cost.columns},
                             {"count", layer.count},
                             {"sparsity", cost.sparsity},
                             {"speedup", entry.speedup(i)},
                             {"seconds", cost.seconds},
                             {"dense_seconds", entry.dense.layers[i].seconds},
                             {"weight_bytes", cost.weightBytes},
                             {"bytes", cost.bytes},
                             {"flops", cost.flops},
                             {"bound", boundOf(cost)},
                             {"unit", cost.unit}});
    }
  };
  out.object([&] {
    out.attribute("version", kReportVersion);
    out.attribute("chip", workload.chip.name);
    out.attribute("type", workload.type);
    summarise(entries.front());
    out.attributeArray("patterns", [&] {
      for (const Entry &entry : entries)
        out.object([&] {
          summarise(entry);
          out.attributeArray("layers", [&] { listLayers(entry); });
        });
    });
  });
  return text + "\n";
}

/// The number of the curve with this name, which is added if it is new.
static size_t curveNamed(Chart &chart, const std::string &name) {
  size_t number =
      find_if(chart.curves, [&](auto &curve) { return curve.name == name; }) - chart.curves.begin();
  if (number == chart.curves.size())
    chart.curves.push_back({name, number, false, {}});
  return number;
}

static Chart plotMeasurements(const Report &report, ArrayRef<const Report::Entry *> entries) {
  Chart chart{titleOf(report), "tokens", "speed-up over dense", "", {}, 1, {}};
  for (const Report::Entry *entry : entries)
    for (bool predicted : {false, true}) {
      std::string name = entry->sparse.pattern.label() + (predicted ? ", predicted" : ", measured");
      size_t number = curveNamed(chart, name);
      Chart::Curve &curve = chart.curves[number];
      double speedup = predicted ? entry->speedup() : entry->finding.value;
      curve.colour = number / 2;
      curve.dashed = predicted;
      curve.points.push_back({double(entry->finding.tokens), speedup, "", fixed(speedup, 2)});
    }
  return chart;
}

std::string Report::toSvg() const {
  auto order = to_vector(make_pointer_range(entries));
  std::ranges::sort(order, {}, [](const Entry *entry) {
    return std::tuple(entry->finding.tokens, entry->sparse.sparsity, entry);
  });
  if (metric == "measured")
    return plotMeasurements(*this, order).toSvg();

  std::vector<size_t> layers(workload.layers.size());
  std::iota(layers.begin(), layers.end(), 0);
  std::ranges::sort(layers, {}, [&](size_t i) {
    return std::pair(-entries[0].dense.layers[i].seconds * double(workload.layers[i].count), i);
  });
  layers.resize(std::min(layers.size(), kMostStrips));
  llvm::sort(layers);
  Chart chart{"Sparsity Roofline: " + titleOf(*this),
              "speed-up of the whole model at the speed of light (estimated)",
              metricLabel(*this),
              "speed-up of each layer at the speed of light (estimated)",
              {},
              {},
              {}};
  if (layers.size() < workload.layers.size())
    chart.stripsLabel += formatv(", the {0} slowest of {1}", layers.size(), workload.layers.size());
  for (size_t i : layers)
    chart.strips.push_back({workload.layers[i].name, {}});
  for (const Entry *entry : order) {
    const Pattern &pattern = entry->sparse.pattern;
    size_t curve = curveNamed(chart, metric.empty() ? pattern.label() : pattern.family());
    auto detail = [&](double speedup) { return pattern.label() + ": " + fixed(speedup, 2); };
    for (auto [strip, i] : zip(chart.strips, layers))
      strip.marks.push_back({curve, {entry->speedup(i), 0, "", detail(entry->speedup(i))}});
    if (metric.empty())
      continue;
    std::string note = pattern.sparsity ? fixed(*pattern.sparsity * 100, 0) + "%" : pattern.name();
    chart.curves[curve].points.push_back(
        {entry->speedup(), shown(*this, *entry), note, detail(entry->speedup())});
    if (pattern.kind == Pattern::Kind::Dense)
      chart.level = shown(*this, *entry);
  }
  return chart.toSvg();
}

} // namespace hkc::roofline
