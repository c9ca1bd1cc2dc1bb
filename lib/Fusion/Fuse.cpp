// Decides which formulas to merge, and rewrites the program.
//
// Producers are taken from the last to the first, so each meets consumers that have stopped
// growing towards it. Operands of products wait for a second round, when they too are whole.

#include "hkc/Fusion/Fuse.h"

#include "Formula.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/StringExtras.h"

#include <map>
#include <set>

using namespace mlir;

namespace hkc::fusion {
namespace {

/// Work of up to this many ops is repeated by each consumer, if it loads no more than it stores.
constexpr size_t kRepeatedOps = 32;
/// An epilogue with more loads and stores than this has to be priced.
constexpr size_t kPlainEpilogue = 3;
/// The model knows plain products best, so one that takes on other work must win by this much.
constexpr double kDoubt = 1.12;
/// With this many rows, holding each on chip leaves none of it idle.
constexpr double kManyRows = 512;

std::string textOf(tile::KernelOp kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel.print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
  return text;
}

double countOf(ArrayRef<Value> variables) {
  double count = 1;
  for (Value variable : variables)
    count *= double(usualValueOf(extentOf(variable)));
  return count;
}

double rowsOf(const Formula &formula) {
  return countOf(llvm::filter_to_vector(formula.variables,
                                        [&](Value own) { return formula.isParallel(own); }));
}

/// Whether the merge harms a product of `part` in a way that the model would price too low: its
/// long side leaves the grid, and too little stays there; or each tile of another product repeats
/// it.
bool harmsProduct(const Formula &merged, const Formula &part) {
  constexpr double enoughRows = 8192;
  auto repeats = [&](Value variable) {
    size_t count = llvm::count_if(merged.products,
                                  [&](tile::DotOp dot) { return has(dot, axisOf(variable)); });
    return merged.isParallel(variable) && countOf(variable) > kHeldSide && count > 0 &&
           count < merged.products.size();
  };
  return !part.products.empty() &&
         (rowsOf(merged) < std::min(enoughRows, rowsOf(part) / kHeldSide) ||
          llvm::any_of(merged.variables, repeats));
}

/// What all programs of a module share.
struct Library {
  SymbolTable symbols;
  Pricer price;
  llvm::StringMap<std::optional<double>> prices;
  llvm::StringMap<tile::KernelOp> kernels;
};

/// Calls in a row, with no loop, branch or jump among them.
class Run {
public:
  Run(Graph &graph, Library &library, ArrayRef<tile::CallOp> calls)
      : graph(graph), library(library) {
    for (tile::CallOp call : calls) {
      Kernel callee = library.symbols.lookup<tile::KernelOp>(call.getCallee());
      Step &step = steps.emplace_back(Step{call, Formula::of(graph, call, callee)});
      StringAttr source = callee->getOperation()->getAttrOfType<StringAttr>("tile.name");
      step.names.insert((source ? source.getValue() : call.getCallee()).rtrim("0123456789_"));
      if (step.formula && !step.formula->crossed.empty())
        step.costlyNames = step.names;
      // A kernel with no grid gets one.
      step.isChanged = step.formula && llvm::all_of(gridOf(callee).getUpper(),
                                                    [](Value end) { return constantOf(end) == 1; });
      if (step.formula)
        track(steps.size() - 1, true);
      for (auto [input, parameter] : llvm::zip(call.getInputs(), tile::parametersOf(callee.op)))
        if (!step.formula && isa<tile::TensorType>(input.getType())) {
          if (parameter.getRole() != tile::Role::In)
            writers[tile::baseOf(input)].insert(steps.size() - 1);
          readers[tile::baseOf(input)].insert(steps.size() - 1);
        }
    }
    DenseSet<Operation *> own(calls.begin(), calls.end());
    auto isSeen = [&](auto &self, Value tensor) -> bool {
      return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
        return user->getParentOp() && !own.contains(user) &&
               (!tile::isView(user) || self(self, user->getResult(0)));
      });
    };
    for (Value tensor : llvm::make_first_range(writers))
      if (!tensor.getDefiningOp() || isSeen(isSeen, tensor))
        lasting.insert(tensor);
  }

