// What can be proved about how results depend on a value.

#ifndef HKC_LIB_GRADIENT_LINEARITY_H
#define HKC_LIB_GRADIENT_LINEARITY_H

#include "hkc/Loops/Axes.h"

namespace hkc::gradient {

using namespace loops;

bool isSum(mlir::Operation *op);
inline bool isFloat(mlir::Value value) { return mlir::isa<mlir::FloatType>(elementOf(value)); }
/// The type in which the gradient of such elements is computed.
mlir::Type gradientType(mlir::Type element);

/// The values that are in proportion to sums over `axis`, or to `seeds`, if nothing else becomes of
/// those: then adding up the results of its tiles gives that of the whole axis. With
/// `allowsExtremes`, it may also be crossed by `max` and `min`.
std::optional<llvm::DenseSet<mlir::Value>> findPartialSums(mlir::Operation *scope,
                                                           mlir::StringAttr axis,
                                                           mlir::ValueRange seeds = {},
                                                           bool allowsExtremes = false);

/// For `sum(where(x == max(x), 0, exp(x - max(x))))`, the sum that counts those ties; else null.
/// Such a sum is that of all the exponentials, less the count.
mlir::Value tiesLeftOutOf(mlir::Operation *sum);

/// Whether no effect among `ops` would change if `peak` had been larger. `isActive` is false of the
/// values that have no derivative.
bool cancels(mlir::Value peak, llvm::ArrayRef<mlir::Operation *> ops,
             llvm::function_ref<bool(mlir::Value)> isActive);

} // namespace hkc::gradient

#endif
