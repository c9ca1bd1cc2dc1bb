// Gives each dot its layouts, and decides how each operand reaches the matrix unit: from registers,
// or through a shared buffer that the copy engine, a direct copy or the lanes themselves fill.

#include "Boxes.h"
#include "MatrixLayouts.h"

#include "hkc/Analysis/Loops.h"
#include "hkc/Analysis/Reasons.h"
#include "hkc/Analysis/Scales.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_PLACEOPERANDSPASS
#include "hkc/Transforms/Passes.h.inc"
namespace {

constexpr unsigned kSumOperand = 2;
/// The longest row of an operand that is kept in registers though the unit could read it itself:
/// of one that is loaded, and of all that are computed.
constexpr int64_t kMostKeptBytes = 256, kMostComputedBytes = 512;
/// In elements for each lane.
constexpr int64_t kLeastQuarteredSum = 128;

/// One operand of one dot.
struct Operand {
  block::DotOp dot;
  const MatrixAtom *atom;
  OpOperand *use;
  /// The operand's own axis, and its layout in registers.
  StringRef axis;
  Layout layout;
  /// For a scaled atom, the load of its scales.
  block::LoadOp scales;

  Value value() const { return use->get(); }
  bool isOuter() const { return use->getOperandNumber() == 0; }
  /// It holds the index words of a sparse operand, which every unit takes from registers.
  bool isIndex() const { return use->getOperandNumber() > kSumOperand; }
  bool readsShared() const { return atom->readsShared() && !isIndex(); }
  /// The summed axis, or the axis of stored elements that stands for it.
  StringRef sumAxis() const {
    block::DotOp op = dot;
    if (isIndex())
      return op.getWordAxisAttr();
    return atom->sparseAxis == (isOuter() ? kOuterAxis : kInnerAxis) ? op.getKeptAxisAttr()
                                                                     : op.getAxisAttr();
  }
};

class Placer {
public:
  explicit Placer(Kernel kernel)
      : kernel(kernel), target(kernel.target()), b(kernel->getLoc(), kernel->getContext()) {}

  LogicalResult run() {
    SmallVector<block::DotOp> dots;
    kernel->walk([&](block::DotOp dot) { dots.push_back(dot); });
    SmallVector<SmallVector<Operand, 0>, 0> operands;
    SmallVector<Layout, 0> sums;
    for (block::DotOp dot : dots) {
      const MatrixAtom *atom = findAtom(target, dot.getAtom());
      FailureOr<MatrixLayouts> layouts = layOutMatrices(kernel, dot, *atom);
      if (failed(layouts))
        return failure();
      sums.push_back(layouts->sum);
      operands.push_back(
          {Operand{dot, atom, &dot.getOuterMutable(), dot.getOuterAxis(), layouts->outer},
           Operand{dot, atom, &dot.getInnerMutable(), dot.getInnerAxis(), layouts->inner}});
      if (atom->isSparse())
        operands.back().push_back({dot, atom, &dot.getIndexMutable()[0],
                                   operands.back()[atom->sparseAxis == kInnerAxis].axis,
                                   layouts->index});
      for (Operand &operand : operands.back()) {
        separateScales(operand);
        classify(operand);
      }
    }
    recordWaves(sums, !dots.empty() && dots[0].getChained());
    for (auto [pair, sum] : llvm::zip(operands, sums)) {
      block::DotOp dot = pair[0].dot;
      dot.setSumLayoutAttr(block::LayoutAttr::get(b.getContext(), sum));
      b.setLoc(withName(dot.getLoc(), {}));
      SmallVector<Operand, 2> sliced;
      for (const Operand &operand : pair)
        if (wantsSlices(operand) && (sliced.empty() || wantsQuarters(sum)))
          sliced.push_back(operand);
      for (const Operand &operand : llvm::reverse(pair))
        if (llvm::none_of(sliced, [&](const Operand &o) { return o.use == operand.use; }))
          operand.use->set(withScales(operand, place(operand)));
      if (!sliced.empty())
        slice(sliced);
    }
    for (Operation *load : staged) {
      if (!load->use_empty())
        readForOthers(cast<block::LoadOp>(load));
      load->erase();
    }
    for (block::DotOp dot : exchanging)
      sinkSumsBehind(dot);
    return success();
  }

private:
  /// Dots that only add to a loop's sums start behind the one that reads an exchanged tile, where
  /// they hide the work on its result.
  void sinkSumsBehind(block::DotOp reader) const {
    Block *body = reader->getBlock();
    if (!isa<scf::ForOp>(body->getParentOp()))
      return;
    for (block::DotOp dot : llvm::to_vector(llvm::reverse(body->getOps<block::DotOp>())))
      if (dot->isBeforeInBlock(reader) && !exchanging.contains(dot) && dot->hasOneUse() &&
          *dot->user_begin() == body->getTerminator())
        dot->moveAfter(reader);
  }

