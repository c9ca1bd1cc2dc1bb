// Proposes and compiles candidate schedules. A candidate states only what was changed on purpose,
// so that the compiler's defaults adapt the rest to it.

#include "Search.h"

#include "hkc/Host/Errors.h"
#include "hkc/Session/Signatures.h"
#include "hkc/Variants/Report.h"

#include "llvm/ADT/StringExtras.h"

#include <random>

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

Search::Search(Session &session, Request request, const Instance &instance,
               const bundle::Binding &binding, unsigned budget, Accept accept, Refuse refuse)
    : session(session), request(std::move(request)), instance(instance), binding(binding),
      budget(budget), accept(std::move(accept)), refuse(std::move(refuse)),
      fixed(knobsOf(this->request.schedule, instance.signatures.name, session.context())) {
  for (auto [index, kernel] : enumerate(instance.kernels))
    if (kernel.op && !kernel.isDerived && isInSource(kernel.op))
      kernels[sourceName(instance, index)] = kernel.op;
}

Expected<Contender> Search::compile(const Instance &scheduled) const {
  HKC_LET(code, compileFor(scheduled, binding));
  Contender candidate{.bundle = std::move(code.bytes)};
  HKC_LET(launches, launchesOf(scheduled, binding));
  const std::vector<bundle::Entry> &entries = code.manifest.targets.front().entries;
  for (auto [number, launch] : enumerate(launches)) {
    const Instance::Kernel &kernel = scheduled.kernels[launch.choice.kernel];
    const ScheduleCase &taken = kernel.cases[launch.choice.scheduleCase];
    if (kernel.isDerived || !isInSource(kernel.op))
      continue;
    // A split kernel's directives are those of its parts, which are launched next.
    std::string directives =
        entries[launches[number + bool(taken.call)].choice.kernel].variants.front().schedule;
    if (taken.call)
      directives += formatv("loop {0}: parts = {1}\n", taken.splitLoop,
                            taken.call->arguments.back().value->evaluate(launch.binding.values));
    candidate.schedules.emplace(sourceName(scheduled, launch.choice.kernel), directives);
  }
  return candidate;
}

Expected<Standing> Search::trySettings(const std::string &label, const Settings &settings) {
  if (compiled.size() >= budget || !tried.insert(settings).second)
    return Standing::Behind;
  Request changed = request;
  changed.keepsFileSchedule = false;
  changed.schedule.clear();
  for (const auto &[kernel, knobs] : settings)
    changed.schedule += scheduleBlock(kernel, instance.signatures.name, "", printKnobs(knobs));
  changed.schedule += request.schedule;

  std::string reason;
  auto build = [&]() -> Expected<Contender> {
    mlir::ScopedDiagnosticHandler capture(&session.context(), [&](mlir::Diagnostic &message) {
      if (reason.empty() && message.getSeverity() == mlir::DiagnosticSeverity::Error)
        reason = message.str();
    });
    HKC_LET(scheduled, session.instantiate(changed, instance.signatures.name));
    return compile(scheduled);
  };
  Expected<Contender> candidate = build();
  if (!candidate) {
    HKC_RETURN_IF_ERROR(refuse(label, reason + toString(candidate.takeError())));
    return Standing::Hopeless;
  }
  if (!compiled.insert(candidate->schedules).second)
    return Standing::Behind;
  candidate->label = label;
  HKC_LET(standing, accept(*candidate));
  if (standing == Standing::Best) {
    asked = settings;
    for (const auto &[kernel, directives] : candidate->schedules)
      chosen[kernel] = knobsOf(directives, instance.signatures.name, session.context());
  }
  return standing;
}

Search::Settings Search::startingPoint() const {
  // Left open, the other tile sizes would move to make up for a change in one.
  Settings settings = asked;
  for (const auto &[kernel, knobs] : chosen)
    for (const auto &[key, value] : knobs)
      if (StringRef(key).starts_with("tile ") || StringRef(key).ends_with(": parts"))
        settings[kernel][key] = value;
  return settings;
}

std::vector<Search::Move> Search::movesOf(const std::string &kernel, StringRef knob) const {
  std::vector<Move> moves;
  Knobs current = withParts(kernels.lookup(kernel), chosen.at(kernel));
  for (Knobs &change : alternatives(kernels.lookup(kernel), current, knob))
    if (none_of(change, [&](const auto &setting) {
          return fixed.contains(setting.first) && current.at(setting.first) != setting.second;
        }))
      moves.push_back({kernel, std::move(change)});
  return moves;
}

