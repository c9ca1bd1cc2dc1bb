// What each vendor's folder provides.

#ifndef HKC_LIB_TARGET_TARGETS_H
#define HKC_LIB_TARGET_TARGETS_H

#include "hkc/Target/Target.h"

namespace hkc {

Target describeGfx90a();
Target describeGfx942();
Target describeGfx950();
Target describeGfx1100();
Target describeGfx1151();
Target describeGfx1201();
Target describeSm80();
Target describeSm86();
Target describeSm89();
Target describeSm90a();
Target describeSm120a();

extern const MatrixUnit kFma;
/// The lanes' own FMAs on `f32`, as an outer product of 8 x 8 for a wave of 32.
MatrixAtom outerProduct();

/// Appends to `to` the binary digits of `axis` from stride `from` up to, but not including,
/// `until`.
void addBits(Digits &to, llvm::StringRef axis, int64_t from, int64_t until);

/// A plain read or write of `bytes` whose phases are runs of `lanes` lanes.
CopyAtom plainCopy(bool writes, int bytes, int banks, int lanes);

} // namespace hkc

#endif
