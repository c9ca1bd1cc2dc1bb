// The front end's limits. Each is far above real use, and keeps hostile input from exhausting time,
// memory or the stack. docs/language.md lists them.

#ifndef HKC_FRONTEND_LIMITS_H
#define HKC_FRONTEND_LIMITS_H

#include <cstddef>

namespace hkc::frontend::limits {

/// A file and all its imports together.
constexpr size_t sourceBytes = 1 << 20;
constexpr size_t nameLength = 200;
constexpr size_t importDepth = 64;
constexpr size_t files = 512;
/// Brackets and blocks in the source; regions in the IR.
constexpr size_t nesting = 100;
/// The height of one expression's tree, which a long sum raises without any bracket.
constexpr size_t expressionHeight = 500;
/// The items of one list: parameters, arguments, indices, names.
constexpr size_t listLength = 256;
constexpr size_t rank = 8;
/// The axes of one tile.
constexpr size_t tileAxes = 16;
constexpr size_t callDepth = 64;
/// The settings of one file's schedules, and those schedules themselves.
constexpr size_t settings = 2000;
/// Expressions and statements visited, counting each inlined copy.
constexpr size_t steps = 100'000;
/// Expressions and statements that are being visited at once, through all inlined calls.
constexpr size_t visitDepth = 2000;
/// The kernels and programs of one file that are checked for an editor.
constexpr size_t checkedEntries = 64;

} // namespace hkc::frontend::limits

#endif
