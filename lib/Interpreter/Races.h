// Finds accesses by different points of grids that conflict, and that nothing orders.
//
// It keeps the happens-before relation in vector clocks. So a race is found although the points run
// one after another, and whatever the values are.

#ifndef HKC_INTERPRETER_RACES_H
#define HKC_INTERPRETER_RACES_H

#include "Shadow.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <map>
#include <memory>
#include <optional>

namespace hkc::interpreter {

/// The rank, its launch and the point of that launch's grid, from the highest bits down.
using PointId = uint64_t;

/// For each point, how many of its epochs have happened before; a release ends an epoch. Neighbours
/// mostly agree, so it is stored as runs, and copies share them.
class Clock {
public:
  Clock() = default;
  Clock(PointId begin, PointId end, uint32_t epochs);

  uint32_t operator[](PointId point) const;
  Clock operator|(const Clock &other) const;
  size_t countRuns() const { return runs ? runs->size() : 0; }

private:
  /// Each lasts until the next begins.
  struct Run {
    PointId begin;
    uint32_t epochs;
  };
  std::shared_ptr<const std::vector<Run>> runs;
};

struct Point {
  PointId id = 0;
  uint32_t epoch = 0;
  /// What has happened before now; before its last release fence; and what its relaxed atomics have
  /// seen, which an acquire fence adds to the first.
  Clock past, fenced, seen;
};

struct Ordering {
  bool acquires = false, releases = false;
  /// With the scope of a workgroup, other points meet an atomic as they would a plain access.
  bool isLocal = false;
};

struct Access {
  mlir::Operation *source = nullptr;
  bool writes = false, isAtomic = false;
  PointId point = 0;
  uint32_t epoch = 0;
  /// In the list of one cell's accesses.
  uint32_t previous = 0;
};

class RaceDetector {
public:
  struct Race {
    size_t cell = 0;
    Access earlier;
  };
  /// One range of a grid.
  struct Range {
    std::string name;
    int64_t lower = 0, step = 0;
    uint64_t trips = 0;
  };

  /// Unless some kernel acquires, releases need not be kept; unless one waits, only the latest.
  RaceDetector(size_t ranks, bool anyAcquires, bool anyWaits)
      : ranks(ranks), anyAcquires(anyAcquires), anyWaits(anyWaits) {}

  /// Gives the first point of a new launch, which follows those that the rank has finished.
  Point launch(size_t rank, llvm::StringRef kernel, std::vector<Range> grid);
  void retire(const Point &point);
  /// All of the rank's launches have ended.
  void finishLaunches(size_t rank);
  /// All accesses so far happen before all later ones.
  void settle();

  /// Checks and records one instruction's access to these cells.
  std::optional<Race> access(const Point &point, Access access, Shadow &tensor,
                             llvm::ArrayRef<size_t> cells);
  /// An atomic reads the cell. A wait needs only the releases that brought it to `least`.
  void observe(Point &point, Ordering ordering, Shadow &tensor, size_t cell,
               std::optional<__int128> least = std::nullopt);
  /// An atomic has written these cells, which now hold `values`.
  void publish(Point &point, Ordering ordering, Shadow &tensor, llvm::ArrayRef<size_t> cells,
               llvm::ArrayRef<__int128> values);
  static void fence(Point &point, Ordering ordering);

  /// "the point r = 0, n = 1024", and as much more as tells it from `other`.
  std::string describe(PointId point, PointId other) const;

private:
  struct Launch {
    std::string kernel;
    std::vector<Range> grid;
  };
  struct Rank {
    uint64_t launches = 0;
    /// What its next launch follows, and what its running ones have acquired.
    Clock past, acquired;
  };
  struct Release {
    Clock clock;
    __int128 value = 0;
    uint32_t previous = 0;
    /// How many cells have it as their latest.
    size_t cells = 0;
  };

  /// Numbers go on growing when it is emptied, so that old ones find nothing.
  template <typename T>
  struct Log {
    T *find(uint32_t number) {
      return number - first < entries.size() ? &entries[number - first] : nullptr;
    }
    uint32_t add(T entry) {
      entries.push_back(std::move(entry));
      return first + entries.size() - 1;
    }
    void clear() {
      first += entries.size();
      entries.clear();
    }

    std::vector<T> entries;
    uint32_t first = 1;
  };

  static Shadow::History &historyOf(Shadow &tensor, size_t cell);
  const Access *findConflict(const Point &point, const Access &access, uint32_t list);

  std::vector<Rank> ranks;
  bool anyAcquires, anyWaits;
  /// By their first points.
  std::map<PointId, Launch> launches;
  Log<Access> accesses;
  Log<Release> releases;
};

} // namespace hkc::interpreter

#endif
