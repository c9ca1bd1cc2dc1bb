// Evaluates tasks' indices on intervals, and turns the boxes that meet into waits and events.

#include "hkc/Bundle/TaskGraph.h"

#include <algorithm>
#include <deque>

namespace hkc::bundle {
namespace {

using Wide = __int128;

/// Both ends are included.
struct Interval {
  Wide low = 0, high = 0;

  bool isPoint() const { return low == high; }
};

/// A float is known only by its bits, and so either exactly or not at all.
Interval rangeOf(HkcType type) {
  if (type == HKC_BOOL)
    return {0, 1};
  Wide count = Wide(1) << typeBits(type);
  return !isFloat(type) && isSigned(type) ? Interval{-count / 2, count / 2 - 1}
                                          : Interval{0, count - 1};
}

Interval exactly(HkcType type, Word value) {
  Wide number = rangeOf(type).low < 0 ? Wide(int64_t(value)) : Wide(value);
  return {number, number};
}

Wide floorDivide(Wide a, Wide b) { return a / b - (a % b < 0); }

/// For a function that only rises or only falls along each operand.
Interval atCorners(Interval a, Interval b, auto function) {
  auto [low, high] = std::minmax({function(a.low, b.low), function(a.low, b.high),
                                  function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

/// The result on integers that never wrap, where it can be bounded.
std::optional<Interval> applyToIntervals(Op op, Interval a, Interval b) {
  constexpr Wide moderate = Wide(1) << 63;
  bool divides = b.low > 0;
  switch (op) {
  case Op::Convert:
    return a;
  case Op::Add:
    return Interval{a.low + b.low, a.high + b.high};
  case Op::Sub:
    return Interval{a.low - b.high, a.high - b.low};
  case Op::Neg:
    return Interval{-a.high, -a.low};
  case Op::Min:
    return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
  case Op::Max:
    return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
  case Op::Lt:
    return Interval{a.high < b.low, a.low < b.high};
  case Op::Le:
    return Interval{a.high <= b.low, a.low <= b.high};
  case Op::Gt:
    return Interval{a.low > b.high, a.high > b.low};
  case Op::Ge:
    return Interval{a.low >= b.high, a.high >= b.low};
  case Op::Mul:
    if (a.high < moderate && b.high < moderate)
      return atCorners(a, b, std::multiplies());
    break;
  case Op::Div:
    if (divides)
      return atCorners(a, b, floorDivide);
    break;
  case Op::Cdiv:
    if (divides)
      return atCorners(a, b, [](Wide x, Wide y) { return -floorDivide(-x, y); });
    break;
  case Op::Rem:
    if (divides && b.isPoint() && floorDivide(a.low, b.low) == floorDivide(a.high, b.low)) {
      Wide start = floorDivide(a.low, b.low) * b.low;
      return Interval{a.low - start, a.high - start};
    }
    if (divides)
      return Interval{0, b.high - 1};
    break;
  case Op::And:
    if (a.low >= 0 && b.low >= 0)
      return Interval{0, std::min(a.high, b.high)};
    break;
  case Op::Shl:
  case Op::Shr:
    if (b.low >= 0 && b.high < 32)
      return atCorners(a, b, [op](Wide x, Wide y) { return op == Op::Shl ? x << y : x >> y; });
    break;
  default:
    break;
  }
  return std::nullopt;
}

/// The values that each node of a task's indices takes over a range of points.
class IndexRanges {
public:
  IndexRanges(const Expr &expr, std::span<const Word> parameters, Interval points) : expr(expr) {
    for (const Node &node : expr.nodes) {
      Interval whole = rangeOf(node.type), found = whole;
      if (node.op == Op::Constant)
        found = exactly(node.type, normalize(node.type, node.value));
      else if (node.op == Op::Parameter)
        found = exactly(node.type, parameters[node.value]);
      else if (node.op == Op::Counter)
        found = points;
      else if (node.op != Op::Unknown)
        found = apply(node).value_or(whole);
      ranges.push_back(found.low >= whole.low && found.high <= whole.high ? found : whole);
      lows.push_back(Word(ranges.back().low));
    }
  }

  Interval operator[](uint32_t node) const { return ranges[node]; }

private:
  std::optional<Interval> apply(const Node &node) const {
    Interval a = ranges[node.operands.front()], b = ranges[node.operands.back()];
    if (node.op == Op::Between)
      return Interval{a.low, std::max(a.low, b.high)};
    if (node.op == Op::Select) {
      Interval chosen = ranges[node.operands[1]];
      if (a.isPoint())
        return a.low ? chosen : b;
      return Interval{std::min(chosen.low, b.low), std::max(chosen.high, b.high)};
    }
    if (a.isPoint() && b.isPoint())
      return exactly(node.type, expr.evaluateNode(ranges.size(), lows.data()));
    if (isFloat(node.type) || isFloat(expr.nodes[node.operands.front()].type))
      return std::nullopt;
    return applyToIntervals(node.op, a, b);
  }

  const Expr &expr;
  std::vector<Interval> ranges;
  std::vector<Word> lows;
};

/// The elements of one of the program's tensors that an access may reach.
struct Box {
  uint32_t whole = 0;
  bool writes = false;
  std::array<int64_t, HKC_MAX_RANK> low{}, high{};

  bool operator==(const Box &) const = default;
};

std::vector<Box> boxesOf(const Stage &stage, const Task &task, Interval points) {
  IndexRanges ranges(task.indices, stage.binding->values, points);
  std::vector<Box> boxes;
  for (const Access &access : task.accesses) {
    std::optional<uint32_t> whole = stage.wholes[access.parameter];
    if (!whole)
      continue;
    const Window &window = stage.windows[access.parameter];
    Box box{*whole, access.writes, window.starts, window.isReshaped ? window.lasts : window.starts};
    bool isEmpty = false;
    for (size_t dim = 0; dim < access.indices.size() && !isEmpty; ++dim) {
      // An index outside the tensor touches nothing.
      Wide low = std::max<Wide>(ranges[access.indices[dim]].low, 0);
      Wide high = std::min<Wide>(ranges[access.indices[dim]].high, window.tensor.shape[dim] - 1);
      isEmpty = low > high;
      if (window.isReshaped)
        continue;
      if (window.steps[dim] < 0)
        std::swap(low, high);
      box.low[window.dims[dim]] += isEmpty ? 0 : int64_t(low) * window.steps[dim];
      box.high[window.dims[dim]] += isEmpty ? 0 : int64_t(high) * window.steps[dim];
    }
    if (!isEmpty && std::ranges::find(boxes, box) == boxes.end())
      boxes.push_back(box);
  }
  return boxes;
}

int64_t narrow(Wide index, Wide least) {
  return int64_t(std::clamp<Wide>(index, least, INT64_MAX));
}

Region regionOf(const Access &access, const IndexRanges &ranges) {
  Region region{access.parameter};
  for (size_t dim = 0; dim < access.indices.size(); ++dim) {
    region.low[dim] = narrow(ranges[access.indices[dim]].low, 0);
    region.high[dim] = narrow(ranges[access.indices[dim]].high, -1);
  }
  return region;
}

double countElements(const Region &region, const Access &access) {
  double count = 1;
  for (size_t dim = 0; dim < access.indices.size(); ++dim)
    count *= double(region.high[dim]) - double(region.low[dim]) + 1;
  return count;
}

void findStreams(const Stage &stage, const Task &task, StageOrder &order) {
  if (stage.points == 0 ||
      std::ranges::none_of(task.accesses, [](const Access &own) { return bool(own.streamDim); }))
    return;
  auto rangesOf = [&](Wide first, Wide count) {
    return IndexRanges(task.indices, stage.binding->values,
                       {first, std::min<Wide>(first + count, stage.points) - 1});
  };
  IndexRanges all = rangesOf(0, stage.points), firstTask = rangesOf(0, 1);
  std::vector<IndexRanges> groups;
  for (Wide first = 0, span = Wide(order.waitSpan) * task.pointsAtOnce; first < stage.points;
       first += span)
    groups.push_back(rangesOf(first, span));
  for (const Access &access : task.accesses) {
    Region region = regionOf(access, all);
    if (access.streamDim) {
      Interval loop = firstTask[access.indices[*access.streamDim]];
      Stream stream{region, *access.streamDim, narrow(loop.high - loop.low + 1, 1)};
      // Points that lie far apart read little of what lies between them.
      bool isRead = countElements(regionOf(access, firstTask), access) * stage.points * 2 >=
                    countElements(region, access);
      if (isRead && std::ranges::find(order.streams, stream) == order.streams.end())
        order.streams.push_back(stream);
    } else if (!task.isBarrier && !stage.binding->entry->parameters[access.parameter].isWritten() &&
               std::ranges::all_of(groups, [&](const IndexRanges &group) {
                 return regionOf(access, group) == region;
               })) {
      order.commonInputs.push_back(region);
    }
  }
}

uint32_t divideUp(uint32_t a, uint32_t b) { return (uint64_t(a) + b - 1) / b; }

struct Group {
  std::vector<Box> boxes;
  /// For the stages before its own, latest first: the groups that have ended when it starts.
  std::array<uint32_t, recentStages> ended{};
};

struct Recent {
  std::vector<Group> groups;
  bool isBarrier = false;

  uint32_t all() const { return (uint64_t(1) << groups.size()) - 1; }
};

class GraphBuilder {
public:
  explicit GraphBuilder(const Binding &program) : program(program) {}

  void add(const Stage &stage, const Task &task) {
    StageOrder &order = orders.emplace_back();
    order.tasks = divideUp(stage.points, task.pointsAtOnce);
    order.waitSpan = divideUp(order.tasks, mostGroups);
    findStreams(stage, task, order);
    Recent added{.isBarrier = task.isBarrier};
    Wide span = Wide(order.waitSpan) * task.pointsAtOnce;
    for (Wide first = 0; first < stage.points; first += span) {
      Interval points{first, std::min<Wide>(first + span, stage.points) - 1};
      Group &group = added.groups.emplace_back(boxesOf(stage, task, points));
      order.waits.push_back(findWaits(group, task.isBarrier, stage.partners));
    }
    everyGroup.push_back(added.all());
    recent.push_front(std::move(added));
    if (recent.size() > recentStages)
      recent.pop_back();
  }

  /// A stage whose groups nobody tells apart has one event, and one whose groups wait alike one
  /// list.
  std::vector<StageOrder> finish() {
    for (const StageOrder &order : orders)
      for (const std::vector<Wait> &waits : order.waits)
        for (Wait wait : waits)
          if (StageOrder &source = orders[wait.stage]; wait.events != everyGroup[wait.stage])
            source.eventSpan = source.waitSpan;
          else if (source.eventSpan == 0)
            source.eventSpan = source.tasks;
    for (StageOrder &order : orders) {
      for (std::vector<Wait> &waits : order.waits)
        for (Wait &wait : waits)
          if (orders[wait.stage].eventSpan == orders[wait.stage].tasks)
            wait.events = 1;
      if (std::ranges::count(order.waits, order.waits.front()) == std::ssize(order.waits)) {
        order.waits.resize(1);
        order.waitSpan = order.tasks;
      }
    }
    return std::move(orders);
  }

private:
  /// Whether two different temps lie in the same memory, at different times.
  bool shareMemory(uint32_t a, uint32_t b) const {
    const std::vector<Parameter> &parameters = program.entry->parameters;
    auto begin = [&](uint32_t temp) { return uintptr_t(program.tensors[temp].data); };
    auto end = [&](uint32_t temp) { return begin(temp) + byteRange(program.tensors[temp]).end; };
    return parameters[a].lifetime && parameters[b].lifetime && begin(a) < end(b) &&
           begin(b) < end(a);
  }

  bool conflict(const Box &a, const Box &b) const {
    if (!a.writes && !b.writes)
      return false;
    if (a.whole != b.whole)
      return shareMemory(a.whole, b.whole);
    for (int dim = 0; dim < program.tensors[a.whole].rank; ++dim)
      if (a.high[dim] < b.low[dim] || b.high[dim] < a.low[dim])
        return false;
    return true;
  }

  bool conflict(const Group &a, const Group &b) const {
    return std::ranges::any_of(a.boxes, [&](const Box &mine) {
      return std::ranges::any_of(b.boxes, [&](const Box &other) { return conflict(mine, other); });
    });
  }

  std::vector<Wait> findWaits(Group &group, bool isBarrier, uint32_t partners) const {
    std::vector<Wait> waits;
    for (uint32_t back = partners; back < recent.size(); ++back) {
      const Recent &earlier = recent[back];
      bool needsAll = isBarrier || earlier.isBarrier || back >= overlappingStages;
      uint32_t events = 0;
      for (size_t index = 0; index < earlier.groups.size(); ++index) {
        const Group &other = earlier.groups[index];
        if (group.ended[back] >> index & 1 || (!needsAll && !conflict(group, other)))
          continue;
        events |= 1U << index;
        for (size_t further = back + 1; further < group.ended.size(); ++further)
          group.ended[further] |= other.ended[further - back - 1];
      }
      group.ended[back] |= events;
      if (events)
        waits.push_back({uint32_t(orders.size()) - 2 - back, events});
    }
    return waits;
  }

  const Binding &program;
  std::vector<StageOrder> orders;
  std::vector<uint32_t> everyGroup;
  /// Latest first.
  std::deque<Recent> recent;
};

} // namespace

std::vector<StageOrder> orderStages(const Binding &program, std::span<const Stage> stages) {
  GraphBuilder builder(program);
  for (const Stage &stage : stages)
    builder.add(stage, *stage.task);
  return builder.finish();
}

void appendOrderKey(const Binding &program, std::span<const Stage> stages, std::vector<Word> &key) {
  // The temps' shapes decide which of them share memory.
  for (size_t index = 0; index < program.tensors.size(); ++index)
    if (const HkcTensor &temp = program.tensors[index]; program.entry->parameters[index].lifetime)
      key.insert(key.end(), temp.shape, temp.shape + temp.rank);
  for (const Stage &stage : stages) {
    key.insert(key.end(), {stage.task->number, stage.points, stage.partners});
    for (const Node &node : stage.task->indices.nodes)
      if (node.op == Op::Parameter)
        key.push_back(stage.binding->values[node.value]);
    for (size_t index = 0; index < stage.wholes.size(); ++index) {
      std::optional<uint32_t> whole = stage.wholes[index];
      key.push_back(whole.value_or(UINT32_MAX));
      if (!whole)
        continue;
      const Window &window = stage.windows[index];
      key.insert(key.end(), window.starts.begin(),
                 window.starts.begin() + program.tensors[*whole].rank);
      key.push_back(window.isReshaped);
      if (window.isReshaped)
        key.insert(key.end(), window.lasts.begin(),
                   window.lasts.begin() + program.tensors[*whole].rank);
      for (int dim = 0; dim < window.tensor.rank; ++dim)
        key.insert(key.end(), {Word(window.dims[dim]), Word(window.steps[dim]),
                               Word(window.tensor.shape[dim])});
    }
  }
}

} // namespace hkc::bundle
