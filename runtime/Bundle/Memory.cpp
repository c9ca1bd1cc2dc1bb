// Where tensors lie in memory, and whether two of them share an element.

#include "hkc/Bundle/Binding.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace hkc::bundle {
namespace {

/// Overlap is counted in halves of a byte, the smallest element.
constexpr int unitBits = 4;
/// The problem is NP-complete. Views cut from one buffer are decided in a few steps, and this many
/// take some milliseconds.
constexpr int mostSteps = 1 << 20;

/// Decides whether a number is a sum of `stride * x`, each with `0 <= x <= most`.
class BoundedSum {
public:
  void addTerm(int64_t stride, int64_t most) {
    if (stride == 0 || most == 0)
      return;
    for (Term &term : std::span(terms).first(count)) {
      if (term.stride == stride) {
        term.most += most;
        return;
      }
    }
    terms[count++] = {stride, most};
  }

  Overlap reaches(int64_t total) {
    std::ranges::sort(std::span(terms).first(count), {}, &Term::stride);
    int64_t reach = 0, divisor = 0;
    for (Term &term : std::span(terms).first(count)) {
      term.reachBelow = reach;
      reach += term.stride * term.most;
      term.divisor = divisor = std::gcd(divisor, term.stride);
    }
    if (total >= 0 && search(count, total))
      return Overlap::Some;
    return steps > mostSteps ? Overlap::Undecided : Overlap::None;
  }

private:
  struct Term {
    int64_t stride = 0, most = 0;
    /// The largest sum of the smaller terms, and the common divisor of those and this one.
    int64_t reachBelow = 0, divisor = 0;
  };

  bool search(size_t left, int64_t total) {
    if (left == 0)
      return total == 0;
    const Term &term = terms[left - 1];
    if (total % term.divisor != 0)
      return false;
    for (int64_t x = std::min(term.most, total / term.stride);
         x >= 0 && total - x * term.stride <= term.reachBelow && ++steps <= mostSteps; --x)
      if (search(left - 1, total - x * term.stride))
        return true;
    return false;
  }

  std::array<Term, 2 * HKC_MAX_RANK + 1> terms;
  size_t count = 0;
  int steps = 0;
};

/// The offsets of the lowest element and of one past the highest, in units. Zeros if it is empty.
ByteRange unitRange(const HkcTensor &tensor) {
  if (std::find(tensor.shape, tensor.shape + tensor.rank, 0) != tensor.shape + tensor.rank)
    return {};
  int64_t low = 0, high = 1;
  for (int dim = 0; dim < tensor.rank; ++dim)
    (tensor.strides[dim] < 0 ? low : high) += tensor.strides[dim] * (tensor.shape[dim] - 1);
  int width = typeBits(HkcType(tensor.type)) / unitBits;
  return {low * width, high * width};
}

} // namespace

ByteRange byteRange(const HkcTensor &tensor) {
  ByteRange units = unitRange(tensor);
  return {units.begin >> 1, (units.end + 1) >> 1};
}

Overlap findOverlap(const HkcTensor &first, const HkcTensor &second) {
  ByteRange a = unitRange(first), b = unitRange(second);
  __int128 distance = 2 * (__int128(uintptr_t(second.data)) - uintptr_t(first.data));
  if (a.begin == a.end || b.begin == b.end || distance + b.begin >= a.end ||
      distance + b.end <= a.begin)
    return Overlap::None;
  // Count up from the first tensor's lowest unit and down from the second's highest.
  BoundedSum sum;
  for (const HkcTensor *tensor : {&first, &second}) {
    int width = typeBits(HkcType(tensor->type)) / unitBits;
    sum.addTerm(1, width - 1);
    for (int dim = 0; dim < tensor->rank; ++dim)
      if (tensor->shape[dim] > 1)
        sum.addTerm(std::abs(tensor->strides[dim]) * width, tensor->shape[dim] - 1);
  }
  return sum.reaches(int64_t(distance + b.end - 1 - a.begin));
}

Overlap findRepeats(const HkcTensor &tensor) {
  // Two indices meet if, in the last dimension in which they differ, some strides make up for the
  // dimensions before it. Any order of dimensions will do, and by stride most need no search.
  std::array<std::pair<int64_t, int64_t>, HKC_MAX_RANK> all{};
  size_t count = 0;
  for (int dim = 0; dim < tensor.rank; ++dim)
    if (tensor.shape[dim] > 1)
      all[count++] = {std::abs(tensor.strides[dim]), tensor.shape[dim] - 1};
  auto dims = std::span(all).first(count);
  std::ranges::sort(dims);
  int64_t reach = 0;
  for (size_t last = 0; last < count; ++last) {
    auto [stride, most] = dims[last];
    if (stride <= reach) {
      BoundedSum sum;
      sum.addTerm(stride, most - 1);
      for (auto [lower, steps] : dims.first(last))
        sum.addTerm(lower, 2 * steps);
      if (Overlap found = sum.reaches(reach - stride); found != Overlap::None)
        return found;
    }
    reach += stride * most;
  }
  return Overlap::None;
}

Status checkMemory(const Binding &binding) {
  const Entry &entry = *binding.entry;
  auto error = [&](size_t index, const auto &...parts) {
    return fail(HKC_ERROR_ARGUMENT, entry.name, ": '", entry.parameters[index].name, "' ",
                parts...);
  };
  auto isGiven = [&](size_t index) {
    return entry.parameters[index].isTensor() && !entry.parameters[index].isProvided();
  };
  for (size_t index = 0; index < entry.parameters.size(); ++index) {
    const HkcTensor &tensor = binding.tensors[index];
    if (!isGiven(index) || unitRange(tensor).end == 0)
      continue;
    if (!tensor.data)
      return error(index, "is missing, or its address is null");
    if (int bytes = (typeBits(HkcType(tensor.type)) + 7) / 8; uintptr_t(tensor.data) & (bytes - 1))
      return error(index, "is at an address that is not a multiple of its element's ", bytes,
                   " bytes");
    bool written = entry.parameters[index].isWritten();
    for (int dim = 0; written && dim < tensor.rank; ++dim)
      if (tensor.strides[dim] == 0 && tensor.shape[dim] > 1)
        return error(index, "is written, but repeats its elements: dimension ", dim,
                     " has the stride 0");
    auto doubt = [](Overlap overlap) {
      return overlap == Overlap::Some ? "" : ", for all that its strides show; pass a copy";
    };
    if (Overlap repeats = written ? findRepeats(tensor) : Overlap::None; repeats != Overlap::None)
      return error(index, "is written, but repeats its elements", doubt(repeats));
    for (size_t other = 0; other < index; ++other) {
      if (!isGiven(other) || !(written || entry.parameters[other].isWritten()))
        continue;
      if (Overlap overlap = findOverlap(binding.tensors[other], tensor); overlap != Overlap::None)
        return error(written ? index : other, "is written, and overlaps '",
                     entry.parameters[written ? other : index].name, "'", doubt(overlap));
    }
  }
  return {};
}

} // namespace hkc::bundle
