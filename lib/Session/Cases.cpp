// Samples the sizes that a kernel may be launched with, has the cost model cover them, and leaves
// the choice among those plans to the launch.

#include "Cases.h"

#include "Formula.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Tasks.h"
#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Host/Errors.h"
#include "hkc/Pipeline/Persistent.h"
#include "hkc/Pipeline/Pipeline.h"
#include "hkc/Scheduler/Space.h"
#include "hkc/Session/Signatures.h"
#include "hkc/Transforms/SplitLoop.h"

#include <random>

using namespace mlir;
using namespace hkc;
using namespace hkc::driver;
using llvm::Error;

namespace {

constexpr int kSamples = 384, kCasesOfTask = 6, kCasesOfJoin = 4;
/// Samples span from 2^this many bytes to 2^that many. What a join reads is bounded by the chip.
constexpr double kLeastLogBytes = 20, kMostLogBytes = 31, kLeastJoinLogBytes = 13,
                 kMostJoinLogBytes = 25, kMostLogParts = 9;
/// A full host is the most common, and one rank has no links.
constexpr std::array kRankCounts = {8, 4, 8, 2, 8, 4, 8, 1};
/// What the temps of a split that a directive asks for may take.
constexpr double kMostTempBytes = 1 << 30;
/// Where no tile size is known, a stretch of a loop is a multiple of this.
constexpr int64_t kUsualGranule = 256;

class Planner {
public:
  Planner(tile::KernelOp original, const Instance &instance, Surroundings surroundings,
          AddProgram addProgram, bundle::Entry &entry)
      : original(original), instance(instance), surroundings(surroundings), addProgram(addProgram),
        entry(entry) {}

  Error addSplits(std::vector<ScheduleCase> &cases) {
    for (const ScheduleCase &own : std::exchange(cases, {})) {
      if (asksForParts(own))
        HKC_RETURN_IF_ERROR(addAskedSplit(own, cases));
      cases.push_back(own);
    }
    return Error::success();
  }

  Error addPriced(std::vector<ScheduleCase> &cases) {
    bool isJoin = original->hasAttr(kSplitFrom);
    // A bundle's persistent kernel holds all the cases of all its tasks.
    bool areAllJoined = surroundings.persistent && instance.mostCases == kCasesAheadOfTime;
    int most = isJoin ? kCasesOfJoin : areAllJoined ? kCasesOfTask : instance.mostCases;
    if (most == 0 || cases.size() > 1 || !prepare(cases.front()))
      return Error::success();
    std::optional<LoopSplit> split;
    if (surroundings.maySplit && !isJoin && !asksForParts(cases.front()))
      split = LoopSplit::of(kernel());
    std::optional<Space> space = Space::of(kernel(), split ? &*split : nullptr);
    if (!space)
      return Error::success();
    Formulas formulas;
    SmallVector<bundle::Expr> exprs;
    SmallVector<Formula> lengths;
    for (Value length : space->work.lengths) {
      HKC_RETURN_IF_ERROR(hostExpression(length).moveInto(exprs.emplace_back()));
      lengths.push_back(max(Formula(formulas, exprs.back()), 0));
    }
    std::vector<Plan> plans = space->cover(sample(*space, exprs, isJoin), most, !isJoin);
    // With no size left to the launch, the scheduler finds any other plan by itself.
    if (plans.empty() || (exprs.empty() && !plans.front().candidate.fill))
      return Error::success();

    std::vector<ScheduleCase> added;
    SmallVector<Formula> prices;
    const Speeds &speeds = *space->work.target->speeds;
    for (const Plan &plan : plans) {
      Counts<Formula> counts{space->work, plan.candidate, lengths};
      prices.push_back(timeOf(counts, plan.cost, speeds) * space->shareOf(plan));
      ScheduleCase &own = added.emplace_back(cases.front());
      own.isAdded = true;
      own.preferred = space->preferenceFor(plan.candidate);
      if (split && plan.candidate.fill)
        HKC_RETURN_IF_ERROR(addCall(*split, counts.parts(), own));
    }
    if (isJoin) {
      added.back().isAdded = false;
    } else {
      const Plan &usual = space->usual();
      prices.push_back(
          timeOf(Counts<Formula>{space->work, usual.candidate, lengths}, usual.cost, speeds) *
          space->shareOf(usual));
      added.push_back(cases.front());
    }
    entry.chooser = Formula::argmin(prices);
    cases = std::move(added);
    return Error::success();
  }

