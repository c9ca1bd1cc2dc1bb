// The search space of `hkc tune`. It may propose anything: the back end refuses what does not fit.

#include "Knobs.h"

#include "hkc/Analysis/Splitting.h"
#include "hkc/Frontend/Frontend.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace hkc;
using namespace hkc::driver;

Knobs driver::knobsOf(StringRef directives, StringRef target, mlir::MLIRContext &context) {
  Knobs knobs;
  for (auto setting : parseSettings(directives, context).getAsRange<tile::SettingAttr>())
    if (setting.getTarget().empty() || setting.getTarget() == target)
      knobs[tile::topicOf(setting)] = tile::valueOf(setting);
  return knobs;
}

std::string driver::printKnobs(const Knobs &knobs) {
  std::string text;
  for (const auto &[key, value] : knobs)
    text.append(key).append(" = ").append(value).append("\n");
  return text;
}

Knobs driver::withParts(tile::KernelOp kernel, Knobs knobs) {
  mlir::OwningOpRef<tile::KernelOp> copy = kernel.clone();
  hoistScalars(*copy);
  if (std::optional<LoopSplit> split = LoopSplit::of(*copy))
    knobs.try_emplace(
        "loop " + split->loop->getAttrOfType<mlir::StringAttr>(block::kLoopName).str() + ": parts",
        "1");
  return knobs;
}

std::vector<std::string> driver::knobsInOrder(tile::KernelOp kernel, const Knobs &current) {
  // The grid's axes are declared first, and decide how much of the chip has work.
  std::vector<std::string> order;
  for (auto axis : kernel.getAxes().getAsRange<tile::AxisAttr>())
    if (std::string key = "tile " + axis.getName().str();
        current.contains(key) && !is_contained(order, key))
      order.push_back(key);
  for (StringRef kind : {"waves", "loop ", "grid: "})
    for (const auto &[key, value] : current)
      if (StringRef(key).starts_with(kind))
        order.push_back(key);
  return order;
}

int64_t driver::numberIn(StringRef value) {
  int64_t number = 0;
  return value.getAsInteger(10, number) ? 0 : number;
}

static std::vector<std::string> tileSizesNear(int64_t size) {
  // Matrix units want multiples of 16, and a reduction over rows may want very few of them.
  auto power = int64_t(bit_floor(uint64_t(std::max<int64_t>(size, 1))));
  std::vector<std::string> sizes;
  for (int64_t other : {power / 2, power * 2, power, power / 4, power * 4, power / 8, power / 16})
    if (other > 0)
      sizes.push_back(itostr(other));
  constexpr int64_t atom = 16;
  for (int64_t other : {power / 4 * 3, power / 2 * 3})
    if (other > 0 && other % atom == 0)
      sizes.push_back(itostr(other));
  return sizes;
}

static std::vector<std::string> gridOrders(tile::KernelOp kernel) {
  tile::GridOp grid = gridOf(kernel);
  std::vector<std::string> orders{"linear"};
  if (grid.getNames().size() < 2)
    return orders;
  for (auto [window, chunk] : {std::pair(8, 64), {4, 32}, {8, 32}, {4, 16}, {16, 256}, {2, 8}})
    orders.push_back(formatv("chiplet(window = {0}, chunk = {1})", window, chunk));
  for (auto name : drop_end(grid.getNames().getAsRange<mlir::StringAttr>()))
    orders.push_back("head_first(" + name.str() + ")");
  return orders;
}

/// Twice or half as many waves on this axis, and with as many in all, taken from another axis.
static std::vector<Knobs> waveSplits(const Knobs &current, const std::string &knob) {
  Knobs waves;
  for (const auto &[key, value] : current)
    if (StringRef(key).starts_with("waves"))
      waves[key] = value;
  int64_t count = numberIn(waves[knob]);
  std::vector<Knobs> splits;
  for (const auto &[other, value] : waves)
    if (other != knob && numberIn(value) % 2 == 0) {
      splits.push_back(waves);
      splits.back()[knob] = itostr(count * 2);
      splits.back()[other] = itostr(numberIn(value) / 2);
    }
  for (int64_t other : {count / 2, count * 2})
    if (other > 0) {
      splits.push_back(waves);
      splits.back()[knob] = itostr(other);
    }
  return splits;
}

std::vector<Knobs> driver::alternatives(tile::KernelOp kernel, const Knobs &current,
                                        StringRef knob) {
  auto found = current.find(knob.str());
  if (found == current.end())
    return {};
  if (knob.starts_with("waves"))
    return waveSplits(current, knob.str());

  int64_t number = numberIn(found->second);
  std::vector<std::string> values;
  auto isOpen = [&](tile::AxisAttr axis) {
    return axis.getSize() == 0 && knob == "tile " + axis.getName().str();
  };
  if (any_of(kernel.getAxes().getAsRange<tile::AxisAttr>(), isOpen))
    values = tileSizesNear(number);
  else if (knob.ends_with(": stages"))
    values = {itostr(number + 1), itostr(std::max<int64_t>(number - 1, 1)), itostr(number + 2)};
  else if (knob.ends_with(": parts"))
    values = {itostr(number * 2), itostr((number + 1) / 2), itostr(number * 4),
              itostr(number * 16)};
  else if (knob.ends_with(": overlap"))
    values = {"pingpong", "interleave", "producer", "none"};
  else if (knob == "grid: persistent")
    values = {"0", "1"};
  else if (knob == "grid: order")
    values = gridOrders(kernel);

  std::vector<Knobs> changes;
  for (const std::string &value : values)
    if (value != found->second)
      changes.push_back({{knob.str(), value}});
  return changes;
}
