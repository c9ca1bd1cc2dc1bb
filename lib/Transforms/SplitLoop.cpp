// Builds the program, and the two kernels, of a split loop.

#include "hkc/Transforms/SplitLoop.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

#include "llvm/ADT/StringSet.h"

#include <numeric>

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc {
namespace {

/// No name in source starts like these.
constexpr StringLiteral kPart = "hk_part", kPartial = "hk_partial";

/// One dimension of a temp, in terms of the original kernel.
struct Dim {
  /// An axis's coordinates, or an index of the grid; null for the part.
  Value index;
  Value lower, upper;
  /// For an index of the grid.
  Value step;
};
using Dims = SmallVector<Dim>;

/// The part comes first, and the axis along which the kernel's own accesses run comes last.
Dims dimsOf(Kernel kernel, const LoopSplit &split, unsigned position) {
  auto grid = cast<tile::GridOp>(split.loop->getParentOp());
  ArrayRef<StringAttr> axes = tile::axesOf(split.loop->getResult(position).getType());
  Dims dims(1), tiled;
  StringRef along;
  kernel->walk([&](Operation *op) {
    StringRef own = TypeSwitch<Operation *, StringRef>(op)
                        .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>([](auto access) {
                          return preferredAxis(access.getTensor(), access.getIndices());
                        })
                        .Default({});
    along = llvm::is_contained(axes, own) ? own : along;
    auto axis = dyn_cast<tile::AxisOp>(op);
    if (!axis || !llvm::is_contained(axes, axis.getType().getAxes()[0]))
      return;
    auto index = dyn_cast<BlockArgument>(axis.getBegin());
    bool isGrid = index && index.getOwner() == grid.getBody();
    tiled.push_back(
        {axis, isGrid ? grid.getLower()[index.getArgNumber()] : axis.getBegin(), axis.getLimit()});
  });
  for (auto [index, lower, upper, step, varies] :
       llvm::zip(grid.getBody()->getArguments(), grid.getLower(), grid.getUpper(), grid.getSteps(),
                 split.carried[position].varies))
    if (varies && !step.getDefiningOp<tile::SizeOp>())
      dims.push_back({index, lower, upper, step});
  llvm::stable_sort(tiled, [&](const Dim &a, const Dim &b) {
    return (tile::axesOf(a.index.getType())[0] == along) <
           (tile::axesOf(b.index.getType())[0] == along);
  });
  dims.append(tiled);
  // Many workgroups read all the parts.
  if (tiled.empty() || (along.empty() && split.spreadsJoin()))
    std::rotate(dims.begin(), dims.begin() + 1, dims.end());
  return dims;
}

/// A copy of the kernel, with more parameters.
class Copy {
public:
  Copy(Kernel original, const LoopSplit &split)
      : original(original), split(split), kernel(cast<tile::KernelOp>(original.op->clone(copies))),
        grid(cast<tile::GridOp>(copies.lookup(split.loop->getParentOp()))),
        loop(cast<scf::ForOp>(copies.lookup(split.loop.operator->()))),
        b(withName(loop.getLoc(), {}), grid) {
    for (StringRef name : {kTarget, kFacts, kSchedule, kPreferred})
      kernel.op->removeAttr(name);
    parts = addParameter(kPartsParameter, tile::Role::Size, b.getI64Type());
    for (unsigned position : llvm::seq(loop.getNumResults()))
      dims.push_back(dimsOf(original, split, position));
  }

  /// The program that calls `first`, if any, and then `second`.
  tile::ProgramOp becomeProgram(tile::KernelOp first, tile::KernelOp second) {
    SmallVector<Value> inputs(kernel.body().getArguments());
    for (unsigned position : llvm::seq(loop.getNumResults()))
      inputs.push_back(tile::TempOp::create(b, typeOfTemp(position), nameOfTemp(position),
                                            shapeOfTemp(position)));
    for (tile::KernelOp callee : {first, second})
      if (callee)
        tile::CallOp::create(b, callee.getSymName(), inputs);
    grid.erase();
    for (auto size : llvm::make_early_inc_range(kernel.body().getOps<tile::SizeOp>()))
      if (size->use_empty())
        size.erase();
    b.clearInsertionPoint();
    auto program = tile::ProgramOp::create(b, (original->getSymName() + "_split").str(),
                                           kernel->getParameters(), b.getArrayAttr({}));
    program.getRegion().takeBody(kernel->getRegion());
    kernel->erase();
    return program;
  }

  tile::KernelOp becomeParts(int64_t granule) {
    SmallVector<Attribute> parameters;
    DenseSet<Value> written;
    loop.walk([&](Operation *op) {
      if (!isa<tile::StoreOp, tile::AtomicOp>(op))
        return;
      if (split.writesAtOnce)
        written.insert(op->getOperand(isa<tile::StoreOp>(op)));
      else
        op->erase();
    });
    for (auto [parameter, argument] :
         llvm::zip(tile::parametersOf(kernel.op), kernel.body().getArguments()))
      parameters.push_back(
          llvm::is_contained({tile::Role::Out, tile::Role::Inout}, parameter.getRole()) &&
                  !written.contains(argument)
              ? b.getAttr<tile::ParameterAttr>(parameter.getName(), tile::Role::In,
                                               parameter.getDefaultValue())
              : parameter);
    kernel->setParametersAttr(b.getArrayAttr(parameters));
    addTemps(tile::Role::Out);
    spread(granule);
    while (&grid.getBody()->back() != loop)
      grid.getBody()->back().erase();
    restrict(loop);
    for (auto [position, carried] : llvm::enumerate(split.carried)) {
      OpOperand &start = loop.getInitArgsMutable()[position];
      b.setInsertionPoint(loop);
      if (carried.kind == ReduceKind::Sum)
        start.set(zeroOf(start.get().getType()));
      b.setInsertionPointToEnd(grid.getBody());
      // Points that have the same value leave it to the first of them.
      Expr isFirst(b, b.getI1Type(), 1);
      for (auto [dim, varies] : llvm::enumerate(carried.varies))
        if (!varies)
          isFirst = isFirst &
                    Expr(b, grid.getBody()->getArgument(dim + 1)).equals(grid.getLower()[dim + 1]);
      SmallVector<Value> indices = indicesOf(position, part);
      if (constantOf(isFirst) != 1)
        b.setInsertionPoint(scf::IfOp::create(b, isFirst, false).thenYield());
      tile::StoreOp::create(b, loop.getResult(position), temps[position], indices);
    }
    return finish("_parts", /*keepsDirectives=*/true);
  }

  tile::KernelOp becomeJoin(int64_t granule) {
    addTemps(tile::Role::In);
    if (split.spreadsJoin())
      spread(granule);
    b.setInsertionPoint(loop);
    loop.replaceAllUsesWith(joinParts(parts));
    auto followers = llvm::map_to_vector(
        split.followers, [&](scf::ForOp other) { return copies.lookup(other.getOperation()); });
    for (Operation *op = loop->getNextNode(); op && split.spreadsJoin(); op = op->getNextNode()) {
      if (llvm::is_contained(followers, op)) {
        restrict(cast<scf::ForOp>(op));
      } else if (writesTensors(op)) {
        b.setInsertionPoint(op);
        auto once = scf::IfOp::create(b, Expr(b, part).equals(0), false);
        std::exchange(op, once)->moveBefore(once.thenYield());
      }
    }
    if (split.hasEffects) {
      b.setInsertionPoint(loop);
      loop.getInitArgsMutable().assign(joinParts(part));
      restrict(loop);
    } else {
      loop.erase();
    }
    return finish("_join", split.spreadsJoin());
  }

private:
  Value own(Value value) const { return copies.lookup(value); }
  Expr expr(Value ofOriginal) { return {b, own(ofOriginal)}; }

  Value addParameter(StringRef name, tile::Role role, Type type) {
    SmallVector<Attribute> parameters(kernel->getParameters().getValue());
    parameters.push_back(b.getAttr<tile::ParameterAttr>(b.getStringAttr(name), role, TypedAttr()));
    kernel->setParametersAttr(b.getArrayAttr(parameters));
    return kernel.body().addArgument(type, withName(b.getLoc(), name));
  }

  static std::string nameOfTemp(unsigned position) { return (kPartial + Twine(position)).str(); }

  tile::TensorType typeOfTemp(unsigned position) {
    return b.getType<tile::TensorType>(tile::elementOf(loop.getResult(position).getType()),
                                       unsigned(dims[position].size()));
  }

  /// Its rows are whole vectors, and none of its dimensions is empty.
  SmallVector<Value> shapeOfTemp(unsigned position) {
    SmallVector<Value> sizes;
    for (const Dim &dim : dims[position]) {
      Expr size = dim.index ? (expr(dim.upper) - own(dim.lower)).max(1) : Expr(b, parts);
      sizes.push_back(dim.step ? size.cdiv(expr(dim.step).max(1)) : size);
    }
    int64_t vector = vectorElements(typeOfTemp(position));
    sizes.back() = Expr(b, sizes.back()).cdiv(vector) * vector;
    return sizes;
  }

  void addTemps(tile::Role role) {
    for (unsigned position : llvm::seq(loop.getNumResults())) {
      temps.push_back(addParameter(nameOfTemp(position), role, typeOfTemp(position)));
      tile::ShapeOp::create(b, temps.back(), shapeOfTemp(position));
    }
  }

  SmallVector<Value> indicesOf(unsigned position, Value ofPart) {
    return llvm::map_to_vector(dims[position], [&](const Dim &dim) -> Value {
      if (!dim.index)
        return ofPart;
      Expr offset = expr(dim.index) - own(dim.lower);
      return dim.step ? offset / own(dim.step) : offset;
    });
  }

  Value zeroOf(Type type) {
    Value zero = Expr(b, tile::elementOf(type), 0);
    return isa<tile::TileType>(type) ? tile::BroadcastOp::create(b, type, zero) : zero;
  }

  /// Gives the grid a first index, the part, and finds that part's stretch of the loop.
  void spread(int64_t granule) {
    granule = std::lcm(granule, constantOf(loop.getStep()).value_or(1));
    Expr lower(b, loop.getLowerBound()), upper(b, loop.getUpperBound());
    bool isOwn = grid->isAncestor(loop.getUpperBound().getParentBlock()->getParentOp());
    if (isOwn)
      b.setInsertionPoint(loop);
    Expr span = ((upper - lower).max(0).cdiv(granule).cdiv(parts) * granule).named("span");
    b.setInsertionPoint(grid);
    SmallVector<Value> bounds;
    for (auto [added, list] :
         {std::pair<Value, ValueRange>(Expr(b, parts.getType(), 0), grid.getLower()),
          {parts, grid.getUpper()},
          {Expr(b, parts.getType(), 1), grid.getSteps()}}) {
      bounds.push_back(added);
      llvm::append_range(bounds, list);
    }
    grid->setOperands(bounds);
    SmallVector<Attribute> names{b.getStringAttr(kPart)};
    llvm::append_range(names, grid.getNames());
    grid.setNamesAttr(b.getArrayAttr(names));
    part = grid.getBody()->insertArgument(0U, parts.getType(), withName(b.getLoc(), "part"));
    b.setInsertionPoint(isOwn ? loop : &grid.getBody()->front());
    from = (lower + Expr(b, part) * span).named("part_begin");
    to = (Expr(b, from) + span).min(upper).named("part_end");
  }

  void restrict(scf::ForOp whole) const {
    // An axis ends with the part, and so does its `end`.
    auto endsTile = [&](OpOperand &use) {
      auto axis = dyn_cast<tile::AxisOp>(use.getOwner());
      auto least = dyn_cast<tile::MapOp>(use.getOwner());
      tile::MapOp sum = least && least.getKind() == MapKind::Min
                            ? mapOf(least.getInputs()[0], MapKind::Add)
                            : nullptr;
      return use.getOperandNumber() == 1 &&
             (axis ? axis.getBegin() == whole.getInductionVar()
                   : sum && sum.getInputs()[0] == whole.getInductionVar() &&
                         sum.getInputs()[1] == whole.getStep());
    };
    whole.getUpperBound().replaceUsesWithIf(to, endsTile);
    whole.setLowerBound(from);
    whole.setUpperBound(to);
  }

  /// The repair of `carried`, from what a part or the loop's start has to the joined references.
  Value repair(const LoopSplit::Carried &carried, function_ref<Value(unsigned)> earlier,
               ValueRange joined) {
    scf::ForOp source = split.loop;
    IRMapping values;
    values.map(source.getYieldedValues(), joined);
    auto rebuild = [&](auto &self, Value value) -> Value {
      if (Value known = values.lookupOrNull(value))
        return known;
      if (auto argument = dyn_cast<BlockArgument>(value))
        return earlier(argument.getArgNumber() - 1);
      auto map = value.getDefiningOp<tile::MapOp>();
      if (!map)
        return b.clone(*value.getDefiningOp())->getResult(0);
      return tile::createMap(
          b, b.getLoc(), map.getKind(),
          llvm::map_to_vector(map.getInputs(), [&](Value input) { return self(self, input); }),
          tile::elementOf(map.getType()));
    };
    return rebuild(rebuild, carried.repair);
  }

  /// What the loop would carry after the first `count` parts. What needs a repair comes last,
  /// since it is relative to the rest.
  SmallVector<Value> joinParts(Value count) {
    SmallVector<Value> joined(loop.getInitArgs());
    for (bool repairs : {false, true}) {
      SmallVector<unsigned> positions;
      SmallVector<Value> starts;
      for (auto [position, carried] : llvm::enumerate(split.carried))
        if (bool(carried.repair) == repairs) {
          positions.push_back(position);
          Value start = joined[position];
          auto first = [&](unsigned other) { return loop.getInitArgs()[other]; };
          starts.push_back(repairs && !isZero(start) ? repair(carried, first, joined) : start);
        }
      if (!positions.empty())
        for (auto [position, result] :
             llvm::zip(positions, addParts(positions, starts, joined, count)))
          joined[position] = result;
    }
    return joined;
  }

  ValueRange addParts(ArrayRef<unsigned> positions, ValueRange starts, ValueRange references,
                      Value count) {
    StringAttr id = b.getStringAttr(kPart + Twine(kernel->getAxes().size()));
    SmallVector<Attribute> axes(kernel->getAxes().getValue());
    axes.push_back(b.getAttr<tile::AxisAttr>(id, id, 0, 0));
    kernel->setAxesAttr(b.getArrayAttr(axes));
    auto body = [&](OpBuilder &, Location, Value first, ValueRange totals) {
      Value each = tile::AxisOp::create(b, tile::valueType(id, b.getI64Type()), first, count);
      auto load = [&](unsigned position) -> Value {
        SmallVector<Value> indices = indicesOf(position, each);
        return tile::LoadOp::create(
            b,
            tile::valueType(tile::unionOfAxes(ValueRange(indices).getTypes()),
                            tile::elementOf(temps[position].getType())),
            temps[position], indices);
      };
      SmallVector<Value> next;
      for (auto [position, total] : llvm::zip(positions, totals)) {
        const LoopSplit::Carried &carried = split.carried[position];
        Value values = carried.repair ? repair(carried, load, references) : load(position);
        Value all =
            tile::ReduceOp::create(b, total.getType(), carried.kind, values, b.getArrayAttr(id));
        next.push_back(Expr(b, total).apply(carried.kind == ReduceKind::Sum   ? MapKind::Add
                                            : carried.kind == ReduceKind::Max ? MapKind::Max
                                                                              : MapKind::Min,
                                            all));
      }
      scf::YieldOp::create(b, next);
    };
    // The body is handed `b` itself, with its insertion point moved.
    return scf::ForOp::create(b, Value(Expr(b, b.getI64Type(), 0)), count,
                              tile::SizeOp::create(b, b.getI64Type(), id), starts, body)
        .getResults();
  }

  /// Removes what is no longer used, and the axes and directives that went with it.
  tile::KernelOp finish(StringRef suffix, bool keepsDirectives) {
    IRRewriter rewriter(b.getContext());
    (void)runRegionDCE(rewriter, kernel.op->getRegions());
    llvm::StringSet<> axes, loops;
    kernel->walk([&](Operation *op) {
      if (auto axis = dyn_cast<tile::AxisOp>(op))
        axes.insert(axis.getType().getAxes()[0]);
      if (auto name = op->getAttrOfType<StringAttr>(block::kLoopName))
        loops.insert(name);
    });
    llvm::StringSet<> names;
    SmallVector<Attribute> kept, settings;
    for (tile::AxisAttr axis : kernel.axes())
      if (axes.contains(axis.getId())) {
        kept.push_back(axis);
        names.insert(axis.getName());
      }
    for (auto setting : kernel->getSchedule().getAsRange<tile::SettingAttr>()) {
      StringRef directive = setting.getDirective(), key = setting.getKey();
      if (keepsDirectives &&
          (directive == "loop" ? loops.contains(setting.getSubject()) && key != "parts"
                               : key.empty() || directive == "grid" || names.contains(key)))
        settings.push_back(setting);
    }
    kernel->setAxesAttr(b.getArrayAttr(kept));
    kernel->setScheduleAttr(b.getArrayAttr(settings));
    kernel->setSymName((original->getSymName() + suffix).str());
    kernel.op->removeAttr("tile.name");
    kernel.op->setAttr(kSplitFrom, original->getSymNameAttr());
    return kernel.op;
  }

  Kernel original;
  const LoopSplit &split;
  IRMapping copies;
  Kernel kernel;
  tile::GridOp grid;
  scf::ForOp loop;
  ImplicitLocOpBuilder b;
  SmallVector<Dims, 0> dims;
  SmallVector<Value> temps;
  Value parts, part, from, to;
};

} // namespace

SplitProgram splitLoop(Kernel kernel, const LoopSplit &split, int64_t granule, ModuleOp module,
                       tile::KernelOp join) {
  SymbolTable symbols(module);
  SplitProgram made{.join = join};
  if (!split.carried.empty())
    symbols.insert(made.parts = Copy(kernel, split).becomeParts(granule));
  if (!join || split.spreadsJoin())
    symbols.insert(made.join = Copy(kernel, split).becomeJoin(granule));
  symbols.insert(made.program = Copy(kernel, split).becomeProgram(made.parts, made.join));
  return made;
}

} // namespace hkc
