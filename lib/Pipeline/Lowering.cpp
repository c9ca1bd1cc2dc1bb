// Runs the back end on a copy of one kernel, and describes the result to the launcher.

#include "hkc/Pipeline/Lowering.h"

#include "Job.h"

#include "hkc/Emit/Source.h"
#include "hkc/Transforms/Passes.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {

FailureOr<Job> Job::start(tile::KernelOp original, const LoweringOptions &options) {
  Job job;
  job.module = isolate(original);
  job.options = {.schedule = {options.shrink}, .stopAfter = "tile-expand", .hooks = options.hooks};
  assume(job.kernel().op, options.facts);
  if (failed(setTarget(job.kernel().op, options.target)))
    return failure();
  return job;
}

LogicalResult Job::runThrough(StringRef pass) {
  options.startAfter = std::exchange(options.stopAfter, pass);
  return runPipeline(*module, options);
}

FailureOr<Job> Job::prefetchesOf(ArrayRef<std::string> tensors) const {
  Job job;
  job.module = module.get().clone();
  job.options = options;
  PassManager manager(job.module->getContext());
  manager.addNestedPass<tile::KernelOp>(createKeepPrefetchesPass({llvm::to_vector(tensors)}));
  if (options.hooks.instrument)
    options.hooks.instrument(manager);
  if (failed(manager.run(*job.module)))
    return failure();
  return job;
}

LogicalResult Job::makeTask(const MakeTaskPassOptions &task, ArrayRef<std::string> constants) {
  PassManager manager(module->getContext());
  manager.addNestedPass<wave::KernelOp>(createMakeTaskPass(task));
  manager.addPass(createSplitProducerPass());
  manager.addNestedPass<wave::KernelOp>(createSimplifyWavePass());
  manager.addPass(createSplitStartPass({llvm::to_vector(constants)}));
  if (options.hooks.instrument)
    options.hooks.instrument(manager);
  return manager.run(*module);
}

static KernelArgument readArgument(wave::ArgumentAttr input, Type type) {
  using Kind = KernelArgument::Kind;
  // In the order of `wave::ArgumentKind`. No launch passes a page or a point.
  constexpr Kind kinds[] = {Kind::Pointer,   Kind::Stride, Kind::Value,  Kind::Workgroups,
                            Kind::TensorMap, Kind::World,  Kind::Duties, Kind::Bound};
  KernelArgument argument{.kind = kinds[size_t(input.getKind())], .dim = int(input.getDim())};
  if (StringAttr parameter = input.getParameter())
    argument.parameter = parameter.str();
  if (auto map = dyn_cast<wave::TensorMapType>(type)) {
    llvm::append_range(argument.mapDims, map.getDims());
    llvm::append_range(argument.box, map.getBox());
    argument.swizzleBytes = int(map.getSwizzle());
  }
  return argument;
}

static std::string describeFacts(TensorFacts facts) {
  SmallVector<std::string> parts;
  if (facts.unitDim >= 0)
    parts.push_back(llvm::formatv("stride 1 in dimension {0}", facts.unitDim));
  if (facts.aligned && facts.unitDim >= 0)
    parts.emplace_back("not empty; address, rows and strides in whole 16 bytes");
  if (facts.small)
    parts.emplace_back("under 2 GiB");
  return llvm::join(parts, "; ");
}

