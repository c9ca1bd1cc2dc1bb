// A target is data. Passes ask it about capabilities, and never about its name.

#ifndef HKC_TARGET_TARGET_H
#define HKC_TARGET_TARGET_H

#include "hkc/Layout/Swizzle.h"

#include <string>
#include <vector>

namespace hkc {

/// The axes that a matrix atom's layouts are written in. A result's *outer* axis lies mostly
/// across lanes and its *inner* axis mostly in registers. So the inner axis is the cheap one to
/// reduce or store along, and a result feeds the next dot as its outer operand without moving.
constexpr llvm::StringLiteral kOuterAxis = "o", kInnerAxis = "i", kSumAxis = "k";

constexpr int64_t kScaleBlock = 32;

/// One matrix instruction.
struct MatrixAtom {
  std::string name;
  /// Element types, as the language spells them.
  llvm::StringRef input, result;
  Layout accumulator, outer, inner;
  /// The unit reads the inner operand, and optionally the outer one, from shared memory, and one
  /// instruction may repeat along the inner axis up to this extent. 0 for operands in registers.
  int widestInner = 0;
  /// The unit accumulates in fewer bits than `result` has, so long sums must be added outside it.
  bool lossy = false;
  /// Each operand comes with a power of two for every `kScaleBlock` of the sum: one for each lane.
  bool scaled = false;
  /// The own axis of the operand that keeps two of every four values, if one does. That operand's
  /// layout lacks the sum's lowest digit, and the layout of its `index` words the lowest four. A
  /// lane digit of `index` beyond the atom's own sum holds the next instruction's words.
  llvm::StringRef sparseAxis;
  Layout index;

  bool readsShared() const { return widestInner > 0; }
  bool isSparse() const { return !sparseAxis.empty(); }
  int64_t extent(llvm::StringRef axis) const {
    return (axis != kSumAxis ? accumulator : sparseAxis == kOuterAxis ? inner : outer).extent(axis);
  }
};

/// One use of a matrix atom.
struct MatrixForm {
  const MatrixAtom *atom = nullptr;
  int64_t innerExtent = 0;
  bool outerInShared = false;
  /// In shared memory, the operand is adjacent along its own axis instead of the summed one.
  bool outerTransposed = false, innerTransposed = false;
};

/// A device function that the emitted source defines and calls.
struct Helper {
  std::string name, definition;
};

struct Target {
  /// A producer has a wave on each SIMD.
  static constexpr int kProducerWaves = 4;

  enum class Vendor : uint8_t { Amd, Nvidia };

  llvm::StringRef name;
  Vendor vendor = Vendor::Amd;
  /// The chips that the simulator has a model of. The first is the default.
  std::vector<llvm::StringRef> chips;
  /// One target is taken where a command names none.
  bool isDefault = false;
  /// Whether `f8` means `f8e4m3fnuz` or `f8e4m3`.
  bool f8IsFnuz = false;
  /// The relative error of a dot of 8-bit floats, where tensor cores accumulate in fewer bits.
  double f8DotNoise = 0;
  /// "HIP" or "CUDA".
  llvm::StringRef language;
  /// What Clang needs to compile the emitted source as hkc does.
  llvm::StringRef flags;
  /// What the emitted code calls; every target's prelude defines the same names.
  llvm::StringRef prelude;
  int waveSize = 0, chiplets = 1, computeUnits = 0, sharedBytes = 0;
  /// How far the constant offset of a shared-memory instruction reaches.
  int64_t sharedReach = 1 << 23;
  /// A compute unit has four SIMDs, each with this many registers for each lane.
  int simdRegisters = 512;
  /// The most that one lane may have, and how many of those every instruction can use.
  int laneRegisters = 0, ordinaryRegisters = 256;
  /// Shared memory is requested by the launch, not declared in the code.
  bool dynamicShared = false;
  /// Accesses through a descriptor are dropped by the hardware when their offset is out of range.
  bool bufferAccess = false;
  /// Sixteen bytes for each lane can be copied from global to shared memory without registers.
  bool directCopies = false;
  /// Such a copy takes a descriptor, and its lanes land side by side from one address.
  bool directCopiesInOrder = false;
  /// A copy engine moves whole boxes, and signals barriers in shared memory.
  bool boxCopies = false;
  /// A lane can sit out one instruction at no cost.
  bool predicatesLanes = false;
  /// Nothing stalls a read of a matrix instruction's result, so code must leave it time to arrive.
  bool padsMatrixResults = false;
  /// A barrier matches arrivals wherever they are in the code, so waves can run staggered.
  bool staggers = false;
  /// Rows and columns can be dealt to a matrix atom in any order, at no cost.
  bool permutesMatrices = false;
  std::vector<MatrixAtom> matrixAtoms;
  std::vector<CopyAtom> copyAtoms;
  /// Instruction selection for matrix atoms.
  Helper (*selectMatrix)(const MatrixForm &form) = nullptr;

  /// The registers that each lane may use in a workgroup of `waves`.
  int registerBudget(int waves) const {
    return std::min(laneRegisters, simdRegisters / ((waves + 3) / 4));
  }
  int maxWaves() const { return 1024 / waveSize; }
};

/// Every target, in the order that messages list them.
llvm::ArrayRef<Target> allTargets();

/// The target with this name, or null.
const Target *findTarget(llvm::StringRef name);

} // namespace hkc

#endif
