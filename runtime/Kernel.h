// A kernel or program of a bundle, made ready for one device.

#ifndef HKC_RUNTIME_KERNEL_H
#define HKC_RUNTIME_KERNEL_H

#include "Logs.h"
#include "World.h"

#include <atomic>
#include <mutex>

namespace hkc::runtime {
struct PlanCache;
} // namespace hkc::runtime

struct HkcKernel {
  using Status = hkc::bundle::Status;
  using Arguments = std::span<const HkcArgument>;

  /// `entry` is in `target`, which is in `manifest`. Without a device it cannot be launched.
  HkcKernel(std::shared_ptr<const hkc::bundle::Manifest> manifest,
            const hkc::bundle::Target &target, const hkc::bundle::Entry &entry, HkcDevice *device);
  ~HkcKernel();
  HkcKernel(const HkcKernel &) = delete;
  HkcKernel &operator=(const HkcKernel &) = delete;

  /// Comes before any launch.
  Status uploadConstants();
  Status countWorkspaceBytes(Arguments arguments, size_t &bytes) const;
  /// Binds the arguments for one of several ranks.
  Status bindAs(int rank, int ranks, Arguments arguments, hkc::bundle::Binding &binding) const;
  /// Without a workspace, temps are allocated in the stream. Without a world, there is one rank.
  Status launch(Arguments arguments, HkcStream stream,
                std::optional<std::span<char>> workspace = std::nullopt, HkcWorld *world = nullptr);
  Status time(Arguments arguments, int repeats, double &seconds);
  Status runOnHostMemory(Arguments arguments, HkcWorld *world = nullptr);

  const hkc::bundle::Target &target;
  const hkc::bundle::Entry &entry;
  HkcDevice *const device;
  const bool usesWorkspace;
  std::vector<HkcParameter> parameters;

private:
  struct Plan;
  using Step = hkc::runtime::Step;

  /// A variant's code, which is loaded on its first launch.
  struct Code {
    std::atomic<bool> loaded = false;
    hkc::runtime::Function function;
    int perUnit = 0;
  };

  // These need the device to be current.
  Status launchBound(hkc::bundle::Binding &binding, HkcStream stream,
                     std::optional<std::span<char>> workspace, HkcWorld *world = nullptr,
                     bool isOnHostMemory = false);
  Status getLoneWorld(const hkc::bundle::Binding &binding, HkcStream stream, HkcWorld *&world);
  Status getCode(Step &step);
  Status queuePlan(Plan &plan, HkcStream stream);
  /// Queues the steps so far, and then waits for them and reads the elements.
  Status readElements(Plan &plan, std::span<const HkcTensor> elements,
                      std::span<hkc::bundle::Word> values);
  Status runSteps(Plan &plan, HkcStream stream);
  Status planCall(const hkc::bundle::Binding &caller, const hkc::bundle::Call &call,
                  std::span<const hkc::bundle::Word> counters, char *workspace, Plan &plan);
  Status planLaunches(hkc::bundle::Binding &binding, char *workspace, Plan &plan);
  Status run(const Step &step, Plan &plan, HkcStream stream);

  std::shared_ptr<const hkc::bundle::Manifest> manifest;
  std::vector<std::string> declarations;
  /// By entry, then by variant.
  std::vector<std::vector<Code>> code;
  std::mutex loading;
  /// The device's copies of temps that have contents, by parameter.
  std::map<size_t, void *> constants;
  hkc::runtime::Logs logs;
  std::unique_ptr<hkc::runtime::PlanCache> plans;
  /// The index of the rank among the parameters, where it is followed by the number of ranks.
  std::optional<uint32_t> rankIndex;
  /// For launches with no world. Queued work may still use one that a larger one has replaced.
  std::map<HkcStream, HkcWorld::Worlds> loneWorlds;
};

#endif
