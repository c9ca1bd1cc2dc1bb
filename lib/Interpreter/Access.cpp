// Loads, stores and atomics on strided host memory.

#include "Machine.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace hkc::interpreter {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Reads and writes the elements of one tensor, at any alignment.
class Elements {
public:
  explicit Elements(const Register &tensor)
      : data(tensor.memory->data), format(tensor.format), width(tile::widthOf(format)) {
    if (tensor.peer && *tensor.peer < tensor.memory->distances.size())
      data += tensor.memory->distances[*tensor.peer];
  }

  Bits read(int64_t address) const {
    switch (width) {
    case 1:
      return data[address] != 0 ? 1 : 0;
    case 4:
      return tile::wrap(data[address >> 1] >> shiftOf(address), format);
    case 8:
      return extend(data[address]);
    case 16:
      return extend(load<uint16_t>(address));
    case 32:
      return extend(load<uint32_t>(address));
    default:
      return load<uint64_t>(address);
    }
  }

  void write(int64_t address, Bits bits) const {
    if (width == 4) {
      uint8_t &byte = data[address >> 1];
      byte = (byte & ~(0xf << shiftOf(address))) | (bits & 0xf) << shiftOf(address);
      return;
    }
    int64_t bytes = (width + 7) / 8;
    std::memcpy(data + address * bytes, &bits, bytes);
  }

private:
  static int shiftOf(int64_t address) { return address & 1 ? 4 : 0; }
  Bits extend(Bits bits) const { return tile::isSigned(format) ? tile::wrap(bits, format) : bits; }
  template <typename T>
  T load(int64_t address) const {
    T value;
    std::memcpy(&value, data + address * int64_t(sizeof(T)), sizeof(T));
    return value;
  }

  uint8_t *data;
  Format format;
  unsigned width;
};

Bits combine(tile::MapKind function, Format format, Bits old, Bits value) {
  Format compute = tile::hasArithmetic(format) ? format : Format::F32;
  old = tile::convert(old, format, compute);
  value = tile::convert(value, format, compute);
  std::array<const Bits *, 2> inputs = {&old, &value};
  Bits result = 0;
  tile::applyMap(function, compute, compute, inputs.data(), &result, 1);
  return tile::convert(result, compute, format);
}

/// What a wait compares.
__int128 widen(Bits bits, Format format) {
  return tile::isSigned(format) ? __int128(int64_t(bits)) : __int128(bits);
}

} // namespace

Machine::Place Machine::locate(const Instruction &instruction, size_t first, const Indices &over) {
  const Register &tensor = registers[instruction.operands[first]];
  const Memory &memory = *tensor.memory;
  bool hasNoRank = tensor.peer && *tensor.peer >= std::max<size_t>(memory.distances.size(), 1);
  addresses.assign(countOf(over), hasNoRank ? outside : 0);
  for (size_t d = 0; d < memory.shape.size(); ++d) {
    const Bits *indices = view(instruction.operands[first + 1 + d], over, buffers[0]);
    Bits extent = memory.shape[d];
    Bits stride = memory.strides[d];
    for (size_t i = 0; i < addresses.size(); ++i) {
      bool isInside = addresses[i] != outside && indices[i] < extent;
      addresses[i] = isInside ? int64_t(addresses[i] + indices[i] * stride) : outside;
    }
  }
  Shadow *shadow = tensor.peer && *tensor.peer < memory.shadows.size()
                       ? memory.shadows[*tensor.peer]
                       : memory.shadow;
  return {shadow, shadow ? shadow->origin + memory.offset : 0};
}

bool Machine::checkOrder(const Instruction &instruction, const Place &place, const Bits *least) {
  if (!budget->races || !place.shadow)
    return true;
  RaceDetector &races = *budget->races;
  bool isStore = instruction.opcode == Instruction::Opcode::Store;
  bool isPlain = isStore || instruction.opcode == Instruction::Opcode::Load;
  bool updates = !isPlain && instruction.update != Instruction::Update::None;
  const Register &tensor = registers[instruction.operands[isStore]];
  std::vector<size_t> cells;
  std::vector<__int128> values;
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (addresses[i] == outside)
      continue;
    cells.push_back(place.origin + addresses[i]);
    if (!isPlain)
      races.observe(point, instruction.ordering, *place.shadow, cells.back(),
                    least ? std::optional(widen(least[i], tensor.format)) : std::nullopt);
    if (updates)
      values.push_back(widen(Elements(tensor).read(addresses[i]), tensor.format));
  }
  Access access{instruction.source, isStore || updates, !isPlain && !instruction.ordering.isLocal};
  if (std::optional<RaceDetector::Race> race = races.access(point, access, *place.shadow, cells)) {
    const Access &earlier = race->earlier;
    auto verb = [](const Access &one) { return one.writes ? " writes " : " reads "; };
    std::string other = races.describe(earlier.point, point.id);
    if (budget->tasks.stop())
      fault = {instruction.source,
               "race: " + races.describe(point.id, earlier.point) + verb(access) +
                   place.shadow->describe(race->cell) + ", which " + other + verb(earlier) +
                   "in parallel",
               earlier.source,
               other + verb(earlier) + "it here; only atomics and flags order points"};
    return false;
  }
  if (updates)
    races.publish(point, instruction.ordering, *place.shadow, cells, values);
  return isPlain ||
         spend(instruction, (point.past.countRuns() + point.seen.countRuns()) / elementsPerStep);
}

