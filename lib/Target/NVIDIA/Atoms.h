// NVIDIA's atoms.

#ifndef HKC_LIB_TARGET_NVIDIA_ATOMS_H
#define HKC_LIB_TARGET_NVIDIA_ATOMS_H

#include "hkc/Target/Atoms.h"

namespace hkc::nvidia {

inline constexpr AsyncCopyAtom kCpAsync{{"cp.async"}};
inline constexpr Atom kTma{"TMA"};
extern const MatrixUnit kMmaSync, kWgmma;

/// `mma.sync` of 16 x 8 for one warp, or `wgmma` of 64 x 8 for four. A's rows are the outer axis.
MatrixAtom tensorCore(llvm::StringRef input, llvm::StringRef result, bool warpgroup);
/// The block-scaled `mma.sync`, on 8-bit or 4-bit floats with `e8m0` scales.
MatrixAtom scaledCore(llvm::StringRef outer, llvm::StringRef inner);
/// `wgmma` on the `bf16` pieces of `f32` operands.
MatrixAtom splitCore();
/// `mma.sp`; its later form, which is told that places ascend; or `wgmma.sp`.
enum class SparseForm : uint8_t { Warp, OrderedWarp, Warpgroup };
/// Its sum is twice as long. A's kept values lie where a dense A's would.
MatrixAtom sparseCore(llvm::StringRef input, llvm::StringRef result, SparseForm form);

} // namespace hkc::nvidia

#endif
