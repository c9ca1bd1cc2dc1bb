// Checks what the ops' own verifiers cannot: that a kernel has the ops of its level, and that they
// suit its target, its schedule and one another's layouts.

#include "hkc/Analysis/Forms.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Grid.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Target/Names.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {

/// Sixteen times what the scheduler lets a tile have, which leaves room for padding.
constexpr double kMostElements = 1 << 26;

/// The first and the last form in which `op` can stand; nothing if it belongs to none.
static std::optional<std::pair<Form, Form>> lifeOf(Operation *op) {
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  auto scan = dyn_cast<tile::ScanOp>(isa<tile::YieldOp>(op) ? op->getParentOp() : op);
  if (isa<tile::MapOp, tile::ConstantOp, tile::BroadcastOp, tile::ExternOp, tile::ShapeOp,
          tile::RequireOp, tile::FenceOp, tile::OnOp, scf::ForOp, scf::IfOp, scf::WhileOp,
          scf::YieldOp, scf::ConditionOp>(op))
    return {{Form::Tile, Form::Synchronised}};
  if (isa<block::LoadOp, block::StoreOp, block::AtomicOp, block::ReduceOp, block::DotOp,
          block::PositionOp, block::LiveOp, block::ScaledOp, block::AllocOp, block::WriteOp,
          block::WritePartOp, block::GatherOp, block::ReadOp, block::ScatterAddOp, block::ScanOp,
          block::RenameOp, block::BarrierOp>(op))
    return {{Form::Block, Form::Synchronised}};
  if (isa<block::ConvertOp, block::CopyOp, block::WaitOp, block::CopyBoxOp>(op))
    return {{Form::Placed, Form::Synchronised}};
  if (isa<block::SlotOp, block::RingOp, block::AcquireOp, block::ReleaseOp, block::ClusterOp>(op))
    return {{Form::Local, Form::Synchronised}};
  if (isa<block::WorkgroupOp, block::BoundOp, block::CoordinateOp, block::AfreshOp, block::MeetOp,
          block::PrefetchOp>(op))
    return {{Form::Mapped, Form::Synchronised}};
  if (isa<block::RoleOp, block::StaggerOp>(op))
    return {{Form::Expanded, Form::Synchronised}};
  if (isa<block::FinishOp>(op))
    return {{Form::Synchronised, Form::Synchronised}};
  if (isa<tile::AxisOp, tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::DotOp, tile::SparseOp,
          tile::ReindexOp>(op) ||
      (reduce && reduce.getKind() != tile::ReduceKind::Argmax) ||
      (scan && tile::isRunningSum(scan)))
    return {{Form::Tile, Form::Mapped}};
  if (isa<tile::GridOp>(op))
    return {{Form::Tile, Form::Bound}};
  if (isa<tile::SizeOp, tile::WhenOp>(op))
    return {{Form::Tile, Form::Scheduled}};
  return std::nullopt;
}

static StringRef describe(Form form) {
  constexpr StringLiteral texts[] = {
      "the tile dialect's primitive ops and a target, as tile-expand and hkc-set-target leave them",
      "a full schedule, as hkc-schedule leaves it",
      "a grid and bound sizes, as tile-bind-schedule leaves them",
      "tile ops with no grid, as tile-map-grid leaves them",
      "block ops with no layouts, as convert-tile-to-block leaves them",
      "dots whose operands are in place, as block-place-operands leaves them",
      "tiles with layouts, as block-propagate-layouts leaves them",
      "values that stay in their threads, as block-lower-exchanges leaves them",
      "loops with no plans, as block-expand-overlap leaves them",
      "buffers with places, as block-allocate-shared leaves them",
      "split roles and finished dots, as block-split-roles and block-finish-dots leave them"};
  return texts[int(form)];
}

bool isScheduled(Kernel kernel) {
  ScheduleAttr schedule = kernel.schedule();
  GridAttr grid = schedule ? schedule.getGrid() : nullptr;
  if (!grid || !schedule.getWaves() || !schedule.getStages() ||
      schedule.getOverlap() == Overlap::Open || grid.getOrder() == GridOrder::Open ||
      !grid.getPersistent())
    return false;
  return (grid.getOrder() == GridOrder::Chiplet
              ? grid.getWindow() && grid.getChunk()
              : grid.getOrder() == GridOrder::Linear || grid.getOrder() == GridOrder::Ragged ||
                    grid.getHeads()) &&
         llvm::all_of(kernel.axes(), [&](tile::AxisAttr axis) {
           return axis.getSize() || schedule.getTiles().contains(axis.getId());
         });
}

