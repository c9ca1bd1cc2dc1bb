// The layouts of one dot: its atom, repeated over registers and split among waves.

#ifndef HKC_LIB_TRANSFORMS_MATRIXLAYOUTS_H
#define HKC_LIB_TRANSFORMS_MATRIXLAYOUTS_H

#include "hkc/Analysis/Dots.h"

namespace hkc {

struct MatrixLayouts {
  Layout sum, outer, inner;
  /// Of a sparse operand's index words.
  Layout index;
};

/// Fails, at the directive, where the schedule gives an axis more waves than it has atoms.
mlir::FailureOr<MatrixLayouts> layOutMatrices(Kernel kernel, block::DotOp dot,
                                              const MatrixAtom &atom);

/// The load or dot behind a computed value, or null.
mlir::Operation *sourceOf(mlir::Value value);

/// The loop that carries the dot's result and does nothing else with it, or null.
mlir::scf::ForOp summingLoopOf(block::DotOp dot);

/// A tile of zeros, in the layout of `type`.
mlir::Value zeroOf(mlir::ImplicitLocOpBuilder &b, mlir::Type type);

} // namespace hkc

#endif
