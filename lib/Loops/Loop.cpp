// Builds the loop of a group: what it carries, one step, and what finishes each result.

#include "Group.h"

#include "Restate.h"
#include "hkc/Analysis/Splitting.h"
#include "hkc/Loops/Cancellation.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc::loops {
namespace {

/// A dot's weights are relative to a value that trails their maximum by up to this, so that most
/// steps leave its large accumulator as it is.
constexpr double kTrail = 4;

MapKind combinerOf(ReduceKind kind) {
  return kind == ReduceKind::Sum   ? MapKind::Add
         : kind == ReduceKind::Max ? MapKind::Max
                                   : MapKind::Min;
}

class LoopBuilder {
public:
  LoopBuilder(Kernel kernel, const Group &group)
      : kernel(kernel), group(group), whole(group.axis), place(withName(whole.getLoc(), {})),
        before(place, group.members.back()), b(before), copier(kernel) {}

  scf::ForOp run() {
    StringAttr name = kernel.axis(idOf(whole)).getName();
    auto [lower, upper] = boundsOf(before, kernel, group);
    StringAttr id = addAxis(kernel, name, 0);
    OperationState state(place, scf::ForOp::getOperationName());
    state.addOperands({lower, upper, tile::SizeOp::create(before, b.getI64Type(), id)});
    state.addAttribute(block::kLoopName, name);
    body = b.createBlock(state.addRegion(), {}, b.getI64Type(), whole.getLoc());
    axis = openAxis(b, kernel, id, body->getArgument(0), upper);
    copier.replace(whole,
                   group.isReversed ? Expr(b, lower) + upper - 1 - Value(axis) : Value(axis));
    bool scans = false;
    // Reductions keep their places among the other ops, which decide what overlaps.
    ArrayRef<Operation *> waiting = group.members;
    for (Operation *op : group.slice) {
      while (!waiting.empty() && group.repairs.empty() && !hasEffects(waiting.front()) &&
             waiting.front()->getBlock() == op->getBlock() && waiting.front()->isBeforeInBlock(op))
        addStep(waiting.consume_front());
      Values made = copier.copy(b, op);
      if (auto scan = made.empty() ? nullptr : made[0].getDefiningOp<tile::ScanOp>();
          scan && isa<tile::ScanOp>(op) && scan.getAxisAttr() == id) {
        copier.values.map(op->getResults(), continueScan(scan, lower));
        scans = true;
      }
    }
    for (Operation *op : waiting)
      addStep(op);
    scf::YieldOp::create(b, place, Values(llvm::map_range(carried, std::mem_fn(&Carried::next))));
    for (const Carried &own : carried) {
      state.addOperands(own.start);
      state.addTypes(own.start.getType());
    }
    if (!scans && !group.repairs.empty())
      state.addAttribute(kRepaired, b.getUnitAttr());
    loop = cast<scf::ForOp>(before.create(state));

    Operation *last = loop;
    for (Operation *op : group.deferred)
      op->moveAfter(std::exchange(last, op));
    for (Operation *op : group.members) {
      b.setInsertionPoint(op);
      b.setLoc(withName(op->getLoc(), {}));
      if (hasEffects(op))
        continue;
      Values results = finish(op);
      finished[op] = results.front();
      op->replaceAllUsesWith(results);
    }
    for (Operation *op : group.members)
      op->erase();
    for (Operation *op : group.slice)
      if (isa<tile::AtomicOp>(op))
        op->erase();
    return loop;
  }

private:
  struct Carried {
    Value start, old, next;
  };

  size_t carry(Value scalar, Type type, const Twine &name) {
    Value start = filled(before, scalar, type);
    carried.push_back({start, body->addArgument(type, withName(place, name))});
    return carried.size() - 1;
  }
  Expr old(size_t position) { return {b, carried[position].old}; }
  Expr next(size_t position) { return {b, carried[position].next}; }
  Expr result(size_t position) { return {b, loop.getResult(position)}; }

