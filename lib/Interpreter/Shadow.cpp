// Follows values that come from unwritten elements, through memory and through each instruction.

#include "Machine.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace hkc::interpreter {

using Opcode = Instruction::Opcode;

Shadow::Shadow(std::string name, std::vector<int64_t> shape, std::vector<int64_t> strides)
    : name(std::move(name)), shape(std::move(shape)), strides(std::move(strides)) {
  if (llvm::is_contained(this->shape, 0)) {
    cells = 0;
    return;
  }
  for (auto [extent, stride] : llvm::zip(this->shape, this->strides)) {
    origin -= (extent - 1) * std::min<int64_t>(stride, 0);
    cells += (extent - 1) * std::abs(stride);
  }
}

void Shadow::clear() {
  isWritten.assign(cells, false);
  taints.clear();
}

size_t Shadow::countElements() const { return cells == 0 ? 0 : llvm::product_of(shape); }

std::string Shadow::findElement(llvm::function_ref<bool(size_t)> isWanted) const {
  std::vector<int64_t> index(shape.size());
  int64_t cell = origin;
  for (size_t left = countElements(); left > 0; --left) {
    if (isWanted(cell))
      return llvm::formatv("{0}[{1:$[, ]}]", name, llvm::make_range(index.begin(), index.end()));
    for (size_t d = shape.size(); d-- > 0; index[d] = 0, cell -= shape[d] * strides[d]) {
      cell += strides[d];
      if (++index[d] < shape[d])
        break;
    }
  }
  return "";
}

Taint UnwrittenReads::note(mlir::Operation *source, const Shadow &tensor, size_t cell) {
  auto site = llvm::find(sites, std::pair(source, &tensor));
  if (site == sites.end())
    site = sites.emplace(site, source, &tensor);
  return Taint(site - sites.begin() + 1) << cellBits | cell;
}

std::string UnwrittenReads::describe(Taint taint) const {
  return "this reads " +
         sites[(taint >> cellBits) - 1].second->describe(taint % (Taint(1) << cellBits)) +
         ", which nothing has written";
}

/// Keeps the first cause.
static void merge(Taint &into, Taint other) { into = into ? into : other; }

static Taint firstOf(const std::vector<Taint> &taints) {
  auto found = llvm::find_if(taints, [](Taint taint) { return taint != 0; });
  return found == taints.end() ? 0 : *found;
}

bool Machine::requireDefined(const Instruction &instruction, llvm::ArrayRef<unsigned> operands) {
  for (unsigned operand : operands)
    if (Taint taint = firstOf(registers[operand].taints)) {
      if (budget->tasks.stop())
        fault = {budget->unwritten.sourceOf(taint), budget->unwritten.describe(taint),
                 instruction.source, "what happens here depends on that value"};
      return false;
    }
  return true;
}

bool Machine::checkOperands(const Instruction &instruction) {
  llvm::ArrayRef<unsigned> operands = instruction.operands;
  auto withIndices = [&](size_t first) {
    return operands.slice(first, 1 + registers[operands[first]].memory->shape.size());
  };
  switch (instruction.opcode) {
  case Opcode::Axis:
  case Opcode::On:
  case Opcode::If:
  case Opcode::Wait:
    return requireDefined(instruction, operands);
  case Opcode::Assert:
    return requireDefined(instruction, operands.front());
  case Opcode::For:
    return requireDefined(instruction, operands.take_front(3));
  case Opcode::Store:
    return requireDefined(instruction, withIndices(1));
  case Opcode::Atomic:
    return requireDefined(instruction, withIndices(0));
  default:
    return true;
  }
}

void Machine::readTaints(const Instruction &instruction, const Place &place) {
  Register &result = registers[instruction.results[0]];
  const Shadow *shadow = place.shadow;
  result.taints.clear();
  if (!shadow || (shadow->isWritten.empty() && shadow->taints.empty()))
    return;
  for (auto [i, address] : llvm::enumerate(addresses)) {
    if (address == outside)
      continue;
    size_t cell = place.origin + address;
    Taint taint = shadow->isWritten.empty() || shadow->isWritten[cell]
                      ? shadow->taints.lookup(cell)
                      : budget->unwritten.note(instruction.source, *shadow, cell);
    if (taint) {
      result.taints.resize(addresses.size());
      result.taints[i] = taint;
    }
  }
}

