// Counts a kernel's accesses, dots and arithmetic, loop by loop.

#include "hkc/Scheduler/Workload.h"

#include "Contacts.h"

#include "hkc/Analysis/Atomics.h"
#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Evaluate.h"
#include "hkc/Analysis/Grid.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Quotients.h"
#include "hkc/Analysis/Scales.h"
#include "hkc/Analysis/Tasks.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

/// The steps of a loop whose length depends on data; in a chain, whose steps vary, its length.
constexpr double kUnknownSteps = 8, kUnknownLength = 1024;

constexpr double kScanInstructions = 8, kDecodeInstructions = 3;

/// About how many instructions one element takes.
static double instructionsFor(tile::MapOp map) {
  MapKind kind = map.getKind();
  Type type = tile::elementOf(map.getInputs().back().getType());
  bool divides = kind == MapKind::Div || kind == MapKind::Rem || kind == MapKind::Cdiv;
  if (type.isInteger()) {
    // Sums of positions become offsets.
    if (type.isSignlessInteger(64) && isa<tile::TileType>(map.getType()) &&
        tile::elementOf(map.getType()) == type && Affine(map).tiles.empty())
      return 0;
    return divides && !constantOf(map.getInputs()[1]) ? 24 : type.isInteger(64) ? 2 : 1;
  }
  double usual = kind == MapKind::Sin || kind == MapKind::Cos ? 40
                 : tile::isRealFunction(kind) || divides      ? 6
                                                              : 1;
  return type.isF64() ? 4 * usual : usual;
}

/// No tile of a dot is longer along any axis, so none lies in two groups of a multiple of this.
constexpr int64_t kLongGroup = 256;

namespace {
class Counter {
public:
  Counter(Kernel kernel, const DotPlans &dots, const LoopSplit *split)
      : kernel(kernel), dots(dots), split(split), grid(gridOf(kernel)) {}

  Workload run() {
    ScheduleAttr schedule = kernel.schedule();
    work.target = &kernel.target();
    work.isTask = kernel.isTask();
    work.units = work.target->computeUnits;
    if (auto share = kernel.op->getAttrOfType<FloatAttr>(kShareOfChip))
      work.units =
          std::max(std::floor(work.units * share.getValueAsDouble() / work.target->chiplets), 1.0) *
          work.target->chiplets;
    work.sharesChip = work.units < work.target->computeUnits;
    work.isPrecise = schedule.getAccumulate() != Accumulate::Fast;
    for (tile::AxisAttr axis : kernel.axes()) {
      auto asked = schedule.getTiles().getAs<IntegerAttr>(axis.getId());
      numbers[axis.getId()] = int(work.axes.size());
      work.axes.push_back({axis.getId(), asked ? asked.getInt() : axis.getSize()});
    }
    for (auto shape : kernel.body().getOps<tile::ShapeOp>())
      addTensor(shape);
    for (auto &[op, plan] : dots.plans)
      spareDecoding(cast<tile::DotOp>(op), *plan.atom);
    bool hasRoles = grid->hasAttr(tile::kRoles);
    Workload::Scope body;
    for (auto [lower, upper, step] :
         llvm::drop_begin(llvm::zip(grid.getLower(), grid.getUpper(), grid.getSteps()), hasRoles))
      body.ranges.push_back(rangeOf(lower, upper, step));
    for (size_t number : llvm::seq(std::max<size_t>(sharesOf(grid, nullptr).size(), 1))) {
      role = hasRoles ? std::optional(number) : std::nullopt;
      firstRead.clear();
      work.roles.emplace_back();
      visit(*grid.getBody(), addScope(std::exchange(body, {})));
    }
    contacts.orderRoles();
    // Workgroups share out the steps of such a loop.
    if (RaggedLoop::of(kernel) && !dots.plans.empty() && work.scopes.size() > 2)
      work.scopes[0].ranges.push_back(std::exchange(work.scopes[1].ranges.front(), {}));
    return std::move(work);
  }

private:
  Workload::Shape shapeOf(ArrayRef<StringAttr> axes) const {
    return llvm::map_to_vector<3>(axes, [&](StringAttr axis) { return numbers.lookup(axis); });
  }
  Workload::Shape shapeOf(Type type) const { return shapeOf(tile::axesOf(type)); }

  static double bytesOf(Type type) { return tile::elementOf(type).getIntOrFloatBitWidth() / 8.0; }

