// Gathers what `hkc explain` shows as JSON, and wraps it in the page, whose scripts draw it.

#include "hkc/Explain/Explain.h"

#include "Roofline.h"
#include "hkc/Bundle/World.h"
#include "hkc/Host/Errors.h"
#include "hkc/Host/Worlds.h"
#include "hkc/Pipeline/Inspection.h"
#include "hkc/Profile/Profile.h"
#include "hkc/Session/Signatures.h"
#include "hkc/Target/Names.h"
#include "hkc/Variants/Persistent.h"
#include "hkc/Variants/Report.h"

#include "llvm/ADT/StringExtras.h"

using namespace hkc;
using namespace hkc::driver;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
namespace json = llvm::json;

namespace {

constexpr StringRef pageText =
#include "Page/page.html.inc"
    ;
constexpr StringRef styleText =
#include "Page/page.css.inc"
    ;
constexpr StringRef scriptText =
#include "Page/figures.js.inc"
#include "Page/page.js.inc"
    ;

constexpr int formatVersion = 1;

/// Comments and file names need not be UTF-8.
json::Value textOf(StringRef text) { return json::isUTF8(text) ? text.str() : json::fixUTF8(text); }

template <typename Range, typename Function>
json::Array arrayOf(const Range &range, Function convert) {
  json::Array array;
  for (const auto &element : range)
    array.push_back(convert(element));
  return array;
}

/// `[file, line]` for a location, and then for each call that it was inlined at.
json::Array placesOf(mlir::LocationAttr location) {
  json::Array places;
  while (location) {
    if (auto place = location.findInstanceOf<mlir::FileLineColLoc>())
      places.push_back(json::Array{textOf(place.getFilename()), place.getLine()});
    auto call = location.findInstanceOf<mlir::CallSiteLoc>();
    location = call ? mlir::LocationAttr(call.getCaller()) : nullptr;
  }
  return places;
}

json::Value digitsAsJson(ArrayRef<Digit> digits) {
  return arrayOf(digits, [](const Digit &digit) {
    return json::Array{digit.axis.str(), digit.extent, digit.stride};
  });
}

json::Value tileAsJson(const Inspection::Tile &tile) {
  return json::Object{{"name", textOf(tile.name)},
                      {"origin", tile.origin},
                      {"element", tile.element},
                      {"places", placesOf(tile.location)},
                      {"axes", tile.axes},
                      {"text", describeLayout(tile.layout, *tile.location.getContext())},
                      {"registers", digitsAsJson(tile.layout.registers)},
                      {"lanes", digitsAsJson(tile.layout.lanes)},
                      {"waves", digitsAsJson(tile.layout.waves)}};
}

json::Value accessAsJson(const Inspection::Access &access) {
  return json::Object{{"instruction", access.instruction},
                      {"writes", access.writes},
                      {"bytes", access.bytes},
                      {"banks", access.banks},
                      {"lanes", access.lanes},
                      {"offsets", json::Array{access.offsets[0], access.offsets[1]}},
                      {"degrees", json::Array(access.degrees)}};
}

json::Value bufferAsJson(const Inspection::Buffer &buffer) {
  return json::Object{{"name", textOf(buffer.name)},
                      {"element", buffer.element},
                      {"filled_by", buffer.filledBy},
                      {"slots", buffer.slots},
                      {"element_bytes", buffer.elementBytes},
                      {"fixed", buffer.isFixed},
                      {"digits", digitsAsJson(buffer.layout.digits)},
                      {"swizzle", json::Array(buffer.layout.swizzle)},
                      {"accesses", arrayOf(buffer.accesses, accessAsJson)}};
}

json::Value choiceAsJson(const Inspection::Choice &choice) {
  return json::Object{{"directive", textOf(choice.directive)},
                      {"reason", textOf(choice.reason)},
                      {"places", placesOf(choice.setting)}};
}

/// Without a launch, the grid is unknown.
Expected<json::Value> describeKernel(const Instance &instance, const VariantChoice &choice,
                                     const bundle::Binding *launch) {
  HKC_LET(compiled, compileVariant(instance, choice));
  const Instance::Kernel &original = instance.kernels[choice.kernel];
  mlir::OwningOpRef<mlir::ModuleOp> module = instance.expanded.get().clone();
  auto kernel = module->lookupSymbol<tile::KernelOp>(
      mlir::SymbolTable::getSymbolName(original.formOf(choice.scheduleCase)));
  applyCase(kernel, original.cases[choice.scheduleCase]);
  mlir::FailureOr<Inspection> inspection = inspectKernel(
      kernel, compiled.options, launch ? std::optional(ArrayRef(launch->values)) : std::nullopt);
  if (failed(inspection))
    return reported();

  json::Object axes;
  for (const auto &[id, name] : inspection->axisNames)
    axes[id] = textOf(name);
  json::Object described{{"report", reportAsJson(instance, compiled)},
                         {"symbol", compiled.lowered.symbol},
                         {"emitted", textOf(compiled.lowered.source)},
                         {"emitted_places", arrayOf(compiled.lowered.lines, placesOf)},
                         {"assembly", textOf(toolchain::listing(compiled.assembly))},
                         {"axes", std::move(axes)},
                         {"choices", arrayOf(inspection->choices, choiceAsJson)},
                         {"tiles", arrayOf(inspection->tiles, tileAsJson)},
                         {"buffers", arrayOf(inspection->buffers, bufferAsJson)}};
  if (const std::optional<Inspection::Grid> &grid = inspection->grid)
    described["grid"] = json::Object{{"names", grid->names},
                                     {"counts", grid->counts},
                                     {"indices", grid->indices},
                                     {"residents", grid->residents},
                                     {"chiplets", grid->chiplets}};
  return described;
}

/// For each launch, the start of its trace: the waves' names, and `[wave, activity, begin,
/// duration, place]` in nanoseconds, whose activity and place are indices into `words`.
json::Array shortenTrace(const json::Array &events) {
  constexpr size_t mostIntervals = 20'000;
  struct Timeline {
    json::Array waves, words;
    llvm::StringMap<size_t> indices;
    std::multimap<double, json::Array> intervals;
    size_t indexOf(StringRef word) {
      auto [known, isNew] = indices.try_emplace(word, words.size());
      if (isNew)
        words.push_back(word.str());
      return known->second;
    }
  };
  std::map<int64_t, Timeline> timelines;
  for (const json::Value &value : events) {
    const json::Object *event = value.getAsObject();
    const json::Object *details = event ? event->getObject("args") : nullptr;
    if (!details)
      continue;
    Timeline &timeline = timelines[event->getInteger("pid").value_or(0)];
    StringRef name = event->getString("name").value_or("");
    if (name == "thread_name")
      timeline.waves.push_back(details->getString("name").value_or("").str());
    if (std::optional<double> begin = event->getNumber("ts"))
      timeline.intervals.emplace(
          *begin, json::Array{event->getInteger("tid").value_or(1) - 1, timeline.indexOf(name),
                              std::llround(*begin * 1e3),
                              std::llround(event->getNumber("dur").value_or(0) * 1e3),
                              timeline.indexOf(details->getString("line").value_or(""))});
  }
  json::Array shortened;
  for (auto &[launch, timeline] : timelines) {
    json::Array intervals;
    for (auto &[begin, interval] : timeline.intervals)
      if (intervals.size() < mostIntervals / timelines.size() + mostIntervals / 10)
        intervals.push_back(std::move(interval));
    shortened.push_back(json::Object{{"waves", std::move(timeline.waves)},
                                     {"words", std::move(timeline.words)},
                                     {"intervals", std::move(intervals)}});
  }
  return shortened;
}

Error addEstimates(const ProfileRequest &request, json::Object &data) {
  HKC_LET(texts, profileTexts(request));
  HKC_LET(profile, parseJson(texts.json));
  HKC_LET(trace, parseJson(texts.trace));
  const json::Array *events =
      trace.getAsObject() ? trace.getAsObject()->getArray("traceEvents") : nullptr;
  if (!events || !profile.getAsObject())
    return fault("the simulator's profile is damaged");
  profile.getAsObject()->erase("instructions");
  if (json::Array *launches = profile.getAsObject()->getArray("launches"))
    for (json::Value &value : *launches)
      if (json::Object *launch = value.getAsObject())
        (*launch)["roofline_svg"] = drawRoofline(*launch);
  data["profile"] = std::move(profile);
  data["timelines"] = shortenTrace(*events);
  return Error::success();
}

/// The variants that these arguments take, and what the simulator makes of them.
Error addLaunches(const Instance &instance, const Arguments &arguments,
                  const ProfileRequest &request, json::Object &data) {
  HKC_LET(code, compileFor(instance, arguments.binding()));
  HKC_LET(launches, launchesOf(instance, arguments.binding()));
  json::Array kernels;
  llvm::DenseSet<std::pair<size_t, size_t>> shown;
  for (Launch &launch : launches) {
    if (instance.kernels[launch.choice.kernel].cases[launch.choice.scheduleCase].call ||
        !shown.insert({launch.choice.kernel, launch.choice.scheduleCase}).second)
      continue;
    for (const bundle::Variant &variant :
         code.manifest.targets.front().entries[launch.choice.kernel].variants)
      launch.choice.facts.narrow &= variant.facts.narrow;
    HKC_LET(kernel, describeKernel(instance, launch.choice, &launch.binding));
    kernels.push_back(std::move(kernel));
  }
  data["kernels"] = std::move(kernels);
  if (request.chip.empty()) {
    data["no_estimate"] = "The simulator has only AMD's chips.";
  } else if (Error error = addEstimates(request, data)) {
    std::string why = toString(std::move(error));
    warn("the page has no estimates: " + why);
    data["no_estimate"] = textOf("The simulator could not run it: " + why);
  }
  return Error::success();
}

/// The fastest variants, for a command line that gives no sizes.
Error addKernels(const Instance &instance, json::Object &data) {
  json::Array kernels;
  for (auto [index, kernel] : llvm::enumerate(instance.kernels)) {
    if (!kernel.op || kernel.isDerived)
      continue;
    VariantChoice fastest{index, kernel.cases.size() - 1, bundleFacts(instance, index).front()};
    HKC_LET(described, describeKernel(instance, fastest, nullptr));
    kernels.push_back(std::move(described));
  }
  data["kernels"] = std::move(kernels);
  return Error::success();
}

/// The sizes and scalars that have no value, if the command line gives no arguments at all.
std::vector<std::string> findMissing(const bundle::Entry &entry, const Assignments &assignments) {
  std::vector<std::string> missing;
  for (const bundle::Parameter &parameter : entry.parameters)
    if (assignments.empty() && !parameter.isTensor() && !parameter.defaultValue &&
        !bundle::namesRank(parameter.name))
      missing.push_back(parameter.name + (parameter.role == HKC_ROLE_SIZE ? "=INT" : "=VALUE"));
  return missing;
}

std::string renderPage(json::Object data) {
  // In a script element only `<` can end the text, and in JSON it stands only inside strings.
  std::string text = llvm::formatv("{0}", json::Value(std::move(data)));
  text = llvm::join(llvm::split(text, '<'), "\\u003c");
  std::string page;
  StringRef rest = pageText;
  for (auto [mark, contents] : {std::pair<StringRef, StringRef>{"/*style*/", styleText},
                                {"/*data*/", text},
                                {"/*script*/", scriptText}}) {
    auto [before, after] = rest.split(mark);
    page += before;
    page += contents;
    rest = after;
  }
  return page + rest.str();
}

} // namespace

