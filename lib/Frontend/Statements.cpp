// Statements without control flow: declarations, assignments, stores, axes and ranges.

#include "Generator.h"
#include "hkc/Dialect/Tile/WholeAxis.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::frontend {

bool Generator::generateStatement(const Stmt &stmt) {
  llvm::SaveAndRestore deeper(visitDepth, visitDepth + 1);
  if (!step(stmt.position))
    return false;
  switch (stmt.kind) {
  case Stmt::Kind::Let:
  case Stmt::Kind::Var:
    return generateDeclaration(stmt);
  case Stmt::Kind::Axis:
    return generateAxis(stmt);
  case Stmt::Kind::Temp:
    return generateTemp(stmt);
  case Stmt::Kind::Assign:
    return generateAssignment(stmt);
  case Stmt::Kind::Grid:
    return error(Diag::Misplaced, stmt.position,
                 "'grid' must be a kernel's last statement, outside any block")
        .hint("for several grids in order, write a 'program' that calls several kernels");
  case Stmt::Kind::For:
  case Stmt::Kind::While:
    return generateLoop(stmt);
  case Stmt::Kind::If:
    return generateIf(stmt);
  case Stmt::Kind::Break:
  case Stmt::Kind::Continue:
  case Stmt::Kind::Return:
    return generateJump(stmt);
  case Stmt::Kind::Require:
    return generateRequire(stmt);
  case Stmt::Kind::Evaluate:
    break;
  }
  Item item = evaluate(*stmt.value);
  if (!item)
    return false;
  // Only calls of a `fn` and atomics can matter without their result.
  Operation *op = item.value ? item.value.getDefiningOp() : nullptr;
  if (item.kind == Item::Kind::Nothing ||
      (stmt.value->kind == Expr::Kind::Call &&
       (isa_and_present<tile::AtomicOp>(op) || lastInlined == stmt.value)))
    return true;
  return error(Diag::UnusedValue, stmt.position, "nothing uses this value")
      .hint("a line end closes a statement, except inside '()' or '[]'");
}

bool Generator::evaluateMany(const Expr &expr, size_t count, std::vector<Item> &items) {
  Item item = evaluate(expr);
  if (!item)
    return false;
  items = item.unpack();
  for (Item &element : items)
    if (expr.kind != Expr::Kind::Tuple)
      element.position = expr.position;
  if (items.size() == count)
    return true;
  return error(Diag::ValueCount, expr.position, "this gives {0}, and the left side takes {1}",
               counted(items.size(), "value"), count);
}

bool Generator::generateDeclaration(const Stmt &stmt) {
  std::vector<Item> items;
  if (!evaluateMany(*stmt.value, stmt.names.size(), items))
    return false;
  for (auto [name, item] : llvm::zip(stmt.names, items)) {
    if (stmt.kind == Stmt::Kind::Var) {
      Value value = toValue(item);
      if (!value)
        return false;
      setName(Item::of(value), name);
      item = {.kind = Item::Kind::Variable, .slot = addSlot(Slot::Kind::Variable, value, name)};
    }
    setName(item, name);
    if (!declare(name, item))
      return false;
  }
  return true;
}

bool Generator::generateAssignment(const Stmt &stmt) {
  ArrayRef<const Expr *> targets = stmt.target;
  if (stmt.target->kind == Expr::Kind::Tuple)
    targets = stmt.target->operands;
  std::vector<Item> items;
  if (!evaluateMany(*stmt.value, targets.size(), items))
    return false;
  for (auto [target, item] : llvm::zip(targets, items))
    if (!(target->kind == Expr::Kind::Index ? assignElement(*target, stmt.op, item)
                                            : assignVariable(*target, stmt.op, item)))
      return false;
  return true;
}

bool Generator::checkNoExtraAxes(const Item &item, Value value, ArrayRef<StringAttr> allowed,
                                 const Twine &destination) {
  for (StringAttr id : tile::axesOf(value.getType())) {
    if (llvm::is_contained(allowed, id))
      continue;
    const Name &name = entry.axisById.lookup(id)->name;
    return error(Diag::ExtraAxis, item.position, "this value has axis '{0}', but {1} {2}",
                 name.text, destination.str(),
                 allowed.empty() ? "no axes" : "only " + describeAxes(allowed))
        .note(name.position, "'{0}' is declared here", name.text)
        .hint("reduce over it, as in 'sum[{0}](...)'", name.text);
  }
  return true;
}

