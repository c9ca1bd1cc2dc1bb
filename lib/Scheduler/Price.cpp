// Prices one step of each of a workload's loops, with the layouts that the passes would choose.

#include "hkc/Scheduler/Price.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Pressure.h"
#include "hkc/Analysis/Tasks.h"

using namespace mlir;

namespace hkc {
namespace {

using Shape = Workload::Shape;
using Access = Workload::Access;

/// Of an atom that takes its operands from registers.
constexpr int64_t kLeastRows = 16;
/// Registers for addresses, counters and temporaries.
constexpr double kOverhead = 24;
/// The most that a dot's operands take, where it reads them piece by piece.
constexpr double kStreamedRegisters = 24;
/// What a producer can leave a lane, where two workgroups share a unit.
constexpr double kPairedRegisters = 216;
/// What TMA's stores take of shared memory for each wave.
constexpr double kStagingBytes = 4096;
/// The waves and the workgroups that a compute unit holds, in threads and in all.
constexpr double kUnitThreads = 2048, kUnitWorkgroups = 32;
/// A producer refills a slot once the dot behind its own has started.
constexpr double kHeldStages = 1.25;
/// A tile that is accessed along two axes passes through shared memory, up to this many elements.
constexpr double kMostTurned = 8192;
/// For each term of a gathered vector's address: a producer's nanoseconds, or others' instructions.
constexpr double kGatherTime = 8, kGatherInstructions = 4;
/// What the two ends of a loop that decodes cost beyond its steps, in steps.
constexpr double kEdgeSteps = 5;
/// What a pipeline loses, beyond its first tile's way, when it starts again.
constexpr double kRestartSteps = 1;
/// The bins that a histogram is taken to fill.
constexpr double kBins = 256;
/// The rate of a dot of 32 bits or more, and of one that is split, against one of 16.
constexpr double kWideShare = 1.0 / 10, kSplitShare = 1.0 / 9;
/// What it takes to cut an `f32` into pieces, their number and their bytes.
constexpr double kCutInstructions = 12, kPieceCount = 3, kPieceBytes = 2 * kPieceCount;
/// The nanoseconds that a further slice of a product costs.
constexpr double kSliceTime = 70;
/// From a workgroup's start to its producer's first load: barriers, registers and tensor maps.
constexpr double kProducerStart = 400;
/// The bytes in a nanosecond that waves copy for themselves where they might have had TMA. They do
/// nothing else meanwhile.
constexpr double kOwnCopyBytes = 60;
/// The bytes in a nanosecond that a task's producer draws from HBM. It takes most units to fill
/// that.
constexpr double kFedBytes = 40;
/// Two groups in a chain at times both wait for their dots. A third works through this share of
/// them.
constexpr double kThirdGroupFills = 0.4;

double copiesOf(const Layout &layout) {
  return std::exp2(llvm::count_if(layout.lanes, std::mem_fn(&Digit::replicates)));
}

class Pricer {
public:
  Pricer(const Workload &work, const Candidate &candidate, const Speeds &speeds,
         int hollowAxis = Workload::kNone)
      : work(work), target(*work.target), candidate(candidate), speeds(speeds),
        hollowAxis(hollowAxis), waves(double(candidate.waves)), threads(waves * target.waveSize) {}

