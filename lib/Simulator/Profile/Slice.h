// The part of a kernel that decides its addresses and its branches. That is all that a profile
// needs to run, and in a GEMM's loop it is a few scalar additions.

#ifndef HKC_SIMULATOR_PROFILE_SLICE_H
#define HKC_SIMULATOR_PROFILE_SLICE_H

#include "Device/CodeObject.h"

namespace hkc::sim {

struct Slice {
  enum class Action : uint8_t {
    Skip,
    Execute,
    Locate, ///< Work out a memory instruction's addresses, and move no data.
    Clear,  ///< A matrix product that decides a branch gives zeros.
  };
  struct Entry {
    Action action = Action::Skip;
    uint32_t next = 0; ///< The first instruction from here on that is not skipped.
  };

  std::vector<Entry> entries; ///< For each instruction of the code object.
  bool wavesCommunicate = false, workgroupsCommunicate = false;
};

/// In a rehearsal no workgroup waits for another.
Slice findSlice(const Kernel &kernel, bool withLdsAddresses, bool isRehearsal = false);

/// For each instruction, whether it loads an index or a length: something that goes into an
/// address, or decides a branch as an integer. A slice runs far more, to be safe.
std::vector<bool> findSteeringLoads(const Kernel &kernel);

} // namespace hkc::sim

#endif
