// Checks the wave dialect's types and attributes.

#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Wave/Wave.h"

using namespace mlir;

namespace hkc::wave {

using Complain = function_ref<InFlightDiagnostic()>;

constexpr int64_t kLongestVector = 1024, kMostThreads = 1024, kLongestBoxSide = 256;

bool isScalar(Type type) { return type.isIntOrFloat() && tile::hasFormat(type); }

bool isData(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return isScalar(type);
  return vector.getRank() == 1 && !vector.isScalable() && vector.getDimSize(0) <= kLongestVector &&
         isScalar(vector.getElementType());
}

int64_t lengthOf(Type data) {
  auto vector = dyn_cast<VectorType>(data);
  return vector ? vector.getNumElements() : 1;
}

LogicalResult VariableType::verify(Complain emitError, int64_t count, Type valueType) {
  if (count < 0 || count > tile::maxAxisSize || !isData(valueType))
    return emitError() << "a variable holds 0 to " << tile::maxAxisSize << " scalars or vectors";
  return success();
}

LogicalResult PointerType::verify(Complain emitError, Type elementType, Access) {
  if (!isScalar(elementType))
    return emitError() << "a pointer leads to scalars";
  return success();
}

LogicalResult TensorMapType::verify(Complain emitError, ArrayRef<int64_t> dims,
                                    ArrayRef<int64_t> box, int64_t swizzle) {
  if (dims.size() < 2 || dims.size() > 5 ||
      !std::ranges::is_permutation(dims, llvm::to_vector(llvm::seq<int64_t>(int64_t(dims.size())))))
    return emitError() << "a tensor map lists each of 2 to 5 dimensions once";
  if (box.size() != dims.size() ||
      llvm::any_of(box, [](int64_t side) { return side < 1 || side > kLongestBoxSide; }))
    return emitError() << "a box has a side of 1 to " << kLongestBoxSide << " for each dimension";
  if (!llvm::is_contained({0, 32, 64, 128}, swizzle))
    return emitError() << "a swizzle has 0, 32, 64 or 128 bytes";
  return success();
}

LogicalResult ArgumentAttr::verify(Complain emitError, ArgumentKind kind, StringAttr parameter,
                                   int64_t dim) {
  using enum ArgumentKind;
  bool named = llvm::is_contained({Pointer, Stride, Value, TensorMap}, kind);
  if (named != bool(parameter))
    return emitError() << "'" << stringifyEnum(kind) << "' names " << (named ? "a" : "no")
                       << " parameter";
  int64_t most = kind == Stride || kind == Bound ? INT16_MAX : kind == Duties;
  if (dim < 0 || dim > most)
    return emitError() << "'" << stringifyEnum(kind) << "' has no dim " << dim;
  return success();
}

LogicalResult WorkgroupAttr::verify(Complain emitError, int64_t threads, int64_t waves,
                                    int64_t sharedBytes, int64_t occupancy) {
  if (threads < 1 || threads > kMostThreads || waves < 1 || waves > threads)
    return emitError() << "a workgroup has 1 to " << kMostThreads << " threads, in whole waves";
  if (sharedBytes < 0 || sharedBytes > INT32_MAX || occupancy < 1 || occupancy > kMostThreads)
    return emitError() << "the shared bytes or the occupancy are out of range";
  return success();
}

} // namespace hkc::wave
