// Conditions, loops and jumps, as structured control flow.
//
// A statement is generated only where all of its frame's flags are true. A jump clears some; the
// rest of its block then goes under an `if` on `live`, and a loop whose `going` flag can be cleared
// becomes an `scf.while` that tests it.

#include "Generator.h"
#include "Limits.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::frontend {

using tile::MapKind;

/// Branches with no more scalar operations than this are both computed, and one result selected.
/// The host can then evaluate them, and index analysis can see through them.
constexpr size_t mostSpeculated = 16;

bool Generator::generateBlock(ArrayRef<const Stmt *> stmts) {
  return inScope([&] { return generateSequence(stmts); });
}

bool Generator::generateSequence(ArrayRef<const Stmt *> stmts) {
  while (!stmts.empty() && slots.at(frame().live) == truth(true))
    if (!generateStatement(*stmts.consume_front()))
      return false;
  if (stmts.empty())
    return true;
  auto resume = [&] {
    slots[frame().live] = slots[frame().running] = truth(true);
    for (const Frame::Loop &loop : frame().loops)
      slots[loop.going] = truth(true);
    return generateSequence(stmts);
  };
  return branch(stmts[0]->position, slots.at(frame().live), resume, [&] {
    slots[frame().live] = truth(false);
    return true;
  });
}

bool Generator::inRegion(Block *block, Position position, Action action) {
  llvm::SaveAndRestore deeper(regionDepth, regionDepth + 1);
  if (regionDepth > limits::nesting)
    return errorAt(Diag::Limit, position,
                   "with its calls inlined, this is nested more than {0} deep", limits::nesting)
        .hint("what follows a conditional 'break', 'continue' or 'return' counts as nested");
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(block);
  size_t firstSlot = slotInfo.size();
  // Each region copies the slots.
  bool succeeded = step(position, slots.size() / 4) && action();
  dropSlotsFrom(firstSlot);
  return succeeded;
}

bool Generator::branch(Position position, Value condition, Action whenTrue, Action whenFalse) {
  if (auto known = tile::constantInteger(condition))
    return *known ? whenTrue() : whenFalse();
  const Slots before = slots;
  std::array blocks = {newBlock(), newBlock()};
  std::array<Slots, 2> exits;
  for (auto [block, exit, action] : llvm::zip(blocks, exits, std::array{whenTrue, whenFalse})) {
    slots = before;
    if (!inRegion(block, position, action))
      return false;
    exit = slots;
  }
  // A result exists only on the paths that have returned.
  for (size_t side : {0, 1}) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(blocks[side]);
    for (auto [slot, value] : exits[1 - side])
      if (!exits[side].contains(slot))
        exits[side][slot] = addReturnSite(slot, {});
  }
  scf::IfOp op = mergeBranches(position, condition, blocks, exits);
  return entry.isKernel || !op || checkHostBranch(op, position);
}