Expected<Standing> Search::tryMoves(Settings settings, ArrayRef<Move> moves) {
  std::vector<std::string> parts;
  for (const Move &move : moves) {
    Knobs &knobs = settings[move.kernel];
    // How waves split and overlap suits one tile, and may be refused for another.
    StringRef first = move.change.begin()->first;
    if (first.starts_with("tile ") || first.starts_with("waves"))
      std::erase_if(knobs, [](const auto &setting) {
        return setting.first.starts_with("waves") || setting.first.ends_with(": overlap");
      });
    for (const auto &[key, value] : move.change) {
      knobs[key] = value;
      parts.push_back(
          formatv("{0}{1} = {2}", kernels.size() > 1 ? move.kernel + ": " : "", key, value));
    }
  }
  return trySettings(join(parts, "; "), settings);
}

Expected<bool> Search::tryKnob(const std::string &kernel, const std::string &knob) {
  Settings base = startingPoint();
  bool gained = false;
  // Past a hopeless number, those further out are no better, and are slow to compile.
  int64_t current = numberIn(withParts(kernels.lookup(kernel), chosen[kernel])[knob]), lowest = 0,
          highest = INT64_MAX;
  for (const Move &move : movesOf(kernel, knob)) {
    int64_t number = move.change.size() == 1 ? numberIn(move.change.at(knob)) : 0;
    if (number < lowest || number > highest)
      continue;
    HKC_LET(standing, tryMoves(base, move));
    gained |= standing == Standing::Best;
    if (standing == Standing::Hopeless && number > 0)
      (number < current ? lowest : highest) = number;
  }
  return gained;
}

Error Search::start() {
  HKC_LET(baseline, compile(instance));
  baseline.label = "as it stands";
  compiled.insert(baseline.schedules);
  HKC_RETURN_IF_ERROR(accept(baseline).takeError());
  for (const auto &[kernel, directives] : baseline.schedules)
    chosen[kernel] = knobsOf(directives, instance.signatures.name, session.context());
  HKC_LET(defaults, trySettings("the defaults", {}));
  bool fileDiffers = compiled.size() > 1;
  if (fileDiffers && defaults != Standing::Best)
    asked = chosen;

  // The cost model's next best come first, and take up to a third of the budget.
  HKC_LET(launches, launchesOf(instance, binding));
  std::set<size_t> seen;
  for (const Launch &launch : launches) {
    size_t kernel = launch.choice.kernel;
    if (instance.kernels[kernel].isDerived || !isInSource(instance.kernels[kernel].op) ||
        !fixed.empty() || !seen.insert(kernel).second)
      continue;
    for (const std::string &directives :
         cheapestSchedules(instance, kernel, launch.binding, budget / 3 / kernels.size())) {
      Settings settings = asked;
      std::string name = sourceName(instance, kernel);
      settings[name].clear();
      Move whole{name, knobsOf(directives, instance.signatures.name, session.context())};
      HKC_RETURN_IF_ERROR(tryMoves(settings, whole).takeError());
    }
  }
  return Error::success();
}

Error Search::descend() {
  HKC_RETURN_IF_ERROR(start());
  for (bool gained = true; std::exchange(gained, false);)
    for (const auto &[kernel, op] : kernels)
      for (const std::string &knob : knobsInOrder(op, withParts(op, chosen[kernel]))) {
        HKC_LET(gainedHere, tryKnob(kernel, knob));
        gained |= gainedHere;
      }
  return Error::success();
}

Error Search::scatter() {
  HKC_RETURN_IF_ERROR(start());
  std::vector<std::vector<Move>> byKnob;
  size_t longest = 0;
  for (const auto &[kernel, op] : kernels)
    for (const std::string &knob : knobsInOrder(op, withParts(op, chosen[kernel])))
      if (std::vector<Move> moves = movesOf(kernel, knob); !moves.empty()) {
        longest = std::max(longest, moves.size());
        byKnob.push_back(std::move(moves));
      }

  // Single changes, the likeliest of every knob first, take up to two thirds of the budget.
  for (size_t rank = 0; rank < longest && compiled.size() * 3 < size_t(budget) * 2; ++rank)
    for (const std::vector<Move> &moves : byKnob)
      if (rank < moves.size())
        HKC_RETURN_IF_ERROR(tryMoves(startingPoint(), moves[rank]).takeError());

  // Many pairs are refused or repeat, and there may be fewer than the budget.
  constexpr uint64_t attemptsPerCandidate = 8;
  std::mt19937 engine; // NOLINT(bugprone-random-generator-seed): a plan is the same every time.
  auto pick = [&](const std::vector<Move> &moves) {
    size_t one = engine() % moves.size(), other = engine() % moves.size();
    return moves[std::min(one, other)];
  };
  for (uint64_t attempt = 0; !byKnob.empty() && attempt < budget * attemptsPerCandidate;
       ++attempt) {
    size_t first = engine() % byKnob.size(), second = engine() % byKnob.size();
    if (first == second)
      continue;
    Move pair[] = {pick(byKnob[std::min(first, second)]), pick(byKnob[std::max(first, second)])};
    HKC_RETURN_IF_ERROR(tryMoves(startingPoint(), pair).takeError());
  }
  return Error::success();
}
