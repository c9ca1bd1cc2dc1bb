// Atomics, fences, other ranks' tensors and the meetings of ranks.
//
// Barriers already stand before each release and after each acquire, so one thread's fence serves
// the whole workgroup.

#include "hkc/Analysis/Ordering.h"
#include "Patterns.h"

using namespace mlir;
using hkc::wave::FenceKind;

namespace hkc {

namespace {

wave::Scope scopeOf(tile::Scope scope) { return *wave::symbolizeScope(stringifyEnum(scope)); }

struct LowerOn : WavePattern<tile::OnOp> {
  using WavePattern::WavePattern;

  void lower(tile::OnOp op) const override {
    Expr peer = fragments.scalar(op.getPeer());
    Interval range = index.range(op.getPeer());
    // Where the rank is out of range, every access is masked.
    if (!range.within(0, tile::mostSharingRanks - 1))
      peer = peer & (tile::mostSharingRanks - 1);
    Expr own = fragments.scalar(op.getTensor());
    Expr moved = b.make<wave::OnRankOp>(own.type(), frame.world(), own, b.narrow(peer, b.u32Type));
    fragments.setScalar(op, moved.named(kernel.parameter(op).getName().getValue() + "_peer"));
  }
};

/// A lane appends one record at a time, so that the code for it stands once, not for each register.
struct AppendToLog : WavePattern<block::AtomicOp, kSpecialPattern> {
  using WavePattern::WavePattern;

  bool matches(block::AtomicOp op) const override { return tile::appendsToLog(op.getKind()); }

  void lower(block::AtomicOp op) const override {
    const Layout *layout = block::layoutOf(op.getType());
    bool fails = op.getKind() == tile::AtomicKind::Fail;
    auto isLive = [&](Point &point) {
      Expr live = frame.isOwner(layout);
      for (Value mask : op.getMasks())
        live = live & elements.at(mask, point);
      return live;
    };
    Value chosen = b.variable("chosen", b.i32Type);
    auto append = [&](Expr turn) {
      b.set(Expr(b, b.i32Type, -1), chosen);
      auto numberOf = [&](Point &point) { return point.registers.back().value.to(b.i32Type); };
      b.forEach(layout, [&](Point &point) {
        Expr takes = turn ? isLive(point) & numberOf(point).equals(turn) : isLive(point);
        b.set(takes.select(numberOf(point), b.get(chosen)), chosen);
      });
      b.onlyIf(b.get(chosen) >= 0, [&] {
        SmallVector<Value> words;
        for (Value value : op.getValues()) {
          if (!isa<tile::TileType>(value.getType())) {
            words.push_back(fragments.scalar(value));
            continue;
          }
          Value word = b.variable("word", b.i64Type);
          b.set(Expr(b, b.i64Type, 0), word);
          b.forEach(layout, [&](Point &point) {
            b.set(numberOf(point)
                      .equals(b.get(chosen))
                      .select(elements.at(value, point), b.get(word)),
                  word);
          });
          words.push_back(b.get(word));
        }
        int64_t capacity = constantOf(Kernel::shape(op.getTensor()).getSizes()[0]).value_or(0);
        wave::LogOp::create(b, fragments.scalar(op.getTensor()), words, capacity, fails);
      });
    };
    if (fails || !layout) {
      append({});
    } else {
      auto loop = scf::ForOp::create(b, Value(Expr(b, b.i32Type, 0)),
                                     Value(Expr(b, b.i32Type, layout->numRegisters())),
                                     Value(Expr(b, b.i32Type, 1)));
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(loop.getBody());
      append(b.expr(loop.getInductionVar()));
    }
  }
};

struct AddVectors : WavePattern<block::AtomicOp, kSpecialPattern> {
  using WavePattern::WavePattern;

  static Digits runOf(block::AtomicOp op) {
    const Layout *layout = block::layoutOf(op.getType());
    return layout ? layout->runAlong(preferredAxis(op.getTensor(), op.getIndices()),
                                     int64_t(op.getWidth()))
                  : Digits();
  }

  bool matches(block::AtomicOp op) const override {
    return int64_t(op.getWidth()) <= target.atomicWidth && tile::elementOf(op.getType()).isF32() &&
           !runOf(op).empty();
  }