  std::vector<std::string> cheapest(const bundle::Binding &binding, size_t most) {
    if (!prepare({}))
      return {};
    std::optional<LoopSplit> split = surroundings.maySplit ? LoopSplit::of(kernel()) : std::nullopt;
    std::optional<Space> space = Space::of(kernel(), split ? &*split : nullptr);
    if (!space)
      return {};
    Space::Sample lengths;
    for (Value length : space->work.lengths)
      if (auto expr = llvm::expectedToOptional(hostExpression(length)))
        lengths.push_back(std::max(double(int64_t(expr->evaluate(binding.values))), 0.0));
      else
        return {};
    std::vector<std::string> schedules;
    for (const Plan &plan : space->cheapest(lengths, most))
      schedules.push_back(space->directivesFor(kernel(), plan.candidate, lengths));
    return schedules;
  }

private:
  Kernel kernel() { return cast<tile::KernelOp>(module->getBody()->back()); }

  /// Reads the directives of one case, on a copy. What is wrong with them is reported later.
  bool prepare(const ScheduleCase &own) {
    module = isolate(original);
    applyCase(kernel().op, own);
    if (surroundings.persistent)
      markTask(kernel(), findConstants(surroundings.persistent, kernel()));
    ScopedDiagnosticHandler silence(original.getContext(), [](Diagnostic &) {});
    if (failed(runPipeline(*module, {.target = {instance.signatures.name},
                                     .startAfter = "tile-expand",
                                     .stopAfter = "hkc-read-directives"})))
      return false;
    hoistScalars(kernel());
    return true;
  }

  static bool isParts(Attribute setting) {
    return cast<tile::SettingAttr>(setting).getDirective() == "loop" &&
           cast<tile::SettingAttr>(setting).getKey() == "parts";
  }

  bool asksForParts(const ScheduleCase &own) {
    return llvm::any_of(original.getSchedule(), isParts) || llvm::any_of(own.settings, isParts);
  }

  Error addAskedSplit(const ScheduleCase &own, std::vector<ScheduleCase> &cases) {
    if (!prepare(own))
      return Error::success();
    tile::SettingAttr asked;
    for (tile::SettingAttr setting : kernel().settings())
      if (isParts(setting))
        asked = setting;
    int64_t parts = asked ? cast<IntegerAttr>(asked.getValue()).getInt() : 1;
    if (parts == 1)
      return Error::success();
    std::optional<LoopSplit> split = LoopSplit::of(kernel(), asked.getSubject());
    if (!split || !surroundings.maySplit || isBatchInvariant(kernel())) {
      emitError(asked.getPosition())
          << "this loop cannot be split: "
          << (!split ? "it must stand in the grid itself, take its range from sizes, and only add "
                       "to what it carries or take extremes"
              : !surroundings.maySplit
                  ? "its kernel is a task, or runs together with others or on several ranks"
                  : "'batch = invariant' forbids that");
      return reported();
    }
    ScheduleCase added = own;
    added.isAdded = true;
    HKC_RETURN_IF_ERROR(addCall(*split, double(parts), added));
    // The temps must be small, as their kernels assume.
    Formulas formulas;
    Formula bytes = 0;
    for (auto temp : lastProgram.getOps<tile::TempOp>()) {
      Formula size = block::bytesOf(temp.getType());
      for (Value dim : temp.getSizes()) {
        HKC_LET(length, hostExpression(dim));
        for (bundle::Node &node : length.nodes)
          if (node.op == bundle::Op::Parameter && node.value == entry.parameters.size())
            node = {.value = uint64_t(parts)};
        size = size * Formula(formulas, length);
      }
      bytes = bytes + size;
    }
    using bundle::Expr;
    Expr fits = Expr::apply(bundle::Op::Eq, HKC_BOOL,
                            {min(bytes / kMostTempBytes, 1).truncated(), Expr::constant(0)});
    added.condition =
        own.condition ? Expr::apply(bundle::Op::And, HKC_BOOL, {*own.condition, fits}) : fits;
    cases.push_back(std::move(added));
    return Error::success();
  }

