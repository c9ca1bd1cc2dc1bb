// Converts between a file's type and a parameter's. Rounding is expected, and overflow is refused.

#ifndef HKC_HOST_CONVERSION_H
#define HKC_HOST_CONVERSION_H

#include "hkc/Host/Tensor.h"

namespace hkc {

/// Whether the conversion would wrap, saturate, make an infinity or lose a NaN.
bool overflows(HkcType from, HkcType to, bundle::Word value);

llvm::Expected<Tensor> convertInput(llvm::StringRef name, const Tensor &stored, HkcType to);

/// How a result goes back to a file that holds `stored`, of the same shape and another type.
struct WriteBack {
  /// `stored` was the input, so the elements that did not change keep its values.
  bool wasRead = false;
  /// Otherwise it gives way to a type that holds every element exactly.
  bool keepsType = false;
};
llvm::Expected<Tensor> convertResult(llvm::StringRef name, const Tensor &result,
                                     const Tensor &stored, WriteBack how);

} // namespace hkc

#endif
