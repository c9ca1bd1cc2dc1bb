// Follows a launch's inputs back through the launches before it.

#include "Profile/Feeders.h"

#include <algorithm>
#include <ranges>

namespace hkc::sim {

/// In vector instructions: some ten seconds of one core.
constexpr double effortBudget = 200e6;

static double getEffort(const Profile &profile) {
  constexpr double accessEffort = 6, flopsPerEffort = 1000;
  double effort = profile.flops / flopsPerEffort;
  for (const Instruction &in : profile.code->getInstructions())
    effort += profile.counts[in.index].executions * (in.unit >= Unit::Lds ? accessEffort : 1);
  return effort;
}

std::vector<const Profile *> findFeeders(std::span<const Profile> profiles, const Profile &reader) {
  std::vector<const Profile *> feeders;
  // What runs in full needs all its inputs.
  bool runsInFull = !reader.skipsArithmetic || reader.missesOwnWrites;
  std::vector<Range> needed = runsInFull ? reader.footprints.inputs : reader.footprints.steering;
  if (reader.missesOwnWrites)
    feeders.push_back(&reader);
  for (const Profile &writer : profiles.first(&reader - profiles.data()) | std::views::reverse)
    if (writer.skipsArithmetic && overlap(needed, writer.footprints.outputs)) {
      feeders.push_back(&writer);
      std::ranges::copy(writer.footprints.inputs, std::back_inserter(needed));
    }
  return feeders;
}

bool Feeders::extend(std::span<const Profile> profiles, bool amongRanks) {
  size_t known = numbers.size();
  for (const Profile &reader : profiles) {
    std::vector<const Profile *> feeders = findFeeders(profiles, reader);
    std::erase_if(feeders, [&](const Profile *feeder) { return contains(*feeder); });
    double more = 0;
    // Ranks run one after another, so one that really waited for the next would wait for ever.
    bool mayWait = false;
    for (const Profile *feeder : feeders) {
      more += getEffort(*feeder);
      mayWait |=
          amongRanks && std::ranges::any_of(feeder->code->getInstructions(), &Instruction::sc1);
    }
    if (mayWait || effort + more > effortBudget)
      continue;
    effort += more;
    for (const Profile *feeder : feeders) {
      numbers.insert(feeder->number);
      std::ranges::copy(feeder->footprints.inputs, std::back_inserter(inputs));
    }
  }
  return numbers.size() > known;
}

} // namespace hkc::sim
