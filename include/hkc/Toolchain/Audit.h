// Reads the assembly that Clang wrote: what it uses, what its hot loops do, and what is unsafe.

#ifndef HKC_TOOLCHAIN_AUDIT_H
#define HKC_TOOLCHAIN_AUDIT_H

#include "hkc/Toolchain/Compile.h"

namespace hkc::toolchain {

/// Instructions in one trip of a loop, taking every branch inside it.
struct LoopCounts {
  std::string label;
  /// Where the first matrix instruction, or else the first instruction, came from.
  Position position;
  int instructions = 0;
  int matrix = 0;
  /// Other vector and scalar arithmetic. Branches, waits and barriers are neither.
  int valu = 0, salu = 0;
  int ldsReads = 0, ldsWrites = 0;
  /// Global memory. `loads` go to registers, and `directLoads` straight to LDS.
  int loads = 0, directLoads = 0, stores = 0;
  /// `drains` are the waits for `vmcnt(0)`.
  int waits = 0, drains = 0, barriers = 0;
  int accumulatorMoves = 0;
  /// Loads and stores of per-lane scratch memory, where spills live.
  int scratch = 0;
};

struct Audit {
  /// PTX has no registers until `addPtxasFigures`.
  bool hasRegisters = false;
  int vgprs = 0, agprs = 0, sgprs = 0;
  /// In registers. Spilled SGPRs go to the lanes of a VGPR, which costs little.
  int vgprSpills = 0, sgprSpills = 0;
  int scratchBytes = 0;
  int instructions = 0;
  /// Waves on each SIMD; 0 if unknown.
  int occupancy = 0;
  /// The innermost loops that hold matrix instructions, or, without any, all innermost loops.
  std::vector<LoopCounts> loops;
};

/// Audits the one kernel in `assembly`, which `compile` wrote.
Audit audit(llvm::StringRef target, llvm::StringRef assembly);

/// Fills in registers and spills from NVIDIA's `ptxas`, and fails if that is not installed. Gives
/// the cubin.
llvm::Expected<std::string> addPtxasFigures(llvm::StringRef target, llvm::StringRef ptx,
                                            Audit &audit);

/// AMDGCN assembly for people: without the DWARF sections, but with source lines in comments.
std::string listing(llvm::StringRef assembly);

} // namespace hkc::toolchain

#endif
