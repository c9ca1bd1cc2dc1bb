// Matches dots with matrix atoms.

#include "hkc/Analysis/Dots.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Scales.h"
#include "hkc/Analysis/Sparse.h"

using namespace mlir;

namespace hkc {

/// Below these sizes, padding to an atom wastes more than the matrix units gain.
constexpr int64_t kLeastSum = 8, kLeastSide = 16;
constexpr int64_t kOpenSize = 1 << 20;

void forEachConsumer(Value value, function_ref<void(Operation *)> visit) {
  SetVector<Value> values;
  values.insert(value);
  for (size_t next = 0; next < values.size(); ++next)
    for (OpOperand &use : Value(values[next]).getUses()) {
      Operation *user = use.getOwner(), *parent = user->getParentOp();
      if (isa<tile::MapOp, tile::BroadcastOp, tile::ExternOp>(user)) {
        values.insert(user->getResult(0));
      } else if (isa<scf::YieldOp>(user) && isa<scf::ForOp, scf::IfOp>(parent)) {
        values.insert(parent->getResult(use.getOperandNumber()));
      } else if (auto loop = dyn_cast<scf::WhileOp>(parent); loop && isa<scf::YieldOp>(user)) {
        values.insert(loop.getBeforeArguments()[use.getOperandNumber()]);
      } else if (isa<scf::ConditionOp>(user) && use.getOperandNumber() > 0) {
        values.insert(parent->getResult(use.getOperandNumber() - 1));
      } else {
        visit(user);
      }
    }
}

int64_t groupsIn(int64_t size, int64_t group) {
  constexpr int64_t leastGroup = 16, mostGroups = 8;
  if (size < 1 || group < 1)
    return 0;
  bool isFew = group >= leastGroup && llvm::isPowerOf2_64(group) && size % group == 0 &&
               size / group <= mostGroups;
  return group % size == 0 ? 1 : isFew ? size / group : 0;
}

Value untruncated(Value value) {
  constexpr int64_t keptBits = 0xFFFFE000;
  tile::MapOp number = mapOf(value, tile::MapKind::Bitcast);
  tile::MapOp cut = number ? mapOf(number.getInputs()[0], tile::MapKind::And) : nullptr;
  tile::MapOp bits = cut ? mapOf(cut.getInputs()[0], tile::MapKind::Bitcast) : nullptr;
  return bits && constantOf(cut.getInputs()[1]) == keptBits &&
                 bits.getInputs()[0].getType() == value.getType()
             ? bits.getInputs()[0]
             : Value();
}

bool isDecoded(const Target &target, Value operand) {
  constexpr size_t mostOps = 16;
  SetVector<Value> values;
  values.insert(operand);
  for (size_t next = 0; next < values.size() && next < mostOps; ++next)
    if (auto map = Value(values[next]).getDefiningOp<tile::MapOp>())
      values.insert_range(map.getInputs());
  return target.hasPairArithmetic && llvm::any_of(values, [&](Value value) {
           return value.getDefiningOp<tile::LoadOp>() &&
                  tile::elementOf(value.getType()).isInteger(4) &&
                  tile::axesOf(value.getType()) == tile::axesOf(operand.getType());
         });
}

/// The types that hold every value of both operands, best first.
static SmallVector<Type> inputTypes(tile::DotOp dot) {
  Builder builder(dot);
  Type lhs = dot.getLhs().getType().getElementType(), rhs = dot.getRhs().getType().getElementType();
  Type result = tile::elementOf(dot.getType());
  SmallVector<Type> types;
  if (lhs == rhs)
    types.push_back(lhs);
  auto both = [&](auto holds) { return holds(lhs) && holds(rhs); };
  // e8m0 reaches below bf16's normal range, which matrix units may flush.
  auto tiny = [](Type t) { return t.getIntOrFloatBitWidth() <= 8 && !isa<Float8E8M0FNUType>(t); };
  if (result.isInteger()) {
    if (both([](Type t) { return t.isSignlessInteger(8) || t.getIntOrFloatBitWidth() < 8; }))
      types.push_back(builder.getI8Type());
    return types;
  }
  for (Type half : {Type(builder.getBF16Type()), Type(builder.getF16Type())})
    if (both([&](Type t) { return t == half || tiny(t); }))
      types.push_back(half);
  types.push_back(result);
  return types;
}

namespace {
class Planner {
public:
  explicit Planner(Kernel kernel) : kernel(kernel), waves(kernel.waves()) {}

