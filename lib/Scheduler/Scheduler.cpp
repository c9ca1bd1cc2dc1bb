// Settles tile sizes, waves and stages: the schedule's, or the largest defaults that fit.
//
// What fits is not guessed. Each candidate is planned on a copy of the kernel, which gives its
// buffers and the lifetimes of its tiles.

#include "hkc/Scheduler/Scheduler.h"

#include "Defaults.h"
#include "Shares.h"

#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Pressure.h"
#include "hkc/Analysis/Reasons.h"
#include "hkc/Scheduler/Space.h"

using namespace mlir;

namespace hkc {

/// Past these, a kernel would take minutes to compile and live in scratch memory.
constexpr int64_t kMostLaneElements = 1024, kMostTileElements = 1 << 22;

static std::string kibibytes(int64_t bytes) {
  return llvm::formatv(bytes % 1024 ? "{0:f1} KiB" : "{0:f0} KiB", double(bytes) / 1024);
}

static tile::SettingAttr firstSetting(Kernel kernel, ArrayRef<StringRef> directives) {
  for (StringRef directive : directives)
    for (tile::SettingAttr s : kernel.settings())
      if (s.getDirective() == directive &&
          s == kernel.setting(directive, s.getSubject(), s.getKey()))
        return s;
  return {};
}

static Location blame(Kernel kernel, ArrayRef<StringRef> directives, Location otherwise) {
  tile::SettingAttr setting = firstSetting(kernel, directives);
  return setting ? Location(setting.getPosition()) : otherwise;
}

/// A tile so large that not even a trial should be built, or null.
static Operation *findHugeTile(Kernel kernel) {
  Operation *huge = nullptr;
  kernel->walk([&](Operation *op) {
    SetVector<StringAttr> axes;
    for (Type type : op->getResultTypes())
      if (op->getNumRegions() == 0)
        axes.insert_range(tile::axesOf(type));
    if (isa<tile::StoreOp>(op))
      for (Type type : op->getOperandTypes())
        axes.insert_range(tile::axesOf(type));
    double elements = 1;
    for (StringAttr axis : axes)
      if (auto size = kernel.schedule().getTiles().getAs<IntegerAttr>(axis))
        elements *= double(size.getInt());
      else
        elements *= double(std::max<int64_t>(kernel.axis(axis).getSize(), 1));
    if (elements > kMostTileElements && !huge)
      huge = op;
  });
  return huge;
}

namespace {
/// A kernel planned with one candidate, and what it needs.
struct Trial {
  ScheduleAttr schedule;
  OwningOpRef<ModuleOp> module;
  Pressure pressure;
  int64_t sharedBytes = 0, registerBudget = 0;

