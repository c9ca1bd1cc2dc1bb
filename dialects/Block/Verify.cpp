// Verifies each op and attribute by itself. What depends on the kernel's target or schedule, or on
// which passes have run, is checked in lib/Analysis/Forms.cpp.

#include "hkc/Dialect/Block/Block.h"
#include "hkc/Dialect/Tile/Numbers.h"

using namespace mlir;
using hkc::tile::axesOf;
using hkc::tile::elementOf;
using hkc::tile::MapKind;

namespace hkc::block {

using Error = function_ref<InFlightDiagnostic()>;

constexpr double kMostElements = 1 << 30;
/// Sixteen bytes of the narrowest type.
constexpr uint64_t kWidestAccess = 32;

static LogicalResult verifyDigits(Error error, ArrayRef<Digit> digits) {
  double count = 1;
  for (auto [place, digit] : llvm::enumerate(digits)) {
    count *= double(digit.extent);
    if (!digit.replicates() && llvm::is_contained(digits.take_front(place), digit))
      return error() << "a digit of '" << digit.axis << "' stands twice";
  }
  return count <= kMostElements ? success() : error() << "a layout has at most 2^30 elements";
}

LogicalResult LayoutAttr::verify(Error error, Layout layout) {
  Digits all = layout.registers;
  all.append(layout.lanes);
  all.append(layout.waves);
  if (failed(verifyDigits(error, all)))
    return failure();
  if (llvm::any_of(
          ArrayRef(all).drop_front(layout.registers.size()).drop_back(!layout.waves.empty()),
          [](const Digit &digit) { return digit.extent != 2; }))
    return error() << "lanes and waves hold binary digits only, but for the waves' last";
  if (llvm::any_of(layout.registers, std::mem_fn(&Digit::replicates)))
    return error() << "registers hold no copies";
  if (!llvm::isPowerOf2_64(layout.vector) ||
      uint64_t(layout.vector) > uint64_t(SharedLayout{layout.registers}.linearElements()))
    return error() << "a vector is some of the first binary digits of the registers";
  if (layout.sliceBegin < 0 || layout.sliceBegin > tile::maxAxisSize)
    return error() << "a slice begins inside its axis";
  return success();
}

LogicalResult SharedAttr::verify(Error error, SharedLayout layout) {
  if (llvm::any_of(layout.digits, std::mem_fn(&Digit::replicates)))
    return error() << "a buffer holds no copies";
  for (auto [bit, flips] : llvm::enumerate(layout.swizzle))
    if (bit > 30 || flips >> bit != 0)
      return error() << "a bit of an offset flips only lower bits";
  return verifyDigits(error, layout.digits);
}

LogicalResult StepAttr::verify(Error error, int64_t stage, int64_t, bool) {
  if (stage < -kMostStages - 1 || stage > 1)
    return error() << "an op runs from " << kMostStages + 1 << " iterations early to one late";
  return success();
}

LogicalResult PlanAttr::verify(Error error, int64_t slots, bool, bool) {
  if (slots < 1 || slots > kMostStages)
    return error() << "a buffer has from 1 to " << kMostStages << " slots";
  return success();
}

LogicalResult BufferType::verify(Error error, Type element) {
  return tile::hasFormat(element) ? success() : error() << "a buffer holds numbers";
}

static bool isFloatMap(Operation *op, ArrayRef<MapKind> kinds) {
  auto map = dyn_cast<tile::MapOp>(op);
  return map && map.getKindAttr() && llvm::is_contained(kinds, map.getKind()) &&
         isa<FloatType>(elementOf(map.getType()));
}

static bool pinsResults(Operation *loop, Attribute value) {
  auto positions = dyn_cast<DenseI64ArrayAttr>(value);
  return positions && llvm::all_of(positions.asArrayRef(), [&](uint64_t position) {
           return position < loop->getNumResults() && layoutOf(loop->getResult(position));
         });
}

LogicalResult BlockDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  bool isLoop = isa<scf::ForOp>(op), isUnit = isa<UnitAttr>(value), fits = false;
  if (name == kFused || name == kUsuallyOne)
    fits = isUnit && isFloatMap(op, name == kFused ? MapKind::Add : MapKind::Mul);
  else if (name == kSummed)
    fits = isUnit && isFloatMap(op, {MapKind::Exp, MapKind::Exp2, MapKind::Sigmoid});
  else if (name == kRarely || name == kPredicated)
    fits = isUnit && isFloatMap(op, MapKind::Select);
  else if (name == kKept)
    fits = isUnit && isa<tile::MapOp>(op);
  else if (name == kParallel || name == kUnrolled)
    fits = isUnit && isLoop;
  else if (name == kTurns)
    fits = isLoop && isa<BoolAttr>(value);
  else if (name == kPinned)
    fits = isLoop && pinsResults(op, value);
  else if (name == kPlan)
    fits = isLoop && isa<PlanAttr>(value);
  else if (name == kStep)
    fits = isa<StepAttr>(value);
  return fits ? success()
              : op->emitOpError("cannot hold ") << value << " as " << attribute.getName();
}

