// The list of the vendors' lowerings.

#include "Lowerings.h"
#include "AMD/Atoms.h"
#include "Targets.h"

#include "hkc/Distribution/Atoms.h"

void hkc::offerAtomLowerings(const Parts &parts) {
  parts.atoms.offer<MatrixLowering>(kFma, parts);
  parts.atoms.offer<MatrixLowering>(amd::kWmma, parts);
  amd::offerBufferLowerings(parts);
  amd::offerMfmaLowerings(parts);
  nvidia::offerCopyLowerings(parts);
  nvidia::offerTensorCoreLowerings(parts);
}