  /// How the loop that holds `op` and some dot overlaps them; open where there is no such loop.
  static Overlap overlapOf(Operation *op) {
    LoopSchedule loop(op->getParentOp());
    return loop.hasDots ? loop.overlap : Overlap::Open;
  }

  void recordWaves(ArrayRef<Layout> sums, bool chained) {
    // By name, the waves along each axis. Those that only hold copies have no name.
    using Split = std::map<StringRef, int64_t>;
    auto splits = llvm::map_to_vector<2>(sums, [&](const Layout &sum) {
      Split split;
      for (const Digit &digit : sum.waves)
        split.try_emplace(digit.replicates() ? "" : kernel.axis(digit.axis).getName().getValue(), 1)
            .first->second *= digit.extent;
      return split;
    });
    if (sums.empty())
      for (NamedAttribute asked : kernel.schedule().getSplit())
        kernel.record("waves", "", asked.getName(), cast<IntegerAttr>(asked.getValue()).getInt());
    else
      giveReason(kernel, "waves",
                 Twine(kernel.waves()) + " waves share the result of each dot. " +
                     (chained || target.tma
                          ? "Each keeps whole rows where it can, so they need not exchange them."
                          : "Shares that are near square read the least shared memory."));
    if (sums.empty() || !llvm::all_equal(splits) || splits[0].empty() || splits[0].contains("") ||
        !llvm::isPowerOf2_32(kernel.waves()))
      splits.assign(1, {{"", kernel.waves()}});
    for (auto [name, count] : splits[0])
      kernel.record("waves", "", name, count);
  }

  /// The axis that is adjacent in an operand's buffer. It stays the tensor's where reads can turn
  /// it.
  StringRef majorAxis(const Operand &operand, StringRef adjacent) const {
    bool turns = block::bytesOf(operand.value().getType()) == 2 &&
                 llvm::any_of(target.copyAtoms, [](auto &atom) { return atom.exchanges(); });
    // Operands of one element for each lane are read one by one in any order.
    turns |= !operand.readsShared() && block::bytesOf(operand.value().getType()) >= 4;
    turns |= operand.isIndex();
    return adjacent == operand.axis && turns ? adjacent : operand.sumAxis();
  }

  static bool isInvariantOuter(const Operand &operand) {
    return operand.isOuter() && operand.value().getParentBlock() != operand.dot->getBlock();
  }

  /// The digit that tells apart two elements of a byte, if they stay packed.
  static Digit pairDigit(const Operand &operand) {
    bool packed = operand.atom->scaled &&
                  tile::elementOf(operand.value().getType()).getIntOrFloatBitWidth() == 4;
    return packed ? Digit{operand.sumAxis(), 2, 1} : Digit{};
  }

  /// The operand's type as the unit holds it: with pairs as bytes.
  Type heldType(const Operand &operand) {
    Type type = operand.value().getType();
    return pairDigit(operand).replicates()
               ? type
               : tile::valueType(tile::axesOf(type), b.getIntegerType(8, false));
  }

  void separateScales(Operand &operand) {
    auto scaled = operand.value().getDefiningOp<block::ScaledOp>();
    if (!scaled)
      return;
    operand.scales = scaled.getScales().getDefiningOp<block::LoadOp>();
    operand.use->set(scaled.getData());
    scaled.erase();
    if (Digit pair = pairDigit(operand); !pair.replicates()) {
      operand.layout.registers = without(operand.layout.registers, pair);
      operand.layout.vector /= 2;
    }
  }

