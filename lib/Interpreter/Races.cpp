// Vector clocks, and each element's accesses since it was last stored to.

#include "Races.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace hkc::interpreter {

constexpr unsigned pointBits = 36, launchBits = 21;

static PointId firstPointOf(uint64_t rank, uint64_t launch) {
  return (rank << launchBits | launch) << pointBits;
}
static size_t rankOf(PointId point) { return point >> (launchBits + pointBits); }
static PointId launchOf(PointId point) { return point >> pointBits << pointBits; }

Clock::Clock(PointId begin, PointId end, uint32_t epochs)
    : runs(std::make_shared<std::vector<Run>>(std::vector<Run>{{begin, epochs}, {end, 0}})) {}

uint32_t Clock::operator[](PointId point) const {
  if (!runs)
    return 0;
  auto after = std::ranges::upper_bound(*runs, point, {}, &Run::begin);
  return after == runs->begin() ? 0 : after[-1].epochs;
}

Clock Clock::operator|(const Clock &other) const {
  if (!runs || !other.runs || runs == other.runs)
    return runs ? *this : other;
  auto joined = std::make_shared<std::vector<Run>>();
  std::array<llvm::ArrayRef<Run>, 2> sides = {*runs, *other.runs};
  std::array<uint32_t, 2> epochs{};
  auto nextOf = [](llvm::ArrayRef<Run> side) { return side.empty() ? UINT64_MAX : side[0].begin; };
  while (!sides[0].empty() || !sides[1].empty()) {
    PointId begin = std::min(nextOf(sides[0]), nextOf(sides[1]));
    for (auto [side, count] : llvm::zip(sides, epochs))
      if (nextOf(side) == begin)
        count = side.consume_front().epochs;
    uint32_t most = std::max(epochs[0], epochs[1]);
    if (joined->empty() || joined->back().epochs != most)
      joined->push_back({begin, most});
  }
  Clock result;
  result.runs = std::move(joined);
  return result;
}

Point RaceDetector::launch(size_t rank, llvm::StringRef kernel, std::vector<Range> grid) {
  PointId first = firstPointOf(rank, ranks[rank].launches++);
  launches[first] = {kernel.str(), std::move(grid)};
  // A launch begins with a release, so even a relaxed atomic tells of the launches before it.
  return {.id = first, .past = ranks[rank].past, .fenced = ranks[rank].past};
}

void RaceDetector::retire(const Point &point) {
  // And it ends with an acquire.
  if (Clock &acquired = ranks[rankOf(point.id)].acquired; ranks.size() > 1)
    acquired = acquired | point.past | point.seen;
}

void RaceDetector::finishLaunches(size_t rank) {
  Rank &own = ranks[rank];
  if (ranks.size() == 1)
    settle();
  else if (own.launches > 0)
    own.past =
        own.acquired | Clock(firstPointOf(rank, 0), firstPointOf(rank, own.launches), UINT32_MAX);
}

void RaceDetector::settle() {
  launches.clear();
  accesses.clear();
  releases.clear();
}

Shadow::History &RaceDetector::historyOf(Shadow &tensor, size_t cell) {
  if (tensor.histories.empty())
    tensor.histories.resize(tensor.cells);
  return tensor.histories[cell];
}

const Access *RaceDetector::findConflict(const Point &point, const Access &access, uint32_t list) {
  for (const Access *other = accesses.find(list); other; other = accesses.find(other->previous))
    if ((access.writes || other->writes) && other->point != point.id &&
        other->epoch >= point.past[other->point])
      return other;
  return nullptr;
}

