// Turns one nest of loops into a grid.
//
// Parallel loops become the grid, with at most two in tiles. Sums, maxima and minima run along
// whole axes, and any other reduction in loops that count one by one. A sum of products becomes a
// dot if each factor has a parallel loop that the other lacks, whichever op it came from.

#include "Conversion.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/SmallBitVector.h"

#include <cmath>

using namespace mlir;

namespace hkc::from_linalg {
namespace {

using tile::MapKind;
using tile::ReduceKind;

/// How an output gathers values across the reducing loops.
struct Reduction {
  Operation *combiner = nullptr;
  /// The combiner's other operand.
  Value term;
  ReduceKind kind = ReduceKind::Sum;
  bool isUnsigned = false, keepsNan = false;
  /// For a dot: the factors, before any widening.
  Value lhs, rhs;
  Type accumulator;
};

Value stripExtension(Value value) {
  while (isa_and_present<arith::ExtFOp, arith::ExtSIOp>(value.getDefiningOp()) &&
         !value.getDefiningOp()->getOperand(0).getType().isInteger(1))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

class NestConverter {
public:
  NestConverter(Program &program, const Nest &nest)
      : program(program), nest(nest), loops(nest.isReduction.size()), coordinates(loops.size()) {}

  LogicalResult convert() {
    if (failed(findExtents()) || failed(checkOutputs()))
      return failure();
    findNeeds();
    if (needed.empty())
      return success();
    findDependences();
    bool isPlain = nest.reduces() && assertions.empty() &&
                   llvm::all_of(outputs, [&](unsigned output) { return findReduction(output); });
    if (!isPlain)
      reductions.clear();
    chooseTiles();
    KernelBuilder k(program, nest.op->getLoc());
    Values indices =
        k.openGrid(llvm::map_to_vector(parallel, [&](unsigned loop) { return loops[loop]; }));
    for (auto [loop, index] : llvm::zip(parallel, indices))
      coordinates[loop] = index;
    Values results = isPlain ? buildReductions(k)
                             : buildInOrder(k, tile::unionOfAxes(ValueRange(indices).getTypes()));
    for (auto [output, result] : llvm::zip(outputs, results)) {
      Array &target = program.arrayOf(targetOf(output));
      const Array &before = program.arrayOf(nest.operands[output]);
      target.shape = before.shape;
      target.element = before.element;
      k.store(target, indicesOf(k.b, output), result);
    }
    k.call();
    return failure(program.hasFailed);
  }

private:
  Value targetOf(unsigned output) const {
    return nest.op->getNumResults() ? nest.op->getResult(output - nest.inputs)
                                    : nest.operands[output];
  }
  Value yieldedBy(unsigned output) const {
    return nest.body->back().getOperand(output - nest.inputs);
  }

  /// Ties the dimensions whose index is just one loop.
  LogicalResult findExtents() {
    for (auto [operand, map] : llvm::zip(nest.operands, nest.maps))
      for (auto [size, expr] : llvm::zip(program.arrayOf(operand).shape, map.getResults()))
        if (auto dimension = dyn_cast<AffineDimExpr>(expr)) {
          Value &extent = loops[dimension.getPosition()].extent;
          extent = extent ? extent : size;
          if (failed(program.tie(extent, size)))
            return failure();
        }
    for (auto [index, loop] : llvm::enumerate(loops)) {
      if (!loop.extent)
        return program.refuse(nest.op) << "no dimension gives the length of loop " << index;
      loop.name = "d" + std::to_string(index);
    }
    return success();
  }

  /// A result that nothing reads is left out, as the index beside a maximum often is.
  void findNeeds() {
    for (Operation &op : *nest.body)
      if (op.getName().getStringRef() == "cf.assert") {
        assertions.push_back(&op);
        needed.insert(op.getOperand(0));
      }
    for (size_t before = SIZE_MAX; std::exchange(before, needed.size()) != needed.size();) {
      outputs.clear();
      for (unsigned output = nest.inputs; output < nest.operands.size(); ++output)
        if (!targetOf(output).use_empty() ||
            (nest.reduces() && needed.contains(nest.body->getArgument(output)))) {
          outputs.push_back(output);
          needed.insert(yieldedBy(output));
        }
      for (Operation &op : llvm::reverse(*nest.body))
        if (isNeeded(&op))
          needed.insert_range(op.getOperands());
    }
  }

  bool isNeeded(Operation *op) const {
    return llvm::any_of(op->getResults(), [&](Value result) { return needed.contains(result); });
  }

  /// The loops along which each value of the body varies.
  void findDependences() {
    for (auto [argument, map] : llvm::zip(nest.body->getArguments(), nest.maps)) {
      llvm::SmallBitVector &used = dependences[argument];
      used.resize(loops.size());
      for (unsigned loop = 0; loop < loops.size(); ++loop)
        used[loop] = map.isFunctionOfDim(loop);
    }
    for (Operation &op : *nest.body) {
      llvm::SmallBitVector used(loops.size());
      for (Value operand : op.getOperands())
        used |= dependences.lookup(operand);
      for (Value result : op.getResults()) {
        dependences[result] = used;
        if (nest.indices.contains(result))
          dependences[result].set(nest.indices.at(result));
      }
    }
  }

  LogicalResult checkOutputs() {
    for (unsigned loop = 0; loop < loops.size(); ++loop)
      (nest.isReduction[loop] ? reducing : parallel).push_back(loop);
    SmallVector<unsigned> order;
    for (size_t output = nest.operands.size(); output-- > nest.inputs;) {
      AffineMap map = nest.maps[output];
      bool isWhole = true;
      order.clear();
      for (auto [expr, size] :
           llvm::zip(map.getResults(), program.arrayOf(nest.operands[output]).shape))
        if (auto dimension = dyn_cast<AffineDimExpr>(expr))
          order.push_back(dimension.getPosition());
        else
          isWhole &= expr == 0 && tile::constantInteger(program.leaderOf(size)) == 1;
      if (!isWhole || !std::ranges::is_permutation(order, parallel))
        return program.refuse(nest.op)
               << "an output must be indexed by each parallel loop, and nothing else";
    }
    // The grid follows the first output's dimensions, so that its innermost ones are tiled.
    parallel = order;
    return success();
  }

  bool findReduction(unsigned output) {
    Value old = nest.body->getArgument(output), yielded = yieldedBy(output);
    Reduction &r = reductions.emplace_back();
    r.combiner = yielded.getDefiningOp();
    auto users = [&](Value value) {
      return llvm::count_if(value.getUsers(), [&](Operation *op) { return isNeeded(op); });
    };
    if (!r.combiner || users(old) != 1 || users(yielded) != 0 ||
        !llvm::is_contained(r.combiner->getOperands(), old) ||
        !isa<arith::AddFOp, arith::AddIOp, arith::MaxNumFOp, arith::MaximumFOp, arith::MaxSIOp,
             arith::MaxUIOp, arith::MinNumFOp, arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp,
             arith::OrIOp, arith::AndIOp>(r.combiner) ||
        (isa<arith::OrIOp, arith::AndIOp>(r.combiner) && !old.getType().isInteger(1)))
      return false;
    r.term = r.combiner->getOperand(r.combiner->getOperand(0) == old ? 1 : 0);
    StringRef name = r.combiner->getName().stripDialect();
    if (!name.starts_with("add"))
      r.kind = name.starts_with("max") || name == "ori" ? ReduceKind::Max : ReduceKind::Min;
    r.isUnsigned = isa<arith::MaxUIOp, arith::MinUIOp, arith::OrIOp, arith::AndIOp>(r.combiner);
    r.keepsNan = isa<arith::MaximumFOp, arith::MinimumFOp>(r.combiner);

    Operation *product = r.term.getDefiningOp();
    Type type = convertScalarType(old.getType());
    if (r.kind != ReduceKind::Sum || !isa_and_present<arith::MulFOp, arith::MulIOp>(product) ||
        type.isInteger(1) || type.isInteger(64))
      return true;
    Value lhs = stripExtension(product->getOperand(0));
    Value rhs = stripExtension(product->getOperand(1));
    if (lastLoop(parallel, lhs, rhs, false) && lastLoop(parallel, rhs, lhs, false) &&
        lastLoop(reducing, lhs, rhs, true)) {
      r.lhs = lhs;
      r.rhs = rhs;
      r.accumulator =
          type.isInteger() ? IntegerType::get(type.getContext(), 32) : computeType(type);
    }
    return true;
  }

  bool varies(Value value, unsigned loop) const {
    return dependences.contains(value) && dependences.at(value)[loop];
  }

  /// The last of `among` along which `x` varies, and `y` does or does not.
  std::optional<unsigned> lastLoop(ArrayRef<unsigned> among, Value x, Value y, bool both) const {
    for (unsigned loop : llvm::reverse(among))
      if (varies(x, loop) && varies(y, loop) == both)
        return loop;
    return std::nullopt;
  }

  void chooseTiles() {
    auto *dot = llvm::find_if(reductions, [](const Reduction &r) { return bool(r.lhs); });
    if (dot == reductions.end()) {
      int left = reductions.empty() ? 2 : 1;
      for (unsigned loop : llvm::reverse(parallel))
        loops[loop].isTiled =
            tile::constantInteger(program.leaderOf(loops[loop].extent)) != 1 && left-- > 0;
      return;
    }
    auto name = [&](std::optional<unsigned> loop, const char *letter) {
      loops[loop.value_or(0)].name = letter;
      loops[loop.value_or(0)].isTiled = true;
    };
    name(lastLoop(parallel, dot->lhs, dot->rhs, false), "m");
    name(lastLoop(parallel, dot->rhs, dot->lhs, false), "n");
    name(lastLoop(reducing, dot->lhs, dot->rhs, true), "k");
  }

  Values indicesOf(tile::Builder &b, unsigned operand) {
    return llvm::map_to_vector(nest.maps[operand].getResults(),
                               [&](AffineExpr e) { return evaluate(b, e, coordinates); });
  }

  /// The element of an operand at the current point.
  Value read(KernelBuilder &k, unsigned operand) {
    Value source = nest.operands[operand];
    return isa<ShapedType>(source.getType())
               ? k.load(program.arrayOf(source), indicesOf(k.b, operand))
               : k.translate(source);
  }

  void enterBody(KernelBuilder &k) {
    for (BlockArgument argument :
         nest.body->getArguments().take_front(nest.reduces() ? nest.inputs : nest.operands.size()))
      if (needed.contains(argument))
        k.values[argument] = read(k, argument.getArgNumber());
    for (auto [index, loop] : nest.indices)
      k.values[index] = coordinates[loop];
  }

  Values buildLoops(KernelBuilder &k, ArrayRef<unsigned> remaining, ValueRange carried) {
    if (remaining.empty()) {
      enterBody(k);
      for (auto [output, value] : llvm::zip(outputs, carried))
        k.values[nest.body->getArgument(output)] = value;
      for (Operation *assertion : assertions)
        k.check(assertion);
      return llvm::map_to_vector(outputs,
                                 [&](unsigned output) { return k.translate(yieldedBy(output)); });
    }
    const KernelBuilder::Loop &own = loops[remaining.front()];
    auto build = [&](OpBuilder &, Location, Value counter, ValueRange inner) {
      coordinates[remaining.front()] = counter;
      Values next = buildLoops(k, remaining.drop_front(), inner);
      for (auto [value, before] : llvm::zip(next, inner))
        value = k.b.broadcast(value, tile::axesOf(before.getType()));
      scf::YieldOp::create(k.b, next);
    };
    Value start = k.b.integer(0), step = k.b.integer(1);
    auto loop = scf::ForOp::create(k.b, start, k.import(own.extent, tile::Role::Size), step,
                                   carried, build);
    loop->setAttr("tile.loop", k.b.getStringAttr(own.name));
    return loop.getResults();
  }

  Values buildInOrder(KernelBuilder &k, ArrayRef<StringAttr> axes) {
    Values starts;
    for (unsigned output : nest.reduces() ? ArrayRef(outputs) : ArrayRef<unsigned>())
      starts.push_back(k.b.broadcast(read(k, output), axes));
    return buildLoops(k, reducing, starts);
  }

  /// A term or an output's old value, in the type that the reduction works in.
  static Value widen(tile::Builder &b, const Reduction &r, Value value) {
    if (r.kind != ReduceKind::Sum && tile::elementOf(value.getType()).isInteger())
      value = withSignedness(b, value, r.isUnsigned);
    return b.convert(value,
                     r.accumulator ? r.accumulator : computeType(tile::elementOf(value.getType())));
  }

  static Value combine(tile::Builder &b, const Reduction &r, Value x, Value y) {
    if (r.kind == ReduceKind::Sum)
      return b.map(MapKind::Add, {x, y});
    Value extreme = b.map(r.kind == ReduceKind::Max ? MapKind::Max : MapKind::Min, {x, y});
    if (!r.keepsNan)
      return extreme;
    return b.select(b.map(MapKind::Ne, {x, x}), x,
                    b.select(b.map(MapKind::Ne, {y, y}), y, extreme));
  }

  static Value reduce(tile::Builder &b, ReduceKind kind, Value x, ArrayRef<StringAttr> axes) {
    SmallVector<StringAttr> kept =
        llvm::filter_to_vector(tile::axesOf(x.getType()),
                               [&](StringAttr axis) { return !llvm::is_contained(axes, axis); });
    return tile::ReduceOp::create(b, tile::valueType(kept, tile::elementOf(x.getType())), kind, x,
                                  b.getArrayAttr(llvm::to_vector_of<Attribute>(axes)));
  }

  static Value buildReduction(KernelBuilder &k, const Reduction &r, ArrayRef<StringAttr> axes) {
    tile::Builder &b = k.b;
    Value x = b.broadcast(k.translate(r.lhs ? r.lhs : r.term), axes);
    if (r.lhs) {
      Value y = b.broadcast(k.translate(r.rhs), axes);
      SmallVector<StringAttr> kept = tile::unionOfAxes({x.getType(), y.getType()});
      llvm::erase_if(kept, [&](StringAttr axis) { return llvm::is_contained(axes, axis); });
      return tile::DotOp::create(b, tile::valueType(kept, r.accumulator), x, y,
                                 b.getArrayAttr(llvm::to_vector_of<Attribute>(axes)));
    }
    x = widen(b, r, x);
    Value result = reduce(b, r.kind, x, axes);
    if (!r.keepsNan)
      return result;
    Type type = tile::elementOf(x.getType());
    Value isNan = b.convert(b.map(MapKind::Ne, {x, x}), b.getI32Type());
    return b.select(
        b.map(MapKind::Gt, {reduce(b, ReduceKind::Max, isNan, axes), b.integer(0, b.getI32Type())}),
        b.constant(tile::fromDouble(NAN, tile::formatOf(type)), type), result);
  }

  /// An output's old value is read last, so that it takes no registers in the loops.
  Values buildReductions(KernelBuilder &k) {
    tile::Builder &b = k.b;
    SmallVector<StringAttr> axes;
    for (unsigned loop : reducing) {
      coordinates[loop] = k.openAxis(loops[loop]);
      axes.push_back(b.getStringAttr(loops[loop].name));
    }
    enterBody(k);
    Values results;
    for (auto [output, r] : llvm::zip(outputs, reductions)) {
      Value result = buildReduction(k, r, axes), old = widen(b, r, read(k, output));
      tile::Format format = tile::formatOf(old.getType());
      tile::Bits identity = r.kind == ReduceKind::Sum   ? 0
                            : r.kind == ReduceKind::Max ? tile::identityOfMax(format)
                                                        : tile::identityOfMin(format);
      if (auto fill = old.getDefiningOp<tile::ConstantOp>();
          !fill || tile::bitsOf(fill.getValue()) != identity)
        result = combine(b, r, old, result);
      Type type = convertScalarType(r.term.getType());
      if (type.isInteger(1))
        result = b.map(MapKind::And, {result, b.integer(1, tile::elementOf(result.getType()))});
      results.push_back(isa<FloatType>(type) ? narrow(b, result, type) : b.convert(result, type));
    }
    return results;
  }

  Program &program;
  const Nest &nest;
  std::vector<KernelBuilder::Loop> loops;
  Values coordinates;
  /// Loops, and the operands that are stored.
  SmallVector<unsigned> parallel, reducing, outputs;
  SmallVector<Operation *> assertions;
  DenseSet<Value> needed;
  SmallVector<Reduction> reductions;
  DenseMap<Value, llvm::SmallBitVector> dependences;
};

} // namespace

LogicalResult convertNest(Program &program, const Nest &nest) {
  return NestConverter(program, nest).convert();
}

} // namespace hkc::from_linalg
