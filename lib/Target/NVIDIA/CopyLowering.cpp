// Asynchronous copies: `cp.async`, and TMA with its producer and rings.

#include "../Lowerings.h"
#include "Atoms.h"

#include "hkc/Distribution/Atoms.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Analysis/Pressure.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::nvidia {

namespace {

/// Whether an index varies along two axes, as where a convolution's windows overlap.
bool hasWindows(block::CopyOp op) {
  return !mayChange(op.getTensor()) && llvm::any_of(op.getIndices(), [](Value index) {
    return tile::axesOf(index.getType()).size() > 1;
  });
}

struct CpAsyncLowering : AsyncCopyLowering {
  using AsyncCopyLowering::AsyncCopyLowering;

  void issue(block::CopyOp op, Point &point) const override {
    Value buffer = op.getBuffer();
    Expr to = addresses.inShared(addresses.baseOf(buffer), sharedLayoutOf(buffer),
                                 block::bytesOf(buffer.getType()),
                                 frame.threadCounters(*point.layout), point.registers);
    // Rows that are gathered keep an offset each, and one word holds that in a small tensor. So do
    // the rows of waves that run a chain of dots, which leaves no room for pointers.
    bool isGathered =
        llvm::any_of(op.getIndices(), [](Value i) { return !Affine(i).tiles.empty(); });
    bool isCrowded = false;
    if (!target.tma)
      kernel->walk([&](block::DotOp dot) { isCrowded |= dot.getChained(); });
    bool isShort = Kernel::facts(op.getTensor()).small && !isPacked(op.getTensor()) &&
                   (isGathered || isCrowded);
    Address address = addresses.locate(op.getTensor(), op.getIndices(), op.getMasks(), point,
                                       isShort ? b.u32Type : b.u64Type);
    if (isShort && !isGathered && address.splits) {
      // One pointer serves all of a lane's rows. LLVM would keep a sum for each in a register.
      address.uniform = (address.uniform + b.afresh(address.threads)).to(b.u64Type);
      address.varying = address.own = address.own.to(b.u64Type);
      address.threads = Expr(b, b.u64Type, 0);
    } else if (isShort) {
      address.varying = (address.uniform + address.varying).to(b.u64Type);
      address.uniform = address.own = Expr(b, b.u64Type, 0);
    }
    auto [base, offset, live] = addresses.throughPointer(op.getTensor(), address);
    wave::CopyOp::create(b, to, base, offset, live).setRecurs(hasWindows(op));
  }

  void finish() const override { wave::CommitCopiesOp::create(b); }
};

constexpr int64_t kLongestBoxSide = 256;

class TmaLowering : public AtomLowering {
public:
  using AtomLowering::AtomLowering;

  void addPatterns(RewritePatternSet &patterns) override {
    addMethod(patterns, &TmaLowering::load);
    addMethod(patterns, &TmaLowering::store,
              [](block::StoreOp op) { return bool(op.getStaging()); });
    addMethod(patterns, &TmaLowering::placeRing);
    addMethod(patterns, &TmaLowering::acquire);
    addMethod(patterns, &TmaLowering::release);
    addMethod(patterns, &TmaLowering::splitRoles);
  }

private:
  void load(block::CopyBoxOp op);
  void store(block::StoreOp op);
  void placeRing(block::RingOp op) {
    addresses.place(op, int64_t(op.getOffset().value_or(0)), 0, "ring");
  }
  void acquire(block::AcquireOp op);
  void release(block::ReleaseOp op);
  void splitRoles(block::RoleOp op);
  void splitKernel(block::RoleOp op);
  void splitTask(block::RoleOp op);
  void initialiseRings();
  void lowerRole(Region &region, bool produces);
  void prefetchMaps();

  Value tensorMap(Value tensor, ArrayRef<StringRef> axes, ArrayRef<Digit> box);
  /// A box's coordinates, in the order of its tensor map.
  SmallVector<Value> boxCorner(Value tensor, ValueRange indices, ArrayRef<StringRef> axes,
                               ArrayRef<Counter> counters);
  Expr ringBarriers(Value ring);
  /// Runs `body` in the one thread of the producer that drives TMA.
  void inLeader(function_ref<void()> body);

