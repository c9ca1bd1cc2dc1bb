// Offsets in tensors, and addresses in shared memory.

#include "hkc/Distribution/Addresses.h"

#include "hkc/Dialect/Tile/Ranks.h"

using namespace mlir;

namespace hkc {

bool isPacked(Value tensor) {
  return tile::elementOf(tensor.getType()).getIntOrFloatBitWidth() == 4;
}

const SharedLayout &sharedLayoutOf(Value buffer) {
  return block::allocOf(buffer).getLayout().getValue();
}

Address Addresses::locate(Value tensor, ValueRange indices, ValueRange masks, Point &point,
                          Type type) {
  Expr zero(b, type, 0), always(b, b.boolType, 1), own = zero;
  Address address{zero, zero, always, always};
  for (auto [dim, value] : llvm::enumerate(indices)) {
    Affine sum(value);
    Value known = frame.strides.lookup({tile::baseOf(tensor), dim});
    Expr stride = known ? b.narrow(b.expr(known), type) : Expr(b, type, 1), threads = zero,
         registers = zero;
    for (auto [axis, factor] : sum.positions) {
      auto [thread, part] = frame.position(axis, point);
      threads = threads + thread.to(type) * factor;
      registers = registers + part.to(type) * factor;
    }
    for (auto [term, factor] : sum.tiles)
      registers = registers +
                  elements.arithmetic.hideBits(b.narrow(elements.at(term, point), type)) * factor;
    address.uniform = address.uniform + elements.uniformPart(sum, type) * stride;
    address.varying = address.varying + threads * stride;
    own = own + registers * stride;
    // An index that is a scalar, or a gathered value alone, is inside the tensor where masks hold.
    bool isScalar = sum.positions.empty() && sum.tiles.empty();
    bool isGathered = sum.positions.empty() && sum.scalars.empty() && sum.constant == 0;
    Interval uniform = index.uniformRange(sum);
    address.splits &= isScalar || isGathered ||
                      (sum.tiles.empty() && uniform.low >= 0 && uniform.isModerate() &&
                       index.positionRange(sum).low >= 0);
  }
  StringRef name = kernel.parameter(tensor).getName();
  address.uniform.named(name + "_start");
  address.threads = address.varying.named(name + "_lane");
  address.own = own;
  address.varying = address.varying + own;
  for (Value mask : masks) {
    Expr &all = isa<tile::TileType>(mask.getType()) ? address.mask : address.uniformMask;
    all = all & elements.at(mask, point);
  }
  return address;
}

Expr Addresses::toBytes(Expr count, Value tensor) {
  if (!isPacked(tensor))
    return count * block::bytesOf(tensor.getType());
  // A stride may be negative, so a wide offset keeps its sign.
  return count.type() == b.u32Type ? count / 2 : (count.to(b.i64Type) >> 1).to(b.u64Type);
}

PointerAccess Addresses::throughPointer(Value tensor, const Address &address) {
  Value pointer = fragments.scalar(tensor);
  Expr mask = address.uniformMask & address.mask;
  if (isPacked(tensor) || constantOf(address.own) == 0)
    return {pointer, toBytes(address.uniform + address.varying, tensor), mask};
  // From a pointer of the lane's own, a register's part becomes the instruction's offset.
  Expr first = b.make<wave::AdvanceOp>(pointer.getType(), pointer,
                                       toBytes(address.uniform + address.threads, tensor));
  return {first.named(kernel.parameter(tensor).getName().getValue() + "_first"),
          toBytes(address.own, tensor), mask};
}

void Addresses::place(Value placed, int64_t offset, int64_t bytes, const Twine &name) {
  // An instruction's constant offset reaches only so far, so far buffers start from a register.
  int64_t reach = kernel.target().sharedReach, window = offset / reach * reach;
  if (offset + bytes > window + reach)
    window = offset;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointAfterValue(frame.wave);
  Expr base = b.make<wave::SharedBaseOp>(b.u32Type, window).named("shared");
  fragments.setScalar(placed, (base + (offset - window)).named(name));
}

Expr Addresses::baseOf(Value buffer) {
  block::AllocOp alloc = block::allocOf(buffer);
  Expr base = fragments.scalar(alloc);
  auto slot = buffer.getDefiningOp<block::SlotOp>();
  if (!slot)
    return base;
  Expr turn = (fragments.scalar(slot.getTurn()) + slot.getAhead()) % alloc.getSlots();
  return (base + turn * block::slotBytes(alloc)).named(tile::nameOf(alloc.getLoc()) + "_slot");
}

Expr Addresses::swizzled(Expr offset, ArrayRef<uint32_t> swizzle) {
  // Bits that move down by the same distance move together.
  std::map<int, int64_t> masks;
  for (auto [bit, flips] : llvm::enumerate(swizzle))
    for (int to = 0; to < int(bit); ++to)
      if (flips >> to & 1)
        masks[int(bit) - to] |= int64_t(1) << to;
  Expr flips = b.u32(0);
  for (auto [distance, mask] : masks)
    flips = flips ^ ((offset >> distance) & mask);
  return flips;
}

Expr Addresses::inShared(Expr base, const SharedLayout &shared, int bytes,
                         ArrayRef<Counter> threads, ArrayRef<Counter> registers) {
  int64_t linear = shared.linearElements(), mixed = 0;
  auto low = [&](const Digit &d) {
    return placeOf(shared.digits, d) < linear ? placeOf(shared.digits, d) : 0;
  };
  auto high = [&](const Digit &d) { return placeOf(shared.digits, d) - low(d); };
  for (const Counter &counter : threads)
    for (const Digit &digit : counter.digits)
      mixed |= shared.apply(low(digit));
  Expr plain = b.project(threads, low).named("lane_element");
  Expr thread = ((plain ^ swizzled(plain, shared.swizzle)) * bytes).named("lane_offset");
  // Only where a register's bits meet the lane's must they be flipped in. The rest are added, and
  // so become the instruction's constant offset.
  auto bitsWithin = [&](int64_t mask) {
    return b.project(
        registers, [&](const Digit &d) { return (shared.apply(low(d)) & mask) * bytes; },
        tile::MapKind::Xor);
  };
  auto beyond = [&](const Digit &digit) { return high(digit) * bytes; };
  return base + b.project(threads, beyond) + (thread ^ bitsWithin(mixed)) +
         (bitsWithin(~mixed) + b.project(registers, beyond));
}

wave::Exchange exchangeOf(const CopyAtom &atom) {
  if (!atom.exchanges())
    return wave::Exchange::Plain;
  return atom.exchange == CopyAtom::Exchange::Matrices ? wave::Exchange::Matrices
                                                       : wave::Exchange::Transposed;
}

void Addresses::transfer(Value value, Value fragment, Expr base, const SharedLayout &shared,
                         const Point &outer) {
  Layout layout = outer.layout ? *outer.layout : Layout();
  for (const Counter &counter : outer.registers)
    layout.registers = without(layout.registers, counter.digits);
  int bytes = block::bytesOf(value.getType());
  SharedAccess access = planAccess(layout, shared, bytes, !fragment, kernel.target().copyAtoms);
  Type type = vectorOf(storageOf(value.getType()), countOf(access.vector));
  wave::Exchange exchange = exchangeOf(*access.atom);
  // A slice may lie in a buffer that holds the other slices too.
  Point start = outer;
  for (const Digit &digit : shared.digits)
    if (int64_t place = layout.sliceBegin / digit.stride % digit.extent;
        digit.axis == layout.sliceAxis && place != 0)
      start = start.with(b.u32(place), digit);
  b.repeat(start, without(layout.registers, access.vector), "i", [&](Point &point) {
    Expr address =
        inShared(base, shared, bytes, {{frame.wave, layout.waves}, {frame.lane, access.lanes}},
                 point.registers);
    if (fragment)
      fragments.unpack(b.make<wave::SharedReadOp>(type, address, exchange), value.getType(),
                       fragment, point, access.vector);
    else
      wave::SharedWriteOp::create(b, address, elements.pack(value, point, access.vector), exchange);
  });
}

} // namespace hkc