  Error addCall(const LoopSplit &split, Formula parts, ScheduleCase &own) {
    scf::ForOp loop = split.loop;
    int64_t granule = 1;
    if (auto size = loop.getStep().getDefiningOp<tile::SizeOp>()) {
      auto known = (own.preferred ? own.preferred : kernel().schedule())
                       .getTiles()
                       .getAs<IntegerAttr>(size.getAxis());
      int64_t fixed = kernel().axis(size.getAxis()).getSize();
      granule = fixed ? fixed : known ? known.getInt() : kUsualGranule;
    }
    SplitProgram made = splitLoop(kernel(), split, granule, instance.expanded.get(),
                                  own.preferred ? join : tile::KernelOp());
    join = made.join;
    lastProgram = made.program;
    for (tile::KernelOp each : {made.parts, split.spreadsJoin() ? join : tile::KernelOp()})
      if (each && own.preferred)
        each->setAttr(kPreferred, own.preferred);
    own.splitLoop = loop->getAttrOfType<StringAttr>(block::kLoopName).str();
    HKC_LET(index, addProgram(made.program));
    bundle::Call &call = own.call.emplace(bundle::Call{.callee = index});
    for (auto [number, parameter] : llvm::enumerate(entry.parameters)) {
      bundle::Call::Argument &argument = call.arguments.emplace_back();
      if (parameter.isTensor())
        argument.tensor = number;
      else
        argument.value = bundle::Expr::parameter(number, parameter.type);
    }
    call.arguments.push_back({.value = parts.truncated()});
    return Error::success();
  }

  /// The sizes that a `require` sets equal to something, by parameter.
  std::map<size_t, bundle::Expr> tiedSizes() {
    std::map<size_t, bundle::Expr> tied;
    SmallVector<Value> conditions;
    for (auto require : kernel().body().getOps<tile::RequireOp>())
      conditions.push_back(require.getCondition());
    while (!conditions.empty()) {
      Value condition = conditions.pop_back_val();
      if (tile::MapOp both = mapOf(condition, tile::MapKind::And))
        llvm::append_range(conditions, both.getInputs());
      tile::MapOp equal = mapOf(condition, tile::MapKind::Eq);
      for (unsigned side = 0; equal && side < 2; ++side)
        if (auto size = dyn_cast<BlockArgument>(equal.getInputs()[side]))
          if (auto expr = llvm::expectedToOptional(hostExpression(equal.getInputs()[1 - side])))
            tied.try_emplace(size.getArgNumber(), *expr);
    }
    return tied;
  }

  /// For each call of the kernel, the sizes that the program gives it as constants, by parameter.
  std::vector<std::map<size_t, bundle::Expr>> givenSizes() {
    std::vector<std::map<size_t, bundle::Expr>> calls;
    instance.expanded.get().walk([&](tile::CallOp call) {
      if (call.getCallee() != original.getSymName())
        return;
      auto &given = calls.emplace_back();
      for (auto [index, operand] : llvm::enumerate(call->getOperands()))
        if (auto size = constantOf(operand); size && entry.parameters[index].role == HKC_ROLE_SIZE)
          given.try_emplace(index, bundle::Expr::constant(*size));
    });
    calls.resize(std::max<size_t>(calls.size(), 1));
    return calls;
  }

