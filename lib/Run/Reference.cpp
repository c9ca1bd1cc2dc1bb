// Runs the interpreter on a launch's arguments, with the checks and the tolerance of `--check`.

#include "hkc/Run/Reference.h"

#include "hkc/Host/Errors.h"
#include "hkc/Session/Signatures.h"
#include "hkc/Target/Target.h"

#include <deque>

using namespace mlir;
using namespace hkc;
using namespace hkc::driver;

static HostArguments nameArguments(const Arguments &arguments) {
  HostArguments byName;
  for (auto [index, parameter] : llvm::enumerate(arguments.entry().parameters)) {
    bundle::Word value = arguments.binding().values[index];
    if (const HkcTensor &tensor = arguments.binding().tensors[index];
        parameter.isTensor() && !parameter.isProvided())
      byName[parameter.name] =
          HostTensor{tensor.data, {tensor.shape, tensor.shape + tensor.rank}, {}};
    else if (!parameter.isTensor() && bundle::isFloat(parameter.type))
      byName[parameter.name] = bundle::toDouble(parameter.type, value);
    else if (!parameter.isTensor())
      byName[parameter.name] = int64_t(value);
  }
  return byName;
}

static LogicalResult interpretOn(Operation *entry, ArrayRef<const Arguments *> ranks,
                                 const InterpreterOptions &settings) {
  std::vector<HostArguments> byName;
  for (const Arguments *arguments : ranks)
    byName.push_back(nameArguments(*arguments));
  return interpretRanks(entry, byName, settings);
}

namespace {

/// Runs the interpreter again with smaller tiles wherever the compiler may choose their size. Only
/// rounding may change, so the results must agree as a device's do.
class TileSizeCheck {
public:
  TileSizeCheck(const Instance &instance, Operation *entry, ArrayRef<const Arguments *> ranks)
      : instance(instance), entry(entry), ranks(ranks) {}

  /// Comes before the first run.
  llvm::Error keepInputs() {
    for (const Arguments *arguments : ranks) {
      HKC_LET(copy, arguments->copyOutputs());
      inputs.push_back(std::move(copy));
    }
    return llvm::Error::success();
  }

  /// Takes the first run's settings, and what it found.
  llvm::Error run(const InterpreterOptions &first, const SizesOfAxes &longestTiles) {
    std::vector<Change> changes = listChanges(longestTiles);
    llvm::erase_if(changes, [&](const Change &change) { return isScheduled(change); });
    if (changes.empty())
      return llvm::Error::success();
    HKC_LET(difference, findDifference(first, changes));
    if (difference.empty())
      return llvm::Error::success();
    for (const Change &change : changes) {
      HKC_LET(own, changes.size() > 1 ? findDifference(first, change) : difference);
      if (!own.empty())
        return report(change, own);
    }
    return report(changes, difference);
  }

  llvm::Error findDecisive(const InterpreterOptions &first, const SizesOfAxes &longestTiles,
                           SizesOfAxes &decisive) {
    std::vector<Change> changes = listChanges(longestTiles);
    HKC_LET(difference, findDifference(first, changes));
    if (difference.empty())
      return llvm::Error::success();
    for (const Change &change : changes) {
      HKC_LET(own, findDifference(first, change));
      if (!own.empty())
        change.in(decisive) = first.tileSizes.at(change.kernel()).at(change.axis.getId().str());
    }
    return llvm::Error::success();
  }

private:
  struct Change {
    std::string kernel() const { return op->getParentOfType<tile::KernelOp>().getSymName().str(); }
    int64_t &in(SizesOfAxes &sizes) const { return sizes[kernel()][axis.getId().str()]; }

    tile::AxisOp op;
    tile::AxisAttr axis;
    int64_t size = 0;
  };

  bool isScheduled(const Change &change) const {
    auto kernel = change.op->getParentOfType<tile::KernelOp>();
    return llvm::any_of(kernel.getSchedule().getAsRange<tile::SettingAttr>(), [&](auto setting) {
      return setting.getDirective() == "tile" && setting.getKey() == change.axis.getName() &&
             (setting.getTarget().empty() || setting.getTarget() == instance.signatures.name);
    });
  }