scf::IfOp Generator::mergeBranches(Position position, Value condition,
                                   std::array<Block *, 2> blocks, std::array<Slots, 2> &exits) {
  Block *outer = builder.getBlock();
  if (llvm::all_of(blocks, [](Block *block) {
        return llvm::hasNItemsOrLess(*block, mostSpeculated) &&
               llvm::all_of(llvm::make_pointer_range(*block), tile::isHostArithmetic);
      }))
    for (Block *block : blocks)
      outer->getOperations().splice(builder.getInsertionPoint(), block->getOperations());

  // Slots that get the same two values share a result.
  using Pair = std::pair<Value, Value>;
  llvm::MapVector<Pair, Value> merged;
  std::array<Values, 2> yielded;
  for (auto [slot, a] : exits[0]) {
    Value b = exits[1].at(slot);
    if (a == b || merged.contains({a, b}))
      continue;
    Value &result = merged[{a, b}];
    if (a == truth(false) && b == truth(true)) {
      result = map(position, MapKind::Not, condition);
    } else if (tile::hasFormat(a.getType()) && a.getParentBlock() != blocks[0] &&
               b.getParentBlock() != blocks[1]) {
      result = map(position, MapKind::Select, {condition, a, b});
    } else {
      yielded[0].push_back(a);
      yielded[1].push_back(b);
    }
  }

  std::array isNeeded = {!yielded[0].empty() || !blocks[0]->empty() || !blocks[1]->empty(),
                         !yielded[1].empty() || !blocks[1]->empty()};
  scf::IfOp op;
  if (isNeeded[0])
    op = scf::IfOp::create(builder, locate(position), ValueRange(yielded[0]).getTypes(), condition,
                           false, false);
  for (size_t side : {0, 1}) {
    if (!isNeeded[side]) {
      blocks[side]->erase();
      continue;
    }
    OpBuilder atEnd(builder.getContext());
    atEnd.setInsertionPointToEnd(blocks[side]);
    scf::YieldOp::create(atEnd, locate(position), yielded[side]);
    blocks[side]->moveBefore(&op->getRegion(side), op->getRegion(side).end());
  }
  unsigned nextResult = 0;
  for (Value &result : llvm::make_second_range(merged))
    if (!result)
      result = op.getResult(nextResult++);
  slots = exits[0];
  for (auto &[slot, value] : slots) {
    if (Value result = merged.lookup({value, exits[1].at(slot)})) {
      value = result;
      if (slotInfo[slot].name)
        setName(Item::of(value), slotInfo[slot].name);
    }
  }
  return op;
}

Value Generator::evaluateTest(const Expr &expr, StringRef what) {
  Value condition = toCondition(evaluate(expr));
  if (!condition || !isa<tile::TileType>(condition.getType()))
    return condition;
  return error(Diag::NotScalar, expr.position, "{0} needs a scalar, and this varies along {1}",
               what, describeAxes(tile::axesOf(condition.getType())))
      .hint("choose for each position with 'where', or reduce with 'max[...]' or 'min[...]'");
}

bool Generator::generateIf(const Stmt &stmt) {
  auto whenTrue = [&] { return generateBlock(stmt.body); };
  auto whenFalse = [&] { return generateBlock(stmt.otherwise); };
  if (isInProgram())
    return branchOnHost(stmt, whenTrue, whenFalse);
  Value condition = evaluateTest(*stmt.value, "'if'");
  return condition && branch(stmt.position, condition, whenTrue, whenFalse);
}

bool Generator::generateJump(const Stmt &stmt) {
  if (stmt.kind == Stmt::Kind::Return) {
    if (frames.size() == 1 && entry.isBeforeGrid)
      return error(Diag::Misplaced, stmt.position, "'return' cannot stand before the grid")
          .hint("move it into the grid, or use 'require'");
    if (!generateReturn(stmt))
      return false;
    slots[frame().running] = truth(false);
    for (const Frame::Loop &loop : frame().loops)
      slots[loop.going] = truth(false);
  } else if (frame().loops.empty()) {
    return error(Diag::Misplaced, stmt.position, "'{0}' can stand only in a 'for' or a 'while'",
                 stmt.kind == Stmt::Kind::Break ? "break" : "continue")
        .hint("'return' leaves a 'fn', or one iteration of the grid");
  } else if (isInProgram()) {
    if (stmt.kind == Stmt::Kind::Break)
      tile::BreakOp::create(builder, locate(stmt.position));
    else
      tile::ContinueOp::create(builder, locate(stmt.position));
    return true;
  } else if (stmt.kind == Stmt::Kind::Break) {
    frame().loops.back().hasBreak = true;
    slots[frame().loops.back().going] = truth(false);
  }
  slots[frame().live] = truth(false);
  return true;
}

