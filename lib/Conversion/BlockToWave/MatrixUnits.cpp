// Dots, on operands in registers or in shared memory.

#include "Distributor.h"

#include "hkc/Analysis/Sparse.h"

using namespace mlir;

namespace hkc {

std::string Distributor::select(const MatrixForm &form) {
  Helper helper = target.selectMatrix(form);
  helpers.set(helper.name, b.getStringAttr(helper.definition));
  return helper.name;
}

/// Which of its vectors a fragment holds a point in.
static Digits repeatsOf(const Layout &layout) {
  return Digits(ArrayRef(layout.registers).drop_front(llvm::Log2_64(layout.vector)));
}

/// An operand's layout, with the digits of the sum that its stored elements stand at.
static Layout alongSum(block::DotOp op, Value operand) {
  const Layout &layout = *block::layoutOf(operand);
  if (!op.getIndex())
    return layout;
  return operand == op.getIndex()
             ? widen(layout, op.getWordAxisAttr(), op.getAxis(), tile::kWordSpan)
             : widen(layout, op.getKeptAxisAttr(), op.getAxis(), tile::kKeptSpan);
}

/// The nearest op of a kind that follows `op` in its block, or that precedes it.
template <class Op>
static Op nearest(Operation *op, bool follows) {
  do
    op = follows ? op->getNextNode() : op->getPrevNode();
  while (!isa<Op>(op));
  return cast<Op>(op);
}

/// Whether the dot is one of several between two barriers, which read their operands as they go.
static bool isJoined(block::DotOp dot) {
  return !dot->getBlock()->getOps<block::ClusterOp>().empty() &&
         (nearest<block::ClusterOp>(dot, false).getJoined() ||
          nearest<block::ClusterOp>(dot, true).getJoined());
}

void Distributor::multiplyRegisters(block::DotOp op, const MatrixAtom &atom, Value sum) {
  const Layout outer = alongSum(op, op.getOuter()), inner = alongSum(op, op.getInner());
  const Layout &total = *block::layoutOf(op.getType());
  Point start;
  for (const Layout *operand : {&outer, &inner})
    if (StringRef axis = operand->sliceAxis; !axis.empty()) {
      Digit top = digitsOf(axis, total.extent(axis)).back();
      start = start.with(u32(operand->sliceBegin / top.stride), top);
    }
  Digits depth = repeatsOf(outer);
  llvm::erase_if(depth, [&](const Digit &digit) { return digit.axis != op.getAxis(); });
  std::string name = select({&atom});
  auto vectorAt = [&](const Point &point, const Layout &layout) {
    return project(point.registers, [&](const Digit &d) { return placeOf(repeatsOf(layout), d); });
  };
  auto multiply = [&](Point &point) {
    Value place = wave::PlaceOp::create(b, b.getType<wave::NativeType>("auto &"), sum,
                                        vectorAt(point, total), false);
    SmallVector<Value> operands{place};
    for (Value operand : std::array<Value, 3>{op.getOuter(), op.getInner(), op.getIndex()}) {
      if (!operand)
        continue;
      Value at = vectorAt(point, alongSum(op, operand));
      auto scaled = operand.getDefiningOp<block::ScaledOp>();
      operands.push_back(get(materialise(scaled ? scaled.getData() : operand), at));
      if (scaled)
        operands.push_back(get(materialise(scaled.getScales()), at));
    }
    call(name, {}, operands);
  };
  // With the sum outermost, neighbouring instructions never wait for one another. Innermost, they
  // take their operands in the order that those are read.
  Digits outermost = isJoined(op) ? Digits() : depth;
  repeat(start, outermost, "s", [&](Point &step) {
    repeat(step, without(repeatsOf(outer), depth), "i", [&](Point &row) {
      repeat(row, without(repeatsOf(inner), repeatsOf(outer)), "j",
             [&](Point &at) { repeat(at, without(depth, outermost), "s", multiply); });
    });
  });
}

void Distributor::multiplyShared(block::DotOp op, const MatrixAtom &atom, Value sum, bool fresh) {
  const Layout &total = *block::layoutOf(op.getType()), *outer = block::layoutOf(op.getOuter());
  MatrixForm form{&atom, atom.extent(kInnerAxis), !outer};
  Digits repeats(ArrayRef(total.registers).drop_front(atom.accumulator.registers.size()));
  while (!repeats.empty() && repeats[0].axis == op.getInnerAxis() &&
         repeats[0].stride == form.innerExtent &&
         form.innerExtent * repeats[0].extent <= atom.widestInner) {
    form.innerExtent *= repeats[0].extent;
    repeats.erase(repeats.begin());
  }
  auto sharedOf = [](Value buffer) -> const SharedLayout & {
    return block::allocOf(buffer).getLayout().getValue();
  };
  auto isTransposed = [&](Value buffer) {
    StringRef major = sharedOf(buffer).digits.front().axis;
    return major != op.getAxis() && major != op.getKeptAxis();
  };
  form.innerTransposed = isTransposed(op.getInner());
  form.outerTransposed = !outer && isTransposed(op.getOuter());
  std::string name = select(form);

  // The waves of one instruction all name the same rows.
  Counter group{wave, total.waves};
  std::fill_n(group.digits.begin(), atom.accumulator.waves.size(), Digit{});
  llvm::SmallDenseMap<Value, Expr> starts;
  auto describe = [&](Value buffer, const Point &point) -> Value {
    const SharedLayout &shared = sharedOf(buffer);
    int bytes = block::bytesOf(buffer.getType());
    StringRef major = shared.digits.front().axis;
    int64_t row =
        countOf(ArrayRef(shared.digits).take_while([&](Digit d) { return d.axis == major; }));
    const auto *next =
        llvm::find_if(shared.digits, [&](Digit d) { return d.axis == major && d.stride == row; });
    int64_t slab = next == shared.digits.end() ? 0 : placeOf(shared.digits, *next);
    auto place = [&](Digit digit) {
      if (atom.isSparse() && buffer == op.getOuter())
        digit = thin(digit, op.getAxis(), op.getKeptAxisAttr(), tile::kKeptSpan);
      return placeOf(shared.digits, digit) * bytes;
    };
    Expr start = point.registers.empty() ? Expr() : starts.lookup(buffer);
    if (!start)
      return starts[buffer] =
                 call("matrix_start", u32Type, Value(baseOf(buffer) + project(group, place)))
                     .named(tile::nameOf(block::allocOf(buffer).getLoc()) + "_matrix");
    return call(llvm::formatv("matrix_descriptor<{0}, {1}>", row * bytes, slab * bytes), u64Type,
                Value(start + project(point.registers, place) / kVectorBytes), true);
  };
  for (Value operand : {op.getOuter(), op.getInner()})
    if (!block::layoutOf(operand))
      describe(operand, {});

  Digits depth = digitsOf(op.getAxis(), kernel.extent(op.getAxis()));
  llvm::erase_if(depth, [&](const Digit &digit) { return digit.stride < atom.extent(kSumAxis); });
  if (!fresh)
    call("pin", {}, sum);
  if (outer)
    call("pin", {}, materialise(op.getOuter()));
  if (atom.isSparse())
    call("pin_sparse_index", {}, materialise(op.getIndex()));
  auto held = [&](Value operand, const Point &point) -> Value {
    Layout layout = alongSum(op, operand);
    return get(materialise(operand), indicesAt(point, materialise(operand), &layout).front());
  };
  call("matrices_begin", {}, {});
  repeat({}, depth, "s", [&](Point &step) {
    Expr adds = fresh ? u32(0) < step.registers.back().value : Expr(b, boolType, 1);
    repeat(step, repeats, "i", [&](Point &point) {
      Value left = outer ? held(op.getOuter(), point) : describe(op.getOuter(), point);
      Value place = wave::PlaceOp::create(b, b.getType<wave::NativeType>("auto"), sum,
                                          registerAt(point, total), true);
      SmallVector<Value> operands{place, left, describe(op.getInner(), point), adds};
      if (atom.isSparse()) {
        // Where lanes hold the words of several instructions, the last operand says which do.
        Digits lanes = alongSum(op, op.getIndex()).lanes;
        operands.push_back(held(op.getIndex(), point));
        operands.push_back(project(point.registers, [&](const Digit &digit) {
          return int64_t(llvm::is_contained(lanes, digit));
        }));
      }
      call(name, {}, operands);
    });
  });
  call("matrices_commit", {}, {});
}

void Distributor::waitForDots(block::FinishOp op) {
  call("matrices_wait<" + Twine(op.getPending()) + ">", {}, {});
  for (Value result : op.getResults())
    call("pin", {}, fragments.lookup(result));
}

void Distributor::settleDots(Operation *op) {
  if (!target.padsMatrixResults)
    return;
  if (auto dot = dyn_cast<block::DotOp>(op)) {
    auto later = llvm::make_range(op->getIterator(), op->getBlock()->end());
    if (isa<scf::ForOp>(op->getParentOp()) &&
        llvm::none_of(later, [](Operation &other) { return other.getNumRegions() > 0; }))
      return;
    call("pin", {}, fragments.lookup(dot));
  } else if (auto loop = dyn_cast<scf::ForOp>(op);
             !loop || loop->hasAttr(block::kUnrolled) || loop.getOps<block::DotOp>().empty()) {
    return;
  }
  call("settle_matrices", {}, {});
}

void Distributor::pinResultsBefore(Operation *op) {
  for (Operation *done = op->getPrevNode(); done && !isa<block::DotOp, block::FinishOp>(done);
       done = done->getPrevNode())
    for (Value value : done->getResults())
      if (fragments.contains(value) && llvm::any_of(value.getUsers(), [&](Operation *user) {
            return !op->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(op);
          }))
        call("pin", {}, fragments.lookup(value));
}

void Distributor::lower(block::FinishOp op) {
  // What was computed while the dots ran must not sink below the wait for them.
  pinResultsBefore(op);
  for (auto [input, output] : llvm::zip(op.getInputs(), op.getResults()))
    bind(output, fragments.lookup(input));
  if (!isSkippable(op->getNextNode()))
    waitForDots(op);
}

bool Distributor::isUsedAfter(Value value, Operation *op) const {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return op->isBeforeInBlock(op->getBlock()->findAncestorOpInBlock(*user)) ||
           (isa<tile::MapOp, tile::BroadcastOp>(user) && user->getBlock() == op->getBlock() &&
            !fragments.contains(user->getResult(0)) && isUsedAfter(user->getResult(0), op));
  });
}

