// The helpers that emitted kernels call, cut down to those that one kernel needs.

#ifndef HKC_LIB_EMIT_PRELUDE_H
#define HKC_LIB_EMIT_PRELUDE_H

#include "hkc/Target/Target.h"

#include "llvm/ADT/DenseSet.h"

namespace hkc {

class Prelude {
public:
  explicit Prelude(const Target &target);

  bool defines(llvm::StringRef name) const { return names.contains(name); }
  /// Whether a user's value must not take this name: it is the prelude's, C++'s or a vendor's.
  bool reserves(llvm::StringRef name) const;
  /// The sections that `code` uses, directly or through one another.
  std::string neededBy(llvm::StringRef code) const;

  const Target &target;

private:
  struct Section {
    llvm::SmallVector<llvm::StringRef> names;
    llvm::StringRef text;
  };
  std::vector<Section> sections;
  llvm::DenseSet<llvm::StringRef> names;
};

} // namespace hkc

#endif