/// The comment that opens the source: what was chosen, what is assumed, and how to launch it.
static SmallVector<std::string> describe(Kernel kernel, const LoweringOptions &options,
                                         const LoweredKernel &lowered) {
  SmallVector<std::string> notes{"Schedule:"};
  for (StringRef directive : llvm::split(StringRef(lowered.schedule).rtrim(), '\n'))
    notes.push_back("  " + directive.str());
  notes.append(
      {"", llvm::formatv("Launch {0} threads with {1} bytes of dynamic shared memory, in a row of",
                         lowered.threads, lowered.dynamicSharedBytes)});
  notes.emplace_back(
      lowered.loops
          ? "any number of workgroups, and pass that number as `workgroups`."
          : "one workgroup for each point of the grid. Launch nothing for an empty grid.");
  if (lowered.resident)
    notes.emplace_back(lowered.pointsResident ? "All points must be resident at once."
                                              : "All workgroups must be resident at once.");
  notes.emplace_back("Strides are in elements.");
  if (llvm::is_contained(llvm::map_range(lowered.arguments, std::mem_fn(&KernelArgument::kind)),
                         KernelArgument::Kind::Bound))
    notes.emplace_back(
        "A bound of the grid that is rounded from floats is an argument, by its name.");
  for (const KernelArgument &argument : lowered.arguments)
    if (argument.kind == KernelArgument::Kind::TensorMap)
      notes.push_back(llvm::formatv(
          "{0}_map is a tiled CUtensorMap of dimensions ({1}), box ({2}), {3}-byte swizzle.",
          argument.parameter, llvm::make_range(argument.mapDims.begin(), argument.mapDims.end()),
          llvm::make_range(argument.box.begin(), argument.box.end()), argument.swizzleBytes));
  notes.append({"", "Assumes, beyond the kernel's shapes and `require`:"});
  notes.emplace_back(options.facts.narrow ? "  sizes below 2^30, and fewer than 2^31 threads in all"
                                          : "  nothing of sizes");
  for (auto shape : kernel.body().getOps<tile::ShapeOp>()) {
    auto known = options.facts.tensors.find(kernel.parameter(shape.getTensor()).getName().str());
    if (known == options.facts.tensors.end())
      continue;
    if (std::string facts = describeFacts(known->second); !facts.empty())
      notes.push_back(llvm::formatv("  {0}: {1}", known->first, facts));
  }
  return notes;
}

FailureOr<wave::KernelOp> Job::finish(LoweredKernel &lowered) {
  if (failed(runThrough("block-finish-dots")))
    return failure();
  const Target &target = kernel().target();
  LaunchAttr launch = kernel().launch();
  lowered.settled = kernel().schedule();
  lowered.loops = launch.getLoops();
  lowered.workgroupsPerUnit = int(launch.getPerUnit());
  lowered.resident = launch.getResident();
  lowered.pointsResident = launch.getPointsResident();
  lowered.roles = int(launch.getRoles());
  lowered.reachesPeers = launch.getPeers();
  for (tile::AxisAttr axis : kernel().axes())
    lowered.tileSizes[axis.getId().str()] = axis.getSize();
  lowered.schedule =
      tile::spellDirectives(kernel().op->getAttrOfType<ChoicesAttr>(kChoices).getSettings());
  kernel()->walk([&](block::AllocOp alloc) {
    lowered.buffers.push_back(
        {tile::nameOf(alloc.getLoc()).str(), int(alloc.getSlots()), int(block::slotBytes(alloc))});
  });

  if (failed(runThrough({})))
    return failure();
  auto lanes = cast<wave::KernelOp>(module->getBody()->back());
  if (lanes.getTask())
    return lanes.emitError("a task cannot be launched by itself");
  for (auto [input, type] : llvm::zip(lanes.getInputs().getAsRange<wave::ArgumentAttr>(),
                                      lanes.getBody()->getArgumentTypes()))
    lowered.arguments.push_back(readArgument(input, type));
  lowered.threads = int(lanes.getWorkgroup().getThreads());
  lowered.sharedBytes = int(lanes.getWorkgroup().getSharedBytes());
  lowered.dynamicSharedBytes = target.dynamicShared ? lowered.sharedBytes : 0;
  return lanes;
}

FailureOr<LoweredKernel> lowerKernel(tile::KernelOp original, const LoweringOptions &options) {
  LoweredKernel lowered;
  FailureOr<Job> job = Job::start(original, options);
  if (failed(job))
    return failure();
  FailureOr<wave::KernelOp> lanes = job->finish(lowered);
  if (failed(lanes))
    return failure();
  if (!options.symbol.empty())
    lanes->setSymName(options.symbol);
  FailureOr<Source> source =
      emitSource(*lanes, options.externSource, describe(original, options, lowered));
  if (failed(source))
    return failure();
  lowered.source = std::move(source->text);
  lowered.flags = std::move(source->flags);
  lowered.lines = std::move(source->lines);
  lowered.symbol = std::move(source->symbol);
  return lowered;
}

} // namespace hkc
