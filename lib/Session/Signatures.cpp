// From kernels and programs to a bundle's entries. A parameter's index is that of its block
// argument; a program's temps follow its parameters.

#include "hkc/Session/Signatures.h"

#include "Cases.h"
#include "ShortCases.h"
#include "hkc/Analysis/Kernel.h"
#include "hkc/Bundle/World.h"
#include "hkc/Dialect/Tile/Contents.h"
#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Host/Errors.h"
#include "hkc/Scheduler/Workload.h"
#include "hkc/Transforms/Expand.h"
#include "hkc/Transforms/SplitLoop.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace hkc;
using namespace hkc::driver;
using llvm::Error;
using llvm::Expected;

static_assert(std::string_view(tile::rankParameter) == bundle::rankParameter &&
              std::string_view(tile::ranksParameter) == bundle::ranksParameter &&
              tile::mostSharingRanks == bundle::mostSharingRanks &&
              tile::flagCountBits == bundle::flagCountBits);

HkcType driver::runtimeTypeOf(Type type) {
  // Both spell types as the language does.
  return bundle::parseType(tile::spellingOf(tile::formatOf(type))).value_or(HKC_BOOL);
}

/// How many of the bundle's loops stand around the ops of a block. An `scf.if` makes two: one whose
/// counter is its condition, and in that one for each side.
static size_t countLoopsAround(Block *block) {
  size_t count = 0;
  for (Operation *op = block->getParentOp(); isa<scf::ForOp, scf::IfOp>(op); op = op->getParentOp())
    count += isa<scf::IfOp>(op) ? 2 : 1;
  return count;
}

/// The reads that stand before `op` with no call, loop or branch between.
static SmallVector<tile::ReadOp> readsBefore(Operation *op) {
  SmallVector<tile::ReadOp> reads;
  for (op = op->getPrevNode(); op && op->getNumRegions() == 0 && !isa<tile::CallOp>(op);
       op = op->getPrevNode())
    if (auto read = dyn_cast<tile::ReadOp>(op))
      reads.insert(reads.begin(), read);
  return reads;
}

Expected<bundle::Expr> driver::hostExpression(Value value, const TileSizes &tileSizes) {
  llvm::SetVector<Value> needed;
  needed.insert(value);
  for (size_t i = 0; i < needed.size(); ++i)
    if (Operation *op = needed[i].getDefiningOp(); op && !isa<tile::ReadOp>(op))
      needed.insert_range(op->getOperands());
  auto order = needed.takeVector();
  llvm::sort(order, [](Value a, Value b) {
    if (a.getParentRegion() != b.getParentRegion())
      return a.getParentRegion()->isAncestor(b.getParentRegion());
    Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
    if (!first && !second)
      return cast<BlockArgument>(a).getArgNumber() < cast<BlockArgument>(b).getArgNumber();
    return second && (!first || (first != second && first->isBeforeInBlock(second)));
  });

  bundle::Expr expr;
  DenseMap<Value, uint32_t> nodes;
  for (Value step : order) {
    bundle::Node node{.type = runtimeTypeOf(step.getType())};
    auto size = step.getDefiningOp<tile::SizeOp>();
    auto map = step.getDefiningOp<tile::MapOp>();
    std::optional<bundle::Op> function =
        map ? bundle::parseOp(stringifyMapKind(map.getKind())) : std::nullopt;
    if (scf::getForInductionVarOwner(step)) {
      node.op = bundle::Op::Counter;
      node.value = countLoopsAround(step.getParentBlock()) - 1;
    } else if (auto read = step.getDefiningOp<tile::ReadOp>()) {
      node.op = bundle::Op::Counter;
      node.value = countLoopsAround(read->getBlock()) + readsBefore(read).size();
    } else if (auto argument = dyn_cast<BlockArgument>(step)) {
      node.op = bundle::Op::Parameter;
      node.value = argument.getArgNumber();
    } else if (auto constant = step.getDefiningOp<tile::ConstantOp>()) {
      node.value = tile::bitsOf(constant.getValue());
    } else if (size && tileSizes.contains(size.getAxis().str())) {
      node.value = tileSizes.at(size.getAxis().str());
    } else if (function) {
      node.op = *function;
      for (Value input : map.getInputs())
        node.operands.push_back(nodes.at(input));
    } else {
      emitError(step.getLoc(), "the launch needs this value, but cannot compute it on the host");
      return reported();
    }
    nodes[step] = expr.add(std::move(node));
  }
  return expr;
}

