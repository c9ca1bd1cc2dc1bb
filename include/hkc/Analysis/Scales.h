// Operands in the MX formats: small floats, with one power of two for each block of the sum.

#ifndef HKC_ANALYSIS_SCALES_H
#define HKC_ANALYSIS_SCALES_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// The factors of `data * scale`, or of that as `bf16`, which holds it exactly.
struct ScaledOperand {
  mlir::Value data, scale;
};
std::optional<ScaledOperand> factorsOf(mlir::Value operand);

/// The scaled atom that can take these operands of a dot as they are stored, or null.
const MatrixAtom *scaledAtom(Kernel kernel, mlir::Value outer, mlir::Value inner,
                             llvm::StringRef sumAxis);

/// The layout of an operand's scales, given that of its data. Lanes that the atom selects among
/// hold the scales of different steps.
Layout scaleLayout(const MatrixAtom &atom, bool isInner, const Layout &data);

} // namespace hkc

#endif
