// Tensors in `.npy` and `.safetensors` files.

#ifndef HKC_HOST_TENSORFILE_H
#define HKC_HOST_TENSORFILE_H

#include "hkc/Host/Files.h"
#include "hkc/Host/Tensor.h"

namespace hkc {

/// Takes either order, either byte order and every real type.
llvm::Expected<Tensor> parseNpy(llvm::StringRef bytes);
/// Floats that NumPy lacks become `float32`, and 4-bit integers take a byte.
llvm::Expected<std::string> printNpy(const Tensor &tensor);

llvm::Expected<Tensor> parseSafetensors(llvm::StringRef bytes, llvm::StringRef name);
/// The file `bytes`, which may be empty, with `name` added or replaced and the rest kept.
llvm::Expected<std::string> printSafetensors(llvm::StringRef bytes, llvm::StringRef name,
                                             const Tensor &tensor);

/// `FILE.npy`, or `FILE.safetensors:NAME`.
struct TensorPath {
  /// `parameter` is the name in a `.safetensors` file if the text gives none.
  static TensorPath parse(llvm::StringRef text, llvm::StringRef parameter);

  /// These two go through the guard, for this parameter.
  llvm::Error note(llvm::StringRef parameter) const;
  llvm::Error claim(llvm::StringRef parameter) const;

  llvm::Expected<Tensor> read() const;
  /// Adds the file's new contents to `files`.
  llvm::Error write(const Tensor &tensor, FileSet &files) const;

  std::string file;
  /// Empty for `.npy`.
  std::string name;
};

} // namespace hkc

#endif
