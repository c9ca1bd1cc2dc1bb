// Element access, conversion and filling of host tensors.

#include "hkc/Host/Tensor.h"

#include "hkc/Host/Errors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Alignment.h"
#include "llvm/Support/Format.h"

#include <bit>
#include <cstring>
#include <random>

#include <unistd.h>

using namespace llvm;
using namespace hkc;
using bundle::Word;

static_assert(std::endian::native == std::endian::little, "GPUs, and this file, assume it");

std::string hkc::describeShape(ArrayRef<int64_t> shape) {
  return "[" + join(map_range(shape, [](int64_t size) { return std::to_string(size); }), ", ") +
         "]";
}

std::string hkc::describeElement(const Tensor &tensor, int64_t index) {
  if (bundle::isFloat(tensor.type())) {
    std::string text;
    raw_string_ostream(text) << format("%.*g", tensor.type() == HKC_F64 ? 17 : 9,
                                       tensor.number(index));
    return text;
  }
  bundle::Word bits = tensor.get(index);
  return bundle::isSigned(tensor.type()) ? std::to_string(int64_t(bits)) : std::to_string(bits);
}

std::string hkc::describeIndex(const Shape &shape, int64_t flat) {
  Shape index(shape.size());
  for (size_t dim = shape.size(); dim-- > 0; flat /= shape[dim])
    index[dim] = flat % shape[dim];
  return describeShape(index);
}

std::optional<int64_t> hkc::byteCount(int elementBits, ArrayRef<int64_t> shape) {
  // An empty tensor's other dimensions count too, since its strides are their products.
  int64_t bits = elementBits;
  for (int64_t size : shape)
    if (size < 0 || MulOverflow(bits, std::max<int64_t>(size, 1), bits))
      return std::nullopt;
  return is_contained(shape, 0) ? 0 : divideCeilSigned(bits, 8);
}

Expected<Tensor> Tensor::create(HkcType type, Shape shape) {
  constexpr size_t alignment = 256;
  if (shape.size() > HKC_MAX_RANK)
    return fault("a tensor may have " + Twine(HKC_MAX_RANK) + " dimensions, but this one has " +
                 Twine(shape.size()));
  Tensor tensor;
  tensor.elementType = type;
  tensor.elementBits = bundle::typeBits(type);
  std::optional<int64_t> bytes = byteCount(tensor.elementBits, shape);
  if (bytes && *bytes / sysconf(_SC_PAGESIZE) < sysconf(_SC_PHYS_PAGES))
    tensor.allocation.reset(std::calloc(*bytes + alignment, 1));
  if (!bytes || !tensor.allocation)
    return fault("a tensor of " + StringRef(bundle::typeName(type)) + describeShape(shape) +
                 " does not fit in this machine's memory");
  char *start = static_cast<char *>(tensor.allocation.get());
  tensor.storage = {start + offsetToAlignedAddr(start, Align(alignment)), size_t(*bytes)};
  tensor.count = product_of(shape);
  tensor.dimensions = std::move(shape);
  return tensor;
}

HkcTensor Tensor::view() const {
  return hkcTensor(storage.data(), elementType, int32_t(dimensions.size()), dimensions.data());
}

Word Tensor::get(int64_t index) const {
  Word bits = 0;
  if (elementBits == 4)
    bits = uint8_t(storage[index / 2]) >> (index % 2 * 4);
  else
    std::memcpy(&bits, &storage[index * (elementBits / 8)], elementBits / 8);
  return elementType == HKC_BOOL ? Word(bits != 0) : bundle::normalize(elementType, bits);
}

void Tensor::set(int64_t index, Word value) {
  if (elementBits == 4) {
    int64_t shift = index % 2 * 4;
    char &pair = storage[index / 2];
    pair = char((pair & ~(0xF << shift)) | ((value & 0xF) << shift));
  } else {
    std::memcpy(&storage[index * (elementBits / 8)], &value, elementBits / 8);
  }
}

Expected<Tensor> Tensor::convert(HkcType to) const {
  HKC_LET(result, create(to, dimensions));
  if (to == elementType)
    copy(storage, result.storage.begin());
  else
    for (int64_t i = 0; i < count; ++i)
      result.set(i, bundle::convert(elementType, to, get(i)));
  return std::move(result);
}

void Tensor::fillRandomly(uint64_t seed) {
  // The engine's output is fixed by the standard; that of the distributions is not.
  std::mt19937_64 engine(seed);
  constexpr Word indexRange = 32, e8m0One = 127;
  for (int64_t i = 0; i < count; ++i) {
    Word bits = engine();
    if (elementType == HKC_E8M0)
      set(i, e8m0One - 2 + bits % 5);
    else if (elementType == HKC_BOOL)
      set(i, bits & 1);
    else if (elementBits == 4 || elementType == HKC_I8 || elementType == HKC_U8)
      set(i, bits);
    else if (!bundle::isFloat(elementType))
      set(i, bits % indexRange);
    else // The sum of two uniform numbers, between -2 and 2.
      set(i, bundle::fromDouble(elementType,
                                (double(int32_t(bits)) + double(int32_t(bits >> 32))) * 0x1p-31));
  }
}

static int poisonByte(HkcType type) {
  if (type == HKC_F8E4M3FNUZ || type == HKC_F8E5M2FNUZ)
    return 0x80;
  if (type == HKC_BOOL)
    return 1;
  return bundle::isFloat(type) ? 0xFF : 0xA5;
}

void Tensor::poison() { std::memset(storage.data(), poisonByte(elementType), storage.size()); }

Word Tensor::poisonValue() const {
  return bundle::normalize(elementType, poisonByte(elementType) * (~Word(0) / 0xFF));
}