static bool hasAxis(Value value, StringRef axis) {
  return llvm::is_contained(axesOf(value.getType()), axis);
}

static bool areAll(ValueRange values, unsigned bits) {
  return llvm::all_of(values.getTypes(),
                      [&](Type type) { return elementOf(type).isSignlessInteger(bits); });
}

static bool isSubset(ArrayRef<StringAttr> part, ArrayRef<StringAttr> whole) {
  return llvm::all_of(part, [&](StringAttr axis) { return llvm::is_contained(whole, axis); });
}

static LogicalResult verifyLine(Operation *op, unsigned bits) {
  Value result = op->getResult(0);
  if (axesOf(result.getType()).size() != 1 || !areAll(result, bits) || layoutOf(result))
    return op->emitOpError("should give i") << bits << " along one axis, with no layout";
  return success();
}

LogicalResult PositionOp::verify() { return verifyLine(*this, 64); }

LogicalResult LiveOp::verify() {
  if (!llvm::isPowerOf2_64(getGroup()) || getKept() > getGroup())
    return emitOpError("keeps some of each group, whose size is a power of two");
  return verifyLine(*this, 1);
}

/// `axes` are those of the elements that are accessed.
template <class Op>
static LogicalResult verifyAccess(Op op, ArrayRef<StringAttr> axes) {
  unsigned rank = op.getTensor().getType().getRank();
  if (op.getIndices().size() != rank || !areAll(op.getIndices(), 64))
    return op.emitOpError("needs ") << rank << " indices of i64";
  if (!areAll(op.getMasks(), 1) || !isSubset(tile::unionOfAxes(op.getMasks().getTypes()), axes))
    return op.emitOpError("needs masks of i1, along the axes that it accesses");
  return success();
}

template <class Op>
static LogicalResult verifyTransfer(Op op, Value value) {
  SmallVector<StringAttr> axes = tile::unionOfAxes(op.getIndices().getTypes());
  if (failed(verifyAccess(op, axes)))
    return failure();
  if (axesOf(value.getType()) != ArrayRef(axes) ||
      elementOf(value.getType()) != elementOf(op.getTensor().getType()))
    return op.emitOpError("should move ")
           << tile::valueType(axes, elementOf(op.getTensor().getType()));
  uint64_t width = op.getWidth(), bits = elementOf(value.getType()).getIntOrFloatBitWidth();
  if (!llvm::isPowerOf2_64(width) || width > kWidestAccess || width * bits > 4 * kWidestAccess ||
      (axes.empty() ? !op.getAlong().empty() : !hasAxis(value, op.getAlong())))
    return op.emitOpError("needs one of its axes to run along, in vectors of at most 16 bytes");
  return success();
}

LogicalResult LoadOp::verify() { return verifyTransfer(*this, getResult()); }

/// An op that takes a buffer finds its layout on the `block.alloc`.
static LogicalResult verifyBuffer(Operation *op, Value buffer, Type held = {}) {
  AllocOp alloc = allocOf(buffer);
  if (!alloc)
    return op->emitOpError("needs a block.alloc, or one of its slots");
  if (held && elementOf(held) != alloc.getType().getElementType())
    return op->emitOpError("needs a buffer of ") << elementOf(held);
  return success();
}

/// Pairs of four bits may land in a buffer of bytes.
static Type landing(Value tensor, Value buffer) {
  Type element = elementOf(tensor.getType());
  Type held = cast<BufferType>(buffer.getType()).getElementType();
  return element.getIntOrFloatBitWidth() == 4 && held.isUnsignedInteger(8) ? held : element;
}

