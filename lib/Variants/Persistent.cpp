// Joins a persistent kernel to the toolchain, and tells the launch where each task accesses memory.

#include "hkc/Variants/Persistent.h"

#include "Externs.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Host/Errors.h"
#include "hkc/Pipeline/Persistent.h"
#include "hkc/Session/Signatures.h"
#include "hkc/Target/Names.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace hkc;
using namespace hkc::driver;
using llvm::Expected;

namespace {

/// Writes the indices of a kernel's accesses as expressions of its point. A tile stands for any of
/// its live elements, and a loop's variable for any of its values.
class Footprint {
public:
  Footprint(Kernel kernel, ArrayRef<std::string> streams) : kernel(kernel), streams(streams) {}

  bundle::Task run() {
    kernel->walk([&](Operation *op) {
      if (auto load = dyn_cast<tile::LoadOp>(op))
        addLoad(load);
      else if (auto store = dyn_cast<tile::StoreOp>(op))
        addAccess(store.getTensor(), store.getIndices(), true);
      else if (auto atomic = dyn_cast<tile::AtomicOp>(op))
        addAccess(atomic.getTensor(), atomic.getIndices(), true);
      else if (!isa<tile::ShapeOp>(op))
        task.isBarrier |= llvm::any_of(op->getOperandTypes(), llvm::IsaPred<tile::TensorType>);
      // What orders accesses may be meant for those of other calls, or of the host.
      auto atomic = dyn_cast<tile::AtomicOp>(op);
      task.isBarrier |=
          isa<tile::FenceOp>(op) || (atomic && atomic.getOrder() > tile::Order::Relaxed);
    });
    return std::move(task);
  }

private:
  using Op = bundle::Op;

  void addAccess(Value tensor, ValueRange indices, bool writes) {
    auto parameter = dyn_cast<BlockArgument>(tensor);
    task.isBarrier |= !parameter;
    if (!parameter)
      return;
    bundle::Access access{parameter.getArgNumber(), writes, {}};
    for (Value index : indices)
      access.indices.push_back(nodeOf(index));
    task.accesses.push_back(std::move(access));
  }

  void addLoad(tile::LoadOp load) {
    addAccess(load.getTensor(), load.getIndices(), false);
    Value tensor = load.getTensor();
    if (isa<BlockArgument>(tensor) &&
        llvm::is_contained(streams, kernel.parameter(tensor).getName().getValue()) &&
        !load->getParentOfType<scf::IfOp>() && !load->getParentOfType<scf::WhileOp>())
      task.accesses.back().streamDim = findStreamDim(task.accesses.back().indices);
  }

  /// The first dimension whose index follows a loop, if all indices are known and skip nothing.
  std::optional<uint32_t> findStreamDim(ArrayRef<uint32_t> indices) const {
    // Operands stand before their users.
    const std::vector<bundle::Node> &all = task.indices.nodes;
    llvm::BitVector isRange(all.size()), followsLoop(all.size()), isUnfit(all.size());
    for (auto [number, node] : llvm::enumerate(all)) {
      auto inherits = [&](const llvm::BitVector &bits) {
        return llvm::any_of(node.operands, [&](uint32_t operand) { return bits[operand]; });
      };
      auto loop = loops.find(number);
      bool skips = (loop != loops.end() && loop->second) ||
                   ((node.op == Op::Mul || node.op == Op::Shl) && inherits(isRange));
      isRange[number] = node.op == Op::Between || inherits(isRange);
      followsLoop[number] = loop != loops.end() || inherits(followsLoop);
      isUnfit[number] = node.op == Op::Unknown || skips || inherits(isUnfit);
    }
    auto found = llvm::find_if(indices, [&](uint32_t index) { return followsLoop[index]; });
    if (found == indices.end() ||
        llvm::any_of(indices, [&](uint32_t index) { return isUnfit[index]; }))
      return std::nullopt;
    return found - indices.begin();
  }

  uint32_t add(Op op, std::vector<uint32_t> operands) {
    return task.indices.add({op, HKC_I64, std::move(operands), 0});
  }
  uint32_t integer(int64_t value) {
    return task.indices.add({Op::Constant, HKC_I64, {}, uint64_t(value)});
  }
  uint32_t halfOpen(uint32_t begin, uint32_t end) {
    return add(Op::Between, {begin, add(Op::Sub, {end, integer(1)})});
  }

