// Work on tiles in registers: elementwise ops, reductions and dots.

#include "Patterns.h"

#include "hkc/Analysis/Dots.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

namespace {

/// A longer chain of elementwise ops gets registers, which bounds the depth of evaluation.
constexpr int kLongestChain = 64;

/// How many ops are evaluated on demand behind each tile that has no registers.
using Depths = DenseMap<Value, int>;

/// Decides whether a tile gets registers, or is evaluated in its user.
template <class Op>
struct LowerElementwise : WavePattern<Op> {
  LowerElementwise(const Parts &parts, std::shared_ptr<Depths> depths)
      : WavePattern<Op>(parts), depths(std::move(depths)) {}
  using Parts::elements, Parts::fragments, Parts::walker;

  void lower(Op op) const override {
    Value value = op->getResult(0);
    if (!isa<tile::TileType>(value.getType())) {
      Point none;
      return fragments.setScalar(value, elements.evaluate(op, none));
    }
    if (!block::layoutOf(value))
      return;

    int depth = 1;
    for (Value operand : op->getOperands())
      depth = std::max(depth, depths->lookup(operand) + 1);
    // Evaluating it in its user must not repeat it: not for a further axis, nor in an inner loop.
    bool fuses = !value.use_empty() && llvm::all_equal(value.getUsers());
    if (Operation *user = fuses ? *value.user_begin() : nullptr) {
      auto wider = [&](Type type) {
        return tile::axesOf(type).size() > tile::axesOf(value.getType()).size();
      };
      fuses = user->getBlock() == op->getBlock() && user->getNumRegions() == 0 &&
              !isa<block::DotOp>(user) && llvm::none_of(user->getOperandTypes(), wider) &&
              llvm::none_of(user->getResultTypes(), wider);
    }
    // A product stays with the sum that it fuses with.
    bool isEnd = depth >= kLongestChain || walker.isBlockFull();
    if (fuses &&
        (!isEnd || ((*value.user_begin())->hasAttr(block::kFused) && mapOf(value, MapKind::Mul)))) {
      (*depths)[value] = depth;
      return;
    }
    fragments.bind(value, elements.materialise(value));
  }

  std::shared_ptr<Depths> depths;
};

struct LowerConvert : WavePattern<block::ConvertOp> {
  using WavePattern::WavePattern;

  void lower(block::ConvertOp op) const override {
    Value fragment = fragments.declareFor(op);
    elements.assign(fragment, op.getType(), op.getInput());
    fragments.bind(op, fragment);
  }
};

struct LowerRename : WavePattern<block::RenameOp> {
  using WavePattern::WavePattern;

  void lower(block::RenameOp op) const override {
    Value fragment = fragments.declareFor(op);
    elements.assign(fragment, op.getInput().getType(), op.getInput());
    fragments.bind(op, fragment);
  }
};

struct LowerReduce : WavePattern<block::ReduceOp> {
  using WavePattern::WavePattern;

  void lower(block::ReduceOp op) const override {
    StringRef name = tile::nameOf(op.getLoc());
    Value fragment =
        fragments.declare(op.getType(), name.empty() ? stringifyEnum(op.getKind()) : name);
    elements.reduce(fragment, op);
    fragments.bindUniform(op, fragment);
  }
};

struct LowerDot : WavePattern<block::DotOp> {
  using WavePattern::WavePattern;

  void lower(block::DotOp op) const override {
    const MatrixAtom &atom = *findAtom(target, op.getAtom());
    Value before = op.getSum(), sum = fragments.lookup(before);
    // Its registers can take the result if nothing else, and no later iteration, will read them.
    if (!before.hasOneUse() || before.getParentBlock() != op->getBlock()) {
      sum = fragments.declareFor(op);
      elements.assign(sum, op.getType(), before);
    }
    if (StringRef name = tile::nameOf(op.getLoc()); tile::nameOf(sum.getLoc()).empty())
      sum.setLoc(withName(sum.getLoc(), name.empty() ? "product" : name));
    atoms.of(*atom.unit).multiply(op, atom, sum);
    fragments.bind(op, sum);
  }
};

} // namespace

void addRegisterPatterns(RewritePatternSet &patterns, const Parts &parts) {
  const auto depths = std::make_shared<Depths>();
  patterns.add<LowerElementwise<tile::MapOp>, LowerElementwise<tile::ExternOp>,
               LowerElementwise<tile::BroadcastOp>>(parts, depths);
  patterns.add<LowerConvert, LowerRename, LowerReduce, LowerDot>(parts);
}

} // namespace hkc