bool Generator::assignVariable(const Expr &target, Name op, Item item) {
  if (target.kind != Expr::Kind::Name)
    return error(Diag::NotAssignable, target.position,
                 "only a 'var' or an element of a tensor can be assigned to");
  if (target.name == "_" && !op)
    return true;
  Item variable = resolve({target.name, target.position});
  if (!variable)
    return false;
  if (variable.kind != Item::Kind::Variable) {
    Error failure =
        error(Diag::NotAssignable, target.position, "'{0}' is not a 'var'", target.name);
    if (variable.kind == Item::Kind::Tensor)
      failure.hint("store into it by indexing, as in '{0}[...] = ...'", target.name);
    else if (const Item *local = findLocal(target.name))
      failure.note(local->position, "declared here");
    return false;
  }
  const Name name = slotInfo[variable.slot].name;
  if (variable.slot < entry.firstGridSlot)
    return error(Diag::NotAssignable, target.position,
                 "'{0}' is declared outside the grid, whose iterations run in parallel", name.text)
        .note(name.position, "declared here")
        .hint("combine results across iterations with an atomic");

  Type type = slots.at(variable.slot).getType();
  if (op)
    item = binary(op, readVariable(variable), item);
  Value value = coerce(item, tile::formatOf(type), "'" + target.name + "'", name);
  if (!value || !checkNoExtraAxes(item, value, tile::axesOf(type), "'" + target.name + "' has"))
    return false;
  value = broadcast(target.position, value, tile::axesOf(type));
  setName(Item::of(value), name);
  slots[variable.slot] = value;
  return true;
}

bool Generator::assignElement(const Expr &target, Name op, Item item) {
  Item tensor = evaluate(*target.operands[0]);
  if (!tensor)
    return false;
  const Expr &base = *target.operands[0];
  if (const Item *local = base.kind == Expr::Kind::Name ? findLocal(base.name) : nullptr;
      local && local->kind == Item::Kind::Variable && !target.arguments().empty())
    return assignPart(target, op, item);
  if (tensor.kind != Item::Kind::Tensor)
    return error(Diag::NotAssignable, target.position, "part of {0} cannot be assigned to",
                 describe(tensor))
        .hint("elements of a 'var' can be, as in 'x[i = 3] = v'");
  Values indices;
  if (!evaluateIndices(target, tensor, indices))
    return false;
  if (op) {
    Item old = load(tensor, indices);
    item = old ? binary(op, old, item) : Item();
  }
  if (!item || !checkWritable(tensor))
    return false;
  Value value = coerce(item, defaultFormat(tensor), "'" + tensor.tensor->name.text + "'");
  if (!value || !checkNoExtraAxes(item, value, tile::unionOfAxes(ValueRange(indices).getTypes()),
                                  "the indices have"))
    return false;
  tile::StoreOp::create(builder, locate(target.position), value, tensor.value, indices);
  return true;
}

Axis *Generator::addAxis(Name name, int64_t size, Position sizePosition) {
  if (!checkInKernel(name.position, "an axis"))
    return nullptr;
  if (size > tile::maxAxisSize)
    return error(Diag::Limit, sizePosition,
                 "a tile may have at most {0} positions, and this has {1}", tile::maxAxisSize, size)
        .hint("leave the size to the schedule, or write 'axis {0} = ...'", name.text);
  std::string id = name.text.str();
  while (entry.axisById.contains(id))
    id = llvm::formatv("{0}_{1}", name.text, ++entry.suffixes[name.text]);
  entry.axes.push_back({name, builder.getStringAttr(id), size, entry.axes.size()});
  return entry.axisById[id] = &entry.axes.back();
}

Value Generator::sizeOf(const Axis &axis, Position position) {
  if (axis.size == tile::kWholeAxis)
    return map(position, tile::MapKind::Max,
               {map(position, tile::MapKind::Sub, {axis.limit, axis.begin}), constant(1)});
  if (axis.size != 0)
    return constant(axis.size);
  return tile::SizeOp::create(builder, locate(position), builder.getI64Type(), axis.id);
}

Value Generator::indexAt(const Range &range, Value counter, Position position) {
  // Unlike a negation, this overflows for no bound.
  return range.falls ? map(position, tile::MapKind::Sub, {constant(-1), counter}) : counter;
}

