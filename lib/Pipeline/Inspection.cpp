// Reads choices, layouts, buffers and the order of workgroups out of a planned kernel.

#include "hkc/Pipeline/Inspection.h"

#include "Job.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Tile/Numbers.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {
namespace {

/// The points of a grid that are worth drawing.
constexpr int64_t kMostPoints = 1 << 15;

Inspection::Choice describeChoice(Kernel kernel, tile::SettingAttr setting) {
  StringRef directive = setting.getDirective(), key = setting.getKey();
  std::string full = tile::topicOf(setting);
  Inspection::Choice choice{full + " = " + tile::valueOf(setting)};
  if (tile::SettingAttr asked = kernel.setting(directive, setting.getSubject(), key)) {
    choice.setting = asked.getPosition();
    choice.reason = "The schedule asks for it.";
  }
  auto reasons = kernel.op->getAttrOfType<DictionaryAttr>(kReasons);
  for (const std::string &topic : {full, (directive + ": " + key).str(), directive.str()})
    if (auto reason = reasons.getAs<StringAttr>(topic); reason && choice.reason.empty())
      choice.reason = reason.str();
  if (auto instead = reasons.getAs<StringAttr>(full + " instead"))
    choice.reason = instead.str();
  return choice;
}

std::string originOf(Operation *op) {
  return TypeSwitch<Operation *, std::string>(op)
      .Case([](block::DotOp dot) { return ("the sum of " + dot.getAtom()).str(); })
      .Case([](block::LoadOp) { return "loaded from global memory"; })
      .Case<block::ReadOp, block::GatherOp>([](auto) { return "read from shared memory"; })
      .Case([](block::ConvertOp) { return "moved to another layout"; })
      .Case([](block::ReduceOp) { return "reduced"; })
      .Default([](Operation *) { return "computed"; });
}

std::string nameOf(Kernel kernel, Operation *op, Value value) {
  if (StringRef name = tile::nameOf(value.getLoc()); !name.empty())
    return name.str();
  if (auto load = dyn_cast<block::LoadOp>(op))
    return kernel.parameter(load.getTensor()).getName().str();
  if (isa<block::ReadOp>(op))
    if (block::AllocOp alloc = block::allocOf(op->getOperand(0)))
      return tile::nameOf(alloc.getLoc()).str();
  return isa<block::DotOp>(op) ? "dot" : "";
}

std::vector<Inspection::Tile> findTiles(Kernel kernel) {
  std::vector<Inspection::Tile> tiles;
  auto add = [&](std::string name, std::string origin, Value value, Location location) {
    const Layout *layout = block::layoutOf(value);
    if (!layout || name.empty())
      return;
    Inspection::Tile tile{std::move(name), std::move(origin),
                          block::spell(tile::elementOf(value.getType())), location};
    for (StringRef axis : block::axisNames(value.getType()))
      tile.axes.push_back(axis.str());
    tile.layout = *layout;
    tile.layout.sliceBegin = 0;
    // Pipelining and slicing copy ops, and a variable has many values.
    auto known = llvm::find_if(tiles, [&](const Inspection::Tile &other) {
      return other.name == tile.name && other.element == tile.element &&
             other.layout == tile.layout;
    });
    if (known == tiles.end())
      tiles.push_back(std::move(tile));
    else if (known->origin == "computed" || isa_and_present<block::DotOp>(value.getDefiningOp()))
      known->origin = tile.origin;
  };
  kernel->walk([&](Operation *op) {
    for (Value result : op->getResults())
      add(nameOf(kernel, op, result), originOf(op), result, op->getLoc());
    if (auto store = dyn_cast<block::StoreOp>(op))
      add(kernel.parameter(store.getTensor()).getName().str(), "stored to global memory",
          store.getValue(), op->getLoc());
  });
  return tiles;
}

Inspection::Access describeAccess(const SharedAccess &access, const SharedLayout &shared,
                                  int elementBytes) {
  const CopyAtom &atom = *access.atom;
  Inspection::Access described{atom.name(), atom.writes, atom.bytes, atom.banks, {0}};
  for (uint32_t basis : atom.phase)
    for (size_t i = 0, count = described.lanes.size(); i < count; ++i)
      described.lanes.push_back(described.lanes[i] ^ int(basis));
  llvm::sort(described.lanes);
  for (bool swizzled : {false, true}) {
    SharedLayout layout = swizzled ? shared : SharedLayout{shared.digits};
    described.degrees[swizzled] = conflictDegree(access, layout, elementBytes);
    for (int lane : described.lanes) {
      int64_t offset = 0;
      for (auto [bit, digit] : llvm::enumerate(access.lanes))
        offset += (lane >> bit & 1) * placeOf(shared.digits, digit);
      int64_t linear = offset % layout.linearElements();
      described.offsets[swizzled].push_back((offset - linear + layout.apply(linear)) *
                                            elementBytes);
    }
  }
  return described;
}

Inspection::Buffer describeBuffer(const Target &target, block::AllocOp alloc) {
  Inspection::Buffer buffer{.name = tile::nameOf(alloc.getLoc()).str(),
                            .element = block::spell(alloc.getType().getElementType()),
                            .filledBy = "the lanes, from their registers",
                            .location = alloc.getLoc(),
                            .slots = int(alloc.getSlots()),
                            .elementBytes = block::bytesOf(alloc.getType()),
                            .isFixed = alloc.getFixed(),
                            .layout = alloc.getLayout().getValue()};
  for (Operation *op : block::accessesOf(alloc)) {
    if (isa<block::CopyOp>(op))
      buffer.filledBy = "direct copies, which pass no register";
    if (isa<block::CopyBoxOp>(op))
      buffer.filledBy = "TMA";
    bool writes = isa<block::WriteOp>(op);
    if (!writes && !isa<block::ReadOp>(op))
      continue;
    const Layout *layout = block::layoutOf(writes ? op->getOperand(0) : op->getResult(0));
    if (!layout)
      continue;
    Inspection::Access access = describeAccess(
        planAccess(*layout, buffer.layout, buffer.elementBytes, writes, target.copyAtoms),
        buffer.layout, buffer.elementBytes);
    if (llvm::none_of(buffer.accesses, [&](const Inspection::Access &known) {
          return known.instruction == access.instruction && known.offsets == access.offsets;
        }))
      buffer.accesses.push_back(std::move(access));
  }
  return buffer;
}

/// Runs a kernel's own index arithmetic, for many workgroups at once.
class Evaluator {
public:
  using Column = std::vector<tile::Bits>;