  Values continueScan(tile::ScanOp scan, Value lower) {
    scan.setReverse(false);
    size_t first = carried.size();
    Values earlier;
    for (Value input : scan.getInputs()) {
      AxisList rest = axesOf(input);
      llvm::erase(rest, idOf(axis));
      earlier.push_back(old(carry(before.constant(0, elementOf(input)),
                                  tile::valueType(rest, elementOf(input)), "so_far")));
    }
    if (tile::isRunningSum(scan)) {
      carried[first].next = old(first) + b.reduce(ReduceKind::Sum, scan.getInputs()[0], idOf(axis));
      return {old(first) + scan.getResult(0)};
    }
    llvm::append_range(earlier, scan.getResults());
    Values results(b.applyToTiles(scan.getRegion().front(), earlier));
    Value isFirst = Expr(b, axis.getBegin()).equals(lower),
          end = Expr(b, endOf(b, kernel, axis)) - 1;
    for (auto [number, value] : llvm::enumerate(results)) {
      value = b.select(isFirst, scan.getResult(number), value);
      carried[first + number].next = tile::ReindexOp::create(b, old(first + number).type(), value,
                                                             b.getArrayAttr(idOf(axis)), end);
    }
    return results;
  }

  void addStep(Operation *op) {
    b.setLoc(withName(op->getLoc(), {}));
    if (hasEffects(op)) {
      copier.copy(b, op);
      return;
    }
    if (auto topK = dyn_cast<tile::TopKOp>(op))
      return addTopK(topK);
    auto reduce = dyn_cast<tile::ReduceOp>(op);
    ReduceKind kind = reduce ? reduce.getKind() : ReduceKind::Sum;
    Value identity = reductionIdentity(before, kind, elementOf(op->getResult(0)));
    StringRef name = tile::nameOf(op->getLoc());
    size_t own = positions[op] = carry(identity, op->getResultTypes()[0],
                                       !name.empty()             ? name
                                       : !reduce                 ? "acc"
                                       : kind == ReduceKind::Sum ? "total"
                                                                 : "peak");
    Copier term = copier;
    Expr kept = old(own);
    if (auto found = group.repairs.find(op); found != group.repairs.end())
      kept = addRepair(op, found->second, term, identity);
    Value partial = term.copy(b, op)[0];
    partial.getDefiningOp()->setLoc(b.getLoc());
    carried[own].next = kept.apply(combinerOf(kind), partial);
  }

  /// Makes `term` give the member's operands, and gives what is left of its old value.
  Expr addRepair(Operation *op, const Repair &repair, Copier &term, Value identity) {
    Expr kept = old(positions[op]);
    if (repair.kind == Repair::Kind::Centred)
      return kept + centre(op, repair, term);
    size_t extreme = positions[repair.reference];
    Value x = copier(repair.reference->getOperand(0));
    auto hasStayed = [&] { return old(extreme).equals(next(extreme)); };
    if (repair.tie) {
      Value guarded = behindGuard(repair.secondShift);
      Expr top = next(extreme);
      if (guarded)
        top = guard(top, numberOf(repair.secondShift.getDefiningOp()->getOperand(1)).value_or(0));
      term.values.map(Value(tile::MapOp(repair.tie)), Value(Expr(b, x).equals(top)));
    }
    if (repair.power) {
      size_t reference = referenceOf(repair);
      Expr shift = guard(next(reference), 0).named("shift");
      term.values.map(Value(tile::MapOp(repair.power)),
                      Value(power(repair, x, shift).named("weights")));
      Expr fade = power(repair, old(reference), shift).named("fade");
      // Beside an infinite maximum the other terms are 0, and a mask may hide its own NaN.
      if (!isa<tile::DotOp>(op) && (repair.masks || repair.count))
        fade = old(reference).equals(next(reference)).select({b, elementOf(x), 1}, fade);
      kept = kept * fade;
      if (repair.count)
        kept =
            kept + hasStayed().select({b, elementOf(x), 0}, old(positions[repair.count]) *
                                                                power(repair, old(extreme), shift));
    } else {
      kept = hasStayed().select(kept, identity);
    }
    for (auto [own, passed] : repair.chain)
      if (passed)
        term.values.map(own->getResult(0), term(passed));
      else
        term.copy(b, own);
    return kept;
  }

  Expr guard(Expr value, double otherwise) {
    Type element = elementOf(value);
    return value.equals(real(b, -INFINITY, element))
        .select({b, real(b, otherwise, element)}, value);
  }

