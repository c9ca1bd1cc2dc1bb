// Reverses what has a region: scans, loops and branches.

#include "Sweep.h"

#include "hkc/Analysis/Splitting.h"
#include "hkc/Loops/Scratch.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace hkc::gradient {

/// A scan of the maps `x -> A x + c`. Its inputs are each `A`, row by row, and then each `c`.
static Values scanAffine(tile::Builder &b, ValueRange inputs, size_t n, tile::ScanOp forward) {
  auto scan =
      tile::ScanOp::create(b, inputs.getTypes(), inputs, forward.getAxis(), !forward.getReverse());
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&scan.getRegion());
  for (size_t number = 0; number < 2 * inputs.size(); ++number)
    body->addArgument(elementOf(inputs.front()), b.getLoc());
  ValueRange first = body->getArguments().take_front(inputs.size()),
             second = body->getArguments().take_back(inputs.size());
  auto row = [&](size_t r, size_t start, size_t stride) {
    Expr sum;
    for (size_t k = 0; k < n; ++k) {
      Expr term = Expr(b, second[r * n + k]) * first[start + k * stride];
      sum = sum ? sum + term : term;
    }
    return sum;
  };
  Values composed;
  for (size_t entry = 0; entry < n * n; ++entry)
    composed.push_back(row(entry / n, entry % n, n));
  for (size_t r = 0; r < n; ++r)
    composed.push_back(row(r, n * n, 1) + second[n * n + r]);
  tile::YieldOp::create(b, composed);
  return Values(scan.getResults().take_back(n));
}

LogicalResult Sweep::reverseScan(tile::ScanOp scan) {
  if (tile::isRunningSum(scan)) {
    Value gradient = takeWhole(scan.getResult(0));
    auto back = cast<tile::ScanOp>(b.clone(*scan));
    back->setOperand(0, gradient);
    back->setLoc(b.getLoc());
    back.setReverse(!scan.getReverse());
    add(scan.getInputs()[0], {back.getResult(0)}, gradient.getType());
    return success();
  }
  // With `y[t] = f(y[t - 1], x[t])`, the gradient of `y` follows a linear recurrence the other way.
  tile::AxisOp axis = openingOf(kernel, scan.getAxisAttr());
  int64_t ahead = scan.getReverse() ? -1 : 1;
  auto shifted = [&](Value value, int64_t by) -> Value {
    return tile::ReindexOp::create(b, value.getType(), value, b.getArrayAttr(idOf(axis)),
                                   Value(Expr(b, axis) + by));
  };
  Value start = scan.getReverse() ? Value(Expr(b, endOf(b, kernel, axis)) - 1) : axis.getBegin();
  Expr isFirst = Expr(b, axis).equals(start);
  Values arguments, earlier, own;
  SmallVector<unsigned> floats;
  for (Value result : scan.getResults())
    arguments.push_back(shifted(result, -ahead));
  for (auto [number, input] : llvm::enumerate(scan.getInputs())) {
    // Each is a value of its own, even if the scan takes one twice.
    arguments.push_back(tile::BroadcastOp::create(b, input.getType(), input));
    if (isFloat(input)) {
      floats.push_back(number);
      earlier.push_back(arguments[number]);
      own.push_back(arguments.back());
    }
  }
  size_t n = floats.size();
  Type element = elementOf(own.front());
  if (llvm::any_of(own, [&](Value value) { return elementOf(value) != element; }))
    return emitError(scan.getLoc()) << "a scan has a derivative only if its floats are of one type";
  auto step = [&] {
    Values results(b.applyToTiles(scan.getRegion().front(), arguments));
    findActive(earlier);
    findActive(own);
    return llvm::map_to_vector<4>(
        floats, [&](unsigned number) { return filled(b, results[number], scan.getType(number)); });
  };
  Values maps(n * n);
  for (size_t column = 0; column < n; ++column) {
    Values unit(n);
    unit[column] = real(b, 1, element);
    FailureOr<Values> slopes = nest(step, unit, earlier);
    if (failed(slopes))
      return failure();
    for (auto [row, slope] : llvm::enumerate(*slopes))
      maps[row * n + column] = shifted(slope, ahead);
  }
  for (unsigned number : floats)
    maps.push_back(takeWhole(scan.getResult(number)));
  Values totals = scanAffine(b, maps, n, scan);
  FailureOr<Values> later = nest(step, totals, own);
  if (failed(later))
    return failure();
  for (auto [number, first, rest] : llvm::zip(floats, totals, *later))
    add(scan.getInputs()[number], {isFirst.select({b, first}, rest)}, first.getType());
  return success();
}

Values Sweep::inlined(Block &block, ValueRange arguments) {
  Copier copier(kernel);
  copier.values.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    copier.copy(b, &op);
  for (auto [original, copy] : copier.values.getValueMap())
    if (active.contains(original))
      active.insert(copy);
  return llvm::map_to_vector<4>(block.back().getOperands(), [&](Value own) { return copier(own); });
}

