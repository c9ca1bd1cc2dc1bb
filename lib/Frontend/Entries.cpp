// Kernels and programs: their parameters, what the launch evaluates, and the grid.

#include "Generator.h"
#include "Lexer.h"
#include "Limits.h"
#include "hkc/Dialect/Tile/Ranks.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::frontend {

using tile::Role;

std::string Generator::uniqueSymbol(StringRef name) {
  std::string symbol = name.str();
  for (size_t suffix = 1; !symbols.insert(symbol).second; ++suffix)
    symbol = llvm::formatv("{0}_{1}", name, suffix);
  return symbol;
}

OwningOpRef<ModuleOp> Generator::generate(const Definition &definition) {
  if (!gatherSchedules(definition))
    return {};
  bool isWrapped = definition.kind == Definition::Kind::Kernel &&
                   llvm::any_of(definition.parameters, [](const Parameter &p) { return p.start; });
  instances.push_back(
      {&definition, options.defines, uniqueSymbol(definition.name.text), nullptr, true, isWrapped});
  // A program adds its kernels to the list.
  for (size_t i = 0; i < instances.size(); ++i)
    if (!generateEntry(instances[i]))
      return {};
  for (const auto &[name, value] : options.defines) {
    if (usedDefines.contains(name))
      continue;
    SmallVector<StringRef> names;
    for (const Parameter &generic : definition.generics)
      names.push_back(generic.name.text);
    for (Name size : sizesOf(definition))
      names.push_back(size.text);
    errorAt(Diag::BadDefine, definition.name.position,
            "'{0}' has no compile-time integer or size that takes -D {1}={2}", definition.name.text,
            name, value)
        .hint("it has: {0}", names.empty() ? "none" : llvm::join(names, ", "));
    return {};
  }
  if (!attachSchedules())
    return {};
  removeDeadOps(*module->getBody());
  if (!bindRanks())
    return {};
  module.get()->setAttr("tile.entry", builder.getStringAttr(instances.front().symbol));
  return std::move(module);
}

bool Generator::generateEntry(Instance &instance) {
  const Definition &definition = *instance.definition;
  entry = {.isKernel = definition.kind == Definition::Kind::Kernel && !instance.isWrapper};
  builder.setInsertionPointToEnd(module->getBody());
  Location location = definition.name.position.location();
  ArrayAttr none = builder.getArrayAttr({});
  if (entry.isKernel)
    instance.op = tile::KernelOp::create(builder, location, instance.symbol, none, none, none);
  else
    instance.op = tile::ProgramOp::create(builder, location, instance.symbol, none, none);
  top = {&instance.op->getRegion(0).emplaceBlock()};
  builder.setInsertionPointToEnd(top.block);

  SmallVector<Attribute> parameters;
  if (!inFrame(definition, {}, [&] {
        if (!bindGenerics(instance) || !addParameters(instance, parameters))
          return false;
        if (instance.isWrapper)
          return generateWrapper(instance);
        return generateConditions(instance) &&
               (entry.isKernel ? inScope([&] { return generateKernelBody(definition); })
                               : fillParameters(definition) && generateBlock(definition.body));
      }))
    return false;
  if (instance.symbol != definition.name.text)
    instance.op->setAttr("tile.name", builder.getStringAttr(definition.name.text));
  instance.op->setAttr("parameters", builder.getArrayAttr(parameters));
  if (auto kernel = dyn_cast<tile::KernelOp>(instance.op)) {
    SmallVector<Attribute> axes;
    for (const Axis &axis : entry.axes)
      axes.push_back(tile::AxisAttr::get(builder.getContext(), axis.id,
                                         builder.getStringAttr(axis.name.text), axis.size));
    kernel.setAxesAttr(builder.getArrayAttr(axes));
  }
  return true;
}

bool Generator::bindGenerics(const Instance &instance) {
  for (const Parameter &generic : instance.definition->generics) {
    std::optional<int64_t> value;
    if (auto given = instance.generics.find(generic.name.text.str());
        given != instance.generics.end()) {
      value = given->second;
      if (instance.isMain)
        usedDefines.insert(generic.name.text);
    } else if (generic.defaultValue) {
      value = evaluateConstant(*generic.defaultValue, "a default");
    } else {
      error(Diag::UnboundGeneric, generic.name.position,
            "the compile-time integer '{0}' has no value", generic.name.text)
          .hint("give it one with -D {0}=...", generic.name.text);
    }
    if (!value || !declare(generic.name, Item::of(constant(*value))))
      return false;
  }
  return true;
}

