// Settles tile sizes, waves and stages: the schedule's, or the largest defaults that fit.
//
// What fits is not guessed. Each candidate is planned on a copy of the kernel, which gives its
// buffers and the lifetimes of its tiles.

#include "Defaults.h"

#include "hkc/Analysis/Pressure.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/Steps.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {

/// Past these, a kernel would take minutes to compile and live in scratch memory.
constexpr int64_t kMostLaneElements = 1024, kMostTileElements = 1 << 22;

LogicalResult planBlock(Kernel kernel) {
  for (auto *step : {mapGrid, convertTileToBlock, relaxArithmetic, foldScales, placeOperands,
                     propagateLayouts, deferSums, lowerExchanges, solveSwizzles, specialiseWaves,
                     deferDots, pipelineLoops, allocateShared})
    if (failed(step(kernel)))
      return failure();
  return success();
}

static std::string kibibytes(int64_t bytes) {
  return llvm::formatv(bytes % 1024 ? "{0:f1} KiB" : "{0:f0} KiB", double(bytes) / 1024);
}

/// Gives the axes that the schedule sizes their sizes.
static void bindSizes(Kernel kernel) {
  SmallVector<Attribute> axes;
  for (tile::AxisAttr axis : kernel.axes()) {
    auto setting = axis.getSize() ? nullptr : kernel.setting("tile", "", axis.getName());
    axes.push_back(tile::AxisAttr::get(axis.getContext(), axis.getId(), axis.getName(),
                                       setting ? integerOf(setting) : axis.getSize()));
  }
  kernel->setAxesAttr(Builder(kernel.op).getArrayAttr(axes));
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
      elements *= double(std::max<int64_t>(kernel.axis(axis).getSize(), 1));
    if (elements > kMostTileElements && !huge)
      huge = op;
  });
  return huge;
}

namespace {
/// A kernel planned with one candidate, and what it needs.
struct Trial {
  OwningOpRef<tile::KernelOp> planned;
  Pressure pressure;
  int64_t sharedBytes = 0, registerBudget = 0;

  bool sharedFits() const { return sharedBytes <= Kernel(*planned).target().sharedBytes; }
  bool registersFit() const {
    return pressure.registers <= registerBudget && pressure.elements <= kMostLaneElements;
  }
};
} // namespace

static FailureOr<Trial> attempt(Kernel kernel, const Defaults &defaults) {
  Trial trial{kernel->clone()};
  Kernel copy = *trial.planned;
  defaults.applyTo(copy);
  const Target &target = kernel.target();
  if (copy.waves() > target.maxWaves())
    return emitError(blame(kernel, {"waves"}, kernel->getLoc()))
           << "this makes " << copy.waves() << " waves, and a workgroup on " << target.name
           << " has at most " << target.maxWaves();
  if (failed(planBlock(copy)))
    return failure();
  trial.pressure = estimatePressure(copy);
  trial.sharedBytes = copy.integer(Kernel::kShared);
  trial.registerBudget = registerShares(copy).computing;
  if (auto occupancy = kernel.setting("occupancy", "", ""))
    trial.registerBudget =
        std::min(trial.registerBudget, target.simdRegisters / integerOf(occupancy));
  return trial;
}

/// Steps down from the largest defaults until one fits, or none is left.
static FailureOr<Trial> search(Kernel kernel, Defaults &defaults, int shrink) {
  while (true) {
    FailureOr<Trial> trial = attempt(kernel, defaults);
    if (failed(trial))
      return failure();
    Defaults next = defaults;
    bool crowded = !trial->registersFit() || trial->pressure.outgrowsDots;
    bool stepped = !trial->sharedFits() ? next.freeShared()
                                        : (crowded || shrink-- > 0) && next.freeRegisters();
    if (!stepped)
      return trial;
    defaults = next;
  }
}