  DotPlans run() {
    kernel->walk([&](tile::DotOp dot) { orient(dot); });
    // Large atoms halve the lanes that a reduction crosses. All dots agree, so that one's result
    // is the next one's operand.
    large = result.chained && llvm::all_of(result.plans, [&](auto &entry) {
              return size(entry.second.outerAxis) >= kLargeSide * std::max(waves, 1) &&
                     size(entry.second.innerAxis) >= kLargeSide;
            });
    // They also overwrite their sums in place, which a sum that fills the accumulators needs.
    large |= waves > 0 && llvm::any_of(result.plans, [&](auto &entry) {
               const Target &target = kernel.target();
               return size(entry.second.outerAxis) * size(entry.second.innerAxis) >=
                      target.ordinaryRegisters * target.waveSize * waves * 3 / 4;
             });
    result.plans.remove_if([&](auto &entry) {
      auto dot = cast<tile::DotOp>(entry.first);
      return !chooseSparseAtom(dot, entry.second) && !chooseAtom(dot, entry.second);
    });
    return std::move(result);
  }

private:
  static constexpr int64_t kLargeSide = 32;

  int64_t size(StringRef axis) const {
    int64_t size = kernel.axis(axis).getSize();
    return size ? size : kOpenSize;
  }

  /// The largest axis that `operand` has and `other` lacks.
  StringRef ownAxis(Value operand, Value other) const {
    StringRef best;
    for (StringRef axis : block::axisNames(operand.getType()))
      if (!llvm::is_contained(block::axisNames(other.getType()), axis) &&
          (best.empty() || size(axis) > size(best)))
        best = axis;
    return best;
  }

  void orient(tile::DotOp dot) {
    StringRef lhs = ownAxis(dot.getLhs(), dot.getRhs()), rhs = ownAxis(dot.getRhs(), dot.getLhs());
    if (dot.getAxes().size() != 1 || lhs.empty() || rhs.empty())
      return;
    StringRef sum = cast<StringAttr>(dot.getAxes()[0]);
    if (size(sum) < kLeastSum || std::max(size(lhs), size(rhs)) < kLeastSide)
      return;

    // Votes for each axis as the inner one; a reduction outweighs any number of stores.
    constexpr int kReduced = 1000;
    llvm::StringMap<int> votes;
    SmallVector<tile::DotOp> fed;
    forEachConsumer(dot, [&](Operation *user) {
      // An unaligned row is stored one element to a lane, and so wants lanes adjacent.
      if (auto store = dyn_cast<tile::StoreOp>(user)) {
        TensorFacts facts = Kernel::facts(store.getTensor());
        votes[preferredAxis(store.getTensor(), store.getIndices())] +=
            facts.aligned || facts.unitDim < 0 ? 1 : -1;
      }
      // With no copy engine to make them, atomics go one to a lane, and so want lanes adjacent.
      if (auto atomic = dyn_cast<tile::AtomicOp>(user))
        votes[preferredAxis(atomic.getTensor(), atomic.getIndices())] +=
            kernel.target().tma ? 1 : -1;
      auto next = dyn_cast<tile::DotOp>(user);
      auto reduce = dyn_cast<tile::ReduceOp>(user);
      if (next || (reduce && reduce.getAxes().size() == 1))
        votes[cast<StringAttr>((next ? next.getAxes() : reduce.getAxes())[0])] += kReduced;
      if (!next)
        return;
      fed.push_back(next);
      // A sum that goes on over a loop's steps is the one to keep fed from registers.
      for (Operation *adder : next->getUsers())
        votes[cast<StringAttr>(next.getAxes()[0])] +=
            llvm::any_of(adder->getUsers(), llvm::IsaPred<scf::YieldOp>);
    });
    // Every unit takes its outer operand from registers, so what is decoded stays in them.
    votes[rhs] += isDecoded(kernel.target(), dot.getLhs()) * kReduced / 2;
    votes[lhs] += isDecoded(kernel.target(), dot.getRhs()) * kReduced / 2;
    bool lhsIsOuter = votes[rhs] >= votes[lhs];
    if (fed.empty() && llvm::any_of(kernel.target().matrixAtoms, [&](const MatrixAtom &atom) {
          return isNarrow(atom, std::min(size(lhs), size(rhs)));
        }))
      lhsIsOuter = size(lhs) > size(rhs);
    // Results that feed the same dot have met on the way, and so should lie alike.
    for (tile::DotOp next : fed)
      if (StringRef given = inherited.lookup(next); given == lhs || given == rhs)
        lhsIsOuter = given == lhs;
    if (StringRef given = inherited.lookup(dot); given == lhs || given == rhs)
      lhsIsOuter = given == lhs;
    DotPlan plan{lhsIsOuter ? lhs : rhs, lhsIsOuter ? rhs : lhs, sum, lhsIsOuter};
    for (tile::DotOp next : fed)
      inherited.try_emplace(next, plan.outerAxis);
    result.chained |= !fed.empty() && votes[plan.innerAxis] >= kReduced;
    result.plans[dot] = plan;
  }

