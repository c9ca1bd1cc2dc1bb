// Turns a kernel's ops into the machine's instructions.

#ifndef HKC_INTERPRETER_TRANSLATE_H
#define HKC_INTERPRETER_TRANSLATE_H

#include "Machine.h"

#include "hkc/Dialect/Tile/Tile.h"

#include <map>

namespace hkc::interpreter {

using TileSizes = std::map<std::string, int64_t>;

/// Sets up the registers and axes of `machine`, and returns the kernel's body, whose arguments are
/// its parameters. `sizes` has every axis, and the machine keeps `longest` up to date for each.
Body translate(tile::KernelOp kernel, const TileSizes &sizes, TileSizes &longest, Machine &machine);

/// Of an atomic or a fence; nothing for any other op.
Ordering orderingOf(mlir::Operation *op);

} // namespace hkc::interpreter

#endif