  Cost run() {
    int64_t widest = 0;
    cost.steps.resize(work.scopes.size());
    for (const Workload::Scope &scope : work.scopes)
      for (const Workload::Dot &dot : scope.dots)
        if (dot.outer != Workload::kNone) {
          isPipelined = true;
          widest = std::max(widest, candidate.sizes[dot.inner]);
          sharedInner = readsShared(dot) && !dot.isComputed[1] ? dot.inner : sharedInner;
          hasProducer |= target.tma && !work.isTask;
          staysResident |= readsShared(dot) && waves > groupOf(dot) && !work.isTask;
        }
    isRefused = candidate.waves == kThreeGroups && (!hasProducer || widest > kWidestPaired);
    SmallVector<double> carried, buffers;
    for (auto [scope, step] : llvm::zip(work.scopes, cost.steps)) {
      // Loops that follow each other use the same shared memory, unless a producer runs ahead.
      // So do roles.
      if (!scope.isLoop())
        cost.sharedBytes = 0;
      else if (!hasProducer && !candidate.isProduced)
        cost.sharedBytes = buffers[scope.parent];
      deal(scope);
      carried.push_back(scope.isLoop() ? carried[scope.parent] : kOverhead);
      for (const Workload::PerElement &tile : scope.carried)
        carried.back() += perLane(tile.shape) * std::max(tile.amount, 4.0) / 4;
      cost.registers = std::max(cost.registers, carried.back() + price(scope, step));
      buffers.push_back(cost.sharedBytes);
    }
    cost.sharedBytes = *llvm::max_element(buffers);
    // The fitted speeds allow for the room that a join takes, but shares count on each workgroup.
    if (work.roles.size() > 1)
      cost.sharedBytes = std::max(cost.sharedBytes, joinBytes);
    for (const Workload::Role &role : work.roles)
      addStart(cost.steps[role.scopes.front()], role.hasDots);
    // A worker is alone on its unit.
    bool isAlone = staysResident || work.sharesChip || (work.isTask && isPipelined);
    if (work.isFed()) {
      // Where two pages fit, the next task's fills while this one starts and ends.
      Cost::Step &point = cost.steps.front();
      double pages = (target.sharedBytes - 2 * kWorkerBytes) / (cost.sharedBytes + kWorkerBytes);
      isRefused |= pages < 1;
      point.waiting = pages < 2 ? point.waiting + speeds.prefetchLatency
                                : std::max(point.waiting - cost.sharedBytes / kFedBytes, 0.0);
    }
    cost.sharedBytes += hasProducer * waves * kStagingBytes;
    if (const Workload::Scope *split = work.splitScope())
      for (const Workload::PerElement &tile : split->carried)
        cost.partialBytes += elements(tile.shape) * tile.amount;

    double all = waves + (hasProducer || candidate.isProduced) * Target::kProducerWaves;
    // A producer hands most of its registers to two groups of computing waves.
    bool takesOver = hasProducer && waves >= 2 * Target::kProducerWaves;
    double budget =
        std::min(target.registerBudget(int(takesOver ? waves : all)), target.ordinaryRegisters) -
        16 * takesOver;
    bool pairs = hasProducer && waves == Target::kProducerWaves &&
                 cost.registers <= kPairedRegisters && widest <= kWidestPaired;
    cost.resident =
        cost.registers > budget || isRefused
            ? 0
            : std::floor(
                  std::min({isAlone ? 1 : kUnitWorkgroups, kUnitThreads / (all * target.waveSize),
                            std::max(target.simds * target.simdRegisters / (cost.registers * all),
                                     1.0 + pairs),
                            target.sharedBytes / std::max(cost.sharedBytes, 1.0)}));
    return cost;
  }

private:
  double norm(std::initializer_list<double> limits) const { return blurred(limits, speeds.blur); }

  /// What a point costs before its work begins.
  void addStart(Cost::Step &point, bool hasDots) const {
    point.busy += speeds.dispatch * !staysResident;
    point.busy +=
        candidate.isProduced * Target::kProducerWaves * speeds.pointInstructions * speeds.issue;
    point.waiting += staysResident ? speeds.turn
                                   : speeds.prefetchLatency * (isPipelined && hasDots) +
                                         hasProducer * kProducerStart;
    // A worker drains its pipeline at the end of each task.
    point.waiting += work.isTask * (speeds.latency + speeds.turn);
  }

  double size(int axis) const { return double(candidate.sizes[axis]); }

  double elements(const Shape &shape) const {
    double count = 1;
    for (int axis : shape)
      count *= size(axis);
    return count;
  }

  /// Whether the waves run in ping-pong.
  bool takesTurns() const {
    return target.staggeredBarrier && waves == 2 * Target::kProducerWaves && !candidate.isProduced;
  }

