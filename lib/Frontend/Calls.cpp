// Calls: inlines a `fn`, gathers what it returns, and declares `extern` functions.

#include "Generator.h"
#include "Lexer.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::frontend {

Item Generator::readVariable(Item item) {
  return item.kind == Item::Kind::Variable ? Item::of(slots.at(item.slot), item.position) : item;
}

bool Generator::evaluateArguments(const Expr &expr, Call &call, bool wide) {
  for (const Expr *argument : expr.arguments()) {
    Item &item = call.arguments.emplace_back(evaluate(*argument, wide));
    if (!item)
      return false;
    if (item.kind == Item::Kind::Tuple || item.kind == Item::Kind::Nothing)
      return wrongKind(item, "one value");
    if (wide)
      item = asIndex(item);
    const Item *local = argument->kind == Expr::Kind::Name ? findLocal(argument->name) : nullptr;
    bool isVariable = local && local->kind == Item::Kind::Variable;
    call.variables.push_back(isVariable ? std::optional(local->slot) : std::nullopt);
    call.labels.push_back(argument->label);
    call.texts.push_back(argument->text);
  }
  return true;
}

Item Generator::evaluateCall(const Expr &expr, bool wide) {
  const Expr &head = *expr.operands[0];
  if (head.kind == Expr::Kind::Member && head.name == "on")
    return callOn(expr);
  bool hasBrackets = head.kind == Expr::Kind::Index || head.kind == Expr::Kind::Instance;
  const Expr &base = hasBrackets ? *head.operands[0] : head;
  Call call = {.name = {base.text, base.position}};
  Item callee =
      base.kind == Expr::Kind::Name ? readVariable(resolve(call.name, true)) : evaluate(base);
  if (!callee)
    return {};
  if (callee.kind != Item::Kind::Function && callee.kind != Item::Kind::Type)
    return wrongKind(callee, "a function or a type");

  // These read their arguments' syntax, not only their values.
  if (callee.definition && callee.definition->kind == Definition::Kind::Kernel &&
      head.kind != Expr::Kind::Index)
    return callKernel(*callee.definition, expr);
  if (callee.text == "bitcast" && head.kind == Expr::Kind::Instance)
    return callBitcast(expr);
  if (Name builtin{callee.text, call.name.position}; !hasBrackets) {
    if (builtin.text.starts_with("atomic_") || builtin.text.starts_with("signal") ||
        builtin.text == "wait")
      return callAtomic(expr, builtin);
    if (builtin.text == "fence")
      return callFence(expr, builtin);
    if (builtin.text == "together")
      return callTogether(expr, builtin);
  }

  if (head.kind == Expr::Kind::Instance)
    return error(Diag::Arguments, head.position, "'{0}' takes nothing in '<>'", call.name.text);
  for (const Expr *axis : hasBrackets ? head.arguments() : ArrayRef<const Expr *>()) {
    if (axis->label)
      return error(Diag::Syntax, axis->label.position, "a call's axes have no labels");
    if (!addAxisItem(evaluate(*axis), call.axes))
      return {};
  }
  wide = wide && !hasBrackets &&
         llvm::is_contained<StringRef>({"where", "max", "min", "cdiv", "abs"}, callee.text);
  Item result = evaluateArguments(expr, call, wide) ? invoke(callee, call) : Item();
  if (callee.definition && callee.definition->kind == Definition::Kind::Function)
    lastInlined = &expr;
  return result;
}

Item Generator::invoke(const Item &callee, Call &call) {
  if (callee.kind == Item::Kind::Type)
    return callType(callee.format, call);
  if (!callee.definition) {
    call.name.text = callee.text;
    return (this->*builtins().at(callee.text))(call);
  }
  if (callee.definition->kind == Definition::Kind::Function)
    return inlineFunction(*callee.definition, call);
  if (callee.definition->kind == Definition::Kind::Extern)
    return callExtern(*callee.definition, call);
  return error(Diag::Misplaced, call.name.position, "{0} cannot be called here", describe(callee))
      .hint("a program calls kernels, and a kernel calls 'fn's");
}

