// Reads what the launcher needs out of the tile dialect.

#ifndef HKC_SESSION_SIGNATURES_H
#define HKC_SESSION_SIGNATURES_H

#include "hkc/Bundle/Binding.h"
#include "hkc/Session/Session.h"

namespace hkc::driver {

using TileSizes = std::map<std::string, int64_t>;

HkcType runtimeTypeOf(mlir::Type type);

/// A scalar from outside the grid, as the host computes it.
llvm::Expected<bundle::Expr> hostExpression(mlir::Value value, const TileSizes &tileSizes = {});

/// Fills in the instance's `signatures` and `kernels`, for `entry` and all that it calls.
llvm::Error addSignatures(mlir::Operation *entry, Instance &instance);

/// Fuses the instance's module, derives its loops and expands it, and then adds the signatures.
llvm::Error expand(Instance &instance, llvm::StringRef entry, llvm::StringRef target);

/// The directives of the schedules that the cost model prices lowest for one launch of a kernel.
std::vector<std::string> cheapestSchedules(const Instance &instance, size_t kernel,
                                           const bundle::Binding &binding, size_t most);

/// Makes one case of a kernel's schedule its only schedule.
void applyCase(tile::KernelOp kernel, const ScheduleCase &chosen);

} // namespace hkc::driver

#endif