  /// A sparse atom dictates which way round the operands go.
  bool chooseSparseAtom(tile::DotOp dot, DotPlan &plan) const {
    for (OpOperand &operand : dot->getOpOperands())
      for (StringRef side : {kOuterAxis, kInnerAxis}) {
        DotPlan turned = plan;
        turned.lhsIsOuter = (side == kOuterAxis) == (operand.getOperandNumber() == 0);
        if (turned.lhsIsOuter != plan.lhsIsOuter)
          std::swap(turned.outerAxis, turned.innerAxis);
        if (sparseOperand(kernel, operand.get(), plan.sumAxis) && chooseAtom(dot, turned, side)) {
          plan = turned;
          return true;
        }
      }
    return false;
  }

  bool chooseAtom(tile::DotOp dot, DotPlan &plan, StringRef sparseAxis = {}) const {
    auto score = [&](const MatrixAtom &atom) {
      // A narrow dot is bound by its loads, which padded rows would add to.
      bool pads =
          isNarrow(atom, size(plan.innerAxis)) && size(plan.outerAxis) % atom.extent(kOuterAxis);
      return std::tuple(atom.readsShared() ? (pads ? -1 : 1) : 0, atom.truncates,
                        (atom.extent(kOuterAxis) == kLargeSide) == large, -atom.extent(kSumAxis));
    };
    bool decodes = size(plan.innerAxis) <= kWidestBesideDecoded && sparseAxis.empty() &&
                   isDecoded(kernel.target(), dot->getOperand(!plan.lhsIsOuter));
    Value outer = dot->getOperand(!plan.lhsIsOuter), inner = dot->getOperand(plan.lhsIsOuter);
    if (const MatrixAtom *scaled = scaledAtom(kernel, outer, inner, plan.sumAxis);
        scaled && sparseAxis.empty() && tile::elementOf(dot.getType()).isF32()) {
      plan.atom = scaled;
      for (Value operand : {outer, inner})
        if (Type own = tile::elementOf(factorsOf(operand).value_or(ScaledOperand()).data.getType());
            !plan.input || own.getIntOrFloatBitWidth() > plan.input.getIntOrFloatBitWidth())
          plan.input = own;
      return true;
    }
    for (Type input : inputTypes(dot)) {
      for (const MatrixAtom &atom : kernel.target().matrixAtoms) {
        int64_t together = countOf(atom.accumulator.waves);
        int64_t asked = kernel.wavesAskedFor(plan.outerAxis), available = asked ? asked : waves;
        bool fills =
            together == 1 || (!decodes && 2 * size(plan.outerAxis) > atom.extent(kOuterAxis) &&
                              (available == 0 || available >= together));
        if (fills && (!atom.truncates || llvm::all_of(dot->getOperands(), untruncated)) &&
            !atom.scaled && atom.sparseAxis == sparseAxis && atom.input == block::spell(input) &&
            atom.result == block::spell(tile::elementOf(dot.getType())) &&
            (!plan.atom || score(atom) > score(*plan.atom)))
          plan.atom = &atom;
      }
      plan.input = input;
      if (plan.atom)
        return true;
    }
    return false;
  }

