// Temps that hold constants, such as a model's weights.

#ifndef HKC_DIALECT_TILE_CONTENTS_H
#define HKC_DIALECT_TILE_CONTENTS_H

#include "hkc/Dialect/Tile/Tile.h"

namespace hkc::tile {

/// On a `tile.temp`: its elements, `dense` or `dense_resource`. Nothing may write such a temp.
constexpr llvm::StringLiteral kContents = "tile.contents";

/// The elements as they lie in memory; nothing if the attribute does not hold them all.
std::optional<std::string> bytesOf(mlir::Attribute contents);

mlir::LogicalResult verifyContents(TempOp temp);

} // namespace hkc::tile

#endif
