// The search for a schedule at one set of sizes: coordinate descent. It tries the other values of
// one knob, keeps the best, goes on to the next knob, and stops when a whole round gains nothing.

#ifndef HKC_DRIVER_SEARCH_H
#define HKC_DRIVER_SEARCH_H

#include "Knobs.h"
#include "hkc/Driver/Problem.h"
#include "hkc/Host/Tuning.h"

#include "llvm/ADT/MapVector.h"

#include <set>

namespace hkc::driver {

class Search {
public:
  /// Told of each new candidate.
  using Accept = std::function<llvm::Expected<Standing>(const Contender &)>;
  /// Told of each one that the compiler refused.
  using Refuse = std::function<llvm::Error(llvm::StringRef label, llvm::StringRef reason)>;

  /// `request` is what `instance` was made from. Its own schedule is the baseline.
  Search(Session &session, Request request, const Instance &instance,
         const bundle::Binding &binding, unsigned budget, Accept accept, Refuse refuse);

  llvm::Error descend();
  /// In its place, for a judge that is not here to steer: single changes, and then random pairs.
  llvm::Error scatter();

private:
  /// By the kernel's name in the source.
  using Settings = std::map<std::string, Knobs>;
  struct Move {
    std::string kernel;
    Knobs change;
  };

  /// Tries the baseline, the defaults, and what the cost model prices lowest.
  llvm::Error start();
  std::vector<Move> movesOf(const std::string &kernel, llvm::StringRef knob) const;
  /// Whether it gained anything.
  llvm::Expected<bool> tryKnob(const std::string &kernel, const std::string &knob);
  llvm::Expected<Standing> tryMoves(Settings settings, llvm::ArrayRef<Move> moves);
  llvm::Expected<Standing> trySettings(const std::string &label, const Settings &settings);
  llvm::Expected<Contender> compile(const Instance &scheduled) const;
  /// What to keep of the best candidate while changing something else.
  Settings startingPoint() const;

  Session &session;
  Request request;
  const Instance &instance;
  const bundle::Binding &binding;
  unsigned budget;
  Accept accept;
  Refuse refuse;

  /// In the order of their calls.
  llvm::MapVector<std::string, tile::KernelOp, std::map<std::string, unsigned>> kernels;
  Knobs fixed;
  /// What was asked for the best candidate, and all that the compiler then chose.
  Settings asked, chosen;
  std::set<Settings> tried;
  std::set<std::map<std::string, std::string>> compiled;
};

} // namespace hkc::driver

#endif
