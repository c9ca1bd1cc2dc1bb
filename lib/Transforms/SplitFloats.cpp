// An f32 is the sum of three bf16, so tensor cores can multiply two in six dots. The three products
// that are left out lie below 2^-21 of the whole.

#include "hkc/Analysis/Dots.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_SPLITFLOATSPASS
#include "hkc/Transforms/Passes.h.inc"

/// Each piece is scaled by this against the one before, so that a tiny number's do not underflow.
/// With any more, a sum of small terms could overflow where the whole does not.
constexpr float kPieceScale = 64;

static Value real(ImplicitLocOpBuilder &b, float value) {
  return tile::ConstantOp::create(b, b.getF32Type(), b.getF32FloatAttr(value));
}

/// The pieces of `value`, largest first. They are cut and not rounded, so all have its sign. Only
/// the last is ever infinite or NaN. It meets only a first, which is zero only where its number is.
static std::array<Value, 3> piecesOf(Value value, Location loc) {
  constexpr int64_t bits = 16, upperHalf = 0xFFFF0000;
  constexpr float largest = std::numeric_limits<float>::max();
  ImplicitLocOpBuilder b(loc, loc.getContext());
  b.setInsertionPointAfterValue(value);
  auto cast = [&](Value from, Type type) {
    return Expr(b, tile::createMap(b, loc, MapKind::Bitcast, from, type));
  };
  Type word = b.getIntegerType(32, false);
  auto cut = [&](Value from) { return cast(cast(from, word) & upperHalf, b.getF32Type()); };
  auto piece = [&](Value from, StringRef name) -> Value {
    Expr half = (cast(from, word) >> bits).to(b.getIntegerType(bits, false));
    return cast(half, b.getBF16Type()).named(name);
  };
  Value scale = real(b, kPieceScale);
  Expr whole(b, value), finite = whole.max(real(b, -largest)).min(real(b, largest));
  Expr high = cut(finite), middle = (finite - high) * scale;
  Expr low = ((whole - high) * scale - cut(middle)) * scale;
  return {piece(finite, "high"), piece(middle, "middle"), piece(low, "low")};
}

static void split(block::DotOp dot, const MatrixAtom &atom) {
  ImplicitLocOpBuilder b(withName(dot.getLoc(), {}), dot);
  std::array<Value, 3> outer = piecesOf(dot.getOuter(), b.getLoc()),
                       inner = piecesOf(dot.getInner(), b.getLoc());
  // By Horner's rule. Tensor cores cut off each sum, so the small terms had better go first anyway.
  Value sum = tile::BroadcastOp::create(b, dot.getType(), real(b, 0));
  for (int level = 2; level >= 0; --level) {
    for (int left = 0; left <= level; ++left) {
      auto term = cast<block::DotOp>(b.clone(*dot));
      term->setOperands({outer[left], inner[level - left], sum});
      term.setAtom(atom.name);
      sum = term;
    }
    if (level > 0)
      sum = Expr(b, sum) * real(b, 1 / kPieceScale);
  }
  dot.replaceAllUsesWith(isZero(dot.getSum()) ? sum : Expr(b, sum) + dot.getSum());
  dot.erase();
}

namespace {
struct SplitFloatsPass : KernelPass<impl::SplitFloatsPassBase<SplitFloatsPass>, Form::Block> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk([&](block::DotOp dot) {
      const MatrixAtom &own = *findAtom(kernel.target(), dot.getAtom());
      if (own.splits)
        split(dot, *llvm::find_if(kernel.target().matrixAtoms, [&](const MatrixAtom &atom) {
                return atom.unit == own.unit && atom.input == "bf16" && !atom.isSparse();
              }));
    });
    return success();
  }
};
} // namespace

} // namespace hkc