bool Generator::addParameter(const Parameter &parameter, SmallVector<Attribute> &parameters) {
  if (parameter.name.text == "_" || parameter.name.text == "hkc_log" ||
      parameter.name.text == tile::rankParameter || parameter.name.text == tile::ranksParameter)
    return error(Diag::Redefinition, parameter.name.position, "the name '{0}' is reserved",
                 parameter.name.text);
  std::optional<Format> format = parameter.isTensor() ? evaluateElementType(*parameter.type)
                                 : parameter.type     ? evaluateType(*parameter.type)
                                                      : Format::I64;
  if (!format ||
      (parameter.start && !checkCanStart(*parameter.start, parameter.isSymmetric, *parameter.type)))
    return false;
  // A kernel's caller has filled the tensor.
  Role role = parameter.start && entry.isKernel ? Role::Inout : parameter.role;
  TypedAttr defaultValue;
  if (parameter.defaultValue) {
    Value value =
        coerce(evaluate(*parameter.defaultValue), *format, "'" + parameter.name.text + "'");
    if (!value)
      return false;
    if (!matchPattern(value, m_Constant(&defaultValue)))
      return error(Diag::NotConstant, parameter.defaultValue->position,
                   "a default must be known at compile time");
  }
  StringAttr name = builder.getStringAttr(parameter.name.text);
  parameters.push_back(tile::ParameterAttr::get(builder.getContext(), name, role, defaultValue));

  Type type = typeOf(*format);
  if (parameter.isTensor())
    type = tile::TensorType::get(builder.getContext(), type, parameter.shape.size());
  Item item =
      Item::of(top.block->addArgument(type, NameLoc::get(name, locate(parameter.name.position))));
  if (parameter.isTensor()) {
    item.kind = Item::Kind::Tensor;
    item.tensor = &entry.tensors.emplace_back(Tensor{parameter.name, role});
  }
  if (parameter.role == Role::Size)
    entry.sizes.insert(item.value);
  return declare(parameter.name, item);
}

bool Generator::addParameters(const Instance &instance, SmallVector<Attribute> &parameters) {
  const Definition &definition = *instance.definition;
  for (const Parameter &parameter : definition.parameters)
    if (!addParameter(parameter, parameters))
      return false;

  std::vector<Name> open;
  for (Name size : sizesOf(definition)) {
    auto pinned = options.defines.find(size.text.str());
    if (!instance.isMain || pinned == options.defines.end()) {
      open.push_back(size);
      if (open.size() > limits::listLength)
        return error(Diag::Limit, size.position, "there may be at most {0} sizes",
                     limits::listLength);
      if (!addParameter({size, Role::Size}, parameters))
        return false;
      continue;
    }
    if (pinned->second < 0)
      return error(Diag::BadDefine, size.position, "the size '{0}' cannot be {1}", size.text,
                   pinned->second);
    usedDefines.insert(size.text);
    if (!declare(size, Item::of(constant(pinned->second))))
      return false;
  }

  for (const Parameter &parameter : definition.parameters) {
    if (!parameter.isTensor())
      continue;
    Item tensor = *findLocal(parameter.name.text);
    if (!evaluateShape(*tensor.tensor, parameter.shape))
      return false;
    markTensor(tile::ShapeOp::create(builder, locate(parameter.name.position), tensor.value,
                                     tensor.tensor->shape),
               parameter.isSymmetric, *parameter.type);
  }
  return checkSolvable(definition, open);
}

bool Generator::evaluateShape(Tensor &tensor, ArrayRef<const Expr *> shape) {
  if (shape.size() > limits::rank)
    return error(Diag::Limit, tensor.name.position, "a tensor may have at most {0} dimensions",
                 limits::rank);
  for (const Expr *dimension : shape) {
    if (dimension->label)
      return error(Diag::Syntax, dimension->label.position, "a shape's dimensions have no labels");
    Value extent = evaluateBound(*dimension, "a dimension");
    if (!extent || !keepOnHost(extent, dimension->position, "a shape"))
      return false;
    if (int64_t known = tile::constantInteger(extent).value_or(0); known < 0)
      return error(Diag::BadRange, dimension->position, "a dimension cannot be {0}", known);
    tensor.shape.push_back(extent);
  }
  return true;
}

bool Generator::keepOnHost(Value value, Position position, StringRef what) {
  for (Values pending = {value}; !pending.empty();) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (!op || !entry.hostOps.insert(op).second)
      continue;
    if (!tile::isHostArithmetic(op)) {
      Error failure =
          error(Diag::NotOnHost, position,
                "{0} is evaluated before the launch, from sizes and scalars alone", what);
      if (auto at = op->getLoc()->findInstanceOf<FileLineColLoc>())
        failure.note({at.getFilename(), at.getLine(), at.getColumn()}, "this needs the device");
      return false;
    }
    llvm::append_range(pending, op->getOperands());
  }
  return true;
}

bool Generator::generateRequire(const Stmt &stmt) {
  Value condition = evaluateTest(*stmt.value, "'require'");
  if (!condition || !step(stmt.position, stmt.value->text.size() / 64))
    return false;
  std::string text = oneLine(stmt.value->text);
  // What is known at compile time can be required anywhere, so a `fn` can check its arguments.
  if (auto known = tile::constantInteger(condition)) {
    if (*known)
      return true;
    return error(Diag::RequireFails, stmt.position, "'{0}' does not hold", text);
  }
  if (builder.getBlock() != top.block ||
      !isa_and_present<tile::KernelOp, tile::ProgramOp>(top.block->getParentOp()))
    return error(Diag::Misplaced, stmt.position,
                 "'require' must stand before the grid, outside any block")
        .hint("'assert' checks a condition on the device");
  if (!keepOnHost(condition, stmt.value->position, "'require'"))
    return false;
  tile::RequireOp::create(builder, locate(stmt.position), condition, text);
  return true;
}