std::optional<RaceDetector::Race> RaceDetector::access(const Point &point, Access access,
                                                       Shadow &tensor,
                                                       llvm::ArrayRef<size_t> cells) {
  access.point = point.id;
  access.epoch = point.epoch;
  bool isStore = access.writes && !access.isAtomic;
  // The cells of a tile mostly have the same past, so they share their lists, and each list is
  // checked and extended once.
  llvm::SmallDenseSet<uint64_t, 8> checked;
  llvm::SmallDenseMap<uint64_t, uint32_t, 8> extended;
  auto check = [&](uint32_t list) {
    return accesses.find(list) && checked.insert(list).second ? findConflict(point, access, list)
                                                              : nullptr;
  };
  auto extend = [&](uint32_t list) {
    const Access *last = accesses.find(list);
    if (last && last->point == point.id && last->epoch == point.epoch &&
        last->writes >= access.writes)
      return list;
    access.previous = last ? list : 0;
    uint32_t &known = extended[access.previous];
    return known = known ? known : accesses.add(access);
  };
  for (size_t cell : cells) {
    Shadow::History &history = historyOf(tensor, cell);
    const Access *other = check(history.write);
    if (!other && access.writes)
      other = check(history.reads);
    if (!other && !access.isAtomic)
      other = check(history.atomics);
    if (other)
      return Race{cell, *other};
    if (isStore)
      history = {.write = extend(0)};
    else if (access.isAtomic)
      history.atomics = extend(history.atomics);
    else
      history.reads = extend(history.reads);
  }
  return std::nullopt;
}

void RaceDetector::observe(Point &point, Ordering ordering, Shadow &tensor, size_t cell,
                           std::optional<__int128> least) {
  const Release *release = releases.find(historyOf(tensor, cell).release);
  if (!release || ordering.isLocal)
    return;
  // The wait could have ended as soon as the count was reached, and a wait for 0 at once.
  for (const Release *earlier = nullptr;
       least && (earlier = releases.find(release->previous)) && earlier->value >= *least;)
    release = earlier;
  if (Clock &known = ordering.acquires ? point.past : point.seen; !least || *least != 0)
    known = known | release->clock;
}

/// What the point has done and learnt so far. What it does from now on is not part of that.
static Clock endEpoch(Point &point) {
  return point.past | Clock(point.id, point.id + 1, ++point.epoch);
}

void RaceDetector::publish(Point &point, Ordering ordering, Shadow &tensor,
                           llvm::ArrayRef<size_t> cells, llvm::ArrayRef<__int128> values) {
  if (!anyAcquires || ordering.isLocal)
    return;
  Clock told = ordering.releases ? endEpoch(point) : point.fenced;
  // An atomic update passes on the earlier releases too.
  Release next;
  uint32_t latest = 0;
  for (auto [cell, value] : llvm::zip(cells, values)) {
    uint32_t &number = historyOf(tensor, cell).release;
    const Release *earlier = releases.find(number);
    uint32_t previous = earlier ? number : 0;
    if (!latest || previous != next.previous || (anyWaits && value != next.value)) {
      next = {earlier ? earlier->clock | told : told, value, previous};
      latest = releases.add(next);
    }
    number = latest;
    ++releases.find(latest)->cells;
    if (Release *replaced = releases.find(previous);
        replaced && --replaced->cells == 0 && !anyWaits)
      replaced->clock = {};
  }
}

void RaceDetector::fence(Point &point, Ordering ordering) {
  if (ordering.acquires && !ordering.isLocal)
    point.past = point.past | point.seen;
  if (ordering.releases && !ordering.isLocal)
    point.fenced = endEpoch(point);
}

std::string RaceDetector::describe(PointId point, PointId other) const {
  const Launch &launch = launches.at(launchOf(point));
  std::vector<std::string> coordinates;
  uint64_t rest = point - launchOf(point);
  for (const Range &range : llvm::reverse(launch.grid)) {
    coordinates.push_back(range.name + " = " +
                          std::to_string(int64_t(range.lower + rest % range.trips * range.step)));
    rest /= range.trips;
  }
  std::string text = "the point " + llvm::join(llvm::reverse(coordinates), ", ");
  if (coordinates.empty())
    text = "'" + launch.kernel + "'";
  else if (launchOf(point) != launchOf(other))
    text += " of '" + launch.kernel + "'";
  return ranks.size() > 1 ? text + " on rank " + std::to_string(rankOf(point)) : text;
}

} // namespace hkc::interpreter