bool Generator::matchArguments(const Definition &callee, ArrayRef<Parameter> parameters,
                               const Call &call, std::vector<Item> &matched) {
  auto mismatch = [&](Position position, const std::string &problem) -> bool {
    return error(Diag::Arguments, position, "'{0}' {1}", callee.name.text, problem)
        .note(callee.name.position, "declared here");
  };
  matched.assign(parameters.size(), Item());
  for (auto [place, argument] : llvm::enumerate(call.arguments)) {
    size_t index = place;
    if (Name label = call.labels[place]) {
      index = llvm::find_if(
                  parameters,
                  [&](const Parameter &parameter) { return parameter.name.text == label.text; }) -
              parameters.begin();
      if (index == parameters.size())
        return mismatch(label.position, "has no parameter '" + label.text.str() + "'");
    } else if (index >= parameters.size()) {
      return mismatch(argument.position,
                      llvm::formatv("takes {0}, and is given {1}",
                                    counted(parameters.size(), "argument"), call.arguments.size()));
    }
    const Parameter &parameter = parameters[index];
    if (matched[index])
      return mismatch(argument.position, "is given '" + parameter.name.text.str() + "' twice");
    matched[index] = argument;
    if (callee.kind != Definition::Kind::Function || !parameter.isWritten() ||
        argument.kind == Item::Kind::Tensor)
      continue;
    std::optional<unsigned> slot = call.variables[place];
    if (!slot)
      return error(Diag::NotAssignable, argument.position, "'inout {0}' needs the name of a 'var'",
                   parameter.name.text)
          .note(parameter.name.position, "declared here");
    matched[index] = {.kind = Item::Kind::Variable, .slot = *slot};
  }
  for (auto [parameter, argument] : llvm::zip(parameters, matched))
    if (!argument && !parameter.defaultValue && parameter.role != tile::Role::Size)
      return mismatch(call.name.position,
                      "needs an argument for '" + parameter.name.text.str() + "'");
  return true;
}

bool Generator::bindParameters(const Definition &callee, const Call &call,
                               std::vector<Item> &arguments) {
  for (auto [name, axis] : llvm::zip(callee.axes, call.axes))
    if (!declare(name, axis))
      return false;
  for (auto [parameter, argument] : llvm::zip(callee.parameters, arguments)) {
    if (!argument)
      argument = evaluate(*parameter.defaultValue);
    if (!argument || !declare(parameter.name, argument))
      return false;
    setName(argument, parameter.name);
  }
  return step(call.name.position, arguments.size());
}

Item Generator::inlineFunction(const Definition &callee, const Call &call) {
  if (call.axes.size() != callee.axes.size())
    return error(Diag::Arguments, call.name.position, "'{0}' takes {1} in '[]', and is given {2}",
                 callee.name.text, counted(callee.axes.size(), "axis", "axes"), call.axes.size())
        .note(callee.name.position, "declared here");
  std::vector<Item> arguments;
  if (!matchArguments(callee, callee.parameters, call, arguments) ||
      !checkCanEnter(callee, call.name.position))
    return {};

  Item result;
  inFrame(callee, locate(call.name.position), [&] {
    Block *block = builder.getBlock();
    Operation *before = block->empty() ? nullptr : &block->back();
    if (!bindParameters(callee, call, arguments) || !generateBlock(callee.body))
      return false;
    result = collectResults(before);
    return bool(result);
  });
  return result;
}

/// A stand-in for the type of a result, distinct for each slot.
static Type placeholderType(unsigned slot, MLIRContext *context) {
  return VectorType::get({slot + 1}, IntegerType::get(context, 1));
}

Value Generator::addReturnSite(unsigned slot, const Item &item) {
  auto placeholder = UnrealizedConversionCastOp::create(
      builder, builder.getUnknownLoc(), placeholderType(slot, builder.getContext()),
      llvm::filter_to_vector(std::array{item.value, item.value ? item.wide : Value()},
                             [](Value value) { return bool(value); }));
  frame().returnSites.push_back({placeholder, slot, item});
  return placeholder.getResult(0);
}