bool Generator::bindIndex(Name name, const Range &range, Value index) {
  Axis *axis = range.axis;
  if (!axis) {
    Item item = Item::of(indexAt(range, index, name.position));
    setName(item, name);
    return declare(name, item);
  }
  axis->begin = index;
  axis->limit = range.upper;
  axis->coordinates = tile::AxisOp::create(
      builder, NameLoc::get(builder.getStringAttr(name.text), locate(name.position)),
      tile::valueType(axis->id, builder.getI64Type()), index, range.upper);
  return declare(name, {.kind = Item::Kind::Axis, .value = axis->coordinates, .axis = axis});
}

bool Generator::generateAxis(const Stmt &stmt) {
  Position at = stmt.value->position;
  if (stmt.value->kind == Expr::Kind::Call && stmt.value->operands[0]->text == "range") {
    Range range;
    if (!evaluateRange({stmt.names[0], stmt.value}, range))
      return false;
    if (tile::constantInteger(range.step) != 1)
      return error(Diag::BadRange, at,
                   "an axis takes every coordinate of its range, so it has no step");
    range.upper = map(at, tile::MapKind::Max, {range.upper, range.lower});
    range.axis = addAxis(stmt.names[0], tile::kWholeAxis, at);
    return range.axis && bindIndex(stmt.names[0], range, range.lower);
  }
  Range range{.upper = evaluateBound(*stmt.value, "the length of an 'axis'")};
  if (!range.upper)
    return false;
  std::optional<int64_t> length = tile::constantInteger(range.upper);
  if (length && *length < 0)
    return error(Diag::BadRange, at, "an axis cannot have length {0}", *length);
  if (!entry.sizes.contains(range.upper))
    range.upper = map(at, tile::MapKind::Max, {range.upper, constant(0)});
  // A size of 0 would be left to the schedule, so an empty axis has one dead position.
  range.axis = addAxis(stmt.names[0],
                       length && *length <= tile::maxAxisSize ? std::max<int64_t>(*length, 1)
                                                              : tile::kWholeAxis,
                       at);
  return range.axis && bindIndex(stmt.names[0], range, constant(0));
}

bool Generator::evaluateRange(const Iteration &iteration, Range &range) {
  const Expr &expr = *iteration.range;
  StringRef form = expr.kind == Expr::Kind::Call ? expr.operands[0]->text : "";
  bool isTiles = form == "tiles";
  ArrayRef<const Expr *> bounds = iteration.range;
  const Expr *stride = nullptr;
  if (isTiles || form == "range") {
    bounds = expr.arguments();
    if (isTiles ? !bounds.empty() && bounds.back()->label.text == "size" : bounds.size() == 3) {
      stride = bounds.back();
      bounds = bounds.drop_back();
    }
    if (bounds.empty() || bounds.size() > 2 || bounds.front()->label || bounds.back()->label ||
        (!isTiles && stride && stride->label && stride->label.text != "step"))
      return error(Diag::Arguments, expr.position,
                   "'{0}' is called as '{0}(hi)', '{0}(lo, hi)' or '{0}(lo, hi, {1})'", form,
                   isTiles ? "size = n" : "step");
  }
  range.lower = bounds.size() == 2 ? evaluateBound(*bounds[0], "a bound") : constant(0);
  range.upper = range.lower ? evaluateBound(*bounds.back(), "a bound") : Value();
  if (!range.upper)
    return false;

  std::optional<int64_t> known;
  if (stride && isTiles) {
    known = evaluateConstant(*stride, "a tile's size");
    if (!known)
      return false;
  } else {
    range.step = stride ? evaluateBound(*stride, "a step") : constant(1);
    if (!range.step)
      return false;
    known = stride ? tile::constantInteger(range.step) : std::nullopt;
  }
  if (!isTiles) {
    if (known && (*known == 0 || *known == INT64_MIN))
      return error(Diag::BadRange, stride->position, "a step cannot be {0}", *known);
    range.falls = known && *known < 0;
    range.lower = indexAt(range, range.lower, expr.position);
    range.upper = indexAt(range, range.upper, expr.position);
    range.step = range.falls ? constant(-known.value_or(0)) : range.step;
    return true;
  }
  if (known && *known <= 0)
    return error(Diag::BadRange, stride->position,
                 "a tile's size must be positive, and this is {0}", *known);
  range.axis =
      addAxis(iteration.name, known.value_or(0), stride ? stride->position : expr.position);
  if (range.axis)
    range.step = sizeOf(*range.axis, expr.position);
  return range.axis != nullptr;
}

} // namespace hkc::frontend
