// Gives a formula's variables their places in a grid, and builds its kernel.

#include "Formula.h"

#include "hkc/Loops/Scratch.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using hkc::tile::Role;

namespace hkc::fusion {
namespace {

enum class Place : uint8_t { Index, Tiles, Axis };

bool isCostly(Operation *op) { return !axesCrossedBy(op).empty(); }

/// Whether walking it in the grid would repeat a reduction for each of its tiles, to no gain.
bool isBetterWhole(const Formula &formula, Value variable) {
  auto varies = [&](Operation *op) { return has(op->getResult(0), axisOf(variable)); };
  if (llvm::all_of(formula.ops, [&](Operation *op) { return !isCostly(op) || varies(op); }))
    return false;
  return llvm::none_of(formula.products, varies) ||
         constantOf(extentOf(variable)).value_or(INT64_MAX) <= kHeldSide;
}

DenseMap<Value, Place> choosePlaces(const Formula &formula) {
  DenseMap<Value, Place> places;
  Values open;
  for (Value variable : formula.variables) {
    bool walks = formula.isParallel(variable) && !isBetterWhole(formula, variable);
    places[variable] = walks ? Place::Index : Place::Axis;
    if (walks)
      open.push_back(variable);
  }
  // Of the variables that only one operand of a product has, the longest is a side of its tile.
  for (tile::DotOp dot : formula.products)
    for (unsigned side : {0, 1}) {
      auto length = [&](Value own) {
        bool suits =
            has(dot->getOperand(side), axisOf(own)) && !has(dot->getOperand(1 - side), axisOf(own));
        return !suits ? -1 : places[own] != Place::Index ? INT64_MAX : usualValueOf(extentOf(own));
      };
      Value longest = *llvm::max_element(llvm::reverse(formula.variables),
                                         [&](Value x, Value y) { return length(x) < length(y); });
      if (places[longest] == Place::Index)
        places[longest] = Place::Tiles;
    }
  if (!formula.products.empty())
    return places;
  for (Value variable : ArrayRef(open).take_back(open.size() < places.size() ? 2 : 3))
    places[variable] = Place::Tiles;
  for (tile::LoadOp load : formula.loads)
    if (!load.getIndices().empty() && llvm::is_contained(open, load.getIndices().back()))
      places[load.getIndices().back()] = Place::Tiles;
  return places;
}

class Outliner {
public:
  Outliner(Graph &graph, const Formula &formula, bool isPinned)
      : graph(graph), formula(formula), isPinned(isPinned),
        b(withName(formula.stores.back().place, {}), formula.stores.back().place.getContext()),
        kernel(tile::KernelOp::create(b, "fused", b.getArrayAttr({}), b.getArrayAttr({}),
                                      b.getArrayAttr({}))) {}

  Outline run() {
    b.createBlock(&kernel->getRegion());
    SmallVector<std::pair<Value, Role>> tensors;
    for (tile::LoadOp load : formula.loads)
      tensors.emplace_back(load.getTensor(), Role::In);
    for (const Store &store : formula.stores)
      tensors.emplace_back(store.tensor, store.role);
    for (auto [tensor, role] : tensors)
      if (!values.contains(tensor))
        values[tensor] = declare(tensor, role == Role::In ? "X" : "Y", role);
    for (Value tensor : llvm::to_vector(inputs))
      tile::ShapeOp::create(
          b, values[tensor],
          llvm::map_to_vector(shapeOf(graph, tensor), [&](Value dim) { return lengthOf(dim); }));
    openGrid();
    for (Operation *op : formula.ops)
      if (!values.contains(op->getResult(0))) {
        AxisList crossed = llvm::map_to_vector<4>(axesCrossedBy(op), [&](StringAttr axis) {
          return axisOf(values[graph.variable(axis)]);
        });
        for (auto [own, made] :
             llvm::zip(op->getResults(), rebuild(b, op, lookup(op->getOperands()), crossed)))
          values[own] = made;
      }
    for (const Store &store : formula.stores) {
      Value value = lookup(store.value)[0];
      Values indices = lookup(store.indices);
      // Several positions may store to one element.
      if (!llvm::set_is_subset(
              DenseSet<StringAttr>(llvm::from_range, axesOf(value)),
              DenseSet<StringAttr>(llvm::from_range, tile::unionOfAxes(ValueRange(indices)))))
        indices.front() = b.broadcast(indices.front(), axesOf(value));
      tile::StoreOp::create(b, store.place, value, values[store.tensor], indices);
    }
    return {kernel.op, std::move(inputs)};
  }

private:
  Value declare(Value input, StringRef name, Role role) {
    inputs.push_back(input);
    return addParameter(kernel.op, name, role, input.getType());
  }

