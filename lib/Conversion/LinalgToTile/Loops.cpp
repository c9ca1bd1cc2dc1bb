// Turns one nest of loops into a grid.
//
// Parallel loops become the grid and reducing loops become `scf.for`. At most two parallel loops
// and one reducing loop are tiled; the others count one by one. A sum of products becomes a dot if
// each factor has a parallel loop that the other lacks, whichever op it came from.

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

class GridBuilder {
public:
  GridBuilder(const Nest &nest, tile::KernelOp kernel, IRMapping &values, ValueRange extents)
      : nest(nest), kernel(kernel), values(values), extents(extents),
        b(nest.op->getLoc(), kernel.getContext()), loops(nest.isReduction.size()) {}

  LogicalResult build() {
    findDependences();
    if (failed(checkOutputs()))
      return failure();
    for (unsigned output = nest.inputs; nest.reduces() && output < nest.operands.size(); ++output)
      if (failed(findReduction(output)))
        return failure();
    chooseTiles();
    openGrid();
    SmallVector<Value> results = nest.reduces() ? buildReductions() : buildElementwise();
    if (hasFailed)
      return failure();
    for (auto [output, result] : llvm::enumerate(results)) {
      unsigned operand = nest.inputs + output;
      tile::StoreOp::create(b, result, values.lookup(nest.operands[operand]), indicesOf(operand));
    }
    return success();
  }

private:
  struct Loop {
    std::string name;
    /// Null unless the loop is tiled.
    StringAttr axis;
    Value coordinate;
  };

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
    for (AffineMap map : ArrayRef(nest.maps).drop_front(nest.inputs))
      if (!map.isProjectedPermutation() || map.getNumResults() != parallel.size() ||
          llvm::any_of(reducing, [&](unsigned loop) { return map.isFunctionOfDim(loop); }))
        return refuse(nest.op)
               << "an output must be indexed by each parallel loop, and nothing else";
    // The grid follows the first output's dimensions, so that its innermost ones are tiled.
    for (auto [dimension, loop] : llvm::enumerate(parallel))
      loop = nest.maps[nest.inputs].getDimPosition(dimension);
    return success();
  }

  LogicalResult findReduction(unsigned operand) {
    Value old = nest.body->getArgument(operand);
    Value yielded = nest.body->back().getOperand(operand - nest.inputs);
    Reduction &r = reductions.emplace_back();
    r.combiner = yielded.getDefiningOp();
    if (!old.hasOneUse() || !yielded.hasOneUse() || *old.user_begin() != r.combiner ||
        !isa<arith::AddFOp, arith::AddIOp, arith::MaxNumFOp, arith::MaximumFOp, arith::MaxSIOp,
             arith::MaxUIOp, arith::MinNumFOp, arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp,
             arith::OrIOp, arith::AndIOp>(r.combiner) ||
        (isa<arith::OrIOp, arith::AndIOp>(r.combiner) && !old.getType().isInteger(1)))
      return refuse(nest.op) << "a reduction must be a sum, a maximum, a minimum, 'any' or 'all'";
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
      return success();
    Value lhs = stripExtension(product->getOperand(0));
    Value rhs = stripExtension(product->getOperand(1));
    if (lastLoop(parallel, lhs, rhs, false) && lastLoop(parallel, rhs, lhs, false) &&
        lastLoop(reducing, lhs, rhs, true)) {
      r.lhs = lhs;
      r.rhs = rhs;
      r.accumulator = type.isInteger() ? b.getI32Type() : computeType(type);
    }
    return success();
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
    for (auto [index, loop] : llvm::enumerate(loops))
      loop.name = "d" + std::to_string(index);
    SmallVector<Attribute> axes;
    auto tileLoop = [&](std::optional<unsigned> index, StringRef name = {}) {
      if (!index)
        return;
      Loop &loop = loops[*index];
      loop.name = name.empty() ? loop.name : name.str();
      loop.axis = b.getStringAttr(loop.name);
      axes.push_back(tile::AxisAttr::get(b.getContext(), loop.axis, loop.axis, 0));
    };
    if (auto *dot = llvm::find_if(reductions, [](const Reduction &r) { return bool(r.lhs); });
        dot != reductions.end()) {
      tileLoop(lastLoop(parallel, dot->lhs, dot->rhs, false), "m");
      tileLoop(lastLoop(parallel, dot->rhs, dot->lhs, false), "n");
      tileLoop(lastLoop(reducing, dot->lhs, dot->rhs, true), "k");
    } else {
      for (unsigned loop : ArrayRef(parallel).take_back(nest.reduces() ? 1 : 2))
        tileLoop(loop);
      if (nest.reduces())
        tileLoop(reducing.back());
    }
    kernel.setAxesAttr(b.getArrayAttr(axes));
    // Tiled loops go innermost.
    for (SmallVector<unsigned> *order : {&parallel, &reducing}) {
      SmallVector<unsigned> tiled =
          llvm::filter_to_vector(*order, [&](unsigned loop) { return bool(loops[loop].axis); });
      llvm::erase_if(*order, [&](unsigned loop) { return bool(loops[loop].axis); });
      order->append(tiled);
    }
  }

  Value stepOf(unsigned loop) {
    StringAttr axis = loops[loop].axis;
    return axis ? tile::SizeOp::create(b, b.getI64Type(), axis) : b.integer(1);
  }

  Location named(StringRef name) { return NameLoc::get(b.getStringAttr(name), b.getLoc()); }

  void enter(unsigned index, Value counter) {
    Loop &loop = loops[index];
    counter.setLoc(named(loop.name));
    loop.coordinate = counter;
    if (loop.axis)
      loop.coordinate = tile::AxisOp::create(
          b, named(loop.name), tile::valueType(loop.axis, b.getI64Type()), counter, extents[index]);
  }

  void openGrid() {
    b.setInsertionPointToEnd(kernel.getBody());
    SmallVector<Value> upper;
    SmallVector<Value> steps;
    SmallVector<StringRef> names;
    for (unsigned loop : parallel) {
      upper.push_back(extents[loop]);
      steps.push_back(stepOf(loop));
      names.push_back(loops[loop].name);
      if (loops[loop].axis)
        gridAxes.push_back(loops[loop].axis);
    }
    if (parallel.empty()) {
      upper = steps = {b.integer(1)};
      names = {"point"};
    }
    SmallVector<Value> lower(upper.size(), b.integer(0));
    auto grid = tile::GridOp::create(b, lower, upper, steps, b.getStrArrayAttr(names));
    Block *body = b.createBlock(&grid.getRegion(), {}, ValueRange(upper).getTypes(),
                                SmallVector<Location>(upper.size(), b.getLoc()));
    for (auto [loop, counter] : llvm::zip(parallel, body->getArguments()))
      enter(loop, counter);
  }

  Value evaluate(AffineExpr expr) {
    if (auto dimension = dyn_cast<AffineDimExpr>(expr))
      return loops[dimension.getPosition()].coordinate;
    if (auto constant = dyn_cast<AffineConstantExpr>(expr))
      return b.integer(constant.getValue());
    static const std::map<AffineExprKind, MapKind> kinds = {
        {AffineExprKind::Add, MapKind::Add},
        {AffineExprKind::Mul, MapKind::Mul},
        {AffineExprKind::Mod, MapKind::Rem},
        {AffineExprKind::FloorDiv, MapKind::Div},
        {AffineExprKind::CeilDiv, MapKind::Cdiv}};
    auto binary = cast<AffineBinaryOpExpr>(expr);
    return b.map(kinds.at(expr.getKind()), {evaluate(binary.getLHS()), evaluate(binary.getRHS())});
  }

  SmallVector<Value> indicesOf(unsigned operand) {
    return llvm::map_to_vector(nest.maps[operand].getResults(),
                               [&](AffineExpr e) { return evaluate(e); });
  }

  /// The element of an operand at the current point.
  Value read(unsigned operand) {
    Value source = nest.fills[operand] ? nest.fills[operand] : nest.operands[operand];
    if (!isa<MemRefType>(source.getType()))
      return values.lookup(source);
    Value tensor = values.lookup(source);
    SmallVector<Value> indices = indicesOf(operand);
    Type type = tile::valueType(tile::unionOfAxes(ValueRange(indices).getTypes()),
                                tile::elementOf(tensor.getType()));
    return tile::LoadOp::create(b, type, tensor, indices);
  }

  /// Translates the ops of the body that `roots` need. Null values after a failure.
  SmallVector<Value> translate(ValueRange roots) {
    DenseSet<Value> needed(roots.begin(), roots.end());
    for (Operation &op : llvm::reverse(*nest.body))
      if (llvm::any_of(op.getResults(), [&](Value result) { return needed.contains(result); }))
        needed.insert_range(op.getOperands());
    for (BlockArgument argument : nest.body->getArguments())
      if (needed.contains(argument))
        values.map(argument, read(argument.getArgNumber()));
    auto lookup = [&](Value value) { return values.lookupOrNull(value); };
    for (Operation &op : nest.body->without_terminator()) {
      if (llvm::none_of(op.getResults(), [&](Value result) { return needed.contains(result); }))
        continue;
      Value result = op.getResult(0);
      Value translated =
          nest.indices.contains(result)
              ? loops[nest.indices.at(result)].coordinate
              : translateScalarOp(b, &op, llvm::map_to_vector(op.getOperands(), lookup));
      if (!translated) {
        refuse(&op) << "'" << op.getName() << "' has no counterpart in the tile dialect";
        hasFailed = true;
        break;
      }
      values.map(result, translated);
    }
    return llvm::map_to_vector(roots, lookup);
  }

  SmallVector<Value> buildElementwise() { return translate(nest.body->back().getOperands()); }

  /// A term or an output's old value, in the type that the reduction works in.
  Value widen(const Reduction &r, Value value) {
    if (r.kind != ReduceKind::Sum && tile::elementOf(value.getType()).isInteger())
      value = withSignedness(b, value, r.isUnsigned);
    return b.convert(value,
                     r.accumulator ? r.accumulator : computeType(tile::elementOf(value.getType())));
  }

  Value combine(const Reduction &r, Value x, Value y) {
    if (r.kind == ReduceKind::Sum)
      return b.map(MapKind::Add, {x, y});
    Value extreme = b.map(r.kind == ReduceKind::Max ? MapKind::Max : MapKind::Min, {x, y});
    if (!r.keepsNan)
      return extreme;
    return b.select(b.map(MapKind::Ne, {x, x}), x,
                    b.select(b.map(MapKind::Ne, {y, y}), y, extreme));
  }

  /// What the current tile of the innermost loop adds to each reduction.
  SmallVector<Value> buildTerms(ValueRange carried) {
    StringAttr axis = loops[reducing.back()].axis;
    SmallVector<Value> roots;
    for (const Reduction &r : reductions)
      roots.append({r.lhs ? r.lhs : r.term, r.lhs ? r.rhs : r.term});
    SmallVector<Value> operands = translate(roots);
    if (hasFailed)
      return carried;
    SmallVector<Value> next;
    for (auto [index, r] : llvm::enumerate(reductions)) {
      Value x = b.broadcast(operands[2 * index], axis);
      Value term;
      if (r.lhs) {
        Value y = b.broadcast(operands[2 * index + 1], axis);
        SmallVector<StringAttr> axes = tile::unionOfAxes({x.getType(), y.getType()});
        llvm::erase(axes, axis);
        term = tile::DotOp::create(b, tile::valueType(axes, r.accumulator), x, y,
                                   b.getArrayAttr(axis));
      } else {
        x = widen(r, x);
        term = b.reduce(r.kind, x, axis);
      }
      if (r.keepsNan) {
        Type type = tile::elementOf(x.getType());
        Value isNan = b.convert(b.map(MapKind::Ne, {x, x}), b.getI32Type());
        term = b.select(b.convert(b.reduce(ReduceKind::Max, isNan, axis), b.getI1Type()),
                        b.constant(tile::fromDouble(NAN, tile::formatOf(type)), type), term);
      }
      next.push_back(combine(r, carried[index], term));
    }
    return next;
  }

  SmallVector<Value> buildReducingLoops(ArrayRef<unsigned> remaining, ValueRange carried) {
    if (remaining.empty())
      return buildTerms(carried);
    unsigned index = remaining.front();
    Value start = b.integer(0);
    auto loop = scf::ForOp::create(b, start, extents[index], stepOf(index), carried,
                                   [&](OpBuilder &, Location, Value counter, ValueRange inner) {
                                     enter(index, counter);
                                     for (Value accumulator : inner)
                                       accumulator.setLoc(named("acc"));
                                     scf::YieldOp::create(
                                         b, buildReducingLoops(remaining.drop_front(), inner));
                                   });
    loop->setAttr("tile.loop", b.getStringAttr(loops[index].name));
    return loop.getResults();
  }

  /// An output's old value is read only after the loops, so that it takes no registers in them.
  SmallVector<Value> buildReductions() {
    SmallVector<Value> identities;
    for (const Reduction &r : reductions) {
      Type type = widen(r, b.integer(0, convertScalarType(r.term.getType()))).getType();
      tile::Bits bits = 0;
      if (r.kind != ReduceKind::Sum)
        bits = (r.kind == ReduceKind::Max ? tile::identityOfMax
                                          : tile::identityOfMin)(tile::formatOf(type));
      identities.push_back(b.broadcast(b.constant(bits, type), gridAxes));
    }
    SmallVector<Value> results = buildReducingLoops(reducing, identities);
    for (auto [index, r, result] : llvm::enumerate(reductions, results)) {
      Value old = read(nest.inputs + index);
      Type type = tile::elementOf(old.getType());
      auto fill = old.getDefiningOp<tile::ConstantOp>();
      if (r.kind != ReduceKind::Sum || !fill || tile::bitsOf(fill.getValue()) != 0)
        result = combine(r, widen(r, old), result);
      if (type.isInteger(1))
        result = b.map(MapKind::And, {result, b.integer(1, tile::elementOf(result.getType()))});
      result = isa<FloatType>(type) ? narrow(b, result, type) : b.convert(result, type);
    }
    return results;
  }

  const Nest &nest;
  tile::KernelOp kernel;
  IRMapping &values;
  ValueRange extents;
  tile::Builder b;
  std::vector<Loop> loops;
  SmallVector<unsigned> parallel, reducing;
  SmallVector<StringAttr> gridAxes;
  SmallVector<Reduction> reductions;
  DenseMap<Value, llvm::SmallBitVector> dependences;
  bool hasFailed = false;
};

} // namespace

LogicalResult buildGrid(const Nest &nest, tile::KernelOp kernel, IRMapping &values,
                        ValueRange extents) {
  return GridBuilder(nest, kernel, values, extents).build();
}

} // namespace hkc::from_linalg
