// Operations on whole tiles. Each first lays its operands out in the order that suits it.
//
// Float sums and dots accumulate in double precision and round once, so the interpreter's answer is
// close to every order of summation that a device may choose.

#include "Machine.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace hkc::interpreter {

using Opcode = Instruction::Opcode;

Indices filter(const Indices &all, const Indices &some, bool keep) {
  Indices kept;
  for (unsigned index : all)
    if ((std::ranges::find(some, index) != some.end()) == keep)
      kept.push_back(index);
  return kept;
}

Indices concatenate(Indices first, const Indices &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

size_t Machine::countOf(const Indices &over) const {
  // Saturates far above every limit, and still becomes 0 with an empty axis.
  constexpr double huge = 1ULL << 42;
  size_t count = 1;
  for (unsigned axis : over)
    count = size_t(std::min(double(count) * double(axes[axis].extent), huge));
  return count;
}

Indices Machine::axesOfAll(const Indices &operands) const {
  Indices all;
  for (unsigned operand : operands)
    all = concatenate(all, filter(registers[operand].axes, all, false));
  return all;
}

std::vector<size_t> Machine::stridesOf(const Indices &own, const Indices &over) const {
  std::vector<size_t> strides(over.size());
  size_t stride = 1;
  for (size_t i = own.size(); i-- > 0; stride *= axes[own[i]].extent)
    if (auto place = std::ranges::find(over, own[i]); place != over.end())
      strides[place - over.begin()] = stride;
  return strides;
}

void Machine::offsetsOf(const Indices &over, const std::vector<size_t> &strides,
                        Buffer &offsets) const {
  offsets.resize(countOf(over));
  if (offsets.empty())
    return;
  // From the innermost axis outwards, each repeats what is there with its own offset added.
  offsets[0] = 0;
  size_t filled = 1;
  for (size_t d = over.size(); d-- > 0; filled *= axes[over[d]].extent)
    for (size_t i = 1; i < axes[over[d]].extent; ++i)
      for (size_t j = 0; j < filled; ++j)
        offsets[i * filled + j] = offsets[j] + i * strides[d];
}

const Bits *Machine::view(const Bits *data, const Indices &own, const Indices &over,
                          Buffer &scratch) const {
  if (own == over)
    return data;
  if (own.empty()) {
    scratch.assign(countOf(over), *data);
    return scratch.data();
  }
  offsetsOf(over, stridesOf(own, over), scratch);
  for (Bits &element : scratch)
    element = data[element];
  return scratch.data();
}

void Machine::fill(unsigned index, const Bits *data, const Indices &own) {
  Register &target = registers[index];
  std::copy_n(view(data, own, target.axes, buffers[2]), target.data.size(), target.data.begin());
}

void Machine::runAxis(const Instruction &instruction) {
  Axis &axis = axes[registers[instruction.results[0]].axes[0]];
  axis.begin = scalar(instruction.operands[0]);
  int64_t limit = scalar(instruction.operands[1]);
  axis.extent = limit <= axis.begin ? 0 : std::min(Bits(limit) - Bits(axis.begin), Bits(axis.size));
  *axis.longest = std::max(*axis.longest, int64_t(axis.extent));
}

void Machine::runMap(const Instruction &instruction) {
  Register &result = registers[instruction.results[0]];
  std::array<const Bits *, 3> inputs{};
  for (size_t i = 0; i < instruction.operands.size(); ++i)
    inputs[i] = view(instruction.operands[i], result.axes, buffers[i]);
  tile::applyMap(instruction.function, registers[instruction.operands.back()].format, result.format,
                 inputs.data(), result.data.data(), result.data.size());
}

static bool isNan(Bits bits, Format format) {
  return tile::isFloat(format) && std::isnan(tile::toDouble(bits, format));
}

static bool isGreater(Bits a, Bits b, Format format) {
  if (tile::isFloat(format))
    return tile::toDouble(a, format) > tile::toDouble(b, format);
  return tile::isSigned(format) ? int64_t(a) > int64_t(b) : a > b;
}

static Bits sumOf(const Bits *row, size_t length, Format format) {
  if (!tile::isFloat(format))
    return tile::wrap(std::accumulate(row, row + length, Bits(0)), format);
  double sum = 0;
  for (size_t i = 0; i < length; ++i)
    sum += tile::toDouble(row[i], format);
  return tile::fromDouble(sum, format);
}

void Machine::runReduce(const Instruction &instruction) {
  Format format = registers[instruction.operands[0]].format;
  Register &result = registers[instruction.results[0]];
  size_t length = countOf(instruction.axes);
  size_t rows = result.data.size();
  if (instruction.opcode == Opcode::Extreme) {
    const Bits *slices =
        view(instruction.operands[0], concatenate(instruction.axes, result.axes), buffers[0]);
    std::ranges::fill(result.data, instruction.reverse ? tile::identityOfMin(format)
                                                       : tile::identityOfMax(format));
    for (size_t i = 0; rows != 0 && i < length; ++i) {
      std::array<const Bits *, 2> inputs = {result.data.data(), slices + i * rows};
      tile::applyMap(instruction.function, format, format, inputs.data(), result.data.data(), rows);
    }
    return;
  }
  const Bits *row =
      view(instruction.operands[0], concatenate(result.axes, instruction.axes), buffers[0]);
  for (size_t r = 0; r < rows; ++r, row += length) {
    if (instruction.opcode == Opcode::Sum) {
      result.data[r] = sumOf(row, length, format);
      continue;
    }
    size_t best = length;
    for (size_t i = 0; i < length; ++i)
      if (!isNan(row[i], format) && (best == length || isGreater(row[i], row[best], format)))
        best = i;
    result.data[r] =
        tile::wrap(best == length ? -1 : axes[instruction.axes[0]].begin + best, Format::I32);
  }
}

/// `c[m, n] += a[m, k] * b[k, n]`, four steps of `k` at a time to spare loads and stores of `c`.
template <typename T>
static void multiply(const T *a, const T *b, T *__restrict c, size_t m, size_t k, size_t n) {
  for (size_t i = 0; i < m; ++i, a += k, c += n) {
    size_t p = 0;
    for (; p + 4 <= k; p += 4)
      for (size_t j = 0; j < n; ++j)
        c[j] += a[p] * b[p * n + j] + a[p + 1] * b[(p + 1) * n + j] +
                a[p + 2] * b[(p + 2) * n + j] + a[p + 3] * b[(p + 3) * n + j];
    for (; p < k; ++p)
      for (size_t j = 0; j < n; ++j)
        c[j] += a[p] * b[p * n + j];
  }
}

void Machine::runDot(const Instruction &instruction) {
  const Register &lhs = registers[instruction.operands[0]];
  const Register &rhs = registers[instruction.operands[1]];
  const Register &result = registers[instruction.results[0]];
  const Indices &summed = instruction.axes;
  Indices batch = filter(filter(lhs.axes, rhs.axes, true), summed, false);
  Indices rows = filter(lhs.axes, rhs.axes, false);
  Indices columns = filter(rhs.axes, lhs.axes, false);
  size_t m = countOf(rows);
  size_t k = countOf(summed);
  size_t n = countOf(columns);
  if (result.data.empty())
    return;

  auto compute = [&](auto read, auto write) {
    using T = std::remove_cvref_t<decltype(read(Bits()))>;
    auto gather = [&](const Register &from, const Indices &outer, const Indices &inner) {
      const Bits *data = view(from.data.data(), from.axes,
                              concatenate(concatenate(batch, outer), inner), buffers[0]);
      std::vector<T> values(from.data.size());
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = read(tile::convert(data[i], from.format, result.format));
      return values;
    };
    std::vector<T> a = gather(lhs, rows, summed);
    std::vector<T> b = gather(rhs, summed, columns);
    std::vector<T> c(result.data.size());
    for (size_t i = 0; i < countOf(batch); ++i)
      multiply(a.data() + i * m * k, b.data() + i * k * n, c.data() + i * m * n, m, k, n);
    buffers[0].resize(c.size());
    std::ranges::transform(c, buffers[0].begin(), write);
  };
  if (tile::isFloat(result.format))
    compute([&](Bits bits) { return tile::toDouble(bits, result.format); },
            [&](double value) { return tile::fromDouble(value, result.format); });
  else if (tile::widthOf(result.format) == 64)
    compute(std::identity(), std::identity());
  else
    compute([](Bits bits) { return uint32_t(bits); },
            [&](uint32_t value) { return tile::wrap(value, result.format); });
  fill(instruction.results[0], buffers[0].data(), concatenate(concatenate(batch, rows), columns));
}

void Machine::reindex(const Instruction &instruction, const Buffer &from, Buffer &to) {
  constexpr Bits absent = std::numeric_limits<Bits>::max();
  const Register &input = registers[instruction.operands[0]];
  const Register &result = registers[instruction.results[0]];
  // An axis that is re-indexed may reappear in the result, but only through a coordinate.
  std::vector<size_t> strides = stridesOf(input.axes, result.axes);
  for (size_t d = 0; d < strides.size(); ++d)
    if (std::ranges::count(instruction.axes, result.axes[d]))
      strides[d] = 0;
  offsetsOf(result.axes, strides, to);
  strides = stridesOf(input.axes, instruction.axes);
  for (size_t d = 0; d < strides.size(); ++d) {
    const Axis &axis = axes[instruction.axes[d]];
    const Bits *coordinates = view(instruction.operands[1 + d], result.axes, buffers[0]);
    for (size_t i = 0; i < to.size(); ++i) {
      Bits position = coordinates[i] - Bits(axis.begin);
      Bits &offset = to[i];
      offset = offset != absent && position < axis.extent ? offset + position * strides[d] : absent;
    }
  }
  for (Bits &element : to)
    element = element == absent ? 0 : from[element];
}

void Machine::runTopK(const Instruction &instruction) {
  const Register &input = registers[instruction.operands[0]];
  Register &values = registers[instruction.results[0]];
  Register &indices = registers[instruction.results[1]];
  Indices kept = filter(input.axes, instruction.axes, false);
  size_t length = countOf(instruction.axes);
  const Bits *rows = view(instruction.operands[0], concatenate(kept, instruction.axes), buffers[0]);
  const Bits *ranks = view(instruction.operands[1], values.axes, buffers[1]);
  Buffer &rowOf = buffers[2];
  offsetsOf(values.axes, stridesOf(kept, values.axes), rowOf);

  std::vector<std::vector<unsigned>> orders(rowOf.empty() ? 0 : countOf(kept));
  for (size_t r = 0; r < orders.size(); ++r) {
    const Bits *row = rows + r * length;
    for (unsigned i = 0; i < length; ++i)
      if (!isNan(row[i], input.format))
        orders[r].push_back(i);
    std::ranges::sort(orders[r], [&](unsigned a, unsigned b) {
      return isGreater(row[a], row[b], input.format) ||
             (a < b && !isGreater(row[b], row[a], input.format));
    });
  }
  for (size_t i = 0; i < rowOf.size(); ++i) {
    const std::vector<unsigned> &order = orders[rowOf[i]];
    bool exists = ranks[i] < order.size();
    Bits position = exists ? order[ranks[i]] : 0;
    values.data[i] =
        exists ? rows[rowOf[i] * length + position] : tile::identityOfMax(input.format);
    indices.data[i] =
        tile::wrap(exists ? axes[instruction.axes[0]].begin + position : -1, Format::I32);
  }
}

} // namespace hkc::interpreter
