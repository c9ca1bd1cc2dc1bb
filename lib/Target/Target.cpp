// The list of targets.

#include "Targets.h"

#include "llvm/ADT/STLExtras.h"

namespace hkc {

void addBits(Digits &to, llvm::StringRef axis, int64_t from, int64_t until) {
  for (int64_t stride = from; stride < until; stride *= 2)
    to.push_back({axis, 2, stride});
}

CopyAtom plainCopy(bool writes, int bytes, int banks, int lanes) {
  CopyAtom atom{writes, bytes, banks};
  for (int lane = 1; lane < lanes; lane *= 2)
    atom.phase.push_back(lane);
  return atom;
}

bool Target::has(const Atom &atom) const {
  return llvm::is_contained<const Atom *>({descriptors, asyncCopy, tma, staggeredBarrier}, &atom) ||
         llvm::any_of(matrixAtoms, [&](const MatrixAtom &each) { return each.unit == &atom; });
}

llvm::ArrayRef<Target> allTargets() {
  static const Target targets[] = {describeGfx90a(),  describeGfx942(),  describeGfx950(),
                                   describeGfx1100(), describeGfx1151(), describeGfx1201(),
                                   describeSm80(),    describeSm86(),    describeSm89(),
                                   describeSm90a(),   describeSm120a()};
  return targets;
}

const Target *findTarget(llvm::StringRef name) {
  for (const Target &target : allTargets())
    if (target.name == name)
      return &target;
  return nullptr;
}

} // namespace hkc
