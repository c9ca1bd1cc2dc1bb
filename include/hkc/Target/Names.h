// The names of targets and chips, as commands take them and as messages list them.

#ifndef HKC_TARGET_NAMES_H
#define HKC_TARGET_NAMES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace hkc {

std::vector<llvm::StringRef> targetNames();
/// The chips that the simulator has a model of.
std::vector<llvm::StringRef> chipNames();

/// The target of a command that needs one and is given none.
llvm::StringRef defaultTargetName();

/// False for a name that is no target's.
bool isAmd(llvm::StringRef target);

} // namespace hkc

#endif