/// Arithmetic has no effects, so only a pin keeps it on its own side of the barrier.
void Distributor::lower(block::ClusterOp op) {
  auto dot = nearest<block::DotOp>(op, op.getComputes());
  bool readsAsItGoes = isJoined(dot);
  if (!op.getComputes()) {
    if (readsAsItGoes) {
      int64_t products = countOf(repeatsOf(*block::layoutOf(dot.getType()))) *
                         kernel.extent(dot.getAxis()) /
                         findAtom(target, dot.getAtom())->extent(kSumAxis);
      call(llvm::formatv("read_ahead_of_products<{0}>", products).str(), {}, {});
    }
    call("pin", {}, fragments.lookup(dot));
    if (!op.getJoined())
      call(readsAsItGoes ? "begin_loading<true>" : "begin_loading", {}, {});
    return;
  }
  if (op.getJoined())
    return;
  Block *body = op->getBlock();
  SetVector<Value> crossing;
  crossing.insert_range(dot->getOperands());
  // Joined dots leave no registers for the terms of a sum that is put off until behind them.
  for (Operation *source = op->getPrevNode(); readsAsItGoes && !isa<block::ClusterOp>(source);
       source = source->getPrevNode())
    if (auto sum = dyn_cast<block::ReduceOp>(source);
        sum && block::layoutOf(sum.getType()) && isUsedAfter(sum, op))
      crossing.insert(sum);
  for (Value value : crossing)
    if (Operation *source = value.getDefiningOp();
        source && source->getBlock() == body &&
        !isa<block::ReadOp, block::DotOp, block::ScaledOp>(source) && !isZero(value))
      call("pin", {}, fragments.lookup(value));
  call("begin_computing", {}, {});
}

void Distributor::lower(block::DotOp op) {
  const MatrixAtom &atom = *findAtom(target, op.getAtom());
  Value before = op.getSum(), sum = fragments.lookup(before);
  // Its registers can take the result if nothing else, and no later iteration, will read them.
  if (!before.hasOneUse() || before.getParentBlock() != op->getBlock()) {
    sum = declareFor(op);
    assign(sum, op.getType(), before);
  }
  if (StringRef name = tile::nameOf(op.getLoc()); tile::nameOf(sum.getLoc()).empty())
    sum.setLoc(withName(sum.getLoc(), name.empty() ? "product" : name));
  if (atom.readsShared())
    multiplyShared(op, atom, sum, isZero(before));
  else
    multiplyRegisters(op, atom, sum);
  bind(op, sum);
}

} // namespace hkc
