// Lowers each kernel of a program for one workgroup size, and turns it into a function of its
// point.

#include "hkc/Pipeline/Persistent.h"

#include "Job.h"
#include "Streams.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Grid.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Tasks.h"
#include "hkc/Emit/Source.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {

/// The hardware's chiplet id has four bits.
constexpr int kChipletIds = 16;
/// One wave for each SIMD; and enough of them to hide latency where no pipeline does.
constexpr int kLeastWaves = 4, kBusyWaves = 16, kMostWorkers = 8;
/// Every swizzle repeats within this.
constexpr int kSharedAlignment = 1024;

FailureOr<tile::SettingAttr> findPersistentLaunch(tile::ProgramOp program, StringRef target) {
  tile::SettingAttr found;
  for (auto setting : program.getSchedule().getAsRange<tile::SettingAttr>()) {
    auto error = [&] { return emitError(setting.getPosition()); };
    if (!setting.getTarget().empty() && !findTarget(setting.getTarget()))
      return error() << "this schedule is for '" << setting.getTarget()
                     << "', which is not a target";
    auto way = dyn_cast<StringAttr>(setting.getValue());
    if (setting.getDirective() != "launch" || !setting.getKey().empty() ||
        !setting.getSubject().empty() || !way || (way != "separate" && way != "persistent"))
      return error() << "write 'launch = separate' or 'launch = persistent'";
    for (NamedAttribute option : setting.getOptions()) {
      StringRef name = option.getName();
      if (way == "separate")
        return error() << "'separate' takes no options";
      if (!llvm::is_contained({"chiplets", "streams", "workers"}, name))
        return error() << "'" << name
                       << "' is not an option of 'persistent'; expected chiplets, streams, workers";
      int least = name == "workers", most = name == "workers" ? kMostWorkers : 1;
      auto value = dyn_cast<IntegerAttr>(option.getValue());
      if (!value || value.getInt() < least || value.getInt() > most)
        return error() << name << " must be a number from " << least << " to " << most;
    }
    if (setting.getTarget().empty() || setting.getTarget() == target)
      found = way == "persistent" ? setting : nullptr;
  }
  auto refuse = [&](tile::ReadOp read) {
    emitError(read.getLoc(), "a persistent program cannot read an element, since its tasks are "
                             "planned before it starts")
            .attachNote(Location(found.getPosition()))
        << "use 'launch = separate'";
    return WalkResult::interrupt();
  };
  if (found && program.walk(refuse).wasInterrupted())
    return failure();
  return found;
}