  /// Each size is below the axis's longest tile, so even a range that fitted one tile is cut.
  std::vector<Change> listChanges(const SizesOfAxes &longestTiles) const {
    std::vector<Change> changes;
    entry->getParentOp()->walk([&](tile::AxisOp op) {
      auto kernel = op->getParentOfType<tile::KernelOp>();
      auto found = longestTiles.find(kernel.getSymName().str());
      for (auto axis : kernel.getAxes().getAsRange<tile::AxisAttr>()) {
        if (found == longestTiles.end() || axis.getId() != tile::axesOf(op.getType()).front() ||
            axis.getSize() != 0)
          continue;
        if (uint64_t longest = found->second.at(axis.getId().str()); longest > 1)
          changes.push_back({op, axis, int64_t(llvm::bit_floor(longest - 1))});
      }
    });
    return changes;
  }

  /// Empty if the changes make none.
  llvm::Expected<std::string> findDifference(InterpreterOptions settings,
                                             ArrayRef<Change> changes) {
    for (const Change &change : changes)
      change.in(settings.tileSizes) = change.size;
    // Smaller tiles take more steps.
    constexpr uint64_t moreSteps = 8;
    settings.maxSteps = llvm::SaturatingMultiply(settings.maxSteps, moreSteps);
    settings.log = &llvm::nulls();
    settings.longestTiles = nullptr;
    std::deque<Arguments> results;
    for (const Arguments &arguments : inputs) {
      HKC_LET(copy, arguments.copyOutputs());
      results.push_back(std::move(copy));
    }
    std::string difference;
    ScopedDiagnosticHandler capture(entry->getContext(), [&](Diagnostic &diagnostic) {
      if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
        difference = llvm::formatv("at line {0}, ", place.getLine());
      difference += diagnostic.str();
    });
    if (failed(interpretOn(entry,
                           llvm::to_vector_of<const Arguments *>(llvm::make_pointer_range(results)),
                           settings)))
      return difference;
    for (auto [result, expected] : llvm::zip(results, ranks))
      if (llvm::Error error = result.compareWith(*expected, toleranceOf(instance)))
        return toString(std::move(error));
    return "";
  }

  static llvm::Error report(ArrayRef<Change> changes, StringRef difference) {
    auto list = [&](auto spell) { return llvm::join(llvm::map_range(changes, spell), ", "); };
    Location location = changes.front().op->getLoc();
    InFlightDiagnostic error = emitError(location) << "the result depends on the tile size of "
                                                   << list([](const Change &one) {
                                                        return "'" + one.axis.getName().str() + "'";
                                                      })
                                                   << ", which the compiler chooses";
    Location nowhere = UnknownLoc::get(location.getContext());
    error.attachNote(nowhere) << "with " << list([](const Change &one) {
      return one.axis.getName().str() + " = " + std::to_string(one.size);
    }) << ": " << difference;
    error.attachNote(nowhere) << "reductions and scans see one tile; carry their results across a "
                                 "loop, or fix the size with 'tiles(..., size = N)'";
    return reported();
  }

  const Instance &instance;
  Operation *entry;
  ArrayRef<const Arguments *> ranks;
  std::vector<Arguments> inputs;
};

} // namespace

