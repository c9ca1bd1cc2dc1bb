// The lowerings that each vendor's folder provides.

#ifndef HKC_LIB_TARGET_LOWERINGS_H
#define HKC_LIB_TARGET_LOWERINGS_H

#include "hkc/Target/Lowerings.h"

namespace hkc {

namespace amd {
void offerBufferLowerings(const Parts &parts);
void offerMfmaLowerings(const Parts &parts);
} // namespace amd

namespace nvidia {
void offerCopyLowerings(const Parts &parts);
void offerTensorCoreLowerings(const Parts &parts);
} // namespace nvidia

} // namespace hkc

#endif