  Kernel planned() const { return cast<tile::KernelOp>(module.get().getBody()->back()); }
  bool sharedFits() const { return sharedBytes <= planned().target().sharedBytes; }
  bool registersFit() const {
    return pressure.registers <= registerBudget && pressure.elements <= kMostLaneElements;
  }
};
} // namespace

static FailureOr<Trial> attempt(Kernel kernel, ScheduleAttr schedule, TrialRunner runner) {
  Trial trial{schedule, isolate(kernel.op)};
  Kernel copy = trial.planned();
  copy.op->setAttr(kSchedule, schedule);
  const Target &target = kernel.target();
  if (copy.waves() > target.maxWaves())
    return emitError(blame(kernel, {"waves"}, kernel->getLoc()))
           << "this makes " << copy.waves() << " waves, and a workgroup on " << target.name
           << " has at most " << target.maxWaves();
  if (failed(runner(*trial.module)))
    return failure();
  trial.pressure = estimatePressure(copy);
  trial.sharedBytes = copy.sharedBytes();
  trial.registerBudget = registerShares(copy).computing;
  if (int64_t occupancy = schedule.getOccupancy())
    trial.registerBudget = std::min(trial.registerBudget, target.simdRegisters / occupancy);
  return trial;
}

/// The caller's, or where no size is left to the launch, the cost model's; or null.
static ScheduleAttr preferenceFor(Kernel kernel) {
  if (auto preferred = kernel.op->getAttrOfType<ScheduleAttr>(kPreferred))
    return preferred;
  // With one sample only the first plan saves anything, however many are allowed.
  constexpr int kFewPlans = 8;
  std::optional<Workload> work = Workload::of(kernel);
  std::optional<Space> space = work && work->lengths.empty() ? Space::of(kernel) : std::nullopt;
  std::vector<Plan> best = space ? space->cover(Space::Sample(), kFewPlans) : std::vector<Plan>();
  return space && !best.empty() ? space->preferenceFor(best.front().candidate) : nullptr;
}

/// One group of waves idles whenever a dot waits for the one before, and a second workgroup on the
/// unit fills those gaps. That is worth all stages but two, and in a long chain all but one.
static Trial pairUp(Kernel kernel, Trial alone, Defaults &defaults, TrialRunner runner) {
  constexpr int64_t longChain = 6;
  int64_t chained = 0;
  alone.planned()->walk([&](block::DotOp dot) { chained += dot.getChained(); });
  if (!kernel.target().tma || alone.schedule.getWaves() != Target::kProducerWaves || !chained ||
      fitsTwice(kernel.target(), alone.sharedBytes))
    return alone;
  ScopedDiagnosticHandler silence(kernel->getContext(), [](Diagnostic &) {});
  while (defaults.dropStage(chained >= longChain ? 1 : 2))
    if (FailureOr<Trial> trial = attempt(kernel, defaults.propose(), runner);
        succeeded(trial) && registerShares(trial->planned()).isPaired)
      return std::move(*trial);
  return alone;
}

/// Steps down from the preferred schedule, or from the largest defaults, until one fits, or none is
/// left.
static FailureOr<Trial> search(Kernel kernel, TrialRunner runner, int shrink) {
  Defaults defaults(kernel, kernel.schedule());
  if (ScheduleAttr preferred = preferenceFor(kernel)) {
    defaults.prefer(preferred);
    // Roles were shared out for the points of this tile, and half of it would take them a further
    // round. A side that is no power of two may spill where the next larger one does not.
    if (shrink > 0 && presenceOf(kernel).roles > 1 && defaults.roundUp())
      --shrink;
  }
  // Where fixed axes fill the registers, smaller tiles free too few of them to be worth having.
  constexpr double worthFreeing = 0.9;
  std::optional<Trial> largest;
  while (true) {
    FailureOr<Trial> trial = attempt(kernel, defaults.propose(), runner);
    if (failed(trial))
      return failure();
    defaults.giveReasons(kernel);
    if (!trial->sharedFits()) {
      if (!defaults.freeShared())
        return trial;
      continue;
    }
    bool crowded = !trial->registersFit() || trial->pressure.outgrowsDots;
    bool goesOn = (crowded || shrink-- > 0) && defaults.freeRegisters();
    if (!largest || shrink > 0 || trial->registersFit() ||
        trial->pressure.elements != largest->pressure.elements ||
        double(trial->pressure.registers) < worthFreeing * double(largest->pressure.registers))
      largest = std::move(*trial);
    if (!goesOn)
      return pairUp(kernel, std::move(*largest), defaults, runner);
  }
}

/// One changed setting with which shared memory suffices, or nothing.
static std::string suggest(Kernel kernel, TrialRunner runner) {
  MLIRContext *context = kernel->getContext();
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) {});
  SmallVector<tile::SettingAttr> settings = kernel.settings();
  for (int step = 1; step <= 3; ++step)
    for (tile::SettingAttr s : llvm::reverse(settings)) {
      bool stages = s.getKey() == "stages" && s.getDirective() == "loop";
      if ((!stages && s.getDirective() != "tile") || !isa<IntegerAttr>(s.getValue()))
        continue;
      int64_t value = cast<IntegerAttr>(s.getValue()).getInt();
      value = stages ? value - step : value >> step;
      if (value < (stages ? 2 : 1) && !(stages && step == 3))
        continue;
      value = std::max<int64_t>(value, 1);
      OwningOpRef<ModuleOp> module = isolate(kernel.op);
      Kernel copy = cast<tile::KernelOp>(module->getBody()->back());
      SmallVector<Attribute> schedule(settings.begin(), settings.end());
      schedule.push_back(tile::SettingAttr::get(
          context, "", s.getDirective(), s.getSubject(), s.getKey(),
          Builder(context).getI64IntegerAttr(value), s.getOptions(), s.getPosition()));
      copy->setScheduleAttr(ArrayAttr::get(context, schedule));
      if (failed(readDirectives(copy)))
        continue;
      if (auto trial = search(copy, runner, 0); succeeded(trial) && trial->sharedFits())
        return llvm::formatv("{0} = {1}", s.getKey(), value);
    }
  return {};
}

static LogicalResult refuseShared(Kernel original, const Trial &trial, TrialRunner runner) {
  const Target &target = original.target();
  std::string fits = suggest(original, runner);
  InFlightDiagnostic error = emitError(blame(original, {"tile", "loop"}, original->getLoc()));
  error << "this tile needs " << kibibytes(trial.sharedBytes) << " of LDS, and " << target.name
        << " has " << kibibytes(target.sharedBytes);
  llvm::MapVector<Location, std::pair<int64_t, int64_t>> buffers;
  DenseSet<std::pair<Location, uint64_t>> places;
  trial.planned()->walk([&](block::AllocOp alloc) {
    // Slices of one tile lie side by side. The steps of a scan take turns at the same place.
    if (!places.insert({alloc.getLoc(), alloc.getOffset().value_or(0)}).second)
      return;
    auto &[slots, bytes] = buffers[alloc.getLoc()];
    slots = int64_t(alloc.getSlots());
    bytes += block::slotBytes(alloc);
  });
  for (auto [loc, need] : buffers)
    error.attachNote(loc) << "'" << tile::nameOf(loc) << "' takes " << need.first
                          << (need.first == 1 ? " stage of " : " stages of ")
                          << kibibytes(need.second);
  error.attachNote(UnknownLoc::get(original->getContext()))
      << (fits.empty() ? "no one change to the schedule fits; use smaller tiles"
                       : "'" + fits + "' fits");
  return error;
}

