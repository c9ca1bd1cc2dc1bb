// Unrolls a program's loops, and packs its temps.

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
