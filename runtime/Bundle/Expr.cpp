// Builds, evaluates and prints host expressions.

#include "hkc/Bundle/Manifest.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace hkc::bundle {
namespace {

struct OpInfo {
  std::string_view name;
  int arity = 1;
  std::string_view infix;
  int precedence = 0;
};

// clang-format off
constexpr std::array<OpInfo, size_t(Op::Erfc) + 1> ops = {{
    {"constant", 0}, {"parameter", 0},
    {"add", 2, "+", 3}, {"sub", 2, "-", 3}, {"mul", 2, "*", 4}, {"div", 2, "/", 4},
    {"rem", 2, "%", 4}, {"cdiv", 2}, {"max", 2}, {"min", 2},
    {"and", 2, "&", 2}, {"or", 2, "|", 2}, {"xor", 2, "^", 2}, {"shl", 2, "<<", 2},
    {"shr", 2, ">>", 2}, {"eq", 2, "==", 1}, {"ne", 2, "!=", 1}, {"lt", 2, "<", 1},
    {"le", 2, "<=", 1}, {"gt", 2, ">", 1}, {"ge", 2, ">=", 1},
    {"not"}, {"neg"}, {"abs"}, {"floor"}, {"exp"}, {"exp2"}, {"log"}, {"log2"}, {"sqrt"},
    {"rsqrt"}, {"tanh"}, {"erf"}, {"sigmoid"}, {"sin"}, {"cos"},
    {"select", 3}, {"convert"}, {"bitcast"},
    {"counter", 0}, {"between", 2}, {"unknown", 0}, {"log1p"}, {"expm1"}, {"erfc"},
}};
// clang-format on

template <typename Number>
std::optional<bool> compare(Op op, Number a, Number b) {
  // clang-format off
  switch (op) {
  case Op::Eq: return a == b;
  case Op::Ne: return a != b;
  case Op::Lt: return a < b;
  case Op::Le: return a <= b;
  case Op::Gt: return a > b;
  case Op::Ge: return a >= b;
  default: return std::nullopt;
  }
  // clang-format on
}

double applyFloat(Op op, double a, double b) {
  // clang-format off
  switch (op) {
  case Op::Add: return a + b;
  case Op::Sub: return a - b;
  case Op::Mul: return a * b;
  case Op::Div: return a / b;
  case Op::Cdiv: return std::ceil(a / b);
  case Op::Max: return a != b ? std::fmax(a, b) : std::signbit(a) ? b : a;
  case Op::Min: return a != b ? std::fmin(a, b) : std::signbit(a) ? a : b;
  case Op::Neg: return -a;
  case Op::Abs: return std::fabs(a);
  case Op::Floor: return std::floor(a);
  case Op::Exp: return std::exp(a);
  case Op::Exp2: return std::exp2(a);
  case Op::Log: return std::log(a);
  case Op::Log2: return std::log2(a);
  case Op::Sqrt: return std::sqrt(a);
  case Op::Rsqrt: return 1 / std::sqrt(a);
  case Op::Tanh: return std::tanh(a);
  case Op::Erf: return std::erf(a);
  case Op::Erfc: return std::erfc(a);
  case Op::Log1p: return std::log1p(a);
  case Op::Expm1: return std::expm1(a);
  case Op::Sigmoid: return std::exp(std::min(a, 0.0)) / (1 + std::exp(-std::fabs(a)));
  case Op::Sin: return std::sin(a);
  case Op::Cos: return std::cos(a);
  case Op::Rem: {
    double rest = std::fmod(a, b);
    return std::copysign(rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest, b);
  }
  default: return 0;
  }
  // clang-format on
}

/// Div, Rem or Cdiv.
Word divide(Op op, bool isSignedType, Word a, Word b) {
  if (b == 0)
    return 0;
  Word quotient = 0, rest = 0;
  if (!isSignedType) {
    quotient = a / b;
    rest = a % b;
  } else if (int64_t(b) == -1) { // The least integer over -1 would trap.
    quotient = -a;
  } else {
    quotient = Word(int64_t(a) / int64_t(b));
    rest = Word(int64_t(a) % int64_t(b));
    if (rest != 0 && int64_t(rest ^ b) < 0) {
      quotient -= 1;
      rest += b;
    }
  }
  if (op == Op::Rem)
    return rest;
  return quotient + (op == Op::Cdiv && rest != 0);
}

Word applyInteger(Op op, HkcType type, Word a, Word b) {
  bool sign = isSigned(type);
  bool less = sign ? int64_t(a) < int64_t(b) : a < b;
  bool negative = sign && int64_t(a) < 0;
  bool pastWidth = b >= Word(typeBits(type));
  // clang-format off
  switch (op) {
  case Op::Add: return a + b;
  case Op::Sub: return a - b;
  case Op::Mul: return a * b;
  case Op::Div: case Op::Rem: case Op::Cdiv: return divide(op, sign, a, b);
  case Op::Max: return less ? b : a;
  case Op::Min: return less ? a : b;
  case Op::And: return a & b;
  case Op::Or: return a | b;
  case Op::Xor: return a ^ b;
  case Op::Shl: return pastWidth ? 0 : a << b;
  case Op::Shr:
    if (pastWidth)
      return negative ? ~Word(0) : 0;
    return negative ? ~(~a >> b) : a >> b;
  case Op::Not: return ~a;
  case Op::Neg: return -a;
  case Op::Abs: return negative ? -a : a;
  default: return a;
  }
  // clang-format on
}

Word applyNode(const Expr &expr, const Node &node, const Word *values) {
  HkcType from = expr.nodes[node.operands[0]].type;
  Word a = values[node.operands[0]], b = values[node.operands.back()];
  if (node.op == Op::Select)
    return a ? values[node.operands[1]] : b;
  if (node.op == Op::Convert)
    return convert(from, node.type, a);
  if (node.op == Op::Bitcast)
    return normalize(node.type, a);
  if (isFloat(from)) {
    double x = toDouble(from, a), y = toDouble(from, b);
    if (std::optional<bool> result = compare(node.op, x, y))
      return *result;
    return fromDouble(node.type, applyFloat(node.op, x, y));
  }
  if (std::optional<bool> result =
          isSigned(from) ? compare(node.op, int64_t(a), int64_t(b)) : compare(node.op, a, b))
    return *result;
  return normalize(node.type, applyInteger(node.op, from, a, b));
}

/// Shared nodes are printed at each use, so the depth is limited.
std::string describeNode(const Entry &entry, const Expr &expr, size_t index, int outer, int depth) {
  constexpr int deepest = 8;
  const Node &node = expr.nodes[index];
  if (node.op == Op::Constant)
    return describe(node.type, normalize(node.type, node.value));
  if (node.op == Op::Parameter)
    return entry.parameters[node.value].name;
  if (depth == deepest)
    return "...";
  const OpInfo &info = ops[size_t(node.op)];
  auto operand = [&](size_t i, int precedence) {
    return describeNode(entry, expr, node.operands[i], precedence, depth + 1);
  };
  if (!info.infix.empty()) {
    bool arithmetic = info.precedence >= ops[size_t(Op::Add)].precedence;
    std::string text = concat(operand(0, info.precedence + !arithmetic), " ", info.infix, " ",
                              operand(1, info.precedence + 1));
    return info.precedence < outer ? concat("(", text, ")") : text;
  }
  std::string text(node.op == Op::Convert  ? typeName(node.type)
                   : node.op == Op::Select ? "where"
                                           : info.name);
  for (size_t i = 0; i < node.operands.size(); ++i)
    text += concat(i == 0 ? "(" : ", ", operand(i, 0));
  return text + ")";
}

} // namespace