  /// Each lane loads the scales that the unit takes from it.
  Value withScales(const Operand &operand, Value placed) {
    if (!operand.scales)
      return placed;
    b.setInsertionPoint(operand.scales);
    Value own = b.clone(*operand.scales)->getResult(0);
    own.setType(block::withLayout(own.getType(),
                                  scaleLayout(*operand.atom, !operand.isOuter(), operand.layout)));
    b.setInsertionPoint(operand.dot);
    return block::ScaledOp::create(b, placed.getType(), placed, own);
  }

  static bool isOperandUse(OpOperand &use) {
    return isa<block::DotOp>(use.getOwner()) && use.getOperandNumber() != kSumOperand;
  }
  static bool feedsOnlyDots(Operation *load) { return llvm::all_of(load->getUses(), isOperandUse); }

  /// Gives the users that a staged load has left a read of its buffer, ahead of its dots. Where no
  /// two waves hold the same of an operand, that is the operand's own read.
  void readForOthers(block::LoadOp load) {
    block::AllocOp alloc = buffers.lower_bound({load, {}, {}, 0})->second;
    Operation *first = load->getBlock()->getTerminator();
    block::ReadOp read;
    SmallVector<Operation *> users(load->getUsers());
    llvm::append_range(users, alloc->getUsers());
    for (Operation *user : users) {
      Operation *here = load->getBlock()->findAncestorOpInBlock(*user);
      bool fills = isa<block::CopyOp, block::CopyBoxOp, block::WriteOp, block::WaitOp>(user) &&
                   llvm::is_contained(user->getOperands(), alloc.getResult());
      if (!fills && here->isBeforeInBlock(first))
        first = here;
      if (auto own = dyn_cast<block::ReadOp>(here);
          own && !block::layoutOf(own.getType())->replicates())
        read = own;
    }
    for (Operation *user : llvm::to_vector(alloc->getUsers()))
      if (isa<block::WaitOp>(user) && first->isBeforeInBlock(user))
        user->moveBefore(first);
    b.setInsertionPoint(first);
    if (!read)
      read = block::ReadOp::create(b, load.getLoc(), load.getType(), alloc);
    else if (read != first)
      read->moveBefore(first);
    load.replaceAllUsesWith(read.getResult());
  }

  /// Notes the loads that go to shared memory as they are, and those that a producer can issue.
  void classify(const Operand &operand) {
    auto load = operand.value().getDefiningOp<block::LoadOp>();
    if (!load && isInvariantOuter(operand) && computed.insert(operand.value()).second)
      computedBytes += kernel.extent(operand.sumAxis()) * block::bytesOf(operand.value().getType());
    // Other users in a loop of dots read the same buffer.
    if (!load || !(feedsOnlyDots(load) ||
                   (overlapOf(load) != Overlap::Open && target.asyncCopy &&
                    !isInvariantOuter(operand) && operand.dot->getBlock() == load->getBlock() &&
                    !operand.atom->scaled && !operand.atom->isSparse())))
      return;
    staged.insert(load);
    invariants += isInvariantOuter(operand);
    hasProducer |= wantsProducer(load) && (canBox(load, operand) || canGather(load, operand));
  }

  /// Whether the producer's lanes can copy what is no box, and signal as TMA would.
  bool canGather(block::LoadOp load, const Operand &operand) const {
    return target.tma && !kernel.isTask() && kernel.waves() >= Target::kProducerWaves &&
           !operand.atom->isSparse() && wantsProducer(load) &&
           majorAxis(operand, load.getAlong()) == load.getAlong() &&
           int64_t(load.getWidth()) * block::bytesOf(load.getType()) == kVectorBytes &&
           isKnownToProducer(load, /*byLanes=*/true);
  }

  bool wantsProducer(block::LoadOp load) const {
    return overlapOf(load) == Overlap::Producer &&
           kernel.waves() + Target::kProducerWaves <= target.maxWaves();
  }

