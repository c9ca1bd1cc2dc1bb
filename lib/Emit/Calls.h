// The function of the prelude that each op of the wave dialect is printed as.

#ifndef HKC_LIB_EMIT_CALLS_H
#define HKC_LIB_EMIT_CALLS_H

#include "hkc/Dialect/Wave/Wave.h"
#include "hkc/Target/Target.h"

namespace hkc {

/// With its template arguments. The op's operands are its arguments, in their order.
std::string calleeOf(mlir::Operation *op);

/// For `wave.mma` and `wave.async_mma`, whose functions the target writes. Fails if the target has
/// no such atom.
mlir::FailureOr<Helper> defineMatrixStep(mlir::Operation *op, const Target &target);

} // namespace hkc

#endif
