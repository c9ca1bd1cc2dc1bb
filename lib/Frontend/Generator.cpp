// The generator's names, frames and slots, and the small pieces of IR that everything else uses.

#include "Generator.h"
#include "Limits.h"

using namespace mlir;

namespace hkc::frontend {

Generator::Generator(const Library &library, const FrontendOptions &options)
    : library(library), options(options), builder(library.root().path.getContext()),
      module(ModuleOp::create(Position{library.root().path}.location())) {}

Generator::~Generator() {
  // After an error, unfinished blocks and the module may use each other's values.
  scratch.dropAllReferences();
  if (module)
    module->getOperation()->dropAllReferences();
}

Location Generator::locate(Position position) {
  if (frames.empty() || !frame().callSite)
    return position.location();
  return CallSiteLoc::get(position.location(), frame().callSite);
}

std::string Generator::describeAxes(ArrayRef<StringAttr> ids) {
  SmallVector<StringRef> names;
  for (StringAttr id : ids)
    names.push_back(entry.axisById.lookup(id)->name.text);
  return "[" + llvm::join(names, ", ") + "]";
}

std::string Generator::describe(const Item &item) {
  switch (item.kind) {
  case Item::Kind::Value: {
    ArrayRef<StringAttr> axes = tile::axesOf(item.value.getType());
    std::string type = tile::spellingOf(defaultFormat(item));
    return axes.empty() ? "a scalar of type " + type
                        : "a tile of type " + type + describeAxes(axes);
  }
  case Item::Kind::Literal:
    return tile::isFloat(item.literal.format) ? "a float literal" : "an integer literal";
  case Item::Kind::Axis:
    return "the axis '" + item.axis->name.text.str() + "'";
  case Item::Kind::Tensor:
    return "the tensor '" + item.tensor->name.text.str() + "'";
  case Item::Kind::Type:
    return std::string("the type ") + tile::spellingOf(item.format);
  case Item::Kind::Function:
    if (item.definition && item.definition->isEntry())
      return item.definition->kind == Definition::Kind::Kernel ? "a kernel" : "a program";
    return "a function";
  case Item::Kind::String:
    return "a string";
  case Item::Kind::Tuple:
    return counted(item.elements.size(), "value");
  default:
    return "no value";
  }
}

Error Generator::wrongKind(const Item &item, StringRef wanted) {
  Error result =
      error(Diag::WrongKind, item.position, "expected {0}, found {1}", wanted, describe(item));
  if (item.kind != Item::Kind::Tensor || wanted != "a number")
    return result;
  if (isInProgram() && !entry.isInCondition)
    result.hint("a program reads elements only in the condition of an 'if' or a 'while'");
  else
    result.hint("load from it by indexing, as in '{0}[...]'", item.tensor->name.text);
  return result;
}

bool Generator::step(Position position, size_t count) {
  if (visitDepth > limits::visitDepth)
    return errorAt(Diag::Limit, position,
                   "with its calls inlined, this is more than {0} operations deep",
                   limits::visitDepth);
  steps += count;
  if (steps <= limits::steps)
    return true;
  return errorAt(Diag::Limit, position, "with its calls inlined, this is more than {0} operations",
                 limits::steps);
}

bool Generator::inFrame(const Definition &definition, LocationAttr callSite, Action action) {
  size_t firstSlot = slotInfo.size();
  frames.push_back({.definition = &definition, .callSite = callSite});
  frame().scopes.emplace_back();
  frame().live = addSlot(Slot::Kind::Flag, truth(true));
  frame().running = addSlot(Slot::Kind::Flag, truth(true));
  frame().firstRegion = regionDepth;
  frame().firstAxis = entry.axes.size();
  bool succeeded = action();
  frames.pop_back();
  slots.erase(slots.lower_bound(firstSlot), slots.end());
  return succeeded;
}

bool Generator::inScope(Action action) {
  size_t firstSlot = slotInfo.size();
  frame().scopes.emplace_back();
  bool succeeded = action();
  frame().scopes.pop_back();
  dropSlotsFrom(firstSlot);
  return succeeded;
}

bool Generator::declare(Name name, Item item) {
  if (name.text == "_")
    return true;
  item.position = name.position;
  if (onDeclare)
    onDeclare(name, readVariable(item));
  auto [known, isNew] = frame().scopes.back().try_emplace(name.text, std::move(item));
  if (isNew)
    return true;
  return error(Diag::Redefinition, name.position, "'{0}' is already defined", name.text)
      .note(known->second.position, "the earlier definition");
}

const Item *Generator::findLocal(StringRef name) {
  for (const auto &scope : llvm::reverse(frame().scopes))
    if (auto found = scope.find(name); found != scope.end())
      return &found->second;
  return nullptr;
}

static bool isCallable(const Item &item) {
  return item.kind == Item::Kind::Type || item.kind == Item::Kind::Function;
}

Item Generator::resolve(Name name, bool toCall) {
  const Item *local = findLocal(name.text);
  const File &own = *frame().definition->file;
  auto has = [&](const File &file) { return !Library::lookup(file, name.text).empty(); };
  Item item;
  const File *from = nullptr;
  if (local && (!toCall || isCallable(*local)))
    item = *local;
  else if (has(own))
    from = &own;
  else if (item = resolveBuiltin(name.text); !item && has(library.implicit()))
    from = &library.implicit();
  if (from) {
    item = resolveGlobal(*from, name);
    if (!item)
      return {};
  }
  if (!item && local)
    item = *local;
  item.position = name.position;
  if (item.kind == Item::Kind::Pending)
    return error(Diag::NotOnHost, name.position, "a grid's range cannot depend on its index '{0}'",
                 name.text)
        .hint("use a 'for' inside the grid, or 'return' where there is no work");
  if (item)
    return item;

  SmallVector<StringRef> candidates = builtinNames();
  for (const auto &scope : frame().scopes)
    llvm::append_range(candidates, scope.keys());
  for (const File *viewer : {&own, &library.implicit()})
    for (auto [file, distance] : viewer->visible)
      llvm::append_range(candidates, file->byName.keys());
  Error unknown = error(Diag::UnknownName, name.position, "'{0}' is not defined", name.text);
  if (StringRef closest = closestName(name.text, candidates); !closest.empty())
    unknown.hint("did you mean '{0}'?", closest);
  return {};
}

Item Generator::resolveGlobal(const File &from, Name name) {
  auto found = Library::lookup(from, name.text);
  if (found.size() > 1)
    return error(Diag::AmbiguousName, name.position, "two imports define '{0}'", name.text)
        .note(found[0]->name.position, "one definition")
        .note(found[1]->name.position, "the other");
  const Definition &definition = *found[0];
  if (definition.kind != Definition::Kind::Constant)
    return {.kind = Item::Kind::Function, .definition = &definition};

  Item value;
  if (!checkCanEnter(definition, name.position) ||
      !inFrame(definition, {}, [&] { return bool(value = evaluate(*definition.value)); }))
    return {};
  bool isConstant = !value.value || value.value.getDefiningOp<tile::ConstantOp>();
  if (!isConstant || value.literal.isChoice() || value.kind == Item::Kind::Tuple)
    return errorAt(Diag::NotConstant, definition.value->position,
                   "a top-level 'let' must be one value, known at compile time");
  return value;
}

bool Generator::checkCanEnter(const Definition &definition, Position position) {
  if (llvm::any_of(frames, [&](const Frame &outer) { return outer.definition == &definition; }))
    return error(Diag::Recursion, position, "'{0}' is defined in terms of itself",
                 definition.name.text);
  if (frames.size() > limits::callDepth)
    return errorAt(Diag::Limit, position, "calls are nested more than {0} deep", limits::callDepth);
  return true;
}

unsigned Generator::addSlot(Slot::Kind kind, Value value, Name name) {
  slotInfo.push_back({kind, name});
  slots[slotInfo.size() - 1] = value;
  return slotInfo.size() - 1;
}

void Generator::dropSlotsFrom(size_t first) {
  for (auto slot = slots.lower_bound(first); slot != slots.end();)
    slot = slotInfo[slot->first].kind == Slot::Kind::Result ? std::next(slot) : slots.erase(slot);
}

Value Generator::constant(Bits bits, Format format) {
  Value &known = top.constants[{format, tile::wrap(bits, format)}];
  if (!known) {
    OpBuilder::InsertionGuard guard(builder);
    if (top.lastConstant)
      builder.setInsertionPointAfter(top.lastConstant);
    else
      builder.setInsertionPointToStart(top.block);
    top.lastConstant = tile::ConstantOp::create(builder, builder.getUnknownLoc(), typeOf(format),
                                                tile::attributeOf(bits, typeOf(format)));
    known = top.lastConstant->getResult(0);
  }
  return known;
}

Value Generator::map(Position position, tile::MapKind kind, ValueRange inputs, Type to) {
  Value result = tile::createMap(builder, locate(position), kind, inputs, to);
  auto folded = result.getDefiningOp<tile::ConstantOp>();
  if (!folded)
    return result;
  Value shared = constant(tile::bitsOf(folded.getValue()), tile::formatOf(folded.getType()));
  if (shared != result)
    folded.erase();
  return shared;
}

Value Generator::convert(Position position, Value value, Format to) {
  if (tile::formatOf(value.getType()) == to)
    return value;
  return map(position, tile::MapKind::Convert, value, typeOf(to));
}

Value Generator::broadcast(Position position, Value value, ArrayRef<StringAttr> axes) {
  SmallVector<StringAttr> all(axes);
  llvm::append_range(all, tile::axesOf(value.getType()));
  Type type = tile::valueType(all, tile::elementOf(value.getType()));
  if (type == value.getType())
    return value;
  return tile::BroadcastOp::create(builder, locate(position), type, value);
}

Block *Generator::newBlock() { return &scratch.emplaceBlock(); }

void Generator::setName(const Item &item, Name name) {
  Operation *op = item.kind == Item::Kind::Value ? item.value.getDefiningOp() : nullptr;
  if (op && op->getNumResults() == 1 && !isa<tile::ConstantOp>(op) && !isa<NameLoc>(op->getLoc()))
    op->setLoc(NameLoc::get(builder.getStringAttr(name.text), op->getLoc()));
}

/// Gives the branch without the results that nothing uses.
static Operation *dropUnusedResults(scf::IfOp branch) {
  BitVector unused;
  for (Value result : branch.getResults())
    unused.push_back(result.use_empty());
  if (unused.none())
    return branch;
  for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()})
    yield->eraseOperands(unused);
  return IRRewriter(branch).eraseOpResults(branch, unused);
}

void Generator::removeDeadOps(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      op = dropUnusedResults(branch);
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        removeDeadOps(inner);
    // A loop with no effects stays, as it may never end or a schedule may name it.
    if ((op->getNumRegions() == 0 || isa<tile::ScanOp>(op)) && isOpTriviallyDead(op))
      op->erase();
  }
}

} // namespace hkc::frontend
