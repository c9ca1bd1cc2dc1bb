#include "Balance.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace hkc {

Expr backAndForth(const Turns &turns) {
  auto [point, total, workgroup, workgroups] = turns;
  Expr round = (point / workgroups).named("round");
  Expr reverses = ((round + total / workgroups) % 2).equals(1);
  return reverses.select(point + workgroups - 1 - workgroup * 2, point).named("balanced");
}

/// How many points of a run can be paired: an odd run's shortest is left for the very end.
static Expr evenPart(Expr run) { return (run / 2 * 2).named("even"); }

static Expr fromBothEnds(const Turns &turns, Expr run) {
  auto [point, total, workgroup, workgroups] = turns;
  Expr isSecond = (point / workgroups % 2).equals(1), even = evenPart(run);
  Expr slot = (isSecond.select(point - workgroups + 1, point) + workgroup).named("slot");
  Expr within = (slot % even / 2).named("within");
  return slot / even * run + isSecond.select(even - 1 - within, within);
}

/// The pairs leave some whole runs, the middle of one more, and the odd points.
static Expr longestFirst(const Turns &turns, Expr paired, Expr run) {
  Expr even = evenPart(run), runs = (turns.total / run).named("runs");
  Expr turn = backAndForth(turns), place = (turn - paired).named("place");
  Expr longer = (paired % even / 2).named("longer"), middle = (even - longer * 2).named("middle");
  Expr whole = (runs - paired / even - 1).named("whole");
  Expr isPastLonger = place >= longer * whole;
  Expr isMiddle =
      (isPastLonger & (place < longer * whole + middle * (whole + 1))).named("is_middle");
  Expr spread =
      isMiddle.select(place + longer, isPastLonger.select(place - middle, place)).named("spread");
  Expr left = isMiddle.select(whole + 1, whole).named("left");
  return (turn < runs * even)
      .select((runs - 1 - spread % left) * run + spread / left, (turn - runs * even) * run + even);
}

Expr inPairs(ImplicitLocOpBuilder &b, const Turns &turns, Expr run) {
  auto [point, total, workgroup, workgroups] = turns;
  Expr doubleRounds = total / run * evenPart(run) / workgroups / 2;
  Expr paired = ((doubleRounds.max(1) - 1) * workgroups * 2).named("paired");
  auto branch =
      scf::IfOp::create(b, withName(b.getLoc(), "balanced"), point.type(), point < paired, true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, Value(fromBothEnds(turns, run)));

  b.setInsertionPointToEnd(branch.elseBlock());
  auto afresh = [&](Value value, StringRef name) {
    return Expr(b, block::AfreshOp::create(b, value.getType(), value, turns.point)).named(name);
  };
  Turns last{point, afresh(total, "total"), afresh(workgroup, "own"), afresh(workgroups, "count")};
  Expr first = afresh(paired, "first");
  scf::YieldOp::create(b, Value(longestFirst(last, first, afresh(run, "run"))));
  return {b, branch.getResult(0)};
}

} // namespace hkc