  void fuse() {
    for (bool intoProducts : {false, true})
      for (size_t producer = steps.size(); producer-- > 0;)
        if (std::optional<Change> change = choose(producer, intoProducts))
          commit(*change);
    for (Step &step : steps) {
      if (step.isChanged && !step.isGone)
        call(step);
      if (step.isChanged || step.isGone)
        step.call.erase();
    }
  }

private:
  struct Step {
    tile::CallOp call;
    std::optional<Formula> formula;
    /// Of the kernels in it, and of those that reduce.
    SetVector<StringRef> names, costlyNames;
    bool isChanged = false, isGone = false;
  };

  /// Producers go, and consumers get new formulas.
  struct Change {
    SmallVector<size_t, 2> producers;
    SmallVector<std::pair<size_t, Formula>, 1> consumers;
  };

  const Formula &formulaOf(size_t step) const { return steps[step].formula.value(); }

  /// The steps that read what it stores; nothing if it must stay as it is.
  std::optional<std::set<size_t>> consumersOf(size_t producer) {
    if (steps[producer].isGone || !steps[producer].formula)
      return std::nullopt;
    std::set<size_t> all;
    for (const Store &store : formulaOf(producer).stores) {
      if (writers[store.root()].size() != 1)
        return std::nullopt;
      all.insert(readers[store.root()].begin(), readers[store.root()].end());
    }
    return all.empty() || *all.begin() <= producer ? std::nullopt : std::optional(all);
  }

  /// Puts the producer into `formula`, at the place of `consumer`. That takes over the stores that
  /// any step but `served` needs.
  std::optional<Formula> moveInto(size_t consumer, const Formula &formula, size_t producer,
                                  const std::set<size_t> &served) {
    for (tile::LoadOp load : formulaOf(producer).loads) {
      const std::set<size_t> &own = writers[tile::baseOf(load.getTensor())];
      if (auto next = own.upper_bound(producer); next != own.end() && *next <= consumer)
        return std::nullopt;
    }
    DenseSet<Value> kept;
    for (const Store &store : formulaOf(producer).stores)
      if (lasting.contains(store.root()) || !std::ranges::includes(served, readers[store.root()]))
        kept.insert(store.root());
    return merge(graph, formula, formulaOf(producer), kept);
  }

  bool isCheap(const Formula &formula) const {
    const Store &store = formula.stores.front();
    auto bytes = [&](Value value, ValueRange indices) {
      return elementOf(value).getIntOrFloatBitWidth() *
             countOf(llvm::map_to_vector(tile::unionOfAxes(indices.getTypes()),
                                         [&](StringAttr axis) { return graph.variable(axis); }));
    };
    double loaded = 0;
    for (tile::LoadOp load : formula.loads)
      loaded += bytes(load, load.getIndices());
    return formula.crossed.empty() && formula.stores.size() == 1 &&
           !lasting.contains(store.root()) && formula.ops.size() <= kRepeatedOps &&
           loaded <= 1.5 * bytes(store.value, store.indices);
  }

  /// The consumer's loads of what the producer stores.
  static SmallVector<tile::LoadOp> linksOf(const Formula &consumer, const Formula &producer) {
    return llvm::filter_to_vector(consumer.loads, [&](tile::LoadOp load) {
      return llvm::any_of(producer.stores, [&](const Store &store) {
        return store.root() == tile::baseOf(load.getTensor());
      });
    });
  }

  static bool feedsProduct(const Formula &consumer, const Formula &producer) {
    return llvm::any_of(consumer.products, [&](tile::DotOp dot) {
      SetVector<Operation *> slice = consumer.sliceOf(dot->getOperands());
      return llvm::any_of(linksOf(consumer, producer),
                          [&](tile::LoadOp load) { return slice.contains(load); });
    });
  }

  static bool isDirect(tile::LoadOp load) {
    return llvm::all_of(load.getIndices(),
                        [](Value index) { return isVariable(index) || constantOf(index); });
  }

  /// The loads and stores that are as large as a product's result. Nothing hides their latency.
  static size_t countEpilogueAccesses(const Formula &formula) {
    return formula.stores.size() + llvm::count_if(formula.loads, [&](tile::LoadOp load) {
             return load.getType() ==
                    tile::valueType(axesOf(formula.products.front()->getResult(0)),
                                    elementOf(load));
           });
  }

