// The grid, loops and branches. What those carry lives in variables.

#include "Patterns.h"

using namespace mlir;

namespace hkc {

namespace {

template <class Op>
struct ControlPattern : WavePattern<Op> {
  using WavePattern<Op>::WavePattern;
  using Parts::b, Parts::elements, Parts::fragments;

  SmallVector<Value> declareAll(ValueRange values) const {
    return llvm::map_to_vector(values, [&](Value value) { return fragments.declareFor(value); });
  }

  void bindAll(ValueRange values, ValueRange variables) const {
    for (auto [value, variable] : llvm::zip(values, variables))
      fragments.bind(value, variable);
  }

  /// Assigns all at once: no value may see another's variable change.
  void assignAll(ValueRange variables, ValueRange values) const {
    SmallVector<Value> held;
    for (auto [variable, value] : llvm::zip(variables, values)) {
      Value fragment = fragments.lookup(value);
      if (isa<tile::TileType>(value.getType()) && fragment != variable &&
          (fragment ? llvm::is_contained(variables, fragment) : variables.size() > 1)) {
        Value copy = fragments.declare(value.getType(), "next_" + tile::nameOf(variable.getLoc()));
        elements.assign(copy, value.getType(), value);
        fragment = copy;
      }
      held.push_back(fragment);
    }
    for (auto [variable, value, fragment] : llvm::zip(variables, values, held)) {
      if (fragment == variable)
        continue;
      if (!fragment) {
        elements.assign(variable, value.getType(), value);
        continue;
      }
      // Whole vectors move as they are, and so stay in the registers that they were loaded to.
      auto count = cast<wave::VariableType>(variable.getType()).getCount();
      b.repeat({}, digitsOf("all", count), "i", [&, to = variable, from = fragment](Point &point) {
        Value at = point.registers.back().value;
        b.set(b.get(from, at), to, at);
      });
    }
  }
};

/// Whether the registers of `value` are free once `user` has started.
bool diesIn(Value value, Operation *user) {
  return isa<tile::TileType>(value.getType()) && value.hasOneUse() &&
         value.getParentBlock() == user->getBlock();
}

struct LowerFor : ControlPattern<scf::ForOp> {
  using ControlPattern::ControlPattern;

  void lower(scf::ForOp op) const override {
    SmallVector<Value> variables;
    for (auto [start, argument] : llvm::zip(op.getInitArgs(), op.getRegionIterArgs())) {
      Value variable = diesIn(start, op) ? fragments.lookup(start) : Value();
      if (!variable)
        assignAll(variable = fragments.declareFor(argument), start);
      if (StringRef name = tile::nameOf(argument.getLoc()); !name.empty())
        variable.setLoc(withName(variable.getLoc(), name));
      variables.push_back(variable);
    }
    Interval lower = index.range(op.getLowerBound()), upper = index.range(op.getUpperBound()),
             step = index.range(op.getStep());
    bool small = lower.fitsInt32() && step.fitsInt32() &&
                 Interval{upper.low, upper.high - 1 + step.high}.fitsInt32() && upper.fitsInt32();
    auto bound = [&](Value value) {
      return b.narrow(fragments.scalar(value), small ? b.i32Type : b.i64Type);
    };
    Expr first = bound(op.getLowerBound()), last = bound(op.getUpperBound()),
         stride = bound(op.getStep());
    if (step.low < 1)
      last = (stride >= 1).select(last, first);
    // What is in accumulators on both sides of a loop stays there throughout.
    auto pinSums = [&] {
      if (auto pinned = op->getAttrOfType<DenseI64ArrayAttr>(block::kPinned))
        for (int64_t position : pinned.asArrayRef())
          b.pin(variables[position], wave::PinKind::Accumulators);
    };
    pinSums();
    auto loop = scf::ForOp::create(b, Value(first), Value(last), Value(stride));
    if (op->hasAttr(block::kUnrolled))
      loop->setAttr(wave::kUnrolled, b.getUnitAttr());
    if (upper.high - 1 + step.high > INT64_MAX)
      loop->setAttr(wave::kMayOverflow, b.getUnitAttr());
    {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(loop.getBody());
      loop.getInductionVar().setLoc(op.getInductionVar().getLoc());
      fragments.setScalar(op.getInductionVar(), b.expr(loop.getInductionVar()).to(b.i64Type));
      bindAll(op.getRegionIterArgs(), variables);
      walker.lowerBlock(*op.getBody());
      assignAll(variables, op.getYieldedValues());
    }
    pinSums();
    bindAll(op.getResults(), variables);
  }
};

struct LowerIf : ControlPattern<scf::IfOp> {
  using ControlPattern::ControlPattern;