  void lower(block::AtomicOp op) const override {
    const Layout *layout = block::layoutOf(op.getType());
    Digits run = runOf(op);
    b.repeat({layout}, without(layout->registers, run), "i", [&](Point &point) {
      Value terms = b.variable("terms", vectorOf(b.getF32Type(), countOf(run)));
      b.repeat(point, run, "e", [&](Point &each) {
        b.set(elements.at(op.getValues().front(), each), terms, Value(each.registers.back().value));
      });
      Address address =
          addresses.locate(op.getTensor(), op.getIndices(), op.getMasks(), point, b.u64Type);
      address.mask = address.mask & frame.isOwner(layout);
      auto [base, offset, live] = addresses.throughPointer(op.getTensor(), address);
      wave::AddVectorOp::create(b, base, offset, live, b.get(terms));
    });
  }
};

struct LowerAtomic : WavePattern<block::AtomicOp> {
  using WavePattern::WavePattern;

  void lower(block::AtomicOp op) const override {
    const Layout *layout = block::layoutOf(op.getType());
    Value fragment = op->use_empty() ? Value() : fragments.declareFor(op);
    wave::AtomicKind kind = *wave::symbolizeAtomicKind(stringifyEnum(op.getKind()));
    wave::Scope scope = scopeOf(op.getScope());
    bool isInferred = op.getOrder() == tile::Order::Inferred;
    auto fence = [&](FenceKind side) {
      b.onlyIf(layout || isInferred ? b.boolean(true) : frame.isOwner(nullptr),
               [&] { wave::FenceOp::create(b, side, scope); });
    };
    bool isFlag = tile::isMarked(op.getTensor(), tile::kFlags);
    if (isInferred || tile::releases(op.getOrder()))
      fence(FenceKind::Release);
    b.forEach(layout, [&](Point &point) {
      Address address =
          addresses.locate(op.getTensor(), op.getIndices(), op.getMasks(), point, b.u64Type);
      address.mask = address.mask & frame.isOwner(layout);
      auto [base, offset, live] = addresses.throughPointer(op.getTensor(), address);
      auto values = llvm::map_to_vector(
          op.getValues(), [&](Value value) -> Value { return elements.at(value, point); });
      Value world = isFlag || kind == wave::AtomicKind::Wait ? frame.world() : Value();
      auto access = wave::AtomicOp::create(b, fragment ? tile::elementOf(op.getType()) : Type(),
                                           kind, base, offset, live, values, world, scope, isFlag);
      if (fragment)
        b.set(access.getResult(), fragment, fragments.indicesAt(point, fragment, layout));
    });
    if (isInferred || tile::acquires(op.getOrder()))
      fence(FenceKind::Acquire);
    if (fragment)
      fragments.bind(op, fragment);
  }
};

struct LowerFence : WavePattern<tile::FenceOp> {
  using WavePattern::WavePattern;

  void lower(tile::FenceOp op) const override {
    b.onlyIf(frame.isOwner(nullptr), [&] {
      if (tile::acquires(op.getOrder()))
        wave::FenceOp::create(b, FenceKind::Acquire, scopeOf(op.getScope()));
      if (tile::releases(op.getOrder()))
        wave::FenceOp::create(b, FenceKind::Release, scopeOf(op.getScope()));
    });
  }
};

struct LowerMeet : WavePattern<block::MeetOp> {
  using WavePattern::WavePattern;

  void lower(block::MeetOp op) const override {
    Value world = frame.world(), workgroup;
    std::array<Value, 2> duties;
    for (auto [word, duty] : llvm::enumerate(duties))
      duty = frame.argument(b.u64Type, "duties" + Twine(word), wave::ArgumentKind::Duties, {},
                            int64_t(word));
    if (!op.getCloses())
      workgroup = b.make<wave::IdOp>(b.u32Type, wave::IdKind::Workgroup);
    wave::MeetOp::create(b, world, duties[0], duties[1], workgroup, frame.lane, frame.wave,
                         op.getFenced());
  }
};

} // namespace

void addOrderingPatterns(RewritePatternSet &patterns, const Parts &parts) {
  patterns.add<LowerOn, AppendToLog, AddVectors, LowerAtomic, LowerFence, LowerMeet>(parts);
}

} // namespace hkc
