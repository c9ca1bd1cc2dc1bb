// Which elements an access names, over all points of the grid and all steps of its loops.

#ifndef HKC_LIB_GRADIENT_ACCESSES_H
#define HKC_LIB_GRADIENT_ACCESSES_H

#include "Linearity.h"

namespace hkc::gradient {

/// The indices of the grid and of loops that a value can differ along, and its own axes.
llvm::SetVector<mlir::Value> variablesOf(Kernel kernel, mlir::ValueRange values);

/// Whether it names no element twice.
bool isInjective(Kernel kernel, mlir::Operation *access);
/// Whether it names every element of its tensor.
bool covers(Kernel kernel, mlir::Operation *access);
/// Whether two accesses to one tensor name no element in common.
bool areDisjoint(mlir::Operation *one, mlir::Operation *other);

/// How a kernel writes a tensor.
enum class Writes : uint8_t {
  Never,
  /// It only adds to it, and does not read it.
  Sums,
  /// It stores to no element twice, and reads only before it does so; `Whole` leaves none out.
  Once,
  Whole,
  Freely,
};
Writes writesOf(Kernel kernel, mlir::Value tensor);

/// Whether the kernel may have written what `load` reads.
bool followsWrite(Kernel kernel, tile::LoadOp load);

} // namespace hkc::gradient

#endif
