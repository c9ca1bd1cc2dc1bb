// Prints statements. What a loop or a branch carries becomes a `var`.

#include "PrintBody.h"

#include "hkc/Dialect/Tile/Contents.h"
#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/WholeAxis.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace hkc::frontend {

/// An expression of more ops than this gets a name.
constexpr int kHeaviest = 7;

static StringRef nameFor(Value value, StringRef otherwise) {
  StringRef name = tile::nameOf(value.getLoc());
  return name.empty() || name == "_" ? otherwise : name;
}

static tile::AxisAttr declarationOf(tile::KernelOp kernel, tile::AxisOp op) {
  return *llvm::find_if(kernel.getAxes().getAsRange<tile::AxisAttr>(), [&](tile::AxisAttr axis) {
    return axis.getId() == op.getType().getAxes()[0];
  });
}

LogicalResult BodyPrinter::printBlock(Block &block) {
  size_t scope = spell.open();
  for (Operation &op : block)
    if (!op.hasTrait<OpTrait::IsTerminator>() && !printed.contains(&op) && failed(print(&op)))
      return failure();
  Operation *owner = block.getParentOp();
  if (isa<scf::ForOp, scf::IfOp>(owner))
    assign(owner->getResults(), block.back().getOperands());
  else if (!block.empty() && isa<tile::YieldOp>(block.back()))
    line("return " + spell.list(block.back().getOperands()));
  else if (auto test = block.empty() ? nullptr : dyn_cast<scf::ConditionOp>(block.back())) {
    assign(owner->getResults(), test.getArgs());
    line("if not (" + spell(test.getCondition()) + ") { break }");
  } else if (auto loop = dyn_cast<scf::WhileOp>(owner))
    assign(loop.getBeforeArguments(), block.back().getOperands());
  spell.close(scope);
  return success();
}

bool BodyPrinter::staysInline(Operation *op) {
  if (isa<tile::ConstantOp, tile::SizeOp>(op) ||
      (tile::isHostArithmetic(op) &&
       (isa<tile::KernelOp>(op->getParentOp()) || op->getParentOfType<tile::ProgramOp>())))
    return true;
  auto load = dyn_cast<tile::LoadOp>(op);
  if (op->getNumResults() != 1 || !op->hasOneUse() || !tile::nameOf(op->getLoc()).empty() ||
      isa<tile::AtomicOp>(op) || op->user_begin()->getBlock() != op->getBlock() ||
      (load &&
       !llvm::all_of(load.getTensor().getUsers(), llvm::IsaPred<tile::LoadOp, tile::ShapeOp>)))
    return false;
  int weight = 1;
  for (Value input : op->getOperands())
    weight += weights.lookup(input);
  return weight <= kHeaviest && (weights[op->getResult(0)] = weight);
}

void BodyPrinter::printValue(Operation *op) {
  if (staysInline(op))
    return;
  std::string definition = spell.definitionOf(op);
  if (op->use_empty() && isa<tile::AtomicOp>(op))
    return line(definition);
  SmallVector<std::string> names;
  for (Value result : op->getResults())
    names.push_back(spell.declare(result, nameFor(result, "x")));
  line("let " + llvm::join(names, ", ") + " = " + definition);
}

LogicalResult BodyPrinter::printAxis(tile::AxisOp axis) {
  tile::AxisAttr declared = declarationOf(kernel, axis);
  bool isOffset = tile::constantInteger(axis.getBegin()) != 0;
  if (declared.getSize() == 0)
    return emitError(axis.getLoc()) << "source has no way to declare this axis";
  std::string length = spell(axis.getLimit(), true);
  if (declared.getSize() != tile::kWholeAxis &&
      (isOffset || tile::constantInteger(axis.getLimit()).value_or(INT64_MAX) > declared.getSize()))
    length = llvm::formatv("min({0}, {1}{2})", length, declared.getSize(),
                           isOffset ? " + (" + spell(axis.getBegin()) + ")" : "");
  if (isOffset)
    length = "range(" + spell(axis.getBegin(), true) + ", " + length + ")";
  line("axis " + spell.declareAxis(axis, declared.getName()) + " = " + length);
  return success();
}

