// Unrolls a program's loops, applies its views, and packs its temps.

#include "hkc/Bundle/Calls.h"

#include <algorithm>

namespace hkc::bundle {
namespace {

class Walker {
public:
  using Visit = std::function<Status(const Call &, std::span<const Word>)>;

  Walker(const Binding &program, const Visit &visit) : program(program), visit(visit) {}

  /// `calls` all stand in the loops that `counters` has a value for.
  Status walk(std::span<const Call> calls) {
    size_t depth = counters.size();
    while (!calls.empty()) {
      const Call &first = calls.front();
      size_t count = 1;
      if (first.loops.size() == depth) {
        HKC_TRY(spend(made));
        HKC_TRY(visit(first, counters));
      } else {
        while (count < calls.size() && calls[count].loops.size() > depth &&
               calls[count].loops[depth] == first.loops[depth])
          ++count;
        HKC_TRY(repeat(program.entry->loops[first.loops[depth]], calls.first(count)));
      }
      calls = calls.subspan(count);
    }
    return {};
  }

private:
  Status repeat(const GridRange &range, std::span<const Call> calls) {
    auto value = [&](const Expr &expr) { return int64_t(expr.evaluate(program.values, counters)); };
    int64_t lower = value(range.lower), upper = value(range.upper), step = value(range.step);
    counters.push_back(0);
    for (__int128 counter = lower; step > 0 && counter < upper; counter += step) {
      counters.back() = Word(counter);
      HKC_TRY(spend(iterations));
      HKC_TRY(walk(calls));
    }
    counters.pop_back();
    return {};
  }

  Status spend(uint64_t &count) const {
    if (++count <= mostCalls)
      return {};
    return fail(HKC_ERROR_SHAPE, program.entry->name, ": a program may make at most ", mostCalls,
                " calls, and its loops as many iterations");
  }

  const Binding &program;
  const Visit &visit;
  std::vector<Word> counters;
  uint64_t made = 0, iterations = 0;
};

bool liveTogether(const Parameter &a, const Parameter &b) {
  return !a.lifetime || !b.lifetime ||
         (a.lifetime->first <= b.lifetime->last && b.lifetime->first <= a.lifetime->last);
}

} // namespace

Status forEachCall(const Binding &program, const Walker::Visit &visit) {
  return Walker(program, visit).walk(program.entry->calls);
}

Status openWindow(const Binding &program, uint32_t parameter, std::span<const View> views,
                  std::span<const Word> counters, Window &window) {
  const HkcTensor &whole = program.tensors[parameter];
  HkcTensor &part = window.tensor;
  part = whole;
  for (int dim = 0; dim < whole.rank; ++dim) {
    window.starts[dim] = 0;
    window.dims[dim] = dim;
    window.steps[dim] = 1;
  }
  auto error = [&](const auto &...parts) {
    return fail(HKC_ERROR_SHAPE, program.entry->name, ": a view of '",
                program.entry->parameters[parameter].name, "' ", parts...);
  };
  auto value = [&](const Expr &expr) { return int64_t(expr.evaluate(program.values, counters)); };

  // Strides mean nothing in an empty tensor, and may be so large there that this wraps.
  uint64_t offset = 0;
  for (const View &view : views) {
    int rank = 0;
    for (int dim = 0; dim < part.rank; ++dim) {
      const Slice &slice = view.slices[dim];
      int64_t start = value(slice.start), count = slice.isKept ? value(slice.count) : 1;
      int64_t step = count > 1 ? value(slice.step) : 1;
      start = count == 0 ? 0 : start;
      __int128 last = start + (__int128(count) - 1) * step;
      auto [low, high] = std::minmax({__int128(start), last});
      if (count < 0 || (count > 0 && (low < 0 || step == 0 || high >= part.shape[dim])))
        return error("takes ", start, count == 1 ? "" : concat(" to ", int64_t(last)),
                     " along a dimension of length ", part.shape[dim]);
      offset += uint64_t(start) * part.strides[dim];
      window.starts[window.dims[dim]] += start * window.steps[dim];
      if (!slice.isKept)
        continue;
      part.shape[rank] = count;
      part.strides[rank] = int64_t(uint64_t(part.strides[dim]) * step);
      window.dims[rank] = window.dims[dim];
      window.steps[rank++] = window.steps[dim] * step;
    }
    part.rank = rank;
  }
  auto bits = int64_t(offset * typeBits(HkcType(whole.type)));
  if (bits % 8 != 0)
    return error("starts in the middle of a byte");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a tensor that has no memory yet has a null address.
  part.data = reinterpret_cast<void *>(uintptr_t(whole.data) + bits / 8);
  return {};
}

Status layOutTemps(const Binding &binding, std::vector<size_t> &offsets, size_t &bytes) {
  const std::vector<Parameter> &parameters = binding.entry->parameters;
  auto bytesOf = [&](size_t index) {
    return (byteRange(binding.tensors[index]).end + tempAlignment - 1) / tempAlignment *
           tempAlignment;
  };
  bytes = 0;
  thread_local std::vector<size_t> order;
  order.clear();
  for (size_t index = 0; index < parameters.size(); ++index)
    if (parameters[index].isProvided() && !parameters[index].isSymmetric &&
        !parameters[index].holdsFlags)
      order.push_back(index);
  offsets.assign(order.empty() ? 0 : parameters.size(), 0);

  // Lifetimes count calls as if each ended before the next began.
  bool overlaps = std::ranges::any_of(binding.entry->calls, &Call::team);
  // The largest go first, each into the lowest gap that those alive beside it leave.
  std::ranges::sort(order, {}, [&](size_t index) { return std::pair(~bytesOf(index), index); });
  for (auto next = order.begin(); next != order.end(); ++next) {
    size_t &offset = offsets[*next], size = bytesOf(*next), end = 0;
    for (size_t other : std::span(order.begin(), next))
      if ((overlaps || liveTogether(parameters[*next], parameters[other])) &&
          offsets[other] < offset + size)
        offset = std::max(offset, offsets[other] + bytesOf(other));
    if (__builtin_add_overflow(offset, size, &end) || end > SIZE_MAX / 4)
      return fail(HKC_ERROR_SHAPE, binding.entry->name, ": its temps are larger than any memory");
    bytes = std::max(bytes, end);
    // Those that are placed stay sorted by offset.
    std::rotate(std::upper_bound(order.begin(), next, *next,
                                 [&](size_t a, size_t b) { return offsets[a] < offsets[b]; }),
                next, next + 1);
  }
  return {};
}

} // namespace hkc::bundle
