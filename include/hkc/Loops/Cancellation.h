// Proves that a maximum is subtracted only to keep exponentials in range.

#ifndef HKC_LOOPS_CANCELLATION_H
#define HKC_LOOPS_CANCELLATION_H

#include "hkc/Loops/Axes.h"

namespace hkc::loops {

/// For `sum(where(x == max(x), 0, exp(x - max(x))))`, the sum that counts those ties; else null.
/// Such a sum is that of all the exponentials, less the count.
mlir::Value tiesLeftOutOf(mlir::Operation *sum);

/// Whether no effect among `ops` would change if `peak` were larger. An op that does not matter is
/// taken to stay as it is.
bool cancels(mlir::Value peak, llvm::ArrayRef<mlir::Operation *> ops,
             llvm::function_ref<bool(mlir::Operation *)> matters);

} // namespace hkc::loops

#endif