LogicalResult StoreOp::verify() {
  if (getAdds() && !getStaging())
    return emitOpError("can add only through a staging buffer");
  if (getStaging() && failed(verifyBuffer(*this, getStaging(), getValue().getType())))
    return failure();
  return verifyTransfer(*this, getValue());
}

LogicalResult AtomicOp::verify() {
  Type element = elementOf(getTensor().getType());
  bool logs = tile::appendsToLog(getKind());
  size_t count = logs                                 ? std::max<size_t>(getValues().size(), 1)
                 : getKind() == tile::AtomicKind::Cas ? 2
                                                      : getKind() != tile::AtomicKind::Load;
  if (!tile::isDefinedOn(getKind(), element) || (logs && getIndices().size() != 1))
    return emitOpError("is not defined on ") << getTensor().getType();
  if (getValues().size() != count ||
      llvm::any_of(getValues().getTypes(), [&](Type type) { return elementOf(type) != element; }))
    return emitOpError("needs ") << count << " value(s) of the tensor's element type";
  if ((getAdds() || getWidth() > 1) &&
      (getKind() != tile::AtomicKind::Add || !getResult().use_empty()))
    return emitOpError("is marked as a sum whose result is not used");
  if (!llvm::isPowerOf2_64(getWidth()) || getWidth() * bytesOf(element) > 16)
    return emitOpError("has a width that no access has");
  SmallVector<StringAttr> axes = tile::unionOfAxes(getOperandTypes());
  if (axesOf(getType()) != ArrayRef(axes) || elementOf(getType()) != element ||
      (logs && !getResult().use_empty()))
    return emitOpError("should give ") << tile::valueType(axes, element);
  return verifyAccess(*this, axes);
}

LogicalResult ConvertOp::verify() {
  if (axesOf(getInput().getType()) != axesOf(getType()) ||
      elementOf(getInput().getType()) != elementOf(getType()) || !layoutOf(getType()))
    return emitOpError("must keep its operand's axes and element type, and give a layout");
  return success();
}

/// What `op` calls an axis of its operand.
static StringAttr renamed(RenameOp op, StringRef axis) {
  for (auto [from, to] : llvm::zip(op.getFrom().getAsValueRange<StringAttr>(), op.getTo()))
    if (from == axis)
      return cast<StringAttr>(to);
  return StringAttr::get(op.getContext(), axis);
}

Layout RenameOp::apply(Layout layout) {
  for (Digit &digit : llvm::concat<Digit>(layout.registers, layout.lanes, layout.waves))
    digit.axis = digit.replicates() ? digit.axis : renamed(*this, digit.axis).getValue();
  return layout;
}

LogicalResult RenameOp::verify() {
  auto axes = llvm::map_to_vector(getInput().getType().getAxes(),
                                  [&](StringAttr axis) { return renamed(*this, axis); });
  Type expected = tile::valueType(axes, getInput().getType().getElementType());
  if (const Layout *layout = layoutOf(getInput()); layout && layoutOf(getType()))
    expected = withLayout(expected, apply(*layout));
  if (getFrom().size() != getTo().size() || axesOf(expected).size() != axes.size() ||
      !isSubset(llvm::to_vector(getFrom().getAsRange<StringAttr>()),
                axesOf(getInput().getType())) ||
      getType() != expected)
    return emitOpError("should give its operand under the other name, as ") << expected;
  return success();
}

LogicalResult ReduceOp::verify() {
  Type element = elementOf(getType());
  if (getKind() == tile::ReduceKind::Argmax || element != elementOf(getInput().getType()) ||
      !tile::hasFormat(element) || !tile::hasArithmetic(tile::formatOf(element)))
    return emitOpError("should give the sum, the maximum or the minimum of numbers, in their type");
  for (StringAttr axis : axesOf(getType()))
    if (!hasAxis(getInput(), axis) && axis != kThreadAxis && axis != kWaveAxis)
      return emitOpError("gives axis ") << axis << ", which its operand lacks";
  if (getRowByRow() && (getKind() != tile::ReduceKind::Max || !element.isF32()))
    return emitOpError("goes row by row only for a maximum of f32");
  return success();
}