bool Generator::generateReturn(const Stmt &stmt) {
  Item result = stmt.value ? evaluate(*stmt.value) : Item::ofMany({});
  if (!result)
    return false;
  if (frame().definition->isEntry() && stmt.value)
    return error(Diag::Misplaced, stmt.value->position, "only a 'fn' returns a value")
        .hint("store it in an 'out' tensor");
  std::vector<Item> items = result.unpack();
  for (Item &item : items) {
    item.position = items.size() == 1 || !item.position.file ? result.position : item.position;
    if (item.literal.isChoice() && (regionDepth != frame().firstRegion || frame().resultSlots))
      item = withDouble(Item::of(toValue(item), item.position), item,
                        [](ArrayRef<Item> widened) { return widened[0]; });
    if (!item)
      return false;
    for (const Axis *axis : axesUsedBy(item))
      if (axis->ordinal >= frame().firstAxis)
        return error(Diag::EscapingAxis, item.position,
                     "this result has axis '{0}', which ends with the function", axis->name.text)
            .hint("reduce over it, or take it from the caller: 'fn {0}[{1}](...)'",
                  frame().definition->name.text, axis->name.text);
  }
  if (regionDepth == frame().firstRegion && !frame().resultSlots) {
    frame().result = result;
    return true;
  }

  if (!checkNumbers(items))
    return false;
  std::optional<std::vector<unsigned>> &resultSlots = frame().resultSlots;
  if (!resultSlots)
    for (resultSlots.emplace(); resultSlots->size() < items.size();) {
      resultSlots->push_back(addSlot(Slot::Kind::Result, {}, frame().definition->name));
      addSlot(Slot::Kind::Result, {});
    }
  if (resultSlots->size() != items.size())
    return error(Diag::ValueCount, stmt.position, "this returns {0}, and an earlier 'return' {1}",
                 counted(items.size(), "value"), resultSlots->size());
  for (auto [slot, item] : llvm::zip(*resultSlots, items))
    for (unsigned own : {slot, slot + 1})
      slots[own] = addReturnSite(own, item);
  return true;
}

SmallVector<const Axis *> Generator::axesUsedBy(const Item &item) {
  SmallVector<const Axis *> axes;
  SmallVector<Value> values = {item.value};
  for (SmallVector<const Literal *> pending = {&item.literal}; !pending.empty();) {
    if (const Literal *literal = pending.pop_back_val(); literal->isChoice()) {
      values.push_back(literal->condition);
      pending.append({literal->whenTrue.get(), literal->whenFalse.get()});
    }
  }
  for (Value value : values)
    for (StringAttr id : value ? tile::axesOf(value.getType()) : ArrayRef<StringAttr>())
      axes.push_back(entry.axisById.lookup(id));
  return axes;
}

bool Generator::widenResult(unsigned slot) {
  auto sites = llvm::make_filter_range(frame().returnSites, [&](const ReturnSite &site) {
    return site.slot == slot + 1 && site.item;
  });
  auto items = llvm::map_to_vector<2>(sites, [](const ReturnSite &site) { return site.item; });
  Format format = choiceFormat(items);
  bool differs = tile::isFloat(format)
                     ? format == Format::F32 && llvm::all_of(items, isUntypedReal)
                     : llvm::any_of(items, [](const Item &item) { return bool(item.wide); });
  for (ReturnSite &site : sites) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(site.placeholder);
    site.item = !differs                ? Item::of(truth(false))
                : tile::isFloat(format) ? Item::of(cast(site.item, Format::F64))
                                        : asIndex(site.item);
  }
  return differs;
}

