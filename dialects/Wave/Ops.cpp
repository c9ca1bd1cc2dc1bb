// Checks the wave dialect's ops, and gives the effects that depend on their attributes.

#include "hkc/Dialect/Wave/Wave.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace hkc::wave {

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

static unsigned bitsOf(Type data) { return getElementTypeOrSelf(data).getIntOrFloatBitWidth(); }

/// An element takes at least a byte in registers.
static int64_t bytesOf(Type data) { return lengthOf(data) * std::max(1U, bitsOf(data) / 8); }

static LogicalResult require(Operation *op, bool holds, const Twine &message) {
  return holds ? success() : op->emitOpError(message);
}

//===- The kernel --------------------------------------------------------------------------===//

static bool suits(ArgumentKind kind, Type type) {
  switch (kind) {
  case ArgumentKind::Pointer:
    return isa<PointerType>(type);
  case ArgumentKind::TensorMap:
    return isa<TensorMapType>(type);
  case ArgumentKind::World:
    return isa<WorldType>(type);
  case ArgumentKind::Value:
    return isScalar(type);
  case ArgumentKind::Stride:
  case ArgumentKind::Bound:
    return type.isSignlessInteger(64);
  case ArgumentKind::Duties:
    return type.isUnsignedInteger(64);
  case ArgumentKind::Workgroups:
  case ArgumentKind::Page:
  case ArgumentKind::Point:
    return type.isUnsignedInteger(32);
  }
  return false;
}

/// The ops of other dialects serve more levels, and may use only a part of their freedom here.
static LogicalResult verifyMember(Operation *op) {
  if (isa<tile::ConstantOp, tile::MapOp, tile::ExternOp>(op))
    return require(op,
                   llvm::all_of(op->getOperandTypes(), isScalar) &&
                       llvm::all_of(op->getResultTypes(), isScalar),
                   "must work on scalars in a wave.kernel");
  if (isa<scf::ForOp, scf::IfOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp>(op))
    return require(op, op->getNumResults() == 0 && !(isa<scf::WhileOp>(op) && op->getNumOperands()),
                   "must keep what changes in variables in a wave.kernel");
  return require(op, isa_and_present<WaveDialect>(op->getDialect()) && !isa<KernelOp>(op),
                 "cannot stand in a wave.kernel");
}

LogicalResult KernelOp::verifyRegions() {
  if (getInputs().size() != getBody()->getNumArguments())
    return emitOpError("must say what is passed for each argument");
  bool endsInPoint = false;
  for (BlockArgument argument : getBody()->getArguments()) {
    ArgumentKind kind = cast<ArgumentAttr>(getInputs()[argument.getArgNumber()]).getKind();
    if (endsInPoint || !suits(kind, argument.getType()))
      return emitOpError("cannot take '")
             << stringifyEnum(kind) << "' as argument " << argument.getArgNumber() << ", of type "
             << argument.getType();
    endsInPoint = kind == ArgumentKind::Point;
  }
  if (endsInPoint != getTask().has_value())
    return emitOpError("must end its arguments with a point if, and only if, it is a task");
  return failure(
      getBody()->walk([](Operation *op) { return WalkResult(verifyMember(op)); }).wasInterrupted());
}

LogicalResult UnrollOp::verifyRegions() {
  return require(*this,
                 getBody()->getNumArguments() == 1 &&
                     getBody()->getArgument(0).getType().isUnsignedInteger(32),
                 "must count in one ui32");
}

SmallVector<Region *> UnrollOp::getLoopRegions() { return {&getRegion()}; }

//===- Registers and arithmetic ------------------------------------------------------------===//

static LogicalResult verifyIndexing(Operation *op, VariableType variable, size_t count, Type type) {
  size_t whole = variable.getCount() > 0;
  Type held = variable.getValueType();
  if (count != whole && (count != whole + 1 || !isa<VectorType>(held)))
    return op->emitOpError("cannot have ") << count << " indices into " << variable;
  Type found = count == whole ? held : getElementTypeOrSelf(held);
  if (found != type)
    return op->emitOpError("finds ") << found << " there, not " << type;
  return success();
}

LogicalResult GetOp::verify() {
  return verifyIndexing(*this, getVariable().getType(), getIndices().size(), getType());
}

LogicalResult SetOp::verify() {
  return verifyIndexing(*this, getVariable().getType(), getIndices().size(), getValue().getType());
}

static bool isPartOf(Type part, Type whole) {
  return isa<VectorType>(part) && getElementTypeOrSelf(part) == getElementTypeOrSelf(whole) &&
         lengthOf(part) <= lengthOf(whole) && bytesOf(part) % 4 == 0;
}

LogicalResult SetPartOp::verify() {
  return require(*this, isPartOf(getValue().getType(), getVariable().getType().getValueType()),
                 "needs whole registers of the variable's vectors");
}