  static double groupOf(const Workload::Dot &dot) {
    return double(countOf(dot.sharedAtom->accumulator.waves));
  }

  bool readsShared(const Workload::Dot &dot) const {
    return dot.sharedAtom && waves >= groupOf(dot) &&
           !(dot.isDecoded && size(dot.inner) <= kWidestBesideDecoded) &&
           (size(dot.inner) >= kLeastRows || !dot.registerAtom ||
            candidate.sizes[dot.outer] % dot.sharedAtom->extent(kOuterAxis) == 0) &&
           2 * size(dot.outer) > double(dot.sharedAtom->extent(kOuterAxis));
  }

  /// Deals the scope's largest tile to threads: whole vectors along memory, then lanes, then waves,
  /// which avoid an axis that is reduced. Smaller tiles lie as it does.
  void deal(const Workload::Scope &scope) {
    const Access *widest = nullptr;
    for (const Access &access : scope.accesses)
      if (!widest || elements(access.shape) > elements(widest->shape))
        widest = &access;
    if (!widest || elements(widest->shape) < elements(dealt) || isPipelined)
      return;
    dealt = widest->shape;
    isRefused |=
        elements(dealt) > kMostTurned && llvm::any_of(scope.accesses, [&](const Access &other) {
          return other.shape == dealt && other.along != widest->along;
        });
    if (auto *along = llvm::find(dealt, widest->along); along != dealt.end())
      std::rotate(dealt.begin(), along, along + 1);
    lanesAlong.assign(work.axes.size(), 1);
    wavesAlong.assign(work.axes.size(), 1);
    auto room = [&](int axis) {
      double vector = axis == widest->along ? double(widest->vector) : 1;
      return std::max(double(candidate.sizes[axis] & -candidate.sizes[axis]) / vector, 1.0) /
             lanesAlong[axis];
    };
    double left = target.waveSize;
    for (int axis : dealt)
      left /= lanesAlong[axis] = std::min(left, room(axis));
    left = waves;
    for (bool reduced : {false, true})
      for (int axis : dealt)
        if (reduced == llvm::any_of(scope.reductions, [&](const Workload::Reduction &reduction) {
              return llvm::is_contained(reduction.input, axis) &&
                     !llvm::is_contained(reduction.result, axis);
            }))
          left /= wavesAlong[axis] = std::min(left, room(axis));
  }

  double perLane(const Shape &shape) const {
    double count = elements(shape);
    // Four lanes share a row of a group's accumulator.
    if (shape.size() == 1 && shape.front() == sharedInner)
      return count / 4;
    if (shape.empty() || !llvm::all_of(shape, [&](int a) { return llvm::is_contained(dealt, a); }))
      return std::ceil(count / threads);
    for (int axis : shape)
      count /= lanesAlong[axis] * wavesAlong[axis];
    return count;
  }

  /// What one pass through a scope adds up to.
  struct Tally {
    /// Nanoseconds of the tensor cores; bytes through shared memory; instructions of each wave.
    double matrix = 0, shared = 0, instructions = 0;
    /// Nanoseconds that the lanes wait, and that a producer spends on addresses.
    double waiting = 0, gathering = 0, registers = 0;
    /// The bytes that a task's producer brings.
    double fed = 0;
    bool loads = false, prefetches = false, sends = false, fetches = false;
  };