Type Generator::settleResult(unsigned slot) {
  std::vector<Item> returned;
  SmallVector<Type> types;
  for (ReturnSite &site : frame().returnSites) {
    if (site.slot != slot || !site.item)
      continue;
    if (site.item.value)
      types.push_back(site.item.value.getType());
    returned.push_back(site.item);
  }
  Format format = choiceFormat(returned);
  SmallVector<StringAttr> axes = tile::unionOfAxes(types);
  Position position = frame().definition->name.position;
  for (ReturnSite &site : frame().returnSites) {
    if (site.slot != slot)
      continue;
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(site.placeholder);
    Value value = site.item ? adapt(site.item, format) : constant(0, format);
    if (!value)
      return {};
    site.placeholder->getResult(0).replaceAllUsesWith(broadcast(position, value, axes));
    site.placeholder->erase();
  }
  return tile::valueType(axes, typeOf(format));
}

Item Generator::collectResults(Operation *before) {
  if (frame().result)
    return frame().result;
  std::vector<unsigned> resultSlots = frame().resultSlots.value_or(std::vector<unsigned>());
  const Name &name = frame().definition->name;
  if (!resultSlots.empty() && slots.at(frame().live) != truth(false))
    return error(Diag::MissingReturn, name.position, "'{0}' can end without returning a value",
                 name.text);

  // Loops have replaced values since.
  for (ReturnSite &site : frame().returnSites)
    for (auto [value, now] :
         llvm::zip(std::array{&site.item.value, &site.item.wide}, site.placeholder->getOperands()))
      *value = now;
  DenseMap<Type, Type> settled;
  std::vector<Item> results;
  for (unsigned slot : resultSlots) {
    bool hasWide = widenResult(slot);
    for (unsigned own : {slot, slot + 1})
      if (!(settled[placeholderType(own, builder.getContext())] = settleResult(own)))
        return {};
    results.push_back(Item::of(slots.at(slot), name.position));
    results.back().wide = hasWide ? slots.at(slot + 1) : Value();
  }
  auto retype = [&](ValueRange values) {
    for (Value value : values)
      if (Type type = settled.lookup(value.getType()))
        value.setType(type);
  };
  Block *block = builder.getBlock();
  if (!settled.empty())
    block->walk(before ? std::next(before->getIterator()) : block->begin(), block->end(),
                [&](Operation *op) {
                  retype(op->getResults());
                  for (Region &region : op->getRegions())
                    retype(region.getArguments());
                });
  return Item::ofMany(std::move(results));
}

/// Arithmetic cannot fail, so both sides of each `if` can run.
static void flattenBranches(Block &block) {
  block.walk([](scf::IfOp op) {
    for (Region &region : op->getRegions())
      for (Block &side : region)
        op->getBlock()->getOperations().splice(op->getIterator(), side.getOperations(),
                                               side.begin(), std::prev(side.end()));
    OpBuilder builder(op);
    for (auto [index, result] : llvm::enumerate(op.getResults()))
      result.replaceAllUsesWith(tile::createMap(
          builder, op.getLoc(), tile::MapKind::Select,
          {op.getCondition(), op.thenYield().getOperand(index), op.elseYield().getOperand(index)}));
    op.erase();
  });
}

bool Generator::buildScalarFunction(Region &region, Position position, TypeRange inputs,
                                    TypeRange results, function_ref<Item(std::vector<Item>)> body) {
  Block *block = &region.emplaceBlock();
  llvm::SaveAndRestore ownConstants(top, Top{block});
  llvm::SaveAndRestore noVariables(slots, Slots());
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(block);
  std::vector<Item> arguments;
  for (Type type : inputs)
    arguments.push_back(Item::of(block->addArgument(type, locate(position)), position));
  Item result = body(std::move(arguments));
  if (!result)
    return false;
  std::vector<Item> items = result.unpack();
  if (items.size() != results.size())
    return error(Diag::ValueCount, position, "this must give {0}, and gives {1}",
                 counted(results.size(), "value"), items.size());
  Values yielded;
  for (auto [item, type] : llvm::zip(items, results)) {
    item.position = position;
    if (!yielded.emplace_back(coerce(item, tile::formatOf(type), "the result")))
      return false;
  }
  tile::YieldOp::create(builder, locate(position), yielded);

  WalkResult walk = block->walk([&](Operation *op) {
    if (isa<tile::ConstantOp, tile::MapOp, tile::YieldOp, scf::IfOp, scf::YieldOp>(op) ||
        (isa<tile::ExternOp>(op) && isa<tile::ScanOp>(region.getParentOp())))
      return WalkResult::advance();
    Error(Diag::NotElementwise, op->getLoc(), "only elementwise arithmetic and 'if' can stand here")
        .note(position, "this is applied to single elements");
    return WalkResult::interrupt();
  });
  if (walk.wasInterrupted())
    return false;
  flattenBranches(*block);
  return true;
}