namespace {
/// Each check gives what is wrong, or nothing.
class Checker {
public:
  using Fault = std::string;

  Checker(Kernel kernel, Form form) : kernel(kernel), form(form) {}

  Fault checkKernel() {
    auto named = kernel.op->getAttrOfType<TargetAttr>(kTarget);
    if (!named || !(target = findTarget(named.getName())))
      return "needs an hkc.target, one of " + llvm::join(targetNames(), ", ");
    for (Value tensor : kernel.body().getArguments())
      if (auto type = dyn_cast<tile::TensorType>(tensor.getType());
          type && (llvm::count_if(tensor.getUsers(), llvm::IsaPred<tile::ShapeOp>) != 1 ||
                   Kernel::facts(tensor).unitDim >= int64_t(type.getRank())))
        return "needs one tile.shape for each tensor, and facts within its rank";
    if (form >= Form::Scheduled && !isScheduled(kernel))
      return "has no hkc.schedule, or one that leaves something open";
    if (form >= Form::Scheduled && kernel.waves() > target->maxWaves())
      return "has more waves than a workgroup holds";
    for (tile::AxisAttr axis : kernel.axes()) {
      if (form < Form::Bound ? axis.getExtent() != 0
                             : axis.getSize() < 1 || axis.getExtent() < axis.getSize() ||
                                   axis.getExtent() > 2 * tile::maxAxisSize)
        return "has an axis whose extent is out of place: " + axis.getId().str();
      extents[axis.getId()] = axis.getExtent();
    }
    if (form >= Form::Mapped && !kernel.launch())
      return "needs an hkc.launch";
    if (form >= Form::Allocated && kernel.sharedBytes() > target->sharedBytes)
      return "takes more shared memory than its target has";
    return {};
  }

  Fault check(Operation *op) {
    std::optional<std::pair<Form, Form>> life = lifeOf(op);
    if (!life || form < life->first || form > life->second)
      return "cannot stand here";
    if (form < Form::Bound)
      return {};
    if (Fault fault = checkPlace(op); !fault.empty())
      return fault;
    for (Value result : op->getResults())
      if (Fault fault = checkValue(result); !fault.empty())
        return fault;
    for (Region &region : op->getRegions())
      for (Value argument : region.getArguments())
        if (Fault fault = checkValue(argument); !fault.empty())
          return fault;
    if (Fault fault = form >= Form::Placed ? checkThreads(op) : ""; !fault.empty())
      return fault;
    return TypeSwitch<Operation *, Fault>(op)
        .Case<tile::GridOp, scf::ForOp, block::DotOp, block::AllocOp, block::CopyOp,
              block::CopyBoxOp, block::StoreOp, block::ScaledOp, block::ReduceOp, block::ScanOp,
              block::ConvertOp, block::RingOp, block::AcquireOp, block::ReleaseOp>(
            [&](auto typed) { return checkOwn(typed); })
        .Default(Fault());
  }

private:
  Fault checkPlace(Operation *op) {
    if (isa<tile::ShapeOp, tile::RequireOp>(op) && op->getParentOp() != kernel.op)
      return "must stand in the kernel itself";
    if (isa<tile::ShapeOp, tile::OnOp>(op) && !isa<BlockArgument>(op->getOperand(0)))
      return "needs a parameter";
    if (isa<tile::AxisOp>(op) && !opened.insert(tile::axesOf(op->getResultTypes()[0])[0]).second)
      return "opens its axis again";
    if (op->getDiscardableAttrs().empty())
      return {};
    auto step = op->getAttrOfType<block::StepAttr>(block::kStep);
    if ((op->hasAttr(block::kPlan) && form != Form::Local) ||
        (step && (form < Form::Local || form == Form::Synchronised)))
      return "has a plan or a step too early, or too late";
    if (step && (step.getStage() || step.getCluster()) && !op->getParentOp()->hasAttr(block::kPlan))
      return "has a stage or a cluster outside a planned loop";
    return {};
  }

  Fault checkValue(Value value) {
    Type type = value.getType();
    auto tile = dyn_cast<tile::TileType>(type);
    Operation *op = value.getDefiningOp();
    if (!tile)
      return type.isIntOrFloat() ? (tile::hasFormat(type) ? "" : "has a type of no tile")
             : isa_and_present<tile::OnOp, block::AllocOp, block::SlotOp, block::RingOp>(op)
                 ? ""
                 : "cannot pass on a value that is no scalar or tile";
    if (form >= Form::LaidOut && !tile.getLayout() &&
        !isa_and_present<tile::MapOp, tile::BroadcastOp, block::PositionOp, block::LiveOp>(op))
      return "needs a layout for its tile";
    if (form == Form::Placed && tile.getLayout() &&
        !isa_and_present<block::LoadOp, block::ReadOp, block::ConvertOp, block::ScaledOp>(op))
      return "cannot have a layout yet";
    return types.insert(type).second ? checkType(tile) : "";
  }