  Value lengthOf(Value length) {
    if (constantOf(length) || isPinned)
      return b.integer(usualValueOf(length));
    for (Value input : inputs)
      if (input.getType() == length.getType() && areEqual(input, length))
        return values[length] = Value(values[input]);
    return values[length] = declare(length, "N", Role::Size);
  }

  Values lookup(ValueRange all) {
    return llvm::map_to_vector<4>(all, [&](Value value) {
      if (!values.contains(value))
        values[value] = isPinned && value.getType().isSignlessInteger(64)
                            ? lengthOf(value)
                            : declare(value, "scalar", Role::Scalar);
      return values[value];
    });
  }

  std::string nameFor(Value variable) {
    StringRef own = tile::nameOf(variable.getLoc()).rtrim("0123456789");
    std::string name = own.str();
    for (size_t suffix = 2; !names.insert(name).second; ++suffix)
      name = (own + Twine(suffix)).str();
    return name;
  }

  void openGrid() {
    DenseMap<Value, Place> places = choosePlaces(formula);
    Values order(formula.variables.getArrayRef()), upper, steps;
    llvm::stable_sort(order, [&](Value x, Value y) { return places[x] < places[y]; });
    SmallVector<StringAttr> ids;
    Values ends;
    for (Value variable : order) {
      ends.push_back(lengthOf(extentOf(variable)));
      int64_t known = constantOf(ends.back()).value_or(INT64_MAX);
      Place place = places[variable];
      ids.push_back(place == Place::Index
                        ? b.getStringAttr(nameFor(variable))
                        : addAxis(kernel, nameFor(variable),
                                  place == Place::Tiles        ? 0
                                  : known <= tile::maxAxisSize ? std::max<int64_t>(known, 1)
                                                               : tile::kWholeAxis));
      if (place == Place::Axis)
        continue;
      upper.push_back(ends.back());
      steps.push_back(place == Place::Index ? b.integer(1)
                                            : tile::SizeOp::create(b, b.getI64Type(), ids.back()));
    }
    SmallVector<Attribute> walked(ids.begin(), ids.begin() + ptrdiff_t(upper.size()));
    if (upper.empty()) {
      upper = steps = {b.integer(1)};
      walked = {b.getStringAttr("point")};
    }
    Value zero = b.integer(0);
    auto grid =
        tile::GridOp::create(b, Values(upper.size(), zero), upper, steps, b.getArrayAttr(walked));
    Block *body = b.createBlock(&grid.getRegion());
    for (Attribute name : walked)
      body->addArgument(b.getI64Type(), withName(b.getLoc(), cast<StringAttr>(name).getValue()));
    for (auto [number, variable] : llvm::enumerate(order)) {
      Value begin = places[variable] == Place::Axis ? zero : body->getArgument(number);
      values[variable] = places[variable] == Place::Index
                             ? begin
                             : openAxis(b, kernel, ids[number], begin, ends[number]);
    }
  }

  Graph &graph;
  const Formula &formula;
  bool isPinned;
  tile::Builder b;
  Kernel kernel;
  SmallVector<Value> inputs;
  DenseMap<Value, Value> values;
  llvm::StringSet<> names;
};

} // namespace

Outline outline(Graph &graph, const Formula &formula, bool isPinned) {
  return Outliner(graph, formula, isPinned).run();
}

} // namespace hkc::fusion