namespace {

HkcRole roleOf(tile::ParameterAttr parameter) {
  if (parameter.getName() == logParameter)
    return HKC_ROLE_LOG;
  switch (parameter.getRole()) {
  case tile::Role::In:
    return HKC_ROLE_IN;
  case tile::Role::Out:
    return HKC_ROLE_OUT;
  case tile::Role::Inout:
    return HKC_ROLE_INOUT;
  case tile::Role::Scalar:
    return HKC_ROLE_SCALAR;
  case tile::Role::Size:
    return HKC_ROLE_SIZE;
  }
  llvm_unreachable("every role is handled");
}

class EntryBuilder {
public:
  EntryBuilder(Operation *op, Instance &instance, Surroundings surroundings)
      : op(op), instance(instance), surroundings(surroundings) {}

  /// Gives the entry's index.
  Expected<uint32_t> add() {
    for (auto [index, kernel] : llvm::enumerate(instance.kernels))
      if (kernel.op == op)
        return index;
    Block &body = op->getRegion(0).front();
    entry.name = SymbolTable::getSymbolName(op).str();
    entry.isProgram = isa<tile::ProgramOp>(op);
    entry.isInternal = true;
    for (auto [declared, argument] : llvm::zip(tile::parametersOf(op), body.getArguments())) {
      bundle::Parameter &parameter =
          addParameter(argument, declared.getName().getValue(), roleOf(declared));
      if (declared.getDefaultValue())
        parameter.defaultValue = tile::bitsOf(declared.getDefaultValue());
    }
    for (Operation &statement : body)
      HKC_RETURN_IF_ERROR(read(&statement));
    if (auto numbers = op->getAttrOfType<DenseI64ArrayAttr>(tile::kCollective);
        numbers && numbers.size() == 3)
      entry.collective = {bundle::Collective::Kind(numbers[0]), uint32_t(numbers[1]),
                          uint32_t(numbers[2])};
    if (!isSettled())
      cases.emplace_back();
    auto addProgram = [&](tile::ProgramOp split) {
      return EntryBuilder(split, instance, surroundings).add();
    };
    if (auto kernel = dyn_cast<tile::KernelOp>(op))
      HKC_RETURN_IF_ERROR(addCases(kernel, instance, surroundings, addProgram, entry, cases));
    if (!surroundings.persistent)
      prependShortCases(instance.shortCases.lookup(op), entry, cases);
    if (entry.findParameter(logParameter))
      addMessages();
    instance.signatures.entries.push_back(std::move(entry));
    instance.kernels.push_back(
        {dyn_cast<tile::KernelOp>(op), std::move(cases), op->hasAttr(kSplitFrom)});
    return instance.kernels.size() - 1;
  }

private:
  bundle::Parameter &addParameter(Value value, StringRef name, HkcRole role) {
    indices[value] = entry.parameters.size();
    entry.parameters.push_back(
        {.name = name.str(), .role = role, .type = runtimeTypeOf(value.getType())});
    bundle::Parameter &added = entry.parameters.back();
    added.isSymmetric = added.isTensor() && tile::isMarked(value, tile::kSymmetric);
    added.holdsFlags = added.isTensor() && tile::isMarked(value, tile::kFlags);
    return added;
  }

  Error setShape(Value tensor, ValueRange sizes) {
    for (Value size : sizes) {
      HKC_LET(expr, hostExpression(size));
      entry.parameters[indices.at(tensor)].shape.push_back(std::move(expr));
    }
    return Error::success();
  }

  Error read(Operation *statement) {
    if (auto shape = dyn_cast<tile::ShapeOp>(statement))
      return setShape(shape.getTensor(), shape.getSizes());
    if (auto temp = dyn_cast<tile::TempOp>(statement)) {
      bundle::Parameter &added = addParameter(temp, temp.getName(), HKC_ROLE_TEMP);
      if (Attribute contents = temp->getAttr(tile::kContents))
        added.contents = tile::bytesOf(contents).value_or("");
      return setShape(temp, temp.getSizes());
    }
    if (auto call = dyn_cast<tile::CallOp>(statement))
      return addCall(call);
    if (auto loop = dyn_cast<scf::ForOp>(statement))
      return addLoop(loop);
    if (auto branch = dyn_cast<scf::IfOp>(statement))
      return addBranch(branch);
    if (isa<tile::BreakOp, tile::ContinueOp>(statement))
      entry.jumps.push_back(
          {uint32_t(entry.calls.size()), openLoops, isa<tile::BreakOp>(statement)});
    if (auto when = dyn_cast<tile::WhenOp>(statement))
      return addCase(when);
    if (auto require = dyn_cast<tile::RequireOp>(statement)) {
      HKC_LET(condition, hostExpression(require.getCondition()));
      entry.requirements.push_back({std::move(condition), require.getText().str()});
    }
    return Error::success();
  }