  Fault checkType(tile::TileType type) {
    double elements = 1;
    for (StringAttr axis : type.getAxes()) {
      if (form >= Form::LaidOut && (axis == block::kThreadAxis || axis == block::kWaveAxis))
        continue;
      if (!extents.contains(axis) || (form <= Form::Mapped && !opened.contains(axis)))
        return "uses axis '" + axis.str() + "', which is not declared and opened";
      elements *= double(extents.lookup(axis));
    }
    if (elements > kMostElements)
      return "has too large a tile";
    if (!type.getLayout())
      return {};
    if (form < Form::Placed || !block::layoutOf(type))
      return "cannot have that layout yet";
    // Pairs of four bits share a byte, and a block of the sum shares a scale.
    bool hasGaps = type.getElementType().isUnsignedInteger(8) ||
                   type.getElementType().getIntOrFloatBitWidth() == 4 ||
                   isa<Float8E8M0FNUType>(type.getElementType());
    return checkLayout(*block::layoutOf(type), type.getAxes(), kernel.waves(), hasGaps);
  }

  /// Whether each of `digits` is one of its axis's. Those that keep partial results are any.
  bool areDigits(ArrayRef<Digit> digits) const {
    return llvm::all_of(digits, [&](const Digit &digit) {
      return digit.replicates() || digit.axis == block::kThreadAxis ||
             digit.axis == block::kWaveAxis ||
             llvm::is_contained(
                 digitsOf(digit.axis, std::max<int64_t>(extents.lookup(digit.axis), 1)), digit);
    });
  }

  Fault checkLayout(const Layout &layout, ArrayRef<StringAttr> axes, int waves, bool hasGaps) {
    if (countOf(layout.lanes) != target->waveSize || countOf(layout.waves) != waves)
      return llvm::formatv("needs a layout of {0} lanes and {1} waves", target->waveSize, waves);
    for (ArrayRef<Digit> digits : {layout.registers, layout.lanes, layout.waves})
      if (!areDigits(digits) || llvm::any_of(digits, [&](const Digit &digit) {
            return !digit.replicates() && !llvm::is_contained(axes, digit.axis);
          }))
        return "has a layout with a digit that its tile lacks";
    if (!layout.sliceAxis.empty() && !llvm::is_contained(axes, layout.sliceAxis))
      return "has a slice of an axis that its tile lacks";
    for (StringRef axis : axes)
      if (extents.contains(axis) && axis != layout.sliceAxis && !hasGaps &&
          layout.extent(axis) != extents.lookup(axis))
        return "has a layout that leaves out part of '" + axis.str() + "'";
    return {};
  }

  /// An op that works element by element finds each operand's element in its own thread.
  Fault checkThreads(Operation *op) {
    if (form == Form::Placed)
      return {};
    const Layout *own = nullptr;
    if (auto copy = dyn_cast<block::CopyOp>(op))
      own = &copy.getLayout().getValue();
    else if (isa<tile::MapOp, tile::ExternOp, tile::BroadcastOp, block::LoadOp, block::AtomicOp,
                 block::GatherOp>(op))
      own = block::layoutOf(op->getResult(0));
    else if (isa<block::StoreOp, block::WriteOp, block::WritePartOp, block::ScatterAddOp,
                 block::ReduceOp>(op)) {
      own = block::layoutOf(op->getOperand(0));
      if (!own && isa<tile::TileType>(op->getOperand(0).getType()))
        return "needs an operand with a layout";
    } else
      return {};
    for (Value operand : op->getOperands())
      if (const Layout *theirs = block::layoutOf(operand);
          theirs && theirs != own &&
          !(own && theirs->sameThreads(own->restrictedTo(block::axisNames(operand.getType())))))
        return "has an operand whose elements are in other threads than its own";
    return {};
  }

  Fault checkOwn(tile::GridOp grid) {
    GridAttr plan = kernel.schedule().getGrid();
    bool byHeads = plan.getOrder() != GridOrder::Linear && plan.getOrder() != GridOrder::Chiplet &&
                   plan.getOrder() != GridOrder::Ragged;
    return byHeads && !llvm::is_contained(indexNames(grid), plan.getHeads())
               ? "lacks the index that the schedule calls its heads"
               : "";
  }

  static Fault checkOwn(scf::ForOp loop) {
    return loop.getStep().getType().isSignlessInteger(64) && !loop.getUnsignedCmp()
               ? ""
               : "must count in signed i64";
  }

