// A program's loops and conditions. The host runs them, so nothing is carried out of a block, and a
// jump is an op.

#include "Generator.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::frontend {

bool Generator::isInProgram() const {
  return isa_and_present<tile::ProgramOp>(top.block->getParentOp());
}

Item Generator::readElement(const Item &view) {
  if (!checkReadable(view))
    return {};
  ++entry.reads;
  return Item::of(tile::ReadOp::create(builder, locate(view.position),
                                       tile::elementOf(view.value.getType()), view.value),
                  view.position);
}

bool Generator::branchOnHost(const Stmt &stmt, Action whenTrue, Action whenFalse) {
  const Slots before = slots;
  size_t earlierReads = entry.reads;
  Value condition;
  {
    llvm::SaveAndRestore reading(entry.isInCondition, true);
    condition = evaluateTest(*stmt.value, stmt.kind == Stmt::Kind::If ? "'if'" : "'while'");
  }
  // A `fn` in a condition may use what it reads in any arithmetic.
  bool reads = entry.reads != earlierReads && !entry.isInCondition;
  auto checkUnchanged = [&]() -> bool {
    if (!reads || slots == before)
      return true;
    return error(Diag::NotOnHost, stmt.value->position,
                 "an element of a tensor can decide calls, 'break' and 'continue', but no 'var' or "
                 "'return'");
  };
  return condition && checkUnchanged() && branch(stmt.position, condition, whenTrue, whenFalse) &&
         checkUnchanged();
}

bool Generator::checkHostBranch(scf::IfOp op, Position position) {
  if (!isInProgram() || entry.isInCondition)
    return error(Diag::NotConstant, position, "this condition must be known at compile time")
        .hint("choose between values with 'where'");
  if (op.getNumResults() == 0)
    return true;
  return error(Diag::NotConstant, position,
               "a program's 'if' can give values only if its condition is known at compile time")
      .hint("choose between values with 'where'");
}

bool Generator::generateProgramLoop(const Stmt &stmt) {
  if (entry.isInCondition)
    return error(Diag::Misplaced, stmt.position, "a program's condition cannot hold a loop");
  bool isFor = stmt.kind == Stmt::Kind::For;
  Range range{constant(0), constant(INT64_MAX), constant(1)};
  if (isFor && !evaluateRange(stmt.iterations[0], range))
    return false;
  auto loop =
      scf::ForOp::create(builder, locate(stmt.position), range.lower, range.upper, range.step);
  Value counter = loop.getInductionVar();
  Name name = isFor ? stmt.iterations[0].name : Name{"_", stmt.position};
  counter.setLoc(NameLoc::get(builder.getStringAttr(name.text), locate(name.position)));
  size_t firstSlot = slotInfo.size();
  frame().loops.push_back({addSlot(Slot::Kind::Flag, truth(true))});
  const Slots before = slots;
  auto leave = [&] { return bool(tile::BreakOp::create(builder, locate(stmt.position))); };
  bool succeeded = inRegion(loop.getBody(), stmt.position, [&] {
    builder.setInsertionPoint(loop.getBody()->getTerminator());
    return inScope([&] {
      return (isFor ? bindIndex(name, range, counter)
                    : branchOnHost(
                          stmt, [] { return true; }, leave)) &&
             generateBlock(stmt.body);
    });
  });
  frame().loops.pop_back();
  if (succeeded && slots != before)
    return error(Diag::Misplaced, stmt.position,
                 "a program's loop cannot 'return', or change a 'var' from outside it")
        .hint("compute what each iteration needs from the index of a 'for'");
  dropSlotsFrom(firstSlot);
  return succeeded;
}

} // namespace hkc::frontend
