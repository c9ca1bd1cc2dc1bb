// Sets up the sizes and the judge of a search for schedules.

#include "hkc/Tuner/Tune.h"

#include "Search.h"
#include "hkc/Host/Errors.h"
#include "hkc/Profile/Profile.h"
#include "hkc/Run/Reference.h"
#include "hkc/Variants/Report.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <cmath>

#include <dlfcn.h>

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

namespace {

/// The values to tune at, ascending, by size.
using Sweeps = std::map<std::string, std::set<int64_t>>;

Expected<Sweeps> parseSweeps(ArrayRef<std::string> words, const EntryInfo &info) {
  Sweeps sweeps;
  for (StringRef word : words) {
    auto [name, values] = word.split('=');
    if (!is_contained(info.sizes, name))
      return usageError("'" + name + "' is not a run-time size of '" + info.name +
                        "'; its sizes are " + join(info.sizes, ", "));
    for (StringRef text : split(values, ',')) {
      int64_t value = 0;
      if (text.trim().getAsInteger(10, value) || value <= 0)
        return usageError("--sweep takes NAME=A,B,..., each positive, but found '" + word + "'");
      sweeps[name.str()].insert(value);
    }
  }
  return sweeps;
}

/// Every combination, in ascending order: the first whose upper bounds all hold is the nearest.
std::vector<Defines> combinations(const Defines &given, const Sweeps &sweeps) {
  std::vector<Defines> all{given};
  for (const auto &[name, values] : sweeps)
    for (const Defines &earlier : std::exchange(all, {}))
      for (int64_t value : values)
        all.emplace_back(earlier)[name] = value;
  return all;
}

/// What a kernel calls one of the entry's sizes, if it is handed that size unchanged.
std::optional<std::string> nameInKernel(const Instance &instance, size_t kernel, StringRef size) {
  const bundle::Entry &entry = instance.entry();
  if (!entry.isProgram)
    return size.str();
  for (const bundle::Call &call : entry.calls)
    for (auto [index, argument] : enumerate(call.arguments))
      if (call.callee == kernel && argument.value && describe(entry, *argument.value) == size)
        return instance.signatures.entries[kernel].parameters[index].name;
  return std::nullopt;
}

SizePoint pointAt(const Defines &sizes, const Sweeps &sweeps, const Instance &instance) {
  SizePoint point{sizes, {}};
  for (auto [index, kernel] : enumerate(instance.kernels)) {
    std::vector<std::string> bounds;
    for (const auto &[size, values] : sweeps) {
      int64_t value = sizes.at(size);
      auto next = values.upper_bound(value);
      std::optional<std::string> name = nameInKernel(instance, index, size);
      // Halfway to the next value, as a ratio.
      if (kernel.op && !kernel.isDerived && isInSource(kernel.op) && name && next != values.end())
        bounds.push_back(*name +
                         " <= " + itostr(int64_t(std::sqrt(double(value) * double(*next)))));
    }
    if (!bounds.empty())
      point.conditions[sourceName(instance, index)] = join(bounds, " and ");
  }
  return point;
}

/// The same problem with its sizes halved in turn until the interpreter can afford it. Steps that
/// break a `require`, or that need other code, are passed over.
Expected<Arguments> shrinkProblem(const Instance &instance, const Arguments &full,
                                  Assignments assignments) {
  constexpr double affordableElements = 1 << 20;
  auto isAffordable = [](const Arguments &arguments) {
    double elements = 0;
    for (const HkcArgument &argument : arguments.list())
      if (argument.kind == HKC_TENSOR)
        elements += product_of(ArrayRef(argument.as.tensor.shape, argument.as.tensor.rank), 1.0);
    return elements <= affordableElements;
  };
  if (isAffordable(full))
    return full.copy();

  Defines sizes;
  for (auto [index, parameter] : enumerate(full.entry().parameters)) {
    if (parameter.role == HKC_ROLE_SIZE)
      sizes[parameter.name] = int64_t(full.binding().values[index]);
    if (parameter.role != HKC_ROLE_SCALAR)
      assignments.erase(parameter.name);
  }
  auto writtenLaunches = [&](const Arguments &arguments) {
    Expected<std::vector<Launch>> launches = launchesOf(instance, arguments.binding());
    if (launches)
      std::erase_if(*launches, [&](const Launch &own) {
        return instance.kernels[own.choice.kernel].isDerived;
      });
    return launches;
  };
  HKC_LET(launches, writtenLaunches(full));
  auto sameCode = [&](const Arguments &arguments) {
    auto others = expectedToOptional(writtenLaunches(arguments));
    return others && all_of_zip(launches, *others, [&](const Launch &a, const Launch &b) {
             return (a.choice.scheduleCase == b.choice.scheduleCase ||
                     instance.signatures.entries[b.choice.kernel].chooser) &&
                    implies(b.choice.facts, a.choice.facts);
           });
  };
  HKC_LET(small, Arguments::bind(full.entry(), {assignments, sizes, {}}));
  for (bool shrank = true; std::exchange(shrank, false);)
    for (auto &[name, size] : sizes) {
      if (size < 2 || isAffordable(small))
        continue;
      Defines halved = sizes;
      // It stays a multiple of what it was a multiple of, up to the widest alignment.
      constexpr uint64_t widestAlignment = 32;
      halved[name] = int64_t(alignTo(size / 2, MinAlign(size, size > 64 ? widestAlignment : 1)));
      auto smaller = expectedToOptional(Arguments::bind(full.entry(), {assignments, halved, {}}));
      if (!smaller || !sameCode(*smaller))
        continue;
      small = std::move(*smaller);
      size = halved[name];
      shrank = true;
    }
  return std::move(small);
}

/// Checks each candidate against the interpreter on a problem of affordable size, and then leaves
/// it to `timer`. The interpreter takes the baseline's tile sizes, so a candidate whose own would
/// change the result is dropped.
class CheckingJudge : public Judge {
public:
  CheckingJudge(const Instance &instance, Arguments problem, HkcDevice *device,
                std::unique_ptr<Judge> timer)
      : instance(instance), problem(std::move(problem)), device(device), timer(std::move(timer)) {}