/// Whether the points of a kernel order their accesses among themselves, in which all the waves of
/// a workgroup take part.
static bool synchronises(Kernel kernel) {
  return kernel
      ->walk([](Operation *op) {
        auto atomic = dyn_cast<tile::AtomicOp>(op);
        bool orders = atomic && (atomic.getKind() == tile::AtomicKind::Wait ||
                                 atomic.getOrder() > tile::Order::Relaxed);
        return orders || isa<tile::FenceOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

static tile::SettingAttr wavesSetting(Kernel kernel) {
  tile::SettingAttr last;
  for (tile::SettingAttr setting : kernel.settings())
    if (setting.getDirective() == "waves")
      last = setting;
  return last;
}

namespace {
class ProgramLowering {
public:
  ProgramLowering(tile::ProgramOp program, tile::SettingAttr launch, ArrayRef<TaskRequest> requests,
                  const LoweringOptions &options, bool mayProduce)
      : program(program), launch(launch), requests(requests), options(options),
        mayProduce(mayProduce), target(*findTarget(options.target)),
        module(ModuleOp::create(program.getLoc())), b(program.getContext()) {}

  FailureOr<LoweredProgram> run() {
    SmallVector<Job, 0> natural;
    for (const TaskRequest &request : requests) {
      FailureOr<Job> job = bind(request, 0);
      if (failed(job))
        return failure();
      natural.push_back(std::move(*job));
    }
    if (failed(chooseWaves(llvm::map_to_vector(natural, std::mem_fn(&Job::kernel)))))
      return failure();
    for (auto [request, job] : llvm::zip(requests, natural))
      if (failed(addTask(request, std::move(job))))
        return failure();
    hasProducer = llvm::any_of(functions, [](TaskFunctions own) { return bool(own.producer); });
    if (hasProducer && (occupancy > 1 || sharedBytes > target.sharedBytes - 2 * kWorkerBytes))
      return ProgramLowering(program, launch, requests, options, /*mayProduce=*/false).run();
    if (failed(chooseWorkers()) || (hasProducer && failed(moveToPages())))
      return failure();
    choosePrefetcher();
    if (failed(emit()))
      return failure();
    return std::move(result);
  }

private:
  std::optional<int64_t> option(StringRef name) const {
    auto value = launch.getOptions().getAs<IntegerAttr>(name);
    return value ? std::optional(value.getInt()) : std::nullopt;
  }

  /// With `forcedWaves` of 0, the kernel has the waves that it would have alone.
  FailureOr<Job> bind(const TaskRequest &request, int forcedWaves) {
    FailureOr<Job> job = Job::start(request.kernel, {.target = options.target,
                                                     .facts = request.facts,
                                                     .shrink = request.shrink,
                                                     .hooks = options.hooks});
    if (failed(job))
      return failure();
    Kernel copy = job->kernel();
    markTask(copy, mayProduce ? findConstants(program, copy) : SmallVector<std::string>());
    SmallVector<Attribute> settings(copy->getSchedule().getValue());
    if (forcedWaves)
      settings.push_back(tile::SettingAttr::get(b.getContext(), "", "waves", "", "",
                                                b.getI64IntegerAttr(forcedWaves),
                                                b.getDictionaryAttr({}), launch.getPosition()));
    copy->setScheduleAttr(b.getArrayAttr(settings));
    if (failed(job->runThrough("tile-bind-schedule")))
      return failure();
    return job;
  }

  /// A producer must know which tasks its worker will run, and have registers to spare.
  LogicalResult settleProducer(Kernel kernel, bool isDealt) const {
    bool has = mayProduce && isDealt && waves == kFedWaves && option("workers").value_or(1) == 1;
    if (!has)
      markTask(kernel);
    for (tile::SettingAttr s : kernel.settings())
      if (auto way = dyn_cast<StringAttr>(s.getValue());
          way && ((way == "producer" && !has) || (way == "pingpong" && target.tma)) &&
          s == kernel.setting("loop", s.getSubject(), "overlap"))
        return emitError(s.getPosition())
               << "this task can have no producer: that takes Hopper, one worker of 4 waves on "
                  "each unit, and points of equal length; 'overlap = interleave' fits";
    return success();
  }

  /// All tasks share one workgroup size: the one that a schedule asks for, or else the largest that
  /// suits the matrix kernels, whose registers are the scarce ones, or else the largest.
  LogicalResult chooseWaves(ArrayRef<Kernel> kernels) {
    tile::SettingAttr asked;
    int forMatrices = 0, forAll = kLeastWaves;
    for (auto [kernel, request] : llvm::zip(kernels, requests)) {
      int wanted = request.isFallback ? kLeastWaves : std::max(kernel.waves(), kLeastWaves);
      forAll = std::max(forAll, wanted);
      if (!planDots(kernel).plans.empty())
        forMatrices = std::max(forMatrices, wanted);
      tile::SettingAttr own = wavesSetting(kernel);
      if (!own || kernel.waves() == 1)
        continue;
      if (asked && kernel.waves() != waves) {
        InFlightDiagnostic error = emitError(own.getPosition());
        error << "this makes " << kernel.waves() << " waves, and all kernels of a persistent "
              << "program share one workgroup; " << waves << " waves fit, and so does 1";
        error.attachNote(asked.getPosition()) << "this makes " << waves;
        return error;
      }
      asked = own;
      waves = kernel.waves();
    }
    hasMatrices = forMatrices > 0;
    if (!asked)
      waves = hasMatrices ? forMatrices : forAll;
    return success();
  }

  LogicalResult addTask(const TaskRequest &request, Job job) {
    LoweredTask task;
    FailureOr<wave::KernelOp> lanes;
    FailureOr<Job> ahead;
    SmallVector<std::string> streams;
    SmallVector<std::string> constants = findConstants(program, job.kernel());
    bool isUneven = GridTraffic(gridOf(job.kernel())).uneven;
    auto lower = [&] {
      if (failed(settleProducer(job.kernel(), job.kernel().waves() == waves && !isUneven &&
                                                  !presenceOf(job.kernel()).workgroups)))
        return false;
      streams =
          option("streams").value_or(1) ? findStreams(job.kernel()) : SmallVector<std::string>();
      if (failed(job.runThrough("tile-map-grid")))
        return false;
      task = {.mapped = job.kernel()->clone()};
      // The prefetcher could not tell which tasks its worker will claim.
      if (target.hasPrefetcher && !streams.empty() && !isUneven &&
          failed(ahead = job.prefetchesOf(streams)))
        return false;
      return succeeded(lanes = job.finish(task.lowered));
    };
    int stride = 0, ownWaves = job.kernel().waves();
    tile::SettingAttr asked = wavesSetting(job.kernel());
    bool onWaves =
        ownWaves == 1 && !synchronises(job.kernel()) && !presenceOf(job.kernel()).workgroups;
    if (onWaves) {
      if (!lower())
        return failure();
      stride = int(llvm::alignTo(task.lowered.sharedBytes, kSharedAlignment));
      onWaves = int64_t(stride) * waves <= target.sharedBytes;
    }
    if (!onWaves) {
      if (asked && ownWaves != waves)
        return emitError(asked.getPosition())
               << "each of a worker's " << waves << " waves cannot run this kernel by itself; "
               << "'waves = " << waves << "' fits";
      if (ownWaves != waves) {
        FailureOr<Job> sized = bind(request, waves);
        if (failed(sized))
          return failure();
        job = std::move(*sized);
      }
      if (!lower())
        return failure();
    }
    const char *level = onWaves ? "wave" : task.lowered.resident ? "seat" : "workgroup";
    TaskFunctions &own = functions.emplace_back(TaskFunctions{.run = *lanes, .isUneven = isUneven});
    SmallVector<std::string> prefetched;
    if (succeeded(ahead) && !onWaves && !task.lowered.resident)
      ahead->kernel()->walk([&](block::PrefetchOp op) {
        prefetched.push_back(ahead->kernel().parameter(op.getTensor()).getName().str());
      });
    if ((!prefetched.empty() && failed(addPrefetches(*ahead, own, task.lowered))) ||
        failed(job.makeTask({level, unsigned(stride), streams, prefetched}, constants)))
      return failure();
    auto named = [&](StringRef suffix) {
      return (*lanes)->getParentOfType<ModuleOp>().lookupSymbol<wave::KernelOp>(
          (lanes->getSymName() + suffix).str());
    };
    own.start = named("_start");
    own.producer = named("_producer");
    for (wave::KernelOp function : {own.start, own.producer, own.run})
      if (function)
        function->moveBefore(module->getBody(), module->getBody()->end());
    task.pointsAtOnce = onWaves ? waves : 1;
    // Chiplets share a cache behind their L2, so any worker can fetch for any other.
    for (const std::string &name : streams)
      if (target.chiplets > 1 && !task.lowered.resident && llvm::is_contained(constants, name))
        task.streams.push_back(name);
    own.hasStreams = !task.streams.empty();
    int bytes = onWaves ? stride * waves : task.lowered.sharedBytes;
    sharedBytes = std::max(sharedBytes, bytes);
    own.pageBytes = int(llvm::alignTo(bytes, kSharedAlignment));
    occupancy = std::max(occupancy, lanes->getWorkgroup().getOccupancy());
    result.tasks.push_back(std::move(task));
    return success();
  }

  /// The plan holds the task's arguments, so it is given those that only its prefetches need.
  LogicalResult addPrefetches(Job &job, TaskFunctions &task, LoweredKernel &lowered) {
    LoweredKernel own;
    FailureOr<wave::KernelOp> lanes = job.finish(own);
    if (failed(lanes))
      return failure();
    SmallVector<Attribute> inputs(task.run.getInputs().getValue());
    for (auto [input, value, argument] :
         llvm::zip(lanes->getInputs(), lanes->getBody()->getArguments(), own.arguments))
      if (!llvm::is_contained(inputs, input)) {
        inputs.push_back(input);
        task.run.getBody()->addArgument(value.getType(), value.getLoc());
        lowered.arguments.push_back(argument);
      }
    task.run.setInputsAttr(b.getArrayAttr(inputs));
    if (failed(job.makeTask({})))
      return failure();
    task.prefetches = *lanes;
    task.prefetches.setSymName((lanes->getSymName() + "_prefetches").str());
    task.prefetches->moveBefore(module->getBody(), module->getBody()->end());
    return success();
  }

  /// The producer counts what has been read, so the prefetcher follows only tasks that have one.
  LogicalResult moveToPages() {
    for (TaskFunctions &own : functions) {
      if (!own.producer)
        own.prefetches = {};
      for (wave::KernelOp function : {own.start, own.run})
        if (function)
          function.walk([](wave::StreamedOp op) { op.erase(); });
      PassManager manager(b.getContext(), wave::KernelOp::getOperationName());
      manager.addPass(createMoveToPagePass());
      for (wave::KernelOp function : {own.start, own.producer, own.run})
        if (function && failed(manager.run(function)))
          return failure();
    }
    sharedBytes = target.sharedBytes - kWorkerBytes;
    return success();
  }

  /// A further wave must take no registers from the others, and no room from a second worker.
  void choosePrefetcher() {
    int bytes = int(llvm::alignTo(sharedBytes, kSharedAlignment)) + kWorkerBytes;
    hasPrefetcher =
        llvm::any_of(functions, [](TaskFunctions own) { return bool(own.prefetches); }) &&
        bytes <= target.sharedBytes && result.kernel.workgroupsPerUnit == 1 && occupancy == 1 &&
        target.registerBudget(waves + 1) == target.registerBudget(waves);
    if (hasPrefetcher || hasProducer)
      sharedBytes = bytes;
    if (!hasPrefetcher)
      for (TaskFunctions &own : functions) {
        own.prefetches = {};
        own.run.walk([](wave::StreamedOp op) { op.erase(); });
      }
  }

  /// How many workers each compute unit should have. The launch takes fewer if they do not fit.
  LogicalResult chooseWorkers() {
    int fitting = std::min(target.sharedBytes / std::max(sharedBytes, 1), 2 * kBusyWaves / waves);
    std::optional<int64_t> asked = option("workers");
    if (asked > fitting)
      return emitError(launch.getPosition())
             << "a worker has " << waves << " waves and " << sharedBytes
             << " bytes of shared memory, and " << target.name << " has " << target.sharedBytes
             << "; 'workers = " << fitting << "' fits";
    int wanted = hasMatrices ? 1 : std::clamp(kBusyWaves / waves, 1, fitting);
    result.kernel.workgroupsPerUnit = int(asked.value_or(wanted));
    if (asked)
      occupancy = std::max<int64_t>(occupancy, llvm::divideCeil(*asked * waves, kLeastWaves));
    return success();
  }

  SmallVector<std::string> describe() const {
    const LoweredKernel &kernel = result.kernel;
    SmallVector<std::string> notes{
        llvm::formatv("A persistent kernel of {0} threads with {1} bytes of dynamic shared memory.",
                      kernel.threads, kernel.dynamicSharedBytes),
        "hkc's runtime writes its plan, and launches no more workgroups than can be resident."};
    for (auto [number, task, function] : llvm::enumerate(result.tasks, functions)) {
      notes.append({"", llvm::formatv("Task {0} is {1}, a point on each {2}:", number,
                                      wave::KernelOp(function.run).getSymName(),
                                      task.pointsAtOnce > 1 ? "wave" : "workgroup")});
      for (StringRef directive : llvm::split(StringRef(task.lowered.schedule).rtrim(), '\n'))
        notes.push_back("  " + directive.str());
    }
    return notes;
  }

  LogicalResult emit() {
    LoweredKernel &kernel = result.kernel;
    bool byChiplets = option("chiplets").value_or(1);
    result.domains = byChiplets && target.chiplets > 1 ? kChipletIds : 1;
    kernel.threads = (waves + hasPrefetcher + hasProducer) * target.waveSize;
    kernel.sharedBytes = sharedBytes;
    kernel.dynamicSharedBytes = target.dynamicShared ? sharedBytes : 0;
    kernel.loops = kernel.resident = true;
    kernel.schedule = llvm::formatv(
        "launch = persistent(chiplets = {0}, streams = {1}{2})\n", int(byChiplets),
        option("streams").value_or(1),
        option("workers") ? ", workers = " + llvm::itostr(kernel.workgroupsPerUnit) : "");

    b.setInsertionPointToEnd(module->getBody());
    auto frame = wave::KernelOp::create(
        b, program.getLoc(), program.getSymName(), target.name,
        b.getAttr<wave::WorkgroupAttr>(kernel.threads, waves, sharedBytes, occupancy),
        b.getArrayAttr({}), wave::TaskLevelAttr());
    FailureOr<Source> source =
        emitPersistent(frame, functions, result.domains > 1, options.externSource, describe());
    if (failed(source))
      return failure();
    kernel.source = std::move(source->text);
    kernel.flags = std::move(source->flags);
    kernel.lines = std::move(source->lines);
    kernel.symbol = std::move(source->symbol);
    return success();
  }

  tile::ProgramOp program;
  tile::SettingAttr launch;
  ArrayRef<TaskRequest> requests;
  const LoweringOptions &options;
  bool mayProduce;
  const Target &target;
  OwningOpRef<ModuleOp> module;
  OpBuilder b;
  /// The scheduler passes one word through shared memory.
  int waves = 0, sharedBytes = sizeof(uint32_t);
  int64_t occupancy = 1;
  bool hasMatrices = false, hasPrefetcher = false, hasProducer = false;
  SmallVector<TaskFunctions> functions;
  LoweredProgram result;
};
} // namespace

FailureOr<LoweredProgram> lowerPersistent(tile::ProgramOp program, tile::SettingAttr launch,
                                          ArrayRef<TaskRequest> tasks,
                                          const LoweringOptions &options) {
  return ProgramLowering(program, launch, tasks, options, findTarget(options.target)->tma).run();
}

} // namespace hkc
