// Turns a re-index of a plain load into a load at the new coordinates, which moves nothing between
// lanes.

#include "Expander.h"

#include "hkc/Dialect/Tile/Ranks.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace hkc::expand {
namespace {

using tile::MapKind;

/// A table of up to this many elements is looked up faster in shared memory than in the caches.
constexpr double kLargestTable = 2048;

/// Whether nothing can change the tensor while the kernel runs.
bool isConstant(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument &&
         tile::parametersOf(argument.getOwner()->getParentOp())[argument.getArgNumber()]
                 .getRole() == tile::Role::In &&
         !tile::isMarked(tensor, tile::kSymmetric) && !tile::isMarked(tensor, tile::kWrittenBeside);
}

/// The ops through which `roots` vary along any of `axes`, each after its operands. Nothing unless
/// they are all axes and arithmetic.
std::optional<SetVector<Operation *>> arithmeticAlong(ValueRange roots, ArrayRef<StringAttr> axes) {
  SetVector<Operation *> found;
  // The flag says that the value's operands have been found.
  SmallVector<std::pair<Value, bool>> work;
  for (Value root : roots)
    work.emplace_back(root, false);
  while (!work.empty()) {
    auto [value, isReady] = work.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (found.contains(op) || llvm::none_of(tile::axesOf(value.getType()), [&](StringAttr axis) {
          return llvm::is_contained(axes, axis);
        }))
      continue;
    if (!isa_and_present<tile::AxisOp, tile::MapOp>(op))
      return std::nullopt;
    if (isReady) {
      found.insert(op);
      continue;
    }
    work.emplace_back(value, true);
    for (Value operand : op->getOperands())
      work.emplace_back(operand, false);
  }
  return found;
}

/// Whether each live position of `coordinate` is known to be a live one of `axis`.
bool staysInside(Value coordinate, OpenAxis axis, const OpenAxes &axes) {
  auto other = coordinate.getDefiningOp<tile::AxisOp>();
  if (!other || other == axis.op)
    return bool(other);
  auto isAtMost = [](Value a, Value b) {
    return a == b ||
           (tile::constantInteger(a) && tile::constantInteger(a) <= tile::constantInteger(b));
  };
  int64_t size = axes.at(other.getType().getAxes()[0]).size;
  return size != 0 && size <= axis.size && isAtMost(other.getLimit(), axis.op.getLimit()) &&
         isAtMost(other.getBegin(), axis.op.getBegin()) &&
         isAtMost(axis.op.getBegin(), other.getBegin());
}

bool isTableLookup(tile::ReindexOp op, const OpenAxes &axes) {
  double elements = 1;
  for (StringAttr axis : op.getInput().getType().getAxes())
    elements *= double(std::max<int64_t>(axes.at(axis).size, 1));
  return elements <= kLargestTable &&
         !arithmeticAlong(op.getCoordinates(), tile::unionOfAxes(op.getCoordinates().getTypes()));
}

} // namespace

Value reload(tile::ReindexOp op, const OpenAxes &axes) {
  auto converted = op.getInput().getDefiningOp<tile::MapOp>();
  bool isConverted = converted && converted.getKind() == MapKind::Convert;
  auto load =
      (isConverted ? converted.getInputs()[0] : op.getInput()).getDefiningOp<tile::LoadOp>();
  if (!load || !isConstant(load.getTensor()) || isTableLookup(op, axes))
    return {};
  auto moved = llvm::to_vector(op.getAxes().getAsRange<StringAttr>());
  std::optional<SetVector<Operation *>> slice = arithmeticAlong(load.getIndices(), moved);
  if (!slice)
    return {};

  tile::Builder b(op);
  IRMapping copies;
  Value isInside = b.integer(1, b.getI1Type());
  for (auto [id, coordinate] : llvm::zip(moved, op.getCoordinates())) {
    OpenAxis axis = axes.at(id);
    copies.map(axis.op.getResult(), coordinate);
    if (staysInside(coordinate, axis, axes))
      continue;
    Value end = b.map(MapKind::Add, {axis.op.getBegin(), axis.sizeValue(b)});
    end = b.map(MapKind::Min, {end, axis.op.getLimit()});
    isInside =
        b.map(MapKind::And, {isInside, b.map(MapKind::Ge, {coordinate, axis.op.getBegin()})});
    isInside = b.map(MapKind::And, {isInside, b.map(MapKind::Lt, {coordinate, end})});
  }
  auto copiesOf = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return copies.lookupOrDefault(value); });
  };
  for (Operation *map : llvm::make_filter_range(*slice, llvm::IsaPred<tile::MapOp>))
    copies.map(map->getResult(0),
               b.map(cast<tile::MapOp>(map).getKind(), copiesOf(map->getOperands()),
                     tile::elementOf(map->getResult(0).getType())));
  SmallVector<Value> indices = copiesOf(load.getIndices());
  Type loaded = tile::valueType(tile::unionOfAxes(ValueRange(indices).getTypes()),
                                tile::elementOf(load.getType()));
  Type element = tile::elementOf(op.getType());
  Value result = b.convert(tile::LoadOp::create(b, loaded, load.getTensor(), indices), element);
  return b.broadcast(b.select(isInside, result, b.constant(0, element)),
                     tile::axesOf(op.getType()));
}

} // namespace hkc::expand