LogicalResult Sweep::reverseIf(scf::IfOp branch) {
  Values captured = llvm::filter_to_vector<4>(inputsOf(branch), [&](Value own) {
    return isActive(own) && !isa<tile::TensorType>(own.getType());
  });
  Values seeds = llvm::map_to_vector<4>(branch.getResults(), [&](Value result) {
    return isActive(result) ? takeWhole(result) : Value();
  });
  Values zeros = llvm::map_to_vector<4>(captured, [&](Value own) { return zeroFor(own); });
  auto back =
      scf::IfOp::create(b, ValueRange(zeros).getTypes(), branch.getCondition(), false, false);
  for (auto [side, reversed] : llvm::zip(branch.getRegions(), back.getRegions())) {
    if (side->empty() && captured.empty())
      continue;
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(reversed);
    FailureOr<Values> gradients =
        side->empty() ? zeros : nest([&] { return inlined(side->front(), {}); }, seeds, captured);
    if (failed(gradients))
      return failure();
    scf::YieldOp::create(b, *gradients);
  }
  for (auto [value, gradient] : llvm::zip(captured, back.getResults()))
    add(value, {gradient}, value.getType());
  return success();
}

LogicalResult Sweep::reverseFor(scf::ForOp loop) {
  SetVector<Value> outside;
  getUsedValuesDefinedAbove(loop.getRegion(), outside);
  Values captured = llvm::filter_to_vector<4>(outside, [&](Value own) { return isActive(own); }),
         starts;
  auto positions = llvm::filter_to_vector(llvm::seq(loop.getNumResults()), [&](unsigned position) {
    return isActive(loop.getResult(position));
  });
  for (unsigned position : positions)
    starts.push_back(takeWhole(loop.getResult(position)));
  for (Value value : captured)
    starts.push_back(zeroFor(value));
  LogicalResult reversed = success();
  // It carries the gradients of the state, and the sums of those of what the body uses.
  auto reverseStep = [&](Value index, ValueRange state, ValueRange gradients) {
    Values arguments{index}, inputs, seeds(loop.getNumResults());
    llvm::append_range(arguments, state);
    for (auto [position, gradient] : llvm::zip(positions, gradients)) {
      inputs.push_back(state[position]);
      seeds[position] = gradient;
    }
    inputs.append(captured);
    FailureOr<Values> found =
        nest([&] { return inlined(*loop.getBody(), arguments); }, seeds, inputs);
    reversed = found;
    Values next = found.value_or(Values(gradients));
    for (size_t number = positions.size(); number < next.size(); ++number)
      next[number] = Expr(b, gradients[number]) + next[number];
    scf::YieldOp::create(b, next);
  };
  Expr lower(b, loop.getLowerBound()), step(b, loop.getStep());
  Expr trips = (Expr(b, loop.getUpperBound()) - lower).max(0).cdiv(step);
  auto body = [&](OpBuilder &, Location, Value done, ValueRange gradients) {
    Expr index = lower + (trips - 1 - done) * step;
    Values state;
    if (loop.getNumResults() > 0) {
      state = Copier(kernel).copy(b, loop);
      cast<scf::ForOp>(state[0].getDefiningOp()).setUpperBound(index);
      state[0].getDefiningOp()->setAttr(kReplay, b.getUnitAttr());
    }
    if (!axisOver(loop.getInductionVar()))
      return reverseStep(index, state, gradients);
    // Only a loop can open a tile, so one of a single step does.
    auto once =
        scf::ForOp::create(b, index, (index + step).min(loop.getUpperBound()), step, gradients,
                           [&](OpBuilder &, Location, Value begin, ValueRange own) {
                             reverseStep(begin, state, own);
                           });
    scf::YieldOp::create(b, once.getResults());
  };
  auto back = scf::ForOp::create(b, b.integer(0), trips, b.integer(1), starts, body);
  Values sources =
      llvm::map_to_vector<4>(positions, [&](unsigned own) { return loop.getInitArgs()[own]; });
  sources.append(captured);
  for (auto [value, gradient] : llvm::zip(sources, back.getResults()))
    add(value, {gradient}, value.getType());
  return reversed;
}

void addCheckpoints(Kernel kernel) {
  SmallVector<scf::ForOp> replays;
  kernel->walk([&](scf::ForOp loop) {
    if (loop->removeAttr(kReplay))
      replays.push_back(loop);
  });
  for (scf::ForOp replay : replays) {
    auto back = cast<scf::ForOp>(replay->getParentOp());
    Value slots = boundOnHost(kernel, back.getUpperBound());
    SmallVector<std::pair<unsigned, Scratch>> kept;
    for (OpResult result :
         slots ? replay.getResults() : ResultRange(replay->getResults().take_front(0)))
      if (std::optional<Scratch> scratch =
              result.use_empty() ? std::nullopt : Scratch::create(kernel, result.getType(), slots))
        kept.emplace_back(result.getResultNumber(), *scratch);
    if (kept.empty())
      continue;
    tile::Builder b(back);
    Expr lower(b, replay.getLowerBound());
    Value end = lower + Expr(b, back.getUpperBound()) * replay.getStep();
    auto first = cast<scf::ForOp>(Copier(kernel).copy(b, replay)[0].getDefiningOp());
    first.setUpperBound(end);
    for (auto &[position, scratch] : kept) {
      b.setInsertionPoint(first.getBody()->getTerminator());
      scratch.store(b, first.getRegionIterArg(position),
                    (Expr(b, first.getInductionVar()) - lower) / replay.getStep());
      b.setInsertionPoint(replay);
      replay.getResult(position).replaceAllUsesWith(
          scratch.load(b, (Expr(b, replay.getUpperBound()) - lower) / replay.getStep()));
    }
  }
  tidy(kernel);
}

} // namespace hkc::gradient
