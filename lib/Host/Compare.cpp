// The comparison behind `--check` and the tuner.

#include "hkc/Host/Compare.h"

#include "llvm/Support/FormatVariadic.h"

#include <cfloat>
#include <cmath>

using namespace llvm;
using namespace hkc;

/// The distance from a finite float's magnitude to the next larger one, or at the top, smaller.
static double stepAt(HkcType type, double value) {
  bundle::Word bits = bundle::fromDouble(type, std::abs(value));
  double here = bundle::toDouble(type, bits);
  double above = bundle::toDouble(type, bundle::normalize(type, bits + 1));
  return std::isfinite(above) && above > here ? above - here
                                              : here - bundle::toDouble(type, bits - 1);
}

double hkc::epsilonOf(HkcType type) { return stepAt(type, 1); }

/// Of the finite elements, without the few outliers (a mask's -1e30, say) that would hide the rest.
static double rootMeanSquare(const Tensor &tensor, int64_t begin, int64_t end) {
  constexpr int64_t mostSamples = 4096;
  constexpr double outlierRatio = 1024;
  std::vector<double> sizes;
  // An odd stride does not keep to one column of a matrix whose width is a power of two.
  for (int64_t i = begin; i < end; i += ((end - begin) / mostSamples) | 1)
    if (double size = std::abs(tensor.number(i)); std::isfinite(size) && size > 0)
      sizes.push_back(size);
  if (sizes.empty())
    return 0;
  // A mask may fill most of a row, so each size counts once towards the median.
  llvm::sort(sizes);
  std::vector<double> distinct;
  std::ranges::unique_copy(sizes, std::back_inserter(distinct));
  double median = distinct[(distinct.size() - 1) / 2], sum = 0;
  for (double size : sizes)
    if (double ratio = size / median; ratio <= outlierRatio)
      sum += ratio * ratio;
  return median * std::sqrt(sum / double(sizes.size()));
}

Comparison hkc::compare(StringRef name, const Tensor &actual, const Tensor &expected,
                        const Tolerance &tolerance) {
  constexpr size_t mostExamples = 5;
  // A short row says little of its scale, and a whole row may cancel.
  constexpr int64_t shortestRow = 16;
  constexpr double smallestRowShare = 1.0 / 16;
  constexpr int64_t elementsPerNearTie = 100;

  Comparison result;
  auto mismatch = [&](int64_t i, double allowed) {
    ++result.mismatches;
    if (result.examples.size() >= mostExamples)
      return;
    raw_string_ostream text(result.examples.emplace_back());
    text << name << describeIndex(expected.shape(), i) << " is " << describeElement(actual, i)
         << ", and should be " << describeElement(expected, i);
    if (allowed > 0)
      text << format(" (within %.3g)", allowed);
  };

  HkcType type = expected.type();
  if (!bundle::isFloat(type)) {
    bool quantized = tolerance.quantizes && type != HKC_BOOL && bundle::typeBits(type) <= 8;
    int64_t nearTies = quantized ? 1 + expected.size() / elementsPerNearTie : 0;
    for (int64_t i = 0; i < expected.size(); ++i)
      if (actual.get(i) != expected.get(i) &&
          (std::abs(actual.number(i) - expected.number(i)) > 1 || nearTies-- <= 0))
        mismatch(i, 0);
    return result;
  }

  // Devices may flush what is below the smallest normal number of their arithmetic.
  double flushed = type == HKC_F64 ? DBL_MIN : FLT_MIN;
  double wholeScale = rootMeanSquare(expected, 0, expected.size()), scale = wholeScale;
  int64_t rowLength = expected.shape().empty() ? 1 : expected.shape().back(), row = -1;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (actual.get(i) == expected.get(i))
      continue;
    double got = actual.number(i), wanted = expected.number(i);
    if (!std::isfinite(got) || !std::isfinite(wanted)) {
      if (!std::isnan(got) || !std::isnan(wanted))
        mismatch(i, 0);
      continue;
    }
    if (rowLength >= shortestRow && i / rowLength != row) {
      row = i / rowLength;
      scale = std::max(rootMeanSquare(expected, row * rowLength, (row + 1) * rowLength),
                       wholeScale * smallestRowShare);
    }
    double allowed = stepAt(type, wanted) + tolerance.noise * (std::abs(wanted) + scale) + flushed;
    if (std::abs(got - wanted) > allowed)
      mismatch(i, allowed);
  }
  return result;
}
