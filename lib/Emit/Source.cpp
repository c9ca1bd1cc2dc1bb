// The one printer, for HIP and CUDA alike. What it prints is what is compiled.

#include "hkc/Emit/Source.h"

#include "Calls.h"
#include "Expressions.h"
#include "Printer.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace hkc {

/// Expressions up to this many operators are repeated rather than named, and none grows past the
/// other.
constexpr int kRepeatedSize = 3, kLargestSize = 24;
constexpr size_t kLineWidth = 100;

std::string identifierFor(StringRef name) {
  std::string text;
  for (char c : name.ltrim('_'))
    if (llvm::isAlnum(c) || text.empty() || text.back() != '_')
      text += llvm::isAlnum(c) ? c : '_';
  if (text.empty() || !llvm::isAlpha(text[0]))
    text.insert(0, "t");
  return text;
}

std::string spellParameter(wave::KernelOp kernel, Type type) {
  return kernel.getTask() && isa<wave::TensorMapType>(type) ? "PlannedMap" : spellType(type);
}

std::string kernelHead(wave::WorkgroupAttr size) {
  return llvm::formatv("HK_KERNEL({0}, {1})", size.getThreads(), size.getOccupancy());
}

namespace {
class Printer {
public:
  Printer(wave::KernelOp kernel, const Prelude &prelude) : kernel(kernel), prelude(prelude) {}

  LogicalResult run(StringRef symbol, Helpers &helpers) {
    if (kernel.getBody()
            ->walk([&](Operation *op) { return WalkResult(findCallee(op, helpers)); })
            .wasInterrupted())
      return failure();
    scopes.emplace_back();
    auto parameters = llvm::map_to_vector(kernel.getRegion().getArguments(), [&](Value argument) {
      std::string type = spellParameter(kernel, argument.getType());
      auto pointer = dyn_cast<wave::PointerType>(argument.getType());
      if (pointer && pointer.getAccess() == wave::Access::Constant)
        type += "__restrict__";
      return type + (type.back() == '*' ? "" : " ") + declare(argument);
    });
    line(kernel, kernel.getTask() ? "HK_DEVICE void" : kernelHead(kernel.getWorkgroup()));
    line(kernel, symbol + "(" + llvm::join(parameters, ", ") + ") {");
    printBlock(kernel.getRegion().front());
    line(kernel, "}");
    return success();
  }

  std::string text;
  std::vector<Location> lines;

private:
  LogicalResult findCallee(Operation *op, Helpers &helpers) {
    if (isa<wave::MmaOp, wave::AsyncMmaOp>(op)) {
      FailureOr<Helper> helper = defineMatrixStep(op, prelude.target);
      if (failed(helper))
        return failure();
      helpers[helper->name] = helper->definition;
      taken.insert(callees[op] = helper->name);
    } else if (isa<wave::AwaitOp, wave::IssuedOp>(op)) {
      return op->emitOpError("cannot be printed before wave-count-waits has run");
    } else if (isa<tile::ExternOp>(op)) {
      callees[op] = calleeOf(op);
    } else if (isa<wave::WaveDialect>(op->getDialect()) &&
               !isa<wave::VariableOp, wave::GetOp, wave::SetOp, wave::UnrollOp>(op)) {
      StringRef callee = callees[op] = calleeOf(op);
      if (!prelude.defines(callee.split('<').first))
        return op->emitOpError("has no instruction on ") << prelude.target.name;
      helpers.try_emplace(callee.str());
    }
    return success();
  }

