// What only a program does: declares scratch tensors, and calls kernels.

#include "Generator.h"

using namespace mlir;

namespace hkc::frontend {

using tile::Role;

/// Moves what `value` is computed from out of all loops and branches, unless it depends on a loop.
static bool hoist(Value value, Block *top) {
  auto isInside = [&](Value own) { return own.getParentBlock() != top; };
  for (SmallVector<Value> pending{value}; !pending.empty();) {
    Operation *op = pending.back().getDefiningOp();
    if (!isInside(pending.back())) {
      pending.pop_back();
    } else if (!op) {
      return false;
    } else if (auto inner = llvm::find_if(op->getOperands(), isInside);
               inner != op->operand_end()) {
      pending.push_back(*inner);
    } else {
      op->moveBefore(top, top->begin());
      for (Value operand : op->getOperands())
        if (Operation *source = operand.getDefiningOp(); source && op->isBeforeInBlock(source))
          op->moveAfter(source);
    }
  }
  return true;
}

bool Generator::generateTemp(const Stmt &stmt) {
  bool isInLoop = builder.getBlock() != top.block;
  if (entry.isKernel || !frame().definition->isEntry())
    return error(Diag::Misplaced, stmt.position, "'temp' can stand only in a program");
  if (isInLoop && (stmt.isSymmetric || namesFlags(*stmt.value->operands[0])))
    return error(Diag::Misplaced, stmt.position, "flags and symmetric temps last for a whole run")
        .hint("declare it before the loop, and pass a view of it in each iteration");
  const Name &name = stmt.names[0];
  std::optional<Format> format = evaluateElementType(*stmt.value->operands[0]);
  Tensor &tensor = entry.tensors.emplace_back(Tensor{name, Role::Out});
  if (!format || !evaluateShape(tensor, stmt.value->arguments()))
    return false;
  for (auto [extent, expr] : llvm::zip(tensor.shape, stmt.value->arguments()))
    if (isInLoop && !hoist(extent, top.block))
      return error(Diag::NotConstant, expr->position,
                   "a temp's shape must be the same in every iteration")
          .hint("give it the largest shape, and pass a view of it");
  Value value = tile::TempOp::create(
      builder, NameLoc::get(builder.getStringAttr(name.text), locate(name.position)),
      tile::TensorType::get(builder.getContext(), typeOf(*format), tensor.shape.size()), name.text,
      tensor.shape);
  markTensor(value.getDefiningOp(), stmt.isSymmetric, *stmt.value->operands[0]);
  Item item{.kind = Item::Kind::Tensor, .value = value, .tensor = &tensor};
  if (stmt.start && !(checkCanStart(*stmt.start, stmt.isSymmetric, *stmt.value->operands[0]) &&
                      fill(item, *stmt.start)))
    return false;
  return declare(name, item);
}

bool Generator::checkTensorArguments(const Definition &kernel, ArrayRef<Item> arguments) {
  for (auto [parameter, argument] : llvm::zip(kernel.parameters, arguments)) {
    if (!parameter.isTensor())
      continue;
    if (argument.kind != Item::Kind::Tensor)
      return wrongKind(argument, "a tensor").note(parameter.name.position, "for this parameter");
    // A kernel may well write an `inout` tensor before it reads it.
    if (!parameter.isWritten() && !checkReadable(argument))
      return false;
    if (parameter.isWritten() && llvm::count_if(arguments, [&](const Item &other) {
                                   // The launch checks that two different views are apart.
                                   return other.tensor == argument.tensor ||
                                          (other.tensor &&
                                           (other.tensor == argument.tensor->whole ||
                                            other.tensor->whole == argument.tensor));
                                 }) > 1)
      return error(Diag::Overlap, argument.position,
                   "'{0}' is passed twice, and '{1}' writes it as '{2}'",
                   argument.tensor->name.text, kernel.name.text, parameter.name.text)
          .hint("a written argument may share no element with another; pass it once, as 'inout'");
    if (parameter.isWritten() && !checkWritable(argument))
      return false;
  }
  return true;
}

bool Generator::bindKernelArguments(const Definition &kernel, std::vector<Item> &arguments,
                                    Values &inputs, std::vector<Equation> &equations) {
  for (auto [parameter, argument] : llvm::zip(kernel.parameters, arguments)) {
    std::optional<Format> format = evaluateElementType(*parameter.type);
    if (!format)
      return false;
    if (!parameter.isTensor()) {
      // A default may use the compile-time integers, so it waits for them.
      inputs.push_back(argument ? coerce(argument, *format, "'" + parameter.name.text + "'")
                                : Value());
      if (argument && (!inputs.back() || !declare(parameter.name, Item::of(inputs.back()))))
        return false;
      continue;
    }
    const Tensor &tensor = *argument.tensor;
    if (*format != defaultFormat(argument) || tensor.shape.size() != parameter.shape.size())
      return error(Diag::ShapeMismatch, argument.position,
                   "'{0}' is {1} with {2}, and '{3}' is {4} with {5}", tensor.name.text,
                   tile::spellingOf(defaultFormat(argument)),
                   counted(tensor.shape.size(), "dimension"), parameter.name.text,
                   tile::spellingOf(*format), parameter.shape.size())
          .note(parameter.name.position, "declared here");
    inputs.push_back(argument.value);
    if (!declare(parameter.name, argument))
      return false;
    for (auto [expr, extent] : llvm::zip(parameter.shape, tensor.shape))
      equations.push_back({expr, extent, argument.position});
  }
  return true;
}

bool Generator::completeKernelCall(const Definition &kernel, ArrayRef<Equation> equations,
                                   Values &inputs) {
  for (auto [parameter, input] : llvm::zip(kernel.parameters, inputs)) {
    if (input)
      continue;
    std::optional<Format> format = evaluateType(*parameter.type);
    input = format ? coerce(evaluate(*parameter.defaultValue), *format, "the parameter") : Value();
    if (!input)
      return false;
    frame().scopes.back()[parameter.name.text] = Item::of(input, parameter.name.position);
  }
  std::vector<Name> sizes = sizesOf(kernel);
  if (!checkSolvable(kernel, sizes) || !solveShapes(kernel, equations))
    return false;
  for (Name size : sizes)
    inputs.push_back(findLocal(size.text)->value);

  // The launch checks the shapes that are not known yet.
  for (const Equation &equation : equations) {
    Value wanted = evaluateBound(*equation.expr, "a dimension");
    if (!wanted)
      return false;
    auto expected = tile::constantInteger(wanted);
    auto actual = tile::constantInteger(equation.extent);
    if (expected && actual && expected != actual)
      return error(Diag::ShapeMismatch, equation.argument,
                   "this has a dimension of {0} where '{1}' needs {2}", *actual, kernel.name.text,
                   *expected)
          .note(equation.expr->position, "this dimension");
  }
  return true;
}

std::string Generator::instantiate(const Definition &kernel, const Defines &generics) {
  for (const Instance &instance : instances)
    if (instance.definition == &kernel && instance.generics == generics)
      return instance.symbol;
  instances.push_back({&kernel, generics, uniqueSymbol(kernel.name.text)});
  return instances.back().symbol;
}

Item Generator::callKernel(const Definition &kernel, const Expr &expr) {
  if (entry.isKernel || top.block->getParentOp() == nullptr)
    return error(Diag::Misplaced, expr.position, "only a program can call a kernel")
        .hint("a kernel calls 'fn's");
  if (entry.isInCondition)
    return error(Diag::Misplaced, expr.position, "a condition cannot call a kernel");
  const Expr &head = *expr.operands[0];
  Call call = {.name = {kernel.name.text, expr.position}};
  Call angles = call;
  std::vector<Item> arguments;
  std::vector<Item> explicitGenerics;
  if ((head.kind == Expr::Kind::Instance && !evaluateArguments(head, angles)) ||
      !matchArguments(kernel, kernel.generics, angles, explicitGenerics) ||
      !evaluateArguments(expr, call) ||
      !matchArguments(kernel, kernel.parameters, call, arguments) ||
      !checkTensorArguments(kernel, arguments) || !checkCanEnter(kernel, expr.position) ||
      !step(expr.position, instances.size()))
    return {};

  Values inputs;
  Defines generics;
  auto bind = [&]() -> bool {
    for (auto [generic, item] : llvm::zip(kernel.generics, explicitGenerics)) {
      Value value = item ? toIndex(item, "a compile-time integer") : Value();
      if (item && (!value || !declare(generic.name, Item::of(value))))
        return false;
      if (item && !sizesToPin && !tile::constantInteger(value))
        return error(Diag::NotConstant, item.position, "'{0}' must be known at compile time",
                     generic.name.text);
    }
    std::vector<Equation> equations;
    if (!bindKernelArguments(kernel, arguments, inputs, equations) ||
        !solveWithDefaults(kernel, equations, generics))
      return false;
    if (sizesToPin)
      return true;
    for (const Parameter &generic : kernel.generics)
      if (!generics.contains(generic.name.text.str()))
        return error(Diag::UnboundGeneric, expr.position,
                     "nothing here gives '{0}' a value at compile time", generic.name.text)
            .note(generic.name.position, "declared here")
            .hint("write '{0}<{1} = ...>(...)', or fix the program's size with -D",
                  kernel.name.text, generic.name.text);
    return completeKernelCall(kernel, equations, inputs) && fillParameters(kernel);
  };
  if (!inFrame(kernel, {}, bind))
    return {};
  if (!sizesToPin)
    tile::CallOp::create(builder, locate(expr.position), instantiate(kernel, generics), inputs);
  return Item::ofMany({});
}

} // namespace hkc::frontend
