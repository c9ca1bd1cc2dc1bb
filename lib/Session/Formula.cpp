// Records arithmetic as a bundle's expression.

#include "Formula.h"

#include "llvm/ADT/STLExtras.h"

using namespace hkc::driver;
using hkc::bundle::Expr;
using hkc::bundle::Node;
using hkc::bundle::Op;

uint32_t Formulas::add(Node node) {
  auto [entry, isNew] = known.try_emplace({node.op, node.type, node.operands, node.value});
  if (isNew)
    entry->second = all.add(std::move(node));
  return entry->second;
}

uint32_t Formulas::include(const Expr &expr) {
  std::vector<uint32_t> numbers;
  for (Node node : expr.nodes) {
    for (uint32_t &operand : node.operands)
      operand = numbers[operand];
    numbers.push_back(add(std::move(node)));
  }
  return numbers.back();
}

Expr Formulas::extract(uint32_t result) const {
  std::vector<bool> isNeeded(result + 1);
  isNeeded.back() = true;
  for (uint32_t index = result + 1; index-- > 0;)
    if (isNeeded[index])
      for (uint32_t operand : all.nodes[index].operands)
        isNeeded[operand] = true;
  Expr expr;
  std::vector<uint32_t> numbers(result + 1);
  for (uint32_t index = 0; index <= result; ++index)
    if (Node node = all.nodes[index]; isNeeded[index]) {
      for (uint32_t &operand : node.operands)
        operand = numbers[operand];
      numbers[index] = expr.add(std::move(node));
    }
  return expr;
}

Formula::Formula(Formulas &owner, const Expr &integer)
    : Formula(owner, owner.add({Op::Convert, HKC_F64, {owner.include(integer)}})) {}

Formula Formula::apply(Op op, Formula a, Formula b) {
  auto is = [](Formula value, double constant) {
    return !value.owner && value.constant == constant;
  };
  if ((op == Op::Add && is(a, 0)) || (op == Op::Mul && (is(a, 1) || is(b, 0))))
    return b;
  if ((op == Op::Add && is(b, 0)) || ((op == Op::Mul || op == Op::Div) && (is(b, 1) || is(a, 0))))
    return a;
  return apply(op, {a, b});
}

Formula Formula::apply(Op op, llvm::ArrayRef<Formula> operands, HkcType type) {
  const auto *recorded = llvm::find_if(operands, [](const Formula &each) { return each.owner; });
  Formulas constants, &owner = recorded == operands.end() ? constants : *recorded->owner;
  Node node{op, type};
  for (const Formula &each : operands)
    node.operands.push_back(
        each.owner
            ? each.node
            : owner.add({.type = HKC_F64, .value = bundle::fromDouble(HKC_F64, each.constant)}));
  uint32_t result = owner.add(std::move(node));
  if (&owner == &constants)
    return bundle::toDouble(type, constants.extract(result).evaluate({}));
  return {owner, result};
}

Expr Formula::truncated() const {
  return owner ? owner->extract(apply(Op::Convert, llvm::ArrayRef(*this), HKC_I64).node)
               : Expr::constant(int64_t(constant));
}

Expr Formula::argmin(llvm::ArrayRef<Formula> values) {
  Formula least = values.front(), position = 0;
  for (auto [index, value] : llvm::drop_begin(llvm::enumerate(values))) {
    Formula isLess = apply(Op::Lt, {value, least}, HKC_BOOL);
    if (isLess.owner)
      position = apply(Op::Select, {isLess, double(index), position});
    else if (isLess.constant != 0)
      position = double(index);
    least = min(least, value);
  }
  return position.truncated();
}
