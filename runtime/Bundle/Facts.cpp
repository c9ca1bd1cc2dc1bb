// Checks a variant's assumptions against actual arguments, and so picks the variant to run.

#include "hkc/Bundle/Binding.h"
#include "hkc/Bundle/World.h"

#include <algorithm>
#include <atomic>
#include <limits>

namespace hkc::bundle {
namespace {

constexpr int alignmentBits = 128;
constexpr int64_t strideLimitBits = int64_t(8) << 40;
constexpr int64_t smallLimitBytes = int64_t(1) << 31;
constexpr int64_t narrowSizeLimit = int64_t(1) << 30, narrowThreadLimit = int64_t(1) << 31;
/// A tensor map's coordinates are 32-bit and signed.
constexpr int64_t mapExtentLimit = int64_t(1) << 31;

bool isEmpty(const HkcTensor &tensor) {
  return std::find(tensor.shape, tensor.shape + tensor.rank, 0) != tensor.shape + tensor.rank;
}

bool hasUnitStride(const HkcTensor &tensor, int dim) {
  return tensor.strides[dim] == 1 || tensor.shape[dim] == 1 || isEmpty(tensor);
}

bool isAligned(const HkcTensor &tensor, int unitDim) {
  int64_t bits = typeBits(HkcType(tensor.type));
  if (isEmpty(tensor) || uintptr_t(tensor.data) % (alignmentBits / 8) != 0 ||
      tensor.shape[unitDim] * bits % alignmentBits != 0)
    return false;
  for (int dim = 0; dim < tensor.rank; ++dim) {
    if (dim == unitDim || tensor.shape[dim] == 1)
      continue;
    int64_t stride = tensor.strides[dim] * bits;
    if (stride <= 0 || stride >= strideLimitBits || stride % alignmentBits != 0)
      return false;
  }
  return true;
}

bool isSmall(const HkcTensor &tensor) {
  ByteRange range = byteRange(tensor);
  return range.begin == 0 && range.end < smallLimitBytes;
}

bool hasNarrowSizes(const Binding &binding) {
  const std::vector<Parameter> &parameters = binding.entry->parameters;
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (parameters[index].role == HKC_ROLE_SIZE && binding.values[index] >= Word(narrowSizeLimit))
      return false;
    for (size_t dim = 0; dim < parameters[index].shape.size(); ++dim)
      if (binding.tensors[index].shape[dim] >= narrowSizeLimit)
        return false;
  }
  return true;
}

/// Why a variant cannot run. Its words are put together only if no variant can.
struct Obstacle {
  const char *need = nullptr;
  const Parameter *tensor = nullptr;
  int dim = -1;
};

constexpr Obstacle otherSizes{"other sizes, which its schedule is for"};

Obstacle findObstacle(const Binding &binding, const Variant &variant) {
  const Entry &entry = *binding.entry;
  for (size_t index = 0; index < variant.facts.tensors.size(); ++index) {
    const TensorFacts &facts = variant.facts.tensors[index];
    if (facts == TensorFacts{})
      continue;
    const HkcTensor &tensor = binding.tensors[index];
    const Parameter *parameter = &entry.parameters[index];
    if (facts.unitDim >= 0 && !hasUnitStride(tensor, facts.unitDim))
      return {"to have the stride 1 along dimension", parameter, facts.unitDim};
    if (facts.aligned && !isAligned(tensor, facts.unitDim))
      return {"not to be empty, and its address, rows and strides to be multiples of 16 bytes",
              parameter};
    if (facts.small && !isSmall(tensor))
      return {"to span less than 2 GiB, with no negative stride", parameter};
  }
  if (!std::ranges::all_of(variant.conditions,
                           [&](const Expr &holds) { return holds.evaluate(binding.values); }))
    return otherSizes;
  for (const LaunchArgument &argument : variant.arguments)
    for (int dim : argument.mapDims)
      if (argument.kind == LaunchArgument::Kind::TensorMap &&
          binding.tensors[argument.parameter].shape[dim] >= mapExtentLimit)
        return {"to be shorter than 2^31 along dimension", &entry.parameters[argument.parameter],
                dim};

  __int128 threads = __int128(countGridPoints(binding, variant)) * variant.threads;
  if (variant.facts.narrow && (threads >= narrowThreadLimit || !hasNarrowSizes(binding)))
    return {"sizes below 2^30 and fewer than 2^31 threads"};
  if (!variant.loops && (threads > mostLaunchThreads || threads / variant.threads > INT32_MAX))
    return {"fewer than 2^32 threads"};
  return {};
}

} // namespace

