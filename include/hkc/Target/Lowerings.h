// The vendors' part in the lowering from the block level to the wave level.

#ifndef HKC_TARGET_LOWERINGS_H
#define HKC_TARGET_LOWERINGS_H

namespace hkc {

struct Parts;

/// Has every vendor offer the lowerings of its atoms to `parts.atoms`.
void offerAtomLowerings(const Parts &parts);

} // namespace hkc

#endif