  /// Each sample has proportions of its own, and is scaled to a number of bytes of its own.
  std::vector<Space::Sample> sample(const Space &space, ArrayRef<bundle::Expr> exprs, bool isJoin) {
    constexpr int bisections = 7, digits = 2;
    constexpr double largestLog = 30, leastShare = 0.65;
    std::mt19937 engine; // NOLINT(bugprone-random-generator-seed): a plan is the same every time.
    auto draw = [&] { return double(engine()) / double(std::mt19937::max()); };
    std::vector<Space::Sample> samples(exprs.empty() ? 1 : kSamples);
    std::vector<bundle::Word> sizes(entry.parameters.size());
    std::vector<std::map<size_t, bundle::Expr>> calls = givenSizes();
    for (auto &given : calls)
      given.merge(tiedSizes());
    for (auto [number, lengths] : llvm::enumerate(samples)) {
      const std::map<size_t, bundle::Expr> &tied = calls[number % calls.size()];
      SmallVector<size_t> free;
      for (auto [index, parameter] : llvm::enumerate(entry.parameters))
        if (parameter.role == HKC_ROLE_SIZE && !tied.contains(index))
          free.push_back(index);
      // Sizes are of like magnitude, but one may be 1, much smaller or much larger. Mostly that is
      // the first, which counts rows or requests.
      auto shares =
          llvm::map_to_vector(sizes, [&](auto) { return std::lerp(leastShare, 1.0, draw()); });
      if (double kind = draw(); kind < 0.6 && !free.empty())
        shares[free[draw() < 0.6 ? 0 : engine() % free.size()]] =
            kind < 0.06  ? 0
            : kind < 0.4 ? leastShare * std::sqrt(draw())
                         : 1 + draw();
      // A program is mostly made persistent because it has few of those.
      if (surroundings.persistent && !free.empty() && draw() < 0.7)
        shares[free.front()] = leastShare * draw() / 2;
      double logBytes = isJoin ? std::lerp(kLeastJoinLogBytes, kMostJoinLogBytes, draw())
                               : std::lerp(kLeastLogBytes, kMostLogBytes, draw());
      // A loop has few parts, unless its grid is tiny.
      double parts = std::exp2(1 + kMostLogParts * std::pow(draw(), 2));
      double scale = largestLog / 2;
      for (int round = 2; round <= bisections; ++round) {
        for (auto [size, share] : llvm::zip(sizes, shares)) {
          // Sizes in use have few significant bits.
          double bits = std::min(scale * share, largestLog);
          int exponent = std::max(int(bits) - digits, 0);
          size = bundle::Word(std::exp2(bits - exponent)) << exponent;
        }
        if (std::optional<uint32_t> index = entry.findParameter(kPartsParameter.str());
            index && isJoin)
          sizes[*index] = bundle::Word(parts);
        if (std::optional<uint32_t> index = entry.findParameter(tile::ranksParameter))
          sizes[*index] = kRankCounts[number % kRankCounts.size()];
        for (const auto &[index, expr] : tied)
          sizes[index] = expr.evaluate(sizes);
        lengths = llvm::map_to_vector<4>(exprs, [&](const bundle::Expr &expr) {
          return std::max(double(int64_t(expr.evaluate(sizes))), 1.0);
        });
        double bytes = Counts<double>{space.work, space.usual().candidate, lengths}.footprint();
        scale += std::ldexp(std::log2(bytes) < logBytes ? largestLog : -largestLog, -round);
      }
    }
    return samples;
  }

  tile::KernelOp original;
  const Instance &instance;
  Surroundings surroundings;
  AddProgram addProgram;
  bundle::Entry &entry;
  OwningOpRef<ModuleOp> module;
  tile::KernelOp join;
  tile::ProgramOp lastProgram;
};

} // namespace

Surroundings driver::surroundingsOf(Operation *entry, StringRef target) {
  Surroundings found;
  if (auto program = dyn_cast<tile::ProgramOp>(entry)) {
    // What is wrong with the directive is reported later.
    ScopedDiagnosticHandler silence(entry->getContext(), [](Diagnostic &) {});
    if (findPersistentLaunch(program, target).value_or(tile::SettingAttr()))
      found.persistent = program;
  }
  found.maySplit = !found.persistent;
  entry->walk([&](tile::CallOp call) { found.maySplit &= !call->hasAttr(tile::kTeam); });
  for (tile::ParameterAttr parameter : tile::parametersOf(entry))
    found.maySplit &= parameter.getName() != tile::rankParameter;
  return found;
}

Error driver::addCases(tile::KernelOp kernel, const Instance &instance, Surroundings surroundings,
                       AddProgram addProgram, bundle::Entry &entry,
                       std::vector<ScheduleCase> &cases) {
  if (!findTarget(instance.signatures.name) || kernel->hasAttr(kPreferred))
    return Error::success();
  Planner planner(kernel, instance, surroundings, addProgram, entry);
  HKC_RETURN_IF_ERROR(planner.addSplits(cases));
  return planner.addPriced(cases);
}

std::vector<std::string> driver::cheapestSchedules(const Instance &instance, size_t kernel,
                                                   const bundle::Binding &binding, size_t most) {
  OwningOpRef<ModuleOp> module = isolate(instance.kernels[kernel].op);
  auto bare = cast<tile::KernelOp>(module->getBody()->back());
  bare.setScheduleAttr(ArrayAttr::get(bare.getContext(), {}));
  bundle::Entry entry = instance.signatures.entries[kernel];
  Operation *whole = instance.expanded.get().lookupSymbol(instance.entry().name);
  return Planner(bare, instance, surroundingsOf(whole, instance.signatures.name), nullptr, entry)
      .cheapest(binding, most);
}
