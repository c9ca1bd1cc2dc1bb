// Accesses through buffer descriptors. Offsets have 32 bits, and a masked lane is given one that is
// out of range.

#include "../Lowerings.h"
#include "Atoms.h"

#include "hkc/Distribution/Atoms.h"

#include "hkc/Dialect/Tile/Ranks.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace hkc::amd {

namespace {

/// The first offset that no small tensor reaches, and that no scalar offset can wrap back.
constexpr int64_t kOutOfRange = int64_t(1) << 31;

struct BufferAccess {
  Value descriptor, offset, start;
};

/// With `splits`, the part that lanes share rides in a scalar register, so that a loop over tiles
/// changes nothing in lanes.
BufferAccess reach(const Parts &parts, Value tensor, const Address &address, bool splits) {
  WaveBuilder &b = parts.b;
  Expr descriptor = b.make<wave::BufferOfOp>(b.getType<wave::DescriptorType>(),
                                             parts.fragments.scalar(tensor), address.uniformMask);
  Expr offset =
      parts.addresses.toBytes(splits ? address.varying : address.uniform + address.varying, tensor);
  return {descriptor.named(parts.kernel.parameter(tensor).getName().getValue() + "_buffer"),
          address.mask.select(offset, kOutOfRange),
          splits ? parts.addresses.toBytes(address.uniform, tensor) : b.u32(0)};
}

struct AddThroughDescriptor : WavePattern<block::AtomicOp, kSpecialPattern> {
  using WavePattern::WavePattern;

  bool matches(block::AtomicOp op) const override {
    return op.getKind() == tile::AtomicKind::Add && op->use_empty() &&
           op.getOrder() == tile::Order::Relaxed && op.getScope() == tile::Scope::Device &&
           usesDescriptor(kernel, op.getTensor()) && block::layoutOf(op.getType()) &&
           tile::elementOf(op.getType()).isF32();
  }

  void lower(block::AtomicOp op) const override {
    const Layout *layout = block::layoutOf(op.getType());
    bool gathers = llvm::any_of(op.getIndices(), [](Value i) { return !Affine(i).tiles.empty(); });
    // With strides that seem to change, offsets are computed as they are needed, and not kept.
    llvm::SaveAndRestore usual(frame.strides, frame.strides);
    for (auto [dim, value] : llvm::enumerate(op.getIndices()))
      if (auto stride = frame.strides.find({tile::baseOf(op.getTensor()), dim});
          stride != frame.strides.end() && isa<tile::TileType>(value.getType()))
        stride->second = b.afresh(b.narrow(b.expr(stride->second), b.u32Type));
    b.forEach(layout, [&](Point &point) {
      Address address =
          addresses.locate(op.getTensor(), op.getIndices(), op.getMasks(), point, b.u32Type);
      // A register's part is the same in all lanes, and so needs no register in any.
      if (!gathers) {
        address.uniform = address.uniform + address.own;
        address.varying = address.threads;
      }
      address.mask = address.mask & frame.isOwner(layout);
      auto [descriptor, offset, start] = reach(*this, op.getTensor(), address, address.splits);
      wave::BufferAddOp::create(b, descriptor, offset, start,
                                elements.at(op.getValues().front(), point));
    });
  }
};

struct BufferLowering : AccessLowering {
  using AccessLowering::AccessLowering;

  void addPatterns(RewritePatternSet &patterns) override {
    patterns.add<AddThroughDescriptor>(parts());
  }

  Type offsetType() const override { return b.u32Type; }

  Expr load(Type type, Value tensor, const Address &address) const override {
    // Either part of a 4-bit offset could be odd.
    auto [descriptor, offset, start] =
        reach(*this, tensor, address, address.splits && !isPacked(tensor));
    return b.make<wave::BufferLoadOp>(type, descriptor, offset, start);
  }

  void store(Value data, Value tensor, const Address &address) const override {
    BufferAccess access = reach(*this, tensor, address, false);
    wave::BufferStoreOp::create(b, access.descriptor, access.offset, data);
  }
};

/// Lanes land side by side, so each fetches the element that belongs where it lands.
struct BufferCopyLowering : AsyncCopyLowering {
  using AsyncCopyLowering::AsyncCopyLowering;

  void issue(block::CopyOp op, Point &point) const override {
    const SharedLayout &shared = sharedLayoutOf(op.getBuffer());
    Expr first = b.placeIn(shared.digits, Counter{frame.wave, point.layout->waves}) +
                 b.placeIn(shared.digits, point.registers);
    Expr landing = (first + b.placeIn(shared.digits, Counter{frame.lane, point.layout->lanes}))
                       .named("landing");
    point.flippedAxis = shared.digits.front().axis;
    point.flips = addresses.swizzled(landing, shared.inverse()) * shared.digits.front().stride;
    Expr to = addresses.baseOf(op.getBuffer()) + first * block::bytesOf(op.getBuffer().getType());
    Address address =
        addresses.locate(op.getTensor(), op.getIndices(), op.getMasks(), point, b.u32Type);
    auto [descriptor, offset, start] = reach(*this, op.getTensor(), address, address.splits);
    wave::BufferCopyOp::create(b, to, descriptor, offset, start);
  }
};

} // namespace

void offerBufferLowerings(const Parts &parts) {
  parts.atoms.offer<BufferLowering>(kBufferAccess, parts);
  parts.atoms.offer<BufferCopyLowering>(kBufferCopy, parts);
}

} // namespace hkc::amd
