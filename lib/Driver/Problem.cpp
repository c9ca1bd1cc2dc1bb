// Compiles just in time, for the arguments at hand.

#include "hkc/Driver/Problem.h"

#include "hkc/Bundle/Calls.h"
#include "hkc/Bundle/World.h"
#include "hkc/Host/Cache.h"
#include "hkc/Host/Errors.h"
#include "hkc/Variants/Cubins.h"
#include "hkc/Variants/Persistent.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

Error driver::readInputs(Session &session, Request &request, Inputs &inputs) {
  HKC_LET(info, session.findEntry(request.entry));
  std::map<std::string, Shape> shapes;
  for (const EntryInfo::Parameter &parameter : info.parameters) {
    auto text = inputs.assignments.find(parameter.name);
    if (!parameter.isTensor || !parameter.isRead || text == inputs.assignments.end())
      continue;
    HKC_LET(tensor, TensorPath::parse(text->second, parameter.name).read());
    shapes[parameter.name] = tensor.shape();
    inputs.tensors.emplace(parameter.name, std::move(tensor));
  }
  return inferDefines(session, request, inputs.assignments, shapes);
}

Error driver::inferDefines(Session &session, Request &request, const Assignments &assignments,
                           const std::map<std::string, Shape> &shapes) {
  // Shapes may depend on the number of ranks, and the code must not.
  if (auto ranks = assignments.find(bundle::ranksParameter); ranks != assignments.end())
    (void)StringRef(ranks->second).getAsInteger(10, request.defines[bundle::ranksParameter]);
  HKC_RETURN_IF_ERROR(session.inferDefines(request, shapes).moveInto(request.defines));
  request.defines.erase(bundle::ranksParameter);
  return Error::success();
}

Expected<Problem> driver::loadProblem(Request request, Assignments assignments, StringRef target) {
  HKC_LET(session, Session::open(request.file));
  Inputs inputs{.assignments = std::move(assignments)};
  HKC_RETURN_IF_ERROR(readInputs(*session, request, inputs));
  HKC_LET(instance, session->instantiate(request, target));
  HKC_LET(arguments, Arguments::bind(instance.entry(), std::move(inputs)));
  return Problem{std::move(session), std::move(instance), std::move(arguments)};
}

/// Keeps in `facts` what also holds in `other`.
static void weaken(bundle::Facts &facts, const bundle::Facts &other) {
  facts.narrow &= other.narrow;
  for (auto [mine, theirs] : zip(facts.tensors, other.tensors)) {
    if (mine.unitDim != theirs.unitDim)
      mine.unitDim = -1;
    mine.aligned &= theirs.aligned && mine.unitDim != -1;
    mine.small &= theirs.small;
  }
}

bool driver::implies(const bundle::Facts &strong, const bundle::Facts &weak) {
  bundle::Facts common = weak;
  weaken(common, strong);
  return common == weak;
}

Expected<std::vector<Launch>> driver::launchesOf(const Instance &instance,
                                                 const bundle::Binding &binding) {
  std::vector<Launch> launches;
  auto add = [&](auto &self, size_t kernel, const bundle::Binding &own) -> bundle::Status {
    const bundle::Call *split = nullptr;
    if (!own.entry->isProgram) {
      const std::vector<ScheduleCase> &cases = instance.kernels[kernel].cases;
      auto holds = [&](const ScheduleCase &which) {
        return !which.condition || which.condition->evaluate(own.values) != 0;
      };
      size_t which =
          own.entry->chooser ? bundle::choiceFor(own) : find_if(cases, holds) - cases.begin();
      launches.push_back({{kernel, which}, own});
      split = cases[which].call ? &*cases[which].call : nullptr;
    }
    auto addCall = [&](const bundle::Call &call, std::span<const bundle::Word> counters) {
      bundle::Binding callee;
      HKC_TRY(bundle::bindCall(instance.signatures, own, call, callee, counters));
      return self(self, call.callee, callee);
    };
    return split ? addCall(*split, {}) : bundle::forEachCall(own, addCall);
  };
  // The arguments may have been bound for another schedule.
  bundle::Binding whole = binding;
  whole.entry = &instance.entry();
  HKC_RETURN_IF_ERROR(toError(add(add, instance.kernels.size() - 1, whole)));
  std::map<size_t, bundle::Facts> common;
  for (const Launch &launch : launches) {
    bundle::Facts facts = bundle::deriveFacts(launch.binding);
    weaken(common.try_emplace(launch.choice.kernel, facts).first->second, facts);
  }
  for (Launch &launch : launches)
    launch.choice.facts = common.at(launch.choice.kernel);
  return launches;
}