llvm::Error driver::runReference(const Instance &instance, ArrayRef<const Arguments *> ranks,
                                 const ReferenceOptions &options) {
  SizesOfAxes longestTiles;
  InterpreterOptions settings{.longestTiles = &longestTiles,
                              .findsRaces = options.checks,
                              .log = options.quiet ? &llvm::nulls() : nullptr};
  if (options.checks || !options.quiet)
    settings.unwrittenOutputs =
        options.checks ? DiagnosticSeverity::Error : DiagnosticSeverity::Warning;
  settings.maxSteps = options.maxSteps.value_or(settings.maxSteps);
  OwningOpRef<ModuleOp> module = instance.module.get().clone();
  HKC_LET(launches, launchesOf(instance, ranks.front()->binding()));
  for (Launch &launch : launches) {
    const std::string &name = launch.binding.entry->name;
    // A kernel that needs scratch memory has another name in the code.
    if (instance.kernels[launch.choice.kernel].isDerived ||
        !module->lookupSymbol<tile::KernelOp>(name) || !settings.tileSizes.try_emplace(name).second)
      continue;
    applyCase(module->lookupSymbol<tile::KernelOp>(name),
              instance.kernels[launch.choice.kernel].cases[launch.choice.scheduleCase]);
    if (!options.compiled)
      continue;
    launch.binding.entry = &options.compiled->entries[launch.choice.kernel];
    const bundle::Variant *variant = nullptr;
    HKC_RETURN_IF_ERROR(toError(bundle::chooseVariant(launch.binding, variant)));
    for (const bundle::NamedInteger &size : variant->tileSizes)
      settings.tileSizes[name][size.name] = size.value;
  }

  Operation *entry = module->lookupSymbol(instance.entry().name);
  TileSizeCheck tileSizeCheck(instance, entry, ranks);
  if (options.checks || options.decisiveSizes)
    HKC_RETURN_IF_ERROR(tileSizeCheck.keepInputs());
  if (failed(interpretOn(entry, ranks, settings)))
    return reported();
  if (options.decisiveSizes)
    return tileSizeCheck.findDecisive(settings, longestTiles, *options.decisiveSizes);
  return options.checks ? tileSizeCheck.run(settings, longestTiles) : llvm::Error::success();
}

Tolerance driver::toleranceOf(const Instance &instance) {
  // Sums in another order, and the hardware's exp and rsqrt, cost far fewer steps than this.
  constexpr double stepsOfArithmetic = 1024;
  // A value that is rounded and then used may round the other way, by one step.
  constexpr double stepsOfRounding = 2;
  // With no target, the results may come from any.
  double f8DotNoise = 0;
  for (const Target &target : allTargets())
    if (instance.signatures.name.empty() || instance.signatures.name == target.name)
      f8DotNoise = std::max(f8DotNoise, target.f8DotNoise);

  Tolerance tolerance;
  auto allow = [&](Type type, double steps) {
    if (HkcType element = runtimeTypeOf(type); bundle::isFloat(element))
      tolerance.noise = std::max(tolerance.noise, steps * epsilonOf(element));
  };
  auto isFloat = [](Value value) { return isa<FloatType>(tile::elementOf(value.getType())); };
  auto bits = [](Value value) { return tile::elementOf(value.getType()).getIntOrFloatBitWidth(); };
  auto isOnlyStored = [](Value value) {
    return llvm::all_of(value.getUsers(), llvm::IsaPred<tile::StoreOp>);
  };

  instance.module.get().walk([&](Operation *op) {
    auto map = dyn_cast<tile::MapOp>(op);
    if (map && map.getKind() == tile::MapKind::Convert) {
      Value input = map.getInputs().front();
      tolerance.quantizes |= isFloat(input) && !isFloat(map);
      // What is loaded and rounded at once is the same on every device.
      if (isFloat(input) && bits(input) > bits(map) && !input.getDefiningOp<tile::LoadOp>() &&
          !isOnlyStored(map))
        allow(map.getType(), stepsOfRounding);
    } else if (isa<tile::TempOp, tile::AtomicOp>(op)) {
      allow(op->getResult(0).getType(), stepsOfRounding);
    }
    if (isa<tile::MapOp, tile::DotOp, tile::ReduceOp, tile::AtomicOp, tile::ExternOp>(op) &&
        bits(op->getResult(0)) >= 32)
      allow(op->getResult(0).getType(), stepsOfArithmetic);
    if (auto dot = dyn_cast<tile::DotOp>(op);
        dot && isFloat(dot.getLhs()) && bits(dot.getLhs()) <= 8)
      tolerance.noise = std::max(tolerance.noise, f8DotNoise);
  });
  // With 4-bit intermediates the rule above would let a zero pass for any value.
  constexpr double mostNoise = 0.125;
  tolerance.noise = std::min(tolerance.noise, mostNoise);
  return tolerance;
}