  Evaluator(Kernel kernel, ArrayRef<uint64_t> values, int64_t points, int64_t workgroups)
      : kernel(kernel), values(values), points(points), workgroups(workgroups) {}

  /// Null if the value depends on more than the parameters and the point's number.
  const Column *evaluate(Value value) {
    auto [known, isNew] = columns.try_emplace(value.getAsOpaquePointer());
    if (isNew)
      known->second = compute(value);
    return known->second.empty() ? nullptr : &known->second;
  }

private:
  Column compute(Value value) {
    Operation *op = value.getDefiningOp();
    Column column(points);
    if (auto constant = dyn_cast_if_present<tile::ConstantOp>(op)) {
      llvm::fill(column, tile::bitsOf(constant.getValue()));
    } else if (auto map = dyn_cast_if_present<tile::MapOp>(op)) {
      SmallVector<const tile::Bits *> inputs;
      for (Value input : map.getInputs()) {
        const Column *evaluated = evaluate(input);
        if (!evaluated)
          return {};
        inputs.push_back(evaluated->data());
      }
      tile::applyMap(map.getKind(), tile::formatOf(map.getInputs().back().getType()),
                     tile::formatOf(map.getType()), inputs.data(), column.data(), column.size());
    } else if (auto afresh = dyn_cast_if_present<block::AfreshOp>(op)) {
      return compute(afresh.getValue());
    } else if (isa_and_present<scf::IfOp>(op)) {
      auto [condition, whenTrue, otherwise] = sourcesOf(cast<OpResult>(value));
      const Column *taken = evaluate(condition), *first = evaluate(whenTrue),
                   *second = evaluate(otherwise);
      if (!taken || !first || !second)
        return {};
      for (auto [own, isTaken, x, y] : llvm::zip(column, *taken, *first, *second))
        own = isTaken ? x : y;
    } else if (auto workgroup = dyn_cast_if_present<block::WorkgroupOp>(op);
               workgroup && value == workgroup.getCount()) {
      llvm::fill(column, workgroups);
    } else if (workgroup) {
      for (auto [point, id] : llvm::enumerate(column))
        id = point % workgroups;
    } else if (!op && value.getParentBlock()->getParentOp()->hasAttr(block::kParallel)) {
      std::iota(column.begin(), column.end(), 0);
    } else if (auto argument = dyn_cast<BlockArgument>(value);
               argument && argument.getOwner() == &kernel.body() &&
               argument.getArgNumber() < values.size()) {
      llvm::fill(column,
                 tile::wrap(values[argument.getArgNumber()], tile::formatOf(value.getType())));
    } else {
      return {};
    }
    return column;
  }

