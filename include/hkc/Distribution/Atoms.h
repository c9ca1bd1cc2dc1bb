// The interfaces through which a target's atoms are lowered. Vendors implement them under
// lib/Target, and the patterns that all targets share call them.

#ifndef HKC_DISTRIBUTION_ATOMS_H
#define HKC_DISTRIBUTION_ATOMS_H

#include "hkc/Distribution/Patterns.h"

namespace hkc {

/// An atom that has ops of its own at the block level, such as TMA, adds patterns for them.
class AtomLowering : public Extension {
public:
  using Extension::Extension;
};

/// A way to load from tensors and store to them. As it stands, it goes through 64-bit offsets.
class AccessLowering : public AtomLowering {
public:
  using AtomLowering::AtomLowering;

  /// The type that addresses must be located in.
  virtual mlir::Type offsetType() const { return b.u64Type; }
  virtual Expr load(mlir::Type type, mlir::Value tensor, const Address &address) const;
  virtual void store(mlir::Value data, mlir::Value tensor, const Address &address) const;
};

class AsyncCopyLowering : public AtomLowering {
public:
  using AtomLowering::AtomLowering;

  /// Starts to copy this lane's vector at `point`.
  virtual void issue(block::CopyOp op, Point &point) const = 0;
  /// Follows all the copies that fill one buffer, in every lane.
  virtual void finish() const {}
};

/// Dots. As it stands, it issues `wave.mma` on operands in registers.
class MatrixLowering : public AtomLowering {
public:
  using AtomLowering::AtomLowering;

  /// Adds the product of the dot's operands to the fragment `sum`.
  virtual void multiply(block::DotOp op, const MatrixAtom &atom, mlir::Value sum) const;

protected:
  /// Whether the dot's operands are still being read while it runs.
  virtual bool readsAsItGoes(block::DotOp) const { return false; }
};

/// Which of its vectors a fragment holds a point in.
Digits repeatsOf(const Layout &layout);
/// An operand's layout, with the digits of the sum that its stored elements stand at.
Layout alongSum(block::DotOp op, mlir::Value operand);

/// The lowering of each atom that one kernel's target has.
class AtomLowerings {
public:
  template <class Lowering, class Kind>
    requires std::derived_from<Lowering, typename Kind::Lowering>
  void offer(const Kind &atom, const Parts &parts) {
    if (parts.target.has(atom))
      lowerings[&atom] = std::make_unique<Lowering>(parts);
  }

  template <class Kind>
  const Kind::Lowering &of(const Kind &atom) const {
    return static_cast<const Kind::Lowering &>(*lowerings.find(&atom)->second);
  }

  auto all() const { return llvm::make_pointee_range(llvm::make_second_range(lowerings)); }

private:
  llvm::SmallMapVector<const Atom *, std::unique_ptr<AtomLowering>, 4> lowerings;
};

} // namespace hkc

#endif
