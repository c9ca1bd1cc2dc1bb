// What the launches of one run need of each other: room to be resident, duties and agreement.

#include "World.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>

using namespace hkc::bundle;
using namespace hkc::runtime;

std::string hkc::runtime::describeSizes(const Binding &binding) {
  const Entry &entry = *binding.entry;
  std::map<std::string, int64_t> sizes;
  for (const NamedInteger &constant : entry.constants)
    sizes[constant.name] = constant.value;
  for (size_t index = 0; index < entry.parameters.size(); ++index)
    if (entry.parameters[index].role == HKC_ROLE_SIZE)
      sizes[entry.parameters[index].name] = int64_t(binding.values[index]);
  std::string text = entry.name;
  for (const auto &[name, value] : sizes)
    text += concat(text.size() == entry.name.size() ? " with " : ", ", name, " = ", value);
  return text;
}

namespace {

class Signature {
public:
  void add(uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 29;
  }
  uint32_t get() const { return hash * 0xBF58476D1CE4E5B9 >> (64 - flagCountBits); }

private:
  uint64_t hash = 1;
};

} // namespace

size_t hkc::runtime::countTeam(std::span<const Step> steps) {
  size_t count = 1;
  // In a loop, a team's first call follows its last.
  while (count < steps.size() && steps[0].call && steps[count].call && steps[0].call->team != 0 &&
         steps[count].call->team == steps[0].call->team &&
         steps[count].call > steps[count - 1].call)
    ++count;
  return count;
}

bool hkc::runtime::hasDuties(const Variant &variant) {
  return std::ranges::count(variant.arguments, LaunchArgument::Kind::Duties, &LaunchArgument::kind);
}

Status hkc::runtime::fitResident(std::span<Step> steps, const HkcDevice &device, int units,
                                 bool isShared) {
  for (std::span<Step> team; !steps.empty(); steps = steps.subspan(team.size())) {
    team = steps.first(countTeam(steps));
    int64_t shares = 0;
    for (const Step &step : team)
      shares += step.call ? step.call->share : 1;
    for (Step &step : team) {
      const Variant &variant = *step.variant;
      if (variant.residency == Residency::Any || step.planMemory)
        continue;
      // Whichever units the hardware picks, one workgroup for each leaves room for the next kernel.
      bool isAlone = !isShared && team.size() == 1;
      int64_t others = std::ssize(team);
      int64_t room =
          isAlone
              ? int64_t(units) * step.perUnit
              : std::clamp<int64_t>(int64_t(units) * (step.call ? step.call->share : 1) / shares,
                                    units >= others, std::max<int64_t>(units - others + 1, 0));
      if (!isAlone && room > device.chiplets)
        room -= room % device.chiplets;
      int64_t needed = variant.residency == Residency::Points || !variant.loops ? step.points : 1;
      if (int64_t least = std::max<int64_t>(needed, variant.roles); least > room)
        return fail(HKC_ERROR_SHAPE, step.binding->entry->name, ": its ", least,
                    " workgroups wait for each other, and only ", room, " can be resident on ",
                    device.name, isAlone ? "" : " beside the other kernels there",
                    "; use larger tiles, or roles that wait only for other roles");
      step.workgroups =
          std::clamp<int64_t>(std::max<int64_t>(step.workgroups, needed), variant.roles, room);
      // A few workgroups that wait may well wait for a kernel in another stream.
      step.needsWhole = isAlone && step.workgroups > 1 &&
                        (variant.residency == Residency::Points || variant.roles > 1 ||
                         int64_t(step.workgroups) * 4 > units);
    }
  }
  return {};
}

uint64_t hkc::runtime::argumentWord(const Step &step, const LaunchArgument &argument,
                                    const char *heap) {
  const Binding &binding = *step.binding;
  const std::vector<TensorFacts> &facts = step.variant->facts.tensors;
  size_t index = argument.parameter;
  switch (argument.kind) {
  case LaunchArgument::Kind::Pointer:
    return uintptr_t(binding.tensors[index].data);
  case LaunchArgument::Kind::Stride:
    return launchStride(binding.tensors[index], index < facts.size() ? facts[index] : TensorFacts{},
                        argument.dim);
  case LaunchArgument::Kind::Value:
    return binding.values[index];
  case LaunchArgument::Kind::Workgroups:
    return step.workgroups;
  case LaunchArgument::Kind::World:
    return uintptr_t(heap);
  case LaunchArgument::Kind::Duties:
    return std::bit_cast<std::array<uint64_t, 2>>(step.duties)[argument.dim];
  case LaunchArgument::Kind::Bound: {
    const GridRange &range = step.variant->grid[argument.dim / 3];
    return std::array{&range.lower, &range.upper, &range.step}[argument.dim % 3]->evaluate(
        binding.values);
  }
  case LaunchArgument::Kind::TensorMap:
    break;
  }
  return 0;
}

