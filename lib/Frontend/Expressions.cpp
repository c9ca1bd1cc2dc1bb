// Evaluates expressions other than calls: names, operators, loads and re-indexing.

#include "Generator.h"
#include "Lexer.h"
#include "Limits.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Dialect/Tile/WholeAxis.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::frontend {

Item Generator::evaluate(const Expr &expr, bool wide) {
  llvm::SaveAndRestore deeper(visitDepth, visitDepth + 1);
  if (!step(expr.position))
    return {};
  Item item = evaluateUnplaced(expr, wide);
  item.position = expr.position;
  if (entry.isInCondition && item.kind == Item::Kind::Tensor && item.tensor->shape.empty())
    return readElement(item);
  if (item.kind == Item::Kind::Value &&
      tile::axesOf(item.value.getType()).size() > limits::tileAxes)
    return error(Diag::Limit, expr.position, "a tile may have at most {0} axes", limits::tileAxes);
  return item;
}

Item Generator::evaluateUnplaced(const Expr &expr, bool wide) {
  Name name = {expr.name, expr.position};
  switch (expr.kind) {
  case Expr::Kind::Integer:
    return Item::ofLiteral(Format::U64, integerOf(expr.name).value_or(0));
  case Expr::Kind::Float:
    return Item::ofLiteral(Format::F64,
                           tile::fromDouble(floatOf(expr.name).value_or(0), Format::F64));
  case Expr::Kind::String:
    // Copies of a string cost time as operations do.
    if (!step(expr.position, expr.name.size() / 64))
      return {};
    return {.kind = Item::Kind::String, .text = expr.name};
  case Expr::Kind::Name:
    return readVariable(resolve(name));
  case Expr::Kind::Unary:
    return unary(name, evaluate(*expr.operands[0], wide), wide);
  case Expr::Kind::Binary: {
    Item left = evaluate(*expr.operands[0], wide);
    Item right = left ? evaluate(*expr.operands[1], wide) : Item();
    return right ? binary(name, left, right, wide) : Item();
  }
  case Expr::Kind::Call:
    return evaluateCall(expr, wide);
  case Expr::Kind::Index:
    return evaluateSubscript(expr);
  case Expr::Kind::Member:
    return evaluateMember(expr);
  case Expr::Kind::Instance:
    return error(Diag::Syntax, expr.position, "expected arguments in '()' after '{0}'", expr.text);
  case Expr::Kind::Tuple:
    break;
  }
  std::vector<Item> elements;
  for (const Expr *operand : expr.operands) {
    Item &element = elements.emplace_back(evaluate(*operand));
    if (!element)
      return {};
    if (element.kind == Item::Kind::Tuple || element.kind == Item::Kind::Nothing)
      return wrongKind(element, "one value");
  }
  return Item::ofMany(std::move(elements));
}

Item Generator::evaluateMember(const Expr &expr) {
  Item base = evaluate(*expr.operands[0]);
  if (!base)
    return {};
  if (base.kind != Item::Kind::Axis)
    return wrongKind(base, "an axis before '.'");
  const Axis &axis = *base.axis;
  if (expr.name == "begin")
    return Item::of(axis.begin);
  if (expr.name == "size")
    return Item::of(sizeOf(axis, expr.position));
  if (expr.name != "end")
    return error(Diag::UnknownName, expr.position,
                 "an axis has 'begin', 'end' and 'size', but no '{0}'", expr.name);
  if (axis.size == tile::kWholeAxis)
    return Item::of(axis.limit);
  Value end = map(expr.position, tile::MapKind::Add, {axis.begin, sizeOf(axis, expr.position)});
  return Item::of(map(expr.position, tile::MapKind::Min, {end, axis.limit}));
}

Value Generator::evaluateIndex(const Expr &expr, StringRef what) {
  return toIndex(evaluate(expr, true), what);
}

Value Generator::evaluateBound(const Expr &expr, StringRef what) {
  return checkScalar(evaluateIndex(expr, what), expr.position, what);
}

