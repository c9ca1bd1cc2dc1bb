// Chooses shared-memory instructions, and solves for swizzles.

#include "hkc/Layout/Swizzle.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <optional>
#include <random>

using namespace llvm;

namespace hkc {

constexpr int kBankBytes = 4;
constexpr int kRestarts = 24;

static std::optional<SharedAccess> fit(const CopyAtom &atom, const Layout &layout,
                                       const SharedLayout &shared, int elementBytes) {
  int64_t elements = atom.bytes / elementBytes;
  if (elements == 0 || elements > shared.unswizzledRun())
    return std::nullopt;
  ArrayRef<Digit> adjacent = ArrayRef(shared.digits).take_front(Log2_64(elements));
  SharedAccess access{&atom, Digits(adjacent), layout.lanes};
  if (!atom.exchanges()) {
    if (!without(adjacent, layout.registers).empty())
      return std::nullopt;
    return access;
  }
  if (elementBytes != atom.elementBytes || layout.registers.size() < adjacent.size() ||
      (atom.writes && layout.replicates()))
    return std::nullopt;
  access.vector.assign(layout.registers.begin(), layout.registers.begin() + adjacent.size());
  if (countOf(access.vector) != elements)
    return std::nullopt;
  auto digit = [&](CopyAtom::Source s) {
    return (s.isLane ? layout.lanes : access.vector)[s.index];
  };
  if (!equal(map_range(atom.adjacent, digit), adjacent))
    return std::nullopt;
  transform(atom.addressing, access.lanes.begin(), digit);
  return access;
}

std::string CopyAtom::name() const {
  constexpr const char *suffixes[] = {"", "_matrices", "_transposed"};
  return std::string(writes ? "shared_write" : "shared_read") + suffixes[size_t(exchange)];
}

SharedAccess planAccess(const Layout &layout, const SharedLayout &shared, int elementBytes,
                        bool writes, ArrayRef<CopyAtom> atoms) {
  SharedAccess best;
  for (const CopyAtom &atom : atoms)
    if (atom.writes == writes && (!best.atom || atom.bytes > best.atom->bytes))
      if (auto access = fit(atom, layout, shared, elementBytes))
        best = *access;
  return best;
}

static int rankOf(ArrayRef<uint32_t> vectors) {
  SmallVector<uint32_t, 8> basis;
  for (uint32_t vector : vectors) {
    for (uint32_t known : basis)
      vector = std::min(vector, vector ^ known);
    if (vector)
      basis.push_back(vector);
  }
  return int(basis.size());
}

namespace {
/// One phase of an access, as a basis of unswizzled element offsets.
struct Phase {
  SmallVector<uint32_t, 6> offsets;
  int banks;

  Phase(const SharedAccess &access, const SharedLayout &shared) : banks(access.atom->banks) {
    // Digits beyond the linear part are far apart and share their banks, as if they were new bits.
    auto image = [&](const Digit &digit) -> uint32_t {
      int64_t place = placeOf(shared.digits, digit);
      return place < shared.linearElements() ? place : PowerOf2Ceil(place);
    };
    for (uint32_t lanes : access.atom->phase) {
      uint32_t offset = 0;
      for (auto [bit, digit] : enumerate(access.lanes))
        if (lanes >> bit & 1)
          offset ^= image(digit);
      offsets.push_back(offset);
    }
  }

  int degree(const SharedLayout &shared, int elementBytes) const {
    SmallVector<uint32_t, 6> words, bankIndices;
    for (uint32_t offset : offsets) {
      words.push_back(shared.apply(offset) * elementBytes / kBankBytes);
      bankIndices.push_back(words.back() % banks);
    }
    return 1 << (rankOf(words) - rankOf(bankIndices));
  }
};
} // namespace

int conflictDegree(const SharedAccess &access, const SharedLayout &shared, int elementBytes) {
  return Phase(access, shared).degree(shared, elementBytes);
}

SmallVector<uint32_t> solveSwizzle(ArrayRef<SharedAccess> accesses, const SharedLayout &shared,
                                   int elementBytes, int keptBytes, int64_t limit) {
  SmallVector<Phase> phases;
  int bankBytes = 0;
  keptBytes = std::max({keptBytes, kBankBytes, elementBytes});
  for (const SharedAccess &access : accesses) {
    phases.emplace_back(access, shared);
    keptBytes = std::max(keptBytes, access.atom->bytes);
    bankBytes = std::max(bankBytes, access.atom->banks * kBankBytes);
  }
  uint32_t unit = keptBytes / elementBytes;
  limit = std::min<int64_t>(limit, bankBytes / elementBytes);
  auto choices = [&](unsigned bit) { return std::min<int64_t>(limit, 1 << bit) / unit; };

  SharedLayout trial{shared.digits, SmallVector<uint32_t>(Log2_64(shared.linearElements()), 0)};
  // Conflicts first; then few flips, since each distinct one can cost an address register.
  auto cost = [&] {
    std::pair<int, int> total;
    for (const Phase &phase : phases)
      total.first += phase.degree(trial, elementBytes) - 1;
    for (uint32_t flips : trial.swizzle)
      total.second += popcount(flips);
    return total;
  };
  auto descend = [&] {
    auto current = cost();
    for (bool improved = true; improved;) {
      improved = false;
      for (auto [bit, flips] : enumerate(trial.swizzle))
        for (int64_t choice = 0; choice < choices(bit); ++choice) {
          uint32_t before = std::exchange(flips, choice * unit);
          auto now = cost();
          if (now >= current) {
            flips = before;
            continue;
          }
          current = now;
          improved = true;
        }
    }
    return current;
  };

  auto bestCost = descend();
  SmallVector<uint32_t> best = trial.swizzle;
  std::minstd_rand random; // NOLINT: the fixed seed keeps compilation repeatable.
  for (int restart = 0; restart < kRestarts && bestCost.first > 0; ++restart) {
    for (auto [bit, flips] : enumerate(trial.swizzle))
      flips = choices(bit) > 1 ? random() % choices(bit) * unit : 0;
    if (auto now = descend(); now < bestCost) {
      bestCost = now;
      best = trial.swizzle;
    }
  }
  while (!best.empty() && best.back() == 0)
    best.pop_back();
  return best;
}

SmallVector<uint32_t> fixedSwizzle(int rowBytes, int elementBytes) {
  // Byte-address bits 7 and up flip the bits of the 16-byte chunk within the row.
  SmallVector<uint32_t> swizzle(Log2_32(128 / elementBytes), 0);
  for (int chunk = 16; chunk < rowBytes; chunk *= 2)
    swizzle.push_back(chunk / elementBytes);
  return swizzle;
}

} // namespace hkc