  void lower(scf::IfOp op) const override {
    SmallVector<Value> variables = declareAll(op.getResults());
    auto branch = scf::IfOp::create(b, Value(fragments.scalar(op.getCondition())),
                                    !op.getElseRegion().empty());
    for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions())) {
      if (from.empty())
        continue;
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(&to.front());
      walker.lowerBlock(from.front());
      for (auto [variable, value] :
           llvm::zip(variables, from.front().getTerminator()->getOperands()))
        assignAll(variable, value);
    }
    bindAll(op.getResults(), variables);
  }
};

struct LowerWhile : ControlPattern<scf::WhileOp> {
  using ControlPattern::ControlPattern;

  void lower(scf::WhileOp op) const override {
    SmallVector<Value> carried = declareAll(op.getBeforeArguments()),
                       tested = declareAll(op.getAfterArguments());
    assignAll(carried, op.getInits());
    auto loop = scf::WhileOp::create(b, TypeRange(), ValueRange());
    {
      OpBuilder::InsertionGuard guard(b);
      b.createBlock(&loop.getBefore());
      bindAll(op.getBeforeArguments(), carried);
      walker.lowerBlock(*op.getBeforeBody());
      assignAll(tested, op.getConditionOp().getArgs());
      scf::ConditionOp::create(b, fragments.scalar(op.getConditionOp().getCondition()),
                               ValueRange());
      b.createBlock(&loop.getAfter());
      bindAll(op.getAfterArguments(), tested);
      walker.lowerBlock(*op.getAfterBody());
      assignAll(carried, op.getYieldOp().getOperands());
      scf::YieldOp::create(b);
    }
    bindAll(op.getResults(), tested);
  }
};

struct LowerWorkgroup : WavePattern<block::WorkgroupOp> {
  using WavePattern::WavePattern;

  void lower(block::WorkgroupOp op) const override {
    Expr id = b.make<wave::IdOp>(b.u32Type, wave::IdKind::Workgroup).named("id");
    fragments.setScalar(op.getId(), id.to(b.i64Type));
    Value count = frame.argument(b.u32Type, "workgroups", wave::ArgumentKind::Workgroups);
    fragments.setScalar(op.getCount(), b.expr(count).to(b.i64Type));
  }
};

struct LowerBound : WavePattern<block::BoundOp> {
  using WavePattern::WavePattern;

  void lower(block::BoundOp op) const override {
    fragments.setScalar(op, frame.argument(b.i64Type, tile::nameOf(op.getLoc()),
                                           wave::ArgumentKind::Bound, {}, int64_t(op.getPlace())));
  }
};

struct LowerCoordinate : WavePattern<block::CoordinateOp> {
  using WavePattern::WavePattern;

  void lower(block::CoordinateOp op) const override {
    // It lies in its range, so wrapping arithmetic of that width gives it.
    bool small = index.range(op).fitsInt32();
    auto part = [&](Value value) {
      return b.narrow(fragments.scalar(value), small ? b.u32Type : b.u64Type);
    };
    Expr sum = part(op.getLower()) + part(op.getIndex()) * part(op.getStep());
    fragments.setScalar(
        op, sum.to(small ? b.i32Type : b.i64Type).named(tile::nameOf(op.getLoc())).to(b.i64Type));
  }
};

struct LowerAfresh : WavePattern<block::AfreshOp> {
  using WavePattern::WavePattern;

  void lower(block::AfreshOp op) const override {
    fragments.setScalar(op,
                        b.afresh(fragments.scalar(op.getValue())).named(tile::nameOf(op.getLoc())));
  }
};

/// For an op that leaves no code where it stands: its users, or its parent, look at it.
template <class Op>
struct PassOver : WavePattern<Op> {
  using WavePattern<Op>::WavePattern;
  void lower(Op) const override {}
};

} // namespace

void addControlFlowPatterns(RewritePatternSet &patterns, const Parts &parts) {
  patterns
      .add<LowerFor, LowerIf, LowerWhile, LowerWorkgroup, LowerBound, LowerCoordinate, LowerAfresh>(
          parts);
  patterns.add<PassOver<scf::YieldOp>, PassOver<scf::ConditionOp>, PassOver<tile::ConstantOp>,
               PassOver<tile::ShapeOp>, PassOver<tile::RequireOp>, PassOver<block::PositionOp>,
               PassOver<block::LiveOp>, PassOver<block::ScaledOp>, PassOver<block::SlotOp>>(parts);
}

} // namespace hkc
