// AMD's atoms.

#ifndef HKC_LIB_TARGET_AMD_ATOMS_H
#define HKC_LIB_TARGET_AMD_ATOMS_H

#include "hkc/Target/Atoms.h"

namespace hkc::amd {

constexpr int kWaveSize = 64;

inline constexpr DescriptorAtom kBufferAccess{{"buffer_load"}};
inline constexpr AsyncCopyAtom kBufferCopy{{"buffer_load_lds"}, /*landsInOrder=*/true};
inline constexpr Atom kBareBarrier{"s_barrier"};
extern const MatrixUnit kMfma, kWmma;

/// A single-block `size` x `size` x `depth` MFMA. Its B operand and D's columns are the outer axis.
MatrixAtom mfma(llvm::StringRef input, llvm::StringRef result, int size, int depth,
                llvm::StringRef suffix);
/// A 16 x 16 x `depth` SMFMAC, whose sparse operand A is the inner one. With `split`, a lane's
/// share of B is a run from each half of the sum.
MatrixAtom smfmac(llvm::StringRef input, llvm::StringRef result, int depth, bool split);
/// The MX instruction. A lane holds 32 four-bit elements in one run, and 8-bit ones in two.
MatrixAtom scaledMfma(llvm::StringRef outer, llvm::StringRef inner);
/// RDNA's 16 x 16 x 16 product, with the same roles. With `repeats`, both halves of a wave hold all
/// of each operand, as on RDNA3.
MatrixAtom wmma(llvm::StringRef input, bool repeats);

} // namespace hkc::amd

#endif
