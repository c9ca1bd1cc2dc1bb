// Work that most iterations can do without, behind branches that a whole wave takes or skips.

#include "Distributor.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

bool Distributor::isSkippable(Operation *op) {
  if (!op->hasAttr(block::kUsuallyOne))
    return false;
  Value sum = op->getOperand(0);
  return sum.hasOneUse() && sum.getParentBlock() == op->getBlock() &&
         sum.getType() == op->getResultTypes()[0] &&
         (isa<BlockArgument>(sum) || sum.getDefiningOp<block::FinishOp>()) &&
         block::layoutOf(op->getOperand(1));
}

void Distributor::scaleUnlessOne(Operation *op) {
  Value sum = fragments.lookup(op->getOperand(0)), factor = op->getOperand(1);
  Value moved = variable("moved", boolType);
  set(Expr(b, boolType, 0), moved);
  forEach(block::layoutOf(factor), [&](Point &point) {
    // A jump is dear, so a guess that is still open shares this one.
    Expr one(b, tile::elementOf(factor.getType()), 1);
    if (guess.end)
      one = call("one_unless", one.type(), Value(element(guess.condition, point)));
    set(get(moved) | element(factor, point).apply(MapKind::Ne, one), moved);
  });
  // An assembler may lift a wait to the top of its basic block, so it stands in and after the
  // branch.
  auto finish = dyn_cast_if_present<block::FinishOp>(op->getPrevNode());
  onlyIf(call("in_any_lane", boolType, Value(get(moved))), [&] {
    if (guess.end)
      checkGuess();
    if (finish)
      waitForDots(finish);
    assign(sum, op->getResultTypes()[0], op->getResult(0));
    call("pin", {}, sum);
  });
  if (finish)
    waitForDots(finish);
  bind(op->getResult(0), sum);
}

/// Adjacent selections share a branch. After a predicated instruction the branch waits until the
/// arithmetic that follows is done too, so that all of it is scheduled together.
void Distributor::speculate(tile::MapOp selection) {
  Operation *usual = selection.getInputs()[2].getDefiningOp();
  guess = {.condition = selection.getInputs()[0],
           .isLate = usual && usual->hasAttr(block::kPredicated)};
  guess.dependents.insert(selection);
  auto depends = [&](Value value) { return guess.dependents.contains(value); };
  for (guess.end = selection->getNextNode();; guess.end = guess.end->getNextNode()) {
    Operation *next = guess.end;
    if (guess.isLate && isa<block::FinishOp>(next) && isSkippable(next->getNextNode()) &&
        !depends(next->getNextNode()->getOperand(1)) &&
        next->getNextNode()->getOperand(1).getType() ==
            block::withLayout(
                tile::valueType(tile::axesOf(guess.condition.getType()), b.getF32Type()),
                *block::layoutOf(guess.condition))) {
      guess.end = next->getNextNode()->getNextNode();
      return;
    }
    bool isRare = next->hasAttr(block::kRarely);
    bool isArithmetic = isa<tile::MapOp, block::ReduceOp>(next) &&
                        !next->hasAttr(block::kUsuallyOne) && block::layoutOf(next->getResult(0));
    if (!isArithmetic || (isRare ? next->getOperand(0) != guess.condition : !guess.isLate))
      return;
    if (isRare || llvm::any_of(next->getOperands(), depends))
      guess.dependents.insert(next->getResult(0));
  }
}

void Distributor::takeUsual(tile::MapOp selection) {
  if (!guess.end)
    speculate(selection);
  Value usual = selection.getInputs()[2], fragment = fragments.lookup(usual);
  if (!fragment || usual.getType() != selection.getType() || !usual.getDefiningOp<tile::MapOp>() ||
      usual.getParentBlock() != selection->getBlock() || isUsedAfter(usual, selection))
    assign(fragment = declareFor(selection), selection.getType(), usual);
  bind(selection, fragment);
}

void Distributor::checkGuess() {
  Speculation checked = std::exchange(guess, {});
  Value any = variable("rare", boolType);
  set(Expr(b, boolType, 0), any);
  forEach(block::layoutOf(checked.condition),
          [&](Point &point) { set(get(any) | element(checked.condition, point), any); });
  onlyIf(call("rarely", boolType, Value(get(any))), [&] {
    call("rare_path", {}, {});
    for (Value value : checked.dependents) {
      Value fragment = fragments.lookup(value);
      if (!fragment)
        continue;
      fragments.erase(value);
      if (auto reduce = value.getDefiningOp<block::ReduceOp>())
        reduceInto(fragment, reduce);
      else
        assign(fragment, value.getType(), value);
      call("pin", {}, fragment);
      bind(value, fragment);
    }
  });
}

} // namespace hkc
