// Follows a program's loops and branches, and packs its temps.

#include "hkc/Bundle/Calls.h"

#include <algorithm>
#include <utility>

namespace hkc::bundle {
namespace {

/// A call or a jump.
struct Statement {
  std::span<const uint32_t> loops;
  const Call *call = nullptr;
  const Jump *jump = nullptr;
};
using Statements = std::span<const Statement>;

bool usesCounter(const Expr &expr, size_t depth) {
  return std::ranges::any_of(
      expr.nodes, [&](const Node &node) { return node.op == Op::Counter && node.value == depth; });
}

bool usesCounter(std::span<const Call::Argument> arguments, size_t depth) {
  bool uses = false;
  for (const Call::Argument &argument : arguments) {
    uses |= argument.value && usesCounter(*argument.value, depth);
    for (const View &view : argument.views) {
      for (const Slice &slice : view.slices)
        for (const Expr *part : {&slice.start, &slice.count, &slice.step})
          uses |= usesCounter(*part, depth);
      for (const Expr &size : view.shape)
        uses |= usesCounter(size, depth);
    }
  }
  return uses;
}

class Walker {
public:
  Walker(const Binding &program, const CallVisitor &visit, const ElementReader &read)
      : program(program), entry(*program.entry), visit(visit), read(read),
        surveys(!read && entry.readsElements()) {}

  Status run() {
    std::vector<Statement> statements;
    statements.reserve(entry.calls.size() + entry.jumps.size());
    auto jump = entry.jumps.begin();
    for (size_t place = 0; place <= entry.calls.size(); ++place) {
      for (; jump != entry.jumps.end() && jump->place == place; ++jump)
        statements.push_back({jump->loops, nullptr, &*jump});
      if (place < entry.calls.size())
        statements.push_back({entry.calls[place].loops, &entry.calls[place]});
    }
    return walk(statements);
  }

private:
  /// `statements` all stand in the loops that `counters` has a value for.
  Status walk(Statements statements) {
    size_t depth = counters.size();
    while (!statements.empty() && !taken) {
      const Statement &first = statements.front();
      size_t count = 1;
      if (first.loops.size() > depth) {
        while (count < statements.size() && statements[count].loops.size() > depth &&
               statements[count].loops[depth] == first.loops[depth])
          ++count;
        const Loop &loop = entry.loops[first.loops[depth]];
        HKC_TRY(loop.isBranch ? branch(loop, statements.first(count))
                              : repeat(loop, statements.first(count)));
      } else if (first.call) {
        HKC_TRY(spend(made));
        if (Status status = visit(*first.call, counters); status.failed() && !hasGuessed)
          return status;
      } else if (isGuessing || mayHaveContinued) {
        mayHaveContinued |= !first.jump->breaks;
      } else {
        taken = first.jump;
      }
      statements = statements.subspan(count);
    }
    return {};
  }

  int64_t value(const Expr &expr) const { return int64_t(expr.evaluate(program.values, counters)); }

  Status runOnce(Word counter, Statements statements) {
    counters.push_back(counter);
    HKC_TRY(walk(statements));
    counters.pop_back();
    return {};
  }

  Status branch(const Loop &loop, Statements statements) {
    if (surveys && !loop.elements.empty()) {
      bool wasGuessing = std::exchange(isGuessing, hasGuessed = true);
      HKC_TRY(runOnce(1, statements));
      HKC_TRY(runOnce(0, statements));
      isGuessing = wasGuessing;
      return {};
    }
    size_t depth = counters.size();
    std::vector<HkcTensor> elements;
    for (const Call::Argument &element : loop.elements) {
      Window window;
      HKC_TRY(openWindow(program, element.tensor.value_or(0), element.views, counters, window));
      elements.push_back(window.tensor);
    }
    counters.resize(depth + elements.size());
    if (!elements.empty())
      HKC_TRY(read(elements, std::span(counters).subspan(depth)));
    int64_t lower = value(loop.lower), upper = value(loop.upper);
    counters.resize(depth);
    return lower < upper ? runOnce(lower, statements) : Status{};
  }

  /// Whether an iteration of the loop that begins here can differ from the one before.
  bool varies(Statements statements) const {
    size_t depth = counters.size();
    return std::ranges::any_of(statements, [&](const Statement &statement) {
      return (statement.call && usesCounter(statement.call->arguments, depth)) ||
             std::ranges::any_of(statement.loops.subspan(depth + 1), [&](uint32_t index) {
               const Loop &inner = entry.loops[index];
               return inner.elements.empty() &&
                      (usesCounter(inner.lower, depth) || usesCounter(inner.upper, depth) ||
                       usesCounter(inner.step, depth));
             });
    });
  }

  Status repeat(const Loop &loop, Statements statements) {
    int64_t lower = value(loop.lower), upper = value(loop.upper), step = value(loop.step);
    bool isOnceEnough = surveys && !varies(statements);
    auto outer = std::pair(std::exchange(isGuessing, false), mayHaveContinued);
    for (__int128 counter = lower; step > 0 && counter < upper; counter += step) {
      mayHaveContinued = false;
      HKC_TRY(spend(iterations));
      HKC_TRY(runOnce(Word(counter), statements));
      const Jump *jump = std::exchange(taken, nullptr);
      if ((jump && jump->breaks) || isOnceEnough || std::max(made, iterations) > mostCalls)
        break;
    }
    std::tie(isGuessing, mayHaveContinued) = outer;
    return {};
  }

  Status spend(uint64_t &count) const {
    if (++count <= mostCalls || hasGuessed)
      return {};
    return fail(HKC_ERROR_SHAPE, entry.name, ": a program may make at most ", mostCalls,
                " calls, and its loops as many iterations");
  }

  const Binding &program;
  const Entry &entry;
  const CallVisitor &visit;
  const ElementReader &read;
  /// Whether it takes both sides of each branch that reads elements.
  const bool surveys;
  std::vector<Word> counters;
  uint64_t made = 0, iterations = 0;
  /// The jump that has yet to reach its loop.
  const Jump *taken = nullptr;
  /// Whether it has entered such a branch, and whether it is in one that the innermost loop holds.
  bool hasGuessed = false, isGuessing = false;
  /// Whether it has passed a `continue` there, so that the run may skip the rest of this iteration.
  bool mayHaveContinued = false;
};

bool liveTogether(const Parameter &a, const Parameter &b) {
  return !a.lifetime || !b.lifetime ||
         (a.lifetime->first <= b.lifetime->last && b.lifetime->first <= a.lifetime->last);
}

} // namespace

Status forEachCall(const Binding &program, const CallVisitor &visit, const ElementReader &read) {
  return Walker(program, visit, read).run();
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
        !parameters[index].holdsFlags && parameters[index].contents.empty())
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
