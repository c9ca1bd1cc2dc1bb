// Expands a top-k of many ranks: finds the threshold bit by bit, gathers what passes it, and orders
// those few by comparing each pair.

#include "Expander.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace hkc::expand {
namespace {

using tile::MapKind;

/// Fewer ranks are found one by one. The input and the pairs must be small enough for any chip.
constexpr int64_t kLeastRanks = 16, kMostElements = 8192, kMostPairs = 128 * 128;
/// One word counts the keys that equal the threshold, and from this bit up the larger ones.
constexpr int64_t kLargerBit = 16;

class Selection {
public:
  Selection(tile::TopKOp op, OpenAxis axis, int64_t count)
      : b(op), input(op.getInput()), rank(op.getRank()), axis(axis),
        rankAxis(tile::axesOf(rank.getType()).front()), count(count),
        u32(b.getIntegerType(32, false)) {}

  SmallVector<Value> run(StringAttr otherAxis) {
    Value keys = keyOf(input), threshold = thresholdOf(keys);
    Value marks = b.select(b.map(MapKind::Gt, {keys, threshold}), word(1 << kLargerBit),
                           b.convert(b.map(MapKind::Eq, {keys, threshold}), u32));
    // Of keys that equal the threshold, the first fill the places that the larger ones leave.
    Value all = b.reduce(tile::ReduceKind::Sum, marks, axis.id);
    Value spare = b.map(MapKind::Sub, {word(count), b.map(MapKind::Shr, {all, word(kLargerBit)})});
    auto taken = [&](Value counts) {
      Value equal = b.map(MapKind::And, {counts, word((1 << kLargerBit) - 1)});
      return b.map(MapKind::Add, {b.map(MapKind::Shr, {counts, word(kLargerBit)}),
                                  b.map(MapKind::Min, {equal, spare})});
    };
    Value exists = b.map(MapKind::Lt, {b.convert(rank, u32), taken(all)});
    Value places = placesOf(b.map(MapKind::Sub, {word(count), taken(runningSum(marks))}));
    Value values = at(input, axis.id, places);
    Value order = orderOf(b.select(exists, keyOf(values), word(0)), otherAxis);

    Type element = tile::elementOf(input.getType()), i32 = b.getI32Type();
    Value lowest = b.constant(tile::identityOfMax(tile::formatOf(element)), element);
    auto sorted = [&](Value tile) { return at(at(tile, rankAxis, order), otherAxis, rank); };
    return {b.select(exists, sorted(values), lowest),
            b.select(exists, sorted(b.convert(places, i32)), b.integer(-1, i32))};
  }

private:
  Value word(int64_t value) { return b.integer(value, u32); }

  Value at(Value tile, StringAttr along, Value coordinate) {
    SmallVector<StringAttr> axes(tile::axesOf(tile.getType()));
    llvm::erase(axes, along);
    llvm::append_range(axes, tile::axesOf(coordinate.getType()));
    return tile::ReindexOp::create(b, tile::valueType(axes, tile::elementOf(tile.getType())), tile,
                                   b.getArrayAttr(along), coordinate);
  }

  /// A word that orders as the number does. Both zeros have the same, and NaN has 0.
  Value keyOf(Value value) {
    constexpr int64_t sign = int64_t(1) << 31;
    Value wide = b.convert(value, b.getF32Type()), bits = b.map(MapKind::Bitcast, wide, u32);
    Value key =
        b.select(b.map(MapKind::Lt, {bits, word(sign)}), b.map(MapKind::Or, {bits, word(sign)}),
                 b.map(MapKind::Sub, {word(0), bits}));
    return b.select(b.map(MapKind::Eq, {wide, wide}), key, word(0));
  }

  /// Above 0, and such that `count` keys reach it if they can, and no more than that exceed it.
  Value thresholdOf(Value keys) {
    SmallVector<StringAttr> rows(tile::axesOf(keys.getType()));
    llvm::erase(rows, axis.id);
    // The threshold; whether exactly `count` keys reach it; the next bit to try.
    SmallVector<Value> start{b.broadcast(word(0), rows), b.broadcast(word(1), rows),
                             word(int64_t(1) << 31)};
    auto loop = scf::WhileOp::create(
        b, ValueRange(start).getTypes(), start,
        [&](OpBuilder &, Location, ValueRange now) {
          Value isOpen = now[1];
          for (StringAttr row : rows)
            isOpen = b.reduce(tile::ReduceKind::Max, isOpen, row);
          scf::ConditionOp::create(
              b, b.map(MapKind::Gt, {b.map(MapKind::Min, {isOpen, now[2]}), word(0)}), now);
        },
        [&](OpBuilder &, Location, ValueRange now) {
          Value tried = b.map(MapKind::Or, {now[0], now[2]});
          Value reach = b.reduce(tile::ReduceKind::Sum,
                                 b.convert(b.map(MapKind::Ge, {keys, tried}), u32), axis.id);
          scf::YieldOp::create(
              b, ValueRange{b.select(b.map(MapKind::Ge, {reach, word(count)}), tried, now[0]),
                            b.select(b.map(MapKind::Eq, {reach, word(count)}), word(0), now[1]),
                            b.map(MapKind::Shr, {now[2], word(1)})});
        });
    return b.map(MapKind::Max, {loop.getResult(0), word(1)});
  }

