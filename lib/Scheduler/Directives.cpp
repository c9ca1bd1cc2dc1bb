// Reads a kernel's directives: checks that each setting names something and has a value that it
// can take, and gathers them in one typed schedule.

#include "hkc/Scheduler/Scheduler.h"

#include "Shares.h"

#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Target/Names.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {

static int64_t integerOf(tile::SettingAttr setting) {
  return setting ? cast<IntegerAttr>(setting.getValue()).getInt() : 0;
}

static StringRef wordOf(tile::SettingAttr setting) {
  return setting ? cast<StringAttr>(setting.getValue()).getValue() : "open";
}

namespace {
class Checker {
public:
  Checker(Kernel kernel, tile::SettingAttr setting) : kernel(kernel), setting(setting) {}

  LogicalResult check() {
    StringRef directive = setting.getDirective(), key = setting.getKey();
    if (failed(among(directive, "a directive",
                     {"tile", "waves", "loop", "grid", "share", "occupancy", "accumulate", "batch",
                      "launch"})))
      return failure();
    if (directive != "loop" && !setting.getSubject().empty())
      return error() << "'" << directive << "' takes no name before its settings";
    if (!setting.getOptions().empty() && !(directive == "grid" && key == "order"))
      return error() << "this setting takes no options";
    if (directive == "tile")
      return checkTile();
    if (directive == "waves")
      return checkWaves();
    if (directive == "loop")
      return checkLoop();
    if (directive == "grid")
      return checkGrid();
    if (directive == "share")
      return checkShare();
    if (!key.empty())
      return error() << "write '" << directive << " = VALUE'";
    if (directive == "occupancy")
      return number(setting.getValue(), "occupancy, in waves for each SIMD,", 1, kMostOccupancy);
    if (directive == "accumulate")
      return word("a way to accumulate", {"precise", "fast"});
    if (directive == "batch")
      return word("a way to treat a batch", {"fastest", "invariant"});
    if (isa<StringAttr>(setting.getValue()) && wordOf(setting) == "persistent")
      return error() << "only a program becomes one persistent kernel; for a kernel, "
                        "'grid: persistent = 1' fits";
    return word("a way to launch", {"separate"});
  }

private:
  InFlightDiagnostic error() { return emitError(setting.getPosition()); }

  LogicalResult among(StringRef name, StringRef what, ArrayRef<StringRef> choices) {
    if (llvm::is_contained(choices, name))
      return success();
    InFlightDiagnostic diagnostic = error() << "'" << name << "' is not " << what;
    if (!choices.empty())
      diagnostic << "; expected "
                 << llvm::join(SetVector<StringRef>(llvm::from_range, choices), ", ");
    return diagnostic;
  }

  LogicalResult word(StringRef what, ArrayRef<StringRef> choices) {
    if (!isa<StringAttr>(setting.getValue()))
      return error() << "expected " << what << ": " << llvm::join(choices, ", ");
    return among(wordOf(setting), what, choices);
  }

  LogicalResult number(Attribute value, const Twine &what, int64_t least, int64_t most) {
    auto integer = dyn_cast<IntegerAttr>(value);
    if (integer && integer.getType().isSignlessInteger(64) && integer.getInt() >= least &&
        integer.getInt() <= most)
      return success();
    return error() << what << " must be a number from " << least << " to " << most;
  }

  LogicalResult checkAxis() {
    auto names = llvm::map_to_vector(kernel.axes(), [](auto a) { return a.getName().getValue(); });
    return among(setting.getKey(), ("an axis of '" + kernel->getSymName() + "'").str(), names);
  }

  LogicalResult checkTile() {
    if (failed(checkAxis()) || failed(number(setting.getValue(), "a tile size", 1, kLargestTile)))
      return failure();
    int64_t fixed = 0;
    for (tile::AxisAttr axis : kernel.axes())
      if (axis.getName() == setting.getKey()) {
        fixed = axis.getSize();
        if (fixed == 0 || fixed == integerOf(setting))
          return success();
      }
    return error() << "the kernel fixes the size of '" << setting.getKey() << "' at " << fixed;
  }

  LogicalResult checkWaves() {
    if ((!setting.getKey().empty() && failed(checkAxis())) ||
        failed(number(setting.getValue(), "a count of waves", 1, kernel.target().maxWaves())))
      return failure();
    if (llvm::isPowerOf2_64(integerOf(setting)) ||
        (setting.getKey().empty() && integerOf(setting) == kThreeGroups))
      return success();
    return error() << "waves come in powers of two, or are 12 in all; "
                   << llvm::bit_floor<uint64_t>(integerOf(setting)) << " fits";
  }

  LogicalResult checkLoop() {
    SmallVector<StringRef> loops;
    kernel->walk([&](Operation *op) {
      if (auto name = op->getAttrOfType<StringAttr>(block::kLoopName))
        loops.push_back(name);
    });
    if (failed(among(setting.getSubject(), ("a loop of '" + kernel->getSymName() + "'").str(),
                     loops)) ||
        failed(among(setting.getKey(), "a setting of a loop", {"stages", "overlap", "parts"})))
      return failure();
    if (setting.getKey() == "parts")
      return number(setting.getValue(), "parts", 1, kMostParts);
    if (setting.getKey() == "stages")
      return number(setting.getValue(), "stages", 1, kMostStages);
    if (failed(word("a way to overlap", {"none", "interleave", "pingpong", "producer"})))
      return failure();
    bool overridden = setting != kernel.setting("loop", setting.getSubject(), "overlap");
    const Target &target = kernel.target();
    StringRef way = wordOf(setting);
    if (overridden ||
        (way == "producer" ? target.hasProducer() : way != "pingpong" || target.hasPingPong()))
      return success();
    return error() << "'" << way << "' is not available on " << target.name << "; "
                   << (target.hasPingPong() ? "'pingpong' and 'interleave' are"
                                            : "'interleave' is");
  }

