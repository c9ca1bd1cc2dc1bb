// Helpers for building IR: above all, arithmetic written with C++ operators.

#ifndef HKC_TRANSFORMS_EXPR_H
#define HKC_TRANSFORMS_EXPR_H

#include "hkc/Dialect/Block/Block.h"

namespace hkc {

struct Affine;

/// A value and the builder that extends it. Each operator builds or folds one `tile.map`.
class Expr {
public:
  Expr() = default;
  Expr(mlir::ImplicitLocOpBuilder &builder, mlir::Value value) : builder(&builder), value(value) {}
  /// A constant of an integer or float type.
  Expr(mlir::ImplicitLocOpBuilder &builder, mlir::Type type, int64_t constant);

  /// The other side of an operator: a value, or a constant that takes this side's type.
  struct Operand {
    Operand(mlir::Value value) : value(value) {}     // NOLINT(google-explicit-constructor)
    Operand(const Expr &expr) : value(expr.value) {} // NOLINT(google-explicit-constructor)
    Operand(std::integral auto constant) : constant(int64_t(constant)) {} // NOLINT
    mlir::Value value;
    int64_t constant = 0;
  };

  Expr apply(tile::MapKind kind, Operand other) const;
  Expr to(mlir::Type element) const;
  /// `*this ? whenTrue : otherwise`.
  Expr select(const Expr &whenTrue, Operand otherwise) const;
  Expr min(Operand other) const { return apply(tile::MapKind::Min, other); }
  Expr max(Operand other) const { return apply(tile::MapKind::Max, other); }
  Expr cdiv(Operand other) const { return apply(tile::MapKind::Cdiv, other); }
  Expr equals(Operand other) const { return apply(tile::MapKind::Eq, other); }
  Expr operator+(Operand other) const { return apply(tile::MapKind::Add, other); }
  Expr operator-(Operand other) const { return apply(tile::MapKind::Sub, other); }
  Expr operator*(Operand other) const { return apply(tile::MapKind::Mul, other); }
  Expr operator/(Operand other) const { return apply(tile::MapKind::Div, other); }
  Expr operator%(Operand other) const { return apply(tile::MapKind::Rem, other); }
  Expr operator&(Operand other) const { return apply(tile::MapKind::And, other); }
  Expr operator|(Operand other) const { return apply(tile::MapKind::Or, other); }
  Expr operator^(Operand other) const { return apply(tile::MapKind::Xor, other); }
  Expr operator<<(Operand other) const { return apply(tile::MapKind::Shl, other); }
  Expr operator>>(Operand other) const { return apply(tile::MapKind::Shr, other); }
  Expr operator<(Operand other) const { return apply(tile::MapKind::Lt, other); }
  Expr operator>=(Operand other) const { return apply(tile::MapKind::Ge, other); }

  /// Promises that the op which just made this value cannot overflow.
  Expr exact() const;
  /// Gives the value a name in the emitted source, unless it has one.
  Expr named(const llvm::Twine &name) const;

  operator mlir::Value() const { return value; } // NOLINT(google-explicit-constructor)
  explicit operator bool() const { return bool(value); }
  mlir::Type type() const { return value.getType(); }

private:
  mlir::Value resolve(Operand operand) const;

  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;
};

/// `loc` under another name.
mlir::Location withName(mlir::Location loc, const llvm::Twine &name);

/// Builds the part of `sum` that is the same at every position.
Expr scalarPart(mlir::ImplicitLocOpBuilder &builder, const Affine &sum);

/// What a reduction of nothing gives.
mlir::Value reductionIdentity(mlir::ImplicitLocOpBuilder &builder, tile::ReduceKind kind,
                              mlir::Type element);

/// A buffer of one slot for the elements of `type`.
block::AllocOp createBuffer(mlir::OpBuilder &builder, mlir::Location loc, mlir::Type type,
                            const SharedLayout &layout);

/// The first op of its own block that uses `op`, or holds one that does; or else the last.
mlir::Operation *firstUserOf(mlir::Operation *op);

/// Whether a value is zero in every bit, without having been loaded or computed.
bool isZero(mlir::Value value);

} // namespace hkc

#endif
