// Axes that are not tiled, however long they are.

#ifndef HKC_DIALECT_TILE_WHOLEAXIS_H
#define HKC_DIALECT_TILE_WHOLEAXIS_H

#include <cstdint>

namespace hkc::tile {

/// The size of an axis whose one tile reaches from its begin to its limit. `tile-derive-loops`
/// leaves none.
constexpr int64_t kWholeAxis = -1;

} // namespace hkc::tile

#endif
