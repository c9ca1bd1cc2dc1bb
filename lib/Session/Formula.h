// Numbers that record what is done with them, so that a launch can do it again.

#ifndef HKC_LIB_SESSION_FORMULA_H
#define HKC_LIB_SESSION_FORMULA_H

#include "hkc/Bundle/Expr.h"

#include "llvm/ADT/ArrayRef.h"

#include <map>

namespace hkc::driver {

/// Nodes, each of which stands once.
class Formulas {
public:
  uint32_t add(bundle::Node node);
  /// Gives the node of its result.
  uint32_t include(const bundle::Expr &expr);
  /// Only what `result` needs.
  bundle::Expr extract(uint32_t result) const;

private:
  bundle::Expr all;
  std::map<std::tuple<bundle::Op, HkcType, std::vector<uint32_t>, uint64_t>, uint32_t> known;
};

/// An `f64`.
class Formula {
public:
  Formula(double constant) : constant(constant) {} // NOLINT(google-explicit-constructor)
  Formula(Formulas &owner, const bundle::Expr &integer);

  /// As an `i64`.
  bundle::Expr truncated() const;
  /// The position of the first of the least, as an `i64`.
  static bundle::Expr argmin(llvm::ArrayRef<Formula> values);

  friend Formula operator+(Formula a, Formula b) { return apply(bundle::Op::Add, a, b); }
  friend Formula operator-(Formula a, Formula b) { return apply(bundle::Op::Sub, a, b); }
  friend Formula operator*(Formula a, Formula b) { return apply(bundle::Op::Mul, a, b); }
  friend Formula operator/(Formula a, Formula b) { return apply(bundle::Op::Div, a, b); }
  friend Formula min(Formula a, Formula b) { return apply(bundle::Op::Min, a, b); }
  friend Formula max(Formula a, Formula b) { return apply(bundle::Op::Max, a, b); }
  friend Formula sqrt(Formula a) { return apply(bundle::Op::Sqrt, a); }
  friend Formula floor(Formula a) { return apply(bundle::Op::Floor, a); }
  friend Formula ceil(Formula a) {
    return apply(bundle::Op::Neg, floor(apply(bundle::Op::Neg, a)));
  }

private:
  Formula(Formulas &owner, uint32_t node) : owner(&owner), node(node) {}
  static Formula apply(bundle::Op op, Formula a, Formula b);
  static Formula apply(bundle::Op op, llvm::ArrayRef<Formula> operands, HkcType type = HKC_F64);

  /// Null for a constant.
  Formulas *owner = nullptr;
  uint32_t node = 0;
  double constant = 0;
};

} // namespace hkc::driver

#endif
