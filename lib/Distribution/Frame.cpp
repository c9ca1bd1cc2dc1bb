// The wave kernel's arguments, and the thread's place in a layout.

#include "hkc/Distribution/Frame.h"

#include "hkc/Analysis/Ordering.h"

using namespace mlir;
using hkc::wave::ArgumentKind;

namespace hkc {

Frame::Frame(Kernel kernel, WaveBuilder &b) : kernel(kernel), b(b) {
  auto size = b.getAttr<wave::WorkgroupAttr>(
      kernel.waves() * kernel.target().waveSize, kernel.waves(), kernel.sharedBytes(),
      std::max<int64_t>(kernel.schedule().getOccupancy(), 1));
  result = wave::KernelOp::create(b, kernel->getSymName(), kernel.target().name, size,
                                  b.getArrayAttr({}), wave::TaskLevelAttr());
  for (NamedAttribute attribute : kernel.op->getDiscardableAttrs())
    if (isa_and_present<HkcDialect>(attribute.getNameDialect()))
      result->setDiscardableAttr(attribute.getName(), attribute.getValue());
  b.createBlock(&result.getRegion());
  for (Value parameter : kernel.body().getArguments())
    addParameter(parameter);
  lane = b.make<wave::IdOp>(b.u32Type, wave::IdKind::Lane).named("lane");
  wave = b.make<wave::IdOp>(b.u32Type, wave::IdKind::Wave).named("wave");
}

Value Frame::argument(Type type, const Twine &name, ArgumentKind kind, Value parameter,
                      int64_t dim) {
  auto description = b.getAttr<wave::ArgumentAttr>(
      kind, parameter ? kernel.parameter(parameter).getName() : nullptr, dim);
  SmallVector<Attribute> inputs(result.getInputs().getValue());
  for (auto [input, known] : llvm::zip(inputs, result.getBody()->getArguments()))
    if (input == description && known.getType() == type)
      return known;
  inputs.push_back(description);
  result.setInputsAttr(b.getArrayAttr(inputs));
  return result.getBody()->addArgument(type, withName(b.getLoc(), name));
}

void Frame::addParameter(Value parameter) {
  StringRef name = kernel.parameter(parameter).getName();
  auto tensor = dyn_cast<tile::TensorType>(parameter.getType());
  if (!tensor) {
    parameters.push_back(argument(parameter.getType(), name, ArgumentKind::Value, parameter));
    return;
  }
  bool othersWrite = mayChange(parameter) || tile::isMarked(parameter, tile::kSymmetric);
  wave::Access access = Kernel::isWritten(parameter) ? wave::Access::Written
                        : othersWrite                ? wave::Access::Read
                                                     : wave::Access::Constant;
  parameters.push_back(argument(b.getType<wave::PointerType>(storageOf(tensor), access), name,
                                ArgumentKind::Pointer, parameter));
  for (unsigned dim = 0; dim < tensor.getRank(); ++dim)
    if (int(dim) != Kernel::facts(parameter).unitDim)
      strides[{parameter, dim}] =
          argument(b.i64Type, name + "_stride" + Twine(dim), ArgumentKind::Stride, parameter, dim);
}

Value Frame::world() {
  return argument(b.getType<wave::WorldType>(), "world", ArgumentKind::World);
}

void Frame::addProducer(int64_t occupancy) {
  wave::WorkgroupAttr size = result.getWorkgroup();
  result.setWorkgroupAttr(b.getAttr<wave::WorkgroupAttr>(
      (size.getWaves() + Target::kProducerWaves) * kernel.target().waveSize, size.getWaves(),
      size.getSharedBytes(), std::max(size.getOccupancy(), occupancy)));
}

SmallVector<Counter, 2> Frame::threadCounters(const Layout &layout) const {
  return {{wave, layout.waves}, {lane, layout.lanes}};
}

Expr Frame::isOwner(const Layout *layout) const {
  auto copies = [](ArrayRef<Digit> digits) {
    int64_t bits = 0;
    for (auto [bit, digit] : llvm::enumerate(digits))
      bits |= digit.replicates() ? int64_t(llvm::PowerOf2Ceil(digit.extent) - 1) << bit : 0;
    return bits;
  };
  if (!layout)
    return (lane | wave).equals(0);
  return ((lane & copies(layout->lanes)) | (wave & copies(layout->waves))).equals(0);
}

std::pair<Expr, Expr> Frame::position(StringRef axis, const Point &point) {
  auto weight = [&](const Digit &digit) { return digit.axis == axis ? digit.stride : 0; };
  Expr thread = b.project(threadCounters(*point.layout), weight).named(axis + "_lane");
  Expr own = b.project(point.registers, weight);
  if (axis == point.layout->sliceAxis)
    own = own + point.layout->sliceBegin;
  if (axis == point.flippedAxis)
    return {((thread + own) ^ point.flips).named(axis + "_source"), b.u32(0)};
  return {thread, own};
}

} // namespace hkc