  LogicalResult checkGrid() {
    if (failed(among(setting.getKey(), "a setting of the grid", {"order", "persistent"})))
      return failure();
    if (setting.getKey() == "persistent")
      return number(setting.getValue(), "persistent", 0, 1);
    if (failed(word("an order", {"linear", "chiplet", "head_first", "naive_head_first",
                                 "block_first", "swizzled_block_first", "ragged"})))
      return failure();
    DictionaryAttr options = setting.getOptions();
    if (wordOf(setting) == "linear" || wordOf(setting) == "ragged")
      return options.empty() ? success()
                             : error() << "'" << wordOf(setting) << "' takes no options";
    if (wordOf(setting) == "chiplet")
      return success(llvm::all_of(options, [&](NamedAttribute option) {
        return succeeded(among(option.getName(), "an option of 'chiplet'", {"window", "chunk"})) &&
               succeeded(number(option.getValue(), option.getName().getValue(), 1, kLargestRun));
      }));
    if (options.size() != 1 || !isa<UnitAttr>(options.begin()->getValue()))
      return error() << "write '" << wordOf(setting) << "(NAME)', with the grid's index of heads";
    tile::GridOp grid = gridOf(kernel);
    return among(options.begin()->getName(), "an index of the grid",
                 llvm::to_vector(grid.getNames().getAsValueRange<StringAttr>()));
  }

  LogicalResult checkShare() {
    SmallVector<StringRef> roles = roleNames(kernel);
    if (roles.empty())
      return error() << "'" << kernel->getSymName()
                     << "' has no roles whose shares are open, as in 'roles(send, multiply)'";
    if (failed(among(setting.getKey(), ("a role of '" + kernel->getSymName() + "'").str(), roles)))
      return failure();
    for (StringRef role : roles)
      if (!kernel.setting("share", "", role))
        return error() << "'" << role << "' needs a share too";
    return number(setting.getValue(), "a share", 1, tile::largestShare);
  }

  Kernel kernel;
  tile::SettingAttr setting;
};
} // namespace

static LogicalResult checkSettings(Kernel kernel) {
  for (auto setting : kernel->getSchedule().getAsRange<tile::SettingAttr>())
    if (!setting.getTarget().empty() && !findTarget(setting.getTarget()))
      return emitError(setting.getPosition())
             << "this schedule is for '" << setting.getTarget()
             << "', which is not a target; expected " << llvm::join(targetNames(), ", ");
  return success(llvm::all_of(kernel.settings(), [&](tile::SettingAttr setting) {
    return succeeded(Checker(kernel, setting).check());
  }));
}

static GridAttr readGrid(Kernel kernel) {
  tile::SettingAttr order = kernel.setting("grid", "", "order"),
                    persistent = kernel.setting("grid", "", "persistent");
  Builder builder(kernel.op);
  int64_t window = 0, chunk = 0;
  StringAttr heads;
  for (NamedAttribute option : order ? order.getOptions().getValue() : ArrayRef<NamedAttribute>()) {
    if (auto value = dyn_cast<IntegerAttr>(option.getValue()))
      (option.getName() == "window" ? window : chunk) = value.getInt();
    else
      heads = option.getName();
  }
  bool stays = integerOf(persistent);
  SmallVector<int64_t> shares;
  for (StringRef role : roleNames(kernel))
    if (tile::SettingAttr share = kernel.setting("share", "", role))
      shares.push_back(integerOf(share));
  return builder.getAttr<GridAttr>(symbolizeGridOrder(wordOf(order)).value_or(GridOrder::Open),
                                   window, chunk, heads,
                                   persistent ? builder.getBoolAttr(stays) : BoolAttr(), stays,
                                   shares.empty() ? nullptr : builder.getDenseI64ArrayAttr(shares));
}

LogicalResult readDirectives(Kernel kernel) {
  if (failed(checkSettings(kernel)))
    return failure();
  Builder builder(kernel.op);
  NamedAttrList tiles, split;
  int64_t waves = 0;
  for (tile::AxisAttr axis : kernel.axes()) {
    if (auto size = kernel.setting("tile", "", axis.getName()); size && !axis.getSize())
      tiles.set(axis.getId(), size.getValue());
    if (auto count = kernel.setting("waves", "", axis.getName());
        count && !split.set(axis.getName(), count.getValue()))
      waves = std::min(std::max<int64_t>(waves, 1) * integerOf(count), kLargestRun);
  }
  SetVector<Attribute> loops;
  for (tile::SettingAttr setting : kernel.settings())
    if (StringRef name = setting.getSubject();
        setting.getDirective() == "loop" && setting.getKey() != "parts")
      loops.insert(builder.getAttr<LoopAttr>(
          name, integerOf(kernel.setting("loop", name, "stages")),
          symbolizeOverlap(wordOf(kernel.setting("loop", name, "overlap")))
              .value_or(Overlap::Open)));
  kernel.op->setAttr(kSchedule,
                     builder.getAttr<ScheduleAttr>(
                         tiles.getDictionary(builder.getContext()),
                         std::max(waves, integerOf(kernel.setting("waves", "", ""))),
                         split.getDictionary(builder.getContext()), /*stages=*/0, Overlap::Open,
                         /*joined_stages=*/0, /*exchange_slots=*/1,
                         loops.empty() ? ArrayAttr() : builder.getArrayAttr(loops.getArrayRef()),
                         readGrid(kernel), integerOf(kernel.setting("occupancy", "", "")),
                         symbolizeAccumulate(wordOf(kernel.setting("accumulate", "", "")))
                             .value_or(Accumulate::Open)));
  return success();
}

} // namespace hkc
