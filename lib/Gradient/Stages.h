// The gradient of one call, as kernels.

#ifndef HKC_LIB_GRADIENT_STAGES_H
#define HKC_LIB_GRADIENT_STAGES_H

#include "Accesses.h"

namespace hkc::gradient {

/// What a call wants of one parameter of its kernel.
struct Port {
  /// Whether a gradient is wanted of what the tensor holds before the call, and whether one comes
  /// in for what it holds afterwards.
  bool isWanted = false, isSeeded = false;
  /// Whether both lie in one tensor of `gradientType`, to which others add too.
  bool isShared = false;
  /// Whether what the call writes to it lasts until the backward pass.
  bool lasts = false;
};

/// What a further parameter of the joint kernel holds.
struct Extra {
  enum class Kind : uint8_t {
    Seed,
    /// A gradient that is added to.
    Sum,
    /// A gradient in its tensor's own type, of which each element is stored, or only some.
    Stored,
    StoredInPart,
    Saved,
    Temp,
  };
  Kind kind = Kind::Temp;
  /// The parameter whose gradient it is.
  unsigned of = 0;
};

struct Stage {
  tile::KernelOp kernel;
  /// For each of its parameters, that of the joint kernel.
  llvm::SmallVector<unsigned> inputs;
};

struct Stages {
  /// Both passes as one kernel. Its parameters are the original's, and then the extras.
  Kernel joint;
  llvm::SmallVector<Extra> extras;
  /// Nothing if the original kernel will do.
  std::optional<Stage> forward;
  llvm::SmallVector<Stage, 0> backward;
};

/// `formula` is a normalised copy of the kernel, and becomes the joint one. The stages are added to
/// its module.
mlir::FailureOr<Stages> differentiate(Kernel formula, llvm::StringRef name,
                                      llvm::ArrayRef<Port> ports);

/// Adds a kernel under this name, or one like it.
void addKernel(mlir::ModuleOp module, tile::KernelOp kernel, const llvm::Twine &name);

/// Removes the parameters of a kernel or program that `isDropped` holds of, and their shapes. Gives
/// the former numbers of the others.
llvm::SmallVector<unsigned> dropParameters(mlir::Operation *entry,
                                           llvm::function_ref<bool(mlir::BlockArgument)> isDropped);

} // namespace hkc::gradient

#endif