Status HkcWorld::assignDuties(const Binding &binding, std::span<Step> steps) const {
  const Entry &entry = *binding.entry;
  Signature signature;
  for (char letter : entry.name)
    signature.add(letter);
  bool lendsArguments = false;
  for (size_t index = 0; index < entry.parameters.size(); ++index) {
    const Parameter &parameter = entry.parameters[index];
    const HkcTensor &tensor = binding.tensors[index];
    for (size_t dim = 0; dim < parameter.shape.size(); ++dim) {
      signature.add(tensor.shape[dim]);
      signature.add(parameter.isSymmetric && tensor.shape[dim] > 1 ? tensor.strides[dim] : 0);
    }
    if (parameter.isSymmetric && byteRange(tensor).end > 0)
      signature.add(uintptr_t(tensor.data) - uintptr_t(heap));
    lendsArguments |= parameter.isSymmetric && !parameter.isProvided();
  }

  std::vector<std::span<Step>> teams;
  for (size_t count = 0; !steps.empty(); steps = steps.subspan(count)) {
    count = countTeam(steps);
    for (const Step &step : steps.first(count)) {
      const Entry &kernel = *step.binding->entry;
      if (!sharesMemory && step.variant->reachesPeers && !kernel.collective)
        return fail(HKC_ERROR_RANKS, kernel.name,
                    ": it accesses another rank's memory, but the ranks are on several hosts; "
                    "between hosts, only kernels that implement a collective can communicate");
      if (count > 1 && !kernel.messages.empty())
        return fail(HKC_ERROR_ARGUMENT, kernel.name,
                    ": kernels that run together can neither print nor assert");
      // A flag often stands for a tile.
      for (const NamedInteger &size : step.variant->tileSizes)
        signature.add(hasDuties(*step.variant) ? size.value : 0);
    }
    if (hasDuties(*steps[0].variant) && (sharesMemory || !steps[0].binding->entry->collective))
      teams.push_back(steps.first(count));
  }
  for (uint32_t barriers = 0; std::span<Step> &team : teams) {
    Duties duties{.signature = signature.get(),
                  .opens = &team == &teams.front() && block.ranks > 1,
                  .ends = &team == &teams.back()};
    // Once the run ends, the caller may use its tensors again, so the others must be done too.
    if (((team.back().call && team.back().call->meets) || (duties.ends && lendsArguments)) &&
        block.ranks > 1)
      duties.barrier = ++barriers;
    if (barriers >> flagCountBits)
      return fail(HKC_ERROR_SHAPE, entry.name, ": it has too many barriers");
    for (const Step &step : team)
      duties.closers += duties.ends || duties.barrier ? step.workgroups : 0;
    for (Step &step : team)
      step.duties = duties;
  }
  return {};
}

Status HkcWorld::agree(const Binding &binding) {
  using Text = std::array<char, 1024>;
  Text own{};
  std::snprintf(own.data(), own.size(), "%s", describeSizes(binding).c_str());
  std::vector<Text> all(ranks);
  HKC_TRY(allGather(&own, all.data(), sizeof(own)));
  for (int peer = 0; peer < ranks; ++peer)
    if (all[peer].back() = 0; all[peer] != all[0])
      return fail(HKC_ERROR_RANKS, "the ranks disagree: rank 0 runs ", all[0].data(), ", and rank ",
                  peer, " runs ", all[peer].data());
  return {};
}

Status HkcWorld::fork(HkcStream stream, size_t index, HkcStream &side) {
  while (sides.size() <= index) {
    Side made;
    HKC_TRY(device.createUnsharedStream(made.stream));
    sides.push_back(made);
  }
  side = sides[index].stream;
  return device.follow(side, stream, sides[index].event);
}

Status HkcWorld::join(HkcStream stream, size_t index) {
  return device.follow(stream, sides[index].stream, sides[index].event);
}

Status HkcWorld::withForkable(HkcStream stream, const std::function<Status(HkcStream)> &launch) {
  constexpr uintptr_t lastDefaultStream = 2;
  if (!device.sharesQueues)
    return launch(stream);
  if (device.isCapturing(stream))
    return fail(HKC_ERROR_ARGUMENT,
                "HIP may run a graph's branches one after another, so kernels that run together "
                "cannot be captured; use 'launch = persistent'");
  if (uintptr_t(stream) > lastDefaultStream)
    return launch(stream);
  // The default stream would wait for the kernels beside it.
  HKC_TRY(device.follow(ownStream, stream, detour));
  Status status = launch(ownStream), joined = device.follow(stream, ownStream, detour);
  return status.failed() ? status : joined;
}

Status HkcWorld::checkStream(HkcStream stream) const {
  if (hasNeighbours && device.sharesQueues && stream != ownStream)
    return fail(HKC_ERROR_ARGUMENT, "rank ", rank, " shares ", device.name,
                " with another rank of this process, so it must launch in its world's own stream: "
                "others may share a hardware queue");
  return {};
}

Status HkcWorld::explain(Status status) {
  if (!device.isSimulated || status.code != HKC_ERROR_DEVICE || alarm.hasRung())
    return device.waits.explain(alarm, std::move(status));
  // A simulated kernel has faulted, and the heaps are host memory: the others need not wait for it.
  uint64_t reason = uint64_t(WorldFailure::Faulted) | uint64_t(rank + 1) << failureOriginBit;
  for (int64_t distance : std::span(block.distances).first(block.ranks))
    std::atomic_ref(reinterpret_cast<WorldBlock *>(heap + distance)->told) = reason;
  std::atomic_ref(*alarm.word) = reason;
  (void)device.waits.explain(alarm, {});
  return status;
}