  Value runningSum(Value value) {
    auto scan = tile::ScanOp::create(b, value.getType(), value, axis.id, UnitAttr());
    OpBuilder::InsertionGuard guard(b);
    Block *sum = b.createBlock(&scan.getRegion(), {}, {u32, u32}, {b.getLoc(), b.getLoc()});
    tile::YieldOp::create(b, b.map(MapKind::Add, sum->getArguments()));
    return scan.getResult(0);
  }

  /// The coordinate of each key that is taken, by bisecting how many are left to take behind each.
  Value placesOf(Value left) {
    Value wanted = b.map(MapKind::Sub, {word(count), b.convert(rank, u32)});
    Value begin = axis.op.getBegin(), passed = b.broadcast(word(0), tile::axesOf(rank.getType()));
    auto coordinate = [&](Value position) {
      return b.map(MapKind::Add, {begin, b.convert(position, b.getI64Type())});
    };
    for (auto step = int64_t(llvm::bit_floor<uint64_t>(axis.size - 1)); step > 0; step /= 2) {
      Value found = at(left, axis.id, coordinate(b.map(MapKind::Add, {passed, word(step - 1)})));
      passed = b.map(MapKind::Add,
                     {passed, b.select(b.map(MapKind::Ge, {found, wanted}), word(step), word(0))});
    }
    return coordinate(passed);
  }

  /// Along `otherAxis`, which is as long as the ranks: where among `keys` each rank stands.
  Value orderOf(Value keys, StringAttr otherAxis) {
    Type i64 = b.getI64Type();
    Value other =
        tile::AxisOp::create(b, tile::valueType(otherAxis, i64), b.integer(0), b.integer(count));
    Value theirs = at(keys, rankAxis, other);
    Value isBefore = b.select(b.map(MapKind::Lt, {other, rank}), b.map(MapKind::Ge, {theirs, keys}),
                              b.map(MapKind::Gt, {theirs, keys}));
    Value own = b.reduce(tile::ReduceKind::Sum, b.convert(isBefore, u32), otherAxis);
    Value where =
        b.select(b.map(MapKind::Eq, {own, b.convert(other, u32)}), b.convert(rank, u32), word(0));
    return b.convert(b.reduce(tile::ReduceKind::Sum, where, rankAxis), i64);
  }

  tile::Builder b;
  Value input, rank;
  OpenAxis axis;
  StringAttr rankAxis;
  int64_t count;
  Type u32;
};

} // namespace

SmallVector<Value> selectTopK(tile::TopKOp op, OpenAxis axis) {
  auto kernel = op->getParentOfType<tile::KernelOp>();
  SmallVector<Attribute> axes(kernel.getAxes().getValue());
  auto find = [&](StringRef id) {
    return llvm::find_if(axes, [&](Attribute a) { return cast<tile::AxisAttr>(a).getId() == id; });
  };
  auto sizeOf = [&](StringAttr id) { return cast<tile::AxisAttr>(*find(id)).getSize(); };
  auto ranks = op.getRank().getDefiningOp<tile::AxisOp>();
  auto element = dyn_cast<FloatType>(tile::elementOf(op.getInput().getType()));
  APInt limit;
  if (!ranks || !element || !llvm::is_contained({16U, 32U}, element.getWidth()) ||
      !matchPattern(ranks.getBegin(), m_Zero()) ||
      !matchPattern(ranks.getLimit(), m_ConstantInt(&limit)))
    return {};
  StringAttr rankAxis = ranks.getType().getAxes().front();
  int64_t count = sizeOf(rankAxis), rows = 1;
  for (StringAttr id : tile::axesOf(op.getInput().getType())) {
    // A schedule may make an open axis too long.
    if (id == rankAxis || (sizeOf(id) == 0 && !kernel.getSchedule().empty()))
      return {};
    rows = std::min(rows * (id == axis.id ? 1 : std::max<int64_t>(sizeOf(id), 1)), kMostPairs);
  }
  if (limit != count || count < kLeastRanks || 4 * count > axis.size ||
      rows * axis.size > kMostElements || rows * count * count > kMostPairs)
    return {};

  std::string id = rankAxis.str() + "_other";
  while (find(id) != axes.end())
    id += "1";
  auto otherAxis = StringAttr::get(op.getContext(), id);
  axes.push_back(tile::AxisAttr::get(op.getContext(), otherAxis, otherAxis, count));
  kernel.setAxesAttr(ArrayAttr::get(op.getContext(), axes));
  return Selection(op, axis, count).run(otherAxis);
}

} // namespace hkc::expand
