// The algebra of layouts.

#include "hkc/Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace hkc {

/// An odd digit never goes to lanes, so a large one would leave lanes idle.
constexpr int64_t kLargestOddDigit = 9;

Digits digitsOf(StringRef axis, int64_t extent) {
  Digits digits;
  int64_t stride = 1;
  for (; extent % 2 == 0; extent /= 2, stride *= 2)
    digits.push_back({axis, 2, stride});
  if (extent > 1)
    digits.push_back({axis, extent, stride});
  return digits;
}

int64_t countOf(ArrayRef<Digit> digits) {
  int64_t count = 1;
  for (const Digit &digit : digits)
    count *= digit.extent;
  return count;
}

int64_t placeOf(ArrayRef<Digit> digits, const Digit &digit) {
  const auto *found = find(digits, digit);
  if (digit.replicates() || found == digits.end())
    return 0;
  return countOf({digits.begin(), found});
}

Digits without(ArrayRef<Digit> digits, ArrayRef<Digit> removed) {
  Digits rest;
  copy_if(digits, std::back_inserter(rest), [&](Digit d) { return !is_contained(removed, d); });
  return rest;
}

Digits withCopies(Digits digits, int64_t count) {
  for (Digit digit : digitsOf({}, count / countOf(digits)))
    digits.push_back({.extent = digit.extent});
  return binaryFirst(digits);
}

int64_t paddedExtent(int64_t size, int64_t granule) {
  for (int64_t unit = granule;; unit *= 2) {
    int64_t count = divideCeilSigned(std::max<int64_t>(size, 1), unit);
    if (count >> countr_zero(uint64_t(count)) <= kLargestOddDigit)
      return count * unit;
  }
}

int64_t Layout::extent(StringRef axis) const {
  int64_t extent = 1;
  for (const Digit &digit : concat<const Digit>(registers, lanes, waves))
    if (digit.axis == axis)
      extent *= digit.extent;
  return extent;
}

bool Layout::replicates() const {
  return any_of(concat<const Digit>(lanes, waves), [](const Digit &d) { return d.replicates(); });
}

Layout Layout::restrictedTo(ArrayRef<StringRef> axes) const {
  Layout result = *this;
  auto gone = [&](const Digit &digit) { return !is_contained(axes, digit.axis); };
  if (any_of(registers, gone))
    result.vector = 1;
  erase_if(result.registers, gone);
  for (Digit &digit : concat<Digit>(result.lanes, result.waves))
    if (gone(digit))
      digit = {.extent = digit.extent};
  if (!is_contained(axes, sliceAxis)) {
    result.sliceAxis = {};
    result.sliceBegin = 0;
  }
  return result;
}

bool Layout::tradesInto(const Layout &other) const {
  if (waves != other.waves || lanes.size() != other.lanes.size())
    return false;
  int trades = 0;
  for (auto [mine, theirs] : zip(lanes, other.lanes))
    if (mine != theirs &&
        (!is_contained(other.registers, mine) || !is_contained(registers, theirs) || ++trades > 2))
      return false;
  return true;
}

bool Layout::gathersInto(const Layout &other) const {
  auto [mine, theirs] = std::ranges::mismatch(lanes, other.lanes);
  return waves == other.waves && mine != lanes.end() && theirs != other.lanes.end() &&
         theirs->replicates() && is_contained(other.registers, *mine) &&
         std::equal(mine + 1, lanes.end(), theirs + 1, other.lanes.end());
}

Layout Layout::traded(size_t bit, Digit digit) const {
  Layout result = *this;
  std::swap(result.lanes[bit], *find(result.registers, digit));
  result.vector = 1;
  return result;
}

Digits Layout::runAlong(StringRef axis, int64_t limit) const {
  Digits run;
  for (int64_t stride = 1; stride < limit && is_contained(registers, Digit{axis, 2, stride});
       stride *= 2)
    run.push_back({axis, 2, stride});
  return run;
}

Layout dealLayout(ArrayRef<Digit> digits, unsigned inRegisters, int lanes, int waves,
                  ArrayRef<StringRef> lateAxes) {
  Layout layout;
  layout.registers.assign(digits.begin(), digits.begin() + inRegisters);
  Digits rest(digits.drop_front(inRegisters));
  auto deal = [&](Digits &to, int count, ArrayRef<StringRef> late) {
    for (Digit copy : withCopies({}, count)) {
      auto fits = [&](Digit d) { return d.extent == copy.extent; };
      auto *next = find_if(rest, [&](Digit d) { return fits(d) && !is_contained(late, d.axis); });
      if (next == rest.end())
        next = find_if(rest, fits);
      to.push_back(next == rest.end() ? copy : *next);
      if (next != rest.end())
        rest.erase(next);
    }
  };
  deal(layout.lanes, lanes, {});
  deal(layout.waves, waves, lateAxes);
  layout.registers.append(rest);
  return layout;
}

int64_t SharedLayout::linearElements() const {
  return countOf(ArrayRef(digits).take_while([](const Digit &d) { return d.extent == 2; }));
}

uint32_t SharedLayout::apply(uint32_t offset) const {
  uint32_t result = offset;
  for (auto [bit, flips] : enumerate(swizzle))
    if (offset >> bit & 1)
      result ^= flips;
  return result;
}

int64_t SharedLayout::unswizzledRun() const {
  auto flipped = uint32_t(linearElements());
  for (uint32_t flips : swizzle)
    flipped |= flips;
  return int64_t(1) << countr_zero(flipped);
}

SmallVector<uint32_t> SharedLayout::inverse() const {
  // The map is triangular: undoing bit i takes only the inverse of the lower bits that it flips.
  SharedLayout result;
  for (uint32_t flips : swizzle)
    result.swizzle.push_back(result.apply(flips));
  return result.swizzle;
}

Digits binaryFirst(ArrayRef<Digit> digits) {
  Digits result(digits);
  std::stable_partition(result.begin(), result.end(), [](Digit d) { return d.extent == 2; });
  return result;
}

hash_code hash_value(const Digit &digit) {
  return hash_combine(digit.axis, digit.extent, digit.stride);
}

hash_code hash_value(const Layout &layout) {
  return hash_combine(ArrayRef(layout.registers), ArrayRef(layout.lanes), ArrayRef(layout.waves),
                      layout.vector, layout.sliceBegin);
}

hash_code hash_value(const SharedLayout &layout) {
  return hash_combine(ArrayRef(layout.digits), ArrayRef(layout.swizzle));
}

} // namespace hkc