LogicalResult MathOp::verify() {
  using enum MathKind;
  MathKind kind = getKind();
  Type type = getType();
  bool divides = llvm::is_contained({Divide, RemainderOf, Cdiv}, kind);
  bool isQuick = llvm::is_contained({QuickExp, QuickExp2, QuickSigmoid, QuickExp2Unless}, kind);
  SmallVector<Type, 3> expected(kind == Fused ? 3 : 2, type);
  if (kind == QuickExp2Unless)
    expected[0] = IntegerType::get(getContext(), 1);
  else if (isQuick || kind == Quiet || kind == Opaque)
    expected.pop_back();
  bool isDefined = isQuick || kind == LargerNumber          ? type.isF32()
                   : kind == UpperWord || kind == LowerWord ? type.isUnsignedInteger(32)
                   : divides ? type.isInteger()
                             : kind == Opaque || isa<FloatType>(type);
  if (!isDefined || !llvm::equal(getInputs().getTypes(), expected))
    return emitOpError("'") << stringifyEnum(kind) << "' is not defined on these types";
  return require(*this, divides || !getUniform(), "can be uniform only where it divides");
}

static bool repacks(RepackKind kind, TypeRange inputs, Type result) {
  auto isHalfOf = [](Type bytes, Type nibbles) {
    return bitsOf(bytes) == 4 && bitsOf(nibbles) == 4 && 2 * lengthOf(bytes) == lengthOf(nibbles);
  };
  switch (kind) {
  case RepackKind::ConvertPair:
    return llvm::all_of(inputs, llvm::IsaPred<Float32Type>) &&
           lengthOf(result) == int64_t(inputs.size()) &&
           (inputs.size() == 4 ? isa<Float8E4M3FNType, Float8E5M2Type>(getElementTypeOrSelf(result))
                               : inputs.size() == 2 &&
                                     isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(result)));
  case RepackKind::NibblePair:
    return inputs.size() == 2 && lengthOf(result) == 2 && getElementTypeOrSelf(result).isBF16() &&
           getElementTypeOrSelf(inputs[0]).isInteger(4) && lengthOf(inputs[0]) == 4 &&
           inputs[1].isUnsignedInteger(32);
  case RepackKind::SubtractPairs:
  case RepackKind::MultiplyPairs:
    return inputs.size() == 2 && lengthOf(result) == 2 && getElementTypeOrSelf(result).isBF16() &&
           inputs[0] == result && inputs[1] == result;
  case RepackKind::BitsAs:
    return inputs.size() == 1 && bytesOf(inputs[0]) == 4 && bytesOf(result) == 4;
  case RepackKind::PartOf:
    return inputs.size() == 2 && isPartOf(result, inputs[0]) && inputs[1].isUnsignedInteger(32);
  case RepackKind::NibbleAt:
    return inputs.size() == 2 && inputs[0] == result && isScalar(result) && bitsOf(result) == 4 &&
           inputs[1].isUnsignedInteger(32);
  case RepackKind::PackNibbles:
    return inputs.size() == 1 && isHalfOf(result, inputs[0]);
  case RepackKind::UnpackNibbles:
    return inputs.size() == 1 && isHalfOf(inputs[0], result);
  }
  return false;
}

LogicalResult RepackOp::verify() {
  return require(*this, repacks(getKind(), getInputs().getTypes(), getType()),
                 "'" + stringifyEnum(getKind()) + "' is not defined on these types");
}

LogicalResult DisguiseOp::verify() {
  Type input = getInput().getType();
  bool fits = getKind() == DisguiseKind::Afresh ? input.isUnsignedInteger(32) && getType() == input
              : getKind() == DisguiseKind::OneUnless ? input.isInteger(1) && getType().isF32()
                                                     : input.isF32() && getType().isF32();
  return require(*this, fits, "'" + stringifyEnum(getKind()) + "' is not defined on these types");
}

static void stays(Effects &effects) {
  effects.emplace_back(MemoryEffects::Write::get(), ProgramOrder::get());
}

void IdOp::getEffects(Effects &effects) {
  // A wave's number crosses lanes, so it must stay where they are all active.
  if (getKind() != IdKind::Lane && getKind() != IdKind::Workgroup)
    stays(effects);
}

//===- Memory ------------------------------------------------------------------------------===//

static LogicalResult verifyWidth(Operation *op, Type data) {
  return require(op, llvm::is_contained({1, 2, 4, 8, 16}, bytesOf(data)),
                 "moves 1, 2, 4, 8 or 16 bytes");
}

static LogicalResult verifyElements(Operation *op, PointerType pointer, Type data) {
  if (getElementTypeOrSelf(data) != pointer.getElementType())
    return op->emitOpError("cannot move ") << data << " through " << pointer;
  return verifyWidth(op, data);
}

