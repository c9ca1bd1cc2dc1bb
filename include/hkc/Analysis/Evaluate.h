// What a scalar of a kernel comes to, if some others are given.

#ifndef HKC_ANALYSIS_EVALUATE_H
#define HKC_ANALYSIS_EVALUATE_H

#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/Tile.h"

namespace hkc {

class KnownScalars {
public:
  void assume(mlir::Value value, tile::Bits bits) { known[value] = bits; }
  /// Nothing unless it is arithmetic on constants and on what has been assumed.
  std::optional<tile::Bits> operator()(mlir::Value value);

private:
  llvm::DenseMap<mlir::Value, std::optional<tile::Bits>> known;
};

} // namespace hkc

#endif