  uint32_t nodeOf(Value value) {
    if (auto known = nodes.find(value); known != nodes.end())
      return known->second;
    constexpr unsigned deepest = 200;
    llvm::SaveAndRestore deeper(depth, depth + 1);
    HkcType type = runtimeTypeOf(value.getType());
    std::optional<uint32_t> node = depth < deepest ? translate(value, type) : std::nullopt;
    return nodes[value] = node ? *node : task.indices.add({Op::Unknown, type, {}, 0});
  }

  std::optional<uint32_t> translate(Value value, HkcType type) {
    if (auto point = value.getDefiningOp<block::CoordinateOp>())
      return add(Op::Add, {nodeOf(point.getLower()),
                           add(Op::Mul, {nodeOf(point.getIndex()), nodeOf(point.getStep())})});
    if (auto steps = stepsOf(value)) {
      uint32_t range = halfOpen(nodeOf(steps->lower), nodeOf(steps->upper));
      loops[range] |= constantOf(steps->step) != 1 &&
                      llvm::none_of(value.getUsers(), llvm::IsaPred<tile::AxisOp>);
      return range;
    }
    if (auto axis = value.getDefiningOp<tile::AxisOp>()) {
      uint32_t begin = nodeOf(axis.getBegin());
      uint32_t size = integer(kernel.axis(axis.getType().getAxes()[0]).getSize());
      return halfOpen(begin, add(Op::Min, {add(Op::Add, {begin, size}), nodeOf(axis.getLimit())}));
    }
    if (auto broadcast = value.getDefiningOp<tile::BroadcastOp>())
      return nodeOf(broadcast.getInput());
    if (auto constant = value.getDefiningOp<tile::ConstantOp>())
      return task.indices.add({Op::Constant, type, {}, tile::bitsOf(constant.getValue())});
    if (auto workgroup = value.getDefiningOp<block::WorkgroupOp>();
        workgroup && value == workgroup.getId())
      return add(Op::Counter, {});
    if (auto argument = dyn_cast<BlockArgument>(value);
        argument && argument.getOwner() == &kernel.body())
      return task.indices.add({Op::Parameter, type, {}, argument.getArgNumber()});

    // The device may round a float otherwise than the host, so nothing is known of one.
    auto map = value.getDefiningOp<tile::MapOp>();
    std::optional<Op> function =
        map ? bundle::parseOp(stringifyMapKind(map.getKind())) : std::nullopt;
    if (!function || llvm::any_of(map.getOperandTypes(),
                                  [](Type t) { return isa<FloatType>(tile::elementOf(t)); }))
      return std::nullopt;
    bundle::Node node{*function, type, {}, 0};
    for (Value input : map.getInputs())
      node.operands.push_back(nodeOf(input));
    return task.indices.add(std::move(node));
  }

  Kernel kernel;
  ArrayRef<std::string> streams;
  bundle::Task task;
  DenseMap<Value, uint32_t> nodes;
  /// For the node of each loop's variable, whether it steps over elements.
  DenseMap<uint32_t, bool> loops;
  unsigned depth = 0;
};

tile::ProgramOp programOf(const Instance &instance) {
  return instance.expanded.get().lookupSymbol<tile::ProgramOp>(instance.entry().name);
}

Expected<CompiledVariant> describeTask(const Instance &instance, const VariantChoice &choice,
                                       LoweredTask &task, uint32_t number) {
  HKC_LET(variant, describeVariant(instance, choice, task.lowered));
  const bundle::Entry &entry = instance.signatures.entries[choice.kernel];
  for (const KernelArgument &argument : task.lowered.arguments)
    variant.arguments.push_back({.kind = bundle::LaunchArgument::Kind(argument.kind),
                                 .parameter = entry.findParameter(argument.parameter).value_or(0),
                                 .dim = argument.dim,
                                 .mapDims = argument.mapDims,
                                 .box = argument.box,
                                 .swizzleBytes = argument.swizzleBytes});
  // Workgroups that must be resident together overlap no other stage.
  bundle::Task &footprint =
      variant.task.emplace(task.lowered.resident ? bundle::Task{.isBarrier = true}
                                                 : Footprint(*task.mapped, task.streams).run());
  footprint.number = number;
  footprint.pointsAtOnce = task.pointsAtOnce;
  variant.loops = true;
  return CompiledVariant{
      .choice = choice, .lowered = std::move(task.lowered), .variant = std::move(variant)};
}

/// Everything but the code, since linking is wasted on what is then passed over.
Expected<std::vector<CompiledVariant>> compileTasks(const Instance &instance,
                                                    ArrayRef<VariantChoice> choices,
                                                    ArrayRef<TaskRequest> requests,
                                                    const LoweringOptions &options) {
  const std::string &target = options.target;
  tile::ProgramOp program = programOf(instance);
  auto launch = findPersistentLaunch(program, target);
  if (failed(launch))
    return reported();
  FailureOr<LoweredProgram> lowered = lowerPersistent(program, *launch, requests, options);
  if (failed(lowered))
    return reported();

  std::vector<CompiledVariant> all;
  for (auto [number, task] : llvm::enumerate(lowered->tasks))
    HKC_RETURN_IF_ERROR(
        describeTask(instance, choices[number], task, number).moveInto(all.emplace_back()));

  CompiledVariant &whole = all.emplace_back();
  whole.choice.kernel = instance.kernels.size() - 1;
  whole.lowered = std::move(lowered->kernel);
  HKC_LET(parsed,
          compileSource(instance, whole.lowered.source, whole.lowered.flags, whole.lowered.lines));
  whole.assembly = std::move(parsed.assembly).value_or("");
  whole.audit = toolchain::audit(target, whole.assembly);
  whole.variant = {.symbol = whole.lowered.symbol,
                   .threads = whole.lowered.threads,
                   .dynamicSharedBytes = whole.lowered.dynamicSharedBytes,
                   .loops = true,
                   .workgroupsPerUnit = whole.lowered.workgroupsPerUnit,
                   .schedule = whole.lowered.schedule,
                   .residency = bundle::Residency::Workgroups,
                   .domains = lowered->domains};
  if (isAmd(target))
    whole.variant.callsRoll = true;
  return all;
}

/// Whether a loop that moves spilled registers comes from one of the kernel's lines.
bool spillsIn(tile::KernelOp kernel, const toolchain::Audit &audit) {
  auto spills = [&](Operation *op) {
    auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
    bool found = place && llvm::any_of(audit.loops, [&](const toolchain::LoopCounts &loop) {
                   return loop.scratch > 0 && loop.position.line == place.getLine() &&
                          place.getFilename().getValue().ends_with(loop.position.file);
                 });
    return found ? WalkResult::interrupt() : WalkResult::advance();
  };
  return kernel.walk(spills).wasInterrupted();
}

} // namespace