std::string BodyPrinter::rangeOf(Value index, Value lower, Value upper, Value step,
                                 StringRef name) {
  std::string bounds = spell(upper, true);
  std::optional<int64_t> by = tile::constantInteger(step);
  auto tiles = llvm::find_if(index.getUsers(), [&](Operation *user) {
    auto axis = dyn_cast<tile::AxisOp>(user);
    return axis && axis.getBegin() == index &&
           (by ? by == declarationOf(kernel, axis).getSize()
               : bool(step.getDefiningOp<tile::SizeOp>()));
  });
  bool isTiled = tiles != index.user_end();
  if (tile::constantInteger(lower) != 0 || (!isTiled && by != 1))
    bounds = spell(lower, true) + ", " + bounds;
  if (!isTiled) {
    if (by != 1)
      bounds += ", " + spell(step, true);
    bool isPlain = by == 1 && tile::constantInteger(lower) == 0;
    return spell.declare(index, name) + " in " + (isPlain ? bounds : "range(" + bounds + ")");
  }
  auto axis = cast<tile::AxisOp>(*tiles);
  printed.insert(axis);
  std::string own = spell.declareAxis(axis, declarationOf(kernel, axis).getName());
  spell.bind(index, own + ".begin");
  index.getParentBlock()->walk([&](tile::MapOp least) {
    auto end = least.getInputs()[0].getDefiningOp<tile::MapOp>();
    if (least.getKind() != tile::MapKind::Min || least.getInputs()[1] != upper || !end ||
        end.getKind() != tile::MapKind::Add || end.getInputs()[0] != index)
      return;
    Value size = end.getInputs()[1];
    auto open = size.getDefiningOp<tile::SizeOp>();
    if (!(open ? open.getAxisAttr() == axis.getType().getAxes()[0]
               : by && tile::constantInteger(size) == by))
      return;
    spell.bind(least, own + ".end");
    printed.insert(least);
    if (end->hasOneUse())
      printed.insert(end);
  });
  return own + " in tiles(" + bounds + (by ? ", size = " + std::to_string(*by) : "") + ")";
}

LogicalResult BodyPrinter::printGrid(tile::GridOp grid) {
  SmallVector<std::string> ranges;
  for (auto [index, lower, upper, step, name] :
       llvm::zip(grid.getBody()->getArguments(), grid.getLower(), grid.getUpper(), grid.getSteps(),
                 grid.getNames().getAsValueRange<StringAttr>()))
    if (index.use_empty() && tile::constantInteger(lower) == 0 && tile::constantInteger(upper) == 1)
      continue;
    else
      ranges.push_back(rangeOf(index, lower, upper, step, name));
  if (ranges.empty())
    return printBlock(*grid.getBody());
  line("grid " + llvm::join(ranges, ", ") + " {");
  LogicalResult result = printBlock(*grid.getBody());
  line("}");
  return result;
}

void BodyPrinter::declareVariables(ValueRange values, ValueRange starts, ValueRange aliases) {
  for (auto [number, value] : llvm::enumerate(values)) {
    std::string start = starts.empty() ? spell.zeroOf(value.getType()) : spell(starts[number]);
    std::string name = spell.declare(value, nameFor(value, "x"));
    line("var " + name + " = " + start);
    if (!aliases.empty())
      spell.bind(aliases[number], name);
  }
}

/// Whether the expression of `value` names one of `variables`, or an alias of it.
static bool mentions(Value value, function_ref<bool(Value)> isOne,
                     const DenseMap<Value, int> &unnamed) {
  return isOne(value) || (unnamed.contains(value) &&
                          llvm::any_of(value.getDefiningOp()->getOperands(), [&](Value input) {
                            return mentions(input, isOne, unnamed);
                          }));
}

void BodyPrinter::assign(ValueRange variables, ValueRange values) {
  SmallVector<std::string> names, texts;
  bool isOrdered = true;
  for (auto [variable, value] : llvm::zip(variables, values)) {
    if (spell(variable) == spell(value))
      continue;
    isOrdered &= !mentions(
        value,
        [&](Value own) { return !weights.contains(own) && llvm::is_contained(names, spell(own)); },
        weights);
    names.push_back(spell(variable));
    texts.push_back(spell(value));
  }
  if (!isOrdered)
    return line(llvm::join(names, ", ") + " = " + llvm::join(texts, ", "));
  for (auto [name, value] : llvm::zip(names, texts))
    line(name + " = " + value);
}

LogicalResult BodyPrinter::printFor(scf::ForOp loop) {
  declareVariables(loop.getRegionIterArgs(), loop.getInitArgs(), loop.getResults());
  size_t scope = spell.open();
  auto name = loop->getAttrOfType<StringAttr>("tile.loop");
  line("for " +
       rangeOf(loop.getInductionVar(), loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
               name ? name.getValue() : nameFor(loop.getInductionVar(), "step")) +
       " {");
  LogicalResult result = printBlock(*loop.getBody());
  spell.close(scope);
  line("}");
  return result;
}

LogicalResult BodyPrinter::printWhile(scf::WhileOp loop) {
  declareVariables(loop.getBeforeArguments(), loop.getInits(), {});
  if (llvm::equal(loop.getConditionOp().getArgs(), loop.getBeforeArguments())) {
    for (auto [own, after, result] :
         llvm::zip(loop.getBeforeArguments(), loop.getAfterArguments(), loop.getResults()))
      for (Value alias : {Value(after), Value(result)})
        spell.bind(alias, spell(own));
  } else {
    declareVariables(loop.getAfterArguments(), {}, loop.getResults());
  }
  line("while true {");
  LogicalResult result = success(succeeded(printBlock(*loop.getBeforeBody())) &&
                                 succeeded(printBlock(*loop.getAfterBody())));
  line("}");
  return result;
}