LogicalResult LoadOp::verify() { return verifyElements(*this, getBase().getType(), getType()); }

LogicalResult StoreOp::verify() {
  return verifyElements(*this, getBase().getType(), getValue().getType());
}

LogicalResult AddVectorOp::verify() {
  auto type = dyn_cast<VectorType>(getValue().getType());
  if (!type || !type.getElementType().isF32() || !llvm::is_contained({2, 4}, type.getNumElements()))
    return emitOpError("adds two or four of f32");
  return verifyElements(*this, getBase().getType(), type);
}

LogicalResult StoreNibbleOp::verify() {
  if (bitsOf(getValue().getType()) != 4)
    return emitOpError("needs a 4-bit element");
  return verifyElements(*this, getBase().getType(), getValue().getType());
}

LogicalResult BufferLoadOp::verify() { return verifyWidth(*this, getType()); }

LogicalResult BufferStoreOp::verify() { return verifyWidth(*this, getValue().getType()); }

void LoadOp::getEffects(Effects &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), GlobalMemory::get());
}

void BufferLoadOp::getEffects(Effects &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), GlobalMemory::get());
}

void SharedReadOp::getEffects(Effects &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), SharedMemory::get());
  if (getExchange() != Exchange::Plain)
    stays(effects);
}

LogicalResult AtomicOp::verify() {
  size_t count = getKind() == AtomicKind::Cas ? 2 : getKind() != AtomicKind::Load;
  Type element = getBase().getType().getElementType();
  auto isElement = [&](Type type) { return type == element; };
  if (getValues().size() != count || !llvm::all_of(getValues().getTypes(), isElement) ||
      !llvm::all_of(getResultTypes(), isElement))
    return emitOpError("needs ") << count << " values of " << element << ", and gives one or none";
  if (getFlag() && getKind() != AtomicKind::Add && getKind() != AtomicKind::Wait)
    return emitOpError("can only add to a flag, or wait for it");
  return require(*this, bool(getWorld()) == (getFlag() || getKind() == AtomicKind::Wait),
                 "takes the world for flags and waits, and for nothing else");
}

LogicalResult LogOp::verify() {
  return require(*this,
                 !getWords().empty() && getBase().getType().getElementType().isSignlessInteger(64),
                 "needs a log of i64, and a message's number");
}

static LogicalResult verifyShared(Operation *op, Exchange exchange, Type data) {
  if (exchange != Exchange::Plain && (!isa<VectorType>(data) || bytesOf(data) < 8))
    return op->emitOpError("exchanges only vectors of 8 or 16 bytes");
  return verifyWidth(op, data);
}

LogicalResult SharedReadOp::verify() { return verifyShared(*this, getExchange(), getType()); }

LogicalResult SharedWriteOp::verify() {
  return verifyShared(*this, getExchange(), getValue().getType());
}

static LogicalResult verifyCorner(Operation *op, TensorMapType map, ValueRange corner) {
  return require(op, corner.size() == map.getDims().size(),
                 "needs a coordinate for each dimension");
}

LogicalResult TmaLoadOp::verify() { return verifyCorner(*this, getMap().getType(), getCorner()); }

LogicalResult TmaStoreOp::verify() { return verifyCorner(*this, getMap().getType(), getCorner()); }

//===- Matrix steps ------------------------------------------------------------------------===//

LogicalResult MmaOp::verify() {
  if (!isa<VectorType>(getAccumulator().getType().getValueType()))
    return emitOpError("accumulates in a vector");
  if (!getSelectors().empty() &&
      getSelectors().size() != (getOuterScale() ? 2U : bool(getPlaces())))
    return emitOpError("takes a selector for each of its scales or places, or none");
  return require(
      *this, bool(getOuterScale()) == bool(getInnerScale()) && !(getOuterScale() && getPlaces()),
      "takes a scale for both operands, or places, or neither");
}

LogicalResult AsyncMmaOp::verify() {
  VariableType accumulator = getAccumulator().getType();
  if (!isScalar(accumulator.getValueType()) || getWidth() % 8 != 0 ||
      int64_t(getWidth() / 2) > accumulator.getCount())
    return emitOpError("needs a width that 8 divides, and half as many scalars to accumulate in");
  Type outer = getOuter().getType();
  if (!outer.isUnsignedInteger(64) && (bytesOf(outer) != 16 || getOuterTransposed()))
    return emitOpError("takes its outer operand from shared memory, or as 16 bytes as they are");
  return require(*this, getSparse().empty() || getSparse().size() == 2,
                 "takes both the places and their lanes, or neither");
}

LogicalResult MatrixDescriptorOp::verify() {
  return require(*this, llvm::is_contained({32U, 64U, 128U}, getRow()),
                 "needs rows of 32, 64 or 128 bytes");
}

} // namespace hkc::wave
