// Shared buffers: reads, writes, asynchronous copies, and the waits for those.

#include "Patterns.h"

using namespace mlir;

namespace hkc {

namespace {

struct LowerAlloc : WavePattern<block::AllocOp> {
  using WavePattern::WavePattern;

  void lower(block::AllocOp op) const override {
    addresses.place(op, int64_t(op.getOffset().value_or(0)),
                    block::slotBytes(op) * int64_t(op.getSlots()),
                    tile::nameOf(op.getLoc()) + "_shared");
  }
};

struct LowerWrite : WavePattern<block::WriteOp> {
  using WavePattern::WavePattern;

  void lower(block::WriteOp op) const override {
    const Layout *layout = block::layoutOf(op.getValue());
    b.onlyIf(frame.isOwner(layout), [&] {
      addresses.transfer(op.getValue(), {}, addresses.baseOf(op.getBuffer()),
                         sharedLayoutOf(op.getBuffer()), {layout});
    });
  }
};

struct LowerWritePart : WavePattern<block::WritePartOp> {
  using WavePattern::WavePattern;

  void lower(block::WritePartOp op) const override {
    const SharedLayout &shared = sharedLayoutOf(op.getBuffer());
    const Layout *layout = block::layoutOf(op.getValue());
    auto lengthOf = [&](StringRef axis) {
      return countOf(
          llvm::filter_to_vector(shared.digits, [&](Digit d) { return d.axis == axis; }));
    };
    llvm::StringMap<Expr> begins;
    Point none;
    for (auto [axis, begin] : llvm::zip(op.getAxes().getAsValueRange<StringAttr>(), op.getBegins()))
      begins[axis] = b.narrow(elements.at(begin, none), b.u32Type);
    // A position before the part wraps, and so is beyond it.
    auto inPart = [&](StringRef axis, const Point &point) {
      auto [thread, own] = frame.position(axis, point);
      return begins.contains(axis) ? thread + own - begins.at(axis) : thread + own;
    };
    auto write = [&](Point &point) {
      Expr offset = b.u32(0);
      for (StringRef axis : block::axisNames(op.getValue().getType()))
        offset =
            offset + b.project(Counter{inPart(axis, point), digitsOf(axis, lengthOf(axis))},
                               [&](const Digit &digit) { return placeOf(shared.digits, digit); });
      Expr address =
          addresses.baseOf(op.getBuffer()) + (offset ^ addresses.swizzled(offset, shared.swizzle)) *
                                                 block::bytesOf(op.getValue().getType());
      wave::SharedWriteOp::create(b, address, elements.pack(op.getValue(), point, {}),
                                  wave::Exchange::Plain);
    };
    // One test serves all the registers that differ only along the other axes.
    Digits tested = llvm::filter_to_vector<6>(layout->registers,
                                              [&](Digit d) { return begins.contains(d.axis); });
    b.repeat({layout}, tested, "i", [&](Point &point) {
      Expr isInside = frame.isOwner(layout);
      for (StringRef axis : op.getAxes().getAsValueRange<StringAttr>())
        isInside = isInside & (inPart(axis, point) < lengthOf(axis));
      b.onlyIf(isInside, [&] { b.repeat(point, without(layout->registers, tested), "j", write); });
    });
  }
};

struct LowerRead : WavePattern<block::ReadOp> {
  using WavePattern::WavePattern;

  void unpack(block::ReadOp op, Value fragment, Digit pair) const {
    const Layout &layout = *block::layoutOf(op.getType());
    const SharedLayout &shared = sharedLayoutOf(op.getBuffer());
    Layout ofBytes{without(layout.registers, pair), layout.lanes, layout.waves};
    SharedAccess access = planAccess(ofBytes, shared, 1, false, target.copyAtoms);
    Digits run{pair};
    run.append(access.vector);
    b.repeat({&layout}, without(layout.registers, run), "i", [&](Point &point) {
      Expr address = addresses.inShared(addresses.baseOf(op.getBuffer()), shared, 1,
                                        {{frame.wave, layout.waves}, {frame.lane, access.lanes}},
                                        point.registers);
      Expr bytes =
          b.make<wave::SharedReadOp>(vectorOf(storageOf(op.getType()), countOf(access.vector)),
                                     address, exchangeOf(*access.atom));
      fragments.unpack(b.make<wave::RepackOp>(vectorOf(storageOf(op.getType()), countOf(run)),
                                              wave::RepackKind::UnpackNibbles, Value(bytes)),
                       op.getType(), fragment, point, run);
    });
  }

  /// Reads each word that holds any of the lane's elements. Whichever form goes unused is dropped.
  void readWords(block::ReadOp op, Digit pair) const {
    const Layout &layout = *block::layoutOf(op.getType());
    const SharedLayout &shared = sharedLayoutOf(op.getBuffer());
    Digits inWord = digitsOf(pair.axis, 8), ofWords = without(layout.registers, inWord);
    Layout ofBytes{without(inWord, pair), layout.lanes, layout.waves};
    ofBytes.registers.append(ofWords);
    for (Digit &digit : llvm::concat<Digit>(ofBytes.lanes, ofBytes.waves))
      digit = llvm::is_contained(inWord, digit) ? Digit{.extent = digit.extent} : digit;
    SharedAccess access = planAccess(ofBytes, shared, 1, false, target.copyAtoms);
    if (ArrayRef(access.vector).take_front(2) != ArrayRef(inWord).drop_front())
      return;
    Type storage = storageOf(op.getType()), word = vectorOf(storage, 4);
    Value words = fragments.words[op] =
        b.variable(tile::nameOf(op.getLoc()) + "_words", word, countOf(ofWords));
    b.repeat({&layout}, without(ofWords, access.vector), "i", [&](Point &point) {
      Expr address = addresses.inShared(addresses.baseOf(op.getBuffer()), shared, 1,
                                        {{frame.wave, ofBytes.waves}, {frame.lane, access.lanes}},
                                        point.registers);
      Expr bytes = b.make<wave::SharedReadOp>(vectorOf(storage, countOf(access.vector)), address,
                                              exchangeOf(*access.atom));
      b.repeat(point, without(access.vector, inWord), "w", [&](Point &each) {
        b.set(b.make<wave::RepackOp>(word, wave::RepackKind::PartOf,
                                     ValueRange{bytes, each.registers.back().value * 4}),
              words, Value(b.placeIn(ofWords, each.registers)));
      });
    });
  }

