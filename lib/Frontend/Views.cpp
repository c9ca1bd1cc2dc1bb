// A program's views: slices, reshapes and permutations of its tensors.

#include "Generator.h"
#include "Limits.h"

#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace hkc::frontend {

Item Generator::addView(const Item &base, Name name, Value value, ArrayRef<Value> shape) {
  Tensor &view = entry.tensors.emplace_back(Tensor{name, base.tensor->role, Values(shape)});
  view.whole = base.tensor->whole ? base.tensor->whole : base.tensor;
  return {.kind = Item::Kind::Tensor, .value = value, .tensor = &view};
}

static bool isWhole(const Expr *index) {
  return !index || (index->kind == Expr::Kind::Name && index->name == "_");
}

static bool isRange(const Expr *index) {
  return index->kind == Expr::Kind::Call && index->operands[0]->text == "range";
}

bool Generator::evaluateSlice(const Expr *index, Value extent, std::array<Value, 3> &slice) {
  using tile::MapKind;
  auto &[start, count, stride] = slice;
  slice = {constant(0), extent, constant(1)};
  if (index && index->label)
    return error(Diag::Syntax, index->label.position, "a tensor's indices have no names");
  if (isWhole(index))
    return true;
  Position at = index->position;
  if (Range range; !isRange(index)) {
    start = evaluateBound(*index, "an index");
    count = constant(1);
  } else if (evaluateRange({{}, index}, range)) {
    Value length = map(at, MapKind::Sub, {range.upper, range.lower});
    start = indexAt(range, range.lower, at);
    stride = range.falls ? map(at, MapKind::Neg, range.step) : range.step;
    count = map(at, MapKind::Cdiv,
                {map(at, MapKind::Max, {length, constant(0)}),
                 map(at, MapKind::Max, {range.step, constant(0)})});
  } else {
    return false;
  }
  if (!start)
    return false;
  // The launch checks the views that are not known yet.
  auto first = tile::constantInteger(start), length = tile::constantInteger(count),
       by = tile::constantInteger(stride), limit = tile::constantInteger(extent);
  auto isOutside = [&](__int128 place) { return place < 0 || (limit && place >= *limit); };
  if (first && length > 0 && by &&
      (isOutside(*first) || isOutside(*first + __int128(length.value_or(1) - 1) * *by)))
    return error(Diag::BadRange, at, "this reaches outside its dimension{0}",
                 limit ? llvm::formatv(", whose length is {0}", *limit).str() : "");
  return true;
}

Item Generator::evaluateView(const Expr &expr, const Item &base) {
  Tensor &whole = *base.tensor;
  ArrayRef<const Expr *> indices = expr.arguments();
  if (indices.size() > whole.shape.size())
    return error(Diag::IndexCount, expr.position, "'{0}' has {1}, and here {2}", whole.name.text,
                 counted(whole.shape.size(), "dimension"),
                 counted(indices.size(), "index", "indices"))
        .note(whole.name.position, "declared here");
  Values shape;
  std::array<Values, 3> parts;
  SmallVector<bool> kept;
  for (auto [dim, extent] : llvm::enumerate(whole.shape)) {
    const Expr *index = dim < indices.size() ? indices[dim] : nullptr;
    std::array<Value, 3> slice;
    if (!evaluateSlice(index, extent, slice))
      return {};
    for (auto [list, part] : llvm::zip(parts, slice))
      list.push_back(part);
    if (kept.emplace_back(isWhole(index) || isRange(index)))
      shape.push_back(slice[1]);
  }
  auto type = tile::TensorType::get(builder.getContext(), tile::elementOf(base.value.getType()),
                                    shape.size());
  Value value = tile::ViewOp::create(builder, locate(expr.position), type, base.value, parts[0],
                                     parts[1], parts[2], kept);
  return addView(base, {expr.text, expr.position}, value, shape);
}

bool Generator::checkViewCall(const Call &call, StringRef usage, Values &numbers) {
  if (entry.isKernel)
    return error(Diag::Misplaced, call.name.position, "'{0}' can stand only in a program",
                 call.name.text)
        .hint("a kernel computes its indices, as in 'X[i / S, i % S]'");
  if (!checkCall(call, usage, 0, 0, 1, limits::listLength))
    return false;
  if (call.arguments[0].kind != Item::Kind::Tensor)
    return wrongKind(call.arguments[0], "a tensor");
  for (const Item &argument : ArrayRef(call.arguments).drop_front())
    if (!numbers.emplace_back(toIndex(argument, "a dimension")))
      return false;
  return true;
}

/// Nothing unless it is known at compile time.
static std::optional<int64_t> countElements(ArrayRef<Value> shape) {
  std::optional<int64_t> count = 1;
  for (Value extent : shape) {
    std::optional<int64_t> known = tile::constantInteger(extent);
    count = count && known ? llvm::checkedMul(*count, *known) : std::nullopt;
  }
  return count;
}

Item Generator::callReshape(Call &call) {
  Values shape;
  if (!checkViewCall(call, "(tensor, size, ...)", shape))
    return {};
  const Item &base = call.arguments[0];
  if (shape.size() > limits::rank)
    return error(Diag::Limit, call.name.position, "a tensor may have at most {0} dimensions",
                 limits::rank);
  for (auto [extent, argument] : llvm::zip(shape, ArrayRef(call.arguments).drop_front()))
    if (int64_t known = tile::constantInteger(extent).value_or(0); known < 0)
      return error(Diag::BadRange, argument.position, "a dimension cannot be {0}", known);
  // The launch checks the counts that are not known yet.
  auto before = countElements(base.tensor->shape), after = countElements(shape);
  if (before && after && before != after)
    return error(Diag::ShapeMismatch, call.name.position, "'{0}' has {1}, and this shape has {2}",
                 base.tensor->name.text, counted(*before, "element"), *after);
  auto type = tile::TensorType::get(builder.getContext(), tile::elementOf(base.value.getType()),
                                    shape.size());
  return addView(
      base, {base.tensor->name.text, call.name.position},
      tile::ReshapeOp::create(builder, locate(call.name.position), type, base.value, shape), shape);
}

Item Generator::callPermute(Call &call) {
  Values dims;
  if (!checkViewCall(call, "(tensor, dimension, ...)", dims))
    return {};
  const Item &base = call.arguments[0];
  const Tensor &tensor = *base.tensor;
  if (dims.size() != tensor.shape.size())
    return error(Diag::IndexCount, call.name.position, "'{0}' has {1}, and this orders {2}",
                 tensor.name.text, counted(tensor.shape.size(), "dimension"), dims.size());
  SmallVector<int64_t> order;
  Values shape;
  for (auto [dim, argument] : llvm::zip(dims, ArrayRef(call.arguments).drop_front())) {
    std::optional<int64_t> known = tile::constantInteger(dim);
    if (!known)
      return error(Diag::NotConstant, argument.position,
                   "the order of dimensions must be known at compile time");
    if (*known < 0 || *known >= std::ssize(dims) || llvm::is_contained(order, *known))
      return error(Diag::BadRange, argument.position,
                   "'permute' names each dimension from 0 to {0} once", dims.size() - 1);
    order.push_back(*known);
    shape.push_back(tensor.shape[*known]);
  }
  return addView(base, {tensor.name.text, call.name.position},
                 tile::PermuteOp::create(builder, locate(call.name.position), base.value.getType(),
                                         base.value, order),
                 shape);
}

} // namespace hkc::frontend
