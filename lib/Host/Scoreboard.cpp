// Progress, resumption and the result of a search for schedules.

#include "hkc/Host/Errors.h"
#include "hkc/Host/Tuning.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <csignal>

using namespace llvm;
using namespace hkc;

std::string hkc::scheduleBlock(StringRef kernel, StringRef target, StringRef condition,
                               StringRef directives) {
  std::string block = formatv("schedule {0} on {1}{2}{3} {{\n", kernel, target,
                              condition.empty() ? "" : " when ", condition);
  for (StringRef line : split(directives, '\n'))
    if (!line.trim().empty())
      block += "  " + line.trim().str() + "\n";
  return block + "}\n";
}

static volatile std::sig_atomic_t interrupted = 0;

static std::string describeSizes(const Defines &sizes) {
  auto describe = [](const auto &size) { return size.first + " = " + itostr(size.second); };
  return sizes.empty() ? "the given arguments" : join(map_range(sizes, describe), ", ");
}

static std::string describeTime(double seconds) { return formatv("{0:F2} us", seconds * 1e6); }

Scoreboard::Scoreboard(std::string target, std::string method, bool restart)
    : target(std::move(target)), method(std::move(method)), restart(restart) {
  std::signal(SIGINT, [](int) {
    interrupted = 1;
    std::signal(SIGINT, SIG_DFL); // A second one does not wait for the candidate at hand.
  });
}

Scoreboard::~Scoreboard() { std::signal(SIGINT, SIG_DFL); }

void Scoreboard::begin(const SizePoint &point, const Arguments &arguments,
                       const Tolerance &tolerance) {
  std::string settings = formatv("{0} {1:E} {2}", method, tolerance.noise, tolerance.quantizes);
  for (bundle::Word value : arguments.binding().values)
    settings += " " + utostr(value);
  std::vector<StringRef> parts{settings};
  for (size_t i = 0; i < arguments.list().size(); ++i)
    if (const Tensor *tensor = arguments.tensor(i))
      parts.emplace_back(tensor->bytes().data(), tensor->bytes().size());
  rounds.push_back({.point = point, .key = Cache::keyOf(parts)});
  errs() << formatv("tuning {0} at {1}; times are {2}\n", arguments.entry().name,
                    describeSizes(point.sizes), method);
}

Error Scoreboard::show(StringRef label, const Twine &verdict) {
  errs() << formatv("{0,4}  {1,-48} {2}\n", ++rounds.back().count, label, verdict);
  if (interrupted)
    return fault("interrupted; the same command goes on from here");
  return Error::success();
}

Error Scoreboard::drop(StringRef label, StringRef reason) {
  return show(label, "dropped: " + reason.split('\n').first);
}

Expected<Standing> Scoreboard::score(const Contender &candidate, Judge &judge) {
  Round &round = rounds.back();
  bool isBaseline = !round.baselineSeconds;
  if (isBaseline)
    round.baseline = candidate;

  // A verdict is "+" and a time, or "-" and a reason.
  std::string key = Cache::keyOf({"verdict", round.key, round.baseline.bundle, candidate.bundle});
  std::optional<std::string> known = restart ? std::nullopt : cache.find(key);
  std::string verdict = known.value_or("");
  if (!known) {
    Expected<double> seconds = judge.seconds(candidate, round.baseline, round.baselineSeconds);
    if (!seconds && isBaseline)
      return fault("the schedule to start from fails: " + toString(seconds.takeError()));
    verdict = seconds ? formatv("+{0:E17}", *seconds).str() : "-" + toString(seconds.takeError());
    cache.store(key, verdict);
  }

  double seconds = 0;
  if (!verdict.starts_with('+') || !to_float(verdict, seconds)) {
    HKC_RETURN_IF_ERROR(drop(candidate.label, StringRef(verdict).substr(1)));
    HKC_RETURN_IF_ERROR(judge.checkHealth());
    return Standing::Hopeless;
  }
  // A smaller gain is as likely to be noise.
  constexpr double leastGain = 0.005;
  bool isBest = isBaseline || seconds < round.bestSeconds * (1 - leastGain);
  if (isBaseline)
    round.baselineSeconds = seconds;
  if (isBest) {
    round.best = candidate;
    round.bestSeconds = seconds;
  }
  HKC_RETURN_IF_ERROR(
      show(candidate.label, formatv("{0,12}{1}{2}", describeTime(seconds), isBest ? "  best" : "",
                                    known ? "  (from an earlier run)" : "")));
  constexpr double hopelessRatio = 1.5;
  if (isBest)
    return Standing::Best;
  return seconds > round.bestSeconds * hopelessRatio ? Standing::Hopeless : Standing::Behind;
}

std::string Scoreboard::winners() const {
  std::string text = "// Times are " + method + ".\n";
  std::map<std::string, std::vector<std::pair<std::string, std::string>>> blocks;
  for (const Round &round : rounds) {
    if (!round.baselineSeconds)
      continue;
    text += formatv("// At {0}: {1}, from {2}.\n", describeSizes(round.point.sizes),
                    describeTime(round.bestSeconds), describeTime(*round.baselineSeconds));
    for (const auto &[kernel, directives] : round.best.schedules) {
      auto found = round.point.conditions.find(kernel);
      std::string condition = found == round.point.conditions.end() ? "" : found->second;
      // A kernel that lacks a size cannot tell its points apart, and keeps the last, the largest.
      std::erase_if(blocks[kernel], [&](const auto &block) { return block.first == condition; });
      blocks[kernel].emplace_back(condition, directives);
    }
  }
  for (const auto &[kernel, list] : blocks)
    for (const auto *block = list.data(), *end = block + list.size(); block != end; ++block)
      // A block that says what every later one says adds nothing.
      if (block + 1 == end || std::any_of(block + 1, end, [&](const auto &later) {
            return later.second != block->second;
          }))
        text += scheduleBlock(kernel, target, block->first, block->second);
  return text;
}

Error Scoreboard::finish(Error search, const std::string &output) const {
  if (!search)
    return writeFiles({{output.empty() ? "-" : output, winners()}});
  if (!rounds.empty() && rounds.front().baselineSeconds)
    outs() << "// The best so far.\n" << winners();
  return search;
}
