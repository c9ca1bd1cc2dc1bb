// A schedule as a set of independent choices, and the other values worth trying for each.

#ifndef HKC_DRIVER_KNOBS_H
#define HKC_DRIVER_KNOBS_H

#include "hkc/Dialect/Tile/Tile.h"

#include <map>

namespace hkc::driver {

/// Values by the text before their `=`: "tile m", "loop k: stages", "grid: order".
using Knobs = std::map<std::string, std::string>;

/// Those that hold for `target`, of directives that the front end has accepted.
Knobs knobsOf(llvm::StringRef directives, llvm::StringRef target, mlir::MLIRContext &context);
/// One directive to a line.
std::string printKnobs(const Knobs &knobs);

/// Also the parts of a loop that could be split, and is not.
Knobs withParts(tile::KernelOp kernel, Knobs knobs);

/// Changes to `current`, a full schedule of `kernel`, that concern one knob. Some change a second
/// one to match. The likeliest come first.
std::vector<Knobs> alternatives(tile::KernelOp kernel, const Knobs &current, llvm::StringRef knob);

/// The knobs of a schedule, those that matter most first.
std::vector<std::string> knobsInOrder(tile::KernelOp kernel, const Knobs &current);

/// 0 if the value is no number.
int64_t numberIn(llvm::StringRef value);

} // namespace hkc::driver

#endif
