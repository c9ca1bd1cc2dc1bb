// Dots on WGMMA, which reads shared memory by itself and runs asynchronously.

#include "../Lowerings.h"
#include "../Targets.h"
#include "Atoms.h"

#include "hkc/Distribution/Atoms.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Sparse.h"

using namespace mlir;

namespace hkc::nvidia {

namespace {

struct WgmmaLowering : MatrixLowering {
  using MatrixLowering::MatrixLowering;

  void multiply(block::DotOp op, const MatrixAtom &atom, Value sum) const override;

  void addPatterns(RewritePatternSet &patterns) override {
    addMethod(patterns, &WgmmaLowering::promote,
              [](block::DotOp op) { return op.getSliced() && promotionOf(op); });
  }

  /// Starts the instructions of the slice at `start`, whose sums are the registers of `total`.
  void issue(block::DotOp op, const MatrixAtom &atom, Value sum, const Layout &total,
             const Point &start) const;
  void promote(block::DotOp op);

  void before(Operation *op) override {
    if (!isa<tile::MapOp, tile::ConstantOp, block::AllocOp, block::SlotOp, block::WriteOp>(op) &&
        std::exchange(hasWritten, false))
      wave::PublishOp::create(b);
    if (TypeSwitch<Operation *, bool>(op)
            .Case<block::BarrierOp, block::FinishOp>([](auto each) { return each.getPassesTurn(); })
            .Default(false))
      wave::TurnOp::create(b, (group() + 1) % (kernel.waves() / Target::kProducerWaves),
                           /*passes=*/true);
    if (auto dot = dyn_cast<block::DotOp>(op); dot && dot.getWaitsTurn())
      wave::TurnOp::create(b, group());
  }

  Expr group() const { return frame.wave / Target::kProducerWaves; }

  /// What threads have put into a buffer that the hardware reads must be published: after the last
  /// of adjacent waits, or of adjacent writes.
  void after(Operation *op) override {
    if (auto write = dyn_cast<block::WriteOp>(op))
      hasWritten |= block::allocOf(write.getBuffer()).getFixed();
    if (auto wait = dyn_cast<block::WaitOp>(op))
      hasLanded |= block::allocOf(wait.getBuffer()).getFixed();
    if (!isa_and_present<block::WaitOp>(op->getNextNode()) && std::exchange(hasLanded, false))
      wave::PublishOp::create(b);
  }