  void addAccess(Access access, bool inLoop, Tally &tally, Cost::Step &step) {
    if (int axis = std::exchange(access.groupedAxis, Workload::kNone); axis != Workload::kNone)
      if (int64_t groups = groupsIn(candidate.sizes[axis], access.group)) {
        llvm::erase(access.shape, axis);
        while (--groups > 0)
          addAccess(access, inLoop, tally, step);
      }
    double count = elements(access.shape), bytes = count * access.bytes;
    bool isAdjacent = access.along != Workload::kNone;
    double row = isAdjacent ? size(access.along) * access.bytes : 0;
    double vector = isAdjacent ? std::min(double(access.vector), size(access.along)) : 1;
    double before = step.bytes;
    step.bytes += isAdjacent && count > size(access.along)
                      ? bytes * std::max(speeds.rowBytes / row, 1.0)
                      : bytes;
    if (llvm::is_contained(access.shape, hollowAxis))
      step.bytes = before;
    else if (access.isRemote)
      step.remoteBytes += bytes;
    (access.kind == Access::Store ? tally.sends : tally.fetches) |= access.isRemote;
    if (access.kind == Access::Atomic) {
      vector = std::min(vector, double(target.atomicWidth));
      double updates = access.isCombined && !access.isRepeated ? kBins : count / vector;
      (access.isCombined ? cost.lastAtomics : step.atomics) +=
          std::max(updates * speeds.atomic, access.isRepeated * speeds.atomicTurn);
      if (access.isCombined) {
        step.bytes = before;
        tally.instructions +=
            perLane(access.shape) * (access.isRepeated ? 1 : speeds.accessInstructions);
        tally.registers += perLane(access.shape);
        return;
      }
    } else if (access.isRepeated) {
      step.reread += bytes;
    }
    bool isOperand = access.kind == Access::Operand;
    tally.fed += access.isFed * (step.bytes - before);
    if (!(candidate.isProduced && isOperand) && !access.isFed &&
        !(hasProducer && access.kind != Access::Load && vector > 1 &&
          (isOperand || access.bytes >= 1)))
      tally.instructions +=
          std::ceil(perLane(access.shape) / vector) *
          (speeds.accessInstructions + isOperand * access.gathered * kGatherInstructions);
    if (access.kind == Access::Load || (isOperand && !target.asyncCopy))
      tally.registers += perLane(access.shape) * (vector > 1 ? access.bytes / 4 : 2);
    if (isOperand && hasProducer && access.gathered)
      tally.gathering += bytes / (kVectorBytes * Target::kProducerWaves * target.waveSize) *
                         (1 + access.gathered) * kGatherTime;
    if (isOperand) {
      tally.shared += bytes;
      tally.prefetches |= inLoop;
      cost.sharedBytes += bytes * double(inLoop ? candidate.stages : 1);
    }
    tally.loads |= access.kind == Access::Load || (isOperand && !inLoop);
  }

  /// The waves that each take a part of a loop's sum.
  double depthOf(const Workload::Dot &dot) const {
    const MatrixAtom *atom = dot.registerAtom;
    if (!atom || readsShared(dot) || isOnLanes(*atom) || atom->isSparse() || atom->scaled ||
        atom->lossy || dot.isApart || dot.isComputed[0] || dot.isComputed[1] || work.isChained ||
        takesTurns())
      return 1;
    int64_t least = 2 * atom->extent(kSumAxis);
    return double(wavesAlongSum(target, candidate.waves, int64_t(elements(dot.result)),
                                std::max<int64_t>(int64_t(elements(dot.summed)) / least, 1)));
  }