LogicalResult BodyPrinter::printIf(scf::IfOp branch) {
  declareVariables(branch.getResults(), {}, {});
  line("if " + spell(branch.getCondition()) + " {");
  LogicalResult result = printBlock(*branch.thenBlock());
  if (succeeded(result) && branch.elseBlock()) {
    line("} else {");
    result = printBlock(*branch.elseBlock());
  }
  line("}");
  return result;
}

std::string BodyPrinter::viewOf(tile::ViewOp view) {
  SmallVector<std::string> slices;
  for (auto [start, count, step, isKept] :
       llvm::zip(view.getStarts(), view.getCounts(), view.getSteps(), view.getKept())) {
    std::string first = spell(start, true), length = spell(count, true), by = spell(step, true);
    if (!isKept)
      slices.push_back(first);
    else if (by != "1")
      slices.push_back(
          llvm::formatv("range({0}, {0} + ({1}) * ({2}), {2})", "(" + first + ")", length, by));
    else
      slices.push_back(first == "0"
                           ? "range(" + length + ")"
                           : llvm::formatv("range({0}, ({0}) + ({1}))", first, length).str());
  }
  return spell(view.getTensor()) + "[" + llvm::join(slices, ", ") + "]";
}

void BodyPrinter::printCall(tile::CallOp call) {
  SmallVector<Value> given;
  for (auto [number, input] : llvm::enumerate(call.getInputs()))
    if (passes(call, number))
      given.push_back(input);
  line(call.getCallee() + "(" + spell.list(given, true) + ")");
}

LogicalResult BodyPrinter::print(Operation *op) {
  auto message = [&](auto report) {
    return quoted(report.getText()) + (report.getValues().empty() ? "" : ", ") +
           spell.list(report.getValues()) + ")";
  };
  LogicalResult result = success();
  TypeSwitch<Operation *>(op)
      .Case<tile::ShapeOp, tile::WhenOp>([](auto) {})
      .Case([&](tile::RequireOp require) { line("require " + spell(require.getCondition())); })
      .Case([&](tile::GridOp grid) { result = printGrid(grid); })
      .Case([&](tile::AxisOp axis) { result = printAxis(axis); })
      .Case([&](scf::ForOp loop) { result = printFor(loop); })
      .Case([&](scf::WhileOp loop) { result = printWhile(loop); })
      .Case([&](scf::IfOp branch) { result = printIf(branch); })
      .Case([&](tile::StoreOp store) {
        line(spell.accessOf(store.getTensor(), store.getIndices()) + " = " +
             spell(store.getValue()));
      })
      .Case([&](tile::FenceOp fence) {
        line("fence(order = " + stringifyOrder(fence.getOrder()) +
             ", scope = " + stringifyScope(fence.getScope()) + ")");
      })
      .Case([&](tile::PrintOp report) { line("print(" + message(report)); })
      .Case([&](tile::AssertOp report) {
        line("assert(" + spell(report.getCondition()) + ", " + message(report));
      })
      .Case([&](tile::TempOp temp) {
        if (temp->hasAttr(tile::kContents))
          result = emitError(temp.getLoc()) << "source has no way to hold a constant tensor";
        std::string shape = spell.list(temp.getSizes(), true);
        line("temp " + spell.declare(temp, temp.getName()) + ": " + typeName(temp.getType()) + "[" +
             shape + "]");
      })
      .Case([&](tile::ViewOp view) { spell.bind(view, viewOf(view)); })
      .Case([&](tile::ReshapeOp view) {
        spell.bind(view, "reshape(" + spell.list(op->getOperands(), true) + ")");
      })
      .Case([&](tile::PermuteOp view) {
        std::string order =
            llvm::join(llvm::map_range(view.getOrder(),
                                       [](int64_t dim) { return ", " + std::to_string(dim); }),
                       "");
        spell.bind(view, "permute(" + spell(view.getTensor()) + order + ")");
      })
      .Case([&](tile::ReadOp read) {
        spell.bind(read, spell(read.getTensor()) +
                             (read.getTensor().getDefiningOp<tile::ViewOp>() ? "" : "[]"));
      })
      .Case<tile::BreakOp, tile::ContinueOp>([&](auto) { line(op->getName().stripDialect()); })
      .Case([&](tile::CallOp call) { printCall(call); })
      .Default([&](Operation *) { printValue(op); });
  return result;
}

} // namespace hkc::frontend