  bool hasLanded = false, hasWritten = false;
};

void WgmmaLowering::multiply(block::DotOp op, const MatrixAtom &atom, Value sum) const {
  issue(op, atom, sum, *block::layoutOf(op.getType()), {});
}

void WgmmaLowering::promote(block::DotOp op) {
  const MatrixAtom &atom = *findAtom(target, op.getAtom());
  const Layout &whole = *block::layoutOf(op.getType());
  Digits slices = slicesOf(op, atom);
  Layout slice{without(whole.registers, slices), whole.lanes, whole.waves};
  Value next = promotionOf(op), fragment = fragments.declareFor(next);
  b.repeat({&whole}, slices, "slice", [&](Point &start) {
    Value product = b.variable("product", tile::elementOf(op.getType()), slice.numRegisters());
    issue(op, atom, product, slice, start);
    wave::WaitOp::create(b, wave::Counter::Mma, 0);
    b.pin(product);
    b.repeat(start, slice.registers, "i", [&](Point &point) {
      point.known[op] = b.get(product, fragments.indicesAt(point, product, &slice));
      b.set(elements.evaluate(next.getDefiningOp(), point), fragment,
            fragments.indicesAt(point, fragment, &whole));
    });
  });
  fragments.bind(next, fragment);
}

void WgmmaLowering::issue(block::DotOp op, const MatrixAtom &atom, Value sum, const Layout &total,
                          const Point &start) const {
  const Layout *outer = block::layoutOf(op.getOuter());
  MatrixForm form{&atom, atom.extent(kInnerAxis), !outer};
  Digits repeats(ArrayRef(total.registers).drop_front(atom.accumulator.registers.size()));
  // The assembler wants one instruction to fit the registers that a lane has at the launch.
  constexpr int besideSum = 32;
  int launched = int(frame.result.getWorkgroup().getThreads()) / target.waveSize;
  int64_t widest =
      std::min<int64_t>(atom.widestInner, 2 * (target.registerBudget(launched) - besideSum));
  while (!repeats.empty() && repeats[0].axis == op.getInnerAxis() &&
         repeats[0].stride == form.innerExtent && form.innerExtent * repeats[0].extent <= widest) {
    form.innerExtent *= repeats[0].extent;
    repeats.erase(repeats.begin());
  }
  auto isTransposed = [&](Value buffer) {
    StringRef major = sharedLayoutOf(buffer).digits.front().axis;
    return major != op.getAxis() && major != op.getKeptAxis();
  };
  form.innerTransposed = isTransposed(op.getInner());
  form.outerTransposed = !outer && isTransposed(op.getOuter());

  // The waves of one instruction all name the same rows.
  Counter group{frame.wave, total.waves};
  std::fill_n(group.digits.begin(), atom.accumulator.waves.size(), Digit{});
  llvm::SmallDenseMap<Value, Expr> starts;
  auto describe = [&](Value buffer, const Point &point) -> Value {
    const SharedLayout &shared = sharedLayoutOf(buffer);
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
    Expr base = point.registers.empty() ? Expr() : starts.lookup(buffer);
    if (!base)
      return starts[buffer] = b.make<wave::MatrixStartOp>(b.u32Type, addresses.baseOf(buffer) +
                                                                         b.project(group, place))
                                  .named(tile::nameOf(block::allocOf(buffer).getLoc()) + "_matrix");
    return b.make<wave::MatrixDescriptorOp>(b.u64Type,
                                            base + b.project(point.registers, place) / kVectorBytes,
                                            row * bytes, slab * bytes);
  };
  for (Value operand : {op.getOuter(), op.getInner()})
    if (!block::layoutOf(operand))
      describe(operand, {});

  Digits depth = digitsOf(op.getAxis(), kernel.extent(op.getAxis()));
  llvm::erase_if(depth, [&](const Digit &digit) { return digit.stride < atom.extent(kSumAxis); });
  bool fresh = isZero(op.getSum());
  if (!fresh && !op.getSum().getDefiningOp<block::DotOp>())
    b.pin(sum);
  if (outer)
    b.pin(elements.materialise(op.getOuter()));
  if (atom.isSparse())
    b.pin(elements.materialise(op.getIndex()), wave::PinKind::SparseIndex);
  auto held = [&](Value operand, const Point &point) -> Value {
    Layout layout = alongSum(op, operand);
    return b.get(elements.materialise(operand),
                 fragments.indicesAt(point, elements.materialise(operand), &layout).front());
  };
  wave::MmaGroupOp::create(b);
  b.repeat(start, depth, "s", [&](Point &step) {
    Expr adds = fresh ? b.u32(0) < step.registers.back().value : b.boolean(true);
    b.repeat(step, repeats, "i", [&](Point &point) {
      Value left = outer ? held(op.getOuter(), point) : describe(op.getOuter(), point);
      Value first = b.placeIn(total.registers, point.registers);
      Value right = describe(op.getInner(), point);
      SmallVector<Value, 2> sparse;
      if (atom.isSparse()) {
        // Where lanes hold the words of several instructions, the last operand says which do.
        Digits lanes = alongSum(op, op.getIndex()).lanes;
        sparse.push_back(held(op.getIndex(), point));
        sparse.push_back(b.project(point.registers, [&](const Digit &digit) {
          return int64_t(llvm::is_contained(lanes, digit));
        }));
      }
      wave::AsyncMmaOp::create(b, atom.name, sum, first, left, right, adds, sparse,
                               form.innerExtent, form.outerTransposed, form.innerTransposed);
    });
  });
  wave::MmaGroupOp::create(b, /*commits=*/true);
}

} // namespace

void offerTensorCoreLowerings(const Parts &parts) {
  parts.atoms.offer<MatrixLowering>(kFma, parts);
  parts.atoms.offer<MatrixLowering>(kMmaSync, parts);
  parts.atoms.offer<WgmmaLowering>(kWgmma, parts);
}

} // namespace hkc::nvidia
