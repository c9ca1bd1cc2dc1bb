// Where a point's element lies, in a tensor or in a shared buffer.

#ifndef HKC_DISTRIBUTION_ADDRESSES_H
#define HKC_DISTRIBUTION_ADDRESSES_H

#include "hkc/Distribution/Elements.h"

namespace hkc {

/// Where an access goes: an offset in elements, in a part that lanes share and one of their own.
struct Address {
  Expr uniform, varying, uniformMask, mask;
  /// Neither part is negative where the masks hold.
  bool splits = true;
  /// What `varying` is the sum of: the offset of the lane's first register, and the rest.
  Expr threads, own;
};

/// The operands of an access through a pointer.
struct PointerAccess {
  mlir::Value base, offset, live;
};

/// Whether two elements of the tensor share a byte.
bool isPacked(mlir::Value tensor);
const SharedLayout &sharedLayoutOf(mlir::Value buffer);
wave::Exchange exchangeOf(const CopyAtom &atom);

class Addresses {
public:
  Addresses(Kernel kernel, WaveBuilder &b, IndexAnalysis &index, Frame &frame, Fragments &fragments,
            Elements &elements)
      : kernel(kernel), b(b), index(index), frame(frame), fragments(fragments), elements(elements) {
  }

  /// `type` is that of the offsets: `ui32` or `ui64`.
  Address locate(mlir::Value tensor, mlir::ValueRange indices, mlir::ValueRange masks, Point &point,
                 mlir::Type type);
  Expr toBytes(Expr count, mlir::Value tensor);
  PointerAccess throughPointer(mlir::Value tensor, const Address &address);

  /// Gives a buffer or a ring of `bytes` its address.
  void place(mlir::Value placed, int64_t offset, int64_t bytes, const llvm::Twine &name);
  Expr baseOf(mlir::Value buffer);
  /// The bits that `swizzle` flips in `offset`.
  Expr swizzled(Expr offset, llvm::ArrayRef<uint32_t> swizzle);
  Expr inShared(Expr base, const SharedLayout &shared, int bytes, llvm::ArrayRef<Counter> threads,
                llvm::ArrayRef<Counter> registers);
  /// Moves the registers that `outer` does not count, between `value` and a buffer at `base`: into
  /// `fragment`, or without one out of `value`.
  void transfer(mlir::Value value, mlir::Value fragment, Expr base, const SharedLayout &shared,
                const Point &outer);

private:
  Kernel kernel;
  WaveBuilder &b;
  IndexAnalysis &index;
  Frame &frame;
  Fragments &fragments;
  Elements &elements;
};

} // namespace hkc

#endif
