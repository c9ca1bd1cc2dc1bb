// Launches a program as one persistent kernel.

#ifndef HKC_RUNTIME_PERSISTENT_H
#define HKC_RUNTIME_PERSISTENT_H

#include "World.h"
#include "hkc/Bundle/TaskGraph.h"

#include <list>
#include <map>
#include <mutex>

namespace hkc::runtime {

/// What the launches of one program keep.
struct PlanCache {
  using Orders = std::shared_ptr<const std::vector<bundle::StageOrder>>;

  std::mutex mutex;
  /// Task graphs by their keys, the last to be used first.
  std::list<std::pair<std::vector<bundle::Word>, Orders>> graphs;
  /// A captured launch copies its plan from here whenever it is replayed, or from the device's
  /// copy.
  std::map<std::vector<uint64_t>, void *> captured;
};

/// The most device memory that the plan of this launch can take.
Status measurePlan(const bundle::Target &target, const bundle::Binding &program, size_t &bytes);

/// Checks every call, copies the plan, and launches. The temps have their addresses.
Status launchPersistent(HkcDevice &device, const bundle::Target &target, const Step &whole,
                        const HkcWorld *world, HkcStream stream, PlanCache &cache);

} // namespace hkc::runtime

#endif