  /// `after` takes what is done once, behind the dot's loop.
  void addDot(const Workload::Dot &dot, bool inLoop, Tally &tally, Tally &after) {
    double results = elements(dot.result), depth = elements(dot.summed);
    if (dot.outer == Workload::kNone) {
      // Each product is an instruction, and each of a lane's rows and columns a read.
      double own = std::ceil(results / threads);
      tally.instructions += depth * (own + 2 * std::sqrt(own));
      tally.shared += depth * threads * 2 * std::sqrt(own) * dot.bytes;
      return;
    }
    // A narrow side becomes the inner one.
    if (dot.outer == dot.varying && size(dot.outer) < kLeastRows) {
      Workload::Dot turned = dot;
      std::swap(turned.outer, turned.inner);
      std::swap(turned.isComputed[0], turned.isComputed[1]);
      return addDot(turned, inLoop, tally, after);
    }
    bool shared = readsShared(dot);
    isRefused |= !shared && !dot.registerAtom;
    double rows = size(dot.outer), columns = size(dot.inner), repeats = results / (rows * columns);
    // The waves, or the groups of them, that share the result along each side.
    double deep = inLoop ? depthOf(dot) : 1;
    double down = 1, across = 1, teams = shared ? waves / groupOf(dot) : waves / deep;
    double leastRows = shared ? double(dot.sharedAtom->extent(kOuterAxis)) : kLeastRows;
    // Three groups, and no other number, share out three atoms' rows.
    bool thirds = shared && rows == 3 * leastRows;
    isRefused |= candidate.waves == kThreeGroups ? !thirds : thirds && !work.axes[dot.outer].size;
    down = teams == 3 ? 3 : 1;
    for (auto left = int64_t(teams / down); left > 1; left /= 2) {
      bool tall = std::fmod(rows / down, 2 * leastRows) == 0,
           wide = std::fmod(columns / across, 32) == 0;
      bool isSquarer = !dot.isComputed[1] && rows / down > columns / across;
      if (tall && (shared || dot.isComputed[0] || work.isChained || !wide || isSquarer))
        down *= 2;
      else if (wide)
        across *= 2;
    }
    bool splits = shared && dot.sharedAtom->splits;
    double rate = (shared ? speeds.matrixFlops : speeds.registerFlops) *
                  (splits ? kSplitShare
                   : dot.bytes > 2 && !(shared ? dot.sharedAtom : dot.registerAtom)->truncates
                       ? kWideShare
                       : 2 / dot.bytes) *
                  (dot.sparse == Workload::kNone ? 1 : 2);
    // Waves that are left over repeat the others' work.
    tally.matrix += 2 * results * depth * teams / (down * across) / rate;
    double outer = rows / down * depth * repeats * dot.bytes,
           inner = columns / across * depth * repeats * dot.bytes;
    if (dot.sparse != Workload::kNone)
      (dot.sparse == dot.outer ? outer : inner) /= 2;
    double own = results / (down * across) / (threads / teams / deep);
    if (deep > 1) {
      after.instructions += own * (1 + deep);
      after.waiting += 2 * speeds.barrier;
      joinBytes = std::max(joinBytes, results * deep * sizeof(float));
    }
    // A slice of a promoted product takes the place of the whole.
    double product = shared && dot.isPromoted && !splits && own >= kLeastSliced
                         ? own / std::max(rows / down / leastRows, 1.0)
                         : own;
    if (splits) {
      // Lanes cut up both operands and rescale the sum, and little of that overlaps the dots.
      double lanes = threads / teams, cut = outer / dot.bytes / lanes,
             written = columns * depth * kPieceBytes;
      tally.shared += teams * (outer + inner / 2 * kSplitDots * rows / down / leastRows) + written +
                      columns * depth * dot.bytes;
      tally.matrix += (kCutInstructions * (cut + columns * depth / threads) + kPieceCount * own) *
                      waves * speeds.issue;
      tally.waiting += speeds.barrier;
      tally.registers += (dot.isApart ? 0 : own) + cut * kPieceBytes / 4;
      cost.sharedBytes += written;
    } else if (shared) {
      tally.shared += teams * (outer + inner * rows / down / leastRows);
      if (dot.sharedAtom->lossy && work.isPrecise) {
        tally.instructions += dot.isApart ? 0 : own;
        tally.registers += dot.isApart ? 0 : product;
      }
    } else {
      // Lanes that multiply for themselves each read their own rows and columns.
      if (dot.registerAtom) {
        outer *= copiesOf(dot.registerAtom->outer);
        inner *= copiesOf(dot.registerAtom->inner);
      }
      // A read that lanes share takes half as long.
      tally.shared +=
          teams * (outer + inner) / (dot.registerAtom && isOnLanes(*dot.registerAtom) ? 2 : 1);
      outer /= deep;
      inner /= deep;
      tally.instructions += (outer + inner) / (target.waveSize * kVectorBytes);
      // Ping-pong holds half of the larger operand at a time. A chain's dots read as they go.
      double held =
          (outer + inner - takesTurns() * std::max(outer, inner) / 2) / (4 * target.waveSize);
      tally.registers += work.isChained ? std::min(held, kStreamedRegisters) : held;
    }
    // An operand that only one wave needs is computed in that wave's registers.
    for (auto [isComputed, isOwn, side] :
         llvm::zip(dot.isComputed, std::array{across == 1, !shared && down == 1},
                   std::array{rows, columns}))
      if (isComputed && !isOwn) {
        tally.shared += side * depth * dot.bytes;
        cost.sharedBytes += side * depth * dot.bytes;
        tally.waiting += 2 * speeds.barrier;
      }
    // Each slice is waited for, and the tensor cores then idle unless another group fills in.
    tally.waiting += speeds.drain / (shared ? teams : waves / 4) + (own / product - 1) * kSliceTime;
    // Where registers are this few, the next dot's operand counts while it is made.
    tally.registers += dot.feeds && teams == 3 ? own / 4 : 0;
    // A scope's own accumulator is not carried.
    tally.registers += dot.isApart || dot.feeds ? product : own - perLane(dot.result);
  }