  bool canBox(block::LoadOp load, const Operand &operand) const {
    if (operand.atom->isSparse() && !fillsSlabs(kernel, load.getType(), load.getAlong()))
      return false;
    // A box brings whatever the tensor has at dead positions, which must not enter a sum.
    auto overhangs = load.getOverhangsAttr();
    bool sumsDead = overhangs && llvm::any_of(load->getUsers(), [&](Operation *user) {
                      return llvm::any_of(overhangs, [&](Attribute axis) {
                        return !isa<block::DotOp>(user) ||
                               !llvm::is_contained(tile::axesOf(user->getResultTypes()[0]), axis);
                      });
                    });
    return !sumsDead && majorAxis(operand, load.getAlong()) == load.getAlong() &&
           int64_t(load.getWidth()) == vectorElements(load.getType()) &&
           isBox(kernel, load.getTensor(), load.getIndices(), load.getType()) &&
           isKnownToProducer(load);
  }

  bool usesBox(block::LoadOp load, const Operand &operand) const {
    return hasProducer &&
           (overlapOf(load) == Overlap::Open || overlapOf(load) == Overlap::Producer) &&
           canBox(load, operand);
  }

  block::AllocOp bufferFor(const Operand &operand, StringRef major, bool fixed, Digit sliced = {}) {
    Value value = operand.value();
    StringRef minor = major == operand.axis ? operand.sumAxis() : operand.axis;
    SharedLayout layout =
        fixed ? slabLayout(kernel, value.getType(), major, minor)
              : SharedLayout{binaryFirst(
                    without(kernel.digits(value.getType(), major), {sliced, pairDigit(operand)}))};
    StringRef name = tile::nameOf(value.getLoc());
    if (auto load = value.getDefiningOp<block::LoadOp>())
      name = kernel.parameter(load.getTensor()).getName();
    block::AllocOp alloc = createBuffer(
        b, withName(value.getLoc(), name.empty() ? "operand" : name), heldType(operand), layout);
    alloc.setFixed(fixed);
    return alloc;
  }

  /// Whole vectors along the tensor's rows. Where the buffer runs the other way, each lane also
  /// takes a run of that axis, and so turns a small block in its own registers.
  Layout loadLayout(block::LoadOp load, ArrayRef<Digit> digits, StringRef major, int waves) const {
    auto select = [&](StringRef axis, int64_t below) {
      return llvm::filter_to_vector<6>(
          digits, [&](Digit d) { return d.axis == axis && d.extent == 2 && d.stride < below; });
    };
    Digits order = select(load.getAlong(), int64_t(load.getWidth()));
    int64_t vector = countOf(order);
    size_t inRegisters = order.size();
    if (major != load.getAlong()) {
      order.append(select(major, vectorElements(load.getType())));
      int64_t binary = SharedLayout{binaryFirst(digits)}.linearElements();
      int64_t perLane = std::max(vector, binary / (target.waveSize * waves));
      inRegisters = std::min<size_t>(order.size(), llvm::Log2_64(perLane));
      order.append(without(select(load.getAlong(), INT64_MAX), order));
    }
    // Each row has an address to work out, so a lane takes as few of them as whole lines allow.
    if (target.tma && major == load.getAlong()) {
      order.append(without(select(major, kBoxRowBytes / block::bytesOf(load.getType())), order));
      llvm::copy_if(digits, std::back_inserter(order), [&](Digit d) { return d.axis != major; });
    }
    order.append(without(digits, order));
    Layout layout = dealLayout(order, inRegisters, target.waveSize, waves);
    layout.vector = vector;
    return layout;
  }

  /// A lane that fetches from another place along the row needs that place's index and masks, which
  /// it can work out only from positions.
  bool canSwizzleSource(block::LoadOp load) const {
    Positional positional(kernel.op);
    return llvm::all_of(load->getOperands(), [&](Value operand) {
      return positional(operand) ||
             !llvm::is_contained(block::axisNames(operand.getType()), load.getAlong());
    });
  }