TensorFacts deriveFacts(const HkcTensor &tensor) {
  TensorFacts facts;
  facts.small = isSmall(tensor);
  // A dimension that really is contiguous is worth more than one of length 1.
  for (int dim = 0; dim < tensor.rank; ++dim)
    if (hasUnitStride(tensor, dim) &&
        (facts.unitDim < 0 || tensor.shape[dim] != 1 || tensor.shape[facts.unitDim] == 1))
      facts.unitDim = dim;
  facts.aligned = facts.unitDim >= 0 && isAligned(tensor, facts.unitDim);
  return facts;
}

Facts deriveFacts(const Binding &binding) {
  const std::vector<Parameter> &parameters = binding.entry->parameters;
  Facts facts{std::vector<TensorFacts>(parameters.size()), hasNarrowSizes(binding)};
  for (size_t index = 0; index < parameters.size(); ++index)
    if (parameters[index].isTensor())
      facts.tensors[index] = deriveFacts(binding.tensors[index]);
  return facts;
}

int64_t launchStride(const HkcTensor &tensor, const TensorFacts &facts, int dim) {
  if (dim == facts.unitDim)
    return 1;
  if (tensor.shape[dim] > 1 && !isEmpty(tensor))
    return tensor.strides[dim];
  // As if a second slice followed the first, where that keeps the facts.
  int64_t bits = typeBits(HkcType(tensor.type));
  int64_t chunks = (byteRange(tensor).end * 8 + alignmentBits - 1) / alignmentBits;
  if (chunks == 0 || chunks * alignmentBits / bits >= narrowSizeLimit)
    chunks = 1;
  return chunks * alignmentBits / bits;
}

int64_t countGridPoints(const Binding &binding, const Variant &variant) {
  constexpr uint64_t most = std::numeric_limits<int64_t>::max();
  uint64_t points = 1;
  for (const GridRange &range : variant.grid) {
    Word lower = range.lower.evaluate(binding.values), upper = range.upper.evaluate(binding.values);
    Word step = range.step.evaluate(binding.values);
    if (int64_t(step) <= 0 || int64_t(upper) <= int64_t(lower))
      return 0;
    if (__builtin_mul_overflow(points, (upper - lower - 1) / step + 1, &points) || points > most)
      points = most;
  }
  return int64_t(points);
}

uint32_t choiceFor(const Binding &binding) {
  const Entry &entry = *binding.entry;
  if (!entry.chooser)
    return 0;
  // Pricing every variant takes longer than a launch, and most launches repeat recent sizes.
  uint64_t hash = 1;
  for (size_t index = 0; index < entry.parameters.size(); ++index)
    if (const Parameter &own = entry.parameters[index];
        own.role == HKC_ROLE_SIZE || own.name == ranksParameter) {
      hash = (hash + binding.values[index]) * 0x9E3779B97F4A7C15;
      hash ^= hash >> 29;
    }
  std::atomic_ref recent(entry.recentChoices[hash % entry.recentChoices.size()]);
  uint64_t known = recent.load(std::memory_order_relaxed), key = (hash / mostChoices) | 1;
  if (known / mostChoices != key) {
    known = key * mostChoices + entry.chooser->evaluate(binding.values) % mostChoices;
    recent.store(known, std::memory_order_relaxed);
  }
  return known % mostChoices;
}

Status chooseVariant(const Binding &binding, const Variant *&variant) {
  const Entry &entry = *binding.entry;
  uint32_t choice = choiceFor(binding);
  Obstacle obstacle;
  for (const Variant &candidate : entry.variants) {
    obstacle =
        candidate.choice.value_or(choice) == choice ? findObstacle(binding, candidate) : otherSizes;
    if (!obstacle.need) {
      variant = &candidate;
      return {};
    }
  }
  if (!obstacle.need)
    return fail(HKC_ERROR_NO_VARIANT, entry.name, ": the bundle has no code for it");
  return fail(HKC_ERROR_NO_VARIANT, entry.name,
              ": no compiled variant suits these arguments; the most general one needs ",
              obstacle.tensor ? concat("'", obstacle.tensor->name, "' ") : "", obstacle.need,
              obstacle.dim >= 0 ? concat(" ", obstacle.dim) : "");
}

} // namespace hkc::bundle