Expected<bool> driver::isPersistent(const Instance &instance) {
  if (!instance.entry().isProgram)
    return false;
  auto launch = findPersistentLaunch(programOf(instance), instance.signatures.name);
  if (failed(launch))
    return reported();
  return *launch && !instance.entry().calls.empty();
}

Expected<std::vector<CompiledVariant>> driver::compilePersistent(const Instance &instance,
                                                                 ArrayRef<VariantChoice> choices) {
  const std::string &target = instance.signatures.name;
  OwningOpRef<ModuleOp> module = instance.expanded.get().clone();
  LoweringOptions options{.target = target, .hooks = instance.hooks};
  SmallVector<TaskRequest> requests;
  for (const VariantChoice &choice : choices) {
    const Instance::Kernel &original = instance.kernels[choice.kernel];
    tile::KernelOp kernel = tile::KernelOp(original.op).clone();
    module->push_back(kernel);
    applyCase(kernel, original.cases[choice.scheduleCase]);
    const bundle::Entry &entry = instance.signatures.entries[choice.kernel];
    bool isUsual = entry.chooser && choice.scheduleCase + 1 == original.cases.size();
    bool isFallback = llvm::any_of(choices.take_front(requests.size()), [&](auto &earlier) {
      return earlier.kernel == choice.kernel &&
             (isUsual || earlier.scheduleCase == choice.scheduleCase);
    });
    requests.push_back(
        {.kernel = kernel, .facts = factsByName(entry, choice.facts), .isFallback = isFallback});
    FailureOr<std::string> externs = externSource(kernel, target);
    if (failed(externs))
      return reported();
    if (options.externSource.find(*externs) == std::string::npos)
      options.externSource += *externs;
  }
  HKC_LET(best, compileTasks(instance, choices, requests, options));
  for (int retry = 0; retry < mostRetries && spillShare(best.back().audit) > heavySpills; ++retry) {
    // The first attempt has said all that concerns the user.
    ScopedDiagnosticHandler silence(module->getContext(), [](Diagnostic &) {});
    for (TaskRequest &request : requests)
      request.shrink += spillsIn(request.kernel, best.back().audit);
    auto retried = llvm::expectedToOptional(compileTasks(instance, choices, requests, options));
    if (!retried || retried->back().assembly == best.back().assembly)
      break;
    if (spillShare(retried->back().audit) < spillShare(best.back().audit))
      best = std::move(*retried);
  }
  HKC_RETURN_IF_ERROR(
      loadableCode(target, best.back().assembly).moveInto(best.back().variant.code));
  return std::move(best);
}