  /// Replaces a load, or the slice of it that the operand's layout names, by a filled buffer.
  block::AllocOp stage(block::LoadOp load, const Operand &operand, Digit sliced = {}) {
    StringRef major = majorAxis(operand, load.getAlong());
    bool box = usesBox(load, operand);
    bool fixed = box || operand.readsShared();
    // A fixed layout depends on both of the dot's axes.
    StringRef minor = major == operand.axis ? operand.sumAxis() : operand.axis;
    block::AllocOp &alloc = buffers[{load, major, fixed ? minor : "", operand.layout.sliceBegin}];
    if (alloc)
      return alloc;
    bool isLate = overlapOf(load) == Overlap::None && isRepeatable(load) && feedsOnlyDots(load);
    b.setInsertionPoint(isLate ? load->getBlock()->findAncestorOpInBlock(*operand.dot) : load);
    b.setLoc(withName(load.getLoc(), {}));
    alloc = bufferFor(operand, major, fixed, sliced);
    if (box) {
      copyBox(b, load, alloc);
      return alloc;
    }
    ArrayRef<Digit> digits = alloc.getLayout().getValue().digits;
    if (canGather(load, operand)) {
      copyInProducer(b, load, alloc, loadLayout(load, digits, major, Target::kProducerWaves));
      return alloc;
    }
    Layout layout = loadLayout(load, digits, major, kernel.waves());
    layout.sliceAxis = operand.layout.sliceAxis;
    layout.sliceBegin = operand.layout.sliceBegin;
    bool direct =
        target.asyncCopy && major == load.getAlong() && !Kernel::isWritten(load.getTensor()) &&
        layout.vector * block::bytesOf(load.getType()) == kVectorBytes &&
        (!target.copiesInOrder() || (Kernel::facts(load.getTensor()).small &&
                                     !layout.lanes.back().replicates() && canSwizzleSource(load)));
    if (direct && !target.tma && wantsProducer(load) &&
        llvm::all_of(load->getOperands(), Positional(kernel.op)) &&
        (LoopSchedule(load->getParentOp()).bindsOverlap ||
         (isKnownToProducer(load, /*byLanes=*/true) && producerKeepsStep(kernel)))) {
      layout = loadLayout(load, digits, major, Target::kProducerWaves);
      alloc.setProduced(true);
    }
    if (direct) {
      block::CopyOp::create(b, load.getTensor(), load.getIndices(), load.getMasks(), alloc,
                            block::LayoutAttr::get(b.getContext(), layout), Value());
      b.setInsertionPoint(load->getBlock()->findAncestorOpInBlock(*operand.dot));
      block::WaitOp::create(b, alloc, 0);
      return alloc;
    }
    Value fetched = b.clone(*load)->getResult(0);
    fetched.setType(block::withLayout(load.getType(), layout));
    block::WriteOp::create(b, fetched, alloc);
    return alloc;
  }

  Value readFor(const Operand &operand, block::AllocOp alloc, Operation *before) {
    if (operand.readsShared())
      return alloc;
    b.setInsertionPoint(before);
    Location loc = withName(operand.value().getLoc(), tile::nameOf(alloc.getLoc()) + "_operand");
    return block::ReadOp::create(b, loc, block::withLayout(heldType(operand), operand.layout),
                                 alloc);
  }

  Value place(const Operand &operand) {
    Value value = operand.value();
    Type wanted = block::withLayout(value.getType(), operand.layout);
    auto load = value.getDefiningOp<block::LoadOp>();
    if (load && staged.contains(load)) {
      // What a loop only reads, and no other wave needs, might as well stay in registers.
      bool crowds =
          operand.atom->unit->streams &&
          operand.layout.numRegisters() * block::bytesOf(value.getType()) >= target.laneRegisters;
      bool kept =
          isInvariantOuter(operand) && !crowds &&
          (!operand.readsShared() ||
           (invariants == 1 &&
            kernel.extent(operand.sumAxis()) * block::bytesOf(value.getType()) <= kMostKeptBytes));
      if (!kept)
        return readFor(operand, stage(load, operand), operand.dot);
      if (usesBox(load, operand)) {
        block::AllocOp alloc = stage(load, operand);
        b.setInsertionPoint(load);
        return block::ReadOp::create(b, load.getLoc(), wanted, alloc);
      }
      b.setInsertionPoint(load);
      Value own = b.clone(*load)->getResult(0);
      own.setType(wanted);
      return own;
    }
    b.setInsertionPointAfterValue(value);
    StringRef adjacent =
        TypeSwitch<Operation *, StringRef>(sourceOf(value) ? sourceOf(value) : kernel.op)
            .Case([](block::LoadOp source) { return source.getAlong(); })
            .Case([](block::DotOp source) { return source.getInnerAxis(); })
            .Default({});
    // A result that lies the other way round passes through shared memory anyway.
    bool turned = isa_and_present<block::DotOp>(sourceOf(value)) && adjacent == operand.axis;
    bool crowds = isInvariantOuter(operand) && computedBytes > kMostComputedBytes;
    if ((operand.isOuter() && !turned && !crowds) || !operand.readsShared())
      return block::ConvertOp::create(b, value.getLoc(), wanted, value);
    block::AllocOp &alloc = written[{value, operand.axis, operand.sumAxis()}];
    if (!alloc) {
      alloc = bufferFor(operand, majorAxis(operand, adjacent), true);
      block::WriteOp::create(b, value, alloc);
    }
    if (isa_and_present<block::DotOp>(sourceOf(value)))
      exchanging.insert(operand.dot);
    return alloc;
  }