  /// Whether the merge saves a launch and a round trip, and costs nothing.
  static bool isPlainGain(const Formula &consumer, const Formula &producer, const Formula &merged) {
    bool keepsRows = rowsOf(merged) >= rowsOf(consumer);
    if (feedsProduct(consumer, producer))
      return keepsRows && producer.stores[0].value.getDefiningOp<tile::LoadOp>() &&
             llvm::all_of(merged.loads, isDirect) &&
             llvm::all_of(merged.products,
                          [](tile::DotOp dot) { return dot.getAxes().size() == 1; });
    if (producer.crossed.empty())
      return keepsRows;
    // Two products that share an operand and their sum's variable run as one with twice the
    // columns.
    bool areTwins = consumer.products.size() == 1 && producer.products.size() == 1 &&
                    merged.crossed.size() == 1;
    bool isEpilogue =
        consumer.crossed.empty() && merged.products.size() == producer.products.size();
    if (!merged.products.empty())
      return keepsRows && (isEpilogue || areTwins) && rowsOf(merged) == rowsOf(producer) &&
             merged.variables.size() == producer.variables.size() &&
             countEpilogueAccesses(merged) <= kPlainEpilogue;
    return rowsOf(merged) <= rowsOf(producer) &&
           merged.variables.size() <= consumer.variables.size() &&
           rowsOf(merged) >= std::min(kManyRows, rowsOf(consumer));
  }

  std::optional<double> priceOf(const Formula &formula) {
    Outline own = outline(graph, formula, /*isPinned=*/true);
    auto [found, isNew] = library.prices.try_emplace(textOf(*own.kernel));
    if (isNew) {
      library.symbols.getOp()->getRegion(0).front().push_back(*own.kernel);
      found->second = library.price(*own.kernel);
      own.kernel.get()->remove();
    }
    return found->second;
  }

  double savingOf(const Change &change) {
    double saving = 0;
    for (const auto &[consumer, merged] : change.consumers) {
      std::optional<double> after = priceOf(merged);
      if (!after)
        return -1;
      saving += priceOf(formulaOf(consumer)).value_or(0) -
                *after * (merged.products.empty() ? 1 : kDoubt);
    }
    for (size_t producer : change.producers)
      saving += priceOf(formulaOf(producer)).value_or(0);
    return saving;
  }

  /// Cheap work goes into each of its consumers, and any other into the first.
  std::optional<Change> propose(size_t producer, bool intoProducts, bool intoEach) {
    std::optional<std::set<size_t>> all = consumersOf(producer);
    if (!all || (intoEach && (all->size() == 1 || !isCheap(formulaOf(producer)))))
      return std::nullopt;
    std::set<size_t> served = intoEach ? *all : std::set{*all->begin()};
    Change change{{producer}};
    for (size_t consumer : served) {
      if (!steps[consumer].formula)
        return std::nullopt;
      // A gathered operand, such as a convolution's, would compute each element many times.
      if (feedsProduct(formulaOf(consumer), formulaOf(producer)) &&
          !(intoProducts &&
            llvm::all_of(linksOf(formulaOf(consumer), formulaOf(producer)), isDirect)))
        return std::nullopt;
      std::optional<Formula> merged = moveInto(consumer, formulaOf(consumer), producer, served);
      if (!merged || harmsProduct(*merged, formulaOf(producer)) ||
          harmsProduct(*merged, formulaOf(consumer)))
        return std::nullopt;
      change.consumers.emplace_back(consumer, std::move(*merged));
    }
    return change;
  }

  /// A chain of products may pay only as a whole, so the producer's own producer is tried too.
  std::vector<Change> extend(const Change &change) {
    std::vector<Change> longer;
    const auto &[consumer, merged] = change.consumers.front();
    for (tile::LoadOp load : formulaOf(change.producers[0]).loads)
      for (size_t earlier : writers[tile::baseOf(load.getTensor())])
        if (change.consumers.size() == 1 && consumersOf(earlier) == std::set{change.producers[0]} &&
            !formulaOf(earlier).products.empty())
          if (auto both = moveInto(consumer, merged, earlier, {change.producers[0]});
              both && !harmsProduct(*both, formulaOf(earlier)))
            longer.push_back({{change.producers[0], earlier}, {{consumer, std::move(*both)}}});
    return longer;
  }

  std::optional<Change> choose(size_t producer, bool intoProducts) {
    for (bool intoEach : {true, false}) {
      std::optional<Change> change = propose(producer, intoProducts, intoEach);
      if (!change)
        continue;
      if (llvm::all_of(change->consumers, [&](const auto &each) {
            return isPlainGain(formulaOf(each.first), formulaOf(producer), each.second);
          }))
        return change;
      std::vector<Change> rivals = intoProducts ? extend(*change) : std::vector<Change>();
      rivals.push_back(std::move(*change));
      auto savings = llvm::map_to_vector(rivals, [&](const Change &own) { return savingOf(own); });
      if (double *best = llvm::max_element(savings); *best > 0)
        return std::move(rivals[best - savings.begin()]);
    }
    return std::nullopt;
  }

