// Loads and stores.
//
// A small tensor is reached through a descriptor where the target has them, and any other through
// 64-bit offsets.

#include "Patterns.h"

#include "hkc/Analysis/Ordering.h"

using namespace mlir;
using hkc::wave::RepackKind;

namespace hkc {

namespace {

struct LowerLoad : WavePattern<block::LoadOp> {
  using WavePattern::WavePattern;

  void lower(block::LoadOp op) const override {
    const Layout *layout = block::layoutOf(op.getType());
    Value tensor = op.getTensor(), fragment = fragments.declareFor(op);
    const AccessLowering plain(*this);
    const AccessLowering &access =
        layout && usesDescriptor(kernel, tensor) ? atoms.of(*target.descriptors) : plain;
    bool packed = isPacked(tensor);
    Digits run = layout ? layout->runAlong(op.getAlong(), int64_t(op.getWidth())) : Digits();
    int64_t count = countOf(run);
    Type storage = storageOf(op.getType()),
         type = vectorOf(storage, packed ? (count + 1) / 2 : count);
    b.repeat({layout}, layout ? without(layout->registers, run) : Digits(), "i", [&](Point &point) {
      Address address =
          addresses.locate(tensor, op.getIndices(), op.getMasks(), point, access.offsetType());
      Expr data = access.load(type, tensor, address);
      if (packed && count > 1)
        data = b.make<wave::RepackOp>(vectorOf(storage, count), RepackKind::UnpackNibbles,
                                      Value(data));
      else if (packed)
        data = b.make<wave::RepackOp>(
            storage, RepackKind::NibbleAt,
            ValueRange{data, (address.uniform + address.varying).to(b.u32Type)});
      if (!layout && (mayChange(tensor) || tensor != tile::baseOf(tensor)))
        data = b.make<wave::UniformOp>(type, data);
      fragments.unpack(data, op.getType(), fragment, point, run);
    });
    fragments.bind(op, fragment);
  }
};

struct LowerStore : WavePattern<block::StoreOp> {
  using WavePattern::WavePattern;

  void lower(block::StoreOp op) const override {
    const Layout *layout = block::layoutOf(op.getValue());
    Value tensor = op.getTensor();
    Digits run = layout ? layout->runAlong(op.getAlong(), int64_t(op.getWidth())) : Digits();
    // Another lane may own the other half of the byte.
    bool half = isPacked(tensor) && run.empty();
    const AccessLowering plain(*this);
    const AccessLowering &access =
        usesDescriptor(kernel, tensor) && !half ? atoms.of(*target.descriptors) : plain;
    b.repeat({layout}, layout ? without(layout->registers, run) : Digits(), "i", [&](Point &point) {
      Value data = elements.pack(op.getValue(), point, run);
      Address address =
          addresses.locate(tensor, op.getIndices(), op.getMasks(), point, access.offsetType());
      address.mask = address.mask & frame.isOwner(layout);
      if (half) {
        auto [base, offset, live] = addresses.throughPointer(tensor, address);
        wave::StoreNibbleOp::create(b, base, offset, live,
                                    (address.uniform + address.varying).to(b.u32Type), data);
        return;
      }
      if (isPacked(tensor))
        data = b.make<wave::RepackOp>(vectorOf(storageOf(tensor.getType()), countOf(run) / 2),
                                      RepackKind::PackNibbles, data);
      access.store(data, tensor, address);
    });
  }
};

struct LowerPrefetch : WavePattern<block::PrefetchOp> {
  using WavePattern::WavePattern;

  void lower(block::PrefetchOp op) const override {
    Value tensor = op.getTensor(), known = frame.strides.lookup({tensor, op.getAlong()});
    Point scalar;
    auto [base, offset, live] = addresses.throughPointer(
        tensor, addresses.locate(tensor, op.getCorner(), {}, scalar, b.u64Type));
    Expr stride = known ? b.narrow(b.expr(known), b.u64Type) : Expr(b, b.u64Type, 1);
    auto count = [&](Value value) { return b.narrow(elements.at(value, scalar), b.u32Type); };
    wave::PrefetchOp::create(b, base, offset, addresses.toBytes(stride, tensor),
                             count(op.getRows()),
                             addresses.toBytes(count(op.getColumns()), tensor));
  }
};

} // namespace

void addGlobalMemoryPatterns(RewritePatternSet &patterns, const Parts &parts) {
  patterns.add<LowerLoad, LowerStore, LowerPrefetch>(parts);
}

} // namespace hkc