  Fault checkOwn(block::DotOp dot) {
    const MatrixAtom *atom = findAtom(*target, dot.getAtom());
    if (!atom || atom->isSparse() != bool(dot.getIndex()) ||
        atom->result != block::spell(dot.getType().getElementType()) ||
        countOf(atom->accumulator.waves) > kernel.waves())
      return "needs an atom that its target has for its operands and waves";
    for (auto [axis, own] : {std::pair{dot.getOuterAxis(), kOuterAxis},
                             {dot.getInnerAxis(), kInnerAxis},
                             {dot.getAxis(), kSumAxis}})
      if (!extents.contains(axis) || extents.lookup(axis) % atom->extent(own) != 0)
        return "needs whole atoms along '" + axis.str() + "'";
    if (atom->splits && form > Form::Block)
      return "has an atom that block-split-floats should have replaced";
    if (bool(dot.getSumLayout()) != (form == Form::Placed))
      return "has a 'sumLayout' exactly while its operands are placed and its result is not";
    if (form == Form::Placed)
      if (Fault fault = checkLayout(dot.getSumLayoutAttr().getValue(), dot.getType().getAxes(),
                                    kernel.waves(), false);
          !fault.empty())
        return fault;
    for (auto [operand, own] :
         {std::pair{dot.getOuter(), &atom->outer}, {dot.getInner(), &atom->inner}})
      if (!suits(operand, *own, *atom))
        return "has an operand that is not as its atom takes it";
    if (form >= Form::Placed && dot.getIndex() &&
        !holds(block::layoutOf(dot.getIndex()), atom->index.numRegisters()))
      return "has an index that is not as its atom takes it";
    if (form >= Form::LaidOut && !holds(block::layoutOf(dot.getResult()),
                                        atom->accumulator.numRegisters(), !atom->readsShared()))
      return "has an accumulator that is not as its atom takes it";
    if (const Layout *outer = block::layoutOf(dot.getOuter());
        form >= Form::Local && outer &&
        llvm::any_of(outer->waves, [&](Digit d) { return d.axis == dot.getAxis(); }) &&
        !llvm::is_contained(dot.getType().getAxes(), block::kThreadAxis))
      return "has waves along its sum, and a result that does not keep their parts apart";
    if (form == Form::Synchronised && atom->readsShared() && !isContinued(dot) &&
        !(dot.getSliced() && promotionOf(dot)) &&
        !llvm::all_of(dot->getUsers(), llvm::IsaPred<block::FinishOp>))
      return "is asynchronous, and its result is used before a block.finish";
    return {};
  }

  static bool holds(const Layout *layout, int64_t registers, bool asVector = true) {
    return layout && layout->vector == (asVector ? registers : 1) &&
           layout->numRegisters() % registers == 0;
  }

  bool suits(Value operand, const Layout &own, const MatrixAtom &atom) const {
    if (atom.scaled != bool(operand.getDefiningOp<block::ScaledOp>()))
      return false;
    auto buffer = dyn_cast<block::BufferType>(operand.getType());
    Type element = buffer ? buffer.getElementType() : tile::elementOf(operand.getType());
    bool isPacked = atom.scaled && form >= Form::Placed && element.isUnsignedInteger(8);
    if (!isPacked && atom.inputOf(&own == &atom.inner) != block::spell(element))
      return false;
    if (buffer)
      return form >= Form::Placed && atom.readsShared() && block::allocOf(operand).getFixed();
    return form < Form::Placed ||
           (holds(block::layoutOf(operand), own.numRegisters() >> isPacked) &&
            !(atom.readsShared() && &own == &atom.inner));
  }

  Fault checkOwn(block::ScaledOp scaled) const {
    bool fits = form < Form::Placed
                    ? scaled.getScales().getDefiningOp<block::LoadOp>() && scaled->hasOneUse()
                    : bool(block::layoutOf(scaled.getScales()));
    return fits ? "" : "needs scales that are loaded for its dot";
  }

  Fault checkOwn(block::ReduceOp reduce) const {
    const Layout *from = block::layoutOf(reduce.getInput()),
                 *to = block::layoutOf(reduce.getType());
    if (form < Form::LaidOut)
      return {};
    for (auto [bit, digit] : llvm::enumerate(llvm::concat<const Digit>(from->lanes, from->waves))) {
      bool isLane = bit < from->lanes.size();
      Digit after = !to      ? Digit{.extent = digit.extent}
                    : isLane ? to->lanes[bit]
                             : to->waves[bit - to->lanes.size()];
      bool isPart = after.axis == block::kThreadAxis || after.axis == block::kWaveAxis;
      if (after != digit && !isPart && !(after.replicates() && (isLane || form < Form::Local)))
        return "would move elements between threads";
    }
    return {};
  }