std::optional<Op> parseOp(std::string_view name) {
  const auto *found = std::ranges::find(ops, name, &OpInfo::name);
  if (found == ops.end())
    return std::nullopt;
  return Op(found - ops.begin());
}

int arity(Op op) { return size_t(op) < ops.size() ? ops[size_t(op)].arity : -1; }

Expr Expr::constant(uint64_t bits, HkcType type) { return {{Node{Op::Constant, type, {}, bits}}}; }

Expr Expr::parameter(uint32_t index, HkcType type) {
  return {{Node{Op::Parameter, type, {}, index}}};
}

Expr Expr::apply(Op op, HkcType type, const std::vector<Expr> &operands) {
  Expr result;
  Node root{op, type, {}, 0};
  for (const Expr &operand : operands) {
    auto base = uint32_t(result.nodes.size());
    for (Node node : operand.nodes) {
      for (uint32_t &index : node.operands)
        index += base;
      result.add(std::move(node));
    }
    root.operands.push_back(result.nodes.size() - 1);
  }
  result.add(std::move(root));
  return result;
}

uint32_t Expr::add(Node node) {
  nodes.push_back(std::move(node));
  return nodes.size() - 1;
}

Word Expr::evaluateNode(size_t index, const Word *values) const {
  return applyNode(*this, nodes[index], values);
}

Word Expr::evaluate(std::span<const Word> parameters, std::span<const Word> counters) const {
  std::array<Word, 32> few; // NOLINT(cppcoreguidelines-pro-type-member-init): written before read.
  std::vector<Word> many(nodes.size() > few.size() ? nodes.size() : 0);
  Word *values = many.empty() ? few.data() : many.data();
  Word last = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node &node = nodes[i];
    if (node.op == Op::Parameter)
      last = parameters[node.value];
    else if (node.op == Op::Counter)
      last = counters[node.value];
    else if (node.op == Op::Constant)
      last = normalize(node.type, node.value);
    else
      last = applyNode(*this, node, values);
    values[i] = last;
  }
  return last;
}

std::string describe(HkcType type, Word value) {
  if (type == HKC_BOOL)
    return value ? "true" : "false";
  if (!isFloat(type))
    return isSigned(type) ? concat(int64_t(value)) : concat(value);
  std::array<char, 32> text{};
  double number = toDouble(type, value);
  if (type == HKC_F64)
    return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
  return {text.data(), std::to_chars(text.begin(), text.end(), float(number)).ptr};
}

std::string describe(const Entry &entry, const Expr &expr) {
  return describeNode(entry, expr, expr.nodes.size() - 1, 0, 0);
}

std::string describe(const Entry &entry, const Parameter &parameter) {
  std::string_view role = parameter.role == HKC_ROLE_OUT     ? "out "
                          : parameter.role == HKC_ROLE_INOUT ? "inout "
                          : parameter.isProvided()           ? "temp "
                                                             : "";
  std::string text = concat(role, parameter.name, ": ", typeName(parameter.type));
  if (parameter.isTensor()) {
    text += "[";
    for (const Expr &size : parameter.shape)
      text += concat(&size == parameter.shape.data() ? "" : ", ", describe(entry, size));
    text += "]";
  }
  if (parameter.defaultValue)
    text += " = " + describe(parameter.type, normalize(parameter.type, *parameter.defaultValue));
  return text;
}

} // namespace hkc::bundle
