// Layers and findings, from tables and checkpoints.

#include "hkc/Roofline/Inputs.h"

#include "Table.h"

#include "hkc/Host/Errors.h"
#include "hkc/Host/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;

namespace hkc::roofline {

using Row = Table::Row;
using Sides = std::array<int64_t, 2>;

static const Column kSparsity{{"sparsity"}}, kDensity{{"density", "kept"}},
    kPattern{{"pattern", "format"}, true};

static Layer linear(StringRef name, int64_t outputs, int64_t inputs) {
  return {printable(name), outputs, inputs, 1, double(outputs + inputs)};
}

/// `3x5`, with any sign for "by".
static std::optional<Sides> parseSides(StringRef text, int64_t least) {
  for (StringRef by : {"x", "X", "*", "\u00D7"}) {
    auto [first, second] = text.split(by);
    Sides sides{};
    if (to_integer(first.trim(), sides[0], 10) && to_integer(second.trim(), sides[1], 10) &&
        all_of(sides, [&](int64_t side) { return side >= least && side <= kLargestSize; }))
      return sides;
  }
  return std::nullopt;
}

Expected<Layer> parseShape(StringRef text) {
  if (std::optional<Sides> sides = parseSides(text, 1))
    return linear(text, (*sides)[0], (*sides)[1]);
  return fault("'" + printable(text) + "' is not OUTxIN, two sizes from 1 to " +
               Twine(kLargestSize));
}

Expected<double> parseShare(StringRef text) {
  std::string digits = text.trim().str();
  llvm::replace(digits, ',', '.');
  auto [above, below] = StringRef(digits).split('/');
  double value = 0, whole = above.consume_back("%") ? 100 : 1;
  if (!above.empty() && to_float(above.trim(), value) &&
      (below.empty() || (whole == 1 && to_float(below, whole))) && value >= 0 && value <= whole &&
      std::isnormal(whole))
    return std::round(value / whole * 1e12) / 1e12;
  return fault("'" + printable(text) + "' is not a share such as 0.75, 75% or 3/4");
}

static Expected<int64_t> required(const Table &table, const Row &row, StringRef column) {
  HKC_LET(value, table.integer(row, column));
  if (!value)
    return table.wrong(row, column, "and needs a size");
  return *value;
}

/// One number for both directions, or `3x5`.
static Expected<Sides> sidesIn(const Table &table, const Row &row, StringRef column, Sides usual,
                               int64_t least = 1) {
  if (std::optional<Sides> sides = parseSides(table.text(row, column), least))
    return *sides;
  HKC_LET(side, table.integer(row, column, least));
  return side ? Sides{*side, *side} : usual;
}

static Expected<std::optional<double>> sparsityIn(const Table &table, const Row &row) {
  HKC_LET(sparsity, table.share(row, "sparsity", false));
  HKC_LET(density, table.share(row, "density", false));
  if (sparsity && density && std::abs(*sparsity + *density - 1) > 0.01)
    return table.wrong(row, "density", "which is not what the sparsity leaves");
  return sparsity || !density ? sparsity : std::round((1 - *density) * 1e12) / 1e12;
}

/// Makes `layer` the implicit GEMM of a convolution, which reads each input once.
static Error convolve(const Table &table, const Row &row, Layer &layer) {
  HKC_LET(kernel, sidesIn(table, row, "kernel", {1, 1}));
  HKC_LET(stride, sidesIn(table, row, "stride", {1, 1}));
  HKC_LET(padding, sidesIn(table, row, "padding", {(kernel[0] - 1) / 2, (kernel[1] - 1) / 2}, 0));
  HKC_LET(height, table.integer(row, "height"));
  HKC_LET(width, table.integer(row, "width"));
  HKC_LET(given, table.integer(row, "groups"));
  int64_t inputs = layer.depth, groups = given.value_or(1);
  if (inputs % groups != 0 || layer.rows % groups != 0)
    return table.wrong(row, "groups", "which does not divide both 'in' and 'out'");
  int64_t taps = kernel[0] * kernel[1];
  if (taps > kLargestSize || inputs / groups * taps > kLargestSize)
    return table.wrong(row, "kernel",
                       "which makes a sum of over " + Twine(kLargestSize) + " terms");
  layer.depth = inputs / groups * taps;
  if (!height) {
    if (width || taps > 1 || stride != Sides{1, 1})
      return table.wrong(row, "height", "and a convolution needs its input's height");
    return Error::success();
  }
  if (!table.isBlank(row, "tokens"))
    return table.wrong(row, "tokens", "but a convolution's height and width decide that");
  Sides image{*height, width.value_or(*height)};
  for (int side : {0, 1}) {
    int64_t room = image[side] + 2 * padding[side] - kernel[side], steps = room / stride[side] + 1;
    if (room < 0)
      return table.wrong(row, "kernel", "which is larger than the padded input");
    layer.columns *= double(steps);
  }
  layer.activations =
      double(inputs) * double(image[0] * image[1]) + double(layer.rows) * layer.columns;
  layer.perToken = false;
  return Error::success();
}

static Expected<Layer> layerIn(const Table &table, const Row &row) {
  HKC_LET(outputs, required(table, row, "out"));
  HKC_LET(inputs, required(table, row, "in"));
  StringRef name = table.text(row, "name");
  Layer layer = linear(name, outputs, inputs);
  HKC_RETURN_IF_ERROR(convolve(table, row, layer));
  HKC_LET(tokens, table.integer(row, "tokens"));
  if (tokens) {
    layer.columns = double(*tokens);
    layer.activations *= layer.columns;
    layer.perToken = false;
  }
  HKC_LET(count, table.integer(row, "count"));
  HKC_LET(sparsity, sparsityIn(table, row));
  layer.count = count.value_or(1);
  layer.sparsity = sparsity;
  std::string answer = table.text(row, "prune").lower();
  layer.pruned = !is_contained({"no", "n", "false", "0"}, answer);
  if (layer.pruned && !is_contained({"", "yes", "y", "true", "1"}, answer))
    return table.wrong(row, "prune", "which is neither yes nor no");
  return layer;
}

Expected<Layers> parseLayers(StringRef csv) {
  HKC_LET(table, Table::parse(csv, {{{"name", "layer", "layername"}},
                                    {{"out", "outputs", "outfeatures", "outchannels"}, true},
                                    {{"in", "inputs", "infeatures", "inchannels"}, true},
                                    {{"tokens"}},
                                    {{"count", "repeat", "repeats"}},
                                    {{"kernel", "kernelsize"}},
                                    {{"stride"}},
                                    {{"padding", "pad"}},
                                    {{"groups"}},
                                    {{"height", "h"}},
                                    {{"width", "w"}},
                                    {{"prune", "pruned"}},
                                    kSparsity,
                                    kDensity}));
  Layers result{{}, table.warnings};
  for (const Row &row : table.rows) {
    HKC_LET(layer, layerIn(table, row));
    if (layer.name.empty())
      layer.name = "layer " + utostr(result.layers.size() + 1);
    result.layers.push_back(std::move(layer));
  }
  return result;
}

static Expected<Pattern> patternIn(const Table &table, const Row &row) {
  Expected<Pattern> pattern = Pattern::parse(table.text(row, "pattern"));
  if (!pattern)
    return fault("line " + Twine(row.line) + ": " + toString(pattern.takeError()));
  HKC_LET(sparsity, sparsityIn(table, row));
  StringRef column = table.isBlank(row, "density") ? "sparsity" : "density";
  if (pattern->hasDegree()) {
    if (!sparsity)
      return table.wrong(row, column, "and " + pattern->name() + " needs one");
    pattern->sparsity = sparsity;
  } else if (double own = 1 - double(pattern->first) / double(pattern->second);
             sparsity && std::abs(*sparsity - own) > 0.01) {
    return table.wrong(row, column, "which " + pattern->name() + " cannot have");
  }
  return pattern;
}

Expected<Findings> parseAccuracies(StringRef csv) {
  HKC_LET(table, Table::parse(csv, {kPattern,
                                    {{"accuracy", "acc", "top1", "top1accuracy", "perplexity",
                                      "loss", "score", "quality"},
                                     true},
                                    kSparsity,
                                    kDensity}));
  StringRef heading = table.spelling("accuracy");
  bool isShare = heading.starts_with("acc") || heading.starts_with("top");
  Findings result{isShare ? "accuracy" : heading.str(), {}, table.warnings};
  for (const Row &row : table.rows) {
    HKC_LET(pattern, patternIn(table, row));
    HKC_LET(value, isShare ? table.share(row, "accuracy", true) : table.number(row, "accuracy"));
    if (!value)
      return table.wrong(row, "accuracy", "and needs a number");
    result.rows.push_back({pattern, *value});
  }
  return result;
}

Expected<Findings> parseMeasurements(StringRef csv) {
  HKC_LET(
      table,
      Table::parse(csv, {kPattern, {{"tokens"}, true}, {{"speedup"}, true}, kSparsity, kDensity}));
  Findings result{"measured", {}, table.warnings};
  for (const Row &row : table.rows) {
    HKC_LET(pattern, patternIn(table, row));
    HKC_LET(tokens, required(table, row, "tokens"));
    HKC_LET(value, table.number(row, "speedup"));
    if (value.value_or(0) < 1e-9 || table.text(row, "speedup").contains('%'))
      return table.wrong(row, "speedup", "and needs a positive ratio");
    result.rows.push_back({pattern, *value, tokens});
  }
  return result;
}

Expected<Layers> parseCheckpoint(StringRef bytes) {
  HKC_LET(tensors, listSafetensors(bytes));
  // Numbers in names count as numbers, so that layer 10 follows layer 9.
  llvm::sort(tensors, [](const ListedTensor &a, const ListedTensor &b) {
    return StringRef(a.name).compare_numeric(b.name) < 0;
  });
  Layers result;
  bool convolves = false;
  for (const ListedTensor &tensor : tensors) {
    const Shape &shape = tensor.shape;
    std::optional<int64_t> elements = byteCount(8, shape);
    // A leading 1 marks a mask or a table of positions.
    if (shape.size() < 2 || elements.value_or(0) == 0 || (shape.size() > 2 && shape[0] == 1))
      continue;
    if (!tensor.type ||
        is_contained({HKC_BOOL, HKC_I32, HKC_U32, HKC_I64, HKC_U64}, *tensor.type)) {
      result.warnings.push_back("'" + printable(tensor.name) + "' is left out for its type");
      continue;
    }
    if (shape[0] > kLargestSize || *elements / shape[0] > kLargestSize)
      return fault("'" + printable(tensor.name) + "' has a side of over " + Twine(kLargestSize));
    Layer &layer = result.layers.emplace_back(linear(tensor.name, shape[0], shape[1]));
    layer.depth = *elements / shape[0];
    layer.weights = tensor.data;
    layer.weightBits = bundle::typeBits(*tensor.type);
    StringRef type = bundle::typeName(*tensor.type);
    layer.weightsHaveSign = (type.starts_with("f") && !type.ends_with("fnuz")) || type == "bf16";
    convolves |= shape.size() > 2;
  }
  if (convolves)
    result.warnings.emplace_back(
        "a checkpoint has no image sizes, so each tensor of three dimensions or more is taken for "
        "a convolution at --tokens positions; a table of layers can give each its own");
  return result;
}

} // namespace hkc::roofline
