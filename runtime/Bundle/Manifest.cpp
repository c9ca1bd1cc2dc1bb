// Looks things up in a manifest, and checks that its indices and types are consistent.

#include "hkc/Bundle/Manifest.h"

#include <algorithm>
#include <utility>

namespace hkc::bundle {
namespace {

constexpr int mostThreads = 1024, mostMapDims = 5, largestCluster = 16;
/// Bounds the recursion and the work of planning one launch.
constexpr int deepestNesting = 64;
constexpr size_t deepestLoops = 256;
constexpr uint32_t mostDomains = 64;

/// Each check gives what is wrong, or null.
using Problem = const char *;

/// The types of the elements that follow the counters.
using Elements = std::span<const HkcType>;

Problem checkNodes(const Entry &entry, const Expr &expr, size_t counters, Elements elements = {}) {
  for (size_t i = 0; i < expr.nodes.size(); ++i) {
    const Node &node = expr.nodes[i];
    if (arity(node.op) != std::ssize(node.operands) ||
        std::ranges::any_of(node.operands, [&](uint32_t operand) { return operand >= i; }))
      return "an expression has wrong operands";
    if (node.op == Op::Parameter &&
        (node.value >= entry.parameters.size() || entry.parameters[node.value].isTensor() ||
         entry.parameters[node.value].type != node.type))
      return "an expression names something other than a scalar of its type";
    if (node.op == Op::Counter &&
        (node.value >= counters + elements.size() ||
         node.type != (node.value < counters ? HKC_I64 : elements[node.value - counters])))
      return "an expression names a counter outside its loop";
  }
  return nullptr;
}

Problem checkExpr(const Entry &entry, const Expr &expr, HkcType type, size_t counters = 0,
                  Elements elements = {}) {
  if (expr.nodes.empty() || expr.type() != type)
    return "an expression is empty or has the wrong type";
  if (std::ranges::any_of(expr.nodes, [](const Node &node) {
        return node.op == Op::Between || node.op == Op::Unknown;
      }))
    return "an expression has no one value";
  return checkNodes(entry, expr, counters, elements);
}

bool isTensor(const Entry &entry, size_t index) {
  return index < entry.parameters.size() && entry.parameters[index].isTensor();
}

bool isDim(const Parameter &tensor, int dim) { return dim >= 0 && dim < std::ssize(tensor.shape); }

Problem checkSignature(const Entry &entry) {
  for (const Parameter &parameter : entry.parameters) {
    if (parameter.shape.size() > (parameter.isTensor() ? HKC_MAX_RANK : 0))
      return "a parameter has too many dimensions";
    if (parameter.role == HKC_ROLE_SIZE && parameter.type != HKC_I64)
      return "a size is not i64";
    if (parameter.role == HKC_ROLE_LOG &&
        (typeBits(parameter.type) != 64 || parameter.shape.size() != 1))
      return "the log is not a vector of 64-bit words";
    for (const Expr &size : parameter.shape)
      if (Problem problem = checkExpr(entry, size, HKC_I64))
        return problem;
  }
  if (const auto &collective = entry.collective;
      collective && !(isTensor(entry, collective->from) && isTensor(entry, collective->to)))
    return "a collective names something other than tensors";
  if (Problem problem = entry.chooser ? checkExpr(entry, *entry.chooser, HKC_I64) : nullptr)
    return problem;
  for (const Requirement &requirement : entry.requirements)
    if (Problem problem = checkExpr(entry, requirement.condition, HKC_BOOL))
      return problem;
  return nullptr;
}

Problem checkArgument(const Entry &entry, const Variant &variant, const LaunchArgument &argument) {
  using Kind = LaunchArgument::Kind;
  const Facts &facts = variant.facts;
  if (argument.kind == Kind::Bound)
    return size_t(argument.dim) < 3 * variant.grid.size() ? nullptr
                                                          : "a bound names a missing range";
  if (argument.kind == Kind::Workgroups || argument.kind == Kind::World)
    return nullptr;
  if (argument.kind == Kind::Duties)
    return argument.dim == 0 || argument.dim == 1 ? nullptr : "a launch's duties have two words";
  if (argument.parameter >= entry.parameters.size() ||
      isTensor(entry, argument.parameter) == (argument.kind == Kind::Value))
    return "a launch argument names the wrong kind of parameter";
  const Parameter &tensor = entry.parameters[argument.parameter];
  if (argument.kind == Kind::Stride && !isDim(tensor, argument.dim))
    return "a stride names a missing dimension";
  if (argument.kind != Kind::TensorMap)
    return nullptr;
  const std::vector<int32_t> &dims = argument.mapDims;
  if (dims.empty() || dims.size() > mostMapDims || dims.size() != argument.box.size() ||
      !std::ranges::all_of(dims, [&](int dim) { return isDim(tensor, dim); }))
    return "a tensor map has wrong dimensions";
  if (int bytes = argument.swizzleBytes; bytes != 0 && bytes != 32 && bytes != 64 && bytes != 128)
    return "a tensor map has an unknown swizzle";
  if (argument.parameter >= facts.tensors.size() || !facts.tensors[argument.parameter].aligned ||
      facts.tensors[argument.parameter].unitDim != dims.front())
    return "a tensor map's tensor is not assumed aligned, with unit stride innermost";
  return nullptr;
}

Problem checkTask(const Entry &entry, const Task &task) {
  if (task.pointsAtOnce < 1 || task.pointsAtOnce > mostThreads)
    return "a task cannot be run";
  for (const Access &access : task.accesses)
    if (!isTensor(entry, access.parameter) ||
        (access.streamDim && (*access.streamDim >= access.indices.size() ||
                              entry.parameters[access.parameter].isWritten())) ||
        access.indices.size() != entry.parameters[access.parameter].shape.size() ||
        std::ranges::any_of(access.indices,
                            [&](uint32_t node) { return node >= task.indices.nodes.size(); }))
      return "a task has a wrong access";
  return checkNodes(entry, task.indices, 1);
}

Problem checkVariant(const Entry &entry, const Variant &variant) {
  if (Problem problem = variant.task ? checkTask(entry, *variant.task) : nullptr)
    return problem;
  if (variant.threads < 1 || variant.threads > mostThreads || variant.dynamicSharedBytes < 0 ||
      variant.workgroupsPerUnit < 0 || variant.roles < 1 || variant.clusterSize < 1 ||
      variant.clusterSize > largestCluster)
    return "a variant has an impossible launch";
  for (size_t i = 0; i < variant.facts.tensors.size(); ++i) {
    const TensorFacts &facts = variant.facts.tensors[i];
    if (facts == TensorFacts{})
      continue;
    if (!isTensor(entry, i) ||
        ((facts.unitDim != -1 || facts.aligned) && !isDim(entry.parameters[i], facts.unitDim)))
      return "a fact names a missing tensor or dimension";
  }
  for (const Expr &condition : variant.conditions)
    if (Problem problem = checkExpr(entry, condition, HKC_BOOL))
      return problem;
  for (const GridRange &range : variant.grid)
    for (const Expr *bound : {&range.lower, &range.upper, &range.step})
      if (Problem problem = checkExpr(entry, *bound, HKC_I64))
        return problem;
  for (const LaunchArgument &argument : variant.arguments)
    if (Problem problem = checkArgument(entry, variant, argument))
      return problem;
  return nullptr;
}

/// Leaves in `rank` how many dimensions the last view has.
Problem checkViews(const Entry &caller, const Call::Argument &argument, size_t counters,
                   size_t &rank) {
  rank = argument.tensor ? caller.parameters[*argument.tensor].shape.size() : 0;
  for (const View &view : argument.views) {
    std::vector<const Expr *> parts;
    bool fits = true;
    if (view.kind == View::Kind::Slice) {
      fits = view.slices.size() == rank;
      rank = std::ranges::count(view.slices, true, &Slice::isKept);
      for (const Slice &slice : view.slices)
        parts.insert(parts.end(), {&slice.start, &slice.count, &slice.step});
    } else if (view.kind == View::Kind::Reshape) {
      rank = view.shape.size();
      for (const Expr &size : view.shape)
        parts.push_back(&size);
    } else {
      fits = view.order.size() == rank;
      for (uint32_t dim = 0; fits && dim < rank; ++dim)
        fits = std::ranges::count(view.order, dim) == 1;
    }
    if (!argument.tensor || !fits || rank > HKC_MAX_RANK)
      return "a view does not match its tensor";
    for (const Expr *part : parts)
      if (Problem problem = checkExpr(caller, *part, HKC_I64, counters))
        return problem;
  }
  return nullptr;
}

Problem checkLoops(const Entry &caller, std::span<const uint32_t> loops) {
  if (loops.size() > deepestLoops)
    return "loops nest too deeply";
  for (size_t depth = 0; depth < loops.size(); ++depth) {
    if (loops[depth] >= caller.loops.size())
      return "a call names a missing loop";
    const Loop &loop = caller.loops[loops[depth]];
    std::vector<HkcType> types;
    for (const Call::Argument &element : loop.elements) {
      size_t rank = 0;
      if (!loop.isBranch || !element.tensor || !isTensor(caller, *element.tensor) ||
          checkViews(caller, element, depth, rank) || rank != 0)
        return "a loop reads something other than an element of a tensor";
      types.push_back(caller.parameters[*element.tensor].type);
    }
    for (const Expr *bound : {&loop.lower, &loop.upper, &loop.step})
      if (Problem problem = checkExpr(caller, *bound, HKC_I64, depth, types))
        return problem;
  }
  return nullptr;
}

Problem checkJumps(const Entry &entry) {
  uint32_t place = 0;
  for (const Jump &jump : entry.jumps) {
    if (Problem problem = checkLoops(entry, jump.loops))
      return problem;
    if (jump.place < std::exchange(place, jump.place) || place > entry.calls.size() ||
        std::ranges::all_of(jump.loops, [&](uint32_t loop) { return entry.loops[loop].isBranch; }))
      return "a jump is out of order, or in no loop";
  }
  return entry.readsElements() && !(entry.isProgram && entry.variants.empty())
             ? "only a program of separate launches can read elements"
             : nullptr;
}

Problem checkCall(const Entry &caller, const Entry &callee, const Call &call) {
  if (Problem problem = checkLoops(caller, call.loops))
    return problem;
  if (callee.readsElements())
    return "a program that reads elements is called by another";
  if ((caller.isPersistent() && callee.isProgram) ||
      std::ranges::any_of(callee.variants, [&](const Variant &variant) {
        return variant.task.has_value() != caller.isPersistent();
      }))
    return "a persistent program and its tasks do not match";
  if (call.share < 1)
    return "a call has no share of the device";
  if (call.arguments.size() > callee.parameters.size())
    return "a call has too many arguments";
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const Call::Argument &argument = call.arguments[i];
    const Parameter &parameter = callee.parameters[i];
    if (argument.tensor && (!parameter.isTensor() || !isTensor(caller, *argument.tensor)))
      return "a call passes a wrong tensor";
    if (argument.tensor && parameter.isWritten() &&
        !caller.parameters[*argument.tensor].isWritten())
      return "a call writes a read-only tensor";
    if (size_t rank = 0; Problem problem = checkViews(caller, argument, call.loops.size(), rank))
      return problem;
    if (!argument.value)
      continue;
    if (parameter.isTensor())
      return "a call passes a scalar for a tensor";
    if (Problem problem = checkExpr(caller, *argument.value, parameter.type, call.loops.size()))
      return problem;
  }
  return nullptr;
}

struct Reach {
  int depth = 0;
  uint64_t calls = 1;
};

/// `reaches` has an element for each earlier entry, and gains one.
Problem checkEntry(const Target &target, const Entry &entry, std::vector<Reach> &reaches) {
  if (Problem problem = checkSignature(entry))
    return problem;
  if (Problem problem = checkJumps(entry))
    return problem;
  if (entry.isProgram ? entry.variants.size() > 1 : !entry.calls.empty())
    return "a program has several variants, or a kernel has calls";
  for (const Variant &variant : entry.variants) {
    if (uint32_t domains = variant.domains.value_or(0); entry.isProgram != (domains > 0) ||
                                                        domains > mostDomains ||
                                                        (variant.task && !entry.isInternal))
      return "a variant is of the wrong kind for its entry";
    if (Problem problem = checkVariant(entry, variant))
      return problem;
  }
  std::vector<Call> calls = entry.calls;
  for (const Variant &variant : entry.variants)
    if (variant.call) {
      if (entry.isProgram || variant.task || variant.call->team || variant.call->meets)
        return "only a kernel that is launched alone can be split";
      calls.push_back(*variant.call);
    }
  Reach reach;
  for (const Call &call : calls) {
    if (call.callee >= reaches.size())
      return "a call names an entry that does not come before it";
    if (Problem problem = checkCall(entry, target.entries[call.callee], call))
      return problem;
    reach.depth = std::max(reach.depth, reaches[call.callee].depth + 1);
    reach.calls += reaches[call.callee].calls;
    if (reach.depth > deepestNesting || reach.calls > mostCalls)
      return "a program makes too many calls";
  }
  reaches.push_back(reach);
  return nullptr;
}

} // namespace