Error driver::explain(const ExplainRequest &request) {
  std::string chip = request.chip, target = request.target;
  if (!target.empty())
    HKC_RETURN_IF_ERROR(checkTarget(target));
  if (chip.empty())
    chip = defaultChip(target.empty() ? defaultTargetName() : StringRef(target));
  if (!chip.empty()) {
    HKC_LET(own, targetOfChip(chip));
    if (!target.empty() && target != own)
      return usageError(chip + " is " + own + ", not " + target);
    target = own;
  }
  HKC_RETURN_IF_ERROR(claimOutput({request.output, "-o"}, FileFormat::Html));

  Request source = request.source;
  HKC_LET(session, Session::open(source.file));
  Inputs inputs{.assignments = assignmentsOfRank(request.assignments, 0, request.ranks)};
  HKC_RETURN_IF_ERROR(readInputs(*session, source, inputs));
  HKC_LET(instance, session->instantiate(source, target));
  const bundle::Entry &entry = instance.entry();

  HKC_LET(persistent, isPersistent(instance));
  json::Object data{
      {"version", formatVersion},        {"persistent", persistent},
      {"ranks", request.ranks},          {"producer", std::string("hkc ") + hkcVersion()},
      {"entry", textOf(entry.name)},     {"target", target},
      {"chip", StringRef(chip).upper()}, {"is_amd", isAmd(target)}};
  json::Array sizes = arrayOf(entry.constants, [](const bundle::NamedInteger &constant) {
    return json::Array{textOf(constant.name), constant.value};
  });
  if (std::vector<std::string> missing = findMissing(entry, request.assignments);
      !missing.empty()) {
    std::string advice = "add " + llvm::join(missing, " ") + " to the command";
    warn("the page has no grid and no estimates; " + advice);
    data["no_estimate"] = textOf("This needs the arguments: " + advice + ".");
    HKC_RETURN_IF_ERROR(addKernels(instance, data));
  } else {
    HKC_LET(arguments, Arguments::bind(entry, std::move(inputs)));
    for (auto [parameter, value] : llvm::zip(entry.parameters, arguments.binding().values))
      if (parameter.role == HKC_ROLE_SIZE)
        sizes.push_back(json::Array{textOf(parameter.name), int64_t(value)});
    HKC_RETURN_IF_ERROR(addLaunches(instance, arguments,
                                    {.source = request.source,
                                     .assignments = request.assignments,
                                     .chip = chip,
                                     .ranks = request.ranks},
                                    data));
  }
  data["sizes"] = std::move(sizes);

  json::Array files;
  const llvm::SourceMgr &texts = session->texts();
  for (unsigned id = 1; id <= texts.getNumBuffers(); ++id)
    files.push_back(json::Array{textOf(texts.getMemoryBuffer(id)->getBufferIdentifier()),
                                textOf(texts.getMemoryBuffer(id)->getBuffer())});
  data["files"] = std::move(files);
  return writeFiles({{request.output, renderPage(std::move(data))}});
}
