// hkc-fit: holds the cost model against timed schedules, and fits a target's speeds to them.
//
//   hkc-fit propose TARGET PROBLEMS.jsonl COUNT     prints the cheapest candidates of each problem
//   hkc-fit fit TARGET TIMES.jsonl ROUNDS           prints each problem's regret, and new speeds
//
// A problem is a kernel at one set of sizes, and bench/sweep.py writes both files. Every third
// problem is kept out of the fit. The regret is the time of the schedule that the model prices
// lowest, over that of the fastest.

#include "hkc/Frontend/Frontend.h"
#include "hkc/Pipeline/Pipeline.h"
#include "hkc/Scheduler/Space.h"

#include "llvm/Support/LineIterator.h"
#include "llvm/Support/SourceMgr.h"

#include <numeric>

using namespace mlir;
using namespace hkc;

namespace {

struct Problem {
  std::string name;
  Workload work;
  std::vector<Candidate> candidates;
  std::vector<double> times;
  bool isHeldOut = false;

  /// Infinite for a candidate that the model takes not to fit.
  std::vector<double> prices(const Speeds &speeds) const {
    std::vector<double> all;
    for (const Candidate &candidate : candidates) {
      Cost cost = costOf(work, candidate, speeds);
      all.push_back(cost.resident > 0 ? timeOf(Counts<double>{work, candidate, {}}, cost, speeds)
                                      : HUGE_VAL);
    }
    return all;
  }
};

/// A kernel with its sizes pinned, so that its workload has no lengths left.
struct Pinned {
  static std::optional<Pinned> of(const llvm::json::Object &row, StringRef target,
                                  MLIRContext &context) {
    auto file = llvm::MemoryBuffer::getFile(row.getString("file").value_or(""));
    llvm::SourceMgr sources;
    auto unit = file ? SourceUnit::parse(std::move(*file), sources, context) : nullptr;
    FrontendOptions options{.entry = row.getString("kernel").value_or("").str(),
                            .f8IsFnuz = findTarget(target)->f8IsFnuz};
    for (const auto &[name, size] : *row.getObject("sizes"))
      options.defines[name.str()] = size.getAsInteger().value_or(0);
    OwningOpRef<ModuleOp> module = unit ? unit->generate(options) : nullptr;
    if (!module || failed(runPipeline(
                       *module, {.target = {target.str()}, .stopAfter = "hkc-read-directives"})))
      return std::nullopt;
    Kernel kernel = *module->getOps<tile::KernelOp>().begin();
    hoistScalars(kernel);
    std::optional<LoopSplit> split = LoopSplit::of(kernel);
    std::optional<Space> space = Space::of(kernel, split ? &*split : nullptr);
    if (!space)
      return std::nullopt;
    return Pinned{std::move(module), kernel, std::move(*space)};
  }

  StringRef nameOf(const Workload::Axis &axis) const { return kernel.axis(axis.id).getName(); }