Status verify(const Manifest &manifest) {
  if (manifest.targets.empty())
    return fail(HKC_ERROR_BUNDLE, "the bundle is invalid: it has no target");
  for (const Target &target : manifest.targets) {
    std::vector<Reach> reaches;
    for (const Entry &entry : target.entries)
      if (Problem problem = checkEntry(target, entry, reaches))
        return fail(HKC_ERROR_BUNDLE, "the bundle is invalid: in '", entry.name, "' for ",
                    target.name, ", ", problem);
  }
  return {};
}

bool Entry::readsElements() const {
  return std::ranges::any_of(loops, [](const Loop &loop) { return !loop.elements.empty(); });
}

std::optional<uint32_t> Entry::findParameter(std::string_view parameterName) const {
  auto found = std::ranges::find(parameters, parameterName, &Parameter::name);
  if (found == parameters.end())
    return std::nullopt;
  return found - parameters.begin();
}

Status Target::findEntry(std::string_view entryName, const Entry *&entry) const {
  bool hasProgram =
      std::ranges::any_of(entries, [](const Entry &e) { return e.isProgram && !e.isInternal; });
  std::vector<const Entry *> matches;
  std::string names;
  for (const Entry &candidate : entries) {
    if (candidate.isInternal)
      continue;
    names += concat(names.empty() ? "" : ", ", "'", candidate.name, "'");
    if (entryName.empty() ? candidate.isProgram == hasProgram : candidate.name == entryName)
      matches.push_back(&candidate);
  }
  if (names.empty())
    return fail(HKC_ERROR_NOT_FOUND, "the bundle has no kernel or program");
  if (entryName.empty() && matches.size() != 1)
    return fail(HKC_ERROR_NOT_FOUND, "name one of the bundle's entries: ", names);
  if (matches.empty())
    return fail(HKC_ERROR_NOT_FOUND, "the bundle has no '", entryName, "'; it has ", names);
  entry = matches.front();
  return {};
}

} // namespace hkc::bundle
