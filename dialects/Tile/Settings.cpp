// Spells a schedule's settings as directives. The front end is what parses them.

#include "hkc/Dialect/Tile/Tile.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc::tile {

/// What the settings of one directive share: "tile", "grid:" or "loop k:".
static std::string headOf(SettingAttr setting) {
  if (!setting.getSubject().empty())
    return (setting.getDirective() + " " + setting.getSubject() + ":").str();
  return (setting.getDirective() + (setting.getDirective() == "grid" ? ":" : "")).str();
}

std::string topicOf(SettingAttr setting) {
  return setting.getKey().empty() ? headOf(setting)
                                  : headOf(setting) + " " + setting.getKey().str();
}

static std::string spellValue(Attribute value) {
  auto number = dyn_cast<IntegerAttr>(value);
  return number ? llvm::toString(number.getValue(), 10, true) : cast<StringAttr>(value).str();
}

std::string valueOf(SettingAttr setting) {
  // A window is named before its chunk.
  auto options = llvm::map_range(llvm::reverse(setting.getOptions()), [](NamedAttribute option) {
    return isa<UnitAttr>(option.getValue())
               ? option.getName().str()
               : option.getName().str() + " = " + spellValue(option.getValue());
  });
  return spellValue(setting.getValue()) +
         (options.empty() ? "" : "(" + llvm::join(options, ", ") + ")");
}

std::string spellDirectives(ArrayRef<SettingAttr> settings) {
  std::string text;
  llvm::StringSet<> keys;
  for (auto [place, setting] : llvm::enumerate(settings)) {
    bool continues = place > 0 && headOf(settings[place - 1]) == headOf(setting) &&
                     !setting.getKey().empty() && !keys.contains("") &&
                     !keys.contains(setting.getKey());
    if (continues) {
      text.back() = ',';
      text += " " + setting.getKey().str();
    } else {
      keys.clear();
      text += topicOf(setting);
    }
    keys.insert(setting.getKey());
    text += " = " + valueOf(setting) + "\n";
  }
  return text;
}

} // namespace hkc::tile