void Machine::writeTaints(const Instruction &instruction, const Place &place, const Indices &over) {
  if (!place.shadow)
    return;
  // All atomics but an exchange keep something of the old value.
  bool isStore = instruction.opcode == Opcode::Store;
  Buffer taints;
  if (!isStore && instruction.update != Instruction::Update::Exchange)
    taints = registers[instruction.results[0]].taints;
  for (unsigned operand : instruction.operands)
    spread(operand, {}, over, taints);
  Shadow &shadow = *place.shadow;
  for (auto [i, address] : llvm::enumerate(addresses)) {
    if (address == outside)
      continue;
    size_t cell = place.origin + address;
    if (!shadow.isWritten.empty())
      shadow.isWritten[cell] = true;
    if (!taints.empty() && taints[i])
      shadow.taints[cell] = taints[i];
    else if (!shadow.taints.empty())
      shadow.taints.erase(cell);
  }
}

void Machine::spread(unsigned operand, const Indices &mixed, const Indices &over,
                     Buffer &taints) const {
  const Register &input = registers[operand];
  if (!firstOf(input.taints))
    return;
  Indices kept = filter(filter(input.axes, over, true), mixed, false);
  Buffer offsets, reduced(countOf(kept)), scratch;
  offsetsOf(input.axes, stridesOf(kept, input.axes), offsets);
  for (auto [offset, taint] : llvm::zip(offsets, input.taints))
    merge(reduced[offset], taint);
  const Taint *repeated = view(reduced.data(), kept, over, scratch);
  taints.resize(countOf(over));
  for (auto [i, taint] : llvm::enumerate(taints))
    merge(taint, repeated[i]);
}

Machine::Buffer Machine::taintsOfChoice(const Instruction &instruction) const {
  const Indices &over = registers[instruction.results[0]].axes;
  std::array<Buffer, 3> taints, scratch;
  std::array<const Bits *, 3> values{};
  for (auto [i, operand] : llvm::enumerate(instruction.operands)) {
    taints[i].resize(countOf(over));
    spread(operand, {}, over, taints[i]);
    values[i] = view(operand, over, scratch[i]);
  }
  Bits decisive = instruction.choice == Instruction::Choice::Or;
  for (auto [i, taint] : llvm::enumerate(taints[0])) {
    auto decides = [&, i = i](size_t side) {
      return !taints[side][i] && values[side][i] == decisive;
    };
    if (instruction.choice == Instruction::Choice::Select)
      merge(taint, taints[values[0][i] ? 1 : 2][i]);
    else if (decides(0) || decides(1))
      taint = 0;
    else
      merge(taint, taints[1][i]);
  }
  return taints[0];
}

Machine::Buffer Machine::taintsOfScan(const Instruction &instruction) const {
  const Indices &own = registers[instruction.results[0]].axes;
  Indices order = concatenate(filter(own, instruction.axes, false), instruction.axes);
  Buffer taints, scratch;
  for (unsigned operand : instruction.operands)
    spread(operand, {}, order, taints);
  size_t length = countOf(instruction.axes);
  for (size_t row = 0; row < taints.size(); row += length)
    for (size_t k = 1; k < length; ++k) {
      size_t current = row + (instruction.reverse ? length - 1 - k : k);
      merge(taints[current], taints[instruction.reverse ? current + 1 : current - 1]);
    }
  const Taint *result = view(taints.data(), order, own, scratch);
  return {result, result + taints.size()};
}

void Machine::propagateTaints(const Instruction &instruction) {
  // Control flow assigns its results, and the taints go with them.
  if (instruction.results.empty() || instruction.opcode == Opcode::On ||
      instruction.opcode >= Opcode::Grid)
    return;
  Register &result = registers[instruction.results[0]];
  bool reads = instruction.opcode == Opcode::Load || instruction.opcode == Opcode::Atomic;
  Buffer taints = reads ? result.taints : Buffer();
  llvm::ArrayRef<unsigned> operands = instruction.operands;
  auto isTainted = [&](unsigned operand) { return firstOf(registers[operand].taints) != 0; };
  if (instruction.opcode == Opcode::Atomic || llvm::none_of(operands, isTainted)) {
    operands = {};
  } else if (instruction.choice != Instruction::Choice::None) {
    taints = taintsOfChoice(instruction);
    operands = {};
  } else if (instruction.opcode == Opcode::Scan) {
    taints = taintsOfScan(instruction);
    operands = {};
  } else if (instruction.opcode == Opcode::Reindex && isTainted(operands.front())) {
    reindex(instruction, registers[operands.consume_front()].taints, taints);
  }
  for (unsigned operand : operands)
    spread(operand, operand == instruction.operands[0] ? instruction.axes : Indices(), result.axes,
           taints);
  for (unsigned index : instruction.results)
    registers[index].taints = taints;
}

} // namespace hkc::interpreter
