// Atoms: the instructions that a chip has or lacks.
//
// Here is what planning must know of each. How it is issued is a class in its vendor's folder,
// which implements the interface that `Lowering` names; hkc/Distribution/Atoms.h has those.

#ifndef HKC_TARGET_ATOMS_H
#define HKC_TARGET_ATOMS_H

#include "hkc/Layout/Layout.h"

#include <string>

namespace hkc {

class AccessLowering;
class AsyncCopyLowering;
class AtomLowering;
class MatrixLowering;
struct MatrixForm;

/// A family of instructions. There is one object for each, which chips share.
struct Atom {
  using Lowering = AtomLowering;
  llvm::StringRef name;
};

/// Reaches a tensor of under 2 GiB by 32-bit offsets, and drops an access that is out of range.
struct DescriptorAtom : Atom {
  using Lowering = AccessLowering;
};

/// Copies sixteen bytes for each lane from global to shared memory, without registers.
struct AsyncCopyAtom : Atom {
  using Lowering = AsyncCopyLowering;
  /// It takes a descriptor, and its lanes land side by side from one address.
  bool landsInOrder = false;
};

/// A device function that the emitted source defines and calls.
struct Helper {
  std::string name, definition;
};

/// A family of matrix instructions, such as MFMA or WGMMA.
struct MatrixUnit : Atom {
  using Lowering = MatrixLowering;
  /// The function that issues one of them, for the printer.
  Helper (*define)(const MatrixForm &form) = nullptr;
  /// Rows and columns can be dealt to it in any order, at no cost.
  bool permutes = false;
  /// It is no unit, but the lanes' own arithmetic.
  bool isLanes = false;
  /// Its operands are many for the registers that there are, and are read as the products go.
  bool streams = false;
};

/// The axes that a matrix atom's layouts are written in. A result's *outer* axis lies mostly
/// across lanes and its *inner* axis mostly in registers. So the inner axis is the cheap one to
/// reduce or store along, and a result feeds the next dot as its outer operand without moving.
constexpr llvm::StringLiteral kOuterAxis = "o", kInnerAxis = "i", kSumAxis = "k";

constexpr int64_t kScaleBlock = 32, kSplitDots = 6;

/// One matrix instruction.
struct MatrixAtom {
  const MatrixUnit *unit = nullptr;
  std::string name;
  /// Element types, as the language spells them.
  llvm::StringRef input, result;
  Layout accumulator, outer, inner;
  /// The unit reads the inner operand, and optionally the outer one, from shared memory, and one
  /// instruction may repeat along the inner axis up to this extent. 0 for operands in registers.
  int widestInner = 0;
  /// The unit accumulates in fewer bits than `result` has, so long sums must be added outside it.
  bool lossy = false;
  /// It reads only the bits of an `f32` that TF32 has.
  bool truncates = false;
  /// It is no instruction, but stands for `kSplitDots` of its `bf16` sibling, on pieces of `f32`.
  bool splits = false;
  /// Each operand comes with a power of two for every `kScaleBlock` of the sum.
  bool scaled = false;
  /// Where those lie. Of the lanes that hold copies here, the instruction selects one.
  Layout outerScales, innerScales;
  /// The inner operand's type, where that may differ from the outer one's.
  llvm::StringRef innerInput;
  /// The own axis of the operand that keeps two of every four values, if one does. That operand's
  /// layout lacks the sum's lowest digit, and the layout of its `index` words the lowest four. A
  /// lane digit of `index` beyond the atom's own sum holds the next instruction's words.
  llvm::StringRef sparseAxis;
  Layout index;

  llvm::StringRef inputOf(bool isInner) const { return isInner && scaled ? innerInput : input; }
  /// Whether both take the same operands, in the same way.
  bool isLike(const MatrixAtom &other) const {
    return input == other.input && innerInput == other.innerInput && scaled == other.scaled &&
           truncates == other.truncates && sparseAxis == other.sparseAxis;
  }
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

} // namespace hkc

#endif