bool Generator::buildLoopBlock(LoopBlock &part, Position position, bool withFlags, Action action) {
  llvm::SaveAndRestore restore(slots);
  part.block = newBlock();
  // Which slots change is not known yet, so each gets an argument for now.
  for (auto &[slot, value] : slots)
    if (withFlags || slotInfo[slot].kind != Slot::Kind::Flag)
      value = part.block->addArgument(value.getType(), builder.getUnknownLoc());
  part.entry = slots;
  bool succeeded = step(position, slots.size() / 2) && inRegion(part.block, position, action);
  part.exit = slots;
  return succeeded;
}

SmallVector<unsigned> Generator::findCarried(const LoopBlock &head, const LoopBlock &body) {
  SmallVector<unsigned> carried;
  for (auto [slot, next] : body.exit) {
    bool isNewResult = !slots.contains(slot);
    if (isNewResult)
      slots[slot] = addReturnSite(slot, {});
    if (isNewResult || next != body.entry.at(slot) ||
        (head.block && head.exit.at(slot) != head.entry.at(slot)))
      carried.push_back(slot);
  }
  return carried;
}

void Generator::closeLoopBlock(LoopBlock &part, ArrayRef<unsigned> carried, Position position,
                               function_ref<void(ValueRange)> terminate) {
  unsigned provisional = part.block->getNumArguments();
  Slots arguments;
  Values passed;
  for (unsigned slot : carried) {
    Location location = locate(position);
    if (Name name = slotInfo[slot].name)
      location = NameLoc::get(builder.getStringAttr(name.text), location);
    arguments[slot] = part.block->addArgument(slots.at(slot).getType(), location);
    passed.push_back(part.exit.contains(slot) ? part.exit.at(slot) : arguments[slot]);
  }
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(part.block);
  terminate(passed);
  for (auto [slot, value] : part.entry)
    if (isa<BlockArgument>(value) && value.getParentBlock() == part.block)
      value.replaceAllUsesWith(arguments.contains(slot) ? arguments[slot] : slots.at(slot));
  part.block->eraseArguments(0, provisional);
}

/// Whether a jump in `stmts` may end the loop whose body they are.
static bool mayLeave(const Stmts &stmts, bool countBreaks = true) {
  return llvm::any_of(stmts, [&](const Stmt *stmt) {
    bool isSameLoop = countBreaks && stmt->kind == Stmt::Kind::If;
    return stmt->kind == Stmt::Kind::Return || (countBreaks && stmt->kind == Stmt::Kind::Break) ||
           mayLeave(stmt->body, isSameLoop) || mayLeave(stmt->otherwise, isSameLoop);
  });
}

bool Generator::buildLoopBody(const Stmt &stmt, LoopPlan &loop) {
  frame().loops.push_back({loop.going});
  bool succeeded = buildLoopBlock(loop.body, stmt.position, false, [&] {
    return inScope([&] {
      if (loop.index && !bindIndex(stmt.iterations[0].name, loop.range, slots.at(*loop.index)))
        return false;
      if (!generateBlock(stmt.body))
        return false;
      slots[frame().live] = truth(true);
      if (loop.index)
        slots[*loop.index] =
            map(stmt.position, MapKind::Add, {slots.at(*loop.index), loop.range.step});
      return true;
    });
  });
  loop.hasBreak = frame().loops.back().hasBreak;
  frame().loops.pop_back();
  return succeeded;
}

bool Generator::buildLoopHead(const Stmt &stmt, LoopPlan &loop) {
  return buildLoopBlock(loop.head, stmt.position, true, [&] {
    Value going = mayLeave(stmt.body) ? slots.at(loop.going) : truth(true);
    if (loop.index) {
      Value inRange = map(stmt.position, MapKind::Lt, {slots.at(*loop.index), loop.range.upper});
      loop.condition = map(stmt.position, MapKind::And, {going, inRange});
      return true;
    }
    // The test may have effects, so it must not run again after a `break`.
    unsigned outcome = addSlot(Slot::Kind::Variable, truth(false));
    auto test = [&] {
      Value value = evaluateTest(*stmt.value, "'while'");
      loop.isEndless = value == truth(true);
      slots[outcome] = value;
      return bool(value);
    };
    if (!branch(stmt.position, going, test, [] { return true; }))
      return false;
    loop.condition = slots.at(outcome);
    return true;
  });
}

