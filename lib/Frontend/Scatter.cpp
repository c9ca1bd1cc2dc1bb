// Assignment to some elements of a `var`: `x[i = a] = v`, and `h[b = bin] += 1`.
//
// Each element of the `var` compares its own coordinates with those that are given. Where these
// vary along further axes, the source axes, several may name one element, and a reduction over
// those axes combines them.

#include "Generator.h"

#include "hkc/Dialect/Tile/Builder.h"

using namespace mlir;

namespace hkc::frontend {

using tile::MapKind;
using tile::ReduceKind;

/// More pairs of an element and a source than this are compared in a loop.
constexpr int64_t mostPairs = 1 << 15;
/// What an axis counts as while the schedule has yet to size it.
constexpr int64_t openSize = 16;

struct Generator::Scatter {
  Position position;
  /// The axes that are named, and the coordinates along each.
  std::vector<Item> targets;
  Values coordinates;
  /// The other axes of the `var`.
  SmallVector<StringAttr> kept;
  /// In the order of their declarations.
  SmallVector<const Axis *> sources;
  Value value;
};

static bool has(Value value, StringAttr axis) {
  return llvm::is_contained(tile::axesOf(value.getType()), axis);
}

/// `value` at these coordinates of those of `axes` that it has.
static Value readAt(tile::Builder b, Value value, ArrayRef<const Axis *> axes,
                    ValueRange coordinates) {
  SmallVector<StringAttr> result(tile::axesOf(value.getType()));
  SmallVector<Attribute> read;
  SmallVector<Value> places;
  for (auto [axis, coordinate] : llvm::zip(axes, coordinates)) {
    if (!has(value, axis->id))
      continue;
    llvm::erase(result, axis->id);
    read.push_back(axis->id);
    places.push_back(coordinate);
  }
  if (read.empty())
    return value;
  llvm::append_range(result, tile::unionOfAxes(ValueRange(places).getTypes()));
  return tile::ReindexOp::create(b, tile::valueType(result, tile::elementOf(value.getType())),
                                 value, b.getArrayAttr(read), places);
}

static Value reduceOver(tile::Builder b, ReduceKind kind, Value value,
                        ArrayRef<const Axis *> axes) {
  auto ids = llvm::map_to_vector(axes, [](const Axis *axis) { return axis->id; });
  value = b.broadcast(value, ids);
  auto rest = llvm::filter_to_vector(tile::axesOf(value.getType()),
                                     [&](StringAttr id) { return !llvm::is_contained(ids, id); });
  return tile::ReduceOp::create(b, tile::valueType(rest, tile::elementOf(value.getType())), kind,
                                value, b.getArrayAttr(llvm::to_vector_of<Attribute>(ids)));
}

Value Generator::findHits(const Scatter &scatter) {
  Value hits;
  for (auto [target, coordinate] : llvm::zip(scatter.targets, scatter.coordinates)) {
    Value equal = map(scatter.position, MapKind::Eq, {target.value, coordinate});
    hits = hits ? map(scatter.position, MapKind::And, {hits, equal}) : equal;
  }
  return hits;
}

SmallVector<std::pair<const Axis *, int64_t>> Generator::planChunks(const Scatter &scatter) {
  auto sizeOrGuess = [](const Axis *axis) { return axis->size > 0 ? axis->size : openSize; };
  auto isTarget = [&](const Axis *axis) {
    return llvm::any_of(scatter.targets, [&](const Item &target) { return target.axis == axis; });
  };
  // The schedule makes open axes, and the tiles of whole ones, as short as they need to be.
  int64_t room = mostPairs;
  for (StringAttr id : scatter.kept)
    room /= std::max<int64_t>(entry.axisById.lookup(id)->size, 1);
  for (const Item &target : scatter.targets)
    room /= sizeOrGuess(target.axis);
  SmallVector<std::pair<const Axis *, int64_t>> chunks;
  for (const Axis *axis : llvm::reverse(scatter.sources)) {
    if (axis->size <= 0 && !isTarget(axis))
      continue;
    auto most = int64_t(llvm::bit_floor<uint64_t>(std::max<int64_t>(room, 1)));
    int64_t chunk = sizeOrGuess(axis) <= room ? sizeOrGuess(axis) : most;
    room /= chunk;
    // An axis that is both a source and a target needs a second name.
    if (chunk != axis->size || isTarget(axis))
      chunks.emplace_back(axis, chunk);
  }
  return chunks;
}

Value Generator::foldChunks(const Scatter &scatter,
                            ArrayRef<std::pair<const Axis *, int64_t>> chunks, Value total,
                            function_ref<Value(const Scatter &, Value)> fold) {
  if (chunks.empty())
    return fold(scatter, total);
  auto [whole, size] = chunks.front();
  Location location = locate(scatter.position);
  StringAttr name = builder.getStringAttr(whole->name.text + "_from");
  Axis *part = addAxis({name.getValue(), whole->name.position}, size, scatter.position);
  if (!part)
    return {};
  part->begin = whole->begin;
  part->limit = whole->limit;
  OpBuilder::InsertionGuard guard(builder);
  scf::ForOp loop;
  if (size != whole->size) {
    Value end =
        map(scatter.position, MapKind::Add, {whole->begin, sizeOf(*whole, scatter.position)});
    part->limit = map(scatter.position, MapKind::Min, {end, whole->limit});
    loop = scf::ForOp::create(builder, location, whole->begin, part->limit, constant(size), total);
    builder.setInsertionPointToEnd(loop.getBody());
    part->begin = loop.getInductionVar();
    total = loop.getRegionIterArg(0);
  }
  part->coordinates = tile::AxisOp::create(builder, NameLoc::get(name, location),
                                           tile::valueType(part->id, builder.getI64Type()),
                                           part->begin, part->limit);

  Scatter chunk = scatter;
  llvm::replace(chunk.sources, whole, static_cast<const Axis *>(part));
  for (Value &value : llvm::concat<Value>(chunk.coordinates, MutableArrayRef(chunk.value)))
    value = readAt({location, builder}, value, whole, part->coordinates);
  total = foldChunks(chunk, chunks.drop_front(), total, fold);
  if (!total || !loop)
    return total;
  scf::YieldOp::create(builder, location, total);
  return loop.getResult(0);
}

Item Generator::scatterSum(Scatter scatter, Name op, const Item &old, const Item &item) {
  // The terms must suit the `var` one by one, as they would with no coordinates.
  Format format = defaultFormat(old), wide = sumFormat(format);
  Item once = binary(op, old, item);
  if (!once || !convertsImplicitly(defaultFormat(once), format))
    return once;
  scatter.value = adapt(item, wide, true);
  if (!scatter.value)
    return {};
  Position position = scatter.position;
  auto add = [&](const Scatter &chunk, Value total) {
    Value terms = map(position, MapKind::Select, {findHits(chunk), chunk.value, constant(0, wide)});
    Value sum = reduceOver({locate(position), builder}, ReduceKind::Sum, terms, chunk.sources);
    return map(position, op.text == "+" ? MapKind::Add : MapKind::Sub, {total, sum});
  };
  Value total = foldChunks(scatter, planChunks(scatter), convert(position, old.value, wide), add);
  return Item::of(total ? convert(position, total, format) : Value(), item.position);
}

Item Generator::scatterLast(Scatter scatter, const Item &old) {
  Position position = scatter.position;
  auto lengthOf = [&](const Axis *axis) { return sizeOf(*axis, position); };
  // The sources are numbered in row-major order, and each element finds the last that names it.
  double count = 1;
  for (const Axis *axis : scatter.sources)
    count *= axis->size < 0 ? INFINITY : double(axis->size ? axis->size : tile::maxAxisSize);
  Format format = count <= INT32_MAX ? Format::I32 : Format::I64;
  auto findLast = [&](const Scatter &chunk, Value last) {
    Value number = constant(0);
    for (auto [whole, part] : llvm::zip(scatter.sources, chunk.sources))
      number = map(position, MapKind::Add,
                   {map(position, MapKind::Mul, {number, lengthOf(whole)}),
                    map(position, MapKind::Sub, {part->coordinates, whole->begin})});
    Value found = map(position, MapKind::Select,
                      {findHits(chunk), convert(position, number, format), constant(-1, format)});
    found = reduceOver({locate(position), builder}, ReduceKind::Max, found, chunk.sources);
    return map(position, MapKind::Max, {last, found});
  };
  Value value = std::exchange(scatter.value, constant(0));
  Value none = broadcast(position, constant(-1, format), tile::axesOf(old.value.getType()));
  Value last = foldChunks(scatter, planChunks(scatter), none, findLast);
  if (!last)
    return {};

  Values coordinates(scatter.sources.size());
  Value rest = convert(position, last, Format::I64);
  for (auto [axis, coordinate] : llvm::reverse(llvm::zip(scatter.sources, coordinates))) {
    bool isFirst = axis == scatter.sources.front();
    Value along = isFirst ? rest : map(position, MapKind::Rem, {rest, lengthOf(axis)});
    coordinate = map(position, MapKind::Add, {axis->begin, along});
    rest = map(position, MapKind::Div, {rest, lengthOf(axis)});
  }
  Value isSet = map(position, MapKind::Ge, {last, constant(0, format)});
  value = readAt({locate(position), builder}, value, scatter.sources, coordinates);
  return Item::of(map(position, MapKind::Select, {isSet, value, old.value}), position);
}

bool Generator::assignPart(const Expr &target, Name op, const Item &item) {
  const Expr &base = *target.operands[0];
  Item old = evaluate(base);
  Scatter scatter{target.position};
  if (!checkNumbers({old, item}) ||
      !evaluateCoordinates(target, scatter.targets, scatter.coordinates) ||
      !removeAxes(base.position, old.value, scatter.targets, scatter.kept))
    return false;
  Value shown =
      item.isLiteral() ? castLiteral(item.position, item.literal, Format::F64) : item.value;
  SmallVector<StringAttr> axes = tile::unionOfAxes(ValueRange(scatter.coordinates).getTypes());
  llvm::append_range(axes, scatter.kept);
  bool isSum = op.text == "+" || op.text == "-";
  if (isSum)
    llvm::append_range(axes, tile::axesOf(shown.getType()));
  axes = llvm::to_vector(tile::axesOf(tile::valueType(axes, builder.getI1Type())));
  if (!checkNoExtraAxes(item, shown, axes, "the elements that are set have"))
    return false;
  for (const Axis &axis : entry.axes)
    if (llvm::is_contained(axes, axis.id) && !llvm::is_contained(scatter.kept, axis.id))
      scatter.sources.push_back(&axis);

  if (!scatter.sources.empty() && isSum) {
    Item total = scatterSum(scatter, op, old, item);
    return total && assignVariable(base, {}, total);
  }
  if (!scatter.sources.empty() && op)
    return error(Diag::NotAssignable, op.position,
                 "these coordinates vary along '{0}', so they take only '=', '+=' and '-='",
                 scatter.sources.front()->name.text);
  Name declared = slotInfo[findLocal(base.name)->slot].name;
  scatter.value = coerce(op ? binary(op, old, item) : item, defaultFormat(old),
                         "'" + base.name + "'", declared);
  if (!scatter.value)
    return false;
  Item updated = scatter.sources.empty()
                     ? Item::of(map(target.position, MapKind::Select,
                                    {findHits(scatter), scatter.value, old.value}))
                     : scatterLast(scatter, old);
  return updated && assignVariable(base, {}, updated);
}

} // namespace hkc::frontend
