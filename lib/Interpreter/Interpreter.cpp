// The host's part of a run: binds arguments, solves and checks shapes, and launches kernels.

#include "hkc/Interpreter/Interpreter.h"
#include "Translate.h"
#include "Views.h"
#include "hkc/Dialect/Tile/Contents.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Dialect/Tile/WholeAxis.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <deque>

#include <map>

using namespace mlir;

namespace hkc::interpreter {
namespace {

/// An open axis that nothing sizes starts at `defaultSize`, and shrinks until tiles are this small.
constexpr int64_t defaultSize = 128, comfortableTile = 1 << 16;
/// All of a program's `temp` tensors together.
/// No tile that the machine can hold comes near this.
constexpr int64_t wholeSize = int64_t(1) << 40;
constexpr int64_t mostTempBytes = int64_t(8) << 30, mostIterations = 1 << 20;

std::vector<int64_t> rowMajorStrides(ArrayRef<int64_t> shape) {
  std::vector<int64_t> strides(shape.size());
  uint64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0; stride *= shape[d])
    strides[d] = static_cast<int64_t>(stride);
  return strides;
}

int64_t scheduledSize(tile::KernelOp kernel, tile::AxisAttr axis) {
  int64_t size = 0;
  for (auto setting : kernel.getSchedule().getAsRange<tile::SettingAttr>())
    if (auto value = dyn_cast<IntegerAttr>(setting.getValue());
        value && setting.getTarget().empty() && setting.getDirective() == "tile" &&
        setting.getKey() == axis.getName())
      size = value.getValue().getSExtValue();
  return size;
}

/// A whole axis is taken to be as long as `longestDim`.
FailureOr<TileSizes> chooseTileSizes(tile::KernelOp kernel, const InterpreterOptions &options,
                                     int64_t longestDim) {
  TileSizes sizes;
  if (auto given = options.tileSizes.find(kernel.getSymName().str());
      given != options.tileSizes.end())
    sizes = given->second;
  DenseSet<StringAttr> defaulted;
  for (auto axis : kernel.getAxes().getAsRange<tile::AxisAttr>()) {
    int64_t &size = sizes[axis.getId().str()];
    if (axis.getSize() == tile::kWholeAxis) {
      size = wholeSize;
      continue;
    }
    if (axis.getSize() != 0)
      size = axis.getSize();
    if (size == 0)
      size = scheduledSize(kernel, axis);
    if (size == 0) {
      size = defaultSize;
      defaulted.insert(axis.getId());
    }
    if (size < 0 || size > tile::maxAxisSize)
      return emitError(kernel.getLoc())
             << "axis '" << axis.getName().getValue() << "' cannot have a tile size of " << size;
  }
  auto shrink = [&](Type type) {
    while (true) {
      double elements = 1;
      int64_t *longest = nullptr;
      for (StringAttr id : tile::axesOf(type)) {
        int64_t &size = sizes[id.str()];
        elements *= static_cast<double>(size == wholeSize ? longestDim : size);
        if (defaulted.contains(id) && size > (longest ? *longest : 1))
          longest = &size;
      }
      if (!longest || elements <= comfortableTile)
        return;
      *longest /= 2;
    }
  };
  kernel.walk([&](Operation *op) { llvm::for_each(op->getResultTypes(), shrink); });
  return sizes;
}

/// What the ranks of a run share.
struct World {
  size_t ranks = 1;
  /// Every rank's copy of each symmetric temp, one after another.
  std::map<Operation *, std::vector<uint8_t>> temps;
  /// By the parameter or temp, and the rank.
  std::map<std::pair<void *, size_t>, Shadow> shadows;
  SizesOfAxes longestTiles;
  size_t arrivals = 0;
};

/// One run of a kernel or a program.
class Launch {
public:
  Launch(Operation *entry, const InterpreterOptions &options, Budget &budget)
      : entry(entry), body(entry->getRegion(0).front()), options(options), budget(budget) {}