void Generator::finishLoop(const Stmt &stmt, LoopPlan &loop) {
  Location location = locate(stmt.position);
  SmallVector<unsigned> carried = findCarried(loop.head, loop.body);
  if (loop.index) {
    llvm::erase(carried, *loop.index);
    carried.insert(carried.begin(), *loop.index);
  }
  // An `scf.for` steps its own index.
  size_t skipped = loop.head.block ? 0 : 1;
  closeLoopBlock(loop.body, carried, stmt.position, [&](ValueRange passed) {
    scf::YieldOp::create(builder, location, passed.drop_front(skipped));
  });
  Values initial;
  for (unsigned slot : ArrayRef(carried).drop_front(skipped))
    initial.push_back(slots.at(slot));

  OperationState state(location, loop.head.block ? scf::WhileOp::getOperationName()
                                                 : scf::ForOp::getOperationName());
  if (loop.head.block) {
    closeLoopBlock(loop.head, carried, stmt.position, [&](ValueRange passed) {
      scf::ConditionOp::create(builder, location, loop.condition, passed);
    });
    loop.head.block->getParent()->getBlocks().remove(loop.head.block);
    state.addRegion()->push_back(loop.head.block);
  } else {
    state.addOperands({loop.range.lower, loop.range.upper, loop.range.step});
  }
  loop.body.block->getParent()->getBlocks().remove(loop.body.block);
  state.addRegion()->push_back(loop.body.block);
  state.addOperands(initial);
  state.addTypes(ValueRange(initial).getTypes());
  if (loop.index)
    state.addAttribute("tile.loop", builder.getStringAttr(stmt.iterations[0].name.text));
  Operation *op = builder.create(state);
  for (auto [slot, result] : llvm::zip(ArrayRef(carried).drop_front(skipped), op->getResults())) {
    slots[slot] = result;
    if (slotInfo[slot].name)
      setName(Item::of(result), slotInfo[slot].name);
  }
}

bool Generator::generateLoop(const Stmt &stmt) {
  if (isInProgram())
    return generateProgramLoop(stmt);
  if (!checkInKernel(stmt.position, stmt.kind == Stmt::Kind::For ? "a loop" : "'while'"))
    return false;
  LoopPlan loop;
  size_t firstSlot = slotInfo.size();
  loop.going = addSlot(Slot::Kind::Flag, truth(true), {"going", stmt.position});
  if (stmt.kind == Stmt::Kind::For) {
    Range &range = loop.range;
    if (!evaluateRange(stmt.iterations[0], range))
      return false;
    if (!range.axis && !tile::constantInteger(range.step)) {
      // A range whose step is not positive is empty.
      Value advances = map(stmt.position, MapKind::Gt, {range.step, constant(0)});
      range.upper = map(stmt.position, MapKind::Select, {advances, range.upper, range.lower});
      range.step = map(stmt.position, MapKind::Max, {range.step, constant(1)});
    }
    loop.index = addSlot(Slot::Kind::Variable, range.lower, stmt.iterations[0].name);
    if (!buildLoopBody(stmt, loop) ||
        (loop.body.exit.at(loop.going) != truth(true) && !buildLoopHead(stmt, loop)))
      return false;
  } else if (!buildLoopHead(stmt, loop) || !buildLoopBody(stmt, loop)) {
    return false;
  }
  finishLoop(stmt, loop);
  dropSlotsFrom(firstSlot);
  slots[frame().live] = loop.isEndless && !loop.hasBreak ? truth(false) : slots.at(frame().running);
  return true;
}

} // namespace hkc::frontend
