// The producer and its rings, and the boxes that the copy engine moves.

#include "Distributor.h"

#include "hkc/Analysis/Pressure.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc {

constexpr int64_t kLongestBoxSide = 256;

/// A tensor's dimensions, innermost first.
static SmallVector<int64_t> mapOrder(Value tensor) {
  int64_t unit = Kernel::facts(tensor).unitDim;
  SmallVector<int64_t> order{unit};
  for (int64_t dim = cast<tile::TensorType>(tensor.getType()).getRank(); dim-- > 0;)
    if (dim != unit)
      order.push_back(dim);
  return order;
}

Value Distributor::tensorMap(Value tensor, ArrayRef<StringRef> axes, ArrayRef<Digit> box) {
  Layout sides{Digits(box)};
  SmallVector<int64_t> order = mapOrder(tensor);
  auto extents = llvm::map_to_vector(order, [&](int64_t dim) { return sides.extent(axes[dim]); });
  bool isRow = extents[0] == countOf(box);
  return addArgument(b.getType<wave::NativeType>("HK_CONSTANT TensorMap"),
                     kernel.parameter(tensor).getName().getValue() + "_map", "tensor_map", tensor,
                     {{"dims", b.getDenseI64ArrayAttr(order)},
                      {"box", b.getDenseI64ArrayAttr(extents)},
                      {"swizzle", b.getI64IntegerAttr(
                                      isRow ? 0 : extents[0] * block::bytesOf(tensor.getType()))}});
}

SmallVector<Value> Distributor::boxCorner(Value tensor, ValueRange indices,
                                          ArrayRef<StringRef> axes, ArrayRef<Counter> counters) {
  return llvm::map_to_vector(mapOrder(tensor), [&](int64_t dim) -> Value {
    Affine sum(indices[dim]);
    Interval range = index.uniformRange(sum);
    // A corner that is far outside the tensor stays outside when it is clamped.
    Expr start = range.within(-(1 << 30), (1 << 30) + (1 << 29))
                     ? uniformPart(sum, u32Type)
                     : clampToInt32(uniformPart(sum, u64Type).to(i64Type), range).to(u32Type);
    return start +
           project(counters, [&](const Digit &d) { return d.axis == axes[dim] ? d.stride : 0; });
  });
}

Expr Distributor::ringBarriers(Value ring) {
  auto op = ring.getDefiningOp<block::RingOp>();
  return expr(scalars.lookup(ring)) + get(ringCounts[ring]) % op.getSlots() * 16;
}

void Distributor::lower(block::CopyBoxOp op) {
  const SharedLayout &shared = block::allocOf(op.getBuffer()).getLayout().getValue();
  auto axes = llvm::to_vector(op.getAxes().getAsValueRange<StringAttr>());
  // One box is one slab: a row, and as many rows as the engine takes.
  StringRef major = shared.digits.front().axis;
  Digits box(ArrayRef(shared.digits).take_while([&](Digit d) { return d.axis == major; }));
  llvm::append_range(box, ArrayRef(shared.digits).drop_front(box.size()).take_while([&](Digit d) {
    return d.axis != major && d.stride * d.extent <= kLongestBoxSide;
  }));
  Value map = tensorMap(op.getTensor(), axes, box);
  repeat({}, without(shared.digits, box), "i", [&](Point &point) {
    Expr offset =
        project(point.registers, [&](const Digit &d) { return placeOf(shared.digits, d); });
    SmallVector<Value> operands{baseOf(op.getBuffer()) +
                                    offset * block::bytesOf(op.getBuffer().getType()),
                                map, ringBarriers(op.getRing())};
    operands.append(boxCorner(op.getTensor(), op.getCorner(), axes, point.registers));
    call("box_load", {}, operands);
  });
}