tile::ExternFnOp Generator::declareExtern(const Definition &callee) {
  SmallVector<Type> types;
  auto addType = [&](const Expr &expr) -> bool {
    std::optional<Format> format = evaluateType(expr);
    if (!format)
      return false;
    if (!tile::hasArithmetic(*format) && format != Format::Bool)
      return error(Diag::OperandType, expr.position, "C++ has no type for {0}",
                   tile::spellingOf(*format))
          .hint("pass it as f32, or pass its bits");
    types.push_back(typeOf(*format));
    return true;
  };
  if (!llvm::all_of(callee.parameters, [&](const Parameter &p) { return addType(*p.type); }) ||
      !addType(*callee.resultType))
    return {};
  if (!symbols.insert(callee.name.text).second)
    return error(Diag::Redefinition, callee.name.position,
                 "another kernel or 'extern fn' in use is named '{0}'", callee.name.text);

  auto sourceOf = [&](const Expr *part) {
    return part ? builder.getStringAttr(stringOf(part->name)) : StringAttr();
  };
  auto positionOf = [](const Expr *part) {
    return part ? LocationAttr(part->position.location()) : LocationAttr();
  };
  FunctionType signature = builder.getFunctionType(ArrayRef(types).drop_back(), types.back());
  OpBuilder atStart = OpBuilder::atBlockBegin(module->getBody());
  auto op = tile::ExternFnOp::create(atStart, callee.name.position.location(), callee.name.text,
                                     signature, sourceOf(callee.hip), sourceOf(callee.cuda),
                                     positionOf(callee.hip), positionOf(callee.cuda));
  auto evaluateReference = [&](std::vector<Item> arguments) {
    for (auto [parameter, argument] : llvm::zip(callee.parameters, arguments))
      if (!declare(parameter.name, argument))
        return Item();
    return evaluate(*callee.value);
  };
  if (callee.value && !buildScalarFunction(op.getRegion(), callee.value->position,
                                           signature.getInputs(), types.back(), evaluateReference))
    return {};
  return op;
}

Item Generator::callExtern(const Definition &callee, const Call &call) {
  std::vector<Item> arguments;
  if (!checkInKernel(call.name.position, "a call of an 'extern fn'") ||
      !checkCanEnter(callee, call.name.position) ||
      !matchArguments(callee, callee.parameters, call, arguments))
    return {};
  if (!call.axes.empty())
    return error(Diag::Arguments, call.name.position, "an 'extern fn' takes no axes");
  tile::ExternFnOp declared = externs.lookup(&callee);
  if (!declared && !inFrame(callee, {}, [&] { return bool(declared = declareExtern(callee)); }))
    return {};
  externs[&callee] = declared;

  Values inputs;
  FunctionType signature = declared.getSignature();
  for (auto [parameter, argument, type] :
       llvm::zip(callee.parameters, arguments, signature.getInputs()))
    if (!inputs.emplace_back(
            coerce(argument, tile::formatOf(type), "'" + parameter.name.text + "'")))
      return {};
  Type type =
      tile::valueType(tile::unionOfAxes(ValueRange(inputs).getTypes()), signature.getResult(0));
  return Item::of(
      tile::ExternOp::create(builder, locate(call.name.position), type, callee.name.text, inputs));
}

} // namespace hkc::frontend