  Kernel kernel;
  int waves;
  bool large = false;
  /// The outer axis of the dot that feeds each dot.
  DenseMap<Operation *, StringRef> inherited;
  DotPlans result;
};
} // namespace

DotPlans planDots(Kernel kernel) { return Planner(kernel).run(); }

const MatrixAtom &deepestAtom(const Target &target, const DotPlan &plan, int64_t sumExtent) {
  const MatrixAtom *best = plan.atom;
  for (const MatrixAtom &atom : target.matrixAtoms)
    if (atom.isLike(*best) && atom.accumulator == best->accumulator &&
        sumExtent % atom.extent(kSumAxis) == 0 && atom.extent(kSumAxis) > best->extent(kSumAxis))
      best = &atom;
  return *best;
}

int64_t leastSum(const MatrixAtom &atom) {
  return isOnLanes(atom) ? kLeastSum : std::max(kLeastSide, atom.extent(kSumAxis));
}

bool isNarrow(const MatrixAtom &atom, int64_t size) {
  return size < kLeastSide && size == atom.extent(kInnerAxis) && !isOnLanes(atom) &&
         !atom.isSparse() && !atom.scaled && !atom.splits;
}

int64_t wavesAlongSum(const Target &target, int64_t waves, int64_t results, int64_t parts) {
  constexpr int64_t mostPartials = 64;
  int64_t deep = 1;
  while (waves % (2 * deep) == 0 && parts % (2 * deep) == 0 &&
         results * 4 * deep * deep <= mostPartials * waves * target.waveSize)
    deep *= 2;
  return deep;
}

bool sumsApart(Kernel kernel, const MatrixAtom &atom) {
  return atom.lossy && kernel.schedule().getAccumulate() != Accumulate::Fast;
}

bool isContinued(block::DotOp dot) {
  auto next = dot->hasOneUse() ? dyn_cast<block::DotOp>(*dot->user_begin()) : nullptr;
  return next && next.getSum() == dot.getResult() && next.getAtom() == dot.getAtom() &&
         next->getBlock() == dot->getBlock();
}

tile::MapOp promotionOf(Operation *dot) {
  auto userOf = [&](Operation *op) {
    auto map = op->hasOneUse() ? dyn_cast<tile::MapOp>(*op->user_begin()) : nullptr;
    return map && map->getBlock() == dot->getBlock() && map.getType() == dot->getResultTypes()[0]
               ? map
               : nullptr;
  };
  tile::MapOp sum = userOf(dot);
  if (sum && sum.getKind() == tile::MapKind::Mul)
    sum = userOf(sum);
  return sum && sum.getKind() == tile::MapKind::Add && sum->hasOneUse() &&
                 isa<scf::YieldOp>(*sum->user_begin()) && isa<scf::ForOp>(sum->getParentOp())
             ? sum
             : nullptr;
}

Digits slicesOf(block::DotOp dot, const MatrixAtom &atom) {
  return llvm::filter_to_vector<6>(block::layoutOf(dot.getType())->registers, [&](Digit digit) {
    return digit.axis == dot.getOuterAxis() && digit.stride >= atom.extent(kOuterAxis);
  });
}

const MatrixAtom *findAtom(const Target &target, StringRef name) {
  auto found = llvm::find_if(target.matrixAtoms, [&](auto &atom) { return atom.name == name; });
  return found == target.matrixAtoms.end() ? nullptr : &*found;
}

} // namespace hkc
