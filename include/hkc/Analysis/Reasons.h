// Why the back end chose what it did. Passes give a reason wherever they settle something that a
// directive could have, and the kernel keeps them only if someone has asked.

#ifndef HKC_ANALYSIS_REASONS_H
#define HKC_ANALYSIS_REASONS_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// A topic is a setting as a schedule spells it, up to the `=`: "tile m", "loop k: overlap". A
/// shorter one, "waves" or "loop: stages", serves where there is no other. The last reason counts.
/// With " instead" added, it tells why a default or a setting was not followed.
inline void giveReason(Kernel kernel, const llvm::Twine &topic, const llvm::Twine &reason) {
  auto known = kernel.op->getAttrOfType<mlir::DictionaryAttr>(kReasons);
  if (!known)
    return;
  mlir::NamedAttrList reasons(known);
  reasons.set(topic.str(), mlir::StringAttr::get(known.getContext(), reason));
  kernel.op->setAttr(kReasons, reasons.getDictionary(known.getContext()));
}

} // namespace hkc

#endif
