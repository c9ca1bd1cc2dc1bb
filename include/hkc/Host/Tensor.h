// A row-major tensor that owns its host memory.

#ifndef HKC_HOST_TENSOR_H
#define HKC_HOST_TENSOR_H

#include "hkc/Bundle/Expr.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <cstdlib>
#include <memory>

namespace hkc {

using Shape = std::vector<int64_t>;

/// "[2, 3]".
std::string describeShape(llvm::ArrayRef<int64_t> shape);
/// The same for the index of an element, which is given in row-major order.
std::string describeIndex(const Shape &shape, int64_t flat);

/// The bytes of a row-major tensor, unless a dimension is negative or they overflow.
std::optional<int64_t> byteCount(int elementBits, llvm::ArrayRef<int64_t> shape);

class Tensor {
public:
  /// Filled with zeros, and aligned like device memory, so that a copy there suits the same
  /// variants. Pages that are never touched cost nothing.
  static llvm::Expected<Tensor> create(HkcType type, Shape shape);

  HkcType type() const { return elementType; }
  const Shape &shape() const { return dimensions; }
  int64_t size() const { return count; }
  llvm::MutableArrayRef<char> bytes() const { return storage; }
  HkcTensor view() const;

  bundle::Word get(int64_t index) const;
  void set(int64_t index, bundle::Word value);
  /// Exact, except for integers past 2^53.
  double number(int64_t index) const { return bundle::toDouble(elementType, get(index)); }

  /// By the language's conversion. To its own type, a copy.
  llvm::Expected<Tensor> convert(HkcType to) const;

  /// Values that depend only on the seed and the type: floats of about unit size, and integers
  /// small enough to serve as indices and lengths.
  void fillRandomly(uint64_t seed);
  /// NaN where the type has it, and otherwise an unlikely number.
  void poison();
  bundle::Word poisonValue() const;

private:
  Tensor() = default;

  struct Free {
    void operator()(void *memory) const { std::free(memory); }
  };
  HkcType elementType = HKC_F32;
  int elementBits = 0;
  Shape dimensions;
  int64_t count = 0;
  std::unique_ptr<void, Free> allocation;
  llvm::MutableArrayRef<char> storage;
};

/// With all its digits.
std::string describeElement(const Tensor &tensor, int64_t index);

} // namespace hkc

#endif
