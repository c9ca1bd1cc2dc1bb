// Checks each element of a conversion that the user did not write out.

#include "hkc/Host/Conversion.h"

#include "hkc/Host/Errors.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

#include <cfloat>
#include <cmath>

using namespace llvm;
using namespace hkc;
using bundle::Word;

static_assert(LDBL_MANT_DIG >= 64, "it holds every value of every type");

static long double valueOf(HkcType type, Word word) {
  if (bundle::isFloat(type))
    return bundle::toDouble(type, word);
  return bundle::isSigned(type) ? static_cast<long double>(int64_t(word)) : word;
}

static bool isExact(HkcType from, HkcType to, Word word) {
  long double before = valueOf(from, word), after = valueOf(to, bundle::convert(from, to, word));
  return before == after || (std::isnan(before) && std::isnan(after));
}

bool hkc::overflows(HkcType from, HkcType to, Word value) {
  if (to == HKC_BOOL || isExact(from, to, value))
    return false;
  long double before = valueOf(from, value), after = valueOf(to, bundle::convert(from, to, value));
  if (!std::isfinite(before) || !std::isfinite(after) || (to == HKC_E8M0 && before < 0))
    return true;
  if (!bundle::isFloat(to))
    return std::trunc(before) != after;
  // Up to half a step past its largest number, a type that saturates only rounds.
  Word top = bundle::fromDouble(to, DBL_MAX);
  long double largest = valueOf(to, top);
  return std::abs(before) > largest + (largest - valueOf(to, top - 1)) / 2;
}

static std::string describeMisfit(StringRef name, const Tensor &tensor, int64_t index, HkcType to) {
  return formatv("'{0}' holds {1} at {2}, which does not fit {3}", name,
                 describeElement(tensor, index), describeIndex(tensor.shape(), index),
                 bundle::typeName(to));
}

static void warnOfChanges(StringRef name, const Tensor &from, HkcType to, int64_t changed) {
  if (changed > 0)
    warn(formatv("converting '{0}' from {1} to {2} changed {3} of its {4} values", name,
                 bundle::typeName(from.type()), bundle::typeName(to), changed, from.size()));
}

Expected<Tensor> hkc::convertInput(StringRef name, const Tensor &stored, HkcType to) {
  int64_t changed = 0;
  for (int64_t i = 0; i < stored.size(); ++i) {
    if (overflows(stored.type(), to, stored.get(i)))
      return fault(describeMisfit(name, stored, i, to) + ", the parameter's type");
    // An integer that loses a fraction is likely a mistake.
    changed += !bundle::isFloat(to) && !isExact(stored.type(), to, stored.get(i));
  }
  warnOfChanges(name, stored, to, changed);
  return stored.convert(to);
}

Expected<Tensor> hkc::convertResult(StringRef name, const Tensor &result, const Tensor &stored,
                                    WriteBack how) {
  auto sourceOf = [&](int64_t i) -> const Tensor & {
    bool isUntouched = how.wasRead && result.get(i) == bundle::convert(stored.type(), result.type(),
                                                                       stored.get(i));
    return isUntouched ? stored : result;
  };
  auto isExactIn = [&](HkcType to, int64_t i) {
    return isExact(sourceOf(i).type(), to, sourceOf(i).get(i));
  };
  HkcType type = stored.type();
  if (!how.keepsType)
    for (HkcType candidate : {stored.type(), result.type(), HKC_F64})
      if (all_of(seq(result.size()), [&](int64_t i) { return isExactIn(candidate, i); })) {
        type = candidate;
        break;
      }

  HKC_LET(merged, Tensor::create(type, result.shape()));
  int64_t rounded = 0;
  for (int64_t i = 0; i < result.size(); ++i) {
    const Tensor &source = sourceOf(i);
    merged.set(i, source.type() == type ? source.get(i)
                                        : bundle::convert(source.type(), type, source.get(i)));
    if (isExactIn(type, i))
      continue;
    if (!bundle::isFloat(type) || overflows(source.type(), type, source.get(i)))
      return fault(describeMisfit(name, source, i, type) + ", the type that its file has for it");
    ++rounded;
  }
  warnOfChanges(name, result, type, rounded);
  return std::move(merged);
}
