// The list of the vendors' lowerings.

#include "Lowerings.h"

void hkc::offerAtomLowerings(const Parts &parts) {
  amd::offerBufferLowerings(parts);
  amd::offerMfmaLowerings(parts);
  nvidia::offerCopyLowerings(parts);
  nvidia::offerTensorCoreLowerings(parts);
}