  /// The member's own exponential, of another difference.
  Expr power(const Repair &repair, Value x, Value shift) {
    tile::MapOp own = repair.power;
    auto scaled = own.getInputs()[0].getDefiningOp<tile::MapOp>();
    Expr exponent = Expr(b, x) - shift;
    if (scaled.getKind() != MapKind::Sub) {
      std::optional<double> left = numberOf(scaled.getInputs()[0]);
      double factor = left ? *left : numberOf(scaled.getInputs()[1]).value_or(1);
      exponent = exponent.apply(scaled.getKind(), real(b, factor, elementOf(x)));
    }
    return {b, b.map(own.getKind(), Value(exponent))};
  }

  /// Whether any value near a maximum would serve as well.
  static bool isOnlyShift(tile::ReduceOp maximum) {
    auto ops = llvm::to_vector(llvm::make_pointer_range(*maximum->getBlock()));
    return cancels(maximum, ops, [&](Operation *op) {
      // What guards against a row of nothing but -inf says the same of either.
      auto test = dyn_cast<tile::MapOp>(op);
      if (!test || test.getKind() != MapKind::Eq)
        return true;
      Operation *tested = test.getInputs()[0].getDefiningOp();
      std::optional<double> number = numberOf(test.getInputs()[1]);
      return !(tested == maximum
                   ? number == -INFINITY
                   : number == 0 && isa_and_present<tile::ReduceOp>(tested) && isSum(tested));
    });
  }

  /// What the weights of a maximum are relative to.
  size_t referenceOf(const Repair &repair) {
    size_t exact = positions[repair.reference];
    double steepest = 0;
    bool hasDot = false;
    for (const auto &[op, other] : group.repairs)
      if (other.power && other.reference == repair.reference) {
        steepest = std::max(steepest, other.scale);
        hasDot |= isa<tile::DotOp>(op);
      }
    auto [found, isNew] = references.try_emplace(repair.reference, exact);
    if (!isNew || !hasDot)
      return found->second;
    Type type = old(exact).type(), element = tile::elementOf(type);
    Expr top(b, carried[exact].next.getDefiningOp()->getOperand(1));
    size_t own = found->second = isOnlyShift(repair.reference)
                                     ? exact
                                     : carry(real(before, -INFINITY, element), type, "reference");
    carried[own].next = top.apply(MapKind::Gt, old(own) + real(b, kTrail / steepest, element))
                            .select(top, old(own));
    return own;
  }

  /// A mean, from a sum and the number of its terms.
  Expr meanOf(Expr sum, Expr terms) { return sum / terms.max(1).to(elementOf(sum)); }

  /// Chan's form of Welford's update: the term is centred on the new means, and the old sum gains
  /// what their move adds to it.
  Expr centre(Operation *op, const Repair &repair, Copier &term) {
    if (!count) {
      count = carry(before.integer(0), b.getI64Type(), "count");
      carried[*count].next = old(*count) + (Expr(b, endOf(b, kernel, axis)) - axis.getBegin());
    }
    Expr product, moves = old(*count).to(elementOf(op->getResult(0)));
    for (tile::ReduceOp sum : {repair.reference, repair.second}) {
      Expr mean = meanOf(next(positions[sum]), next(*count)).named("mean");
      Expr offset = Expr(b, copier(sum.getInput())) - mean;
      product = product ? product * offset : offset;
      moves = moves * (meanOf(old(positions[sum]), old(*count)) - mean);
    }
    term.values.map(op->getOperand(0), Value(product));
    return moves;
  }