  void addReduction(const Workload::Reduction &reduction, Tally &tally) const {
    double lanes = isPipelined ? 4 : 1, groups = 1;
    for (int axis : reduction.input)
      if (!llvm::is_contained(reduction.result, axis) && llvm::is_contained(dealt, axis)) {
        lanes *= lanesAlong[axis];
        groups *= wavesAlong[axis];
      }
    double own = perLane(reduction.result);
    tally.instructions += own * (2 * std::log2(lanes) + (groups > 1) * 2 * groups);
    tally.waiting += std::log2(lanes) * speeds.shuffle + (groups > 1) * speeds.barrier;
  }

  /// Returns the registers that the scope needs beyond those that loops carry.
  double price(const Workload::Scope &scope, Cost::Step &step) {
    bool isLoop = scope.isLoop();
    Tally tally{.instructions = isLoop ? speeds.stepInstructions : speeds.pointInstructions}, after;
    for (const Access &access : scope.accesses)
      addAccess(access, isLoop, tally, step);
    for (const Workload::Dot &dot : scope.dots)
      addDot(dot, isLoop, tally, after);
    // Arithmetic on the largest tile has about as many values in flight.
    double widest = isPipelined ? 0 : perLane(dealt);
    for (const Workload::Reduction &reduction : scope.reductions) {
      addReduction(reduction, reduction.isDeferred ? after : tally);
      widest = std::max(widest, isPipelined ? 0 : perLane(reduction.input));
    }
    for (const Workload::PerElement &tile : scope.instructions)
      tally.instructions += perLane(tile.shape) * tile.amount;
    for (const Workload::PerElement &tile : scope.exchanged) {
      tally.shared += 2 * elements(tile.shape) * tile.amount;
      tally.instructions += perLane(tile.shape) * 2 * speeds.accessInstructions;
      tally.waiting += 2 * speeds.barrier;
      cost.sharedBytes = std::max(cost.sharedBytes, 2 * elements(tile.shape) * tile.amount);
      widest = std::max(widest, 2 * perLane(tile.shape));
    }

    double vector = tally.instructions * waves * speeds.issue,
           fetch = step.bytes / speeds.fetchBytes;
    step.matrix = tally.matrix;
    double hidden = tally.matrix > 0 ? speeds.exposed : 0;
    step.busy += norm({tally.matrix, tally.shared / speeds.sharedBytes, fetch, tally.gathering,
                       tally.fed / kFedBytes, vector * (1 - hidden)}) +
                 vector * hidden;
    double copying = tally.prefetches && target.tma && !hasProducer
                         ? (step.bytes - tally.fed) / kOwnCopyBytes
                         : 0;
    step.busy += copying;
    if (work.isChained && candidate.waves == kThreeGroups)
      step.busy -= kThirdGroupFills * std::min(tally.matrix, vector);
    // Few waves cannot issue as fast as the unit could.
    step.waiting += tally.waiting + vector * std::max(speeds.busyWaves / waves - 1, 0.0);
    if (tally.prefetches && !hasProducer && !candidate.isProduced)
      step.waiting += speeds.stalled *
                      std::min(fetch - tally.fed / speeds.fetchBytes, step.busy - fetch / 2) /
                      (takesTurns() ? 2 : 1);
    if (tally.prefetches) {
      // A tile has the other stages' time to arrive. Without direct copies, registers are a stage.
      // Ping-pong refills each slice once it has been read.
      double ahead = double(candidate.stages) - (hasProducer ? kHeldStages : !takesTurns()) +
                     !target.asyncCopy;
      double own = step.busy + step.waiting, arrival = speeds.prefetchLatency + fetch + copying;
      step.waiting += ahead > 0 ? norm({own, arrival / ahead}) - own : arrival;
      // Nothing is prefetched across a wait, so the pipeline fills and drains again after each.
      if (work.scopes[scope.parent].waits)
        cost.steps[scope.parent].waiting += arrival + kRestartSteps * own;
    }
    // Each step that fetches makes a round trip, and so does each burst of stores.
    double trip = 2 * target.links.latency;
    if (tally.fetches)
      step.waiting = std::max(step.waiting, trip - step.busy);
    if (tally.sends) {
      Cost::Step &burst = cost.steps[work.burstOf(int(&step - cost.steps.data()))];
      // The longer one peer's stores take to issue, the less they overlap the next one's. That
      // counts where only a role's few workgroups send.
      if (&burst != &step && work.roles.size() > 1)
        step.waiting += std::min((step.busy + step.waiting) / trip, 1.0) *
                        (trip + step.remoteBytes / target.links.bytes);
      burst.waiting += trip;
    }
    if (tally.loads)
      step.waiting +=
          isLoop && tally.matrix > 0 ? std::max(speeds.latency - step.busy, 0.0) : speeds.latency;
    // Before the first step its scales are awaited, and the last one masks all that it decodes.
    if (isLoop && llvm::any_of(scope.dots, std::mem_fn(&Workload::Dot::isDecoded)))
      cost.steps[scope.parent].busy += vector * kEdgeSteps;
    if (isLoop) {
      cost.steps[scope.parent].busy += after.instructions * waves * speeds.issue;
      cost.steps[scope.parent].waiting += after.waiting;
    }
    return tally.registers + widest;
  }