  LogicalResult bind(const std::map<std::string, HostArgument> &arguments) {
    SmallVector<tile::ParameterAttr> parameters = tile::parametersOf(entry);
    for (const std::string &name : llvm::make_first_range(arguments))
      if (llvm::none_of(parameters, [&](tile::ParameterAttr p) { return p.getName() == name; }))
        return emitError(entry->getLoc()) << "there is no parameter '" << name << "'";
    for (auto [parameter, value] : llvm::zip(parameters, body.getArguments())) {
      auto given = arguments.find(parameter.getName().str());
      if (given != arguments.end()) {
        if (failed(bind(value, given->second)))
          return failure();
      } else if (parameter.getDefaultValue()) {
        scalars[value] = tile::bitsOf(parameter.getDefaultValue());
      } else if (parameter.getRole() != tile::Role::Size && !tile::isMarked(value, tile::kFlags)) {
        return complain(value) << "has no argument";
      }
    }
    return success();
  }

  /// Makes these the ranks of one world, in order.
  static LogicalResult join(World &world, std::deque<Launch> &launches) {
    Launch &first = launches.front();
    for (auto [rank, launch] : llvm::enumerate(launches)) {
      launch.world = &world;
      launch.rank = rank;
      for (auto [parameter, value] :
           llvm::zip(tile::parametersOf(first.entry), first.body.getArguments())) {
        if (parameter.getName() == tile::rankParameter ||
            parameter.getName() == tile::ranksParameter)
          launch.scalars[value] = parameter.getName() == tile::rankParameter ? rank : world.ranks;
        auto own = launch.tensors.find(value);
        if (own == launch.tensors.end())
          continue;
        if (parameter.getRole() != tile::Role::In)
          launch.addShadows(value, parameter.getName(), parameter.getRole() != tile::Role::Out);
        if (!tile::isMarked(value, tile::kSymmetric))
          continue;
        for (Launch &other : launches) {
          const Memory &theirs = other.tensors[value];
          if (theirs.shape != own->second.shape || theirs.strides != own->second.strides)
            return launch.complain(value)
                   << "is symmetric, but the ranks give it different shapes or strides";
          own->second.distances.push_back(
              int64_t(uintptr_t(theirs.data) - uintptr_t(own->second.data)));
        }
      }
    }
    return success();
  }

  LogicalResult run() {
    auto kernel = dyn_cast<tile::KernelOp>(entry);
    if (kernel) {
      int64_t longestDim = 1;
      for (const auto &[tensor, memory] : tensors)
        for (int64_t dim : memory.shape)
          longestDim = std::max(longestDim, dim);
      FailureOr<TileSizes> chosen = chooseTileSizes(kernel, options, longestDim);
      if (failed(chosen))
        return failure();
      tileSizes = std::move(*chosen);
    }
    if (failed(solveSizes()))
      return failure();
    for (Operation &op : body)
      if (failed(check(&op)))
        return failure();
    return kernel ? runKernel(kernel) : runBlock(body);
  }

  /// For the entry, once every rank has ended.
  LogicalResult checkOutputs() {
    for (BlockArgument value : body.getArguments()) {
      const Shadow *shadow = tensors.lookup(value).shadow;
      if (!shadow)
        continue;
      if (Taint taint = 0; !shadow->taints.empty()) {
        std::string element =
            shadow->findElement([&](size_t cell) { return taint = shadow->taints.lookup(cell); });
        return emitError(budget.unwritten.sourceOf(taint)->getLoc())
               << budget.unwritten.describe(taint) << ", and " << element << " depends on it"
               << onRank();
      }
      size_t all = shadow->countElements(), unwritten = all - llvm::count(shadow->isWritten, true);
      if (!options.unwrittenOutputs || shadow->isWritten.empty() || unwritten == 0)
        continue;
      InFlightDiagnostic report =
          entry->getContext()->getDiagEngine().emit(value.getLoc(), *options.unwrittenOutputs);
      report << unwritten << " of the " << all << " elements of '" << shadow->name
             << "' still hold poison" << onRank() << ": nothing wrote them";
      report.attachNote(UnknownLoc::get(entry->getContext()))
          << "the first is "
          << shadow->findElement([&](size_t cell) { return !shadow->isWritten[cell]; })
          << "; a tensor that is written only in part should be 'inout'";
      if (options.unwrittenOutputs == DiagnosticSeverity::Error)
        return failure();
    }
    return success();
  }

private:
  std::string onRank() const {
    return world->ranks > 1 ? " (on rank " + std::to_string(rank) + ")" : "";
  }

