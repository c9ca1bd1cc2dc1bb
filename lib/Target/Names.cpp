// Reads names out of the table of targets.

#include "hkc/Target/Names.h"

#include "hkc/Target/Target.h"

namespace hkc {

std::vector<llvm::StringRef> targetNames() {
  std::vector<llvm::StringRef> names;
  for (const Target &target : allTargets())
    names.push_back(target.name);
  return names;
}

std::vector<llvm::StringRef> chipNames() {
  std::vector<llvm::StringRef> names;
  for (const Target &target : allTargets())
    llvm::append_range(names, target.chips);
  return names;
}

llvm::StringRef defaultTargetName() {
  return llvm::find_if(allTargets(), [](const Target &target) { return target.isDefault; })->name;
}

bool isAmd(llvm::StringRef target) {
  const Target *found = findTarget(target);
  return found && found->vendor == Target::Vendor::Amd;
}

} // namespace hkc