  /// Whether the launch can compute `value` from sizes and the number of ranks.
  bool isSized(Value value) {
    auto [known, isNew] = sized.try_emplace(value, false);
    if (!isNew || value.getParentBlock() != &kernel.body())
      return known->second;
    Operation *op = value.getDefiningOp();
    bool answer = op ? isa<tile::ConstantOp, tile::MapOp>(op) &&
                           llvm::all_of(op->getOperands(), [&](Value v) { return isSized(v); })
                     : kernel.parameter(value).getRole() == tile::Role::Size ||
                           kernel.parameter(value).getName() == tile::ranksParameter;
    return sized[value] = answer;
  }

  std::optional<Workload::Length> lengthOf(Value value) {
    if (std::optional<int64_t> constant = constantOf(value))
      return {{double(std::max<int64_t>(*constant, 0))}};
    if (isSized(value)) {
      if (!llvm::is_contained(work.lengths, value))
        work.lengths.push_back(value);
      return {{1, int(llvm::find(work.lengths, value) - work.lengths.begin())}};
    }
    // A loop that ends at its own tile, or else at a size, covers half of that on average.
    if (tile::MapOp least = mapOf(value, MapKind::Min))
      for (Value input : least.getInputs())
        if (isSized(input))
          return {{lengthOf(input).value_or(Workload::Length()).factor / 2,
                   lengthOf(input).value_or(Workload::Length()).index}};
    return std::nullopt;
  }

  Workload::Range rangeOf(Value lower, Value upper, Value step) {
    std::optional<Workload::Length> length = lengthOf(upper);
    auto size = step.getDefiningOp<tile::SizeOp>();
    std::optional<int64_t> first = constantOf(lower), by = constantOf(step);
    if (!length || !first || (!size && by.value_or(0) < 1))
      return size && dots.chained
                 ? Workload::Range{{kUnknownLength}, numbers.lookup(size.getAxis())}
                 : Workload::Range{{kUnknownSteps}};
    if (length->index == Workload::kNone)
      length->factor = std::max(length->factor - double(*first), 0.0);
    if (!size)
      return {*length, Workload::kNone, double(by.value_or(1))};
    int number = numbers.lookup(size.getAxis());
    work.axes[number].isCounted = true;
    work.axes[number].length = length->index == Workload::kNone ? int64_t(length->factor) : 0;
    return {*length, number};
  }

  /// For a role's loop that starts at a place of its point's, and strides by a size or by a number
  /// of tiles. So many points share out its range.
  bool addStride(scf::ForOp loop, Workload::Scope &scope) {
    if (work.scopes[scope.parent].isLoop() || !role || !gridIndicesOf(loop.getLowerBound(), grid) ||
        loop.getStep().getDefiningOp<tile::SizeOp>())
      return false;
    Value upper = loop.getUpperBound(), stride = loop.getStep();
    // These guard against a step that is not positive.
    if (tile::MapOp guard = mapOf(upper, MapKind::Select);
        guard && guard.getInputs()[2] == loop.getLowerBound())
      upper = guard.getInputs()[1];
    if (tile::MapOp guard = mapOf(stride, MapKind::Max); guard && constantOf(guard.getInputs()[1]))
      stride = guard.getInputs()[0];
    int axis = Workload::kNone;
    if (tile::MapOp tiles = mapOf(stride, MapKind::Cdiv))
      if (auto size = tiles.getInputs()[1].getDefiningOp<tile::SizeOp>()) {
        axis = numbers.lookup(size.getAxis());
        stride = tiles.getInputs()[0];
      }
    std::optional<Workload::Length> length = lengthOf(upper), by = lengthOf(stride);
    if (!length || !by)
      return false;
    scope.ranges.push_back({*length});
    scope.stride = {*by, axis};
    return true;
  }

  int addScope(const Workload::Scope &scope) {
    work.roles.back().scopes.push_back(int(work.scopes.size()));
    work.scopes.push_back(scope);
    return work.roles.back().scopes.back();
  }

  void addTensor(tile::ShapeOp shape) {
    SmallVector<Operation *> accesses = accessesOf(shape.getTensor());
    Workload::Tensor tensor{.bytes = bytesOf(shape.getTensor().getType()) *
                                     (int(llvm::any_of(accesses, llvm::IsaPred<tile::LoadOp>)) +
                                      int(Kernel::isWritten(shape.getTensor())))};
    for (Value size : shape.getSizes())
      tensor.dims.push_back(lengthOf(size).value_or(Workload::Length()));
    work.tensors.push_back(tensor);
  }

