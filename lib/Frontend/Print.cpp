// Prints a module's definitions: entries, their schedules, and the functions that they use.

#include "hkc/Frontend/Print.h"

#include "PrintBody.h"
#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/Ranks.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace hkc::frontend;
using hkc::tile::MapKind;

namespace hkc {

constexpr size_t kLineLength = 100;

/// How often the unknown sizes occur in a dimension; more than once if it cannot be solved for one.
static int countUnknown(Value dim, const DenseSet<Value> &unknown, Value &found) {
  if (unknown.contains(dim)) {
    found = dim;
    return 1;
  }
  auto map = dim.getDefiningOp<tile::MapOp>();
  int count = 0;
  for (Value input : map ? map.getInputs() : ValueRange())
    count += countUnknown(input, unknown, found);
  return count && !llvm::is_contained({MapKind::Add, MapKind::Sub, MapKind::Mul}, map.getKind())
             ? 2
             : std::min(count, 2);
}

DenseSet<Value> undeterminedSizes(Operation *entry, bool countsOutputs) {
  Block &body = entry->getRegion(0).front();
  DenseSet<Value> unknown;
  for (auto [parameter, argument] : llvm::zip(tile::parametersOf(entry), body.getArguments()))
    if (parameter.getRole() == tile::Role::Size)
      unknown.insert(argument);
  for (size_t before = 0; std::exchange(before, unknown.size()) != unknown.size();)
    for (auto shape : body.getOps<tile::ShapeOp>())
      for (Value dim : shape.getSizes())
        if (Value size;
            countUnknown(dim, unknown, size) == 1 &&
            (countsOutputs ||
             tile::parametersOf(entry)[cast<BlockArgument>(shape.getTensor()).getArgNumber()]
                     .getRole() != tile::Role::Out))
          unknown.erase(size);
  return unknown;
}

Operation *findOtherRanks(ModuleOp module) {
  Operation *found = nullptr;
  module.walk([&](Operation *op) {
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    bool names = isa<tile::KernelOp, tile::ProgramOp>(op) &&
                 llvm::any_of(tile::parametersOf(op), [](auto parameter) {
                   return parameter.getName() == tile::rankParameter;
                 });
    if (names || (atomic && atomic.getKind() >= tile::AtomicKind::Wait) ||
        llvm::any_of(
            std::array{tile::kSymmetric, tile::kFlags, tile::kRoles, tile::kTeam, tile::kMeets},
            [&](StringRef mark) { return op->hasAttr(mark); }))
      found = op;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

namespace {
class Printer {
public:
  explicit Printer(ModuleOp module) : module(module) {
    for (Operation &op : *module.getBody()) {
      globals.insert(SymbolTable::getSymbolName(&op));
      if (!isa<tile::ExternFnOp>(op))
        scalars.insert_range(undeterminedSizes(&op));
    }
  }

  FailureOr<std::string> run() {
    for (Operation &op : *module.getBody())
      if (auto function = dyn_cast<tile::ExternFnOp>(op))
        printExtern(function);
      else if (failed(printEntry(&op)))
        return failure();
    return StringRef(text).rtrim().str() + "\n";
  }

private:
  void addLines(StringRef lines) {
    int depth = 1;
    for (StringRef line : llvm::split(lines, '\n')) {
      depth -= line.starts_with("}");
      if (!line.empty())
        text += std::string(2 * size_t(depth), ' ') + line.str() + "\n";
      depth += line.ends_with("{");
    }
    text += "}\n\n";
  }

  void addHead(const std::string &start, ArrayRef<std::string> parameters, StringRef end = "") {
    std::string line = start + "(";
    for (auto [number, parameter] : llvm::enumerate(parameters)) {
      if (number > 0 && line.size() + parameter.size() + 5 > kLineLength)
        text += std::exchange(line, std::string(start.size() + 1, ' ')) + ",\n";
      else if (number > 0)
        line += ", ";
      line += parameter;
    }
    text += line + ")" + end.str() + " {\n";
  }

  std::string printFunction(Region &region, StringRef wanted) {
    std::string name = wanted.str();
    for (size_t suffix = 2; !globals.insert(name).second; ++suffix)
      name = (wanted + Twine(suffix)).str();
    Speller spell(globals);
    addHead("fn " + name, llvm::map_to_vector(region.getArguments(), [&](Value argument) {
              return spell.declare(argument, "a");
            }));
    BodyPrinter body(spell, {}, nullptr);
    (void)body.printBlock(region.front());
    addLines(body.text);
    return name;
  }

  void printExtern(tile::ExternFnOp function) {
    std::string meaning =
        function.getRegion().empty()
            ? ""
            : printFunction(function.getRegion(), (function.getSymName() + "_ref").str());
    SmallVector<std::string> names, parameters;
    for (auto [number, type] : llvm::enumerate(function.getSignature().getInputs()))
      parameters.push_back(names.emplace_back("a" + std::to_string(number)) + ": " +
                           typeName(type));
    addHead("extern fn " + function.getSymName().str(), parameters,
            " -> " + typeName(function.getSignature().getResult(0)));
    for (auto [vendor, source] :
         {std::pair("hip", function.getHip()), {"cuda", function.getCuda()}})
      if (source)
        text += llvm::formatv("  {0} {1}\n", vendor,
                              source->contains("\"\"\"") || source->ends_with("\"")
                                  ? quoted(*source)
                                  : "\"\"\"" + source->str() + "\"\"\"");
    addLines(meaning.empty() ? "" : "ref " + meaning + "(" + llvm::join(names, ", ") + ")");
  }

  bool isGiven(tile::ParameterAttr parameter, Value argument) const {
    return parameter.getRole() != tile::Role::Size || scalars.contains(argument);
  }

  void printSchedules(StringRef name, ArrayAttr settings, StringRef target, StringRef condition) {
    llvm::MapVector<StringRef, SmallVector<tile::SettingAttr>> byTarget;
    for (auto setting : settings.getAsRange<tile::SettingAttr>())
      byTarget[target.empty() ? setting.getTarget() : target].push_back(setting);
    for (auto &[on, own] : byTarget) {
      text += ("schedule " + name + (on.empty() ? "" : " on ") + on +
               (condition.empty() ? "" : " when ") + condition + " {\n")
                  .str();
      addLines(tile::spellDirectives(own));
    }
  }

  LogicalResult printEntry(Operation *entry) {
    Speller spell(globals);
    entry->walk([&](tile::ScanOp scan) {
      if (!tile::isRunningSum(scan) || tile::widthOf(tile::formatOf(scan.getType(0))) < 32)
        spell.operators[scan] = printFunction(scan.getRegion(), "combine");
    });
    Block &block = entry->getRegion(0).front();
    SmallVector<tile::ParameterAttr> declared = tile::parametersOf(entry);
    for (auto [parameter, argument] : llvm::zip(declared, block.getArguments())) {
      spell.bind(argument, parameter.getName().str());
      spell.reserve(parameter.getName());
    }
    SmallVector<std::string> parameters;
    for (auto [parameter, argument] : llvm::zip(declared, block.getArguments())) {
      if (!isGiven(parameter, argument))
        continue;
      tile::Role role = parameter.getRole();
      std::string &own = parameters.emplace_back(role == tile::Role::Out     ? "out "
                                                 : role == tile::Role::Inout ? "inout "
                                                                             : "");
      own += spell(argument) + ": " + typeName(argument.getType());
      if (isa<tile::TensorType>(argument.getType()))
        own += "[" +
               spell.list(cast<tile::ShapeOp>(tile::declarationOf(argument)).getSizes(), true) +
               "]";
      if (parameter.getDefaultValue())
        own += " = " + spellConstant(parameter.getDefaultValue());
    }
    StringRef name = SymbolTable::getSymbolName(entry);
    auto kernel = dyn_cast<tile::KernelOp>(entry);
    addHead((kernel ? "kernel " : "program ") + name.str(), parameters);
    auto passes = [&](tile::CallOp call, unsigned number) {
      Operation *callee = module.lookupSymbol(call.getCallee());
      return isGiven(tile::parametersOf(callee)[number], callee->getRegion(0).getArgument(number));
    };
    BodyPrinter body(spell, kernel, passes);
    if (failed(body.printBlock(block)))
      return failure();
    addLines(body.text);
    printSchedules(name, entry->getAttrOfType<ArrayAttr>("schedule"), "", "");
    for (auto when : block.getOps<tile::WhenOp>())
      printSchedules(name, when.getSettings(), when.getTarget(), spell(when.getCondition()));
    return success();
  }

  ModuleOp module;
  llvm::StringSet<> globals;
  /// The sizes that no shape determines, which become scalars.
  DenseSet<Value> scalars;
  std::string text;
};
} // namespace

FailureOr<std::string> printSource(ModuleOp module) {
  if (Operation *op = findOtherRanks(module))
    return emitError(op->getLoc()) << "ranks, roles and flags cannot be printed as source";
  OwningOpRef<ModuleOp> copy = module.clone();
  // The front end builds a sparse tile's dense form itself.
  copy->walk([](tile::SparseOp sparse) { sparse.getDenseMutable().set(sparse.getValues()); });
  copy->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumRegions() == 0 && isOpTriviallyDead(op))
      op->erase();
  });
  return Printer(*copy).run();
}

} // namespace hkc
