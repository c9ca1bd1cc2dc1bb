// Ranks and their memory, orderings, flags, roles, and what a program says of its calls.

#include "hkc/Dialect/Tile/Ranks.h"
#include "Generator.h"
#include "Lexer.h"

using namespace mlir;

namespace hkc::frontend {

using tile::AtomicKind;
using tile::Order;
using tile::Scope;

constexpr int64_t mostRoles = 16;

//===- Tensors ------------------------------------------------------------------------------===//

bool Generator::namesFlags(const Expr &type) {
  return type.kind == Expr::Kind::Name && type.name == "flag" && !findLocal("flag") &&
         Library::lookup(*frame().definition->file, "flag").empty();
}

std::optional<Format> Generator::evaluateElementType(const Expr &type) {
  return namesFlags(type) ? Format::U64 : evaluateType(type);
}

void Generator::markTensor(Operation *declaration, bool isSymmetric, const Expr &type) {
  if (isSymmetric)
    declaration->setAttr(tile::kSymmetric, builder.getUnitAttr());
  if (namesFlags(type))
    declaration->setAttr(tile::kFlags, builder.getUnitAttr());
}

/// Until `bindRanks` knows which entries need them as parameters, both stand as sizes of no axis.
Value Generator::rankValue(Position position, bool isCount) {
  if (top.block->getParentOp())
    return tile::SizeOp::create(builder, locate(position), builder.getI64Type(),
                                isCount ? tile::ranksParameter : tile::rankParameter);
  auto given = options.defines.find(tile::ranksParameter);
  return constant(!isCount ? 0 : given == options.defines.end() ? 1 : given->second);
}

Item Generator::callRank(Call &call) {
  if (!checkCall(call, "()", 0, 0, 0, 0))
    return {};
  Operation *owner = top.block->getParentOp();
  if (owner && !isa<tile::KernelOp, tile::ProgramOp>(owner))
    return error(Diag::Misplaced, call.name.position, "'{0}()' cannot stand in this function",
                 call.name.text);
  return Item::of(rankValue(call.name.position, call.name.text == "ranks"));
}

static bool checkSymmetric(const Item &tensor) {
  if (tile::isMarked(tensor.value, tile::kSymmetric))
    return true;
  return errorAt(Diag::NotSymmetric, tensor.position, "no other rank can reach '{0}'",
                 tensor.tensor->name.text)
      .note(tensor.tensor->name.position, "write 'symmetric' before its type");
}

Item Generator::callOn(const Expr &expr) {
  Item tensor = evaluate(*expr.operands[0]->operands[0]);
  if (tensor && tensor.kind != Item::Kind::Tensor)
    return wrongKind(tensor, "a symmetric tensor");
  if (!tensor || !checkInKernel(expr.position, "another rank's tensor"))
    return {};
  if (expr.arguments().size() != 1 || expr.arguments()[0]->label)
    return error(Diag::Arguments, expr.position, "'on' is called as '{0}.on(rank)'",
                 tensor.tensor->name.text);
  Value peer = checkSymmetric(tensor) ? evaluateBound(*expr.arguments()[0], "a rank") : Value();
  if (!peer)
    return {};
  tensor.value =
      tile::OnOp::create(builder, locate(expr.position), tensor.value.getType(),
                         tile::baseOf(tensor.value), peer, rankValue(expr.position, true));
  return tensor;
}

//===- Orderings ----------------------------------------------------------------------------===//

/// Takes `order = ...` and `scope = ...` off the end of the arguments. Their values are words.
bool Generator::takeOrdering(ArrayRef<const Expr *> &arguments, Order &order, Scope &scope,
                             Position &scopePosition) {
  for (StringRef seen; !arguments.empty(); arguments = arguments.drop_back()) {
    const Expr &last = *arguments.back();
    if ((last.label.text != "order" && last.label.text != "scope") || last.label.text == seen)
      break;
    seen = last.label.text;
    StringRef word = last.kind == Expr::Kind::Name ? last.name : "";
    if (seen == "order") {
      order = tile::symbolizeOrder(word).value_or(Order::Inferred);
      if (order == Order::Inferred)
        return error(Diag::Ordering, last.position,
                     "an order is 'relaxed', 'acquire', 'release' or 'acq_rel'");
    } else if (std::optional<Scope> named = tile::symbolizeScope(word)) {
      scope = *named;
      scopePosition = last.position;
    } else {
      return error(Diag::Ordering, last.position, "a scope is 'workgroup', 'device' or 'system'");
    }
  }
  return true;
}

namespace {
/// A built-in function that becomes a `tile.atomic`.
struct AtomicForm {
  AtomicKind kind;
  const char *usage = ", value";
  size_t values = 1;
  Order order = Order::Inferred;
  bool reads = true, writes = true;
  /// `signal` and `wait`, whose count is 1 unless it is given.
  bool counts = false;
};
} // namespace

static AtomicForm formOf(StringRef name) {
  if (name.starts_with("signal"))
    return {AtomicKind::Add, ", count", 1, Order::Release, false, true, true};
  if (name == "wait")
    return {AtomicKind::Wait, ", count", 1, Order::Acquire, true, false, true};
  if (name == "atomic_load")
    return {AtomicKind::Load, "", 0, Order::Acquire, true, false};
  if (name == "atomic_store")
    return {AtomicKind::Xchg, ", value", 1, Order::Release, false, true};
  if (name == "atomic_cas")
    return {AtomicKind::Cas, ", expected, new", 2};
  return {tile::symbolizeAtomicKind(name.split('_').second).value_or(AtomicKind::Add)};
}

Item Generator::callAtomic(const Expr &expr, Name name) {
  AtomicForm form = formOf(name.text);
  ArrayRef<const Expr *> arguments = expr.arguments();
  Order order = form.order;
  Scope scope = Scope::Device;
  Position scopePosition;
  if (!takeOrdering(arguments, order, scope, scopePosition))
    return {};
  if ((arguments.size() != form.values + 1 && !(form.counts && arguments.size() == 1)) ||
      arguments[0]->kind != Expr::Kind::Index ||
      llvm::any_of(arguments, [](const Expr *argument) { return bool(argument->label); }))
    return error(Diag::Arguments, name.position, "'{0}' is called as '{0}(Y[i]{1})'", name.text,
                 form.usage);
  if ((tile::acquires(order) && !form.reads) || (tile::releases(order) && !form.writes))
    return error(Diag::Ordering, name.position, "'{0}' is 'relaxed' or '{1}'", name.text,
                 stringifyOrder(form.order));
  Item tensor = evaluate(*arguments[0]->operands[0]);
  if (tensor && tensor.kind != Item::Kind::Tensor)
    return wrongKind(tensor, "a tensor");
  Values indices;
  if (!tensor || !evaluateIndices(*arguments[0], tensor, indices))
    return {};
  bool isFlag = form.counts && tile::isMarked(tensor.value, tile::kFlags);
  if (!isFlag && ((form.kind != AtomicKind::Xchg && !checkReadable(tensor)) ||
                  (form.writes && !checkWritable(tensor))))
    return {};
  if (!scopePosition.line && tile::isMarked(tensor.value, tile::kSymmetric))
    scope = Scope::System;
  bool toAll = name.text == "signal_all";
  if (toAll && !checkSymmetric(tensor))
    return {};
  if (scope != Scope::System && (toAll || tensor.value.getDefiningOp<tile::OnOp>()))
    return error(Diag::Ordering, scopePosition,
                 "the scope '{0}' is too narrow for another rank's memory", stringifyScope(scope))
        .hint("write 'scope = system', or leave it out");

  Format format = tile::formatOf(tensor.value.getType());
  if (!tile::isDefinedOn(form.counts ? AtomicKind::Wait : form.kind, typeOf(format)))
    return error(Diag::OperandType, name.position, "'{0}' is not defined on {1}", name.text,
                 tile::spellingOf(format));
  Values values;
  for (const Expr *argument : arguments.drop_front()) {
    Item item = evaluate(*argument);
    // As with the operators, adding -1 to an unsigned counter is the way to count down.
    bool wraps = item.isLiteral() && tile::widthOf(format) >= 32 && form.kind != AtomicKind::Max &&
                 form.kind != AtomicKind::Min;
    Value value = isFlag  ? toIndex(item, "a count")
                  : wraps ? adapt(item, format, true)
                          : coerce(item, format, "'" + tensor.tensor->name.text + "'");
    if (!value)
      return {};
    if (int64_t count = isFlag ? tile::constantInteger(value).value_or(0) : 0;
        count >> tile::flagCountBits != 0)
      return error(Diag::BadRange, argument->position, "a flag counts from 0 to {0}, not to {1}",
                   (1 << tile::flagCountBits) - 1, count);
    values.push_back(convert(argument->position, value, format));
  }
  if (values.size() < form.values)
    values.push_back(constant(1, format));
  SmallVector<Type> types(ValueRange(indices).getTypes());
  llvm::append_range(types, ValueRange(values).getTypes());
  OpBuilder::InsertionGuard guard(builder);
  if (Location location = locate(name.position); toAll) {
    // One release serves all the ranks.
    if (tile::releases(std::exchange(order, Order::Relaxed)))
      tile::FenceOp::create(builder, location, Order::Release, scope);
    Value ranks = rankValue(name.position, true);
    auto loop = scf::ForOp::create(builder, location, constant(0), ranks, constant(1));
    builder.setInsertionPointToStart(loop.getBody());
    tensor.value = tile::OnOp::create(builder, location, tensor.value.getType(),
                                      tile::baseOf(tensor.value), loop.getInductionVar(), ranks);
  }
  Value old = tile::AtomicOp::create(builder, locate(name.position),
                                     tile::valueType(tile::unionOfAxes(types), typeOf(format)),
                                     form.kind, tensor.value, indices, values, order, scope);
  return form.counts || !form.reads ? Item::ofMany({}) : Item::of(old);
}

Item Generator::callFence(const Expr &expr, Name name) {
  ArrayRef<const Expr *> arguments = expr.arguments();
  bool reachesRanks = llvm::any_of(top.block->getOps<tile::ShapeOp>(), [](tile::ShapeOp shape) {
    return shape->hasAttr(tile::kSymmetric);
  });
  Order order = Order::AcqRel;
  Scope scope = reachesRanks ? Scope::System : Scope::Device;
  Position scopePosition;
  if (!checkInKernel(name.position, "a fence") ||
      !takeOrdering(arguments, order, scope, scopePosition))
    return {};
  if (!arguments.empty() || order == Order::Relaxed)
    return error(Diag::Arguments, name.position,
                 "'fence' is called as 'fence(order = release, scope = device)'")
        .hint("its order is 'acquire', 'release' or 'acq_rel'");
  tile::FenceOp::create(builder, locate(name.position), order, scope);
  return Item::ofMany({});
}

//===- Roles and programs -------------------------------------------------------------------===//

std::optional<int64_t> Generator::evaluateShare(const Expr &expr) {
  std::optional<int64_t> share = evaluateConstant(expr, "a share");
  if (!share || (*share >= 1 && *share <= tile::largestShare))
    return share;
  error(Diag::BadRange, expr.position, "a share is from 1 to {0}, and this is {1}",
        tile::largestShare, *share);
  return std::nullopt;
}

bool Generator::evaluateRoles(const Expr &expr, Range &range, SmallVector<int64_t> &shares) {
  ArrayRef<const Expr *> roles = expr.arguments();
  bool areOpen = llvm::all_of(
      roles, [](const Expr *role) { return !role->label && role->kind == Expr::Kind::Name; });
  if (roles.empty() || int64_t(roles.size()) > mostRoles ||
      (!areOpen && llvm::any_of(roles, [](const Expr *role) { return !role->label; })))
    return error(Diag::Arguments, expr.position,
                 "'roles' names up to {0} roles, as in 'roles(compute, send)', or gives each its "
                 "share of the workgroups, as in 'roles(compute = 16, send = 3)'",
                 mostRoles);
  shares.resize(roles.size());
  for (auto [role, share] : llvm::zip(roles, shares))
    if (!areOpen && (share = evaluateShare(*role).value_or(0)) == 0)
      return false;
  range = {constant(0), constant(roles.size()), constant(1)};
  return true;
}

Item Generator::callBarrier(Call &call) {
  if (!checkCall(call, "()", 0, 0, 0, 0))
    return {};
  if (entry.isKernel)
    return error(Diag::Misplaced, call.name.position, "'barrier' stands between a program's calls")
        .hint("inside a kernel, use 'signal' and 'wait'");
  auto calls = llvm::to_vector(builder.getBlock()->getOps<tile::CallOp>());
  auto blocks = llvm::make_filter_range(llvm::make_pointer_range(*builder.getBlock()),
                                        llvm::IsaPred<scf::ForOp, scf::IfOp>);
  // A run begins with a barrier anyway.
  if (sizesToPin || (calls.empty() && builder.getBlock() == top.block && blocks.empty()))
    return Item::ofMany({});
  if (calls.empty() ||
      llvm::any_of(blocks, [&](Operation *op) { return calls.back()->isBeforeInBlock(op); }))
    return error(Diag::Misplaced, call.name.position, "'barrier' must follow a call in its block");
  calls.back()->setAttr(tile::kMeets, builder.getUnitAttr());
  return Item::ofMany({});
}

Item Generator::callTogether(const Expr &expr, Name name) {
  auto misused = [&](Position position) {
    return error(Diag::Arguments, position,
                 "'together' takes calls of kernels, each perhaps followed by its share of the "
                 "device, as in 'together(f(A), 16, g(A), 3)'");
  };
  if (entry.isKernel)
    return error(Diag::Misplaced, name.position, "only a program can call kernels together");
  IntegerAttr team = builder.getI64IntegerAttr(int64_t(++teams));
  Operation *last = nullptr;
  SmallVector<Operation *> calls;
  bool takesShare = false;
  for (const Expr *argument : expr.arguments()) {
    const Expr *head = argument->kind == Expr::Kind::Call ? argument->operands[0] : nullptr;
    if (head && head->kind == Expr::Kind::Instance)
      head = head->operands[0];
    auto found = Library::lookup(*frame().definition->file, head ? head->name : "");
    bool isCall = !found.empty() && found[0]->kind == Definition::Kind::Kernel;
    if (argument->label || (!isCall && !takesShare))
      return misused(argument->position);
    takesShare = isCall;
    std::optional<int64_t> share = isCall ? 1 : evaluateShare(*argument);
    if (!share || (isCall && !evaluate(*argument)))
      return {};
    if (sizesToPin)
      continue;
    if (isCall)
      last = calls.emplace_back(&*std::prev(builder.getInsertionPoint()));
    last->setAttr(tile::kTeam, team);
    last->setAttr(tile::kShare, builder.getI64IntegerAttr(*share));
  }
  // A team's calls are adjacent, so the fills of all of them go first.
  for (Operation *call : calls)
    call->moveBefore(builder.getBlock(), builder.getInsertionPoint());
  return expr.arguments().empty() ? misused(name.position) : Item::ofMany({});
}

Item Generator::callImplements(Call &call) {
  // In the order of bundle::Collective::Kind.
  static const std::array<StringRef, 4> names = {"all_reduce", "all_gather", "reduce_scatter",
                                                 "all_to_all"};
  if (!checkCall(call, R"(("all_reduce", X, Y))", 0, 0, 3, 3))
    return {};
  if (!entry.isKernel || !entry.isBeforeGrid || builder.getBlock() != top.block)
    return error(Diag::Misplaced, call.name.position, "'implements' stands before a kernel's grid");
  const Item &word = call.arguments[0];
  const auto *kind = llvm::find(names, word.kind == Item::Kind::String ? stringOf(word.text) : "");
  if (kind == names.end())
    return error(Diag::Arguments, word.position, R"(the collectives are "{0}")",
                 llvm::join(names, R"(", ")"));
  SmallVector<int64_t> numbers{kind - names.begin()};
  for (const Item &tensor : ArrayRef(call.arguments).drop_front()) {
    if (tensor.kind != Item::Kind::Tensor || !isa<BlockArgument>(tensor.value))
      return wrongKind(tensor, "one of the kernel's tensors");
    numbers.push_back(mlir::cast<BlockArgument>(tensor.value).getArgNumber());
  }
  const Item &to = call.arguments[2];
  if (to.tensor->role == tile::Role::In || defaultFormat(to) != defaultFormat(call.arguments[1]))
    return error(Diag::Arguments, to.position,
                 "a collective's result is a written tensor of its input's type");
  top.block->getParentOp()->setAttr(tile::kCollective, builder.getDenseI64ArrayAttr(numbers));
  return Item::ofMany({});
}

//===- Binding ------------------------------------------------------------------------------===//

/// Gives an entry its two parameters, and puts them in the place of what stood for them.
static void addRankParameters(Operation *entry) {
  Block &body = entry->getRegion(0).front();
  auto b = OpBuilder::atBlockBegin(&body);
  Type type = b.getIntegerType(16, false);
  auto parameters = llvm::to_vector_of<Attribute>(tile::parametersOf(entry));
  for (auto [initial, text] :
       llvm::enumerate(std::array{tile::rankParameter, tile::ranksParameter})) {
    StringAttr name = b.getStringAttr(text);
    parameters.push_back(tile::ParameterAttr::get(b.getContext(), name, tile::Role::Scalar,
                                                  b.getIntegerAttr(type, int64_t(initial))));
    Value argument = body.addArgument(type, NameLoc::get(name, entry->getLoc()));
    b.setInsertionPointToStart(&body);
    Value wide =
        tile::createMap(b, entry->getLoc(), tile::MapKind::Convert, argument, b.getI64Type());
    entry->walk([&](tile::SizeOp size) {
      if (size.getAxisAttr() != name)
        return;
      size.replaceAllUsesWith(wide);
      size.erase();
    });
  }
  entry->setAttr("parameters", b.getArrayAttr(parameters));
}

/// Checks what a call passes for symmetric tensors and flags, and marks what that implies.
static bool checkMarks(tile::CallOp call, Operation *kernel) {
  for (auto [declared, parameter, input] : llvm::zip(
           tile::parametersOf(kernel), kernel->getRegion(0).getArguments(), call.getInputs())) {
    if (!isa<tile::TensorType>(input.getType()))
      continue;
    StringRef name = tile::nameOf(tile::baseOf(input).getLoc()), own = declared.getName();
    bool isFlags = tile::isMarked(input, tile::kFlags);
    if (isFlags != tile::isMarked(parameter, tile::kFlags))
      return Error(Diag::ShapeMismatch, call.getLoc(),
                   llvm::formatv("'{0}' holds flags, and '{1}' does not", isFlags ? name : own,
                                 isFlags ? own : name));
    if (tile::isMarked(parameter, tile::kSymmetric) && !tile::isMarked(input, tile::kSymmetric))
      return Error(Diag::NotSymmetric, call.getLoc(),
                   llvm::formatv("'{0}' is symmetric, and '{1}' is not", own, name))
          .hint("write 'symmetric' before the type of '{0}'", name);
  }
  return true;
}

/// Marks the tensors that kernels only read, and that one running together with them writes.
static void markWrittenBeside(ArrayRef<std::pair<tile::CallOp, Operation *>> calls) {
  DenseSet<std::pair<Attribute, Value>> written;
  for (bool marks : {false, true})
    for (auto [call, kernel] : calls)
      for (auto [declared, parameter, input] : llvm::zip(
               tile::parametersOf(kernel), kernel->getRegion(0).getArguments(), call.getInputs())) {
        std::pair key(call->getAttr(tile::kTeam), tile::baseOf(input));
        if (!key.first || !isa<tile::TensorType>(input.getType()))
          continue;
        if (declared.getRole() != tile::Role::In)
          written.insert(key);
        else if (marks && written.contains(key))
          tile::declarationOf(parameter)->setAttr(tile::kWrittenBeside,
                                                  UnitAttr::get(call.getContext()));
      }
}

bool Generator::bindRanks() {
  UnitAttr yes = builder.getUnitAttr();
  SmallVector<std::pair<tile::CallOp, Operation *>> calls;
  module->walk(
      [&](tile::CallOp call) { calls.emplace_back(call, module->lookupSymbol(call.getCallee())); });
  if (!llvm::all_of(calls, [](auto &call) { return checkMarks(call.first, call.second); }))
    return false;
  markWrittenBeside(calls);
  for (auto [call, kernel] : calls) {
    // Any kernel can be given a symmetric tensor, and then must not write it before the run opens.
    for (auto [declared, parameter, input] : llvm::zip(
             tile::parametersOf(kernel), kernel->getRegion(0).getArguments(), call.getInputs()))
      if (isa<tile::TensorType>(input.getType()) && declared.getRole() != tile::Role::In &&
          tile::isMarked(input, tile::kSymmetric))
        tile::declarationOf(parameter)->setAttr(tile::kSymmetric, yes);
    if (call->hasAttr(tile::kMeets) || call->hasAttr(tile::kTeam))
      kernel->setAttr(tile::kMeets, yes);
  }

  DenseSet<Operation *> bound;
  for (Operation &owner : *module->getBody())
    owner.walk([&](Operation *op) {
      bool isMarked = op->hasAttr(tile::kSymmetric) || op->hasAttr(tile::kFlags);
      if (isMarked && isa<tile::KernelOp>(owner))
        owner.setAttr(tile::kMeets, yes);
      auto size = dyn_cast<tile::SizeOp>(op);
      if (isMarked || op->hasAttr(tile::kMeets) || op->hasAttr(tile::kCollective) ||
          (size &&
           (size.getAxis() == tile::rankParameter || size.getAxis() == tile::ranksParameter)))
        bound.insert(&owner);
    });
  if (bound.empty())
    return true;
  auto refuse = [](tile::ReadOp read) {
    Error(Diag::Misplaced, read.getLoc(),
          "a program that uses ranks, flags or 'together' cannot read an element")
        .hint("its launches are planned with each other before the first begins");
    return WalkResult::interrupt();
  };
  if (module->walk(refuse).wasInterrupted())
    return false;
  bound.insert(instances.front().op);
  for (Operation *op : bound)
    addRankParameters(op);
  for (auto [call, kernel] : calls)
    if (bound.contains(kernel))
      call.getInputsMutable().append(
          ValueRange(instances.front().op->getRegion(0).getArguments().take_back(2)));
  removeDeadOps(*module->getBody());
  return true;
}

} // namespace hkc::frontend