static LogicalResult checkRegisters(Kernel kernel, const Trial &trial) {
  const Pressure &need = trial.pressure;
  if (need.elements > kMostLaneElements)
    return emitError(blame(kernel, {"tile", "waves"}, need.largest->getLoc()))
           << "a tile here puts " << need.elements << " elements in each lane, and the limit is "
           << kMostLaneElements << "; use smaller tiles or more waves";
  int64_t occupancy = trial.schedule.getOccupancy();
  if (!occupancy || trial.registersFit())
    return success();
  InFlightDiagnostic error = emitError(kernel.blame("occupancy", "", ""));
  error << "this kernel needs about " << need.registers << " registers in each lane, and "
        << occupancy << " waves on a SIMD leave " << trial.registerBudget;
  error.attachNote(need.largest->getLoc())
      << "this tile has " << need.elements << " elements in each lane";
  if (int64_t fits = kernel.target().simdRegisters / need.registers)
    error.attachNote(UnknownLoc::get(kernel->getContext())) << "'occupancy = " << fits << "' fits";
  return error;
}

static ScheduleAttr with(ScheduleAttr schedule, GridAttr grid, int64_t occupancy) {
  return ScheduleAttr::get(schedule.getContext(), schedule.getTiles(), schedule.getWaves(),
                           schedule.getSplit(), schedule.getStages(), schedule.getOverlap(),
                           schedule.getJoinedStages(), schedule.getExchangeSlots(),
                           schedule.getLoops(), grid, occupancy, schedule.getAccumulate());
}

/// Workgroups that stay, and only stream, hide each other's loads. NVIDIA's assembler takes the
/// registers that it is allowed, and a few too many would leave one alone on its unit.
static ScheduleAttr leaveRoomForTwo(const Trial &trial) {
  Kernel planned = trial.planned();
  const Target &target = planned.target();
  ScheduleAttr schedule = trial.schedule;
  int64_t occupancy = 2 * schedule.getWaves() / Target::kProducerWaves;
  bool hasDots =
      planned->walk([](block::DotOp) { return WalkResult::interrupt(); }).wasInterrupted();
  if (!target.tma || hasDots || schedule.getOccupancy() || planned.isTask() ||
      schedule.getWaves() != 2 * Target::kProducerWaves ||
      !schedule.getGrid().getPersistent().getValue() ||
      trial.pressure.registers > target.simdRegisters / occupancy)
    return schedule;
  return with(schedule, schedule.getGrid(), occupancy);
}

/// Shares that no preference has given follow from the tiles that were found to fit.
static ScheduleAttr settleShares(Kernel kernel, ScheduleAttr schedule) {
  if (!hasOpenShares(kernel))
    return schedule;
  giveReason(kernel, "share",
             "Roles that only move data get what it takes to keep the links busy, and the others "
             "share the rest by their work.");
  if (ScheduleAttr preferred = preferenceFor(kernel); preferred && preferred.getGrid())
    return schedule;
  auto shares = Builder(kernel.op).getDenseI64ArrayAttr(usualShares(kernel, schedule));
  return with(schedule, withShares(schedule.getGrid(), shares), schedule.getOccupancy());
}

LogicalResult completeSchedule(Kernel kernel, TrialRunner runner, int shrink) {
  if (Operation *huge = findHugeTile(kernel))
    return emitError(blame(kernel, {"tile"}, huge->getLoc()))
           << "a tile here has more than " << kMostTileElements
           << " elements; use smaller tiles, or loop over the axis with 'tiles'";
  FailureOr<Trial> trial = search(kernel, runner, shrink);
  if (failed(trial) || failed(checkRegisters(kernel, *trial)))
    return failure();
  // Pieces are slow, so they are not chosen over a change to the user's directives.
  if (!trial->sharedFits() && suggest(kernel, runner).empty()) {
    kernel.op->setAttr(kPieces, UnitAttr::get(kernel->getContext()));
    if (FailureOr<Trial> cut = search(kernel, runner, shrink); succeeded(cut) && cut->sharedFits())
      trial = std::move(cut);
    else
      kernel.op->removeAttr(kPieces);
  }
  if (!trial->sharedFits())
    return refuseShared(kernel, *trial, runner);
  kernel.op->setAttr(kSchedule, settleShares(kernel, leaveRoomForTwo(*trial)));
  return success();
}

} // namespace hkc