  /// Adds one statement, broken after commas and operators where it is too long.
  void line(Operation *op, const Twine &statement) {
    std::string whole = statement.str();
    size_t indent = 2 * (scopes.size() - 1), extra = 0;
    for (StringRef rest = whole; !rest.empty(); extra = 4) {
      size_t room = kLineWidth - std::min(indent + extra, kLineWidth / 2), cut = rest.size();
      if (cut > room) {
        // The last break that fits, in the fewest brackets.
        int depth = 0, best = INT_MAX;
        for (size_t i = 1; i < room; ++i) {
          depth += int(StringRef("([").contains(rest[i])) - int(StringRef(")]").contains(rest[i]));
          bool inAngles = rest.drop_front(i + 1).ltrim("0123456789").starts_with(">");
          int cost = 2 * depth + (rest[i - 1] != ',') + 100 * (i < room / 3 || inAngles);
          if (rest[i] == ' ' && StringRef(",=+?:&|^").contains(rest[i - 1]) && cost <= best)
            std::tie(best, cut) = std::pair(cost, i);
        }
      }
      text += std::string(indent + extra, ' ') + rest.take_front(cut).str() + "\n";
      lines.push_back(op->getLoc());
      rest = rest.drop_front(cut).ltrim();
    }
  }

  std::string declare(Value value) {
    std::string stem = identifierFor(tile::nameOf(value.getLoc())), name = stem;
    for (int &count = counts[stem]; taken.contains(name) || prelude.reserves(name);)
      name = (StringRef(stem).starts_with("HK_") ? "v" : "") + stem +
             (llvm::isDigit(stem.back()) ? "_" : "") + std::to_string(++count);
    taken.insert(name);
    scopes.back().push_back(name);
    known[value] = {{name}};
    return name;
  }

  Text spell(Value value, bool typed = true) {
    if (auto constant = value.getDefiningOp<tile::ConstantOp>())
      return spellConstant(constant.getValue(), typed);
    return known[value].text;
  }

  std::string subscripted(Value variable, ValueRange indices) {
    std::string code = spell(variable).code;
    for (Value index : indices)
      code += "[" + spell(index, false).code + "]";
    return code;
  }

  Text expressionOf(Operation *op) {
    if (auto map = dyn_cast<tile::MapOp>(op))
      return spellMap(map, [&](unsigned i, bool typed) { return spell(op->getOperand(i), typed); });
    if (auto get = dyn_cast<wave::GetOp>(op))
      return {subscripted(get.getVariable(), get.getIndices())};
    ValueRange rest = op->getOperands();
    SmallVector<std::string> inputs;
    // These update one element of an array, or all from that one on.
    if (isa<wave::SetPartOp, wave::MmaOp, wave::AsyncMmaOp>(op)) {
      inputs.push_back((isa<wave::AsyncMmaOp>(op) ? "&" : "") + subscripted(rest[0], rest[1]));
      rest = rest.drop_front(2);
    }
    for (Value input : rest)
      inputs.push_back(spell(input).code);
    return {callees[op] + "(" + llvm::join(inputs, ", ") + ")"};
  }

  /// Whether nothing can write between `op` and `user`.
  static bool reachesUseUnchanged(Operation *op, Operation *user) {
    for (Operation *between = op->getNextNode(); between != user;
         between = between->getNextNode()) {
      if (!between)
        return false;
      if (!isMemoryEffectFree(between) && !isa<wave::GetOp, wave::VariableOp>(between))
        return false;
    }
    return user->getNumRegions() == 0 || isa<scf::IfOp>(user);
  }

  /// Writes a value into its uses where that is short and means the same; else gives it a name.
  void printValue(Operation *op) {
    Value value = op->getResult(0);
    Known own{expressionOf(op), 1, !isMemoryEffectFree(op)};
    for (Value operand : op->getOperands()) {
      own.size += known[operand].size;
      own.reads |= known[operand].reads;
    }
    bool named = !tile::nameOf(op->getLoc()).empty() && !isa<wave::GetOp>(op);
    bool local = value.hasOneUse() && value.user_begin()->getBlock() == op->getBlock();
    bool inlines = false;
    if (!isMemoryEffectFree(op) && !isa<wave::GetOp>(op))
      inlines = local && isa<wave::SetOp, scf::IfOp>(*value.user_begin()) &&
                reachesUseUnchanged(op, *value.user_begin());
    else if (own.reads)
      inlines = own.size <= kLargestSize && (local || isa<wave::GetOp>(op)) &&
                llvm::all_of(value.getUsers(),
                             [&](Operation *user) { return reachesUseUnchanged(op, user); });
    else if (!named)
      inlines = own.size <= (local ? kLargestSize : kRepeatedSize);
    if (inlines) {
      known[value] = own;
      return;
    }
    std::string type =
        isa<wave::PointerType>(value.getType()) ? "auto" : spellType(value.getType());
    line(op, "const " + type + " " + declare(value) + " = " + own.text.code + ";");
  }

