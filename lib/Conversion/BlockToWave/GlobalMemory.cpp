// Loads, stores and direct copies.
//
// A small tensor is reached through a descriptor where the target has them: offsets have 32 bits,
// and a masked lane is given one that is out of range. Any other is reached through 64-bit offsets.

#include "Distributor.h"
#include "hkc/Analysis/Ordering.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc {

/// The first offset that no small tensor reaches, and that no scalar offset can wrap back.
constexpr int64_t kOutOfRange = int64_t(1) << 31;

static bool isPacked(Value tensor) {
  return tile::elementOf(tensor.getType()).getIntOrFloatBitWidth() == 4;
}

static std::string spellData(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return llvm::formatv("vec<{0}, {1}>", block::spell(vector.getElementType()),
                         vector.getNumElements());
  return block::spell(type);
}

bool Distributor::usesDescriptor(Value tensor) {
  return target.bufferAccess && Kernel::facts(tensor).small;
}

Distributor::Address Distributor::locate(Value tensor, ValueRange indices, ValueRange masks,
                                         Point &point, Type type) {
  Expr zero(b, type, 0), always(b, boolType, 1), own = zero;
  Address address{zero, zero, always, always};
  for (auto [dim, value] : llvm::enumerate(indices)) {
    Affine sum(value);
    Value known = strides.lookup({tile::baseOf(tensor), dim});
    Expr stride = known ? narrow(expr(known), type) : Expr(b, type, 1), threads = zero,
         registers = zero;
    for (auto [axis, factor] : sum.positions) {
      auto [thread, part] = position(axis, point);
      threads = threads + thread.to(type) * factor;
      registers = registers + part.to(type) * factor;
    }
    for (auto [term, factor] : sum.tiles)
      registers = registers + hideBits(narrow(element(term, point), type)) * factor;
    address.uniform = address.uniform + uniformPart(sum, type) * stride;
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
    all = all & element(mask, point);
  }
  return address;
}

Expr Distributor::toBytes(Expr elements, Value tensor) {
  if (!isPacked(tensor))
    return elements * block::bytesOf(tensor.getType());
  // A stride may be negative, so a wide offset keeps its sign.
  return elements.type() == u32Type ? elements / 2 : (elements.to(i64Type) >> 1).to(u64Type);
}

SmallVector<Value> Distributor::reach(Value tensor, const Address &address, bool isLoad) {
  Value pointer = scalars.lookup(tensor);
  if (address.uniform.type() != u32Type) {
    Expr mask = address.uniformMask & address.mask;
    if (isPacked(tensor) || constantOf(address.own) == 0)
      return {pointer, toBytes(address.uniform + address.varying, tensor), mask};
    // From a pointer of the lane's own, a register's part becomes the instruction's offset.
    Expr first = call("advanced", b.getType<wave::NativeType>("auto"),
                      {pointer, toBytes(address.uniform + address.threads, tensor)}, true);
    return {first.named(kernel.parameter(tensor).getName().getValue() + "_first"),
            toBytes(address.own, tensor), mask};
  }
  // The shared part rides in a scalar register, so that a loop over tiles changes nothing in lanes.
  bool splits = isLoad && address.splits && (!isPacked(tensor) || address.even);
  Expr descriptor = call("buffer_of", b.getType<wave::NativeType>("Buffer"),
                         {pointer, address.uniformMask}, true);
  Expr offset = toBytes(splits ? address.varying : address.uniform + address.varying, tensor);
  SmallVector<Value> operands{
      descriptor.named(kernel.parameter(tensor).getName().getValue() + "_buffer"),
      address.mask.select(offset, kOutOfRange)};
  if (isLoad)
    operands.push_back(splits ? toBytes(address.uniform, tensor) : u32(0));
  return operands;
}

void Distributor::lower(block::LoadOp op) {
  const Layout *layout = block::layoutOf(op.getType());
  Value tensor = op.getTensor(), fragment = declareFor(op);
  bool descriptor = layout && usesDescriptor(tensor), packed = isPacked(tensor);
  Digits run = layout ? layout->runAlong(op.getAlong(), int64_t(op.getWidth())) : Digits();
  int64_t count = countOf(run);
  Type storage = storageOf(op.getType()),
       type = vectorOf(storage, packed ? (count + 1) / 2 : count);
  repeat({layout}, layout ? without(layout->registers, run) : Digits(), "i", [&](Point &point) {
    Address address =
        locate(tensor, op.getIndices(), op.getMasks(), point, descriptor ? u32Type : u64Type);
    Expr data = call((descriptor ? "buffer_load<" : "global_load<") + spellData(type) + ">", type,
                     reach(tensor, address, true));
    if (packed && count > 1)
      data = call("unpack_nibbles", vectorOf(storage, count), Value(data), true);
    else if (packed)
      data =
          call("nibble_at", storage, {data, (address.uniform + address.varying).to(u32Type)}, true);
    if (!layout && (mayChange(tensor) || tensor != tile::baseOf(tensor)))
      data = call("uniform", type, Value(data));
    unpack(data, op, fragment, point, run);
  });
  bind(op, fragment);
}

