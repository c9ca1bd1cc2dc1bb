// Scalars and the expressions on them that the host evaluates, by the language's rules.

#ifndef HKC_BUNDLE_EXPR_H
#define HKC_BUNDLE_EXPR_H

#include "hkc/runtime.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace hkc::bundle {

/// A scalar's own bits. Signed integers are sign-extended, and all other types zero-extended.
using Word = uint64_t;

bool isType(int64_t type);
std::string_view typeName(HkcType type);
std::optional<HkcType> parseType(std::string_view name);
/// The width in memory: 8 for `bool`.
int typeBits(HkcType type);
bool isFloat(HkcType type);
bool isSigned(HkcType type);

/// Drops the bits that `type` does not have, and extends the rest.
Word normalize(HkcType type, uint64_t bits);
/// The language's conversion.
Word convert(HkcType from, HkcType to, Word value);
double toDouble(HkcType type, Word value);
Word fromDouble(HkcType type, double value);

/// `tile.map`'s functions, and the leaves. Bundles store these numbers: add only at the end.
/// `Counter` is the variable of a program's loop, or a task's point. A task's indices may also be
/// `Between` two values, both included, or `Unknown`.
// clang-format off
enum class Op : uint8_t {
  Constant, Parameter,
  Add, Sub, Mul, Div, Rem, Cdiv, Max, Min, And, Or, Xor, Shl, Shr,
  Eq, Ne, Lt, Le, Gt, Ge, Not, Neg, Abs, Floor, Exp, Exp2, Log, Log2,
  Sqrt, Rsqrt, Tanh, Erf, Sigmoid, Sin, Cos, Select, Convert, Bitcast,
  Counter, Between, Unknown, Log1p, Expm1, Erfc,
};
// clang-format on

/// By `tile.map`'s spelling: "add", "cdiv", "select".
std::optional<Op> parseOp(std::string_view name);
/// How many operands it takes, or -1 if there is no such op.
int arity(Op op);

struct Node {
  Op op = Op::Constant;
  /// Of the result.
  HkcType type = HKC_I64;
  /// Earlier nodes.
  std::vector<uint32_t> operands;
  /// A constant's bits, the index of a scalar or size among the entry's parameters, or the depth of
  /// a counter's loop.
  uint64_t value = 0;
};

/// A straight-line computation whose last node is the result.
struct Expr {
  std::vector<Node> nodes;

  static Expr constant(uint64_t bits, HkcType type = HKC_I64);
  static Expr parameter(uint32_t index, HkcType type = HKC_I64);
  /// Copies the operands' nodes. To share a subexpression, use `add`.
  static Expr apply(Op op, HkcType type, const std::vector<Expr> &operands);
  /// Appends a node and gives its index.
  uint32_t add(Node node);

  HkcType type() const { return nodes.back().type; }
  /// `parameters` holds a word for each of the entry's parameters.
  Word evaluate(std::span<const Word> parameters, std::span<const Word> counters = {}) const;
  /// One node that is no leaf, given the values of the nodes before it.
  Word evaluateNode(size_t index, const Word *values) const;
};

} // namespace hkc::bundle

#endif