  /// A sparse or a scaled atom takes its operands as they are stored.
  void spareDecoding(tile::DotOp dot, const MatrixAtom &atom) {
    for (Value operand : dot->getOperands()) {
      if (atom.truncates && untruncated(operand).getDefiningOp<tile::LoadOp>()) {
        for (Value own = operand; own != untruncated(operand);
             own = own.getDefiningOp()->getOperand(0))
          spared.insert(own.getDefiningOp());
        truncated.insert(untruncated(operand));
      }
      auto sparse = operand.getDefiningOp<tile::SparseOp>();
      std::optional<ScaledOperand> factors = atom.scaled ? factorsOf(operand) : std::nullopt;
      if (!factors && !(sparse && atom.isSparse()))
        continue;
      SetVector<Value> values;
      values.insert(operand);
      for (size_t next = 0; next < values.size(); ++next)
        if (Operation *op = Value(values[next]).getDefiningOp(); op && !isa<tile::AxisOp>(op)) {
          spared.insert(op);
          values.insert_range(op->getOperands());
        }
      // Its scales, or its index, add a sixteenth.
      shares[(factors ? factors->data : sparse.getValues()).getDefiningOp()] =
          (factors ? 1 : 0.5) + 1.0 / 16;
    }
  }

  bool isOperand(Value value) const {
    auto isDot = [&](Operation *user) { return dots.plans.contains(user); };
    return spared.contains(value.getDefiningOp()) || truncated.contains(value) ||
           (value.getDefiningOp<tile::LoadOp>() &&
            (work.target->asyncCopy ? llvm::any_of(value.getUsers(), isDot)
                                    : llvm::all_of(value.getUsers(), isDot)));
  }

  template <class Op>
  void addAccess(Op op, Workload::Access::Kind kind, int scope) {
    Value tensor = op.getTensor();
    Workload::Access access{.kind = kind,
                            .shape = shapeOf(tile::unionOfAxes(op->getOperandTypes())),
                            .bytes = bytesOf(tensor.getType())};
    TensorFacts facts = Kernel::facts(tensor);
    if (facts.unitDim >= 0)
      if (StringRef along = shares.contains(op)
                                ? preferredAxis(tensor, op.getIndices())
                                : risingAxisIn(op.getIndices()[facts.unitDim], kLongGroup);
          !along.empty()) {
        access.along = numbers.lookup(along);
        access.vector = facts.aligned ? vectorElements(tensor.getType()) : 1;
      }
    for (Value index : op.getIndices())
      access.gathered += gatheredTermsIn(index, kLongGroup);
    access.bytes *= shares.lookup_or(op, 1.0);
    for (Value index : op.getIndices())
      if (auto quotient = AxisDivision::of(index, MapKind::Div); quotient && !shares.contains(op)) {
        access.groupedAxis = numbers.lookup(quotient->axis);
        access.group = quotient->by;
      }
    if (kind == Workload::Access::Load && access.shape.size() == 2 && access.vector > 1 &&
        isa<scf::ForOp>(op->getParentOp()) &&
        !op->getBlock()->template getOps<tile::DotOp>().empty() && !dots.plans.empty() &&
        work.target->asyncCopy)
      access.kind = kind = Workload::Access::Operand;
    access.isFed = kind == Workload::Access::Operand && work.target->tma && access.vector > 1 &&
                   !access.gathered && isFed(kernel, tensor);
    if constexpr (std::same_as<Op, tile::AtomicOp>) {
      access.isRepeated = succeeded(invariantIndices(op, grid));
      access.isCombined = !work.isTask && atomics.gainsFromPersistence(op);
      if (atomics.reductionOf(op)) {
        Workload::Shape whole = access.shape;
        access.shape = shapeOf(tile::unionOfAxes(op.getIndices().getTypes()));
        if (whole != access.shape)
          work.scopes[scope].reductions.push_back({whole, access.shape, access.isCombined});
      }
    } else if (kind == Workload::Access::Load && work.scopes[scope].isLoop()) {
      access.isRepeated = firstRead.try_emplace(tensor, scope).first->second != scope;
    }
    if constexpr (std::same_as<Op, tile::AtomicOp>)
      contacts.addAtomic(op, scope);
    if (auto on = tensor.getDefiningOp<tile::OnOp>(); on && !tile::isMarked(on, tile::kFlags)) {
      access.isRemote = true;
      work.ranks = lengthOf(on.getRanks()).value_or(Workload::Length());
      contacts.addTransfer(on, std::same_as<Op, tile::LoadOp>, scope);
    }
    work.scopes[scope].accesses.push_back(access);
  }