  /// The first rank to come makes the shadows of all copies of a symmetric tensor.
  void addShadows(Value tensor, StringRef name, bool hasValues) {
    Memory &memory = tensors[tensor];
    auto shadowOn = [&](size_t owner) {
      auto [found, isNew] = world->shadows.try_emplace({tensor.getAsOpaquePointer(), owner},
                                                       name.str(), memory.shape, memory.strides);
      if (isNew && !hasValues)
        found->second.clear();
      return &found->second;
    };
    memory.shadow = shadowOn(rank);
    for (size_t peer = 0; tile::isMarked(tensor, tile::kSymmetric) && peer < world->ranks; ++peer)
      memory.shadows.push_back(shadowOn(peer));
  }

  InFlightDiagnostic complain(BlockArgument parameter) {
    return emitError(parameter.getLoc())
           << "'" << tile::parametersOf(entry)[parameter.getArgNumber()].getName().getValue()
           << "' ";
  }

  LogicalResult bind(BlockArgument value, const HostArgument &argument) {
    auto type = dyn_cast<tile::TensorType>(value.getType());
    const auto *tensor = std::get_if<HostTensor>(&argument);
    if (bool(type) != (tensor != nullptr))
      return complain(value) << "needs a " << (type ? "tensor" : "scalar");
    Format format = tile::formatOf(value.getType());
    if (const auto *integer = std::get_if<int64_t>(&argument)) {
      scalars[value] = tile::convert(*integer, Format::I64, format);
    } else if (const auto *real = std::get_if<double>(&argument)) {
      scalars[value] = tile::fromDouble(*real, format);
    } else {
      if (tensor->shape.size() != type.getRank() ||
          (!tensor->strides.empty() && tensor->strides.size() != type.getRank()) ||
          llvm::any_of(tensor->shape, [](int64_t extent) { return extent < 0; }))
        return complain(value) << "needs " << type.getRank() << " dimensions, and has the shape "
                               << spell(tensor->shape);
      tensors[value] = {static_cast<uint8_t *>(tensor->data), tensor->shape,
                        tensor->strides.empty() ? rowMajorStrides(tensor->shape) : tensor->strides};
    }
    return success();
  }

  static Bits apply(tile::MapKind kind, Format from, Format to, std::array<Bits, 3> operands) {
    std::array<const Bits *, 3> inputs = {operands.data(), &operands[1], &operands[2]};
    Bits result = 0;
    tile::applyMap(kind, from, to, inputs.data(), &result, 1);
    return result;
  }

  /// Evaluates all the host's arithmetic whose operands are known.
  void propagate(Block &block) {
    for (Operation &op : block) {
      if (auto constant = dyn_cast<tile::ConstantOp>(op))
        scalars[constant] = tile::bitsOf(constant.getValue());
      if (auto size = dyn_cast<tile::SizeOp>(op))
        scalars[size] = tileSizes.at(size.getAxis().str());
      auto map = dyn_cast<tile::MapOp>(op);
      if (!map ||
          !llvm::all_of(map.getInputs(), [&](Value input) { return scalars.contains(input); }))
        continue;
      std::array<Bits, 3> operands{};
      llvm::transform(map.getInputs(), operands.begin(),
                      [&](Value input) { return scalars.at(input); });
      scalars[map] = apply(map.getKind(), tile::formatOf(map.getInputs().back().getType()),
                           tile::formatOf(map.getType()), operands);
    }
  }

  /// Gives a value to the size that `value` is computed from, so that `value` equals `extent`.
  bool invert(Value value, Bits extent) {
    using tile::MapKind;
    while (auto map = value.getDefiningOp<tile::MapOp>()) {
      MapKind kind = map.getKind();
      if (kind != MapKind::Add && kind != MapKind::Sub && kind != MapKind::Mul)
        return false;
      bool isOnLeft = !scalars.contains(map.getInputs()[0]);
      auto other = scalars.find(map.getInputs()[isOnLeft ? 1 : 0]);
      if (other == scalars.end())
        return false;
      if (kind == MapKind::Mul)
        extent = apply(MapKind::Div, Format::I64, Format::I64, {extent, other->second});
      else if (kind == MapKind::Add)
        extent -= other->second;
      else
        extent = isOnLeft ? extent + other->second : other->second - extent;
      value = map.getInputs()[isOnLeft ? 0 : 1];
    }
    scalars[value] = extent;
    return true;
  }