  /// Whether a case always holds, so that no later one can.
  bool isSettled() const { return !cases.empty() && !cases.back().condition; }

  Error addCase(tile::WhenOp when) {
    if (isSettled() || (!when.getTarget().empty() && when.getTarget() != instance.signatures.name))
      return Error::success();
    HKC_LET(condition, hostExpression(when.getCondition()));
    ScheduleCase added{condition, when.getText().str(), llvm::to_vector(when.getSettings())};
    // Pinned sizes may decide it.
    if (llvm::none_of(condition.nodes,
                      [](auto &node) { return node.op == bundle::Op::Parameter; })) {
      if (condition.evaluate({}) == 0)
        return Error::success();
      added.condition.reset();
    }
    cases.push_back(std::move(added));
    return Error::success();
  }

  void addMessages() {
    for (const LogMessage &message : messagesOf(op->getParentOfType<ModuleOp>())) {
      bundle::Message &added = entry.messages.emplace_back();
      added.isAssertion = message.isAssertion;
      added.text = message.text.str();
      if (auto place = message.position->findInstanceOf<FileLineColLoc>())
        added.position = llvm::formatv("{0}:{1}:{2}", place.getFilename().getValue(),
                                       place.getLine(), place.getColumn());
      llvm::append_range(added.values, llvm::map_range(message.types, runtimeTypeOf));
    }
  }

  Error readIn(bundle::Loop loop, Region &body) {
    openLoops.push_back(entry.loops.size());
    entry.loops.push_back(std::move(loop));
    for (Operation &statement : body.getOps())
      HKC_RETURN_IF_ERROR(read(&statement));
    openLoops.pop_back();
    return Error::success();
  }

  Error addBranch(scf::IfOp branch) {
    using bundle::Expr, bundle::Op;
    HKC_LET(condition, hostExpression(branch.getCondition()));
    Expr zero = Expr::constant(0), one = Expr::constant(1);
    Expr outcome = Expr::apply(Op::Convert, HKC_I64, {condition}), counter;
    counter.add({.op = Op::Counter, .value = openLoops.size()});
    bundle::Loop test{outcome, Expr::apply(Op::Add, HKC_I64, {outcome, one}), one, true};
    // What is read lives on to the next call.
    for (tile::ReadOp element : readsBefore(branch))
      HKC_RETURN_IF_ERROR(passTensor(element.getTensor(), tile::Role::In, entry.calls.size(),
                                     test.elements.emplace_back()));
    openLoops.push_back(entry.loops.size());
    entry.loops.push_back(std::move(test));
    HKC_RETURN_IF_ERROR(readIn({zero, counter, one, true}, branch.getThenRegion()));
    HKC_RETURN_IF_ERROR(readIn({counter, one, one, true}, branch.getElseRegion()));
    openLoops.pop_back();
    return Error::success();
  }

  Error addLoop(scf::ForOp loop) {
    HKC_LET(lower, hostExpression(loop.getLowerBound()));
    HKC_LET(upper, hostExpression(loop.getUpperBound()));
    HKC_LET(step, hostExpression(loop.getStep()));
    uint32_t firstCall = entry.calls.size();
    HKC_RETURN_IF_ERROR(readIn({lower, upper, step}, loop.getRegion()));
    // A temp from outside the loop may carry its elements from one iteration to the next.
    for (auto [tensor, index] : indices)
      if (auto &lifetime = entry.parameters[index].lifetime;
          lifetime && lifetime->last >= firstCall && !loop->isAncestor(tensor.getDefiningOp()))
        lifetime = {std::min(lifetime->first, firstCall),
                    std::max(lifetime->last, uint32_t(entry.calls.size() - 1))};
    return Error::success();
  }

  static Error describeView(Operation *op, bundle::View &view) {
    if (auto permute = dyn_cast<tile::PermuteOp>(op)) {
      view.kind = bundle::View::Kind::Permute;
      view.order.assign(permute.getOrder().begin(), permute.getOrder().end());
    } else if (auto reshape = dyn_cast<tile::ReshapeOp>(op)) {
      view.kind = bundle::View::Kind::Reshape;
      for (Value size : reshape.getSizes())
        HKC_RETURN_IF_ERROR(hostExpression(size).moveInto(view.shape.emplace_back()));
    } else {
      auto part = cast<tile::ViewOp>(op);
      for (auto [dim, isKept] : llvm::enumerate(part.getKept())) {
        HKC_LET(start, hostExpression(part.getStarts()[dim]));
        HKC_LET(count, hostExpression(part.getCounts()[dim]));
        HKC_LET(step, hostExpression(part.getSteps()[dim]));
        view.slices.push_back({start, count, step, isKept});
      }
    }
    return Error::success();
  }

