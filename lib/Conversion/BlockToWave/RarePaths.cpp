// Work that most iterations can do without, behind branches that a whole wave takes or skips.

#include "Patterns.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

namespace {

/// Whether `op` is a product that can be made in its first factor's registers, or left out.
bool isSkippable(Operation *op) {
  if (!op->hasAttr(block::kUsuallyOne))
    return false;
  Value sum = op->getOperand(0);
  return sum.hasOneUse() && sum.getParentBlock() == op->getBlock() &&
         sum.getType() == op->getResultTypes()[0] &&
         (isa<BlockArgument>(sum) || sum.getDefiningOp<block::FinishOp>()) &&
         block::layoutOf(op->getOperand(1));
}

class RarePaths : public Extension {
public:
  using Extension::Extension;

  void addPatterns(RewritePatternSet &patterns) override;
  void before(Operation *op) override;
  bool keepsBlockOpen() const override { return guess.end; }

  void finish(block::FinishOp op);
  void scaleUnlessOne(tile::MapOp op);
  void takeUsual(tile::MapOp selection);

private:
  /// What is first computed as if some selections took their usual operands, and the op before
  /// which their condition is checked.
  struct Speculation {
    Value condition;
    /// Whether the check waits for the arithmetic that follows the selections.
    bool isLate = false;
    SetVector<Value> dependents;
    Operation *end = nullptr;
  };

  void waitForDots(block::FinishOp op);
  void speculate(tile::MapOp selection);
  /// Computes the speculated values again where the guess was wrong.
  void checkGuess();

  Speculation guess;
};

void RarePaths::addPatterns(RewritePatternSet &patterns) {
  addMethod(patterns, &RarePaths::finish);
  addMethod(patterns, &RarePaths::scaleUnlessOne, [](tile::MapOp op) { return isSkippable(op); });
  addMethod(patterns, &RarePaths::takeUsual, [](tile::MapOp op) {
    return op->hasAttr(block::kRarely) && block::layoutOf(op.getType()) &&
           block::layoutOf(op.getInputs()[0]);
  });
}

void RarePaths::before(Operation *op) {
  if (op != guess.end)
    return;
  // Without pins, LLVM would move the usual work behind the branch.
  if (guess.isLate)
    fragments.pinResultsBefore(op);
  checkGuess();
}

void RarePaths::waitForDots(block::FinishOp op) {
  wave::WaitOp::create(b, wave::Counter::Mma, op.getPending());
  for (Value result : op.getResults())
    b.pin(fragments.lookup(result));
}

/// The wait for asynchronous dots goes into the branch that follows it, if one does.
void RarePaths::finish(block::FinishOp op) {
  // What was computed while the dots ran must not sink below the wait for them.
  fragments.pinResultsBefore(op);
  for (auto [input, output] : llvm::zip(op.getInputs(), op.getResults()))
    fragments.bind(output, fragments.lookup(input));
  if (!isSkippable(op->getNextNode()))
    waitForDots(op);
}

void RarePaths::scaleUnlessOne(tile::MapOp op) {
  Value sum = fragments.lookup(op->getOperand(0)), factor = op->getOperand(1);
  Value moved = b.variable("moved", b.boolType);
  b.set(b.boolean(false), moved);
  b.forEach(block::layoutOf(factor), [&](Point &point) {
    // A jump is dear, so a guess that is still open shares this one.
    Expr one(b, tile::elementOf(factor.getType()), 1);
    if (guess.end)
      one = b.make<wave::DisguiseOp>(one.type(), wave::DisguiseKind::OneUnless,
                                     elements.at(guess.condition, point));
    b.set(b.get(moved) | elements.at(factor, point).apply(MapKind::Ne, one), moved);
  });
  // An assembler may lift a wait to the top of its basic block, so it stands in and after the
  // branch.
  auto dots = dyn_cast_if_present<block::FinishOp>(op->getPrevNode());
  b.onlyIf(b.make<wave::AnyOp>(b.boolType, b.get(moved)), [&] {
    if (guess.end)
      checkGuess();
    if (dots)
      waitForDots(dots);
    elements.assign(sum, op.getType(), op);
    b.pin(sum);
  });
  if (dots)
    waitForDots(dots);
  fragments.bind(op, sum);
}

/// Adjacent selections share a branch. After a predicated instruction the branch waits until the
/// arithmetic that follows is done too, so that all of it is scheduled together.
void RarePaths::speculate(tile::MapOp selection) {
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

void RarePaths::takeUsual(tile::MapOp selection) {
  if (!guess.end)
    speculate(selection);
  Value usual = selection.getInputs()[2], fragment = fragments.lookup(usual);
  if (!fragment || usual.getType() != selection.getType() || !usual.getDefiningOp<tile::MapOp>() ||
      usual.getParentBlock() != selection->getBlock() || fragments.isUsedAfter(usual, selection))
    elements.assign(fragment = fragments.declareFor(selection), selection.getType(), usual);
  fragments.bind(selection, fragment);
}

void RarePaths::checkGuess() {
  Speculation checked = std::exchange(guess, {});
  Value any = b.variable("rare", b.boolType);
  b.set(b.boolean(false), any);
  b.forEach(block::layoutOf(checked.condition),
            [&](Point &point) { b.set(b.get(any) | elements.at(checked.condition, point), any); });
  b.onlyIf(b.make<wave::AnyOp>(b.boolType, b.get(any), /*rarely=*/true), [&] {
    wave::HintOp::create(b, wave::HintKind::RarePath);
    for (Value value : checked.dependents) {
      Value fragment = fragments.lookup(value);
      if (!fragment)
        continue;
      fragments.forget(value);
      if (auto reduce = value.getDefiningOp<block::ReduceOp>())
        elements.reduce(fragment, reduce);
      else
        elements.assign(fragment, value.getType(), value);
      b.pin(fragment);
      fragments.bind(value, fragment);
    }
  });
}

} // namespace

std::unique_ptr<Extension> createRarePaths(const Parts &parts) {
  return std::make_unique<RarePaths>(parts);
}

} // namespace hkc