  void lower(block::ReadOp op) const override {
    Value fragment = fragments.declareFor(op);
    Digit pair = block::pairDigitOf(op);
    if (!pair.replicates() && target.hasPairArithmetic)
      readWords(op, pair);
    if (!pair.replicates())
      unpack(op, fragment, pair);
    else
      addresses.transfer(op, fragment, addresses.baseOf(op.getBuffer()),
                         sharedLayoutOf(op.getBuffer()), {block::layoutOf(op.getType())});
    fragments.bindUniform(op, fragment);
  }
};

struct LowerGather : WavePattern<block::GatherOp> {
  using WavePattern::WavePattern;

  void lower(block::GatherOp op) const override {
    const SharedLayout &shared = sharedLayoutOf(op.getBuffer());
    const Layout *layout = block::layoutOf(op.getType());
    Value fragment = fragments.declareFor(op);
    Type storage = storageOf(op.getType());
    llvm::SetVector<StringRef> axes;
    for (const Digit &digit : shared.digits)
      axes.insert(digit.axis);
    b.forEach(layout, [&](Point &point) {
      Expr offset = b.u32(0);
      for (StringRef axis : axes) {
        Expr along;
        const auto *given = llvm::find(op.getAxes(), b.getStringAttr(axis));
        if (given != op.getAxes().end()) {
          along = b.narrow(elements.at(op.getPositions()[given - op.getAxes().begin()], point),
                           b.u32Type);
        } else {
          auto [thread, own] = frame.position(axis, point);
          along = thread + own;
        }
        offset =
            offset + b.project(Counter{along, digitsOf(axis, kernel.extent(axis))},
                               [&](const Digit &digit) { return placeOf(shared.digits, digit); });
      }
      Expr address =
          addresses.baseOf(op.getBuffer()) +
          (offset ^ addresses.swizzled(offset, shared.swizzle)) * block::bytesOf(storage);
      fragments.unpack(b.make<wave::SharedReadOp>(storage, address, wave::Exchange::Plain),
                       op.getType(), fragment, point, {});
    });
    fragments.bind(op, fragment);
  }
};

struct LowerScatterAdd : WavePattern<block::ScatterAddOp> {
  using WavePattern::WavePattern;

  void lower(block::ScatterAddOp op) const override {
    const Layout *layout = block::layoutOf(op.getValue());
    b.forEach(layout, [&](Point &point) {
      Expr live = frame.isOwner(layout);
      for (Value mask : op.getMasks())
        live = live & elements.at(mask, point);
      Expr position = b.narrow(elements.at(op.getPosition(), point), b.u32Type);
      wave::SharedAddOp::create(b, addresses.baseOf(op.getBuffer()) + position * sizeof(uint32_t),
                                live, elements.at(op.getValue(), point).to(b.u32Type));
    });
  }
};

/// A buffer's place among the kernel's allocations.
int64_t numberOf(Kernel kernel, Value buffer) {
  block::AllocOp own = block::allocOf(buffer);
  int64_t number = 0;
  kernel->walk([&](block::AllocOp alloc) {
    number += alloc != own;
    return alloc == own ? WalkResult::interrupt() : WalkResult::advance();
  });
  return number;
}

struct LowerCopy : WavePattern<block::CopyOp> {
  using WavePattern::WavePattern;

  void lower(block::CopyOp op) const override {
    const AsyncCopyLowering &atom = atoms.of(*target.asyncCopy);
    const Layout &layout = op.getLayout().getValue();
    b.onlyIf(frame.isOwner(&layout), [&] {
      b.repeat({&layout}, repeatsOf(layout), "i", [&](Point &point) { atom.issue(op, point); });
    });
    if (op.getRing())
      return;
    atom.finish();
    wave::IssuedOp::create(b, numberOf(kernel, op.getBuffer()));
  }
};

struct LowerWait : WavePattern<block::WaitOp> {
  using WavePattern::WavePattern;

  void lower(block::WaitOp op) const override {
    wave::AwaitOp::create(b, numberOf(kernel, op.getBuffer()), op.getPending());
  }
};

struct LowerBarrier : WavePattern<block::BarrierOp> {
  using WavePattern::WavePattern;

  void lower(block::BarrierOp op) const override {
    wave::BarrierOp::create(b,
                            op.getGlobal() ? wave::BarrierKind::Global : wave::BarrierKind::Shared);
  }
};

} // namespace

void addSharedMemoryPatterns(RewritePatternSet &patterns, const Parts &parts) {
  patterns.add<LowerAlloc, LowerWrite, LowerWritePart, LowerRead, LowerGather, LowerScatterAdd,
               LowerBarrier>(parts);
  if (parts.target.asyncCopy)
    patterns.add<LowerCopy, LowerWait>(parts);
}

} // namespace hkc