  Expected<double> seconds(const Contender &candidate, const Contender &baseline,
                           std::optional<double> baselineSeconds) override {
    if (!expected) {
      HKC_LET(first, forSmallerSizes(baseline));
      HKC_RETURN_IF_ERROR(problem.fill(/*seed=*/0));
      HKC_RETURN_IF_ERROR(problem.copy().moveInto(expected));
      HKC_RETURN_IF_ERROR(runReference(instance, &*expected,
                                       {.compiled = &first.manifest.targets.front(),
                                        .quiet = true,
                                        .decisiveSizes = &decisiveSizes}));
    }
    HKC_LET(code, forSmallerSizes(candidate));
    if (baselineSeconds)
      HKC_RETURN_IF_ERROR(checkTileSizes(code.manifest.targets.front()));
    HKC_LET(kernel, LoadedKernel::load(code.bytes, device));
    HKC_LET(actual, problem.copy());
    HKC_RETURN_IF_ERROR(kernel.run(actual));
    if (Error differences = actual.compareWith(*expected, toleranceOf(instance)))
      return fault("wrong results: " + toString(std::move(differences)));
    return timer->seconds(candidate, baseline, baselineSeconds);
  }

  Error checkHealth() override { return timer->checkHealth(); }

private:
  /// The code that hkc chose for a class of sizes is right for all, so it may take the small
  /// problem too. Only the user's own cases must still tell a kernel's variants apart.
  Expected<CompiledBundle> forSmallerSizes(const Contender &candidate) const {
    CompiledBundle code;
    HKC_RETURN_IF_ERROR(toError(bundle::readBundle(candidate.bundle, code.manifest)));
    for (bundle::Entry &entry : code.manifest.targets.front().entries)
      for (bundle::Variant &variant : entry.variants) {
        variant.choice.reset();
        if (entry.variants.size() == 1)
          variant.conditions.clear();
      }
    HKC_RETURN_IF_ERROR(toError(bundle::writeBundle(code.manifest, code.bytes)));
    return code;
  }