std::optional<int64_t> Generator::evaluateConstant(const Expr &expr, StringRef what) {
  Value value = evaluateBound(expr, what);
  if (!value)
    return std::nullopt;
  if (auto known = tile::constantInteger(value))
    return known;
  Error failure =
      error(Diag::NotConstant, expr.position, "{0} must be known at compile time", what);
  const Definition &owner = *frames.front().definition;
  for (StringRef size : sizesBehind(value))
    failure.hint("'{0}' is a run-time size: declare it as in '{1}<{0}>(...)', or give it with -D",
                 size, owner.name.text);
  return std::nullopt;
}

std::set<StringRef> Generator::sizesBehind(Value value) {
  std::set<StringRef> sizes;
  SetVector<Value> slice;
  slice.insert(value);
  for (size_t i = 0; i < slice.size(); ++i) {
    if (auto op = slice[i].getDefiningOp<tile::MapOp>())
      slice.insert_range(op.getInputs());
    else if (entry.sizes.contains(slice[i]))
      sizes.insert(tile::nameOf(slice[i].getLoc()));
  }
  return sizes;
}

std::optional<Format> Generator::evaluateType(const Expr &expr) {
  Item type = expr.kind == Expr::Kind::Name
                  ? readVariable(resolve({expr.name, expr.position}, true))
                  : evaluate(expr);
  if (type.kind == Item::Kind::Type)
    return type.format;
  if (type)
    wrongKind(type, "a type");
  return std::nullopt;
}

bool Generator::checkInKernel(Position position, StringRef what) {
  if (entry.isKernel)
    return true;
  return error(Diag::Misplaced, position, "{0} can stand only in a kernel", what);
}

/// A kernel's flags take only `signal` and `wait`, which do not come here.
static bool checkNoFlags(const Item &tensor) {
  if (!tile::isMarked(tensor.value, tile::kFlags))
    return true;
  return errorAt(Diag::OperandType, tensor.position, "'{0}' holds flags", tensor.tensor->name.text)
      .hint("only 'signal' and 'wait' can use them");
}

bool Generator::checkReadable(const Item &tensor) {
  const Tensor &info = tensor.tensor->whole ? *tensor.tensor->whole : *tensor.tensor;
  if (entry.isKernel && !checkNoFlags(tensor))
    return false;
  // Other ranks may write a symmetric tensor, and flags start at 0.
  if (info.role != tile::Role::Out || info.isWritten ||
      tile::isMarked(tensor.value, tile::kSymmetric) || tile::isMarked(tensor.value, tile::kFlags))
    return true;
  Error failure = error(Diag::ReadBeforeWrite, tensor.position,
                        "'{0}' is read before anything writes it", info.name.text);
  if (isa<BlockArgument>(tensor.value))
    failure.note(info.name.position, "an 'out' tensor starts undefined; 'inout' keeps its values");
  return false;
}

bool Generator::checkWritable(const Item &tensor) {
  Tensor &info = tensor.tensor->whole ? *tensor.tensor->whole : *tensor.tensor;
  if (entry.isKernel && !checkNoFlags(tensor))
    return false;
  info.isWritten = true;
  if (info.role != tile::Role::In)
    return true;
  return error(Diag::ReadOnly, tensor.position, "'{0}' is read-only", info.name.text)
      .note(info.name.position, "declare it 'out' or 'inout' to write it");
}

bool Generator::evaluateIndices(const Expr &access, const Item &tensor, Values &indices) {
  if (!checkInKernel(access.position, "an access to a tensor"))
    return false;
  size_t rank = mlir::cast<tile::TensorType>(tensor.value.getType()).getRank();
  if (access.arguments().size() != rank)
    return error(Diag::IndexCount, access.position, "'{0}' has {1}, and here {2}",
                 tensor.tensor->name.text, counted(rank, "dimension"),
                 counted(access.arguments().size(), "index", "indices"))
        .note(tensor.tensor->name.position, "declared here");
  for (const Expr *index : access.arguments()) {
    if (index->label)
      return error(Diag::Syntax, index->label.position, "a tensor's indices have no names");
    if (!indices.emplace_back(evaluateIndex(*index, "an index")))
      return false;
  }
  return true;
}