  /// Solves one size, preferring one that stands alone in a dimension.
  bool solveOneSize() {
    for (bool isAlone : {true, false})
      for (auto shape : body.getOps<tile::ShapeOp>())
        for (auto [size, extent] :
             llvm::zip(shape.getSizes(), tensors.lookup(shape.getTensor()).shape))
          if (!scalars.contains(size) && isa<BlockArgument>(size) == isAlone &&
              invert(size, extent))
            return true;
    return false;
  }

  LogicalResult solveSizes() {
    propagate(body);
    while (solveOneSize())
      propagate(body);
    for (auto [parameter, value] : llvm::zip(tile::parametersOf(entry), body.getArguments())) {
      if (parameter.getRole() != tile::Role::Size)
        continue;
      if (!scalars.contains(value))
        return complain(value) << "is a size that no shape determines";
      if (static_cast<int64_t>(scalars.at(value)) < 0)
        return complain(value) << "is a size, and the shapes make it negative";
    }
    return success();
  }

  std::vector<int64_t> shapeOf(ValueRange sizes) const {
    std::vector<int64_t> shape;
    for (Value size : sizes)
      shape.push_back(static_cast<int64_t>(scalars.at(size)));
    return shape;
  }

  LogicalResult check(Operation *op) {
    if (auto require = dyn_cast<tile::RequireOp>(op);
        require && !scalars.at(require.getCondition()))
      return emitError(op->getLoc()) << "'" << require.getText() << "' does not hold";
    auto shape = dyn_cast<tile::ShapeOp>(op);
    if (shape && !tensors.contains(shape.getTensor()))
      return allocate(shape, shape.getTensor(), shape.getSizes());
    if (!shape || shapeOf(shape.getSizes()) == tensors.at(shape.getTensor()).shape)
      return success();
    return complain(cast<BlockArgument>(shape.getTensor()))
           << "must have the shape " << spell(shapeOf(shape.getSizes())) << ", and has "
           << spell(tensors.at(shape.getTensor()).shape);
  }

  LogicalResult runKernel(tile::KernelOp kernel) {
    Machine machine;
    Body code =
        translate(kernel, tileSizes, world->longestTiles[kernel.getSymName().str()], machine);
    for (auto [number, value] : llvm::zip(code.arguments, body.getArguments())) {
      if (isa<tile::TensorType>(value.getType()))
        machine.registers[number].memory = &tensors.at(value);
      else
        machine.registers[number].data[0] = scalars.at(value);
    }
    machine.budget = &budget;
    machine.rank = rank;
    raw_ostream &log = options.log ? *options.log : llvm::outs();
    machine.printLine = [&](const std::string &line) { log << line << '\n'; };
    bool succeeded = machine.run(code);
    log.flush();
    if (const Fault &fault = machine.fault; !succeeded && fault.source) {
      InFlightDiagnostic error = emitError(fault.source->getLoc(), fault.message);
      if (fault.noted)
        error.attachNote(fault.noted->getLoc()) << fault.note;
      else
        error << onRank();
    }
    return success(succeeded);
  }