  /// The best so far and the best of this tile are laid end to end, and searched again.
  void addTopK(tile::TopKOp op) {
    int64_t ranks = ranksToCarry(kernel, op).value_or(1);
    auto open = [&](StringRef name, int64_t size) {
      return openAxis(before, kernel, addAxis(kernel, name, size), before.integer(0),
                      before.integer(size));
    };
    tile::AxisOp rank = open("rank", ranks), both = open("candidate", 2 * ranks);
    AxisList kept = axesOf(op.getInput());
    llvm::erase(kept, idOf(whole));
    Type element = elementOf(op.getInput()), i32 = b.getI32Type();
    auto typeWith = [&](tile::AxisOp own, Type of) {
      AxisList all = kept;
      all.push_back(idOf(own));
      return tile::valueType(all, of);
    };
    auto search = [&](Value input, tile::AxisOp along) {
      return tile::TopKOp::create(b, typeWith(rank, element), typeWith(rank, i32), input,
                                  idOf(along), rank);
    };
    auto read = [&](Value input, tile::AxisOp from, Expr at, tile::AxisOp to) -> Expr {
      return {b, tile::ReindexOp::create(b, typeWith(to, elementOf(input)), input,
                                         b.getArrayAttr(idOf(from)), Value(at))};
    };
    Value lowest = reductionIdentity(before, ReduceKind::Max, element);
    size_t values = positions[op] = carry(lowest, typeWith(rank, element), "best");
    size_t places = carry(before.integer(-1, i32), typeWith(rank, i32), "places");
    tile::TopKOp fresh = search(copier(op.getInput()), axis);
    // Ranks that do not exist yet come last, so that they lose to an equal value.
    Expr found(b, b.reduce(ReduceKind::Sum, (old(places) >= 0).to(b.getI64Type()), idOf(rank)));
    Expr place(b, both), later = place - found;
    auto lay = [&](Value first, Value second, Value filler) {
      return (place < found)
          .select(read(first, rank, place, both),
                  (later < ranks).select(read(second, rank, later, both), filler));
    };
    tile::TopKOp merged = search(lay(old(values), fresh.getValue(), lowest), both);
    carried[values].next = merged.getValue();
    carried[places].next = read(lay(old(places), fresh.getIndex(), b.integer(-1, i32)), both,
                                Expr(b, merged.getIndex()).to(b.getI64Type()), rank);
    rankAxes[op] = idOf(rank);
  }

  Values finish(Operation *op) {
    Expr own = result(positions[op]);
    if (auto topK = dyn_cast<tile::TopKOp>(op))
      return llvm::map_to_vector<4>(op->getResults(), [&](OpResult value) -> Value {
        return tile::ReindexOp::create(b, value.getType(),
                                       result(positions[op] + value.getResultNumber()),
                                       b.getArrayAttr(rankAxes[op]), topK.getRank());
      });
    auto found = group.repairs.find(op);
    if (found == group.repairs.end() || found->second.kind == Repair::Kind::Tied)
      return {own};
    const Repair &repair = found->second;
    // The formula's own shift and factors are known by now.
    auto final = [&](Value value) { return finished.lookup_or(value.getDefiningOp(), value); };
    Type element = elementOf(own);
    Value isAny = Expr(b, whole.getBegin()) < whole.getLimit();
    if (repair.kind == Repair::Kind::Centred) {
      Expr terms = result(count.value_or(0)), moves = terms.to(element);
      for (auto [sum, shift] :
           {std::pair(repair.reference, repair.shift), {repair.second, repair.secondShift}})
        moves = moves * (meanOf(result(positions[sum]), terms) - final(shift));
      return {own + b.select(isAny, moves, real(b, 0, element))};
    }
    Expr reference = result(references[repair.reference]);
    Expr factor = power(repair, reference, final(repair.shift));
    if (repair.masks || repair.count)
      factor = reference.equals(final(repair.shift)).select({b, elementOf(factor), 1}, factor);
    factor = factor.to(element);
    for (auto [scaling, passed] : repair.chain)
      if (passed)
        factor = factor.apply(
            cast<tile::MapOp>(scaling).getKind(),
            Expr(b, scaling->getOperand(scaling->getOperand(0) == passed)).to(element));
    return {own * b.select(isAny, factor, real(b, 0, element))};
  }

  Kernel kernel;
  const Group &group;
  tile::AxisOp whole, axis;
  Location place;
  /// One builds before the loop, and the other in it and then behind it.
  tile::Builder before, b;
  Copier copier;
  Block *body = nullptr;
  scf::ForOp loop;
  SmallVector<Carried> carried;
  DenseMap<Operation *, size_t> positions, references;
  DenseMap<Operation *, StringAttr> rankAxes;
  DenseMap<Operation *, Value> finished;
  std::optional<size_t> count;
};

} // namespace

scf::ForOp buildLoop(Kernel kernel, const Group &group) { return LoopBuilder(kernel, group).run(); }

} // namespace hkc::loops