  /// The variable in which the current role counts its uses of each ring.
  DenseMap<Value, Value> ringCounts;
  bool producing = false;
  /// Whether all of the producer's threads run, to make direct copies.
  bool isCrew = false;
};

bool hasCopies(Value ring) { return llvm::any_of(ring.getUsers(), llvm::IsaPred<block::CopyOp>); }

void TmaLowering::inLeader(function_ref<void()> body) {
  if (!isCrew)
    return body();
  b.onlyIf(frame.wave.equals(0), [&] { b.onlyIf(b.make<wave::ElectOp>(b.boolType), body); });
}

/// A tensor's dimensions, innermost first.
SmallVector<int64_t> mapOrder(Value tensor) {
  int64_t unit = Kernel::facts(tensor).unitDim;
  SmallVector<int64_t> order{unit};
  for (int64_t dim = cast<tile::TensorType>(tensor.getType()).getRank(); dim-- > 0;)
    if (dim != unit)
      order.push_back(dim);
  return order;
}

Value TmaLowering::tensorMap(Value tensor, ArrayRef<StringRef> axes, ArrayRef<Digit> box) {
  Layout sides{Digits(box)};
  SmallVector<int64_t> order = mapOrder(tensor);
  auto extents = llvm::map_to_vector(order, [&](int64_t dim) { return sides.extent(axes[dim]); });
  bool isRow = extents[0] == countOf(box);
  int64_t swizzle = isRow ? 0 : extents[0] * block::bytesOf(tensor.getType());
  extents[0] *= isPacked(tensor) ? 2 : 1;
  return frame.argument(b.getType<wave::TensorMapType>(order, extents, swizzle),
                        kernel.parameter(tensor).getName().getValue() + "_map",
                        wave::ArgumentKind::TensorMap, tensor);
}

SmallVector<Value> TmaLowering::boxCorner(Value tensor, ValueRange indices,
                                          ArrayRef<StringRef> axes, ArrayRef<Counter> counters) {
  return llvm::map_to_vector(mapOrder(tensor), [&](int64_t dim) -> Value {
    Affine sum(indices[dim]);
    // A corner that is far outside the tensor stays outside when it is clamped.
    Expr start = index.uniformRange(sum).within(-(1 << 30), (1 << 30) + (1 << 29))
                     ? elements.uniformPart(sum, b.u32Type)
                     : elements.clampedUniformPart(sum);
    start = start +
            b.project(counters, [&](const Digit &d) { return d.axis == axes[dim] ? d.stride : 0; });
    // A map of four bits counts bytes.
    return isPacked(tensor) && dim == Kernel::facts(tensor).unitDim
               ? (start.to(b.i32Type) >> 1).to(b.u32Type)
               : start;
  });
}

Expr TmaLowering::ringBarriers(Value ring) {
  auto op = ring.getDefiningOp<block::RingOp>();
  return fragments.scalar(ring) + b.get(ringCounts[ring]) % op.getSlots() * kRingSlotBytes;
}

void TmaLowering::load(block::CopyBoxOp op) {
  const SharedLayout &shared = sharedLayoutOf(op.getBuffer());
  auto axes = llvm::to_vector(op.getAxes().getAsValueRange<StringAttr>());
  // One box is one slab: a row, and as many rows as TMA takes.
  StringRef major = shared.digits.front().axis;
  Digits box(ArrayRef(shared.digits).take_while([&](Digit d) { return d.axis == major; }));
  llvm::append_range(box, ArrayRef(shared.digits).drop_front(box.size()).take_while([&](Digit d) {
    return d.axis != major && d.stride * d.extent <= kLongestBoxSide;
  }));
  Value map = tensorMap(op.getTensor(), axes, box);
  inLeader([&] {
    b.repeat({}, without(shared.digits, box), "i", [&](Point &point) {
      Expr offset = b.placeIn(shared.digits, point.registers);
      Expr to =
          addresses.baseOf(op.getBuffer()) + offset * block::bytesOf(op.getBuffer().getType());
      Expr slot = ringBarriers(op.getRing());
      wave::TmaLoadOp::create(b, to, map, slot,
                              boxCorner(op.getTensor(), op.getCorner(), axes, point.registers));
    });
  });
}

void TmaLowering::store(block::StoreOp op) {
  block::AllocOp staging = block::allocOf(op.getStaging());
  const SharedLayout &box = staging.getLayout().getValue();
  const Layout &layout = *block::layoutOf(op.getValue());
  auto axes =
      llvm::map_to_vector(op.getIndices(), [](Value index) { return Affine(index).soleAxis(); });
  Value map = tensorMap(op.getTensor(), axes, box.digits);
  Digits pieces = without(layout.registers, box.digits);
  int64_t slots = int64_t(staging.getSlots()) / kernel.waves();
  // Every store starts from the first slot and ends in the last, so an odd count uses only that.
  int64_t used = countOf(pieces) % slots == 0 ? slots : 1;
  // Pieces that all fit go under one fence. More are handed over one by one, to keep TMA
  // busy.
  bool atOnce = countOf(pieces) == used;
  // A sum is mostly made in a loop, which has no registers to spare for its addresses.
  llvm::SaveAndRestore usual(frame.lane, op.getAdds() ? b.afresh(frame.lane) : frame.lane);
  auto slotOf = [&](const Point &piece) {
    Expr number = b.placeIn(pieces, piece.registers);
    Expr slot = frame.wave * slots + (slots - used) + number % used;
    return (addresses.baseOf(staging) + slot * block::slotBytes(staging)).named("staged");
  };
  b.repeat({&layout}, atOnce ? Digits() : pieces, "piece", [&](Point &batch) {
    auto forEachPiece = [&](WaveBuilder::Visit visit) {
      b.repeat(batch, atOnce ? pieces : Digits(), "piece", visit);
    };
    wave::WaitOp::create(b, wave::Counter::TmaStores, atOnce ? 0 : used - 1);
    forEachPiece(
        [&](Point &piece) { addresses.transfer(op.getValue(), {}, slotOf(piece), box, piece); });
    b.onlyIf(b.make<wave::ElectOp>(b.boolType, /*publishes=*/true), [&] {
      forEachPiece([&](Point &piece) {
        Expr from = slotOf(piece);
        SmallVector<Counter, 3> counters = piece.registers;
        counters.push_back({frame.wave, layout.waves});
        wave::TmaStoreOp::create(
            b, from, map, boxCorner(op.getTensor(), op.getIndices(), axes, counters), op.getAdds());
      });
    });
  });
}

void TmaLowering::acquire(block::AcquireOp op) {
  auto ring = op.getRing().getDefiningOp<block::RingOp>();
  Expr count = b.get(ringCounts[ring]), round = count / ring.getSlots() % 2;
  if (!producing)
    wave::RingWaitOp::create(b, ringBarriers(ring), round, Value());
  // Only threads that fill a slot wait for it. Any other could fall a whole round behind.
  if (producing && hasCopies(ring))
    wave::RingWaitOp::create(b, ringBarriers(ring) + kRingSlotBytes / 2, round ^ 1, Value());
  if (producing && ring.getBytes() > 0)
    inLeader([&] {
      wave::RingWaitOp::create(b, ringBarriers(ring), round, b.u32(int64_t(ring.getBytes())));
    });
  fragments.setScalar(op, count);
}

void TmaLowering::release(block::ReleaseOp op) {
  Value count = ringCounts[op.getRing()];
  // TMA must not overwrite what this thread's own reads have yet to fetch.
  Operation *before = op->getPrevNode();
  auto dot = dyn_cast_if_present<block::DotOp>(before);
  if (isa_and_present<block::ReadOp>(before) ||
      (dot && !findAtom(target, dot.getAtom())->readsShared()))
    wave::PublishOp::create(b);
  if (!producing)
    wave::RingReleaseOp::create(b, ringBarriers(op.getRing()));
  else if (hasCopies(op.getRing()))
    wave::RingFillOp::create(b, ringBarriers(op.getRing()));
  // Two rounds tell a slot and its parity, and a count that stays below that never wraps.
  Expr next = b.get(count) + 1;
  b.set(next.equals(2 * op.getRing().getDefiningOp<block::RingOp>().getSlots())
            .select(b.u32(0), next),
        count);
}

void TmaLowering::initialiseRings() {
  for (block::RingOp ring : kernel.body().getOps<block::RingOp>()) {
    isCrew |= hasCopies(ring);
    wave::RingInitOp::create(b, fragments.scalar(ring), ring.getSlots(),
                             (ring.getBytes() > 0) +
                                 hasCopies(ring) * Target::kProducerWaves * target.waveSize);
  }
}

void TmaLowering::lowerRole(Region &region, bool produces) {
  producing = produces;
  for (block::RingOp ring : kernel.body().getOps<block::RingOp>())
    b.set(b.u32(0), ringCounts[ring] = b.variable("uses", b.u32Type));
  walker.lowerBlock(region.front());
}

void TmaLowering::prefetchMaps() {
  for (Value argument : frame.result.getBody()->getArguments())
    if (isa<wave::TensorMapType>(argument.getType()))
      wave::PrefetchMapOp::create(b, argument);
}

void TmaLowering::splitRoles(block::RoleOp op) {
  if (kernel.isTask())
    splitTask(op);
  else
    splitKernel(op);
}

/// The worker has the producer's wave, which is there before the others and so sets up the rings.
void TmaLowering::splitTask(block::RoleOp op) {
  auto branch = scf::IfOp::create(b, Value(frame.wave >= kernel.waves()), true);
  branch->setAttr(wave::kRoles, b.getUnitAttr());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  b.onlyIf(b.make<wave::ElectOp>(b.boolType), [&] {
    initialiseRings();
    auto opening = wave::BarrierOp::create(b, wave::BarrierKind::OpensPage);
    lowerRole(op.getProducer(), /*produces=*/true);
    b.setInsertionPointAfter(opening);
    prefetchMaps();
  });
  b.setInsertionPointToStart(branch.elseBlock());
  lowerRole(op.getConsumer(), /*produces=*/false);
  wave::BarrierOp::create(b, wave::BarrierKind::Shared);
  for (block::RingOp ring : kernel.body().getOps<block::RingOp>())
    wave::RingEndOp::create(b, fragments.scalar(ring), ring.getSlots());
}

void TmaLowering::splitKernel(block::RoleOp op) {
  RegisterShares shares = registerShares(kernel);
  frame.addProducer(shares.isPaired ? 2 * (kernel.waves() / Target::kProducerWaves + 1) : 1);
  Block *setUp = nullptr;
  b.onlyIf(frame.isOwner(nullptr), [&] {
    setUp = b.getInsertionBlock();
    initialiseRings();
  });
  wave::BarrierOp::create(b, wave::BarrierKind::WithProducer);

  bool handsOver = shares.computing != shares.producing;
  auto branch = scf::IfOp::create(b, Value(frame.wave >= kernel.waves()), true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  if (handsOver)
    wave::SetRegistersOp::create(b, shares.producing);
  if (isCrew) {
    llvm::SaveAndRestore own(frame.wave, (frame.wave % Target::kProducerWaves).named("producer"));
    lowerRole(op.getProducer(), /*produces=*/true);
    wave::CommitCopiesOp::create(b);
    wave::WaitOp::create(b, wave::Counter::Copies, 0);
  } else {
    b.onlyIf(frame.wave.equals(kernel.waves()), [&] {
      b.onlyIf(b.make<wave::ElectOp>(b.boolType),
               [&] { lowerRole(op.getProducer(), /*produces=*/true); });
    });
  }

  b.setInsertionPointToStart(branch.elseBlock());
  if (handsOver)
    wave::SetRegistersOp::create(b, shares.computing, /*grows=*/true);
  bool turns = false;
  op.walk([&](block::DotOp dot) { turns |= dot.getWaitsTurn(); });
  if (turns)
    b.onlyIf(frame.wave >= kernel.waves() - Target::kProducerWaves,
             [&] { wave::TurnOp::create(b, b.u32(0), /*passes=*/true); });
  lowerRole(op.getConsumer(), /*produces=*/false);
  // Shared memory must outlive TMA's reads of it.
  if (op.walk([](block::StoreOp s) {
          return s.getStaging() ? WalkResult::interrupt() : WalkResult::advance();
        }).wasInterrupted())
    wave::WaitOp::create(b, wave::Counter::TmaStores, 0);

  b.setInsertionPointToStart(setUp);
  prefetchMaps();
}

} // namespace

void offerCopyLowerings(const Parts &parts) {
  parts.atoms.offer<CpAsyncLowering>(kCpAsync, parts);
  parts.atoms.offer<TmaLowering>(kTma, parts);
}

} // namespace hkc::nvidia
