// Compares products of sizes, bounds indices, and carries them through views.

#include "Extents.h"

#include "hkc/Dialect/Tile/Ranks.h"

#include "llvm/Support/CheckedArithmetic.h"

#include <set>

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc::fusion {
namespace {

/// On tiny tensors any merge pays, so a size that may grow is never taken to be tiny.
constexpr int64_t kUsualSize = 1024, kLeastUsualSize = 64;

struct Product {
  int64_t number = 1;
  std::multiset<const void *> factors;

  Product() = default;
  explicit Product(Value value) { multiply(value); }
  bool operator==(const Product &) const = default;

  void multiply(Value value) {
    std::optional<int64_t> own = constantOf(value);
    if (tile::MapOp product = mapOf(value, MapKind::Mul)) {
      for (Value input : product.getInputs())
        multiply(input);
    } else if (auto both = own ? llvm::checkedMul(number, *own) : std::nullopt) {
      number = *both;
    } else {
      factors.insert(value.getAsOpaquePointer());
    }
  }

  std::optional<Product> over(const Product &divisor) const {
    if (divisor.number <= 0 || number % divisor.number != 0 ||
        !std::ranges::includes(factors, divisor.factors))
      return std::nullopt;
    Product quotient;
    quotient.number = number / divisor.number;
    std::ranges::set_difference(factors, divisor.factors,
                                std::inserter(quotient.factors, quotient.factors.end()));
    return quotient;
  }
};

/// `high * base + low`, where `low` is below the base.
struct Horner {
  Value high, base, low;
};

bool isWithin(Value index, const Product &length);

std::optional<Horner> digitsOf(Value index) {
  tile::MapOp sum = mapOf(index, MapKind::Add);
  tile::MapOp product = sum ? mapOf(sum.getInputs()[0], MapKind::Mul) : nullptr;
  if (!product || !isWithin(sum.getInputs()[1], Product(product.getInputs()[1])))
    return std::nullopt;
  return {{product.getInputs()[0], product.getInputs()[1], sum.getInputs()[1]}};
}

/// The least and the greatest value, where lengths are constants.
std::optional<std::pair<double, double>> boundsOf(Value index, int depth = 0) {
  constexpr int deepest = 8;
  if (std::optional<int64_t> own = constantOf(isVariable(index) ? extentOf(index) : index))
    return isVariable(index) ? std::pair(0.0, double(*own) - 1)
                             : std::pair(double(*own), double(*own));
  auto map = depth < deepest ? index.getDefiningOp<tile::MapOp>() : nullptr;
  if (!map || map.getInputs().size() != 2 || !elementOf(index).isSignlessInteger(64))
    return std::nullopt;
  auto x = boundsOf(map.getInputs()[0], depth + 1), y = boundsOf(map.getInputs()[1], depth + 1);
  if (!x || !y)
    return std::nullopt;
  bool isPlain = x->first >= 0 && y->first > 0;
  if (map.getKind() == MapKind::Add)
    return {{x->first + y->first, x->second + y->second}};
  if (map.getKind() == MapKind::Sub)
    return {{x->first - y->second, x->second - y->first}};
  if (map.getKind() == MapKind::Mul && isPlain)
    return {{x->first * y->first, x->second * y->second}};
  if (map.getKind() == MapKind::Div && isPlain)
    return {{0, std::floor(x->second / y->first)}};
  if (map.getKind() == MapKind::Rem && isPlain)
    return {{0, y->second - 1}};
  return std::nullopt;
}

bool isWithin(Value index, const Product &length) {
  if (auto bounds = boundsOf(index); bounds && length.factors.empty())
    return bounds->first >= 0 && bounds->second < double(length.number);
  if (isVariable(index))
    return Product(extentOf(index)) == length;
  // A divisor of 0 gives 0, but then what is divided has no position either.
  if (tile::MapOp rest = mapOf(index, MapKind::Rem))
    return Product(rest.getInputs()[1]) == length && !constantOf(rest.getInputs()[0]) &&
           !rest.getInputs()[0].getDefiningOp<tile::LoadOp>();
  if (tile::MapOp quotient = mapOf(index, MapKind::Div)) {
    Product whole = length;
    whole.multiply(quotient.getInputs()[1]);
    return isWithin(quotient.getInputs()[0], whole);
  }
  std::optional<Horner> digits = digitsOf(index);
  std::optional<Product> count = digits ? length.over(Product(digits->base)) : std::nullopt;
  return digits && count && isWithin(digits->high, *count);
}

Value join(Graph &graph, const Horner &digits) {
  tile::MapOp quotient = mapOf(digits.high, MapKind::Div), rest = mapOf(digits.low, MapKind::Rem);
  if (quotient && rest && llvm::equal(quotient.getInputs(), rest.getInputs()) &&
      areEqual(rest.getInputs()[1], digits.base))
    return rest.getInputs()[0];
  return graph.map(MapKind::Add, {graph.map(MapKind::Mul, {digits.high, digits.base}), digits.low});
}

Horner split(Graph &graph, Value index, Value base) {
  if (std::optional<Horner> digits = digitsOf(index); digits && areEqual(digits->base, base))
    return *digits;
  return {graph.map(MapKind::Div, {index, base}), base, graph.map(MapKind::Rem, {index, base})};
}

/// Each run of dimensions that holds the same elements in both shapes is converted by itself.
std::optional<Values> reshape(Graph &graph, ValueRange indices, ValueRange from, ValueRange to) {
  Values made(to.size(), graph.integer(0));
  auto areOnes = [](ValueRange dims) {
    return llvm::all_of(dims, [](Value dim) { return constantOf(dim) == 1; });
  };
  size_t own = 0, other = 0;
  while (!areOnes(from.drop_front(own)) || !areOnes(to.drop_front(other))) {
    Product left, right;
    Value flat;
    size_t first = other;
    while (!flat || left != right) {
      bool isBehind = !flat || (left.factors.size() == right.factors.size()
                                    ? left.number < right.number
                                    : left.factors.size() < right.factors.size());
      if (own < from.size() && (isBehind || other == to.size())) {
        if (constantOf(from[own]) != 1)
          flat = flat ? join(graph, {flat, from[own], indices[own]}) : indices[own];
        left.multiply(from[own++]);
      } else if (other < to.size()) {
        right.multiply(to[other++]);
      } else {
        return std::nullopt;
      }
    }
    while (first + 1 < other && constantOf(to[first]) == 1)
      ++first;
    for (size_t dim = other; dim-- > first + 1;)
      if (constantOf(to[dim]) != 1) {
        Horner digits = split(graph, flat, to[dim]);
        made[dim] = digits.low;
        flat = digits.high;
      }
    made[first] = flat;
  }
  return made;
}

std::optional<Values> slice(Graph &graph, ValueRange indices, tile::ViewOp view) {
  Values made;
  for (auto [start, count, step, isKept, length] :
       llvm::zip(view.getStarts(), view.getCounts(), view.getSteps(), view.getKept(),
                 shapeOf(graph, view.getTensor()))) {
    auto at = [&](Value index) {
      return graph.map(MapKind::Add, {graph.map(MapKind::Mul, {index, step}), start});
    };
    bool isWhole = constantOf(start) == 0 && constantOf(step) == 1 && areEqual(count, length);
    if (!isWhole &&
        !(isWithin(start, Product(length)) &&
          isWithin(at(graph.map(MapKind::Sub, {count, graph.integer(1)})), Product(length))))
      return std::nullopt;
    made.push_back(!isKept ? start : isWhole ? indices.front() : at(indices.front()));
    indices = indices.drop_front(isKept);
  }
  return made;
}

} // namespace

bool areEqual(Value one, Value other) { return one == other || Product(one) == Product(other); }

int64_t usualValueOf(Value scalar) {
  if (std::optional<int64_t> own = constantOf(scalar))
    return *own;
  if (auto argument = dyn_cast<BlockArgument>(scalar))
    if (auto program = dyn_cast<tile::ProgramOp>(argument.getOwner()->getParentOp()))
      if (auto given = dyn_cast_if_present<IntegerAttr>(
              tile::parametersOf(program)[argument.getArgNumber()].getDefaultValue()))
        return std::max(given.getValue().getSExtValue(), kLeastUsualSize);
  auto map = scalar.getDefiningOp<tile::MapOp>();
  if (!map ||
      !llvm::all_of(map->getOperandTypes(), [&](Type type) { return type == map.getType(); }))
    return kUsualSize;
  auto inputs = llvm::map_to_vector(map.getInputs(),
                                    [](Value input) { return tile::Bits(usualValueOf(input)); });
  tile::Bits result = 0;
  tile::applyMap(map.getKind(), tile::Format::I64, tile::Format::I64,
                 llvm::to_vector_of<const tile::Bits *>(llvm::make_pointer_range(inputs)).data(),
                 &result, 1);
  return int64_t(result);
}

Values shapeOf(Graph &graph, Value tensor) {
  Values shape;
  if (auto view = tensor.getDefiningOp<tile::ViewOp>()) {
    for (auto [count, isKept] : llvm::zip(view.getCounts(), view.getKept()))
      if (isKept)
        shape.push_back(count);
  } else if (auto permute = tensor.getDefiningOp<tile::PermuteOp>()) {
    Values base = shapeOf(graph, permute.getTensor());
    for (int64_t dim : permute.getOrder())
      shape.push_back(base[dim]);
  } else if (auto reshaped = tensor.getDefiningOp<tile::ReshapeOp>()) {
    shape = Values(reshaped.getSizes());
  } else {
    Operation *declaration = tile::declarationOf(tensor);
    for (Value size : declaration->getOperands().drop_front(isa<tile::ShapeOp>(declaration)))
      shape.push_back(graph.import(size));
  }
  return shape;
}

std::optional<Element> resolve(Graph &graph, Value tensor, ValueRange indices) {
  Element element{Values(indices)};
  for (auto [index, length] : llvm::zip(indices, shapeOf(graph, tensor)))
    if (!isWithin(index, Product(length))) {
      Value own = graph.map(MapKind::And, {graph.map(MapKind::Ge, {index, graph.integer(0)}),
                                           graph.map(MapKind::Lt, {index, length})});
      element.isInside = element.isInside ? graph.map(MapKind::And, {element.isInside, own}) : own;
    }
  for (; tile::isView(tensor.getDefiningOp()); tensor = tensor.getDefiningOp()->getOperand(0)) {
    std::optional<Values> made = element.indices;
    if (auto view = tensor.getDefiningOp<tile::ViewOp>())
      made = slice(graph, element.indices, view);
    else if (auto reshaped = tensor.getDefiningOp<tile::ReshapeOp>())
      made = reshape(graph, element.indices, reshaped.getSizes(),
                     shapeOf(graph, reshaped.getTensor()));
    else
      for (auto [dim, index] :
           llvm::zip(tensor.getDefiningOp<tile::PermuteOp>().getOrder(), element.indices))
        (*made)[dim] = index;
    if (!made)
      return std::nullopt;
    element.indices = *made;
  }
  return element;
}

bool covers(Graph &graph, Value tensor, ValueRange indices) {
  for (Value own = tensor; tile::isView(own.getDefiningOp());
       own = own.getDefiningOp()->getOperand(0))
    if (own.getDefiningOp<tile::ViewOp>())
      return false;
  DenseSet<Value> used;
  return llvm::all_of(llvm::zip(indices, shapeOf(graph, tensor)), [&](auto pair) {
    auto [index, length] = pair;
    return (constantOf(index) == 0 && constantOf(length) == 1) ||
           (spans(index, length) && used.insert(index).second);
  });
}

} // namespace hkc::fusion