  /// The small problem may fit one tile of either size, where the real one does not.
  Error checkTileSizes(const bundle::Target &code) {
    for (const bundle::Entry &entry : code.entries) {
      if (entry.variants.empty())
        continue;
      const std::map<std::string, int64_t> &fixed = decisiveSizes[entry.name];
      // A split could tile them otherwise.
      if (entry.variants.front().call && !fixed.empty())
        return fault("wrong results: they depend on the tile size of '" + fixed.begin()->first +
                     "'");
      for (const bundle::NamedInteger &size : entry.variants.front().tileSizes)
        if (auto found = fixed.find(size.name); found != fixed.end() && found->second != size.value)
          return fault("wrong results: they depend on the tile size of '" + size.name + "'");
    }
    return Error::success();
  }

  const Instance &instance;
  Arguments problem;
  SizesOfAxes decisiveSizes;
  HkcDevice *device;
  std::unique_ptr<Judge> timer;
  std::optional<Arguments> expected;
};

class ModelJudge : public Judge {
public:
  ModelJudge(const Arguments &arguments, std::string chip)
      : arguments(arguments), chip(std::move(chip)) {}

  Expected<double> seconds(const Contender &candidate, const Contender &,
                           std::optional<double>) override {
    return estimateSeconds(candidate.bundle, arguments, chip);
  }

private:
  const Arguments &arguments;
  std::string chip;
};

class Tuner {
public:
  explicit Tuner(const TuneRequest &request) : request(request), source(request.source) {}

  Error run() {
    HKC_RETURN_IF_ERROR(chooseJudge());
    HKC_RETURN_IF_ERROR(Session::open(source.file).moveInto(session));
    HKC_LET(info, session->findEntry(source.entry));
    HKC_RETURN_IF_ERROR(parseSweeps(request.sweeps, info).moveInto(sweeps));
    Defines sizes;
    for (const std::string &name : info.sizes)
      sizes.insert(source.defines.extract(name));
    std::vector<Defines> points = combinations(sizes, sweeps);
    if (!request.stage.empty())
      return stage(points);

    Scoreboard board(target,
                     chip.empty() ? "measured on " + describeDevice(device)
                                  : "estimated by the model of the " + StringRef(chip).upper(),
                     request.restart);
    auto searchAll = [&]() -> Error {
      for (const Defines &point : points)
        HKC_RETURN_IF_ERROR(search(point, board));
      return Error::success();
    };
    return board.finish(searchAll(), request.output);
  }

private:
  Error chooseJudge() {
    if (!request.chip.empty() + !request.device.empty() + !request.stage.empty() > 1)
      return usageError("give only one of --chip, --device and --stage");
    if (request.stage.empty() != request.target.empty())
      return usageError("--stage and --target go together; to tune here, give --chip or --device");
    if (!request.stage.empty() && !request.output.empty())
      return usageError("--stage times nothing, so -o belongs to hkc-measure");
    if (request.budget == 0)
      return usageError("--budget must be at least 1");
    HKC_RETURN_IF_ERROR(claimOutput({request.output, "-o"}, FileFormat::Schedule));
    target = request.target;
    if (!request.stage.empty())
      return checkTarget(target);

    chip = request.chip;
    std::string name = request.device.empty() ? "auto" : request.device;
    if (!chip.empty()) {
      HKC_LET(architecture, targetOfChip(chip));
      name = "sim:" + architecture.str();
    }
    if (name == "ref")
      return usageError("the interpreter has no speed to tune for; give --chip or a card");
    HKC_RETURN_IF_ERROR(openDevice(name).moveInto(device));
    target = hkcDeviceTarget(device);
    if (isSimulator(device) && chip.empty())
      chip = defaultChip(target);
    return Error::success();
  }

  /// `source` gains the compile-time integers that the tensors' shapes imply.
  Expected<std::pair<Instance, Arguments>> load(const Defines &sizes) {
    Inputs inputs{request.assignments, sizes, {}};
    HKC_RETURN_IF_ERROR(readInputs(*session, source, inputs));
    HKC_LET(instance, session->instantiate(source, target));
    HKC_LET(arguments, Arguments::bind(instance.entry(), std::move(inputs)));
    return std::pair(std::move(instance), std::move(arguments));
  }

