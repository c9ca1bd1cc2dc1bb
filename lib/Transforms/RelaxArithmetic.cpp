// Finds the arithmetic that may round otherwise than the interpreter's, because no use can magnify
// the difference.

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_RELAXARITHMETICPASS
#include "hkc/Transforms/Passes.h.inc"

static bool isSum(Operation *op) {
  auto reduce = dyn_cast_if_present<block::ReduceOp>(op);
  return isa_and_present<block::DotOp>(op) || (reduce && reduce.getKind() == tile::ReduceKind::Sum);
}

/// Whether one rounding of an operand can change the result by far more than that.
static bool magnifies(tile::MapOp map) {
  return tile::isComparison(map.getKind()) || !isa<FloatType>(tile::elementOf(map.getType())) ||
         llvm::is_contained({MapKind::Exp, MapKind::Exp2, MapKind::Expm1, MapKind::Floor,
                             MapKind::Rem, MapKind::Cdiv},
                            map.getKind());
}

namespace {
/// Visits each op after its users.
class Relaxer {
public:
  void visit(Operation *op) {
    if (!isa<tile::MapOp, tile::BroadcastOp>(op))
      return;
    Value result = op->getResult(0);
    auto map = dyn_cast<tile::MapOp>(op);
    if (sensitive.contains(result) || (map && magnifies(map)))
      sensitive.insert_range(op->getOperands());
    if (!isa<FloatType>(tile::elementOf(result.getType())))
      return;
    if (llvm::all_of(result.getUsers(), [&](Operation *user) { return onlySums(user, result); }))
      summed.insert(result);
    if (llvm::all_of(result.getUsers(),
                     [&](Operation *user) { return onlySums(user, result) || narrows(user); }))
      coarse.insert(result);
    if (!map)
      return;
    bool isSingle = tile::elementOf(result.getType()).isF32();
    if (map.getKind() == MapKind::Add && !sensitive.contains(result))
      fuse(map);
    if (llvm::is_contained({MapKind::Exp, MapKind::Exp2, MapKind::Sigmoid}, map.getKind()) &&
        summed.contains(result) && isSingle)
      op->setAttr(block::kSummed, UnitAttr::get(op->getContext()));
    else if (map.getKind() == MapKind::Exp && coarse.contains(result) && isSingle)
      changeBase(map);
  }

private:
  /// Whether `user` makes `value` a term of a reduction or a dot, or a factor of such a term.
  bool onlySums(Operation *user, Value value) const {
    if (isSum(user))
      return true;
    auto map = dyn_cast<tile::MapOp>(user);
    if (!map)
      return isa<tile::BroadcastOp>(user) && summed.contains(user->getResult(0));
    Value other = map.getInputs()[map.getInputs().back() == value ? 0 : user->getNumOperands() - 1];
    if (map.getKind() == MapKind::Add)
      return isSum(other.getDefiningOp());
    APFloat factor(0.0F);
    bool shrinks = matchPattern(other, m_ConstantFloat(&factor)) && ilogb(factor) < 0;
    bool passes =
        map.getKind() == MapKind::Select || map.getKind() == MapKind::Convert ||
        (map.getKind() == MapKind::Mul && (shrinks || isa<tile::TileType>(other.getType())));
    return passes && summed.contains(map);
  }

  /// Whether `user` rounds its operand to 16 bits or fewer, or a multiple of it.
  bool narrows(Operation *user) const {
    auto map = dyn_cast<tile::MapOp>(user);
    auto type = map ? dyn_cast<FloatType>(tile::elementOf(map.getType())) : nullptr;
    if (!type)
      return false;
    if (map.getKind() == MapKind::Convert && type.getWidth() <= 16)
      return true;
    return coarse.contains(map) &&
           llvm::is_contained({MapKind::Mul, MapKind::Div, MapKind::Select}, map.getKind());
  }

  /// `exp2(x * log2(e))` errs by a rounding of its exponent, which a narrow result cannot show.
  static void changeBase(tile::MapOp power) {
    ImplicitLocOpBuilder b(withName(power.getLoc(), {}), power);
    Value log2e = tile::ConstantOp::create(b, b.getF32Type(),
                                           b.getF32FloatAttr(std::numbers::log2e_v<float>));
    power->setOperand(0, Expr(b, power.getInputs()[0]) * log2e);
    power.setKind(MapKind::Exp2);
  }

  /// A product that something else sees keeps its rounding, and so does one in a difference, which
  /// may be meant to cancel. Scalars cost nothing, and the host may have to agree with them.
  static void fuse(tile::MapOp sum) {
    SmallVector<Value, 2> terms(sum.getInputs());
    auto fuses = [&](Value term) {
      return mapOf(term, MapKind::Mul) && term.hasOneUse() && term.getType() == sum.getType();
    };
    if (!isa<tile::TileType>(sum.getType()) || llvm::none_of(terms, fuses) ||
        llvm::any_of(terms, [](Value term) { return mapOf(term, MapKind::Neg); }))
      return;
    if (!fuses(terms[0]))
      sum->setOperands({terms[1], terms[0]});
    sum->setAttr(block::kFused, UnitAttr::get(sum.getContext()));
  }

  DenseSet<Value> sensitive, summed, coarse;
};
} // namespace

namespace {
struct RelaxArithmeticPass
    : KernelPass<impl::RelaxArithmeticPassBase<RelaxArithmeticPass>, Form::Block> {
  LogicalResult runOn(Kernel kernel) override {
    Relaxer relaxer;
    kernel->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) { relaxer.visit(op); });
    return success();
  }
};
} // namespace

} // namespace hkc