LogicalResult DotOp::verify() {
  if (getOuterAxis() == getInnerAxis() || !hasAxis(getResult(), getOuterAxis()) ||
      !hasAxis(getResult(), getInnerAxis()) || hasAxis(getResult(), getAxis()))
    return emitOpError("should give its outer and its inner axis, and not the summed one");
  if (bool(getIndex()) != bool(getKeptAxisAttr()) || bool(getIndex()) != bool(getWordAxisAttr()) ||
      (getIndex() && !hasAxis(getIndex(), getWordAxisAttr())))
    return emitOpError("needs 'keptAxis' and 'wordAxis' exactly if it has an index, along them");
  for (auto [operand, own] :
       {std::pair{getOuter(), getOuterAxis()}, {getInner(), getInnerAxis()}}) {
    if (isa<BufferType>(operand.getType())) {
      if (failed(verifyBuffer(*this, operand)))
        return failure();
      continue;
    }
    auto summed = llvm::filter_to_vector(axesOf(operand.getType()),
                                         [&](StringAttr a) { return !hasAxis(getResult(), a); });
    if (!hasAxis(operand, own) || summed.size() != 1 ||
        (summed[0] != getAxisAttr() && summed[0] != getKeptAxisAttr()))
      return emitOpError("needs an operand along '") << own << "' and the summed axis";
  }
  return success();
}

LogicalResult ScaledOp::verify() {
  if (!isa<Float8E8M0FNUType>(elementOf(getScales().getType())) ||
      axesOf(getScales().getType()) != axesOf(getType()))
    return emitOpError("needs scales of e8m0, along the axes of its data");
  if (!llvm::all_of(getResult().getUses(), [](OpOperand &use) {
        return isa<DotOp>(use.getOwner()) && use.getOperandNumber() < 2;
      }))
    return emitOpError("can only be an operand of a dot");
  return success();
}

LogicalResult FinishOp::verify() {
  if (!llvm::equal(getInputs().getTypes(), getOutputs().getTypes()) ||
      !llvm::all_of(getInputs(), [](Value input) { return input.getDefiningOp<DotOp>(); }))
    return emitOpError("should take the results of dots, and give the same types");
  return success();
}

LogicalResult AllocOp::verify() {
  if ((getFixed() || getResident()) && getLayout().getValue().digits.empty())
    return emitOpError("needs an axis for hardware to run along");
  if (getTurns() && (getSlots() != 1 || !(*this)->getParentOp()->hasAttr(kPlan)))
    return emitOpError("can turn only in a planned loop, which gives it its slots");
  return success();
}

LogicalResult SlotOp::verify() {
  return getBuffer().getDefiningOp<AllocOp>() ? success() : emitOpError("needs a block.alloc");
}

/// Whether a buffer has the axes of `type`, and those of `others`.
static LogicalResult verifyContents(Operation *op, Value buffer, Type type, ArrayAttr others = {}) {
  if (failed(verifyBuffer(op, buffer, type)))
    return failure();
  for (const Digit &digit : allocOf(buffer).getLayout().getValue().digits)
    if (!llvm::is_contained(axesOf(type), digit.axis) &&
        !(others && llvm::is_contained(others.getAsValueRange<StringAttr>(), digit.axis)))
      return op->emitOpError("has no position along the buffer's axis '") << digit.axis << "'";
  return success();
}

LogicalResult WriteOp::verify() { return verifyContents(*this, getBuffer(), getValue().getType()); }

LogicalResult WritePartOp::verify() {
  if (getBegins().size() != getAxes().size() ||
      !isSubset(llvm::to_vector(getAxes().getAsRange<StringAttr>()), axesOf(getValue().getType())))
    return emitOpError("needs a begin for each axis that it names, and a tile that has them");
  return verifyContents(*this, getBuffer(), getValue().getType());
}

LogicalResult ReadOp::verify() {
  Digit pair = allocOf(getBuffer()) ? pairDigitOf(*this) : Digit();
  if (pair.replicates())
    return verifyContents(*this, getBuffer(), getType());
  if (const Layout *layout = layoutOf(getType());
      layout && !llvm::is_contained(layout->registers, pair))
    return emitOpError("needs both elements of a byte in one lane");
  return verifyContents(*this, getBuffer(),
                        tile::valueType(axesOf(getType()), getBuffer().getType().getElementType()));
}

