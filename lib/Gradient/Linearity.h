// Whether results are linear in a sum, and the types of gradients.

#ifndef HKC_LIB_GRADIENT_LINEARITY_H
#define HKC_LIB_GRADIENT_LINEARITY_H

#include "hkc/Loops/Cancellation.h"

namespace hkc::gradient {

using namespace loops;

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

} // namespace hkc::gradient

#endif
