// Picks out of a workgroup's accesses its transfers, signals and waits.

#include "Profile/Contacts.h"
#include "Device/Workgroup.h"

#include <algorithm>

namespace hkc::sim {

static bool orders(const Instruction &in) { return in.is(Updates) || in.sc1; }

bool overlap(std::span<const Range> first, std::span<const Range> second) {
  AddressMap merged({second.begin(), second.end()});
  return std::ranges::any_of(first, [&](Range range) {
    auto next = std::ranges::upper_bound(merged.getRanges(), range.begin, {}, &Range::end);
    return next != merged.getRanges().end() && next->begin < range.end;
  });
}

void Hull::add(const Hull &other) {
  used = {std::min(used.begin, other.used.begin), std::max(used.end, other.used.end)};
  first = std::min(first, other.first);
  last = std::max(last, other.last);
}

bool Footprints::missesOwnWrites() const {
  for (const auto &[allocation, loads] : fetched)
    if (auto stores = leftOut.find(allocation); stores != leftOut.end())
      for (const auto &[reader, load] : loads)
        for (const auto &[writer, store] : stores->second)
          if (store.first < load.last && store.used.begin < load.used.end &&
              load.used.begin < store.used.end)
            return true;
  return false;
}

void Rehearsal::undo() {
  for (auto [address, word] : std::exchange(originals, {}))
    storeBytes(toPointer(address), word);
}

int ContactTracer::findDevice(uint64_t address) const {
  for (auto [range, device] : rehearsal->heaps)
    if (range.contains(address, 1))
      return device;
  return -1;
}

void ContactTracer::rehearse(const Wave &wave, const Instruction &in, const MemoryAccess &access) {
  // Above any count, and far enough below the top to be added to.
  constexpr uint32_t arrived = 0x3FFFFFFF;
  uint64_t first = access.addresses[std::countr_zero(access.lanes)];
  bool repeats =
      std::exchange(lastPolled[wave.number], polls(in) ? first : 0) == first && polls(in);
  if (wave.skipsData || !(repeats || in.is(Updates)))
    return;
  std::lock_guard lock(rehearsal->mutex);
  for (unsigned lane : Lanes(access.lanes))
    // High words go first: another thread's wave may look, and half a flag would seem to overflow.
    for (uint64_t words = access.bytes / 4; words-- > 0;) {
      uint64_t word = access.addresses[lane] + 4 * words;
      if (!launch.memory->find(word).contains(word, 4))
        continue;
      rehearsal->originals.emplace(word, loadBytes<uint32_t>(toPointer(word)));
      if (repeats)
        storeBytes(toPointer(word), arrived);
    }
}

bool ContactTracer::cover(const Wave &wave, const Instruction &in, Range range, uint64_t clock,
                          int64_t moved) {
  Hull::Moment now{stages[wave.number], clock};
  Hull hull{{std::min(range.begin, range.begin + moved), std::max(range.end, range.end + moved)},
            now,
            now};
  std::vector<Use> &known = uses[in.index];
  uint64_t owner = stages[wave.number] > 0 ? wave.group.id * maxWaves + wave.number : 0;
  auto found = std::ranges::find_if(known, [&](const Use &use) {
    return use.owner == owner && use.allocation.contains(range.begin, range.size());
  });
  if (found != known.end()) {
    found->hull.add(hull);
    return true;
  }
  Range whole = launch.memory->find(range.begin);
  if (!whole.contains(range.begin, range.size()))
    return false;
  known.push_back({whole, owner, hull, !wave.skipsData});
  return true;
}

void ContactTracer::access(const Wave &wave, const Instruction &in, const MemoryAccess &access,
                           uint64_t clock, int64_t stride, uint64_t period, uint64_t times) {
  if (!access.lanes)
    return;
  Range hull{UINT64_MAX, 0};
  for (unsigned lane : Lanes(access.lanes))
    hull = {std::min(hull.begin, access.addresses[lane]),
            std::max(hull.end, access.addresses[lane] + access.bytes)};
  // The lanes of a signal to all ranks reach an allocation each.
  if (int64_t moved = stride * int64_t(times - 1); !cover(wave, in, hull, clock, moved))
    for (unsigned lane : Lanes(access.lanes))
      cover(wave, in, {access.addresses[lane], access.addresses[lane] + access.bytes}, clock,
            moved);
  if (!rehearsal)
    return;
  rehearse(wave, in, access);

  constexpr int mostFlagLanes = 8;
  Contact contact{.begin = double(clock), .end = double(clock + period * (times - 1))};
  if (orders(in) &&
      (access.bytes == 8 || polls(in) || std::popcount(access.lanes) <= mostFlagLanes)) {
    contact.kind = polls(in) ? Contact::Poll : in.is(Loads) ? Contact::Count : Contact::Signal;
    for (unsigned lane : Lanes(access.lanes)) {
      if (std::exchange(contact.address, access.addresses[lane]) == access.addresses[lane])
        continue;
      contact.device = findDevice(contact.address);
      if (contact.device >= 0)
        contacts.push_back(contact);
    }
    return;
  }
  contact.device = findDevice(hull.begin);
  if (contact.device < 0 || contact.device == int(launch.device))
    return;
  contact.kind = in.is(Stores) ? Contact::Send : Contact::Fetch;
  contact.instruction = in.index;
  contact.bytes = double(times * access.bytes * std::popcount(access.lanes));
  contact.trips = double(times);
  auto &[own, all] = volumes[{contact.device, contact.kind}];
  all += contact.bytes;
  if (wave.number != 0)
    return;
  own += contact.bytes;
  Contact *last = contacts.empty() ? nullptr : &contacts.back();
  if (!last || last->kind != contact.kind || last->device != contact.device ||
      (contact.kind == Contact::Send && contact.begin > last->end + burstCycles))
    return contacts.push_back(contact);
  last->end = std::max(last->end, contact.end);
  last->bytes += contact.bytes;
  // A loop's loads are in flight together, so one of them counts its trips.
  if (last->instruction == in.index)
    last->trips += contact.trips;
  else if (times > 1 && contact.trips > last->trips)
    std::tie(last->trips, last->instruction) = std::pair(contact.trips, in.index);
}

std::vector<Contact> ContactTracer::finish(uint64_t clock) {
  for (auto [key, volume] : volumes)
    if (volume.first == 0)
      contacts.push_back(
          {key.second, key.first, double(clock), double(clock), 0, volume.second, 1});
  std::multimap<double, Contact> inOrder;
  for (const Contact &contact : contacts)
    inOrder.emplace(contact.begin, contact);
  std::ranges::transform(inOrder, contacts.begin(), [](auto &entry) { return entry.second; });
  for (Contact &contact : contacts) {
    if (auto [own, all] = volumes[{contact.device, contact.kind}]; own > 0)
      contact.bytes *= all / own;
    contact.begin = std::min(contact.begin / double(clock), 1.0);
    contact.end = std::min(contact.end / double(clock), 1.0);
  }
  volumes.clear();
  std::ranges::fill(lastPolled, 0);
  std::ranges::fill(stages, 0);
  return std::exchange(contacts, {});
}

void ContactTracer::addFootprints(Footprints &footprints, const std::vector<bool> &steers) const {
  for (const Instruction &in : launch.code->getInstructions())
    for (auto [whole, owner, hull, movesData] : uses[in.index]) {
      Range range{std::max(hull.used.begin, whole.begin), std::min(hull.used.end, whole.end)};
      auto addIf = [&](bool holds, std::vector<Range> &list) {
        if (holds)
          list.push_back(range);
      };
      addIf(in.unit == Unit::Memory && !orders(in),
            in.is(Stores) ? footprints.written : footprints.read);
      addIf(in.is(Loads | Updates), footprints.inputs);
      addIf(in.is(Stores), footprints.outputs);
      addIf(steers[in.index], footprints.steering);
      if (in.is(Stores) ? !movesData : steers[in.index] && !orders(in))
        (in.is(Stores) ? footprints.leftOut : footprints.fetched)[whole.begin]
            .try_emplace({in.index, owner}, hull)
            .first->second.add(hull);
    }
}

} // namespace hkc::sim