  LogicalResult allocate(Operation *declaration, Value tensor, ValueRange sizes) {
    // All ones is a NaN in most formats, so reading what was never written shows.
    constexpr uint8_t poison = 0xff;
    Attribute contents = declaration->getAttr(tile::kContents);
    if (auto earlier = temps.find(declaration); earlier != temps.end()) {
      if (contents)
        return success();
      llvm::fill(earlier->second, poison);
      tensors[tensor].shadow->clear();
      return success();
    }
    std::vector<int64_t> shape = shapeOf(sizes);
    int64_t copies = declaration->hasAttr(tile::kSymmetric) ? int64_t(world->ranks) : 1;
    std::optional<int64_t> bytes =
        copies * llvm::divideCeil(tile::widthOf(tile::formatOf(tensor.getType())), 8);
    for (int64_t extent : shape)
      bytes = bytes && extent >= 0 ? llvm::checkedMul(*bytes, extent) : std::nullopt;
    auto refuse = [&] {
      return emitError(declaration->getLoc())
             << "the interpreter cannot allocate '" << tile::nameOf(tensor.getLoc())
             << "' with the shape " << spell(shape);
    };
    if (!bytes || *bytes > mostTempBytes - tempBytes)
      return refuse();
    tempBytes += *bytes;
    std::vector<uint8_t> &storage = copies > 1 ? world->temps[declaration] : temps[declaration];
    if (storage.empty())
      storage.assign(*bytes, declaration->hasAttr(tile::kFlags) ? 0 : poison);
    if (std::ssize(storage) != *bytes)
      return refuse() << ", since another rank gives it another";
    if (contents)
      llvm::copy(tile::bytesOf(contents).value_or(""), storage.begin());
    int64_t own = copies > 1 ? int64_t(rank) : 0, each = *bytes / copies;
    Memory &memory = tensors[tensor] = {storage.data() + own * each, shape, rowMajorStrides(shape)};
    for (int64_t peer = 0; peer < copies; ++peer)
      memory.distances.push_back((peer - own) * each);
    addShadows(tensor, tile::nameOf(tensor.getLoc()),
               contents || declaration->hasAttr(tile::kFlags));
    return success();
  }

  LogicalResult runCall(tile::CallOp call) {
    Operation *kernel = SymbolTable::lookupNearestSymbolFrom(call, call.getCalleeAttr());
    Launch inner(kernel, options, budget);
    inner.world = world;
    inner.rank = rank;
    for (auto [parameter, input] : llvm::zip(inner.body.getArguments(), call.getInputs())) {
      if (isa<tile::TensorType>(input.getType()))
        inner.tensors[parameter] = tensors.at(input);
      else
        inner.scalars[parameter] = scalars.at(input);
    }
    return inner.run();
  }

  /// Runs a call once the rest of its team is known, and then the barrier that may follow.
  LogicalResult runInTeam(tile::CallOp call) {
    team.emplace_back([this, call] {
      if (failed(runCall(call))) {
        budget.tasks.stop();
        teamFailed = true;
      }
    });
    Operation *next = call->getNextNode();
    while (next && !isa<tile::CallOp>(next))
      next = next->getNextNode();
    if (Attribute own = call->getAttr(tile::kTeam);
        own && next && next->getAttr(tile::kTeam) == own)
      return success();
    budget.tasks.runAll(std::exchange(team, {}));
    if (budget.races)
      budget.races->finishLaunches(rank);
    if (teamFailed || !call->hasAttr(tile::kMeets))
      return failure(teamFailed);
    size_t goal = (world->arrivals++ / world->ranks + 1) * world->ranks;
    if (budget.races && world->arrivals == goal)
      budget.races->settle();
    if (budget.tasks.await(Tasks::Wait::Barrier, [&] { return world->arrivals >= goal; }))
      return success();
    return budget.tasks.stop()
               ? emitError(call.getLoc(), "not every rank reaches the barrier after this call")
               : failure();
  }

  LogicalResult takeView(Operation *op) {
    Memory view = tensors.at(op->getOperand(0));
    if (failed(applyView(op, [&](ValueRange values) { return shapeOf(values); }, view)))
      return failure();
    tensors[op->getResult(0)] = std::move(view);
    return success();
  }

  LogicalResult runLoop(scf::ForOp loop) {
    std::vector<int64_t> range = shapeOf(loop->getOperands());
    for (__int128 counter = range[0]; range[2] > 0 && counter < range[1]; counter += range[2]) {
      if (++iterations > mostIterations)
        return emitError(loop.getLoc())
               << "a program's loops may make at most " << mostIterations << " iterations";
      scalars[loop.getInductionVar()] = Bits(counter);
      if (failed(runBlock(*loop.getBody())))
        return failure();
      if (isa_and_present<tile::BreakOp>(std::exchange(jump, nullptr)))
        break;
    }
    return success();
  }