void Distributor::storeBoxes(block::StoreOp op) {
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
  // Pieces that all fit go under one fence. More are handed over one by one, to keep the engine
  // busy.
  bool atOnce = countOf(pieces) == used;
  // A sum is mostly made in a loop, which has no registers to spare for its addresses.
  llvm::SaveAndRestore usual(lane, op.getAdds() ? call("afresh", u32Type, Value(lane))
                                                             : lane);
  auto slotOf = [&](const Point &piece) {
    Expr number = project(piece.registers, [&](const Digit &d) { return placeOf(pieces, d); });
    Expr slot = wave * slots + (slots - used) + number % used;
    return (baseOf(staging) + slot * block::slotBytes(staging)).named("staged");
  };
  repeat({&layout}, atOnce ? Digits() : pieces, "piece", [&](Point &batch) {
    auto forEachPiece = [&](Visit visit) {
      repeat(batch, atOnce ? pieces : Digits(), "piece", visit);
    };
    call("wait_for_box_stores<" + Twine(atOnce ? 0 : used - 1) + ">", {}, {});
    forEachPiece([&](Point &piece) { transfer(op.getValue(), {}, slotOf(piece), box, piece); });
    onlyIf(call("hand_to_engine", boolType, {}), [&] {
      forEachPiece([&](Point &piece) {
        SmallVector<Value> operands{slotOf(piece), map};
        SmallVector<Counter, 3> counters = piece.registers;
        counters.push_back({wave, layout.waves});
        operands.append(boxCorner(op.getTensor(), op.getIndices(), axes, counters));
        call(op.getAdds() ? "box_add" : "box_store", {}, operands);
      });
    });
  });
}

void Distributor::lower(block::AcquireOp op) {
  auto ring = op.getRing().getDefiningOp<block::RingOp>();
  Expr count = get(ringCounts[ring]), round = count / ring.getSlots() % 2;
  if (producing)
    call("ring_reserve", {}, {ringBarriers(ring), round, u32(int64_t(ring.getBytes()))});
  else
    call("ring_wait", {}, {ringBarriers(ring), round});
  scalars[op] = count;
}

void Distributor::lower(block::ReleaseOp op) {
  Value count = ringCounts[op.getRing()];
  // The copy engine must not overwrite what this thread's own reads have yet to fetch.
  if (isa_and_present<block::ReadOp>(op->getPrevNode()))
    call("publish_to_engines", {}, {});
  if (!producing)
    call("ring_release", {}, Value(ringBarriers(op.getRing())));
  // Two rounds tell a slot and its parity, and a count that stays below that never wraps.
  Expr next = get(count) + 1;
  set(next.equals(2 * op.getRing().getDefiningOp<block::RingOp>().getSlots()).select(u32(0), next),
      count);
}

void Distributor::lowerInStep(block::RoleOp op) {
  auto branch = scf::IfOp::create(b, Value(wave >= kernel.waves()), true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.elseBlock());
  lowerBlock(op.getConsumer().front());
  b.setInsertionPointToStart(branch.thenBlock());
  llvm::SaveAndRestore own(wave,
                           ((wave - kernel.waves()) % Target::kProducerWaves).named("producer"));
  lowerBlock(op.getProducer().front());
}

void Distributor::lower(block::RoleOp op) {
  result.setThreads(int64_t(kernel.waves() + Target::kProducerWaves) * target.waveSize);
  if (!target.boxCopies)
    return lowerInStep(op);
  auto rings = kernel.body().getOps<block::RingOp>();
  onlyIf(isOwner(nullptr), [&] {
    for (block::RingOp ring : rings)
      call("ring_initialise<" + Twine(ring.getSlots()) + ">", {}, scalars.lookup(ring));
  });
  call("barrier_with_producer", {}, {});

  RegisterShares shares = registerShares(kernel);
  bool handsOver = shares.computing != shares.producing;
  auto branch = scf::IfOp::create(b, Value(wave >= kernel.waves()), true);
  OpBuilder::InsertionGuard guard(b);
  auto lowerRole = [&](Region &region) {
    for (block::RingOp ring : rings)
      set(u32(0), ringCounts[ring] = variable("uses", u32Type));
    lowerBlock(region.front());
  };

  b.setInsertionPointToStart(branch.thenBlock());
  producing = true;
  if (handsOver)
    call("shrink_registers<" + Twine(shares.producing) + ">", {}, {});
  onlyIf(wave.equals(kernel.waves()),
         [&] { onlyIf(call("elect_lane", boolType, {}), [&] { lowerRole(op.getProducer()); }); });

  b.setInsertionPointToStart(branch.elseBlock());
  producing = false;
  if (handsOver)
    call("grow_registers<" + Twine(shares.computing) + ">", {}, {});
  bool turns = false;
  op.walk([&](block::DotOp dot) { turns |= dot.getWaitsTurn(); });
  if (turns)
    onlyIf(wave >= kernel.waves() / 2, [&] { call("pass_turn", {}, Value(wave)); });
  lowerRole(op.getConsumer());
  // Shared memory must outlive the engine's reads of it.
  if (op.walk([](block::StoreOp s) {
          return s.getStaging() ? WalkResult::interrupt() : WalkResult::advance();
        }).wasInterrupted())
    call("wait_for_box_stores<0>", {}, {});
}

} // namespace hkc
