// Sums profiles by instruction, by source line and in all, and formats them.

#include "Profile/Report.h"
#include "Profile/Costs.h"
#include "Profile/Feeders.h"
#include "Profile/Taxes.h"

#include "llvm/Support/JSON.h"

#include <cmath>

using namespace llvm;

namespace hkc::sim {
namespace {

constexpr int formatVersion = 1;
constexpr const char *unitNames[] = {"control", "scalar", "scalar_memory", "vector",
                                     "matrix",  "lds",    "memory"};

struct Totals {
  double mix[std::size(unitNames)] = {};
  Counts counts;
  Traffic traffic;
  double waveSeconds = 0; ///< The launch's time, divided as its waves spend theirs.

  void add(const Profile &profile, const Instruction &in) {
    mix[unsigned(in.unit)] += profile.counts[in.index].executions;
    counts.add(profile.counts[in.index]);
    traffic.add(profile.getTraffic(in));
    waveSeconds += profile.estimate.timing.shares[in.index] * profile.estimate.seconds;
  }
};

template <typename Function>
void forEachExecuted(std::span<const Profile> profiles, Function visit) {
  for (const Profile &profile : profiles)
    for (const Instruction &in : profile.code->getInstructions())
      if (profile.counts[in.index].executions > 0)
        visit(profile, in);
}

struct Summary : Totals {
  double seconds = 0, rooflineSeconds = 0, flops = 0;
  bool isSampled = false, skipsArithmetic = false;
  const Profile *longest = nullptr;

