// Finds the divisions of positions by constants, and what is left of an index without them.

#include "hkc/Analysis/Quotients.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

std::optional<AxisDivision> AxisDivision::of(Value value, MapKind kind) {
  tile::MapOp map = mapOf(value, kind);
  int64_t by = map ? constantOf(map.getInputs()[1]).value_or(0) : 0;
  StringRef axis = by > 0 ? Affine(map.getInputs()[0]).soleAxis() : "";
  return axis.empty() ? std::nullopt : std::optional(AxisDivision{map.getInputs()[0], axis, by});
}

/// The axis of a division that has one quotient in each tile, or nothing.
static StringRef uniformAxis(Value value, MapKind kind, int64_t size) {
  std::optional<AxisDivision> division = AxisDivision::of(value, kind);
  return division && division->isUniformIn(size) ? division->axis : "";
}

static bool isUniform(Value value, int64_t size, int depth = 4) {
  Operation *op = value.getDefiningOp();
  return !isa<tile::TileType>(value.getType()) || !uniformAxis(value, MapKind::Div, size).empty() ||
         (depth > 0 && isa_and_present<tile::MapOp, tile::BroadcastOp>(op) &&
          llvm::all_of(op->getOperands(), [&](Value v) { return isUniform(v, size, depth - 1); }));
}

StringRef risingAxisIn(Value index, int64_t size) {
  Affine sum(index);
  return sum.tiles.size() == 1 && sum.tiles.front().second == 1 && sum.positions.empty()
             ? uniformAxis(sum.tiles.front().first, MapKind::Rem, size)
             : adjacentAxis(index);
}

int gatheredTermsIn(Value index, int64_t size) {
  return int(llvm::count_if(Affine(index).tiles, [&](auto term) {
    return !isUniform(term.first, size) && uniformAxis(term.first, MapKind::Rem, size).empty();
  }));
}

} // namespace hkc