/// The variants to compile, in the order in which the launcher must try them.
static std::vector<VariantChoice> distinctChoices(const Instance &instance,
                                                  ArrayRef<Launch> launches) {
  std::map<std::pair<size_t, size_t>, VariantChoice> choices;
  for (const Launch &launch : launches) {
    VariantChoice choice = launch.choice;
    choices[{choice.kernel, choice.scheduleCase}] = choice;
    if (instance.servesAllSizes && instance.signatures.entries[choice.kernel].chooser) {
      choice.scheduleCase = instance.kernels[choice.kernel].cases.size() - 1;
      choices[{choice.kernel, choice.scheduleCase}] = choice;
    }
  }
  auto values = make_second_range(choices);
  return {values.begin(), values.end()};
}

/// The IR holds the source, its imports, the defines and the schedule, and with its locations, what
/// goes into the line table.
static std::string cacheKey(const Instance &instance, ArrayRef<VariantChoice> choices) {
  std::string text;
  raw_string_ostream stream(text);
  instance.expanded.get().print(stream,
                                mlir::OpPrintingFlags().enableDebugInfo().printGenericOpForm());
  for (const bundle::NamedInteger &constant : instance.entry().constants)
    stream << formatv("\n{0}={1}", constant.name, constant.value);
  stream << formatv("\n{0} {1}", instance.mostCases, instance.servesAllSizes);
  for (const VariantChoice &choice : choices) {
    stream << formatv("\n{0} {1} {2}", choice.kernel, choice.scheduleCase, choice.facts.narrow);
    for (const bundle::TensorFacts &tensor : choice.facts.tensors)
      stream << formatv(" {0},{1},{2}", tensor.unitDim, tensor.aligned, tensor.small);
  }
  return Cache::keyOf(
      {"bundle", instance.signatures.name, identifyPtxas(instance.signatures.name), text});
}

static Expected<CompiledBundle> compileChoices(const Instance &instance,
                                               ArrayRef<VariantChoice> choices) {
  Cache cache;
  std::string key = cacheKey(instance, choices);
  CompiledBundle result;
  if (std::optional<std::string> bytes = cache.find(key);
      bytes && !bundle::readBundle(*bytes, result.manifest).failed()) {
    result.bytes = std::move(*bytes);
    return result;
  }
  result.manifest = {std::string("hkc ") + hkcVersion(), {instance.signatures}};
  HKC_LET(persistent, isPersistent(instance));
  std::vector<CompiledVariant> variants;
  if (persistent && !choices.empty())
    HKC_RETURN_IF_ERROR(compilePersistent(instance, choices).moveInto(variants));
  else
    for (const VariantChoice &choice : choices)
      HKC_RETURN_IF_ERROR(compileVariant(instance, choice).moveInto(variants.emplace_back()));
  for (CompiledVariant &compiled : variants) {
    const VariantChoice &choice = compiled.choice;
    // For Hopper no smaller schedule has been tried, since only ptxas knows of spills.
    assemble(instance.signatures.name, compiled);
    if (compiled.variant.cubin)
      HKC_RETURN_IF_ERROR(reportSpills(instance, compiled, false));
    // The earlier cases may be missing here, and what is theirs must not fall through.
    if (!instance.servesAllSizes && instance.signatures.entries[choice.kernel].chooser)
      compiled.variant.choice = choice.scheduleCase;
    for (const ScheduleCase &earlier :
         ArrayRef(instance.kernels[choice.kernel].cases).take_front(choice.scheduleCase))
      if (earlier.condition)
        compiled.variant.conditions.push_back(
            bundle::Expr::apply(bundle::Op::Not, HKC_BOOL, {*earlier.condition}));
    result.manifest.targets.front().entries[choice.kernel].variants.push_back(compiled.variant);
  }
  addCubins(result.manifest);
  HKC_RETURN_IF_ERROR(toError(bundle::writeBundle(result.manifest, result.bytes)));
  cache.store(key, result.bytes);
  return result;
}

Expected<CompiledBundle> driver::compileFor(const Instance &instance,
                                            const bundle::Binding &binding) {
  HKC_LET(launches, launchesOf(instance, binding));
  HKC_LET(compiled, compileChoices(instance, distinctChoices(instance, launches)));
  // Whether the grid is narrow is known only once the tile sizes are.
  bool launchable = all_of(launches, [&](const Launch &launch) {
    bundle::Binding withCode = launch.binding;
    withCode.entry = &compiled.manifest.targets.front().entries[launch.choice.kernel];
    const bundle::Variant *variant = nullptr;
    return !bundle::chooseVariant(withCode, variant).failed();
  });
  if (launchable)
    return std::move(compiled);
  for (Launch &launch : launches)
    launch.choice.facts.narrow = false;
  return compileChoices(instance, distinctChoices(instance, launches));
}