Item Generator::load(const Item &tensor, ValueRange indices) {
  if (!checkReadable(tensor))
    return {};
  Type type = tile::valueType(tile::unionOfAxes(indices.getTypes()),
                              tile::elementOf(tensor.value.getType()));
  return Item::of(
      tile::LoadOp::create(builder, locate(tensor.position), type, tensor.value, indices),
      tensor.position);
}

Item Generator::evaluateSubscript(const Expr &expr) {
  Item base = evaluate(*expr.operands[0]);
  if (!base)
    return {};
  if (base.kind == Item::Kind::Tensor && !entry.isKernel)
    return evaluateView(expr, base);
  if (base.kind == Item::Kind::Tensor) {
    Values indices;
    return evaluateIndices(expr, base, indices) ? load(base, indices) : Item();
  }
  if (base.kind == Item::Kind::Type || base.kind == Item::Kind::Function)
    return error(Diag::Syntax, expr.position, "expected arguments in '()' after '{0}'", expr.text);
  if (!base.isNumber() || expr.arguments().empty())
    return wrongKind(base, "a tensor, or a tile and its coordinates");
  return evaluateReindex(expr, base);
}

bool Generator::evaluateCoordinates(const Expr &expr, std::vector<Item> &axes,
                                    Values &coordinates) {
  for (const Expr *coordinate : expr.arguments()) {
    if (!coordinate->label)
      return error(Diag::WrongKind, coordinate->position, "only a tensor is indexed by position")
          .hint("a tile's coordinates are given by name, as in 'x[d = e + 1]'");
    if (!addAxisItem(readVariable(resolve(coordinate->label)), axes) ||
        !coordinates.emplace_back(evaluateIndex(*coordinate, "a coordinate")))
      return false;
  }
  return true;
}

Item Generator::evaluateReindex(const Expr &expr, const Item &base) {
  Value input = toValue(base);
  std::vector<Item> axes;
  Values coordinates;
  if (!input || !evaluateCoordinates(expr, axes, coordinates))
    return {};
  SmallVector<StringAttr> remaining;
  if (!removeAxes(base.position, input, axes, remaining))
    return {};
  llvm::append_range(remaining, tile::unionOfAxes(ValueRange(coordinates).getTypes()));
  auto read = [&](Value tile) -> Value {
    Type type = tile::valueType(remaining, tile::elementOf(tile.getType()));
    return tile::ReindexOp::create(builder, locate(expr.position), type, tile, idsOf(axes),
                                   coordinates);
  };
  return withDouble(Item::of(read(input)), base,
                    [&](ArrayRef<Item> inputs) { return Item::of(read(inputs[0].value)); });
}

bool Generator::addAxisItem(const Item &axis, std::vector<Item> &axes) {
  if (!axis)
    return false;
  if (axis.kind != Item::Kind::Axis)
    return wrongKind(axis, "an axis").hint("'tiles(...)' and 'axis' make axes");
  if (llvm::any_of(axes, [&](const Item &other) { return other.axis == axis.axis; }))
    return error(Diag::RepeatedAxis, axis.position, "axis '{0}' is named twice",
                 axis.axis->name.text);
  axes.push_back(axis);
  return true;
}

bool Generator::removeAxes(Position position, Value value, ArrayRef<Item> axes,
                           SmallVector<StringAttr> &remaining) {
  ArrayRef<StringAttr> own = tile::axesOf(value.getType());
  SmallVector<StringAttr> kept(own);
  for (const Item &axis : axes) {
    if (!llvm::is_contained(own, axis.axis->id))
      return error(Diag::MissingAxis, position, "this has no axis '{0}': it is {1}",
                   axis.axis->name.text, describe(Item::of(value)))
          .note(axis.axis->name.position, "'{0}' is declared here", axis.axis->name.text);
    llvm::erase(kept, axis.axis->id);
  }
  llvm::append_range(remaining, kept);
  return true;
}

ArrayAttr Generator::idsOf(ArrayRef<Item> axes) {
  SmallVector<Attribute> ids;
  for (const Item &axis : axes)
    ids.push_back(axis.axis->id);
  return builder.getArrayAttr(ids);
}

} // namespace hkc::frontend
