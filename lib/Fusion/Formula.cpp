// Reads a call as a formula, and puts one formula into another.

#include "Formula.h"

#include "hkc/Analysis/Splitting.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc::fusion {

/// Compile time grows with a kernel's length, and a long one gains little from growing further.
constexpr size_t kMostOps = 600, kMostLoads = 48, kMostVariables = 12;

SetVector<Operation *> Formula::sliceOf(ValueRange values) const {
  SetVector<Operation *> slice;
  auto visit = [&](auto &self, Value value) -> void {
    Operation *op = value.getDefiningOp();
    if (graph->isLeaf(value) || isa<tile::TensorType>(value.getType()) || slice.contains(op))
      return;
    for (Value operand : isVariable(value) ? ValueRange() : op->getOperands())
      self(self, operand);
    slice.insert(op);
  };
  for (Value value : values)
    visit(visit, value);
  return slice;
}

Formula::Formula(const Graph &graph, SmallVector<Store, 1> all)
    : stores(std::move(all)), graph(&graph) {
  auto rank = [](const Store &store) {
    return tile::unionOfAxes(ValueRange(store.indices)).size();
  };
  Values roots(
      llvm::max_element(stores, [&](auto &x, auto &y) { return rank(x) < rank(y); })->indices);
  for (const Store &store : stores) {
    roots.push_back(store.value);
    roots.append(store.indices);
  }
  ops = sliceOf(roots);
  for (Operation *op : ops) {
    if (isa<tile::AxisOp>(op))
      variables.insert(op->getResult(0));
    for (StringAttr axis : axesCrossedBy(op)) {
      variables.insert(graph.variable(axis));
      crossed.insert(graph.variable(axis));
    }
    if (auto load = dyn_cast<tile::LoadOp>(op))
      loads.push_back(load);
    if (isMatrixDot(op))
      products.push_back(cast<tile::DotOp>(op));
  }
}

bool Formula::isParallel(Value variable) const {
  return !crossed.contains(variable) && llvm::all_of(stores, [&](const Store &store) {
    return llvm::any_of(store.indices, [&](Value index) { return has(index, axisOf(variable)); });
  });
}

namespace {
class Reader {
public:
  Reader(Graph &graph, Kernel kernel) : graph(graph), kernel(kernel), grid(gridOf(kernel)) {}

  std::optional<Formula> run(tile::CallOp call) {
    for (auto [argument, input] : llvm::zip(kernel.body().getArguments(), call.getInputs()))
      values[argument] = graph.import(input);
    if (!llvm::all_of(llvm::drop_end(kernel.body()), [&](Operation &op) { return read(&op); }) ||
        !readGrid() || !llvm::all_of(*grid.getBody(), [&](Operation &op) { return read(&op); }) ||
        stores.empty())
      return std::nullopt;
    Formula formula(graph, stores);
    DenseSet<Value> written;
    bool isPure =
        llvm::all_of(stores,
                     [&](const Store &store) { return written.insert(store.root()).second; }) &&
        llvm::none_of(formula.loads, [&](tile::LoadOp load) {
          return written.contains(tile::baseOf(load.getTensor()));
        });
    // A store that lacks an index of the grid happens only if that has a point.
    if (!isPure || !llvm::all_of(walked, [&](Value own) { return formula.isParallel(own); }))
      return std::nullopt;
    return formula;
  }

private:
  /// An empty range is the same however far below 0 it ends.
  Value addVariable(StringRef name, Value end) {
    tile::MapOp bounded = mapOf(end, MapKind::Max);
    return graph.addVariable(
        name, bounded && constantOf(bounded.getInputs()[1]) == 0 ? bounded.getInputs()[0] : end);
  }

  bool readGrid() {
    for (auto [index, lower, upper, step, name] :
         llvm::zip(grid.getBody()->getArguments(), grid.getLower(), grid.getUpper(),
                   grid.getSteps(), grid.getNames().getAsValueRange<StringAttr>())) {
      tile::AxisOp axis = axisOver(index);
      bool isTiled = axis && step.getDefiningOp<tile::SizeOp>() && index.hasOneUse() &&
                     axis.getLimit() == upper;
      if (constantOf(lower) != 0 || !values.contains(upper) || (!isTiled && constantOf(step) != 1))
        return false;
      if (!isTiled && constantOf(upper) == 1) {
        values[index] = graph.integer(0);
        continue;
      }
      walked.push_back(addVariable(name, values[upper]));
      values[isTiled ? Value(axis) : index] = walked.back();
      if (isTiled)
        axes[idOf(axis)] = axisOf(walked.back());
    }
    return true;
  }

  bool open(tile::AxisOp axis) {
    if (axes.contains(idOf(axis)))
      return true;
    Value end = values.lookup(axis.getLimit());
    int64_t size = kernel.axis(idOf(axis)).getSize();
    if (constantOf(axis.getBegin()) != 0 || !end || !onHost(kernel, axis.getLimit()) ||
        (size != tile::kWholeAxis && constantOf(end).value_or(INT64_MAX) > size))
      return false;
    values[axis] = addVariable(kernel.axis(idOf(axis)).getName(), end);
    axes[idOf(axis)] = axisOf(values[axis]);
    return true;
  }