  void printVariable(wave::VariableOp op) {
    std::string declaration = spellType(op.getType().getValueType()) + " " + declare(op);
    if (int64_t count = op.getType().getCount())
      declaration += "[" + std::to_string(count) + "]";
    line(op, declaration + ";");
  }

  void printLoop(Operation *op, Value variable, StringRef from, StringRef to, StringRef step,
                 bool unrolled) {
    line(op, unrolled ? "#pragma unroll" : "#pragma nounroll");
    // The name is the loop's own, and is free again after it.
    size_t outer = scopes.back().size();
    std::string name = declare(variable);
    std::string next = step == "1" ? "++" + name : (name + " += " + step).str();
    if (op->hasAttr(wave::kMayOverflow))
      next = llvm::formatv("{0} = step_towards({0}, {1}, {2})", name, to, step);
    line(op, llvm::formatv("for ({0} {1} = {2}; {1} < {3}; {4}) {{", spellType(variable.getType()),
                           name, from, to, next));
    printBlock(op->getRegion(0).front());
    line(op, "}");
    release(outer);
  }

  void printOp(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<tile::ConstantOp, scf::YieldOp>([](auto) {})
        .Case([&](wave::VariableOp variable) { printVariable(variable); })
        .Case([&](wave::SetOp set) {
          line(op, subscripted(set.getVariable(), set.getIndices()) + " = " +
                       spell(set.getValue(), false).code + ";");
        })
        .Case([&](wave::UnrollOp loop) {
          printLoop(op, loop.getRegion().getArgument(0), "0", std::to_string(loop.getCount()), "1",
                    true);
        })
        .Case([&](scf::ForOp loop) {
          printLoop(op, loop.getInductionVar(), spell(loop.getLowerBound(), false).code,
                    spell(loop.getUpperBound(), false).within(Text::Sum),
                    spell(loop.getStep(), false).code, op->hasAttr(wave::kUnrolled));
        })
        .Case([&](scf::IfOp branch) {
          line(op, "if (" + spell(branch.getCondition()).code + ") {");
          printBlock(*branch.thenBlock());
          if (branch.elseBlock()) {
            line(op, "} else {");
            printBlock(*branch.elseBlock());
          }
          line(op, "}");
        })
        .Case([&](scf::WhileOp loop) {
          line(op, "while (true) {");
          printBlock(*loop.getBeforeBody(), loop.getAfterBody());
          line(op, "}");
        })
        .Case([&](scf::ConditionOp condition) {
          line(op, "if (!" + spell(condition.getCondition()).within(Text::Primary) + ") break;");
        })
        .Default([&](Operation *) {
          if (op->use_empty())
            line(op, expressionOf(op).code + ";");
          else
            printValue(op);
        });
  }

  void release(size_t kept) {
    for (; scopes.back().size() > kept; scopes.back().pop_back())
      taken.erase(scopes.back().back());
  }

  void printBlock(Block &block, Block *sequel = nullptr) {
    scopes.emplace_back();
    for (Block *part : {&block, sequel})
      if (part)
        for (Operation &op : *part)
          printOp(&op);
    release(0);
    scopes.pop_back();
  }

  struct Known {
    Text text;
    /// The operators in it, and whether it reads what a later statement may change.
    int size = 0;
    bool reads = false;
  };

