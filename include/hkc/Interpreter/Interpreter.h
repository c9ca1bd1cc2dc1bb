// Runs the tile dialect on the CPU. What it computes is what a program means.

#ifndef HKC_INTERPRETER_INTERPRETER_H
#define HKC_INTERPRETER_INTERPRETER_H

#include "mlir/IR/Operation.h"

#include <atomic>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace hkc {

/// A view of host memory that holds the parameter's own element type. A `bool` takes a byte, and
/// two 4-bit values share one, the first in its low half.
struct HostTensor {
  /// The element at index 0 of every dimension.
  void *data = nullptr;
  std::vector<int64_t> shape;
  /// In elements, of any sign. Row-major if empty.
  std::vector<int64_t> strides;
};

/// A scalar is converted to its parameter's type. An `int64_t` carries the bits of a `u64`.
using HostArgument = std::variant<HostTensor, int64_t, double>;

using HostArguments = std::map<std::string, HostArgument>;

/// By kernel name, then axis id.
using SizesOfAxes = std::map<std::string, std::map<std::string, int64_t>>;

struct InterpreterOptions {
  /// An open axis that is left out takes the size that the kernel's schedule gives it for every
  /// target, or else a default.
  SizesOfAxes tileSizes;
  /// If given, it receives the most live positions that each axis had.
  SizesOfAxes *longestTiles = nullptr;
  /// Whether the run fails if points of a grid, kernels that run together or ranks race.
  bool findsRaces = false;
  /// How to report an `out` tensor with elements that nothing wrote. An error fails the run.
  std::optional<mlir::DiagnosticSeverity> unwrittenOutputs;
  /// The run fails after this many steps; 0 sets no limit. A step is one op on scalars, or as much
  /// work on tiles: some tens of nanoseconds.
  uint64_t maxSteps = 1'000'000'000;
  /// The run fails soon after this becomes true.
  const std::atomic<bool> *interrupt = nullptr;
  /// Where `print` writes; standard output if null.
  llvm::raw_ostream *log = nullptr;
};

/// Runs a `tile.kernel` or `tile.program` on arguments given by parameter name. Scalars with a
/// default may be left out, and so may sizes, which are solved from the shapes. Checks the IR's
/// form, every shape and every `require`, and that no result depends on an element that was read
/// before it was written. Failures are located MLIR diagnostics.
mlir::LogicalResult interpret(mlir::Operation *entry,
                              const std::map<std::string, HostArgument> &arguments,
                              const InterpreterOptions &options = {});

/// The same on several ranks, each with its own arguments.
mlir::LogicalResult interpretRanks(mlir::Operation *entry,
                                   const std::vector<HostArguments> &arguments,
                                   const InterpreterOptions &options = {});

} // namespace hkc

#endif