  bool read(Operation *op) {
    if (auto axis = dyn_cast<tile::AxisOp>(op))
      return open(axis);
    if (isa<tile::SizeOp>(op))
      return true;
    Values operands = llvm::map_to_vector<4>(op->getOperands(),
                                             [&](Value operand) { return values.lookup(operand); });
    if (llvm::is_contained(operands, Value()))
      return false;
    if (isa<tile::ShapeOp>(op))
      return op->getDiscardableAttrDictionary().empty() &&
             !tile::isMarked(operands[0], tile::kSymmetric) &&
             llvm::equal(llvm::drop_begin(operands), shapeOf(graph, operands[0]), areEqual);
    if (isa<tile::StoreOp>(op)) {
      stores.push_back({operands[0], operands[1], Values(llvm::drop_begin(operands, 2)),
                        op->getLoc(), kernel.parameter(tensorOf(op)).getRole()});
      return true;
    }
    if (!isa<tile::ConstantOp, tile::MapOp, tile::ExternOp, tile::BroadcastOp, tile::LoadOp,
             tile::ReduceOp, tile::DotOp, tile::ScanOp, tile::TopKOp, tile::ReindexOp>(op))
      return false;
    AxisList crossed = llvm::map_to_vector<4>(axesCrossedBy(op),
                                              [&](StringAttr axis) { return axes.lookup(axis); });
    for (auto [own, made] : llvm::zip(op->getResults(), graph.copy(op, operands, crossed)))
      values[own] = made;
    return true;
  }

  Graph &graph;
  Kernel kernel;
  tile::GridOp grid;
  DenseMap<Value, Value> values;
  DenseMap<Attribute, StringAttr> axes;
  SmallVector<Store, 1> stores;
  Values walked;
};
} // namespace

std::optional<Formula> Formula::of(Graph &graph, tile::CallOp call, Kernel callee) {
  if (!callee->getSchedule().empty() || !call->getDiscardableAttrDictionary().empty())
    return std::nullopt;
  return Reader(graph, callee).run(call);
}

/// A variable of `consumer` along which it reads a tensor that `producer` reads along `own`. With
/// one variable for both, the two share their loads and their loops.
static Value findPartner(const Formula &consumer, const Formula &producer, Value own,
                         ValueRange taken) {
  for (tile::LoadOp load : producer.loads)
    for (tile::LoadOp other : consumer.loads)
      if (load.getTensor() == other.getTensor())
        for (auto [index, partner] : llvm::zip(load.getIndices(), other.getIndices()))
          if (index == own && spans(partner, extentOf(own)) &&
              llvm::none_of(taken, [&](Value value) { return has(value, axisOf(partner)); }))
            return partner;
  return {};
}

/// Gives each of the producer's variables its meaning where `store` names `element`.
static bool bind(Graph &graph, const Formula &consumer, const Formula &producer, const Store &store,
                 const Element &element, Substitution &binding) {
  Values taken = element.indices;
  for (auto [own, index] : llvm::zip(store.indices, element.indices)) {
    auto shares = [&](Value other) { return has(other, axisOf(index)); };
    if (producer.crossed.contains(own) &&
        !(spans(index, extentOf(own)) && llvm::count_if(element.indices, shares) == 1))
      return false;
    if (isVariable(own))
      binding.replace(own, index);
  }
  for (Value own : producer.variables)
    if (!binding.replaces(own)) {
      Value partner = findPartner(consumer, producer, own, taken);
      // A variable that the consumer does not have yet can stay, and so equal sums stay equal.
      bool isFree = llvm::none_of(taken, [&](Value value) { return has(value, axisOf(own)); });
      taken.push_back(partner  ? partner
                      : isFree ? own
                               : graph.addVariable(tile::nameOf(own.getLoc()), extentOf(own)));
      binding.replace(own, taken.back());
    }
  return true;
}

static Store apply(Substitution &substitution, Store store) {
  store.value = substitution(store.value);
  for (Value &index : store.indices)
    index = substitution(index);
  return store;
}

std::optional<Formula> merge(Graph &graph, const Formula &consumer, const Formula &producer,
                             const DenseSet<Value> &kept) {
  Substitution inlined(graph);
  SmallVector<Store, 1> stores;
  for (tile::LoadOp load : consumer.loads) {
    const Store *source = llvm::find_if(producer.stores, [&](const Store &store) {
      return store.root() == tile::baseOf(load.getTensor());
    });
    if (source == producer.stores.end())
      continue;
    Values indices =
        llvm::map_to_vector<4>(load.getIndices(), [&](Value index) { return inlined(index); });
    std::optional<Element> element = resolve(graph, load.getTensor(), indices);
    Substitution binding(graph);
    if (!element || source->tensor != source->root() ||
        !covers(graph, source->tensor, source->indices) ||
        !bind(graph, consumer, producer, *source, *element, binding))
      return std::nullopt;
    Value value = binding(source->value);
    inlined.replace(load, element->isInside
                              ? graph.map(MapKind::Select,
                                          {element->isInside, value, graph.zero(elementOf(value))})
                              : value);
    if (!stores.empty() || !covers(graph, load.getTensor(), indices))
      continue;
    for (const Store &store : producer.stores)
      if (kept.contains(store.root()))
        stores.push_back(&store == source
                             ? Store{value, load.getTensor(), indices, store.place, store.role}
                             : apply(binding, store));
  }
  if (stores.size() != kept.size())
    return std::nullopt;
  for (const Store &store : consumer.stores)
    stores.push_back(apply(inlined, store));
  Formula merged(graph, std::move(stores));
  if (merged.ops.size() > kMostOps || merged.loads.size() + merged.stores.size() > kMostLoads ||
      merged.variables.size() > kMostVariables)
    return std::nullopt;
  return merged;
}

} // namespace hkc::fusion