LogicalResult ScanOp::verify() {
  Type element = getType().getElementType();
  if (!hasAxis(getInput(), getAxis()) || !tile::hasFormat(element) ||
      !tile::hasArithmetic(tile::formatOf(element)) ||
      (getTotals() && (getTotals().getType().getElementType() != element ||
                       !hasAxis(getTotals(), kWaveAxis) || !layoutOf(getTotals()))))
    return emitOpError("should add numbers along one of their axes, after totals of their type");
  const Layout *layout = layoutOf(getType());
  if (layout &&
      (!llvm::isPowerOf2_64(layout->extent(getAxis())) || !wavesAreHighest(*layout, getAxis())))
    return emitOpError("needs binary digits along its axis, of which waves hold the highest");
  return success();
}

LogicalResult GatherOp::verify() {
  if (getPositions().size() != getAxes().size() || !areAll(getPositions(), 64) ||
      !isSubset(tile::unionOfAxes(getPositions().getTypes()), axesOf(getType())))
    return emitOpError(
        "needs an i64 position for each axis that it names, along its result's axes");
  return verifyContents(*this, getBuffer(), getType(), getAxes());
}

LogicalResult ScatterAddOp::verify() {
  ArrayRef<StringAttr> axes = getValue().getType().getAxes();
  if (!getValue().getType().getElementType().isInteger(32) || !areAll(getPosition(), 64) ||
      !areAll(getMasks(), 1) || !isSubset(tile::unionOfAxes(getOperandTypes()), axes))
    return emitOpError(
        "adds integers of 32 bits, at an i64 position and under masks of their axes");
  if (failed(verifyBuffer(*this, getBuffer(), getValue().getType())))
    return failure();
  return allocOf(getBuffer()).getFixed() ? success() : emitOpError("needs a fixed buffer");
}

LogicalResult CopyOp::verify() {
  SmallVector<StringAttr> axes = tile::unionOfAxes(getIndices().getTypes());
  if (failed(verifyAccess(*this, axes)) ||
      failed(verifyContents(*this, getBuffer(),
                            tile::valueType(axes, landing(getTensor(), getBuffer())))))
    return failure();
  if (getLayout().getValue().vector * bytesOf(getBuffer().getType()) != 16 ||
      allocOf(getBuffer()).getLayout().getValue().digits.empty())
    return emitOpError("moves vectors of 16 bytes");
  if (getRing() && !allocOf(getBuffer()).getResident())
    return emitOpError("can signal a ring only for a resident buffer");
  return success();
}

LogicalResult WaitOp::verify() { return verifyBuffer(*this, getBuffer()); }

LogicalResult CopyBoxOp::verify() {
  unsigned rank = getTensor().getType().getRank();
  if (getCorner().size() != rank || getAxes().size() != rank || rank < 2 || rank > 5)
    return emitOpError("needs a corner and an axis for each of 2 to 5 dimensions");
  if (failed(verifyContents(*this, getBuffer(), landing(getTensor(), getBuffer()), getAxes())))
    return failure();
  return allocOf(getBuffer()).getResident() ? success() : emitOpError("needs a resident buffer");
}

LogicalResult PrefetchOp::verify() {
  size_t rank = getTensor().getType().getRank();
  if (getCorner().size() != rank || getAlong() >= rank)
    return emitOpError("needs a corner in each dimension, and rows along one of them");
  return success();
}

LogicalResult StaggerOp::verify() {
  auto all = llvm::to_vector((*this)->getBlock()->getOps<StaggerOp>());
  if (all.size() % 2 != 0 || getEnd() != bool((llvm::find(all, *this) - all.begin()) % 2))
    return emitOpError("needs a beginning and then an end, in one block");
  return success();
}

LogicalResult ClusterOp::verify() {
  Operation *other = *this;
  do
    other = getComputes() ? other->getNextNode() : other->getPrevNode();
  while (other && !isa<DotOp, ClusterOp>(other));
  return isa_and_present<DotOp>(other)
             ? success()
             : emitOpError("must come before a dot if it computes, and else after one");
}

LogicalResult RoleOp::verify() {
  return (*this)->getNextNode() ? emitOpError("must end its kernel") : success();
}

static LogicalResult verifyRing(Operation *op) {
  return op->getOperand(0).getDefiningOp<RingOp>() ? success()
                                                   : op->emitOpError("needs a block.ring");
}

LogicalResult AcquireOp::verify() { return verifyRing(*this); }

LogicalResult ReleaseOp::verify() { return verifyRing(*this); }

} // namespace hkc::block
