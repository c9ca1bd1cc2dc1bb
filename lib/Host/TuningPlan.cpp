// A folder of candidates: `plan.json`, and a bundle for each candidate.

#include "hkc/Host/Errors.h"
#include "hkc/Host/Tuning.h"
#include "hkc/Support/Text.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace hkc;

static constexpr int planVersion = 1;

static std::string planPath(StringRef folder) { return (folder + "/plan.json").str(); }

static std::string bundlePath(StringRef folder, size_t point, size_t candidate) {
  return formatv("{0}/candidate-{1}-{2}.hkb", folder, point + 1, candidate + 1);
}

Error hkc::addPlanFiles(const TuningPlan &plan, StringRef folder, FileSet &files) {
  auto object = [](const auto &map) {
    json::Object result;
    for (const auto &[key, value] : map)
      result[key] = value;
    return result;
  };
  json::Array points;
  for (const auto &[point, candidates] : plan.points) {
    json::Array listed;
    for (const Contender &candidate : candidates) {
      std::string path = bundlePath(folder, points.size(), listed.size());
      HKC_RETURN_IF_ERROR(claimOutput({path, "--stage"}, FileFormat::Bundle));
      files[path] = candidate.bundle;
      listed.push_back(
          json::Object{{"label", candidate.label}, {"schedules", object(candidate.schedules)}});
    }
    points.push_back(json::Object{{"sizes", object(point.sizes)},
                                  {"conditions", object(point.conditions)},
                                  {"candidates", std::move(listed)}});
  }
  files[planPath(folder)] =
      formatv("{0:2}\n", json::Value(json::Object{{"version", planVersion},
                                                  {"target", plan.target},
                                                  {"arguments", object(plan.assignments)},
                                                  {"noise", plan.tolerance.noise},
                                                  {"quantizes", plan.tolerance.quantizes},
                                                  {"points", std::move(points)}}));
  return claimOutput({planPath(folder), "--stage"}, FileFormat::Plan);
}

namespace hkc {

// llvm::json finds these by their arguments.
static bool fromJSON(const json::Value &value, Contender &candidate, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("label", candidate.label) &&
         fields.map("schedules", candidate.schedules);
}

static bool fromJSON(const json::Value &value, std::pair<SizePoint, std::vector<Contender>> &point,
                     json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("sizes", point.first.sizes) &&
         fields.map("conditions", point.first.conditions) &&
         fields.map("candidates", point.second) && !point.second.empty();
}

} // namespace hkc

static Expected<TuningPlan> readPlan(StringRef folder) {
  auto damaged = [&](Error cause) {
    return fault("'" + planPath(folder) + "' is damaged: " + toString(std::move(cause)));
  };
  HKC_LET(buffer, readFile(planPath(folder)));
  Expected<json::Value> value = parseJson(decodeText(buffer->getBuffer()));
  if (!value)
    return damaged(value.takeError());
  TuningPlan plan;
  int version = planVersion;
  json::Path::Root root;
  json::ObjectMapper fields(*value, root);
  bool complete =
      fields && fields.map("version", version) && fields.map("target", plan.target) &&
      fields.map("arguments", plan.assignments) && fields.map("noise", plan.tolerance.noise) &&
      fields.map("quantizes", plan.tolerance.quantizes) && fields.map("points", plan.points);
  if (version != planVersion)
    return fault("'" + planPath(folder) + "' is from another release of hkc; stage it again");
  if (!complete)
    return damaged(root.getError());
  for (auto [i, point] : enumerate(plan.points))
    for (auto [j, candidate] : enumerate(point.second)) {
      HKC_LET(bundle, readFile(bundlePath(folder, i, j)));
      candidate.bundle = bundle->getBuffer();
    }
  return plan;
}

static Error measurePoint(const TuningPlan &plan, StringRef folder, const SizePoint &point,
                          ArrayRef<Contender> candidates, HkcDevice *device, Scoreboard &board) {
  bundle::Manifest manifest;
  HKC_RETURN_IF_ERROR(toError(bundle::readBundle(candidates.front().bundle, manifest)));
  HKC_LET(entry, findEntry(manifest, plan.target, ""));
  Inputs inputs{plan.assignments, point.sizes, {}};
  for (const bundle::Parameter &parameter : entry->parameters)
    if (parameter.isTensor() && inputs.assignments.contains(parameter.name))
      inputs.assignments[parameter.name].insert(0, folder.str() + "/");
  HKC_LET(arguments, Arguments::bind(*entry, std::move(inputs)));
  HKC_RETURN_IF_ERROR(arguments.fill(/*seed=*/0));

  std::unique_ptr<Judge> judge = createDeviceJudge(device, arguments, plan.tolerance);
  board.begin(point, arguments, plan.tolerance);
  for (const Contender &candidate : candidates)
    HKC_RETURN_IF_ERROR(board.score(candidate, *judge).takeError());
  return Error::success();
}

Error hkc::measurePlan(StringRef folder, StringRef deviceName, bool restart,
                       const std::string &output) {
  HKC_RETURN_IF_ERROR(claimOutput({output, "-o"}, FileFormat::Schedule));
  HKC_LET(plan, readPlan(folder));
  HKC_LET(device, openDevice(deviceName.empty() ? driverOf(plan.target) : deviceName));
  if (hkcDeviceTarget(device) != plan.target)
    return fault("the candidates are for " + plan.target + ", but " + describeDevice(device) +
                 " is " + hkcDeviceTarget(device));
  Scoreboard board(
      plan.target,
      (isSimulator(device) ? "the events of " : "measured on ") + describeDevice(device), restart);
  auto search = [&]() -> Error {
    for (const auto &[point, candidates] : plan.points)
      HKC_RETURN_IF_ERROR(measurePoint(plan, folder, point, candidates, device, board));
    return Error::success();
  };
  return board.finish(search(), output);
}