  const Workload &work;
  const Target &target;
  const Candidate &candidate;
  const Speeds &speeds;
  int hollowAxis;
  double waves, threads;
  bool isPipelined = false, hasProducer = false, staysResident = false, isRefused = false;
  int sharedInner = Workload::kNone;
  /// The shared memory in which waves join their parts of a sum.
  double joinBytes = 0;
  /// The tile that was last dealt, and by axis the lanes and the waves that lie along it.
  Shape dealt;
  SmallVector<double, 4> lanesAlong, wavesAlong;
  Cost cost;
};

} // namespace

Candidate candidateOf(const Workload &work, ScheduleAttr schedule) {
  Candidate candidate{.waves = schedule.getWaves(), .stages = schedule.getStages()};
  for (const Workload::Axis &axis : work.axes)
    candidate.sizes.push_back(axis.size ? axis.size
                                        : schedule.getTiles().getAs<IntegerAttr>(axis.id).getInt());
  return candidate;
}

Cost costOf(const Workload &work, const Candidate &candidate, const Speeds &speeds) {
  Cost cost = Pricer(work, candidate, speeds).run();
  // TMA is no quicker with rows that are not there.
  if ((work.target->tma && !work.isTask) || cost.resident == 0)
    return cost;
  for (const Workload::Scope &scope : work.scopes)
    for (const Workload::Dot &dot : scope.dots)
      if (dot.outer != Workload::kNone &&
          (candidate.sizes[dot.outer] == kLeastRows ||
           (dot.outer == dot.varying && candidate.sizes[dot.outer] < kLeastRows)))
        cost.hollowAxis = dot.outer;
  if (cost.hollowAxis != Workload::kNone)
    llvm::append_range(cost.hollowSteps,
                       Pricer(work, candidate, speeds, cost.hollowAxis).run().steps);
  return cost;
}

} // namespace hkc
