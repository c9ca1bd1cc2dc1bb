// What a program's views mean, on the host's memory.

#ifndef HKC_INTERPRETER_VIEWS_H
#define HKC_INTERPRETER_VIEWS_H

#include "Machine.h"
#include "hkc/Dialect/Tile/Tile.h"

namespace hkc::interpreter {

/// "[2, 3]".
std::string spell(llvm::ArrayRef<int64_t> shape);

using Evaluate = llvm::function_ref<std::vector<int64_t>(mlir::ValueRange)>;

/// Applies a `tile.view`, `tile.reshape` or `tile.permute` to `memory`, or reports why it cannot.
mlir::LogicalResult applyView(mlir::Operation *op, Evaluate evaluate, Memory &memory);

/// The one element of `memory`, unless it comes from one that nothing wrote.
mlir::FailureOr<Bits> readElement(tile::ReadOp op, const Memory &memory,
                                  const UnwrittenReads &unwritten);

} // namespace hkc::interpreter

#endif