  Kernel kernel;
  ArrayRef<uint64_t> values;
  int64_t points, workgroups;
  std::map<void *, Column> columns;
};

std::optional<Inspection::Grid> traceGrid(Kernel original, Kernel kernel,
                                          ArrayRef<uint64_t> values) {
  Inspection::Grid grid{.chiplets = kernel.target().chiplets};
  for (tile::GridOp op : original.body().getOps<tile::GridOp>())
    for (StringRef name : op.getNames().getAsValueRange<StringAttr>())
      grid.names.push_back(name.str());
  SmallVector<block::CoordinateOp> coordinates;
  kernel->walk([&](block::CoordinateOp op) { coordinates.push_back(op); });
  if (coordinates.empty() || coordinates.size() != grid.names.size())
    return std::nullopt;

  Evaluator once(kernel, values, 1, 1);
  double total = 1;
  for (block::CoordinateOp op : coordinates) {
    const auto *lower = once.evaluate(op.getLower()), *upper = once.evaluate(op.getUpper()),
               *step = once.evaluate(op.getStep());
    if (!lower || !upper || !step || int64_t(step->front()) < 1 ||
        int64_t(upper->front()) <= int64_t(lower->front()))
      return std::nullopt;
    total *= double(
        grid.counts.emplace_back(llvm::divideCeil(upper->front() - lower->front(), step->front())));
  }
  grid.residents =
      int64_t(std::min(total, double(kernel.launch().getPerUnit() * kernel.target().computeUnits)));
  auto points = int64_t(std::min(total, double(kMostPoints)));
  Evaluator each(kernel, values, points, grid.residents ? grid.residents : points);
  for (block::CoordinateOp op : coordinates) {
    const Evaluator::Column *column = each.evaluate(op.getIndex());
    if (!column)
      return std::nullopt;
    grid.indices.emplace_back(column->begin(), column->end());
  }
  return grid;
}

} // namespace

FailureOr<Inspection> inspectKernel(tile::KernelOp original, const LoweringOptions &options,
                                    std::optional<ArrayRef<uint64_t>> values) {
  FailureOr<Job> job = Job::start(original, options);
  if (failed(job))
    return failure();
  Kernel kernel = job->kernel();
  kernel.op->setAttr(kReasons, DictionaryAttr::get(original.getContext()));
  if (failed(job->runThrough("tile-map-grid")))
    return failure();
  Inspection inspection;
  if (values)
    inspection.grid = traceGrid(original, kernel, *values);
  if (failed(job->runThrough("block-allocate-shared")))
    return failure();
  for (tile::SettingAttr choice : kernel.op->getAttrOfType<ChoicesAttr>(kChoices).getSettings())
    inspection.choices.push_back(describeChoice(kernel, choice));
  for (tile::AxisAttr axis : kernel.axes())
    inspection.axisNames[axis.getId().str()] = axis.getName().str();
  inspection.tiles = findTiles(kernel);
  kernel->walk([&](block::AllocOp alloc) {
    inspection.buffers.push_back(describeBuffer(kernel.target(), alloc));
  });
  return inspection;
}

std::string describeLayout(const Layout &layout, MLIRContext &context) {
  std::string text = llvm::formatv("{0}", Attribute(block::LayoutAttr::get(&context, layout)));
  return StringRef(text).split('<').second.drop_back().str();
}

} // namespace hkc