  wave::KernelOp kernel;
  const Prelude &prelude;
  DenseMap<Operation *, std::string> callees;
  DenseMap<Value, Known> known;
  SmallVector<SmallVector<std::string>> scopes;
  llvm::StringSet<> taken;
  llvm::StringMap<int> counts;
};
} // namespace

FailureOr<Source> printFunction(wave::KernelOp kernel, const Prelude &prelude, StringRef symbol,
                                Helpers &helpers) {
  Printer printer(kernel, prelude);
  if (failed(printer.run(symbol, helpers)))
    return failure();
  return Source{printer.text, symbol.str(), printer.lines};
}

std::string symbolFor(StringRef name, const Prelude &prelude) {
  std::string symbol = identifierFor(name);
  return prelude.reserves(symbol) ? "kernel_" + symbol : symbol;
}

Source enclose(wave::WorkgroupAttr size, const Prelude &prelude, const Helpers &defined,
               const Source &body, StringRef preamble, ArrayRef<std::string> notes) {
  Source source{.symbol = body.symbol};
  std::string helpers;
  for (const std::string &definition : llvm::make_second_range(defined))
    helpers += definition.empty() ? "" : definition + "\n";
  const Target &target = prelude.target;
  for (const Target::CallFlag &own : target.callFlags)
    if (auto called = defined.lower_bound(own.prefix.str());
        called != defined.end() && StringRef(called->first).starts_with(own.prefix))
      source.flags += " " + own.flag.str();
  llvm::raw_string_ostream os(source.text);
  if (!notes.empty())
    os << llvm::formatv("// {0} for {1}, generated by hkc. It needs no header.\n"
                        "// Compile with: {2}{3}\n//\n",
                        target.language, target.name, target.flags, source.flags);
  for (std::string note : notes) {
    // Names from the tile dialect's own text could end the comment, or continue it.
    std::ranges::replace_if(note, [](char c) { return !llvm::isPrint(c) || c == '\\'; }, '?');
    os << (note.empty() ? "//" : "// ") << note << "\n";
  }
  // Several kernels' sources may be joined in one file.
  if (!preamble.empty())
    os << llvm::formatv("\n#ifndef HK_EXTERN_{0:X-}\n#define HK_EXTERN_{0:X-}\n{1}\n#endif\n",
                        llvm::xxh3_64bits(preamble), preamble);
  os << "\nnamespace hk_" << source.symbol << " {\n\n"
     << "// A product fuses with a sum only where `fused` says so.\n#pragma clang fp "
        "contract(off)\n\n"
     << llvm::formatv("[[maybe_unused]] constexpr unsigned WAVES = {0}, THREADS = {1}, "
                      "SHARED_BYTES = {2};\n\n",
                      size.getWaves(), size.getThreads(), size.getSharedBytes())
     << prelude.neededBy(helpers + body.text) << helpers;
  source.lines.assign(llvm::count(source.text, '\n'), UnknownLoc::get(size.getContext()));
  llvm::append_range(source.lines, body.lines);
  os << body.text << "\n} // namespace hk_" << source.symbol << "\n";
  source.lines.insert(source.lines.end(), 2, UnknownLoc::get(size.getContext()));
  return source;
}

const Target *targetOf(wave::KernelOp kernel) {
  const Target *target = findTarget(kernel.getTarget());
  if (!target)
    kernel.emitError() << "'" << kernel.getTarget() << "' is not a target";
  return target;
}

FailureOr<Source> emitSource(wave::KernelOp kernel, StringRef preamble,
                             ArrayRef<std::string> notes) {
  const Target *target = targetOf(kernel);
  if (!target)
    return failure();
  Prelude prelude(*target);
  Helpers helpers;
  FailureOr<Source> body =
      printFunction(kernel, prelude, symbolFor(kernel.getSymName(), prelude), helpers);
  if (failed(body))
    return failure();
  return enclose(kernel.getWorkgroup(), prelude, helpers, *body, preamble, notes);
}

} // namespace hkc