  LogicalResult runBranch(scf::IfOp op) {
    Region &taken = scalars.at(op.getCondition()) ? op.getThenRegion() : op.getElseRegion();
    return taken.empty() ? success() : runBlock(taken.front());
  }

  LogicalResult read(tile::ReadOp op) {
    FailureOr<Bits> element = readElement(op, tensors.at(op.getTensor()), budget.unwritten);
    if (failed(element))
      return failure();
    scalars[op] = *element;
    propagate(*op->getBlock());
    return success();
  }

  LogicalResult runBlock(Block &block) {
    propagate(block);
    for (Operation &op : block) {
      if (isa<tile::BreakOp, tile::ContinueOp>(op))
        jump = &op;
      if (jump)
        break;
      if (auto branch = dyn_cast<scf::IfOp>(op); branch && failed(runBranch(branch)))
        return failure();
      if (auto element = dyn_cast<tile::ReadOp>(op); element && failed(read(element)))
        return failure();
      if (auto loop = dyn_cast<scf::ForOp>(op); loop && failed(runLoop(loop)))
        return failure();
      if (tile::isView(&op) && failed(takeView(&op)))
        return failure();
      if (auto temp = dyn_cast<tile::TempOp>(op);
          temp && failed(allocate(temp, temp, temp.getSizes())))
        return failure();
      if (auto call = dyn_cast<tile::CallOp>(op); call && failed(runInTeam(call)))
        return failure();
    }
    return success();
  }

  World *world = nullptr;
  size_t rank = 0;
  std::vector<Tasks::Work> team;
  bool teamFailed = false;
  /// The `tile.break` or `tile.continue` that has yet to reach its loop.
  Operation *jump = nullptr;
  Operation *entry;
  Block &body;
  const InterpreterOptions &options;
  Budget &budget;
  TileSizes tileSizes;
  DenseMap<Value, Bits> scalars;
  DenseMap<Value, Memory> tensors;
  std::map<Operation *, std::vector<uint8_t>> temps;
  int64_t tempBytes = 0, iterations = 0;
};

} // namespace
} // namespace hkc::interpreter

LogicalResult hkc::interpret(Operation *entry, const std::map<std::string, HostArgument> &arguments,
                             const InterpreterOptions &options) {
  return interpretRanks(entry, {arguments}, options);
}

LogicalResult hkc::interpretRanks(Operation *entry, const std::vector<HostArguments> &arguments,
                                  const InterpreterOptions &options) {
  if (!isa<tile::KernelOp, tile::ProgramOp>(entry) || arguments.empty())
    return emitError(entry->getLoc(), "only a kernel or a program can be run");
  Operation *root = entry->getParentOp() ? entry->getParentOp() : entry;
  if (failed(verify(root)) || failed(tile::verifyForm(root)))
    return failure();
  interpreter::Budget budget = {0, options.maxSteps, options.interrupt};
  if (options.findsRaces) {
    bool anyAcquires = false, anyWaits = false;
    root->walk([&](Operation *op) {
      auto atomic = dyn_cast<tile::AtomicOp>(op);
      anyAcquires |= interpreter::orderingOf(op).acquires;
      anyWaits |= atomic && atomic.getKind() == tile::AtomicKind::Wait;
    });
    budget.races.emplace(arguments.size(), anyAcquires || anyWaits, anyWaits);
  }
  interpreter::World world{.ranks = arguments.size()};
  std::deque<interpreter::Launch> launches;
  std::vector<interpreter::Tasks::Work> works;
  bool succeeded = true;
  for (const HostArguments &own : arguments) {
    if (failed(launches.emplace_back(entry, options, budget).bind(own)))
      return failure();
    works.emplace_back([&, launch = &launches.back()] {
      if (succeeded && failed(launch->run())) {
        budget.tasks.stop();
        succeeded = false;
      }
    });
  }
  if (failed(interpreter::Launch::join(world, launches)))
    return failure();
  budget.tasks.runAll(works);
  if (options.longestTiles)
    *options.longestTiles = world.longestTiles;
  return success(succeeded && llvm::all_of(launches, [](interpreter::Launch &launch) {
                   return launch.checkOutputs().succeeded();
                 }));
}