  void track(size_t step, bool isPresent) {
    auto note = [&](std::set<size_t> &users) {
      if (isPresent)
        users.insert(step);
      else
        users.erase(step);
    };
    for (tile::LoadOp load : formulaOf(step).loads)
      note(readers[tile::baseOf(load.getTensor())]);
    for (const Store &store : formulaOf(step).stores)
      note(writers[store.root()]);
  }

  void commit(Change &change) {
    for (size_t producer : change.producers) {
      track(producer, false);
      steps[producer].isGone = true;
    }
    for (auto &[consumer, merged] : change.consumers) {
      track(consumer, false);
      steps[consumer].formula = std::move(merged);
      steps[consumer].isChanged = true;
      track(consumer, true);
      for (size_t producer : change.producers) {
        steps[consumer].names.insert_range(steps[producer].names);
        steps[consumer].costlyNames.insert_range(steps[producer].costlyNames);
      }
    }
  }

  void call(Step &step) {
    constexpr size_t mostNames = 4;
    Outline made = outline(graph, step.formula.value());
    tile::KernelOp &kernel = library.kernels[textOf(*made.kernel)];
    if (!kernel) {
      kernel = made.kernel.release();
      SetVector<StringRef> names = step.names;
      for (StringRef name : step.names)
        if (names.size() > mostNames && !step.costlyNames.contains(name))
          names.remove(name);
      kernel.setSymName(llvm::join(llvm::reverse(names.getArrayRef().take_back(mostNames)), "_") +
                        "_fused");
      kernel->setAttr(kFused, UnitAttr::get(kernel.getContext()));
      library.symbols.insert(kernel);
    }
    OpBuilder builder(step.call);
    IRMapping copies;
    auto place = [&](auto &self, Value value) -> Value {
      if (graph.isLeaf(value) || copies.contains(value))
        return copies.lookupOrDefault(value);
      for (Value operand : value.getDefiningOp()->getOperands())
        self(self, operand);
      return builder.clone(*value.getDefiningOp(), copies)->getResult(0);
    };
    tile::CallOp::create(
        builder, step.call.getLoc(), kernel.getSymName(),
        llvm::map_to_vector(made.inputs, [&](Value own) { return place(place, own); }));
  }

  Graph &graph;
  Library &library;
  std::vector<Step> steps;
  /// By temp or parameter. A step that is no formula is taken to read what it writes.
  std::map<Value, std::set<size_t>,
           decltype([](Value x, Value y) { return x.getImpl() < y.getImpl(); })>
      readers, writers;
  /// What must hold its values behind the run.
  DenseSet<Value> lasting;
};

void fuseIn(tile::ProgramOp program, Library &library) {
  std::vector<SmallVector<tile::CallOp>> runs;
  program.walk([&](Block *block) {
    runs.emplace_back();
    for (Operation &op : *block)
      if (auto call = dyn_cast<tile::CallOp>(op))
        runs.back().push_back(call);
      else if (op.getNumRegions() > 0 || isa<tile::ReadOp, tile::BreakOp, tile::ContinueOp>(op))
        runs.emplace_back();
  });
  for (ArrayRef<tile::CallOp> calls : runs) {
    Graph graph(program);
    Run(graph, library, calls).fuse();
  }
  program.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->use_empty() &&
        (isa<tile::TempOp, tile::MapOp, tile::ConstantOp>(op) || tile::isView(op)))
      op->erase();
  });
}

DenseSet<StringRef> calleesIn(ModuleOp module) {
  DenseSet<StringRef> names;
  module.walk([&](tile::CallOp call) { names.insert(call.getCallee()); });
  return names;
}

} // namespace

void fuse(ModuleOp module, Pricer price) {
  DenseSet<StringRef> before = calleesIn(module);
  Library library{SymbolTable(module), price};
  for (tile::ProgramOp program : llvm::to_vector(module.getOps<tile::ProgramOp>()))
    if (program.getSchedule().empty() && llvm::none_of(tile::parametersOf(program), [](auto own) {
          return own.getName() == tile::rankParameter;
        }))
      fuseIn(program, library);
  llvm::set_subtract(before, calleesIn(module));
  for (StringRef name : before)
    library.symbols.erase(library.symbols.lookup(name));
}

} // namespace hkc::fusion