bool Generator::generateKernelBody(const Definition &kernel) {
  ArrayRef<const Stmt *> stmts = kernel.body;
  if (!stmts.empty() && stmts.back()->kind == Stmt::Kind::Grid) {
    entry.isBeforeGrid = true;
    for (const Stmt *stmt : stmts.drop_back())
      if (!generateStatement(*stmt))
        return false;
    entry.isBeforeGrid = false;
    return generateGrid(*stmts.back());
  }
  if (!generateSequence(stmts))
    return false;
  createGrid(kernel.name.position, Name{"point", kernel.name.position},
             Range{constant(0), constant(1), constant(1)});
  return true;
}

tile::GridOp Generator::createGrid(Position position, ArrayRef<Name> names,
                                   ArrayRef<Range> ranges) {
  std::array<Values, 3> bounds;
  for (const Range &range : ranges)
    for (auto [list, bound] : llvm::zip(bounds, std::array{range.lower, range.upper, range.step}))
      list.push_back(bound);
  auto texts = llvm::map_to_vector(names, [](Name name) { return name.text; });
  auto grid = tile::GridOp::create(builder, locate(position), bounds[0], bounds[1], bounds[2],
                                   builder.getStrArrayAttr(texts));
  Block &body = grid.getRegion().emplaceBlock();
  for (Name name : names)
    body.addArgument(builder.getI64Type(),
                     NameLoc::get(builder.getStringAttr(name.text), locate(name.position)));
  // Whatever the launch does not need is the device's work.
  for (Operation &op : llvm::make_early_inc_range(*top.block))
    if (!isa<tile::ConstantOp, tile::ShapeOp, tile::RequireOp, tile::WhenOp, tile::GridOp>(op) &&
        !entry.hostOps.contains(&op))
      op.moveBefore(&body, body.end());
  return grid;
}

bool Generator::checkSunk(Block &block) {
  WalkResult walk = block.walk([&](Operation *op) {
    StringRef problem;
    if (isa<tile::StoreOp, tile::AtomicOp, tile::FenceOp, tile::PrintOp>(op))
      problem = "this would happen once for each iteration of the grid";
    else if (auto load = dyn_cast<tile::LoadOp>(op))
      for (const Tensor &tensor : entry.tensors)
        if (tensor.name.text == tile::nameOf(tile::baseOf(load.getTensor()).getLoc()) &&
            tensor.role != Role::In)
          problem = "each iteration of the grid would make this load, while others may be writing";
    if (problem.empty())
      return WalkResult::advance();
    Error(Diag::EffectBeforeGrid, op->getLoc(), problem.str())
        .hint("move it into the grid, or into an earlier kernel of a 'program'");
    return WalkResult::interrupt();
  });
  return !walk.wasInterrupted();
}

bool Generator::generateGrid(const Stmt &stmt) {
  SmallVector<Name> names;
  SmallVector<Range> ranges;
  SmallVector<int64_t> shares;
  const Expr &first = *stmt.iterations.front().range;
  bool hasRoles = first.kind == Expr::Kind::Call && first.operands[0]->text == "roles" &&
                  Library::lookup(*frame().definition->file, "roles").empty();
  auto addRange = [&](const Iteration &iteration) {
    Range &range = ranges.emplace_back();
    names.push_back(iteration.name);
    return (hasRoles && iteration.range == &first ? evaluateRoles(first, range, shares)
                                                  : evaluateRange(iteration, range)) &&
           llvm::all_of(std::array{range.lower, range.upper, range.step},
                        [&](Value bound) {
                          return keepOnHost(bound, iteration.range->position, "a grid's range");
                        }) &&
           declare(iteration.name, {.kind = Item::Kind::Pending});
  };
  if (!inScope([&] { return llvm::all_of(stmt.iterations, addRange); }))
    return false;
  Block &body = createGrid(stmt.position, names, ranges).getRegion().front();
  SmallVector<Name> roles;
  if (hasRoles) {
    for (const Expr *role : first.arguments())
      roles.push_back(role->label ? role->label : Name{role->name, role->position});
    body.getParentOp()->setAttr(tile::kRoles, builder.getDenseI64ArrayAttr(shares));
    if (shares.front() == 0)
      body.getParentOp()->setAttr(
          tile::kRoleNames,
          builder.getStrArrayAttr(llvm::map_to_vector(roles, [](Name role) { return role.text; })));
  }
  entry.firstGridSlot = slotInfo.size();
  auto generate = [&] {
    for (auto [name, range, index] : llvm::zip(names, ranges, body.getArguments()))
      if (!bindIndex(name, range, index))
        return false;
    for (auto [number, role] : llvm::enumerate(roles))
      if (!declare(role, Item::of(constant(number))))
        return false;
    return generateBlock(stmt.body);
  };
  return checkSunk(body) && inRegion(&body, stmt.position, [&] { return inScope(generate); });
}

} // namespace hkc::frontend
