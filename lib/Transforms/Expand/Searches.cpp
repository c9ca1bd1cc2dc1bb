// Expands `argmax` and top-k into `max` and `min` reductions.
//
// Both work on positions within the tile, which fit 32 bits wherever the tile begins. A NaN equals
// nothing and is less than nothing, so it is never a candidate.

#include "Expander.h"

using namespace mlir;

namespace hkc::expand {
namespace {

using tile::MapKind;
using tile::ReduceKind;

class Search {
public:
  Search(tile::Builder &b, Value input, OpenAxis axis)
      : b(b), input(input), axis(axis), i32(b.getI32Type()), none(b.integer(INT32_MAX, i32)),
        position(b.convert(b.map(MapKind::Sub, {axis.op, axis.op.getBegin()}), i32)) {
    kept.assign(tile::axesOf(input.getType()));
    llvm::erase(kept, axis.id);
  }

  Value reduce(ReduceKind kind, Value value) { return b.reduce(kind, value, axis.id); }

  /// The first position where `mask` holds, or `none`.
  Value first(Value mask) { return reduce(ReduceKind::Min, b.select(mask, position, none)); }

  Value coordinateOf(Value found) {
    return b.select(b.map(MapKind::Eq, {found, none}), b.integer(-1, i32),
                    b.map(MapKind::Add, {found, b.convert(axis.op.getBegin(), i32)}));
  }

  /// Of floats: the largest and its position. That one then becomes NaN, and so is gone.
  std::pair<Value, Value> take(Value &rest) {
    Value peak = reduce(ReduceKind::Max, rest), found = first(b.map(MapKind::Eq, {rest, peak}));
    auto element = cast<FloatType>(tile::elementOf(rest.getType()));
    Value gone = tile::ConstantOp::create(
        b, element, b.getFloatAttr(element, APFloat::getQNaN(element.getFloatSemantics())));
    rest = b.select(b.map(MapKind::Eq, {position, found}), gone, rest);
    return {peak, found};
  }

  /// Of any type: the value and position that rank just below the given ones.
  std::pair<Value, Value> next(Value value, Value found, Value lowest) {
    Value isLaterTie = b.map(
        MapKind::And, {b.map(MapKind::Eq, {input, value}), b.map(MapKind::Gt, {position, found})});
    Value remains = b.map(MapKind::Or, {b.map(MapKind::Lt, {input, value}), isLaterTie});
    Value peak = reduce(ReduceKind::Max, b.select(remains, input, lowest));
    return {peak, first(b.map(MapKind::And, {remains, b.map(MapKind::Eq, {input, peak})}))};
  }

  tile::Builder &b;
  Value input;
  OpenAxis axis;
  Type i32;
  Value none, position;
  SmallVector<StringAttr> kept;
};

/// A number of rounds that reaches every rank asked for.
Value roundsFor(tile::Builder &b, Value rank, Value size) {
  if (auto axis = rank.getDefiningOp<tile::AxisOp>())
    return b.map(MapKind::Min, {axis.getLimit(), size});
  if (ArrayRef<StringAttr> axes = tile::axesOf(rank.getType()); !axes.empty())
    rank = tile::ReduceOp::create(b, b.getI64Type(), ReduceKind::Max, rank,
                                  b.getArrayAttr(llvm::to_vector_of<Attribute>(axes)));
  Value one = b.integer(1);
  return b.map(MapKind::Add, {b.map(MapKind::Min, {rank, b.map(MapKind::Sub, {size, one})}), one});
}

} // namespace

SmallVector<Value> expandArgmax(tile::ReduceOp op, OpenAxis axis) {
  tile::Builder b(op);
  Search search(b, op.getInput(), axis);
  Value peak = search.reduce(ReduceKind::Max, op.getInput());
  return {search.coordinateOf(search.first(b.map(MapKind::Eq, {op.getInput(), peak})))};
}

SmallVector<Value> expandTopK(tile::TopKOp op, OpenAxis axis) {
  if (SmallVector<Value> selected = selectTopK(op, axis); !selected.empty())
    return selected;
  tile::Builder b(op);
  Search search(b, op.getInput(), axis);
  Type element = tile::elementOf(op.getInput().getType());
  Value lowest = b.constant(tile::identityOfMax(tile::formatOf(element)), element);
  Value highest = b.constant(tile::identityOfMin(tile::formatOf(element)), element);
  ArrayRef<StringAttr> axes = tile::axesOf(op.getValue().getType());
  // The results; then what is left, or else the last round's value and position.
  bool removes = isa<FloatType>(element);
  SmallVector<Value> carried = {b.broadcast(lowest, axes), b.broadcast(search.none, axes)};
  if (removes)
    carried.push_back(op.getInput());
  else
    carried.append(
        {b.broadcast(highest, search.kept), b.broadcast(b.integer(-1, search.i32), search.kept)});
  Value start = b.integer(0);
  Value rounds = roundsFor(b, op.getRank(), axis.sizeValue(b));
  auto loop = scf::ForOp::create(b, start, rounds, b.integer(1), carried,
                                 [&](OpBuilder &, Location, Value round, ValueRange last) {
                                   SmallVector<Value> next(last);
                                   auto [value, found] =
                                       removes ? search.take(next[2])
                                               : search.next(last[2], last[3], lowest);
                                   if (!removes)
                                     std::tie(next[2], next[3]) = std::pair(value, found);
                                   Value isAsked = b.map(MapKind::Eq, {op.getRank(), round});
                                   next[0] = b.select(isAsked, value, last[0]);
                                   next[1] = b.select(isAsked, found, last[1]);
                                   scf::YieldOp::create(b, next);
                                 });
  return {loop.getResult(0), search.coordinateOf(loop.getResult(1))};
}

} // namespace hkc::expand
