// The part of `hkc tune` that needs no compiler: it keeps the score of candidate schedules, times
// them on a card, and prints the winners. `hkc-measure` is this alone.

#ifndef HKC_HOST_TUNING_H
#define HKC_HOST_TUNING_H

#include "hkc/Host/Cache.h"
#include "hkc/Host/Device.h"

namespace hkc {

/// A `schedule` block that can be pasted into the source. `directives` has one to a line.
std::string scheduleBlock(llvm::StringRef kernel, llvm::StringRef target, llvm::StringRef condition,
                          llvm::StringRef directives);

/// One set of sizes to tune for.
struct SizePoint {
  Defines sizes;
  /// By kernel: when its winner applies, given that no earlier point's does. None means always.
  std::map<std::string, std::string> conditions;
};

struct Contender {
  /// What sets it apart.
  std::string label;
  /// By kernel: every choice, one directive to a line.
  std::map<std::string, std::string> schedules;
  std::string bundle;
};

/// How a candidate stands against the best before it. `Hopeless` ones are far slower, or dropped.
enum class Standing : uint8_t { Best, Behind, Hopeless };

/// Gives a candidate's time, or the reason to drop it.
class Judge {
public:
  virtual ~Judge() = default;
  /// The first candidate is the baseline. `baselineSeconds` is its time, once that is known.
  virtual llvm::Expected<double> seconds(const Contender &candidate, const Contender &baseline,
                                         std::optional<double> baselineSeconds) = 0;
  /// Fails if nothing more can be judged.
  virtual llvm::Error checkHealth() { return llvm::Error::success(); }
};

/// Times candidates on a device, alternating with the baseline so that a drifting clock favours
/// none, and drops those whose results differ from the baseline's. `arguments` must be filled.
std::unique_ptr<Judge> createDeviceJudge(HkcDevice *device, const Arguments &arguments,
                                         const Tolerance &tolerance);

/// Shows progress on standard error. Each verdict goes into the compile cache, so a run that was
/// interrupted goes on from where it stopped. While one lives, Ctrl-C ends the search in order.
class Scoreboard {
public:
  /// `method` says where times come from: "measured on cuda:0 (NVIDIA H200)". With `restart`,
  /// earlier verdicts are ignored.
  Scoreboard(std::string target, std::string method, bool restart);
  ~Scoreboard();

  void begin(const SizePoint &point, const Arguments &arguments, const Tolerance &tolerance);
  /// Fails if the search must end.
  llvm::Expected<Standing> score(const Contender &candidate, Judge &judge);
  /// For a candidate that did not compile.
  llvm::Error drop(llvm::StringRef label, llvm::StringRef reason);

  /// Writes the winners to `output`. After a failed search, prints those so far in its place.
  llvm::Error finish(llvm::Error search, const std::string &output) const;

private:
  struct Round {
    SizePoint point;
    std::string key;
    Contender baseline, best;
    std::optional<double> baselineSeconds;
    double bestSeconds = 0;
    int count = 0;
  };
  llvm::Error show(llvm::StringRef label, const llvm::Twine &verdict);
  std::string winners() const;

  std::string target, method;
  bool restart;
  Cache cache;
  std::vector<Round> rounds;
};

/// Candidates that were compiled on one machine, to be timed on another.
struct TuningPlan {
  std::string target;
  /// Scalars, and tensor files relative to the plan's folder.
  Assignments assignments;
  Tolerance tolerance;
  std::vector<std::pair<SizePoint, std::vector<Contender>>> points;
};

/// Claims and adds the plan and its bundles, under `folder`.
llvm::Error addPlanFiles(const TuningPlan &plan, llvm::StringRef folder, FileSet &files);

/// Times the plan in `folder` on a device, and writes the winners to `output`.
llvm::Error measurePlan(llvm::StringRef folder, llvm::StringRef device, bool restart,
                        const std::string &output);

} // namespace hkc

#endif
