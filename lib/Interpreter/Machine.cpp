// Runs instructions in order: control flow, functions on scalars, messages and limits.

#include "Machine.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

namespace hkc::interpreter {

using Opcode = Instruction::Opcode;

/// Elements of one tile, and of all tiles together. Each takes 8 bytes.
constexpr size_t mostInTile = size_t(1) << 25, mostInAll = size_t(1) << 27;

bool Machine::fail(const Instruction &instruction, std::string message) {
  if (budget->tasks.stop())
    fault = {instruction.source, std::move(message)};
  return false;
}

bool Machine::spend(const Instruction &instruction, uint64_t steps) {
  budget->steps += steps;
  if (budget->maxSteps != 0 && budget->steps > budget->maxSteps)
    return fail(instruction, "the interpreter stopped after " + std::to_string(budget->maxSteps) +
                                 " steps; this may never end");
  if (budget->interrupt && budget->interrupt->load(std::memory_order_relaxed))
    return fail(instruction, "the interpreter was interrupted");
  return true;
}

bool Machine::prepare(const Instruction &instruction) {
  size_t largest = 0;
  for (unsigned operand : instruction.operands)
    largest = std::max(largest, registers[operand].data.size());
  size_t products = 0;
  if (instruction.opcode == Opcode::Dot)
    products = countOf(axesOfAll(instruction.operands));
  else if (instruction.results.empty() && largest > 1)
    largest = countOf(axesOfAll(instruction.operands));
  for (unsigned result : instruction.results)
    largest = std::max(largest, countOf(registers[result].axes));
  for (unsigned result : instruction.results) {
    Register &target = registers[result];
    if (largest > mostInTile || elementsHeld > mostInAll)
      break;
    elementsHeld -= target.data.size();
    target.data.resize(countOf(target.axes));
    elementsHeld += target.data.size();
  }
  if (largest > mostInTile || elementsHeld > mostInAll)
    return fail(instruction, "these tiles are too large for the interpreter; use smaller ones");
  return spend(instruction, 1 + largest / elementsPerStep + products / productsPerStep);
}

bool Machine::run(const Body &body) {
  return std::ranges::all_of(body.instructions,
                             [&](const Instruction &instruction) { return execute(instruction); });
}

bool Machine::execute(const Instruction &instruction) {
  if (!budget->unwritten.isEmpty() && !checkOperands(instruction))
    return false;
  if (instruction.opcode == Opcode::Axis)
    runAxis(instruction);
  if (!prepare(instruction) || !dispatch(instruction))
    return false;
  if (!budget->unwritten.isEmpty())
    propagateTaints(instruction);
  return true;
}

bool Machine::dispatch(const Instruction &instruction) {
  switch (instruction.opcode) {
  case Opcode::Constant:
    registers[instruction.results[0]].data[0] = instruction.constant;
    return true;
  case Opcode::Axis: {
    Register &result = registers[instruction.results[0]];
    for (size_t i = 0; i < result.data.size(); ++i)
      result.data[i] = axes[result.axes[0]].begin + i;
    return true;
  }
  case Opcode::Map:
    runMap(instruction);
    return true;
  case Opcode::Broadcast: {
    const Register &input = registers[instruction.operands[0]];
    fill(instruction.results[0], input.data.data(), input.axes);
    return true;
  }
  case Opcode::Load:
    return runLoad(instruction);
  case Opcode::Store:
    return runStore(instruction);
  case Opcode::Atomic:
    return runAtomic(instruction);
  case Opcode::Wait:
    return runWait(instruction);
  case Opcode::Fence:
    if (budget->races)
      RaceDetector::fence(point, instruction.ordering);
    return true;
  case Opcode::On:
    registers[instruction.results[0]].memory = registers[instruction.operands[0]].memory;
    registers[instruction.results[0]].peer = scalar(instruction.operands[1]);
    return true;
  case Opcode::Sum:
  case Opcode::Extreme:
  case Opcode::Argmax:
    runReduce(instruction);
    return true;
  case Opcode::Dot:
    runDot(instruction);
    return true;
  case Opcode::Reindex:
    reindex(instruction, registers[instruction.operands[0]].data,
            registers[instruction.results[0]].data);
    return true;
  case Opcode::TopK:
    runTopK(instruction);
    return true;
  case Opcode::Extern:
    return runExtern(instruction);
  case Opcode::Scan:
    return runScan(instruction);
  case Opcode::Print:
  case Opcode::Assert:
    return runReport(instruction);
  case Opcode::Grid:
    return runGrid(instruction);
  case Opcode::For:
    return runFor(instruction);
  case Opcode::While:
    return runWhile(instruction);
  case Opcode::If:
    break;
  }
  const Body &taken = instruction.bodies[scalar(instruction.operands[0]) ? 0 : 1];
  if (!run(taken))
    return false;
  assign(instruction.results, 0, taken.results, 0);
  return true;
}

void Machine::assign(const Indices &to, size_t skipTo, const Indices &from, size_t skipFrom) {
  size_t count = to.size() - skipTo;
  transfers.resize(std::max(transfers.size(), count));
  for (size_t i = 0; i < count; ++i)
    transfers[i] = registers[from[skipFrom + i]].data;
  for (size_t i = 0; i < count; ++i) {
    Buffer &data = registers[to[skipTo + i]].data;
    elementsHeld += transfers[i].size() - data.size();
    data.swap(transfers[i]);
  }
  if (budget->unwritten.isEmpty())
    return;
  for (size_t i = 0; i < count; ++i)
    transfers[i] = registers[from[skipFrom + i]].taints;
  for (size_t i = 0; i < count; ++i)
    registers[to[skipTo + i]].taints.swap(transfers[i]);
}

/// The number of values of `lower`, `lower + step`, ... below `upper`, without overflow.
static uint64_t tripsOf(int64_t lower, int64_t upper, int64_t step) {
  return step <= 0 || upper <= lower ? 0 : (Bits(upper) - Bits(lower) - 1) / Bits(step) + 1;
}

/// Points run in order. If one waits and nothing else can run, a copy of the machine takes the
/// next.
bool Machine::runGrid(const Instruction &instruction) {
  const Body &body = instruction.bodies[0];
  size_t dims = body.arguments.size();
  auto bound = [&](size_t which, size_t d) {
    return scalar(instruction.operands[which * dims + d]);
  };
  std::vector<RaceDetector::Range> ranges;
  for (size_t d = 0; d < dims; ++d)
    ranges.push_back({instruction.names[d], bound(0, d), bound(2, d),
                      tripsOf(bound(0, d), bound(1, d), bound(2, d))});
  std::optional<RaceDetector> &races = budget->races;
  Point nextPoint = races ? races->launch(rank, instruction.text, ranges) : Point();
  std::vector<uint64_t> next(dims);
  bool hasMore = std::ranges::count(ranges, 0, &RaceDetector::Range::trips) == 0;
  bool succeeded = true, hasBegun = false;
  auto takePoints = [&](Machine &machine) {
    while (hasMore) {
      for (size_t d = 0; d < dims; ++d)
        machine.registers[body.arguments[d]].data[0] = ranges[d].lower + next[d] * ranges[d].step;
      size_t d = dims;
      for (; d > 0 && ++next[d - 1] == ranges[d - 1].trips; --d)
        next[d - 1] = 0;
      hasMore = d > 0;
      machine.point = nextPoint;
      ++nextPoint.id;
      if (!machine.spend(instruction, 1) || !machine.run(body))
        hasMore = succeeded = false;
      if (races)
        races->retire(machine.point);
    }
  };
  auto work = [&] {
    if (!std::exchange(hasBegun, true))
      return takePoints(*this);
    Machine copy = *this;
    takePoints(copy);
    if (copy.fault.source)
      fault = copy.fault;
  };
  budget->tasks.run({[&] { return hasMore; }, work});
  return succeeded;
}

bool Machine::runFor(const Instruction &instruction) {
  const Body &body = instruction.bodies[0];
  int64_t lower = scalar(instruction.operands[0]);
  int64_t step = scalar(instruction.operands[2]);
  uint64_t trips = tripsOf(lower, scalar(instruction.operands[1]), step);
  assign(body.arguments, 1, instruction.operands, 3);
  for (uint64_t trip = 0; trip < trips; ++trip) {
    registers[body.arguments[0]].data[0] = lower + trip * step;
    if (!spend(instruction, 1) || !run(body))
      return false;
    assign(body.arguments, 1, body.results, 0);
  }
  assign(instruction.results, 0, body.arguments, 1);
  return true;
}

bool Machine::runWhile(const Instruction &instruction) {
  const Body &head = instruction.bodies[0];
  const Body &body = instruction.bodies[1];
  assign(head.arguments, 0, instruction.operands, 0);
  while (spend(instruction, 2) && run(head)) {
    if (!requireDefined(instruction, head.results[0]))
      return false;
    if (scalar(head.results[0]) == 0) {
      assign(instruction.results, 0, head.results, 1);
      return true;
    }
    assign(body.arguments, 0, head.results, 1);
    if (!run(body))
      return false;
    assign(head.arguments, 0, body.results, 0);
  }
  return false;
}

bool Machine::runExtern(const Instruction &instruction) {
  if (instruction.bodies.empty())
    return fail(instruction, "the interpreter cannot run the 'extern fn' '" + instruction.text +
                                 "'; give it a 'ref' expression");
  const Body &body = instruction.bodies[0];
  Register &result = registers[instruction.results[0]];
  std::vector<Buffer> scratch(instruction.operands.size());
  std::vector<const Bits *> inputs;
  for (size_t i = 0; i < scratch.size(); ++i)
    inputs.push_back(view(instruction.operands[i], result.axes, scratch[i]));
  for (size_t position = 0; position < result.data.size(); ++position) {
    for (size_t i = 0; i < inputs.size(); ++i)
      registers[body.arguments[i]].data[0] = inputs[i][position];
    if (!run(body))
      return false;
    result.data[position] = scalar(body.results[0]);
  }
  return true;
}

bool Machine::runScan(const Instruction &instruction) {
  const Body &body = instruction.bodies[0];
  Indices order = concatenate(
      filter(registers[instruction.operands[0]].axes, instruction.axes, false), instruction.axes);
  size_t total = countOf(order);
  size_t length = countOf(instruction.axes);
  size_t width = instruction.operands.size();
  std::vector<Buffer> lanes;
  for (unsigned operand : instruction.operands) {
    const Bits *data = view(operand, order, buffers[0]);
    lanes.emplace_back(data, data + total);
  }
  for (size_t row = 0; row < total; row += length) {
    for (size_t k = 1; k < length; ++k) {
      size_t current = row + (instruction.reverse ? length - 1 - k : k);
      size_t previous = instruction.reverse ? current + 1 : current - 1;
      for (size_t i = 0; i < width; ++i) {
        registers[body.arguments[i]].data[0] = lanes[i][previous];
        registers[body.arguments[width + i]].data[0] = lanes[i][current];
      }
      if (!run(body))
        return false;
      for (size_t i = 0; i < width; ++i)
        lanes[i][current] = scalar(body.results[i]);
    }
  }
  for (size_t i = 0; i < width; ++i)
    fill(instruction.results[i], lanes[i].data(), order);
  return true;
}

static std::string show(Bits bits, Format format) {
  if (format == Format::Bool)
    return bits ? "true" : "false";
  if (!tile::isFloat(format))
    return tile::isSigned(format) ? std::to_string(int64_t(bits)) : std::to_string(bits);
  double value = tile::toDouble(bits, format);
  if (std::isnan(value))
    return "nan";
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), format == Format::F64 ? "%.17g" : "%.9g", value);
  return text.data();
}

bool Machine::runReport(const Instruction &instruction) {
  bool isAssert = instruction.opcode == Opcode::Assert;
  Indices over = axesOfAll(instruction.operands);
  std::vector<Buffer> scratch(instruction.operands.size());
  std::vector<const Bits *> values;
  for (size_t i = 0; i < scratch.size(); ++i)
    values.push_back(view(instruction.operands[i], over, scratch[i]));
  for (size_t position = 0, count = countOf(over); position < count; ++position) {
    if (isAssert && values[0][position])
      continue;
    std::string line = instruction.text;
    size_t hole = 0;
    for (size_t i = isAssert ? 1 : 0; i < values.size(); ++i) {
      hole = line.find("{}", hole);
      line.replace(hole, 2, show(values[i][position], registers[instruction.operands[i]].format));
    }
    if (isAssert)
      return fail(instruction, "assertion failed: " + line);
    printLine(line);
  }
  return true;
}

} // namespace hkc::interpreter