void Distributor::lower(block::StoreOp op) {
  if (op.getStaging())
    return storeBoxes(op);
  const Layout *layout = block::layoutOf(op.getValue());
  Value tensor = op.getTensor();
  Digits run = layout ? layout->runAlong(op.getAlong(), int64_t(op.getWidth())) : Digits();
  // Another lane may own the other half of the byte.
  bool half = isPacked(tensor) && run.empty(), descriptor = usesDescriptor(tensor) && !half;
  repeat({layout}, layout ? without(layout->registers, run) : Digits(), "i", [&](Point &point) {
    Value data = pack(op.getValue(), point, run);
    Address address =
        locate(tensor, op.getIndices(), op.getMasks(), point, descriptor ? u32Type : u64Type);
    address.mask = address.mask & isOwner(layout);
    SmallVector<Value> operands = reach(tensor, address, false);
    if (half)
      operands.push_back((address.uniform + address.varying).to(u32Type));
    else if (isPacked(tensor))
      data =
          call("pack_nibbles", vectorOf(storageOf(tensor.getType()), countOf(run) / 2), data, true);
    operands.push_back(data);
    call(half ? "store_nibble" : (descriptor ? "buffer_store" : "global_store"), {}, operands);
  });
}

void Distributor::addThroughDescriptor(block::AtomicOp op) {
  const Layout *layout = block::layoutOf(op.getType());
  bool gathers = llvm::any_of(op.getIndices(), [](Value i) { return !Affine(i).tiles.empty(); });
  // With strides that seem to change, offsets are computed as they are needed, and not kept.
  llvm::SaveAndRestore usual(strides, strides);
  for (auto [dim, value] : llvm::enumerate(op.getIndices()))
    if (auto stride = strides.find({tile::baseOf(op.getTensor()), dim});
        stride != strides.end() && isa<tile::TileType>(value.getType()))
      stride->second = call("afresh", u32Type, Value(narrow(expr(stride->second), u32Type)));
  forEach(layout, [&](Point &point) {
    Address address = locate(op.getTensor(), op.getIndices(), op.getMasks(), point, u32Type);
    // A register's part is the same in all lanes, and so needs no register in any.
    if (!gathers) {
      address.uniform = address.uniform + address.own;
      address.varying = address.threads;
    }
    address.mask = address.mask & isOwner(layout);
    SmallVector<Value> operands = reach(op.getTensor(), address, true);
    operands.push_back(element(op.getValues().front(), point));
    call("buffer_add", {}, operands);
  });
}

void Distributor::lower(block::CopyOp op) {
  const Layout &layout = op.getLayout().getValue();
  const SharedLayout &shared = block::allocOf(op.getBuffer()).getLayout().getValue();
  int bytes = block::bytesOf(op.getBuffer().getType());
  auto place = [&](const Digit &digit) { return placeOf(shared.digits, digit); };
  auto issue = [&](Point &point) {
    Expr to;
    if (target.directCopiesInOrder) {
      // Lanes land side by side, so each fetches the element that belongs where it lands.
      Expr first = project(Counter{wave, layout.waves}, place) + project(point.registers, place);
      Expr landing = (first + project(Counter{lane, layout.lanes}, place)).named("landing");
      point.flippedAxis = shared.digits.front().axis;
      point.flips = swizzled(landing, shared.inverse()) * shared.digits.front().stride;
      to = baseOf(op.getBuffer()) + first * bytes;
    } else {
      to = sharedAddress(baseOf(op.getBuffer()), shared, bytes, threadCounters(layout),
                         point.registers);
    }
    Address address = locate(op.getTensor(), op.getIndices(), op.getMasks(), point,
                             target.directCopiesInOrder ? u32Type : u64Type);
    address.even = true;
    SmallVector<Value> operands = reach(op.getTensor(), address, true);
    operands.insert(operands.begin(), to);
    wave::CallOp::create(b, Type(), "copy_to_shared", operands, false, target.directCopiesInOrder);
  };
  onlyIf(isOwner(&layout), [&] {
    repeat({&layout}, ArrayRef(layout.registers).drop_front(llvm::Log2_64(layout.vector)), "i",
           issue);
  });
  // Such a target counts groups of copies.
  if (!target.directCopiesInOrder)
    wave::CallOp::create(b, Type(), "commit_copies", ValueRange(), false, true);
  wave::IssuedOp::create(b, numberOf(op.getBuffer()));
}

} // namespace hkc