  /// Ping-pong refills one buffer while it reads another, so a loop with one dot cuts it in slices.
  bool wantsSlices(const Operand &operand) const {
    auto load = operand.value().getDefiningOp<block::LoadOp>();
    Block *body = operand.dot->getBlock();
    Digits digits = digitsOf(operand.axis, kernel.extent(operand.axis));
    return overlapOf(operand.dot) == Overlap::PingPong && !operand.isIndex() &&
           llvm::hasSingleElement(body->getOps<block::DotOp>()) && load && staged.contains(load) &&
           load->hasOneUse() && load->getBlock() == body &&
           llvm::is_contained(
               ArrayRef(operand.layout.registers).drop_front(llvm::Log2_64(operand.layout.vector)),
               digits.back()) &&
           llvm::all_of(load->getOperands(), Positional(kernel.op));
  }

  /// With both operands in slices, a direct copy has three quarters of the stages' time to land in
  /// place of half. Each step costs two barriers, which only a large sum can bear.
  bool wantsQuarters(const Layout &sum) const {
    return target.asyncCopy && sum.numRegisters() >= kLeastQuarteredSum;
  }

  /// Replaces a dot by one for each combination of its operands' slices.
  void slice(MutableArrayRef<Operand> operands) {
    block::DotOp whole = operands.front().dot;
    Digits tops;
    for (Operand &operand : operands) {
      tops.push_back(digitsOf(operand.axis, kernel.extent(operand.axis)).back());
      operand.layout.registers = without(operand.layout.registers, tops.back());
      operand.layout.sliceAxis = operand.axis;
    }
    std::map<std::pair<OpOperand *, int64_t>, Value> reads;
    Value sum = whole.getSum();
    for (int64_t step = 0; step < countOf(tops); ++step) {
      IRMapping pieces;
      pieces.map(whole.getSum(), sum);
      int64_t rest = step;
      for (auto [operand, top] : llvm::reverse(llvm::zip(operands, tops))) {
        operand.layout.sliceBegin =
            std::exchange(rest, rest / top.extent) % top.extent * top.stride;
        Value &read = reads[{operand.use, operand.layout.sliceBegin}];
        auto load = operand.value().getDefiningOp<block::LoadOp>();
        if (!read)
          read = withScales(operand, readFor(operand, stage(load, operand, top), whole));
        pieces.map(operand.value(), read);
      }
      b.setInsertionPoint(whole);
      sum = b.clone(*whole, pieces)->getResult(0);
    }
    whole.replaceAllUsesWith(sum);
    whole.erase();
  }

  Kernel kernel;
  const Target &target;
  ImplicitLocOpBuilder b;
  SetVector<Operation *> staged;
  /// The dots that read from shared memory what the waves made of another dot's result.
  SetVector<block::DotOp> exchanging;
  std::map<std::tuple<Operation *, StringRef, StringRef, int64_t>, block::AllocOp> buffers;
  DenseMap<std::tuple<Value, StringRef, StringRef>, block::AllocOp> written;
  bool hasProducer = false;
  /// Outer operands that are loaded once for a whole loop. Registers are spared for only one of
  /// them where the matrix unit could read it for itself.
  int invariants = 0;
  /// Those that are computed once for a whole loop, and the bytes in one row of them all.
  DenseSet<Value> computed;
  int64_t computedBytes = 0;
};

} // namespace

namespace {
struct PlaceOperandsPass : KernelPass<impl::PlaceOperandsPassBase<PlaceOperandsPass>, Form::Block> {
  LogicalResult runOn(Kernel kernel) override { return Placer(kernel).run(); }
};
} // namespace

} // namespace hkc