  explicit Summary(std::span<const Profile> profiles) {
    forEachExecuted(profiles,
                    [&](const Profile &profile, const Instruction &in) { add(profile, in); });
    for (const Profile &profile : profiles) {
      seconds += profile.estimate.seconds;
      rooflineSeconds += profile.estimate.rooflineSeconds;
      flops += profile.flops;
      isSampled |= profile.tracedWorkgroups < profile.workgroups || profile.lineSampling > 1;
      skipsArithmetic |= profile.skipsArithmetic;
      if (!longest || profile.estimate.seconds > longest->estimate.seconds)
        longest = &profile;
    }
  }
  double perSecond(double amount) const { return seconds > 0 ? amount / seconds : 0; }
};

using Lines = std::map<std::pair<std::string, unsigned>, Totals>;

Lines sumByLine(std::span<const Profile> profiles) {
  Lines lines;
  forEachExecuted(profiles, [&](const Profile &profile, const Instruction &in) {
    SourceLocation location = profile.code->getLocation(in);
    lines[{location.file, location.line}].add(profile, in);
  });
  return lines;
}

/// File and kernel names come from the code object, and need not be UTF-8.
std::string clean(const std::string &text) {
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

void putCount(json::OStream &out, StringRef name, double count) {
  out.attribute(name, std::llround(count));
}

void putCounts(json::OStream &out, const Totals &totals, bool withZeros) {
  const Traffic &traffic = totals.traffic;
  for (auto [name, count] : {std::pair{"count", totals.counts.executions},
                             {"lds_cycles", totals.counts.ldsCycles},
                             {"requested_bytes", traffic.getBytes(Traffic::L1)},
                             {"used_bytes", traffic.used},
                             {"l2_bytes", traffic.getBytes(Traffic::L2)},
                             {"llc_bytes", traffic.getBytes(Traffic::Llc)},
                             {"hbm_bytes", traffic.getBytes(Traffic::Hbm)}})
    if (withZeros || count > 0)
      putCount(out, name, count);
  // A sampled conflict must not round away.
  putCount(out, "lds_conflict_cycles", std::ceil(totals.counts.conflictCycles));
}

void putMix(json::OStream &out, const Totals &totals) {
  out.attributeObject("mix", [&] {
    for (size_t unit = 0; unit < std::size(unitNames); ++unit)
      putCount(out, unitNames[unit], totals.mix[unit]);
  });
}

void putSummary(json::OStream &out, const Summary &summary) {
  out.attribute("estimated_seconds", summary.seconds);
  out.attribute("estimated_tflops", summary.perSecond(summary.flops) / 1e12);
  out.attribute("roofline_seconds", summary.rooflineSeconds);
  out.attribute("roofline_fraction", summary.perSecond(summary.rooflineSeconds));
  out.attribute("limit", summary.longest ? summary.longest->estimate.limit : "nothing ran");
  out.attribute("sampled", summary.isSampled);
  out.attribute("skipped_arithmetic", summary.skipsArithmetic);
  out.attribute("l1_hit_rate", summary.traffic.getHitRate(Traffic::L1));
  out.attribute("l2_hit_rate", summary.traffic.getHitRate(Traffic::L2));
  out.attribute("llc_hit_rate", summary.traffic.getHitRate(Traffic::Llc));
  putCount(out, "flops", summary.flops);
  putCounts(out, summary, true);
  putMix(out, summary);
}

/// The kernels whose results the launch needed, and did not get.
std::set<std::string> nameFeeders(std::span<const Profile> profiles, const Profile &profile) {
  std::set<std::string> names;
  for (const Profile *feeder : findFeeders(profiles, profile))
    names.insert(clean(feeder->kernel->name));
  return names;
}

void putLaunch(json::OStream &out, std::span<const Profile> profiles, const Profile &profile) {
  out.attribute("kernel", clean(profile.kernel->name));
  out.attribute("lacks_results_of", json::Array(nameFeeders(profiles, profile)));
  putSummary(out, Summary({&profile, 1}));
  out.attribute("workgroups", profile.workgroups);
  out.attribute("traced_workgroups", profile.tracedWorkgroups);
  out.attribute("line_sampling", profile.lineSampling);
  out.attribute("waves", profile.waves);
  out.attribute("workgroups_per_unit", profile.workgroupsPerUnit);
  out.attribute("registers", profile.kernel->registers);
  out.attribute("lds_bytes", profile.ldsBytes);
  out.attribute("clock_hertz", profile.estimate.hertz);
  const Chip &chip = profile.code->getChip();
  double matrixCycles = 0;
  for (const Instruction &in : profile.code->getInstructions())
    matrixCycles += profile.counts[in.index].executions * getCost(in, chip.architecture).matrix;
  double cyclesPerMicrosecond =
      double(chip.computeUnits()) * chip.simdsPerUnit() * chip.peakMegahertz;
  out.attribute("peak_tflops",
                matrixCycles > 0 ? profile.flops / matrixCycles * cyclesPerMicrosecond / 1e6 : 0);
  out.attribute("peak_hbm_bytes_per_second", chip.memoryBytesPerSecond);
  const UnitTiming &timing = profile.estimate.timing;
  out.attributeObject("busy", [&] {
    for (unsigned i = 0; i < ResourceCount; ++i)
      out.attribute(getName(Resource(i), chip), timing.busy[i]);
  });
  out.attributeObject("wave_time", [&] {
    for (unsigned i = 0; i < ActivityCount; ++i)
      out.attribute(getName(Activity(i)), timing.spent[i]);
  });
}

/// Three significant digits and an SI prefix.
std::string scaled(double value, const char *unit = "") {
  static constexpr const char *prefixes[] = {"u", "m", "", "k", "M", "G", "T", "P"};
  int step = value > 0 ? int(std::floor(std::log10(value * 1.0005) / 3)) : 0;
  step = std::clamp(step, *unit == 's' ? -2 : 0, 5);
  return formatText("%.3g%s%s%s", value / std::pow(1000.0, step), *unit ? " " : "",
                    prefixes[step + 2], unit);
}

template <typename Kind, size_t Count>
std::string listShares(const std::array<double, Count> &shares, const auto &...context) {
  std::string text;
  for (size_t i = 0; i < Count; ++i)
    if (shares[i] >= 0.005)
      text += formatText("%s%s %.0f%%", text.empty() ? "" : ", ", getName(Kind(i), context...),
                         100 * shares[i]);
  return text;
}

/// The launches of the first rank, which stand for all.
std::span<const Profile> ofFirstRank(std::span<const Profile> profiles) {
  return profiles.first(std::ranges::count_if(
      profiles, [&](const Profile &profile) { return profile.device == profiles[0].device; }));
}

void putTaxes(json::OStream &out, const Taxes &taxes) {
  out.attribute("launches", taxes.launches);
  out.attribute("launch_seconds", taxes.launchSeconds);
  out.attribute("waiting_seconds", taxes.waitingSeconds);
  out.attribute("round_trip_seconds", taxes.roundTripSeconds);
  putCount(out, "round_trip_bytes", taxes.roundTripBytes);
  putCount(out, "link_bytes", taxes.linkBytes);
}

std::string describeTaxes(const Taxes &taxes) {
  std::string text = formatText(
      "in all: %s for %u launches%s\n", scaled(taxes.seconds, "s").c_str(), taxes.launches,
      taxes.ranks > 1 ? formatText(" on each of %u ranks", taxes.ranks).c_str() : "");
  auto row = [&](const char *label, double seconds, const std::string &detail) {
    text += formatText("  %-12s %8s %3.0f%%  %s\n", label, scaled(seconds, "s").c_str(),
                       100 * seconds / taxes.seconds, detail.c_str());
  };
  row("launches", taxes.launchSeconds, "to start the kernels");
  row("waiting", taxes.waitingSeconds,
      "for other ranks, and for " + scaled(taxes.linkBytes, "B") + " on the links");
  row("round trips", taxes.roundTripSeconds,
      "for " + scaled(taxes.roundTripBytes, "B") + " that pass through memory between kernels");
  return text + "\n";
}

std::string describeLaunch(std::span<const Profile> profiles, const Profile &profile) {
  Summary summary({&profile, 1});
  const Estimate &estimate = profile.estimate;
  const Traffic &traffic = profile.traffic;
  std::string text = formatText("%s on %s, estimated by the simulator\n",
                                profile.kernel->name.c_str(), profile.code->getChip().productName);
  auto row = [&](const char *label, const std::string &value) {
    text += formatText("  %-10s %s\n", label, value.c_str());
  };
  for (const std::string &name : nameFeeders(profiles, profile))
    row("unreliable",
        "its addresses or branches depend on results of " + name + ", which were not computed");
  row("time",
      formatText("%s: %.1f TFLOP/s and %s of HBM, at %.2f GHz",
                 scaled(estimate.seconds, "s").c_str(), summary.perSecond(profile.flops) / 1e12,
                 scaled(summary.perSecond(traffic.getBytes(Traffic::Hbm)), "B/s").c_str(),
                 estimate.hertz / 1e9));
  row("roofline",
      formatText("%.0f%% of its speed (%s)", 100 * summary.perSecond(estimate.rooflineSeconds),
                 scaled(estimate.rooflineSeconds, "s").c_str()));
  row("limit", estimate.limit);
  row("busy", listShares<Resource>(estimate.timing.busy, profile.code->getChip()));
  row("wave time", listShares<Activity>(estimate.timing.spent));
  row("grid", formatText("%lu workgroups of %u waves, %u to a compute unit: %.2f rounds",
                         profile.workgroups, profile.waves, profile.workgroupsPerUnit,
                         double(profile.workgroups) / profile.workgroupsPerUnit /
                             profile.code->getChip().computeUnits()));
  row("traffic", formatText("%s used of %s requested; L2 %s, LLC %s, HBM %s",
                            scaled(traffic.used, "B").c_str(),
                            scaled(traffic.getBytes(Traffic::L1), "B").c_str(),
                            scaled(traffic.getBytes(Traffic::L2), "B").c_str(),
                            scaled(traffic.getBytes(Traffic::Llc), "B").c_str(),
                            scaled(traffic.getBytes(Traffic::Hbm), "B").c_str()));
  row("read hits",
      formatText("L1 %.0f%%, L2 %.0f%%, LLC %.0f%%", 100 * traffic.getHitRate(Traffic::L1),
                 100 * traffic.getHitRate(Traffic::L2), 100 * traffic.getHitRate(Traffic::Llc)));
  row("LDS", formatText("%s cycles, %s of them from bank conflicts",
                        scaled(summary.counts.ldsCycles).c_str(),
                        scaled(summary.counts.conflictCycles).c_str()));
  if (summary.skipsArithmetic || summary.isSampled)
    row("sampling",
        formatText("%s%lu of %lu workgroups; %s",
                   summary.skipsArithmetic ? "arithmetic skipped; " : "", profile.tracedWorkgroups,
                   profile.workgroups,
                   profile.lineSampling > 1
                       ? formatText("one cache line in %u", profile.lineSampling).c_str()
                       : "every cache line"));
  return text;
}

} // namespace

std::string writeJson(std::span<const Profile> profiles) {
  std::string text;
  raw_string_ostream stream(text);
  json::OStream out(stream);
  Taxes taxes = assessTaxes(profiles);
  profiles = ofFirstRank(profiles);
  Summary summary(profiles), whole = summary;
  whole.seconds = taxes.seconds;
  out.object([&] {
    out.attribute("version", formatVersion);
    if (summary.longest)
      out.attribute("chip", summary.longest->code->getChip().name);
    putSummary(out, whole);
    out.attribute("ranks", taxes.ranks);
    out.attributeObject("taxes", [&] { putTaxes(out, taxes); });
    out.attributeArray("launches", [&] {
      for (const Profile &profile : profiles)
        out.object([&] { putLaunch(out, profiles, profile); });
    });
    out.attributeArray("lines", [&] {
      for (const auto &[place, totals] : sumByLine(profiles))
        out.object([&] {
          out.attribute("file", clean(place.first));
          out.attribute("line", place.second);
          out.attribute("time_share", summary.perSecond(totals.waveSeconds));
          putCounts(out, totals, true);
          putMix(out, totals);
        });
    });
    out.attributeArray("instructions", [&] {
      forEachExecuted(profiles, [&](const Profile &profile, const Instruction &in) {
        Totals totals;
        totals.add(profile, in);
        out.object([&] {
          out.attribute("launch", &profile - profiles.data());
          out.attribute("address", in.address);
          out.attribute("text", profile.code->getText(in));
          out.attribute("line", profile.code->getLocation(in).line);
          out.attribute("time_share", summary.perSecond(totals.waveSeconds));
          putCounts(out, totals, false);
        });
      });
    });
  });
  return text + "\n";
}

std::string writeText(std::span<const Profile> profiles) {
  if (profiles.empty())
    return "no kernel ran: the grid is empty\n";
  Taxes taxes = assessTaxes(profiles);
  profiles = ofFirstRank(profiles);
  std::string text;
  for (const Profile &profile : profiles)
    text += describeLaunch(profiles, profile) + "\n";
  Summary summary(profiles);
  if (profiles.size() > 1 || taxes.ranks > 1)
    text += describeTaxes(taxes);

  auto row = [&](std::initializer_list<std::string> cells, const std::string &place) {
    for (const std::string &cell : cells)
      text += formatText("%10s", cell.c_str());
    text += "  " + place + "\n";
  };
  row({"time", "matrix", "vector", "scalar", "LDS", "conflicts", "memory", "requested", "used"},
      "line");
  for (const auto &[place, totals] : sumByLine(profiles)) {
    auto mix = [&](Unit unit) { return scaled(totals.mix[unsigned(unit)]); };
    row({formatText("%.1f%%", 100 * summary.perSecond(totals.waveSeconds)), mix(Unit::Matrix),
         mix(Unit::Vector), mix(Unit::Scalar), mix(Unit::Lds), scaled(totals.counts.conflictCycles),
         mix(Unit::Memory), scaled(totals.traffic.getBytes(Traffic::L1), "B"),
         scaled(totals.traffic.used, "B")},
        place.second ? formatText("%s:%u", place.first.c_str(), place.second) : "(none)");
  }
  return text;
}

std::string writeTrace(std::span<const Profile> profiles) {
  std::string text;
  raw_string_ostream stream(text);
  json::OStream out(stream);
  double start = 0;
  auto writeLaunch = [&](const Profile &profile, int64_t process) {
    auto name = [&](const char *what, unsigned thread, const std::string &value) {
      out.value(json::Object{{"ph", "M"},
                             {"name", what},
                             {"pid", process},
                             {"tid", thread},
                             {"args", json::Object{{"name", value}}}});
    };
    name("process_name", 0, clean(profile.kernel->name) + ": one compute unit (estimated)");
    double microseconds = 1e6 / profile.estimate.hertz;
    unsigned named = 0;
    std::map<uint32_t, std::string> places;
    for (const Interval &interval : profile.estimate.timing.intervals) {
      for (; named <= interval.wave; ++named)
        name("thread_name", named + 1,
             formatText("SIMD %u: slot %u, wave %u", named % profile.code->getChip().simdsPerUnit(),
                        named / profile.waves, named % profile.waves));
      const Instruction &in = profile.code->getInstructions()[interval.instruction];
      auto [place, isNew] = places.try_emplace(in.index);
      if (isNew) {
        SourceLocation location = profile.code->getLocation(in);
        place->second = clean(formatText("%s:%u", location.file.c_str(), location.line));
      }
      // Whole nanoseconds keep neighbours from overlapping once Perfetto has rounded them.
      double begin = std::round((start + interval.begin * microseconds) * 1e3);
      double end = std::round((start + interval.end * microseconds) * 1e3);
      out.object([&] {
        out.attribute("ph", "X");
        out.attribute("name", getName(interval.activity));
        out.attribute("pid", process);
        out.attribute("tid", interval.wave + 1);
        for (auto [key, time] : {std::pair{"ts", begin}, {"dur", end - begin}}) {
          out.attributeBegin(key);
          out.rawValue(formatText("%.0fe-3", time));
          out.attributeEnd();
        }
        out.attribute("args",
                      json::Object{{"first", profile.code->getText(in)}, {"line", place->second}});
      });
    }
    start += profile.estimate.seconds * 1e6;
  };
  out.object([&] {
    out.attribute("version", formatVersion);
    out.attribute("displayTimeUnit", "ns");
    out.attributeArray("traceEvents", [&] {
      for (const Profile &profile : profiles)
        writeLaunch(profile, &profile - profiles.data() + 1);
    });
  });
  return text + "\n";
}

} // namespace hkc::sim