  Fault checkOwn(block::ScanOp scan) const {
    const Layout *layout = block::layoutOf(scan.getType());
    if (!llvm::isPowerOf2_64(extents.lookup(scan.getAxis())))
      return "needs an axis whose extent is a power of two";
    bool isShared =
        layout && llvm::any_of(layout->waves, [&](Digit d) { return d.axis == scan.getAxis(); });
    return bool(scan.getTotals()) != (form >= Form::Local && isShared)
               ? "has totals exactly where waves share its axis, and exchanges have been lowered"
               : "";
  }

  Fault checkOwn(block::ConvertOp convert) const {
    const Layout *from = block::layoutOf(convert.getInput());
    const Layout *to = block::layoutOf(convert.getType());
    return form >= Form::Local && from && !from->tradesInto(*to) && !from->gathersInto(*to)
               ? "would move elements between threads"
               : "";
  }

  Fault checkOwn(block::AllocOp alloc) const {
    if (!areDigits(alloc.getLayout().getValue().digits))
      return "has a layout with a digit that no axis has";
    return form >= Form::Allocated && !alloc.getOffset() ? "has no offset" : "";
  }

  Fault checkOwn(block::RingOp ring) const {
    if (!target->tma)
      return "needs TMA, which its target lacks";
    return form >= Form::Allocated && !ring.getOffset() ? "has no offset" : "";
  }

  Fault checkOwn(block::CopyOp copy) {
    if (!target->asyncCopy || (target->copiesInOrder() && !Kernel::facts(copy.getTensor()).small))
      return "needs direct copies, which its target lacks for this tensor";
    if (block::allocOf(copy.getBuffer()).getResident() && form >= Form::Expanded &&
        !(copy.getRing() && copy->getParentOfType<block::RoleOp>()))
      return "needs a ring and a producer";
    bool isProduced = block::allocOf(copy.getBuffer()).getProduced();
    return checkLayout(copy.getLayout().getValue(), tile::unionOfAxes(copy.getIndices().getTypes()),
                       isProduced ? Target::kProducerWaves : kernel.waves(), true);
  }

  Fault checkTma(Value tensor) const {
    return target->tma && isa<BlockArgument>(tensor) && Kernel::facts(tensor).aligned
               ? ""
               : "needs TMA, and a parameter that is known to be aligned";
  }

  Fault checkOwn(block::CopyBoxOp copy) const {
    if (form >= Form::Expanded && !(copy.getRing() && copy->getParentOfType<block::RoleOp>()))
      return "needs a ring and a producer";
    return checkTma(copy.getTensor());
  }

  Fault checkOwn(block::StoreOp store) const {
    if (!store.getStaging())
      return {};
    if (form < Form::Local || !block::layoutOf(store.getValue()) ||
        block::allocOf(store.getStaging()).getSlots() % kernel.waves() != 0 ||
        !block::allocOf(store.getStaging()).getFixed())
      return "needs a tile, and a fixed staging buffer with slots for each wave";
    return checkTma(store.getTensor());
  }

  Fault checkRingUse(Operation *op) const {
    return form >= Form::Expanded && !op->getParentOfType<block::RoleOp>() ? "needs a role" : "";
  }
  Fault checkOwn(block::AcquireOp acquire) const { return checkRingUse(acquire); }
  Fault checkOwn(block::ReleaseOp release) const { return checkRingUse(release); }

  Kernel kernel;
  Form form;
  const Target *target = nullptr;
  llvm::StringMap<int64_t> extents;
  DenseSet<StringAttr> opened;
  DenseSet<Type> types;
};
} // namespace

LogicalResult verifyForm(Kernel kernel, Form form, StringRef pass) {
  Checker checker(kernel, form);
  Operation *culprit = kernel.op;
  std::string fault = checker.checkKernel();
  if (fault.empty())
    kernel.body().walk<WalkOrder::PreOrder>([&](Operation *op) {
      fault = checker.check(culprit = op);
      return fault.empty() ? WalkResult::advance() : WalkResult::interrupt();
    });
  if (fault.empty())
    return form <= Form::Bound ? tile::verifyForm(kernel.op) : success();
  InFlightDiagnostic error = emitError(culprit->getLoc());
  error << "'" << culprit->getName() << "' op " << fault;
  error.attachNote(kernel->getLoc()) << pass << " takes " << describe(form);
  return error;
}

} // namespace hkc