  void addDot(tile::DotOp op, Workload::Scope &scope) {
    Workload::Dot dot{.result = shapeOf(op.getType()),
                      .summed = shapeOf(llvm::to_vector(op.getAxes().getAsRange<StringAttr>())),
                      .bytes = bytesOf(op.getLhs().getType())};
    DotPlan plan = dots.plans.lookup(op);
    if (plan.atom) {
      dot.outer = numbers.lookup(plan.outerAxis);
      dot.inner = numbers.lookup(plan.innerAxis);
      dot.bytes = bytesOf(plan.input);
      forEachConsumer(op, [&](Operation *user) { dot.feeds |= isa<tile::DotOp>(user); });
      dot.isDecoded = isDecoded(*work.target, op->getOperand(!plan.lhsIsOuter));
      // Two elements are decoded by one instruction.
      if (dot.isDecoded)
        for (Workload::PerElement &tile : scope.instructions)
          if (tile.shape == shapeOf(op->getOperand(!plan.lhsIsOuter).getType()))
            tile.amount = std::min(tile.amount, kDecodeInstructions);
      dot.isApart = !op->hasOneUse() || !isa<tile::MapOp>(*op->user_begin()) ||
                    cast<tile::MapOp>(*op->user_begin()).getKind() != MapKind::Add;
      auto hasFed = [&](int axis) {
        return llvm::any_of(scope.accesses, [&](const Workload::Access &access) {
          return access.isFed && llvm::is_contained(access.shape, axis);
        });
      };
      if (hasFed(dot.outer) != hasFed(dot.inner))
        dot.varying = hasFed(dot.outer) ? dot.inner : dot.outer;
      dot.isPromoted = bool(promotionOf(op));
      work.isChained |= dot.feeds;
      if (plan.atom->isSparse())
        dot.sparse = plan.atom->sparseAxis == kOuterAxis ? dot.outer : dot.inner;
      for (const MatrixAtom &atom : work.target->matrixAtoms)
        if (atom.isLike(*plan.atom))
          (atom.readsShared() ? dot.sharedAtom : dot.registerAtom) = &atom;
      for (bool isInner : {false, true}) {
        Value operand = op->getOperand(plan.lhsIsOuter == isInner);
        dot.isComputed[isInner] =
            !isOperand(operand) || (!work.target->tma && operand.getDefiningOp<tile::LoadOp>() &&
                                    !llvm::all_of(operand.getUsers(), llvm::IsaPred<tile::DotOp>));
      }
    } else {
      for (Type type : op->getOperandTypes())
        scope.exchanged.push_back({shapeOf(type), bytesOf(type)});
    }
    scope.dots.push_back(dot);
    work.roles.back().hasDots = true;
  }

  static bool isDeferred(tile::ReduceOp reduce) {
    if (reduce.getKind() != tile::ReduceKind::Sum || !reduce->hasOneUse())
      return false;
    auto sum = dyn_cast<tile::MapOp>(*reduce->user_begin());
    return sum && sum.getKind() == MapKind::Add && sum->hasOneUse() &&
           isa<scf::YieldOp>(*sum->user_begin());
  }

  static void add(SmallVectorImpl<Workload::PerElement> &all, const Workload::Shape &shape,
                  double amount) {
    auto *known = llvm::find_if(all, [&](auto &entry) { return entry.shape == shape; });
    (known == all.end() ? all.emplace_back(Workload::PerElement{shape}) : *known).amount += amount;
  }

  void addLoop(Operation *op, int parent) {
    auto loop = dyn_cast<scf::ForOp>(op);
    Workload::Scope scope{.parent = parent};
    if (!loop)
      scope.ranges.push_back({{kUnknownSteps}});
    else if (!addStride(loop, scope))
      scope.ranges.push_back(rangeOf(loop.getLowerBound(), loop.getUpperBound(), loop.getStep()));
    if (split && loop && (loop == split->loop || llvm::is_contained(split->followers, loop)))
      scope.passesIfSplit = 1 + (loop == split->loop && split->hasEffects && loop.getNumResults());
    for (OpResult result : op->getResults()) {
      // What the loop around it hands on, and has no other use for, is counted there.
      Value start = loop ? loop.getTiedLoopInit(result)->get() : Value();
      if (!start || !isa<BlockArgument>(start) || !start.hasOneUse() ||
          !work.scopes[parent].isLoop())
        add(scope.carried, shapeOf(result.getType()), bytesOf(result.getType()));
    }
    int own = addScope(scope);
    contacts.enterLoop(op, own);
    for (Region &region : op->getRegions())
      visit(region.front(), own);
  }