/// One changed setting with which shared memory suffices, or nothing.
static std::string suggest(Kernel kernel) {
  MLIRContext *context = kernel->getContext();
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) {});
  SmallVector<tile::SettingAttr> settings = kernel.settings();
  for (int step = 1; step <= 3; ++step)
    for (tile::SettingAttr s : llvm::reverse(settings)) {
      bool stages = s.getKey() == "stages" && s.getDirective() == "loop";
      if (!stages && s.getDirective() != "tile")
        continue;
      int64_t value = stages ? integerOf(s) - step : integerOf(s) >> step;
      if (value < (stages ? 2 : 1) && !(stages && step == 3))
        continue;
      value = std::max<int64_t>(value, 1);
      OwningOpRef<tile::KernelOp> copy = kernel->clone();
      SmallVector<Attribute> schedule(settings.begin(), settings.end());
      schedule.push_back(tile::SettingAttr::get(
          context, "", s.getDirective(), s.getSubject(), s.getKey(),
          Builder(context).getI64IntegerAttr(value), s.getOptions(), s.getPosition()));
      copy->setScheduleAttr(ArrayAttr::get(context, schedule));
      bindSizes(*copy);
      Defaults defaults(*copy);
      if (auto trial = search(*copy, defaults, 0); succeeded(trial) && trial->sharedFits())
        return llvm::formatv("{0} = {1}", s.getKey(), value);
    }
  return {};
}

static LogicalResult refuseShared(Kernel original, const Trial &trial) {
  const Target &target = original.target();
  std::string fits = suggest(original);
  InFlightDiagnostic error = emitError(blame(original, {"tile", "loop"}, original->getLoc()));
  error << "this tile needs " << kibibytes(trial.sharedBytes) << " of LDS, and " << target.name
        << " has " << kibibytes(target.sharedBytes);
  llvm::MapVector<Location, std::pair<int64_t, int64_t>> buffers;
  DenseSet<std::pair<Location, uint64_t>> places;
  Kernel(*trial.planned)->walk([&](block::AllocOp alloc) {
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
  auto occupancy = kernel.setting("occupancy", "", "");
  if (!occupancy || trial.registersFit())
    return success();
  InFlightDiagnostic error = emitError(occupancy.getPosition());
  error << "this kernel needs about " << need.registers << " registers in each lane, and "
        << integerOf(occupancy) << " waves on a SIMD leave " << trial.registerBudget;
  error.attachNote(need.largest->getLoc())
      << "this tile has " << need.elements << " elements in each lane";
  if (int64_t fits = kernel.target().simdRegisters / need.registers)
    error.attachNote(UnknownLoc::get(kernel->getContext())) << "'occupancy = " << fits << "' fits";
  return error;
}

LogicalResult bindSchedule(Kernel kernel, int shrink) {
  if (failed(checkSchedule(kernel)))
    return failure();
  simplify(kernel.op);
  OwningOpRef<tile::KernelOp> bound = kernel->clone();
  bindSizes(*bound);
  if (Operation *huge = findHugeTile(*bound))
    return emitError(blame(kernel, {"tile"}, huge->getLoc()))
           << "a tile here has more than " << kMostTileElements
           << " elements; use smaller tiles, or loop over the axis with 'tiles'";
  Defaults defaults(*bound);
  FailureOr<Trial> trial = search(*bound, defaults, shrink);
  if (failed(trial) || failed(checkRegisters(kernel, *trial)))
    return failure();
  if (!trial->sharedFits())
    return refuseShared(kernel, *trial);

  llvm::MapVector<StringRef, SetVector<int64_t>> chosen;
  for (auto [before, after] : llvm::zip(kernel.axes(), Kernel(*trial->planned).axes()))
    if (before.getSize() == 0)
      chosen[before.getName()].insert(after.getSize());
  SmallVector<std::string> sizes;
  // One name can stand for several axes, and a directive would give them all one size.
  for (auto &[name, values] : chosen)
    if (values.size() == 1)
      sizes.push_back(llvm::formatv("{0} = {1}", name, values.front()));
  defaults.applyTo(kernel);
  if (!sizes.empty())
    kernel.record("tile " + llvm::join(sizes, ", "));
  if (auto occupancy = kernel.setting("occupancy", "", ""))
    kernel.record("occupancy = " + Twine(integerOf(occupancy)));
  if (auto accumulate = kernel.setting("accumulate", "", ""))
    kernel.record("accumulate = " + wordOf(accumulate));
  return success();
}

} // namespace hkc