  /// `now` is the number of the call that uses it.
  Error passTensor(Value tensor, tile::Role role, uint32_t now, bundle::Call::Argument &argument) {
    for (; tile::isView(tensor.getDefiningOp()); tensor = tensor.getDefiningOp()->getOperand(0))
      HKC_RETURN_IF_ERROR(
          describeView(tensor.getDefiningOp(), *argument.views.emplace(argument.views.begin())));
    bundle::Parameter &whole = entry.parameters[indices.at(tensor)];
    if (whole.role != HKC_ROLE_LOG) // Each kernel gets its own.
      argument.tensor = indices.at(tensor);
    // Unless its first use writes all of it, no other temp uses its memory earlier. So it keeps the
    // poison that a persistent program can give it only at the start.
    bool isWhole = llvm::all_of(argument.views, [](auto &view) { return view.slices.empty(); });
    uint32_t first = role == tile::Role::Out && isWhole ? now : 0;
    if (whole.role == HKC_ROLE_TEMP)
      whole.lifetime = {whole.lifetime ? whole.lifetime->first : first, now};
    return Error::success();
  }

  static double shareOf(tile::CallOp call) {
    auto own = [](Operation *each) {
      auto given = each->getAttrOfType<IntegerAttr>(tile::kShare);
      return given ? double(given.getInt()) : 1;
    };
    double total = 0;
    for (auto other : call->getBlock()->getOps<tile::CallOp>())
      total += other->getAttr(tile::kTeam) == call->getAttr(tile::kTeam) ? own(other) : 0;
    return own(call) / total;
  }

  Error addCall(tile::CallOp call) {
    Operation *callee = SymbolTable::lookupNearestSymbolFrom(call, call.getCalleeAttr());
    if (call->hasAttr(tile::kTeam) && callee->hasAttr(tile::kMeets))
      callee->setAttr(kShareOfChip, Builder(call).getF64FloatAttr(shareOf(call)));
    HKC_LET(index, EntryBuilder(callee, instance, surroundings).add());
    bundle::Call &made = entry.calls.emplace_back();
    made.callee = index;
    made.loops = openLoops;
    made.meets = call->hasAttr(tile::kMeets);
    for (auto [name, number] : {std::pair(tile::kTeam, &made.team), {tile::kShare, &made.share}})
      if (auto given = call->getAttrOfType<IntegerAttr>(name))
        *number = int32_t(given.getInt());
    for (auto [input, parameter] : llvm::zip(call.getInputs(), tile::parametersOf(callee))) {
      bundle::Call::Argument &argument = made.arguments.emplace_back();
      if (!isa<tile::TensorType>(input.getType()))
        HKC_RETURN_IF_ERROR(hostExpression(input).moveInto(argument.value));
      else
        HKC_RETURN_IF_ERROR(
            passTensor(input, parameter.getRole(), entry.calls.size() - 1, argument));
    }
    return Error::success();
  }

  Operation *op;
  Instance &instance;
  Surroundings surroundings;
  bundle::Entry entry;
  std::vector<ScheduleCase> cases;
  DenseMap<Value, uint32_t> indices;
  std::vector<uint32_t> openLoops;
};

} // namespace

Error driver::addSignatures(Operation *entry, Instance &instance) {
  HKC_LET(index,
          EntryBuilder(entry, instance, surroundingsOf(entry, instance.signatures.name)).add());
  instance.signatures.entries[index].isInternal = false;
  // No caller could make flags, so the runtime provides them.
  for (bundle::Parameter &parameter : instance.signatures.entries[index].parameters)
    if (parameter.holdsFlags)
      parameter.role = HKC_ROLE_TEMP;
  return Error::success();
}

void driver::applyCase(tile::KernelOp kernel, const ScheduleCase &chosen) {
  SmallVector<Attribute> settings(kernel.getSchedule().getValue());
  llvm::append_range(settings, chosen.settings);
  for (auto when : llvm::make_early_inc_range(kernel.getOps<tile::WhenOp>()))
    when.erase();
  Builder builder(kernel);
  kernel.setScheduleAttr(builder.getArrayAttr(settings));
  if (chosen.preferred)
    kernel->setAttr(kPreferred, chosen.preferred);
}