  Error search(const Defines &sizes, Scoreboard &board) {
    HKC_LET(loaded, load(sizes));
    auto &[instance, arguments] = loaded;
    HKC_LET(small, shrinkProblem(instance, arguments, request.assignments));
    Tolerance tolerance = toleranceOf(instance);
    if (chip.empty())
      HKC_RETURN_IF_ERROR(arguments.fill(/*seed=*/0));
    CheckingJudge judge(instance, std::move(small), device,
                        chip.empty() ? createDeviceJudge(device, arguments, tolerance)
                                     : std::make_unique<ModelJudge>(arguments, chip));
    board.begin(pointAt(sizes, sweeps, instance), arguments, tolerance);
    return Search(
               *session, source, instance, arguments.binding(), request.budget,
               [&](const Contender &candidate) { return board.score(candidate, judge); },
               [&](StringRef label, StringRef reason) { return board.drop(label, reason); })
        .descend();
  }

  Error stage(ArrayRef<Defines> points) {
    const std::string &folder = request.stage;
    TuningPlan plan{.target = target};
    FileSet files;
    for (const Defines &sizes : points) {
      HKC_LET(loaded, load(sizes));
      auto &[instance, arguments] = loaded;
      plan.tolerance = toleranceOf(instance);
      for (const auto &[name, text] : request.assignments) {
        HKC_LET(index, findUserParameter(instance.entry(), name));
        if (const Tensor *tensor = arguments.tensor(index)) {
          TensorPath copy{folder + "/" + (plan.assignments[name] = name + ".safetensors"), name};
          if (!files.contains(copy.file))
            HKC_RETURN_IF_ERROR(claimOutput({copy.file, "--stage", name}, FileFormat::Safetensors));
          HKC_RETURN_IF_ERROR(copy.write(*tensor, files));
        } else if (!instance.entry().parameters[index].isTensor()) {
          plan.assignments[name] = text;
        }
      }
      std::vector<Contender> candidates;
      auto keep = [&](const Contender &candidate) -> Expected<Standing> {
        candidates.push_back(candidate);
        errs() << formatv("{0,4}  {1}\n", candidates.size(), candidate.label);
        return Standing::Behind;
      };
      Search search(*session, source, instance, arguments.binding(), request.budget, keep,
                    [](StringRef, StringRef) { return Error::success(); });
      HKC_RETURN_IF_ERROR(search.scatter());
      plan.points.emplace_back(pointAt(sizes, sweeps, instance), std::move(candidates));
    }
    HKC_RETURN_IF_ERROR(addPlanFiles(plan, folder, files));
    return writeFolder(files);
  }

  /// Adds the program that does the measuring, and the runtime.
  Error writeFolder(FileSet &files) const {
    SmallString<128> measurer(sys::path::parent_path(sys::fs::getMainExecutable(nullptr, nullptr)));
    sys::path::append(measurer, "hkc-measure");
    Dl_info runtime{};
    dladdr(hkcVersion(), &runtime);
    for (StringRef path : {StringRef(measurer), StringRef(runtime.dli_fname)}) {
      std::string copy = request.stage + "/" + sys::path::filename(path).str();
      HKC_RETURN_IF_ERROR(noteInput({path.str(), "a part of hkc"}));
      HKC_RETURN_IF_ERROR(claimOutput({copy, "--stage"}, FileFormat::Elf));
      HKC_LET(contents, readFile(path));
      files[copy] = contents->getBuffer();
    }
    if (std::error_code error = sys::fs::create_directories(request.stage))
      return fault("cannot create '" + request.stage + "': " + error.message());
    HKC_RETURN_IF_ERROR(writeFiles(files));
    std::string program = request.stage + "/hkc-measure";
    HKC_RETURN_IF_ERROR(errorCodeToError(sys::fs::setPermissions(
        program, sys::fs::all_read | sys::fs::all_exe | sys::fs::owner_write)));
    outs() << "copy " << request.stage << " to a machine with a card, and run " << program << '\n';
    return Error::success();
  }

  const TuneRequest &request;
  /// Without the run-time sizes.
  Request source;
  std::string target, chip;
  HkcDevice *device = nullptr;
  std::unique_ptr<Session> session;
  Sweeps sweeps;
};

} // namespace

Error driver::tune(const TuneRequest &request) { return Tuner(request).run(); }
