// How a wave reads or writes a tile in shared memory, and the swizzle that frees it of conflicts.
//
// The hardware serves an instruction in phases, each a subspace of the lane indices. A layout maps
// that subspace to a subspace of addresses, and the phase is free of conflicts exactly when the
// bank bits alone tell those addresses apart. So conflicts are a rank, and need no enumeration.

#ifndef HKC_LAYOUT_SWIZZLE_H
#define HKC_LAYOUT_SWIZZLE_H

#include "hkc/Layout/Layout.h"

#include <string>

namespace hkc {

/// One instruction that moves data between shared memory and registers.
struct CopyAtom {
  /// A digit of the layout in registers: a bit of the lane index, or one of the first registers.
  struct Source {
    bool isLane;
    unsigned index;
  };
  /// Whether lanes exchange what they move: as rows of small matrices, or as their columns.
  enum class Exchange : uint8_t { None, Matrices, Transposed };
  bool writes = false;
  /// The bytes at each lane's address.
  int bytes = 0;
  /// Banks are four bytes wide.
  int banks = 32;
  /// A basis of the lanes that are served together.
  llvm::SmallVector<uint32_t> phase;
  /// For an instruction that exchanges elements among lanes: the digits that are adjacent
  /// in memory, and those that the low bits of the addressing lane stand for.
  llvm::SmallVector<Source> adjacent, addressing;
  Exchange exchange = Exchange::None;
  /// The size of the elements that those digits count.
  int elementBytes = 2;

  bool exchanges() const { return exchange != Exchange::None; }
  /// Such as "shared_read_transposed".
  std::string name() const;
};

/// A way to move a whole tile.
struct SharedAccess {
  const CopyAtom *atom = nullptr;
  /// The register digits that one instruction covers, in the order of its data.
  Digits vector;
  /// What each bit of the lane index means in the address.
  Digits lanes;
};

/// Picks the widest of `atoms` that fits both layouts. There must be one for a single element.
SharedAccess planAccess(const Layout &layout, const SharedLayout &shared, int elementBytes,
                        bool writes, llvm::ArrayRef<CopyAtom> atoms);

/// How many times longer than the least possible each phase takes: 1 where there is no conflict.
int conflictDegree(const SharedAccess &access, const SharedLayout &shared, int elementBytes);

/// The swizzle with the fewest conflicts over all `accesses`. It flips no offset bit at or above
/// `limit` elements, and keeps every access's vector, and `keptBytes`, in one piece.
llvm::SmallVector<uint32_t> solveSwizzle(llvm::ArrayRef<SharedAccess> accesses,
                                         const SharedLayout &shared, int elementBytes,
                                         int keptBytes, int64_t limit);

/// The swizzle of copy engines and matrix units, for rows of 32, 64 or 128 bytes.
llvm::SmallVector<uint32_t> fixedSwizzle(int rowBytes, int elementBytes);

} // namespace hkc

#endif
