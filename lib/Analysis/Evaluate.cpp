// Folds scalars with the language's own arithmetic.

#include "hkc/Analysis/Evaluate.h"

using namespace mlir;

namespace hkc {

std::optional<tile::Bits> KnownScalars::operator()(Value value) {
  if (auto [entry, isNew] = known.try_emplace(value); !isNew)
    return entry->second;
  if (auto constant = value.getDefiningOp<tile::ConstantOp>())
    return known[value] = tile::bitsOf(constant.getValue());
  auto map = value.getDefiningOp<tile::MapOp>();
  if (!map || isa<tile::TileType>(map.getType()))
    return std::nullopt;
  SmallVector<tile::Bits, 3> inputs;
  for (Value input : map.getInputs()) {
    std::optional<tile::Bits> bits = (*this)(input);
    if (!bits)
      return std::nullopt;
    inputs.push_back(*bits);
  }
  SmallVector<const tile::Bits *, 3> places(llvm::make_pointer_range(inputs));
  tile::Bits result = 0;
  tile::applyMap(map.getKind(), tile::formatOf(map.getInputs().back().getType()),
                 tile::formatOf(map.getType()), places.data(), &result, 1);
  return known[value] = result;
}

} // namespace hkc