bool Machine::runLoad(const Instruction &instruction) {
  Register &result = registers[instruction.results[0]];
  Place place = locate(instruction, 0, result.axes);
  Elements elements(registers[instruction.operands[0]]);
  std::ranges::transform(addresses, result.data.begin(), [&](int64_t address) {
    return address == outside ? 0 : elements.read(address);
  });
  readTaints(instruction, place);
  return checkOrder(instruction, place);
}

bool Machine::runStore(const Instruction &instruction) {
  Indices over = axesOfAll(instruction.operands);
  Place place = locate(instruction, 1, over);
  const Bits *values = view(instruction.operands[0], over, buffers[0]);
  Elements elements(registers[instruction.operands[1]]);
  for (size_t i = 0; i < addresses.size(); ++i)
    if (addresses[i] != outside)
      elements.write(addresses[i], values[i]);
  writeTaints(instruction, place, over);
  return checkOrder(instruction, place);
}

bool Machine::runAtomic(const Instruction &instruction) {
  using Update = Instruction::Update;
  if (instruction.update == Update::None)
    return runLoad(instruction);
  if (instruction.update == Update::Print || instruction.update == Update::Fail) {
    runAppend(instruction);
    return true;
  }
  Register &result = registers[instruction.results[0]];
  Place place = locate(instruction, 0, result.axes);
  const Bits *values = view(instruction.operands.back(), result.axes, buffers[0]);
  const Bits *expected = instruction.update == Update::CompareExchange
                             ? view(instruction.operands.end()[-2], result.axes, buffers[1])
                             : nullptr;
  Elements elements(registers[instruction.operands[0]]);
  for (size_t i = 0; i < addresses.size(); ++i) {
    Bits old = result.data[i] = addresses[i] == outside ? 0 : elements.read(addresses[i]);
    if (addresses[i] == outside || (expected && expected[i] != old))
      continue;
    elements.write(addresses[i], instruction.update == Update::Combine
                                     ? combine(instruction.function, result.format, old, values[i])
                                     : values[i]);
  }
  readTaints(instruction, place);
  writeTaints(instruction, place, result.axes);
  return checkOrder(instruction, place);
}

void Machine::runAppend(const Instruction &instruction) {
  constexpr int64_t usedWord = 0, failureWord = 1, headerWords = 2;
  Register &result = registers[instruction.results[0]];
  std::ranges::fill(result.data, 0);
  locate(instruction, 0, result.axes);
  const Register &log = registers[instruction.operands[0]];
  Elements elements(log);
  auto capacity = Bits(log.memory->shape[0]);
  size_t length = instruction.operands.size() - 2;
  for (size_t word = 0; word < length && capacity >= headerWords; ++word) {
    const Bits *values = view(instruction.operands[2 + word], result.axes, buffers[0]);
    Bits used = elements.read(usedWord);
    for (size_t i = 0; i < addresses.size(); ++i) {
      if (addresses[i] != 0)
        continue;
      if (Bits place = headerWords + used + word; place < capacity)
        elements.write(int64_t(place), values[i]);
      if (word == 0 && instruction.update == Instruction::Update::Fail)
        elements.write(failureWord, std::max(elements.read(failureWord), values[i] + 1));
      used += length;
    }
    if (word + 1 == length)
      elements.write(usedWord, used);
  }
}

bool Machine::runWait(const Instruction &instruction) {
  Register &result = registers[instruction.results[0]];
  Place place = locate(instruction, 0, result.axes);
  readTaints(instruction, place);
  if (!requireDefined(instruction, instruction.results))
    return false;
  const Bits *least = view(instruction.operands.back(), result.axes, buffers[0]);
  Elements elements(registers[instruction.operands[0]]);
  bool isSigned = tile::isSigned(result.format);
  size_t passed = 0;
  auto isOver = [&] {
    for (; passed < addresses.size(); ++passed) {
      Bits seen = addresses[passed] == outside ? least[passed] : elements.read(addresses[passed]);
      if (widen(seen, result.format) < widen(least[passed], result.format))
        return false;
    }
    return true;
  };
  std::ranges::fill(result.data, 0);
  if (budget->tasks.await(Tasks::Wait::Flag, isOver))
    return checkOrder(instruction, place, least);
  auto show = [&](Bits bits) {
    return isSigned ? std::to_string(int64_t(bits)) : std::to_string(bits);
  };
  return fail(instruction, "this wait can never end: the count is " +
                               show(elements.read(addresses[passed])) + " of " +
                               show(least[passed]) +
                               ", and everything that could raise it has ended or waits too");
}

} // namespace hkc::interpreter