  OwningOpRef<ModuleOp> module;
  Kernel kernel;
  Space space;
};

void forEachRow(const llvm::MemoryBuffer &file, function_ref<void(llvm::json::Object &)> visit) {
  for (llvm::line_iterator line(file); !line.is_at_end(); ++line)
    if (auto row = llvm::expectedToOptional(llvm::json::parse(*line));
        row && row->getAsObject() && row->getAsObject()->getObject("sizes"))
      visit(*row->getAsObject());
    else
      llvm::errs() << file.getBufferIdentifier() << ":" << line.line_number()
                   << ": this is no problem\n";
}

void propose(llvm::json::Object &row, StringRef target, size_t count, MLIRContext &context) {
  std::optional<Pinned> pinned = Pinned::of(row, target, context);
  if (!pinned)
    return;
  // Each of the cheapest has the stages and the producer that the model likes, so the first few
  // come with others too.
  constexpr size_t variedShare = 4;
  const Workload &work = pinned->space.work;
  std::vector<Candidate> candidates;
  for (auto [rank, plan] : llvm::enumerate(pinned->space.cheapest({}, count))) {
    candidates.push_back(plan.candidate);
    if (rank >= count / variedShare || !work.hasAtoms())
      continue;
    std::array others{plan.candidate, plan.candidate};
    others[0].stages = plan.candidate.stages > 2 ? plan.candidate.stages - 1 : 3;
    others[1].isProduced = false;
    for (const Candidate &other : others)
      if (!llvm::is_contained(candidates, other) &&
          costOf(work, other, *work.target->speeds).resident > 0)
        candidates.push_back(other);
  }
  for (const Candidate &candidate : candidates) {
    llvm::json::Object tiles;
    for (auto [axis, size] : llvm::zip(work.axes, candidate.sizes))
      tiles.try_emplace(pinned->nameOf(axis), size);
    row["tiles"] = std::move(tiles);
    row["waves"] = candidate.waves;
    row["stages"] = candidate.stages;
    row["fill"] = candidate.fill;
    row["produced"] = candidate.isProduced;
    row["shares"] = llvm::json::Array(candidate.shares);
    row["schedule"] = pinned->space.directivesFor(pinned->kernel, candidate, {});
    llvm::outs() << llvm::json::Value(llvm::json::Object(row)) << "\n";
  }
}

std::vector<Problem> readProblems(const llvm::MemoryBuffer &file, StringRef target,
                                  MLIRContext &context) {
  std::map<std::string, std::pair<std::optional<Pinned>, Problem>> byName;
  forEachRow(file, [&](const llvm::json::Object &row) {
    std::string name =
        llvm::formatv("{0} {1}", row.getString("kernel").value_or(""), *row.get("sizes"));
    auto [entry, isNew] = byName.try_emplace(name);
    auto &[pinned, problem] = entry->second;
    if (isNew)
      pinned = Pinned::of(row, target, context);
    const llvm::json::Object *tiles = row.getObject("tiles");
    if (!pinned || !tiles)
      return;
    if (isNew)
      problem = {name, pinned->space.work};
    Candidate candidate{.waves = row.getInteger("waves").value_or(1),
                        .stages = row.getInteger("stages").value_or(1),
                        .fill = problem.work.splitScope() ? row.getInteger("fill").value_or(0) : 0,
                        .isProduced = row.getBoolean("produced").value_or(false)};
    for (const Workload::Axis &axis : problem.work.axes)
      candidate.sizes.push_back(
          std::max<int64_t>(tiles->getInteger(pinned->nameOf(axis)).value_or(axis.size), 1));
    candidate.shares = pinned->space.usual().candidate.shares;
    if (const llvm::json::Array *shares = row.getArray("shares"))
      for (auto [own, share] : llvm::zip(candidate.shares, *shares))
        own = std::max<int64_t>(share.getAsInteger().value_or(own), 1);
    problem.candidates.push_back(candidate);
    problem.times.push_back(1000 * row.getNumber("microseconds").value_or(0));
  });
  std::vector<Problem> problems;
  for (auto &[name, entry] : byName)
    if (Problem &problem = entry.second; !problem.times.empty()) {
      problem.isHeldOut = problems.size() % 3 == 2;
      problems.push_back(std::move(problem));
    }
  return problems;
}

/// What the fit lessens: the regret of a choice that favours low prices, and the prices' errors
/// among schedules that are any good.
double lossOf(const Problem &problem, const Speeds &speeds) {
  constexpr double sharpness = 30, errorWeight = 0.3;
  std::vector<double> prices = problem.prices(speeds);
  double best = *llvm::min_element(problem.times), lowest = *llvm::min_element(prices);
  double regret = 0, chances = 0, error = 0, weights = 0;
  for (auto [price, time] : llvm::zip(prices, problem.times)) {
    if (std::isinf(price))
      continue;
    double chance = std::pow(lowest / price, sharpness), weight = best / time * best / time;
    regret += chance * std::log(time / best);
    chances += chance;
    error += weight * std::abs(std::log(price / time));
    weights += weight;
  }
  return weights > 0 ? regret / chances + errorWeight * error / weights : 0;
}

using Constants = std::array<double, sizeof(Speeds) / sizeof(double)>;

/// Coordinate descent. A weak pull to the start holds the constants that no problem tests.
Speeds fit(ArrayRef<Problem> problems, Speeds start, int rounds) {
  constexpr double pull = 0.0015;
  const auto first = std::bit_cast<Constants>(start);
  auto loss = [&](const Constants &constants) {
    double sum = 0, count = 0, strain = 0;
    for (const Problem &problem : problems)
      if (!problem.isHeldOut) {
        sum += lossOf(problem, std::bit_cast<Speeds>(constants));
        ++count;
      }
    for (auto [now, then] : llvm::zip(constants, first))
      strain += std::pow(std::log(now / then), 2);
    return sum / count + pull * strain;
  };
  Constants best = first;
  double least = loss(best);
  for (int round = 0; round < rounds; ++round)
    for (size_t which = 0; which < best.size(); ++which)
      for (double sign : {1, -1}) {
        Constants trial = best;
        trial[which] *= std::exp(sign * 0.5 * std::pow(0.85, round));
        if (double own = loss(trial); own < least) {
          std::tie(best, least) = std::pair(trial, own);
          break;
        }
      }
  return std::bit_cast<Speeds>(best);
}

std::vector<double> ranksOf(ArrayRef<double> values) {
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  llvm::sort(order,
             [&](size_t a, size_t b) { return std::pair(values[a], a) < std::pair(values[b], b); });
  std::vector<double> ranks(values.size());
  for (auto [rank, index] : llvm::enumerate(order))
    ranks[index] = double(rank);
  return ranks;
}

/// Spearman's.
double rankCorrelation(ArrayRef<double> a, ArrayRef<double> b) {
  double sum = 0, n = double(a.size());
  for (auto [x, y] : llvm::zip(ranksOf(a), ranksOf(b)))
    sum += (x - y) * (x - y);
  return n > 1 ? 1 - 6 * sum / (n * (n * n - 1)) : 1;
}

void report(ArrayRef<Problem> problems, const Speeds &speeds) {
  auto describe = [](const Candidate &c) {
    return llvm::formatv("{0:$[x]} w{1} s{2} f{3}{4}",
                         llvm::make_range(c.sizes.begin(), c.sizes.end()), c.waves, c.stages,
                         c.fill, c.isProduced ? " p" : "")
        .str();
  };
  std::array<std::vector<double>, 2> regrets, correlations;
  for (const Problem &problem : problems) {
    std::vector<double> prices = problem.prices(speeds);
    size_t chosen = llvm::min_element(prices) - prices.begin(),
           best = llvm::min_element(problem.times) - problem.times.begin();
    regrets[problem.isHeldOut].push_back(problem.times[chosen] / problem.times[best]);
    correlations[problem.isHeldOut].push_back(rankCorrelation(prices, problem.times));
    llvm::outs() << llvm::formatv("{0,-56} regret {1:f2}  takes {2,-18} {3:f1} us, priced {4:f1}; "
                                  "best {5,-18} priced {6:f1}\n",
                                  problem.name, regrets[problem.isHeldOut].back(),
                                  describe(problem.candidates[chosen]),
                                  problem.times[chosen] / 1000, prices[chosen] / 1000,
                                  describe(problem.candidates[best]), prices[best] / 1000);
  }
  for (bool heldOut : {false, true}) {
    std::vector<double> &regret = regrets[heldOut], &correlation = correlations[heldOut];
    if (regret.empty())
      continue;
    llvm::sort(regret);
    llvm::sort(correlation);
    llvm::outs() << llvm::formatv(
        "{0} problems {1}: regret {2:f3} in the median, {3:f2} at worst; rank correlation {4:f2}\n",
        regret.size(), heldOut ? "held out" : "fitted", regret[regret.size() / 2], regret.back(),
        correlation[correlation.size() / 2]);
  }
  for (double constant : std::bit_cast<Constants>(speeds))
    llvm::outs() << llvm::format("%.3g, ", constant);
  llvm::outs() << "\n";
}

} // namespace

int main(int argc, char **argv) {
  unsigned count = 0;
  auto file = llvm::MemoryBuffer::getFile(argc == 5 ? argv[3] : "");
  const Target *target = file ? findTarget(argv[2]) : nullptr;
  if (!target || !target->speeds || StringRef(argv[4]).getAsInteger(10, count) ||
      !llvm::is_contained<StringRef>({"propose", "fit"}, argv[1])) {
    llvm::errs() << "usage: hkc-fit propose TARGET PROBLEMS.jsonl COUNT\n"
                    "       hkc-fit fit TARGET TIMES.jsonl ROUNDS\n";
    return 2;
  }
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.getDiagEngine().registerHandler([](Diagnostic &error) { llvm::errs() << error << "\n"; });
  if (StringRef(argv[1]) == "propose") {
    forEachRow(**file,
               [&](llvm::json::Object &row) { propose(row, target->name, count, context); });
    return 0;
  }
  std::vector<Problem> problems = readProblems(**file, target->name, context);
  report(problems, fit(problems, *target->speeds, int(count)));
  return 0;
}