  void visit(Block &block, int number) {
    using Access = Workload::Access;
    for (Operation &op : block) {
      if (spared.contains(&op) && !shares.contains(&op))
        continue;
      Workload::Scope &scope = work.scopes[number];
      TypeSwitch<Operation *>(&op)
          .Case<scf::ForOp, scf::WhileOp>([&](auto) { addLoop(&op, number); })
          .Case([&](scf::IfOp branch) {
            bool isSkipped = role && !mayRunInRole(branch.thenYield(), grid, *role);
            if (Block *taken = isSkipped ? branch.elseBlock() : branch.thenBlock())
              visit(*taken, number);
          })
          .Case([&](tile::LoadOp load) {
            addAccess(load, isOperand(load) ? Access::Operand : Access::Load, number);
          })
          .Case([&](tile::StoreOp store) { addAccess(store, Access::Store, number); })
          .Case([&](tile::AtomicOp atomic) {
            if (!tile::appendsToLog(atomic.getKind()))
              addAccess(atomic, Access::Atomic, number);
          })
          .Case([&](tile::DotOp dot) { addDot(dot, scope); })
          .Case([&](tile::ReduceOp reduce) {
            scope.reductions.push_back({shapeOf(reduce.getInput().getType()),
                                        shapeOf(reduce.getType()), isDeferred(reduce)});
            add(scope.instructions, scope.reductions.back().input, 1);
          })
          .Case([&](tile::ScanOp scan) {
            Workload::Shape shape = shapeOf(scan.getInputs()[0].getType()), rest = shape;
            llvm::erase(rest, numbers.lookup(scan.getAxis()));
            scope.reductions.push_back({shape, rest});
            add(scope.instructions, shape, kScanInstructions);
          })
          .Case([&](tile::ReindexOp moved) {
            Type type = moved.getInput().getType();
            Workload::Shape shape = shapeOf(type);
            for (auto [axis, coordinate] :
                 llvm::zip(moved.getAxes().getAsValueRange<StringAttr>(), moved.getCoordinates()))
              if (!isa<tile::TileType>(coordinate.getType()))
                llvm::erase(shape, numbers.lookup(axis));
            scope.exchanged.push_back({shape, bytesOf(type)});
          })
          .Case([&](tile::MapOp map) {
            add(scope.instructions, shapeOf(map.getType()), instructionsFor(map));
          });
    }
  }

  Kernel kernel;
  const DotPlans &dots;
  const LoopSplit *split;
  Atomics atomics{kernel};
  /// What an atom takes the place of, and by operand the share of a dense tile that it loads.
  DenseSet<Operation *> spared;
  DenseMap<Operation *, double> shares;
  DenseSet<Value> truncated;
  tile::GridOp grid;
  /// The role that is being counted.
  std::optional<int64_t> role;
  Workload work;
  Contacts contacts{work, grid};
  llvm::StringMap<int> numbers;
  DenseMap<Value, bool> sized;
  /// By tensor, the first loop that reads it.
  DenseMap<Value, int> firstRead;
};
} // namespace

std::optional<Workload> Workload::of(Kernel kernel, const LoopSplit *split) {
  DotPlans dots = planDots(kernel);
  if (presenceOf(kernel).points)
    return std::nullopt;
  Workload work = Counter(kernel, dots, split).run();
  return work.isChained && work.isTask ? std::nullopt : std::optional(std::move(work));
}

const Workload::Scope *Workload::splitScope() const {
  const auto *found = llvm::find_if(scopes, [](const Scope &own) { return own.passesIfSplit > 0; });
  return found == scopes.end() ? nullptr : found;
}

bool Workload::isFed() const {
  return llvm::any_of(scopes, [](const Scope &scope) {
    return llvm::any_of(scope.accesses, std::mem_fn(&Access::isFed));
  });
}

int Workload::burstOf(int scope) const {
  int loop = scopes[scope].peerLoop;
  return loop == kNone ? scope : scopes[loop].parent;
}

SmallVector<double, 4> Workload::nominalLengths() const {
  constexpr int nominalSize = 4096, nominalRanks = 8;
  KnownScalars evaluate;
  return llvm::map_to_vector<4>(lengths, [&](Value length) {
    Kernel kernel = cast<tile::KernelOp>(length.getParentBlock()->getParentOp());
    for (Value argument : kernel.body().getArguments())
      evaluate.assume(argument, kernel.parameter(argument).getName() == tile::ranksParameter
                                    ? nominalRanks
                                    : nominalSize);
    return std::max(double(int64_t(evaluate(length).value_or(1))), 1.0);
  });
}

bool Workload::hasAtoms() const {
  return llvm::any_of(scopes, [](const Scope &scope) {
    return llvm::any_of(scope.dots, [](const Dot &dot) { return dot.outer != kNone; });
  });
}

} // namespace hkc
